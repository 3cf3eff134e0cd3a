"""Normalisation layers, as they run at inference."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from dxkit_onnx.standin.registry import operator


@operator("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
    training_mode: Literal[0] = 0,
) -> Tensor:
    return F.batch_norm(x, mean, variance, scale, bias, eps=epsilon)


@operator("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return torch.group_norm(x, x.shape[1], scale, bias, epsilon)


@operator("GroupNormalization", since=21)
def group_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    return torch.group_norm(x, num_groups, scale, bias, epsilon)


@operator("LayerNormalization", outputs=3)
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the mean, and the reciprocal of the standard deviation."""
    shape = x.shape[axis:]
    if scale.shape == shape and (bias is None or bias.shape == shape):
        return torch.native_layer_norm(x, shape, scale, bias, epsilon)
    y, mean, reciprocal = torch.native_layer_norm(x, shape, None, None, epsilon)
    return y * scale if bias is None else y * scale + bias, mean, reciprocal


@operator("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return F.rms_norm(x, list(x.shape[axis:]), eps=epsilon) * scale


@operator("LpNormalization")
def lp_norm(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    return F.normalize(x, p, axis, eps=torch.finfo(x.dtype).tiny)


@operator("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    squares = F.pad(x.square().movedim(1, -1), ((size - 1) // 2, size // 2))
    return x / (bias + alpha * squares.unfold(-1, size, 1).mean(-1).movedim(-1, 1)) ** beta


@operator("com.microsoft.SkipLayerNormalization", outputs=4)
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    total = x + skip if bias is None else x + skip + bias
    return *layer_norm(total, scale, shift, epsilon=epsilon), total


@operator("com.microsoft.EmbedLayerNormalization", outputs=3)
def embed_layer_norm(
    tokens: Tensor,
    segments: Tensor | None,
    token_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, each text's length, and the embeddings before they are normalised."""
    placed = position_table[: tokens.shape[1]] if positions is None else position_table[positions]
    total = F.embedding(tokens, token_table) + placed
    if segments is not None and segment_table is not None:
        total = total + F.embedding(segments, segment_table)
    lengths = (torch.zeros_like(tokens) if mask is None else mask).sum(1, dtype=torch.int32)
    return layer_norm(total, scale, shift, epsilon=epsilon)[0], lengths, total
