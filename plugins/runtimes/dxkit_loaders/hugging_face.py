"""Image classifiers in the format of Hugging Face's transformers, and timm's ResNets."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

import dxkit
from dxkit import tools
from dxkit_loaders import timm_resnet
from dxkit_loaders.processor import Processor

log = logging.getLogger("dxkit.loaders")

_CURE = "Check the name and the connection; it must be an image classifier in safetensors."


class Classifier(nn.Module):
    def __init__(self, processor: Processor, network: nn.Module) -> None:
        super().__init__()
        self.processor, self.network = processor, network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(pixel_values=self.processor(images)).logits


def load_hugging_face(repository: str, revision: str | None = None) -> dxkit.Model:
    """An image classifier from Hugging Face, such as hf:microsoft/resnet-50, or from a folder.

    It brings its own preprocessing and class names. Images that already have its size are not
    cropped again. Only safetensors weights are read, and no code from the repository is run.

    revision: a branch, tag or commit.
    """
    if (folder := Path(repository).expanduser()).is_dir():
        repository = str(folder)
    transformers = tools.import_extra("transformers", f"Reading hf:{repository}")
    with (
        tools.explain_load_errors(f"hf:{repository}", _CURE),
        _quiet(transformers),
        # Or a repository without safetensors would be sent a pull request that adds them.
        mock.patch.dict(os.environ, DISABLE_SAFETENSORS_CONVERSION="1"),
        torch.random.fork_rng(devices=[]),
    ):
        config = _json(repository, "config.json", revision)
        if "pretrained_cfg" in config:
            weights = _file(repository, "model.safetensors", revision)
            network = timm_resnet.load(transformers, repository, config, weights)
            processor = Processor.from_timm(config["pretrained_cfg"])
        else:
            # That key overrides use_safetensors.
            if ".safetensors" not in (
                weights := config.get("transformers_weights", ".safetensors")
            ):
                raise ValueError(f"its weights are in {weights}, which is a pickle")
            network = _pretrained(transformers, repository, revision)
            processor = _processor(transformers, repository, revision)
    name = Path(repository).name or repository
    module = Classifier(processor, network).eval()
    return dxkit.Model(module, name=name, outputs="logits", class_names=_classes(config))


def hugging_face_classes(repository: str) -> list[str] | None:
    """The names that a repository gives its classes, if any. No weights are fetched."""
    with tools.explain_load_errors(f"hf:{repository}", _CURE):
        return _classes(_json(repository, "config.json", None))


def _pretrained(transformers: Any, repository: str, revision: str | None) -> nn.Module:
    network, report = transformers.AutoModelForImageClassification.from_pretrained(
        repository,
        revision=revision,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
        dtype=torch.float32,
    )
    if report["missing_keys"]:
        raise dxkit.InputError(
            f"hf:{repository} has no weights for {min(report['missing_keys'])}, so its answers "
            "would be random. Name a model that was trained to classify images."
        )
    return network


def _processor(transformers: Any, repository: str, revision: str | None) -> Processor:
    """The library's own fills in what the file leaves out, and ours is checked against it."""
    own = transformers.AutoImageProcessor.from_pretrained(
        repository, revision=revision, trust_remote_code=False
    )
    processor = Processor.from_transformers(own.to_dict())
    if not processor.matches(own):
        log.warning(
            "hf:%s prepares images in a way that dxkit does not copy exactly, so findings may not "
            "hold in its own pipeline. To be sure, write its preprocessing in a .py file.",
            repository,
        )
    return processor


def _classes(config: dict[str, Any]) -> list[str] | None:
    """ImageNet gives each class several names; the first is enough."""
    labels = config.get("id2label") or dict(enumerate(config.get("label_names") or ()))
    names = [str(labels[number]).split(", ")[0] for number in sorted(labels, key=int)]
    return names if names and not names[0].startswith("LABEL_") else None


def _file(repository: str, name: str, revision: str | None) -> Path:
    if (folder := Path(repository).expanduser()).is_dir():
        return folder / name
    hub = tools.import_extra("huggingface_hub", f"Reading hf:{repository}")
    return Path(hub.hf_hub_download(repository, name, revision=revision))


def _json(repository: str, name: str, revision: str | None) -> dict[str, Any]:
    return json.loads(tools.read_text(_file(repository, name, revision), limit=2**24))


@contextmanager
def _quiet(transformers: Any) -> Iterator[None]:
    """Its reports would bury our one message. The user's settings are put back."""
    reports = transformers.utils.logging
    level, bars = reports.get_verbosity(), reports.is_progress_bar_enabled()
    reports.set_verbosity_error()
    reports.disable_progress_bar()
    try:
        yield
    finally:
        reports.set_verbosity(level)
        if bars:
            reports.enable_progress_bar()
