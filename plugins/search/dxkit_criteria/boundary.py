"""Criteria for what lies outside the training range (DeepGauge; MaXplore)."""

from typing import Literal

import torch
from torch import Tensor

import dxkit
from dxkit.protocols import Rows
from dxkit_criteria.goals import Goals
from dxkit_criteria.layers import REDUCTIONS, Neurons, at_least_one, layer_rule, traces
from dxkit_criteria.ranges import Ranges, ranges_key


class Boundary(Goals):
    """Share of the 2N bounds passed: a neuron below low - c*sigma, or above high + c*sigma.

    low, high and sigma are the neuron's over the training data.
    """

    def __init__(
        self,
        c: float = 0.0,
        layers: str = "default",
        neurons: Neurons = "channels",
        aim: Literal["nearest", "random"] = "nearest",
    ) -> None:
        if c < 0:
            raise ValueError("c counts standard deviations, and must be 0 or more")
        self.c, self.aim, self.ranges = c, aim, Ranges()
        self.layers, self.reduce = layer_rule(layers), REDUCTIONS[neurons]
        self.fit_key = ranges_key(layers, neurons)

    def fit(self, activations: dxkit.Activations, labels: Tensor) -> None:
        self.ranges.add(traces(activations))

    def closeness(self, activations: dxkit.Activations) -> Tensor:
        values = traces(activations)
        above, below = self._past(values - self.ranges.high), self._past(self.ranges.low - values)
        return torch.stack([below, above], 2)

    def open_goals(self) -> Tensor:
        goals = super().open_goals()
        if goals.shape[1] == 2:
            # A least value of exactly 0 is a ReLU's floor: always near, and never passed.
            goals[:, 0] &= self.ranges.low != 0
        return goals

    def counts(self) -> dict[str, int]:
        return self.ranges.counts()

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | self.ranges.state_dict()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        super().load_state_dict(state)
        self.ranges.load_state_dict(state)

    def _past(self, excess: Tensor) -> Tensor:
        """As a share of the range, so that neurons of any size can be compared."""
        ranges = self.ranges
        return (excess - (self.c * ranges.deviation + ranges.slack)) / ranges.span


class StrongActivation(Boundary):
    """Share of neurons that were above high + c*sigma, their bounds over the training data.

    With neurons=elements, `dxkit coverage --by filter` gives MaXplore's Layer-SNAC.

    aim: steer toward the uncovered neuron that is `nearest`, a `random` one (One-MaXplore), or
      the k `largest` of a layer drawn for each seed (Topk-MaXplore).
    k: by default, 6.
    """

    def __init__(
        self,
        c: float = 0.0,
        layers: str = "default",
        neurons: Neurons = "channels",
        aim: Literal["nearest", "random", "largest"] = "nearest",
        k: int | None = None,
    ) -> None:
        if k is not None and aim != "largest":
            raise ValueError("k is only for aim=largest")
        super().__init__(c, layers, neurons)
        self.aim, self.k = aim, at_least_one("k", 6 if k is None else k)

    def closeness(self, activations: dxkit.Activations) -> Tensor:
        return self._past(traces(activations) - self.ranges.high)[:, :, None]

    def target(self, activations: dxkit.Activations, state: Rows) -> Tensor:
        if self.aim != "largest":
            return super().target(activations, state)
        largest = [
            one.topk(min(self.k, one.shape[1])).values.sum(1) for one in activations.values()
        ]
        return torch.stack(largest, 1).gather(1, state["pick"][:, None] % len(largest))[:, 0]
