"""Keep a long search's memory flat, and its pauses short."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_free_memory() -> None:
    """Batches of changing size leave holes in glibc's heap, which it would never give back."""
    if _trim:
        _trim(0)


@contextmanager
def old_objects_frozen() -> Iterator[None]:
    """Python's collector would walk through all of torch now and then, for a tenth of a second."""
    if ours := not gc.get_freeze_count():
        gc.freeze()
    try:
        yield
    finally:
        if ours:
            gc.unfreeze()
