"""Candidates on their way to the store: judged only as they will be read back."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from dxkit.protocols.case import Case, Evaluation, Outputs
from dxkit.protocols.constraint import Recipe
from dxkit.protocols.ledger import StoredFinding
from dxkit.protocols.oracle import Fault
from dxkit.runner.companions import stored_companions
from dxkit.runner.confirm import answers_of
from dxkit.runner.court import Court
from dxkit.runner.panel import select_evaluation
from dxkit.runner.seeds import read_back


@dataclass(frozen=True)
class Candidates:
    case: Case
    seed_records: list[Any]
    stored: list[bytes]
    recipes: list[Recipe]
    evaluation: Evaluation

    def __getitem__(self, which: Tensor) -> "Candidates":
        lists = (self.seed_records, self.stored, self.recipes)
        records, stored, recipes = (list[Any](compress(one, which.tolist())) for one in lists)
        seen = select_evaluation(self.evaluation, which)
        return Candidates(self.case[which], records, stored, recipes, seen)


def as_stored(
    court: Court, inputs: Tensor, case: Case, records: list[Any], recipes: Sequence[Recipe] | None
) -> Candidates:
    domain = court.domain
    stored = domain.encode(domain.snap(inputs.detach()), records)
    return Candidates(
        # From the records, in case a strategy has changed its copy of the seeds.
        case=replace(case, seeds=domain.to_tensor(records)),
        seed_records=records,
        stored=stored,
        recipes=json.loads(json.dumps(list(recipes or [{}] * len(case)))),
        evaluation=court.panel.observe(read_back(domain, stored), court.panel.criteria),
    )


def to_store(
    court: Court,
    batch: Candidates,
    faults: Mapping[int, list[Fault]],
    origin: Callable[[int], Mapping[str, Any]],
) -> Iterator[tuple[int, StoredFinding]]:
    """The rows that `faults` names. `origin` gives the fields that a row cannot tell."""
    if not faults:
        return
    case, outputs, indices = batch.case, batch.evaluation.outputs, batch.case.index.tolist()
    seeds = court.domain.encode(case.seeds, batch.seed_records)
    before, after = answers_of(court.oracle, case.outputs), answers_of(court.oracle, outputs)
    packed_before, packed_after = _packed(case.outputs), _packed(outputs)
    beside = stored_companions(
        court.oracle, court.domain, batch.evaluation.inputs, batch.seed_records
    )
    for row, shown in faults.items():
        stored = StoredFinding(
            **origin(row),
            seed_index=indices[row],
            label=None if case.labels is None else int(case.labels[row]),
            seed=seeds[row],
            input=batch.stored[row],
            recipe=batch.recipes[row],
            faults=shown,
            seed_answers=before[row],
            answers=after[row],
            seed_outputs=packed_before[row],
            outputs=packed_after[row],
            companions=beside[row],
        )
        yield row, stored


def unchanged(court: Court, batch: Candidates, name: Callable[[int], str]) -> list[StoredFinding]:
    """Seeds in the form of findings, with no constraint and no faults."""

    def origin(row: int) -> dict[str, Any]:
        seed_name = name(int(batch.case.index[row]))
        return {"seed_name": seed_name, "pass_number": 0, "constraint": "", "steps": 0}

    rows = to_store(court, batch, {row: [] for row in range(len(batch.case))}, origin)
    return [stored for _, stored in rows]


def _packed(outputs: Outputs) -> list[bytes]:
    values = torch.cat(list(outputs.values()), 1).numpy().astype("<f4")
    data, size = values.tobytes(), values[0].nbytes
    return [data[start : start + size] for start in range(0, len(data), size)]
