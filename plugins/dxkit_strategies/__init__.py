"""Strategies, and the presets that combine components."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_strategies() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "gradient", "dxkit:GradientAscent", "Gradient ascent on the objectives, in batches."
    )


@dxkit.hookimpl
def dxkit_presets() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "default", "dxkit_strategies.presets:default", "What a run uses unless told otherwise."
    )
    yield dxkit.Component(
        "deepxplore", "dxkit_strategies.presets:deepxplore", "The algorithm of the 2017 paper."
    )
