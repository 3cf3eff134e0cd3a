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
from dxkit.paths import as_path

_DOTTED = r"[^\W\d]\w*(\.[^\W\d]\w*)*"
_REFERENCE = re.compile(rf"(.+\.py|{_DOTTED}):{_DOTTED}")
_entered: set[Path] = set()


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
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    file = as_path(path).resolve()
    if not file.is_file():
        raise InputError(
            f"{path} does not exist. Check the path; the working directory is {Path.cwd()}."
        )
    # Two files of one name, such as old/net.py and new/net.py, must not replace each other.
    name = f"_dxkit_file_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    _enter(file.parent)
    spec.loader.exec_module(module)
    return module


def _enter(folder: Path) -> None:
    """Let a file import its own neighbours, as a script does, and never another version's."""
    others = {one.parts for one in _entered - {folder}}
    shadowing = {
        name.partition(".")[0]
        for name, module in list(sys.modules.items())
        if others and _home(name, module) in others
    }
    ours = {top for top in shadowing if (folder / f"{top}.py").exists() or (folder / top).is_dir()}
    for name in [name for name in sys.modules if name.partition(".")[0] in ours]:
        del sys.modules[name]
    _entered.add(folder)
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]


def _home(name: str, module: object) -> tuple[str, ...] | None:
    """The parts of the folder on `sys.path` in which a module was found."""
    file = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(file, str) or name == "__main__":
        return None
    depth = name.count(".") + file.endswith("__init__.py")
    return Path(file).parts[: -1 - depth]
