"""The float operators into which onnxruntime's optimiser fuses others."""

from typing import Any

from torch import Tensor

from dxkit_onnx.standin.registry import Call, composite, operator


def with_bias(x: str | Call, bias: str) -> Call:
    return Call("Add", x, bias) if bias else Call("Identity", x)


@composite("com.microsoft.FusedConv")
def fused_conv(
    x: str,
    weight: str,
    bias: str = "",
    residual: str = "",
    *,
    activation: str = "",
    activation_params: list[float] | None = None,
    **attributes: Any,
) -> Call:
    y = with_bias(Call("Conv", x, weight, bias, **attributes), residual)
    names = ("min", "max") if activation == "Clip" else ("alpha", "beta")
    settings = dict(zip(names, activation_params or [], strict=False))
    return Call(activation or "Identity", y, **settings)


@composite("com.microsoft.FusedGemm")
def fused_gemm(a: str, b: str, c: str = "", *, activation: str = "", **attributes: Any) -> Call:
    prefix = "activation_"
    own = {key: attributes.pop(key) for key in list(attributes) if key.startswith(prefix)}
    y = Call("Gemm", a, b, c, **attributes)
    settings = {key.removeprefix(prefix): value for key, value in own.items()}
    return Call(activation or "Identity", y, **settings)


@operator("com.microsoft.FusedMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    a, b = a.movedim(0, -2) if transBatchA else a, b.movedim(0, -2) if transBatchB else b
    y = (a.mT if transA and a.ndim > 1 else a) @ (b.mT if transB and b.ndim > 1 else b)
    return y if alpha == 1 else y * alpha


@composite("com.microsoft.BiasGelu")
def bias_gelu(x: str, bias: str) -> Call:
    return Call("Gelu", with_bias(x, bias))


@composite("com.microsoft.FastGelu")
def fast_gelu(x: str, bias: str = "") -> Call:
    return Call("Gelu", with_bias(x, bias), approximate="tanh")


@composite("com.microsoft.QuickGelu")
def quick_gelu(x: str, *, alpha: float = 1.702) -> Call:
    return Call("Swish", x, alpha=alpha)
