"""Operators that reduce or accumulate along axes."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from dxkit_onnx.standin.registry import operator

Reduction = Callable[[Tensor, list[int]], Tensor]


def _product(x: Tensor, axes: list[int]) -> Tensor:
    for axis in axes:
        x = x.prod(axis, keepdim=True)
    return x


def _extreme(function: Callable[..., Tensor], of_nothing: float) -> Reduction:
    def reduction(x: Tensor, axes: list[int]) -> Tensor:
        if x.numel():
            return function(x, axes, True)
        if x.is_floating_point():
            return x.sum(axes, True) + of_nothing
        if x.dtype == torch.bool:
            return x.sum(axes, True) + (of_nothing > 0)
        limits = torch.iinfo(x.dtype)
        return x.sum(axes, True) + (limits.max if of_nothing > 0 else limits.min)

    return reduction


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceL1": lambda x, axes: x.abs().sum(axes, True),
    "ReduceL2": lambda x, axes: torch.linalg.vector_norm(x, 2, axes, True),
    "ReduceLogSum": lambda x, axes: x.sum(axes, True).log(),
    "ReduceLogSumExp": lambda x, axes: x.logsumexp(axes, True),
    "ReduceMax": _extreme(torch.amax, -math.inf),
    "ReduceMean": lambda x, axes: (x if x.is_floating_point() else x.double()).mean(axes, True),
    "ReduceMin": _extreme(torch.amin, math.inf),
    "ReduceProd": _product,
    "ReduceSum": lambda x, axes: x.sum(axes, True),
    "ReduceSumSquare": lambda x, axes: x.square().sum(axes, True),
}


def _register_reduction(name: str, reduction: Reduction) -> None:
    @operator(name)
    def apply(
        x: Tensor,
        axes: list[int] | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        if not axes and noop_with_empty_axes:
            # Nothing is reduced, but ReduceL1 and its like still transform each element.
            return reduction(x[None], [0])[0].to(x.dtype)
        axes = axes or list(range(x.ndim))
        y = reduction(x, axes).to(x.dtype)
        return y if keepdims else y.squeeze(axes)


def _register_position(name: str, function: Callable[[Tensor, int, bool], Tensor]) -> None:
    @operator(name)
    def apply(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            return x.shape[axis] - 1 - function(x.flip(axis), axis, bool(keepdims))
        return function(x, axis, bool(keepdims))


for _name, _reduction in _REDUCTIONS.items():
    _register_reduction(_name, _reduction)
_register_position("ArgMax", torch.argmax)
_register_position("ArgMin", torch.argmin)


@operator("CumSum")
def cumulative_sum(x: Tensor, axis: int, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    y = (x.flip(axis) if reverse else x).cumsum(axis, dtype=x.dtype)
    if exclusive:
        y = y.roll(1, axis)
        y.narrow(axis, 0, 1).zero_()
    return y.flip(axis) if reverse else y
