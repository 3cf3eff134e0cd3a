"""Rows of text cells, held column by column."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Line = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

Texts = Any
"""A column of text: an Arrow array with no nulls."""


@dataclass
class Grid:
    """Rows of another length are cut or padded to fit, and are also in `ragged`, by number."""

    numbers: np.ndarray
    columns: list[Texts]
    ragged: dict[int, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, lines: Iterable[Line], width: int) -> "Grid":
        numbers, rows, ragged = [], [], {}
        for number, cells in lines:
            if len(cells) != width:
                ragged[number] = cells
            numbers.append(number)
            rows.append(cells if len(cells) == width else (cells + [""] * width)[:width])
        columns = [as_texts([row[at] for row in rows]) for at in range(width)]
        return cls(np.array(numbers, np.int64), columns, ragged)

    def keep(self, rows: np.ndarray) -> None:
        """One column at a time, so that the table is never held twice."""
        if len(rows) and (np.diff(rows) == 1).all():
            self.columns = [column.slice(int(rows[0]), len(rows)) for column in self.columns]
        else:
            for at, column in enumerate(self.columns):
                self.columns[at] = column.take(rows)
        self.numbers = self.numbers[rows]

    def add(self, other: "Grid") -> None:
        """Its rows, each in its place by number."""
        pairs = zip(self.columns, other.columns, strict=True)
        self.columns = [joined(pair) for pair in pairs]
        self.numbers = np.concatenate([self.numbers, other.numbers])
        self.ragged |= other.ragged
        self.keep(self.numbers.argsort(kind="stable"))


class Places(Sequence[str]):
    """`line 2`, `line 3` and so on, each made when it is asked for."""

    def __init__(self, word: str, labels: Any) -> None:
        self._word, self._labels = word, labels

    def __len__(self) -> int:
        return len(self._labels)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice | np.ndarray):
            return Places(self._word, self._labels[index])
        return f"{self._word}{self._labels[index]}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


class TextList(Sequence[str]):
    """A column as a list of strings, each made when it is asked for."""

    def __init__(self, cells: Texts) -> None:
        self._cells = cells

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, index: Any) -> Any:
        found = self._cells[index]
        return found.to_pylist() if isinstance(index, slice) else found.as_py()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self[:] == list(other)


def as_texts(cells: Sequence[str]) -> Texts:
    return pa.chunked_array([pa.array(cells, pa.string())])


def joined(parts: Iterable[Texts]) -> Texts:
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], pa.string())


def encoded(cells: Texts) -> tuple[list[str], np.ndarray]:
    """The different texts, in the order in which they appear, and each cell's place among them."""
    found = cells.dictionary_encode().combine_chunks()
    return found.dictionary.to_pylist(), found.indices.to_numpy()


def release_memory() -> None:
    """Arrow keeps what it has freed, where NumPy and the models cannot use it."""
    pa.default_memory_pool().release_unused()


def filled(cells: Texts) -> np.ndarray:
    return pc.binary_length(cells).to_numpy() > 0
