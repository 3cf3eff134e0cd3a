"""Resize, one axis at a time: each output position is a weighted sum of input positions."""

import math
from typing import Literal

import torch
from torch import Tensor

from dxkit_onnx.standin.registry import operator

Coordinates = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"
]
Nearest = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: list[float] | None = None,
    scales: list[float] | None = None,
    sizes: list[int] | None = None,
    *,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Nearest = "round_prefer_floor",
) -> Tensor:
    axes = axes or list(range(x.ndim))
    old = [x.shape[axis] for axis in axes]
    if sizes:
        scales = [size / before for size, before in zip(sizes, old, strict=True)]
        if keep_aspect_ratio_policy != "stretch":
            scales = [(min if keep_aspect_ratio_policy == "not_larger" else max)(scales)] * len(old)
            sizes = [int(scales[0] * before + 0.5) for before in old]
    elif scales:
        # In float32, as onnxruntime has it: 10 × 0.7 is 7 there, and a little less in float64.
        sizes = (torch.tensor(scales, dtype=torch.float32) * torch.tensor(old)).long().tolist()
    else:
        raise ValueError("Resize needs scales or sizes")
    for axis, before, size, scale in zip(axes, old, sizes, scales, strict=True):
        if scale == 1:
            continue
        sources = _sources(before, size, scale, coordinate_transformation_mode)
        if mode == "nearest":
            index = _nearest(sources.float(), nearest_mode).clamp(0, before - 1)
            x = x.index_select(axis, index.to(x.device))
        else:
            stretch = min(scale, 1.0) if antialias else 1.0
            cubic = cubic_coeff_a if mode == "cubic" else None
            weights = _weights(sources, before, stretch, cubic, exclude_outside)
            x = x if x.is_floating_point() else x.float()
            x = (x.movedim(axis, -1) @ weights.to(x.dtype).to(x.device)).movedim(-1, axis)
    return x


def _sources(before: int, size: int, scale: float, mode: Coordinates) -> Tensor:
    """Where in the input each output position lies."""
    positions = torch.arange(size, dtype=torch.float64)
    if mode == "asymmetric":
        return positions / scale
    if size == 1 and mode in ("align_corners", "pytorch_half_pixel"):
        return positions
    if mode == "align_corners":
        return positions * (before - 1) / (size - 1)
    offset = (before - size / scale) / 2 if mode == "half_pixel_symmetric" else 0.0
    return (positions + 0.5) / scale - 0.5 + offset


def _nearest(sources: Tensor, mode: Nearest) -> Tensor:
    shifted = sources + {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(mode, 0.0)
    return (shifted.ceil() if mode in ("ceil", "round_prefer_floor") else shifted.floor()).long()


def _weights(
    sources: Tensor, before: int, stretch: float, cubic: float | None, exclude_outside: int
) -> Tensor:
    """`[input positions, output positions]`. Positions past an edge repeat the edge."""
    reach = math.ceil(2 / stretch) + 1
    taps = torch.arange(-reach, before + reach)
    d = (taps[:, None] - sources).abs() * stretch
    if cubic is None:
        weights = (1 - d).clamp(min=0)
    else:
        near, far = ((cubic + 2) * d - cubic - 3) * d * d + 1, (((d - 5) * d + 8) * d - 4) * cubic
        weights = torch.where(d <= 1, near, far * (d < 2))
    inside = taps.clamp(0, before - 1)
    if exclude_outside:
        weights = weights * (taps == inside)[:, None]
    return weights.new_zeros(before, len(sources)).index_add(0, inside, weights / weights.sum(0))
