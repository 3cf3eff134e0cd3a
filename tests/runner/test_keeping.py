import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import torch

import dxkit
from tests import independent
from tests.conftest import AWAKE, ZOO
from tests.runner.test_search import search, threshold

LIMIT = "linf:eps=32"


def images(rows):
    return [np.asarray(one.input) for one in rows]


def test_only_what_is_within_the_limit_no_fault_and_new_is_kept():
    class Offer:
        def run(self, search):
            case = search.take(1)
            inputs = torch.tensor([1, 8, 9, 12, 30]).view(-1, 1, 1, 1) / 255
            self.kept = search.keep(inputs, case[torch.zeros(5).long()]).tolist()
            search.finish(case)

    # Model a turns at 10.5 and both at 30. Its second output passes -3 above level 6.5.
    models = {"a": threshold(10.5), "b": threshold(20)}
    run = search(offer := Offer(), models=models, criteria="nc:scaling=raw,threshold=-3")
    assert offer.kept == [False, True, False, False, False]
    assert (len(run), [one.input.pixels.item() for one in run.kept]) == (0, [8])


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["nc", "kmnc:k=20", "nbc", "snac", "topk"])
def test_each_criterion_steers_to_more_than_the_margin_reaches(digits, spec):
    def covered(objective):
        settings = {"criteria": spec, "train": digits[1000:], "keep_coverage": True, "steps": 10}
        run = dxkit.run(
            ZOO[1:], digits[:30], objectives=objective, constraints=LIMIT, out=objective, **settings
        )
        stored = np.stack([*digits[:30], *images(run), *images(run.kept)])
        measured = dxkit.coverage(ZOO[1:], stored, spec, train=digits[1000:]).coverage
        for model, values in run.summary()["coverage"].items():
            assert values == pytest.approx(measured[model], abs=0.005)
        for one in run.kept:
            assert independent.within(LIMIT, digits[one.seed_index], np.asarray(one.input))
            assert len(set(one.answers.values())) == 1 and not one.faults
        return sum(values[spec] for values in measured.values())

    assert covered("coverage") > covered("margin")


def test_one_model_is_enough_and_its_inputs_export(cli, seeds):
    command = ["run", "-m", ZOO[2], "--seeds", seeds, "--keep-coverage", "--out", "r"]
    assert "--kept" in cli(*command).stdout
    summary = dxkit.Run("r").summary()
    assert summary["findings"] == 0 < summary["kept"]
    assert max(summary["coverage"]["lenet5"].values()) > max(
        summary["seed_coverage"]["lenet5"].values()
    )
    cli("export", "r", "files", "--kept")
    cli("export", "r", "x.npz", "--kept")
    assert np.array_equal(np.load("x.npz")["inputs"], images(dxkit.Run("r").kept))
    assert len(list(dxkit.Run("r").path.parent.glob("files/kept-*.png"))) == summary["kept"]


def test_a_criterion_without_gain_keeps_inputs_too(digits):
    run = dxkit.run(ZOO, digits[:6], criteria=AWAKE, keep_coverage=True, steps=4, out="r")
    assert len(run.kept) > 0


def test_coverage_is_rebuilt_with_the_kept_inputs_and_the_fit(cli, seeds, digits):
    np.save("train.npy", digits[100:400])
    settings = {"criteria": ["snac", "kmnc:k=5"], "train": "train.npy", "keep_coverage": True}
    before = dxkit.run(ZOO[2], seeds, steps=5, out="saved", **settings).summary()
    shutil.copytree("saved", "killed")
    with closing(sqlite3.connect("killed/run.sqlite")) as database, database:
        assert database.execute("DELETE FROM criteria").rowcount == 4
    for folder in ("saved", "killed"):
        after = cli.json("run", "--out", folder, "--resume")
        assert after["coverage"] == before["coverage"] != after["seed_coverage"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "models", "step", "steps"),
    [
        ("one-maxplore", ZOO[:1], 12.75, 10),
        ("topk-maxplore", ZOO[:1], 12.75, 10),
        ("multi-topk-maxplore", ZOO, 38.25, 25),
    ],
)
def test_maxplore_pushes_elements_past_their_maximum(digits, preset, models, step, steps):
    settings = {"train": digits[500:], "constraints": "linf:eps=128", "out": "r"}
    run = dxkit.run(models, digits[:12], preset=preset, **settings)
    assert (run.settings["strategy"], run.settings["steps"]) == (f"gradient:step={step}", steps)
    (before,), (after,) = (
        run.summary()[key]["lenet1"].values() for key in ("seed_coverage", "coverage")
    )
    assert after > 2 * before
    assert len(run) > 0 if len(models) > 1 else len(run.kept) > 0
