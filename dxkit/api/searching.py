"""Search with models that a command has already loaded, or store what it found."""

from collections.abc import Mapping, Sequence
from copy import copy
from os import PathLike
from typing import Any

import torch

from dxkit.api.examine import Examination
from dxkit.api.results import Run
from dxkit.api.run import record
from dxkit.loading.header import make_header
from dxkit.paths import as_path
from dxkit.protocols import Constraint, Oracle, Recipe, Search, Strategy
from dxkit.runner.loop import batches
from dxkit.runner.passes import search_seeds
from dxkit.runner.plan import Plan
from dxkit.runner.state import RunState
from dxkit.store.folder import claimed
from dxkit.store.writer import Writer
from dxkit.workers.worker import Collector


def find(
    exam: Examination,
    indices: Sequence[int],
    strategy: Strategy,
    constraint: Constraint,
    oracle: Oracle,
    models: Sequence[str] = (),
    **options: Any,
) -> dict[int, tuple[Any, Recipe]]:
    """Search those seeds as `dxkit.run` would. Gives each confirmed finding's record and recipe.

    By default, all the `models` run. The strategy may read the examination's criteria. `options`
    must have `steps` and `batch_size`. They may have `seed`, and `Setup`'s `mutators` and
    `training`.
    """
    model_set, seeds = copy(exam._model_set), exam._seeds
    model_set.probes = {name: model_set.probes[name] for name in models or model_set.probes}
    plan = Plan(
        model_set=model_set,
        seeds=seeds,
        constraints={"": constraint},
        strategies={"": strategy},
        oracle=oracle,
        **options,
    )
    search_seeds(RunState(plan), recorder := Collector(set(), set(), set()), indices, "")
    findings = ((index, one) for _, index, one in recorder.result.closed if one)
    return {index: (seeds.domain.decode(one.input), one.recipe) for index, one in findings}


def store(
    exam: Examination,
    found: Sequence[tuple[Any, Mapping[int, tuple[Any, Recipe]]]],
    oracle: Any,
    out: str | PathLike[str],
    overwrite: bool = False,
) -> Run:
    """Confirm changed inputs as `dxkit.run` would, and store those that hold as a run.

    `found` pairs each constraint, a spec or an object, with what `find` gives. No other seed is
    run.
    """
    loader, model_set, folder = copy(exam._loader), exam._model_set, as_path(out)
    loader.chosen = loader.chosen | {"constraints": [one for one, _ in found], "oracle": oracle}
    settings = loader.with_defaults()
    settings.update(criteria=[], batch_size=exam.batch_size)
    constraints = loader.components("constraints")
    by_spec = dict(zip(constraints, (one for _, one in found), strict=True))
    run_state = RunState(
        Plan(
            model_set=model_set,
            seeds=exam._seeds,
            constraints=constraints,
            strategies={spec: Found(one) for spec, one in by_spec.items()},
            oracle=loader.component("oracle"),
            steps=settings["steps"],
            batch_size=exam.batch_size,
        )
    )

    def one_pass(writer: Writer, spec: str) -> bool:
        indices = sorted(by_spec[spec])
        return not indices or search_seeds(run_state, writer, indices, spec)

    header = make_header(settings, run_state.plan) | {"default_criteria": True}
    with claimed(folder):
        record(run_state, one_pass, header, settings, folder, overwrite, False)
    return Run(folder, domain=exam._seeds.domain)


class Found(Strategy):
    """A strategy that submits what `find` gave. It takes that for each constraint in turn."""

    def __init__(self, *found: Mapping[int, tuple[Any, Recipe]]) -> None:
        self._found = found

    def strategies_for(self, constraints: Mapping[str, Constraint], *_: Any) -> dict[str, Strategy]:
        return dict(zip(constraints, map(Found, self._found), strict=True))

    def run(self, search: Search) -> None:
        (found,) = self._found
        for batch in batches(search):
            if own := batch.case[torch.tensor([at in found for at in batch.case.index.tolist()])]:
                records, recipes = zip(*(found[at] for at in own.index.tolist()), strict=True)
                search.submit(search.setup.domain.to_tensor(records), own, recipes)
            batch.done = torch.ones_like(batch.done)
