"""Operators on quantised tensors: each dequantises, runs the float operator, and quantises."""

from typing import Any, Literal

from dxkit_onnx.standin.operators.fused import with_bias
from dxkit_onnx.standin.registry import Call, composite

_ROWS, _COLUMNS = -2, -1
_INT8 = 4  # The accuracy level at which MatMulNBits quantises its activations too.


def _real(x: str, scale: str | Call, zero: str = "", axis: int = 0) -> Call:
    return Call("DequantizeLinear", x, scale, zero, axis=axis)


def _quantised(y: Call, scale: str, zero: str) -> Call:
    return Call("QuantizeLinear", y, scale, zero)


def _spatial(name: str, x: str | Call, *rest: str | Call, channels_last: int, **own: Any) -> Call:
    if not channels_last:
        return Call(name, x, *rest, **own)
    y = Call(name, Call("dxkit.MoveAxis", x, source=-1, destination=1), *rest, **own)
    return Call("dxkit.MoveAxis", y, source=1, destination=-1)


@composite("com.microsoft.QuantizeLinear")
def quantize(x: str, scale: str, zero: str = "", *, axis: int = 1) -> Call:
    return Call("QuantizeLinear", x, scale, zero, axis=axis)


@composite("com.microsoft.DequantizeLinear")
def dequantize(x: str, scale: str, zero: str = "", *, axis: int = 1) -> Call:
    return _real(x, scale, zero, axis)


@composite("QLinearConv", "com.microsoft.QLinearConv")
def conv(
    x: str,
    x_scale: str,
    x_zero: str,
    w: str,
    w_scale: str,
    w_zero: str,
    scale: str,
    zero: str,
    bias: str = "",
    *,
    channels_last: int = 0,
    **attributes: Any,
) -> Call:
    terms = [_real(x, x_scale, x_zero), _real(w, w_scale, w_zero)]
    if bias:
        terms.append(_real(bias, Call("Mul", x_scale, w_scale)))
    y = _spatial("Conv", *terms, channels_last=channels_last, **attributes)
    return _quantised(y, scale, zero)


@composite("QLinearMatMul")
def matmul(
    a: str, a_scale: str, a_zero: str, b: str, b_scale: str, b_zero: str, scale: str, zero: str
) -> Call:
    y = Call("MatMul", _real(a, a_scale, a_zero, _ROWS), _real(b, b_scale, b_zero, _COLUMNS))
    return Call("QuantizeLinear", y, scale, zero, axis=_ROWS)


@composite("com.microsoft.QGemm")
def gemm(
    a: str,
    a_scale: str,
    a_zero: str,
    b: str,
    b_scale: str,
    b_zero: str,
    bias: str = "",
    scale: str = "",
    zero: str = "",
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Call:
    terms = [_real(a, a_scale, a_zero), _real(b, b_scale, b_zero, 0 if transB else 1)]
    if bias:
        terms.append(Call("Mul", _real(bias, a_scale), b_scale))
    y = Call("Gemm", *terms, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return _quantised(y, scale, zero) if scale else y


def _register_unary(name: str) -> None:
    @composite(f"com.microsoft.QLinear{name}")
    def expand(
        x: str,
        x_scale: str,
        x_zero: str,
        scale: str,
        zero: str = "",
        *,
        channels_last: int = 0,
        **attributes: Any,
    ) -> Call:
        y = _spatial(name, _real(x, x_scale, x_zero), channels_last=channels_last, **attributes)
        return _quantised(y, scale, zero)


def _register_binary(name: str) -> None:
    @composite(f"com.microsoft.QLinear{name}")
    def expand(
        a: str,
        a_scale: str,
        a_zero: str,
        b: str,
        b_scale: str,
        b_zero: str,
        scale: str,
        zero: str = "",
    ) -> Call:
        y = Call(name, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero))
        return _quantised(y, scale, zero)


for _name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid"):
    _register_unary(_name)
for _name in ("Add", "Mul"):
    _register_binary(_name)


@composite("com.microsoft.QLinearSoftmax")
def softmax(x: str, x_scale: str, x_zero: str, scale: str, zero: str, **attributes: Any) -> Call:
    y = Call("Softmax", _real(x, x_scale, x_zero), **{"axis": -1, **attributes})
    # onnxruntime multiplies by a whole number of levels, which for a scale of 1/255 is 254.
    whole = Call("Reciprocal", Call("Floor", Call("Reciprocal", scale)))
    return Call("QuantizeLinear", y, whole, zero)


def _all_real(triples: tuple[str, ...]) -> list[Call]:
    return [Call("DequantizeLinear", *triples[i : i + 3]) for i in range(0, len(triples), 3)]


@composite("com.microsoft.QLinearConcat")
def concat(scale: str, zero: str, *triples: str, axis: int) -> Call:
    return _quantised(Call("Concat", *_all_real(triples), axis=axis), scale, zero)


@composite("com.microsoft.QLinearWhere")
def where(condition: str, *rest: str) -> Call:
    return _quantised(Call("Where", condition, *_all_real(rest[:6])), *rest[6:])


@composite("com.microsoft.NhwcMaxPool")
def max_pool(x: str, **attributes: Any) -> Call:
    return _spatial("MaxPool", x, channels_last=1, **attributes)


@composite("ConvInteger")
def conv_integer(x: str, w: str, x_zero: str = "", w_zero: str = "", **attributes: Any) -> Call:
    return Call("Conv", _real(x, "", x_zero), _real(w, "", w_zero), **attributes)


@composite("MatMulInteger")
def matmul_integer(a: str, b: str, a_zero: str = "", b_zero: str = "") -> Call:
    return Call("MatMul", _real(a, "", a_zero, _ROWS), _real(b, "", b_zero, _COLUMNS))


@composite("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    a: str, b: str, a_scale: str, b_scale: str, a_zero: str = "", b_zero: str = "", bias: str = ""
) -> Call:
    y = Call("MatMul", _real(a, a_scale, a_zero, _ROWS), _real(b, b_scale, b_zero, _COLUMNS))
    return with_bias(y, bias)


@composite("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(a: str, b: str, b_scale: str, b_zero: str = "", bias: str = "") -> Call:
    y = Call("MatMul", Call("dxkit.DynamicFakeQuantize", a), _real(b, b_scale, b_zero, _COLUMNS))
    return with_bias(y, bias)


@composite("com.microsoft.MatMulNBits")
def matmul_n_bits(
    a: str,
    b: str,
    scales: str,
    zeros: str = "",
    g_idx: None = None,
    bias: str = "",
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Literal[2, 4, 8] = 4,
    accuracy_level: int = 0,
    weight_prepacked: Literal[0] = 0,
) -> Call:
    sizes = {"K": K, "N": N, "bits": bits, "block_size": block_size}
    weights = Call("dxkit.UnpackWeights", b, scales, zeros, **sizes)
    rounded = Call("dxkit.BlockFakeQuantize", a, block_size=block_size)
    return with_bias(Call("MatMul", rounded if accuracy_level == _INT8 else a, weights), bias)


@composite("com.microsoft.QAttention")
def attention(
    x: str,
    w: str,
    bias: str,
    x_scale: str,
    w_scale: str,
    mask: str = "",
    x_zero: str = "",
    w_zero: str = "",
    **attributes: Any,
) -> Call:
    terms = _real(x, x_scale, x_zero), _real(w, w_scale, w_zero, _COLUMNS)
    return Call("com.microsoft.Attention", *terms, bias, mask, **attributes)
