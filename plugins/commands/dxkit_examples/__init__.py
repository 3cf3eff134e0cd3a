"""Examples that run: `dxkit demo`, and the papers' experiments."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_commands() -> Iterator[dxkit.Component]:
    for name, summary in (
        ("demo", "Try one of five domains, or fairness; digits need no data."),
        ("papers", "Rerun the experiments of DeepXplore and MaXplore."),
    ):
        yield dxkit.Component(name, f"dxkit_examples.{name}.command:{name}", summary)
