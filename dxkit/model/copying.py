import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

Function = TypeVar("Function")


def copied(function: Function) -> Function:
    """A module, or one of its methods, with weights of its own."""
    owner = getattr(function, "__self__", function)
    parts = owner.modules() if isinstance(owner, nn.Module) else ()
    # Pruning and weight_norm keep computed weights, which deepcopy refuses.
    values = (value for part in parts for value in vars(part).values())
    computed = (one for one in values if isinstance(one, Tensor) and not one.is_leaf)
    with torch.no_grad():  # Or TorchScript's copies would hang on the originals.
        return copy.deepcopy(function, {id(one): one.detach().clone() for one in computed})
