"""`dxkit.replay`."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal

from torch import Tensor

from dxkit.api.reopening import Batch, Reopened, reopen
from dxkit.api.results import Run
from dxkit.errors import InputError
from dxkit.protocols.oracle import Fault
from dxkit.runner.confirm import contains, judge
from dxkit.runner.panel import first_non_finite

Expectation = Literal["same", "fixed"]


@dataclass(frozen=True)
class Replay:
    """`lost` holds the ids of findings that no longer show a fault within their constraint.

    `faults` gives the ids of the findings that showed each fault when they were stored.
    """

    findings: int
    reproduced: int
    lost: tuple[int, ...]
    faults: Mapping[Fault, tuple[int, ...]]

    def against(self, expect: Expectation) -> dict[Fault, list[int]]:
        """For each fault, its findings that break the expectation: all still hold, or none does."""
        lost = set(self.lost)
        return {
            fault: [number for number in ids if (number in lost) == (expect == "same")]
            for fault, ids in self.faults.items()
        }


def replay(
    run: Run | str | PathLike[str],
    models: Any = None,
    *,
    domain: Any = None,
    constraints: Any = None,
    mutators: Any = None,
    oracle: Any = None,
    device: str | None = None,
    either_form: bool = False,
) -> Replay:
    """Run every stored finding through the models again: the run's own, or `models`.

    This imports the code that the run names. Pass again whatever was a Python object. With
    `either_form`, a shrunk finding also counts as reproduced if its first form is.
    """
    given = {"domain": domain, "constraints": constraints, "mutators": mutators, "oracle": oracle}
    opened = reopen(run, models, **given, referee=False, device=device)
    count, lost = 0, []
    faults: dict[Fault, list[int]] = {}
    for batch in opened.batches():
        count += len(batch)
        lost += batch.ids[~_hold(opened, batch)].tolist()
        for number, shown in zip(batch.ids.tolist(), batch.faults, strict=True):
            for fault in shown or [Fault("", "", "fault")]:
                faults.setdefault(fault, []).append(number)
    if either_form and lost and opened.run.summary()["replaced"]:
        held = (batch.ids[_hold(opened, batch)].tolist() for batch in opened.batches(True))
        lost = list(set(lost).difference(*held))
    by_fault = {fault: tuple(sorted(faults[fault])) for fault in sorted(faults)}
    return Replay(count, count - len(lost), tuple(sorted(lost)), by_fault)


def _hold(opened: Reopened, batch: Batch) -> Tensor:
    oracle, outputs = opened.setup.oracle, opened.evaluate(batch.inputs).outputs
    broken = first_non_finite(outputs) or first_non_finite(batch.case.outputs)
    if broken and not getattr(oracle, "allows_non_finite", False):
        raise InputError(
            f"The model {broken[0]} gives NaN or infinity for finding "
            f"{int(batch.ids[broken[1]])} or its seed. Check its weights."
        )
    within = contains(batch.constraint, batch.case, batch.inputs, batch.recipes)
    return judge(oracle, outputs, batch.case) & within
