"""From the dual variables back to the primal ones: β₀, ξ and each row's role."""

import numpy as np

from karush.core.arrays import Array
from karush.duality.rounding import estimate_running_sum_error

OUTSIDE = "outside the margin"
ON = "on the margin"
INSIDE = "inside the margin"
MISCLASSIFIED = "misclassified"
# Without classes: the roles of a row with a surplus, with none, and with slack.
ROLES_BY_TASK = {
    "regression": ("inside the tube", "on the edge of the tube", "outside the tube"),
    "outlier detection": ("inlier", "on the boundary", "outlier"),
}


def compute_slack(margins: Array) -> Array:
    """The least slack ξ that the margins allow."""
    return np.maximum(1 - margins, 0)


def compute_intercept_interval(y: Array, g: Array, C: Array) -> tuple[float, float]:
    """The values of b that minimise ΣCᵢ·hinge(yᵢ(gᵢ + b)), found without a threshold on α.

    Row i meets its margin at b = yᵢ − gᵢ, where the slope rises by Cᵢ from a start of −ΣC over the
    positive class. The slope is zero between two such points when no αᵢ is strictly between its bounds.
    """
    breakpoints = y - g
    positive = y > 0
    if np.isinf(C[0]):  # hard margin: halfway between the nearest rows of the two classes
        centre = float(breakpoints[positive].max() + breakpoints[~positive].min()) / 2
        return centre, centre
    if C.min() == C.max():
        k = np.count_nonzero(positive)
        ordered = np.partition(breakpoints, k)
        return float(ordered[:k].max()), float(ordered[k])
    order = np.argsort(breakpoints)
    # Two sums rather than one running total, in which a huge weight would absorb the others.
    rising = np.cumsum((C * ~positive)[order])[:-1]
    falling = np.cumsum((C * positive)[order][::-1])[::-1][1:]
    sum_error = estimate_running_sum_error(rising)
    first = np.count_nonzero(rising < falling - sum_error)
    last = np.count_nonzero(rising <= falling + sum_error)
    return float(breakpoints[order[first]]), float(breakpoints[order[last]])


def guess_bounds(alpha: Array, C: Array, margins: Array) -> tuple[Array, Array]:
    """Which rows of an approximate answer have α = 0, and which have α = C.

    Of a multiplier and its constraint's slack one is zero at the optimum: it is taken to be the smaller.
    """
    scale = np.minimum(C, max(alpha.max(), 0))
    at_zero = (alpha <= 0) | (alpha < scale * np.minimum(margins - 1, 0.5))
    at_cap = (alpha >= C) | (C - alpha < scale * np.minimum(1 - margins, 0.5))
    return at_zero, at_cap & ~at_zero


def classify_rows(margins: Array, on_margin: Array) -> Array:
    """The role of each row, as text."""
    names = np.array([OUTSIDE, INSIDE, MISCLASSIFIED, ON])
    return names[np.where(on_margin, 3, (margins < 1).astype(int) + (margins < 0))]
