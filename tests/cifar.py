"""The CIFAR-10 ResNets of He et al. (2016), their ONNX files, and their int8 twins."""

import copy
import warnings
from pathlib import Path

import numpy as np
import torch
from onnxruntime import quantization
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

INPUT, OUTPUT = "input", "logits"
CALIBRATION = slice(1000, 1256)


class Block(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        self.added = after - before
        self.conv1 = nn.Conv2d(before, after, 3, 2 if self.added else 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(after)
        self.conv2 = nn.Conv2d(after, after, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(after)

    def forward(self, x):
        y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        if self.added:
            x = F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.added // 2, self.added // 2))
        return F.relu(y + x)


class ResNet(nn.Module):
    """Takes `[images, 3, 32, 32]` in [0, 1]. The depth is 6n + 2: 8, 14, 20, 32..."""

    def __init__(self, depth=20):
        super().__init__()
        for name, values in ("mean", [0.485, 0.456, 0.406]), ("std", [0.229, 0.224, 0.225]):
            self.register_buffer(name, torch.tensor(values).view(1, 3, 1, 1), persistent=False)
        self.conv1 = nn.Conv2d(3, 16, 3, 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(16)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(
                Block(before, after), *(Block(after, after) for _ in range((depth - 2) // 6 - 1))
            )
            for before, after in [(16, 16), (16, 32), (32, 64)]
        )
        self.linear = nn.Linear(64, 10)

    def forward(self, x):
        x = F.relu(self.bn1(self.conv1((x - self.mean) / self.std)))
        return self.linear(self.layer3(self.layer2(self.layer1(x))).mean((2, 3)))


def trained(data, depth=20):
    """The trained ResNet-20 or ResNet-32 in the data folder."""
    network = ResNet(depth)
    network.load_state_dict(load_file(Path(data) / "cifar" / f"resnet{depth}.safetensors"))
    return network.eval()


def images(data):
    """The 1,500 test images, `[images, 3, 32, 32]` in [0, 1], and their labels."""
    with np.load(Path(data) / "cifar" / "test1500.npz") as arrays:
        pixels, labels = torch.from_numpy(arrays["images"]), torch.from_numpy(arrays["labels"])
    return pixels.permute(0, 3, 1, 2).contiguous() / 255, labels.long()


def with_fault(network, blocks, channel=0, factor=300.0):
    """A copy that computes the same in float, but has activations that int8 cannot hold.

    In each of `blocks`, such as "layer1.1", one channel is `factor` times as large.
    """
    network = copy.deepcopy(network)
    with torch.no_grad():
        for block in map(network.get_submodule, blocks):
            block.bn1.weight[channel] *= factor
            block.bn1.bias[channel] *= factor
            block.conv2.weight[:, channel] /= factor
    return network


def export(network, path, example=None, *, dynamo=False, opset=None):
    """Write `network` as one ONNX file that takes batches of any size."""
    example = torch.zeros(2, 3, 32, 32) if example is None else example
    if dynamo:
        batches = {"dynamic_shapes": ({0: torch.export.Dim.DYNAMIC},), "external_data": False}
    else:
        batches = {"dynamic_axes": {INPUT: {0: "batch"}, OUTPUT: {0: "batch"}}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (example,),
            str(path),
            input_names=[INPUT],
            output_names=[OUTPUT],
            opset_version=opset or (18 if dynamo else 17),
            dynamo=dynamo,
            verbose=False,
            **batches,
        )
    return Path(path)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.batches = iter(inputs.split(32))

    def get_next(self):
        batch = next(self.batches, None)
        return None if batch is None else {INPUT: batch.numpy()}


def sound_twin(source, path, calibration, **changes):
    """Quantise the file `source`, calibrated on `images(data)[0][CALIBRATION]` or the like.

    `changes` go to `quantize_static`, for example `nodes_to_exclude`.
    """
    settings = {
        "quant_format": quantization.QuantFormat.QDQ,
        "per_channel": True,
        "op_types_to_quantize": ["Conv", "Gemm"],
        # Signed weights saturate on processors without VNNI.
        "weight_type": quantization.QuantType.QUInt8,
        "activation_type": quantization.QuantType.QUInt8,
    }
    quantization.quantize_static(source, path, Calibration(calibration), **settings | changes)
    return Path(path)
