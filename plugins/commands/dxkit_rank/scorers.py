"""Score inputs by what their kind of output says of the models' answers."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

import dxkit
from dxkit import tools
from dxkit.protocols import Interface, Output, Outputs, Ragged
from dxkit_outputs import deepgini as deepgini
from dxkit_outputs import read_as


class Ranked(Interface):
    """Optional members of a kind of output, for `dxkit rank`. Each takes what `scores` gave."""

    def uncertainty(self, scores: Any) -> Tensor | None:
        """`[inputs]`, higher where the model is less sure. By default, 1 less its confidence."""
        confidence = Output.of(self).confidence(scores)
        return None if confidence is None else 1 - confidence.double()

    def disagreement(self, each: Sequence[Any]) -> Tensor:
        """`[inputs]`, of the first model with the rest. By default, the mean error."""
        return torch.stack([Output.of(self).error(each[0], one) for one in each[1:]]).mean(0)

    def formulas(self, model: str) -> Mapping[str, str]:
        """`uncertainty` and `disagreement` in words."""
        return {
            "uncertainty": f"1 - the probability of {model}'s answer",
            "disagreement": f"the mean error of the rivals from {model}, in {Output.of(self).unit}",
        }


class Scorer:
    """Scores are higher where the first model is likelier to be wrong.

    Making one refuses models that cannot be compared. `formulas` has the measures that apply.
    """

    def __init__(self, examination: tools.Examination) -> None:
        models = examination.models
        self._kinds = {name: _only_output(name, one) for name, one in models.items()}
        self._first, self.kind = next(iter(self._kinds.items()))
        if len({one.kind for one in self._kinds.values()}) > 1:
            each = "; ".join(f"{name} gives {one}" for name, one in self._kinds.items())
            raise dxkit.InputError(
                f"The models' outputs cannot be compared: {each}. If they are alike, say what they "
                "are with each model's option outputs."
            )
        for one in self._kinds.values():
            one.class_names = one.class_names or examination.class_names
        first = examination.case([examination.first])
        self._sample = sample = examination.evaluate(first.seeds, first.further).outputs
        scores = {name: self._scores(one, name) for name, one in sample.items()}
        self._require_alike(models, scores)
        self._ranked = Ranked.of(self.kind)
        self.formulas = dict(self._ranked.formulas(self._first))
        if self._ranked.uncertainty(scores[self._first]) is None:
            self.formulas.pop("uncertainty", None)

    def uncertainty(self, output: Tensor) -> Tensor:
        scores = self._ranked.uncertainty(self._scores(output, self._first))
        assert scores is not None
        return scores.double()

    def disagreement(self, outputs: Outputs) -> Tensor:
        each = [self._scores(one, name) for name, one in outputs.items()]
        return self._ranked.disagreement(each).double()

    def answers(self, output: Tensor, model: str) -> list[str]:
        return self._kinds[model].answers(self._scores(output, model))

    def guesses(self) -> list[str]:
        """What was taken for granted about the outputs."""
        if not (guessed := [name for name, one in self._kinds.items() if one.guessed]):
            return []
        kind = self.kind.kind
        others = [one for one in ("values", "embedding") if one != kind]
        cure = " or ".join(
            f"outputs={one}" for one in others + ["multi-label"] * (kind == "classes")
        )
        return [
            f"Took the output of {', '.join(guessed)} for {kind}. If it is not, add "
            f"a model option such as {cure}."
        ]

    def _scores(self, output: Any, model: str) -> Any:
        """An input that gave NaN is not scored, so anything may stand in for it."""
        if not isinstance(output, Ragged):
            return self._kinds[model].scores(output.nan_to_num(0, 0, 0))
        rows = zip(output, output.isfinite()[:, 0], strict=True)
        return self._kinds[model].scores(
            Ragged(row if ok else self._sample[model][0] for row, ok in rows)
        )

    def _require_alike(self, models: Mapping[str, tools.Examined], scores: Outputs) -> None:
        widths = {
            name: one.shape[1]
            for name, one in scores.items()
            if isinstance(one, Tensor) and self._kinds[name].form != "classes"
        }
        if len(set(widths.values())) > 1:
            each = ", ".join(f"{name} has {self._kinds[name].size:,}" for name in widths)
            raise dxkit.InputError(
                f"The models have different numbers of outputs: {each}. Compare models that were "
                "trained on the same task, or rank by a criterion, such as --by topk."
            )
        names = list(self.kind.class_names)
        for name, model in models.items():
            if list(model.class_names) != names and sorted(model.class_names) == sorted(names):
                raise dxkit.InputError(
                    f"The model {name} has its classes in another order than the others. Reorder "
                    "its outputs."
                )


def _only_output(name: str, model: tools.Examined) -> Output:
    output, *others = model.layout
    if others:
        raise dxkit.InputError(
            f"Inputs are ranked by one output, and {name} gives "
            f"{' and '.join(map(str, model.layout))}. Choose one with its option output_key."
        )
    if output.doubtful and output.kind == "multi-label":
        (values := read_as("values", output)).guessed = True
        return values
    # The wrong guess would give a useless order, and no label is there to show it.
    if output.doubtful:
        raise dxkit.InputError(
            f"The model {name} gives {'one number' if output.size == 1 else 'numbers'}, which may "
            "be a regression's value or a classifier's logit. Say which, with its option "
            "outputs=values or outputs=logits."
        )
    return output
