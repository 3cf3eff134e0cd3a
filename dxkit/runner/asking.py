"""Ask an oracle or a constraint, with a default for each member that it may lack."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dxkit.protocols.case import Case, Outputs, Rows, select_rows
from dxkit.protocols.constraint import Constraint, Recipe
from dxkit.protocols.oracle import Fault, Oracle
from dxkit.protocols.shapes import checked


def judge(oracle: Oracle, outputs: Outputs, case: Case) -> Tensor:
    outputs = {name: output.detach() for name, output in outputs.items()}
    return checked(oracle.judge(outputs, case), [len(case)], oracle, "judge", boolean=True)


def contains(
    constraint: Constraint, case: Case, inputs: Tensor, recipes: Sequence[Recipe]
) -> Tensor:
    verdicts = constraint.contains(case.seeds, inputs, recipes)
    return checked(verdicts, [len(case)], constraint, "contains", boolean=True)


def recipes_of(constraint: Constraint, state: Rows, which: Tensor) -> list[Recipe]:
    """`which` is true for the rows that are wanted."""
    if hasattr(constraint, "recipes"):
        return constraint.recipes(select_rows(state, which))
    return [{}] * int(which.sum())


def faults_of(oracle: Oracle, outputs: Outputs, case: Case) -> list[list[Fault]]:
    """At least one for each row, whether or not the oracle can name it."""
    named = oracle.faults(outputs, case) if hasattr(oracle, "faults") else [[]] * len(case)
    return [shown or [Fault("", "", "fault")] for shown in named]


def answers_of(oracle: Oracle, outputs: Outputs) -> list[dict[str, str]]:
    """For each row, model → its answer in words."""
    words = getattr(oracle, "answers", _numbers)
    columns = [map(str, words(output, name)) for name, output in outputs.items()]
    return [dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)]


def marks_of(oracle: Oracle, before: Outputs, after: Outputs, count: int) -> list[dict[str, Any]]:
    """For each row, what to draw on the `seed` and on the `input`, by model."""
    if not hasattr(oracle, "marks"):
        return [{}] * count
    sides = {
        side: {name: oracle.marks(output, name) for name, output in outputs.items()}
        for side, outputs in (("seed", before), ("input", after))
    }
    return [
        {side: {name: rows[row] for name, rows in own.items()} for side, own in sides.items()}
        for row in range(count)
    ]


def knows_answers(oracle: Oracle) -> bool:
    return hasattr(oracle, "agree") or hasattr(oracle, "answers")


def agree(oracle: Any, pair: Outputs) -> Tensor:
    """`[inputs]`: whether two models give the same answer, by an oracle that `knows_answers`."""
    if hasattr(oracle, "agree"):
        count = len(next(iter(pair.values())))
        return checked(oracle.agree(pair), [count], oracle, "agree", boolean=True)
    words = (oracle.answers(output, name) for name, output in pair.items())
    return torch.tensor([first == second for first, second in zip(*words, strict=True)])


def _numbers(output: Tensor, model: str) -> list[str]:
    more = " ..." if output.shape[1] > 4 else ""
    return [" ".join(f"{value:.4g}" for value in row) + more for row in output[:, :4].tolist()]
