"""Objectives: what the gradient search ascends."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_objectives() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "margin", "dxkit_objectives.margin:Margin", "Head for the oracle's nearest fault."
    )
    yield dxkit.Component(
        "deepxplore",
        "dxkit_objectives.deepxplore:DeepXplore",
        "The paper's: lower one model's score for the seed's class, raise the others'.",
    )
    yield dxkit.Component(
        "dlfuzz", "dxkit_objectives.dlfuzz:DlFuzz", "Raise the runners-up, and chosen neurons."
    )
    yield dxkit.Component(
        "coverage",
        "dxkit_objectives.coverage:CoverageTargets",
        "Head for something that the criteria have not covered.",
    )
