import math

import pytest
import torch

import dxkit
from dxkit import testing, tools
from dxkit.protocols import Case


def at(*degrees):
    return torch.tensor([[math.cos(math.radians(d)), math.sin(math.radians(d))] for d in degrees])


def test_it_fires_past_the_angle_whatever_the_length():
    oracle = tools.make("oracle", "cosine:below=0.5")  # 60 degrees.
    seeds = {"a": at(0, 0, 0), "b": at(0, 0, 0)}
    case = Case(torch.arange(3), torch.zeros(3, 1), seeds)
    outputs = {"a": at(100, 10, 0), "b": 7 * at(159, 71, 180)}
    assert oracle.judge(outputs, case).tolist() == [False, True, True]
    assert [one.model for (one,) in oracle.faults(outputs, case)[1:]] == ["b", "b"]
    assert oracle.judge({"a": outputs["a"]}, case).tolist() == [True, False, False]
    alone = tools.make("oracle", "cosine:below=0.5,against=seed")
    assert [len(shown) for shown in alone.faults(outputs, case)] == [2, 1, 1]


def test_ascent_leaves_the_seed_itself(lenets, seeds):
    model = dxkit.Model(lenets["lenet1"], name="net", outputs="embedding")
    run = dxkit.run(model, seeds, oracle="cosine", constraints="linf:eps=48", out="run")
    assert len(run) > len(seeds) / 2
    for one in run:
        pair = (torch.from_numpy(side["net"]) for side in (one.seed_outputs, one.outputs))
        assert torch.cosine_similarity(*pair, 0) < 0.9


def test_it_keeps_its_contract():
    testing.check_oracle("cosine:below=0.999")


def test_rivals_must_share_a_space(seeds):
    models = [lambda x: x.flatten(1)[:, 300:310], lambda x: x.flatten(1)[:, 300:312]]
    with pytest.raises(dxkit.InputError, match="against=seed"):
        dxkit.run(models, seeds, oracle="cosine", out="run")
