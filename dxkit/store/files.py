"""Write one file whole or not at all, and never over another unasked."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dxkit.errors import InputError


def require_free(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Add --overwrite, or choose another name.")


@contextmanager
def scratch_in(folder: Path, destination: Path) -> Iterator[Path]:
    """A folder from which files can be moved to `folder` at a stroke."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".dxkit-") as scratch:
            yield Path(scratch)
    except OSError as error:
        raise InputError(
            f"{destination} cannot be written: {error.strerror or error}. Check its folder's "
            "permissions and free space, or use another place."
        ) from error


@contextmanager
def written(path: Path, overwrite: bool) -> Iterator[Path]:
    """Gives a draft to write, which takes the place of `path` only if the block ends well."""
    require_free(path, overwrite)
    with scratch_in(path.parent, path) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)
