"""The paper's malware detectors, and a model of income: raw features to two logits."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

CLASSES = ("benign", "malicious")
PDF = {"pdf1": (200, 200), "pdf2": (200, 200, 200), "pdf3": (200, 200, 200, 200)}
DREBIN = {"drebin1": (200, 200), "drebin2": (50, 50), "drebin3": (200, 10)}
ADULT, ADULT_CLASSES = {"adult": (64, 32, 16)}, ("<=50K", ">50K")
PDF_FEATURES, DREBIN_FEATURES, ADULT_FEATURES = 135, 215, 48


class Standardise(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("std", torch.ones(features))

    def fit(self, rows: Tensor) -> None:
        std, mean = torch.std_mean(rows.double(), 0, correction=0)
        self.mean.copy_(mean)
        self.std.copy_(torch.where(std > 0, std, 1))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) / self.std


def mlp(name: str, features: int) -> nn.Sequential:
    """Untrained. All but Drebin's begin by standardising, which must be fitted."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    if name not in DREBIN:
        layers["standardise"] = Standardise(features)
    for number, width in enumerate((PDF | DREBIN | ADULT)[name], 1):
        layers[f"dense{number}"] = nn.Linear(features, width)
        layers[f"relu{number}"] = nn.ReLU()
        features = width
    layers["logits"] = nn.Linear(features, len(CLASSES))
    return nn.Sequential(layers)
