"""A forward and backward pass of the ONNX stand-in, as a multiple of the module's time.

Run `python -m tests.bench.standin DATA`. It exits with 1 if LeNet-5 misses its target.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import onnx
import torch

from dxkit_onnx.standin import StandIn
from dxkit_zoo.keras_weights import load_keras_weights
from dxkit_zoo.lenet import lenet
from tests import cifar

LENET_TARGET = 1.15


def stand_in_for(path):
    stand_in = StandIn(onnx.load(path))
    return lambda x: stand_in.run({cifar.INPUT: x})[cifar.OUTPUT]


def seconds(function, x):
    x = x.detach().requires_grad_()
    start = time.thread_time()
    torch.autograd.grad(function(x)[:, 0].sum(), x)
    return time.thread_time() - start


def ratios(module, files, x, rounds):
    """Each file's median ratio to the module, with all taking turns."""
    functions = [module.requires_grad_(False), *map(stand_in_for, files)]
    times = [[seconds(function, x) for function in functions] for _ in range(rounds + 1)][1:]
    return [statistics.median(row[i] / row[0] for row in times) for i in range(1, len(functions))]


def main(data, scratch):
    torch.set_num_threads(1)
    small = lenet("lenet5").eval()
    load_keras_weights(small, data / "mnist" / "lenet5.h5")
    digits = torch.rand(256, 1, 28, 28)
    [ratio] = ratios(small, [cifar.export(small, scratch / "lenet.onnx", digits)], digits, 40)
    print(f"LeNet-5, batch 256: {ratio:.2f} (target {LENET_TARGET})")

    resnet, (images, _) = cifar.trained(data), cifar.images(data)
    source = cifar.export(resnet, scratch / "resnet.onnx")
    twin = cifar.sound_twin(source, scratch / "twin.onnx", images[cifar.CALIBRATION])
    for layout in torch.contiguous_format, torch.channels_last:
        plain, int8 = ratios(resnet, [source, twin], images[:100].to(memory_format=layout), 9)
        print(f"ResNet-20, batch 100, {layout}: float {plain:.2f}, QDQ {int8:.2f}")
    return ratio > LENET_TARGET


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(sys.argv[1]), Path(folder)))
