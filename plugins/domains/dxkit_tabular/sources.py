"""Turn a file, a folder of files, an array or a data frame into one sheet."""

import itertools
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

import dxkit
from dxkit.tools import ArrayFile
from dxkit_tabular.delimited import first_rows, read_delimited
from dxkit_tabular.numerals import Decimal
from dxkit_tabular.sheet import Cells, Sheet, check_width

SUFFIXES = (".csv", ".tsv", ".tab", ".data")
OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".feather")
_CURE = "Give a CSV, TSV or .npy file, a data frame, or an array of the shape [rows, columns]."


def table_files(source: Path) -> list[Path]:
    """The file itself if its name says that it is a table; in a folder, those that are."""
    files = sorted(source.iterdir()) if source.is_dir() else [source]
    return [
        file
        for file in files
        if file.name.lower().removesuffix(".gz").endswith(SUFFIXES)
        and not file.name.startswith((".", "~$"))
    ]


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


def _looks_delimited(path: Path) -> bool:
    """Or like a format that should be saved so, which loading will say."""
    with suppress(dxkit.InputError):
        if path.suffix.lower() in (".txt", ".gz") and (rows := first_rows(path)):
            return len(rows[-1]) > 1 and "::" not in rows[-1][0]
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
            return _from_array(ArrayFile(source).read(self.key), str(source))
        if not source.is_dir():
            if source.suffix.lower() in OTHER_FORMATS:
                raise dxkit.InputError(f"{source} is in a format that is not read. Save it as CSV.")
            return _own_columns(read_delimited(source, self.header, self.decimal, self.encoding))
        if not (files := table_files(source)):
            raise dxkit.InputError(f"{source} holds no tables. {_CURE}")
        return _joined(source, files, [self.sheet(file) for file in files])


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
        columns=[[re.sub(r"^'(?=[-+=@])", "", cell) for cell in cells] for cells in columns],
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
    listed = {at: getattr(column.dtype, "categories", None) for at, column in enumerate(columns)}
    return replace(
        sheet,
        where=[f"row {label}" for label in getattr(frame, "index", range(len(frame)))],
        columns=[_cells(np.asarray(column)) for column in columns],
        categories={at: list(map(str, one)) for at, one in listed.items() if one is not None},
    )


def _in_memory(source: str, names: list[str] | None, columns: list[Cells], count: int) -> Sheet:
    return Sheet(source, names, columns, [f"row {row}" for row in range(count)])


def _cells(values: np.ndarray) -> Cells:
    # An id may be a whole number that float64 cannot hold.
    huge = values.dtype.kind in "iu" and np.abs(values).max(initial=0) > 2**53
    if values.dtype.kind in "biuf" and not huge:
        return np.ma.filled(values.astype(np.float64), np.nan)
    values = values.astype(str) if values.dtype.kind in "SM" else values
    absent = ("nan", "None", "<NA>")
    return [
        ""
        if str(one) == "NaT" or (not isinstance(one, str) and str(one) in absent)
        else str(one).strip()
        for one in values.tolist()
    ]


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
    columns: list[Cells] = [list(itertools.chain(*part)) for part in zip(*parts, strict=True)]
    return replace(
        first, source=str(folder), columns=columns, where=where, broken=broken, decimal="point"
    )
