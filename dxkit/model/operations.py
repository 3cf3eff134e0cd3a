"""The torch functions whose results count as layers."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from dxkit.protocols.activations import LayerKind

_ACTIVATIONS = (
    *("celu", "elu", "gelu", "glu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh"),
    *("leaky_relu", "log_sigmoid", "mish", "prelu", "relu", "relu6", "rrelu", "selu", "sigmoid"),
    *("silu", "softplus", "softshrink", "softsign", "tanh", "tanhshrink", "threshold"),
)
_POOLINGS = ("max_pool", "avg_pool", "lp_pool", "adaptive_max_pool", "adaptive_avg_pool")
_KINDS: dict[str, LayerKind] = {
    **dict.fromkeys(_ACTIVATIONS, "activation"),
    **{f"{name}{rank}d": "pooling" for name in _POOLINGS for rank in (1, 2, 3)},
    **{f"{name}{rank}d": "linear" for name in ("conv", "conv_transpose") for rank in (1, 2, 3)},
    "linear": "linear",
}


class Operation(NamedTuple):
    name: str
    kind: LayerKind


@lru_cache(maxsize=4096)
def operation_of(function: Callable[..., Any]) -> Operation | None:
    """By name, so that `F.relu`, `torch.relu_`, `Tensor.relu` and `aten.relu.default` are one."""
    name = getattr(function, "__name__", "").partition(".")[0].strip("_")
    return Operation(name, _KINDS[name]) if name in _KINDS else None
