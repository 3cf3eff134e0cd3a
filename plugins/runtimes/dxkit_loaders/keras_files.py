"""Keras 3 models, run on torch so that they give gradients."""

import os
import sys
from typing import Any

import torch
from torch import Tensor, nn

import dxkit
from dxkit import tools


class _Called(nn.Module):
    def __init__(self, network: Any, sides: list[int | None]) -> None:
        super().__init__()
        self.network, self._sides = network, sides

    def forward(self, batch: Tensor) -> Any:
        return self.network(tools.DeclaredShape(self._sides).reshaped(batch), training=False)


def load(source: str) -> dxkit.Model:
    """A whole Keras model, as .keras or .h5. It is loaded in safe mode, with no Python lambdas.

    Images go in channels last, if that is what it declares. It gets them from 0 to 1: if it
    rescales them itself, add range=0,255.
    """
    path = tools.existing_file(source)
    keras = _on_torch(path)
    cure = (
        "It must be a whole model, from model.save(). For custom layers or weights alone, load it "
        "in a function in a .py file."
    )
    # Keras would take any GPU that it finds. Which device is used is for --device to say.
    with (
        tools.explain_load_errors(path, cure),
        torch.random.fork_rng(devices=[]),
        keras.device("cpu"),
    ):
        network = keras.saving.load_model(path, compile=False, safe_mode=True)
        shape = getattr(network, "input_shape", (None,))
    if isinstance(shape, list | dict):
        raise dxkit.InputError(
            f"{path} takes several inputs. Call it from a function in a .py file."
        )
    sides = list(shape[1:])
    first = any(getattr(one, "data_format", "") == "channels_first" for one in network.layers)
    return dxkit.Model(
        _Called(network, sides).eval(),
        name=path.stem,
        channels_last=tools.DeclaredShape(sides).channels_last,
        neuron_axis=1 if first else -1,
    )


def _on_torch(path: object) -> Any:
    if "keras" not in sys.modules:  # The backend is chosen once, at the import.
        before = os.environ.get("KERAS_BACKEND")
        os.environ["KERAS_BACKEND"] = "torch"
        try:
            tools.import_extra("keras", f"Reading {path}")
        finally:
            del os.environ["KERAS_BACKEND"]
            os.environ.update({} if before is None else {"KERAS_BACKEND": before})
    if (keras := tools.import_extra("keras", f"Reading {path}")).backend.backend() != "torch":
        raise dxkit.InputError(
            f"Reading {path} needs Keras on torch, and it is on {keras.backend.backend()} already. "
            "Set KERAS_BACKEND=torch before Python starts."
        )
    return keras
