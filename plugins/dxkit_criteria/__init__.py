"""Coverage criteria."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_criteria() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "nc", "dxkit_criteria.neuron:NeuronCoverage", "Share of neurons ever above a threshold."
    )
