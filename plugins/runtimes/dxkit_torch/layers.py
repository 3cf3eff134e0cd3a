"""Walk through a model, to name its layers and find where their neurons lie."""

import math
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dxkit import InputError, Model
from dxkit.protocols import Layer, Trial
from dxkit.tools import one_line
from dxkit_torch.operations import Operation
from dxkit_torch.watching import is_scripted, watching

# The axis whose length follows the batch's from one of these sizes to the other is the batch's.
FEW, MORE = 2, 3
# About how many tensors of its size lie unseen behind a layer that a model exposes.
BEHIND_EXPOSED = 4


@dataclass(frozen=True)
class Call:
    """One watched operation of the forward pass. `layer` is `None` if it is not read."""

    operation: Operation
    layer: Layer | None = None
    batch_axis: int = 0
    neuron_axis: int = 1


@dataclass(frozen=True)
class Survey:
    """`unread` names the parts of the model whose neurons are out of reach.

    `last` is the operation that gives the output, if it is a watched one. `squashed`: a softmax,
    sigmoid or tanh follows the last dense layer. `fused`: some of what is unread lies inside fused
    kernels.
    """

    calls: list[Call]
    unread: list[str]
    bytes_per_input: int
    multiply_adds: int
    last: str | None
    squashed: bool
    fused: bool


@dataclass
class _Sighting:
    operation: Operation
    name: str
    shape: tuple[int, ...]
    neuron_axis: int
    result: Callable[[], object]
    counted_elsewhere: bool = False


def survey(trial: Trial) -> Survey:
    model, sample = trial.model, trial.sample
    sizes = [model.fixed_batch] if model.fixed_batch else [FEW, MORE]
    # With inputs of several lengths, another axis than the batch's would grow too.
    sample = sample[:1] if model.groups else sample
    walks = [_walk(trial, batch_of(sample, size)) for size in sizes]
    calls, unread = [], [*walks[0].fused, *walks[0].hidden]
    # If the two walks differ, the probe says so when it first reads the model.
    for one, twin in zip(walks[0].sightings, walks[-1].sightings, strict=False):
        sides = list(zip(one.shape, twin.shape, strict=False))
        batch = (sizes[0], sizes[-1])
        grown = [axis for axis, (small, large) in enumerate(sides) if small != large]
        if model.fixed_batch:
            grown = [sides.index(batch)] if batch in sides else [0] * bool(sides)
        if one.counted_elsewhere or not grown:
            calls.append(Call(one.operation))
        elif [sides[axis] for axis in grown] == [batch]:
            calls.append(_readable(one, grown[0]))
        else:  # The batch is folded into another axis, in an order that we cannot know.
            calls.append(Call(one.operation))
            unread.append(one.name)
    size = walks[1].bytes - walks[0].bytes if len(walks) > 1 else walks[0].bytes // sizes[0]
    return Survey(
        calls,
        unread,
        max(size, sample[0].nbytes),
        walks[0].multiply_adds // sizes[0],
        walks[0].last,
        walks[0].squashed,
        bool(walks[0].fused),
    )


def batch_of(sample: Tensor, size: int) -> Tensor:
    return sample[:size] if size <= len(sample) else sample[:1].expand(size, *sample.shape[1:])


def _readable(seen: _Sighting, batch_axis: int) -> Call:
    shape = seen.shape if len(seen.shape) > 1 else (*seen.shape, 1)
    axis = seen.neuron_axis % len(shape)
    if axis == batch_axis:
        axis = max(other for other in range(len(shape)) if other != batch_axis)
    positions = math.prod(shape) // (shape[axis] * shape[batch_axis])
    layer = Layer(seen.name, seen.operation.kind, shape[axis], positions)
    return Call(seen.operation, layer, batch_axis, axis)


def _walk(trial: Trial, inputs: Tensor) -> "_Walker":
    walker = _Walker(model := trial.model)
    try:
        with (
            torch.no_grad(),
            following_modules(model, walker.path),
            _noticing_scripts(model, walker.hidden),
            watching(walker.see, is_scripted(model)),
        ):
            output = trial.main(inputs)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The model {model.name} raised {one_line(error)}, while its layers were read on a "
            f"batch of {len(inputs)}. If it takes only one size of batch, add fixed_batch=N."
        ) from error
    walker.finish(output)
    return walker


class _Walker:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.path: list[tuple[str, bool]] = []
        self.sightings: list[_Sighting] = []
        self.fused: list[str] = []
        self.hidden: set[str] = set()
        self.bytes = self.multiply_adds = 0
        self.last: str | None = None
        self.squashed = False
        self._names = Counter(["output", "softmax"])
        self._last_produced = (1, 0)
        self._latest = torch.empty(0)

    def see(self, operation: Operation | None, result: Tensor, args: tuple[Any, ...]) -> None:
        if operation and operation.exposed:
            self.bytes += BEHIND_EXPOSED * result.numel() * result.element_size()
        elif result._base is None:
            self.bytes += result.numel() * result.element_size()
        if operation is None:
            self.squashed |= _is_softmax(result)
            return
        if operation.fused:
            self.fused += [operation.name] * (operation.name not in self.fused)
            return
        self.squashed = operation.name in ("sigmoid", "tanh")
        if operation.kind == "activation" and args:
            # A convolution or dense layer is counted as the activation that follows it.
            for seen in self.sightings:
                if seen.operation.kind == "linear" and seen.result() is args[0]:
                    seen.counted_elsewhere = True
        shape, axis = tuple(result.shape), self._neuron_axis(operation, result)
        if operation.kind == "linear" and args[1:] and isinstance(weights := args[1], Tensor):
            self.multiply_adds += result.numel() * math.prod(weights.shape[1:])  # A filter each.
        name, self._latest = self._name(operation), result
        self.sightings.append(_Sighting(operation, name, shape, axis, weakref.ref(result)))

    def finish(self, output: Tensor) -> None:
        """The last layer is counted as the output."""
        for seen in self.sightings:
            seen.counted_elsewhere |= seen.result() is (
                output if output._base is None else output._base
            )
        # It may have been copied since, as by a cast.
        if self.sightings and not self._latest.is_quantized:
            self.sightings[-1].counted_elsewhere |= torch.equal(
                self._latest.flatten().float().cpu(), output.flatten().cpu()
            )
        if self.sightings and self.sightings[-1].counted_elsewhere:
            self.last = self.sightings[-1].operation.name

    def _neuron_axis(self, operation: Operation, result: Tensor) -> int:
        if result.ndim <= 2:
            return 1
        stated = self.model.neuron_axis
        if stated is not None and (operation.axis is None or operation.name == "linear"):
            if not 0 < abs(stated) < result.ndim:
                raise InputError(
                    f"The model {self.model.name} has a feature map of the shape "
                    f"{list(result.shape)}, with no axis {stated}. Use neuron_axis=1 or -1."
                )
            return stated
        if operation.axis is not None:
            if operation.kind != "pooling":
                self._last_produced = (operation.axis, result.shape[operation.axis])
            return operation.axis
        # The producer's axis, unless a permutation since then has moved its channels.
        axis, channels = self._last_produced
        if result.ndim == 3 and not channels:
            return -1  # With no convolution before it, it holds tokens.
        moved = result.shape[axis] != channels and result.shape[-axis] == channels
        return -axis if moved else axis

    def _name(self, operation: Operation) -> str:
        module, is_leaf = self.path[-1] if self.path and not operation.exposed else ("", False)
        name = module if is_leaf and module else f"{module}.{operation.name}".lstrip(".")
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name}#{self._names[name]}"


def _is_softmax(result: Tensor) -> bool:
    if result.ndim != 2 or not result.is_floating_point() or result.shape[1] < 2:
        return False
    return bool((result >= 0).all() and ((result.sum(1) - 1).abs() < 0.02).all())


@contextmanager
def _noticing_scripts(model: Model, hidden: set[str]) -> Iterator[None]:
    """A plain function does not show beforehand that it calls TorchScript, so that goes unread."""

    def note(module: torch.nn.Module, _: object) -> None:
        if isinstance(module, torch.jit.ScriptModule):
            hidden.add("TorchScript that a function calls")

    with ExitStack() as stack:
        if model.module is None and not is_scripted(model):
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", ".*global hooks")  # From a compiled module.
            stack.enter_context(torch.nn.modules.module.register_module_forward_pre_hook(note))
        yield


@contextmanager
def following_modules(model: Model, path: list[tuple[str, bool]]) -> Iterator[None]:
    """Keep `path` at the modules now running, each with whether it is a leaf."""

    def leave(*_: object) -> None:
        path.pop()

    with ExitStack() as hooks:
        for name, module in model.module.named_modules() if model.module is not None else ():
            # A compiled wrapper adds nothing to a name, and warns of any hook.
            if not isinstance(module, torch.jit.ScriptModule) and not hasattr(module, "_orig_mod"):
                name = ".".join(part for part in name.split(".") if part != "_orig_mod")
                place = (name, next(module.children(), None) is None)
                hooks.enter_context(
                    module.register_forward_pre_hook(lambda *_, place=place: path.append(place))
                )
                hooks.enter_context(module.register_forward_hook(leave))
        yield
