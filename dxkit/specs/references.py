"""Import what `file.py:name` or `package.module:name` refers to."""

import hashlib
import importlib
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from dxkit.errors import InputError, one_line, suggest

_DOTTED = r"[^\W\d]\w*(\.[^\W\d]\w*)*"
_REFERENCE = re.compile(rf"(.+\.py|{_DOTTED}):{_DOTTED}")


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def import_reference(reference: str) -> Any:
    place, _, path = reference.rpartition(":")
    try:
        found: Any = _import_file(Path(place)) if place.endswith(".py") else _import_module(place)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Importing {place} failed: {one_line(error)}. Make sure that Python can import it."
        ) from error
    for name in path.split("."):
        if not hasattr(found, name):
            public = [key for key in dir(found) if not key.startswith("_")]
            raise InputError(f"{place} has nothing named {name}. {suggest(name, public)}")
        found = getattr(found, name)
    return found


def _import_module(name: str) -> ModuleType:
    _search_last(Path.cwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    file = path.expanduser().resolve()
    if not file.is_file():
        raise InputError(f"{path} does not exist. Check the path, which starts at {Path.cwd()}.")
    # Two files of one name, such as old/net.py and new/net.py, must not replace each other.
    name = f"_dxkit_file_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    _search_last(file.parent)
    spec.loader.exec_module(module)
    return module


def _search_last(folder: Path) -> None:
    """Let the user's code import its neighbours, without shadowing an installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
