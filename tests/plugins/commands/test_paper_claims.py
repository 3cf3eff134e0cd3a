"""Each claim's wording and verdict, from made-up figures on both sides of its stated test."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dxkit_examples.papers import maxplore, neurons, repair, searching, twins
from dxkit_examples.papers.lab import Digits, Lab, Subject

NAMES = ("a", "b", "c")


class Searched(list):
    """A run of 110 seeds, of which the models agreed on 100."""

    path = None

    def __init__(self, found=0, **figures):
        super().__init__(range(found))
        seeds = {"screened": 110, "already_disagree": 7, "out_of_scope": 3}
        self.figures = {"findings": found, "steps": 0, **seeds, **figures}

    def summary(self):
        return self.figures


class Given(Lab):
    """A lab of full size on MNIST alone, whose searches end as it is told."""

    mnist = Subject("MNIST", dict.fromkeys(("lenet1", "lenet4", "lenet5")), None, "image", "")
    test = training = Digits(np.zeros((4, 28, 28), np.uint8), np.array([0, 0, 1, 1]))

    def __init__(self, *runs):
        super().__init__(None, False, None, Path())
        self.search = in_turn(*runs, *[Searched()] * 9)

    def subjects(self, photos=True):
        yield self.mnist


def in_turn(*results):
    remaining = iter(results)
    return lambda *_, **__: next(remaining)


def verdicts(result):
    return [(claim.measured, claim.held) for claim in result.claims]


@pytest.mark.parametrize(("most", "held"), [(67, True), (66, False)])
def test_differences_must_be_half_as_many_as_the_papers(most, held):
    """The paper has 3,868 of 6,000, and half of that is 96.7 of 300."""
    result = searching.differences(Given(*map(Searched, (99, 10, most, 20))))
    assert verdicts(result) == [(f"10% to {most}%", held)]
    assert result.claims[0].paper == "41% to 98%"
    assert result.tables[0][1] == ["MNIST", "lenet1", "54%", "10% (10 of 100)", "99% (99 of 100)"]


def test_diversity_wants_more_distance_more_coverage_and_fewer_findings(monkeypatch):
    low = [(900, 0.5, 80), (1000, 0.5, 90), (1400, 0.5, 100)]
    high = [(2000, 0.75, 70)] * 3
    monkeypatch.setattr(searching, "_diversity", in_turn(*low, *high, *high, *low, *low, *low))
    raised, lowered, same = (verdicts(searching.diversity(Given())) for _ in range(3))
    assert raised == [("1,100 → 2,000", True), ("50.0% → 75.0%", True), ("90 → 70", True)]
    assert [held for _, held in lowered + same] == [False] * 6


def test_full_coverage_must_be_full_in_every_model():
    def reaching(*shares):
        coverage = {name: {"nc": share} for name, share in zip(NAMES, shares, strict=True)}
        return Searched(coverage=coverage, seconds=12.3, ending="")

    assert verdicts(searching.full_coverage(Given(reaching(1, 0.99, 1), reaching(1, 1, 1)))) == [
        ("99.0% to 100.0% in 12 s; seeds: 110", False),
        ("100.0% in 12 s; seeds: 110", True),
    ]


def test_a_sweep_holds_within_four_times_and_only_if_every_setting_finds():
    found = (0, 10, 10, 10, 10), (10, 20, 40, 20), (10, 20, 41, 20)
    runs = [Searched(count, seconds=20) for sweep in found for count in sweep]
    assert verdicts(searching.sweeps(Given(*runs))) == [
        ("2.00 s; none at 0.01", False),
        ("0.50 to 2.00 s", True),
        ("0.49 to 2.00 s", False),
    ]


@pytest.mark.parametrize("identical", [None, 5])
def test_twins_must_all_be_split_in_ever_fewer_steps(identical, monkeypatch):
    steps = (identical, 30, 20, 10, 40, 30, 30, 10, None, 30, 20, 10)
    monkeypatch.setattr(twins, "_training", lambda *_, **__: iter(range(99)))
    monkeypatch.setattr(twins, "_split", in_turn(*((one, str(one), "") for one in steps)))
    assert verdicts(twins.near_twins(Given())) == [
        (str(identical), identical is None),
        ("30, 20, 10", True),
        ("40, 30, 30, 10", False),
        ("none, 30, 20, 10", False),
    ]


@pytest.fixture
def activations(monkeypatch):
    """Sets what the neurons of every model read, as `[inputs, neurons]`."""
    seen = dict.fromkeys(Given.mnist.models, SimpleNamespace(model=None))
    exam = SimpleNamespace(models=seen, count=10, seeds=torch.tensor)
    monkeypatch.setattr(neurons, "_examined", lambda *_: exam)
    return lambda rows: monkeypatch.setattr(neurons, "scaled", lambda *_: torch.tensor(rows))


def test_ten_inputs_must_cover_under_half_of_the_neurons_and_all_lines(activations, monkeypatch):
    monkeypatch.setattr(neurons, "line_coverage", in_turn(*[1, 0.5] * 5, 0.9, 0.5))
    activations([[0.8, 0.75, 0, 0], [0.9, 0, 0, 0]])
    assert verdicts(neurons.ten_inputs(Given())) == [
        ("25.0%", True),
        ("100% in 3 of 3 models; at least 100%", True),
    ]
    activations([[0.8, 0, 0, 0], [0, 0.8, 0, 0]])
    assert verdicts(neurons.ten_inputs(Given())) == [
        ("50.0%", False),
        ("100% in 2 of 3 models; at least 90%", False),
    ]


@pytest.mark.parametrize(("strength", "held"), [(0.8, True), (0.7, False)])
def test_a_class_must_share_more_neurons_at_every_threshold(strength, held, activations):
    """All four digits share the first neuron, and the two of a class one more."""
    activations([[1, strength, 0]] * 2 + [[1, 0, strength]] * 2)
    assert verdicts(neurons.overlap(Given())) == [("2.0 against 1.0 at t=0.25", held)]


def test_findings_must_cover_more_at_every_threshold(activations, monkeypatch):
    monkeypatch.setattr(neurons, "_findings", lambda *_: [0, 1])
    monkeypatch.setattr(neurons, "_fgsm", lambda *_: [0, 1])
    monkeypatch.setattr(neurons, "_covered", in_turn(*[0.5, 0.4, 0.3] * 3, 0.2, 0.2, 0.1))
    expected = [("in 3 of 4 cases", False), ("in 4 of 4 cases", True)]
    assert verdicts(neurons.thresholds(Given())) == expected


@pytest.mark.parametrize(
    ("after", "gain", "held"),
    [
        (0.93, "+3.00", [True, True]),
        (0.91, "+1.00", [True, False]),
        (0.9, "+0.00", [False, False]),
    ],
)
def test_retraining_must_gain_and_beat_every_control(after, gain, held, monkeypatch):
    shares = {"before": 0.9, "findings": after, "fgsm": 0.89, "random": 0.9, "none": 0.92}
    outcomes = {
        arm: SimpleNamespace(accuracy=dict.fromkeys(NAMES, share), extra_inputs=0)
        for arm, share in shares.items()
    }
    monkeypatch.setattr("dxkit_repair.retrain", in_turn(SimpleNamespace(outcomes=outcomes)))
    assert verdicts(repair.retraining(Given())) == [
        (f"{gain} points", held[0]),
        ("FGSM inputs -1.00, random inputs +0.00, no extra inputs +2.00", held[1]),
    ]


@pytest.mark.parametrize(
    ("hits", "expected"),
    [
        (281, ("93.7% found, among as many suspects as there are wrong labels", True)),
        (280, ("93.3% found, among as many suspects as there are wrong labels", False)),
    ],
)
def test_tracing_must_come_within_two_points_of_the_paper(hits, expected, monkeypatch):
    """Of 1,000 nines, 300 are polluted, and SSIM suspects all. The paper found 95.6%."""

    def trace(*_, train_labels, method=None, **__):
        wrong = np.flatnonzero(train_labels == 1)
        order = [*wrong[:hits], *np.flatnonzero(train_labels == 9), *wrong[hits:]]
        samples = [SimpleNamespace(index=index) for index in order]
        return SimpleNamespace(samples=samples, suspects=1000 * (method == "ssim"))

    lab = Given()
    lab.training = Digits(None, np.repeat([9, 3], 1000))
    monkeypatch.setattr(repair, "_trained", lambda _: None)
    monkeypatch.setattr("dxkit_repair.trace", trace)
    assert verdicts(repair.pollution(lab)) == [expected]


@pytest.mark.parametrize(
    ("past", "raising", "held"), [(2, 94, [True, True]), (0, 93, [False, False])]
)
def test_one_maxplore_counts_only_what_the_seeds_had_not_passed(past, raising, held, monkeypatch):
    """The seeds pass the first element of both layers, as do all 100 inputs."""
    seeds, first, second = (torch.eye(4).bool()[[0] * count] for count in (1, 100, 100))
    first[:5, 1 : 1 + past] = second[:raising, 1] = True
    maxima = SimpleNamespace(
        alone=None,
        seeds=None,
        search=lambda *_, **__: [SimpleNamespace(input=None)] * 100,
        passed=in_turn(*[{"relu1": seeds, "relu2": seeds}, {"relu1": first, "relu2": second}] * 2),
    )
    monkeypatch.setattr(maxplore, "Maxima", lambda _: maxima)
    expected = [(str(past), held[0]), (f"{raising}%", held[1])]
    assert verdicts(maxplore.one_maxplore(Given())) == expected


@pytest.mark.parametrize(
    ("new", "mean", "deviation"),
    [
        ([0.5, 0.5], ("50.0% against 30.0%", True), ("0.0% against 10.0%", False)),
        ([0.0, 0.4], ("20.0% against 30.0%", False), ("20.0% against 10.0%", True)),
    ],
)
def test_the_newer_maxplore_must_beat_the_older_search(new, mean, deviation, monkeypatch):
    def search(preset, limit, **_):
        shares = new if "topk" in preset and limit == "linf:eps=255" else [0.2, 0.4]
        return [SimpleNamespace(input=share) for share in shares]

    lab = Given()
    maxima = SimpleNamespace(lab=lab, alone=None, seeds=[0], search=search, by_filter=np.array)
    monkeypatch.setattr(maxplore, "Maxima", lambda _: maxima)
    assert verdicts(maxplore.topk_maxplore(lab)) == [mean]
    assert verdicts(maxplore.multi_topk_maxplore(lab)) == [mean, deviation]
