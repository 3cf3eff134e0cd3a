"""How ONNX's element types are held in torch."""

from collections.abc import Callable

import numpy as np
import torch
from onnx import TensorProto, numpy_helper
from torch import Tensor

from dxkit_onnx.standin.node import UnsupportedError

# 16-bit floats are held as float32, where gradients do not underflow.
NARROW_FLOATS: dict[int, torch.dtype] = {
    TensorProto.FLOAT16: torch.float16,
    TensorProto.BFLOAT16: torch.bfloat16,
}
_HELD_AS: dict[int, torch.dtype] = {
    **dict.fromkeys((TensorProto.FLOAT, *NARROW_FLOATS), torch.float32),
    **dict.fromkeys((TensorProto.INT8, TensorProto.INT4), torch.int8),
    **dict.fromkeys((TensorProto.UINT8, TensorProto.UINT4), torch.uint8),
    TensorProto.DOUBLE: torch.float64,
    TensorProto.INT16: torch.int16,
    TensorProto.UINT16: torch.uint16,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
    TensorProto.BOOL: torch.bool,
}


def held_as(element_type: int) -> torch.dtype:
    if element_type not in _HELD_AS:
        raise UnsupportedError([f"tensors of type {TensorProto.DataType.Name(element_type)}"])
    return _HELD_AS[element_type]


def from_proto(proto: TensorProto) -> Tensor:
    if proto.data_location == TensorProto.EXTERNAL:
        raise UnsupportedError(["weights in external files that were not loaded"])
    numpy_type = torch.empty(0, dtype=held_as(proto.data_type)).numpy().dtype
    return torch.from_numpy(np.array(numpy_helper.to_array(proto), dtype=numpy_type))


def straight_through(x: Tensor, rounding: Callable[[Tensor], Tensor]) -> Tensor:
    """The values of `rounding(x)`, with the gradient of `x`."""
    y = x.clone()
    y.detach().copy_(rounding(x.detach()))
    return y


def cast(x: Tensor, element_type: int) -> Tensor:
    x = x.to(held_as(element_type))
    if element_type in NARROW_FLOATS:
        return straight_through(x, lambda values: values.to(NARROW_FLOATS[element_type]))
    return x
