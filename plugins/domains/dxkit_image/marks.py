"""Draw models' answers on an image: boxes, and regions by class."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from dxkit_image.pairs import GAP, INK, LINE, write

# Okabe and Ito's, which stay apart under colour blindness. Class 0 is left clear.
COLOURS = ("#e69f00", "#56b4e9", "#009e73", "#f0e442", "#0072b2", "#d55e00", "#cc79a7")
SIDE, LABEL_SIZE, TINT = 400, 13, 0.55


def marked(image: Image.Image, marks: Mapping[str, Any]) -> Image.Image:
    """A copy for each model, side by side, named if there are several."""
    scale = SIDE / max(image.size)
    size = (round(image.width * scale), round(image.height * scale))
    how = Image.Resampling.NEAREST if scale > 2 else Image.Resampling.LANCZOS
    image, caption = image.convert("RGB").resize(size, how), LINE * (len(marks) > 1)
    sheet = Image.new("RGB", (len(marks) * (size[0] + GAP) - GAP, size[1] + caption), "white")
    for place, (model, own) in enumerate(marks.items()):
        panel = _tinted(image, own["regions"]) if "regions" in own else image.copy()
        for box in own.get("boxes", ()):
            _draw_box(panel, box)
        sheet.paste(panel, (place * (size[0] + GAP), 0))
        if caption:
            write(sheet, (place * (size[0] + GAP), size[1]), model, INK)
    return sheet


def _tinted(image: Image.Image, regions: str) -> Image.Image:
    with Image.open(io.BytesIO(base64.b64decode(regions)), formats=["PNG"]) as stored:
        classes = np.asarray(stored.convert("L").resize(image.size, Image.Resampling.NEAREST))
    colours = np.array(list(map(ImageColor.getrgb, COLOURS)))[(classes - 1) % len(COLOURS)]
    share = TINT * (classes > 0)[..., None]
    return Image.fromarray((share * colours + (1 - share) * np.asarray(image)).astype(np.uint8))


def _draw_box(panel: Image.Image, box: list[Any]) -> None:
    *sides, text = box
    left, top, right, bottom = np.clip(sides, 0, 1) * np.tile(np.subtract(panel.size, 1), 2)
    colour = COLOURS[sum(text.rpartition(" ")[0].encode()) % len(COLOURS)]
    draw = ImageDraw.Draw(panel)
    draw.rectangle((left, top, max(left, right), max(top, bottom)), outline=colour, width=2)
    width = draw.textlength(text.encode("ascii", "replace").decode(), font_size=LABEL_SIZE) + 4
    left = max(min(left, panel.width - width), 0)
    draw.rectangle((left, top, left + width, top + LABEL_SIZE + 2), colour)
    write(
        panel, (int(left) + 2, int(top)), text, "white" if colour == "#0072b2" else INK, LABEL_SIZE
    )
