"""Walk through a model once, to name its layers and find where their neurons lie."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from dxkit.errors import InputError
from dxkit.model.model import Model
from dxkit.model.operations import Operation, operation_of
from dxkit.protocols.activations import Layer


@dataclass(frozen=True)
class Call:
    """One watched operation of the forward pass. `layer` is `None` if it holds no neurons."""

    operation: Operation
    layer: Layer | None
    axis: int


@dataclass(frozen=True)
class Survey:
    calls: list[Call]
    bytes_per_input: int


def survey(model: Model, sample: Tensor) -> Survey:
    # Two batch sizes tell a batch's axis from one of a weight that has the same length by chance.
    few, more = (_walk(model, sample[torch.arange(count) % len(sample)]) for count in (2, 3))
    if len(few.calls) != len(more.calls):
        return few
    calls = [
        call if twin.layer else replace(call, layer=None)
        for call, twin in zip(few.calls, more.calls, strict=True)
    ]
    return Survey(calls, few.bytes_per_input)


def _walk(model: Model, inputs: Tensor) -> Survey:
    walker = _Walker(model, len(inputs))
    with torch.no_grad(), _following_modules(model, walker.path), walker:
        output = model(inputs)
    walker.merge_into_next(output._base if output._base is not None else output, everything=True)
    return Survey(walker.calls, walker.bytes // len(inputs))


class _Walker(TorchFunctionMode):
    def __init__(self, model: Model, rows: int) -> None:
        super().__init__()
        self.model, self.rows = model, rows
        self.path: list[tuple[str, bool]] = []
        self.calls: list[Call] = []
        self.bytes = 0
        self._results: list[weakref.ref[Tensor] | None] = []
        self._names = Counter(["output", "softmax"])
        self._last_produced = (1, 0)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        batched = isinstance(result, Tensor) and result.shape[:1] == (self.rows,)
        if batched and result._base is None:
            self.bytes += result.nbytes
        if operation := operation_of(func):
            if operation.kind == "activation" and args:
                self.merge_into_next(args[0])
            if batched:
                axis = self._axis(operation, result)
                channels = result.shape[axis] if result.ndim > 1 else 1
                layer = Layer(self._name(operation), operation.kind, channels)
                self.calls.append(Call(operation, layer, axis))
            else:
                self.calls.append(Call(operation, None, 1))
            self._results.append(weakref.ref(result) if batched else None)
        return result

    def merge_into_next(self, value: object, everything: bool = False) -> None:
        """Count a layer once: a convolution is its activation, and the last layer the output."""
        for position, (call, result) in enumerate(zip(self.calls, self._results, strict=True)):
            if result and result() is value and (everything or call.operation.kind == "linear"):
                self.calls[position] = replace(call, layer=None)

    def _axis(self, operation: Operation, result: Tensor) -> int:
        if result.ndim <= 2:
            return 1
        if (stated := self.model.neuron_axis) is not None:
            if not 0 < abs(stated) < result.ndim:
                raise InputError(
                    f"The model {self.model.name} has a feature map of the shape "
                    f"{list(result.shape)}, with no axis {stated}. Use neuron_axis=1 or -1."
                )
            return stated
        if operation.kind == "pooling":
            return 1
        if operation.kind == "linear":
            axis = -1 if operation.name == "linear" else 1
            self._last_produced = (axis, result.shape[axis])
        # The producer's axis, unless a permutation since then has moved its channels.
        axis, channels = self._last_produced
        moved = result.shape[axis] != channels and result.shape[-axis] == channels
        return -axis if moved else axis

    def _name(self, operation: Operation) -> str:
        module, is_leaf = self.path[-1] if self.path else ("", False)
        name = module if is_leaf and module else f"{module}.{operation.name}".lstrip(".")
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name}#{self._names[name]}"


@contextmanager
def _following_modules(model: Model, path: list[tuple[str, bool]]) -> Iterator[None]:
    """Keep `path` at the modules now running, each with whether it is a leaf."""

    def leave(*_: object) -> None:
        path.pop()

    with ExitStack() as hooks:
        for name, module in model.module.named_modules() if model.module is not None else ():
            if not isinstance(module, torch.jit.ScriptModule):
                place = (name, next(module.children(), None) is None)
                hooks.enter_context(
                    module.register_forward_pre_hook(lambda *_, place=place: path.append(place))
                )
                hooks.enter_context(module.register_forward_hook(leave))
        yield
