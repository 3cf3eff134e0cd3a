"""The fuzzer, its presets, the baselines, and the benchmark over them."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import dxkit
from dxkit_strategies.fuzzing.corpus import Corpus
from dxkit_strategies.objectives.dlfuzz import WAYS, DlFuzz
from dxkit_zoo import DIGITS
from tests import independent, twins
from tests.conftest import AWAKE, MODELS, ZOO


class Unsafe(nn.Module):
    """Takes the root of a sum that is positive on all that it was tried on."""

    def __init__(self, network, digits):
        super().__init__()
        self.network = network
        self.lowest = (
            float(network(torch.tensor(digits)[:, None] / 255).detach().amax(1).min()) - 0.5
        )

    def forward(self, x):
        return (logits := self.network(x)) * (logits.amax(1, True) - self.lowest).sqrt()


@pytest.mark.slow
@pytest.mark.parametrize("search", [{"strategy": "fuzz"}, {"preset": "tensorfuzz"}])
def test_fuzzing_finds_a_nan_that_no_seed_gives(search, lenets, digits):
    model = Unsafe(lenets["lenet1"], digits[:16])
    black_box = dxkit.Model(model, gradient=False)
    run = dxkit.run(black_box, digits[:16], oracle="nan", out="run", **search)
    assert run.summary()["already_disagree"] == 0 < len(run)
    assert all(model(torch.tensor(one.input.pixels)[None] / 255).isnan().any() for one in run)


@pytest.mark.slow
def test_fuzzing_splits_two_onnx_black_boxes_more_often_than_chance(lenets, digits):
    files = [
        twins.to_onnx(lenets[name], torch.zeros(1, 1, 28, 28), f"{name}.onnx")
        for name in ("lenet1", "lenet4")
    ]
    settings = {"constraints": "linf:eps=48", "steps": 100, "overwrite": True, "out": "run"}
    chance = len(dxkit.run(files, digits[:24], strategy="random", **settings))
    run = dxkit.run(files, digits[:24], strategy="fuzz", **settings)
    assert len(run) > chance + 2
    images = np.stack([one.input.pixels for one in run]).astype(np.float32) / 255
    old, new = (onnxruntime.InferenceSession(one).run(None, {"image": images})[0] for one in files)
    assert (old.argmax(1) != new.argmax(1)).all()
    assert all(independent.within("linf:eps=48", one.seed, one.input) for one in run)


@pytest.mark.slow
def test_guidance_covers_more_at_equal_calls(digits):
    settings = {"criteria": "kmnc:k=100", "train": DIGITS, "train_limit": 500, "oracle": "none"}
    settings |= {"constraints": "linf:eps=64", "keep_coverage": True, "overwrite": True}
    guided, blind = (
        dxkit.run(ZOO[2], digits[:8], strategy=one, steps=steps, out="run", **settings).summary()
        for one, steps in (("fuzz", 120), ("random", 200))
    )
    assert guided["model_calls"] <= blind["model_calls"]
    assert guided["coverage"]["lenet5"]["kmnc:k=100"] > blind["coverage"]["lenet5"]["kmnc:k=100"]


def test_guidance_chooses_among_mutants_even_when_seeds_would_fill_the_batch(digits, monkeypatch):
    broods, add = [], Corpus.add

    def counted(corpus, places, *rest):
        broods.append(len(places) / len(places.unique()))
        add(corpus, places, *rest)

    monkeypatch.setattr(Corpus, "add", counted)
    settings = {"oracle": "none", "keep_coverage": True, "batch_size": 6, "out": "run"}
    summary = dxkit.run(ZOO[0], digits[:6], strategy="fuzz", **settings).summary()
    # 200 steps are 66 broods of three and one of two, for three pairs of seeds in turn.
    assert broods == ([3] * 66 + [2]) * 3 and summary["steps"] == 6 * 200


def test_without_a_criterion_the_fuzzer_follows_the_outputs(digits, caplog):
    with caplog.at_level("INFO", "dxkit"):
        dxkit.run(ZOO, digits[:4], strategy="fuzz", criteria=[], steps=3, out="run")
    assert "guided by the outputs" in caplog.text


def test_the_corpus_keeps_only_the_latest_and_the_nearest():
    corpus = Corpus(seeds=1, size=2)
    place = corpus.begin({"x": torch.tensor([0])}, torch.tensor([-9.0]))
    for value, near in ((1, -1.0), (2, -5.0), (3, -7.0)):
        corpus.add(place, {"x": torch.tensor([value])}, torch.ones(1))
        corpus.improve(place, {"x": torch.tensor([value])}, torch.tensor([near]))
    nearest = torch.arange(300) == 0
    drawn = corpus.draw(place.repeat(300), nearest, torch.Generator())["x"].tolist()
    assert drawn[0] == 1 and set(drawn[1:]) == {2, 3} and drawn.count(3) > drawn.count(2)


@pytest.mark.parametrize("added", range(6))
def test_the_corpus_gives_only_what_was_put_in(added):
    corpus = Corpus(seeds=3, size=4)
    place = corpus.begin({"x": torch.tensor([100])}, torch.zeros(1))
    for value in range(101, 101 + added):
        corpus.add(place, {"x": torch.tensor([value])}, torch.ones(1))
    drawn = corpus.draw(place.repeat(300), torch.zeros(300, dtype=torch.bool), torch.Generator())
    assert set(drawn["x"].tolist()) == set(range(100, 101 + added)[-4:])


def test_deephunter_tests_one_model(digits):
    run = dxkit.run(ZOO[0], digits[:60], preset="deephunter", steps=60, out="run")
    assert len(run) > 0 and all(one.recipe["chain"] for one in run)
    assert dxkit.replay(run).reproduced == len(run)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_dlfuzz_finds_with_each_way_of_choosing(way, digits):
    settings = {"preset": f"dlfuzz:aim={way},s=10", "constraints": "linf:eps=48", "steps": 10}
    run = dxkit.run(ZOO[0], digits[:16], out="run", **settings)
    assert len(run) > 4 and dxkit.replay(run).reproduced == len(run)


def test_each_of_dlfuzzs_ways_chooses_as_it_says():
    """Neuron 0 is always covered, 1 never, 2 is just at the threshold, and 3 is the heaviest."""
    values = torch.tensor([0.9, 0.0, 0.26, 0.6]).repeat(400, 1)
    for way, expected in zip(WAYS, (0, 1, 3, 2), strict=True):
        objective = DlFuzz(way, count=1)
        objective._threshold, objective._generator = 0.25, torch.Generator()
        objective._covered = {"m": torch.tensor([90.0, 0, 9, 9])}
        objective._weights = {"m": [torch.tensor([0.1, 0.2, 0.3, 5.0])]}
        assert objective._chosen("m", [values])[:, 0].mode().values == expected


def test_pgd_beats_random_within_one_limit(digits):
    settings = {"constraints": "linf:eps=40", "steps": 10, "overwrite": True, "out": "run"}
    chance = len(dxkit.run(ZOO, digits[:40], strategy="random", **settings))
    run = dxkit.run(ZOO, digits[:40], strategy="pgd:target=lenet4", **settings)
    assert len(run) > chance + 10
    assert run.summary()["at_fault"]["lenet4"] > 0.8 * len(run)


@pytest.mark.slow
def test_bench_races_a_third_partys_components_too(cli, seeds):
    Path("mine.py").write_text(
        "class Idle:\n"
        "    def run(self, search):\n"
        "        while case := search.take(8):\n"
        "            search.finish(case)\n"
    )
    words = ["bench", *MODELS[:4], "--seeds", seeds, "--constraint", "linf:eps=64", "--steps", 3]
    words += ["--strategy", "gradient", "--strategy", "mine.py:Idle", "--repeats", 2]
    words += ["--criterion", "topk", "--criterion", AWAKE]
    standings = cli.json(*words)["standings"]
    assert [(one["search"], one["findings"]["least"] > 0) for one in standings] == [
        *[("gradient", True)] * 2,
        *[("mine.py:Idle", False)] * 2,
    ]
    assert standings[2]["coverage"] == standings[2]["seed_coverage"]
    assert "Ran out of seeds before the time" in cli(*words[:-4], "--repeats", 1).stdout
    assert "--strategy" in cli.refuses("bench", *MODELS, "--seeds", seeds)


def test_requeue_bears_an_objective_with_no_gradient(digits):
    class Flat:
        def score(self, activations, case, state):
            return torch.zeros(len(case))

    run = dxkit.run(ZOO, digits[:4], strategy="requeue", objectives=[Flat()], steps=3, out="run")
    assert (len(run), run.summary()["screened"]) == (0, 4)
