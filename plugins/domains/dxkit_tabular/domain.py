import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

import dxkit
from dxkit import tools
from dxkit.protocols import Recipe
from dxkit_image import Images
from dxkit_tabular.inference import infer
from dxkit_tabular.numerals import Decimal
from dxkit_tabular.rows import Records, Row
from dxkit_tabular.schema import Column, Schema, as_written
from dxkit_tabular.schema_file import Rules, column_text, read_rules, stated_keys
from dxkit_tabular.sources import TableReader, is_table

log = logging.getLogger("dxkit.tabular")

COLUMNS_SHOWN = 25


class Table:
    """Rows of a CSV, TSV or .npy file, of a folder of tables, or of a data frame.

    Models receive float32 [rows, features], unscaled. The defaults are
    --constraint columns:count=3,max=3 --oracle label.

    schema: a TOML file of rules for the columns. What it leaves out is inferred from the seeds;
      `dxkit schema FILE` prints a start.
    label: the column of labels, which the models do not get.
    header: whether the first row holds names, where that is not plain.
    decimal: whether 1,234 has a decimal comma, where that is not plain.
    encoding: of the text, such as cp1251, if it is not Unicode or Windows-1252.
    key: which array of an .npz file to read.
    """

    defaults: ClassVar[Mapping[str, Any]] = {
        "constraints": ["columns:count=3,max=3"],
        "oracle": "label",
    }
    size_unit, opens_as = "columns", "tabular"

    def __init__(
        self,
        schema: Path | Mapping[str, Any] | None = None,
        label: str | None = None,
        header: bool | None = None,
        decimal: Decimal | None = None,
        encoding: str | None = None,
        key: str | None = None,
    ) -> None:
        self._stated, self._label = schema, label
        self._reading = TableReader(header, decimal, encoding, key)
        self._schema: Schema | None = None

    @staticmethod
    def recognises(source: Any) -> bool:
        # An export of images comes with a table, and so do many data sets.
        return is_table(source) and not Images.recognises(source)

    @property
    def schema(self) -> Schema:
        """Settled by the first table that is loaded. Later ones are matched to it by name."""
        if self._schema is None:
            raise dxkit.InputError("The table domain has no columns yet. Load a table first.")
        return self._schema

    @property
    def feature_names(self) -> list[str]:
        return [column.name for column in self.schema.features]

    def load(self, source: Any) -> Records:
        sheet = self._reading.sheet(source)
        if self._schema is not None:
            return Records(sheet, self._schema, only_whole=False)
        self._schema, guessed = infer(sheet, self._rules())
        _show(sheet.source, guessed)
        return Records(sheet, self._schema)

    def inferred_for(self, source: Any) -> Schema:
        return infer(self._reading.sheet(source), self._rules())[0]

    def state_dict(self) -> dict[str, Any]:
        return {name: stated_keys(column) for name, column in self.schema.columns.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._schema = Schema([Column(name, **keys) for name, keys in state.items()])

    def to_tensor(self, records: Sequence[Row]) -> Tensor:
        numbers = np.stack([record.numbers for record in records])
        return torch.from_numpy(self.schema.spread(numbers)).float().contiguous()

    def to_frame(self, inputs: Tensor) -> Any:
        pandas = tools.import_extra("pandas", "A model that takes a data frame")
        columns = dict[str, Any]()
        for column, cells in zip(self.schema.features, self._numbers_of(inputs).T, strict=True):
            if column.is_text:
                columns[column.name] = np.array(column.values, object)[cells.astype(int)]
            else:
                whole = (column.whole or bool(column.values)) and (cells % 1 == 0).all()
                columns[column.name] = cells.astype(np.int64) if whole else cells
        return pandas.DataFrame(columns)

    def rows_of(self, inputs: Tensor) -> list[Row]:
        """A batch as rows, in which labels and ids are empty."""
        texts = [""] * len(self.schema.others)
        return [Row(self.schema, numbers, texts) for numbers in self._numbers_of(inputs)]

    def _numbers_of(self, inputs: Tensor) -> np.ndarray:
        """`[rows, features]`, as they would be written."""
        numbers = self.schema.gather(inputs.numpy())
        if any(column.is_text for column in self.schema.features):
            texts = [column.is_text for column in self.schema.features]
            numbers[:, texts] = self.schema.gather(self.snap(inputs).numpy())[:, texts]
        return as_written(numbers)

    def snap(self, inputs: Tensor) -> Tensor:
        schema, numbers = self.schema, self.schema.gather(inputs.numpy())
        whole = [at for at, column in enumerate(schema.features) if column.whole]
        numbers[:, whole] = np.rint(numbers[:, whole])
        numbers = numbers.astype(np.float64)
        for at, column in enumerate(schema.features):
            if column.values:
                choices = np.array(column.choices)
                numbers[:, at] = choices[np.abs(numbers[:, at, None] - choices).argmin(1)]
        return torch.from_numpy(schema.spread(numbers)).float().contiguous()

    def encode(self, inputs: Tensor, seeds: Sequence[Row]) -> list[bytes]:
        """The seed's own cells, exactly, but for those that changed."""
        before = np.stack([seed.numbers for seed in seeds])
        given = self.schema.gather(inputs.double().numpy())
        changed = given.astype(np.float32) != before.astype(np.float32)
        after = before.copy()
        after[changed] = as_written(given[changed]) + 0.0
        self._make_exact(before, after)
        rows = zip(seeds, after, strict=True)
        return [replace(seed, numbers=numbers).to_bytes() for seed, numbers in rows]

    def decode(self, stored: bytes) -> Row:
        return Row.from_bytes(self.schema, stored)

    def noise(self, like: Tensor, generator: torch.Generator) -> Tensor:
        """Each column shuffled on its own: every cell is real, and no row is."""
        numbers = torch.from_numpy(self.schema.gather(like.numpy()))
        shuffled = numbers.gather(0, torch.rand(numbers.shape, generator=generator).argsort(0))
        return torch.from_numpy(self.schema.spread(shuffled.numpy())).contiguous()

    def describe(self, seed: Row, record: Row, recipe: Recipe) -> str:
        changes = record.changes_from(seed).items()
        return "; ".join(f"{name}: {before} -> {after}" for name, (before, after) in changes)

    def changes(self, seed: Row, record: Row) -> Mapping[str, tuple[Any, Any]]:
        return record.changes_from(seed)

    def size(self, seed: Row, record: Row) -> float:
        return sum(not self.schema.columns[name].parts for name in record.changes_from(seed))

    def to_array(self, record: Row) -> np.ndarray:
        return self.schema.spread(record.numbers[None])[0]

    def to_cells(self, record: Row) -> dict[str, Any]:
        return dict(record)

    def _rules(self) -> Rules:
        rules = read_rules(self._stated)
        label = {self._label: {"role": "label"}} if self._label else {}
        return replace(rules, columns={**rules.columns, **label})

    def _make_exact(self, before: np.ndarray, after: np.ndarray) -> None:
        """Give back to totals and listed values what float32 rounded off them."""
        for at, column in enumerate(self.schema.features):
            if column.parts:
                places = [self.schema.place[name] for name in column.parts]
                exact = before[:, at] + (after - before)[:, places] @ list(column.parts.values())
                sizes = (np.abs(before) + np.abs(after))[:, [at, *places]].sum(1)
                near = np.abs(after[:, at] - exact) <= 4 * np.finfo(np.float32).eps * sizes
                after[near, at] = exact[near]
            elif column.values and not column.is_text:
                for value in column.choices:
                    after[after[:, at].astype(np.float32) == np.float32(value), at] = value


def _show(source: str, guessed: Sequence[Column]) -> None:
    # What is kept from the models comes first: a mistake there matters most.
    ranked = sorted(guessed, key=lambda column: column.role == "feature")
    lines = [f"  {column_text(column):.200}" for column in ranked[:COLUMNS_SHOWN]]
    if len(guessed) > COLUMNS_SHOWN:
        lines.append(f"  and {len(guessed) - COLUMNS_SHOWN:,} more")
    if lines:
        log.info(
            "Rules inferred from %s:\n%s\nTo change them, save what `dxkit schema` prints, edit "
            "it, and add --domain tabular:schema=FILE.",
            *(source, "\n".join(lines)),
        )
