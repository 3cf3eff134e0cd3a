"""Pairs modelled on public reports. A fault that has been mended since is planted by hand."""

import copy

import torch
from torch import nn
from torch.nn import functional as F

from tests import twins
from tests.pairs import kit
from tests.pairs.kit import Apply, Made, changed, digits, exported, lenet, rows

REPORTED = kit.Suite()


def _trained(*layers):
    return twins.trained(nn.Sequential(*layers), *kit.training(), epochs=2)


@REPORTED.broken("4")
def pooling_divides_border_windows_otherwise():
    """github.com/pytorch/pytorch/issues/183528"""
    old = _trained(
        *(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.AvgPool2d(3, 2, 1, ceil_mode=True)),
        *(nn.Conv2d(4, 4, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(196, 10)),
    )
    padded = Apply(lambda maps: F.avg_pool2d(F.pad(maps, (1, 2, 1, 2)), 3, 2))
    return Made(old, exported(changed(old, **{"2": padded})), digits())


@REPORTED.broken("2")
def instance_norm_ignores_its_running_statistics():
    """github.com/pytorch/pytorch/issues/53887"""
    norm = nn.InstanceNorm2d(4, track_running_stats=True)
    old = _trained(nn.Conv2d(1, 4, 5, 2), norm, nn.ReLU(), nn.Flatten(), nn.Linear(576, 10))
    return Made(old, exported(changed(old, **{"1": nn.InstanceNorm2d(4)})), digits())


@REPORTED.broken("2")
def tanh_gelu_becomes_exact():
    """github.com/apple/coremltools/pull/2863"""
    old = _trained(
        *(nn.Flatten(), nn.Linear(784, 32), nn.GELU("tanh")),
        *(nn.Linear(32, 32), nn.GELU("tanh"), nn.Linear(32, 10)),
    )
    return Made(old, exported(changed(old, **{"2": nn.GELU(), "4": nn.GELU()})), digits())


@REPORTED.broken("4")
def layer_norm_overflows_in_float16():
    """github.com/facebookresearch/ConvNeXt/issues/80"""

    def normalised(maps):
        centred = 2000 * (maps - maps.mean(1, keepdim=True))
        return centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-6)

    old = _trained(
        *(nn.Conv2d(1, 8, 4, 4), nn.GELU(), Apply(normalised)),
        *(nn.Conv2d(8, 8, 1), nn.GELU(), nn.Flatten(), nn.Linear(392, 10)),
    )
    return Made(old, copy.deepcopy(old).half(), digits())


@REPORTED.broken()
def norm_gives_zeros_for_a_few_large_rows():
    """github.com/microsoft/onnxruntime/issues/29034. Here, one real input in two hundred."""
    body, head = lenet()[:-1], lenet()[-1]
    with torch.no_grad():
        powers = body(torch.tensor(digits(1000))[:, None] / 255).square().sum(1)
    scale = (65504 / powers.quantile(0.995)).sqrt().item()

    def normalised(features):
        features = features * scale
        return 20 * features / features.square().sum(1, keepdim=True).sqrt()

    old = nn.Sequential(body, Apply(normalised), head).eval()
    return Made(old, copy.deepcopy(old).half(), digits(1000))


@REPORTED.broken()
def boosting_has_the_right_labels_and_wrong_probabilities():
    """github.com/onnx/sklearn-onnx/issues/201"""
    from sklearn.ensemble import GradientBoostingClassifier

    table, score = kit.table()
    old = GradientBoostingClassifier(n_estimators=20, random_state=0)
    new = copy.deepcopy(old.fit(table[:600], score[:600] > 0)).set_params(learning_rate=0.11)
    return Made(old, kit.from_sklearn(new, table), rows())


@REPORTED.sound()
def transformer_encoder_exported():
    """github.com/pytorch/pytorch/issues/109532, whose model was left in training mode."""
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    old, seeds = nn.TransformerEncoder(layer, 1), torch.randn(32, 10, 32)
    new = exported(copy.deepcopy(old), seeds[:1], any_batch=False)
    return Made(old, new, seeds.numpy(), {"domain": "array"})


@REPORTED.sound()
def instance_norm_exported_with_a_warning():
    """github.com/pytorch/pytorch/issues/94604"""
    old = _trained(
        *(nn.Conv2d(1, 4, 5, 2), nn.InstanceNorm2d(4), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(576, 10)),
    )
    return Made(old, exported(old), digits())


@REPORTED.sound()
def adaboost_exported():
    """github.com/onnx/sklearn-onnx/issues/324, in which SAMME differs by 2.5e-7."""
    from sklearn.datasets import load_iris
    from sklearn.ensemble import AdaBoostClassifier

    table, kinds = load_iris(return_X_y=True)
    old = AdaBoostClassifier(n_estimators=20, random_state=0).fit(table, kinds)
    return Made(old, kit.from_sklearn(old, table.astype("f4")), kit.frame(table))


@REPORTED.sound()
def forest_breaks_its_ties_otherwise():
    """github.com/onnx/sklearn-onnx/pull/577: another order of summing turns a label at 0.5."""
    from sklearn.ensemble import RandomForestClassifier

    table, score = kit.table()
    old = RandomForestClassifier(10, random_state=0).fit(table[-300:], score[-300:] > 0)
    return Made(old, kit.from_sklearn(old, table), rows(400))
