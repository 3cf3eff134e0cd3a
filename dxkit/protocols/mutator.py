from typing import Protocol

import torch
from torch import Tensor

from dxkit.protocols.case import Rows
from dxkit.protocols.shared import Prepares


class Mutator(Protocol):
    """What is a random change that keeps the meaning?"""

    def draw(self, count: int, generator: torch.Generator) -> Rows:
        """Parameters for that many inputs, each `[count]`. They are stored with a finding."""

    def apply(self, inputs: Tensor, parameters: Rows) -> Tensor:
        """The changed inputs: always the same for the same row and parameters."""


class ChecksParameters(Protocol):
    """Lets confirmation check each finding's chain."""

    def allows(self, parameters: Rows) -> Tensor:
        """`[inputs]`, true for parameters that `draw` could have given."""


class MovesPixels(Protocol):
    """Is limited by its parameters, rather than by how far values change."""

    @property
    def affine(self) -> bool:
        """True if it moves pixels rather than changing their values. It then needs `allows`."""


OPTIONAL = (Prepares, ChecksParameters, MovesPixels)
