"""The gradient-ascent loop: Algorithm 1 of DeepXplore, for a batch of seeds at once."""

import logging

import torch

from dxkit.errors import InputError
from dxkit.protocols.case import Case, Rows, where_rows
from dxkit.protocols.setup import Setup
from dxkit.protocols.strategy import Search
from dxkit.runner.ascent.batch import ActiveBatch, SeedQueue, some
from dxkit.runner.ascent.boundary import BoundarySearch
from dxkit.runner.ascent.gradient import ascent_along, for_rows, gradient_of, objective_scores
from dxkit.runner.ascent.schedule import ModelSchedule
from dxkit.runner.asking import judge

log = logging.getLogger("dxkit")


class GradientAscent:
    """Move each seed up the objectives' gradient, within the constraint, until the oracle fires.

    step: the paper's s, in the constraint's units. Each move is then s times the gradient over
    its root mean square. Without it, the constraint chooses its own moves, which finds more.
    land: when a step takes all the models across the boundary together, go back and find it.
      Without it, near-identical models seldom disagree. It is not done with a fixed step.
    """

    uses_objectives = True

    def __init__(self, step: float | None = None, land: bool = True) -> None:
        if step is not None and step <= 0:
            raise ValueError("step must be above 0")
        self.step, self.land = step, land and step is None

    def prepare(self, setup: Setup) -> None:
        blind = "; ".join(f"{name}: {why}" for name, why in setup.black_boxes.items())
        if not setup.differentiable:
            raise InputError(
                f"Gradient ascent needs gradients, and no model gives any that are right "
                f"({blind}). Choose a --strategy that needs none (`dxkit list strategies`), or add "
                "the model that they were made from, to steer. If they should give gradients, "
                "`dxkit check` finds where those are cut."
            )
        if blind:
            log.info(
                "Some models give no usable gradient (%s). The others steer the search.", blind
            )
        self._setup = setup

    def run(self, search: Search) -> None:
        constraint, (queue, schedule, boundary) = search.constraint, self._helpers(search)
        while search.running and (batch := queue.next()):
            # Run the models.
            seen = schedule.run_models(batch, boundary.inputs(batch))

            # Where they are at fault, confirm and store the input. That seed is done.
            fires = judge(search.oracle, seen.outputs, batch.case)
            found = batch.offer(search.submit, constraint, seen.inputs, fires)
            if search.keep_coverage:
                batch.offer(search.keep, constraint, seen.inputs, ~found & (search.gain(seen) > 0))
            going = ~found & (search.spent(batch.case) < search.steps)
            search.finish(some(batch.case, ~found & ~going))
            if not going.any():
                continue

            # Otherwise, take the gradient of the objectives,
            scores = objective_scores(search, batch, seen)
            ascent = ascent_along(gradient_of(scores, seen), scores, search, batch, self.step)
            boundary.update(batch, schedule.outputs_of_all(batch, seen))
            schedule.update(batch, refused=fires & ~found)
            batch, ascent = batch[going], for_rows(ascent, going)

            # and step along it, within the constraint.
            moved = constraint.step(batch.constraint, ascent)
            stays = schedule.waits(batch) | boundary.holds(batch)
            batch.constraint = where_rows(stays, batch.constraint, moved)
            search.spend(some(batch.case, ~schedule.waits(batch)))
            batch = batch[~schedule.submit_early(batch, ascent, some(seen.inputs.detach(), going))]
            queue.put(batch, schedule.promising(batch))

    def _helpers(self, search: Search) -> tuple[SeedQueue, ModelSchedule, BoundarySearch]:
        setup = self._setup
        schedule = ModelSchedule(search, setup.differentiable)
        boundary = BoundarySearch(search, setup.domain.snap, self.land)
        # If all can work there, inputs and gradients never leave the device. Outputs, small, do.
        users = (search.constraint, setup.domain, *search.objectives)
        able = all(getattr(one, "any_device", False) for one in users)
        able &= not (search.keep_coverage or hasattr(search.oracle, "companions"))
        device = setup.device if able else torch.device("cpu")

        def start(case: Case) -> ActiveBatch:
            aims = [
                one.start(case) if hasattr(one, "start") else Rows() for one in search.objectives
            ]
            state = search.constraint.start(case.seeds.to(device))
            return ActiveBatch(case, state, boundary.start(case), schedule.start(case, aims), aims)

        return SeedQueue(search, start, breadth_first=schedule.in_use), schedule, boundary
