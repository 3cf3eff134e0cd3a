"""ONNX files, run by onnxruntime."""

import hashlib
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import dxkit
from dxkit import tools
from dxkit_onnx.graph import Graph

_CURE = "Export it again; if its weights are in a .data file, keep that beside it."
_DTYPES = {
    "float": "f4",
    "double": "f8",
    "float16": "f2",
    "uint8": "u1",
    "int32": "i4",
    "int64": "i8",
}
_ONLY_ERRORS = 4


def load(source: str, input: str | None = None) -> dxkit.Model:
    """An ONNX file, run by onnxruntime on the CPU. It judges, and another model must steer.

    A fixed batch size is worked round, and images go in channels last if that is what it declares.
    Choose among several outputs with output_key=NAME.

    input: which of several inputs gets the seeds. The others get zeros.
    """
    path = tools.existing_file(source)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Its builds report usage by default.
    runtime, onnx = (
        tools.import_extra(module, f"Reading {path}") for module in ("onnxruntime", "onnx")
    )
    with tools.explain_load_errors(path, _CURE):
        proto = onnx.load(path, load_external_data=False)
        graph = Graph(proto.graph)
        session = _Session(runtime, _beside_its_weights(path, proto), proto, graph, input)
    size, *sides = session.shape
    return dxkit.Model(
        session,
        name=path.stem,
        fixed_batch=size,
        channels_last=tools.DeclaredShape(sides).channels_last,
        range=(0, 255) if session.dtype == np.uint8 and len(sides) == 3 else None,
        outputs="sigmoid" if graph.ends_in_sigmoid() else "auto",
        precision=graph.precision(),
    )


class _Session:
    def __init__(
        self, runtime: Any, path: Path, proto: Any, graph: Graph, wanted: str | None
    ) -> None:
        self._runtime, self._path, self._proto = runtime, path.absolute(), proto
        self._layers, self._plain = graph.layers(), self._open(str(path))
        inputs = {one.name: one for one in self._plain.get_inputs()}
        self._input = wanted or (next(iter(inputs)) if len(inputs) == 1 else "")
        if self._input not in inputs:
            problem = f"no input named {wanted}" if wanted else "several inputs"
            raise dxkit.InputError(
                f"{path} has {problem}. Choose with input=NAME, from: {', '.join(inputs)}."
            )
        self._declared = {name: _declared(path, one) for name, one in inputs.items()}
        self.shape, self.dtype = self._declared[self._input]
        self.fingerprint = _digest(path, proto)

    def __call__(self, batch: Tensor) -> dict[str, Any]:
        array = (
            tools.DeclaredShape(self.shape[1:]).reshaped(batch).detach().cpu().contiguous().numpy()
        )
        feed = {
            name: np.zeros(
                [side or (1 if at else len(array)) for at, side in enumerate(shape)], dtype
            )
            for name, (shape, dtype) in self._declared.items()
            if name != self._input
        }
        feed[self._input] = (array if self.dtype.kind == "f" else array.round()).astype(self.dtype)
        tools.expose(lambda: self._inner(feed))
        pairs = zip(self._plain.get_outputs(), self._plain.run(None, feed), strict=True)
        # scikit-learn's exporter gives a dict of probabilities for each row.
        return {
            one.name: np.array([[*row.values()] for row in value]) if "map" in one.type else value
            for one, value in pairs
        }

    def _inner(self, feed: dict[str, np.ndarray]) -> dict[str, Tensor]:
        found = self._opened_up.run(list(self._layers), feed) if self._layers else []
        return {
            name: torch.from_numpy(values).movedim(axis if axis < values.ndim else -1, 1)
            for (name, axis), values in zip(self._layers.items(), found, strict=True)
            if values.ndim > 1 and values.dtype.kind == "f"
        }

    @cached_property
    def _opened_up(self) -> Any:
        """Apart from the one that judges: extra outputs stop the fusions that users really get."""
        for name in self._layers:
            self._proto.graph.output.add().name = name
        return self._open(self._proto.SerializeToString())

    def _open(self, model: str | bytes) -> Any:
        options = self._runtime.SessionOptions()
        options.log_severity_level = _ONLY_ERRORS
        options.intra_op_num_threads = torch.get_num_threads()
        # Idle threads that spin would starve torch between calls.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        folder = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(folder, str(self._path.parent))
        return self._runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _declared(path: Path, value: Any) -> tuple[list[int | None], np.dtype]:
    kind = value.type.removeprefix("tensor(").removesuffix(")")
    if kind not in _DTYPES:
        raise dxkit.InputError(f"{path} takes {value.type} as {value.name}. Export it for floats.")
    sides = [side if isinstance(side, int) and side > 0 else None for side in value.shape]
    return sides or [None], np.dtype(_DTYPES[kind])


def _weight_files(proto: Any) -> list[str]:
    entries = (entry for one in proto.graph.initializer for entry in one.external_data)
    return sorted({entry.value for entry in entries if entry.key == "location"})


def _beside_its_weights(path: Path, proto: Any) -> Path:
    """A link such as latest.onnx leaves them beside the file that it points to."""
    here = all((path.parent / name).exists() for name in _weight_files(proto))
    return path if here else path.resolve()


def _digest(path: Path, proto: Any) -> str:
    digest = hashlib.sha256()
    for file in (path, *(path.parent / name for name in _weight_files(proto))):
        with file.open("rb") as data:
            digest.update(hashlib.file_digest(data, "sha256").digest())
    return digest.hexdigest()
