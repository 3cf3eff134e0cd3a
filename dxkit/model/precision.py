"""What a model computes in, and copies of it that compute in less."""

import warnings
from collections.abc import Set
from typing import Literal

import torch
from torch import nn

from dxkit.model.copying import copied
from dxkit.model.feeding import input_dtype
from dxkit.model.model import Model, Precision

Conversion = Literal["float16", "bfloat16", "int8"]


def precision_of(model: Model, seen: Set[torch.dtype]) -> Precision:
    """The coarsest. `seen` holds the dtypes of its layers, which autocast may have lowered."""
    if model.precision:
        return model.precision
    parts = model.module.modules() if model.module is not None else ()
    dtypes = {*seen, input_dtype(model)}
    if dtypes & {torch.qint8, torch.quint8} or any(map(_is_quantised, parts)):
        return "int8"
    if dtypes & {torch.bfloat16, torch.float16}:
        return "bfloat16" if torch.bfloat16 in dtypes else "float16"
    return "float64" if torch.float64 in dtypes else "float32"


def converted(module: nn.Module, precision: Conversion) -> nn.Module:
    """int8 is torch's dynamic quantisation, of dense and recurrent layers."""
    if precision != "int8":
        return copied(module).to(getattr(torch, precision))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It is deprecated, with no successor inside torch.
        twin = torch.ao.quantization.quantize_dynamic(nn.Sequential(copied(module)), inplace=True)[
            0
        ]
    if not any(map(_is_quantised, twin.modules())):
        raise ValueError("it has no nn.Linear or recurrent layer, so int8 would change nothing")
    for part in twin.modules():  # Turn off the fused paths, which fail on int8 weights.
        if isinstance(part, nn.TransformerEncoderLayer):
            part.activation_relu_or_gelu = 0
        elif isinstance(part, nn.TransformerEncoder):
            part.use_nested_tensor = False
    return twin


def _is_quantised(part: nn.Module) -> bool:
    """By where its class lives, by what TorchScript kept of it, or by its weights."""
    kind = type(part).__module__
    if isinstance(part, torch.jit.ScriptModule):
        kind = f"{part._c._type()} {part.graph if part._c._has_method('forward') else ''}"
    tensors = [*part.parameters(recurse=False), *part.buffers(recurse=False)]
    small = any(one.dtype == torch.int8 or "torchao" in type(one).__module__ for one in tensors)
    return small or ".quantized." in kind or "quantized::" in kind
