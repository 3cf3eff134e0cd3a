"""The array domain and its constraint."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import dxkit
from dxkit import tools

if TYPE_CHECKING:
    from dxkit_array.domain import Arrays
else:
    __getattr__ = tools.imported_on_use(__name__, {".domain": ["Arrays"]})

__all__ = ["Arrays"]


@dxkit.hookimpl
def dxkit_domains() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "array", "dxkit_array.domain:Arrays", "Signals, sequences and volumes, in their own dtype."
    )


@dxkit.hookimpl
def dxkit_constraints() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "bounded",
        "dxkit_array.bounded:Bounded",
        "Change an array's values a little, or a few.",
    )
