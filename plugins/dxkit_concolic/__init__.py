"""Concolic search."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_strategies() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "concolic",
        "dxkit_concolic.strategy:Concolic",
        "Switch on unreached ReLU neurons by linear programming.",
    )
