"""How large an input may be. Headers are checked against these before anything is unpacked."""

from pathlib import Path

import dxkit

MAX_PIXELS = 64_000_000
MAX_ARRAY_BYTES = 4 * 2**30
MAX_MEMBER_BYTES = 512 * 2**20


def check_array_size(path: Path, size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        raise dxkit.InputError(
            f"{path} unpacks to {size / 2**30:,.1f} GiB, past the limit of "
            f"{MAX_ARRAY_BYTES // 2**30} GiB. Save it as .npy, which is read piece by piece, or "
            "use fewer inputs."
        )


def check_picture_size(name: object, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise dxkit.InputError(
            f"{name} is {height:,}×{width:,} pixels, past the limit of {MAX_PIXELS:,} pixels. "
            "Scale it down."
        )
