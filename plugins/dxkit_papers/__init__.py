"""`dxkit papers`: the experiments of DeepXplore and MaXplore, done again."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_commands() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "papers", "dxkit_papers.command:papers", "Rerun the experiments of DeepXplore and MaXplore."
    )
