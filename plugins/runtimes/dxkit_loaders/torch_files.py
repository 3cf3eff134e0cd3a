"""Whole models that torch saved: exported programs, and TorchScript."""

import io
import logging
import re
import warnings
import zipfile
from pathlib import Path

import torch

import dxkit
from dxkit import tools

_CURE = "Copy it again, or save it with this version of torch."
_OTHER_DEVICE = re.compile(rb'(?<=device": )\{"type": "(?!cpu")\w+", "index": \w+\}')
_CPU = b'{"type": "cpu", "index": null}'


def load(source: str) -> dxkit.Model:
    """A program saved by torch.export.save, or TorchScript. Either can run code, like a .py file.

    A program's fixed batch size is worked round. TorchScript's neurons are measured, but give no
    gradient, so coverage cannot steer by them.
    """
    path, members = tools.existing_file(source), []
    if zipfile.is_zipfile(path):
        with tools.explain_load_errors(path, _CURE), zipfile.ZipFile(path) as archive:
            members = [name.partition("/")[2] for name in archive.namelist()]
    with tools.explain_load_errors(path, _CURE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of deprecation, and of read-only buffers.
        if "constants.pkl" in members:
            return dxkit.Model(torch.jit.load(path, map_location="cpu"), name=path.stem)
        if "archive_format" in members or (members and path.suffix.lower() == ".pt2"):
            return _program(path)
    raise dxkit.InputError(
        f"{path} is neither TorchScript nor an exported program: it is damaged, or holds weights "
        f"or a pickled model. Name the class with its weights: net.py:Net,weights={path}."
    )


def _program(path: Path) -> dxkit.Model:
    logger = logging.getLogger("torch.export")
    level = logger.level
    logger.setLevel(logging.ERROR)  # It would log a traceback before it raises.
    try:
        program = torch.export.load(_for_the_cpu(path))
    finally:
        logger.setLevel(level)
    names = program.graph_signature.user_inputs
    inputs = [node.meta["val"] for node in program.graph.nodes if node.name in names]
    if len(inputs) != 1:
        raise dxkit.InputError(
            f"{path} takes {len(inputs)} inputs. Export a module that takes one batch, or call it "
            "from a function in a .py file."
        )
    size = inputs[0].shape[0]
    fixed = size if isinstance(size, int) else None
    if fixed is None and (limits := program.range_constraints.get(size.node.expr)) is not None:
        # Batches come in all sizes, so a bounded one is held at a size within its bounds.
        bounded = limits.upper < 2**20 or limits.lower > 2
        fixed = int(max(min(limits.upper, 16), limits.lower)) if bounded else None
    return dxkit.Model(program.module(), name=path.stem, fixed_batch=fixed)


def _for_the_cpu(path: Path) -> Path | io.BytesIO:
    """torch.export.load has no map_location, and needs the device that the program was made on."""
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        texts = {name: archive.read(name) for name in names if name.endswith(".json")}
        if not any(map(_OTHER_DEVICE.search, texts.values())):
            return path
        changed = {name: _OTHER_DEVICE.sub(_CPU, text) for name, text in texts.items()}
        # The sample inputs are pickled with their device, and are not needed.
        changed |= {name: b"" for name in names if "/sample_inputs/" in name}
        with zipfile.ZipFile(file := io.BytesIO(), "w") as rewritten:
            for name in names:
                rewritten.writestr(name, changed[name] if name in changed else archive.read(name))
    file.seek(0)
    return file
