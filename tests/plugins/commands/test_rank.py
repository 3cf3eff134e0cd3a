import csv
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from dnn_tip.neuron_coverage import NAC
from dnn_tip.prioritizers import cam
from PIL import Image
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression

import dxkit
from dxkit_rank import apfd, rank
from dxkit_zoo import DIGITS
from tests.conftest import AWAKE, MODELS, ZOO
from tests.detectors import Cells, as_tensor, scenes, segmenter

ROWS = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)


def table(path="ranked.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def shares(network, digits):
    return softmax(network(torch.tensor(digits)[:, None] / 255).detach().double().numpy(), 1)


def linear(seed, width):
    torch.manual_seed(seed)
    return torch.nn.Linear(6, width)


def values(network):
    return network(torch.tensor(ROWS)).detach().double().numpy()


def assert_ranked(ranking, expected):
    assert ranking.scores == pytest.approx(expected[ranking.order], rel=1e-3, abs=1e-9)
    assert (np.diff(ranking.scores) <= 0).all()
    assert sorted(ranking.order) == list(range(len(expected)))


def test_one_model_is_ranked_by_deepgini(lenets, digits):
    ranking = rank("zoo:lenet1", digits[:60], batch_size=7)
    assert ranking.by == "uncertainty"
    assert_ranked(ranking, 1 - (shares(lenets["lenet1"], digits[:60]) ** 2).sum(1))


def test_rivals_rank_by_their_doubt_of_the_first_models_answer(lenets, digits, cli, seeds):
    every = np.stack([shares(one, digits[:24]) for one in lenets.values()])
    answers = every.argmax(2)
    expected = 1 - every.mean(0)[np.arange(24), answers[0]]
    assert_ranked(rank(ZOO, seeds), expected)

    said = cli.json("rank", *MODELS, "--inputs", seeds, "--out", "ranked.csv", "--top", 12)
    assert (said["by"], said["model"], said["inputs"]) == ("disagreement", "lenet1", 24)
    order = np.argsort(-expected)[:12]
    assert [int(row["index"]) for row in table()] == order.tolist()
    assert [int(row["rank"]) for row in table()] == list(range(1, 13))
    assert [int(row["lenet4 answer"]) for row in table()] == answers[1, order].tolist()
    assert said["first"][0]["score"] == pytest.approx(expected.max(), rel=1e-3)


def test_mistakes_come_early(lenets, digits):
    wrong = shares(lenets["lenet1"], digits).argmax(1) != np.load(DIGITS)["labels"]
    assert apfd(rank(ZOO, digits).order, wrong) > 0.95


def test_a_criterion_orders_as_dnn_tip_does():
    network = torch.nn.Sequential(linear(0, 60), torch.nn.ReLU(), torch.nn.Linear(60, 1))
    scores, profiles = NAC(0.6)([values(network[:2]), values(network)])
    model = dxkit.Model(network, outputs="values")
    ranking = rank(model, ROWS, "nc:threshold=0.6,scaling=raw", batch_size=7, out="ranked.csv")
    chosen = int((ranking.scores > 0).sum())
    assert chosen > 3
    assert ranking.order[:chosen].tolist() == list(cam(scores, profiles))[:chosen]
    assert [float(row["alone"]) for row in table()] == scores[ranking.order].tolist()


def test_a_criterion_is_fitted_or_loads_its_fit(digits):
    train, inputs = digits[100:200], digits[:30]
    dxkit.coverage("zoo:lenet1", inputs, "kmnc:k=5", train=train, save_fit="fit.safetensors")
    fitted = rank("zoo:lenet1", inputs, "kmnc:k=5", train=train)
    loaded = rank("zoo:lenet1", inputs, "kmnc:k=5", train="fit.safetensors")
    assert fitted.order.tolist() == loaded.order.tolist()
    whole = dxkit.coverage("zoo:lenet1", inputs, "kmnc:k=5", train=train).coverage["lenet1"]
    assert fitted.scores.sum() == pytest.approx(whole["kmnc:k=5"] * 26 * 5)


def test_a_third_partys_criterion_needs_two_methods(digits):
    class Answers:
        unit, seen = "count", frozenset()

        def update(self, activations):
            self.seen |= set(activations.predicted.tolist())

        def compute(self):
            return len(self.seen)

    ranking = rank("zoo:lenet1", digits[:100], Answers())
    assert sorted(row["lenet1 answer"] for row in ranking.first) == list("0123456789")
    # All add as much at first, so the least certain leads.
    assert ranking.order[0] == rank("zoo:lenet1", digits[:100]).order[0]
    assert rank(ZOO, digits[:20], AWAKE).scores[0] > 0


def test_files_keep_their_places_and_names_and_skips_are_told(cli, digits):
    Path("in").mkdir()
    names = ["+1.png", "-broken.png", "=cmd().png", "zé,2.png"]
    for name, digit in zip(names, digits, strict=False):
        Image.fromarray(digit).save(f"in/{name}")
    Path("in/-broken.png").write_bytes(b"no picture")
    result = cli("rank", *MODELS, "--inputs", "in", "--out", "new/ranked.csv")
    assert "Skipped: 1 input" in result.stdout
    assert "-broken.png" in result.stderr
    rows = {row["index"]: row["name"] for row in table("new/ranked.csv")}
    assert rows == {"0": "'+1.png", "2": "'=cmd().png", "3": "zé,2.png"}
    ranking = rank(ZOO, "in")
    assert (sorted(ranking.order), list(ranking.skipped)) == ([0, 2, 3], [1])


def test_text_is_shown_and_stays_text(cli):
    Path("lines.txt").write_text(
        "A good, good, good film.\n\n=good() it is\nIt is good \x1b[2J and so good\n"
    )
    Path("net.py").write_text(
        "def net(texts):\n    return [[0.5, float(one.count('good'))] for one in texts]\n"
    )
    result = cli(
        "rank",
        "-m",
        "net.py:net",
        "--inputs",
        "lines.txt",
        "--out",
        "ranked.csv",
        "--domain",
        "text",
    )
    assert "\x1b" not in result.stdout
    texts = {row["index"]: row["text"] for row in table()}
    assert texts["2"] == "'=good() it is"
    assert list(texts.items())[-1] == ("0", "A good, good, good film.")


def test_estimators_on_a_table():
    frame = pd.DataFrame(ROWS.astype(float)).add_prefix("x")
    classifier = LogisticRegression().fit(frame, np.where(frame.x0 > 0, "yes", "no"))
    chance = classifier.predict_proba(frame)[:, 1]
    ranking = rank({"it": classifier}, frame)
    assert_ranked(ranking, 2 * chance * (1 - chance))
    assert ranking.first[0]["it answer"] == (
        "yes (1)" if chance[ranking.order[0]] > 0.5 else "no (0)"
    )

    first, second = (LinearRegression().fit(frame, frame[name]) for name in ("x0", "x1"))
    assert_ranked(rank({"a": first, "b": second}, frame), np.abs(ROWS[:, 0] - ROWS[:, 1]))


def test_embeddings_are_compared_by_their_cosine():
    pair = linear(0, 12), linear(1, 12)
    first, second = (one / np.linalg.norm(one, axis=1)[:, None] for one in map(values, pair))
    models = {
        name: dxkit.Model(one, outputs="embedding") for name, one in zip("ab", pair, strict=True)
    }
    assert_ranked(rank(models, ROWS, domain="array"), 1 - (first * second).sum(1))


def test_labels_are_each_a_decision():
    pair = linear(0, 4), linear(1, 4)
    first, second = (expit(values(one)) for one in pair)
    squashed = [torch.nn.Sequential(one, torch.nn.Sigmoid()) for one in pair]
    gini, mean = (2 * first * (1 - first)).mean(1), (first + second) / 2
    assert_ranked(rank(squashed[0], ROWS), gini)
    assert_ranked(rank(dxkit.Model(pair[0], outputs="multi-label"), ROWS), gini)
    assert_ranked(
        rank({"a": squashed[0], "b": squashed[1]}, ROWS),
        np.where(first > 0.5, 1 - mean, mean).mean(1),
    )
    assert "outputs=multi-label" in rank(pair[0], ROWS).notes[0]


def test_bare_decisions_are_votes():
    networks = [linear(seed, 3) for seed in range(3)]
    bare = {f"m{n}": lambda x, one=one: one(x).argmax(1) for n, one in enumerate(networks)}
    answers = np.stack([values(one).argmax(1) for one in networks])
    ranking = rank(bare, ROWS)
    assert_ranked(ranking, (answers != answers[0]).mean(0))
    assert "the same score" in ranking.notes[-1]
    doubt = 1 - softmax(values(networks[1]), 1)[np.arange(40), answers[0]]
    assert_ranked(rank({"bare": bare["m0"], "scores": networks[1]}, ROWS), doubt / 2)


def test_masks_are_scored_pixel_by_pixel():
    images, pair = scenes(6)[0], (segmenter(1), segmenter(2))
    first, second = (softmax(one(as_tensor(images)).detach().double().numpy(), 1) for one in pair)
    gini = (1 - (first**2).sum(1)).mean((1, 2))
    assert_ranked(rank(pair[0], images), gini)
    assert_ranked(rank({"last": lambda x: pair[0](x).softmax(1).movedim(1, 3)}, images), gini)
    agreed = np.take_along_axis(first + second, first.argmax(1)[:, None], 1) / 2
    assert_ranked(rank({"a": pair[0], "b": pair[1]}, images), 1 - agreed.mean((1, 2, 3)))
    bare = {"a": lambda x: pair[0](x).argmax(1), "b": lambda x: pair[1](x).argmax(1)}
    assert_ranked(rank(bare, images), (first.argmax(1) != second.argmax(1)).mean((1, 2)) / 2)


def test_detections_are_matched_in_any_order():
    images = scenes(6)[0]
    found = Cells(gain=40)(as_tensor(images))
    scores = [one["scores"].detach().numpy() for one in found]
    assert_ranked(rank(Cells(gain=40), images), np.array([(2 * s * (1 - s)).sum() for s in scores]))
    assert rank({"a": Cells(), "b": Cells(backwards=True)}, images).scores.max() < 1e-6

    def without_first(batch):
        return [{key: part[1:] for key, part in one.items()} for one in Cells(gain=40)(batch)]

    lost = np.array([one[0] for one in scores])
    assert_ranked(rank({"a": Cells(gain=40), "b": without_first}, images), lost)


@pytest.mark.parametrize("by", ["uncertainty", "topk:k=1"])
def test_inputs_that_give_nan_come_first(by):
    network, rows = linear(0, 3), ROWS.copy()
    rows[[20, 33], 0] = 99

    def broken(batch):
        return torch.where(batch[:, :1] > 50, torch.nan, network(batch))

    ranking = rank({"it": broken}, rows, by, out="ranked.csv", batch_size=1)
    assert (ranking.order[:2].tolist(), ranking.non_finite) == ([20, 33], 2)
    assert (table()[0]["score"], table()[0]["it answer"]) == ("", "NaN, infinity or an error")
    rest = rank(network, np.delete(rows, [20, 33], 0), by).order
    assert ranking.order[2:].tolist() == np.delete(np.arange(40), [20, 33])[rest].tolist()


@pytest.mark.parametrize(
    ("models", "options", "cure"),
    [
        ([linear(0, 1)], {}, "outputs=values or outputs=logits"),
        ([dxkit.Model(linear(0, 2), outputs="values")], {}, "Add a rival with -m"),
        ([lambda x: (x[:, 0] > 0).long()], {}, "Add a rival with -m"),
        ([lambda x: (x[:, :3] > 0).long()], {}, "wholly sure"),
        ([lambda x: (x[:, 0] > 0).long()], {"by": "nc"}, "No input adds anything"),
        ([linear(0, 3)], {"by": "disagreement"}, "only one model"),
        ([linear(0, 3), linear(0, 4)], {}, "different numbers of outputs"),
        ([linear(0, 3), dxkit.Model(linear(0, 3), outputs="values")], {}, "cannot be compared"),
        (
            [dxkit.Model(linear(0, 2), class_names=list(n)) for n in ("ab", "ba")],
            {},
            "another order",
        ),
        ([dxkit.Model(lambda x: (x, x), output_key="all")], {}, "output_key"),
        ([linear(0, 3)], {"by": "uncertanty"}, "Did you mean uncertainty"),
        ([linear(0, 3)], {"by": "snac"}, "Add --train"),
        ([linear(0, 3)], {"top": 0}, "--top"),
    ],
)
def test_what_cannot_be_ranked_is_refused_with_its_cure(models, options, cure):
    with pytest.raises(dxkit.InputError, match=cure):
        rank(dict(zip("ab", models, strict=False)), ROWS, out="ranked.csv", **options)
    assert not list(Path().iterdir())


def test_no_file_is_lost(cli):
    Path("rows.csv").write_text("kept")
    words = ("rank", "-m", "zoo:lenet1", "--inputs")
    assert "would be lost" in cli.refuses(*words, "rows.csv", "--out", "./rows.csv", "--overwrite")
    assert "--overwrite" in cli.refuses(*words, DIGITS, "--out", "rows.csv")
    assert "one .csv file" in cli.refuses(*words, DIGITS, "--out", "ranked.xlsx")
    assert "cannot be written" in cli.refuses(*words, DIGITS, "--out", "rows.csv/ranked.csv")

    broken = []

    def fails_late(batch):
        broken.extend((batch == torch.tensor(ROWS[-1])).all(1).nonzero())
        if broken:
            raise RuntimeError("out of order")
        return batch

    with pytest.raises(dxkit.InputError, match="out of order"):
        rank({"it": fails_late}, ROWS, out="rows.csv", overwrite=True, batch_size=8)
    assert {one.name: one.read_text() for one in Path().iterdir()} == {"rows.csv": "kept"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_names_its_cure(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Path("/dev/full").open("w+b"))  # noqa: SIM115
    with pytest.raises(dxkit.InputError, match="Set TMPDIR"):
        rank(linear(0, 3), ROWS)


@pytest.mark.parametrize("by", ["uncertainty", "topk:k=1"])
def test_a_single_input_is_ranked(by):
    assert rank(linear(0, 3), ROWS[:1], by, domain="array").order.tolist() == [0]


def test_pairs_are_chosen_until_all_that_the_inputs_cover_is_covered(digits):
    ranking = rank("zoo:lenet1", digits[:40], "ssc")
    chosen = ranking.order[: np.flatnonzero(ranking.scores)[-1] + 1]
    whole, part = (
        dxkit.coverage("zoo:lenet1", one, "ssc", noise=False).coverage["lenet1"]["ssc"]
        for one in (digits[:40], digits[chosen])
    )
    assert len(chosen) < 40
    assert part == pytest.approx(whole, abs=0.02)
