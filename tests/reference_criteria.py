"""Activations collected by hand, and dnn-tip's coverage of them."""

import numpy as np
import torch
from dnn_tip.neuron_coverage import KMNC, NAC, NBC, SNAC, TKNC
from torch import nn


def layers_of(network, digits, batch=256):
    """Each ReLU's channel means, then the logits."""
    batches = []
    with torch.no_grad():
        for start in range(0, len(digits), batch):
            x, layers = torch.tensor(digits[start : start + batch])[:, None] / 255, []
            for layer in network:
                x = layer(x)
                if isinstance(layer, nn.ReLU):
                    layers.append(x.mean((2, 3)) if x.ndim == 4 else x)
            batches.append([*layers, x])
    return [torch.cat(parts).numpy() for parts in zip(*batches, strict=True)]


def dnn_tip_coverage(train, layers, sections, c=0.0, threshold=0.75, k=3):
    """Criterion → the flags that some input raised."""
    lows, highs, spreads = ([f(layer, axis=0) for layer in train] for f in (np.min, np.max, np.std))
    methods = {
        "nc": NAC(threshold),
        "kmnc": KMNC(lows, highs, sections),
        "nbc": NBC(lows, highs, spreads, c),
        "snac": SNAC(highs, spreads, c),
        "topk": TKNC(k),
    }
    # In pieces: it makes a flag for every input, neuron and section.
    pieces = [[one[at : at + 500] for one in layers] for at in range(0, len(layers[0]), 500)]
    return {
        name: np.logical_or.reduce([method(piece)[1].any(0) for piece in pieces])
        for name, method in methods.items()
    }
