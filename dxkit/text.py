"""Read a text file, however it was saved."""

import codecs
import functools
import gzip
import io
import itertools
import logging
import re
import zlib
from os import PathLike
from pathlib import Path

import chardet

from dxkit.errors import InputError
from dxkit.paths import as_path

log = logging.getLogger("dxkit")

GZIP_MAGIC = b"\x1f\x8b"
_KNOWN = "UTF-8, Windows-1252, or marked UTF-16 or UTF-32"
_READ = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
# These are refused: on a few words, the detector often takes one of them for another.
_REFUSED = ("cp1251", "koi8-r", "cp866", "cp932", "gb18030", "cp949", "cp950")
# So are these. They share most letters with Windows-1252, so they must beat it by a margin.
_LATIN, _MARGIN = ("cp1250", "cp1254", "cp1257"), 0.02
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_CELLS_SAMPLED = 2000


def read_text(path: str | PathLike[str], *, limit: int = 2**20, encoding: str | None = None) -> str:
    """Text in UTF-8, in UTF-16 or UTF-32 with a byte-order mark, or in Windows-1252.

    Any other needs `encoding`. The file may be gzipped; `limit` is in bytes, once unpacked.
    """
    path = as_path(path)
    try:
        with path.open("rb") as file:
            zipped = file.peek(2).startswith(GZIP_MAGIC)
            too_large = not zipped and path.stat().st_size > limit
            data = (
                b""
                if too_large
                else (gzip.GzipFile(fileobj=file) if zipped else file).read(limit + 1)
            )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut short. Copy or download it again.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    if too_large or len(data) > limit:
        raise InputError(
            f"{path} is past the limit of {limit / 2**20:,.0f} MiB{', unpacked' * zipped}. "
            "Name a smaller file."
        )
    try:
        text = data.decode(encoding) if encoding else _decoded(path, data)
    except (UnicodeError, LookupError):
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"{path} is not {encoding or _KNOWN} text. Save it as text, in UTF-8; or, for seeds, "
            "name its code page, as in --domain text:encoding=cp1251 or tabular:encoding=cp932."
        )
    return text.removeprefix("\ufeff")


def _decoded(path: Path, data: bytes) -> str:
    # UTF-8 and the non-Latin scripts have two bytes past ASCII in a row.
    encoding = chardet.detect(
        data if data.startswith(_WIDE_MARKS) else _cells_with(rb"[\x80-\xff]{2}", data),
        include_encodings=_READ + _REFUSED,
        empty_input_encoding="cp1252",
        compat_names=False,
    )["encoding"]
    if encoding not in (*_READ, None):
        raise UnicodeError
    text = data.decode(encoding or "utf-8")
    if encoding == "cp1252" and not text.isascii() and "\0" not in text:
        if not _is_western(_cells_with(rb"[\x80-\xff]", data)):
            raise UnicodeError
        _warn_once(path.absolute())
    return text


def _is_western(sample: bytes) -> bool:
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=("cp1252", *_LATIN), compat_names=False
    )
    scores = {one["encoding"]: one["confidence"] for one in guesses}
    return all(
        scores.get(other, 0) <= scores.get("cp1252", 0) + _MARGIN
        or sample.decode(other, "replace") == sample.decode("cp1252")
        for other in _LATIN
    )


def _cells_with(pattern: bytes, data: bytes) -> bytes:
    """Given a whole table, the detector would go by its numbers and its English."""
    lines = () if data.isascii() else (line for line in io.BytesIO(data) if not line.isascii())
    cells = (cell[0] for line in lines for cell in re.finditer(rb"[^\r\n\t,;]+", line))
    telling = (cell + b"\n" for cell in cells if re.search(pattern, cell))
    return b"".join(itertools.islice(telling, _CELLS_SAMPLED))


@functools.cache
def _warn_once(path: Path) -> None:
    log.warning(
        "%s is not UTF-8, and is read as Windows-1252 (Western European). If it is in another "
        "encoding, save it as UTF-8.",
        path.name,
    )
