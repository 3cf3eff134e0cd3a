import numpy as np
import pytest
import torch
from torch import nn

import dxkit
from dxkit_strategies.concolic.pieces import Network, Piece
from dxkit_strategies.concolic.program import solutions
from tests import independent
from tests.conftest import ZOO


def test_the_program_by_hand():
    """-1 + 2a + b reaches 0 at a = b = 1/3. Held to a <= 0.25, b must be 0.5."""
    piece = Piece(torch.tensor([-1, 0.25]), torch.tensor([[2.0, -1], [1, 0]]))
    first, held = solutions(piece, -torch.ones(2), torch.ones(2), 0, 5)
    assert first.tolist() == pytest.approx([1 / 3, 1 / 3])
    assert held.tolist() == pytest.approx([0.25, 0.5])
    assert not list(solutions(piece, -torch.ones(2), torch.full((2,), 0.3), 0, 5))
    assert not list(solutions(piece, -torch.ones(2), torch.ones(2), 0, seconds=0))


def test_a_piece_is_the_networks_own_slope(lenets, digits):
    network, one = lenets["lenet4"], torch.tensor(digits[0])[None] / 255
    # Ties in pooling, which a blank background has, would leave the slope open.
    one = (one + 0.1 * torch.rand(one.shape, generator=torch.Generator().manual_seed(0))) / 1.1
    piece = Network(dxkit.Model(network), one[None]).piece(one, 2, 5)
    before_relu = network[:-2](one[None].requires_grad_())[0, 5]
    slope = torch.func.grad(lambda x: network[:-2](x[None])[0, 5])(one)
    assert torch.allclose(piece.values[0], before_relu, atol=1e-4)
    assert torch.allclose(piece.slopes[:, 0], slope.flatten(), atol=1e-4)
    assert piece.values[1:].min() >= 0


def test_it_switches_on_neurons_that_no_seed_reaches(mnist):
    seeds = independent.read_digits(mnist / "t10k-images-idx3-ubyte.gz")[:300]
    model, limit = f"zoo:lenet5,weights={mnist}/lenet5.h5", "linf:eps=64"
    run = dxkit.run(model, seeds, strategy="concolic", constraints=limit, out="run")

    def reached(digits):
        layers = independent.lenet_layers(independent.keras_layers(mnist / "lenet5.h5"), digits)
        return np.concatenate([layer.max(0) > 0 for layer in layers[4:6]])

    assert (reached(np.stack([one.input for one in run.kept])) & ~reached(seeds)).sum() >= 5
    assert all(independent.within(limit, one.seed, one.input) for one in run.kept)


@pytest.mark.slow
def test_it_adds_coverage_on_the_bundled_lenet(digits):
    settings = {"strategy": "concolic:tries=1", "constraints": "linf:eps=64", "steps": 2}
    summary = dxkit.run(ZOO[1], digits[:3], out="run", **settings).summary()
    after, before = (max(summary[key]["lenet4"].values()) for key in ("coverage", "seed_coverage"))
    assert after > before


@pytest.mark.parametrize(
    ("layers", "why"), [([nn.Tanh()], "no ReLU"), ([nn.GELU(), nn.ReLU()], "bends it")]
)
def test_other_networks_are_refused(layers, why, digits):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(784, 8), *layers, nn.Linear(8, 3))
    with pytest.raises(dxkit.InputError, match=f"piecewise-linear.*{why}.*--strategy fuzz"):
        dxkit.run(network, digits[:8], strategy="concolic", out="run")


def test_it_needs_a_limit_on_each_value(cli, seeds):
    words = ["run", "-m", ZOO[0], "--seeds", seeds, "--strategy", "concolic", "--out", "run"]
    assert "--constraint linf" in cli.refuses(*words, "--constraint", "light")
