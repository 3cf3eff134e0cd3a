"""SSIM between every pair of two sets of images, by scikit-image's default formula."""

import torch
from torch import Tensor
from torch.nn import functional

WINDOW, SIDE = 7, 32
STEADY_MEAN, STEADY_SPREAD = 0.01**2, 0.03**2
# Pairs in hand at once, so that they stay in the cache.
PAIRS = 2**18
# The nearest alone is too little: one finding with a blank background matches every sparse image.
NEIGHBOUR = 5


def nearest_ssim(images: Tensor, others: Tensor) -> Tensor:
    """`[images]`: each one's SSIM to the fifth nearest other. Large ones are scaled down."""
    theirs, rank = _windows(others), min(NEIGHBOUR, (len(others) + 1) // 2)
    pieces = images.split(max(min(PAIRS // len(others), 1024), 1))
    return torch.cat([_pairs(_windows(one), theirs).topk(rank).values[:, -1] for one in pieces])


def _windows(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`[windows, images, ...]`: each one's mean, variance, and values round its mean."""
    sides = [min(max(side, WINDOW), SIDE) for side in images.shape[2:]]
    images = functional.adaptive_avg_pool2d(images, (sides[0], sides[1]))
    values = images.unfold(2, WINDOW, 1).unfold(3, WINDOW, 1)
    values = values.reshape(len(images), -1, WINDOW**2).transpose(0, 1)
    means = values.mean(2)
    centred = ((values - means[..., None]) / (WINDOW**2 - 1) ** 0.5).contiguous()
    return means, centred.square().sum(2), centred


def _pairs(ours: tuple[Tensor, ...], theirs: tuple[Tensor, ...]) -> Tensor:
    total = torch.zeros(ours[0].shape[1], theirs[0].shape[1])
    for mean, variance, values, other_mean, other_variance, other in zip(
        *ours, *theirs, strict=True
    ):
        above = (2 * values @ other.T).add_(STEADY_SPREAD)
        above *= torch.outer(2 * mean, other_mean).add_(STEADY_MEAN)
        below = (variance + STEADY_SPREAD)[:, None] + other_variance
        below *= (mean.square() + STEADY_MEAN)[:, None] + other_mean.square()
        total.addcdiv_(above, below)
    return total / len(ours[0])
