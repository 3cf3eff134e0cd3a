"""`dxkit judge`: is a finding a fair input?"""

import itertools
import logging
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import dxkit
from dxkit import tools
from dxkit_triage.nearness import TrainingData

log = logging.getLogger("dxkit.triage")

PERCENTILE, SEED_PERCENTILE, REFEREE = "distance_percentile", "seed_percentile", "referee_agrees"
# Further from the training data than this share of real inputs is unusual.
FAR = 99
AT_ONCE = 64


@dataclass(frozen=True)
class Judgement:
    """The first three are medians. What was never measured is `None`.

    `far` counts findings past the 99th percentile, and `upheld` those that the referee bears out.
    """

    findings: int
    similarity: float | None
    distance_percentile: float | None
    seed_percentile: float | None
    far: int | None
    upheld: int | None


def judge(
    run: dxkit.Run | str | PathLike[str],
    models: Any = None,
    *,
    train: Any = None,
    referee: Any = None,
    **components: Any,
) -> Judgement:
    """Note on each finding how far it lies from `train`, and what `referee` makes of it.

    Both default to the run's own. Models are loaded only for a referee, as by `dxkit.tools.reopen`.
    """
    run = tools.open_run(run, components.get("domain"))
    note_distances(run, train)
    if referee is not None:
        with run.locked():
            reopened = tools.reopen(run, models, referee=referee, **components)
            verdicts: dict[int, float] = {}
            for batch in reopened.batches():
                upheld: Any = reopened.upheld(batch)
                verdicts.update(zip(batch.ids.tolist(), upheld.int().tolist(), strict=True))
            run.annotate(REFEREE, verdicts)
    rows = [(finding.similarity, finding.notes) for finding in run]
    distances, of_seeds, agreed = (
        # Shrinking drops a finding's notes, and those that are left are no fair sample.
        [float(notes[name]) for _, notes in rows] if all(name in one for _, one in rows) else []
        for name in (PERCENTILE, SEED_PERCENTILE, REFEREE)
    )
    # A run's own referee has borne out every finding, or it would not be one.
    agreed = agreed or [1.0] * len(rows) * (run.settings["referee"] is not None)
    return Judgement(
        findings=len(rows),
        similarity=_median([one for one, _ in rows if one is not None]),
        distance_percentile=_median(distances),
        seed_percentile=_median(of_seeds),
        far=sum(one > FAR for one in distances) if distances else None,
        upheld=int(sum(agreed)) if agreed else None,
    )


def note_distances(run: dxkit.Run, train: Any = None) -> None:
    """Write the notes `distance_percentile` and `seed_percentile`, as `judge` does, and no more.

    With no `train`, the run's own is used if it has any, and a finding lacks the note.
    """
    if train is None:
        own = run.settings["train"] or "<"
        unusable = own.startswith("<") or own.endswith(".safetensors")
        if unusable or all(PERCENTILE in finding.notes for finding in run):
            return
    try:
        with run.locked():
            limit = run.settings["train_limit"] if train is None else None
            _note_distances(run, TrainingData(run.load(train, limit=limit)))
    except dxkit.InputError as error:
        if train is not None:
            raise
        log.warning("Distances from the run's training data are left out: %s", error)


def _note_distances(run: dxkit.Run, data: TrainingData) -> None:
    findings = iter(run)
    notes: dict[str, dict[int, float]] = {PERCENTILE: {}, SEED_PERCENTILE: {}}
    while some := list(itertools.islice(findings, AT_ONCE)):
        for name, field in ((PERCENTILE, "input"), (SEED_PERCENTILE, "seed")):
            values = data.percentiles(run.domain.to_tensor([getattr(one, field) for one in some]))
            for finding, value in zip(some, values.tolist(), strict=True):
                notes[name][finding.id] = round(value, 1)
    for name, noted in notes.items():
        run.annotate(name, noted)


def _median(values: Sequence[float]) -> float | None:
    return statistics.median(values) if values else None
