"""The optimal intercepts of a box QP's primal for a given β, found without a threshold on α."""

from bisect import bisect_left

import numpy as np

from karush.core.arrays import Array
from karush.duality.box_qp import BoxQP
from karush.duality.rounding import estimate_running_sum_error


def compute_intercept_intervals(qp: BoxQP, g: Array) -> Array:
    """For each equality of `qp`, the least and the greatest intercept that minimises the primal at this g."""
    breakpoints = qp.q - qp.expand(g)
    intervals = np.zeros((len(qp.totals), 2))
    for index, total in enumerate(qp.totals):
        members = np.arange(len(breakpoints)) if qp.groups is None else np.flatnonzero(qp.groups == index)
        members = members[np.argsort(breakpoints[members])]
        if qp.d is None:
            intervals[index] = _minimize_linear(
                breakpoints[members], qp.lower[members], qp.upper[members], total
            )
        else:
            intervals[index] = _minimize_quadratic(
                breakpoints[members], qp.upper[members] > 0, 1 / qp.d[members]
            )
    return intervals


def _minimize_linear(breakpoints: Array, lower: Array, upper: Array, total: float) -> tuple[float, float]:
    """The slope in b is total − Σlower over the breakpoints below b − Σupper over those above."""
    rising = max(total, 0) + np.r_[0, np.cumsum(-lower)]
    falling = max(-total, 0) + np.r_[np.cumsum(upper[::-1])[::-1], 0]
    sum_error = estimate_running_sum_error(rising)
    ends = np.r_[-np.inf, breakpoints, np.inf]
    first = min(np.count_nonzero(rising < falling - sum_error), len(breakpoints))
    last = max(np.count_nonzero(rising <= falling + sum_error), 1)
    return ends[first], ends[last]


def _minimize_quadratic(breakpoints: Array, is_positive: Array, w: Array) -> tuple[float, float]:
    """The minimisers of Σw·(breakpoint − b)² over the positive rows above b and the negative rows below."""
    low = breakpoints[is_positive].max()
    high = breakpoints[~is_positive].min()
    if not low > high:
        return low, high

    def is_rising(b: float) -> bool:
        return bool((w * (b - breakpoints))[is_positive == (breakpoints > b)].sum() >= 0)

    split = bisect_left(range(len(w)), True, key=lambda index: is_rising(breakpoints.item(index)))
    active = is_positive == (np.arange(len(w)) >= split)
    b = w[active] @ breakpoints[active] / w[active].sum()
    return b, b


def select_intercept(low: float, high: float) -> float:
    """The middle of an interval, or its finite end."""
    return low if high == np.inf else high if low == -np.inf else (low + high) / 2
