"""Read the names of a model's classes."""

import json
from pathlib import Path

from dxkit.errors import InputError
from dxkit.text import read_text

MAX_BYTES = 2**24


def read_classes(path: Path) -> list[str]:
    """One name a line; or JSON: a list, or an object by class number."""
    text = read_text(path, limit=MAX_BYTES)
    if path.suffix.lower() != ".json":
        return [line.strip() for line in text.splitlines() if line.strip()]
    try:
        names = json.loads(text)
        if isinstance(names, dict):
            names = names.get("id2label", names)
            names = [names[str(number)] for number in range(len(names))]
        # Keras gives each ImageNet class as its WordNet id, then its name.
        return [str(name[-1] if isinstance(name, list) else name) for name in names]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f'{path} holds no class names. Write ["cat", "dog"], or {{"0": "cat", "1": "dog"}}.'
        ) from error
