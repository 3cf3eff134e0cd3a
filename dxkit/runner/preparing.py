"""Show components what they will work with, so that they can object in time."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from dxkit.model.probe import Probe
from dxkit.protocols.case import Case
from dxkit.protocols.criterion import Criterion
from dxkit.protocols.domain import Domain
from dxkit.protocols.interface import own_members
from dxkit.protocols.outputs import Output
from dxkit.protocols.setup import Setup
from dxkit.runner.models import ModelSet
from dxkit.runner.seeds import Seeds


def prepare(components: Iterable[Any], setup: Setup, model_set: ModelSet) -> None:
    # The oracle comes first: the others may already ask it things.
    for component in (setup.oracle, *setup.mutators.values(), *components):
        component.prepare(setup)
    model_set.accompany(setup.oracle, setup.sample.seeds)


def add_criterion(spec: str, criterion: Criterion, model_set: ModelSet, seeds: Seeds) -> None:
    """One that has `prepare` is copied for each model, and is shown that model alone."""
    prepared = dict.fromkeys(model_set.probes, criterion)
    if "prepare" in own_members(Criterion, criterion):
        with model_set.uncounted():
            seen = seeds.observe(model_set, seeds.first)
        sample = seeds.case(seeds.first, seen.inputs, seen.outputs)
        setup = setup_of(None, seeds.domain, model_set, sample)
        for name, model in setup.models.items():
            own = replace(sample, outputs={name: sample.outputs[name]})
            prepared[name] = copy.deepcopy(criterion)
            prepared[name].prepare(replace(setup, models={name: model}, sample=own))
    model_set.read_for(spec, prepared)


def setup_of(
    oracle: Any,
    domain: Domain,
    model_set: ModelSet,
    sample: Case,
    referees: Mapping[str, Sequence[Output]] | None = None,
) -> Setup:
    """With no criteria or mutators."""
    probes = model_set.probes
    away = any(one.runtime.device.type != "cpu" for one in probes.values())
    places = [one.runtime.device for one in probes.values() if away and one.differentiable]
    cheapest = min(probe.cost for probe in probes.values())
    return Setup(
        costs={name: probe.cost / cheapest for name, probe in probes.items()},
        device=places[0] if places else torch.device("cpu"),
        domain=domain,
        oracle=oracle,
        criteria={},
        sample=sample,
        generator=torch.Generator(),
        class_names=model_set.class_names(),
        models={name: probe.model for name, probe in model_set.probes.items()},
        layouts={name: one.layout for name, one in probes.items()} | dict(referees or {}),
        black_boxes=_Flaws(probes),
    )


class _Flaws(Mapping[str, str]):
    """Why each black box is one. Gradients are tested only once a component asks."""

    def __init__(self, probes: Mapping[str, Probe]) -> None:
        self._probes = probes

    def __getitem__(self, name: str) -> str:
        if (flaw := self._probes[name].flaw) is None:
            raise KeyError(name)
        return flaw

    def __iter__(self) -> Iterator[str]:
        return (name for name, one in self._probes.items() if not one.differentiable)

    def __len__(self) -> int:
        return sum(1 for _ in self)
