"""A pretrained model's own preprocessing, redone in torch so that gradients pass through it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

PILLOW_BICUBIC = 3
# From this side up, the processor of ConvNeXt and ResNet squeezes rather than crops.
SQUEEZED_FROM = 384

Size = tuple[int, int]


class Processor(nn.Module):
    """Scale to `scaled`, a shortest side or a height and width; crop to `size`; normalise."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        scaled: int | Size,
        size: Size,
        bicubic: bool,
        mean: Sequence[float] | float,
        std: Sequence[float] | float,
        white: float = 1.0,
        bgr: bool = False,
    ) -> None:
        super().__init__()
        self.scaled, self.size, self.white, self.bgr = scaled, size, white, bgr
        self.mode = "bicubic" if bicubic else "bilinear"
        self.register_buffer("mean", torch.tensor(mean).reshape(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std).reshape(-1, 1, 1))

    @classmethod
    def from_transformers(cls, settings: Mapping[str, Any]) -> "Processor":
        stated = settings.get("size", 224)
        side = stated.get("shortest_edge") if isinstance(stated, dict) else stated
        size = _size(stated)
        scaled: int | Size = size
        if settings.get("crop_pct") and side and side < SQUEEZED_FROM:
            scaled = int(side / settings["crop_pct"])
        elif settings.get("do_center_crop", "crop_size" in settings) and "crop_size" in settings:
            scaled, size = side or size, _size(settings["crop_size"])
        normalises = settings.get("do_normalize", "image_mean" in settings)
        rescales = settings.get("do_rescale", True)
        return cls(
            scaled,
            size,
            bicubic=settings.get("resample") == PILLOW_BICUBIC,
            mean=settings.get("image_mean", 0.5) if normalises else 0.0,
            std=settings.get("image_std", 0.5) if normalises else 1.0,
            white=255 * (settings.get("rescale_factor", 1 / 255) if rescales else 1),
            bgr=bool(settings.get("do_flip_channel_order") or settings.get("do_flip_channels")),
        )

    @classmethod
    def from_timm(cls, settings: Mapping[str, Any]) -> "Processor":
        _, height, width = settings["input_size"]
        scaled = int(min(height, width) / settings.get("crop_pct", 1))
        bicubic = settings.get("interpolation") == "bicubic"
        return cls(scaled, (height, width), bicubic, settings["mean"], settings["std"])

    def forward(self, images: Tensor) -> Tensor:
        if (sides := images.shape[2:]) != self.size:
            scaled = self.scaled
            if isinstance(scaled, int):
                scaled = (scaled * sides[0] // min(sides), scaled * sides[1] // min(sides))
            images = nn.functional.interpolate(images, scaled, mode=self.mode, antialias=True)
            top, left = ((now - then) // 2 for now, then in zip(scaled, self.size, strict=True))
            images = images[..., top : top + self.size[0], left : left + self.size[1]].clamp(0, 1)
        images = images.flip(1) if self.bgr else images
        return (images * self.white - self.mean) / self.std


def _size(stated: int | Mapping[str, int]) -> Size:
    if isinstance(stated, int):
        return stated, stated
    side = stated.get("shortest_edge", 0)
    return stated.get("height", side), stated.get("width", side)
