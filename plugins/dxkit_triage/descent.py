"""Shrink by gradients: keep the fault as strong as can be, within an L1 budget that closes in.

The budget falls after a step that still shows the fault and rises after one that does not, as in
the minimum-norm attack of Pintor et al. (2021). Each value stays between its seed and its finding.
"""

import math
from typing import Any

import torch
from torch import Tensor

from dxkit_triage.smallest import Smallest

# At the first step and the last: by what share the budget moves, and how far a value does, as a
# share of the mean change.
CLOSING, STRIDE = (0.25, 0.01), (1.0, 0.1)
HALVINGS = 16


def descend(best: Smallest, steps: int) -> None:
    opened, batch, seeds = best.opened, best.batch, best.batch.case.seeds
    change = (best.inputs - seeds).flatten(1)
    # Only the values that changed, which may be few of many.
    most, places = change.abs().topk(max(int((change != 0).sum(1).max()), 1))
    way, count = change.gather(1, places).sign(), (most > 0).sum(1, keepdim=True).clamp_min(1)
    amounts, budget, smallest = most, most.sum(1), most.sum(1)
    routes = None
    for step in range(steps):
        moved = seeds.flatten(1).scatter_add(1, places, way * amounts).view_as(seeds)
        seen = opened.evaluate(opened.setup.domain.snap(moved), gradient=True)
        holds, inputs = opened.shows(batch, seen, best.recipes), seen.inputs.detach()
        size = (inputs - seeds).abs().flatten(1).sum(1)
        better = holds & (size < smallest)
        best.inputs[better], smallest = inputs[better], torch.where(better, size, smallest)

        oracle: Any = opened.setup.oracle
        distance = oracle.distance(seen.outputs, batch.case).reshape(len(batch), -1)
        routes = _own_routes(best, distance.detach()) if routes is None else routes
        score = distance.masked_fill(~routes, torch.inf).amin(1).sum()
        if not score.requires_grad:
            return
        (gradient,) = torch.autograd.grad(score, seen.inputs, materialize_grads=True)
        uphill = gradient.flatten(1).gather(1, places) * way
        uphill = (uphill / (uphill.square().sum(1, keepdim=True) / count).sqrt()).nan_to_num(
            0, 0, 0
        )

        late = (1 - math.cos(math.pi * step / steps)) / 2
        closing, stride = (first + late * (last - first) for first, last in (CLOSING, STRIDE))
        budget = (budget * torch.where(holds, 1 - closing, 1 + closing)).minimum(smallest)
        amounts = _within(amounts + stride * most.sum(1, True) / count * uphill, most, budget)


def _own_routes(best: Smallest, distance: Tensor) -> Tensor:
    """`[inputs, routes]`: those to each finding's faults, or else the one that it has gone."""
    oracle: Any = best.opened.setup.oracle
    furthest = torch.arange(distance.shape[1]) == distance.argmax(1, keepdim=True)
    if not hasattr(oracle, "route_faults"):
        return furthest
    pairs = zip(oracle.route_faults(best.batch.case), best.batch.faults, strict=True)
    own = torch.tensor([[fault in shown for fault in routes] for routes, shown in pairs])
    own &= distance.isfinite()
    return torch.where(own.any(1, keepdim=True), own, furthest)


def _within(amounts: Tensor, most: Tensor, budget: Tensor) -> Tensor:
    """The nearest amounts from 0 to `most` whose sum is the budget."""
    low, high = (amounts - most).amin(1, True), amounts.amax(1, True)
    for _ in range(HALVINGS):
        cut = (low + high) / 2
        over = (amounts - cut).clamp_min_(0).minimum(most).sum(1, True) > budget[:, None]
        low, high = torch.where(over, cut, low), torch.where(over, high, cut)
    return (amounts - high).clamp_min_(0).minimum(most)
