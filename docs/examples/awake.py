import torch

import dxkit


class Awake:
    """Share of neurons that were ever above a threshold."""

    def __init__(self, threshold: float = 0.0) -> None:
        self.threshold, self.seen = threshold, None

    def update(self, activations: dxkit.Activations) -> None:
        hit = torch.cat([layer > self.threshold for layer in activations.values()], 1).any(0)
        self.seen = hit if self.seen is None else self.seen | hit

    def compute(self) -> float:
        return 0.0 if self.seen is None else self.seen.float().mean().item()
