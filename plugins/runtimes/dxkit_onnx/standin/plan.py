"""Run nodes in order, having done beforehand all that does not depend on the inputs."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dxkit_onnx.standin.fusion import fused
from dxkit_onnx.standin.node import Node, UnsupportedError
from dxkit_onnx.standin.registry import OPERATORS

_CPU = torch.device("cpu")
_MOST_PLANS = 16


@dataclass(frozen=True, slots=True)
class Step:
    """A node with its attributes and constant inputs bound."""

    node: Node
    function: Callable[..., Any]
    arguments: list[Any]
    # For each input that varies: its position, its name, and how to convert it, if at all.
    variables: list[tuple[int, str, Callable[[Tensor], Any] | None]]
    last_uses: list[str]

    def run(self, values: dict[str, Tensor]) -> None:
        arguments = self.arguments.copy()
        try:
            for position, name, convert in self.variables:
                arguments[position] = convert(values[name]) if convert else values[name]
            results = self.function(*arguments)
        except Exception as error:
            error.add_note(f"in the node {self.node.name} ({self.node.operator})")
            raise
        if isinstance(results, Tensor):
            values[self.node.outputs[0]] = results
        else:
            values.update(zip(self.node.outputs, results, strict=False))
        for name in self.last_uses:
            del values[name]


class Program:
    """Nodes and constants. `inputs` are the tensors that it reads and does not make."""

    def __init__(
        self, nodes: Sequence[Node], constants: dict[str, Tensor], outputs: tuple[str, ...]
    ) -> None:
        self.outputs = outputs
        made = {name for node in nodes for name in node.outputs} | constants.keys()
        read = {name for node in nodes for name in node.inputs}.union(outputs)
        self.inputs = frozenset(read - made - {""})
        self.tensors = frozenset(made - {""}) | self.inputs
        self._nodes = _in_order(nodes, {"", *self.inputs, *constants})
        self._constants = constants
        self._copies: dict[tuple[str, torch.device], Tensor] = {}
        self._plans: dict[object, list[Step]] = {}
        causes: list[str] = []
        for node in self._nodes:
            try:
                step = self._bind(node, constants, (), _CPU, [])
                if not step.variables:
                    step.run(constants)
            except UnsupportedError as error:
                causes += error.causes
            except (RuntimeError, TypeError, ValueError, IndexError) as error:
                causes.append(f"{node.operator} in the node {node.name} ({error})")
        if causes:
            raise UnsupportedError(causes)
        constants.pop("", None)

    def run(self, feeds: Mapping[str, Tensor], keep: Collection[str] = ()) -> dict[str, Tensor]:
        device = next((one.device for one in feeds.values() if one.device != _CPU), _CPU)
        wanted = (*self.outputs, *keep)
        key = (frozenset(feeds), frozenset(wanted), device)
        steps = self._plans.get(key)
        if steps is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            steps = self._plans[key] = self._plan(*key)
        values = {name: tensor.to(device) for name, tensor in feeds.items()}
        for step in steps:
            step.run(values)
        return {
            name: values[name].to(device)
            if name in values
            else self._constants[name].to(device, copy=True)
            for name in wanted
        }

    def _plan(
        self, fed: frozenset[str], wanted: frozenset[str], device: torch.device
    ) -> list[Step]:
        # Shapes, and what is computed from them alone, stay on the CPU, where they are read.
        varying, on_device = set(fed), set(fed)
        nodes = []
        for node in self._nodes:
            if not varying.isdisjoint(node.inputs):
                outputs = tuple("" if name in fed else name for name in node.outputs)
                node = replace(node, outputs=outputs)
                nodes.append(node)
                varying.update(filter(None, node.outputs))
                if node.operator not in ("Shape", "Size") and on_device.intersection(node.inputs):
                    on_device.update(filter(None, node.outputs))
        constants = {name: one for name, one in self._constants.items() if name not in varying}
        steps, needed = [], set(wanted)
        for node in reversed(fused(nodes, constants, wanted)):
            if not needed.isdisjoint(node.outputs):
                touched = {*node.inputs, *node.outputs} & varying
                place = _CPU if on_device.isdisjoint(node.inputs) else device
                steps.append(self._bind(node, constants, on_device, place, [*touched - needed]))
                needed |= touched
        return steps[::-1]

    def _bind(
        self,
        node: Node,
        constants: Mapping[str, Tensor],
        on_device: Collection[str],
        device: torch.device,
        last_uses: list[str],
    ) -> Step:
        operator = OPERATORS[node.operator]
        arguments: list[Any] = [None] * len(node.inputs)
        variables = []
        for position, name in enumerate(node.inputs):
            if not name:
                continue
            convert = operator.reader(position)
            if name in constants:
                arguments[position] = (
                    convert(constants[name]) if convert else self._copy(name, device)
                )
                continue
            if convert is None and device != _CPU and name not in on_device:
                convert = partial(Tensor.to, device=device)
            variables.append((position, name, convert))
        function = partial(operator.function, **node.attributes)
        return Step(node, function, arguments, variables, last_uses)

    def _copy(self, name: str, device: torch.device) -> Tensor:
        if (name, device) not in self._copies:
            # A copy made in inference mode could not take part in a later gradient.
            with torch.inference_mode(False):
                self._copies[name, device] = self._constants[name].to(device)
        return self._copies[name, device]


def _in_order(nodes: Iterable[Node], known: set[str]) -> list[Node]:
    """The nodes, each after those that it reads. Some converters do not sort them."""
    ordered: list[Node] = []
    waiting = list(nodes)
    while waiting:
        later = []
        for node in waiting:
            if known.issuperset(node.inputs):
                ordered.append(node)
                known.update(node.outputs)
            else:
                later.append(node)
        if len(later) == len(waiting):
            raise UnsupportedError(["a graph with a cycle"])
        waiting = later
    return ordered
