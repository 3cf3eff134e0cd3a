"""Copies that may be shipped: exact conversions, and honest losses of precision."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import dxkit
from tests import cifar
from tests.pairs import kit
from tests.pairs.kit import Made, digits, exported, in_int8, lenet, rows, then

SOUND = kit.Suite()


@SOUND.sound()
def classifier_exported():
    example = kit.colour_digits(2) / 255
    return Made(kit.residual(), exported(kit.residual(), example), kit.colour_digits())


@SOUND.sound()
def classifier_gains_a_softmax():
    return Made(lenet(), exported(then(lenet(), lambda y: y.softmax(1))), digits())


@SOUND.sound()
def classifier_exported_for_one_input():
    return Made(lenet(), exported(lenet(), kit.training()[0][:1], any_batch=False), digits())


@SOUND.sound()
def classifier_with_a_masked_class():
    masked = then(lenet(), lambda y: y.masked_fill(torch.arange(10) == 9, -torch.inf))
    return Made(masked, exported(masked), digits())


@SOUND.sound()
def classifier_of_any_size():
    network = nn.Sequential(
        *(nn.Conv2d(1, 6, 3), nn.SiLU(), nn.Conv2d(6, 8, 3, 2), nn.GELU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)),
    ).eval()
    axes = {"image": {0: "batch", 2: "height", 3: "width"}}
    return Made(network, exported(network, dynamic_axes=axes), digits(24))


@SOUND.sound()
def classifier_compiled():
    return Made(lenet(), torch.compile(lenet(), backend="eager"), digits(24))


@SOUND.sound()
def classifier_in_float16():
    return Made(lenet(), lenet().half(), digits())


@SOUND.sound()
def classifier_in_bfloat16():
    return Made(lenet(), lenet().bfloat16(), digits())


@SOUND.sound()
def classifier_in_dynamic_int8():
    return Made(lenet(), kit.dynamic_int8(lenet()), digits(200))


@SOUND.sound()
def classifier_in_int8_with_its_softmax():
    return Made(lenet(), in_int8(then(lenet(), lambda y: y.softmax(1))), digits(200))


@SOUND.sound(needs_data=True)
def resnet20_in_int8(data):
    images, labels = cifar.images(data)
    old = cifar.trained(data)
    new = cifar.sound_twin(cifar.export(old, "old.onnx"), "new.onnx", images[cifar.CALIBRATION])
    return Made(old, str(new), images[:400], {"labels": labels[:400]})


@SOUND.sound()
def keras_port():
    return Made(lenet(), kit.keras_lenet(), digits(24))


@SOUND.sound()
def keras_in_mixed_float16():
    return Made(kit.keras_lenet(), kit.keras_lenet(dtype="mixed_float16"), digits(24))


@SOUND.sound()
def prices_exported():
    prices = then(kit.regressor(), lambda y: 2e6 + 1e3 * y)
    return Made(prices, exported(prices, kit.row_tensor(2)), rows())


@SOUND.sound()
def regression_in_int8():
    old = dxkit.Model(kit.regressor(), outputs="values")
    return Made(old, in_int8(kit.regressor(), kit.row_tensor(2000)), rows())


@SOUND.sound()
def rare_event_exported():
    """Its risks go far below what onnxruntime's sigmoid can tell from 0."""
    risk = then(kit.rare_event(), lambda y: (y - 4).sigmoid())
    return Made(risk, exported(risk, kit.row_tensor(2)), rows())


@SOUND.sound()
def rare_event_in_float16():
    risk = then(kit.rare_event(), torch.sigmoid)
    return Made(risk, then(kit.rare_event(), torch.sigmoid).half(), rows(1000))


@SOUND.sound()
def multi_label_gains_a_sigmoid():
    return Made(kit.tagger(), exported(then(kit.tagger(), torch.sigmoid)), digits())


@SOUND.sound()
def multi_label_in_int8():
    tags = then(kit.tagger(), torch.sigmoid)
    return Made(tags, in_int8(tags), digits(200))


@SOUND.sound()
def mask_exported_channels_last():
    new = then(kit.segmenter(), lambda y: y.softmax(1).permute(0, 2, 3, 1))
    return Made(kit.segmenter(), exported(new), digits(24))


@SOUND.sound()
def mask_in_int8():
    return Made(kit.segmenter(), in_int8(kit.segmenter()), digits())


@SOUND.sound()
def heads_exported():
    return Made(
        kit.Heads().eval(), exported(kit.Heads(), output_names=["logits", "boxes"]), digits()
    )


@SOUND.sound()
def heads_in_int8():
    return Made(kit.Heads().eval(), in_int8(kit.Heads()), digits(200))


@SOUND.sound()
def embedding_in_int8():
    embedder = then(lenet()[:-2], F.normalize)
    return Made(embedder, kit.dynamic_int8(embedder), digits())


@SOUND.sound()
def logistic_regression_exported():
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    table, score = kit.table()
    names = np.array(["low", "middle", "high"])[np.digitize(score, [-1, 1])]
    old = make_pipeline(StandardScaler(), LogisticRegression()).fit(table, names)
    return Made(old, kit.from_sklearn(old, table), rows())


@SOUND.sound()
def forest_exported():
    from sklearn.ensemble import RandomForestClassifier

    table, score = kit.table()
    old = RandomForestClassifier(30, max_depth=6, random_state=0).fit(table[:600], score[:600] > 1)
    return Made(old, kit.from_sklearn(old, table, options={"zipmap": False}), rows())


@SOUND.sound()
def boosted_regression_exported():
    from sklearn.ensemble import GradientBoostingRegressor

    table, score = kit.table()
    old = GradientBoostingRegressor(n_estimators=30, random_state=0).fit(table[:600], score[:600])
    return Made(old, kit.from_sklearn(old, table), rows())
