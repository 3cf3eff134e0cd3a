"""What lasts from one pass over the seeds to the next: coverage, screening and the clock."""

import copy
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch

from dxkit.errors import InputError
from dxkit.model.failures import FailedInputsError
from dxkit.protocols.case import Case, Evaluation, Outputs, finite_rows
from dxkit.protocols.recorder import Ending, Progress, Recorder, Standing, StoredFinding
from dxkit.runner.candidates import Candidates, unchanged
from dxkit.runner.checked_calls import judge
from dxkit.runner.confirm import Confirmer
from dxkit.runner.coverage import Coverage, is_fraction
from dxkit.runner.models import select_evaluation
from dxkit.runner.plan import Plan
from dxkit.runner.preparing import prepare
from dxkit.runner.seeds import pieces, read_back

# In place of the standing of a seed that has not been screened.
UNSEEN = 255
# The last batch may end this share of the time limit late, which spares a tail of tiny batches.
OVERRUN = 0.02


class RunState:
    """Making one checks the plan on a few seeds, so that bad input is met before the search."""

    def __init__(self, plan: Plan, earlier: Coverage | None = None) -> None:
        self.plan = plan
        self.generator = torch.Generator().manual_seed(plan.seed)
        self.seed_coverage = copy.deepcopy(plan.fitted)
        self.coverage = copy.deepcopy(earlier or plan.fitted)
        # Going on from `earlier`, what is new is also counted apart, to be merged into that.
        self.added = copy.deepcopy(plan.fitted) if earlier else None
        self.standings = bytearray([UNSEEN]) * plan.seeds.count
        self.batch_size = plan.batch_size
        self.progress = Progress()
        self._started = time.perf_counter()
        self._seconds_before, self._calls_before = 0.0, 0
        self._covered = self._updated = False
        self._prepare()

    def start_clock(self) -> None:
        self._started, self._seconds_before = time.perf_counter(), self.progress.seconds
        self.plan.model_set.calls = self._calls_before = self.progress.model_calls
        self._note_coverage()

    def stopped(self) -> Ending | None:
        if self._covered:
            return "coverage"
        out_of_time = self.plan.time and time.perf_counter() - self._started >= self.plan.time
        return "time" if out_of_time else None

    def seconds_left(self) -> float | None:
        return self.plan.time and max(self.plan.time - time.perf_counter() + self._started, 1e-9)

    def seeds_in_time(self) -> int:
        """How many can be screened, moved a step and confirmed in the time that is left."""
        if not (left := self.seconds_left()):
            return sys.maxsize
        calls = self.plan.model_set.calls - self._calls_before
        # The first estimate is of plain inference, with no gradients and no storing.
        elapsed = time.perf_counter() - self._started
        a_call = elapsed / calls if calls else 2 * self._seconds_a_call
        a_seed = a_call * (2 * len(self.plan.model_set.probes) + 1)
        return max(int((left + OVERRUN * (self.plan.time or 0)) / a_seed), 1)

    def current_progress(self) -> Progress:
        return replace(
            self.progress,
            model_calls=self.plan.model_set.calls,
            seconds=self._seconds_before + time.perf_counter() - self._started,
            seed_coverage=self.seed_coverage.values(),
            coverage=self.coverage.values(),
        )

    def require_finite(self, outputs: Outputs, indices: Sequence[int], changed: bool) -> None:
        if not self.plan.oracle.allows_non_finite:
            self.plan.seeds.require_finite(outputs, indices, changed)

    def screen(self, indices: Sequence[int], recorder: Recorder) -> tuple[list[Any], Case | None]:
        """Run the next seeds for the first time. Gives the records and case of those that ran."""
        seeds = self.plan.seeds
        while indices:
            try:
                return self._screen(indices, recorder)
            except FailedInputsError as error:
                seeds.warn_of(error, indices)
                failed = [indices[row] for row in error.rows]
            records, inputs = seeds.read(failed)
            stored = seeds.domain.encode(inputs, records)
            recorder.screened(failed, stored, [Standing.MODEL_RAISED] * len(failed))
            for index in failed:
                self.standings[index] = Standing.MODEL_RAISED
            indices = [index for index in indices if self.standings[index] == UNSEEN]
        return [], None

    def _screen(self, indices: Sequence[int], recorder: Recorder) -> tuple[list[Any], Case]:
        plan = self.plan
        records, inputs = plan.seeds.read(indices)
        further = plan.seeds.further(indices)
        while True:
            evaluation = plan.model_set.observe(inputs, further, plan.model_set.criteria)
            self.require_finite(evaluation.outputs, indices, changed=False)
            case = plan.seeds.case(indices, inputs, evaluation.outputs)
            seen = Evaluation(inputs, evaluation.outputs, {}, further)
            at_fault = judge(plan.oracle, case.outputs, case)
            # Those that are set apart must hold under plain inference, as findings do.
            if not at_fault.any() or self.confirmer.repeatability.repeats(
                select_evaluation(seen, at_fault)
            ):
                break

        standings = torch.full((len(case),), Standing.SEARCHABLE)
        standings[~plan.oracle.applies(case)] = Standing.OUT_OF_SCOPE
        standings[~self.confirmer.upheld(inputs, case)] = Standing.OUT_OF_SCOPE
        standings[at_fault] = Standing.ALREADY_AT_FAULT
        self.seed_coverage.update(evaluation)
        self.cover(evaluation)
        new = [Standing(standing) for standing in standings.tolist()]
        stored = plan.seeds.domain.encode(inputs, records)
        if at_fault.any():
            batch = Candidates(case, records, stored, [{}] * len(case), seen)
            batch = batch[at_fault.nonzero()[:, 0]]
            for one in unchanged(plan.oracle, plan.seeds.domain, batch, plan.seeds.name):
                recorder.set_apart(one)
        recorder.screened(indices, stored, new)
        for index, standing in zip(indices, new, strict=True):
            self.standings[index] = standing
        return records, case

    def cover(self, evaluation: Evaluation) -> None:
        self.coverage.update(evaluation)
        if self.added:
            self.added.update(evaluation)
        self._updated = True
        self._note_coverage()

    def merge(self, of_seeds: Coverage, added: Coverage) -> None:
        self.seed_coverage.merge(of_seeds)
        self.coverage.merge(added)
        self._note_coverage()

    def note_layers(self) -> None:
        coverage, plan = self.coverage, self.plan
        if not self._updated:
            if self.standings[0] == UNSEEN:
                return
            # A criterion that was only restored or merged need not know its layers yet.
            coverage = copy.deepcopy(coverage)
            with plan.model_set.uncounted():
                first = plan.seeds.first[:1]
                coverage.update(plan.seeds.observe(plan.model_set, first, plan.model_set.criteria))
        self.progress.layers = coverage.by_layer()

    def absorb(self, evaluation: Evaluation) -> list[int]:
        rows = self.coverage.absorb_quickly(evaluation)
        if self.added and rows:
            self.added.update(select_evaluation(evaluation, torch.tensor(rows)))
        self._note_coverage()
        return rows

    def rebuild_coverage(
        self, screened: Sequence[int], findings: Iterable[Sequence[StoredFinding]]
    ) -> None:
        """Run those seeds, and batches of stored inputs, through the models again."""
        model_set, seeds = self.plan.model_set, self.plan.seeds
        screened = [index for index in screened if self.standings[index] != Standing.MODEL_RAISED]
        for indices in pieces(screened, self.batch_size):
            evaluation = seeds.observe(model_set, indices, model_set.criteria)
            self.seed_coverage.update(evaluation)
            self.cover(evaluation)
        for stored in findings:
            inputs = read_back(seeds.domain, [one.input for one in stored])
            further = seeds.further([one.seed_index for one in stored])
            evaluation = model_set.observe(inputs, further, model_set.criteria)
            if (finite := finite_rows(evaluation.outputs)).any():
                self.cover(select_evaluation(evaluation, finite))

    def _note_coverage(self) -> None:
        share = self.plan.until_coverage
        self._covered = share is not None and self.coverage.reaches(share)

    def _prepare(self) -> None:
        plan = self.plan
        if plan.until_coverage and not any(map(is_fraction, plan.criteria.values())):
            raise InputError("--until-coverage needs a criterion that is a fraction. Name one.")
        inputs, further = plan.seeds.sample(), plan.seeds.further(plan.seeds.first)
        plan.model_set.accompany(None, inputs)  # A worker's models have served other shards.
        started, calls = time.perf_counter(), plan.model_set.calls
        self.confirmer = Confirmer(
            plan.seeds.domain, plan.model_set, plan.oracle, plan.referee, inputs, further
        )
        self._seconds_a_call = (time.perf_counter() - started) / (plan.model_set.calls - calls)
        evaluation = self.confirmer.repeatability.watched
        self.require_finite(evaluation.outputs, plan.seeds.first, changed=False)
        # A criterion that gives no proper value is refused now, not at the first commit.
        trial = copy.deepcopy(plan.fitted)
        trial.update(evaluation)
        trial.values()
        labels = plan.seeds.case(plan.seeds.first, inputs, {}).labels
        self.setup = replace(
            self.confirmer.setup(labels),
            training=plan.training,
            criteria=self.coverage.criteria,
            mutators=plan.mutators,
            generator=self.generator,
        )
        strategies = {id(one): one for one in plan.strategies.values()}.values()
        components = [*plan.constraints.values(), *plan.objectives, *strategies]
        prepare(components, self.setup, plan.model_set)
