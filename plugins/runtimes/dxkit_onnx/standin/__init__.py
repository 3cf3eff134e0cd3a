"""A differentiable stand-in for an ONNX file: its graph, run with torch operations.

It is for gradients and for reading inner tensors. Only onnxruntime can confirm a result.
"""

from dxkit_onnx.standin.interpreter import StandIn
from dxkit_onnx.standin.node import Node, UnsupportedError

__all__ = ["Node", "StandIn", "UnsupportedError"]
