"""Arithmetic, comparison, logic and matrix products."""

from collections.abc import Callable
from functools import reduce
from typing import Literal

import torch
from torch import Tensor

from dxkit_onnx.standin import tensors
from dxkit_onnx.standin.registry import operator

_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    **{
        name: getattr(torch, name.lower())
        for name in (
            *("Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Erf"),
            *("Exp", "Expm1", "IsNaN", "Log", "Log1p", "Neg", "Reciprocal", "Sigmoid", "Sign"),
            *("Sin", "Sinh", "Sqrt", "Tan", "Tanh"),
        )
    },
    "BitwiseNot": torch.bitwise_not,
    "Ceil": lambda x: tensors.straight_through(x, torch.ceil),
    "Floor": lambda x: tensors.straight_through(x, torch.floor),
    "Identity": lambda x: x,
    "Not": torch.logical_not,
    "Round": lambda x: tensors.straight_through(x, torch.round),
}
_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": torch.add,
    "And": torch.logical_and,
    "BitwiseAnd": torch.bitwise_and,
    "BitwiseOr": torch.bitwise_or,
    "Equal": torch.eq,
    "Greater": torch.gt,
    "GreaterOrEqual": torch.ge,
    "Less": torch.lt,
    "LessOrEqual": torch.le,
    "MatMul": torch.matmul,
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Mul": torch.mul,
    "Or": torch.logical_or,
    "Sub": torch.sub,
    "Sum": torch.add,
    "Xor": torch.logical_xor,
}
CastTarget = Literal[1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 16]  # Element types that torch can round to.


def register_unary(name: str, function: Callable[[Tensor], Tensor]) -> None:
    @operator(name)
    def apply(x: Tensor) -> Tensor:
        return function(x)


def _register_binary(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @operator(name)
    def apply(*terms: Tensor) -> Tensor:
        return reduce(function, terms)


for _name, _unary in _UNARY.items():
    register_unary(_name, _unary)
for _name, _binary in _BINARY.items():
    _register_binary(_name, _binary)


@operator("Div")
def div(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


@operator("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return torch.fmod(a, b) if fmod else torch.remainder(a, b)


@operator("Pow")
def power(x: Tensor, exponent: Tensor) -> Tensor:
    # With a plain number, torch has fast kernels for squares, cubes and roots.
    plain = exponent.ndim == 0 and exponent.is_cpu and not exponent.requires_grad
    return torch.pow(x, exponent.item() if plain else exponent).to(x.dtype)


@operator("Mean")
def mean(*terms: Tensor) -> Tensor:
    return reduce(torch.add, terms) / len(terms)


@operator("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return x.isneginf() & bool(detect_negative) | x.isposinf() & bool(detect_positive)


@operator("Where")
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return torch.where(condition, a, b)


@operator("Cast")
def cast(x: Tensor, *, to: CastTarget, saturate: int = 1, round_mode: str = "up") -> Tensor:
    # `saturate` and `round_mode` concern only 8-bit floats.
    return tensors.cast(x, to)


@operator("CastLike")
def cast_like(
    x: Tensor,
    like: Tensor,
    *,
    to: Literal[0, CastTarget] = 0,
    saturate: int = 1,
    round_mode: str = "up",
) -> Tensor:
    return x.to(like.dtype) if to == 0 else tensors.cast(x, to)


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a, b = a.mT if transA else a, b.mT if transB else b
    if c is not None and a.ndim == 2:
        return torch.addmm(c, a, b, alpha=alpha, beta=beta)
    y = a @ b if alpha == 1 else a @ b * alpha
    return y if c is None else torch.add(y, c, alpha=beta)


@operator("Einsum")
def einsum(*terms: Tensor, equation: str) -> Tensor:
    return torch.einsum(equation, *terms)
