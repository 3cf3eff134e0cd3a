"""From each node's own error to the fewest nodes to keep in float."""

import bisect
import functools
import math
from collections.abc import Callable, Mapping

# The choice aims below the limit, so that it also holds on other inputs.
_MARGIN = 0.85
# Where nodes stand out, the error may stay this many times what it is with all of them in float.
_SLACK = 1.1


def choose(
    alone: Mapping[str, float], error_with: Callable[[frozenset[str]], float], limit: float
) -> list[str]:
    """`alone` is the error with only that node quantised; `error_with`, with those in float.

    Mending one node at a time would miss a tensor that stays quantised until its writer and all its
    readers are in float. Each of them does the harm alone, so they rank together.
    """
    ranked = sorted(alone, key=lambda name: -alone[name])
    error = functools.cache(error_with)

    def with_first(count: int) -> float:
        return error(frozenset(ranked[:count]))

    count = _standing_out([alone[name] for name in ranked], limit / 2)
    if not count and with_first(0) <= limit:
        return []
    aim = min(_MARGIN * limit, _SLACK * with_first(count))
    if with_first(count) > aim:
        counts = range(len(ranked))
        count = bisect.bisect_left(counts, True, count + 1, key=lambda n: with_first(n) <= aim)
    kept = ranked[:count]
    for name in reversed(ranked[:count]):
        if error(frozenset(kept) - {name}) <= aim:
            kept.remove(name)
    return kept


def _standing_out(errors: list[float], least: float) -> int:
    """The place of the last that is over `least`, and over all those after it together."""
    falls = (
        count
        for count, error in enumerate(errors[:-1], 1)
        if error > max(least, math.hypot(*errors[count:]))
    )
    return max(falls, default=0)
