"""The operators by name. A function's signature says which nodes it can run.

Positional parameters are the node's inputs, and attributes are passed by name. An input that is
not annotated as a Tensor arrives as a Python number or list. A Literal lists the values that are
supported, and None marks an input that is not. A parameter named `opset` gets the file's
opset, and `outputs` the node's output count.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar, get_args, get_origin

from torch import Tensor

from dxkit_onnx.standin.node import Node, UnsupportedError

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operator:
    name: str
    function: Callable[..., Any]
    outputs: int | None
    since: int

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.function).parameters)

    @cached_property
    def _inputs(self) -> list[inspect.Parameter]:
        return [one for one in self.parameters.values() if one.kind < one.KEYWORD_ONLY]

    def refusals(self, node: Node, opset: int) -> Iterator[str]:
        """What `node` asks for that this operator lacks."""
        if opset < self.since:
            yield f"{self.name} before opset {self.since}"
        kinds = {one.kind for one in self.parameters.values()}
        if inspect.Parameter.VAR_POSITIONAL not in kinds and len(node.inputs) > len(self._inputs):
            yield f"{self.name} with {len(node.inputs)} inputs"
        for parameter, name in zip(self._inputs, node.inputs, strict=False):
            if name and parameter.annotation is None:
                yield f"{self.name} with the input {parameter.name}"
        given = {one.name for one in self._inputs[: len(node.inputs)]}
        given |= {*node.attributes, "opset", "outputs"}
        for name, one in self.parameters.items():
            optional = one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
            if one.default is one.empty and not optional and name not in given:
                yield f"{self.name} without {name}"
        if self.outputs is not None and len(node.outputs) > self.outputs:
            yield f"{self.name} with {len(node.outputs)} outputs"
        for name, value in node.attributes.items():
            if name in self.parameters:
                yield from self._unlisted(self.parameters[name], value)
            elif inspect.Parameter.VAR_KEYWORD not in kinds:
                yield f"{self.name} with the attribute {name}"

    def reader(self, position: int) -> Callable[[Tensor], Any] | None:
        """What turns this input into a Python value, or None if it stays a tensor."""
        parameter = self._inputs[min(position, len(self._inputs) - 1)]
        kinds = (parameter.annotation, *get_args(parameter.annotation))
        if Tensor in kinds:
            return None
        if any(get_origin(kind) is list for kind in kinds):
            return lambda tensor: tensor.reshape(-1).tolist()

        def number(tensor: Tensor) -> Any:
            value = tensor.item()
            if causes := list(self._unlisted(parameter, value)):
                raise UnsupportedError(causes)
            return value

        return number

    def _unlisted(self, parameter: inspect.Parameter, value: Any) -> Iterator[str]:
        hint = parameter.annotation
        if get_origin(hint) is Literal and value not in get_args(hint):
            yield f"{self.name} with {parameter.name}={value}"


OPERATORS: dict[str, Operator] = {}
# Operators that are rewritten as several others, so that the work on weights is done only once.
COMPOSITES: dict[str, Operator] = {}


def operator(
    *names: str, outputs: int | None = 1, since: int = 1
) -> Callable[[Function], Function]:
    """Register a function of tensors. `outputs` is the most that it returns; None is any."""

    def register(function: Function) -> Function:
        OPERATORS.update({name: Operator(name, function, outputs, since) for name in names})
        return function

    return register


def composite(*names: str) -> Callable[[Function], Function]:
    """Register a function from the names of a node's inputs to the `Call` that replaces it."""

    def register(function: Function) -> Function:
        COMPOSITES.update({name: Operator(name, function, 1, 1) for name in names})
        return function

    return register


class Call:
    """An operator applied to named tensors, or to the results of other calls."""

    def __init__(self, operator: str, /, *inputs: "str | Call", **attributes: Any) -> None:
        self.operator, self.inputs, self.attributes = operator, inputs, attributes

    def nodes(self, replaced: Node) -> list[Node]:
        """The nodes that stand for `replaced`. A call that is used twice is made once."""
        made: dict[Call, Node] = {}
        name, output = replaced.name, replaced.outputs[0]

        def tensor(source: str | Call) -> str:
            if isinstance(source, str):
                return source
            if source not in made:
                inputs = tuple(map(tensor, source.inputs))
                result = output if source is self else f"{output}::{replaced.operator}{len(made)}"
                made[source] = Node(name, source.operator, inputs, (result,), source.attributes)
            return made[source].outputs[0]

        tensor(self)
        return list(made.values())
