"""`dxkit.export`."""

import json
import re
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from dxkit.api.results import Finding, Run
from dxkit.api.tables import as_array, csv_writer, write_npz
from dxkit.errors import InputError
from dxkit.store.files import scratch_in, written
from dxkit.store.reader import Reader

_OUR_FILES = re.compile(r"(findings|kept)\.csv|((finding|kept)-\d{6,}-)?seed-\d{6,}\.\w+")


def export(
    run: Run | str | PathLike[str],
    destination: str | PathLike[str],
    *,
    kept: bool = False,
    with_seeds: bool = False,
    overwrite: bool = False,
) -> Path:
    """Write a run's findings, or its `kept` inputs, to `.npz`, `.csv`, or a folder of files."""
    run = run if isinstance(run, Run) else Run(run)
    destination = Path(destination).expanduser()
    rows = run.kept if kept else run
    if destination.suffix.lower() == ".npz":
        with written(destination, overwrite) as draft:
            _write_npz(run, rows, draft, with_seeds)
    elif destination.suffix.lower() == ".csv":
        with written(destination, overwrite) as draft:
            _write_csv(run, rows, draft, {})
    else:
        with scratch_in(_checked_folder(destination, overwrite), destination) as draft:
            # Written aside first, so that a failure leaves an earlier export whole.
            _write_files(run, rows, draft, kept, with_seeds)
            for old in _earlier_export(destination):
                old.unlink()
            for file in list(draft.iterdir()):
                file.replace(destination / file.name)
    return destination


def _earlier_export(folder: Path) -> list[Path]:
    return [file for file in folder.glob("*") if _OUR_FILES.fullmatch(file.name) and file.is_file()]


def _checked_folder(folder: Path, overwrite: bool) -> Path:
    cure = "Name a folder, or a .npz or .csv file."
    if folder.is_file():
        raise InputError(f"{folder} is a file. {cure}")
    if not folder.is_dir() and folder.suffix[1:].isalpha():
        raise InputError(f"{folder}: findings are not exported as {folder.suffix}. {cure}")
    if _earlier_export(folder) and not overwrite:
        raise InputError(f"{folder} holds an export. Add --overwrite, or choose another folder.")
    return folder


def _write_npz(run: Run, rows: Sequence[Finding], path: Path, with_seeds: bool) -> None:
    domain, count = run.domain, len(rows)
    like = as_array(domain, domain.decode(Reader(run.path).first_seed()))
    arrays = {"inputs": np.empty((count, *like.shape), like.dtype)}
    if with_seeds:
        arrays["seeds"] = np.empty_like(arrays["inputs"])
    indices, constraints = [], []
    # A run that is still going may have grown since it was counted.
    for row, finding in zip(range(count), rows, strict=False):
        arrays["inputs"][row] = as_array(domain, finding.input)
        if with_seeds:
            arrays["seeds"][row] = as_array(domain, finding.seed)
        indices.append(finding.seed_index)
        constraints.append(finding.constraint)
    arrays |= {"seed_index": np.array(indices, np.int64), "constraint": np.array(constraints, str)}
    write_npz(path, arrays)


def _write_files(
    run: Run, rows: Sequence[Finding], folder: Path, kept: bool, with_seeds: bool
) -> None:
    if (save := getattr(run.domain, "save", None)) is None:
        raise InputError(
            f"The domain {run.settings['domain']} has no files of its own. Export to .npz or .csv."
        )
    word, table = ("kept", "kept.csv") if kept else ("finding", "findings.csv")

    def save_input(one: Finding) -> str:
        return save(one.input, folder / f"{word}-{one.id:06}-seed-{one.seed_index:06}").name

    def save_seed(one: Finding) -> str:
        return save(one.seed, folder / f"seed-{one.seed_index:06}").name

    files = {"file": save_input, "seed_file": save_seed} if with_seeds else {"file": save_input}
    _write_csv(run, rows, folder / table, dict(files))


def _write_csv(
    run: Run, rows: Sequence[Finding], path: Path, files: dict[str, Callable[[Finding], str]]
) -> None:
    models = [model["name"] for model in Reader(run.path).header["models"]]
    describe = getattr(run.domain, "describe", lambda *_: "")
    with csv_writer(path) as write:
        columns = ["id", *files, "seed_index", "seed_name", "constraint", "steps", "change"]
        answers = [f"{model} {when}" for model in models for when in ("before", "after")]
        write([*columns, *answers, "recipe"])
        for one in rows:
            cells = [one.id, *(save(one) for save in files.values()), one.seed_index, one.seed_name]
            cells += [one.constraint, one.steps, describe(one.seed, one.input, one.recipe)]
            cells += [said[model] for model in models for said in (one.seed_answers, one.answers)]
            write([*cells, json.dumps(one.recipe)])
