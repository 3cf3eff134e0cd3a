"""Show components what they will work with, so that they can object in time."""

from collections.abc import Iterable, Mapping

import torch

from dxkit.protocols.case import Case
from dxkit.protocols.criterion import Criterion
from dxkit.protocols.domain import Domain
from dxkit.protocols.oracle import Oracle
from dxkit.protocols.setup import Setup
from dxkit.runner.panel import Panel


def prepare(
    components: Iterable[object],
    oracle: Oracle,
    domain: Domain,
    panel: Panel,
    sample: Case,
    criteria: Mapping[str, Mapping[str, Criterion]],
    generator: torch.Generator,
) -> None:
    probes = panel.probes
    differentiable = frozenset(name for name in probes if probes[name].traits.differentiable)
    setup = Setup(domain, oracle, criteria, sample, differentiable, generator, panel.class_names())
    # The oracle comes first: objectives may already ask it things.
    for component in (oracle, *components):
        if hasattr(component, "prepare"):
            component.prepare(setup)
