"""Differentiable changes to `[inputs, channels, height, width]`, with an amount for each input."""

import torch
from torch import Tensor
from torch.nn import functional

from dxkit_image.constraints.levels import per_image


def with_contrast(images: Tensor, by: Tensor) -> Tensor:
    return (images + (images - images.mean((1, 2, 3), keepdim=True)) * per_image(by)).clamp(0, 1)


def shifted(images: Tensor, right: Tensor, down: Tensor) -> Tensor:
    still = torch.eye(2).expand(len(images), 2, 2)
    return warped(images, torch.cat([still, -torch.stack([right, down], 1)[:, :, None]], 2))


def rotated(images: Tensor, degrees: Tensor) -> Tensor:
    """Anticlockwise."""
    cos, sin, zero = degrees.deg2rad().cos(), degrees.deg2rad().sin(), torch.zeros_like(degrees)
    return warped(images, torch.stack([cos, -sin, zero, sin, cos, zero], 1).view(-1, 2, 3))


def warped(images: Tensor, sources: Tensor) -> Tensor:
    """`sources`, `[inputs, 2, 3]`, takes a pixel's (x, y, 1) from the centre to where it is read.

    Bilinear, with the edge carried on outward.
    """
    height, width = images.shape[2:]
    across, down = (torch.arange(side) - (side - 1) / 2 for side in (width, height))
    scaled = (sources * torch.tensor([[2 / width], [2 / height]])).to(images.dtype)
    # Element by element: a matrix product may round a row differently in another batch.
    columns = (across[:, None] * scaled[:, None, :, 0]).flatten(1)
    rows = down[:, None] * scaled[:, None, :, 1] + scaled[:, None, :, 2]
    grid = (columns[:, None] + rows.repeat(1, 1, width)).view(-1, height, width, 2)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
