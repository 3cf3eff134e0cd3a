"""Yes or no: one score, or one for each of several labels."""

from dataclasses import replace

import torch
from torch import Tensor

from dxkit_compare.measures.measure import UNDECIDED, Measure, Measured, Sample, finite, largest
from dxkit_compare.measures.probabilities import log_apart, offsets
from dxkit_compare.measures.values import Values

# The oracle `gap` tells no smaller probabilities apart, unless it is given their spread.
RARE = 0.02


class Labels(Measure):
    """They are compared as log-odds, so a rare event's risk counts by its ratio."""

    unit = "probability"

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        old = _log_odds(finite(sample.old), sample.old_form)
        self.kind = "multi-label" if old.shape[1] > 1 else "classes"
        logits = sample.old_form == sample.new_form == "logits"
        self._values = Values(replace(sample, old=old)) if logits else None
        self.typical = 0.2 if old.shape[1] == 1 else 0.4
        if logits and sample.guessed:  # It may well be a regression.
            self.unit = "units"
        ranges = old.amax(0) - old.amin(0)
        self._undecided = min(UNDECIDED, float(ranges.median()) / 20)
        self._spread = ranges.maximum(ranges.median()).clamp_min(1)
        self._offsets = [offsets(sample, one.sigmoid(), self._spread, False) for one in (old, -old)]

    def gaps(self, old: Tensor, new: Tensor) -> Tensor:
        if self._values:
            return self._values.gaps(old.reshape(len(old), -1), new.reshape(len(new), -1))
        old, new = _shares(old, self.sample.old_form), _shares(new, self.sample.new_form)
        yes, no = (
            log_apart(old, new, self._offsets[0]),
            log_apart(1 - old, 1 - new, self._offsets[1]),
        )
        return largest(yes.maximum(no) / self._spread)

    def measure(self, old: Tensor, new: Tensor) -> Measured:
        before, after = _log_odds(old, self.sample.old_form), _log_odds(new, self.sample.new_form)
        turned, near = (before > 0) != (after > 0), before.abs() <= self._undecided
        flips = turned.any(1)
        undecided = torch.where(flips, (near | ~turned).all(1), near.any(1))
        apart = after - before if self.unit == "units" else after.sigmoid() - before.sigmoid()
        answers = torch.stack([before > 0, after > 0], 1).to(torch.uint8)
        return Measured(largest(apart.abs()), self.gaps(old, new), flips, undecided, answers)

    def words(self, values: Tensor, answers: Tensor | None) -> list[str]:
        assert answers is not None
        if self.kind == "classes":
            return [self.answer(0, one) for one in answers[:, 0].tolist()]
        given = (
            [self.answer(at, 1) for at, one in enumerate(row) if one] for row in answers.tolist()
        )
        return [", ".join(row) or "none" for row in given]

    def answer(self, question: int, value: int) -> str:
        if self.kind == "classes":
            return super().answer(question, value)
        return "not " * (not value) + super().answer(0, question)

    def oracle_options(self) -> str:
        if self._values:
            return self._values.oracle_options()
        risks = finite(self.sample.old)
        if self.sample.old_form == self.sample.new_form and risks.max() < RARE:
            return f"spreads={(self._spread * (self._offsets[0] + risks.max())).max().item()!r}"
        return f"spread={self._spread.max().item()!r}"


def _shares(values: Tensor, form: str) -> Tensor:
    rows = values.reshape(len(values), -1)
    return rows.sigmoid() if form == "logits" else rows


def _log_odds(values: Tensor, form: str) -> Tensor:
    rows = values.reshape(len(values), -1)
    return rows if form == "logits" else rows.logit(1e-7)
