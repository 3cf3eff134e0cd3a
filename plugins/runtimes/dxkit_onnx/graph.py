"""What an ONNX graph says of its layers."""

from typing import Any

ACTIVATIONS = {
    *("Celu", "Clip", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "PRelu"),
    *("Relu", "Selu", "Sigmoid", "Softplus", "Softsign", "Swish", "Tanh", "ThresholdedRelu"),
}
# The operations that decide which axis holds the neurons, and which that is.
_PRODUCERS = {
    **dict.fromkeys(("Conv", "ConvTranspose", "ConvInteger", "QLinearConv"), 1),
    **dict.fromkeys(("MatMul", "Gemm", "MatMulInteger", "QLinearMatMul"), -1),
}
_INT8 = ("Quantize", "Integer", "QLinear", "NBits")
_PASSING = ("Identity", "Reshape", "Squeeze", "Flatten", "Cast")
FLOAT16, BFLOAT16 = 10, 16


class Graph:
    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self._maker = {value: node for node in graph.node for value in node.output}

    def precision(self) -> Any:
        kinds = {one.data_type for one in self._graph.initializer}
        if any(word in node.op_type for node in self._graph.node for word in _INT8):
            return "int8"
        return "bfloat16" if BFLOAT16 in kinds else "float16" if FLOAT16 in kinds else "float32"

    def ends_in_sigmoid(self) -> bool:
        node = self._maker.get(self._graph.output[0].name)
        while node is not None and node.op_type in _PASSING:
            node = self._maker.get(node.input[0])
        return len(self._graph.output) == 1 and node is not None and node.op_type == "Sigmoid"

    def layers(self) -> dict[str, int]:
        """The values that hold neurons, each with the axis along which they lie."""
        values = [node.output[0] for node in self._graph.node if node.op_type in ACTIVATIONS]
        # Static quantisation folds ReLU into the rounding that follows a convolution.
        values = values or [
            node.output[0]
            for node in self._graph.node
            if node.op_type == "DequantizeLinear" and self._follows_producer(node)
        ]
        outputs = {one.name for one in self._graph.output}
        return {value: self._axis(value) for value in values if value not in outputs}

    def _follows_producer(self, node: Any) -> bool:
        rounding = self._maker.get(node.input[0])
        before = self._maker.get(rounding.input[0]) if rounding is not None else None
        return before is not None and before.op_type in _PRODUCERS

    def _axis(self, value: str) -> int:
        """The producer's, through any transposes since."""
        orders = []
        while (node := self._maker.get(value)) is not None and node.op_type not in _PRODUCERS:
            if node.op_type == "Transpose":
                orders += [list(one.ints) for one in node.attribute if one.name == "perm"]
            value = next((one for one in node.input if one in self._maker), "")
        axis = 1 if node is None else _PRODUCERS[node.op_type]
        for order in reversed(orders):
            axis = order.index(axis % len(order))
        return axis
