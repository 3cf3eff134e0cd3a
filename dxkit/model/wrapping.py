"""Find the modules that a plain function calls, to learn where it runs."""

import functools
import inspect
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from types import CodeType, FunctionType
from typing import Any

from torch import nn

# A function may also hold a data set.
MOST_OBJECTS, MOST_ITEMS, DEEPEST = 5000, 100, 5


def modules_within(function: object) -> list[nn.Module]:
    """Those that it names, closes over or holds, itself or through others; the nearest first."""
    found: list[Any] = []
    waiting, seen = deque([(function, 0)]), {id(function): function}
    while waiting and len(seen) < MOST_OBJECTS:
        one, depth = waiting.popleft()
        if issubclass(type(one), nn.Module):  # Not isinstance, which wakes lazy proxies.
            found.append(one)
        elif depth < DEEPEST:
            fresh = {id(part): part for part in _held_by(one) if id(part) not in seen}
            seen |= fresh
            waiting += [(part, depth + 1) for part in fresh.values()]
    return found


def _held_by(one: object) -> Iterable[object]:
    with suppress(Exception):  # Anyone's object, which may refuse to be looked into.
        if inspect.isfunction(one):
            return list(_used_by(one))
        if inspect.ismethod(one):
            return one.__self__, one.__func__
        if isinstance(one, functools.partial):
            return *one.args, *one.keywords.values(), one.func
        if isinstance(one, dict | list | tuple):
            return list(islice(one.values() if isinstance(one, dict) else one, MOST_ITEMS))
        if not (inspect.ismodule(one) or inspect.isclass(one)):
            return [*vars(one).values(), *([type(one).__call__] if callable(one) else [])]
    return ()


def _used_by(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It has no value yet.
            yield cell.cell_contents
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    names = list(_names(function.__code__))
    for value in (function.__globals__[name] for name in names if name in function.__globals__):
        if inspect.ismodule(value):  # As in `nets.resnet(x)`.
            yield from (vars(value)[name] for name in names if name in vars(value))
        else:
            yield value


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
