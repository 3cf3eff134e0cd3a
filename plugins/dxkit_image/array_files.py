"""Read .npy, .npz and IDX files. Nothing is unpickled."""

import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

import dxkit
from dxkit_image.idx import is_idx, read_idx
from dxkit_image.limits import check_array_size

_DAMAGE = (ValueError, EOFError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error)


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz") or is_idx(path)


def read_array(path: Path, key: str | None) -> np.ndarray:
    if is_idx(path):
        return read_idx(path)
    if not is_array_file(path):
        raise dxkit.InputError(
            f"{path} is not an image, or a .npy, .npz or IDX file. Name one of those, or a folder "
            "of images; unpack an archive first."
        )
    with path.open("rb") as file:
        start = file.read(len(npy.MAGIC_PREFIX))
    try:
        if start == npy.MAGIC_PREFIX:
            return np.load(path, mmap_mode="r", allow_pickle=False)
        with zipfile.ZipFile(path) as archive:
            return _from_archive(path, archive, key)
    except _DAMAGE as error:
        cause = "it holds Python objects, which are never loaded"
        if "object" not in str(error).lower():
            cause = "it is damaged, cut short, or of another format"
        raise dxkit.InputError(
            f"{path} cannot be read as NumPy data: {cause}. Save one array of numbers with np.save."
        ) from error


def _from_archive(path: Path, archive: zipfile.ZipFile, key: str | None) -> np.ndarray:
    headers = {}
    for member in archive.namelist():
        if member.endswith(".npy"):
            with archive.open(member) as file:
                old = npy.read_magic(file) == (1, 0)
                header = npy.read_array_header_1_0(file) if old else npy.read_array_header_2_0(file)
            headers[member.removesuffix(".npy")] = header
    stacks = [name for name, (shape, *_) in headers.items() if len(shape) >= 3] or list(headers)
    if key is None and (len(stacks) == 1 or "inputs" in stacks):
        key = stacks[0] if len(stacks) == 1 else "inputs"
    if not headers:
        raise dxkit.InputError(f"{path} holds no arrays. Save the images in it with np.savez.")
    if key is None or key not in headers:
        problem = "holds several arrays" if key is None else f"has no array named {key}"
        raise dxkit.InputError(
            f"{path} {problem}. Choose with --domain image:key=NAME, from: {', '.join(stacks)}."
        )
    shape, _, dtype = headers[key]
    check_array_size(path, math.prod(shape) * dtype.itemsize)
    with archive.open(f"{key}.npy") as file:
        return npy.read_array(file, allow_pickle=False)
