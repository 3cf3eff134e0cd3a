from typing import NamedTuple, Protocol

from torch import Tensor

from dxkit.protocols.case import Case, Outputs


class Fault(NamedTuple):
    """A kind of wrong behaviour. Findings that show the same one are counted together."""

    model: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.model}: {self.before} -> {self.after}" if self.model else self.after


class Oracle(Protocol):
    """Is this a fault? A seed on which it already fires is set apart, not searched.

    It may add:

    - `prepare(setup)`.
    - `distance(outputs, case) -> [inputs]` or `[inputs, routes]`: differentiable, and negative
      until the fault. Each route is one way to get there; `-inf` closes it for that row.
      `[inputs, groups, routes]` also says which are alike, such as those of one model.
    - `routes_by_model = True`, if each group is one model's, and that model can get there alone.
    - `boundary(outputs, case) -> [inputs]`: negative while the models together give the seed's
      answer, and positive past that. A row that gets past with no fault is led back to 0.
    - `faults(outputs, case) -> list[list[Fault]]`: what each row shows, asked of rows that fire.
    - `route_faults(case) -> list[list[Fault]]`: for each row, where each of its routes leads.
    - `agree(outputs) -> [inputs]`: whether two models give the same answer, for `--referee`.
      Without it, their `answers` must be equal.
    - `answers(output, model) -> list[str]`: that model's `[inputs, values]`, as people say them.
    - `applies(case) -> [inputs]`: false for seeds that are not worth searching.
    - `companions(inputs) -> dict`: further batches, by name, to run and store beside the inputs,
      made from them differentiably. Their outputs come under `"MODEL on NAME"`.
    - `frozen_columns`: the names of a table's columns that the search must leave alone.
    - `caveat`: a sentence on how to read its findings, for the summary and the report.
    - `allows_non_finite = True`, if NaN and infinite outputs are what it looks for.
    """

    def judge(self, outputs: Outputs, case: Case) -> Tensor:
        """`[inputs]`, true where the outputs show a fault."""
