"""`dxkit.export`."""

import csv
import json
import re
import tempfile
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dxkit.api.results import Finding, Run
from dxkit.errors import InputError
from dxkit.protocols.domain import Domain
from dxkit.store.reader import Reader

_OUR_FILES = re.compile(r"findings\.csv|(finding-\d{6,}-)?seed-\d{6,}\.\w+")


def export(
    run: Run | str | PathLike[str],
    destination: str | PathLike[str],
    *,
    with_seeds: bool = False,
    overwrite: bool = False,
) -> Path:
    """Write a run's findings to `.npz`, `.csv`, or a folder of the domain's own files."""
    run = run if isinstance(run, Run) else Run(run)
    destination = Path(destination).expanduser()
    suffix = destination.suffix.lower()
    is_folder = suffix not in (".npz", ".csv")
    try:
        _check_free(destination, is_folder, overwrite)
        home = destination if is_folder else destination.parent
        home.mkdir(parents=True, exist_ok=True)
        # Written aside first, so that a failure leaves an earlier export whole.
        with tempfile.TemporaryDirectory(dir=home, prefix=".dxkit-") as scratch:
            draft = Path(scratch)
            if is_folder:
                _write_files(run, draft, with_seeds)
                for old in destination.iterdir():
                    if _OUR_FILES.fullmatch(old.name) and old.is_file():
                        old.unlink()
            elif suffix == ".npz":
                _write_npz(run, draft / destination.name, with_seeds)
            else:
                _write_csv(run, draft / destination.name, ((one, {}) for one in run), [])
            for file in list(draft.iterdir()):
                file.replace(home / file.name)
    except OSError as error:
        raise InputError(
            f"{destination} cannot be written: {error.strerror or error}. Choose another place."
        ) from error
    return destination


def _check_free(destination: Path, is_folder: bool, overwrite: bool) -> None:
    if is_folder and destination.is_file():
        raise InputError(f"{destination} is a file. Name a folder, or a .npz or .csv file.")
    if is_folder and not destination.is_dir() and destination.suffix[1:].isalpha():
        raise InputError(
            f"{destination}: findings are not exported as {destination.suffix}. Name a folder, "
            "or a .npz or .csv file."
        )
    if is_folder and destination.is_dir():
        taken = any(_OUR_FILES.fullmatch(file.name) for file in destination.iterdir())
    else:
        taken = destination.exists()
    if taken and not overwrite:
        raise InputError(
            f"Exporting would replace what is in {destination}. Add --overwrite, or choose "
            "another name."
        )


def _write_npz(run: Run, path: Path, with_seeds: bool) -> None:
    domain, count = run.domain, len(run)
    like = _as_array(domain, domain.decode(Reader(run.path).first_seed()))
    arrays = {"inputs": np.empty((count, *like.shape), like.dtype)}
    if with_seeds:
        arrays["seeds"] = np.empty_like(arrays["inputs"])
    indices, constraints = [], []
    # A run that is still going may have grown since it was counted.
    for row, finding in zip(range(count), run, strict=False):
        arrays["inputs"][row] = _as_array(domain, finding.input)
        if with_seeds:
            arrays["seeds"][row] = _as_array(domain, finding.seed)
        indices.append(finding.seed_index)
        constraints.append(finding.constraint)
    arrays |= {"seed_index": np.array(indices, np.int64), "constraint": np.array(constraints, str)}
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]


def _as_array(domain: Domain, record: Any) -> np.ndarray:
    if hasattr(domain, "to_array"):
        return np.asarray(domain.to_array(record))
    return domain.to_tensor([record])[0].numpy()


def _write_files(run: Run, folder: Path, with_seeds: bool) -> None:
    if (save := getattr(run.domain, "save", None)) is None:
        raise InputError(
            f"The domain {run.settings['domain']} has no files of its own. Export to .npz or .csv."
        )

    def saved(finding: Finding) -> dict[str, str]:
        seed = f"seed-{finding.seed_index:06}"
        files = {"file": save(finding.input, folder / f"finding-{finding.id:06}-{seed}").name}
        if with_seeds:
            files["seed_file"] = save(finding.seed, folder / seed).name
        return files

    columns = ["file", "seed_file"] if with_seeds else ["file"]
    _write_csv(run, folder / "findings.csv", ((one, saved(one)) for one in run), columns)


def _write_csv(
    run: Run, path: Path, rows: Iterable[tuple[Finding, dict[str, str]]], extra: list[str]
) -> None:
    models = [model["name"] for model in Reader(run.path).header["models"]]
    describe = getattr(run.domain, "describe", lambda *_: "")
    # The byte-order mark is what makes spreadsheets read UTF-8.
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        columns = ["id", *extra, "seed_index", "seed_name", "constraint", "steps", "change"]
        answers = [f"{model} {when}" for model in models for when in ("before", "after")]
        writer.writerow(map(_as_text, [*columns, *answers, "recipe"]))
        for one, files in rows:
            cells = [one.id, *files.values(), one.seed_index, one.seed_name, one.constraint]
            cells += [one.steps, describe(one.seed, one.input, one.recipe)]
            cells += [said[model] for model in models for said in (one.seed_answers, one.answers)]
            writer.writerow(map(_as_text, [*cells, json.dumps(one.recipe)]))


def _as_text(cell: object) -> str:
    """A spreadsheet would run text that starts like a formula; a number may keep its sign."""
    text = str(cell)
    is_number = re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", text)
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky and not is_number else text
