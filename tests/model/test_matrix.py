"""A real search through each loader and each kind of model, with the probe checked by hand."""

import argparse
import copy
import os
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from torch import nn
from torch.nn import functional
from torch.nn.utils import prune

import dxkit
from dxkit import tools
from dxkit_zoo import DIGITS
from dxkit_zoo.loader import load
from tests import twins

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
SEARCH = {"constraints": "linf:eps=48", "out": "run"}


@pytest.fixture
def net():
    return load("lenet5").function.requires_grad_(False)


@pytest.fixture
def x(digits):
    return torch.tensor(digits[:12])[:, None] / 255


def by_hand(net, x):
    """The four activations of LeNet-5, and its logits."""
    first = functional.conv2d(x, net.conv1.weight, net.conv1.bias, padding=2).clamp_min(0)
    pooled = functional.max_pool2d(first, 2)
    second = functional.conv2d(pooled, net.conv2.weight, net.conv2.bias, padding=2).clamp_min(0)
    third = (
        functional.max_pool2d(second, 2).flatten(1) @ net.dense3.weight.T + net.dense3.bias
    ).clamp_min(0)
    fourth = (third @ net.dense4.weight.T + net.dense4.bias).clamp_min(0)
    return [first, second, third, fourth], fourth @ net.logits.weight.T + net.logits.bias


def seen_in(model, x, **settings):
    (examined,) = tools.examine([model], x, **settings).models.values()
    names = [layer.name for layer in examined.layers if layer.kind == "activation"]
    read = examined.read(x, names)
    return examined, [read[name] for name in names], read.outputs


def assert_layers(seen, expected, tolerance=1e-4):
    assert [one.shape for one in seen] == [one.flatten(1).shape for one in expected]
    for ours, theirs in zip(seen, expected, strict=True):
        assert (ours - theirs.flatten(1)).abs().max() <= tolerance * theirs.abs().max()


def saved(state, name="w.pt"):
    torch.save(state, name)
    Path("net.py").write_text(
        "from dxkit_zoo.lenet import lenet\ndef Net(): return lenet('lenet5')"
    )
    return f"net.py:Net,weights={name}"


def prefixed(net, prefix):
    return {prefix + key: value for key, value in net.state_dict().items()}


def as_safetensors(net):
    save_file(prefixed(net, "module."), "w.safetensors")
    return saved({}).replace("w.pt", "w.safetensors")


def as_checkpoint(net):
    optimiser = torch.optim.Adam([nn.Parameter(torch.ones(1))]).state_dict()
    extra = {"args": argparse.Namespace(lr=0.1), "best": np.float64(0.9), "loss": torch.ones(())}
    return saved(
        {"epoch": 3, "optimizer": optimiser, "model": prefixed(net, "module._orig_mod."), **extra}
    )


def as_pruned_weights(net):
    pruned = copy.deepcopy(net)
    prune.l1_unstructured(pruned.dense4, "weight", 0.2)
    net.dense4.weight.copy_(pruned.dense4.weight)
    return saved(pruned.state_dict())


def as_program(net, size, **options):
    torch.export.save(torch.export.export(net, (torch.zeros(size, 1, 28, 28),), **options), "m.pt2")
    return "m.pt2"


def as_script(script):
    torch.jit.save(script, "m.pt")
    return "m.pt"


class Changed(nn.Module):
    """`net`, with something done before and after it."""

    def __init__(self, net, before=lambda x: x, after=lambda y: y):
        super().__init__()
        self.net, self.before, self.after = net, before, after

    def forward(self, x):
        return self.after(self.net(self.before(x)))


def as_keras(net, path):
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            *(layers.Conv2D(6, 5, padding="same", activation="relu"), layers.MaxPool2D()),
            *(layers.Conv2D(16, 5, padding="same", activation="relu"), layers.MaxPool2D()),
            *(layers.Permute((3, 1, 2)), layers.Flatten(), layers.Dense(120, "relu")),
            *(layers.Dropout(0.5), layers.Dense(84, "relu"), layers.Dense(10)),
        ]
    )
    weights = net.state_dict().values()
    model.set_weights([(w.permute(2, 3, 1, 0) if w.ndim == 4 else w.t()).numpy() for w in weights])
    model.save(path)
    return path


def pruned(net):
    prune.l1_unstructured(net.conv2, "weight", 0.3)
    return net


ZEROS = torch.zeros(3, 1, 28, 28)
Result = namedtuple("Result", ["features", "logits"])
FORMS = {
    "state dict": lambda net: saved(net.state_dict()),
    "safetensors": as_safetensors,
    "checkpoint": as_checkpoint,
    "lightning": lambda net: saved(
        {"state_dict": prefixed(net, "model.") | {"loss.weight": ZEROS}}
    ),
    "pruned weights": as_pruned_weights,
    "pt2 of one": lambda net: as_program(net, 1),
    "pt2 of five": lambda net: as_program(net, 5),
    "pt2 of any": lambda net: as_program(net, 2, dynamic_shapes=[{0: torch.export.Dim("n")}]),
    "traced": lambda net: as_script(torch.jit.trace(net, ZEROS)),
    "scripted": lambda net: as_script(torch.jit.script(net)),
    "onnx": lambda net: twins.to_onnx(net, ZEROS, "m.onnx"),
    "onnx of three": lambda net: twins.to_onnx(net, ZEROS, "m.onnx", any_batch=False),
    "onnx with data": lambda net: twins.to_onnx(net, ZEROS, "m.onnx", False, dynamo=True),
    "onnx channels last": lambda net: twins.to_onnx(
        Changed(net, lambda x: x.permute(0, 3, 1, 2)), torch.zeros(3, 28, 28, 1), "m.onnx"
    ),
    "onnx named outputs": lambda net: (
        twins.to_onnx(
            Changed(net, after=lambda y: (-y, y)), ZEROS, "m.onnx", output_names=["other", "scores"]
        )
        + ",output_key=scores"
    ),
    "keras": lambda net: as_keras(net, "m.keras"),
    "keras h5": lambda net: as_keras(net, "m.h5"),
    "compiled": lambda net: torch.compile(net),
    "data parallel": nn.DataParallel,
    "pruned": pruned,
    "double": lambda net: copy.deepcopy(net).double(),
    "tuple": lambda net: Changed(net, after=lambda y: (y.sum(), y)),
    "named tuple": lambda net: Changed(net, after=lambda y: Result(-y, y)),
    "dict": lambda net: Changed(net, after=lambda y: {"aux": -y, "logits": y}),
    "one at a time": lambda net: dxkit.Model(
        Changed(net, lambda x: x.view(1, 1, 28, 28), torch.squeeze), fixed_batch=1
    ),
    "0 to 255": lambda net: dxkit.Model(Changed(net, lambda x: x / 255), range=(0, 255)),
    "normalised": lambda net: dxkit.Model(Changed(net, lambda x: x * 0.3 + 0.1), mean=0.1, std=0.3),
}


def condition(model):
    module = model.function if isinstance(model, dxkit.Model) else model
    parts = list(module.modules()) if isinstance(module, nn.Module) else []
    return [
        (
            part.training,
            len(part._forward_hooks),
            len(part._forward_pre_hooks),
            [(w.requires_grad, w.grad, w.dtype, w.sum().item()) for w in part.parameters(False)],
        )
        for part in parts
    ]


# One of each runtime is enough for `make quick`.
QUICK = {"state dict", "safetensors", "pt2 of five", "traced", "onnx", "keras", "named tuple"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "form", [one if one in QUICK else pytest.param(one, marks=pytest.mark.slow) for one in FORMS]
)
def test_each_form_of_one_lenet(form, net, x):
    model = FORMS[form](net)
    before = condition(model)
    examined, seen, outputs = seen_in(model, x)
    layers, logits = by_hand(net, x)
    assert_layers([*seen, outputs], [*layers, logits])
    assert examined.gradient == "right"

    models = ["zoo:lenet1", model]
    run = dxkit.run(models, x, **SEARCH)
    assert dxkit.replay(run, models).reproduced == len(run) >= 9
    found = torch.tensor(np.stack([np.asarray(finding.input) for finding in run]))
    assert (by_hand(net, found)[1].argmax(1) != load("lenet1")(found).argmax(1)).all()
    assert condition(model) == before


@pytest.mark.slow
@pytest.mark.parametrize("form", ["compiled", "pruned", "double", "one at a time"])
def test_a_module_is_as_it_was_after_an_error(form, net, x):
    def fails_later(inputs):
        calls.append(1)
        return net(inputs) if len(calls) < 30 else 1 / 0

    calls, model = [], FORMS[form](copy.deepcopy(net).train().requires_grad_())
    before = condition(model)
    with pytest.raises(dxkit.InputError, match="ZeroDivisionError"):
        dxkit.run([model, fails_later], x, steps=99, out="run")
    assert condition(model) == before


class Tokens(nn.Module):
    """Reads a digit's rows as a sequence. With as many neurons as rows, the axes look alike."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.head = kind, nn.Linear(28, 10)
        self.body = {
            "transformer": nn.TransformerEncoderLayer(
                28, 2, 28, activation="gelu", batch_first=True
            ),
            "lstm": nn.LSTM(28, 28, batch_first=True),
            "gru": nn.GRU(28, 28),
        }[kind]

    def forward(self, images):
        rows = images[:, 0]
        if self.kind == "gru":
            return self.head(self.body(rows.transpose(0, 1))[0].mean(0))
        return self.head((self.body(rows)[0] if self.kind == "lstm" else self.body(rows)).mean(1))

    def by_hand(self, images):
        rows, body = images[:, 0], self.body
        if self.kind == "transformer":
            mixed = body.norm1(rows + body.self_attn(rows, rows, rows)[0])
            return functional.gelu(body.linear1(mixed)).mT
        hidden = cell = torch.zeros(len(rows), 28)
        states = []
        for row in rows.unbind(1):
            new = (row @ body.weight_ih_l0.T + body.bias_ih_l0).split(28, 1)
            old = (hidden @ body.weight_hh_l0.T + body.bias_hh_l0).split(28, 1)
            gates = [(a + b).sigmoid() for a, b in zip(new, old, strict=True)]
            if self.kind == "lstm":
                cell = gates[1] * cell + gates[0] * (new[2] + old[2]).tanh()
                hidden = gates[3] * cell.tanh()
            else:
                hidden = (1 - gates[1]) * (new[2] + gates[0] * old[2]).tanh() + gates[1] * hidden
            states.append(hidden)
        return torch.stack(states, 2)


@pytest.mark.parametrize("kind", ["transformer", "lstm", "gru"])
def test_sequence_models(kind, x):
    torch.manual_seed(0)
    model = Tokens(kind).eval()
    assert_layers(seen_in(model, x)[1], [model.by_hand(x)])
    assert len(dxkit.run([model], x, oracle="changed", **SEARCH)) >= 6


def test_options_are_applied_in_their_stated_order():
    Path("m.py").write_text("def same(batch):\n    return batch")
    spec = "m.py:same,size=1x2,bgr=true,range=0,255,mean=1/2/3,std=2,channels_last=true"
    image = torch.tensor([0.0, 0.2, 1.0])[None, :, None, None].expand(1, 3, 4, 4)
    assert seen_in(spec, image)[2][0].tolist() == pytest.approx([127, 24.5, -1.5] * 2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["estimator", "method", "scores", "classes", "numpy"])
def test_black_boxes_judge_while_a_network_steers(kind, digits, x):
    rows, labels = digits[500:].reshape(-1, 784) / 255, np.load(DIGITS)["labels"][500:]
    fitted = {"scores": LinearSVC, "classes": DecisionTreeClassifier}.get(kind, LogisticRegression)
    fitted = fitted(random_state=0).fit(rows, labels)
    box = {
        "method": lambda batch: fitted.predict_proba(batch.flatten(1)),
        "classes": lambda batch: fitted.predict(batch.flatten(1)),
        "numpy": lambda batch: fitted.predict_log_proba(batch.astype("f8").reshape(-1, 784)),
    }.get(kind, fitted)
    run = dxkit.run(["zoo:lenet5", box], x, **SEARCH)
    found = np.stack([np.asarray(finding.input) for finding in run])
    assert len(run) >= 12 - run.summary()["already_disagree"] - 1 > 3
    assert (
        fitted.predict(found.reshape(-1, 784))
        != load("lenet5")(torch.tensor(found)).argmax(1).numpy()
    ).all()


def test_an_estimator_gets_its_columns_by_name():
    table = pd.DataFrame({"a": [0.0, 1, 2, 3], "b": [5.0, 3, 4, 1]})
    fitted = LogisticRegression().fit(table, ["no", "no", "yes", "yes"])
    exam = tools.examine([fitted], table)
    assert exam.models["LogisticRegression"].class_names == ["no", "yes"]
    turned = tools.examine([fitted], table[["b", "a"]]).models["LogisticRegression"].model
    given = torch.tensor(table[["b", "a"]].to_numpy().tolist())
    assert turned(given).numpy() == pytest.approx(fitted.predict_proba(table), abs=1e-6)
    with pytest.raises(dxkit.InputError, match="in another order"):
        tools.examine([dxkit.Model(fitted, frame=False)], table[["b", "a"]])


HEADS = {
    "logit and sigmoid": (
        "label",
        lambda y: y[:, 7] - y[:, 1],
        lambda y: (y[:, 7] - y[:, 1]).sigmoid(),
    ),
    "logit and softmax": ("label", lambda y: y[:, 7] - y[:, 1], lambda y: y[:, [1, 7]].softmax(1)),
    "one column of a softmax": (
        "label",
        lambda y: y[:, 7] - y[:, 1],
        lambda y: y[:, [1, 7]].softmax(1)[:, 1],
    ),
    "multi-label": ("multilabel", lambda y: y - 3, lambda y: (y - 3).sigmoid()),
    "regression": ("tolerance:absolute=9", lambda y: y[:, 7], lambda y: y[:, 7]),
}


@pytest.mark.slow
@pytest.mark.parametrize("head", HEADS)
def test_each_kind_of_output(head, lenets, digits):
    oracle, first, second = HEADS[head]
    models = [Changed(lenets["lenet4"], after=first), Changed(lenets["lenet5"], after=second)]
    run = dxkit.run(models, digits[:40], oracle=oracle, **SEARCH)
    found = torch.tensor(np.stack([np.asarray(finding.input) for finding in run]))[:, None] / 255
    old, new = lenets["lenet4"](found), lenets["lenet5"](found)
    differ = {
        "multi-label": ((old > 3) != (new > 3)).any(1),
        "regression": (old - new)[:, 7].abs() > 9,
    }.get(head, (old[:, 7] > old[:, 1]) != (new[:, 7] > new[:, 1]))
    assert differ.all() and len(run) >= 10


class Skipping(nn.Module):
    def __init__(self, net, cut):
        super().__init__()
        self.net, self.cut = net, cut

    def forward(self, x):
        return self.cut(self.net(x)) + x.flatten(1)[:, :10]


@pytest.mark.slow
def test_wrong_gradients_and_batch_dependence_are_detected(net, x):
    int8 = torch.ao.quantization.quantize_dynamic(net)
    verdicts = {
        Skipping(net, lambda y: y): ("right", "float32", False),
        Skipping(net, torch.detach): ("wrong", "float32", False),
        Skipping(int8, lambda y: y): ("right", "int8", True),
        Skipping(torch.jit.trace(int8, ZEROS), lambda y: y): ("wrong", "int8", True),
        Changed(net, lambda x: x / x.amax((1, 2, 3), keepdim=True)): ("right", "float32", False),
        torch.jit.freeze(torch.jit.trace(int8, ZEROS)): (None, "int8", True),
        Changed(net, torch.round): ("zero", "float32", False),
        torch.no_grad()(net.forward): ("none", "float32", False),
        torch.jit.trace(int8, ZEROS): (None, "int8", True),
    }
    for model, expected in verdicts.items():
        examined = seen_in(model, x)[0]
        assert examined.gradient == expected[0] or (
            not expected[0] and examined.gradient != "right"
        )
        assert (examined.precision, examined.batch_dependent) == expected[1:]
    assert seen_in(torch.autocast("cpu")(net.forward), x)[0].precision == "bfloat16"
    with pytest.raises(dxkit.InputError, match="no model gives any that are right"):
        dxkit.run(
            [Skipping(net, torch.detach)], x, oracle="changed", strategy="gradient", out="run"
        )


def test_a_checkpoint_with_two_sets_of_weights_says_which_it_took(net, x, caplog):
    ema = {key: value * 0.5 for key, value in net.state_dict().items()}
    spec = saved({"ema": ema, "state_dict": net.state_dict()})
    torch.testing.assert_close(seen_in(spec, x)[2], net(x))
    assert "also holds weights under ema" in caplog.text
    assert seen_in(f"{spec},weights_key=ema", x)[2].abs().max() < net(x).abs().max() / 4


def test_a_model_file_takes_one_set_from_a_checkpoint(net, x):
    torch.jit.script(net).save("net.pt")
    halved = {key: value * 0.5 for key, value in net.state_dict().items()}
    torch.save({"ema": halved, "state_dict": net.state_dict()}, "both.pt")
    outputs = seen_in("net.pt,weights=both.pt,weights_key=ema", x)[2]
    net.load_state_dict(halved)
    torch.testing.assert_close(outputs, net(x))
