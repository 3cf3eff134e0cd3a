"""95% confidence intervals."""

import math

from scipy.special import betaincinv

from dxkit_compare.results import Interval


def share_interval(count: int, total: int, risk: float = 0.05) -> Interval:
    """Clopper and Pearson's, which is exact."""
    low = betaincinv(count, total - count + 1, risk / 2) if count else 0
    high = betaincinv(count + 1, total - count, 1 - risk / 2) if count < total else 1
    return float(low), float(high)


def difference_interval(lost: int, won: int, total: int) -> Interval:
    """Of `(lost - won) / total`, for two models on the same inputs (Agresti and Min, 2005)."""
    total += 2
    middle = (lost - won) / total
    half = 1.96 * math.sqrt(lost + won + 1 - (lost - won) ** 2 / total) / total
    return max(middle - half, -1), min(middle + half, 1)
