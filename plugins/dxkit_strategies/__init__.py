"""Strategies, and the presets that combine components."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_strategies() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "gradient", "dxkit.tools:GradientAscent", "Gradient ascent on the objectives, in batches."
    )


@dxkit.hookimpl
def dxkit_presets() -> Iterator[dxkit.Component]:
    for name, target, summary in (
        ("default", "presets:default", "What a run uses unless told otherwise."),
        ("alone", "presets:alone", "What one model with --keep-coverage uses instead."),
        ("deepxplore", "presets:deepxplore", "The algorithm of the 2017 paper."),
        ("one-maxplore", "maxplore:one", "Push one element past its training maximum."),
        ("topk-maxplore", "maxplore:topk", "Push a layer's k largest elements."),
        ("multi-topk-maxplore", "maxplore:multi_topk", "DeepXplore, with that as its second term."),
    ):
        yield dxkit.Component(name, f"dxkit_strategies.{target}", summary)
