"""What is learnt from the seeds: their form, their range and their spread."""

import math
from dataclasses import dataclass

import numpy as np
import torch

import dxkit
from dxkit_array.records import SCAN_VALUES, Stack

# Every whole number up to these is held exactly.
WHOLE = {"float32": 2**24, "float64": 2**53}
# An axis is taken for channels if one of them spreads this many times less than all together.
UNLIKE = 4
MOST_CHANNELS, LEAST_VALUES = 256, 16


@dataclass(frozen=True)
class Layout:
    """`searched` is the tensor's dtype. `least` and `greatest` are of the first `seen` seeds.

    `means` and `spreads` have a value for each channel along `axis`, or else one for all.
    """

    dtype: str
    shape: list[int]
    searched: str
    seen: int
    least: float
    greatest: float
    axis: int | None
    means: list[float]
    spreads: list[float]

    @property
    def whole(self) -> bool:
        return np.dtype(self.dtype).kind != "f"

    @property
    def storable(self) -> tuple[float, float]:
        """The range that both the dtype and the searched tensor hold."""
        if not self.whole:
            return -float(np.finfo(self.dtype).max), float(np.finfo(self.dtype).max)
        if self.dtype == "bool":
            return 0, 1
        own, most = np.iinfo(self.dtype), WHOLE[self.searched]
        return max(own.min, -most), min(own.max, most)

    def by_channel(self, values: list[float]) -> torch.Tensor:
        """In float64, shaped to meet a batch."""
        shape = [-1 if axis == self.axis else 1 for axis in range(len(self.shape))]
        return torch.tensor(values, dtype=torch.float64).view(shape)


def learn(stack: Stack, channels: int | str, stated: list[float]) -> Layout:
    """`stated` holds the ends of the range that the user gave."""
    ends = [(piece.min().item(), piece.max().item()) for piece in stack.pieces()]
    least, greatest = min(low for low, _ in ends), max(high for _, high in ends)
    largest = max(abs(least), abs(greatest))
    searched = "float64" if stack.dtype == np.float64 else "float32"
    if stack.dtype.kind in "iu":
        if largest > WHOLE["float64"]:
            raise dxkit.InputError(
                f"{stack.name} holds integers as large as {largest:,}, and a search holds them "
                "exactly only up to 2**53. Subtract an offset, and add it again in the model."
            )
        # Seeds that were not read yet may be larger.
        room = 1 if len(stack.seen) == len(stack) else 16
        if max([largest * room, *map(abs, stated)]) > WHOLE["float32"]:
            searched = "float64"

    stride = math.ceil(len(stack.seen) / max(SCAN_VALUES // math.prod(stack.shape), 1))
    # By a power of two, which is exact, so that no square overflows.
    scale = 2.0 ** (math.frexp(largest)[1] - 1)
    sample = np.array([stack[at] for at in stack.seen[::stride]], np.float64) / scale
    axis = _channel_axis(stack, sample, channels)
    rows = _by_channel(sample, axis)
    means, spreads = ((one * scale).tolist() for one in (rows.mean(1), _spreads(rows)))
    form = stack.dtype.name, list(stack.shape), searched, len(stack.seen)
    return Layout(*form, float(least), float(greatest), axis, means, spreads)


def _by_channel(sample: np.ndarray, axis: int | None) -> np.ndarray:
    if axis is None:
        return sample.reshape(1, -1)
    return np.moveaxis(sample, axis + 1, 0).reshape(sample.shape[axis + 1], -1)


def _spreads(rows: np.ndarray) -> np.ndarray:
    """Standard deviations, which are exactly 0 for a constant."""
    return np.asarray((rows - rows[:, :1]).std(1))


def _channel_axis(stack: Stack, sample: np.ndarray, stated: int | str) -> int | None:
    shape = stack.shape
    if isinstance(stated, int):
        if not -len(shape) <= stated < len(shape):
            raise dxkit.InputError(
                f"{stack.name} holds inputs of the shape {list(shape)}, with no axis {stated}. "
                "Count channel_axis within one input, from 0."
            )
        return stated % len(shape)
    # Booleans have no scale, and an outer axis of 1 is the one channel.
    if stated == "none" or stack.dtype.kind == "b" or 1 in (shape[0], shape[-1]):
        return None
    together, typical = _spreads(_by_channel(sample, None))[0], {}
    for axis in (0, len(shape) - 1):
        if shape[axis] <= MOST_CHANNELS and sample.size >= LEAST_VALUES * shape[axis]:
            spreads = _spreads(_by_channel(sample, axis))
            if (varying := spreads[spreads > 0]).size and UNLIKE * varying.min() <= together:
                typical[axis] = np.log(varying).mean()
    return min(typical, key=typical.__getitem__, default=None)
