"""`examine`: models and seeds, loaded and tried, for tools that are built on dxkit."""

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from dxkit.errors import InputError
from dxkit.loading.datasets import dataset_of
from dxkit.loading.defaults import with_defaults
from dxkit.loading.loader import Loader
from dxkit.loading.models import LoadedSpec
from dxkit.loading.training import fitted_coverage, require_training
from dxkit.model.failures import FailedInputsError, ModelError, blamed
from dxkit.model.model import Model
from dxkit.model.probe import Probe, Reading
from dxkit.protocols.activations import Activations, Layer
from dxkit.protocols.case import Case, Evaluation, Further, select_further
from dxkit.protocols.criterion import Criterion
from dxkit.protocols.inputs import Inputs
from dxkit.protocols.outputs import Output
from dxkit.protocols.ragged import Ragged
from dxkit.protocols.setup import Setup
from dxkit.runner.preparing import add_criterion, setup_of
from dxkit.runner.seeds import pieces


class Examined:
    """What dxkit sees in one model.

    `gradient` is `right`, `wrong`, `zero` or `none`. `gradient_flaw` says why it is not right, or
    else what casts doubt on it, such as NaN. `differentiable` says whether a search uses it:
    one that is wrong only where it is NaN is still used. `unread` names layers that cannot be read.
    `outputs` describes all that it returns, and `layout` those that are tested.
    `loaded` is the model before it was
    adapted to the seeds, which `dxkit.run` can be given in place of its name.
    """

    def __init__(self, probe: Probe, loaded: Model | None = None) -> None:
        self._probe = probe
        self.loaded: Model = loaded or probe.model
        self.model: Model = probe.model
        self.class_names: Sequence[str] = list(probe.class_names or ())
        self.kind: str = probe.form
        self.outputs: Sequence[Output] = probe.outputs
        self.layout: Sequence[Output] = probe.layout

    @property
    def layers(self) -> Sequence[Layer]:
        return self._probe.layers

    @property
    def unread(self) -> Sequence[str]:
        return self._probe.runtime.unread

    @property
    def precision(self) -> str:
        return self._probe.runtime.precision

    def with_options(self, **options: Any) -> "Examined":
        """The same model with other options, such as `mean`, to see what those would change."""
        probe = copy.copy(self._probe)
        probe.model = replace(probe.model, **options)
        return Examined(probe, self.loaded)

    def precision_of(self, output: Output) -> str:
        return self._probe.runtime.precision_of(output.parts[0])

    @property
    def gradient(self) -> str:
        return self._probe.runtime.gradient.verdict

    @property
    def gradient_flaw(self) -> str | None:
        return self._probe.runtime.gradient.flaw

    @property
    def differentiable(self) -> bool:
        return self._probe.differentiable

    @property
    def batch_dependent(self) -> bool:
        return self._probe.batch_dependent

    def raw_outputs(self, inputs: Tensor, further: Further | None = None) -> dict[str, Any]:
        """All that it returns, from one batch of plain inference, in their own shapes and dtypes.

        A compiled model runs as compiled. If `inputs` require a gradient and the model is
        `differentiable`, it runs eagerly, and the outputs have one.
        """
        further, probe = further or {}, self._probe
        try:
            return probe.raw_outputs(inputs, further)
        except ModelError as error:
            raise blamed(
                error,
                str(self.model.name),
                len(inputs),
                lambda rows: probe.raw_outputs(
                    inputs[rows].detach(), select_further(further, rows)
                ),
                lambda: probe.raw_outputs(*probe.known_good),
            ) from error.__cause__

    def read(
        self, inputs: Tensor, layers: Sequence[str] = (), further: Further | None = None
    ) -> Activations:
        """The outputs, and every value of the named layers, as `[inputs, channels × positions]`.

        Where inputs differ in length, the positions are the layer's: cut, or filled with zeros.
        """
        stated = {one.name: one.positions for one in self.layers if self.model.groups}
        readings = {name: Reading((name,), partial(_flat, stated.get(name))) for name in layers}
        outputs, read = self._probe.run(inputs.detach(), readings, further)
        return Activations({name: read[name][name] for name in layers}, outputs)


def _marked(output: Any, failed: Tensor) -> Any:
    if isinstance(output, Ragged):
        return torch.where(failed, Ragged(torch.full((len(failed),), torch.nan)), output)  # type: ignore[call-overload]
    return output.masked_fill(failed[:, None], torch.nan)


def _flat(positions: int | None, maps: Tensor) -> Tensor:
    if positions is not None:
        maps = torch.nn.functional.pad(maps, (0, positions - maps.shape[2]))
    return maps.flatten(1)


class Examination:
    """What `examine` gives: the models and seeds, loaded and tried.

    `models` is by name, `count` seeds were loaded, and `batch_size` of them fit in memory.
    `refused` says why some models could not be tried, if that was tolerated. `skipped` says why
    some seeds could not be read, by their place in the source. `unusable` says why some optional
    criteria were left out, and `criteria` holds the specs of the rest.
    """

    def __init__(self, loader: Loader, tolerant: bool, optional: Collection[str] = ()) -> None:
        refused: dict[str, str] = {}
        self._criteria = loader.components("criteria") if loader.settings.get("criteria") else {}
        require_training(self._criteria, loader.settings.get("train"))
        needed = {spec: one for spec, one in self._criteria.items() if spec not in optional}
        seeds, model_set = loader.seeds_and_models(needed, refused if tolerant else None)
        self.unusable: dict[str, str] = {}
        for spec in optional:
            try:
                add_criterion(spec, self._criteria[spec], model_set, seeds)
            except InputError as error:
                self.unusable[spec] = str(error)
                del self._criteria[spec]
        self.criteria: Sequence[str] = list(self._criteria)
        self._loader, self._seeds, self._model_set = loader, seeds, model_set
        self.count, self.refused = seeds.count, refused
        self.skipped: Mapping[int, str] = seeds.skipped
        self.models: Mapping[str, Examined] = {
            name: Examined(probe, loader.models[name]) for name, probe in model_set.probes.items()
        }

    @property
    def class_names(self) -> Sequence[str]:
        """From the first model that has any, or else from the labels."""
        return self._model_set.class_names() or ()

    @property
    def first(self) -> int:
        """The first seed that every model takes."""
        return self._seeds.first[0]

    @property
    def batch_size(self) -> int:
        return self._loader.settings.get("batch_size") or self._model_set.batch_size()

    @cached_property
    def setup(self) -> Setup:
        """What components are shown, but with no oracle."""
        sample = self._case(self._seeds.first)
        return setup_of(None, self._seeds.domain, self._model_set, sample)

    def seeds(self, indices: Sequence[int]) -> Tensor:
        return self._seeds.read(indices)[1]

    def model_for_run(self, name: str, output: str | None = None) -> Any:
        """That model, or one output of it, for `dxkit.run`, which then does not load it again.

        If it was given as a spec, the run stores that, and so can be replayed.
        """
        loaded = self._loader.models
        given, model = self._loader.settings["models"][list(loaded).index(name)], loaded[name]
        model = model if output is None else replace(model, output_key=(output,))
        if not isinstance(given, str):
            return model
        spec = LoadedSpec(given if output is None else f"{given},output_key={output}")
        spec.model = model
        return spec

    def inputs(self) -> Inputs:
        """The seeds' records."""
        return self._seeds.inputs()

    def case(self, indices: Sequence[int]) -> Case:
        """Those seeds, with their labels and further inputs. No model is run."""
        return self._seeds.case(indices, self.seeds(indices), {})

    def settings(self, **chosen: Any) -> dict[str, Any]:
        """Those of `dxkit.run`, checked, with the defaults for these seeds filled in."""
        loader = Loader(chosen)
        return with_defaults(loader.registry, loader.chosen, self._seeds.domain)

    def cases(self, every: int = 1) -> Iterator[Case]:
        """The seeds, or every so many of them, a batch at a time, with each model's outputs."""
        return map(self._case, pieces(range(0, self.count, every), self.batch_size))

    def fitted_criteria(self, progress: bool = False) -> dict[str, dict[str, Criterion]]:
        """Model → spec → its own copy of each criterion, fitted, and with no seed seen yet."""
        given = (self._model_set, self._criteria, self._seeds, self._loader.settings, progress)
        return fitted_coverage(*given).criteria

    def evaluations(self) -> Iterator[Evaluation]:
        """The seeds, a batch at a time, with each model's outputs and what each criterion reads.

        A seed on which a model raises is named in a warning, and has NaN as its outputs.
        """
        seeds, model_set = self._seeds, self._model_set
        for indices in pieces(range(self.count), self.batch_size):
            run, seen = list(indices), None
            while seen is None:
                try:
                    seen = model_set.observe(
                        self.seeds(run), seeds.further(run), model_set.criteria
                    )
                except FailedInputsError as error:
                    seeds.warn_of(error, run)
                    run = [
                        seeds.first[0] if at in error.rows else one for at, one in enumerate(run)
                    ]
            if (failed := torch.tensor(run) != torch.tensor(indices)).any():
                outputs = {name: _marked(one, failed) for name, one in seen.outputs.items()}
                seen = replace(seen, inputs=self.seeds(indices), outputs=outputs)
            yield seen

    def naming(self, indices: Sequence[int]) -> AbstractContextManager[None]:
        """For a call on those seeds: if a model raises on one of them, the error says which."""
        return self._seeds.naming(indices)

    def evaluate(
        self,
        inputs: Tensor,
        further: Further | None = None,
        *,
        criteria: Collection[str] = (),
        models: Collection[str] | None = None,
    ) -> Evaluation:
        """One batch of any inputs, with what those criteria read. By default, all models run."""
        return self._model_set.observe(inputs, further or {}, criteria, models)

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
    every_output: bool = False,
    criteria: Any = None,
    optional: Collection[str] = (),
    train: Any = None,
    train_limit: int | None = None,
    batch_size: int | None = None,
) -> Examination:
    """Load models and seeds as `dxkit.run` would, try each model on the first few, and stop.

    If `tolerant`, a model that loads and then fails is left out, rather than raised. With
    `every_output`, the caller reads all of `raw_outputs`, so a model need not choose one; and
    the first model is the original, of which any others are copies.
    `criteria` are for `fitted_criteria` and `evaluations`; by default there are none. Those whose
    specs are also in `optional` are left out if they cannot read every model.
    """
    given = {"models": models, "seeds": seeds, "labels": labels, "limit": limit}
    given |= {"domain": domain, "device": device, "batch_size": batch_size}
    given |= {"criteria": criteria, "train": train, "train_limit": train_limit}
    (loader := Loader(given)).every_output = every_output
    return Examination(loader, tolerant, optional)


def resolve(**settings: Any) -> dict[str, Any]:
    """Settings of `dxkit.run`, checked, for a tool that drives its models in a way of its own.

    `models` become a list of `dxkit.Model`s, none of which has been run, and `seeds` such as
    `zoo:digits` what they stand for.
    """
    found = dict((loader := Loader(settings)).settings)
    if "models" in found:
        found["models"] = list(loader.models.values())
    if "seeds" in found:
        found["seeds"] = dataset_of(found["seeds"]).inputs
    return found
