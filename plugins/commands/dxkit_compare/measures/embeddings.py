"""Vectors whose direction is what matters."""

from typing import Any

import torch
from torch import Tensor

from dxkit_compare.measures.measure import Measure, Measured, Sample, finite, largest
from dxkit_compare.measures.neighbours import neighbours_kept


class Embeddings(Measure):
    """The gap also sees a change of length, as when a normalisation is lost."""

    kind, unit = "embedding", "1 - cosine"
    any_size = True

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        low, high = finite(sample.old).reshape(len(sample.old), -1).aminmax(dim=1)
        self._spread = (high - low).mean().item() or 1.0

    def gaps(self, old: Tensor, new: Tensor) -> Tensor:
        return largest(self.sample.gap_between(old, new, self._spread))

    def measure(self, old: Tensor, new: Tensor) -> Measured:
        old, new = old.reshape(len(old), -1), new.reshape(len(new), -1)
        errors = (1 - torch.cosine_similarity(old, new, eps=1e-30)).clamp_min(0)
        units = torch.nn.functional.normalize(torch.stack([old, new], 1).detach(), dim=2).float()
        return Measured(errors * (old != new).any(1), self.gaps(old, new), details=units)

    def figures(self, measured: Measured) -> dict[str, Any]:
        assert measured.details is not None
        found = neighbours_kept(*measured.details.unbind(1))
        return {"neighbours": found[0], "neighbours_kept": found[1]} if found else {}

    def oracle_options(self) -> str:
        return f"spreads={self._spread!r}"
