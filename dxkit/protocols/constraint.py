from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from dxkit.protocols.case import Rows

Recipe = dict[str, Any]
"""How a candidate was made, as JSON values: for what cannot be checked from the input alone."""


@dataclass(frozen=True)
class Ascent:
    """What a constraint is told at each step.

    `gradient` has the inputs' shape, and each row's root mean square is 1, or 0 where it is flat.
    `taken` is `[inputs]`: the steps already spent on each row, out of `budget`.
    `size` asks for a move of `size × gradient` in the constraint's own units; `None` leaves the
    move to the constraint.
    `left`, if known, is `[inputs]`: to first order, the oracle fires once the sum of `gradient ×
    change` reaches it. It is infinite where that cannot be said.
    """

    gradient: Tensor
    taken: Tensor
    budget: int
    size: float | None
    generator: torch.Generator
    left: Tensor | None = None

    @staticmethod
    def scaled(gradient: Tensor) -> Tensor:
        """Each row over its root mean square, as `gradient` must be."""
        rows = gradient.reshape(len(gradient), -1).nan_to_num(0, 0, 0)
        tiny = torch.finfo(rows.dtype).tiny
        # Behind a saturated softmax the squares would underflow, so scale by the largest first.
        rows.div_(rows.amax(1, keepdim=True).maximum(-rows.amin(1, keepdim=True)).clamp_min(tiny))
        rms = rows.norm(dim=1, keepdim=True) / rows.shape[1] ** 0.5
        return rows.div_(rms.clamp_min(tiny)).view(gradient.shape)


class Constraint(Protocol):
    """How may an input differ from its seed?

    It may add:

    - `prepare(setup)`.
    - `recipes(state) -> list[Recipe]`.
    - `sample(seeds, generator) -> Rows`: the state of inputs drawn at random within the limit.
    - `mutate(state, generator) -> Rows`: the state after one random move. Without these two,
      searches that have no gradient give `step` a random one.
    - `project(seeds, inputs)`: the nearest inputs within the limit, if each value has its own
      least and greatest.
    - `simpler(seeds, inputs, recipes)`: for shrinking, yields `(inputs, recipes)` for smaller
      changes, the smallest first. A row that has no more gives itself. Without it, values are
      moved back toward the seed, under the same recipe.
    - `region(seeds, gain) -> (low, high, recipes)`: lets shrinking move a change. Each value's
      range, in the part of the limit with the most `gain`; given `None`, in all parts together.
    - `leaps = True`, if its first steps go far along the gradient, and so settle many seeds. All
      seeds then take those before any goes further, and with one model where they can.
    - `any_device = True`, if `start`, `step`, `inputs` and `recipes` work on the seeds' device.
    - `uses_mutators = True`, if it is made of the run's mutators.
    """

    def start(self, seeds: Tensor) -> Rows:
        """The state whose `inputs` are the seeds."""

    def step(self, state: Rows, ascent: Ascent) -> Rows:
        """The state after one move uphill."""

    def inputs(self, state: Rows) -> Tensor:
        """The inputs that a state stands for. The search snaps them."""

    def contains(self, seeds: Tensor, inputs: Tensor, recipes: Sequence[Recipe]) -> Tensor:
        """`[inputs]`, true within the limit. It checks `step`, so share no code with that."""
