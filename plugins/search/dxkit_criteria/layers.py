"""The `layers` and `neurons` options, which the criteria share."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Literal

import torch
from torch import Tensor

import dxkit
from dxkit.protocols import Layer, channel_means

Neurons = Literal["channels", "elements"]

_RULES: dict[str, Callable[[Layer], bool]] = {
    "default": lambda layer: layer.is_default,
    # Convolutions and dense layers after their activation, pooling, logits and softmax.
    "paper": lambda layer: True,
    "maps": lambda layer: layer.kind == "activation" and layer.positions > 1,
}


def layer_rule(choice: str) -> Callable[[Layer], bool]:
    """A named rule, or layers' names with wildcards, joined by `+`."""
    if choice in _RULES:
        return _RULES[choice]
    return lambda layer: any(fnmatchcase(layer.name, pattern) for pattern in choice.split("+"))


def elements(maps: Tensor) -> Tensor:
    return maps.flatten(1)


REDUCTIONS = {"channels": channel_means, "elements": elements}


def traces(activations: dxkit.Activations) -> Tensor:
    """`[inputs, neurons]`, all the layers side by side."""
    return torch.cat(list(activations.values()), 1)


def widths(activations: dxkit.Activations) -> dict[str, int]:
    return {name: layer.shape[1] for name, layer in activations.items()}


def at_least_one(option: str, value: int, most: int = 100_000) -> int:
    if not 1 <= value <= most:
        raise ValueError(f"{option} must be from 1 to {most:,}")
    return value
