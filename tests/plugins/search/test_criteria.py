import numpy as np
import pytest
import torch

import dxkit
from dxkit_criteria.neuron import NeuronCoverage
from tests import independent
from tests.conftest import NAMES, ZOO


def activations(rows):
    values = torch.as_tensor(rows, dtype=torch.float32)
    return dxkit.Activations({"layer": values}, values)


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [("raw", [1, 3, 6]), ("means", [0, 0.4, 1]), ("map", [0.1, 0.3, 0.6])],
)
def test_scalings_by_hand(scaling, expected):
    maps = torch.tensor([[[0.0, 2.0], [3.0, 3.0], [2.0, 10.0]]])
    assert NeuronCoverage(scaling=scaling).reduce(maps)[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("scaling", ["means", "map"])
def test_a_constant_layer_is_zero_with_a_finite_gradient(scaling):
    maps = torch.ones(1, 3, 2, requires_grad=True)
    values = NeuronCoverage(scaling=scaling).reduce(maps)
    assert values.tolist() == [[0, 0, 0]]
    assert torch.autograd.grad(values.sum(), maps)[0].isfinite().all()


@pytest.mark.parametrize("scaling", ["raw", "means", "map"])
@pytest.mark.parametrize("name", NAMES)
def test_the_papers_rule_agrees_with_numpy(mnist, digits, name, scaling):
    layers = independent.lenet_layers(independent.keras_layers(mnist / f"{name}.h5"), digits[:10])
    layers.append(np.exp(layers[-1]) / np.exp(layers[-1]).sum(1, keepdims=True))

    def scaled(values):
        axes = tuple(range(1, values.ndim))
        return (values - values.min(axes, keepdims=True)) / np.ptp(values, axes, keepdims=True)

    neurons = []
    for layer in layers:
        layer = scaled(layer) if scaling == "map" else layer
        means = layer.mean((1, 2)) if layer.ndim == 4 else layer
        neurons.append(scaled(means) if scaling == "means" else means)
    peaks = np.concatenate(neurons, 1).max(0)
    specs = {f"nc:threshold={t},scaling={scaling},layers=paper": t for t in (0.1, 0.25, 0.75)}
    measured = dxkit.coverage(f"zoo:{name},weights={mnist / name}.h5", digits[:10], list(specs))
    assert measured.coverage[name] == {spec: (peaks > t).mean() for spec, t in specs.items()}


@pytest.mark.parametrize(
    ("layers", "counts"),
    [("paper", [52, 148, 268]), ("default", [26, 116, 236]), ("pool*+output", [26, 32, 32])],
)
def test_how_many_neurons_the_lenets_have(digits, layers, counts):
    class Counting(NeuronCoverage):
        unit = "count"

        def compute(self):
            return len(self.covered)

    measured = dxkit.coverage(ZOO, digits[:2], Counting(layers=layers))
    assert [values["<Counting>"] for values in measured.coverage.values()] == counts
