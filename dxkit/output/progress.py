from typing import Any

from tqdm import tqdm


def progress_bar(wanted: bool, unit: str, total: int | None = None, **options: Any) -> "tqdm[Any]":
    """On standard error, and only if that is a terminal."""
    return tqdm(total=total, unit=unit, disable=None if wanted else True, leave=False, **options)
