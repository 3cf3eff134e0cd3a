"""Models from Hugging Face. Each kind has a file of its own, and this one chooses among them."""

import dxkit
from dxkit_loaders import image_classifier
from dxkit_loaders.repository import Repository, class_names


def load_hugging_face(repository: str, revision: str | None = None) -> dxkit.Model:
    """An image classifier from Hugging Face, such as hf:microsoft/resnet-50, or from a folder.

    It brings its own preprocessing and class names. Images that already have its size are not
    cropped again. Only safetensors weights are read, and no code from the repository is run.

    revision: a branch, tag or commit.
    """
    source = Repository(repository, revision)
    with source.reading():
        config = source.json("config.json")
        return image_classifier.load(source, config)


def hugging_face_classes(repository: str) -> list[str] | None:
    """The names that a repository gives its classes, if any. No weights are fetched."""
    return class_names(Repository(repository).json("config.json"))
