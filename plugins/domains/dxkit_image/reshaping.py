"""The image domain's `size` and `channels` options."""

import re
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from dxkit_image.limits import check_picture_size
from dxkit_image.picture import Picture


@dataclass(frozen=True)
class Reshaping:
    """`size` is height and width. `None` keeps what an image has."""

    size: tuple[int, int] | None = None
    channels: int | None = None

    def __call__(self, picture: Picture) -> Picture:
        channels, height, width = picture.pixels.shape
        wanted = (self.channels or channels, *(self.size or (height, width)))
        if wanted == picture.pixels.shape:
            return picture
        image = picture.to_pil().convert("L" if wanted[0] == 1 else "RGB")
        image = ImageOps.fit(image, (wanted[2], wanted[1]), Image.Resampling.BILINEAR)
        grew = picture.form.layout == "hw" and wanted[0] == 3
        return Picture(
            pixels_of(image), picture.form._replace(layout="hwc") if grew else picture.form
        )


def pixels_of(image: Image.Image) -> np.ndarray:
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def parse_size(size: int | str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d*)(?:[xX×]([1-9]\d*))?", str(size))):
        raise ValueError(f"size must be a side such as 224, or HEIGHTxWIDTH, not {size}")
    height, width = int(match[1]), int(match[2] or match[1])
    check_picture_size(f"size={size}", height, width)
    return height, width
