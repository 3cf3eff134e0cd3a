"""Hand a batch of candidates to the search."""

from typing import Any

import torch
from torch import Tensor

from dxkit.protocols import Case, Evaluation, Rows, Search
from dxkit_strategies.fuzzing.moves import recipes_of


def offer(
    search: Search,
    seen: Evaluation,
    case: Case,
    maker: Any,
    state: Rows,
    new: Tensor | None = None,
) -> Tensor:
    """Submit the faults, and keep what adds coverage. True for rows whose seed is now closed.

    `maker` gives the recipes of `state`. `new` narrows down which rows may add coverage.
    """
    outputs = {name: output.detach() for name, output in seen.outputs.items()}
    fires = search.oracle.judge(outputs, case)
    closed = torch.zeros_like(fires)
    if fires.any():
        taken = search.submit(seen.inputs[fires], case[fires], recipes_of(maker, state, fires))
        closed = torch.isin(case.index, case.index[fires][taken])
    if search.keep_coverage:
        rows = (search.gain(seen) > 0 if new is None else new) & ~fires & ~closed
        if rows.any():
            search.keep(seen.inputs[rows], case[rows], recipes_of(maker, state, rows))
    return closed


def criteria_to_keep(search: Search) -> set[str]:
    return set(search.criteria if search.keep_coverage else ())
