"""Every dxkit command imports this file, so keep torch out of it."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_criteria() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "awake", "dxkit_awake.criterion:Awake", "Share of neurons ever above a threshold."
    )
