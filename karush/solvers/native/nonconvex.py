"""A KKT point of a BoxQP whose Gram matrix is indefinite.

The other native methods factor faces and relax steps, which needs convexity. This is plain SMO with the
working-set selection of LIBSVM, so from the same start it usually ends at the same point.
"""

from dataclasses import replace

import numpy as np

from karush.core.arrays import Array, compute_max_magnitude
from karush.core.deadline import Deadline
from karush.duality.box_qp import BoxQP
from karush.kernels.compiled import compile_cached

MIN_CURVATURE = 1e-12  # relative to the largest |Kᵢⱼ|; along a concave pair the step then reaches a bound
OPERATIONS_PER_ITERATION = 2_000_000  # between two checks of the deadline
MAX_STEPS = 10_000_000


def find_stationary_point(qp: BoxQP, sign: int, tolerance: float, deadline: Deadline) -> tuple[Array, Array]:
    """c and the multiplier of each equality, for finite bounds and one equality or more.

    SMO runs on sign·c. Its selection of a pair is not symmetric, so the sign can lead to another KKT point.
    """
    if sign < 0:
        totals = tuple(-total for total in qp.totals)
        mirrored = replace(qp, q=-qp.q, lower=-qp.upper, upper=-qp.lower, totals=totals)
        c, intercepts = find_stationary_point(mirrored, 1, tolerance, deadline)
        return -c, -intercepts
    space = qp.space
    rows = np.arange(space.n) if qp.rows is None else qp.rows
    groups = np.zeros(len(rows), dtype=int) if qp.groups is None else qp.groups
    c = _fill_in_order(qp, groups)
    step_count = 0 if deadline.expired else OPERATIONS_PER_ITERATION // len(c) + 1
    for _ in range(MAX_STEPS // (step_count + 1) + 1):
        beta = qp.sum_by_row(c)
        g = space.matvec(beta)
        gradient = qp.q - g[rows]
        scale = np.ptp(qp.q) or compute_max_magnitude(g)
        threshold = max(tolerance * scale, 8 * space.rounding_error(beta))
        box = (c, qp.lower, qp.upper)
        curvature = MIN_CURVATURE * space.radius**2
        steps, violation = _run_smo(
            space.gram.K, rows, groups, box, gradient, threshold, curvature, step_count
        )
        if not steps or not deadline.should_continue("SMO", "violation", violation):
            break
    return c, np.array([_compute_intercept(qp, c, gradient, groups == k) for k in range(len(qp.totals))])


def _fill_in_order(qp: BoxQP, groups: Array) -> Array:
    """LIBSVM's start: the first variables of each group take its total."""
    c = np.zeros(len(groups))
    for index, total in enumerate(qp.totals):
        room = np.where(groups == index, qp.upper if total > 0 else -qp.lower, 0)
        c += np.sign(total) * np.clip(abs(total) - (np.cumsum(room) - room), 0, room)
    return c


def _compute_intercept(qp: BoxQP, c: Array, gradient: Array, members: Array) -> float:
    """The middle of the interval that the conditions allow, or its one finite end."""
    ends = np.array(
        [
            gradient[members & (c < qp.upper)].max(initial=-np.inf),
            gradient[members & (c > qp.lower)].min(initial=np.inf),
        ]
    )
    return float(ends[np.isfinite(ends)].mean())


@compile_cached
def _run_smo(
    K: Array,
    rows: Array,
    groups: Array,
    box: tuple[Array, Array, Array],
    gradient: Array,
    tolerance: float,
    min_curvature: float,
    max_steps: int,
) -> tuple[int, float]:
    """Update c and the gradient in place. Returns the number of steps and the last violation."""
    c, lower, upper = box
    diagonal = np.diag(K)[rows]
    leaders = np.zeros(groups.max() + 1, dtype=np.int64)  # the variable to increase, in each group
    largest = np.empty(len(leaders))
    violation = 0.0
    for step in range(max_steps):
        largest[:] = -np.inf
        for k in range(len(c)):
            if c[k] < upper[k] and gradient[k] >= largest[groups[k]]:
                largest[groups[k]] = gradient[k]
                leaders[groups[k]] = k
        violation = 0.0
        best_gain = 0.0
        delta = 0.0
        j = 0
        for k in range(len(c)):
            excess = largest[groups[k]] - gradient[k]
            if c[k] > lower[k] and excess > 0:
                i = leaders[groups[k]]
                curvature = max(diagonal[i] + diagonal[k] - 2 * K[rows[i], rows[k]], min_curvature)
                violation = max(violation, excess)
                if excess * excess / curvature >= best_gain:
                    best_gain = excess * excess / curvature
                    delta = excess / curvature
                    j = k
        if violation <= tolerance:
            return step, violation
        i = leaders[groups[j]]
        room_up = upper[i] - c[i]
        room_down = c[j] - lower[j]
        delta = min(delta, room_up, room_down)
        c[i] = c[i] + delta if delta < room_up else upper[i]
        c[j] = c[j] - delta if delta < room_down else lower[j]
        for k in range(len(c)):
            gradient[k] -= delta * (K[rows[i], rows[k]] - K[rows[j], rows[k]])
    return max_steps, violation
