"""The parts of a step of gradient ascent."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor

from dxkit.protocols.case import Case, Evaluation, Rows, select_rows, where_rows
from dxkit.protocols.constraint import Ascent
from dxkit.protocols.setup import Setup
from dxkit.protocols.strategy import Search
from dxkit.runner.ascent.batch import Flight, Queue
from dxkit.runner.ascent.boundary import Lander
from dxkit.runner.ascent.schedule import Roster
from dxkit.runner.asking import judge, recipes_of

Batch = TypeVar("Batch", Tensor, Case)


class Climb:
    def __init__(self, search: Search, setup: Setup, land: bool) -> None:
        self._search, self._lander = search, Lander(search, setup.domain.snap, land)
        self._roster = Roster(search, setup.differentiable)
        self._criteria = {
            spec for one in search.objectives for spec in getattr(one, "criteria", ())
        }
        self._criteria |= set(search.criteria if search.keep_coverage else ())
        # Inputs and gradients then never leave the device. Outputs, which are small, do.
        users = (search.constraint, setup.domain, *search.objectives)
        able = all(getattr(one, "any_device", False) for one in users)
        able &= not (search.keep_coverage or hasattr(search.oracle, "companions"))
        self._device = setup.device if able else torch.device("cpu")
        self._queue = Queue(search, self._start, wide=self._roster.in_use)

    def next_seeds(self) -> Flight | None:
        """A full batch: new seeds take the places of those that are done."""
        return self._queue.next()

    def run_models(self, flight: Flight) -> Evaluation:
        """Once, on the snapped inputs, for the oracle, the objectives and the criteria alike."""
        inputs = self._lander.inputs(flight.landing, flight.case, flight.moves)
        return self._roster.evaluate(inputs, flight, self._criteria)

    def submit_faults(self, flight: Flight, seen: Evaluation) -> tuple[Tensor, Tensor]:
        """Which rows became findings, and which seemed to be faults but did not."""
        search, outputs = self._search, {name: one.detach() for name, one in seen.outputs.items()}
        fires = judge(search.oracle, outputs, flight.case)
        found = self._through(search.submit, fires, seen.inputs, flight)
        if search.keep_coverage:
            self._through(search.keep, ~found & (search.gain(seen) > 0), seen.inputs, flight)
        return found, fires & ~found

    def finish_spent(self, flight: Flight, found: Tensor) -> Tensor:
        """Close the seeds that are out of steps. True for those that go on."""
        spent = self._search.spent(flight.case) >= self._search.steps
        self._search.finish(_some(flight.case, ~found & spent))
        return ~found & ~spent

    def move(
        self, flight: Flight, going: Tensor, ascent: Ascent, seen: Evaluation, refused: Tensor
    ) -> None:
        """Let the constraint take its step, and put the seeds back in the queue."""
        outputs = self._roster.of_all(seen.outputs, flight)
        flight.landing = self._lander.update(flight.landing, outputs, flight.case)
        early = self._roster.may_leap(flight, ascent.taken)[going]
        waits = self._roster.call_in(flight, refused)[going]
        if not going.all():
            per_row = {"gradient": ascent.gradient, "taken": ascent.taken, "left": ascent.left}
            ascent = replace(ascent, **select_rows(per_row, going))  # type: ignore[arg-type]
            flight = flight[going]
        ascent = replace(ascent, taken=ascent.taken.to(self._device))
        moved = self._search.constraint.step(flight.moves, ascent)
        flight.moves = where_rows(waits | self._lander.holds(flight.landing), flight.moves, moved)
        self._search.spend(_some(flight.case, ~waits))
        if (early := early & ~waits).any():
            flight = self._leap(flight, early, ascent, _some(seen.inputs.detach(), going))
        self._queue.put(flight, self._roster.promising(flight))

    def _start(self, case: Case) -> Flight:
        search = self._search
        aims = [one.start(case) if hasattr(one, "start") else Rows() for one in search.objectives]
        moves, duty = (
            search.constraint.start(case.seeds.to(self._device)),
            self._roster.start(case, aims),
        )
        return Flight(case, moves, self._lander.start(case), duty, aims)

    def _leap(self, flight: Flight, early: Tensor, ascent: Ascent, before: Tensor) -> Flight:
        """Submit, unseen, the rows that the gradient says have arrived: that saves a pass."""
        assert ascent.left is not None
        inputs = self._search.constraint.inputs(flight.moves)
        rise = (inputs - before).mul_(ascent.gradient).reshape(len(flight), -1).sum(1)
        arrived = self._roster.arrived(flight, early * rise.cpu() / ascent.left)
        found = self._through(self._search.submit, arrived, inputs, flight)
        self._roster.learn(int(arrived.sum()), int(found.sum()))
        return flight[~found]

    def _through(
        self, door: Callable[..., Tensor], rows: Tensor, inputs: Tensor, flight: Flight
    ) -> Tensor:
        """Which of `rows` were taken, by `search.submit` or `search.keep`."""
        taken = torch.zeros_like(rows)
        if rows.any():
            recipes = recipes_of(self._search.constraint, flight.moves, rows)
            taken[rows] = door(
                _some(inputs.detach(), rows).cpu(), _some(flight.case, rows), recipes
            )
        return taken


def _some(batch: Batch, rows: Tensor) -> Batch:
    """Without a copy, if that is all of them."""
    return batch if rows.all() else batch[rows]
