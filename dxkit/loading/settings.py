"""A run's settings, and where each comes from: the user, a preset, the domain or the default."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from dxkit.errors import InputError, suggest
from dxkit.loading.components import as_list, label, labels
from dxkit.loading.models import model_list, source_of
from dxkit.loading.seeds import as_source
from dxkit.registry import Registry

LISTS = ("constraints", "mutators", "objectives", "criteria")
SHARDING = ("workers", "cluster", "executor")
SOURCES = ("seeds", "labels", "train")
# Each number's type, least and greatest value, and how to say so.
_NUMBERS: dict[str, tuple[type, float, float, str]] = {
    "limit": (int, 1, math.inf, "a whole number, 1 or more"),
    "every": (int, 1, 10**9, "a whole number from 1 to 1,000,000,000"),
    "train_limit": (int, 1, math.inf, "a whole number, 1 or more"),
    "steps": (int, 1, 10**9, "a whole number from 1 to 1,000,000,000"),
    "batch_size": (int, 1, 10**9, "a whole number from 1 to 1,000,000,000"),
    "workers": (int, 1, 10**4, "a whole number from 1 to 10,000"),
    "seed": (int, 0, 2**63 - 1, "a whole number, 0 or more"),
    "time": (float, 1e-9, 1e12, "a number of seconds above 0"),
    "until_coverage": (float, 1e-9, 1, "a share above 0 and up to 1, such as 0.9 for 90%"),
}


@dataclass(frozen=True)
class Settings:
    """Components are specs or objects."""

    models: list[Any]
    seeds: Any
    domain: Any
    constraints: list[Any]
    oracle: Any
    objectives: list[Any]
    criteria: list[Any]
    strategy: Any
    steps: int
    seed: int
    mutators: list[Any] = field(default_factory=list)
    referee: Any = None
    preset: str | None = None
    limit: int | None = None
    every: int | None = None
    labels: Any = None
    train: Any = None
    train_limit: int | None = None
    keep_coverage: bool = False
    time: float | None = None
    until_coverage: float | None = None
    batch_size: int | None = None
    device: str | None = None
    workers: int | None = None
    cluster: str | None = None
    executor: Any = None


NAMES = [one.name for one in fields(Settings)]


def tidy(given: Mapping[str, Any]) -> dict[str, Any]:
    """What was really given, checked, and in one form."""
    settings = {key: value for key, value in given.items() if value is not None}
    for key, value in settings.items():
        if key not in NAMES:
            raise InputError(f"There is no setting named {key}. {suggest(key, NAMES)}")
        if key in _NUMBERS:
            settings[key] = _number(key, value)
        elif key in LISTS:
            settings[key] = as_list(value)
        elif key == "models":
            settings[key] = model_list(value)
        elif key == "referee":
            settings[key] = fspath(value) if isinstance(value, PathLike) else value
        elif key in SOURCES:
            settings[key] = as_source(value)
    return settings


def preset_settings(registry: Registry, spec: str | None) -> dict[str, Any]:
    if spec is None:
        return {}
    settings = registry.make("preset", spec)
    if not isinstance(settings, Mapping):
        raise InputError(f"The preset {spec} must return a dict of dxkit.run's arguments.")
    return tidy(settings)


def with_defaults(
    registry: Registry, domain: object, strategy: object, chosen: Mapping[str, Any]
) -> dict[str, Any]:
    """The core names no component: those chosen, and the plugins' presets of these names, do."""
    settings = preset_settings(registry, "default") | tidy(getattr(domain, "defaults", {}))
    if chosen.get("mutators"):
        settings |= tidy(getattr(domain, "mutation_defaults", {}))
    settings |= tidy(getattr(strategy, "defaults", {}))
    if len(chosen.get("models", ())) == 1 and (settings | dict(chosen)).get("keep_coverage"):
        settings |= preset_settings(registry, "alone")
    return settings | dict(chosen)


def complete(settings: Mapping[str, Any]) -> Settings:
    for key, flag in (("constraints", "constraint"), ("oracle", "oracle")):
        if not settings.get(key):
            raise InputError(
                f"The domain {label(settings['domain'])} has no default {flag}. "
                f"Name one with --{flag}."
            )
    return Settings(**settings)


def as_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With a label in place of each object."""
    plain = dict(settings)
    for key, value in settings.items():
        if key in LISTS:
            plain[key] = labels(value)
        elif key == "models":
            plain[key] = [source_of(one) for one in value]
        elif key == "referee" and value is not None:
            plain[key] = source_of(value)
        elif key in SOURCES and value is not None:
            plain[key] = str(value) if isinstance(value, Path) else label(value)
        elif key in ("domain", "oracle", "strategy", "executor") and value is not None:
            plain[key] = label(value)
    return plain


def _number(key: str, value: Any) -> float:
    kind, least, greatest, words = _NUMBERS[key]
    typed = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if not (typed and least <= value <= greatest):
        raise InputError(f"--{key.replace('_', '-')} must be {words}, not {value!r}.")
    return kind(value)
