"""A component's options are the typed parameters of its constructor."""

import contextlib
import inspect
import math
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from dxkit.errors import suggest
from dxkit.paths import as_path

_WORDS = {int: "a whole number", float: "a number", bool: "true or false", Path: "a path"}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Option:
    parameter: str
    type: Any
    default: Any

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def expected(self) -> str:
        """The values that it takes, in words."""
        return " or ".join(dict.fromkeys(map(_in_words, _choices(self.type))))

    def convert(self, text: str) -> Any:
        for choice in _choices(self.type):
            with contextlib.suppress(ValueError, KeyError):
                return _convert(text, choice)
        raise ValueError(f"{self.parameter.rstrip('_')} must be {self.expected}, not {text!r}")


def options_of(factory: Callable[..., Any], skip: int = 0) -> dict[str, Option]:
    """By the name that users type: the parameter `from_` is the option `from`."""
    return _options_in(_signature(factory), skip)


def _options_in(signature: inspect.Signature, skip: int) -> dict[str, Option]:
    options = {}
    for parameter in list(signature.parameters.values())[skip:]:
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            kind = parameter.annotation
            if kind is parameter.empty or isinstance(kind, str):
                kind = str if isinstance(parameter.default, str) else Any
            options[parameter.name.rstrip("_")] = Option(parameter.name, kind, parameter.default)
    return options


def bind(factory: Callable[..., Any], given: Mapping[str, str], skip: int = 0) -> dict[str, Any]:
    """Keyword arguments for `factory`, or a `ValueError` that says what is wrong."""
    signature = _signature(factory)
    options, parameters = _options_in(signature, skip), signature.parameters.values()
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    arguments = {}
    for key, text in given.items():
        if key in options:
            arguments[options[key].parameter] = options[key].convert(text)
        elif takes_any:
            arguments[key] = guess(text)
        else:
            raise ValueError(f"there is no option {key}. {suggest(key, options)}")
    for key, option in options.items():
        if option.required and key not in given:
            raise ValueError(f"the option {key} is needed. Add {key}=VALUE")
    return arguments


def _signature(factory: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(factory, eval_str=True)
    except NameError:  # An annotation names something imported only for type checkers.
        return inspect.signature(factory)


def _choices(kind: Any) -> list[Any]:
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return [arg for arg in typing.get_args(kind) if arg is not type(None)] if is_union else [kind]


def _in_words(kind: Any) -> str:
    if typing.get_origin(kind) is Literal:
        return " or ".join(map(str, typing.get_args(kind)))
    return "numbers with commas between" if _item_of(kind) else _WORDS.get(kind, "text")


def _item_of(kind: Any) -> Any:
    """For a sequence of numbers, their type."""
    is_sequence = typing.get_origin(kind) is Sequence
    return next((one for one in typing.get_args(kind) if is_sequence and one in (int, float)), None)


def _convert(text: str, kind: Any) -> Any:
    if typing.get_origin(kind) is Literal:
        return {str(value): value for value in typing.get_args(kind)}[text]
    if item := _item_of(kind):
        return [_convert(part, item) for part in re.split(r"\s*[,/x]\s*", text.strip("[]() "))]
    if kind is bool:
        return _BOOLEANS[text.lower()]
    if kind is float and not math.isfinite(float(text)):
        raise ValueError(text)
    if kind is Path:
        return as_path(text)
    return kind(text) if kind in (int, float, str) else guess(text)


def guess(text: str) -> Any:
    """A number or a boolean, if it reads as one."""
    for kind in (int, float, bool):
        with contextlib.suppress(ValueError, KeyError):
            return _convert(text, kind)
    return text
