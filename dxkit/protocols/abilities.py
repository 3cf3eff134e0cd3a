"""What a component can do, by the protocols that it meets, and what it seems to have meant to."""

import dis
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from itertools import pairwise
from typing import Any

from dxkit.protocols import (
    adapter,
    constraint,
    criterion,
    domain,
    executor,
    loader,
    mutator,
    objective,
    oracle,
    reader,
    strategy,
)

REQUIRED: dict[str, type] = {
    "domain": domain.Domain,
    "constraint": constraint.Constraint,
    "mutator": mutator.Mutator,
    "oracle": oracle.Oracle,
    "objective": objective.Objective,
    "criterion": criterion.Criterion,
    "strategy": strategy.Strategy,
    "executor": executor.Executor,
    "reader": reader.Reader,
    "adapter": adapter.Adapter,
}
# The last two are what components give: a domain's loaded records, and a model's function.
OPTIONAL: dict[str, tuple[type, ...]] = {
    "domain": domain.OPTIONAL,
    "constraint": constraint.OPTIONAL,
    "mutator": mutator.OPTIONAL,
    "oracle": oracle.OPTIONAL,
    "objective": objective.OPTIONAL,
    "criterion": criterion.OPTIONAL,
    "strategy": strategy.OPTIONAL,
    "adapter": adapter.OPTIONAL,
    "records": domain.OPTIONAL_IN_RECORDS,
    "function": loader.OPTIONAL_IN_FUNCTION,
}
# Two letters swapped in a name of five score this much.
SIMILARITY = 0.8
# The value of an attribute that a class gives only to its objects.
_UNKNOWN = object()


@dataclass(frozen=True)
class Abilities:
    """`met` holds optional protocols. The other two hold sentences, each with its cure."""

    met: list[type]
    incomplete: list[str]
    near_misses: list[str]


def members(protocol: type) -> dict[str, Any]:
    """By name, in the order written: a function for a method, and a `property` for a value."""
    return {name: getattr(protocol, name) for name in vars(protocol) if not name.startswith("_")}


def parameters(method: Any) -> list[str]:
    """What a protocol's method is called with."""
    return [name for name in inspect.signature(method).parameters if name != "self"]


def kinds_of(component: object) -> list[str]:
    """Those whose required members an object, or a class, has."""
    own = _attributes(component)
    return [kind for kind, protocol in REQUIRED.items() if members(protocol).keys() <= own.keys()]


def abilities(kind: str, component: object) -> Abilities:
    """Of an object, or of a class's objects. None of the component's code is run."""
    own, met, incomplete = _attributes(component), [], []
    for protocol in OPTIONAL.get(kind, ()):
        wanted = members(protocol)
        has = [name for name in wanted if own.get(name, False) is not False]
        if len(has) == len(wanted):
            met.append(protocol)
        # Only methods show an intent: `threshold` is also a common name for an option.
        elif has and all(map(callable, wanted.values())) and _is_method(own[has[0]]):
            lacks = " and ".join(name for name in wanted if name not in has)
            incomplete.append(
                f"has {' and '.join(has)} without {lacks}. They only work together: add {lacks}, "
                f"as dxkit.protocols.{protocol.__name__} describes."
            )
    return Abilities(met, incomplete, list(_near_misses(kind, component, own)))


def _near_misses(kind: str, component: object, own: Mapping[str, object]) -> Iterator[str]:
    lacking = {
        name: (protocol, member)
        for protocol in OPTIONAL.get(kind, ())
        for name, member in members(protocol).items()
        if name not in own
    }
    owner = component if isinstance(component, type) else type(component)
    options = getattr(owner, "__dataclass_fields__", {}).keys()
    for name in sorted(own.keys() - _declared() - options):
        for meant in get_close_matches(name.lower(), lacking, cutoff=SIMILARITY):
            protocol, member = lacking[meant]
            # `resample` and `distance_to` are helpers, not slips.
            if name[0].lower() != meant[0] or name.startswith(f"{meant}_"):
                continue
            if callable(member):
                could_be = _takes(own[name], parameters(member), on_class=hasattr(owner, name))
            else:
                # A single word on an object, such as `units`, is an option or state of its own.
                could_be = not _is_method(own[name]) and ("_" in meant or hasattr(owner, name))
            if could_be:
                yield (
                    f"has {name}, which dxkit does not use. Did you mean {meant} "
                    f"(dxkit.protocols.{protocol.__name__})? If not, start its name with _."
                )
                break


@cache
def _declared() -> set[str]:
    protocols = [*REQUIRED.values(), *(one for some in OPTIONAL.values() for one in some)]
    return {name for protocol in protocols for name in members(protocol)}


def _is_method(value: object) -> bool:
    return callable(value) or isinstance(value, classmethod)


def _takes(value: Any, given: list[str], on_class: bool) -> bool:
    """Whether it could be called as the protocol's method is."""
    takes_self = on_class and not isinstance(value, staticmethod)
    try:
        inspect.signature(getattr(value, "__func__", value)).bind(*["self"] * takes_self, *given)
    except (TypeError, ValueError):
        return False
    return True


def _attributes(component: object) -> dict[str, object]:
    """The public ones, as they are stored: a property may fail before `load` or `prepare`."""
    is_class = isinstance(component, type)
    owner = component if isinstance(component, type) else type(component)
    found: dict[str, object] = {}
    for base in reversed(owner.__mro__[:-1]):
        found |= vars(base)
        if is_class:
            found |= dict.fromkeys(_set_on_self(base), _UNKNOWN)
    if not is_class:
        found |= getattr(component, "__dict__", {})
    return {name: value for name, value in found.items() if not name.startswith("_")}


def _set_on_self(owner: type) -> Iterator[str]:
    """From bytecode, since a class made in a notebook or by `dataclass` has no source."""
    for method in filter(inspect.isfunction, vars(owner).values()):
        for before, step in pairwise(dis.get_instructions(inspect.unwrap(method))):
            # Since Python 3.13, one instruction may load two names.
            loaded = before.argval if isinstance(before.argval, tuple) else (before.argval,)
            if step.opname == "STORE_ATTR" and loaded[-1:] == ("self",):
                yield step.argval
