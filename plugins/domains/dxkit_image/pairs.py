"""Draw a seed beside its finding, with each model's answer under both."""

import unicodedata
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

import dxkit

INK, CHANGED = "#1b1b1b", "#c01c28"
GAP, LINE, TEXT_SIZE = 6, 19, 15


def draw_pair(
    finding: dxkit.Finding,
    images: Sequence[Image.Image],
    keys: Sequence[str] = (),
) -> Image.Image:
    """`keys` gives each model a colour, to be shown beside its name."""
    width, height = images[0].size
    size = (2 * width + GAP, height + GAP + LINE * len(finding.answers))
    pair, indent = Image.new("RGB", size, "white"), TEXT_SIZE if keys else 0
    at_fault = {fault.model for fault in finding.faults}
    for side, answers in enumerate((finding.seed_answers, finding.answers)):
        left = side * (width + GAP)
        pair.paste(images[side], (left, 0))
        for line, (model, answer) in enumerate(answers.items()):
            top = height + GAP + line * LINE
            if keys:
                ImageDraw.Draw(pair).rectangle((left, top + 4, left + 10, top + 14), keys[line])
            # The words say it too, for those who cannot tell the colours apart.
            text, colour = (
                (f"now {answer}", CHANGED) if side and model in at_fault else (answer, INK)
            )
            write(pair, (left + indent, top), _fitted(f"{model}: {text}", width - indent), colour)
    return pair


def write(
    image: Image.Image, at: tuple[int, int], text: str, colour: str, size: int = TEXT_SIZE
) -> None:
    ImageDraw.Draw(image).text(at, _drawable(text), fill=colour, font=ImageFont.load_default(size))


def _fitted(text: str, width: int) -> str:
    """Cut in the middle: the end of an answer holds its class number."""
    font, text = ImageFont.load_default(TEXT_SIZE), " ".join(_drawable(text).split())
    head, tail = text[:-6][:width], text[-6:]
    while head and font.getlength(text) > width:
        head = head[:-1]
        text = f"{head}..{tail}"
    return text


def _drawable(text: str) -> str:
    """Pillow's own font has little beyond ASCII, so accents are dropped and the rest marked."""
    bare = (one for one in unicodedata.normalize("NFKD", text) if not unicodedata.combining(one))
    return "".join(bare).encode("ascii", "replace").decode()
