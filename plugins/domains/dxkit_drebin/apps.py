"""The Drebin domain's record, its stored form, and the features that models know."""

import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

import dxkit

MANIFEST_PREFIXES = ("feature", "permission", "activity", "service_receiver", "provider", "intent")
MAX_FEATURES = 4_000_000
MAX_APP_BYTES = 2**24

App = frozenset[str]
"""The names of the features that an app has."""


class AppList(list[App]):
    """`labels` holds each app's class, if a table gave it."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.folder: Path | None = None
        self.labels: list[str] = []
        self.skipped: dict[int, str] = {}


@dataclass(frozen=True)
class Vocabulary:
    """The features in the models' order, and the places of those that belong to the manifest."""

    names: Sequence[str]
    manifest: Sequence[int]

    @cached_property
    def _place(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    def places(self, app: App) -> list[int]:
        """Without the features that the models do not know."""
        return [self._place[name] for name in app if name in self._place]

    def changed(self, seed: App, row: np.ndarray) -> App:
        """The app that a row stands for. It keeps those features of its seed that no row holds."""
        unknown = (name for name in seed if name not in self._place)
        places = np.flatnonzero(row > 0.5).tolist()
        return frozenset([*unknown, *(self.names[place] for place in places)])


def by_prefix(names: Sequence[str], source: object) -> Vocabulary:
    if len(names) > MAX_FEATURES:
        raise dxkit.InputError(
            f"{source} has {len(names):,} features, past the limit of {MAX_FEATURES:,}. "
            "List those that the models take, with drebin:features=FILE."
        )
    starts = tuple(f"{prefix}::" for prefix in MANIFEST_PREFIXES)
    return Vocabulary(
        names, [at for at, name in enumerate(names) if name.lower().startswith(starts)]
    )


def pack(app: Iterable[str]) -> bytes:
    """The names in order, as a JSON list, deflated."""
    return zlib.compress(json.dumps(sorted(app)).encode(), level=1)


def unpack(stored: bytes) -> App:
    try:
        return frozenset(json.loads(zlib.decompressobj().decompress(stored, 8 * MAX_APP_BYTES)))
    except (zlib.error, TypeError) as error:
        raise ValueError(str(error)) from error
