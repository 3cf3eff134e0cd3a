"""Draw steering angles on a frame."""

import cmath
import itertools
import math
from collections.abc import Sequence

from PIL import Image, ImageDraw

# Okabe and Ito's, which stay apart under colour blindness.
COLOURS = ("#e69f00", "#56b4e9", "#009e73", "#f0e442", "#cc79a7", "#d55e00", "#0072b2")
# Pillow draws without smoothing, so the arrows are drawn larger and scaled down.
FINENESS = 4
# An arrow of length 1 that points along the real axis.
_HALF = (0.012j, 0.86 + 0.012j, 0.86 + 0.05j)
_ARROW = (*_HALF, 1, *(point.conjugate() for point in reversed(_HALF)))


def colours_for(count: int) -> list[str]:
    return list(itertools.islice(itertools.cycle(COLOURS), count))


def with_arrows(frame: Image.Image, angles: Sequence[float]) -> Image.Image:
    """From the bottom centre. Each is shorter than the last, so that none hides another."""
    layer = Image.new("RGBA", (frame.width * FINENESS, frame.height * FINENESS))
    foot = complex(layer.width / 2, layer.height)
    for place, (angle, colour) in enumerate(zip(angles, colours_for(len(angles)), strict=True)):
        length = layer.height * (0.75 - 0.3 * place / len(angles))
        # Down is positive in a picture, so turning left is turning clockwise.
        heading = cmath.rect(length, -math.pi / 2 - float(angle))
        points = [(one.real, one.imag) for one in (foot + heading * point for point in _ARROW)]
        ImageDraw.Draw(layer).polygon(points, colour, "black", width=FINENESS // 2)
    arrows = layer.resize(frame.size, Image.Resampling.LANCZOS)
    return Image.alpha_composite(frame.convert("RGBA"), arrows).convert("RGB")
