"""Find the line of a model at which its gradient is cut."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

import dxkit
from dxkit.protocols import Case

_LEAVING = ("detach", "detach_", "numpy", "__array__", "tolist", "item")
_NOT_THE_MODELS = tuple(str(Path(one.__file__ or "").parent) for one in (torch, dxkit))


def where_gradient_is_cut(model: dxkit.Model, sample: Case) -> str | None:
    """The cause and the cure, if the model is a PyTorch module."""
    if model.module is None:
        return None
    with suppress(Exception), torch.enable_grad(), (finder := _Finder()):
        model(sample.seeds.to(model.device, copy=True).requires_grad_(), sample.further)
    return finder.cut


class _Finder(TorchFunctionMode):
    cut: str | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name == "__get__" and getattr(getattr(func, "__self__", None), "__name__", "") == "data":
            name = "data"
        # Weights are leaves, and the input has been copied, so these stem from the input.
        tracked = any(isinstance(one, Tensor) and one.grad_fn is not None for one in args)
        if tracked and self.cut is None:
            if name in (*_LEAVING, "data"):
                self.cut = (
                    f"forward uses {name.strip('_')} {_place()}. Remove that, and stay in torch."
                )
            elif not torch.is_grad_enabled() and name != "__get__":
                self.cut = (
                    f"forward runs under no_grad or inference_mode {_place()}. Remove that; dxkit "
                    "turns gradients off itself when it needs none."
                )
        return func(*args, **(kwargs or {}))


def _place() -> str:
    frames = [
        frame
        for frame in traceback.extract_stack()
        if not frame.filename.startswith((*(f"{one}/" for one in _NOT_THE_MODELS), __file__))
    ]
    return f"at line {frames[-1].lineno} of {Path(frames[-1].filename).name}"
