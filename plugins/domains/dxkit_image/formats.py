"""Which image files can be read, and why another cannot."""

from pathlib import PurePath

import PIL
from PIL import Image

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
# HEIC cannot be read, and is here so that such photos are named and counted.
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".avif", ".heic"),
)
# Pillow would take some raw files for TIFF, and give their thumbnails.
UNREAD = {
    suffix: kind
    for kind, suffixes in {
        "HEIC": ".heif .hif",
        "JPEG XL": ".jxl",
        "JPEG 2000": ".jp2 .j2k",
        "DICOM": ".dcm",
        "OpenEXR": ".exr",
        "Photoshop": ".psd",
        "Targa": ".tga",
        "camera raw": ".arw .cr2 .cr3 .dng .nef .orf .pef .raf .rw2",
    }.items()
    for suffix in suffixes.split()
}
# Where a file says what it is, whatever its name.
_MARKS = {
    "HEIC": (4, tuple(b"ftyp" + brand for brand in (b"heic", b"heix", b"hevc", b"mif1", b"msf1"))),
    "JPEG XL": (0, (b"\xff\x0a", b"\0\0\0\x0cJXL ")),
    "JPEG 2000": (0, (b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")),
    "DICOM": (128, (b"DICM",)),
}
START_BYTES = 132
_CONVERT = "Convert it to PNG or JPEG"


def readable_formats() -> list[str]:
    return [one for one in FORMATS if one in Image.registered_extensions().values()]


def unread_kind(name: str) -> str | None:
    return UNREAD.get(PurePath(name).suffix.lower())


def not_read(kind: str) -> str:
    return f"it is a {kind} file, which dxkit does not read. {_CONVERT}"


def why_unknown(start: bytes) -> str | None:
    """The cause and the cure, from the first bytes of a file that Pillow does not know."""
    if start[4:8] == b"ftyp" and b"avif" in start[8:32]:
        old = "AVIF" not in readable_formats()
        return f"Pillow {PIL.__version__} has no AVIF. Upgrade it to 11.3" if old else None
    for kind, (offset, marks) in _MARKS.items():
        if start.startswith(marks, offset):
            return not_read(kind)
    if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return (
            "it is a TIFF of a kind that dxkit does not read, as with floats or more than four "
            f"channels, or else it is damaged. {_CONVERT}"
        )
    if start.startswith(b"version https://git-lfs"):
        return "it only points to a file in Git LFS. Run `git lfs pull`"
    return None
