"""The smallest form so far of each finding in a batch."""

from collections.abc import Mapping, Sequence, Set

import torch
from torch import Tensor

import dxkit
from dxkit import tools
from dxkit.protocols import Evaluation, Recipe


class Smallest:
    """A form shows some of its finding's faults, and all those in `musts`, which is by id."""

    def __init__(
        self, opened: tools.Reopened, batch: tools.Batch, musts: Mapping[int, Set[dxkit.Fault]]
    ) -> None:
        self.opened, self.batch = opened, batch
        self.inputs, self.recipes = batch.inputs.clone(), batch.recipes
        self.musts = [musts.get(number, set()) for number in batch.ids.tolist()]

    def holds(self, rows: Tensor, seen: Evaluation, recipes: Sequence[Recipe]) -> Tensor:
        pairs = zip(rows.tolist(), self.opened.shows(self.batch[rows], seen, recipes), strict=True)
        return torch.tensor([bool(shown) and self.musts[row] <= set(shown) for row, shown in pairs])

    def offer(
        self, rows: Tensor, inputs: Tensor, recipes: Sequence[Recipe] | None = None
    ) -> Tensor:
        """True for those that are new and hold: they are now its form."""
        inputs = self.opened.setup.domain.snap(inputs) if len(rows) else inputs
        recipes = recipes or [self.recipes[row] for row in rows.tolist()]
        new = _differ(inputs, self.inputs[rows])
        taken = torch.zeros_like(new)
        if new.any():
            places = new.nonzero()[:, 0].tolist()
            further = self.batch.case[rows[new]].further
            seen = self.opened.evaluate(inputs[new], further=further)
            own = [recipes[place] for place in places]
            taken[new] = self.holds(rows[new], seen, own)
        places = taken.nonzero()[:, 0].tolist()
        self.take(rows[taken], inputs[taken], [recipes[place] for place in places])
        return taken

    def take(self, rows: Tensor, inputs: Tensor, recipes: Sequence[Recipe]) -> None:
        self.inputs[rows] = inputs
        for row, recipe in zip(rows.tolist(), recipes, strict=True):
            self.recipes[row] = recipe

    def store(self) -> int:
        """How many were replaced."""
        rows = _differ(self.inputs, self.batch.inputs).nonzero()[:, 0]
        recipes = [self.recipes[row] for row in rows.tolist()]
        return int(self.opened.replace(self.batch[rows], self.inputs[rows], recipes).sum())


def _differ(first: Tensor, second: Tensor) -> Tensor:
    """For each row. A missing cell equals a missing cell."""
    return ((first != second) & ~(first.isnan() & second.isnan())).flatten(1).any(1)
