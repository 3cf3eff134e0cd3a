"""Decide whether a candidate is a finding. Nothing that a strategy says of it is trusted."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from dxkit.protocols.case import Case, Evaluation, Outputs, select_rows
from dxkit.protocols.constraint import Constraint, Recipe
from dxkit.protocols.domain import Domain
from dxkit.protocols.oracle import Fault, Oracle
from dxkit.protocols.recorder import Reason
from dxkit.protocols.setup import Setup
from dxkit.runner.asking import contains, faults_of, judge
from dxkit.runner.candidates import Candidates
from dxkit.runner.models import ModelSet
from dxkit.runner.preparing import setup_of
from dxkit.runner.referee import Referee
from dxkit.runner.seeds import read_back

COPIED_BYTES = 2**18


@dataclass(frozen=True)
class Verdicts:
    """`faults` goes from each row that holds to what it shows. The rest are `dropped`."""

    faults: dict[int, list[Fault]]
    dropped: dict[Reason, int]


@dataclass(frozen=True)
class Confirmed:
    """The `findings`, with their activations, and the `faults` and first `rows` of each."""

    findings: Candidates
    faults: list[list[Fault]]
    rows: list[int]
    dropped: dict[Reason, int]


@dataclass(frozen=True)
class Confirmer:
    domain: Domain
    model_set: ModelSet
    oracle: Oracle
    referee: Referee | None

    def setup(self, sample: Tensor, labels: Tensor | None) -> Setup:
        """Learn what the models usually give, from a few real inputs."""
        case = Case(torch.arange(len(sample)), sample, self.model_set.calibrate(sample), labels)
        if self.referee:
            self.referee.model_set.calibrate(sample)
        others = {self.referee.name: self.referee.kind} if self.referee else {}
        return setup_of(self.oracle, self.domain, self.model_set, case, others)

    def read_back(
        self, inputs: Tensor, case: Case, records: list[Any], recipes: Sequence[Recipe] | None
    ) -> Candidates:
        """As the store would give them back, with what the models make of that."""
        domain = self.domain
        stored = domain.encode(domain.snap(inputs.detach()), records)
        # From the records, in case a strategy has changed its copy of the seeds.
        case = replace(case, seeds=domain.to_tensor(records))
        if self.model_set.run_apart:  # The seeds may have been screened before that was known.
            case = replace(case, outputs=self.model_set.observe(case.seeds).outputs)
        plain = json.loads(json.dumps(list(recipes or [{}] * len(case))))
        seen = self.model_set.observe(read_back(domain, stored), self.model_set.criteria)
        return Candidates(case, records, stored, plain, seen)

    def confirm(self, constraint: Constraint, batch: Candidates) -> Confirmed:
        """Those that pass `check`, and get the same outputs from plain inference."""
        verdicts = self.check(constraint, batch.evaluation, batch.case, batch.recipes)
        rows = list(verdicts.faults)
        held = batch if len(rows) == len(batch.case) else batch[torch.tensor(rows).long()]
        if rows and not (self.model_set.repeats(held.evaluation) and self._seeds_repeat(held)):
            anew = (batch.evaluation.inputs, batch.case, batch.seed_records, batch.recipes)
            return self.confirm(constraint, self.read_back(*anew))
        return Confirmed(held, list(verdicts.faults.values()), rows, verdicts.dropped)

    def check(
        self, constraint: Constraint, seen: Evaluation, case: Case, recipes: Sequence[Recipe]
    ) -> Verdicts:
        """A row holds if it is within its constraint, and shows the same faults by a margin."""
        inputs, count = seen.inputs.detach(), len(case)
        outputs = {name: output.detach() for name, output in seen.outputs.items()}
        versions = [outputs, *self._disturbed(outputs, case)]
        fires = torch.cat(_for_each(versions, case, self._judge)).view(-1, count)
        within = contains(constraint, case, inputs, recipes)
        faults = self._steady_faults(versions, case, fires.all(0) & within)
        dropped: dict[Reason, int] = {
            "no_fault": count - int(fires[0].sum()),
            "outside_constraint": int((fires[0] & ~within).sum()),
            "near_tie": int((fires[0] & within).sum()) - len(faults),
        }
        if self.referee and faults:
            rows = torch.tensor(list(faults))
            upheld = rows[self.referee.upholds(inputs[rows], case[rows])].tolist()
            dropped["referee"] = len(faults) - len(upheld)
            faults = {row: faults[row] for row in upheld}
        return Verdicts(faults, dropped)

    def _judge(self, outputs: Outputs, case: Case) -> Tensor:
        return judge(self.oracle, outputs, case)

    def _steady_faults(
        self, versions: list[Outputs], case: Case, holds: Tensor
    ) -> dict[int, list[Fault]]:
        if not holds.any():
            return {}
        if not holds.all():
            versions, case = [select_rows(version, holds) for version in versions], case[holds]
        shown = list(chain(*_for_each(versions, case, lambda *one: faults_of(self.oracle, *one))))
        return {
            row: shown[at]
            for at, row in enumerate(holds.nonzero()[:, 0].tolist())
            if shown[at :: len(case)].count(shown[at]) == len(versions)
        }

    def _seeds_repeat(self, held: Candidates) -> bool:
        """Where the fault is a change from the seed's answer, that answer must hold too."""
        outputs, case = held.evaluation.outputs, held.case
        if self._judge(outputs, replace(case, outputs=outputs)).all():
            return True
        return self.model_set.repeats(Evaluation(case.seeds, case.outputs, {}))

    def _disturbed(self, outputs: Outputs, case: Case) -> list[Outputs]:
        """The outputs as another batch or machine might round them, at the most unhelpful.

        Each model in turn moves against the rest, which undoes any near tie between models. So the
        margin holds for every oracle, without the oracle knowing of it.
        """
        nudges = {
            name: self.model_set.nudge(name, output, case.outputs[name])
            for name, output in outputs.items()
        }
        ends = {name: (one + nudges[name], one - nudges[name]) for name, one in outputs.items()}
        return [
            {name: ends[name][way if name == odd else 1 - way] for name in outputs}
            for odd in outputs
            for way in (0, 1)
        ]


def _for_each(
    versions: list[Outputs], case: Case, ask: Callable[[Outputs, Case], Any]
) -> list[Any]:
    """All in one call, unless copying the seeds would cost more than the calls do."""
    if case.seeds.nbytes > COPIED_BYTES:
        return [ask(version, case) for version in versions]
    stacked = {name: torch.cat([version[name] for version in versions]) for name in versions[0]}
    return [ask(stacked, case[torch.arange(len(case)).repeat(len(versions))])]
