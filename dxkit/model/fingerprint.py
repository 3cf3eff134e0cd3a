"""Tell one model's weights from another's."""

import hashlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from dxkit.model.graphs import constants
from dxkit.model.model import Model


def fingerprint(model: Model) -> str | None:
    """A digest of the weights, or `None` if none can be seen. A function may carry its own."""
    if model.module is None:
        return getattr(model.function, "fingerprint", None)
    weights = list(_tensors(tuple(model.module.state_dict().values())))
    if not weights and isinstance(model.module, torch.jit.ScriptModule):
        weights = list(_tensors(tuple(constants(model.module))))
    digest = hashlib.sha256()
    for one in weights:
        plain = one.dequantize() if one.is_quantized else one.to_dense()
        digest.update(plain.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest() if weights else None


def _tensors(held: Any) -> Iterator[Tensor]:
    if isinstance(held, Tensor):
        yield held.detach()
    elif isinstance(held, tuple | list):
        for part in held:
            yield from _tensors(part)
    elif hasattr(held, "_has_method") and held._has_method("__getstate__"):
        yield from _tensors(held.__getstate__())  # The packed weights of an int8 layer.
