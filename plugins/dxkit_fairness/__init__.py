"""Individual fairness on tables."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_oracles() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "fairness",
        "dxkit_fairness.oracle:Fairness",
        "Two rows that differ only in protected columns get different decisions.",
    )


@dxkit.hookimpl
def dxkit_strategies() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "tree", "dxkit_fairness.tree:LocalTree", "For tables and black boxes: follow a local tree."
    )
