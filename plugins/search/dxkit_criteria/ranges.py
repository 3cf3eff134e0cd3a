"""Each neuron's range over the training data, for the criteria of DeepGauge (Ma et al. 2018)."""

import torch
from torch import Tensor

# A value must pass a bound by this share of the neuron's size. Otherwise the training data itself
# would pass its own bounds, when another batch size rounds it differently.
ROUNDING = 1e-5
_FIELDS = ("count", "low", "high", "mean", "squares")


class Ranges:
    """Least, greatest, mean and spread, gathered a batch at a time."""

    def __init__(self) -> None:
        self.count = torch.zeros((), dtype=torch.long)
        self.low = self.high = self.mean = self.squares = torch.zeros(0)

    def add(self, values: Tensor) -> None:
        low, high, wide = values.amin(0), values.amax(0), values.double()
        mean = wide.mean(0)
        squares = (wide - mean).square().sum(0)
        if count := int(self.count):
            # Chan's rule for joining the moments of two samples.
            shift, share = mean - self.mean, len(values) / (count + len(values))
            low, high = torch.minimum(self.low, low), torch.maximum(self.high, high)
            mean = self.mean + shift * share
            squares = self.squares + squares + shift.square() * count * share
        self.low, self.high, self.mean, self.squares = low, high, mean, squares
        self.count = self.count + len(values)

    @property
    def deviation(self) -> Tensor:
        return (self.squares / self.count).sqrt().to(self.low.dtype)

    @property
    def slack(self) -> Tensor:
        return ROUNDING * torch.maximum(self.low.abs(), self.high.abs())

    @property
    def constant(self) -> Tensor:
        return self.high - self.low <= self.slack

    @property
    def span(self) -> Tensor:
        """Safe to divide by: 1 for a neuron that never varied."""
        return torch.where(self.constant, 1, self.high - self.low)

    def counts(self) -> dict[str, int]:
        """A dead neuron was 0 for every training input; a constant one had one other value."""
        dead = (self.low == 0) & (self.high == 0)
        return {"dead": int(dead.sum()), "constant": int((self.constant & ~dead).sum())}

    def state_dict(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in _FIELDS}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name in _FIELDS:
            setattr(self, name, state[name])


def ranges_key(layers: str, neurons: str) -> str:
    """Criteria that read the same neurons can use each other's ranges."""
    return f"ranges:layers={layers},neurons={neurons}"
