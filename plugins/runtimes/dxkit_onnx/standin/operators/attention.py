"""Attention over a whole sequence, with no cache of earlier keys and values."""

import math
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from dxkit_onnx.standin.registry import Call, composite, operator


def _heads(x: Tensor, count: int) -> Tensor:
    """`[batch, positions, features]` as `[batch, heads, positions, features of a head]`."""
    return x.unflatten(-1, (count, -1)).transpose(1, 2)


def _joined(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def _future(q: Tensor, k: Tensor) -> Tensor:
    return torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).triu(1)


@operator("Attention", since=23)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    scale: float | None = None,
    softcap: Literal[0] = 0,
    softmax_precision: int = 1,
    left_window_size: Literal[-1] = -1,
    right_window_size: Literal[-1] = -1,
) -> Tensor:
    flat = q.ndim == 3
    if flat:
        q, k, v = _heads(q, q_num_heads), _heads(k, kv_num_heads), _heads(v, kv_num_heads)
    if mask is not None:
        if mask.dtype == torch.bool:
            mask = torch.zeros_like(mask, dtype=q.dtype).masked_fill(~mask, -math.inf)
        mask = F.pad(torch.atleast_2d(mask), (0, k.shape[2] - mask.shape[-1]), value=-math.inf)
        if is_causal:
            mask = torch.where(_future(q, k), -math.inf, mask)
    causal, grouped = bool(is_causal) and mask is None, q.shape[1] != k.shape[1]
    y = F.scaled_dot_product_attention(q, k, v, mask, 0.0, causal, scale=scale, enable_gqa=grouped)
    return _joined(y) if flat else y


@operator("RotaryEmbedding", since=23)
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = _heads(x, num_heads) if x.ndim == 3 else x
    size = rotary_embedding_dim or heads.shape[-1]
    if positions is not None:
        cos, sin = cos[positions], sin[positions]
    cos, sin = cos[:, None, :, : size // 2], sin[:, None, :, : size // 2]
    axis, pairs = (-1, (-1, 2)) if interleaved else (-2, (2, -1))
    a, b = heads[..., :size].unflatten(-1, pairs).unbind(axis)
    turned = torch.stack([a * cos - b * sin, a * sin + b * cos], axis).flatten(-2)
    y = torch.cat([turned, heads[..., size:]], -1)
    return _joined(y) if x.ndim == 3 else y


@operator("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Tensor:
    if bias is not None:
        width = q.shape[-1]
        q = q + bias[:width]
        if k.ndim == 3:
            k, v = k + bias[width : 2 * width], v + bias[2 * width :]
    q, k, v = (_heads(one, num_heads) if one.ndim == 3 else one for one in (q, k, v))
    added = attention_bias
    if mask is not None:
        hidden = _padding(mask, len(q), k.shape[2]).to(q.dtype) * mask_filter_value
        added = hidden if added is None else added + hidden
    if unidirectional:
        added = torch.where(_future(q, k), -math.inf, q.new_zeros(()) if added is None else added)
    return _joined(F.scaled_dot_product_attention(q, k, v, added, scale=scale or None))


def _padding(mask: Tensor, batch: int, keys: int) -> Tensor:
    """Which keys are hidden, `[batch, 1, 1 or queries, keys]`."""
    if mask.ndim > 1:
        return (mask == 0).reshape(batch, 1, -1, keys)
    # Where each text ends, and then, if given, where each starts.
    bounds, positions = mask.view(-1, batch, 1, 1, 1), torch.arange(keys, device=mask.device)
    return (positions >= bounds[0]) | (positions < (bounds[1] if len(bounds) > 1 else 0))


@operator("dxkit.Third")
def third(x: Tensor, *, index: int, sizes: list[int] | None) -> Tensor:
    """The queries, keys or values, from their joint projection."""
    return x.split(sizes or x.shape[-1] // 3, -1)[index]


@composite("com.microsoft.Attention")
def projected_attention(
    x: str | Call,
    weight: str | Call,
    bias: str = "",
    mask: str = "",
    past: None = None,
    attention_bias: str = "",
    *,
    qkv_hidden_sizes: list[int] | None = None,
    do_rotary: Literal[0] = 0,
    **attributes: object,
) -> Call:
    projected = Call("MatMul", x, weight)
    parts = [Call("dxkit.Third", projected, index=i, sizes=qkv_hidden_sizes) for i in range(3)]
    return Call(
        "com.microsoft.MultiHeadAttention", *parts, bias, mask, attention_bias, **attributes
    )
