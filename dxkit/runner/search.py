"""The `Search` that a strategy is handed: see the protocol for what each method promises."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from dxkit.protocols.case import Case, Evaluation, Outputs
from dxkit.protocols.constraint import Recipe
from dxkit.protocols.ledger import Ledger, Standing, StoredFinding
from dxkit.runner.campaign import Campaign
from dxkit.runner.confirm import answers_of, confirm
from dxkit.runner.panel import select_evaluation
from dxkit.runner.seeds import read_back


class SearchPass:
    def __init__(self, campaign: Campaign, ledger: Ledger, constraint: str) -> None:
        plan = campaign.plan
        self.constraint = plan.constraints[constraint]
        self.oracle, self.objectives = plan.oracle, plan.objectives
        self.batch_size, self.steps = plan.batch_size, plan.steps
        self.generator = campaign.generator
        self._campaign, self._plan, self._ledger = campaign, plan, ledger
        self._constraint_spec = constraint
        self._number = campaign.progress.pass_number
        self._closed_before = ledger.closed_seeds(self._number)
        self._next = 0
        self._waiting = Case(torch.arange(0), torch.empty(0), {})
        self._open: dict[int, Any] = {}
        self._spent = torch.zeros(plan.seeds.count, dtype=torch.int32)
        # Each pass has its own stream, so that it does not matter what ran before it.
        self.generator.manual_seed(hash((plan.seed, self._number)) % 2**63)

    @property
    def running(self) -> bool:
        return self._campaign.stopped() is None

    @property
    def complete(self) -> bool:
        return self._next == self._plan.seeds.count and not self._open

    def take(self, count: int) -> Case:
        while len(self._waiting) < count and self._next < self._plan.seeds.count and self.running:
            if more := self._read_more():
                self._waiting = self._waiting + more if self._waiting else more
            self._ledger.checkpoint()
        taken, self._waiting = self._waiting[:count], self._waiting[count:]
        return taken

    def evaluate(
        self,
        inputs: Tensor,
        case: Case,
        *,
        models: Collection[str] | None = None,
        criteria: Collection[str] = (),
        gradient: bool = False,
    ) -> Evaluation:
        self._ledger.checkpoint()
        snapped = self._plan.seeds.domain.snap(inputs.detach()).requires_grad_(gradient)
        evaluation = self._plan.panel.evaluate(snapped, criteria, models)
        self._campaign.require_finite(evaluation.outputs, case.index.tolist(), changed=True)
        return evaluation

    def spend(self, case: Case) -> None:
        self._spent.index_add_(0, case.index, torch.ones_like(case.index, dtype=torch.int32))
        if (self._spent[case.index] > self.steps).any():
            raise RuntimeError(f"the strategy spent more than {self.steps} steps on one seed")
        self._campaign.progress.steps += len(case)

    def spent(self, case: Case) -> Tensor:
        return self._spent[case.index].long()

    def submit(self, inputs: Tensor, case: Case, recipes: Sequence[Recipe] | None = None) -> Tensor:
        accepted = torch.zeros(len(case), dtype=torch.bool)
        if not case:
            return accepted
        panel, domain = self._plan.panel, self._plan.seeds.domain
        indices = case.index.tolist()
        if closed := set(indices) - self._open.keys():
            raise RuntimeError(f"the strategy submitted for seed {min(closed)}, which is not open")
        records = [self._open[index] for index in indices]
        seeds = domain.to_tensor(records)
        case = Case(case.index, seeds, case.outputs)
        stored = domain.encode(domain.snap(inputs.detach()), records)
        recipes = json.loads(json.dumps(list(recipes or [{}] * len(case))))
        seen = panel.observe(read_back(domain, stored), panel.criteria)
        self._campaign.require_finite(seen.outputs, indices, changed=True)
        tolerances = {name: probe.model.tolerance for name, probe in panel.probes.items()}
        confirmed = confirm(
            self.oracle, self.constraint, seen.inputs, seen.outputs, case, recipes, tolerances
        )

        stored_seeds = domain.encode(seeds, records)
        before, after = answers_of(self.oracle, case.outputs), answers_of(self.oracle, seen.outputs)
        seed_outputs, outputs = _packed(case.outputs), _packed(seen.outputs)
        steps = self.spent(case).tolist()
        for row, faults in confirmed.items():
            index = indices[row]
            # Several rows may come from one seed, and a later round may repeat a finding.
            if index not in self._open or self._ledger.holds(index, stored[row]):
                continue
            finding = StoredFinding(
                pass_number=self._number,
                seed_index=index,
                seed_name=self._plan.seeds.name(index),
                constraint=self._constraint_spec,
                steps=steps[row],
                seed=stored_seeds[row],
                input=stored[row],
                recipe=recipes[row],
                faults=faults,
                seed_answers=before[row],
                answers=after[row],
                seed_outputs=seed_outputs[row],
                outputs=outputs[row],
            )
            self._close(index, finding)
            accepted[row] = True
        if accepted.any():
            self._campaign.cover(select_evaluation(seen, accepted))
        self._ledger.checkpoint()
        return accepted

    def finish(self, case: Case) -> None:
        for index in case.index.tolist():
            if index in self._open:
                self._close(index, None)

    def _close(self, index: int, finding: StoredFinding | None) -> None:
        self._ledger.closed(self._number, index, finding)
        del self._open[index]

    def _read_more(self) -> Case | None:
        """Open the seeds worth searching among the next batch, screening them if they are new."""
        campaign, seeds, start = self._campaign, self._plan.seeds, self._next
        screened = len(campaign.standings)
        self._next = min(start + self.batch_size, screened if start < screened else seeds.count)
        indices: Sequence[int] = range(start, self._next)
        if start >= screened:
            records, case = campaign.screen(indices, self._ledger)
        elif indices := [index for index in indices if self._is_due(index)]:
            records, inputs = seeds.read(indices)
            case = Case(torch.tensor(indices), inputs, self._plan.panel.observe(inputs).outputs)
        else:
            return None
        due = [row for row, index in enumerate(indices) if self._is_due(index)]
        self._open.update((indices[row], records[row]) for row in due)
        return case[torch.tensor(due, dtype=torch.long)]

    def _is_due(self, index: int) -> bool:
        searchable = self._campaign.standings[index] is Standing.SEARCHABLE
        return searchable and index not in self._closed_before


def _packed(outputs: Outputs) -> list[bytes]:
    return [row.tobytes() for row in torch.cat(list(outputs.values()), 1).numpy().astype("<f4")]
