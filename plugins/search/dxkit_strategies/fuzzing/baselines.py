"""What any search should beat."""

import torch
from torch.nn import functional

import dxkit
from dxkit.protocols import Ascent, Case, Rows, Search, Setup, select_rows
from dxkit.tools import criteria_to_keep, offer, random_moves

# The usual reach of all of PGD's steps together, over eps.
PGD_REACH = 2.5


class Random:
    """Draw inputs at random within the constraint, each from the seed anew. A draw is a step."""

    uses_mutators = True

    def prepare(self, setup: Setup) -> None:
        self._setup = setup

    def run(self, search: Search) -> None:
        moves, criteria = random_moves(search.constraint, self._setup), criteria_to_keep(search)
        flight = search.take(0)
        while search.running:
            if fresh := search.take(search.batch_size - len(flight)):
                flight = flight + fresh
            if not flight:
                return
            state = moves.sample(flight.seeds, search.generator)
            seen = search.evaluate(moves.inputs(state), flight, criteria=criteria)
            search.spend(flight)
            done = offer(search, seen, flight, moves, state) | (
                search.spent(flight) >= search.steps
            )
            search.finish(flight[done])
            flight = flight[~done]


class Pgd:
    """Projected gradient descent (Madry et al. 2018): raise one model's loss for its seed's class.

    Under linf it starts at a random place, and takes signed steps of 2.5 eps / steps. Under another
    constraint, it leaves the moves to that. All the models are asked at each step.

    target: the name of the model to attack; by default, the first that gives gradients.
    step: the size of each move, in the constraint's units.
    """

    def __init__(self, target: str | None = None, step: float | None = None) -> None:
        if step is not None and step <= 0:
            raise ValueError("step must be above 0")
        self.target, self.step = target, step

    def prepare(self, setup: Setup) -> None:
        able = [
            name
            for name in setup.sample.outputs
            if name in setup.differentiable and setup.kinds[name] not in ("values", "classes")
        ]
        if not able or self.target not in (None, *able):
            cure = f"Choose from: {', '.join(able)}." if able else "Try --strategy fuzz."
            raise dxkit.InputError(
                f"The strategy pgd attacks a classifier that gives gradients, and "
                f"{f'{self.target} is not one' if able else 'there is none'}. {cure}"
            )
        self._target = self.target or able[0]
        self._sigmoid = setup.kinds[self._target] == "sigmoid"

    def run(self, search: Search) -> None:
        while search.running and (case := search.take(search.batch_size)):
            self._attack(search, case)

    def _attack(self, search: Search, case: Case) -> None:
        constraint, eps = search.constraint, getattr(search.constraint, "eps", None)

        def moved(state: Rows, way: torch.Tensor, size: float | None) -> Rows:
            ascent = Ascent(way, search.spent(case), search.steps, size, search.generator)
            return constraint.step(state, ascent)

        state, size = constraint.start(case.seeds), self.step
        if eps:
            state = moved(
                state, 2 * torch.rand(case.seeds.shape, generator=search.generator) - 1, eps
            )
            size = size or PGD_REACH * eps / search.steps
        for step in range(search.steps + 1):
            inputs, criteria = constraint.inputs(state), criteria_to_keep(search)
            seen = search.evaluate(inputs, case, criteria=criteria, gradient=True)
            going = ~offer(search, seen, case, constraint, state)
            if step == search.steps or not going.any():
                return search.finish(case)
            if not search.running:
                return None
            loss = self._loss(seen.outputs[self._target], case.outputs[self._target])
            way = torch.autograd.grad(loss, seen.inputs)[0][going]
            case, state = case[going], select_rows(state, going)
            state = moved(state, way.sign() if size else Ascent.scaled(way), size)
            search.spend(case)
        return None

    def _loss(self, output: torch.Tensor, at_seed: torch.Tensor) -> torch.Tensor:
        if self._sigmoid or output.shape[1] == 1:
            return -(output * (at_seed - 0.5 * self._sigmoid).sign()).sum()
        return functional.cross_entropy(output, at_seed.argmax(1), reduction="sum")
