"""Texts as a tensor. Each character is its code point plus 1, and 0 fills the rest of the row."""

import sys
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_SURROGATES, _REPLACEMENT = (0xD800, 0xDFFF), 0xFFFD


def codes_of(texts: Sequence[str], width: int) -> Tensor:
    """float32 holds every code point exactly."""
    rows = np.zeros((len(texts), width), np.float32)
    for row, text in zip(rows, texts, strict=True):
        row[: len(text)] = np.frombuffer(text.encode("utf-32-le"), "<u4") + 1
    return torch.from_numpy(rows)


def texts_of(inputs: Tensor) -> list[str]:
    """The strings that a batch of the domain `text` stands for, or the nearest that there are."""
    return [text_of(row) for row in inputs.detach().cpu()]


def text_of(row: Tensor) -> str:
    codes = row.detach().cpu().numpy()
    ended = ~(codes >= 0.5)
    points = np.rint(codes[: ended.argmax() if ended.any() else None]).clip(1, sys.maxunicode + 1)
    points -= 1
    points[(points >= _SURROGATES[0]) & (points <= _SURROGATES[1])] = _REPLACEMENT
    return points.astype("<u4").tobytes().decode("utf-32-le")
