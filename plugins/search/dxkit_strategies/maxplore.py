"""MaXplore (Lee): push elements of feature maps past their training maximum.

Its step alpha is a share of the full range, as in the paper; the strategy counts 8-bit levels.
"""

from typing import Any

from dxkit_strategies.presets import alone

LEVELS = 255


def one(alpha: float = 0.05, e: int = 10, layers: str = "maps") -> dict[str, Any]:
    """Ascend one element that has not yet passed its maximum, for e steps of alpha. Needs --train.

    layers: `maps` is every feature map after an activation; or give names.
    """
    return _single_model(alpha, e, _snac(layers, "aim=random"))


def topk(alpha: float = 0.05, e: int = 10, k: int = 6, layers: str = "maps") -> dict[str, Any]:
    """Ascend the k largest elements of a layer, for e steps of alpha. Needs --train.

    layers: one of these is drawn for each seed; `maps` is every feature map after an activation.
    """
    return _single_model(alpha, e, _snac(layers, f"aim=largest,k={k}"))


def multi_topk(
    alpha: float = 0.15,
    e: int = 25,
    k: int = 6,
    lambda1: float = 1.5,
    lambda2: float = 1.0,
    layers: str = "maps",
) -> dict[str, Any]:
    """DeepXplore, with the k largest elements of a layer as its coverage term. Needs --train."""
    objectives = [f"deepxplore:lambda1={lambda1}", f"coverage:weight={lambda2}"]
    return _ascent(alpha, e, _snac(layers, f"aim=largest,k={k}")) | {"objectives": objectives}


def _snac(layers: str, aim: str) -> str:
    return f"snac:layers={layers},neurons=elements,{aim}"


def _ascent(alpha: float, steps: int, criterion: str) -> dict[str, Any]:
    return {
        "strategy": f"gradient:step={alpha * LEVELS:g}",
        "steps": steps,
        "criteria": [criterion],
    }


def _single_model(alpha: float, steps: int, criterion: str) -> dict[str, Any]:
    return _ascent(alpha, steps, criterion) | alone()
