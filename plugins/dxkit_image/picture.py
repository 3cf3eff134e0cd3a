"""The image domain's record, and its stored form."""

import math
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from dxkit_image.limits import MAX_PIXELS

LAYOUTS = ("hw", "hwc", "chw")


class Form(NamedTuple):
    """How the seeds came, so that findings can go back the same way. `white` is level 255."""

    dtype: str
    layout: str
    white: int


@dataclass(frozen=True, eq=False)
class Picture:
    """`pixels` is uint8 `[channels, height, width]`. `np.asarray` gives it in the seeds' form."""

    pixels: np.ndarray
    form: Form

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        array = self.pixels if self.form.white == 255 else self.pixels / 255 * self.form.white
        if np.dtype(self.form.dtype).kind != "f":
            array = np.rint(array)
        if self.form.layout != "chw":
            array = array[0] if self.form.layout == "hw" else array.transpose(1, 2, 0)
        return np.ascontiguousarray(array.astype(self.form.dtype), dtype)

    def to_pil(self) -> Image.Image:
        grey = len(self.pixels) == 1
        return Image.fromarray(self.pixels[0] if grey else self.pixels.transpose(1, 2, 0))

    def to_bytes(self) -> bytes:
        """A line of text, then the pixels, deflated."""
        header = " ".join(map(str, (*self.form, *self.pixels.shape)))
        # A small window and table: setting up the default ones takes longer than packing a digit.
        packer = zlib.compressobj(level=1, wbits=12, memLevel=4)
        return f"{header}\n".encode() + packer.compress(self.pixels.tobytes()) + packer.flush()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Picture":
        header, _, body = stored.partition(b"\n")
        dtype, layout, white, *sides = header.decode().split()
        shape = tuple(map(int, sides))
        try:
            plausible = np.dtype(dtype).kind in "iuf" and 0 < math.prod(shape) <= 3 * MAX_PIXELS
            if not (plausible and layout in LAYOUTS and len(shape) == 3):
                raise ValueError("an image's header is wrong")
            data = zlib.decompressobj().decompress(body, math.prod(shape))
        except (TypeError, zlib.error) as error:
            raise ValueError(str(error)) from error
        return cls(np.frombuffer(data, np.uint8).reshape(shape), Form(dtype, layout, int(white)))
