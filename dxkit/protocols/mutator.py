from typing import Protocol

import torch
from torch import Tensor

from dxkit.protocols.case import Rows


class Mutator(Protocol):
    """What is a random change that keeps the meaning?

    It may add:

    - `prepare(setup)`.
    - `allows(parameters) -> [inputs]`: true for parameters that `draw` could have given.
      Confirmation asks it about each finding's chain.
    - `affine = True`, if it moves pixels rather than changing their values. It then needs `allows`.
    """

    def draw(self, count: int, generator: torch.Generator) -> Rows:
        """Parameters for that many inputs, each `[count]`. They are stored with a finding."""

    def apply(self, inputs: Tensor, parameters: Rows) -> Tensor:
        """The changed inputs: always the same for the same row and parameters."""
