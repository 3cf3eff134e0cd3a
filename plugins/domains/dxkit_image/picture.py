"""The image domain's record, and its stored form."""

import functools
import math
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from dxkit_image.limits import MAX_PIXELS

LAYOUTS = ("hw", "hwc", "chw")
# Packing so few bytes takes longer than a small model does.
MOST_PLAIN = 4096
LEAST_SIDE, MOST_SIDE = 112, 640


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

    def enlarged(self, least: int = LEAST_SIDE) -> Image.Image:
        """In RGB, `least` wide or more, each pixel a square. Large images are scaled down."""
        image = self.to_pil()
        factor = -(-least // image.width)
        size = (image.width * factor, image.height * factor)
        image = image.convert("RGB").resize(size, Image.Resampling.NEAREST)
        image.thumbnail((MOST_SIDE, MOST_SIDE))
        return image

    def to_bytes(self) -> bytes:
        """A line of text, then the pixels: deflated, unless they are few."""
        data = self.pixels.tobytes()
        return _header(self.form, self.pixels.shape) + (
            data if len(data) <= MOST_PLAIN else zlib.compress(data, 1)
        )

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Picture":
        header, _, data = stored.partition(b"\n")
        form, shape, size = _parsed(header)
        try:
            data = data if size <= MOST_PLAIN else zlib.decompressobj().decompress(data, size)
        except zlib.error as error:
            raise ValueError(str(error)) from error
        return cls(np.frombuffer(data, np.uint8).reshape(shape), form)


@functools.lru_cache(maxsize=16)
def _header(form: Form, shape: tuple[int, ...]) -> bytes:
    return f"{' '.join(map(str, (*form, *shape)))}\n".encode()


@functools.lru_cache(maxsize=16)
def _parsed(header: bytes) -> tuple[Form, tuple[int, ...], int]:
    dtype, layout, white, *sides = header.decode().split()
    shape = tuple(map(int, sides))
    try:
        plausible = np.dtype(dtype).kind in "iuf" and 0 < math.prod(shape) <= 3 * MAX_PIXELS
    except TypeError:
        plausible = False
    if not (plausible and layout in LAYOUTS and len(shape) == 3):
        raise ValueError("an image's header is wrong")
    return Form(dtype, layout, int(white)), shape, math.prod(shape)
