"""Small ONNX graphs, and onnxruntime's answers for them."""

import numpy as np
import onnxruntime
import torch
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"
LEVELS = onnxruntime.GraphOptimizationLevel


def node(operator, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and "-" is one that is left out."""
    domain, _, name = operator.rpartition(".")
    inputs, outputs = ([one.strip("-") for one in names.split()] for names in (inputs, outputs))
    return helper.make_node(name, inputs, outputs, domain=domain, **attributes)


def model_of(nodes, feeds, weights=None, outputs="y", opset=21):
    graph = helper.make_graph(
        nodes,
        "graph",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def session(model, level=LEVELS.ORT_DISABLE_ALL, save_to=""):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level, options.optimized_model_filepath = level, str(save_to)
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def as_tensors(feeds):
    return {name: torch.from_numpy(np.array(x)) for name, x in feeds.items()}
