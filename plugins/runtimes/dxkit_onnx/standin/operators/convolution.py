"""Convolution and pooling, over one to three spatial axes."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dxkit_onnx.standin.operators.shapes import torch_pads
from dxkit_onnx.standin.registry import operator

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
Ints = list[int] | None
_ByRank = dict[int, Callable[..., Tensor]]
_CONV: _ByRank = {3: F.conv1d, 4: F.conv2d, 5: F.conv3d}
_TRANSPOSED: _ByRank = {3: F.conv_transpose1d, 4: F.conv_transpose2d, 5: F.conv_transpose3d}
_MAX_POOL: _ByRank = {3: F.max_pool1d, 4: F.max_pool2d, 5: F.max_pool3d}
_AVERAGE_POOL: _ByRank = {3: F.avg_pool1d, 4: F.avg_pool2d, 5: F.avg_pool3d}


class Window(NamedTuple):
    """For each spatial axis: the stride, dilation, dilated size, and padding at either end."""

    strides: list[int]
    dilations: list[int]
    spans: list[int]
    before: list[int]
    after: list[int]

    def fits_torch_pooling(self, kernel: Sequence[int]) -> bool:
        small = all(2 * pad <= size for pad, size in zip(self.before, kernel, strict=True))
        return small and self.before == self.after

    def overhang(self, x: Tensor, ceil_mode: int) -> list[int]:
        """How far the last window reaches past the padding. It must start before the padding."""
        extra = []
        for size, stride, _, span, before, after in zip(x.shape[2:], *self, strict=True):
            room = size + before + after - span
            start = -(-room // stride) * stride
            extra.append(start - room if ceil_mode and start < size + before else 0)
        return extra


def _window(
    x: Tensor, kernel: Sequence[int], strides: Ints, dilations: Ints, pads: Ints, auto_pad: AutoPad
) -> Window:
    rank = len(kernel)
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    if auto_pad.startswith("SAME"):
        totals = [
            max(0, (size - 1) // stride * stride + span - size)
            for size, stride, span in zip(x.shape[2:], strides, spans, strict=True)
        ]
        return Window(strides, dilations, spans, *_halves(totals, auto_pad))
    pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * rank
    return Window(strides, dilations, spans, pads[:rank], pads[rank:])


def _halves(totals: list[int], auto_pad: AutoPad) -> tuple[list[int], list[int]]:
    small, large = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return (small, large) if auto_pad == "SAME_UPPER" else (large, small)


@operator("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    window = _window(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    padding: int | list[int] = window.before
    if window.before != window.after:
        x, padding = F.pad(x, torch_pads(window.before, window.after)), 0
    return _CONV[x.ndim](x, weight, bias, window.strides, padding, window.dilations, group)


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    strides, dilations, _, before, after = _window(
        x, weight.shape[2:], strides, dilations, pads, "NOTSET"
    )
    y = _TRANSPOSED[x.ndim](x, weight, None, strides, 0, 0, group, dilations)
    added = output_padding or [0] * len(strides)
    if not output_shape and auto_pad.startswith("SAME"):
        output_shape = [size * stride for size, stride in zip(x.shape[2:], strides, strict=True)]
    if output_shape:
        sizes = zip(y.shape[2:], added, output_shape[-len(strides) :], strict=True)
        before, after = _halves([size + more - wanted for size, more, wanted in sizes], auto_pad)
    ends = [more - cut for more, cut in zip(added, after, strict=True)]
    y = F.pad(y, torch_pads([-cut for cut in before], ends))
    return y if bias is None else y + bias.view(-1, *[1] * len(strides))


@operator("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
) -> Tensor:
    window = _window(x, kernel_shape, strides, dilations, pads, auto_pad)
    pool = _MAX_POOL[x.ndim]
    x = x if x.is_floating_point() else x.float()
    if window.fits_torch_pooling(kernel_shape):
        return pool(
            x, kernel_shape, window.strides, window.before, window.dilations, bool(ceil_mode)
        )
    ends = [a + b for a, b in zip(window.after, window.overhang(x, ceil_mode), strict=True)]
    x = F.pad(x, torch_pads(window.before, ends), value=-math.inf)
    return pool(x, kernel_shape, window.strides, 0, window.dilations)


@operator("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    window = _window(x, kernel_shape, strides, dilations, pads, auto_pad)
    if window.fits_torch_pooling(kernel_shape) and window.spans == kernel_shape:
        return _AVERAGE_POOL[x.ndim](
            x, kernel_shape, window.strides, window.before, bool(ceil_mode), bool(count_include_pad)
        )
    padding = torch_pads(window.before, window.after)
    overhang = torch_pads([0] * len(kernel_shape), window.overhang(x, ceil_mode))

    def sums(values: Tensor, fill: int) -> Tensor:
        values = F.pad(F.pad(values, padding, value=fill), overhang)
        ones = x.new_ones(values.shape[1], 1, *kernel_shape)
        return _CONV[x.ndim](values, ones, None, window.strides, 0, window.dilations, len(ones))

    return sums(x, 0) / sums(torch.ones_like(x[:1, :1]), count_include_pad)


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(tuple(range(2, x.ndim)), keepdim=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.amax(tuple(range(2, x.ndim)), keepdim=True)
