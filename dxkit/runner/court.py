"""All that has a say in whether a candidate is a finding."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from dxkit.protocols.case import Case, Evaluation
from dxkit.protocols.constraint import Constraint, Recipe
from dxkit.protocols.domain import Domain
from dxkit.protocols.oracle import Fault, Oracle
from dxkit.protocols.setup import Setup
from dxkit.runner.confirm import confirm
from dxkit.runner.panel import Panel
from dxkit.runner.preparing import setup_of
from dxkit.runner.referee import Referee


@dataclass(frozen=True)
class Court:
    domain: Domain
    panel: Panel
    oracle: Oracle
    referee: Referee | None

    def setup(self, sample: Case) -> Setup:
        others = {self.referee.name: self.referee.kind} if self.referee else {}
        return setup_of(self.oracle, self.domain, self.panel, sample, others)

    def confirm(
        self, constraint: Constraint, seen: Evaluation, case: Case, recipes: Sequence[Recipe]
    ) -> dict[int, list[Fault]]:
        """Row → faults, for the rows that hold."""
        inputs, tolerances = seen.inputs.detach(), self.panel.tolerances()
        outputs = {name: output.detach() for name, output in seen.outputs.items()}
        faults = confirm(self.oracle, constraint, inputs, outputs, case, recipes, tolerances)
        if self.referee and faults:
            rows = torch.tensor(list(faults))
            upheld = rows[self.referee.upholds(inputs[rows], case[rows])]
            return {row: faults[row] for row in upheld.tolist()}
        return faults
