"""Shrink by gradients: keep the fault as strong as can be, within an L1 budget that closes in.

The budget falls after a step that still shows the fault and rises after one that does not, as in
the minimum-norm attack of Pintor et al. (2021).
"""

import math
from typing import Any

import torch
from torch import Tensor

from dxkit import tools
from dxkit_triage.smallest import Smallest

# At the first step and the last: by what share the budget moves, and how far the most promising
# value does, as a share of its range.
CLOSING, STRIDE = (0.2, 0.01), (0.6, 0.1)
HALVINGS = 14


def descend(best: Smallest, steps: int, elsewhere: bool = False) -> None:
    """From each finding; or from its seed, leaving out at first the values that it changed.

    Values stay between seed and finding, unless the constraint has a `region` that can move.
    """
    opened, batch, seeds = best.opened, best.batch, best.batch.case.seeds
    oracle: Any = opened.setup.oracle
    # A table's missing cell stays as it is.
    change, recipes = (best.inputs - seeds).nan_to_num(0), list(best.recipes)
    budget = smallest = _size(change)
    ranges, untried = (change.clamp_max(0), change.clamp_min(0)), ~((change != 0) & elsewhere)
    if movable := hasattr(batch.constraint, "region"):
        ranges = _ranges(batch, None)[0]
    change, routes = change * (not elsewhere), None
    for step in range(steps):
        inputs = opened.setup.domain.snap(seeds + change)
        seen = opened.evaluate(inputs, gradient=True, further=batch.case.further)
        holds = best.holds(torch.arange(len(batch)), seen, recipes)
        rows = (holds & (_size(seen.inputs - seeds) < smallest)).nonzero()[:, 0]
        best.take(rows, seen.inputs.detach()[rows], [recipes[row] for row in rows.tolist()])
        smallest = _size(best.inputs - seeds)

        distance = oracle.distance(seen.outputs, batch.case).reshape(len(batch), -1)
        own, needed = routes = routes or _routes(best, distance.detach())
        furthest = distance.masked_fill(~own, -torch.inf).amax(1)
        score = furthest.minimum(distance.masked_fill(~needed, torch.inf).amin(1)).sum()
        if not score.requires_grad:
            return
        (gradient,) = torch.autograd.grad(score, seen.inputs, materialize_grads=True)

        late = (1 - math.cos(math.pi * step / steps)) / 2
        closing, stride = (first + late * (last - first) for first, last in (CLOSING, STRIDE))
        budget = budget * torch.where(holds, 1 - closing, 1 + closing)
        budget = budget.minimum(smallest * (1 - closing / 2))
        wanted = change + stride * _uphill(gradient, ranges)
        change = _within(wanted, ranges, budget)
        if movable:
            gain = change * (2 * wanted - change) * (untried if step == 0 else 1)
            narrowed, recipes = _ranges(batch, gain)
            change = _within(wanted, narrowed, budget)


def _size(change: Tensor) -> Tensor:
    return change.detach().nan_to_num(0).abs().flatten(1).sum(1)


def _ranges(batch: tools.Batch, gain: Tensor | None) -> tuple[tuple[Tensor, Tensor], Any]:
    """How far each value may go down and up; and the recipes."""
    constraint: Any = batch.constraint
    low, high, recipes = constraint.region(batch.case.seeds, gain)
    down, up = ((edge - batch.case.seeds).nan_to_num(0) for edge in (low, high))
    return (down, up), recipes


def _uphill(gradient: Tensor, ranges: tuple[Tensor, Tensor]) -> Tensor:
    """Scaled so that the most promising value would cross its range."""
    room = (ranges[1] - ranges[0]).flatten(1)
    rows = gradient.flatten(1)
    scale = room.amax(1, True) ** 2 / (rows.abs() * room).amax(1, True)
    return (rows * scale).nan_to_num(0, 0, 0).view_as(gradient)


def _routes(best: Smallest, distance: Tensor) -> tuple[Tensor, Tensor]:
    """Each `[inputs, routes]`: those to a finding's faults, and to the ones that it must keep.

    If the oracle does not say where they lead, it is the one that the finding has gone.
    """
    oracle: Any = best.opened.setup.oracle
    gone = torch.arange(distance.shape[1]) == distance.argmax(1, keepdim=True)
    if not hasattr(oracle, "route_faults"):
        return gone, gone
    ends = oracle.route_faults(best.batch.case)
    own, needed = (
        torch.tensor([[end in some for end in row] for row, some in zip(ends, faults, strict=True)])
        & distance.isfinite()
        for faults in (best.batch.faults, best.musts)
    )
    return torch.where(own.any(1, keepdim=True), own, gone), needed


def _within(wanted: Tensor, ranges: tuple[Tensor, Tensor], budget: Tensor) -> Tensor:
    """The nearest change within the ranges whose L1 size is the budget."""
    amounts, most = (
        wanted.abs().flatten(1),
        torch.where(wanted > 0, ranges[1], -ranges[0]).flatten(1),
    )
    low, high = (amounts - most).amin(1, True), amounts.amax(1, True)
    for _ in range(HALVINGS):
        cut = (low + high) / 2
        over = (amounts - cut).clamp_min_(0).minimum(most).sum(1, True) > budget[:, None]
        low, high = torch.where(over, cut, low), torch.where(over, high, cut)
    return (amounts - high).clamp_min_(0).minimum(most).view_as(wanted) * wanted.sign()
