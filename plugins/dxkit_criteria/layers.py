"""The `layers` option of a criterion."""

from collections.abc import Callable
from fnmatch import fnmatchcase

import dxkit


def layer_rule(choice: str) -> Callable[[dxkit.Layer], bool]:
    """`default`, `paper`, or names with wildcards, joined by `+`."""
    if choice == "default":
        return lambda layer: layer.kind in ("activation", "output")
    if choice == "paper":
        # Convolutions and dense layers after their activation, pooling, logits and softmax.
        return lambda layer: True
    return lambda layer: any(fnmatchcase(layer.name, pattern) for pattern in choice.split("+"))
