from collections.abc import Sequence

import torch
from torch import Tensor

from dxkit.protocols import Ascent, Recipe, Rows, Setup
from dxkit_image.constraints.levels import (
    LEVEL,
    check_images,
    check_levels,
    per_image,
    whole_levels,
)
from dxkit_image.constraints.squares import random_patches

MOMENTUM = 0.5
LAST_STRIDE = 0.1
# A first move far past the fault would take all the models across together. So it aims this many
# times as far as the fault seems to be; but deep networks belie that, so it goes at least this far.
BEYOND, LEAST_SHARE = 1.5, 0.5


class Linf:
    """No value of any pixel changes by more than eps 8-bit levels."""

    leaps = any_device = True

    def __init__(self, eps: int = 16) -> None:
        check_levels("eps", eps)
        self.eps = eps

    def prepare(self, setup: Setup) -> None:
        check_images("linf", setup)

    def start(self, seeds: Tensor) -> Rows:
        return {"seeds": seeds, "inputs": seeds, "heading": seeds.new_zeros(1).expand_as(seeds)}

    def step(self, state: Rows, ascent: Ascent) -> Rows:
        seeds, reach = state["seeds"], self.eps * LEVEL
        heading = ascent.gradient.add(state["heading"], alpha=MOMENTUM)
        # One tensor serves for each result in turn, since a photo may take a hundred megabytes.
        inputs = torch.empty_like(seeds)
        if ascent.size is None:
            # The first move goes far, which settles most seeds; later ones refine.
            stride = reach * (1 - (1 - LAST_STRIDE) * ascent.taken / ascent.budget)
            if ascent.stride is not None:
                stride = stride * ascent.stride.to(stride.device)
            elif ascent.left is not None:
                whole = torch.sign(ascent.gradient, out=inputs).mul_(reach).add_(seeds).clamp_(0, 1)
                rise = whole.sub_(seeds).mul_(ascent.gradient).sum((1, 2, 3))
                share = (BEYOND * ascent.left.to(rise.device) / rise).nan_to_num(1)
                stride = stride * torch.where(ascent.taken == 0, share.clamp(LEAST_SHARE, 1), 1)
            torch.sign(heading, out=inputs).mul_(per_image(stride))
        else:
            torch.mul(ascent.gradient, ascent.size * LEVEL, out=inputs)
        inputs.add_(state["inputs"]).sub_(seeds).clamp_(-reach, reach).add_(seeds).clamp_(0, 1)
        return {"seeds": seeds, "inputs": inputs, "heading": heading}

    def sample(self, seeds: Tensor, generator: torch.Generator) -> Rows:
        """A corner of the ball, which finds more than a point inside it."""
        signs = torch.randint(2, seeds.shape, generator=generator) * 2 - 1
        return self.start(seeds) | {"inputs": self.project(seeds, seeds + signs)}

    def mutate(self, state: Rows, generator: torch.Generator) -> Rows:
        """One square goes to either end of its reach, as in Andriushchenko et al.'s attack."""
        seeds = state["seeds"]
        signs = torch.randint(2, (*seeds.shape[:2], 1, 1), generator=generator) * 2 - 1
        inside = random_patches(seeds, generator)
        return state | {"inputs": self.project(seeds, state["inputs"].addcmul(inside, signs))}

    def project(self, seeds: Tensor, inputs: Tensor) -> Tensor:
        reach = self.eps * LEVEL
        return (inputs - seeds).clamp_(-reach, reach).add_(seeds).clamp_(0, 1)

    def inputs(self, state: Rows) -> Tensor:
        return state["inputs"]

    def contains(self, seeds: Tensor, inputs: Tensor, recipes: Sequence[Recipe]) -> Tensor:
        return whole_levels(inputs).sub_(whole_levels(seeds)).abs_().flatten(1).amax(1) <= self.eps
