"""The worst case near the seeds, and the runs that keep what was found."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any

import torch

import dxkit
from dxkit import tools
from dxkit.protocols import Case, Recipe
from dxkit_compare.limits import Clock, is_lossy
from dxkit_compare.measures import ShapeError, Steps
from dxkit_compare.nearby import Nearby
from dxkit_compare.pair import Pair, Seen
from dxkit_compare.real import Real
from dxkit_compare.results import Trial
from dxkit_compare.widest import ROUNDING, Widen

SEEDS, FEWEST = 500, 4
# A search that is only reported gets about as many model calls as the real inputs, up to this many
# seeds. One that decides begins with this share of a batch, and so with fewer for a larger model.
MOST_REPORTED, FIRST_SHARE = 32, 1 / 4
# It takes as many seeds again for as long as that widens the gap by this factor.
GROWTH = 1.5
# A lossy copy is also pulled apart from its original, until they differ and each is this sure.
CONFIDENCE = 0.6


@dataclass
class WorstCase:
    """`seeds` and `settings` are as the user gave them. Call `run`, and read the rest."""

    exam: tools.Examination
    pair: Pair
    clock: Clock
    seeds: Any
    settings: Mapping[str, Any]
    out: str | PathLike[str] | None
    found: list[tuple[Case, Seen]] = field(default_factory=list)
    runs: dict[str, str] = field(default_factory=dict)
    not_tested: list[str] = field(default_factory=list)
    unfinished: bool = False
    error: str | None = None
    # For each constraint, the input with the widest gap near each seed.
    _widest: list[dict[int, tuple[Any, Recipe]]] = field(default_factory=list)
    _flips: dict[int, bool] = field(default_factory=dict)
    _searched: set[int] = field(default_factory=set)
    _gap: float = 0.0

    def run(
        self, nearby: Sequence[Nearby], real: Real, steps: int, decides: bool, tolerance: float
    ) -> None:
        count, size = SEEDS, self.settings.get("batch_size") or self.exam.batch_size
        first = count if self.out else max(int(FIRST_SHARE * self.exam.batch_size), FEWEST)
        if not (decides or self.out):
            count = first = min(max(real.planned // (4 * max(steps, 1)), FEWEST), MOST_REPORTED)
            steps = steps if self.settings.get("steps") else -(-steps // 2)
        indices, enough = _widest_seeds(real, count), tolerance if decides and not self.out else inf
        done, widest = 0, max(real.trial.gap, ROUNDING)
        self._widest = [{} for _ in nearby]
        while wave := indices[done : done + max(done, first)]:
            for one, own in zip(nearby, self._widest, strict=True):
                if not (self.error or self._gap > enough or self.clock.stops()):
                    own |= self._widen(one, wave, enough, steps, size)
            if self._gap < GROWTH * widest:
                break
            done, widest = done + len(wave), self._gap
        self.unfinished = self.clock.cut_short
        if self.out:
            self._keep_gaps(real)
        # Between exact copies, no flip is wide enough to be confirmed.
        if self.out or not decides:
            self._seek_flips(real.every * -(-real.planned // count), steps)

    def trial(self, has_answers: bool) -> Trial:
        inputs = len(self._searched)
        if not has_answers:
            return Trial(inputs, None, None, self._gap)
        return Trial(inputs, len(self._flips), sum(self._flips.values()), self._gap)

    def _widen(
        self, nearby: Nearby, indices: list[int], enough: float, steps: int, size: int
    ) -> dict[int, tuple[Any, Recipe]]:
        strategy, setup = Widen(self.pair, self.clock, enough), nearby.setup
        options: dict[str, Any] = {
            "steps": steps,
            "batch_size": size,
            "seed": setup.generator.initial_seed(),
        }
        options |= {"mutators": setup.mutators, "training": setup.training}
        found = {}
        try:
            found = tools.find(
                self.exam, indices, strategy, nearby.constraint, strategy.oracle, **options
            )
            records = [(index, record) for index, (record, _) in found.items()]
            self.found += [(case, self._note(case)) for case in self._cases(records, size)]
        except (dxkit.InputError, ShapeError) as error:
            strategy.error = error
        if strategy.error:
            self.error = f"The search could not go on: {str(strategy.error).rstrip('.')}."
        return found

    def _cases(self, records: Sequence[tuple[int, Any]], size: int) -> Iterator[Case]:
        """Batches of the seeds at those indices, with each one's record in its place."""
        for start in range(0, len(records), size):
            indices, own = zip(*records[start : start + size], strict=True)
            inputs = self.exam.setup.domain.to_tensor(own)
            yield replace(self.exam.case(indices), seeds=inputs)

    def _note(self, case: Case) -> Seen:
        seen = self.pair.see(case)
        self._searched.update(case.index.tolist())
        self._gap = max(self._gap, seen.gaps.max().item())
        if seen.flips is not None:
            flipped, ties = case.index[seen.flips].tolist(), seen.ties[seen.flips].tolist()
            for index, tie in zip(flipped, ties, strict=True):
                self._flips[index] = tie and self._flips.get(index, True)
        return seen

    def _keep_gaps(self, real: Real) -> None:
        """For the output with the widest gap. The real inputs past the tolerance are set apart."""
        every_seen = [real.seen, *(seen for *_, seen in self.found)]
        gaps = torch.tensor([[part.gaps.max() for part in one.parts] for one in every_seen])
        at = int(gaps.amax(0).argmax())
        if (options := self.pair.measures[at].oracle_options()) is None:
            return
        limits = self.pair.measures[at].limits
        oracle = (
            f"gap:tolerance={limits.tolerance!r},{options}"
            + f",precision={limits.precision}" * limits.is_lossy
        )
        found = ({index // real.every: one for index, one in own.items()} for own in self._widest)
        self._run("gaps", at, oracle=oracle, strategy=tools.Found(*found), every=real.every)

    def _seek_flips(self, every: int, steps: int) -> None:
        kind = self.pair.measures[0].old.kind
        oracle = {"classes": "label", "multi-label": "multilabel", "boxes": "boxes"}.get(kind)
        oracle = "differ" if isinstance(self.pair.measures[0], Steps) else oracle
        if oracle is None or not self.exam.setup.differentiable:
            return
        self._seek("flips", oracle, every, steps)
        both_steer = len(self.exam.setup.differentiable) == 2
        if oracle == "label" and both_steer and is_lossy(self.pair.precision):
            self._seek("confident-flips", f"label:confidence={CONFIDENCE}", every, steps)

    def _seek(self, name: str, oracle: str, every: int, steps: int) -> None:
        # A finding counts its seed as the source does, with any inputs that were skipped.
        seeds = self.exam.inputs()
        index_of = {seeds.origin(index)[0]: index for index in range(0, len(seeds), every)}
        with tempfile.TemporaryDirectory() as scratch:
            run = self._run(name, 0, scratch, oracle=oracle, every=every, steps=steps)
            findings = [(index_of[one.seed_index], one.input) for one in run or ()]
        self._searched.update(index_of.values() if run is not None else ())
        for case in self._cases(findings, self.exam.batch_size):
            self._note(case)

    def _run(self, name: str, output: int, scratch: str = "", **own: Any) -> dxkit.Run | None:
        if self.clock.stops():
            return None
        folder = Path(self.out or scratch) / name
        settings = {**self.settings, "criteria": [], "time": self.clock.left()} | own
        try:
            with _silently():
                run = dxkit.run(self._models_for(output), self.seeds, out=folder, **settings)
        except dxkit.InputError as error:
            self.not_tested.append(f"The search for {name}. {error}")
            return None
        self.clock.cut_short |= run.summary()["ending"] == "time"
        if self.out:
            self.runs[name] = str(folder)
        return run

    def _models_for(self, output: int) -> list[Any]:
        match, models = self.pair.matches[output], []
        for (name, side), wanted in zip(
            self.exam.models.items(), (match.old.output, match.new.output), strict=True
        ):
            choose = len(side.outputs) > 1 and (side.loaded.output_key is None or wanted.start != 0)
            models.append(self.exam.model_for_run(name, wanted.name if choose else None))
        return models


@contextmanager
def _silently() -> Iterator[None]:
    """A run would repeat what was said of the models and seeds, and advise flags of its own."""
    log = logging.getLogger("dxkit")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def _widest_seeds(real: Real, count: int) -> list[int]:
    """Among equal gaps, as between exact copies, they are taken at random."""
    shuffled = torch.tensor(real.shuffled)
    gaps = real.seen.gaps[torch.searchsorted(real.answers.index, shuffled)]
    return shuffled[gaps.argsort(descending=True, stable=True)[:count]].tolist()
