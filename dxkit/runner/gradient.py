"""The gradient-ascent loop: Algorithm 1 of DeepXplore, for a batch of seeds at once."""

import logging
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from dxkit.errors import InputError, one_line
from dxkit.model.devices import OutOfMemoryError, is_out_of_memory
from dxkit.protocols.case import Case, Evaluation, Rows, select_rows, where_rows
from dxkit.protocols.constraint import Ascent
from dxkit.protocols.setup import Setup
from dxkit.protocols.shapes import checked
from dxkit.protocols.strategy import Search
from dxkit.runner.confirm import judge, recipes_of
from dxkit.runner.flight import Flight, Queue
from dxkit.runner.landing import Lander
from dxkit.runner.roster import Roster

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
        blind = ", ".join(name for name in setup.sample.outputs if name not in setup.differentiable)
        if not setup.differentiable:
            raise InputError(
                f"Gradient ascent needs gradients, and no model gives any that are right "
                f"({blind}). `dxkit check` says why: look for no_grad(), detach() or numpy() in "
                "forward. Or add the model that they were made from, to steer; or choose a "
                "--strategy that needs none: `dxkit list strategies`."
            )
        if blind:
            log.info("No usable gradient from %s: the other models steer the search.", blind)
        self._setup = setup

    def run(self, search: Search) -> None:
        climb = _Climb(search, self._setup, self.land)
        queue = Queue(search, climb.start, wide=climb.roster.in_use)
        while search.running and (flight := queue.next()):
            taken = search.spent(flight.case)
            seen = climb.look(flight)
            found, refused = climb.offer(seen, flight)
            search.finish(flight.case[~found & (taken >= search.steps)])
            if not (going := ~found & (taken < search.steps)).any():
                continue

            gradient, left = _uphill(seen, flight, search)
            ascent = Ascent(gradient, taken, search.steps, self.step, search.generator, left)
            queue.put(climb.step(flight, going, ascent, seen, refused))


class _Climb:
    """The parts of a step."""

    def __init__(self, search: Search, setup: Setup, land: bool) -> None:
        self._search, self._lander = search, Lander(search, setup.domain.snap, land)
        self.roster = Roster(search, setup.differentiable)
        self._criteria = {
            spec for one in search.objectives for spec in getattr(one, "criteria", ())
        }
        self._criteria |= set(search.criteria if search.keep_coverage else ())
        # Inputs and gradients then never leave the device. Outputs, which are small, do.
        users = (search.constraint, setup.domain, *search.objectives)
        able = all(getattr(one, "any_device", False) for one in users)
        able &= not (search.keep_coverage or hasattr(search.oracle, "companions"))
        self._device = setup.device if able else torch.device("cpu")

    def start(self, case: Case) -> Flight:
        search = self._search
        aims = [one.start(case) if hasattr(one, "start") else Rows() for one in search.objectives]
        moves, duty = (
            search.constraint.start(case.seeds.to(self._device)),
            self.roster.start(case, aims),
        )
        return Flight(case, moves, self._lander.start(case), duty, aims)

    def look(self, flight: Flight) -> Evaluation:
        inputs = self._lander.inputs(flight.landing, flight.case, flight.moves)
        return self.roster.evaluate(inputs, flight, self._criteria)

    def offer(self, seen: Evaluation, flight: Flight) -> tuple[Tensor, Tensor]:
        """Which rows became findings, and which seemed to be faults but did not."""
        search, outputs = self._search, {name: one.detach() for name, one in seen.outputs.items()}
        fires = judge(search.oracle, outputs, flight.case)
        found = self._through(search.submit, fires, seen.inputs, flight)
        if search.keep_coverage:
            self._through(search.keep, ~found & (search.gain(seen) > 0), seen.inputs, flight)
        return found, fires & ~found

    def step(
        self, flight: Flight, going: Tensor, ascent: Ascent, seen: Evaluation, refused: Tensor
    ) -> Flight:
        outputs = self.roster.of_all(seen.outputs, flight)
        flight.landing = self._lander.update(flight.landing, outputs, flight.case)
        early = ((flight.duty["model"] >= 0) | (ascent.taken == 0))[going] & self.roster.in_use
        waits = self.roster.call_in(flight, refused)[going]
        if not going.all():
            per_row = {"gradient": ascent.gradient, "taken": ascent.taken, "left": ascent.left}
            ascent = replace(ascent, **select_rows(per_row, going))  # type: ignore[arg-type]
            flight = flight[going]
        ascent = replace(ascent, taken=ascent.taken.to(self._device))
        moved = self._search.constraint.step(flight.moves, ascent)
        flight.moves = where_rows(waits | self._lander.holds(flight.landing), flight.moves, moved)
        self._search.spend(flight.case[~waits])
        if not (early := early & ~waits).any():
            return flight
        return self._leap(flight, early, ascent, seen.inputs.detach()[going])

    def _leap(self, flight: Flight, early: Tensor, ascent: Ascent, before: Tensor) -> Flight:
        """Submit, unseen, the rows that the gradient says have arrived: that saves a pass."""
        assert ascent.left is not None
        inputs = self._search.constraint.inputs(flight.moves)
        rise = ((inputs - before) * ascent.gradient).reshape(len(flight), -1).sum(1)
        arrived = self.roster.arrived(flight, early * rise.cpu() / ascent.left)
        found = self._through(self._search.submit, arrived, inputs, flight)
        self.roster.learn(int(arrived.sum()), int(found.sum()))
        return flight[~found]

    def _through(
        self, door: Callable[..., Tensor], rows: Tensor, inputs: Tensor, flight: Flight
    ) -> Tensor:
        """Which of `rows` were taken, by `search.submit` or `search.keep`."""
        taken = torch.zeros_like(rows)
        if rows.any():
            recipes = recipes_of(self._search.constraint, flight.moves, rows)
            taken[rows] = door(inputs.detach()[rows].cpu(), flight.case[rows], recipes)
        return taken


def _uphill(seen: Evaluation, flight: Flight, search: Search) -> tuple[Tensor, Tensor]:
    """The objectives' gradient, each row over its root mean square; and how far is left by it."""
    score, left = torch.zeros(()), torch.full((len(flight),), torch.inf)
    for objective, aim in zip(search.objectives, flight.aims, strict=True):
        scores = checked(objective.score(seen, flight.case, aim), [len(flight)], objective, "score")
        score = score + scores.sum()
        if getattr(objective, "zero_at_fault", False):
            left = torch.where(scores < 0, -scores.detach(), left)
    if not score.requires_grad:
        return torch.zeros_like(seen.inputs), left
    try:
        (gradient,) = torch.autograd.grad(score, seen.inputs, materialize_grads=True)
    except Exception as error:
        raise (OutOfMemoryError if is_out_of_memory(error) else InputError)(
            f"Taking the gradient raised {one_line(error)}. Mend the backward pass of the models "
            f"({', '.join(seen.outputs)}) or the objectives, or give a model gradient=false."
        ) from error
    scaled = Ascent.scaled(gradient)
    rms = (gradient * scaled).reshape(len(scaled), -1).mean(1).nan_to_num(0, 0, 0)
    return scaled, left / rms.clamp_min(torch.finfo(rms.dtype).tiny).to(left.device)
