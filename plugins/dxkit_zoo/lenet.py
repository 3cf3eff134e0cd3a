"""The three LeNets of the DeepXplore paper."""

from collections import OrderedDict

from torch import nn

# Channels of the two convolutions, then widths of the hidden dense layers.
ARCHITECTURES: dict[str, tuple[tuple[int, int], tuple[int, ...]]] = {
    "lenet1": ((4, 12), ()),
    "lenet4": ((6, 16), (84,)),
    "lenet5": ((6, 16), (120, 84)),
}
POOLED_SIDE = 7


def lenet(name: str, extra_filters: int = 0) -> nn.Sequential:
    """An untrained LeNet: `[inputs, 1, 28, 28]` in [0, 1] to ten logits."""
    filters, widths = ARCHITECTURES[name]
    channels = [count + extra_filters for count in filters]
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    size = 1
    for number, count in enumerate(channels, 1):
        layers[f"conv{number}"] = nn.Conv2d(size, count, 5, padding=2)
        layers[f"relu{number}"] = nn.ReLU()
        layers[f"pool{number}"] = nn.MaxPool2d(2)
        size = count
    layers["flatten"] = nn.Flatten()
    size *= POOLED_SIDE**2
    for number, width in enumerate(widths, len(channels) + 1):
        layers[f"dense{number}"] = nn.Linear(size, width)
        layers[f"relu{number}"] = nn.ReLU()
        size = width
    layers["logits"] = nn.Linear(size, 10)
    return nn.Sequential(layers)
