"""Which models run for which seed.

At first a seed runs only the model that its objectives are pushing, and the others are taken to
answer as they did for the seed. All are asked once that one gives way, since `submit` confirms. If
that is no finding, or the first steps bring none, they all run from then on.
"""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from dxkit.protocols.case import Case, Evaluation, Outputs, Rows
from dxkit.protocols.strategy import Search
from dxkit.runner.ascent.batch import Flight

# The share of a seed's steps that it may take with one model.
ALONE = 0.25
# A seed is promising if its last step seems to have come this share of the way.
PROMISING = 0.5
FAIR_TRIAL = 8


class Roster:
    """A seed's `duty` is the place of the one model that it runs, or -1 for all."""

    def __init__(self, search: Search, differentiable: Collection[str]) -> None:
        self._search, self._differentiable = search, differentiable
        self._objectives: Any = search.objectives
        self._enough, self._submitted, self._found = 1.0, 0, 0
        self.in_use = not search.keep_coverage and getattr(search.constraint, "leaps", False)
        self.in_use &= all(hasattr(one, "pushed") for one in self._objectives)

    def start(self, case: Case, aims: list[Rows]) -> Rows:
        model = self._pushed(case, aims) if self.in_use else torch.full((len(case),), -1)
        return {"model": model, "promising": torch.zeros(len(case), dtype=torch.bool)}

    def evaluate(self, inputs: Tensor, flight: Flight, criteria: Collection[str]) -> Evaluation:
        search, case, duty = self._search, flight.case, flight.duty["model"]
        if (duty < 0).all():
            return search.evaluate(inputs, case, criteria=criteria, gradient=True)
        wanted = {name: (duty < 0) | (duty == at) for at, name in enumerate(case.outputs)}
        return search.evaluate(inputs, case, models=wanted, gradient=True)

    def of_all(self, outputs: Outputs, flight: Flight) -> Outputs:
        """The outputs where all the models ran; elsewhere, the seed's."""
        alone, at_seed = flight.duty["model"][:, None] >= 0, flight.case.outputs
        if not alone.any():
            return outputs
        return {name: torch.where(alone, at_seed[name], one) for name, one in outputs.items()}

    def call_in(self, flight: Flight, refused: Tensor) -> Tensor:
        """True for seeds that must see all the models here, before they can move on."""
        duty, search = flight.duty["model"], self._search
        if (duty < 0).all():
            flight.duty["promising"] = torch.zeros_like(refused)
            return torch.zeros_like(refused)
        waits = (duty >= 0) & (refused | (self._pushed(flight.case, flight.aims) != duty))
        together = waits | (search.spent(flight.case) + 1 >= ALONE * search.steps)
        flight.duty = {"model": duty.masked_fill(together, -1), "promising": waits}
        return waits

    def may_leap(self, flight: Flight, taken: Tensor) -> Tensor:
        """True for seeds whose next input may be submitted before any model has seen it."""
        return ((flight.duty["model"] >= 0) | (taken == 0)) & self.in_use

    def promising(self, flight: Flight) -> Tensor:
        return flight.duty["promising"]

    def arrived(self, flight: Flight, share: Tensor) -> Tensor:
        """Which rows to submit, if to first order their step has come that share of the way."""
        flight.duty["promising"] = share >= PROMISING * self._enough
        return share >= self._enough

    def learn(self, submitted: int, found: int) -> None:
        """A deep network keeps much less of what its gradient promises than a shallow one."""
        self._submitted, self._found = self._submitted + submitted, self._found + found
        if self._submitted >= FAIR_TRIAL:
            self._enough *= 1.5 if self._found < self._submitted / 2 else 1
            self._submitted = self._found = 0

    def _pushed(self, case: Case, aims: list[Rows]) -> Tensor:
        pairs = zip(self._objectives, aims, strict=True)
        first, *others = (objective.pushed(aim) for objective, aim in pairs)
        for other in others:
            first = first.masked_fill(first != other, -1)
        # A black box moves by another model's gradient.
        able = torch.tensor([name in self._differentiable for name in case.outputs])
        return first.masked_fill(~able[first], -1)
