"""ONNX files, run by onnxruntime."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_loaders() -> Iterator[dxkit.Component]:
    yield dxkit.Component(".onnx", "dxkit_onnx.loader:load", "An ONNX file, run by onnxruntime.")
