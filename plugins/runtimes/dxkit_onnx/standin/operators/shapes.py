"""Constants, shapes, and operators that only rearrange a tensor."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from dxkit_onnx.standin.registry import operator


@operator("Constant")
def constant(
    *,
    value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    if value is not None:
        return value
    if value_int is not None or value_ints is not None:
        return torch.tensor(value_ints if value_int is None else value_int, dtype=torch.int64)
    return torch.tensor(value_floats if value_float is None else value_float, dtype=torch.float32)


@operator("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    value = torch.zeros(1, dtype=torch.float32) if value is None else value
    return torch.full(shape.tolist(), value.item(), dtype=value.dtype, device=shape.device)


@operator("Range")
def arange(start: Tensor, limit: float, delta: float, *, stash_type: int = 1) -> Tensor:
    count = max(0, math.ceil((limit - start.item()) / delta))
    return torch.arange(count, dtype=start.dtype, device=start.device) * delta + start


@operator("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return torch.tensor(x.shape[start:end], dtype=torch.int64)


@operator("Size")
def size_of(x: Tensor) -> Tensor:
    return torch.tensor(x.numel())


@operator("Reshape")
def reshape(x: Tensor, shape: list[int], *, allowzero: int = 0) -> Tensor:
    if not allowzero and 0 in shape:
        shape = [size or x.shape[axis] for axis, size in enumerate(shape)]
    return x.reshape(shape)


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Tensor, axes: list[int] | None = None) -> Tensor:
    return x.squeeze(axes) if axes else x.squeeze()


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: list[int]) -> Tensor:
    for axis in sorted([axis % (x.ndim + len(axes)) for axis in axes]):
        x = x.unsqueeze(axis)
    return x


@operator("Transpose")
def transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return x.permute(perm or list(reversed(range(x.ndim))))


@operator("dxkit.MoveAxis")
def move_axis(x: Tensor, *, source: int, destination: int) -> Tensor:
    return x.movedim(source, destination)


@operator("Expand")
def expand(x: Tensor, shape: list[int]) -> Tensor:
    shape = [1] * (x.ndim - len(shape)) + shape
    new = len(shape) - x.ndim
    return x.expand(shape[:new] + [-1 if size == 1 else size for size in shape[new:]])


@operator("Tile")
def tile(x: Tensor, repeats: list[int]) -> Tensor:
    return x.repeat(repeats)


@operator("Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    return torch.cat(parts, axis)


@operator("Split", outputs=None)
def split_into(
    x: Tensor, split: list[int] | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> Sequence[Tensor]:
    if not split:
        size = -(-x.shape[axis] // outputs)
        split = [max(0, min(size, x.shape[axis] - part * size)) for part in range(outputs)]
    return x.split(split, axis)


def torch_pads(before: Sequence[int], after: Sequence[int]) -> list[int]:
    """Padding in the order that torch takes it: both ends of each axis, the last axis first."""
    return [pad for pair in zip(before[::-1], after[::-1], strict=True) for pad in pair]


@operator("Pad")
def pad(
    x: Tensor,
    pads: list[int],
    value: float | None = None,
    axes: list[int] | None = None,
    *,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
) -> Tensor:
    before, after = [0] * x.ndim, [0] * x.ndim
    for position, axis in enumerate(axes or range(x.ndim)):
        before[axis], after[axis] = pads[position], pads[position + len(pads) // 2]
    ends = torch_pads(before, after)
    cuts = [min(end, 0) for end in ends]
    if mode == "constant":
        x = F.pad(x, [max(end, 0) for end in ends], value=value)
        return F.pad(x, cuts) if any(cuts) else x
    x = F.pad(x, cuts) if any(cuts) else x
    for axis, size in enumerate(x.shape):
        if before[axis] > 0 or after[axis] > 0:
            index = torch.arange(-max(before[axis], 0), size + max(after[axis], 0), device=x.device)
            if mode == "reflect":
                index = size - 1 - (index % max(2 * size - 2, 1) - size + 1).abs()
            x = x.index_select(axis, index.clamp(0, size - 1) if mode == "edge" else index % size)
    return x


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    if mode == "DCR":
        x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return F.pixel_shuffle(x, blocksize)


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    x = F.pixel_unshuffle(x, blocksize)
    return x.unflatten(1, (-1, blocksize**2)).transpose(1, 2).flatten(1, 2) if mode == "DCR" else x
