"""Neuron coverage, from DeepXplore (Pei et al. 2017)."""

from typing import Literal

import torch
from torch import Tensor

import dxkit
from dxkit_criteria.layers import layer_rule


class NeuronCoverage:
    """Share of neurons whose value exceeded the threshold for some input.

    A neuron is a dense unit, or a channel with the mean of its map as its value.

    scaling: `map` scales the layer's whole output to [0, 1] for each input, then takes channel
      means, as the paper does; `means` takes the means, then scales them; `raw` does not scale.
    layers: `default` is every activation function and the output; `paper` adds pooling, softmax
      and layers with no activation; or give names with wildcards, joined by +.
    aim: which uncovered neuron a seed is steered toward: one of those `nearest` to the threshold,
      or a `random` one, as in the paper.
    """

    def __init__(
        self,
        threshold: float = 0.75,
        scaling: Literal["map", "means", "raw"] = "map",
        layers: str = "default",
        aim: Literal["nearest", "random"] = "nearest",
    ) -> None:
        if scaling != "raw" and not 0 <= threshold < 1:
            raise ValueError("threshold must be from 0 to under 1, unless scaling=raw")
        self.threshold, self.aim = threshold, aim
        self.layers, self.reduce = layer_rule(layers), SCALINGS[scaling]
        self.peaks = torch.empty(0)

    def update(self, activations: dxkit.Activations) -> None:
        peaks = _neurons(activations).nan_to_num(-torch.inf).amax(0)
        self.peaks = torch.maximum(self.peaks, peaks) if len(self.peaks) else peaks

    def compute(self) -> float:
        return int((self.peaks > self.threshold).sum()) / max(len(self.peaks), 1)

    def pick(self, count: int, generator: torch.Generator) -> dxkit.Rows:
        """-1 stands for no neuron: all are covered."""
        uncovered = (self.peaks <= self.threshold).nonzero()[:, 0]
        if not len(uncovered):
            return {"neuron": torch.full((count,), -1)}
        draws = torch.rand(count, generator=generator)
        if self.aim == "nearest":
            # Cubing favours the nearest, yet one that cannot be reached does not block the rest.
            uncovered = uncovered[self.peaks[uncovered].argsort(descending=True, stable=True)]
            draws = draws**3
        return {"neuron": uncovered[(draws * len(uncovered)).long().clamp_max(len(uncovered) - 1)]}

    def target(self, activations: dxkit.Activations, state: dxkit.Rows) -> Tensor:
        neuron = state["neuron"]
        return _neurons(activations).gather(1, neuron.clamp_min(0)[:, None])[:, 0] * (neuron >= 0)

    def state_dict(self) -> dict[str, Tensor]:
        return {"peaks": self.peaks}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.peaks = state["peaks"]


def _neurons(activations: dxkit.Activations) -> Tensor:
    return torch.cat(list(activations.values()), 1)


def _means(maps: Tensor) -> Tensor:
    # The gradient of a sum is a view, where that of mean() is a new full-size map.
    return maps.sum(2) / maps.shape[2]


def _scale_means(maps: Tensor) -> Tensor:
    means = _means(maps)
    return _between(means, means.amin(1), means.amax(1))


def _scale_map(maps: Tensor) -> Tensor:
    if maps.shape[2] == 1:
        return _scale_means(maps)
    # The ascent treats a map's range as fixed: its gradient would cost two more full-size maps.
    return _between(_means(maps), maps.detach().amin((1, 2)), maps.detach().amax((1, 2)))


def _between(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """A constant layer has no range to scale by, and counts as 0."""
    span = (high - low)[:, None]
    return (values - low[:, None]) / torch.where(span > 0, span, torch.inf)


SCALINGS = {"map": _scale_map, "means": _scale_means, "raw": _means}
