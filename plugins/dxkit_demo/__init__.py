"""`dxkit demo`."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_commands() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "demo",
        "dxkit_demo.command:demo",
        "Try one of five domains, or fairness; digits need no data.",
    )
