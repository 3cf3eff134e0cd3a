from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from dxkit.protocols.case import Case
from dxkit.protocols.domain import Domain
from dxkit.protocols.inputs import Inputs
from dxkit.protocols.outputs import Output


@dataclass(frozen=True)
class Setup:
    """What a component's optional `prepare(setup)` is shown, once, before the search.

    That is the place to keep what it needs, and to raise `InputError` about what is missing.
    `sample` is the first few seeds. `criteria` is model → spec → that model's own copy.
    `black_boxes` says why each model that gives no usable gradient does not.
    `class_names` are given if a model has them.
    `layouts` holds the `Output`s that make up each one's flat output: one, unless its `output_key`
    is `all`. It also has those of a referee. `models` holds each `dxkit.Model`,
    for looking at its structure: calls made on it are not counted. `mutators` is by spec.
    `training` holds the inputs of `--train`, if some component has `uses_training = True`.
    `device` is where the models with gradients run. Components are given tensors on the CPU,
    unless they ask otherwise. `costs` is how much each model computes for an input, as a multiple
    of the cheapest one's, judged by its multiply-adds and feature maps.
    """

    domain: Domain
    oracle: Any
    criteria: Mapping[str, Mapping[str, Any]]
    sample: Case
    generator: torch.Generator
    class_names: Sequence[str] | None = None
    models: Mapping[str, Any] = field(default_factory=dict)
    mutators: Mapping[str, Any] = field(default_factory=dict)
    training: Inputs | None = None
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    black_boxes: Mapping[str, str] = field(default_factory=dict)
    layouts: Mapping[str, Sequence[Output]] = field(default_factory=dict)
    costs: Mapping[str, float] = field(default_factory=dict)

    @property
    def model(self) -> Any:
        """The first of `models`. A criterion is shown only its own, and no oracle or criteria."""
        return next(iter(self.models.values()))

    @property
    def differentiable(self) -> frozenset[str]:
        """The models that are not `black_boxes`."""
        return frozenset(self.sample.outputs.keys() - self.black_boxes.keys())

    @property
    def output(self) -> Callable[[str], Output]:
        """From a name among `Outputs` to that model's main output. It holds no model."""
        return partial(_main_output, self.layouts)

    @property
    def kinds(self) -> dict[str, str]:
        """The `form` of each model's flat output. That of several outputs together is `values`."""
        return {name: "values" if one[1:] else one[0].form for name, one in self.layouts.items()}


def layout_of(layouts: Mapping[str, Sequence[Output]], name: str) -> Sequence[Output]:
    """`MODEL on COMPANION` has the layout of its model."""
    return layouts.get(name) or layouts.get(name.rpartition(" on ")[0], ())


def _main_output(layouts: Mapping[str, Sequence[Output]], name: str) -> Output:
    return (layout_of(layouts, name) or next(iter(layouts.values())))[0]
