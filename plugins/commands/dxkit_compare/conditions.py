"""Conditions on a column, such as `age over 45`, and how many rows meet each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

MOST_CUTS, MOST_VALUES = 100, 1000
# A column with so few numbers may hold codes, so each of them is also tried alone.
FEW_NUMBERS = 12


@dataclass(frozen=True, eq=False)
class Column:
    """`bins` has each row's bin, and `members` is `[conditions, bins]`, named by `words`."""

    bins: np.ndarray
    members: np.ndarray
    words: Sequence[str]

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """For each condition, how many of those rows meet it."""
        return self.members @ np.bincount(self.bins[rows], minlength=self.members.shape[1])


@dataclass(frozen=True)
class Condition:
    column: Column
    place: int

    def met(self) -> np.ndarray:
        return self.column.members[self.place][self.column.bins]

    def __str__(self) -> str:
        return self.column.words[self.place]


def column_of(name: str, cells: Sequence[Any]) -> Column:
    missing = np.array([one is None or one == "" or one != one for one in cells])
    present = [one for one, lacking in zip(cells, missing, strict=True) if not lacking]
    if all(isinstance(one, Real) for one in present):
        known = _numbers(name, np.array(present, float))
    else:
        known = categories(list(map(str, present)), f"{name} is ", f"{name} is not ")
    if not missing.any():
        return known
    bins = np.full(len(cells), known.members.shape[1])
    bins[~missing] = known.bins
    members = np.pad(known.members, ((0, 2), (0, 1)))
    members[-2, -1] = members[-1, :-1] = True
    return Column(bins, members, [*known.words, f"{name} is missing", f"{name} is not missing"])


def categories(cells: Sequence[str], one_of: str, other_than: str | None = None) -> Column:
    """The words for a value follow `one_of`, and those for all the rest follow `other_than`."""
    values = [value for value, _ in Counter(cells).most_common(MOST_VALUES)]
    places = {value: place for place, value in enumerate(values)}
    bins = np.array([places.get(one, len(values)) for one in cells])
    members, words = np.eye(len(values), len(values) + 1, dtype=bool), [one_of + v for v in values]
    if other_than is None or len(values) < 3:
        return Column(bins, members, words)
    return Column(bins, np.vstack([members, ~members]), words + [other_than + v for v in values])


def _numbers(name: str, cells: np.ndarray) -> Column:
    values = np.unique(cells)
    cuts = values[:-1]
    if len(cuts) > MOST_CUTS:
        shares = np.linspace(0, 1, MOST_CUTS + 1)[1:-1]
        cuts = np.quantile(cells, shares, method="lower")
        # Round figures read better, and a thousandth of the usual range is lost by them.
        if np.isfinite(span := cuts[-1] - cuts[0]) and span:
            cuts = cuts.round(2 - int(np.floor(np.log10(span))))
        cuts = np.unique(cuts)
    bins, above = np.searchsorted(cuts, cells), ~np.tri(len(cuts), len(cuts) + 1, dtype=bool)
    members, words = [], []
    if 0 < len(values) <= FEW_NUMBERS:
        members.append(np.eye(len(values), dtype=bool))
        words += [f"{name} is {one:.12g}" for one in values]
    words += [f"{name} {side} {one:.12g}" for side in ("over", "at most") for one in cuts]
    return Column(bins, np.vstack([*members, above, ~above]), words)
