"""Activation functions."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from dxkit_onnx.standin.operators.arithmetic import register_unary
from dxkit_onnx.standin.registry import operator

register_unary("HardSwish", F.hardswish)
register_unary("Mish", F.mish)
register_unary("Relu", torch.relu)
register_unary("Softplus", F.softplus)
register_unary("Softsign", F.softsign)


@operator("Clip")
def clip(x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
    return x if min is None and max is None else x.clamp(min, max)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return F.leaky_relu(x, alpha)


@operator("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return torch.where(x > 0, x, x * slope)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.threshold(x, alpha, 0.0)


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.elu(x, alpha)


@operator("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.celu(x, alpha)


@operator("Selu")
def selu(
    x: Tensor, *, alpha: float = 1.6732632423543772, gamma: float = 1.05070098735548
) -> Tensor:
    return F.elu(x, alpha) * gamma


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return F.hardtanh(x * alpha + beta, 0.0, 1.0)


@operator("Gelu", "com.microsoft.Gelu")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return F.gelu(x, approximate=approximate)


@operator("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.silu(x) if alpha == 1 else x * torch.sigmoid(x * alpha)


@operator("Softmax")
def softmax(x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
    return _along(torch.softmax, x, axis, opset)


@operator("LogSoftmax")
def log_softmax(x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
    return _along(torch.log_softmax, x, axis, opset)


def _along(
    function: Callable[[Tensor, int], Tensor], x: Tensor, axis: int | None, opset: int
) -> Tensor:
    if opset >= 13:
        return function(x, -1 if axis is None else axis)
    # Earlier opsets take all the axes from `axis` on as one.
    return function(x.flatten(1 if axis is None else axis), -1).reshape(x.shape)


@operator("Dropout", outputs=2)
def dropout(
    x: Tensor,
    ratio: Tensor | float = 0.5,
    training_mode: Literal[False] = False,
    *,
    seed: int = 0,
    outputs: int,
) -> Tensor | tuple[Tensor, Tensor]:
    return x if outputs == 1 else (x, torch.ones_like(x, dtype=torch.bool))
