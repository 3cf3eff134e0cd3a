"""`dxkit bench`."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_commands() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "bench", "dxkit_bench.command:bench", "Compare strategies and criteria at equal time."
    )
