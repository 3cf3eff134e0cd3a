"""How many bits of a 16-bit image are in use."""

import logging

log = logging.getLogger("dxkit.image")

# Cameras and scanners write their 10, 12 or 14 bits into 16 as they are.
WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
# One level of 8 bits, scaled to 16.
PER_LEVEL = 257


def white_of(name: object, brightest: int, scaled_up: bool) -> int:
    """The value that stands for level 255. `scaled_up`: all are multiples of `PER_LEVEL`."""
    white = next(one for one in WHITES if brightest <= one)
    if white in (WHITES[0], WHITES[-1]):
        return white
    if scaled_up:
        return WHITES[-1]
    log.warning(
        "The 16-bit values in %s reach only %s, so they are read as %d-bit data, with %s as white. "
        "If they are merely dark, save them with 8 bits.",
        *(name, f"{brightest:,}", white.bit_length(), f"{white:,}"),
    )
    return white
