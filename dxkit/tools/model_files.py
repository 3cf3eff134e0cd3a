"""What loaders of model files share."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor

from dxkit.errors import InputError


def existing_file(source: str) -> Path:
    """The path that a user gave a loader, with `~` expanded. It refuses one that is no file."""
    if not (path := Path(source).expanduser()).is_file():
        raise InputError(f"{path} does not exist. Check the path, which starts at {Path.cwd()}.")
    return path


@contextmanager
def explain_load_errors(what: object, cure: str) -> Iterator[None]:
    """In this block, any error becomes an `InputError` with `what`, the cause and the `cure`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each runtime raises its own kinds.
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(f"{what} cannot be loaded: {cause:.300}. {cure}") from error


class DeclaredShape:
    """The `sides` that a model file declares for one input, with `None` for any length."""

    def __init__(self, sides: Sequence[int | None]) -> None:
        self._sides = sides

    @property
    def channels_last(self) -> bool:
        """For the `Model` option of that name."""
        sides = self._sides
        return len(sides) == 3 and sides[2] in (1, 3) and sides[0] not in (1, 3)

    def reshaped(self, batch: Tensor) -> Tensor:
        """Grey images for a model that takes `[28, 28]` or `[784]`; any other batch as it is."""
        known = [side for side in self._sides if side is not None]
        # Colour could lie either way.
        grey = batch.ndim == 4 and batch.shape[1] == 1 and len(known) == len(self._sides) < 3
        return batch.reshape(-1, *known) if grey and math.prod(known) == batch[0].numel() else batch
