"""Show components what they will work with, so that they can object in time."""

from collections.abc import Iterable, Mapping
from typing import Any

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
    setup = setup_of(oracle, domain, panel, sample, criteria, generator)
    # The oracle comes first: objectives may already ask it things.
    for component in (oracle, *components):
        if hasattr(component, "prepare"):
            component.prepare(setup)


def setup_of(
    oracle: Any,
    domain: Domain,
    panel: Panel,
    sample: Case,
    criteria: Mapping[str, Mapping[str, Criterion]],
    generator: torch.Generator,
) -> Setup:
    traits = {name: probe.traits for name, probe in panel.probes.items()}
    differentiable = frozenset(name for name in traits if traits[name].differentiable)
    kinds = {name: one.kind for name, one in traits.items()}
    names = panel.class_names()
    return Setup(domain, oracle, criteria, sample, differentiable, generator, names, kinds)
