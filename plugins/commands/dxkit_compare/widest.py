"""Drive the gap between two models as wide as the budget allows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

import dxkit
from dxkit import tools
from dxkit.protocols import (
    Ascent,
    Case,
    Oracle,
    Outputs,
    Ragged,
    Raw,
    Search,
    Strategy,
    where_rows,
)
from dxkit_compare.limits import Clock, is_lossy
from dxkit_compare.measures import ShapeError
from dxkit_compare.pair import Pair

# A gap below this is rounding, whose gradient leads nowhere.
ROUNDING = 3e-6
# An aim is kept for this many steps that bring no wider gap.
PATIENCE = 4
# What parts a model from a lossy copy changes quickly from place to place. So, as under the
# objective apart, steps along it are this share of the usual ones.
SHORT_STRIDE = 0.06


class Widen(Strategy):
    """Spend all of each seed's steps, and submit the input with the widest gap.

    It follows the gap's gradient. Where there is none, as with a black box, it drives the outputs
    further out, and then in random directions: faults such as clipping show only at the extremes.
    It stops early at a gap past `enough`, or at an `error`.
    """

    def __init__(self, pair: Pair, clock: Clock, enough: float) -> None:
        self._pair, self._clock, self._enough = pair, clock, enough
        self._steering = [at for at, one in enumerate((pair.old, pair.new)) if one.differentiable]
        self.oracle = _Searched()
        self.error: Exception | None = None

    def run(self, search: Search) -> None:
        def start(case: Case) -> dict[str, Any]:
            moves, zeros = search.constraint.start(case.seeds), torch.zeros(len(case)).double()
            return {"moves": moves, "best": moves, "widest": zeros, "idle": zeros}

        # No seed is done early, so all in a batch have taken as many steps.
        for batch in tools.batches(search, start):
            case, state = batch.case, batch.state
            last = bool(search.spent(case)[0] == search.steps) or self._clock.stops()
            try:
                self._step(search, case, state, last)
            except (dxkit.InputError, ShapeError) as error:
                self.error = error
                return
            if last:
                self.oracle.indices += case.index.tolist()
                best, constraint = state["best"], search.constraint
                search.submit(constraint.inputs(best), case, constraint.recipes(best))
                batch.done[:] = True
                if self._clock.cut_short or state["widest"].max() > self._enough:
                    return

    def _step(self, search: Search, case: Case, state: dict[str, Any], last: bool) -> None:
        pair, constraint, moves = self._pair, search.constraint, state["moves"]
        inputs = search.setup.domain.snap(constraint.inputs(moves))
        within = constraint.contains(case.seeds, inputs, constraint.recipes(moves))
        within &= pair.thresholds.spared(inputs, case.seeds)
        inputs = inputs.clone().requires_grad_(bool(self._steering))
        # Until there is a gap to follow, one model's gradient is enough.
        both = len(self._steering) == 2 and bool((state["widest"] > ROUNDING).any())
        both |= len(self._steering) == 2 and not search.spent(case).any()
        steering = () if last else self._steering if both else self._steering[:1]
        gaps = pair.gaps(*(outputs := pair.outputs(replace(case, seeds=inputs), steering)))
        better = (gaps > state["widest"]) & within
        # Where there is no gap at all, the last input is as good as any, and further out.
        taken = better | (within & (state["widest"] == 0))
        state["best"] = where_rows(taken, moves, state["best"])
        state["widest"] = torch.where(taken, gaps.detach(), state["widest"])
        state["idle"] = (state["idle"] + 1) * ~better
        if last:
            return
        score, follows = torch.zeros(()), (gaps > ROUNDING) & both
        if self._steering:
            flat = _flat(pair, outputs, self._steering[0])
            aims = state.get("aims", torch.empty(0))
            if aims.shape != flat.shape:  # At first, and when a detector finds more or fewer boxes.
                aims = flat.detach().nan_to_num(0, 0, 0)
            fresh = torch.randn(flat.shape, generator=search.generator)
            state["aims"] = torch.where(
                state["idle"][:, None] % PATIENCE == PATIENCE - 1, fresh, aims
            )
            score = torch.where(follows, gaps, (flat * state["aims"]).sum(1))
        gradient = tools.gradient_of(score, inputs).flatten(1)
        noise = torch.randn(gradient.shape, generator=search.generator)
        way = Ascent.scaled(torch.where(gradient.any(1, True), gradient, noise).view(inputs.shape))
        stride = torch.where(follows, SHORT_STRIDE, 1) if is_lossy(pair.precision) else None
        ascent = Ascent(way, search.spent(case), search.steps, None, search.generator, None, stride)
        state["moves"] = constraint.step(moves, ascent)
        search.spend(case)


class _Searched(Oracle):
    """Any gap is reported, so any input of a searched seed is wanted, once it is confirmed."""

    allows_non_finite = True

    def __init__(self) -> None:
        self.indices: list[int] = []

    def judge(self, outputs: Outputs, case: Case) -> Tensor:
        return torch.isin(case.index, torch.tensor(self.indices, dtype=torch.long))


def _flat(pair: Pair, outputs: Sequence[Raw], side: int) -> Tensor:
    parts = [one for one in outputs[side].values() if isinstance(one, Tensor)]
    kind = (pair.measures[0].old, pair.measures[0].new)[side]
    if not parts and isinstance(read := kind.read(outputs[side]), Ragged):
        return kind.distance(scores := kind.scores(read), scores).double()[:, None]
    parts = parts or [kind.read(outputs[side])]
    return torch.cat([one.reshape(len(one), -1).double() for one in parts], 1)
