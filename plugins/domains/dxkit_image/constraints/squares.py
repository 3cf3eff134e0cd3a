"""Choosing squares in an image. A corner is `[top, left]`."""

import torch
from torch import Tensor
from torch.nn import functional


def best_corners(gain: Tensor, size: int) -> Tensor:
    """`[inputs, 2]`: the square with the greatest sum in each `[height, width]` map."""
    # Sums over a table of running totals cost the same for any size of square.
    totals = functional.pad(gain, (1, 0, 1, 0)).cumsum(2)
    totals = (totals[:, :, size:] - totals[:, :, :-size]).cumsum(1)
    sums = totals[:, size:] - totals[:, :-size]
    best, across = sums.flatten(1).argmax(1), sums.shape[2]
    return torch.stack([best // across, best % across], 1)


def random_corners(images: Tensor, size: int, generator: torch.Generator) -> Tensor:
    room = (side - size + 1 for side in images.shape[2:])
    corners = torch.stack([torch.randint(n, (len(images),), generator=generator) for n in room], 1)
    return corners.to(images.device)


def square_masks(corners: Tensor, size: int, images: Tensor) -> Tensor:
    """`[inputs, height, width]`, true inside each row's square."""
    down = torch.arange(images.shape[2], device=images.device) - corners[:, :1]
    across = torch.arange(images.shape[3], device=images.device) - corners[:, 1:]
    return ((down >= 0) & (down < size))[:, :, None] & ((across >= 0) & (across < size))[:, None]


def random_patches(images: Tensor, generator: torch.Generator) -> Tensor:
    """`[inputs, 1, height, width]`: 1 in a square of any size up to half the image, else 0."""
    shares = torch.rand(3, len(images), 1, generator=generator)
    sizes = (1 + shares[0] * min(images.shape[2:]) / 2).floor()
    down, across = (
        torch.arange(side) - (share * (side - sizes + 1)).floor()
        for side, share in zip(images.shape[2:], shares[1:], strict=True)
    )
    rows, columns = (((one >= 0) & (one < sizes)).float() for one in (down, across))
    return rows[:, None, :, None] * columns[:, None, None]
