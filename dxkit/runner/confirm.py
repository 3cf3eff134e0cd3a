"""Decide whether a candidate is a finding. Nothing that a strategy says of it is trusted."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from dxkit.protocols.case import Case, Outputs, Rows, select_rows
from dxkit.protocols.constraint import Constraint, Recipe
from dxkit.protocols.oracle import Fault, Oracle
from dxkit.protocols.shapes import checked

COPIED_BYTES = 2**18


def confirm(
    oracle: Oracle,
    constraint: Constraint,
    inputs: Tensor,
    outputs: Outputs,
    case: Case,
    recipes: Sequence[Recipe],
    tolerances: Mapping[str, float],
) -> dict[int, list[Fault]]:
    """Row → faults, for the rows that hold. `inputs` and `outputs` come from the stored form."""
    versions, count = [outputs, *_disturbed(outputs, case, tolerances)], len(case)
    fires = _for_each(versions, case, lambda *given: judge(oracle, *given))
    holds = torch.cat(fires).view(-1, count).all(0) & contains(constraint, case, inputs, recipes)
    if not holds.any():
        return {}
    if not holds.all():
        versions, case = [select_rows(version, holds) for version in versions], case[holds]
    shown = list(chain(*_for_each(versions, case, lambda *given: faults_of(oracle, *given))))
    return {
        row: shown[at]
        for at, row in enumerate(holds.nonzero()[:, 0].tolist())
        if shown[at :: len(case)].count(shown[at]) == len(versions)
    }


def _for_each(
    versions: list[Outputs], case: Case, ask: Callable[[Outputs, Case], Any]
) -> list[Any]:
    """All in one call, unless copying the seeds would cost more than the calls do."""
    if case.seeds.nbytes > COPIED_BYTES:
        return [ask(version, case) for version in versions]
    stacked = {name: torch.cat([version[name] for version in versions]) for name in versions[0]}
    return [ask(stacked, case[torch.arange(len(case)).repeat(len(versions))])]


def judge(oracle: Oracle, outputs: Outputs, case: Case) -> Tensor:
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


def _numbers(output: Tensor, model: str) -> list[str]:
    more = " ..." if output.shape[1] > 4 else ""
    return [" ".join(f"{value:.4g}" for value in row) + more for row in output[:, :4].tolist()]


def nudge(output: Tensor, at_seed: Tensor, tolerance: float) -> Tensor:
    both = torch.cat([output, at_seed], 1).nan_to_num(0, 0, 0)
    signs = 1 - 2 * (output.argsort(1).argsort(1) % 2)
    return signs * tolerance * both.abs().amax(1, keepdim=True)


def _disturbed(outputs: Outputs, case: Case, tolerances: Mapping[str, float]) -> list[Outputs]:
    """The outputs as another batch or machine might round them, at the most unhelpful.

    Values next in rank move opposite ways, which undoes any near tie within a model. Each model
    in turn moves against the rest, which undoes any near tie between models. So the margin holds
    for every oracle, without the oracle knowing of it.
    """
    nudges = {
        name: nudge(output, case.outputs[name], tolerances[name])
        for name, output in outputs.items()
    }
    return [
        {name: outputs[name] + (way if name == odd else -way) * nudges[name] for name in outputs}
        for odd in outputs
        for way in (1, -1)
    ]
