"""What the loaders of files share."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor

import dxkit

Sides = Sequence[int | None]
"""The shape that a model declares for one input, with `None` for any length."""


def existing(source: str) -> Path:
    if not (path := Path(source).expanduser()).is_file():
        raise dxkit.InputError(
            f"{path} does not exist. Check the path, which starts at {Path.cwd()}."
        )
    return path


@contextmanager
def explained(what: object, cure: str) -> Iterator[None]:
    try:
        yield
    except dxkit.InputError:
        raise
    except Exception as error:  # Each runtime raises its own kinds.
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise dxkit.InputError(f"{what} cannot be loaded: {cause:.300}. {cure}") from error


def has_channels_last(sides: Sides) -> bool:
    return len(sides) == 3 and sides[2] in (1, 3) and sides[0] not in (1, 3)


def as_declared(batch: Tensor, sides: Sides) -> Tensor:
    """Grey images for a model that takes `[28, 28]` or `[784]`. Colour could lie either way."""
    known = [side for side in sides if side is not None]
    grey = batch.ndim == 4 and batch.shape[1] == 1 and len(known) == len(sides) < 3
    return batch.reshape(-1, *known) if grey and math.prod(known) == batch[0].numel() else batch
