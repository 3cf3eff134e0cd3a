"""Show components what they will work with, so that they can object in time."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from dxkit.protocols.case import Case
from dxkit.protocols.domain import Domain
from dxkit.protocols.setup import OutputKind, Setup
from dxkit.runner.panel import Panel


def prepare(components: Iterable[object], setup: Setup, panel: Panel) -> None:
    # The oracle comes first: the others may already ask it things.
    for component in (setup.oracle, *setup.mutators.values(), *components):
        if hasattr(component, "prepare"):
            component.prepare(setup)
    panel.accompany(setup.oracle, setup.sample.seeds)


def setup_of(
    oracle: Any,
    domain: Domain,
    panel: Panel,
    sample: Case,
    other_kinds: Mapping[str, OutputKind] | None = None,
) -> Setup:
    """With no criteria or mutators."""
    traits = {name: probe.traits for name, probe in panel.probes.items()}
    places = [one.device for one in traits.values() if one.differentiable]
    return Setup(
        device=places[0] if places else torch.device("cpu"),
        domain=domain,
        oracle=oracle,
        criteria={},
        sample=sample,
        differentiable=frozenset(name for name in traits if traits[name].differentiable),
        generator=torch.Generator(),
        class_names=panel.class_names(),
        kinds={name: one.kind for name, one in traits.items()} | dict(other_kinds or {}),
        models={name: probe.model for name, probe in panel.probes.items()},
    )
