"""Turn a file, a folder of files, an array or a data frame into one sheet."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from torch import Tensor

import dxkit
from dxkit.tools import ArrayFile
from dxkit_tabular import delimited, parquet, workbook
from dxkit_tabular.grid import Places, as_texts, joined
from dxkit_tabular.layout import HEAD_ROWS, RowSource, checked_head, laid_out
from dxkit_tabular.limits import MAX_ROWS, check_rows, check_size, check_width
from dxkit_tabular.numerals import Decimal, is_number
from dxkit_tabular.sentences import holds_texts, is_prose
from dxkit_tabular.sheet import Categories, Cells, Sheet

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".data")
OTHER_FORMATS = (".xls", ".ods", ".feather")
MOST_BESIDE_TEXTS = 20
_CURE = (
    "Give a CSV, TSV, Parquet, .xlsx or .npy file, a data frame, or an array of the shape "
    "[rows, columns]."
)


def read_rows(
    path: Path, encoding: str | None = None, max_rows: int = MAX_ROWS
) -> tuple[str, list[tuple[int, list[str]]]]:
    """A file's delimiter, and each row that is not blank: its line's number and its cells.

    A Parquet or .xlsx file is read as if it had been saved as text with tabs. A file with over
    `max_rows` is refused: each row takes some hundred bytes, however short it is.
    """
    if path.suffix.lower() in parquet.SUFFIXES:
        return "\t", parquet.parquet_lines(path, max_rows)
    source = TableReader(encoding=encoding).rows(path)
    check_rows(path, source.count, max_rows)
    checked_head(path, source)
    return source.delimiter, source.lines()


def first_rows(source: Any, encoding: str | None = None) -> list[list[str]]:
    """Enough to recognise a file or a data frame by."""
    if is_frame(source):
        head = _from_frame(source.head(HEAD_ROWS))
        columns = map(head.texts, range(len(head.columns)))
        return [head.names or [], *map(list, zip(*columns, strict=True))]
    if source.suffix.lower() in parquet.SUFFIXES:
        return parquet.parquet_head(source, HEAD_ROWS)
    if source.suffix.lower() in workbook.SUFFIXES:
        return [cells for _, cells in workbook.Worksheet(source, limit=HEAD_ROWS).lines()]
    return delimited.first_rows(source, encoding)[1]


def table_files(source: Path) -> list[Path]:
    """The file itself if its name says that it is a table; in a folder, those that are.

    A folder's tables are of one kind: a workbook beside text files is most often a copy of them.
    """
    files = sorted(source.iterdir()) if source.is_dir() else [source]
    shown = [file for file in files if not file.name.startswith((".", "~$"))]
    kinds = (
        [file for file in shown if file.name.lower().removesuffix(".gz").endswith(suffixes)]
        for suffixes in (TEXT_SUFFIXES, parquet.SUFFIXES, workbook.SUFFIXES)
    )
    return next(filter(None, kinds), [])


def is_frame(source: Any) -> bool:
    """Without importing pandas or polars."""
    return hasattr(source, "columns") and hasattr(source, "dtypes")


def is_table(source: Any) -> bool:
    if isinstance(source, Path):
        if source.is_dir():
            shown = sum(file.is_file() and file.name[0] != "." for file in source.iterdir())
            return 4 * len(table_files(source)) > shown
        return (
            bool(table_files(source)) or ArrayFile(source).holds_table() or _looks_delimited(source)
        )
    return is_frame(source) or (isinstance(source, np.ndarray | Tensor) and source.ndim == 2)


def is_table_of_texts(source: Any, encoding: str | None = None) -> bool:
    """Whether it has sentences, and no features beside them. In a .txt file, only tabs count."""
    with suppress(dxkit.InputError):  # Whichever domain loads it says what is wrong.
        if is_frame(source):
            return len(source.columns) <= MOST_BESIDE_TEXTS and holds_texts(first_rows(source))
        if not isinstance(source, Path):
            return False
        if files := table_files(source):
            return is_table(source) and holds_texts(first_rows(files[0], encoding))
        if source.is_file() and source.name.lower().removesuffix(".gz").endswith(".txt"):
            text = delimited.Delimited(source, encoding)
            rows = [cells for _, cells in text.lines(HEAD_ROWS)] if text.delimiter == "\t" else []
            return all(len(cells) > 1 for cells in rows) and holds_texts(rows)
    return False


def _looks_delimited(path: Path) -> bool:
    """Or like a format that should be saved so, which loading will say."""
    if path.suffix.lower() in (".txt", ".gz"):
        with suppress(dxkit.InputError):
            delimiter, rows = delimited.first_rows(path)
            alike = sum(
                len(row) == len(rows[-1]) or any(map(is_number, row))
                for row in rows
                if not is_prose(row, delimiter)
            )
            return 2 * alike > len(rows) and len(rows[-1]) > 1 and "::" not in rows[-1][0]
    return path.suffix.lower() in OTHER_FORMATS


@dataclass(frozen=True)
class TableReader:
    """What the user says of a file, where it leaves that open."""

    header: bool | None = None
    decimal: Decimal | None = None
    encoding: str | None = None
    key: str | None = None

    def sheet(self, source: Any) -> Sheet:
        if is_frame(source):
            return _from_frame(source)
        if isinstance(source, np.ndarray | Tensor):
            array = source.detach().cpu().double().numpy() if isinstance(source, Tensor) else source
            return _from_array(array, "The given array")
        if not isinstance(source, Path):
            raise dxkit.InputError(f"A {type(source).__name__} is not a table. {_CURE}")
        if source.suffix.lower() in (".npy", ".npz"):
            array = ArrayFile(source).read(self.key)
            if array.ndim and not isinstance(array, np.memmap):  # It may have been compressed.
                check_size(source, len(array), array.size * (len(array.dtype.names or ()) or 1))
            return _from_array(array, str(source))
        if source.is_dir():
            return self._folder(source)
        if source.suffix.lower() in parquet.SUFFIXES:
            return parquet.read_parquet(source)
        return _own_columns(laid_out(source, self.rows(source), self.header, self.decimal))

    def rows(self, path: Path) -> RowSource:
        if path.suffix.lower() in OTHER_FORMATS:
            raise dxkit.InputError(
                f"{path} is in a format that is not read. Save it as CSV, Parquet or .xlsx."
            )
        if path.suffix.lower() in workbook.SUFFIXES:
            return workbook.Worksheet(path, self.key, self.decimal)
        return delimited.Delimited(path, self.encoding)

    def _folder(self, source: Path) -> Sheet:
        if not (files := table_files(source)):
            raise dxkit.InputError(f"{source} holds no tables. {_CURE}")
        sheets, rows, cells, text = [], 0, 0, 0
        for file in files:
            sheets.append(sheet := self.sheet(file))
            rows, cells = rows + len(sheet.where), cells + len(sheet.where) * len(sheet.columns)
            check_size(source, rows, cells, text := text + sheet.text_bytes)
        return _joined(source, files, sheets)


def _own_columns(sheet: Sheet) -> Sheet:
    """Of a table that `dxkit export` wrote, only the findings' rows, as they were."""
    names = sheet.names or []
    if not {"seed_index", "constraint", "change", "recipe"} < {*names}:
        return sheet
    start = names.index("recipe") + 1
    columns = sheet.columns[start:]
    return replace(
        sheet,
        names=[name.removeprefix("input ") for name in names[start:]],
        columns=[pc.replace_substring_regex(cells, r"^'([-+=@])", r"\1") for cells in columns],
    )


def _from_array(array: np.ndarray, source: str) -> Sheet:
    if array.ndim == 1 and array.dtype.names and all(array[n].ndim == 1 for n in array.dtype.names):
        names = list(array.dtype.names)
        return _in_memory(source, names, [_cells(array[name]) for name in names], len(array))
    if array.ndim != 2 or not array.shape[1]:
        raise dxkit.InputError(f"{source} has the shape {list(array.shape)}. {_CURE}")
    check_width(source, array.shape[1])
    return _in_memory(source, None, [_cells(column) for column in array.T], len(array))


def _from_frame(frame: Any) -> Sheet:
    source, names = "The given data frame", [str(name).strip() for name in frame.columns]
    check_width(source, len(names))
    sheet = _in_memory(source, names, [], len(frame))
    columns = [frame[name] for name in frame.columns]
    index = getattr(frame, "index", None)
    return replace(
        sheet,
        where=sheet.where if index is None else Places("row ", index),
        columns=[_cells(np.asarray(column)) for column in columns],
        categories={
            at: Categories(list(listed), bool(getattr(column.dtype, "ordered", False)))
            for at, column in enumerate(columns)
            if (listed := getattr(column.dtype, "categories", None)) is not None
        },
    )


def _in_memory(source: str, names: list[str] | None, columns: list[Cells], count: int) -> Sheet:
    return Sheet(source, names, columns, Places("row ", np.arange(count)))


def _cells(values: np.ndarray) -> Cells:
    # An id may be a whole number that float64 cannot hold.
    huge = values.dtype.kind in "iu" and np.abs(values).max(initial=0) > 2**53
    if values.dtype.kind in "biuf" and not huge:
        return np.ma.filled(values.astype(np.float64), np.nan)
    values = values.astype(str) if values.dtype.kind in "SM" else values
    absent = ("nan", "None", "<NA>")
    return as_texts(
        [
            ""
            if str(one) == "NaT" or (not isinstance(one, str) and str(one) in absent)
            else str(one).strip()
            for one in values.tolist()
        ]
    )


def _joined(folder: Path, files: list[Path], sheets: list[Sheet]) -> Sheet:
    first, where, broken = sheets[0], list[str](), dict[int, str]()
    parts: list[list[Cells]] = []
    for file, sheet in zip(files, sheets, strict=True):
        places = [sheet.find(name) for name in first.names or ()] or range(len(sheet.columns))
        parts.append([sheet.with_points(place) for place in places if place is not None])
        alike = (sheet.names is None) == (first.names is None)
        if not (alike and len(parts[-1]) == len(sheet.columns) == len(first.columns)):
            raise dxkit.InputError(f"{file} has other columns than {files[0]}. Name one of them.")
        broken |= {len(where) + row: why for row, why in sheet.broken.items()}
        where += [f"{file.name}, {line}" for line in sheet.where]
    return replace(
        first,
        source=str(folder),
        columns=[joined(part) for part in zip(*parts, strict=True)],
        where=Places("", np.array(where, object)),
        broken=broken,
        decimal="point",
    )
