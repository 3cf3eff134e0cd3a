"""`dxkit.examine`: models and seeds, loaded and tried, for tools that are built on dxkit."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from dxkit.api.components import make
from dxkit.api.labels import with_labels
from dxkit.api.loading import infer_domain, load_seeds
from dxkit.api.models import load_models
from dxkit.api.settings import tidy
from dxkit.errors import InputError
from dxkit.model.model import Model
from dxkit.model.probe import Probe, Reading
from dxkit.protocols.activations import Activations, Layer
from dxkit.protocols.case import Case
from dxkit.protocols.setup import OutputKind
from dxkit.registry import Registry
from dxkit.runner.panel import Panel
from dxkit.runner.preparing import setup_of
from dxkit.runner.seeds import Seeds, batches


class Examined:
    """What dxkit sees in one model.

    `gradient` is `right`, `wrong`, `zero` or `none`. `unread` names layers that cannot be read.
    """

    def __init__(self, probe: Probe) -> None:
        self._probe, traits = probe, probe.traits
        self.model: Model = probe.model
        self.layers: Sequence[Layer] = probe.layers
        self.unread: Sequence[str] = probe.unread
        self.kind: OutputKind = traits.kind
        self.precision: str = traits.precision
        self.gradient: str = traits.gradient
        self.batch_dependent: bool = traits.batch_dependent

    def read(self, inputs: Tensor, layers: Sequence[str] = ()) -> Activations:
        """The outputs, and every value of the named layers, as `[inputs, channels × positions]`."""
        reading = Reading(tuple(layers), lambda maps: maps.flatten(1))
        return self._probe.run(inputs.detach(), {"": reading})[1][""]


class Examination:
    """`models` is by name. `setup` is what components are shown. `count` seeds were loaded."""

    def __init__(self, seeds: Seeds, panel: Panel) -> None:
        self._seeds, self._panel, self.count = seeds, panel, seeds.count
        self.models: Mapping[str, Examined] = {
            name: Examined(probe) for name, probe in panel.probes.items()
        }
        sample = self._case(range(len(seeds.sample())))
        self.setup = setup_of(None, seeds.domain, panel, sample, {}, torch.Generator())

    def cases(self) -> Iterator[Case]:
        """The seeds, a batch at a time, with every model's outputs."""
        return map(self._case, batches(self.count, self._panel.batch_size()))

    def _case(self, indices: Sequence[int]) -> Case:
        inputs = self._seeds.read(indices)[1]
        return self._seeds.case(indices, inputs, self._panel.observe(inputs).outputs)


def examine(
    models: Any,
    seeds: Any,
    *,
    domain: Any = None,
    labels: Any = None,
    limit: int | None = None,
    device: str | None = None,
) -> Examination:
    """Load models and seeds as `dxkit.run` would, try each model on the first few, and stop."""
    given = tidy({"models": models, "seeds": seeds, "labels": labels, "limit": limit})
    if "seeds" not in given:
        raise InputError("No seeds were named. Add --seeds PATH.")
    registry = Registry()
    domain = make(registry, "domain", domain or infer_domain(registry, given["seeds"]))
    loaded = load_models(registry, given.get("models", []), device)
    inputs, probes = load_seeds(domain, given["seeds"], limit, loaded)
    panel = Panel(probes, {})
    return Examination(with_labels(inputs, given.get("labels"), panel), panel)
