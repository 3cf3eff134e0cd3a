"""Operators that pick or replace elements."""

from typing import Literal

import torch
from torch import Tensor

from dxkit_onnx.standin.registry import operator


@operator("Slice")
def slice_of(
    x: Tensor,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Tensor:
    count = len(starts)
    for start, end, axis, step in zip(
        starts, ends, axes or range(count), steps or [1] * count, strict=True
    ):
        axis %= x.ndim
        if step < 0:
            # Torch has no negative steps. ONNX clamps a start that is too low to the first element.
            x, start, end, step = x.flip(axis), -1 - max(start, -x.shape[axis]), -1 - end, -step
        x = x[(slice(None),) * axis + (slice(*slice(start, end, step).indices(x.shape[axis])),)]
    return x


def _from_start(indices: Tensor, size: int) -> Tensor:
    return torch.where(indices < 0, indices + size, indices).long()


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis %= x.ndim
    if indices.ndim == 0 and indices.is_cpu:
        return x.select(axis, int(indices))
    picked = x.index_select(axis, _from_start(indices, x.shape[axis]).reshape(-1))
    return picked.reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.gather(axis, _from_start(indices, x.shape[axis]))


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    batches = [
        torch.arange(size, device=x.device).view(-1, *[1] * (indices.ndim - 2 - axis))
        for axis, size in enumerate(x.shape[:batch_dims])
    ]
    return x[(*batches, *indices.unbind(-1))]


@operator("ScatterElements")
def scatter_elements(
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    axis: int = 0,
    reduction: Literal["none", "add", "mul", "max", "min"] = "none",
) -> Tensor:
    indices = _from_start(indices, x.shape[axis])
    if reduction == "none":
        return x.scatter(axis, indices, updates)
    names = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}
    return x.scatter_reduce(axis, indices, updates, names[reduction])


@operator("ScatterND")
def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Literal["none", "add"] = "none"
) -> Tensor:
    return x.index_put(indices.unbind(-1), updates, accumulate=reduction == "add")


@operator("Trilu")
def trilu(x: Tensor, k: int = 0, *, upper: int = 1) -> Tensor:
    return x.triu(k) if upper else x.tril(k)


@operator("NonZero")
def non_zero(x: Tensor) -> Tensor:
    return x.nonzero().T


@operator("TopK", outputs=2, since=10)
def top_k(
    x: Tensor, k: int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    # Unlike torch.topk, a stable sort breaks ties as ONNX does.
    values, indices = x.sort(dim=axis, descending=bool(largest), stable=True)
    return values.narrow(axis, 0, k), indices.narrow(axis, 0, k)
