"""Do the models give the same outputs again, and how far may rounding move them?"""

import logging

import torch
from torch import Tensor

from dxkit.errors import InputError
from dxkit.model.rounding import differs, margin
from dxkit.protocols.case import Evaluation, Further, Outputs
from dxkit.protocols.ragged import Ragged
from dxkit.runner.models import ModelSet

log = logging.getLogger("dxkit")

# The tolerance is a share of how much an output varies, and logits vary by about so much.
LOGIT_RANGE = 10


class UnsteadyError(InputError):
    """A model gave other outputs for the same input."""

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.model = model

    def __str__(self) -> str:
        return (
            f"The model {self.model} gave other outputs for the same input, so its findings cannot "
            "be confirmed. It is random, or keeps state, for some inputs: turn that off. If it "
            "only rounds otherwise from call to call, raise its option tolerance."
        )


class Repeatability:
    """`usual` is what the models give for a few real inputs, under plain inference.

    `watched` is the same, with what the criteria read.
    """

    def __init__(self, model_set: ModelSet, sample: Tensor, further: Further) -> None:
        self._models = model_set
        self.usual = model_set.observe(sample, further)
        self.watched = model_set.observe(sample, further, model_set.criteria)
        while not self.repeats(self.watched):
            self.usual = model_set.observe(sample, further)
            self.watched = model_set.observe(sample, further, model_set.criteria)

    @property
    def _doubted(self) -> list[str]:
        return [name for name, probe in self._models.probes.items() if not probe.runtime.repeats]

    def rounded(
        self, name: str, output: Tensor, at_seed: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Moved both ways by the margin. Values next in rank move apart, to undo a near tie."""
        if isinstance(output, Ragged):
            return output, output
        model = self._models.sources[name]
        signs = 1 - 2 * (output.argsort(1).argsort(1) % 2)
        nudge = signs * margin(output, self.usual.outputs[model], self._tolerance(model), at_seed)
        return output + nudge, output - nudge

    def near_tie(self, outputs: Outputs, at_seed: Outputs) -> Tensor:
        """`[inputs]`. What fits in no tensor cannot be moved, so its kind is asked for its lead."""
        tied = torch.zeros(len(next(iter(outputs.values()))), dtype=torch.bool)
        for name, output in outputs.items():
            if isinstance(output, Ragged):
                kind = self._models.probes[model := self._models.sources[name]].layout[0]
                lead = kind.lead(kind.scores(output), kind.scores(at_seed[name]))
                tied |= lead < LOGIT_RANGE * self._tolerance(model)
        return tied

    def repeats(self, seen: Evaluation) -> bool:
        """Whether plain inference gives the same outputs. A model that does not is now run apart.

        Watching a model's layers can change its path, as in torch's transformers, and so can the
        rest of the batch. Any other change is refused.
        """
        again = self._models.observe(seen.inputs, seen.further, models=self._doubted)
        if not (changed := self._changed(seen.outputs, again.outputs)):
            return True
        plain = (self._models.observe(seen.inputs, seen.further).outputs for _ in range(2))
        if unsteady := changed & self._models.run_apart or self._changed(*plain):
            raise UnsteadyError(min(unsteady))
        for model in sorted(changed):
            log.warning(
                "The model %s gives other outputs while its layers are watched, or in another "
                "batch. Its findings are confirmed by plain inference, one input at a time; its "
                "coverage is that of the watched pass.",
                model,
            )
        self._models.run_apart |= changed
        return False

    def require_unchanged(self) -> None:
        """A model that keeps state may have drifted since the start, too slowly for `repeats`."""
        with self._models.uncounted():
            now = self._models.observe(self.usual.inputs, self.usual.further, models=self._doubted)
        if drifted := self._changed(self.usual.outputs, now.outputs):
            raise UnsteadyError(min(drifted))

    def _changed(self, first: Outputs, second: Outputs) -> set[str]:
        return {
            model
            for name, model in self._models.sources.items()
            if name in first.keys() & second.keys()
            and not first[name].equal(second[name])
            # Well inside the margin.
            and differs(
                first[name], second[name], self._tolerance(model) / 4, self.usual.outputs[model]
            )
        }

    def _tolerance(self, model: str) -> float:
        return self._models.probes[model].model.tolerance
