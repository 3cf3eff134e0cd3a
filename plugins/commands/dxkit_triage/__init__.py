"""Make sense of findings: group them, shrink them, and ask whether they are fair."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import dxkit
from dxkit import tools

if TYPE_CHECKING:
    from dxkit_triage.grouping import Ranking, faults
    from dxkit_triage.judging import judge, note_distances
    from dxkit_triage.shrinking import shrink
else:
    __getattr__ = tools.imported_on_use(
        __name__,
        {
            ".grouping": ["Ranking", "faults"],
            ".judging": ["judge", "note_distances"],
            ".shrinking": ["shrink"],
        },
    )

__all__ = ["Ranking", "faults", "judge", "note_distances", "shrink"]


@dxkit.hookimpl
def dxkit_commands() -> Iterator[dxkit.Component]:
    for name, summary in (
        ("faults", "Group a run's findings into faults, the worst first."),
        ("shrink", "Make each finding the smallest change that shows its fault."),
        ("judge", "Ask whether a run's findings are fair inputs."),
    ):
        yield dxkit.Component(name, f"dxkit_triage.commands:{name}", summary)


@dxkit.hookimpl
def dxkit_strategies() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "new-faults", "dxkit_triage.new_faults:NewFaults", "Spend the steps on faults not yet seen."
    )


@dxkit.hookimpl
def dxkit_objectives() -> Iterator[dxkit.Component]:
    yield dxkit.Component("near", "dxkit_triage.nearness:Near", "Stay near the training data.")
