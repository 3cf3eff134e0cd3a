"""`--config`: a TOML file whose keys are the arguments of `dxkit.run`."""

import codecs
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from dxkit.errors import InputError, suggest

MAX_BYTES = 2**20
_FLAG_NAMES = {
    "model": "models",
    "constraint": "constraints",
    "objective": "objectives",
    "criterion": "criteria",
}
_NUMBERS = ("limit", "train_limit", "steps", "time", "until_coverage", "seed", "batch_size")


def read_config(path: Path, known: Collection[str]) -> dict[str, Any]:
    settings = {}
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
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is past the limit of 1 MiB. Name a file of settings.")
        # Windows editors and shells write byte-order marks, and UTF-16.
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return tomllib.loads(data.decode("utf-16" if wide else "utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Mend that line.") from error
