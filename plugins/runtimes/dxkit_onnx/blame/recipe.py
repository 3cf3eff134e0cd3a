"""Read from a quantised graph what onnxruntime's quantiser was told."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnxruntime.quantization import registry  # type: ignore[import-untyped]

QDQ, QOPERATOR, DYNAMIC = "QDQ", "QOperator", "dynamic"

_WEIGHTED = {"Conv", "ConvTranspose", "Gemm", "MatMul", "Attention", "LSTM"}
_WITH_BIAS = {"Conv", "ConvTranspose", "Gemm"} | {
    f"{kind}Normalization" for kind in ("Batch", "Instance", "Layer")
}
_FOLDED = {"Relu", "Clip"}
_MOVING = {"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Resize", "MaxPool"}
# Operators that are quantised only if their input is, and then share its scale.
_SHARING = {
    QDQ: _MOVING | {"AveragePool", "Slice", "TopK", "Gather", "GatherElements"},
    QOPERATOR: _MOVING | {"Pad", "ArgMax"},
    DYNAMIC: _MOVING,
}
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)


@dataclass(frozen=True)
class Recipe:
    """`nodes` were quantised for their own sake, and `followers` because their input was.

    `grids` has the scale and zero point of each activation that has its own.
    """

    format: str
    nodes: dict[str, NodeProto]
    followers: dict[str, NodeProto]
    grids: dict[str, tuple[np.ndarray, np.ndarray]]
    weight_type: int
    activation_type: int
    per_channel: bool
    reduce_range: bool
    options: dict[str, Any]


def format_of(model: onnx.ModelProto) -> str | None:
    """`None` for a float model."""
    kinds = {node.op_type for node in model.graph.node}
    if any(kind.startswith("QLinear") or kind == "QGemm" for kind in kinds):
        return QOPERATOR
    if any(word in kind for kind in kinds for word in ("DynamicQuantize", "Integer", "NBits")):
        return DYNAMIC
    if "QuantizeLinear" in kinds:
        return QDQ
    return DYNAMIC if "DequantizeLinear" in kinds else None  # Only tables for Gather.


def float_tensors(model: onnx.ModelProto) -> dict[str, int]:
    """Activations, with their types. The model's shapes must have been inferred."""
    graph = model.graph
    weights = {one.name for one in graph.initializer}
    return {
        one.name: one.type.tensor_type.elem_type
        for one in (*graph.input, *graph.value_info, *graph.output)
        if one.type.tensor_type.elem_type in _FLOATS and one.name not in weights
    }


def read_recipe(source: onnx.ModelProto, new: onnx.ModelProto, format: str) -> Recipe:
    """`source` is the graph as the quantiser sees it. Quantising it again tests the result."""
    stored = {one.name: one for one in new.graph.initializer}

    def array(name: str) -> np.ndarray:
        return numpy_helper.to_array(stored[name])

    def has(name: str, *suffixes: str) -> bool:
        return all(f"{name}_{suffix}" in stored for suffix in suffixes)

    grids = {
        name: (array(f"{name}_scale").squeeze(), array(f"{name}_zero_point").squeeze())
        for name in float_tensors(source)
        if has(name, "scale", "zero_point")
    }
    # Names may be missing or changed, but a node that stays keeps its operator and its output.
    stayed = {(node.op_type, _original(node.output[0])) for node in new.graph.node}
    nodes = [one for one in source.graph.node if (one.op_type, one.output[0]) not in stayed]
    options: dict[str, Any] = {"MatMulConstBOnly": False}
    if format == QDQ:
        folded = [one for one in nodes if one.op_type in _FOLDED]
        nodes, options = _QdqReader(source, new, folded).read()
    else:
        known = registry.IntegerOpsRegistry if format == DYNAMIC else registry.QLinearOpsRegistry
        nodes = [one for one in nodes if one.op_type in known]

    constants = {one.name for one in source.graph.initializer}
    following = _FOLDED if options.get("ForceQuantizeNoInputCheck") else _FOLDED | _SHARING[format]
    followers = {
        one.name: one for one in nodes if one.op_type in following and one.input[0] not in constants
    }
    weights = [one.input[1] for one in nodes if one.op_type in _WEIGHTED]
    weights = [name for name in weights if name in constants and has(name, "scale", "zero_point")]
    zeros = [array(f"{name}_zero_point") for name in weights]
    # QOperator makes a Conv's weights signed if they are per channel, whatever it was told.
    unsigned = [one for one in zeros if one.dtype.kind == "u"]
    weight_type = _commonest(one.dtype for one in unsigned or zeros)
    if unsigned and all(np.isin(one, (64, 128, 32768)).all() for one in unsigned):
        options["WeightSymmetric"] = True
    elif any(one.any() for one in zeros if one.dtype.kind == "i"):
        options["WeightSymmetric"] = False
    levels = [array(f"{name}_quantized") for name in weights if has(name, "quantized")]
    if len(grids) > 1 and all(zero in (0, 128) for _, zero in grids.values()):
        options["ActivationSymmetric"] = all(
            zero == (128 if zero.dtype.kind == "u" else 0) for _, zero in grids.values()
        )
    return Recipe(
        format,
        {one.name: one for one in nodes if one.name not in followers},
        followers,
        grids,
        weight_type,
        _commonest(zero.dtype for _, zero in grids.values()),
        per_channel=any(one.size > 1 for one in zeros),
        reduce_range=bool(levels) and all(map(_fills_half, levels)),
        options=options,
    )


class _QdqReader:
    """QDQ marks tensors, not nodes. Finds the nodes that account for the marks."""

    def __init__(
        self, source: onnx.ModelProto, new: onnx.ModelProto, folded: list[NodeProto]
    ) -> None:
        self._nodes, self._new, self._folded = source.graph.node, new.graph, folded
        self._weights = {one.name for one in source.graph.initializer if one.data_type in _FLOATS}
        self._floats = self._weights | float_tensors(source).keys()
        self._scales = {
            _original(one.input[0]).removesuffix("_quantized"): one.input[1]
            for one in new.graph.node
            if one.op_type in ("QuantizeLinear", "DequantizeLinear")
        }
        self._marked = self._scales.keys() | {one.input[0] for one in folded}

    def read(self) -> tuple[list[NodeProto], dict[str, Any]]:
        """The quantised nodes, and the quantiser's `extra_options`."""
        open_ended = {
            one.op_type
            for one in self._nodes
            if one.op_type in _WEIGHTED
            and one.input[1] in self._weights & self._marked
            and one.output[0] not in self._marked
        }
        fitting = [one for one in self._nodes if self._fits(one, one.op_type in open_ended)]
        kinds = self._kinds(fitting)
        nodes = [one for one in fitting if one.op_type in kinds]
        stored = {one.name for one in self._new.initializer}
        biases = [one.input[2] for one in nodes if one.op_type in _WITH_BIAS and one.input[2:]]
        rounded = [one.input[0] for one in self._new.node if one.op_type == "QuantizeLinear"]
        owned = {one.output[0] for one in nodes} | {
            name for one in nodes if one.op_type not in _SHARING[QDQ] for name in one.input
        }
        return nodes, {
            "OpTypesToExcludeOutputQuantization": sorted(open_ended),
            "QuantizeBias": not biases or not stored.issuperset(biases),
            "AddQDQPairToWeight": not stored.isdisjoint(rounded),
            "DedicatedQDQPair": len(set(rounded)) < len(rounded),
            "QDQKeepRemovableActivations": not self._folded,
            "ForceQuantizeNoInputCheck": any(
                one.input[0] not in owned | self._weights for one in nodes
            ),
        }

    def _touched(self, node: NodeProto) -> set[str]:
        first = node.op_type in _SHARING[QDQ] | _FOLDED | {"Pad", "Split"}
        inputs = node.input[: 1 if first else 2 if node.op_type in _WITH_BIAS else None]
        return self._floats & {*inputs, *node.output}

    def _fits(self, node: NodeProto, open_ended: bool) -> bool:
        touched = self._touched(node) - set(node.output if open_ended else ())
        if node.op_type in _SHARING[QDQ]:
            before, after = (self._scales.get(one[0]) for one in (node.input, node.output))
            if before and after and before != after:
                return False
        return bool(touched) and touched <= self._marked

    def _kinds(self, fitting: list[NodeProto]) -> set[str]:
        """Operators that were quantised. A node between two quantised ones fits either way."""
        users = defaultdict(set)
        for node in fitting:
            for name in self._touched(node):
                users[name].add(node.op_type)
        followed = {one.op_type for one in self._folded} | {
            one.op_type for one in fitting if one.op_type in _SHARING[QDQ]
        }
        kinds = followed | {next(iter(some)) for some in users.values() if len(some) == 1}
        usual = {*registry.QDQRegistry, *registry.QLinearOpsRegistry}
        fit = {one.name for one in fitting}
        passed_over = any(
            one.op_type in usual - kinds
            and one.input[0] in self._marked
            and (one.name not in fit or one.op_type in _FOLDED)
            for one in self._nodes
        )
        if followed or not passed_over:  # So the operators were not narrowed down.
            kinds |= usual
        for some in users.values():
            if some.isdisjoint(kinds):
                kinds |= some & usual or some
        return kinds


def _original(name: str) -> str:
    """A graph's output gives up its name to its dequantised form."""
    return name.removesuffix("_QuantizeLinear_Input")


def _fills_half(levels: np.ndarray) -> bool:
    top = {"int8": 64, "uint8": 128, "int16": 16384, "uint16": 32768}.get(levels.dtype.name, 0)
    return bool(np.abs(levels.astype(int)).max() <= top)


def _commonest(dtypes: Iterable[np.dtype]) -> int:
    counts = Counter(map(helper.np_dtype_to_tensor_dtype, dtypes))
    return max(counts, key=counts.__getitem__, default=TensorProto.UINT8)
