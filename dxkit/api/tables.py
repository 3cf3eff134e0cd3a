"""Writing .csv and .npz files."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dxkit.protocols.domain import Domain


@contextmanager
def csv_writer(path: Path) -> Iterator[Callable[[Iterable[object]], object]]:
    # The byte-order mark is what makes spreadsheets read UTF-8.
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        yield lambda cells: writer.writerow(map(_as_text, cells))


def write_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def as_array(domain: Domain, record: Any) -> np.ndarray:
    if hasattr(domain, "to_array"):
        return np.asarray(domain.to_array(record))
    return domain.to_tensor([record])[0].numpy()


def _as_text(cell: object) -> str:
    """A spreadsheet would run text that starts like a formula; a number may keep its sign."""
    text = str(cell)
    is_number = re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", text)
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky and not is_number else text
