"""The criteria against dnn-tip on real LeNet activations, and against cases worked by hand."""

import numpy as np
import pytest
import torch
from dnn_tip.surprise import DSA, LSA, MDSA, SurpriseCoverageMapper
from hypothesis import given
from hypothesis import strategies as st

import dxkit
from dxkit.registry import Registry
from dxkit_zoo import DIGITS
from dxkit_zoo.loader import load
from tests.reference_criteria import dnn_tip_coverage, layers_of

REGISTRY = Registry()


def activations(*layers, outputs=None):
    layers = [torch.as_tensor(np.array(layer), dtype=torch.float64) for layer in layers]
    outputs = layers[-1] if outputs is None else torch.as_tensor(outputs)
    return dxkit.Activations({str(n): layer for n, layer in enumerate(layers)}, outputs)


def measure(spec, test, train=None):
    criterion = REGISTRY.make("criterion", spec)
    if train is not None:
        criterion.fit(train, train.predicted)
    criterion.update(test)
    return criterion


@pytest.fixture(scope="module", params=["lenet1", "lenet5"])
def real(request):
    digits, model = np.load(DIGITS)["digits"], load(request.param)
    train, test = digits[:1500], digits[1500:]
    layers = [
        [one.astype(float) for one in layers_of(model.function, part)] for part in (train, test)
    ]
    return model, train, test, *layers


@pytest.mark.parametrize("c", [0, 0.1])
def test_neuron_criteria_raise_the_flags_of_dnn_tip(real, c):
    *_, train, test = real
    theirs = dnn_tip_coverage(train, test, sections=50, c=c)
    specs = {
        "nc": "nc:scaling=raw",
        "kmnc": "kmnc:k=50",
        "nbc": f"nbc:c={c}",
        "snac": f"snac:c={c}",
    }
    ours = {
        name: measure(spec, activations(*test), activations(*train) if name != "nc" else None)
        for name, spec in specs.items()
    }
    known, seen = np.concatenate(train, 1), np.concatenate(test, 1)
    dead, floor = known.max(0) == known.min(0), (known.min(0) == 0) & (seen.min(0) == 0)
    assert np.array_equal(ours["nc"].covered[:, 0], theirs["nc"])
    assert np.array_equal(ours["kmnc"].covered[:-1].view(-1, 50), theirs["kmnc"])
    assert np.array_equal(measure("topk", activations(*test)).covered[:, 0], theirs["topk"])
    # The documented difference: dnn-tip counts a value that equals its bound.
    above = np.where(dead, seen.max(0) > 0, theirs["snac"])
    below = theirs["nbc"][:, 0] & ~floor
    assert np.array_equal(ours["snac"].covered[:, 0], above)
    assert np.array_equal(ours["nbc"].covered, np.stack([below, above], 1))
    assert above.any() and not above.all()
    assert ours["kmnc"].counts() == {"dead": dead.sum(), "constant": 0}


def test_the_whole_path_agrees_with_dnn_tip(real):
    model, train, test, known, seen = real
    theirs = dnn_tip_coverage(known, seen, sections=50)
    specs = {"nc:scaling=raw": "nc", "kmnc:k=50": "kmnc", "topk": "topk"}
    (ours,) = dxkit.coverage(model, test, list(specs), train=train, batch_size=77).coverage.values()
    for spec, name in specs.items():
        assert ours[spec] == pytest.approx(theirs[name].mean(), abs=3e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The version of scipy")
@pytest.mark.parametrize(("name", "upper"), [("lsa", 40), ("dsa", 2), ("mdsa", 12)])
def test_surprise_agrees_with_dnn_tip(real, name, upper):
    *_, train, test = real
    # dnn-tip's LSA fails on a neuron that is constant in a class, as dense ReLUs are; so read the
    # second convolution's channels, which all vary.
    known, seen = (activations(one[1], one[-1]) for one in (train, test))
    known_classes, classes = known.predicted.numpy(), seen.predicted.numpy()
    if name == "dsa":
        theirs = DSA(train[1], known_classes, badge_size=500)(test[1], classes)
    else:
        theirs = np.zeros(len(classes))
        for label in range(10):
            fitted = {"lsa": LSA, "mdsa": MDSA}[name](train[1][known_classes == label])
            theirs[classes == label] = fitted(test[1][classes == label])
        theirs = theirs if name == "lsa" else np.sqrt(theirs)
    ours = measure(f"{name}:max={upper},buckets=40", seen, known)
    assert np.isfinite(theirs).all()
    assert ours.surprise(seen).numpy() == pytest.approx(theirs, rel=1e-6, abs=1e-6)
    buckets = SurpriseCoverageMapper(40, upper).get_coverage_profile(theirs).any(0)
    assert ours.compute() == buckets.mean() > 0


@pytest.mark.parametrize("name", ["lsa", "mdsa"])
def test_a_dead_or_repeated_neuron_does_not_break_surprise(real, name):
    *_, train, test = real

    def surprise(widen):
        known, seen = (activations(widen(one[1]), one[-1]) for one in (train, test))
        return measure(name, seen, known).surprise(seen)

    plain = surprise(lambda layer: layer)
    torch.testing.assert_close(surprise(lambda layer: np.c_[layer, 0 * layer[:, :1]]), plain)
    assert surprise(lambda layer: np.c_[layer, layer[:, :1]]).isfinite().all()


def test_sections_and_bounds_by_hand():
    # An ordinary neuron from 0 to 4, a dead one, and a constant one.
    train = activations([[0, 0, 7], [4, 0, 7]])
    test = activations([[0.5, 0, 7], [4, 0, 6], [5, 1, 7]])
    sections = measure("kmnc:k=4", test, train)
    assert sections.compute() == 2 / 12
    assert sections.by_neuron()["0"].tolist() == [0.5, 0, 0]
    assert sections.counts() == {"dead": 1, "constant": 1}
    assert measure("nbc", test, train).compute() == 3 / 6
    assert measure("snac", test, train).compute() == 2 / 3
    assert measure("snac:c=0.6", test, train).compute() == 1 / 3  # 5 is under 4 + 0.6 × 2.
    assert measure("nbc", train, train).compute() == 0


def test_top_k_and_its_patterns_by_hand():
    first, second = [[3, 2, 1, 0], [2, 3, 0, 1], [9, 0, 0, 0]], [[1, 2], [2, 1], [1, 2]]
    assert measure("topk:k=2", activations(first)).compute() == 2 / 4
    assert measure("topk:k=2", activations(first, second)).compute() == 4 / 6
    assert measure("topk-patterns:k=2", activations(first)).compute() == 2
    assert measure("topk-patterns:k=1", activations(first)).compute() == 2
    assert measure("topk-patterns:k=1", activations(first, [[1, 2], [2, 1], [2, 1]])).compute() == 3


def test_layer_covariance_by_hand():
    # Variances 1 and 4, covariance -2: (1 + 2 + 2 + 4) / 4. Then one neuron of variance 9.
    assert measure("nlc", activations([[1, 4], [3, 0]], [[0], [6]])).compute() == 2.25 + 9


def test_nearest_by_hand():
    # (3, 4) is just 5 from the first; (6, 8) is 10 from it; (6, 4) is 4 from (6, 8).
    points = activations([[0, 0], [3, 4], [6, 8], [6, 4]])
    assert measure("nearest:threshold=5", points).kept.tolist() == [[0, 0], [6, 8]]


@given(st.integers(0, 10**6), st.integers(1, 30))
def test_streamed_ranges_and_thinned_traces_equal_those_of_the_whole(seed, size):
    values = np.random.default_rng(seed).normal(1000, 1, (30, 4))
    ranges, surprise = (REGISTRY.make("criterion", spec) for spec in ("nbc", "mdsa:traces=10"))
    for start in range(0, 30, size):
        for criterion in (ranges, surprise):
            criterion.fit(batch := activations(values[start : start + size]), batch.predicted)
    assert np.array_equal(ranges.ranges.high, values.max(0))
    assert ranges.ranges.deviation.numpy() == pytest.approx(values.std(0))
    assert np.array_equal(surprise.state_dict()["traces"], values[::4])


@pytest.mark.parametrize(
    ("spec", "row", "expected"),
    [
        ("nc:scaling=raw,threshold=5", [9, 1, 4], [0, 0, 1]),
        ("snac", [9, 3, 1], [0, 1 / 4, 0]),
        ("nbc", [3, 0.1, 1.2], [0, 0, -1 / 3]),
        ("topk:k=1", [4, 1, 2], [-1 / 4, 0, 1 / 4]),
        ("snac:aim=largest,k=2", [9, 1, 3], [1, 0, 1]),
    ],
)
def test_which_way_each_criterion_steers(spec, row, expected):
    train = activations([[0, 0, 1], [4, 4, 4]]) if "nac" in spec or "nbc" in spec else None
    criterion = measure(spec, activations([[9, 2, 2]]), train)
    given = activations([row])
    given["0"].requires_grad_()
    target = criterion.target(given, criterion.pick(1, torch.Generator()))
    assert torch.autograd.grad(target, given["0"])[0][0].tolist() == pytest.approx(expected)


def test_random_aims_are_drawn_from_what_is_empty():
    train, generator = activations([[0, 0], [4, 0]]), torch.Generator().manual_seed(0)
    sections = measure("kmnc:k=4", activations([[0.5, 0], [2.5, 0]]), train)
    assert set(sections.pick(50, generator)["section"].tolist()) == {1, 3}
    target = sections.target(activations([[0.5, 0]]), {"section": torch.tensor([3])})
    assert target.item() == -(3.5 - 0.5) / 4
    neurons = measure("nc:scaling=raw,aim=random", activations([[1, 0, 0]]))
    assert set(neurons.pick(50, generator)["pick"].tolist()) == {1, 2}
