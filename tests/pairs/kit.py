"""Small trained models, their seeds, and the ways in which users convert them."""

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from dxkit_compare import compare
from dxkit_zoo import DIGITS
from dxkit_zoo.loader import load
from tests import twins

STEPS = 6


@dataclass(frozen=True)
class Known:
    """`make` gives a `Made`. It is given the data folder if it `needs_data`."""

    name: str
    make: Callable
    sound: bool
    layer: str | None = None
    needs_data: bool = False

    @staticmethod
    def compared(made):
        with twins.quietly():
            return compare(made.old, made.new, made.seeds, steps=STEPS, **made.options)

    def made(self, data=None):
        torch.manual_seed(0)
        with twins.quietly():
            return self.make(data) if self.needs_data else self.make()

    def is_right(self, found):
        if self.sound:
            return found.passed
        named = found.first_layer and found.first_layer.old
        return found.verdict == "different" and named in (None, self.layer)


@dataclass(frozen=True)
class Made:
    old: Any
    new: Any
    seeds: Any
    options: dict = field(default_factory=dict)


class Suite(list):
    def sound(self, needs_data=False):
        return lambda make: self.append(Known(make.__name__, make, True, None, needs_data))

    def broken(self, layer=None, needs_data=False):
        return lambda make: self.append(Known(make.__name__, make, False, layer, needs_data))


class Apply(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def then(network, function):
    return nn.Sequential(network, Apply(function)).eval()


def changed(network, **parts):
    network = copy.deepcopy(network)
    for name, part in parts.items():
        network.set_submodule(name.replace("__", "."), part)
    return network.eval()


def fresh(make):
    """Trained once, with a fixed seed. Each caller gets a copy."""

    @cache
    def once():
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return make()

    return lambda: copy.deepcopy(once())


@cache
def _digits():
    with np.load(DIGITS) as arrays:
        return arrays["digits"], torch.tensor(arrays["labels"]).long()


def digits(count=48):
    return _digits()[0][:count]


def training():
    images, labels = _digits()
    return torch.tensor(images[1000:])[:, None] / 255, labels[1000:]


def exported(network, example=None, path="new.onnx", **options):
    return twins.to_onnx(
        network, training()[0][:2] if example is None else example, path, **options
    )


def in_int8(network, calibration=None, example=None, **settings):
    """Static, with unsigned weights, which no processor saturates."""
    from onnxruntime.quantization import QuantType

    calibration = training()[0][:128] if calibration is None else calibration
    plain = exported(network, calibration[:2] if example is None else example, "plain.onnx")
    unsigned = {"weight_type": QuantType.QUInt8, "activation_type": QuantType.QUInt8}
    return twins.to_int8_onnx(plain, "new.onnx", calibration, **unsigned | settings)


def dynamic_int8(network):
    return torch.ao.quantization.quantize_dynamic(network)


@fresh
def lenet():
    return load("lenet5").function.eval()


@fresh
def residual():
    images, labels = _digits()
    return twins.trained(twins.Residual(), twins.in_colour(images[1000:]) / 255, labels[1000:], 1)


def colour_digits(count=32):
    return twins.in_colour(digits(count))


def _on_features(width, targets, loss):
    body = lenet()[:-1]
    with torch.no_grad():
        features = body(training()[0])
    head = twins.trained(nn.Linear(84, width), features, targets, 10, loss, 0.01)
    return body.append(head)


@fresh
def tagger():
    """Gives logits for: even, above 4, has a loop."""
    labels = training()[1]
    tags = [labels % 2 == 0, labels > 4, torch.isin(labels, torch.tensor([0, 6, 8, 9]))]
    return _on_features(3, torch.stack(tags, 1).float(), F.binary_cross_entropy_with_logits)


@fresh
def segmenter():
    """Gives logits for: background, the edge of a stroke, its middle."""
    images = training()[0][:300]
    near = F.max_pool2d(images, 3, 1, 1)
    masks = ((near > 0.5).long() + (images > 0.5))[:, 0]
    network = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 3, 3, padding=1))
    return twins.trained(network, images, masks, 10, rate=0.03)


class Heads(nn.Module):
    """A class, and a box in pixels."""

    def __init__(self, finish=lambda box: box):
        super().__init__()
        torch.manual_seed(0)
        network = lenet()
        self.body, self.classes, self.box = network[:-1], network[-1], nn.Linear(84, 4)
        self.finish = finish

    def forward(self, x):
        features = self.body(x)
        return self.classes(features), self.finish(28 * self.box(features / 4).sigmoid())


@cache
def table():
    """Rows of four columns, and a score that depends on them."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(3000, 4)).round(2).astype("f4")
    score = rows[:, 0] + rows[:, 1] * rows[:, 2] / 2 + rows[:, 3] / 3
    return rows, score + random.normal(size=3000).astype("f4") / 4


def frame(rows):
    import pandas

    return pandas.DataFrame(rows, columns=list("abcd"))


def rows(count=200):
    return frame(table()[0][:count])


def row_tensor(count=500):
    return torch.tensor(table()[0][-count:])


def _mlp(targets, loss):
    layers = nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 16), nn.ReLU()
    network = nn.Sequential(*layers, nn.Linear(16, targets.shape[1]))
    return twins.trained(network, torch.tensor(table()[0]), targets, 5, loss, 0.01)


@fresh
def regressor():
    return _mlp(torch.tensor(table()[1])[:, None], F.mse_loss)


@fresh
def rare_event():
    """The logit of an event that befalls one row in thirty."""
    events = torch.tensor(table()[1] > 2.2).float()[:, None]
    return _mlp(events, F.binary_cross_entropy_with_logits)


def from_sklearn(estimator, example, **options):
    from skl2onnx import to_onnx

    Path("new.onnx").write_bytes(to_onnx(estimator, example[:1], **options).SerializeToString())
    return "new.onnx"


def keras_lenet(permuted=True, dtype=None):
    """The same weights. Without `permuted`, it flattens channels last, as Keras does by itself."""
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    layers, same = keras.layers, {"dtype": dtype}
    maps = [
        one
        for width in (6, 16)
        for one in (
            layers.Conv2D(width, 5, padding="same", activation="relu", **same),
            layers.MaxPool2D(**same),
        )
    ]
    flat = [layers.Permute((3, 1, 2), **same)] * permuted + [layers.Flatten(**same)]
    dense = [layers.Dense(120, "relu", **same), layers.Dense(84, "relu", **same)]
    model = keras.Sequential(
        [keras.Input((28, 28, 1)), *maps, *flat, *dense, layers.Dense(10, "softmax")]
    )
    weights = lenet().state_dict().values()
    model.set_weights([(w.permute(2, 3, 1, 0) if w.ndim == 4 else w.t()).numpy() for w in weights])
    model.save(path := f"lenet-{permuted}-{dtype}.keras")
    return path
