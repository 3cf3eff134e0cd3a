"""Import what an extra installs."""

from importlib import import_module
from typing import Any

import dxkit


def need(module: str, extra: str, purpose: str, package: str | None = None) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise dxkit.InputError(
            f"{purpose} needs {package}. Install it: pip install {package} "
            f"(dxkit's extra `{extra}`)."
        ) from error
