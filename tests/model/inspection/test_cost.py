"""How much work a model does for an input."""

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import dxkit
from dxkit.model.probe import Probe


def probe_of(network):
    return Probe(dxkit.Model(network), torch.rand(4, 4, 8, 8))


@pytest.mark.parametrize(
    "layers",
    [
        lambda: [nn.Conv2d(4, 6, 3, stride=2), nn.ReLU()],
        lambda: [nn.Conv2d(4, 8, 3, groups=4), nn.Conv2d(8, 2, 1)],
        lambda: [nn.Flatten(2), nn.Linear(64, 16), nn.GELU(), nn.Linear(16, 3)],
    ],
    ids=["strided", "depthwise", "tokens"],
)
def test_multiply_adds_are_those_that_torch_counts(layers):
    torch.manual_seed(0)
    network = nn.Sequential(*layers(), nn.Flatten())
    with FlopCounterMode(display=False) as counter:
        network(torch.rand(1, 4, 8, 8))
    assert 2 * probe_of(network).runtime.multiply_adds == counter.get_total_flops()


def test_wide_dense_layers_cost_more_than_larger_feature_maps():
    """As a vision transformer does, beside a ResNet."""
    torch.manual_seed(0)
    dense = probe_of(nn.Sequential(nn.Flatten(), nn.Linear(256, 768), nn.Linear(768, 768)))
    maps = probe_of(nn.Sequential(nn.Conv2d(4, 32, 1), nn.ReLU(), nn.Flatten()))
    assert dense.bytes_per_input < maps.bytes_per_input
    assert dense.cost > 4 * maps.cost


def test_a_dense_layer_may_give_a_single_number():
    weights = torch.ones(256)

    def row_by_row(images):
        return torch.stack([nn.functional.linear(one.flatten(), weights) for one in images])

    assert probe_of(row_by_row).cost > 0
