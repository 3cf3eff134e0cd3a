"""Image classifiers in the format of Hugging Face's transformers, and timm's ResNets."""

import logging
from typing import Any

from torch import Tensor, nn

import dxkit
from dxkit_loaders import timm_resnet
from dxkit_loaders.processor import Processor
from dxkit_loaders.repository import Repository, class_names

log = logging.getLogger("dxkit.loaders")


class Classifier(nn.Module):
    def __init__(self, processor: Processor, network: nn.Module) -> None:
        super().__init__()
        self.processor, self.network = processor, network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(pixel_values=self.processor(images)).logits


def load(repository: Repository, config: dict[str, Any]) -> dxkit.Model:
    if "pretrained_cfg" in config:
        weights = repository.file("model.safetensors")
        network = timm_resnet.load(repository.transformers, repository.source, config, weights)
        processor = Processor.from_timm(config["pretrained_cfg"])
    else:
        network = repository.pretrained("AutoModelForImageClassification", "classify images")
        processor = _processor(repository)
    module, names = Classifier(processor, network).eval(), class_names(config)
    return dxkit.Model(module, name=repository.name, outputs="logits", class_names=names)


def _processor(repository: Repository) -> Processor:
    """The library's own fills in what the file leaves out, and ours is checked against it."""
    own = repository.transformers.AutoImageProcessor.from_pretrained(
        repository.source, revision=repository.revision, trust_remote_code=False
    )
    processor = Processor.from_transformers(own.to_dict())
    if not processor.matches(own):
        log.warning(
            "%s prepares images in a way that dxkit does not copy exactly, so findings may not "
            "hold in its own pipeline. To be sure, write its preprocessing in a .py file.",
            repository,
        )
    return processor
