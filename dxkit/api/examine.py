"""`examine`: models and seeds, loaded and tried, for tools that are built on dxkit."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from dxkit.loading.loader import Loader
from dxkit.model.model import Model, every_output
from dxkit.model.probe import Probe, Reading
from dxkit.protocols.activations import Activations, Layer
from dxkit.protocols.case import Case, Further
from dxkit.protocols.outputs import Output, OutputKind
from dxkit.protocols.setup import Setup
from dxkit.runner.models import ModelSet
from dxkit.runner.preparing import setup_of
from dxkit.runner.seeds import Seeds, pieces


class Examined:
    """What dxkit sees in one model.

    `gradient` is `right`, `wrong`, `zero` or `none`. `gradient_flaw` says why it is not right, or
    else what casts doubt on it, such as NaN. `steers` says whether a search uses it: one that is
    wrong only where it is NaN is still used. `unread` names layers that cannot be read.
    `outputs` holds every tensor that it returns, tested or not.
    """

    def __init__(self, probe: Probe) -> None:
        self._probe, traits = probe, probe.traits
        self.model: Model = probe.model
        self.layers: Sequence[Layer] = probe.layers
        self.class_names: Sequence[str] = list(probe.class_names or ())
        self.unread: Sequence[str] = probe.unread
        self.kind: OutputKind = traits.kind
        self.outputs: Sequence[Output] = traits.outputs
        self.precision: str = traits.precision
        self.gradient: str = traits.gradient
        self.gradient_flaw: str | None = traits.gradient_flaw
        self.steers: bool = traits.differentiable
        self.batch_dependent: bool = traits.batch_dependent

    def raw_outputs(self, inputs: Tensor, further: Further | None = None) -> dict[str, Tensor]:
        """All of `outputs`, from one batch of plain inference, in their own shapes and dtypes."""
        with torch.no_grad():
            return every_output(self.model, inputs.to(self.model.device), further or {})

    def read(
        self, inputs: Tensor, layers: Sequence[str] = (), further: Further | None = None
    ) -> Activations:
        """The outputs, and every value of the named layers, as `[inputs, channels × positions]`."""
        reading = Reading(tuple(layers), lambda maps: maps.flatten(1))
        return self._probe.run(inputs.detach(), {"": reading}, further)[1][""]


class Examination:
    """`models` is by name, and `count` seeds were loaded.

    `refused` says why some models could not be tried, if that was tolerated.
    """

    def __init__(self, seeds: Seeds, model_set: ModelSet, refused: Mapping[str, str]) -> None:
        self._seeds, self._model_set = seeds, model_set
        self.count, self.refused = seeds.count, refused
        self.models: Mapping[str, Examined] = {
            name: Examined(probe) for name, probe in model_set.probes.items()
        }

    @cached_property
    def setup(self) -> Setup:
        """What components are shown, but with no oracle."""
        sample = self._case(self._seeds.first)
        return setup_of(None, self._seeds.domain, self._model_set, sample)

    def seeds(self, indices: Sequence[int]) -> Tensor:
        return self._seeds.read(indices)[1]

    def cases(self, every: int = 1) -> Iterator[Case]:
        """The seeds, or every so many of them, a batch at a time, with each model's outputs."""
        return map(self._case, pieces(range(0, self.count, every), self._model_set.batch_size()))

    def _case(self, indices: Sequence[int]) -> Case:
        seen = self._seeds.observe(self._model_set, indices)
        return self._seeds.case(indices, seen.inputs, seen.outputs)


def examine(
    models: Any,
    seeds: Any,
    *,
    domain: Any = None,
    labels: Any = None,
    limit: int | None = None,
    device: str | None = None,
    tolerant: bool = False,
) -> Examination:
    """Load models and seeds as `dxkit.run` would, try each model on the first few, and stop.

    If `tolerant`, a model that loads and then fails is left out, rather than raised.
    """
    given = {"models": models, "seeds": seeds, "labels": labels, "limit": limit}
    refused: dict[str, str] = {}
    loader = Loader(given | {"domain": domain, "device": device})
    return Examination(*loader.seeds_and_models({}, refused if tolerant else None), refused)
