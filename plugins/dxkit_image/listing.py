"""Find the image files in a folder or a .zip archive."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import dxkit
from dxkit_image.limits import MAX_MEMBER_BYTES

# HEIC cannot be read, and is here so that such photos are named and counted.
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".avif", ".heic"),
)


def is_listable(source: Path) -> bool:
    return source.is_dir() or source.suffix.lower() in (*SUFFIXES, ".zip")


class Listing:
    """Subfolders too, but nothing hidden: systems and notebooks leave copies there."""

    def __init__(self, source: Path) -> None:
        self._source, self._archive = source, None
        if source.is_file() and source.suffix.lower() == ".zip":
            try:
                self._archive = zipfile.ZipFile(source)
            except zipfile.BadZipFile as error:
                raise dxkit.InputError(
                    f"{source} is damaged or cut short. Copy or download it again."
                ) from error
        self._root = source if source.is_dir() or self._archive else source.parent
        self._absolute = self._root.absolute()

    def __iter__(self) -> Iterator[str]:
        for name in self._archive.namelist() if self._archive else self._walk():
            if name.lower().endswith(SUFFIXES) and not any(map(_is_hidden, name.split("/"))):
                yield name

    def shown(self, name: str) -> Path:
        return self._root / name

    def open(self, name: str) -> IO[bytes]:
        if self._archive is None:
            return (self._absolute / name).open("rb")
        if self._archive.getinfo(name).file_size > MAX_MEMBER_BYTES:
            raise dxkit.InputError(
                f"{self.shown(name)} unpacks past the limit of {MAX_MEMBER_BYTES // 2**20} MiB. "
                "Scale it down."
            )
        try:
            return io.BytesIO(self._archive.read(name))
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise OSError from error

    def _walk(self) -> Iterator[str]:
        if not self._source.is_dir():
            yield self._source.name
            return
        seen = {self._source.resolve()}
        for folder, folders, files in os.walk(self._source, onerror=_raise, followlinks=True):
            shown = sorted(name for name in folders if not _is_hidden(name))
            # A link may lead back to a folder above it.
            folders[:] = [name for name in shown if Path(folder, name).resolve() not in seen]
            seen.update(Path(folder, name).resolve() for name in folders)
            yield from (Path(folder, name).relative_to(self._source).as_posix() for name in files)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def _raise(error: OSError) -> None:
    raise error
