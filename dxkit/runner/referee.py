"""A model that is kept out of the search, and must still give the seed's answer."""

from typing import Any

import torch
from torch import Tensor

from dxkit.errors import InputError
from dxkit.model.probe import Probe
from dxkit.protocols.case import Case
from dxkit.protocols.shapes import name_of
from dxkit.runner.asking import agree, knows_answers
from dxkit.runner.models import ModelSet


class Referee:
    def __init__(self, name: str, probe: Probe, oracle: Any, model_set: ModelSet) -> None:
        if not knows_answers(oracle):
            raise InputError(
                f"A referee must give the seed's answer, and {name_of(oracle)} does not say what "
                "an answer is. Give it an answers or agree method, or drop --referee."
            )
        traits = [one.traits for one in (probe, *model_set.probes.values())]
        widths = [max(one.width, 2) for one in traits if one.kind != "classes"]
        if probe.traits.kind != "classes" and widths[1:] and widths[0] not in widths[1:]:
            raise InputError(
                f"The referee {probe.model.name} gives {widths[0]:,} outputs, and the models "
                f"{widths[1]:,}. Name one that was trained for the same task."
            )
        self.name, self.kind = name, probe.traits.kind
        self.model_set, self._oracle, self._models = (
            ModelSet({name: probe}, {}),
            oracle,
            model_set.probes,
        )

    def upholds(self, inputs: Tensor, case: Case) -> Tensor:
        """`[inputs]`: true where it answers as a model did for the seed, and not by a near tie."""
        if not len(inputs):
            return torch.zeros(0, dtype=torch.bool)
        output = self.model_set.observe(inputs).outputs[self.name]
        aside = self.model_set.nudge(self.name, output)
        verdicts = [
            agree(self._oracle, {model: case.outputs[model], self.name: output + aside})
            & agree(self._oracle, {model: case.outputs[model], self.name: output - aside})
            for model in self._models
        ]
        return torch.stack(verdicts).any(0)
