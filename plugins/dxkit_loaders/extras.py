"""Import what an extra installs."""

from importlib import import_module
from typing import Any

import dxkit


def need(module: str, extra: str, purpose: object) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise dxkit.InputError(
            f"Reading {purpose} needs {module}. Install it: pip install {module} "
            f"(dxkit's extra `{extra}`)."
        ) from error
