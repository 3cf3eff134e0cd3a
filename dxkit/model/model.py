"""A model under test."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from dxkit.errors import InputError, one_line
from dxkit.model.adapters import converted, converters, function_of
from dxkit.model.arguments import arguments, constants_in, parameters_of
from dxkit.model.copying import copied
from dxkit.model.devices import full_float32, is_elsewhere, keras_on, without_cudnn
from dxkit.model.feeding import PREPROCESSING, check_feeding, looks_up, preprocessed
from dxkit.model.graphs import first_weight, is_recurrent
from dxkit.model.returns import chosen_tensors, named_tensors
from dxkit.model.straight_through import DynamicLayer, dynamic_layers, straight_through
from dxkit.model.wrapping import modules_within
from dxkit.protocols.case import Further, select_further
from dxkit.protocols.outputs import OutputKind

Precision = Literal["float64", "float32", "float16", "bfloat16", "int8"]
_HAS_CUDA = torch.backends.cuda.is_built()


@dataclass(frozen=True, eq=False)
class Model:
    """An `nn.Module`, any callable from a batch to a batch, or an object that an adapter can call.

    Rivals share one input, so each one's preprocessing belongs to it. These are done in turn:

    - `size`: resize images to this side, or height and width.
    - `bgr`: reverse their channels.
    - `range`: stretch [0, 1] to this, such as `(0, 255)`.
    - `mean`, `std`: standardise, by one number, or one for each channel or column.
    - `channels_last`: give `[images, height, width, channels]`.
    - `numpy`: give an array. That is also tried by itself, if the function refuses a tensor.

    With `frame`, it gets a table's own cells instead, as a data frame. That is the default
    for an estimator that was fitted on columns of those names.

    A model may take several inputs. `input` names the one that gets the seeds, if that is not the
    first, and `input_dtype` what it gets them as. Each other comes from the seeds' array of its
    name, or from `constants`: a dict, `"name:value+name:value"`, or an .npz file.

    `outputs` is the kind of output, where inferring it fails. `output_key` chooses in a tuple or
    dict, or is `all`. `class_names` are in the order of the outputs, or in a file. `fixed_batch` is
    the only batch size that it takes. `gradient` says whether to steer by its gradient, rather than
    testing that. `precision` is what it computes in, if that cannot be seen. `neuron_axis` is the
    axis of a feature map that holds the neurons, where inferring it fails. `tolerance` is how far
    outputs may move with the batch or machine, as a share of how much each varies; a finding must
    hold by that much. `output_layout` tells an adapter how to read a raw output.

    It is run in evaluation mode, and left as it was found.
    """

    function: Any
    _: KW_ONLY
    name: str | None = None
    size: Sequence[int] | int | None = None
    bgr: bool = False
    range: Sequence[float] | None = None
    mean: Sequence[float] | float | None = None
    std: Sequence[float] | float | None = None
    channels_last: bool = False
    numpy: bool = False
    frame: bool | None = None
    outputs: Literal["auto", "mask", "embedding", "boxes"] | OutputKind = "auto"
    output_key: int | str | tuple[str, ...] | None = None
    class_names: Path | Sequence[str] | None = None
    fixed_batch: int | None = None
    gradient: bool | None = None
    precision: Precision | None = None
    neuron_axis: int | None = None
    tolerance: float = 1e-4
    input: str | None = None
    input_dtype: str | None = None
    constants: str | Mapping[str, Any] | None = None
    output_layout: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.function, type) or self._callable is None:
            raise InputError(
                f"{self.function!r:.80} is not a model. Give an nn.Module (the object, not its "
                "class), or a function from inputs to outputs."
            )
        if self.outputs not in (
            kinds := ("auto", *get_args(OutputKind), "mask", "embedding", "boxes")
        ):
            raise InputError(
                f"A model's outputs are one of {', '.join(kinds)}, not {self.outputs!r}."
            )
        if not 0 <= self.tolerance < 1:
            raise InputError(f"A model's tolerance lies from 0 to under 1, not {self.tolerance}.")
        if self.fixed_batch is not None and self.fixed_batch < 1:
            raise InputError(f"A model's fixed_batch is 1 or more, not {self.fixed_batch}.")
        check_feeding(self)
        if isinstance(self.constants, str | Path):
            object.__setattr__(self, "constants", constants_in(self.constants))
        for key in PREPROCESSING:
            # Arrays and tensors become plain numbers, which compare and print as options do.
            if hasattr(value := getattr(self, key), "tolist"):
                object.__setattr__(self, key, value.reshape(-1).tolist())

    @property
    def module(self) -> nn.Module | None:
        """The module that runs, also where `function` is one of its methods."""
        owner = getattr(self.function, "__self__", self.function)
        return owner if isinstance(owner, nn.Module) else None

    @property
    def device(self) -> torch.device:
        """Where its weights are, and so where it takes its inputs and gives its outputs."""
        places = (one.device for one in map(first_weight, self._modules) if one is not None)
        return next((place for place in places if place.type != "cpu"), torch.device("cpu"))

    @cached_property
    def _callable(self) -> Any:
        return function_of(self.function)

    @property
    def _black_box(self) -> str | None:
        """Why it gives no gradient, if its function says so."""
        return getattr(self._callable, "black_box", None)

    @property
    def _groups(self) -> Callable[[Tensor], Sequence[Sequence[int]]] | None:
        """What parts a batch into groups that need no padding. A convolution's is a number."""
        groups = getattr(self.function, "groups", None)
        return groups if callable(groups) else None

    @cached_property
    def _converters(self) -> list[Callable[[Any, "Model", Tensor], Any]]:
        return converters()

    @cached_property
    def _modules(self) -> list[nn.Module]:
        """Its own, or those that a plain function is seen to use."""
        return modules_within(self.function) if self.module is None else [self.module]

    @cached_property
    def _parameters(self) -> dict[str, bool]:
        return parameters_of(self.function) if callable(self.function) else {}

    @cached_property
    def _looks_up(self) -> bool:
        return looks_up(self.module)

    @cached_property
    def _recurrent(self) -> bool:
        return any(map(is_recurrent, self._modules))

    @cached_property
    def _dynamic_layers(self) -> list[DynamicLayer]:
        return dynamic_layers(self._modules)

    def copy(self) -> "Model":
        """With weights of its own."""
        return replace(self, function=copied(self.function))

    def __call__(self, inputs: Tensor, further: Further | None = None) -> Tensor:
        """`[inputs, values]`, as float32. `further` is a `Case`'s, if the model takes any."""
        parts = [
            self._call(inputs[rows], select_further(further or {}, rows))[:count]
            for rows, count in full_batches(self, len(inputs))
        ]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _call(self, inputs: Tensor, further: Further) -> Tensor:
        returned, flat = returned_by(self, inputs, further), []
        for output in chosen_tensors(returned, self.output_key, self.name).values():
            if output.shape[:1] != inputs.shape[:1] and len(inputs) > 1:
                raise InputError(
                    f"The model {self.name} returns the shape {list(output.shape)} for inputs of "
                    f"the shape {list(inputs.shape)}. It must give one row for each input: check "
                    "the inputs' size; if it takes one input at a time, add fixed_batch=1."
                )
            if output.requires_grad and not torch.is_grad_enabled():  # It turned them on itself.
                output = output.detach()
            flat.append(output.reshape(len(inputs), -1).to(inputs.device, torch.float32))
        return torch.cat(flat, 1) if flat[1:] else flat[0]


def full_batches(model: Model, count: int) -> Iterator[tuple[Tensor | slice, int]]:
    """The rows of each batch of the size that the model takes, and how many are not padding."""
    if model.fixed_batch is None or model.fixed_batch == count:
        yield slice(None), count
        return
    for rows in torch.arange(count).split(model.fixed_batch):
        yield rows[torch.arange(model.fixed_batch) % len(rows)], len(rows)


def every_output(
    model: Model, inputs: Tensor, further: Further, compiled: bool = False
) -> dict[str, Tensor]:
    """Each tensor that has a row for each input, by name, in its own shape and dtype."""
    pieces = []
    for rows, count in full_batches(model, len(inputs)):
        batch = inputs[rows]
        returned = returned_by(model, batch, select_further(further, rows), compiled)
        found = named_tensors(returned)
        if len(batch) == 1:  # A squeeze may have taken the batch's axis.
            for name, one in chosen_tensors(returned, model.output_key, model.name).items():
                found[name] = one if one.shape[:1] == (1,) else one[None]
        pieces.append({k: v[:count] for k, v in found.items() if v.shape[:1] == (len(batch),)})
    whole = {name: torch.cat([piece[name] for piece in pieces]).cpu() for name in pieces[0]}
    return whole if inputs.requires_grad else {name: one.detach() for name, one in whole.items()}


def returned_by(
    model: Model, inputs: Tensor, further: Further | None = None, compiled: bool = False
) -> Any:
    """Whatever the function gives. What `torch.compile` made runs only if `compiled`."""
    batch = preprocessed(model, inputs)
    if not callable(model.function):
        return model._callable(batch)
    module, away = model.module, not batch.is_cpu
    backward = away and batch.requires_grad
    stood_in = batch.requires_grad and model._dynamic_layers

    def call(given: Tensor) -> Any:
        by_position, by_name = arguments(model, given, further or {})
        return model.function(*by_position, **by_name)

    with (
        _evaluating(module),
        _compiling(compiled),
        straight_through(model._dynamic_layers, len(batch)) if stood_in else nullcontext(),
        # A plain function may go to a GPU unseen.
        full_float32() if away or (module is None and _HAS_CUDA) else nullcontext(),
        without_cudnn() if backward and model._recurrent else nullcontext(),
        keras_on(batch.device) if model._modules else nullcontext(),
    ):
        plain = module is None and not model.numpy
        returned = _from_function(model, call, batch) if plain else call(batch)
    return converted(returned, model, batch)


def _from_function(model: Model, call: Callable[[Tensor], Any], batch: Tensor) -> Any:
    """One that moves its inputs itself may first need them on the CPU. Its first call tells."""
    learnt = vars(model)
    if "_takes_cpu" in learnt:
        return call(batch.cpu() if learnt["_takes_cpu"] else batch)
    try:
        returned, learnt["_takes_cpu"] = call(batch), False
    except Exception as error:
        if not batch.is_cpu:
            with suppress(Exception):
                returned, learnt["_takes_cpu"] = call(batch.cpu()), True
                return returned
        if is_elsewhere(error):
            raise InputError(
                f"The model {model.name} was given inputs on {batch.device}, and uses another "
                f"device: {one_line(error)}. Name the nn.Module itself, or move the inputs inside "
                "the function."
            ) from error
        raise
    return returned


def _compiling(wanted: bool) -> AbstractContextManager[Any]:
    """Compiled code hides its layers, and may be compiled again for each size of batch."""
    if "torch._dynamo" not in sys.modules:
        return nullcontext()
    if wanted:  # Past its limit, torch would go back to eager code.
        return torch._dynamo.config.patch(recompile_limit=2**10, accumulated_recompile_limit=2**16)
    return torch.compiler.set_stance("force_eager")


@contextmanager
def _evaluating(module: nn.Module | None) -> Iterator[None]:
    parts = module.modules() if module is not None else ()
    modes = [(part, getattr(part, "training", False)) for part in parts]
    if not any(training for _, training in modes):
        yield
        return
    try:
        _set_modes([(part, False) for part, _ in modes])
        yield
    finally:
        _set_modes(modes)


def _set_modes(modes: list[tuple[nn.Module, bool]]) -> None:
    """Parents first, and through `train`, which a module may override."""
    for part, training in modes:
        if getattr(part, "training", training) != training:
            with suppress(NotImplementedError):  # An exported program has its mode built in.
                part.train(training)
            part.training = training
