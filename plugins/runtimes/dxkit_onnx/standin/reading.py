"""Read an ONNX graph into nodes that the registered operators can run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import onnx
from torch import Tensor

from dxkit_onnx.standin import operators, tensors  # noqa: F401 (registers the operators)
from dxkit_onnx.standin.node import Node, UnsupportedError
from dxkit_onnx.standin.plan import Program
from dxkit_onnx.standin.registry import COMPOSITES, OPERATORS

_STANDARD = ("", "ai.onnx")
# 4-bit and 16-bit types are held in wider ones, so these operators are told the declared type:
# the input that has it, and the attribute that takes it.
_TYPED_BY_INPUT = {"QuantizeLinear": (2, "output_dtype"), "CastLike": (1, "to")}


@dataclass(frozen=True)
class Graph:
    """`nodes` are as the file has them, and `inputs` gives each input's element type."""

    nodes: dict[str, Node]
    inputs: dict[str, int]
    outputs: dict[str, int]
    program: Program


def read(model: onnx.ModelProto) -> Graph:
    if model.functions:
        from onnx import inliner

        model = inliner.inline_local_functions(model)
    versions = [one.version for one in model.opset_import if one.domain in _STANDARD]
    graph = _Reader(max(versions, default=onnx.defs.onnx_opset_version())).graph(model.graph)
    if undefined := graph.program.inputs.difference(graph.inputs):
        raise UnsupportedError(f"the tensor {name}, which nothing defines" for name in undefined)
    return graph


class _Reader:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.types: dict[str, int] = {}
        self.causes: list[str] = []

    def graph(self, proto: onnx.GraphProto) -> Graph:
        constants: dict[str, Tensor] = {}
        for value in (*proto.input, *proto.output, *proto.value_info):
            self.types[value.name] = value.type.tensor_type.elem_type
        for weights in proto.initializer:
            self.types[weights.name] = weights.data_type
            with self._collecting():
                constants[weights.name] = tensors.from_proto(weights)
        if proto.sparse_initializer:
            self.causes.append("sparse weights")
        for value in (*proto.input, *proto.output):
            if value.type.WhichOneof("value") not in (None, "tensor_type"):
                self.causes.append("inputs or outputs that are not tensors")
            elif self.types[value.name]:
                with self._collecting():
                    tensors.held_as(self.types[value.name])
        nodes: dict[str, Node] = {}
        for index, node in enumerate(proto.node):
            unique = node.name and node.name not in nodes
            name = node.name if unique else f"{node.op_type}#{index}"
            nodes[name] = self._node(node, name)
        simple = [part for node in nodes.values() for part in self._expanded(node)]
        if self.causes:
            raise UnsupportedError(self.causes)
        inputs = {one.name: self.types[one.name] for one in proto.input}
        inputs = {name: kind for name, kind in inputs.items() if name not in constants}
        outputs = {one.name: self.types[one.name] for one in proto.output}
        return Graph(nodes, inputs, outputs, Program(simple, constants, tuple(outputs)))

    @contextmanager
    def _collecting(self) -> Iterator[None]:
        try:
            yield
        except UnsupportedError as error:
            self.causes += error.causes

    def _node(self, proto: onnx.NodeProto, name: str) -> Node:
        attributes: dict[str, Any] = {}
        for attribute in proto.attribute:
            with self._collecting():
                value = onnx.helper.get_attribute_value(attribute)
                if isinstance(value, onnx.TensorProto):
                    if proto.op_type == "Constant":
                        self.types[proto.output[0]] = value.data_type
                    value = tensors.from_proto(value)
                elif isinstance(value, onnx.GraphProto):
                    value = self.graph(value).program
                elif isinstance(value, bytes):
                    value = value.decode(errors="replace")
                attributes[attribute.name] = value
        # What a branch reads from the graph around it becomes an input of the node.
        branches = [one for one in attributes.values() if isinstance(one, Program)]
        captured = sorted({name for branch in branches for name in branch.inputs})
        if branches:
            attributes["captured"] = captured
        domain = "" if proto.domain in _STANDARD else f"{proto.domain}."
        inputs, outputs = _trimmed([*proto.input, *captured]), _trimmed([*proto.output])
        return Node(name, domain + proto.op_type, inputs, outputs, attributes)

    def _expanded(self, node: Node) -> Iterator[Node]:
        if node.operator in _TYPED_BY_INPUT:
            position, attribute = _TYPED_BY_INPUT[node.operator]
            if len(node.inputs) > position and (kind := self.types.get(node.inputs[position])):
                node = replace(node, attributes={**node.attributes, attribute: kind})
        operator = OPERATORS.get(node.operator) or COMPOSITES.get(node.operator)
        causes = list(operator.refusals(node, self.opset)) if operator else [node.operator]
        if operator is None or causes:
            self.causes += causes
        elif node.operator in COMPOSITES:
            with self._collecting():
                call = operator.function(*node.inputs, **node.attributes)
                for part in call.nodes(node):
                    yield from self._expanded(part)
        else:
            context = {"opset": self.opset, "outputs": len(node.outputs)}
            known = {key: value for key, value in context.items() if key in operator.parameters}
            attributes = {**known, **node.attributes}
            yield replace(node, inputs=_trimmed([*node.inputs]), attributes=attributes)


def _trimmed(names: list[str]) -> tuple[str, ...]:
    while names and not names[-1]:
        names.pop()
    return tuple(names)
