"""`--config`: a TOML file whose keys are the arguments of `dxkit.run`."""

import logging
import tomllib
from os import PathLike
from pathlib import Path
from typing import Any, get_args, get_type_hints

from dxkit.errors import InputError, suggest
from dxkit.loading.settings import NAMES, Settings
from dxkit.text import read_text

log = logging.getLogger("dxkit")

DEFAULT_FILE = Path("dxkit.toml")
_FLAG_NAMES = {
    "model": "models",
    "constraint": "constraints",
    "mutator": "mutators",
    "objective": "objectives",
    "criterion": "criteria",
}
# Taken from the settings' own types, so that a new one cannot be forgotten here.
_NUMBERS = [
    name
    for name, kind in get_type_hints(Settings).items()
    if {int, float} & {kind, *get_args(kind)}
]


def read_config(path: str | PathLike[str] | None = None) -> dict[str, Any]:
    """The arguments of `dxkit.run` that a TOML file holds; by default ./dxkit.toml, if any."""
    if path is None and not DEFAULT_FILE.is_file():
        return {}
    if path is None:
        log.info("Reading settings from %s.", DEFAULT_FILE)
    path, known, settings = Path(path or DEFAULT_FILE), [*NAMES, "out"], {}
    for written, value in _parse(path).items():
        key = _FLAG_NAMES.get(written, written.replace("-", "_"))
        if key not in known:
            raise InputError(f"{path}: there is no setting named {written}. {suggest(key, known)}")
        if key in settings:
            raise InputError(f"{path} sets {key} twice. Keep one.")
        repeatable = key in _FLAG_NAMES.values()
        values = value if repeatable and isinstance(value, list) else [value]
        kind: Any
        kind, words = (int | float, "a number") if key in _NUMBERS else (str, "text in quotes")
        if key == "keep_coverage":
            kind, words = bool, "true or false"
        if not all(isinstance(one, kind) for one in values):
            raise InputError(
                f"{path}: {written} must be {words}{', or a list of such' * repeatable}, "
                f"not {value!r}."
            )
        settings[key] = value
    return settings


def _parse(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Mend that line.") from error
