"""The table domain's record, its stored form, and reading a sheet's rows."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dxkit_tabular.matching import named, places_of
from dxkit_tabular.numerals import MISSING_TEXT
from dxkit_tabular.schema import Column, Schema
from dxkit_tabular.schema_file import Rules
from dxkit_tabular.sheet import Sheet, folded, plain


@dataclass(frozen=True, eq=False, repr=False)
class Row(Mapping[str, Any]):
    """A column's name → its cell. `numbers` holds the features, as float64; `texts` the rest."""

    schema: Schema
    numbers: np.ndarray
    texts: Sequence[str]

    def __getitem__(self, name: str) -> Any:
        column, place = self.schema.columns[name], self.schema.place[name]
        if column.role != "feature":
            return self.texts[place]
        value = self.numbers[place].item()
        return column.values[int(value)] if column.is_text else plain(value)

    def __iter__(self) -> Iterator[str]:
        return iter(self.schema.columns)

    def __len__(self) -> int:
        return len(self.schema.columns)

    def __repr__(self) -> str:
        return f"Row({dict(self)})"

    def changes_from(self, seed: "Row") -> dict[str, tuple[Any, Any]]:
        """Each changed column → before and after."""
        places = np.flatnonzero(self.numbers != seed.numbers)
        names = (self.schema.features[place].name for place in places)
        return {name: (seed[name], self[name]) for name in names}

    def to_bytes(self) -> bytes:
        """A line of JSON with the texts, then the numbers."""
        return f"{json.dumps(list(self.texts))}\n".encode() + self.numbers.astype("<f8").tobytes()

    @classmethod
    def from_bytes(cls, schema: Schema, stored: bytes) -> "Row":
        line, _, body = stored.partition(b"\n")
        row = cls(schema, np.frombuffer(body, "<f8"), json.loads(line))
        if (len(row.numbers), len(row.texts)) != (len(schema.features), len(schema.others)):
            raise ValueError("a row does not fit the table's columns")
        return row


class Records(Sequence[Row]):
    """Those rows of a sheet that keep to the schema. `skipped` says what ails the others."""

    def __init__(
        self,
        sheet: Sheet,
        schema: Schema,
        cure: str = "or give it `missing` in the schema",
        only_whole: bool = True,
    ) -> None:
        roles = {name: {"role": column.role} for name, column in schema.columns.items()}
        rules = Rules(columns=roles, order=tuple(roles))
        sheet = named(sheet, rules)
        places = places_of(sheet, rules)
        self._schema, problems = schema, dict(sheet.broken)
        # Training data is only read, so it may hold fractions where the seeds happen not to.
        features = [one if only_whole else replace(one, whole=False) for one in schema.features]
        columns = [_read(sheet, places[one.name], one, problems, cure) for one in features]
        self.skipped = dict(sorted(problems.items()))
        usable = [row for row in range(len(sheet.where)) if row not in problems]
        self.numbers = np.stack(columns, 1)[usable]
        self.texts: dict[str, list[str]] = {}
        for column in schema.others:
            cells = sheet.texts(places[column.name]) if column.name in places else None
            self.texts[column.name] = [cells[row] if cells else "" for row in usable]
        ids = (self.texts[one.name] for one in schema.others if one.role == "id")
        self.names = next(filter(any, ids), [sheet.where[row] for row in usable])
        labels = (self.texts[one.name] for one in schema.others if one.role == "label")
        self.labels = next(filter(any, labels), [])

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        texts = [cells[index] for cells in self.texts.values()]
        return Row(self._schema, self.numbers[index], texts)


def _read(
    sheet: Sheet, place: int, column: Column, problems: dict[int, str], cure: str
) -> np.ndarray:
    """A column as numbers. A row with a cell that cannot be one is added to `problems`."""
    if column.is_text:
        codes = {folded(str(value)): code for code, value in enumerate(column.values)}
        codes |= {str(value): code for code, value in enumerate(column.values)}
        cells = sheet.texts(place)
        missing = np.array([cell in MISSING_TEXT and cell not in codes for cell in cells], bool)
        found = {cell: codes.get(cell, codes.get(folded(cell))) for cell in set(cells)}
        numbers = np.array([found[cell] for cell in cells], float)
        filling: Any = codes.get(str(column.missing)) if column.missing is not None else None
    else:
        numbers, missing, filling = sheet.numbers(place), sheet.missing(place), column.missing
    if filling is not None:
        numbers, missing = np.where(missing, filling, numbers), np.zeros_like(missing)

    if column.values:
        bad, wanted = ~np.isin(numbers, column.choices), "one of its values"
    else:
        bad = ~(np.abs(numbers) <= np.finfo(np.float32).max)
        bad |= column.whole & (numbers != np.rint(numbers))
        wanted = "a whole number" if column.whole else "a number that float32 can hold"
    texts = sheet.texts(place) if bad.any() else ()
    for row in np.flatnonzero(bad).tolist():
        cause = f"{texts[row]!r:.40}, not {wanted}. Mend the cell, or the column's rule"
        if missing[row]:
            cause = f"missing. Fill it in, {cure}"
        problems.setdefault(row, f"{sheet.at(row)}: {column.name} is {cause}.")
    return numbers + 0.0  # Without negative zeros, equal rows are stored alike.
