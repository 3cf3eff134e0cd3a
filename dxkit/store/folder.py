"""Claim a run folder, and start a run in it."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dxkit.errors import InputError
from dxkit.protocols.ledger import Progress
from dxkit.store.database import explained
from dxkit.store.schema import FILE_NAME, SCHEMA


def holds_run(folder: Path) -> bool:
    return (folder / FILE_NAME).exists()


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """One writer at a time. The system frees the lock if the process is killed."""
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it, or choose another --out."
        ) from error
    except OSError as error:
        raise InputError(
            f"{folder} cannot be a run's folder: {error.strerror}. Choose another --out."
        ) from error
    try:
        yield
    finally:
        lock.release()


def create_run(folder: Path, header: Mapping[str, Any], first_seed: bytes) -> None:
    """Built aside and then moved, so that `run.sqlite` is either whole or absent."""
    path, draft = folder / FILE_NAME, folder / f"{FILE_NAME}.new"
    _remove(draft)
    meta = {
        "header": json.dumps(header),
        "progress": json.dumps(asdict(Progress())),
        "first_seed": first_seed,
    }
    with explained(path), closing(sqlite3.connect(draft)) as connection, connection:
        connection.executescript(f"BEGIN; {SCHEMA}")
        connection.executemany("INSERT INTO meta VALUES (?, ?)", meta.items())
    _remove(path)
    draft.replace(path)


def discard_run(folder: Path) -> None:
    _remove(folder / FILE_NAME)


def _remove(database: Path) -> None:
    database.unlink(missing_ok=True)
    # A journal left by a killed run would be played back into the next file of this name.
    database.with_name(f"{database.name}-journal").unlink(missing_ok=True)
