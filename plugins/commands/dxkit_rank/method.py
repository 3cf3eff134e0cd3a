"""What to rank by: from `--by`, and from what the models' outputs allow."""

import difflib
from dataclasses import dataclass, field
from typing import Any

import dxkit
from dxkit import tools
from dxkit.protocols import Criterion
from dxkit_rank.scorers import Scorer

MEASURES = ("uncertainty", "disagreement")


@dataclass(frozen=True)
class Method:
    """`measure` is one of `MEASURES`. Beside a `criterion` it only breaks ties, if there is one."""

    model: str
    by: str
    formula: str
    scorer: Scorer | None
    measure: str | None
    criterion: Criterion | None = None
    notes: list[str] = field(default_factory=list)


def criterion_in(by: Any) -> list[Any] | None:
    """The criteria to load: `by`, unless it is a measure."""
    if by is None or (isinstance(by, str) and by in MEASURES):
        return None
    if isinstance(by, str) and by.replace("-", "_").isidentifier():
        known = [*MEASURES, *(one.name for one in tools.components("criterion"))]
        if by not in known:
            close = difflib.get_close_matches(by, known, n=1)
            raise dxkit.InputError(
                f"Inputs cannot be ranked by {by}. "
                + (f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(known)}.")
            )
    return [by]


def method_for(examination: tools.Examination, by: Any, trains: bool, progress: bool) -> Method:
    first, *rivals = examination.models
    default = "disagreement" if rivals else "uncertainty"
    if criterion_in(by):
        return _by_criterion(examination, default, trains, progress)
    by, scorer = by or default, Scorer(examination)
    if by not in scorer.formulas:
        raise dxkit.InputError(
            f"The model {first} gives no probabilities, so it has no uncertainty to rank by. "
            + ("Use --by disagreement" if rivals else "Add a rival with -m")
            + ", or name a criterion, such as --by topk."
        )
    if by == "disagreement" and not rivals:
        raise dxkit.InputError(
            "Disagreement needs a rival, and there is only one model. Add another with -m, or "
            "leave out --by."
        )
    notes = scorer.guesses()
    notes += ["The rivals take no part in this order."] * bool(rivals and by != default)
    notes += ["Only criteria use --train, so it was not read."] * trains
    return Method(first, by, scorer.formulas[by], scorer, by, None, notes)


def _by_criterion(
    examination: tools.Examination, default: str, trains: bool, progress: bool
) -> Method:
    """Any model will do. If its outputs can be read too, they give answers and break ties."""
    first = next(iter(examination.models))
    ((spec, criterion),) = examination.fitted_criteria(progress)[first].items()
    try:
        scorer = Scorer(examination)
        notes = scorer.guesses()
    except dxkit.InputError as error:
        scorer, notes = None, [f"The table has no answers. {error}"]
    measure = default if scorer and default in scorer.formulas else None
    if trains and not criterion.needs_training:
        notes.append("The criterion needs no training data, so --train was not read.")
    formula = f"the coverage of {first} that an input adds to those above it"
    formula += f". Ties go by {measure}" if measure else ""
    return Method(first, spec, formula, scorer, measure, criterion, notes)
