"""Split CSV and TSV files into cells."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

import dxkit
from dxkit import tools
from dxkit_tabular.grid import Grid, Line, filled, release_memory
from dxkit_tabular.layout import HEAD_ROWS
from dxkit_tabular.limits import MAX_BYTES, MAX_RAGGED, check_ragged, check_size, check_width
from dxkit_tabular.sentences import are_sentences

# In a tie the comma loses, since it may be a decimal mark.
DELIMITERS = "\t;|,"
# A line is split before its cells can be counted, so it has a limit of its own.
MAX_LINE = 2**24
# The delimiter is judged from no more characters than this.
HEAD_LENGTH = 2**22


class Delimited:
    """A text file's rows that are not blank, with no spaces round their cells."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        text = tools.read_text(path, limit=MAX_BYTES, encoding=encoding)
        self._text = _without_preamble(text)
        self.count = text.count("\n") + text.count("\r") - text.count("\r\n")
        check_size(path, rows=self.count)
        self._path, self.delimiter = path, _delimiter(self._text)
        check_size(path, cells=self.count + text.count(self.delimiter))

    def lines(self, limit: int | None = None) -> list[Line]:
        lines, width = list[Line](), 0
        with self._strictly():
            for line in itertools.islice(_lines(self._text, self.delimiter), limit):
                lines.append(line)
                width = max(width, len(line[1]))
                check_width(self._path, width)
        check_size(self._path, cells=len(lines) * width)
        return lines

    def grid(self, width: int) -> Grid:
        """This uses the text up. Arrow is fast, but takes only one space as a delimiter, keeps
        quotation marks that follow a space, and does not notice one that is left open."""
        check_size(self._path, cells=self.count * width)  # Blank and short lines are padded.
        if self.delimiter != " " and _is_well_quoted(self._text, self.delimiter):
            data, self._text = self._text.encode(), ""
            with suppress(pa.ArrowInvalid), self._strictly():  # A row longer than its blocks.
                return _by_arrow(self._path, data, self.delimiter, width)
            self._text = data.decode()
        return Grid.of(self.lines(), width)

    @contextmanager
    def _strictly(self) -> Iterator[None]:
        try:
            with _long_cells():
                yield
        except csv.Error as error:
            raise dxkit.InputError(
                f"{self._path} is not a table: {error}. Look for a quotation mark that is never "
                "closed, or for missing line ends."
            ) from error


def first_rows(path: Path, encoding: str | None = None) -> tuple[str, list[list[str]]]:
    """Enough to recognise a file by: its delimiter, and some rows."""
    text = _without_preamble(tools.read_text(path, limit=MAX_BYTES, encoding=encoding))
    delimiter = _delimiter(text)
    return delimiter, _head(text[:HEAD_LENGTH], delimiter)


def _without_preamble(text: str) -> str:
    """Excel may name its delimiter first, and NumPy makes a comment of its header."""
    return re.sub(r"\A(sep=.|# )", "", text.removesuffix("\x1a"), count=1)


@contextmanager
def _long_cells() -> Iterator[None]:
    """Python's limit of 131,072 characters is for the whole process, so it is put back."""
    before = csv.field_size_limit(MAX_LINE)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _is_well_quoted(text: str, delimiter: str) -> bool:
    inside = rf"[^{delimiter}\r\n]"
    cell = rf'(?<!{inside})"[^"]*+(?:""[^"]*+)*+"(?!{inside})'
    return '"' not in text or bool(re.fullmatch(rf'(?:[^"]*+{cell})*+[^"]*+', text))


def _by_arrow(path: Path, data: bytes, delimiter: str, width: int) -> Grid:
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number - 1] = row.text
        return "skip" if len(ragged) <= MAX_RAGGED else "error"

    names = list(map(str, range(width)))
    try:
        columns = pa.csv.read_csv(
            pa.py_buffer(data),
            pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**22),
            pa.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        ).columns
    finally:
        check_ragged(path, len(ragged))
    # How many lines each row takes gives the number of its last.
    spans = np.ones(len(columns[0]) + len(ragged), np.int64)
    regular = np.delete(np.arange(len(spans)), list(ragged))
    spans[list(ragged)] += np.array([text.count("\n") for text in ragged.values()], np.int64)
    is_quoted, used = b'"' in data, np.zeros(len(regular), bool)
    for at, column in enumerate(columns):
        if is_quoted:
            spans[regular] += pc.count_substring(column, "\n").to_numpy()
        columns[at] = pc.utf8_trim_whitespace(column)
        used |= filled(columns[at])
        release_memory()
    numbers = spans.cumsum()
    grid = Grid(numbers[regular], columns)
    grid.keep(np.flatnonzero(used))
    others = [
        (int(numbers[row]), cells)
        for row, text in ragged.items()
        for _, cells in _lines(text, delimiter)
    ]
    if others:
        grid.add(Grid.of(others, width))
    return grid


def _lines(text: str, delimiter: str, strict: bool = True) -> Iterator[Line]:
    """Those that are not blank, with their numbers."""

    def lines() -> Iterator[str]:
        for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n|$)", text):
            if line.end() - line.start() > MAX_LINE:
                raise csv.Error(f"a line is past the limit of {MAX_LINE:,} characters")
            yield line[0]

    reader = csv.reader(
        lines(), delimiter=delimiter, skipinitialspace=True, strict=strict and delimiter != "\t"
    )
    for row in reader:
        if any(cells := list(map(str.strip, row))):
            yield reader.line_num, cells


def _head(text: str, delimiter: str) -> list[list[str]]:
    lines = _lines(text, delimiter, strict=False)
    with suppress(csv.Error), _long_cells():
        return [cells for _, cells in itertools.islice(lines, HEAD_ROWS)]
    return []


def _delimiter(text: str) -> str:
    text = re.sub(r"[\r\n]{3,}", "\n", text[:HEAD_LENGTH])  # It is read many times.

    def rows_alike(delimiter: str) -> int:
        widths = Counter(len(cells) for cells in _head(text, delimiter) if len(cells) > 1)
        return max(widths.values(), default=0)

    scores = {delimiter: rows_alike(delimiter) for delimiter in DELIMITERS}
    lines = _head(text, ",")
    # One column of sentences: their spaces, and the semicolons of a few, separate nothing.
    is_spaced = rows_alike(" ") == len(lines) > 2  # Sentences differ in length.
    is_whole = 2 * max(scores.values()) <= len(lines) and not scores[","]
    if is_whole and are_sentences([cells[0] for cells in lines]) and not is_spaced:
        return ","
    if not any(scores.values()) and rows_alike(" ") > len(_head(text, " ")) / 2:
        return " "
    return max(scores, key=scores.__getitem__)
