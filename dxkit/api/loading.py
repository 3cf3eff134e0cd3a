"""Load seeds, and try the models on them."""

import itertools
import logging
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from dxkit.errors import InputError, one_line
from dxkit.model.model import Model
from dxkit.model.probe import Probe
from dxkit.model.traits import RefusedInputError
from dxkit.protocols.domain import Domain
from dxkit.registry import Registry
from dxkit.runner.seeds import Seeds

log = logging.getLogger("dxkit")


def as_source(given: Any) -> Any:
    """Text is a path; arrays and the like pass as they are."""
    return Path(given).expanduser() if isinstance(given, str | PathLike) else given


def infer_domain(registry: Registry, source: Any) -> str:
    """The one installed domain that recognises the seeds."""
    if isinstance(source, Path) and not source.exists():
        raise InputError(f"{source} does not exist. Check the path, which starts at {Path.cwd()}.")
    domains = registry.of_kind("domain")
    matches = []
    for name in domains:
        try:
            factory = registry.find("domain", name).load()
            if hasattr(factory, "recognises") and factory.recognises(source):
                matches.append(name)
        except Exception as error:  # A broken domain stops only those who ask for it.
            log.warning("The domain %s could not look at the seeds: %s.", name, one_line(error))
    if len(matches) != 1:
        raise InputError(
            f"It is not plain what kind of input {_named(source)} holds: it may be empty, damaged "
            f"or of another format. Name the domain with --domain: {', '.join(matches or domains)}."
        )
    return matches[0]


def load_seeds(
    domain: Domain, source: Any, limit: int | None, models: Mapping[str, Model]
) -> tuple[Seeds, dict[str, Probe]]:
    """The first reading of the seeds that every model accepts, and the models tried on it."""
    try:
        records = domain.load(source)
    except OSError as error:
        raise InputError(
            f"{error.filename or _named(source)} cannot be read: {error.strerror or error}. "
            "Check the path and its permissions."
        ) from error
    if not len(records):
        raise InputError(f"{_named(source)} holds no inputs. Give at least one.")
    others = domain.alternatives(records) if hasattr(domain, "alternatives") else ()
    refusals = []
    for reading in itertools.chain([records], others):
        seeds = Seeds(domain, reading, min(len(reading), limit or len(reading)))
        sample = seeds.sample()
        try:
            return seeds, {name: Probe(model, sample) for name, model in models.items()}
        except RefusedInputError as refusal:
            refusals.append(refusal)
    raise InputError(f"{_named(source)}: {refusals[0]}") from refusals[0]


def _named(source: Any) -> str:
    return str(source) if isinstance(source, Path) else f"the given {type(source).__name__}"
