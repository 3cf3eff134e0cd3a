"""A table's cells, before any rule is applied to them."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

import dxkit
from dxkit_tabular.numerals import MISSING_NUMBER, Decimal, evidence, has_unit, number_of

MAX_COLUMNS = 20_000

Cells = Sequence[str] | np.ndarray
"""One column: text from a file, or float64 from an array."""


@dataclass
class Sheet:
    """`names` is `None` without a header.

    `where` names each row for a person. `broken` says why some rows cannot be used; they are kept,
    empty, so that the others keep their numbers. `decimal` is the stated mark; `habit` is the one
    to assume if the cells leave it open. `categories` gives some columns' values in order.
    """

    source: str
    names: list[str] | None
    columns: list[Cells]
    where: Sequence[str]
    broken: dict[int, str] = field(default_factory=dict)
    decimal: Decimal | None = None
    habit: Decimal | None = "point"
    categories: dict[int, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._numbers: dict[int, np.ndarray] = {}
        named = [name for name in self.names or () if name]
        if len(set(named)) < len(named):
            twice = next(name for place, name in enumerate(named) if name in named[:place])
            raise dxkit.InputError(f"{self.source} has two columns named {twice}. Rename one.")

    def find(self, name: str) -> int | None:
        """A column's place. Case counts only if it has to."""
        return self._places.get(name, self._places.get(folded(name)))

    def texts(self, place: int) -> Sequence[str]:
        cells = self.columns[place]
        if not isinstance(cells, np.ndarray):
            return cells
        return ["" if value != value else str(plain(value)) for value in cells.tolist()]

    def numbers(self, place: int) -> np.ndarray:
        """float64, with NaN for each cell that is no number."""
        cells = self.columns[place]
        if isinstance(cells, np.ndarray):
            return cells
        if place not in self._numbers:
            distinct = set(cells)
            decimal = self._decimal_for(place, distinct)
            values = {cell: number_of(cell, decimal) for cell in distinct}
            self._numbers[place] = np.fromiter(map(values.get, cells), np.float64, len(cells))
        return self._numbers[place]

    def with_points(self, place: int) -> Sequence[str]:
        """Its cells, with numbers written one way, so that it can be joined to another file's."""
        if self.habit and not self.decimal and not self._has_commas:
            return self.texts(place)
        pairs = zip(self.texts(place), self.numbers(place).tolist(), strict=True)
        return [str(one) if one == one and {*cell} & {*".,"} else cell for cell, one in pairs]

    def missing(self, place: int) -> np.ndarray:
        """For a column of numbers, true where a cell says that it has none."""
        cells = self.columns[place]
        if isinstance(cells, np.ndarray):
            return np.isnan(cells)
        missing = np.isnan(self.numbers(place))
        rows = np.flatnonzero(missing).tolist()
        missing[rows] = [cells[row].lower() in MISSING_NUMBER for row in rows]
        return missing

    def is_blank(self, place: int) -> bool:
        return not isinstance(self.columns[place], np.ndarray) and not any(self.columns[place])

    def holds_numbers(self, place: int) -> bool:
        """By most of its cells, so that one slip does not turn a column into text."""
        present = np.count_nonzero(~self.missing(place))
        if 2 * np.count_nonzero(~np.isnan(self.numbers(place))) >= present:
            return True
        with_unit = [row for row, cell in enumerate(self.texts(place)) if has_unit(cell)]
        if 2 * len(with_unit) > present:
            raise dxkit.InputError(
                f"{self.at(with_unit[0])}: {self.texts(place)[with_unit[0]]} has a unit. Save "
                "the column as the plain numbers that the models take."
            )
        return False

    def at(self, row: int) -> str:
        return f"{self.source}, {self.where[row]}"

    @cached_property
    def _places(self) -> dict[str, int]:
        exact = {name: place for place, name in enumerate(self.names or ())}
        return {folded(name): place for name, place in exact.items()} | exact

    @cached_property
    def _has_commas(self) -> bool:
        texts = (cells for cells in self.columns if not isinstance(cells, np.ndarray))
        return any("," in "".join(cells) for cells in texts)

    @cached_property
    def _marks(self) -> set[Decimal]:
        texts = (set(cells) for cells in self.columns if not isinstance(cells, np.ndarray))
        return set().union(*(evidence(cells)[0] for cells in texts))

    def _decimal_for(self, place: int, distinct: set[str]) -> Decimal:
        if self.decimal:
            return self.decimal
        if self.habit == "point" and not self._has_commas:
            return "point"
        marks, doubtful = evidence(distinct)
        if doubtful and not marks:
            marks = self._marks
            # Where points are the habit, a comma elsewhere may be part of some text.
            marks = set() if self.habit and "," not in doubtful and marks == {"comma"} else marks
        if len(marks) == 1 or doubtful is None:
            return min(marks) if len(marks) == 1 else self.habit or "comma"
        if self.habit and "," not in doubtful and self._marks != {"comma"}:
            return "point"
        raise dxkit.InputError(
            f"{self.at(list(self.columns[place]).index(doubtful))}: {doubtful} could be a decimal "
            "or thousands. Say which with the domain's option decimal=point or decimal=comma."
        )


def plain(value: float) -> int | float:
    """3.0 as 3."""
    return int(value) if abs(value) < 2**63 and value == int(value) else value


def folded(text: str) -> str:
    """Equal for spellings that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def check_width(source: object, width: int) -> None:
    if width > MAX_COLUMNS:
        raise dxkit.InputError(
            f"{source} has {width:,} columns, past the limit of {MAX_COLUMNS:,}. Use fewer; for "
            "features that are mostly 0, see the domain drebin."
        )
