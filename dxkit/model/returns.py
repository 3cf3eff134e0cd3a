"""Find the tensor in what a model returns."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dxkit.errors import InputError

# What the scores are usually called, the likeliest first.
USUAL_KEYS = ("logits", "probabilities", "probs", "out", "output", "output_probability")


def tensor_among(returned: Any, key: int | str | None, model: str | None) -> Tensor:
    if (parts := parts_of(returned)) is not None:
        return tensor_among(parts[chosen_key(parts, key, model)], None, model)
    if isinstance(returned, Tensor):
        return returned.dequantize() if returned.is_quantized else returned
    if isinstance(returned, np.ndarray | list | float | int | np.generic):
        array = np.array(returned)
        if array.dtype.kind in "biuf":
            return torch.from_numpy(array)
    raise InputError(
        f"The model {model} returns a {type(returned).__name__} that is not numbers. Make it "
        "return its logits, probabilities or values."
    )


def parts_of(returned: Any) -> Mapping[Any, Any] | None:
    """By key or place, if it is a container of outputs rather than an output."""
    if isinstance(returned, Mapping):
        return returned
    if hasattr(returned, "_asdict"):
        return returned._asdict()
    if dataclasses.is_dataclass(returned):
        return vars(returned)
    if isinstance(returned, tuple) or (
        isinstance(returned, list) and any(isinstance(one, Tensor) for one in returned)
    ):
        return dict(enumerate(returned))
    return None


def chosen_key(parts: Mapping[Any, Any], key: int | str | None, model: str | None) -> Any:
    keys = [one for one, value in parts.items() if value is not None]
    if key is None:
        # Beside the scores there may be a loss, or the classes.
        scores = [one for one in keys if _has_scores(parts[one])] or keys
        usual = [one for one in USUAL_KEYS if one in keys]
        if usual or len(scores) == 1 or (scores and isinstance(scores[0], int)):
            return (usual or scores)[0]
    elif key in keys or str(key) in keys:
        return key if key in keys else str(key)
    elif isinstance(key, int) and -len(keys) <= key < len(keys):
        return keys[key]
    problem = "several things" if key is None else f"nothing named {key}"
    raise InputError(
        f"The model {model} returns {problem}. Choose with its option output_key, from: "
        f"{', '.join(map(str, keys))}."
    )


def _has_scores(value: Any) -> bool:
    return getattr(value, "ndim", 0) > 0 and "float" in str(getattr(value, "dtype", ""))
