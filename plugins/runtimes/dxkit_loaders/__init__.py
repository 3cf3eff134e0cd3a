"""Models that come as files, or from a hub."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_loaders() -> Iterator[dxkit.Component]:
    for names, target, summary in (
        ("hf:", "hugging_face:load", "An image classifier from Hugging Face, or from a folder."),
        (".pt2", "torch_files:load", "A program saved by torch.export."),
        (".pt .pth .ts .torchscript", "torch_files:load", "TorchScript."),
        (".keras .h5", "keras_files:load", "A Keras 3 model, on its torch backend."),
    ):
        for name in names.split():
            yield dxkit.Component(name, f"dxkit_loaders.{target}", summary)
