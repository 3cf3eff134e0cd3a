from typing import Self

import torch
from torch import Tensor

import dxkit
from dxkit.protocols import Rows


class Awake:
    """Share of neurons that were ever above a threshold."""

    def __init__(self, threshold: float = 0.0) -> None:
        self.threshold = threshold
        self.seen = torch.tensor(False)  # It takes its shape from the first batch.

    def update(self, activations: dxkit.Activations) -> None:
        self.seen = self.seen | (_neurons(activations) > self.threshold).any(0)

    def compute(self) -> float:
        return self.seen.float().mean().item()

    def gain(self, activations: dxkit.Activations) -> Tensor:
        return ((_neurons(activations) > self.threshold) & ~self.seen).sum(1)

    def pick(self, count: int, generator: torch.Generator) -> Rows:
        """A neuron for each seed: nearly always one that is asleep, while there are any."""
        odds = (~self.seen).flatten() + 1e-9
        return {"neuron": torch.multinomial(odds, count, replacement=True, generator=generator)}

    def target(self, activations: dxkit.Activations, state: Rows) -> Tensor:
        return _neurons(activations).gather(1, state["neuron"][:, None])[:, 0]

    def state_dict(self) -> dict[str, Tensor]:
        return {"seen": self.seen}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.seen = state["seen"]

    def merge(self, other: Self) -> None:
        self.seen = self.seen | other.seen


def _neurons(activations: dxkit.Activations) -> Tensor:
    return torch.cat(list(activations.values()), 1)
