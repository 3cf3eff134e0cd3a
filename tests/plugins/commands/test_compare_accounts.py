"""`dxkit compare` passes only what it can account for: every output, and every input."""

import sys
import time
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dxkit
from dxkit.model import watchdog
from dxkit.protocols import Ragged
from dxkit_compare import assert_faithful, compare
from tests.plugins.commands.test_compare_verdict import compared, looking_up, numbered

COUNT = 20
LOGITS = 3 * torch.randn(COUNT, 4, generator=torch.Generator().manual_seed(0))
LABELS, OTHER = LOGITS.argmax(1), torch.arange(100.0).view(COUNT, 5)
PLACE = looking_up(torch.arange(COUNT)).function


def giving(name, **outputs):
    """Each output is a tensor or a `Ragged`, with a row for each of the numbered inputs."""
    options = outputs.pop("options", {})
    return dxkit.Model(
        lambda x: {key: one[PLACE(x)] for key, one in outputs.items()}, name=name, **options
    )


def verdict(old, new, **options):
    models = giving("old", **old), giving("new", **new)
    return compare(*models, numbered(COUNT), steps=1, **options)


def test_an_output_without_a_counterpart_is_inconclusive_until_it_is_named():
    for pair in (
        ({"logits": LOGITS, "state": OTHER}, {"logits": LOGITS}),
        ({"logits": LOGITS}, {"logits": LOGITS, "state": OTHER}),
    ):
        found = verdict(*pair)
        assert found.verdict == "inconclusive" and "--ignore-output state" in found.reasons[0]
        found = verdict(*pair, ignore_outputs="state")
        assert (
            found.verdict == "faithful"
            and "The outputs that you ignored: state." in found.not_tested
        )


def test_only_ignoring_gets_past_an_output_that_differs():
    old, new = {"logits": LOGITS, "state": OTHER}, {"logits": LOGITS, "state": 0 * OTHER}
    assert verdict(old | {"options": {"output_key": "logits"}}, new).verdict == "different"
    assert verdict(old, new, ignore_outputs=["state"]).verdict == "faithful"
    assert verdict(old, new, ignore_outputs=["state", "logits"]).verdict == "inconclusive"
    with pytest.raises(dxkit.InputError, match="Choose from: logits, state"):
        verdict(old, new, ignore_outputs=["stat"])


def test_a_copy_that_lost_a_class_gets_a_verdict():
    found = compared(LOGITS, LOGITS[:, :3])
    assert found.verdict == "different" and "[4]" in str(found) and "[3]" in str(found)


NAMES = ["ant", "bee", "cat", "dog"]
CODES = torch.tensor([3, 7, 1, 0])
LABELLINGS = {
    "numbers": (lambda labels: labels, None),
    "floats": (lambda labels: labels[:, None].float(), None),
    "names": (lambda labels: Ragged(NAMES[one] for one in labels), NAMES),
    "codes": (lambda labels: CODES[labels], ["3", "7", "1", "0"]),
}


@pytest.mark.parametrize("way", LABELLINGS)
def test_a_label_is_checked_against_the_originals_scores(way):
    written, names = LABELLINGS[way]
    old, wrong = {"logits": LOGITS, "options": {"class_names": names}}, LABELS.clone()
    wrong[11] = LOGITS[11].argmin()
    assert verdict(old, {"label": written(LABELS), "probabilities": LOGITS.softmax(1)})
    found = verdict(old, {"label": written(wrong), "probabilities": LOGITS.softmax(1)})
    assert found.verdict == "different" and "input 11" in found.reasons[-1]
    assert found.answers.old[11] != found.answers.new[11]


def test_a_label_may_break_only_a_true_tie():
    logits, labels = LOGITS.clone(), LABELS.clone()
    logits[5], labels[5] = torch.tensor([2.0, 2, 0, 0]), 1
    both = {"logits": logits, "label": logits.argmax(1)}
    assert verdict(both, both | {"label": labels}) and verdict(
        {"logits": logits}, {"label": labels}
    )
    logits[5, 1] = 1.9
    assert not verdict(both, both | {"label": labels})


def test_a_masks_classes_are_checked_against_its_scores():
    scores = torch.randn(COUNT, 3, 6, 6, generator=torch.Generator().manual_seed(0))
    classes = scores.argmax(1, keepdim=True)
    assert verdict({"out": scores}, {"out": classes})
    classes[7, 0, 2, 2] = scores[7, :, 2, 2].argmin()
    assert verdict({"out": scores}, {"out": classes}).verdict == "different"
    assert verdict({"out": scores.argmax(1)}, {"out": classes}).verdict == "different"


@given(st.integers(0, COUNT - 1), st.sampled_from(["value", "length", "word"]))
def test_one_change_in_one_ragged_row_fails(row, change):
    rows, words = (
        [torch.arange(at + 1.0) for at in range(COUNT)],
        [f"no {at}" for at in range(COUNT)],
    )
    old = {"logits": LOGITS, "rows": Ragged(rows), "words": Ragged(words)}
    if change == "word":
        words[row] += "!"
    else:
        rows[row] = rows[row] + 0.01 if change == "value" else rows[row][:-1]
    found = verdict(old, old | {"rows": Ragged(rows), "words": Ragged(words)})
    assert found.verdict == "different" and f"The worst is input {row}." in found.reasons[-1]


def detections(count=130, order=slice(None), keypoints=1.0):
    corners = torch.stack([torch.arange(count) / 30, torch.zeros(count)], 1)
    own = {
        "boxes": torch.cat([corners, corners + 0.02], 1),
        "scores": torch.linspace(0.9, 0.1, count),
    }
    own |= {"labels": torch.zeros(count).long(), "keypoints": keypoints * corners[:, None]}
    shifts = torch.arange(COUNT) / 1000
    return {
        key: Ragged(
            (one + shift * one.is_floating_point()).to(one.dtype)[order] for shift in shifts
        )
        for key, one in own.items()
    }


def test_every_box_counts_in_any_order_with_its_keypoints():
    assert verdict(detections(), detections(order=torch.arange(130).flip(0)))
    for broken in (detections(order=slice(125)), detections(keypoints=1.01)):
        assert verdict(detections(), broken).verdict == "different"


def raises():
    raise ValueError("no luck")


@pytest.mark.parametrize("place", [0, 13])
@pytest.mark.parametrize(
    ("fail", "said"),
    [
        (raises, "ValueError: no luck"),
        (sys.exit, "SystemExit"),
        pytest.param(lambda: time.sleep(600), "no answer in", marks=pytest.mark.slow),
    ],
)
def test_a_copy_that_fails_on_an_input_gets_a_verdict_that_names_it(fail, said, place, monkeypatch):
    for name in ("FIRST_WAIT", "LEAST_WAIT", "LATER_WAIT"):
        monkeypatch.setattr(watchdog, name, 0.2 if name == "LATER_WAIT" else 1)
    monkeypatch.setattr(watchdog, "TICK", 0.02)

    def new(images):
        return fail() if place in PLACE(images) else LOGITS[PLACE(images)]

    found = compare(giving("old", logits=LOGITS), new, numbered(COUNT), steps=1)
    assert found.verdict == "different" and found.real.inputs == COUNT - 1
    assert f"new fails on input {place}," in found.reasons[0] and said in found.reasons[0]


@pytest.mark.slow
def test_the_reports_of_such_a_copy_are_written(cli, seeds):
    Path("net.py").write_text(
        "import sys, numpy, torch\nfrom dxkit_zoo import load\nnet = load('lenet1').module\n"
        f"odd = torch.tensor(numpy.load('{seeds}')[20]) / 255\n"
        "new = lambda x: sys.exit() if any(one[0].equal(odd) for one in x) else net(x)\n"
    )
    words = ["--seeds", seeds, "--junit", "a.xml", "--html", "a.html", "--markdown", "a.md"]
    cli("compare", "zoo:lenet1", "net.py:new", *words, status=1)
    assert all("input 20" in Path(f"a.{end}").read_text() for end in ("xml", "html", "md"))


def test_a_failure_is_said_once():
    found = compared(LOGITS, LOGITS * 1.1)
    assert not found.variations and len(found.reasons) == 1


def test_a_gap_like_16_bit_rounding_is_called_that():
    for dtype in ("float16", "bfloat16"):
        found = compared(LOGITS, LOGITS.to(getattr(torch, dtype)).float())
        assert found.verdict == "different" and "16-bit rounding" in found.advice[0]
    assert "16" not in "".join(compared(LOGITS, LOGITS + 0.002).advice)


def test_a_result_is_true_only_if_it_passed_and_prints_as_its_summary():
    old, seeds = giving("old", logits=LOGITS), numbered(COUNT)
    found = assert_faithful(old, giving("new", logits=LOGITS), seeds, steps=1)
    assert found and str(found).endswith(
        "IDENTICAL: Every output was exactly equal on every input tried."
    )
    assert not compared(LOGITS, -LOGITS)
    with pytest.raises(AssertionError, match=r"(?s)^DIFFERENT: .*answers +20 of 20 changed"):
        assert_faithful(old, giving("new", logits=-LOGITS), seeds, steps=1)
