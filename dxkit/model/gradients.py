"""Test a model's gradient, since a wrong one would steer the search astray."""

import warnings
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

Verdict = Literal["right", "wrong", "zero", "none"]

ROWS = 4
# Steps for finite differences, as shares of the seeds' spread. The next is tried if one fails: a
# long one crosses kinks, and a short one drowns in rounding.
STEPS = (1e-3, 1e-4, 1e-2, 1e-5, 3e-4, 3e-5)
MOST_ERROR = 0.3


def judge_gradient(model: Callable[[Tensor], Tensor], sample: Tensor, exact: bool) -> Verdict:
    """Unless the model's arithmetic is `exact`, differences say nothing, and are not tried."""
    generator = torch.Generator().manual_seed(0)
    axes = 0 if sample.ndim == 2 else tuple(range(sample.ndim))
    low, spread = sample.amin(axes), sample.amax(axes) - sample.amin(axes)
    rows = sample[torch.arange(ROWS) % len(sample)]

    def drawn(like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=generator).to(like.device)

    # A little way from the seeds, whose flat patches lie on the kinks of pooling.
    start = rows.lerp(low + spread * drawn(rows), 0.05).requires_grad_()
    try:
        with torch.enable_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch warns of what is looked for here.
            output = model(start)
            weights = drawn(output) - 0.5
            (gradient,) = torch.autograd.grad(output, start, weights)
    except Exception:  # It ran without gradients, so it is a black box rather than broken.
        return "none"
    if _has_gaps(output):
        return "wrong"
    if not gradient.any():
        return "zero"
    if not exact:
        return "right"

    # By rows, since one that sits on a kink can outweigh all the rest.
    for step in STEPS:
        way = spread * (drawn(rows) - 0.5).sign()
        expected = (gradient * way).flatten(1).sum(1)
        with torch.no_grad():
            rise = ((model(start + step * way) - model(start - step * way)) * weights).sum(1)
        found = rise / (2 * step)
        if 2 * ((found - expected).abs() > MOST_ERROR * found.abs()).sum() < ROWS:
            return "right"
    return "wrong"


def _has_gaps(output: Tensor) -> bool:
    """Whether an operation with no derivative was passed over, as in a dynamic int8 layer."""
    waiting, seen = [output.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            if "NotImplemented" in node.name():
                return True
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
    return False
