"""The command that makes a run again."""

import shlex
from collections.abc import Mapping
from typing import Any

_SINGULAR = {"models": "model", "criteria": "criterion"}


def command_for(settings: Mapping[str, Any]) -> tuple[str, list[str]]:
    """Also the settings that were Python objects, which no command can give."""
    words, objects = ["dxkit run"], []
    for key, given in settings.items():
        name = _SINGULAR.get(key, key.removesuffix("s")) if isinstance(given, list) else key
        flag = f"--{name.replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                words.append(flag)
            elif value is not None and value is not False:
                words.append(f"{flag} {shlex.quote(str(value))}")
                objects += [key] * str(value).startswith("<")
    return " \\\n  ".join([*words, "--out again"]), list(dict.fromkeys(objects))
