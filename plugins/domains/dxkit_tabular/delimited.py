"""Find the table in a CSV or TSV file: its delimiter, its header and its rows."""

import csv
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import dxkit
from dxkit import tools
from dxkit_tabular.numerals import MISSING_NUMBER, Decimal, is_number
from dxkit_tabular.sheet import Cells, Sheet, check_width

log = logging.getLogger("dxkit.tabular")

MAX_BYTES = 256 * 2**20
# The layout is judged from this many rows.
HEAD_ROWS, MOST_TITLES = 50, 10
# In a tie the comma loses, since it may be a decimal mark.
DELIMITERS = "\t;|,"

_Line = tuple[int, list[str]]


def read_rows(path: Path, encoding: str | None = None) -> tuple[str, list[tuple[int, list[str]]]]:
    """A text file's delimiter, and each row that is not blank: its line's number and its cells."""
    text = tools.read_text(path, limit=MAX_BYTES, encoding=encoding)
    # Excel may name its delimiter first, and NumPy makes a comment of its header.
    text = re.sub(r"\A(sep=.|# )", "", text.removesuffix("\x1a"))
    delimiter = _delimiter(text)
    try:
        head = list(itertools.islice(_lines(text, delimiter), HEAD_ROWS))
        if not head:
            raise dxkit.InputError(f"{path} is empty. Name a file with rows in it.")
        check_width(path, max(len(cells) for _, cells in head))
        return delimiter, list(_lines(text, delimiter))
    except csv.Error as error:
        raise dxkit.InputError(
            f"{path} is not a table: {error}. Look for a quotation mark that is never closed."
        ) from error


def read_delimited(
    path: Path, header: bool | None, decimal: Decimal | None, encoding: str | None
) -> Sheet:
    delimiter, lines = read_rows(path, encoding)
    start = _first_of_table([cells for _, cells in lines[:HEAD_ROWS]])
    first = lines[start][1]
    if header is None:
        header = _is_header(first, [cells for _, cells in lines[start + 1 : start + HEAD_ROWS]])
        if not header:
            log.info("%s seems to have no header. If it has, add the option header=true.", path)
    if header:  # Files that were joined repeat it.
        lines = [line for line in lines[start:] if line[1] != first]
    else:  # What looked like a title may be a row with cells missing.
        rows = (line for line in lines[:start] if len(line[1]) == len(first))
        lines = [
            line for line in rows if _filled(line[1]) > 1 or any(map(is_number, line[1]))
        ] + lines[start:]
    width = _usual_width([cells for _, cells in lines[:HEAD_ROWS]]) or len(first)
    columns, broken = _columns(path, lines, width)
    names = _names(path, first, columns) if header else None
    # A delimiter at the end of each line makes a column with nothing in it.
    used = [at for at in range(width) if any(columns[at]) or (names and names[at])]
    used = used if names or not used else list(range(used[0], used[-1] + 1))
    return Sheet(
        source=str(path),
        names=names and [names[at] for at in used],
        columns=[columns[at] for at in used],
        where=[f"line {number}" for number, _ in lines],
        broken=broken,
        decimal=decimal,
        habit=None if delimiter == ";" else "point",
    )


def first_rows(path: Path) -> list[list[str]]:
    """Enough to recognise a file by."""
    text = tools.read_text(path, limit=MAX_BYTES)
    return _head(text, _delimiter(text))


def _lines(text: str, delimiter: str, strict: bool = True) -> Iterator[_Line]:
    """Those that are not blank, with their numbers."""
    lines = (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n|$)", text))
    reader = csv.reader(
        lines, delimiter=delimiter, skipinitialspace=True, strict=strict and delimiter != "\t"
    )
    for row in reader:
        if any(cells := list(map(str.strip, row))):
            yield reader.line_num, cells


def _head(text: str, delimiter: str) -> list[list[str]]:
    try:
        lines = _lines(text, delimiter, strict=False)
        return [cells for _, cells in itertools.islice(lines, HEAD_ROWS)]
    except csv.Error:
        return []


def _delimiter(text: str) -> str:
    def rows_alike(delimiter: str) -> int:
        widths = Counter(len(cells) for cells in _head(text, delimiter) if len(cells) > 1)
        return max(widths.values(), default=0)

    scores = {delimiter: rows_alike(delimiter) for delimiter in DELIMITERS}
    if not any(scores.values()) and rows_alike(" ") > len(_head(text, " ")) / 2:
        return " "
    return max(scores, key=scores.__getitem__)


def _usual_width(rows: Sequence[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _first_of_table(rows: Sequence[list[str]]) -> int:
    """Past any titles: a full row of words if there is one near the top, else a full row."""
    most = max(map(_filled, rows))
    full = [at for at, cells in enumerate(rows) if 2 * _filled(cells) > most]
    words = [at for at in full[:MOST_TITLES] if all(map(_is_word, filter(None, rows[at])))]
    return max(words, key=lambda at: _filled(rows[at])) if words else full[0]


def _is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in MISSING_NUMBER


def _counts_up(cells: list[str]) -> bool:
    """As years and wavelengths do, and the numbers that pandas gives to columns with no names."""
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    strides = {after - before for before, after in itertools.pairwise(numbers)}
    enough = len(numbers) > 2 or (cells == ["", "0", "1"])
    unusual = not all(map(is_number, cells)) or numbers[:2] == [0, 1]
    return (
        enough
        and unusual
        and len(numbers) == sum(map(is_number, cells))
        and len(strides) == 1
        and min(strides) > 0
    )


def _is_header(first: list[str], body: Sequence[list[str]]) -> bool:
    if _counts_up(first) and not any(map(_counts_up, body)):
        return True
    below = [[row[at] for row in body if at < len(row)] for at in range(len(first))]
    for cell, cells in zip(first, below, strict=True):
        if _is_word(cell) and 2 * sum(map(is_number, cells)) > len(cells):
            return True
    recurs = any(cell in cells for cell, cells in zip(first, below, strict=True) if cell)
    return not recurs and not any(map(is_number, first))


def _columns(path: Path, lines: Sequence[_Line], width: int) -> tuple[list[Cells], dict[int, str]]:
    rows, broken = list[list[str]](), dict[int, str]()
    for row, (number, cells) in enumerate(lines):
        if len(cells) < width or any(cells[width:]):
            broken[row] = (
                f"{path}, line {number} has {len(cells)} cells, where others have {width}. "
                "Mend or remove it."
            )
        elif 0 < row == len(lines) - 1 and _is_total(cells[0], rows):
            broken[row] = f"{path}, line {number} is a row of totals. Remove or rename it."
        rows.append([""] * width if row in broken else cells)
    # Cells past `width` are empty.
    columns: list[Cells] = list(zip(*rows, strict=False))
    return columns[:width] or [()] * width, broken


def _is_total(first: str, above: Sequence[list[str]]) -> bool:
    is_named = re.fullmatch(r"(grand )?totals?:?", first, re.IGNORECASE)
    return bool(is_named) and all(cells[0] != first for cells in above)


def _names(path: Path, header: list[str], columns: Sequence[Cells]) -> list[str]:
    names = [header[0].removeprefix("# "), *header[1:]]
    if len(names) == len(columns) - 1 and any(columns[-1]) and not all(map(is_number, columns[0])):
        return ["", *names]  # R gives its column of row names no heading.
    if any(names[len(columns) :]) or any(map(any, columns[len(names) :])):
        raise dxkit.InputError(
            f"{path} has {len(names)} names in its header, and {len(columns)} cells in most rows. "
            "Name every column, and put quotation marks round cells that hold the delimiter."
        )
    return [*names, *[""] * len(columns)][: len(columns)]
