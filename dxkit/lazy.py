"""Import what is heavy, or may be missing, only when it is used."""

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

from dxkit.errors import InputError


def imported_on_use(package: str, homes: Mapping[str, Sequence[str]]) -> Callable[[str], object]:
    """A `__getattr__` for a package. `homes` goes from a module, as `.name`, to its names."""

    def find(name: str) -> object:
        for home, names in homes.items():
            if name in names:
                found = getattr(import_module(home, package), name)
                setattr(sys.modules[package], name, found)
                return found
        if f".{name}" in homes:
            return import_module(f".{name}", package)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find


def import_extra(module: str, purpose: str, package: str | None = None) -> Any:
    """The module, or an `InputError` that says what needs it, and how to install `package`."""
    try:
        return import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise InputError(f"{purpose} needs {package}. Install it: pip install {package}") from error
