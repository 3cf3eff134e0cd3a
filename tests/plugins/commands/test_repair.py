"""Retraining, tracing, and the gate."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from skimage.metrics import structural_similarity
from torch.nn.utils import prune
from torch.utils.data import DataLoader

import dxkit
import dxkit_repair
import dxkit_triage
from dxkit import testing, tools
from dxkit_repair.ssim import nearest_ssim
from dxkit_repair.tracing import count_suspects
from dxkit_zoo import DIGITS
from dxkit_zoo.lenet import lenet
from dxkit_zoo.loader import load
from tests import twins
from tests.conftest import ZOO


@pytest.fixture(scope="module")
def labels():
    return np.load(DIGITS)["labels"]


def test_findings_are_a_dataset(stored_run, digits, labels):
    dataset = dxkit_repair.FindingsDataset(stored_run.path)
    inputs, classes = next(iter(DataLoader(dataset, batch_size=len(dataset))))
    assert np.array_equal((inputs * 255).round(), [one.input.pixels for one in stored_run])
    assert classes.tolist() == [int(one.seed_answers["lenet1"]) for one in stored_run]
    assert dataset.guessed == len(stored_run)

    votes = dxkit_repair.FindingsDataset(stored_run, vote="finding").labels
    for finding, vote, at_seed in zip(stored_run, votes, dataset.labels, strict=True):
        said = list(map(int, finding.answers.values()))
        assert said.count(vote) == 2 or vote == at_seed or at_seed not in said
    assert votes != dataset.labels

    wrong = (labels[:12] + 1) % 10
    run = dxkit.run(ZOO, digits[:12], labels=wrong, constraints="occlusion", out="run")
    dataset = dxkit_repair.FindingsDataset(run)
    assert dataset.labels == [wrong[one.seed_index] for one in run] and not dataset.guessed


@pytest.mark.slow
def test_retraining(cli, digits, labels, lenets):
    models = []
    for name in ("lenet1", "lenet4"):
        save_file(lenets[name].state_dict(), f"{name}.safetensors")
        models += ["-m", f"zoo:{name},weights={name}.safetensors"]
    old = Path("lenet1.safetensors").read_bytes()
    # The test inputs overlap both the run's seeds and the training inputs.
    for name, rows in (
        ("seeds", slice(200)),
        ("train", slice(500, 1200)),
        ("test", slice(150, 520)),
    ):
        np.save(f"{name}.npy", digits[rows])
        np.save(f"{name}-labels.npy", labels[rows])
    cli(
        "run",
        *models,
        "--seeds",
        "seeds.npy",
        "--constraint",
        "linf:eps=40",
        "--steps",
        4,
        "--out",
        "run",
    )
    words = ["retrain", "run", "--train", "train.npy", "--test", "test.npy", "--search-limit", 100]
    assert "--train-labels" in cli.refuses(*words)
    words += ["--train-labels", "train-labels.npy", "--test-labels", "test-labels.npy"]
    done = cli.json(*words, "--rounds", 2, "--epochs", 2, "--search-constraint", "linf:eps=24")

    assert (done["left_out"], done["held_out"], done["searched"]) == (70, 300, 100)
    before, after, fgsm, random, none = done["outcomes"].values()
    assert after["extra_inputs"] == fgsm["extra_inputs"] == random["extra_inputs"]
    assert after["extra_inputs"] > len(dxkit.Run("run")) > none["extra_inputs"] == 0
    assert after["findings"] < min(before["findings"], none["findings"])
    assert Path("lenet1.safetensors").read_bytes() == old
    new = load("lenet1", Path(done["weights"]["lenet1"])).function
    right = new(torch.tensor(digits[200:500])[:, None] / 255).argmax(1).numpy() == labels[200:500]
    assert Path(done["weights"]["lenet1"]).samefile("lenet1.retrained.safetensors")
    assert right.mean() == pytest.approx(after["accuracy"]["lenet1"])
    assert "--overwrite" in cli.refuses(*words)


def test_retraining_leaves_the_callers_models_alone(digits, labels, lenets):
    run = dxkit.run(lenets, digits[:12], constraints="occlusion", steps=3, out="run")
    old = lenets["lenet1"].logits.weight.clone()
    data = {"train": digits[:64], "train_labels": labels[:64], "baselines": False}
    done = dxkit_repair.retrain(run, lenets, test=digits[64:72], test_labels=labels[64:72], **data)
    assert torch.equal(lenets["lenet1"].logits.weight, old) and done.weights["lenet1"].exists()
    with pytest.raises(dxkit.InputError, match="Every input of --test"):
        dxkit_repair.retrain(
            run, lenets, test=digits[:8], test_labels=labels[:8], out="more", **data
        )


def test_a_pruned_model_is_retrained_and_stays_pruned(digits, labels, lenets):
    prune.l1_unstructured(lenets["lenet1"].logits, "weight", 0.3)
    run = dxkit.run(lenets, digits[:12], constraints="occlusion", steps=3, out="run")
    data = {"train": digits[:64], "train_labels": labels[:64], "baselines": False}
    done = dxkit_repair.retrain(run, lenets, test=digits[64:72], test_labels=labels[64:72], **data)
    new, old = load("lenet1", done.weights["lenet1"]).function.logits, lenets["lenet1"].logits
    assert torch.equal(new.weight == 0, old.weight == 0) and not torch.equal(new.weight, old.weight)


class Recommender(torch.nn.Module):
    """The class is 1 if the features' sum passes the item's own threshold."""

    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor([0.0, 1.0]))
        self.register_buffer("thresholds", torch.linspace(-2, 2, 9))

    def forward(self, dense, item=4, shop=None):
        return (dense.sum(1) - self.thresholds[item])[:, None] * self.gain


def purchases(seed, count=40):
    random = np.random.default_rng(seed)
    dense, item = random.normal(size=(count, 3)).astype("f4"), random.integers(0, 9, count)
    inputs = {"dense": dense, "item": item, "shop": np.array([f"shop {one}" for one in item])}
    return inputs, (dense.sum(1) > item / 2 - 2).astype(int)


@pytest.fixture
def recommended():
    settings = {"domain": "array", "constraints": "bounded:eps=0.5", "oracle": "changed"}
    return dxkit.run(Recommender(), purchases(0)[0], out="run", **settings)


def test_a_dataset_holds_the_extra_inputs_of_each_finding(recommended):
    dataset, items = dxkit_repair.FindingsDataset(recommended), purchases(0)[0]["item"]
    inputs, extra, classes = next(iter(DataLoader(dataset, batch_size=len(dataset))))
    assert extra["item"].tolist() == [items[one.seed_index] for one in recommended]
    assert list(extra["shop"]) == [f"shop {one}" for one in extra["item"].tolist()]
    assert len(dataset) > 5 and Recommender()(inputs, **extra).argmax(1).equal(1 - classes)


def test_retraining_gives_every_input_its_own_extra_inputs(recommended, monkeypatch):
    (train, train_labels), (test, test_labels) = purchases(1), purchases(2)
    own = {
        tuple(row): item
        for one in (purchases(0)[0], train, test)
        for row, item in zip(one["dense"].tolist(), one["item"].tolist(), strict=True)
    }
    own |= {tuple(np.asarray(one.input).tolist()): one.further["item"] for one in recommended}
    forward, trained_on = Recommender.forward, set()

    def watched(self, dense, item, shop):
        rows = zip(map(tuple, dense.tolist()), item.tolist(), strict=True)
        trained_on.update(
            rows
            if self.gain.requires_grad and not dense.requires_grad and torch.is_grad_enabled()
            else ()
        )
        return forward(self, dense, item)

    monkeypatch.setattr(Recommender, "forward", watched)
    data = {"train": train, "train_labels": train_labels, "test": test, "test_labels": test_labels}
    done = dxkit_repair.retrain(recommended, Recommender(), rounds=2, **data)
    assert {one.accuracy["Recommender"] for one in done.outcomes.values()} == {1}
    known = [own[row] == item for row, item in trained_on if row in own]
    assert all(known) and len(known) >= len(train_labels) + len(recommended)


def test_tracing_uses_the_extra_inputs_and_refuses_data_without_them(recommended):
    train, labels = purchases(1)
    settings = {"train_labels": labels, "from_": 0, "to": 1}
    traced = dxkit_repair.trace(recommended, Recommender(), train=train, **settings)
    expected = train["item"] / 2 - 2 - train["dense"].sum(1)
    scores = {one.index: one.score for one in traced.samples}
    assert scores == pytest.approx({at: expected[at] for at in np.flatnonzero(labels)}, abs=1e-5)
    with pytest.raises(dxkit.InputError, match="--train lack item, shop"):
        dxkit_repair.trace(recommended, Recommender(), train=train["dense"], **settings)


def test_ssim_between_sets_is_scikit_images(digits):
    ours = nearest_ssim(*(torch.tensor(one)[:, None] / 255 for one in (digits[:3], digits[3:15])))
    theirs = [sorted(structural_similarity(a, b) for b in digits[3:15])[-5] for a in digits[:3]]
    assert ours.tolist() == pytest.approx(theirs, abs=1e-4)


def test_one_stray_finding_does_not_make_ones_look_like_nines():
    data = np.load(DIGITS)
    images = torch.tensor(data["digits"])[:, None] / 255
    ones, nines = images[data["labels"] == 1][:50], images[data["labels"] == 9]
    noise = torch.randn(nines[50:].shape, generator=torch.Generator().manual_seed(0)).sign() / 8
    findings = torch.cat([(nines[50:] + noise).clamp(0, 1), ones[:1]])
    assert nearest_ssim(nines[:50], findings).median() > nearest_ssim(ones, findings).quantile(0.9)


@pytest.mark.parametrize("polluted", [0, 5, 300])
def test_how_many_are_polluted_is_estimated(polluted):
    clean, usual, wrong = torch.randn(3, 1000, generator=torch.Generator().manual_seed(0))
    scores = torch.cat([clean - 10, wrong[:polluted]]).sort(descending=True).values
    assert count_suspects(scores, usual) == polluted


@pytest.mark.slow
def test_tracing_finds_what_was_polluted(cli, digits, labels):
    polluted, wrong = np.flatnonzero(labels == 9)[::3], labels.copy()
    wrong[polluted] = 1
    torch.manual_seed(0)
    network = lenet("lenet1")
    twins.trained(network, torch.tensor(digits)[:, None] / 255, torch.tensor(wrong).long())
    save_file(network.state_dict(), "bad.safetensors")
    # The first 800 digits are the seeds, and the rest are traced.
    wrong, polluted = wrong[800:], polluted[polluted >= 800] - 800
    np.save("wrong.npy", wrong)
    np.save("train.npy", digits[800:])
    models = [ZOO[2], "zoo:lenet1,weights=bad.safetensors"]
    settings = {"oracle": "label:from=9,to=1", "constraints": "linf:eps=32", "limit": 800}
    dxkit.run(models, DIGITS, out="run", **settings)
    words = ["trace", "run", "--train", "train.npy", "--train-labels", "wrong.npy"]
    for method, least in (("logits", 0.97), ("ssim", 0.8)):
        done, table = cli.json(*words, "--method", method), pd.read_csv("run/trace.csv")
        hits = table[table.suspect == 1]["index"].isin(polluted).sum()
        assert (done["before"], done["after"], len(table)) == ("9", "1", (wrong == 1).sum())
        assert hits >= least * max(len(polluted), done["suspects"])
    assert "no finding from 3 to 4" in cli.refuses(
        *words, "--from", 3, "--to", 4, "--method", "ssim"
    )
    assert "--train" in cli.refuses("trace", "run")


def test_the_gate_writes_a_test_for_each_fault(cli, stored_run):
    words = ["replay", stored_run.path, "--expect", "fixed", "--junit", "out/gate.xml"]
    assert "findings still fail: " in cli(*words, status=1).stdout
    suite, count = (
        ElementTree.parse("out/gate.xml").find("testsuite"),
        len(dxkit.replay(stored_run).faults),
    )
    assert len(suite.findall("testcase/failure")) == int(suite.get("failures")) == count > 1
    cli(*words, "-m", ZOO[0], "-m", ZOO[0])
    suite = ElementTree.parse("out/gate.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == (str(count), "0")


def test_the_gate_keeps_names_as_text(cli, seeds):
    Path("names.txt").write_text("\n".join(f'<a b="{n}">&\x01' for n in range(10)))
    words = ["-m", f"{ZOO[0]},class_names=names.txt", "-m", ZOO[1], "--constraint", "occlusion"]
    cli("run", *words, "--seeds", seeds, "--out", "run")
    cli("replay", "run", "--junit", "gate.xml")
    assert '<a b="' in ElementTree.parse("gate.xml").find("testsuite/testcase").get("name")
    assert "this command reads" in cli.refuses("replay", "run", "--junit", "names.txt")


def test_the_gate_in_a_test_suite(stored_run, lenets):
    testing.assert_fixed(stored_run.path, [lenets["lenet5"], ZOO[2]])
    with pytest.raises(AssertionError, match=r"lenet\d: \d -> \d .* still fail"):
        testing.assert_fixed(stored_run.path, lenets)


def test_the_gate_also_tries_a_shrunk_findings_first_form():
    def models(level):
        return {
            name: lambda x, at=at: (x.mean((1, 2, 3))[:, None] * 255 - at) * torch.tensor([0, 1])
            for name, at in (("low", level), ("high", 200))
        }

    run = dxkit.run(
        models(107.5), np.full((1, 8, 8), 100, np.uint8), constraints="light", out="run"
    )
    dxkit_triage.shrink(run, models(107.5))
    assert dxkit.replay(run, models(110.5)).reproduced == 0
    with pytest.raises(AssertionError, match="still fail"):
        testing.assert_fixed(run, models(110.5))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("file", ["script.pt", "program.pt2"])
def test_retrained_weights_load_into_a_model_file(file, lenets, digits, labels):
    if file.endswith("pt2"):
        shapes, example = [{0: torch.export.Dim("batch")}], (torch.zeros(2, 1, 28, 28),)
        torch.export.save(
            torch.export.export(lenets["lenet1"], example, dynamic_shapes=shapes), file
        )
    else:
        torch.jit.script(lenets["lenet1"]).save(file)
    run = dxkit.run([file, ZOO[1]], digits[:8], constraints="occlusion", steps=2, out="run")
    data = {"train": digits[:64], "train_labels": labels[:64], "baselines": False}
    done = dxkit_repair.retrain(run, test=digits[64:68], test_labels=labels[64:68], **data)
    both = [file, f"{file},weights={next(iter(done.weights.values()))}"]
    old, new = tools.examine(both, digits[:8]).setup.sample.outputs.values()
    assert not old.equal(new) and old.argmax(1).equal(new.argmax(1))
