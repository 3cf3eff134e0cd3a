"""Quantising and dequantising.

A quantised activation is a float tensor of whole numbers. Its gradient passes straight through
the rounding, and is zero where it saturates. Scales and zero points get no gradient.
"""

from typing import Literal

import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional as F

from dxkit_onnx.standin.registry import operator
from dxkit_onnx.standin.tensors import held_as, straight_through

_FOUR_BIT: dict[int, tuple[int, int]] = {TensorProto.INT4: (-8, 7), TensorProto.UINT4: (0, 15)}
# Not given, or an integer type of 4, 8 or 16 bits.
Quantised = Literal[0, 2, 3, 4, 5, 21, 22]


def levels(zero_point: Tensor | None, element_type: int) -> tuple[int, int]:
    """The lowest and highest values of the quantised type."""
    if element_type in _FOUR_BIT:
        return _FOUR_BIT[element_type]
    implied = torch.uint8 if zero_point is None else zero_point.dtype
    limits = torch.iinfo(held_as(element_type) if element_type else implied)
    return limits.min, limits.max


def _spread(values: Tensor, x: Tensor, axis: int, block_size: int) -> Tensor:
    """Scales or zero points, for the tensor, an axis or blocks, shaped to broadcast over `x`."""
    values = values.detach().float()
    if values.numel() == 1:
        return values.reshape(())
    if block_size:
        return values.repeat_interleave(block_size, axis).narrow(axis, 0, x.shape[axis])
    return values.view(-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if values.ndim == 1 else values


@operator("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Quantised = 0,
    precision: Literal[0, 1] = 0,
    saturate: int = 1,
) -> Tensor:
    # What is done to a detached tensor, in place, is hidden from autograd.
    y = x / _spread(scale, x, axis, block_size)
    y.detach().round_()
    if zero_point is not None:
        y.detach().add_(_spread(zero_point, x, axis, block_size))
    lowest, highest = levels(zero_point, output_dtype)
    # Hardtanh has no gradient at its bounds, so they lie just past the last levels.
    y = F.hardtanh(y, lowest - 0.5, highest + 0.5)
    y.detach().clamp_(lowest, highest)
    return y


@operator("DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor | None = None,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Literal[0, 1, 10, 16] = 0,
) -> Tensor:
    """Without a scale, as the integer operators use it, this only subtracts the zero point."""
    y = x.float()
    if zero_point is not None:
        y = y - _spread(zero_point, x, axis, block_size)
    return y if scale is None else y * _spread(scale, x, axis, block_size)


@operator("DynamicQuantizeLinear", outputs=3)
def dynamic_quantize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = x.detach().aminmax()
    low, high = low.clamp(max=0), high.clamp(min=0)
    scale = torch.where(high == low, 1.0, (high - low) / 255)
    zero_point = (-low / scale).round().clamp(0, 255).to(torch.uint8)
    return quantize(x, scale, zero_point), scale, zero_point


@operator("dxkit.DynamicFakeQuantize")
def dynamic_fake_quantize(x: Tensor) -> Tensor:
    return dequantize(*dynamic_quantize(x))


@operator("dxkit.BlockFakeQuantize")
def block_fake_quantize(x: Tensor, *, block_size: int) -> Tensor:
    """Round to int8, with a symmetric scale for each block of the last axis."""

    def rounded(values: Tensor) -> Tensor:
        blocks = F.pad(values, (0, -x.shape[-1] % block_size)).unflatten(-1, (-1, block_size))
        scales = (blocks.abs().amax(-1, keepdim=True) / 127).clamp(min=torch.finfo(x.dtype).tiny)
        return ((blocks / scales).round() * scales).flatten(-2)[..., : x.shape[-1]]

    return straight_through(x, rounded)


@operator("dxkit.UnpackWeights")
def unpack_weights(
    packed: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    K: int,
    N: int,
    bits: int,
    block_size: int,
) -> Tensor:
    """MatMulNBits' weights as floats, `[K, N]`. Each byte holds its first value lowest."""

    def unpacked(values: Tensor) -> Tensor:
        parts = [values.reshape(N, -1) >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)]
        return torch.stack(parts, -1).flatten(1)

    scales = scales.reshape(N, -1)
    if zero_points is None:
        zero_points = torch.full_like(scales, 1 << bits - 1)
    elif not zero_points.is_floating_point():
        zero_points = unpacked(zero_points)[:, : scales.shape[1]]
    weights = unpacked(packed)[:, :K]
    return dequantize(weights, scales, zero_points.reshape(N, -1), block_size=block_size).T
