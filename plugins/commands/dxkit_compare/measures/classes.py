"""One class of several: as logits, as probabilities, or as its number alone."""

from typing import Any

import torch
from torch import Tensor

from dxkit_compare.measures.measure import MASKED, UNDECIDED, Measure, Measured, Sample, finite
from dxkit_compare.measures.probabilities import PROBABILITY_DEPTH, log_apart, offsets

# Classes further below the best than this widen the spread no more.
DEPTH = 30.0


class Classes(Measure):
    """The spread is how far the old model's worst class lies below its best."""

    kind, unit = "classes", "probability"

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self._logits = sample.old_form == sample.new_form == "logits"
        old = logits_of(finite(sample.old), sample.old_form)
        low, high = old.amax(1).aminmax()
        self._depth = max(DEPTH, float(high - low)) if self._logits else PROBABILITY_DEPTH
        self._spread = self._row_spreads(old).mean().item() or 1.0
        self._offsets = offsets(sample, old.softmax(1), self._spread, old.shape[1] == 2)
        # If they may be a regression's values, a shift of them all matters.
        new = logits_of(finite(sample.new), sample.new_form)
        self._shifts = not sample.guessed or _normalised(old) != _normalised(new)

    def gaps(self, old: Tensor, new: Tensor) -> Tensor:
        before, after = self._both(old, new)
        spread = self._row_spreads(before.detach()).clamp_min(self._spread)
        if not self._logits:
            shares = _shares(old, self.sample.old_form), _shares(new, self.sample.new_form)
            return (log_apart(*shares, self._offsets) / spread).amax(1)
        # A class far below the rest is judged against its own depth, and hides no other.
        spread = spread.maximum((before.amax(1, True) - before).detach())
        if self._shifts:
            after = after + (before.logsumexp(1, True) - after.logsumexp(1, True))
        return self.sample.gap_between(before, after, spread).amax(1)

    def measure(self, old: Tensor, new: Tensor) -> Measured:
        before, after = self._both(old, new)
        answers = torch.stack([before.argmax(1, True), after.argmax(1, True)], 1)
        lead = before.gather(1, answers[:, 0]) - before.gather(1, answers[:, 1])
        flips = (answers[:, 0] != answers[:, 1])[:, 0]
        best = before.topk(2).values
        lead = torch.where(flips, lead[:, 0], best[:, 0] - best[:, 1])
        errors = (before.softmax(1) - after.softmax(1)).abs().amax(1)
        undecided = lead <= min(UNDECIDED, self._spread / 20)
        logs = before.log_softmax(1), after.log_softmax(1)
        divergences = (logs[0].exp() * (logs[0] - logs[1])).sum(1).clamp_min(0)
        return Measured(errors, self.gaps(old, new), flips, undecided, answers, divergences)

    def figures(self, measured: Measured) -> dict[str, Any]:
        divergences = measured.details
        return {} if divergences is None else {"kl_divergence": divergences.mean().item()}

    def words(self, values: Tensor, answers: Tensor | None) -> list[str]:
        assert answers is not None
        return [self.answer(0, one) for one in answers[:, 0].tolist()]

    def oracle_options(self) -> str:
        return f"spread{'s' * (self._logits and not self._shifts)}={self._spread!r}"

    def _both(self, old: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
        return logits_of(old, self.sample.old_form), logits_of(new, self.sample.new_form)

    def _row_spreads(self, logits: Tensor) -> Tensor:
        depths = logits.amax(1, True) - logits
        return depths.where(depths < -MASKED, 0).amax(1, True).clamp_max(self._depth)


class ClassNumbers(Classes):
    """At least one of the two gives only its answer. In a lossy copy, the flips alone judge it."""

    unit, discrete = "changed answers", True

    def __init__(self, sample: Sample) -> None:
        Measure.__init__(self, sample)

    def gaps(self, old: Tensor, new: Tensor) -> Tensor:
        return self.measure(old, new).gaps

    def measure(self, old: Tensor, new: Tensor) -> Measured:
        sides = (old, self.sample.old_form), (new, self.sample.new_form)
        numbers = [
            one.reshape(-1).long() if form == "classes" else logits_of(one, form).argmax(1)
            for one, form in sides
        ]
        flips = numbers[0] != numbers[1]
        gaps = flips.double() * (not self.sample.lossy)
        return Measured(flips.double(), gaps, flips, None, torch.stack(numbers, 1)[:, :, None])

    def oracle_options(self) -> str:
        return "spreads=1"


def logits_of(values: Tensor, form: str) -> Tensor:
    """`[inputs, classes]`. A single score stands for two classes."""
    if form != "logits":
        return _shares(values, form).clamp_min(1e-300).log()
    rows = values.reshape(len(values), -1)
    return rows if rows.shape[1] > 1 else torch.cat([torch.zeros_like(rows), rows], 1)


def _shares(values: Tensor, form: str) -> Tensor:
    if form == "logits":
        return logits_of(values, form).softmax(1)
    rows = values.reshape(len(values), -1)
    return rows if rows.shape[1] > 1 else torch.cat([1 - rows, rows], 1)


def _normalised(logits: Tensor) -> bool:
    """Whether they are log-probabilities."""
    return bool(logits.logsumexp(1).abs().median() < 0.05)
