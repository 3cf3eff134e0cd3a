"""Where retrained weights go."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import save
from torch import nn

import dxkit

SUFFIX = ".retrained.safetensors"


def destinations(
    run: dxkit.Run, names: Sequence[str], out: Path | None, overwrite: bool
) -> dict[str, Path]:
    """In `out`; or beside the old file, if there is one and its folder allows; or in the run."""
    specs, paths = dict(zip(run.kinds, run.settings["models"], strict=True)), dict[str, Path]()
    for name in names:
        named = re.search(r",weights=([^,]+)", specs.get(name, ""))
        old = run.directory / Path(named[1]).expanduser() if named else None
        path = (out or run.path) / (re.sub(r"[^\w.-]", "_", name) + SUFFIX)
        if not out and old and old.is_file() and os.access(old.parent, os.W_OK):
            path = old.with_suffix(SUFFIX)
        if path in paths.values():
            path = path.with_name(f"{len(paths) + 1}-{path.name}")
        if path.exists() and not overwrite:
            raise dxkit.InputError(f"{path} exists. Add --overwrite, or choose another --out.")
        paths[name] = path
    for path in paths.values():
        # Now, rather than after the training.
        _write(path.with_name(".dxkit-trial"), b"").unlink()
    return paths


def save_weights(module: nn.Module, path: Path) -> None:
    state = {key: value.cpu().contiguous().clone() for key, value in module.state_dict().items()}
    _write(path.with_name(f".{path.name}"), save(state)).replace(path)


def _write(path: Path, data: bytes) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise dxkit.InputError(
            f"{path.parent} cannot be written to: {error.strerror}. Choose another --out."
        ) from error
    return path
