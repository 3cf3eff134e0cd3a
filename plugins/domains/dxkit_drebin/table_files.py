"""Apps as a table of 0 and 1, with a second table that gives each feature's category."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import dxkit
from dxkit_drebin.apps import AppList, Vocabulary, by_prefix
from dxkit_tabular import RawTable

log = logging.getLogger("dxkit.drebin")

_MANIFEST_CATEGORY = re.compile(
    r"manifest.*|(feature|permission|activit(y|ie)|service_receiver|provider|intent)s?",
    re.IGNORECASE,
)
_HEADING = re.compile(r"(.* )?(category|categories|type|kind|group)", re.IGNORECASE)


def vocabulary_of(table: RawTable, categories: Path | None, order: Sequence[str]) -> Vocabulary:
    """In the given order; else in that of the categories; else in the table's own."""
    kinds = _read_categories(categories) if categories else {}
    own = [name for name in table.names or () if name and not _is_aside(name)]
    names = list(order or kinds or own)
    if not names:
        raise dxkit.InputError(f"{table.source} names no features. Give it a header.")
    if own and not order:
        found, listed = ([name.casefold() for name in one] for one in (own, names))
        if unlisted := set(found) - set(listed):
            raise dxkit.InputError(
                f"{categories} gives no category for the column {min(unlisted)} of "
                f"{table.source}. Add a line for it; if it is no feature, name it id or class."
            )
        if found != listed:
            log.info("The models get the features in the order of %s.", categories)
    if not kinds:
        return by_prefix(names, table.source)
    kinds = {name.casefold(): kind for name, kind in kinds.items()}
    matches = (_MANIFEST_CATEGORY.fullmatch(kinds.get(name.casefold(), "")) for name in names)
    return Vocabulary(names, [place for place, match in enumerate(matches) if match])


def read_table(table: RawTable, vocabulary: Vocabulary, missing: int | None) -> AppList:
    columns: dict[str, dict[str, Any]] = {
        name: {"values": [0, 1], "missing": missing} for name in vocabulary.names
    }
    features = set(map(table.find, vocabulary.names))
    for place, name in enumerate(table.names or ()):
        if place not in features and _is_aside(name):
            columns[name] = {"role": RawTable.role_of(name)}
    rows = table.records(columns, "or say what it stands for with drebin:missing=0")
    apps, names = AppList(), np.array(vocabulary.names, object)
    apps.extend(frozenset(names[numbers > 0]) for numbers in rows.numbers)
    apps.names, apps.labels, apps.skipped = list(rows.names), list(rows.labels), rows.skipped
    return apps


def _is_aside(name: str) -> bool:
    # Real features may end in _ID, so only the plain names of ids count.
    role = RawTable.role_of(name)
    return role == "label" or (role == "id" and not re.search(r"(?i)[^u]id$", name))


def _read_categories(path: Path) -> dict[str, str]:
    table = RawTable(path, header=False)
    if table.width != 2 or table.broken:
        why = next(iter(table.broken.values()), f"{path} does not have two columns.")
        raise dxkit.InputError(f"{why} Write a feature's name and its category on each line.")
    pairs = zip(table.texts(0), table.texts(1), strict=True)
    return {
        name: kind
        for name, kind in pairs
        if RawTable.role_of(name) != "label" and not _HEADING.fullmatch(kind)
    }
