"""Read a text file, however it was saved."""

import gzip
import zlib
from os import PathLike
from pathlib import Path

from charset_normalizer import from_bytes

from dxkit.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
# One byte stands for different letters in each of these, and a short text cannot tell which was
# meant. They are tried in this order, the commonest first.
_COMMON = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def read_text(path: str | PathLike[str], *, limit: int = 2**20, encoding: str | None = None) -> str:
    """Text in any common encoding, gzipped or not. `limit` is in bytes, once unpacked."""
    path = Path(path).expanduser()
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
        text = data.decode(encoding or _encoding_of(data))
    except (UnicodeError, LookupError):
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not {encoding or 'plain'} text. Save it as text, in UTF-8.")
    return text.removeprefix("\ufeff")


def _encoding_of(data: bytes) -> str:
    guess = from_bytes(data, cp_isolation=_COMMON).best() or from_bytes(data).best()
    return guess.encoding if guess else "utf_8"
