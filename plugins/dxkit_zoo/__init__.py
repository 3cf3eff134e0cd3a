"""Ready-made models, and the digits to try them on."""

from collections.abc import Iterator
from pathlib import Path

import dxkit

DATA = Path(__file__).parent / "data"
DIGITS = DATA / "digits.npz"
"""The first 2,000 MNIST test digits: the arrays `digits` and `labels`. See `data/NOTICE`."""


@dxkit.hookimpl
def dxkit_loaders() -> Iterator[dxkit.Component]:
    yield dxkit.Component("zoo:", "dxkit_zoo.loader:load", "zoo:lenet1, zoo:lenet4, zoo:lenet5.")
