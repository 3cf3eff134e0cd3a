"""A SYNTHETIC set of Drebin's true width, and untrained MLPs of the paper's sizes.

The apps are random draws, and the models' weights random too. This measures memory, not detection.
"""

import numpy as np
import torch

from dxkit_zoo.loader import untrained

FEATURES, APPS, FEATURES_AN_APP = 545_333, 2000, 48
PREFIXES = ("permission", "activity", "intent", "url", "api_call", "provider", "call", "url")


def write(folder):
    """Gives the arguments of `dxkit run`."""
    names = [f"{PREFIXES[number % 8]}::synthetic{number}" for number in range(FEATURES)]
    (folder / "features.txt").write_text("\n".join(names))
    (apps := folder / "synthetic-apps").mkdir()
    random = np.random.default_rng(0)
    for number in range(APPS):
        # A few features are common and most are rare, as in real apps.
        drawn = (FEATURES * random.random(FEATURES_AN_APP) ** 4).astype(int)
        (apps / f"synthetic{number:04}").write_text("\n".join(names[one] for one in drawn))
    models = [word for n in "123" for word in ("-m", f"{__name__}:model,number={n},name=mlp{n}")]
    return [*models, "--seeds", apps, "--domain", f"drebin:features={folder / 'features.txt'}"]


@torch.no_grad()
def model(number: int):
    """Scaled and biased so that it calls most of the apps malicious, by a few features' worth."""
    torch.manual_seed(number)
    network = untrained(f"drebin{number}", FEATURES)
    network.dense1.weight.normal_(0, FEATURES_AN_APP**-0.5)
    logits = network[1:](torch.randn(1000, network.dense1.out_features))
    margins = logits[:, 1] - logits[:, 0]
    network.logits.bias[1] += 3 * margins.std() - margins.mean()
    network.logits.weight /= margins.std()
    network.logits.bias /= margins.std()
    return network
