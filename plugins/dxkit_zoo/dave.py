"""The paper's three variants of NVIDIA's DAVE-2: a frame to a steering angle in radians."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

SIDE = 100
NAMES = ("dave-orig", "dave-norminit", "dave-dropout")


class Frame(nn.Module):
    """Any frame in [0, 1], squeezed to 100×100 and centred on 0."""

    def forward(self, frames: Tensor) -> Tensor:
        if frames.shape[2:] != (SIDE, SIDE):
            # Only CUDA and the CPU have its backward pass.
            device, frames = frames.device, frames if frames.is_cuda else frames.cpu()
            frames = nn.functional.interpolate(frames, SIDE, mode="bilinear", antialias=True)
            frames = frames.to(device)
        return 2 * frames - 1


class Angle(nn.Module):
    def forward(self, slope: Tensor) -> Tensor:
        return 2 * torch.atan(slope)


def dave(name: str) -> nn.Sequential:
    """Untrained."""
    drops = name == "dave-dropout"
    # Each convolution's channels, kernel and stride.
    strided = [(24, 5, 2), (36, 5, 2), (48, 5, 2), (64, 3, 1), (64, 3, 1)]
    convolutions = [(16, 3, 1), (32, 3, 1), (64, 3, 1)] if drops else strided
    widths = (500, 100, 20) if drops else (1164, 100, 50, 10)

    layers: OrderedDict[str, nn.Module] = OrderedDict(frame=Frame())
    size, side = 3, SIDE
    for number, (channels, kernel, stride) in enumerate(convolutions, 1):
        layers[f"conv{number}"] = nn.Conv2d(size, channels, kernel, stride)
        layers[f"relu{number}"] = nn.ReLU()
        size, side = channels, (side - kernel) // stride + 1
        if drops:
            layers[f"pool{number}"], side = nn.MaxPool2d(2), side // 2
    layers["flatten"], size = nn.Flatten(), size * side**2
    for place, width in enumerate(widths):
        number = len(convolutions) + 1 + place
        if drops:
            layers[f"drop{number}"] = nn.Dropout((0.25, 0.5, 0.25)[place])
        layers[f"dense{number}"] = nn.Linear(size, width)
        layers[f"relu{number}"] = nn.ReLU()
        size = width
    layers.update(slope=nn.Linear(size, 1), angle=Angle())
    if name == "dave-norminit":
        for layer in list(layers.values())[:-2]:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layers)
