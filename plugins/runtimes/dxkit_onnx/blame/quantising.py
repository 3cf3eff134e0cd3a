"""Quantise OLD again as NEW was, but only some of its nodes.

onnxruntime's own quantiser does it, so that a trial is what `nodes_to_exclude` really gives.
"""

import copy
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnxruntime.quantization import (  # type: ignore[import-untyped]
    calibrate,
    onnx_model,
    onnx_quantizer,
    qdq_quantizer,
    quant_utils,
)

from dxkit_onnx.blame.recipe import DYNAMIC, QDQ, float_tensors, read_recipe
from dxkit_onnx.blame.running import Batch, results

_TYPES = {one.tensor_type: one for one in quant_utils.QuantType}

Range = tuple[float, float]


class Quantiser:
    """Takes NEW's scales in place of its calibration data.

    `estimated` names the activations that NEW has no scale for, whose range is that on `batches`.
    """

    def __init__(
        self, source: onnx.ModelProto, new: onnx.ModelProto, format: str, batches: Sequence[Batch]
    ) -> None:
        if (opset := _opset(new)) > _opset(source):  # 4 and 16 bits need a later one.
            source = onnx.version_converter.convert_version(source, opset)
        if format == DYNAMIC:
            rewritten = onnx_model.ONNXModel(copy.deepcopy(source))
            rewritten.replace_gemm_with_matmul()
            source = rewritten.model
        self._source = onnx.shape_inference.infer_shapes(source)
        quant_utils.add_infer_metadata(self._source)
        self.recipe = read_recipe(self._source, new, format)
        self._floats = float_tensors(self._source)
        self._grids = dict(self.recipe.grids)
        self._ranges = {name: _range_of(*grid) for name, grid in self._grids.items()}
        self.estimated: set[str] = set()
        if format != DYNAMIC:
            self._complete_ranges(batches)

    def quantised(self, names: Collection[str]) -> onnx.ModelProto:
        """With these of `recipe.nodes` quantised, and whichever nodes then follow."""
        recipe, model = self.recipe, copy.deepcopy(self._source)
        if not names:
            return model
        nodes = recipe.followers | {name: recipe.nodes[name] for name in names}
        ranges = {
            name: tuple(np.array(ends, helper.tensor_dtype_to_np_dtype(self._floats[name])))
            for name, ends in self._ranges.items()
        }
        overrides = {
            name: [{"scale": scale, "zero_point": zero, "quant_type": _type_of(zero)}]
            for name, (scale, zero) in self._grids.items()
        }
        settings: dict[str, Any] = {
            "model": model,
            "per_channel": recipe.per_channel,
            "reduce_range": recipe.reduce_range,
            "weight_qType": _TYPES[recipe.weight_type],
            "activation_qType": _TYPES[recipe.activation_type],
            "tensors_range": calibrate.TensorsData(calibrate.CalibrationMethod.MinMax, ranges),
            "nodes_to_quantize": set(nodes),
            "nodes_to_exclude": [],
            "op_types_to_quantize": sorted({node.op_type for node in nodes.values()}),
            "extra_options": recipe.options | {"TensorQuantOverrides": overrides},
        }
        modes = quant_utils.QuantizationMode
        with silenced():
            if recipe.format == QDQ:
                quantiser = qdq_quantizer.QDQQuantizer(**settings)
            elif recipe.format == DYNAMIC:
                settings |= {"tensors_range": None, "mode": modes.IntegerOps}
                quantiser = onnx_quantizer.ONNXQuantizer(**settings, static=False)
            else:
                settings["mode"] = modes.QLinearOps
                quantiser = onnx_quantizer.ONNXQuantizer(**settings, static=True)
            quantiser.quantize_model()
            quantiser.model.topological_sort()
        return quantiser.model.model

    def _complete_ranges(self, batches: Sequence[Batch]) -> None:
        """An activation that shares a scale in NEW needs its own once its source is in float."""
        nodes = [*self.recipe.nodes.values(), *self.recipe.followers.values()]
        touched = {name for node in nodes for name in (*node.input, *node.output)}
        missing = [name for name in self._floats if name in touched and name not in self._grids]
        parents = {
            name: node.input[0]
            for node in self.recipe.followers.values()
            for name in node.output
            if name in missing and node.input[0] in self._floats
        }
        seen = self._observe(sorted({*missing, *parents.values()}), batches)
        for name, parent in parents.items():  # In the graph's order, so that chains inherit.
            if parent in self._grids:
                scale, _ = grid = self._grids[parent]
                reached = np.clip(seen[parent], *self._ranges[parent])
                if np.allclose(np.clip(seen[name], *self._ranges[parent]), reached, 0, scale):
                    self._grids[name], self._ranges[name] = grid, self._ranges[parent]
        self.estimated = set(missing) - self._grids.keys()
        self._ranges |= {name: seen[name] for name in self.estimated}

    def _observe(self, names: list[str], batches: Sequence[Batch]) -> dict[str, Range]:
        if not names:
            return {}
        model = copy.deepcopy(self._source)
        del model.graph.output[:]
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
        seen = dict.fromkeys(names, (0.0, 0.0))
        for found in results(model, batches):
            for name, (low, high) in seen.items():
                values = found[name]
                seen[name] = float(values.min(initial=low)), float(values.max(initial=high))
        return seen


@contextmanager
def silenced() -> Iterator[None]:
    """The quantiser logs advice to the root logger, which would give that a handler for good."""
    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)


def _opset(model: onnx.ModelProto) -> int:
    return max(one.version for one in model.opset_import if one.domain in ("", "ai.onnx"))


def _type_of(zero: np.ndarray) -> Any:
    return _TYPES[helper.np_dtype_to_tensor_dtype(zero.dtype)]


def _range_of(scale: np.ndarray, zero: np.ndarray) -> Range:
    levels = np.iinfo(zero.dtype)
    return (levels.min - int(zero)) * float(scale), (levels.max - int(zero)) * float(scale)
