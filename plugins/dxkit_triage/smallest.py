"""The smallest form so far of each finding in a batch."""

from collections.abc import Sequence

import torch
from torch import Tensor

import dxkit


class Smallest:
    def __init__(self, opened: dxkit.Reopened, batch: dxkit.Batch) -> None:
        self.opened, self.batch = opened, batch
        self.inputs, self.recipes = batch.inputs.clone(), batch.recipes

    def offer(
        self, rows: Tensor, inputs: Tensor, recipes: Sequence[dxkit.Recipe] | None = None
    ) -> Tensor:
        """True for those that are new and show their finding's faults: they are now its form."""
        inputs = self.opened.setup.domain.snap(inputs) if len(rows) else inputs
        recipes = recipes or [self.recipes[row] for row in rows.tolist()]
        new = (inputs != self.inputs[rows]).flatten(1).any(1)
        taken = torch.zeros_like(new)
        if new.any():
            places = new.nonzero()[:, 0].tolist()
            seen, own = self.opened.evaluate(inputs[new]), [recipes[place] for place in places]
            taken[new] = self.opened.shows(self.batch[rows[new]], seen, own)
        self.inputs[rows[taken]] = inputs[taken]
        for place in taken.nonzero()[:, 0].tolist():
            self.recipes[int(rows[place])] = recipes[place]
        return taken

    def store(self) -> int:
        """How many were replaced."""
        rows = (self.inputs != self.batch.inputs).flatten(1).any(1).nonzero()[:, 0]
        recipes = [self.recipes[row] for row in rows.tolist()]
        return int(self.opened.replace(self.batch[rows], self.inputs[rows], recipes).sum())
