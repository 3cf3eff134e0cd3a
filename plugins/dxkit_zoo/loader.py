from pathlib import Path

import torch

import dxkit
from dxkit_zoo import DATA
from dxkit_zoo.keras_weights import load_keras_weights
from dxkit_zoo.lenet import ARCHITECTURES, lenet


def load(name: str, weights: Path | None = None) -> dxkit.Model:
    """LeNet-1, -4 or -5 for MNIST: zoo:lenet1, zoo:lenet4, zoo:lenet5. They come trained.

    weights: others to use: a state dict, .safetensors, or the DeepXplore authors' Keras .h5 file.
    """
    if name not in ARCHITECTURES:
        raise dxkit.InputError(
            f"The zoo has no model named {name}. Choose from: {', '.join(ARCHITECTURES)}."
        )
    with torch.random.fork_rng(devices=[]):  # Making layers draws from the caller's stream.
        network = lenet(name)
    weights = Path(weights or DATA / f"{name}.safetensors")
    if weights.suffix.lower() in (".h5", ".hdf5"):
        load_keras_weights(network, weights)
    else:
        dxkit.load_weights(network, weights)
    return dxkit.Model(network.eval(), name=name, outputs="logits")
