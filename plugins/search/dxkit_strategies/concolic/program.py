"""The linear program: the smallest L∞ change that flips a neuron, with the pattern held."""

import time
from collections.abc import Iterator

import numpy as np
import torch
from scipy import optimize, sparse
from torch import Tensor

from dxkit_strategies.concolic.pieces import Piece

# How many of the most broken conditions join the program in each round.
ADDED = 200
# Slopes and breaches below this are rounding.
TINY = 1e-6


def solutions(
    piece: Piece, low: Tensor, high: Tensor, margin: float, seconds: float
) -> Iterator[Tensor]:
    """Changes from `low` to `high` that take the target above `margin`, each holding more.

    Most of the pattern holds by itself, so conditions join only once they are broken. Each change
    is the smallest for those so far, and so no larger than the whole program's. It ends when all
    hold, when they cannot, or when the time is up.
    """
    deadline, count = time.monotonic() + seconds, len(low)
    values = piece.values.clone()
    values[0] -= margin
    lengths = piece.slopes.norm(dim=0).clamp_min(TINY)
    # The unknowns are each value's change, and then the size of the largest.
    unit, ones = sparse.identity(count), np.ones((count, 1))
    within_size = sparse.bmat([[unit, -ones], [-unit, -ones]])
    bounds = [*zip(low.tolist(), high.tolist(), strict=True), (0, None)]
    joined = torch.tensor([0])
    while (left := deadline - time.monotonic()) > 0:
        rows = (piece.slopes[:, joined] / lengths[joined]).T
        rows = np.pad(rows.masked_fill(rows.abs() < TINY, 0).double().numpy(), ((0, 0), (0, 1)))
        result = optimize.linprog(
            np.eye(1, count + 1, count)[0],
            A_ub=sparse.vstack([sparse.csr_matrix(-rows), within_size]),
            b_ub=np.concatenate([(values[joined] / lengths[joined]).numpy(), np.zeros(2 * count)]),
            bounds=bounds,
            options={"time_limit": left},
        )
        if not result.success:
            return
        yield (change := torch.from_numpy(result.x[:-1]).float())
        room = ((values + change @ piece.slopes) / lengths).index_fill(0, joined, 0)
        worst = room.topk(min(ADDED, len(room)), largest=False)
        if not len(broken := worst.indices[worst.values < -100 * TINY]):
            return
        joined = torch.cat([joined, broken])
