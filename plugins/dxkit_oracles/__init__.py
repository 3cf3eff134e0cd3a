"""Oracles: what counts as a fault."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_oracles() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "label", "dxkit_oracles.label:Label", "Two classifiers name different classes."
    )
    yield dxkit.Component("none", "dxkit_oracles.none:NoFault", "Nothing is a fault.")
