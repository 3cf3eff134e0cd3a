"""What an ONNX graph says of its outputs."""

from collections.abc import Callable
from itertools import chain
from typing import Any, Literal

from onnx import TensorProto

from dxkit_onnx.graph import ACTIVATIONS, PASSING, WEIGHTED, Graph, attribute

Ending = Literal["sigmoid", "squashed", "plain"]
_SQUASHING = ("Sigmoid", "Softmax", "Tanh")


def endings(graph: Graph) -> dict[str, Ending]:
    """As torch shows them. Those of trees and the like are left out, as an estimator's are."""
    found = {name: _ending(graph, name) for name in graph.outputs}
    return {name: ending for name, ending in found.items() if ending}


def is_regression(graph: Graph) -> bool:
    if len(graph.outputs) != 1:
        return False
    last = next((one for one in graph.back_from(graph.outputs[0]) if one.kind not in PASSING), None)
    named = (graph.producer, graph.outputs[0]) == ("skl2onnx", "variable")
    return named or (last is not None and last.kind.endswith("Regressor"))


def class_labels(graph: Graph, array: Callable[[TensorProto], Any]) -> list[str] | list[int]:
    """Those of a classifier from scikit-learn or a booster, in the order of its scores."""
    keys = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")
    nodes = sorted(graph.nodes, key=lambda node: node.kind != "ZipMap")
    found = (attribute(node, key) for node in nodes for key in keys)
    # Where skl2onnx writes a classifier as plain operators, it looks the label up in a list.
    lookups = (node.proto.input[0] for node in nodes if node.kind == "ArrayFeatureExtractor")
    listed = (
        array(graph.weights[name]).ravel().tolist()
        for name in lookups
        if name.startswith("classes") and name in graph.weights
    )
    return next(filter(None, chain(found, listed)), [])


def _ending(graph: Graph, output: str) -> Ending | None:
    last = True
    for node in graph.back_from(output):
        kind = attribute(node, "activation", node.kind)
        if node.proto.domain == "ai.onnx.ml":
            return None
        if last and kind in ("Sigmoid", "Tanh"):
            return "sigmoid" if kind == "Sigmoid" else "plain"
        if kind in _SQUASHING:
            return "squashed"
        if kind in WEIGHTED or kind in ACTIVATIONS:
            break
        last &= kind in PASSING
    return "plain"
