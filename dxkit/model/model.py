"""A model under test."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor, nn

from dxkit.errors import InputError

OutputKind = Literal["auto", "logits", "probabilities", "values"]


@dataclass(frozen=True, eq=False)
class Model:
    """An `nn.Module` or any callable from a batch of inputs to a batch of outputs.

    Normalising and resizing belong inside it, so that rivals share one input. It is run in
    evaluation mode, and left as it was found.

    `outputs`: probabilities are turned into logits by their logarithm, so that oracles see one
    kind; `auto` recognises them by their sum. Log-probabilities are logits already. `values` are
    those of a regression.
    `class_names`: in the order of the outputs, or a file of them.
    `neuron_axis`: which axis of a feature map holds the neurons, where inferring it fails.
    `tolerance`: how far, as a share of the largest, outputs may move with the batch or machine.
    A finding must hold by that much.
    """

    function: Callable[[Tensor], Any]
    _: KW_ONLY
    name: str | None = None
    outputs: OutputKind = "auto"
    class_names: Path | Sequence[str] | None = None
    neuron_axis: int | None = None
    tolerance: float = 1e-4

    def __post_init__(self) -> None:
        if not callable(self.function) or isinstance(self.function, type):
            raise InputError(
                f"{self.function!r:.80} is not a model. Give an nn.Module (the object, not its "
                "class), or a function from inputs to outputs."
            )
        if self.outputs not in get_args(OutputKind):
            kinds = ", ".join(get_args(OutputKind))
            raise InputError(f"A model's outputs are one of {kinds}, not {self.outputs!r}.")
        if not 0 <= self.tolerance < 1:
            raise InputError(f"A model's tolerance lies from 0 to under 1, not {self.tolerance}.")

    @property
    def module(self) -> nn.Module | None:
        """The module that runs, also where `function` is one of its methods."""
        owner = getattr(self.function, "__self__", self.function)
        return owner if isinstance(owner, nn.Module) else None

    def __call__(self, inputs: Tensor) -> Tensor:
        """`[inputs, values]`, as the function gives them."""
        with _evaluating(self.module):
            # A model that normalises in place must not reach the caller's tensor.
            output = self.function(inputs.clone())
        if isinstance(output, np.ndarray) and output.dtype.kind in "biuf":
            output = torch.from_numpy(output.copy())
        if not isinstance(output, Tensor):
            raise InputError(
                f"The model {self.name} returns a {type(output).__name__}, not a tensor. "
                "Wrap it in a module that returns only its logits or values."
            )
        if output.shape[:1] != inputs.shape[:1]:
            raise InputError(
                f"The model {self.name} returns the shape {list(output.shape)} for inputs of the "
                f"shape {list(inputs.shape)}. It must give one row for each input: check the "
                "inputs' size, and any squeeze() in it."
            )
        return output.reshape(len(inputs), -1).float()


def fingerprint(model: Model) -> str | None:
    """A digest of the weights. A plain function has none."""
    if model.module is None:
        return None
    digest = hashlib.sha256()
    for value in model.module.state_dict().values():
        for part in value if isinstance(value, tuple) else (value,):
            if isinstance(part, Tensor):
                plain = part.dequantize() if part.is_quantized else part.to_dense()
                digest.update(plain.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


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
