"""`dxkit.run`."""

from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch

from dxkit.api.results import Run
from dxkit.errors import InputError
from dxkit.loading.header import domain_state, make_header
from dxkit.loading.location import Location
from dxkit.loading.plan import make_plan
from dxkit.loading.resume import resumed_state
from dxkit.loading.settings import NAMES, tidy
from dxkit.output.progress import progress_bar
from dxkit.runner.models import UnsteadyError
from dxkit.runner.passes import run_passes
from dxkit.runner.state import RunState
from dxkit.store.folder import claimed, holds_run, new_run
from dxkit.store.reader import Reader
from dxkit.store.writer import Writer
from dxkit.workers.coordinator import OnePass, searching


def run(
    models: Any = None,
    seeds: Any = None,
    *,
    out: str | PathLike[str],
    domain: Any = None,
    constraints: Any = None,
    mutators: Any = None,
    oracle: Any = None,
    referee: Any = None,
    objectives: Any = None,
    criteria: Any = None,
    strategy: Any = None,
    preset: str | None = None,
    limit: int | None = None,
    every: int | None = None,
    labels: Any = None,
    train: Any = None,
    train_limit: int | None = None,
    keep_coverage: bool | None = None,
    steps: int | None = None,
    time: float | None = None,
    until_coverage: float | None = None,
    seed: int | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    executor: Any = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Run:
    """Search around `seeds` for inputs on which `models` are at fault, and store them in `out`.

    `models` is a list, or a dict by name, of specs, modules, callables or `Model`s. `seeds` is a
    path, or anything that the domain can load. Each component is a spec or an object. What is
    left at `None` comes from the stored run if resuming, else from the preset, the domain, and
    the defaults, in that order. `dxkit run --help` explains each setting.

    Bad input raises `InputError`.
    """
    arguments = locals()
    given = tidy({name: arguments[name] for name in NAMES})
    folder = Path(out).expanduser()
    if resume and overwrite:
        raise InputError("--resume keeps the run and --overwrite replaces it. Choose one.")
    # The caller may have gradients off; the search needs them.
    with torch.inference_mode(False), torch.enable_grad():
        if resume and holds_run(folder):
            with claimed(folder):
                header = (reader := Reader(folder)).header
                settings, run_state = resumed_state(reader, given, progress)
                own = Location(reader).directory
                places = {key: Path.cwd() if key in given else own for key in NAMES}
                with searching(settings, run_state, header, places) as one_pass:
                    _search(run_state, one_pass, folder, progress)
        elif resume and not given.keys() & {"models", "seeds"}:
            raise InputError(f"{folder} holds no run to resume. Check --out.")
        else:
            run_state = _start(given, folder, overwrite, progress)
    return Run(folder, domain=run_state.plan.seeds.domain)


def _start(given: dict[str, Any], folder: Path, overwrite: bool, progress: bool) -> RunState:
    _refuse_to_overwrite(folder, overwrite)
    settings, plan = make_plan(given, progress)
    run_state = RunState(plan)
    records, inputs = plan.seeds.read([0])
    header, places = make_header(settings, plan), dict.fromkeys(NAMES, Path.cwd())
    # The id tells this run from another with the same settings that takes its place.
    header |= {"id": uuid4().hex, "folder": str(folder.resolve())}
    with claimed(folder), searching(settings, run_state, header, places) as one_pass:
        # Again, under the lock: another run may have finished here while the models loaded.
        _refuse_to_overwrite(folder, overwrite)
        first_seed = plan.seeds.domain.encode(inputs, records)[0]
        with new_run(folder, header, domain_state(plan.seeds.domain), first_seed):
            _search(run_state, one_pass, folder, progress)
    return run_state


def _refuse_to_overwrite(folder: Path, overwrite: bool) -> None:
    if holds_run(folder) and not overwrite:
        raise InputError(
            f"{folder} already holds a run. Add --resume to carry on with it or --overwrite to "
            "replace it, or choose another --out."
        )


def _search(run_state: RunState, one_pass: OnePass, folder: Path, progress: bool) -> None:
    plan = run_state.plan
    passes = len(plan.constraints)
    bar = progress_bar(progress, " seeds", mininterval=0)

    def show(writer: Writer) -> None:
        rounds = max(run_state.progress.round_number, 0) + 1
        bar.total = (plan.seeds.count - writer.unsearched) * passes * rounds
        bar.set_postfix_str(f"{writer.findings:,} findings", refresh=False)
        bar.update(writer.closed_count - bar.n)

    with bar, closing(Writer(folder, run_state.current_progress, show)) as writer:
        states = None
        try:
            bar.n = bar.last_print_n = bar.initial = writer.closed_count
            show(writer)
            run_state.progress.ending = run_passes(run_state, partial(one_pass, writer))
            run_state.note_layers()
            of_seeds, of_run = run_state.seed_coverage.state(), run_state.coverage.state()
            states = {"seeds": of_seeds, "run": of_run} if of_seeds and of_run else None
        except UnsteadyError as error:
            run_state.progress.unsteady = error.model
            raise
        finally:
            writer.commit(states)
