"""A criterion's state as safetensors, which by itself would lose the order of the keys."""

from collections.abc import Mapping

from torch import Tensor


def numbered(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {
        f"{place}/{name}": value.contiguous().clone()
        for place, (name, value) in enumerate(state.items())
    }


def in_order(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    keys = sorted(tensors, key=lambda key: int(key.partition("/")[0]))
    return {key.partition("/")[2]: tensors[key] for key in keys}
