"""Where models run."""

import re

import torch

from dxkit.errors import InputError, one_line


class OutOfMemoryError(InputError):
    """A model ran out of memory. A smaller batch might do."""


def device_named(name: str) -> torch.device:
    if name == "auto":
        accelerator = torch.accelerator.is_available() and torch.accelerator.current_accelerator()
        name = str(accelerator or "cpu")
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except Exception as error:
        raise InputError(
            f"The device {name} cannot be used here ({one_line(error)}). Try --device cpu."
        ) from error


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has a class of its own for it."""
    told = re.search("out of memory|(can't|Failed to) allocate memory|ALLOC_FAILED", str(error))
    own = isinstance(error, OutOfMemoryError | MemoryError | torch.OutOfMemoryError)
    return own or bool(told and not isinstance(error, InputError))
