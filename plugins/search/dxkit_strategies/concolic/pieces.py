"""A piecewise-linear network round one input: held to that input's pattern, it is linear."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

import dxkit

_RECTIFIERS = {"relu", "leaky_relu"}
_POOL_OPTIONS = ("input", "kernel_size", "stride", "padding", "dilation", "ceil_mode")
# Of inputs times the values of all ReLU layers: the slopes of a piece are held densely.
MAX_SLOPES = 2**28
CHUNK = 256
# A held network that bends by more than this share of its values is not linear.
STRAIGHT = 1e-3


@dataclass
class Trace:
    """`sums` is what each ReLU call is given. `conditions` are at least 0 while the pattern holds.

    `depths` counts, for each ReLU call, the conditions that come before it.
    """

    sums: list[Tensor] = field(default_factory=list)
    conditions: list[Tensor] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    pattern: list[Tensor] = field(default_factory=list)


class _Tracing(TorchFunctionMode):
    """Given a pattern, each ReLU and max pooling makes the choices in it, whatever it is given."""

    def __init__(self, held: list[Tensor] | None) -> None:
        super().__init__()
        self.trace, self._held = Trace(), None if held is None else iter(held)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", "").partition(".")[0], kwargs or {}
        if name.rstrip("_") in _RECTIFIERS:
            slope = kwargs.get("negative_slope", args[1] if len(args) > 1 else 0.01)
            result = self._rectified(args[0], slope if "leaky" in name else 0)
            return args[0].copy_(result) if name.endswith("_") or kwargs.get("inplace") else result
        if name == "max_pool2d":
            return self._pooled(**dict(zip(_POOL_OPTIONS, args, strict=False)), **kwargs)
        return func(*args, **kwargs)

    def _chosen(self, own: Tensor) -> Tensor:
        self.trace.pattern.append(own if self._held is None else next(self._held))
        return self.trace.pattern[-1]

    def _rectified(self, sums: Tensor, slope: float) -> Tensor:
        on = self._chosen(sums > 0)
        self.trace.sums.append(sums.clone())
        self.trace.depths.append(len(self.trace.conditions))
        if self._held is not None:
            self.trace.conditions.append(torch.where(on, sums, -sums).flatten(1))
        return torch.where(on, sums, slope * sums)

    def _pooled(self, input: Tensor, return_indices: bool = False, **options: Any) -> Tensor:
        options["stride"] = options.get("stride") or options["kernel_size"]
        pooled, places = functional.max_pool2d_with_indices(input, **options)
        places = self._chosen(places)
        if self._held is None:
            return pooled
        places = places.expand_as(pooled).flatten(2)
        values = input.flatten(2)
        winners = values.gather(2, places)
        windows = _windows(input.shape[2:], pooled.shape[2:], options)
        self.trace.conditions.append((winners[:, :, None] - values[:, :, windows]).flatten(1))
        return winners.view(pooled.shape)


def _windows(sides: torch.Size, pooled: torch.Size, options: dict[str, Any]) -> Tensor:
    """`[places in a window, windows]`, as flat places. Padding repeats a place in the window."""
    lines = []
    for axis in range(2):
        size, stride, padding, dilation = (
            int(torch.tensor(options.get(key, usual)).expand(2)[axis])
            for key, usual in (("kernel_size", 0), ("stride", 0), ("padding", 0), ("dilation", 1))
        )
        places = (
            torch.arange(pooled[axis]) * stride - padding + dilation * torch.arange(size)[:, None]
        )
        inside = (places >= 0) & (places < sides[axis])
        lines.append(torch.where(inside, places, places.masked_fill(~inside, -1).amax(0)))
    return (
        (lines[0][:, None, :, None] * sides[1] + lines[1][None, :, None, :])
        .flatten(2)
        .flatten(0, 1)
    )


@dataclass(frozen=True)
class Piece:
    """`values + change @ slopes`: the target's sum first, then the conditions before it."""

    values: Tensor
    slopes: Tensor


class Network:
    def __init__(self, model: dxkit.Model, sample: Tensor) -> None:
        """Raises `ValueError`, with the reason, if the model is not piecewise linear."""
        self._model = model
        weights = list(model.module.parameters()) if model.module is not None else []
        if any(one.device.type != "cpu" for one in weights):
            raise ValueError("it is not on the CPU")
        trace = self.trace(sample[:1])
        if not trace.sums:
            raise ValueError("no ReLU can be seen in it")
        if any(len(sums) != 2 for sums in self.trace(sample[[0, 0]]).sums):
            raise ValueError("its layers do not have one row for each input")
        if (size := sample[0].numel() * sum(one.numel() for one in trace.sums)) > MAX_SLOPES:
            raise ValueError(
                f"its programs would have {size:,} terms, past the limit of {MAX_SLOPES:,}"
            )
        ends = torch.rand(2, *sample.shape[1:], generator=torch.Generator().manual_seed(0))
        line = torch.stack([ends[0], ends[1], ends.mean(0)]) * sample.abs().max()
        for sums in self.trace(line, trace.pattern).sums:
            if (sums[:2].mean(0) - sums[2]).abs().max() > STRAIGHT * sums.abs().max():
                raise ValueError("something besides ReLU and 2-D max pooling bends it")

    @torch.no_grad()
    def trace(self, inputs: Tensor, held: list[Tensor] | None = None) -> Trace:
        with _Tracing(held) as tracing:
            self._model(inputs.clone())
        return tracing.trace

    def piece(self, one: Tensor, layer: int, element: int) -> Piece:
        """Round a single input, up to that element of that ReLU call."""
        pattern = self.trace(one[None]).pattern

        def read(inputs: Tensor) -> Tensor:
            trace = self.trace(inputs, pattern)
            target = trace.sums[layer].flatten(1)[:, element, None]
            return torch.cat([target, *trace.conditions[: trace.depths[layer]]], 1)

        values, slopes = read(one[None])[0], []
        # From zero, not from the input, so that rounding leaves the zeros among the slopes exact.
        origin = read(torch.zeros_like(one)[None])
        for places in torch.arange(one.numel()).split(CHUNK):
            units = functional.one_hot(places, one.numel()).to(one.dtype).view(-1, *one.shape)
            slopes.append(read(units) - origin)
        return Piece(values, torch.cat(slopes))
