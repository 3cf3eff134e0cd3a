"""Findings as a typed table, for pandas and Parquet."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch

from dxkit.protocols.domain import Domain
from dxkit.protocols.outputs import Output
from dxkit.protocols.setup import layout_of
from dxkit.store.reader import Reader

if TYPE_CHECKING:
    from dxkit.api.results import Finding

_FIELDS = {
    "id": pa.int64(),
    "seed_index": pa.int64(),
    "seed_name": pa.string(),
    "label": pa.int64(),
    "constraint": pa.string(),
    "steps": pa.int64(),
    "change": pa.string(),
    "similarity": pa.float64(),
}
_TIMES = ("before", "after")


def table_of(
    findings: Iterable["Finding"],
    reader: Reader,
    domain: Domain,
    layouts: Mapping[str, list[Output]],
) -> Any:
    """A `pyarrow.Table`, which has its columns even if there is no finding."""
    models, rows = list(reader.header["outputs"]), list(findings)
    columns = {
        key: pa.array([getattr(one, key) for one in rows], kind) for key, kind in _FIELDS.items()
    }
    for model in models:
        answers = [(one.seed_answers[model], one.answers[model]) for one in rows]
        scores = [(one.seed_outputs[model], one.outputs[model]) for one in rows]
        layout = layout_of(layouts, model)
        sure = [
            [None if model in one.summaries else _confidence(layout, each) for each in both]
            for one, both in zip(rows, scores, strict=True)
        ]
        columns |= _before_and_after(model, answers)
        columns |= _before_and_after(f"{model} confidence", sure, pa.float64())
        columns |= _before_and_after(f"{model} scores", [[*map(_plain, one)] for one in scores])
    for name in dict.fromkeys(name for one in rows for name in one.notes):
        columns[_free(name, "note", columns)] = _column([one.notes.get(name) for one in rows])
    cells = [(domain.to_cells(one.seed), domain.to_cells(one.input)) for one in rows]
    for name in domain.to_cells(domain.decode(reader.first_seed())):
        for key, column in _before_and_after(name, [(a[name], b[name]) for a, b in cells]).items():
            columns[_free(key, "input", columns)] = column
    return pa.table(columns)


def _before_and_after(name: str, rows: list[Any], kind: Any = None) -> dict[str, Any]:
    """Made as one column, so that the two have one type."""
    both = _column([one[at] for at in (0, 1) for one in rows], kind)
    return {f"{name} before": both[: len(rows)], f"{name} after": both[len(rows) :]}


def _column(values: list[Any], kind: Any = None) -> Any:
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(values, kind)
    return pa.array([None if one is None else str(one) for one in values], pa.string())


def _free(name: str, prefix: str, taken: Mapping[str, Any]) -> str:
    return _free(f"{prefix} {name}", prefix, taken) if name in taken else name


def _plain(scores: Any) -> Any:
    return scores if isinstance(scores, np.ndarray) else json.dumps(scores)


def _confidence(layout: Sequence[Output], scores: Any) -> float | None:
    if not (layout and isinstance(scores, np.ndarray)):
        return None
    main = layout[0]
    sure = main.confidence(main.scores(main.part_of(torch.tensor(scores)[None])))
    return None if sure is None else float(sure[0])
