"""Let a package offer names without importing torch until one is used."""

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module


def imported_on_use(package: str, homes: Mapping[str, Sequence[str]]) -> Callable[[str], object]:
    """A `__getattr__` for a package. `homes` goes from a module in it to that module's names."""

    def find(name: str) -> object:
        for home, names in homes.items():
            if name in names:
                found = getattr(import_module(f"{package}.{home}"), name)
                setattr(sys.modules[package], name, found)
                return found
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
