"""`rank`: which unlabelled inputs to check first."""

import itertools
from contextlib import closing
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import dxkit
from dxkit import tools
from dxkit.protocols import Criterion
from dxkit_rank.method import Method, criterion_in, method_for
from dxkit_rank.ordering import order_by_coverage
from dxkit_rank.scoring import Scored, score_inputs
from dxkit_rank.spool import Spool, SpooledActivations
from dxkit_rank.table import TABLE_START, table_rows

# Each choice by a criterion may measure every input again, so there are only so many.
MOST_CHOSEN = 1000
ROWS_KEPT = 10


@dataclass(frozen=True)
class Ranking:
    """`order` holds the inputs' places in their source, from 0, the one to check first in front.

    `scores` go with `order`, and are NaN for the `non_finite` inputs, which come first. `by` is
    `uncertainty`, `disagreement` or a criterion's spec, and `formula` says what a score is.
    `model` is the one whose mistakes are sought. `inputs` were ranked, and `skipped` says why
    others, by place, could not be read. `first` holds the table's first rows, and `out` all of it.
    """

    model: str
    by: str
    formula: str
    inputs: int
    order: np.ndarray
    scores: np.ndarray
    skipped: dict[int, str]
    non_finite: int
    notes: list[str]
    first: list[dict[str, Any]]
    out: Path | None


def rank(
    models: Any,
    inputs: Any,
    by: Any = None,
    *,
    out: str | PathLike[str] | None = None,
    top: int | None = None,
    train: Any = None,
    train_limit: int | None = None,
    domain: Any = None,
    limit: int | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Ranking:
    """Order `inputs` so that the first model's likely mistakes come first. No label is needed.

    `by` is `uncertainty`, `disagreement` (the default, given rivals) or a criterion. `out` is a
    .csv file to write. `top` keeps only so many inputs.
    """
    if top is not None and (isinstance(top, bool) or not isinstance(top, Integral) or top < 1):
        raise dxkit.InputError(f"--top must be a whole number, 1 or more, not {top!r}.")
    if inputs is None:
        raise dxkit.InputError("No inputs were named. Add --inputs PATH.")
    path = None if out is None else tools.as_path(out)
    if path and path.suffix.lower() != ".csv":
        raise dxkit.InputError(
            f"{path}: the ranking is written as one .csv file. Name one, such as ranked.csv."
        )
    reads = [models, inputs, by, train, domain]
    with tools.written(path, overwrite, reads=reads, ours=TABLE_START) as draft:
        examination = tools.examine(
            models,
            inputs,
            criteria=criterion_in(by),
            train=train,
            train_limit=train_limit,
            domain=domain,
            limit=limit,
            batch_size=batch_size,
            device=device,
        )
        method = method_for(examination, by, train is not None, progress)
        with closing(Spool()) as answers, closing(Spool()) as spool:
            activations = SpooledActivations(spool)
            scored = score_inputs(
                examination, method.scorer, method.measure, answers, activations, progress
            )
            if method.criterion is None:
                order, figures, notes = _by_score(method, scored)
            else:
                most = max(top or 0, MOST_CHOSEN)
                order, figures, notes = _by_coverage(
                    method, method.criterion, scored, activations, most
                )
            order, records = order[:top], examination.inputs()
            table = (order, figures, records, list(examination.models), answers)
            heading, *first = itertools.islice(table_rows(*table), 1 + ROWS_KEPT)
            if draft:
                tools.write_csv(draft, table_rows(*table))
    return Ranking(
        model=method.model,
        by=method.by,
        formula=method.formula,
        inputs=examination.count,
        order=np.fromiter((records.origin(at)[0] for at in order.numpy()), np.int64),
        scores=figures["score"][order].numpy(),
        skipped=dict(examination.skipped),
        non_finite=int(scored.broken.sum()),
        notes=[*method.notes, *notes],
        first=[_typed(dict(zip(heading, row, strict=True)), figures) for row in first],
        out=path,
    )


_Ordered = tuple[Tensor, dict[str, Tensor], list[str]]
"""The inputs in order; columns of figures, by input; and notes."""


def _by_score(method: Method, scored: Scored) -> _Ordered:
    usable, notes = scored.scores[~scored.broken], []
    counts = usable.unique(return_counts=True)[1]
    if method.by == "uncertainty" and len(counts) == 1 < len(usable) and usable[0] < 1e-6:
        raise dxkit.InputError(
            f"The model {method.model} is wholly sure of every input, so its uncertainty cannot "
            "order them. Make it give scores, or add a rival with -m and use --by disagreement."
        )
    if (tied := int(counts.max()) if len(usable) else 0) > max(len(usable) / 10, 1):
        notes.append(f"{tied:,} inputs have the same score, and keep the order that they came in.")
    keys = scored.scores.masked_fill(scored.broken, torch.inf)
    scores = scored.scores.masked_fill(scored.broken, torch.nan)
    return keys.argsort(descending=True, stable=True), {"score": scores}, notes


def _by_coverage(
    method: Method, criterion: Criterion, scored: Scored, activations: SpooledActivations, most: int
) -> _Ordered:
    usable = (~scored.broken).nonzero()[:, 0]
    ordered = order_by_coverage(criterion, activations, most=most, ties=scored.scores[usable])
    if not ordered.chosen and len(usable) > 1:
        raise dxkit.InputError(
            f"No input adds anything to the criterion {method.by} in {method.model}, so it cannot "
            "order them. Choose another --by, or other options for it."
        )
    figures = {
        name: torch.full_like(scored.scores, torch.nan).index_copy(0, usable, values)
        for name, values in (("score", ordered.added), ("alone", ordered.total))
    }
    notes = []
    if list(activations.widths) == ["output"]:
        notes.append(f"The criterion read only the output of {method.model}.")
    if ordered.chosen < len(usable):
        why = "Choosing stops there" if ordered.chosen == most else "No other adds anything"
        notes.append(
            f"{ordered.chosen:,} of the inputs were chosen for what they add. {why}, so the rest "
            "are in order of what each covers alone."
        )
    return torch.cat([scored.broken.nonzero()[:, 0], usable[ordered.order]]), figures, notes


def _typed(row: dict[str, Any], figures: dict[str, Tensor]) -> dict[str, Any]:
    return row | {name: float(row[name] or "nan") for name in figures}
