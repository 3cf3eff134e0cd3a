"""Read weights without running code from the file."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from dxkit.errors import InputError, one_line


def load_weights(module: nn.Module, path: str | PathLike[str]) -> None:
    """Fill `module` from a .safetensors file, or a state dict saved by `torch.save`."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"The weights {path} do not exist. Check the path.")
    cure = "Save them with torch.save(model.state_dict(), path), or as .safetensors."
    try:
        if path.suffix == ".safetensors":
            state = load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects beside weights, which are never loaded "
            f"({type(error).__name__}). {cure}"
        ) from error
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise InputError(f"{path} holds a {type(state).__name__} that is no state dict. {cure}")
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(
            f"The weights {path} do not fit {type(module).__name__}: {one_line(error)}. "
            "Name the model that they were trained for, with the same options; from a checkpoint "
            "or a wrapped model, save the bare module's state dict."
        ) from error
