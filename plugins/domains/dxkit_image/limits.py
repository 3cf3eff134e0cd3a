"""How large an input may be. Headers are checked against these before anything is unpacked."""

import dxkit

MAX_PIXELS = 64_000_000
MAX_MEMBER_BYTES = 512 * 2**20


def check_picture_size(name: object, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise dxkit.InputError(
            f"{name} is {height:,}×{width:,} pixels, past the limit of {MAX_PIXELS:,} pixels. "
            "Scale it down."
        )
