"""Run searches side by side."""

import itertools
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

import dxkit

_COUNTS = ("findings", "distinct_faults", "screened", "model_calls", "seconds")


@dataclass(frozen=True)
class Spread:
    median: float
    least: float
    most: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.median(values), min(values), max(values))


@dataclass(frozen=True)
class Placing:
    """One search under one criterion, over the random seeds. Coverage is the models' mean."""

    search: str
    criterion: str
    findings: Spread
    distinct_faults: Spread
    screened: Spread
    model_calls: Spread
    seconds: Spread
    seed_coverage: Spread
    coverage: Spread


def bench(
    models: Any,
    seeds: Any,
    *,
    strategies: Sequence[Any] = (),
    presets: Sequence[str] = (),
    criteria: Sequence[Any] = (),
    time: float = 10.0,
    repeats: int = 3,
    progress: bool = False,
    **settings: Any,
) -> list[Placing]:
    """Run each strategy and preset under each criterion for `time` seconds, `repeats` times.

    `settings` are further arguments of `dxkit.run`, the same for all. The runs are interleaved,
    so that a busy machine slows all alike. Nothing is kept of them.
    """
    if not (strategies or presets or criteria):
        raise dxkit.InputError("Name at least one --strategy, --preset or --criterion to compare.")
    if repeats < 1:
        raise dxkit.InputError(f"--repeats must be 1 or more, not {repeats}.")
    presets = presets if strategies or presets else ["default"]
    first_seed = settings.pop("seed", 0)
    searches = [{"strategy": one} for one in strategies] + [{"preset": one} for one in presets]
    entrants = list(itertools.product(searches, criteria or [None]))
    summaries: list[list[Mapping[str, Any]]] = [[] for _ in entrants]
    with tempfile.TemporaryDirectory() as folder:

        def summary(search: Mapping[str, Any], criterion: Any, seed: int, time: float) -> Any:
            own: Any = deepcopy({**search, "criteria": criterion, "seed": seed, "time": time})
            return dxkit.run(models, seeds, **settings, **own, out=folder, overwrite=True).summary()

        # A short run of each meets bad input at once, and pays for what is loaded on first use.
        for search, criterion in entrants:
            summary(search, criterion, 0, min(time, 0.1))
        turns = list(
            itertools.product(range(first_seed, first_seed + repeats), enumerate(entrants))
        )
        for seed, (place, (search, criterion)) in tqdm(
            turns, leave=False, disable=None if progress else True
        ):
            summaries[place].append(summary(search, criterion, seed, time))
    return [_placing(search, runs) for (search, _), runs in zip(entrants, summaries, strict=True)]


def _placing(search: Mapping[str, Any], runs: Sequence[Mapping[str, Any]]) -> Placing:
    (given,) = search.values()
    criterion = next(iter(next(iter(runs[0]["coverage"].values()))), "")
    figures = {key: Spread.of([run[key] for run in runs]) for key in _COUNTS}
    for key in ("seed_coverage", "coverage"):
        means = [
            statistics.mean(one.get(criterion, 0) for one in run[key].values()) for run in runs
        ]
        figures[key] = Spread.of(means)
    return Placing(given if isinstance(given, str) else type(given).__name__, criterion, **figures)
