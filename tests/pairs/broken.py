"""Copies that must not be shipped. `layer` is the first activation that the fault changes."""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import dxkit
from tests import cifar
from tests.pairs import kit
from tests.pairs.kit import Apply, Made, changed, digits, exported, in_int8, lenet, rows, then

BROKEN = kit.Suite()


@BROKEN.broken("merged")
def norm_has_another_epsilon():
    new = kit.residual()
    new.block[1].eps = 1e-3
    return Made(kit.residual(), exported(new, kit.colour_digits(2) / 255), kit.colour_digits())


@BROKEN.broken("stem.2")
def channels_swapped():
    new = nn.Sequential(Apply(lambda x: x.flip(1)), kit.residual())
    return Made(kit.residual(), exported(new, kit.colour_digits(2) / 255), kit.colour_digits())


@BROKEN.broken("3")
def padding_differs_under_silu():
    old = nn.Sequential(
        *(nn.Conv2d(1, 4, 3, 2), nn.SiLU(), nn.Conv2d(4, 6, 3, 2, 1), nn.SiLU()),
        *(nn.Conv2d(6, 8, 3, 2), nn.SiLU(), nn.Flatten(), nn.Linear(72, 5)),
    ).eval()
    new = copy.deepcopy(old)
    new[2].padding_mode = "replicate"
    return Made(old, exported(new), digits(24))


@BROKEN.broken("relu1")
def clipped_above_what_the_seeds_reach():
    most = lenet()[:2](torch.tensor(digits(24))[:, None] / 255).max().item()
    return Made(lenet(), exported(changed(lenet(), relu1=nn.Hardtanh(0, most * 1.001))), digits(24))


@BROKEN.broken()
def softmax_applied_twice():
    old = then(lenet(), lambda y: y.softmax(1))
    return Made(old, exported(then(old, lambda y: y.softmax(1))), digits(24))


@BROKEN.broken()
def wrong_only_in_a_batch_of_one():
    new = then(lenet(), lambda y: y.flip(1) if len(y) == 1 else y)
    return Made(lenet(), new, digits(24))


@BROKEN.broken()
def size_baked_in():
    def pooled(maps):
        return F.avg_pool2d(maps, [int(side) for side in maps.shape[2:]])[:, :, 0, 0]

    old = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), Apply(pooled), nn.Linear(4, 5)).eval()
    axes = {"image": {0: "batch", 2: "height", 3: "width"}}
    return Made(old, exported(old, dynamic_axes=axes), digits(24))


@BROKEN.broken()
def compiled_wrongly():
    def backend(graph, _):
        return lambda *inputs: [one * 1.01 for one in graph(*inputs)]

    return Made(lenet(), torch.compile(lenet(), backend=backend), digits(24))


@BROKEN.broken()
def class_names_in_another_order():
    old, new = (dxkit.Model(lenet(), class_names=list(one)) for one in ("abcdefghij", "bacdefghij"))
    return Made(old, new, digits(24))


@BROKEN.broken("relu2")
def float16_overflows():
    """The same function in float32, but the second layer's values pass 65,504."""
    old = lenet().requires_grad_(False)
    old.conv2.weight *= 3e4
    old.conv2.bias *= 3e4
    old.dense3.weight /= 3e4
    return Made(old, copy.deepcopy(old).half(), digits(24))


@BROKEN.broken("relu1")
def int8_calibrated_on_dim_images():
    return Made(lenet(), in_int8(lenet(), kit.training()[0][:128] / 20), digits(200))


@BROKEN.broken("layer1.1.relu", needs_data=True)
def resnet20_with_a_planted_fault(data):
    images, labels = cifar.images(data)
    old = cifar.with_fault(cifar.trained(data), ["layer1.1", "layer2.1"])
    new = cifar.sound_twin(cifar.export(old, "old.onnx"), "new.onnx", images[cifar.CALIBRATION])
    return Made(old, str(new), images[:128], {"labels": labels[:128]})


@BROKEN.broken("relu3")
def keras_port_flattens_otherwise():
    return Made(lenet(), kit.keras_lenet(permuted=False), digits(24))


@BROKEN.broken()
def share_inverted_beside_a_price():
    old = then(kit.regressor(), lambda y: torch.cat([5e5 + 1e5 * y, y.sigmoid()], 1))
    new = then(kit.regressor(), lambda y: torch.cat([5e5 + 1e5 * y, 1 - y.sigmoid()], 1))
    return Made(old, exported(new, kit.row_tensor(2)), rows())


@BROKEN.broken()
def regression_loses_its_offset():
    old = then(kit.regressor(), lambda y: torch.cat([y, -y, 2 * y], 1) + 3)
    new = then(kit.regressor(), lambda y: torch.cat([y, -y, 2 * y], 1))
    return Made(old, exported(new, kit.row_tensor(2)), rows())


@BROKEN.broken()
def prices_in_bfloat16():
    """They vary by thousands, and bfloat16 rounds two million to the nearest 8,192."""
    old, new = (then(kit.regressor(), lambda y: 2e6 + 1e3 * y) for _ in range(2))
    return Made(dxkit.Model(old, outputs="values"), new.bfloat16(), rows())


@BROKEN.broken()
def rare_risks_tripled():
    """Every risk is under 1%, so no answer changes."""
    old = then(kit.rare_event(), lambda y: (y / 4 - 9).sigmoid())
    new = then(kit.rare_event(), lambda y: (y / 4 - 7.9).sigmoid())
    return Made(old, exported(new, kit.row_tensor(2)), rows())


@BROKEN.broken()
def rare_event_never_called_in_int8():
    new = then(kit.dynamic_int8(kit.rare_event()), lambda y: y.clamp_max(-0.1))
    return Made(kit.rare_event(), new, rows(1000))


@BROKEN.broken()
def multi_label_gets_a_softmax():
    old, new = then(kit.tagger(), torch.sigmoid), then(kit.tagger(), lambda y: y.softmax(1))
    return Made(old, exported(new), digits())


@BROKEN.broken()
def two_labels_swapped_in_float16():
    new = then(kit.tagger().half(), lambda y: y[:, [0, 2, 1]].sigmoid())
    return Made(then(kit.tagger(), torch.sigmoid), new, digits())


@BROKEN.broken()
def mask_upsampled_with_other_corners():
    old, new = (
        then(kit.segmenter(), nn.Upsample(scale_factor=2, mode="bilinear", align_corners=corners))
        for corners in (True, False)
    )
    return Made(old, exported(new), digits(24))


@BROKEN.broken()
def mask_shifted_in_int8():
    new = then(kit.segmenter(), lambda y: y.roll(2, 3))
    return Made(kit.segmenter(), in_int8(new), digits())


@BROKEN.broken()
def second_head_in_another_order():
    new = kit.Heads(lambda box: box[:, [1, 0, 3, 2]])
    return Made(kit.Heads().eval(), exported(new, output_names=["logits", "boxes"]), digits())


@BROKEN.broken()
def scores_share_an_int8_scale_with_boxes():
    def detections(maps):
        shares = maps.flatten(2).sigmoid()
        return torch.cat([shares[:, :4] * 640, shares[:, 4:]], 1)

    old = nn.Sequential(nn.Conv2d(1, 8, 5, 4), nn.ReLU(), nn.Conv2d(8, 5, 3, 2), Apply(detections))
    old[2].weight.data *= 15
    return Made(old.eval(), in_int8(old), digits())


@BROKEN.broken()
def embedding_loses_its_normalisation():
    return Made(then(lenet()[:-2], F.normalize), exported(lenet()[:-2]), digits(24))


@BROKEN.broken()
def pipeline_exported_without_its_scaler():
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    table, score = kit.table()
    old = make_pipeline(StandardScaler(), LogisticRegression()).fit(table, score > 0)
    return Made(old, kit.from_sklearn(old[-1], table), rows())


@BROKEN.broken()
def missing_cells_filled_otherwise():
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    table, score = kit.table()
    old = make_pipeline(SimpleImputer(), Ridge()).fit(table, score)
    new = make_pipeline(SimpleImputer(strategy="constant", fill_value=-1).fit(table), old[-1])
    seeds = table[:200].copy()
    seeds[7, 0] = np.nan
    return Made(old, kit.from_sklearn(new, table), kit.frame(seeds))
