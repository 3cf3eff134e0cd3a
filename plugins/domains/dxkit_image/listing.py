"""Find the image files in a folder or a .zip archive."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import dxkit
from dxkit_image.formats import SUFFIXES, unread_kind
from dxkit_image.limits import MAX_MEMBER_BYTES

_ENCRYPTED = 1


def is_listable(source: Path) -> bool:
    named = source.suffix.lower() in (*SUFFIXES, ".zip") or unread_kind(source.name) is not None
    return source.is_dir() or named


class Listing:
    """Subfolders too, but nothing hidden: systems and notebooks leave copies there."""

    def __init__(self, source: Path) -> None:
        self._source, self._archive = source, None
        if source.is_file() and source.suffix.lower() == ".zip":
            try:
                self._archive = _opened(source)
            except zipfile.BadZipFile as error:
                raise dxkit.InputError(
                    f"{source} is damaged or cut short. Copy or download it again."
                ) from error
        self._root = source if source.is_dir() or self._archive else source.parent
        self._absolute = self._root.absolute()
        members = self._archive.infolist() if self._archive else ()
        self._members = {_tidied(one.filename): one for one in members if not one.is_dir()}
        self.passed_over: list[str] = []

    def __iter__(self) -> Iterator[str]:
        """Images of kinds that are not read are left in `passed_over`, unless there is no other."""
        unread, found = [], False
        for name in self._members if self._archive else self._walk():
            if any(map(_is_hidden, name.split("/"))):
                continue
            if name.lower().endswith(SUFFIXES):
                found = True
                yield name
            elif unread_kind(name):
                unread.append(name)
        if found:
            self.passed_over = sorted(unread)
        else:
            yield from unread

    def shown(self, name: str) -> Path:
        return self._root / name

    def open(self, name: str) -> IO[bytes]:
        if self._archive is None:
            return (self._absolute / name).open("rb")
        if (member := self._members[name]).file_size > MAX_MEMBER_BYTES:
            raise dxkit.InputError(
                f"{self.shown(name)} unpacks past the limit of {MAX_MEMBER_BYTES // 2**20} MiB. "
                "Scale it down."
            )
        if member.flag_bits & _ENCRYPTED:
            raise dxkit.InputError(
                f"{self._source} needs a password. Unpack it, and name the folder."
            )
        try:
            return io.BytesIO(self._archive.read(member))
        except NotImplementedError as error:
            raise dxkit.InputError(
                f"{self._source} is compressed by a method that Python cannot unpack, such as "
                "Deflate64. Unpack it, and name the folder."
            ) from error
        except (zipfile.BadZipFile, zlib.error) as error:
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


def _opened(source: Path) -> zipfile.ZipFile:
    """macOS and `zip` write names in UTF-8 without saying so."""
    try:
        return zipfile.ZipFile(source, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(source)


def _tidied(member: str) -> str:
    """The name that it would be unpacked under."""
    parts = member.replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def _raise(error: OSError) -> None:
    raise error
