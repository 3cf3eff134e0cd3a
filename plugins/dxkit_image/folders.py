"""Images that came as files."""

import copy
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import dxkit
from dxkit_image.limits import MAX_PIXELS, check_picture_size
from dxkit_image.picture import Form, Picture
from dxkit_image.reshaping import Reshaping, pixels_of

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp")
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP")
GREY_MODES = ("1", "L", "LA")


def image_files(source: Path) -> Iterator[Path]:
    """Subfolders too, but nothing hidden: systems and notebooks leave copies there."""
    if not source.is_dir():
        yield from [source] if source.suffix.lower() in SUFFIXES else []
        return
    seen = {source.resolve()}
    for folder, folders, files in os.walk(source, onerror=_raise, followlinks=True):
        shown = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        # A link may lead back to a folder above it.
        folders[:] = [name for name in shown if Path(folder, name).resolve() not in seen]
        seen.update(Path(folder, name).resolve() for name in folders)
        for name in files:
            if not name.startswith(".") and name.lower().endswith(SUFFIXES):
                yield Path(folder, name)


class FileImages(Sequence[Picture]):
    """In the order of their paths. Every file is checked now, and read again when it is needed."""

    def __init__(self, source: Path, reshape: Reshaping) -> None:
        root = source if source.is_dir() else source.parent
        self.names = sorted(file.relative_to(root).as_posix() for file in image_files(source))
        if not self.names:
            raise dxkit.InputError(
                f"{source} holds no images. Put PNG or JPEG files in it, or name another place."
            )
        self._root = root.absolute()
        channels, self.looks_grey, first = 1, True, None
        deepest = 0
        for name in self.names:
            pixels = _read(root / name)
            first = first or pixels.shape[1:]
            if pixels.shape[1:] != first and reshape.size is None:
                raise dxkit.InputError(
                    f"{root / name} is {pixels.shape[1]}×{pixels.shape[2]} pixels, and "
                    f"{self.names[0]} is {first[0]}×{first[1]}. Bring them to one size, as with "
                    "--domain image:size=224."
                )
            channels, deepest = max(channels, len(pixels)), max(deepest, int(pixels.max()))
            self.looks_grey = self.looks_grey and bool((pixels == pixels[0]).all())
        self.channels = reshape.channels or channels
        self._reshape = reshape
        # As with arrays: 16-bit files that never pass 255 hold 8-bit levels.
        self._per_level = 257 if deepest > 255 else 1

    def with_channels(self, channels: int) -> "FileImages":
        other = copy.copy(self)
        other.channels = channels
        return other

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> Any:
        form = Form("uint8", "hw" if self.channels == 1 else "hwc", 255)
        pixels = _read(self._root / self.names[index])
        if pixels.dtype != np.uint8:
            pixels = np.rint(pixels / self._per_level).clip(0, 255).astype(np.uint8)
        return replace(self._reshape, channels=self.channels)(Picture(pixels, form))


def _read(path: Path) -> np.ndarray:
    """As a viewer would show it: upright, and on white."""
    with _explained(path), Image.open(path, formats=FORMATS) as file:
        check_picture_size(path, file.height, file.width)
        image = ImageOps.exif_transpose(file)
        if image.mode.startswith("I"):
            return pixels_of(image)
        if image.mode == "F":
            raise dxkit.InputError(f"{path} holds floats. Save it with 8 or 16 bits, or as .npy.")
        mode = "L" if image.mode in GREY_MODES else "RGB"
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return pixels_of(image.convert(mode))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # Pillow warns of odd metadata, and of sizes that our own limit refuses.
            warnings.simplefilter("ignore")
            yield
    except Image.DecompressionBombError as error:
        raise dxkit.InputError(
            f"{path} is past the limit of {MAX_PIXELS:,} pixels. Scale it down."
        ) from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, cut short, or not an image"
        raise dxkit.InputError(f"{path} cannot be read: {cause}. Replace or remove it.") from error


def _raise(error: OSError) -> None:
    raise error
