"""Which models run for which seed, so that easy seeds cost little.

At first a seed runs only the model that its objectives are pushing, and the others are taken to
answer as they did for the seed. All are asked once that one gives way, since `submit` confirms. If
that is no finding, or the first steps bring none, they all run from then on.
"""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from dxkit.protocols.case import Case, Evaluation, Outputs, Rows
from dxkit.protocols.constraint import Ascent
from dxkit.protocols.strategy import Search
from dxkit.runner.ascent.batch import ActiveBatch

ALL = -1
# The share of a seed's steps that it may take with one model.
ALONE = 0.25
# A seed is promising if its last step seems to have come this share of the way.
PROMISING = 0.5
# After so many early submissions, the bar is raised if most of them failed.
FAIR_TRIAL = 8


class ModelSchedule:
    """A seed's `model` is the place of the one model that it runs, or `ALL`."""

    def __init__(self, search: Search, differentiable: Collection[str]) -> None:
        self._search, self._differentiable = search, differentiable
        self._objectives: Any = search.objectives
        self._criteria = {spec for one in self._objectives for spec in getattr(one, "criteria", ())}
        self._criteria |= set(search.criteria if search.keep_coverage else ())
        self._enough, self._submitted, self._found = 1.0, 0, 0
        self.in_use = not search.keep_coverage and getattr(search.constraint, "leaps", False)
        self.in_use &= all(hasattr(one, "pushed") for one in self._objectives)

    def start(self, case: Case, objectives: list[Rows]) -> Rows:
        model = self._pushed(case, objectives) if self.in_use else torch.full((len(case),), ALL)
        no = torch.zeros(len(case), dtype=torch.bool)
        return {"model": model, "waits": no, "early": no, "promising": no}

    def run_models(self, batch: ActiveBatch, inputs: Tensor) -> Evaluation:
        """One forward pass, for the oracle, the objectives and the criteria alike."""
        search, case, model = self._search, batch.case, batch.schedule["model"]
        if (model == ALL).all():
            return search.evaluate(inputs, case, criteria=self._criteria, gradient=True)
        wanted = {name: (model == ALL) | (model == at) for at, name in enumerate(case.outputs)}
        return search.evaluate(inputs, case, models=wanted, gradient=True)

    def outputs_of_all(self, batch: ActiveBatch, seen: Evaluation) -> Outputs:
        """The outputs where all the models ran; elsewhere, the seed's."""
        alone, at_seed = batch.schedule["model"][:, None] != ALL, batch.case.outputs
        if not alone.any():
            return seen.outputs
        return {name: torch.where(alone, at_seed[name], one) for name, one in seen.outputs.items()}

    def update(self, batch: ActiveBatch, refused: Tensor) -> None:
        """`refused` is true for rows that seemed to be faults, and were not confirmed."""
        model, spent = batch.schedule["model"], self._search.spent(batch.case)
        waits = alone = model != ALL
        if alone.any():
            waits = alone & (refused | (self._pushed(batch.case, batch.objectives) != model))
        together = waits | (spent + 1 >= ALONE * self._search.steps)
        batch.schedule = {
            "model": model.masked_fill(together, ALL),
            "waits": waits,
            "early": (alone | (spent == 0)) & ~waits & self.in_use,
            "promising": waits,
        }

    def waits(self, batch: ActiveBatch) -> Tensor:
        """True for seeds that must see all the models where they are, before they can move on."""
        return batch.schedule["waits"]

    def promising(self, batch: ActiveBatch) -> Tensor:
        return batch.schedule["promising"]

    def submit_early(self, batch: ActiveBatch, ascent: Ascent, before: Tensor) -> Tensor:
        """Submit, unseen, the rows whose step should have reached the fault. That saves a pass.

        True for those that became findings.
        """
        if not (early := batch.schedule["early"]).any():
            return early
        assert ascent.left is not None
        search, inputs = self._search, self._search.constraint.inputs(batch.constraint)
        rise = (inputs - before).mul_(ascent.gradient).reshape(len(batch), -1).sum(1)
        share_of_the_way = early * rise.cpu() / ascent.left
        batch.schedule["promising"] = share_of_the_way >= PROMISING * self._enough
        arrived = share_of_the_way >= self._enough
        found = batch.offer(search.submit, search.constraint, inputs, arrived)
        self._learn(int(arrived.sum()), int(found.sum()))
        return found

    def _learn(self, submitted: int, found: int) -> None:
        """A deep network keeps much less of what its gradient promises than a shallow one."""
        self._submitted, self._found = self._submitted + submitted, self._found + found
        if self._submitted >= FAIR_TRIAL:
            self._enough *= 1.5 if self._found < self._submitted / 2 else 1
            self._submitted = self._found = 0

    def _pushed(self, case: Case, states: list[Rows]) -> Tensor:
        pairs = zip(self._objectives, states, strict=True)
        first, *others = (objective.pushed(state) for objective, state in pairs)
        for other in others:
            first = first.masked_fill(first != other, ALL)
        # A black box moves by another model's gradient.
        able = torch.tensor([name in self._differentiable for name in case.outputs])
        return first.masked_fill(~able[first], ALL)
