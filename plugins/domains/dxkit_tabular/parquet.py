"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

import dxkit
from dxkit_tabular.grid import Line, Places, Texts, as_texts
from dxkit_tabular.sheet import MAX_BYTES, Categories, Cells, Sheet, check_width

SUFFIXES = (".parquet", ".pq")
# As many as a text file of the largest size could hold.
MAX_CELLS = MAX_BYTES // 2


def read_parquet(path: Path) -> Sheet:
    table = _table(path)
    return Sheet(
        source=str(path),
        names=list(map(_name, table.column_names)),
        columns=list(map(_cells, table.columns)),
        where=Places("row ", np.arange(len(table))),
        categories={
            at: Categories(column.combine_chunks().dictionary.to_pylist(), column.type.ordered)
            for at, column in enumerate(table.columns)
            if pa.types.is_dictionary(column.type)
        },
        ids=[at for at, name in enumerate(table.column_names) if name in _index_of(table)],
    )


def parquet_lines(path: Path) -> list[Line]:
    """Its header and rows, as if it were saved as text."""
    table = _table(path)
    rows = zip(*(_texts(column).to_pylist() for column in table.columns), strict=True)
    return list(enumerate([list(map(_name, table.column_names)), *map(list, rows)], 1))


def parquet_header(path: Path) -> list[str]:
    with _opened(path) as file:
        return list(map(_name, file.schema_arrow.names))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            yield pa.parquet.ParquetFile(file)
    except (OSError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, cut short or not Parquet"
        raise dxkit.InputError(f"{path} cannot be read: {cause}. Save or copy it again.") from error


def _table(path: Path) -> Any:
    with _opened(path) as file:
        check_width(path, width := len(file.schema_arrow))
        if file.metadata.num_rows * width > MAX_CELLS:
            raise dxkit.InputError(
                f"{path} is past the limit of {MAX_CELLS:,} cells. Save some of its rows."
            )
        return file.read(use_threads=False)


def _index_of(table: Any) -> list[Any]:
    """The columns that were a data frame's index."""
    return (table.schema.pandas_metadata or {}).get("index_columns", [])


def _name(stored: str) -> str:
    return "Unnamed: 0" if stored == "__index_level_0__" else stored.strip()


def _cells(column: Any) -> Cells:
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        try:
            return column.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:  # An id may be a whole number that float64 cannot hold.
            pass
    return _texts(column)


def _texts(column: Any) -> Texts:
    try:
        texts = column.cast(pa.string())
    except pa.ArrowException:  # Lists, records and bytes.
        texts = as_texts(["" if one is None else str(one) for one in column.to_pylist()])
    return pc.utf8_trim_whitespace(texts.fill_null(""))
