"""The names of a model's classes."""

from pathlib import Path

from dxkit.loading.readers import ask_readers


def read_classes(path: Path) -> list[str]:
    return list(ask_readers(path, lambda reader: reader.class_names(path.expanduser())))
