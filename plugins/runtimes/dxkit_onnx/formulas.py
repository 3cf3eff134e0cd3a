"""Recognise an activation that is written as a formula, by the curve that its nodes compute."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional as F

from dxkit_onnx.graph import ROUNDING, Graph, Node, attribute

_POINTS = torch.linspace(-8.1, 8.1, 80, dtype=torch.float64)
_CURVES = torch.stack(
    [
        function(_POINTS)
        for function in (
            *(F.silu, F.gelu, F.hardswish, F.mish, F.hardsigmoid, F.logsigmoid, F.softsign),
            *(F.tanhshrink, F.softshrink, F.hardshrink, F.relu6, F.elu, F.selu),
        )
    ]
)
# Wide enough for GELU's approximations, and for constants that were rounded to 8 bits.
_TOLERANCE = 0.03
_MOST_NODES = 48
_POINTWISE: dict[str, Callable[..., Tensor]] = {
    **{
        name: getattr(torch, name.lower())
        for name in (
            *("Abs", "Add", "Div", "Erf", "Exp", "Greater", "Less", "Log", "Mul", "Neg", "Pow"),
            *("Reciprocal", "Relu", "Sigmoid", "Sign", "Sqrt", "Sub", "Tanh"),
        )
    },
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Softplus": F.softplus,
    "GreaterOrEqual": torch.ge,
    "LessOrEqual": torch.le,
    "Where": lambda condition, yes, no: torch.where(condition.bool(), yes, no),
    "Clip": lambda x, low=None, high=None: x.clamp(low, high),
}


class Formulas:
    """`array` reads a weight. `numbers` holds each tensor that is a constant, single number."""

    def __init__(self, graph: Graph, array: Callable[[TensorProto], Any]) -> None:
        self._graph = graph
        self.numbers: dict[str, Tensor] = {}
        self.types: dict[str, np.dtype] = {}
        held = dict(graph.weights)
        for node in graph.nodes:
            if node.kind == "Constant":
                value = attribute(node, node.proto.attribute[0].name)
                if isinstance(value, TensorProto):
                    held[node.output] = value
                elif isinstance(value, int | float):
                    self.numbers[node.output] = torch.tensor(float(value), dtype=torch.float64)
        for name, tensor in held.items():
            if math.prod(tensor.dims) == 1 and tensor.data_type != TensorProto.STRING:
                value = array(tensor)
                self.numbers[name] = torch.from_numpy(value.astype(float)).reshape(())
                self.types[name] = value.dtype
        for node in graph.nodes:
            if node.output not in graph.varying and (value := self._constant(node)) is not None:
                self.numbers[node.output] = value

    def starting_at(self, tensor: str) -> list[Node]:
        """The nodes of an activation of this tensor, the last one last; or none."""
        curves, waiting = {tensor: _POINTS}, list(self._graph.readers[tensor])
        nodes: list[Node] = []
        found: list[Node] = []
        while waiting and len(nodes) < _MOST_NODES:
            node = waiting.pop(0)
            if node.output in curves or (curve := self._computed(node, curves)) is None:
                continue
            curves[node.output] = curve
            nodes.append(node)
            # One may be a factor of another, as HardSigmoid is of HardSwish.
            if (not found or node.kind == "Mul") and _is_known(curve):
                found = _leading_to(nodes)
            waiting += self._graph.readers[node.output]
        return found

    def _constant(self, node: Node) -> Tensor | None:
        if node.kind == "DequantizeLinear":
            return self._dequantised(*node.proto.input)
        if node.kind != "QuantizeLinear":
            return self._computed(node, {})
        value, scale, zero, *_ = (*map(self.numbers.get, node.proto.input), None)
        return None if value is None or scale is None else value / scale + (zero or 0)

    def _dequantised(self, value: str, scale: str, zero: str = "") -> Tensor | None:
        if not {value, scale} <= self.numbers.keys():
            return None
        return (self.numbers[value] - self.numbers.get(zero, 0)) * self.numbers[scale]

    def _computed(self, node: Node, curves: dict[str, Tensor]) -> Tensor | None:
        """Its output's curve, if each of its inputs is a known curve or number."""
        names = list(node.proto.input[: 1 if node.kind in ROUNDING else None])
        if node.proto.op_type.startswith("QLinear"):  # Each operand has a scale and a zero point.
            operands = (names[at : at + 3] for at in range(0, len(names) - 2, 3))
            given = [curves.get(one[0], self._dequantised(*one)) for one in operands]
            names = names[::3][: len(given)]
        else:
            given = [curves.get(name, self.numbers.get(name)) for name in names]
        if not given or any(name and one is None for name, one in zip(names, given, strict=True)):
            return None
        if node.kind in ROUNDING:
            return given[0]
        if node.kind == "HardSigmoid" and given[0] is not None:
            line = given[0] * attribute(node, "alpha", 0.2) + attribute(node, "beta", 0.5)
            return line.clamp(0, 1)
        if node.kind == "Clip" and node.proto.attribute:  # Before opset 11.
            given += [attribute(node, "min"), attribute(node, "max")]
        with suppress(KeyError, TypeError, RuntimeError):
            return _POINTWISE[node.kind](*given).double()
        return None


def _is_known(curve: Tensor) -> bool:
    return bool(((_CURVES - curve).abs() <= _TOLERANCE).all(1).any())


def _leading_to(nodes: list[Node]) -> list[Node]:
    """Those that the last one depends on, and itself."""
    needed, kept = {nodes[-1].output}, []
    for node in reversed(nodes):
        if node.output in needed:
            needed.update(node.proto.input)
            kept.append(node)
    return kept[::-1]
