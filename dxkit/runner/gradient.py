"""The gradient-ascent loop: Algorithm 1 of DeepXplore, for a batch of seeds at once."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from dxkit.errors import InputError
from dxkit.protocols.case import Case, Evaluation, Rows, join_rows, select_rows
from dxkit.protocols.constraint import Ascent
from dxkit.protocols.setup import Setup
from dxkit.protocols.shapes import checked
from dxkit.protocols.strategy import Search
from dxkit.runner.confirm import judge, recipes_of
from dxkit.runner.landing import Lander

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
        self._snap = setup.domain.snap

    def run(self, search: Search) -> None:
        constraint = search.constraint
        criteria = {spec for one in search.objectives for spec in getattr(one, "criteria", ())}
        criteria |= set(search.criteria if search.keep_coverage else ())
        lander = Lander(search, self._snap, self.land)
        flight = None
        while search.running and (flight := _refill(flight, search, lander)):
            inputs = lander.inputs(flight.landing, flight.case, flight.moves)
            seen = search.evaluate(inputs, flight.case, criteria=criteria, gradient=True)
            found = _submit_faults(seen, flight, search)
            if search.keep_coverage:
                _offer(search.keep, ~found & (search.gain(seen) > 0), seen, flight, search)
            out_of_steps = search.spent(flight.case) >= search.steps
            search.finish(flight.case[out_of_steps & ~found])
            going = ~(found | out_of_steps)

            gradient, left = (one[going] for one in _uphill(seen, flight, search))
            flight.landing = lander.update(flight.landing, seen.outputs, flight.case)
            if flight := flight[going]:
                taken = search.spent(flight.case)
                ascent = Ascent(gradient, taken, search.steps, self.step, search.generator, left)
                moved = constraint.step(flight.moves, ascent)
                flight.moves = lander.held(flight.landing, flight.moves, moved)
                search.spend(flight.case)


@dataclass
class _Flight:
    """The seeds being searched, with the constraint's state, each objective's and landing's."""

    case: Case
    moves: Rows
    aims: list[Rows]
    landing: Rows

    def __len__(self) -> int:
        return len(self.case)

    def __getitem__(self, which: Tensor) -> "_Flight":
        aims = [select_rows(aim, which) for aim in self.aims]
        moves, landing = select_rows(self.moves, which), select_rows(self.landing, which)
        return _Flight(self.case[which], moves, aims, landing)

    def __add__(self, other: "_Flight") -> "_Flight":
        aims = [join_rows(*pair) for pair in zip(self.aims, other.aims, strict=True)]
        moves, landing = join_rows(self.moves, other.moves), join_rows(self.landing, other.landing)
        return _Flight(self.case + other.case, moves, aims, landing)


def _refill(flight: _Flight | None, search: Search, lander: Lander) -> _Flight | None:
    case = search.take(search.batch_size - len(flight or ()))
    if not case:
        return flight
    aims = [one.start(case) if hasattr(one, "start") else Rows() for one in search.objectives]
    fresh = _Flight(case, search.constraint.start(case.seeds), aims, lander.start(case))
    return flight + fresh if flight else fresh


def _submit_faults(seen: Evaluation, flight: _Flight, search: Search) -> Tensor:
    outputs = {name: output.detach() for name, output in seen.outputs.items()}
    return _offer(search.submit, judge(search.oracle, outputs, flight.case), seen, flight, search)


def _offer(
    door: Callable[..., Tensor], rows: Tensor, seen: Evaluation, flight: _Flight, search: Search
) -> Tensor:
    """Which of `rows` were taken, by `search.submit` or `search.keep`."""
    taken = torch.zeros_like(rows)
    if rows.any():
        recipes = recipes_of(search.constraint, flight.moves, rows)
        taken[rows] = door(seen.inputs[rows], flight.case[rows], recipes)
    return taken


def _uphill(seen: Evaluation, flight: _Flight, search: Search) -> tuple[Tensor, Tensor]:
    """The objectives' gradient, each row over its root mean square; and how far is left by it."""
    score, left = torch.zeros(()), torch.full((len(flight),), torch.inf)
    for objective, aim in zip(search.objectives, flight.aims, strict=True):
        scores = checked(objective.score(seen, flight.case, aim), [len(flight)], objective, "score")
        score = score + scores.sum()
        if getattr(objective, "zero_at_fault", False):
            left = torch.where(scores < 0, -scores.detach(), left)
    if not score.requires_grad:
        return torch.zeros_like(seen.inputs), left
    (gradient,) = torch.autograd.grad(score, seen.inputs, materialize_grads=True)
    rows = gradient.reshape(len(gradient), -1).nan_to_num(0, 0, 0)
    tiny = torch.finfo(rows.dtype).tiny
    # Behind a saturated softmax the squares would underflow, so scale by the largest first.
    largest = rows.abs().amax(1, keepdim=True).clamp_min(tiny)
    rms = (rows / largest).square().mean(1, keepdim=True).sqrt().clamp_min(tiny)
    return (rows / largest / rms).view(gradient.shape), left / (largest * rms)[:, 0]
