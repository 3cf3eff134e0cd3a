"""Line coverage of a model's code: the `forward` method of each kind of module in it."""

import inspect
import sys
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor, nn

import dxkit


def line_coverage(model: dxkit.Model, inputs: Tensor) -> float:
    parts = model.module.modules() if model.module is not None else ()
    # A container that is never called has only nn.Module's own placeholder.
    methods = {type(part).forward for part in parts} - {nn.Module.forward}
    lines = {code: _lines(code) for code in (inspect.unwrap(one).__code__ for one in methods)}
    seen = set[tuple[CodeType, int]]()

    def trace(frame: FrameType, event: str, _: Any) -> Any:
        if frame.f_code not in lines:
            return None
        if event == "line" and frame.f_lineno in lines[frame.f_code]:
            seen.add((frame.f_code, frame.f_lineno))
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        with torch.no_grad():
            model(inputs)
    finally:
        sys.settrace(before)
    return len(seen) / sum(map(len, lines.values()))


def _lines(code: CodeType) -> set[int]:
    return {line for *_, line in code.co_lines() if line and line != code.co_firstlineno}
