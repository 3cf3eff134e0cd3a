"""What JPEG loses, for a batch at once: Pillow would take longer than a small model does."""

import functools
import io
import math

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from dxkit.protocols import Rows
from dxkit_image.mutators.amounts import Amounts

BLOCK = 8
_TO_YCBCR = torch.tensor(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
)


class Jpeg(Amounts):
    """JPEG compression without chroma subsampling, at a quality from min to 100."""

    def __init__(self, min: int = 60) -> None:
        if not 1 <= min <= 99:
            raise ValueError("min is a JPEG quality, from 1 to 99")
        super().__init__({"quality": (min, 100)})

    def apply(self, inputs: Tensor, parameters: Rows) -> Tensor:
        count, channels, height, width = inputs.shape
        planes = functional.pad(
            inputs * 255 - 128, (0, -width % BLOCK, 0, -height % BLOCK), "replicate"
        )
        planes = torch.einsum("oc,nchw->nohw", _TO_YCBCR, planes) if channels == 3 else planes
        blocks = functional.pixel_unshuffle(planes, BLOCK).view(count, channels, BLOCK**2, -1)
        steps = _tables()[parameters["quality"], :channels, :, None]
        # In float64, so that which way a coefficient rounds does not hang on the batch.
        blocks = _cosines().T @ (
            (_cosines() @ blocks.double()).div_(steps).add_(1e-9).round_() * steps
        )
        rows = planes.shape[2] // BLOCK
        planes = functional.pixel_shuffle(
            blocks.float().view(count, channels * BLOCK**2, rows, -1), BLOCK
        )
        planes = (
            torch.einsum("oc,nchw->nohw", _TO_YCBCR.inverse(), planes) if channels == 3 else planes
        )
        return ((planes[:, :, :height, :width] + 128) / 255).clamp_(0, 1)


@functools.cache
def _cosines() -> Tensor:
    """The transform of a flattened block."""
    places = torch.arange(BLOCK, dtype=torch.float64)
    waves = (math.pi / BLOCK * places[:, None] * (places + 0.5)).cos()
    waves /= waves.norm(dim=1, keepdim=True)
    return torch.kron(waves, waves)


@functools.cache
def _tables() -> Tensor:
    """`[quality, channel, coefficient]`, as Pillow's encoder writes them."""
    tables = []
    for quality in range(101):
        Image.new("RGB", (BLOCK, BLOCK)).save(file := io.BytesIO(), "JPEG", quality=quality)
        luma, chroma = Image.open(file).quantization.values()  # type: ignore[attr-defined]
        tables.append([luma, chroma, chroma])
    return torch.tensor(tables, dtype=torch.float64)
