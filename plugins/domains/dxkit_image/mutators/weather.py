"""Mutators for what comes between a scene and its picture."""

import torch
from torch import Tensor
from torch.nn import functional

from dxkit.protocols import Rows
from dxkit_image.constraints.levels import LEVEL, per_image
from dxkit_image.mutators.amounts import Amounts, gaussian_fields, up_to

FOG_BANKS = 4
# A streak of rain is this share of the height long, and streaks cover about this share of all.
STREAK, WETNESS = 0.15, 0.05


class Blur(Amounts):
    """A Gaussian blur, with a standard deviation of at most max pixels."""

    def __init__(self, max: float = 0.7) -> None:
        super().__init__({"sigma": (up_to(max, 50, "a number of pixels")[1] / 2, max)})

    def apply(self, inputs: Tensor, parameters: Rows) -> Tensor:
        down, across = (_blurring(side, parameters["sigma"].float()) for side in inputs.shape[2:])
        return down[:, None] @ inputs @ across.mT[:, None]


class Fog(Amounts):
    """Blend toward white in soft banks, by at most the share max."""

    patterned = True

    def __init__(self, max: float = 0.15) -> None:
        super().__init__({"density": up_to(max, 1, "a share")})

    def apply(self, inputs: Tensor, parameters: Rows) -> Tensor:
        banks = gaussian_fields(parameters["pattern"], (1, FOG_BANKS, FOG_BANKS)).sigmoid()
        banks = banks * per_image(parameters["density"].float())
        fog = functional.interpolate(banks, inputs.shape[2:], mode="bilinear")
        return inputs.addcmul(fog, 1 - inputs)


class Rain(Amounts):
    """Thin slanted streaks, brighter by at most max 8-bit levels."""

    patterned = True

    def __init__(self, max: float = 40) -> None:
        levels = up_to(max, 255, "a number of 8-bit levels")
        super().__init__({"levels": levels, "slant": (-0.5, 0.5)})

    def apply(self, inputs: Tensor, parameters: Rows) -> Tensor:
        height, width = inputs.shape[2:]
        length = max(round(STREAK * height), 2)
        chance = torch.special.ndtri(torch.tensor(WETNESS / length))
        drops = gaussian_fields(parameters["pattern"], (height + length - 1, width)) < chance
        streaks = drops[:, :height].clone()
        for fallen in range(1, length):
            streaks |= drops[:, fallen : fallen + height]
        drift = (parameters["slant"][:, None] * torch.arange(height)).round().long()
        streaks = streaks.gather(2, (torch.arange(width) - drift[:, :, None]) % width)
        wet = streaks[:, None] * per_image(parameters["levels"].float() * LEVEL)
        return (inputs + wet).clamp_(0, 1)


def _blurring(side: int, sigmas: Tensor) -> Tensor:
    """`[inputs, side, side]`. Each row sums to 1, so edges do not darken."""
    places = torch.arange(side)
    # The floor keeps clear of denormal numbers, which are slow.
    bells = (-0.5 * (places / sigmas[:, None]).square()).clamp_min(-30).exp()
    weights = bells[:, (places[:, None] - places).abs()]
    return weights / weights.sum(2, keepdim=True)
