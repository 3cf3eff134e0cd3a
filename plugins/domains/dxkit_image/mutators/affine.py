"""Mutators that move pixels. A chain holds at most one of them."""

import torch
from torch import Tensor

from dxkit.protocols import Rows
from dxkit_image.mutators.amounts import Amounts, either_way
from dxkit_image.transforms import rotated, shifted, warped


class Shift(Amounts):
    """Move the picture by at most max pixels each way."""

    affine = True

    def __init__(self, max: float = 2) -> None:
        super().__init__(dict.fromkeys(("right", "down"), either_way(max, 10**4, "in pixels")))

    def apply(self, inputs: Tensor, parameters: Rows) -> Tensor:
        return shifted(inputs, parameters["right"], parameters["down"])


class Rotation(Amounts):
    """Turn the picture round its centre, by at most max degrees either way."""

    affine = True

    def __init__(self, max: float = 15) -> None:
        super().__init__({"degrees": either_way(max, 180, "in degrees")})

    def apply(self, inputs: Tensor, parameters: Rows) -> Tensor:
        return rotated(inputs, parameters["degrees"])


class Scale(Amounts):
    """Enlarge or shrink the picture round its centre, by at most the share max."""

    affine = True

    def __init__(self, max: float = 0.15) -> None:
        super().__init__({"by": either_way(max, 0.9, "a share")})

    def apply(self, inputs: Tensor, parameters: Rows) -> Tensor:
        return warped(inputs, torch.eye(2, 3) / (1 + parameters["by"][:, None, None]))


class Shear(Amounts):
    """Slant the picture: each row moves by at most max times its distance from the centre."""

    affine = True

    def __init__(self, max: float = 0.15) -> None:
        super().__init__({"by": either_way(max, 2, "a slope")})

    def apply(self, inputs: Tensor, parameters: Rows) -> Tensor:
        slant = torch.tensor([[0, 1, 0], [0, 0, 0]]) * parameters["by"][:, None, None]
        return warped(inputs, torch.eye(2, 3) + slant)
