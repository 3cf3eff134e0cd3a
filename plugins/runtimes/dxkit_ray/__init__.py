"""Run a search's workers on Ray."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_executors() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "ray", "dxkit_ray.executor:Ray", "Processes on this machine, or on a Ray cluster."
    )
