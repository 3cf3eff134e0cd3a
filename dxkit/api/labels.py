"""The seeds' true classes: from `--labels`, or from the domain."""

import csv
import gzip
import logging
import re
import unicodedata
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import torch

from dxkit.errors import InputError
from dxkit.protocols.inputs import Inputs
from dxkit.runner.panel import Panel
from dxkit.runner.seeds import Seeds
from dxkit.text import GZIP_MAGIC, read_text

MAX_BYTES = 2**28
_IDX_OF_BYTES = b"\0\0\x08\x01"
log = logging.getLogger("dxkit")

_NUMBER = re.compile(r"\d+([.,]\d*)?([eE]\+?\d{1,2})?")
_HEADINGS = ("label", "labels", "class", "target")
_TRUTHS = {"false": "0", "true": "1"}


class KnownClasses(NamedTuple):
    """What the models say of their classes. One that gives a class's number has no width."""

    names: Sequence[str]
    widths: Sequence[int]

    @classmethod
    def of(cls, panel: Panel) -> "KnownClasses":
        traits = [probe.traits for probe in panel.probes.values()]
        return cls(
            panel.class_names() or (), [one.width for one in traits if one.kind != "classes"]
        )


def with_labels(seeds: Seeds, given: Any, known: KnownClasses) -> Seeds:
    """Labels that only came with the seeds, and may not be needed, are dropped if they misfit."""
    if given is not None:
        where = str(given) if isinstance(given, Path) else "The given labels"
        return replace(seeds, labels=_numbered(_lined_up(given, seeds, where), known, where))
    if isinstance(seeds.records, Inputs):
        return replace(seeds, labels=seeds.records.labels)
    with suppress(InputError):
        if len(own := getattr(seeds.records, "labels", ())) == len(seeds.records):
            return replace(seeds, labels=_numbered(list(map(str, own)), known, ""))
    return seeds


def warn_of_missing_classes(seeds: Seeds) -> None:
    """The first of a folder with a subfolder for each class are all alike."""
    labels, taken = seeds.labels, seeds.inputs().labels
    if labels is None or taken is None or seeds.stride > 1:
        return
    some, classes = len(taken.unique()), len(labels.unique())
    if some < classes == len(labels.unique_consecutive()) < len(labels):
        log.warning(
            "The seeds are sorted by class, and the first %s hold %s of the %s classes. To spread "
            "them, use --every in place of --limit.",
            *(f"{seeds.count:,}", some, classes),
        )


def _lined_up(given: Any, seeds: Seeds, where: str) -> list[str]:
    """One for each record: by name if the file gives names, else by place in the source."""
    rows = _read(given) if isinstance(given, Path) else _rows_of(np.asarray(given), where)
    by_name = {key: row[-1] for row in rows if len(row) > 1 for key in _spellings(row[0])}
    names = (
        [_spellings(seeds.name(index)) for index in range(len(seeds.records))] if by_name else []
    )
    found = [next((by_name[key] for key in keys if key in by_name), None) for keys in names]
    if any(found):
        if None in found:
            raise InputError(f"{where} has no label for {names[found.index(None)][0]}. Add one.")
        return list(map(str, found))

    skipped = getattr(seeds.records, "skipped", {})
    places = len(seeds.records) + len(skipped)
    cells = [row[-1] for row in rows]
    if len(cells) in (places + 1, seeds.count + 1) and cells[0] not in cells[1:]:
        cells = cells if _NUMBER.fullmatch(cells[0]) else cells[1:]  # A heading.
    if len(cells) not in (places, seeds.place(seeds.count - 1) + 1):
        raise InputError(
            f"{where} holds {len(cells):,} labels, for {places:,} inputs. Give one for each, in "
            "their order, or lines of name,label."
        )
    return [cell for place, cell in enumerate(cells) if place not in skipped]


def _spellings(name: str) -> list[str]:
    # macOS may keep a file name's accents apart from their letters.
    path = PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/"))
    return [str(path), path.name, path.stem]


def _whole(text: str) -> int | None:
    """Also as `np.savetxt` writes it: 7.000000000000000000e+00."""
    number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else 0.5
    return int(number) if number.is_integer() else None


def _numbered(labels: Sequence[str], known: KnownClasses, where: str) -> torch.Tensor:
    """By the models' class names; as numbers; or, like torchvision's folders, in sorted order."""
    distinct, names = sorted(set(labels)), [one.casefold() for one in known.names]
    classes = max(2, len(names), *known.widths)
    wholes = [_whole(_TRUTHS.get(one.lower(), one)) for one in distinct]
    if all(names.count(one.casefold()) == 1 for one in distinct):
        numbers = [names.index(one.casefold()) for one in distinct]
    elif None not in wholes:
        numbers = [number for number in wholes if number is not None]
    elif len(distinct) == classes and not names and all(distinct):
        numbers = list(range(classes))
    else:
        odd = [one for one, number in zip(distinct, wholes, strict=True) if number is None]
        odd = [one for one in odd if one.casefold() not in names] or odd
        raise InputError(
            f"{where}: {odd[0]!r:.60} names no class. Number the classes from 0, or give a model "
            "its class_names."
        )
    if max(numbers) >= classes and known.widths:
        raise InputError(
            f"{where} holds the class {max(numbers)}, and the models have {classes}. Number the "
            "classes from 0."
        )
    return torch.tensor(list(map(dict(zip(distinct, numbers, strict=True)).get, labels)))


def _read(path: Path) -> list[list[str]]:
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
            if file.read(8).startswith(_IDX_OF_BYTES):
                return [[str(label)] for label in file.read(MAX_BYTES)]
        if path.suffix.lower() in (".npy", ".npz"):
            return _rows_of(_array_in(path), str(path))
    except (OSError, EOFError, ValueError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or holds Python objects"
        raise InputError(
            f"{path} cannot be read: {cause}. Give labels as .npy, IDX, or text with one a line."
        ) from error
    lines = filter(
        None, (line.strip(" \t,;") for line in read_text(path, limit=MAX_BYTES).splitlines())
    )
    rows = list(map(_cells, lines))
    headed = [at for at, cell in enumerate(rows[0] if rows else ()) if cell.lower() in _HEADINGS]
    if headed and len(rows[0]) > 1 and all(len(row) > headed[0] for row in rows):
        return [[row[headed[0] == 0], row[headed[0]]] for row in rows[1:] if len(row) > 1]
    return rows


def _cells(line: str) -> list[str]:
    """A name that holds the delimiter is in quotes."""
    marks = re.findall(r"[,;\t]", re.sub(r'"[^"]*"', "", line)) or [","]
    try:
        cells = next(csv.reader([line], delimiter=marks[-1], skipinitialspace=True))
    except csv.Error:  # Too long for any label, and told so as an unknown class.
        cells = [line[:100]]
    return [cell.strip(' "') for cell in cells]


def _array_in(path: Path) -> np.ndarray:
    loaded = np.load(path, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return loaded
    with loaded:
        keys = [
            key for key in ("labels", "y", *loaded.files[: len(loaded.files) == 1]) if key in loaded
        ]
        if not keys:
            raise InputError(f"{path} has no array named labels or y. Save the labels as .npy.")
        return loaded[keys[0]]


def _rows_of(array: np.ndarray, where: str) -> list[list[str]]:
    if array.ndim == 2 and array.shape[1] > 1 and np.isin(array, (0, 1)).all():
        array = array.argmax(1) if (array.sum(1) == 1).all() else array
    if array.ndim == 0 or array.size != len(array):
        raise InputError(
            f"{where} has the shape {list(array.shape)}. Give one class for each input."
        )
    return [[str(label)] for label in array.ravel().tolist()]
