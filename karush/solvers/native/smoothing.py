"""A piecewise linear loss, such as the hinge, on more rows than columns.

Newton's method on a smoothed loss finds the variables whose residuals are near zero, and an
interior-point method solves for those alone, with the others held at their bounds.
"""

import numpy as np

from karush.core.arrays import Array
from karush.core.deadline import Deadline
from karush.solvers.native.finite_newton import NewtonIteration
from karush.solvers.native.interior import MAX_LAM, solve_by_interior_point
from karush.solvers.native.lam_search import LamSearch
from karush.solvers.native.linear_problem import Iterate, LinearProblem

MAX_WIDTH = 2.0  # in units of a typical f, as are the next three
STALL_WIDTH = 0.05
MIN_WIDTH = 1e-6
ZERO_WIDTH = 1e-50  # at which β is below the rounding error of Φᵀc, even in a column of small units
WIDTH_REDUCTION = 4.0
MAX_NEWTON_STEPS = 20
STEP_TOLERANCE = 0.1  # of the width: a Newton step that moves the residuals less is the last
DECREMENT_TOLERANCE = 0.1  # of Σ|c|: unless it gained more than this, as it can with few rows in the corner
CG_TOLERANCE = 0.1
ROWS_PER_COLUMN = 5  # rows for the interior-point method
MIN_ROWS = 300
MAX_VIOLATOR_FRACTION = 0.1  # of the free variables: so many are left to the active-set method
MAX_LAM_TRIALS = 6  # at one width
LOSS_TOLERANCE = 0.25  # of the smoothing's effect on the loss


def solve_by_smoothing(problem: LinearProblem, deadline: Deadline, start: Array | None = None) -> Iterate:
    """A point near the optimum, with a guess of which variables are at their bounds. `start` is a θ."""
    unit = _estimate_unit(problem)
    if start is not None:
        return _solve_from_width(problem, start, unit * MAX_WIDTH / WIDTH_REDUCTION, unit, deadline)
    theta, width, lam = _choose_start(problem, unit, deadline)
    return _solve_from_width(problem.scale_lam(lam / problem.lam), theta, width, unit, deadline)


def find_balanced_point(problem: LinearProblem, tolerances: Array, deadline: Deadline) -> Array | None:
    """For q = 0: a feasible c with Φᵀc = 0, which makes β = 0 optimal; None if none is found.

    All residuals are then zero, so no width separates the variables. This is the limit of width 0.
    `tolerances` are for each entry of the stationarity condition.
    """
    curvature = problem.ranges / (ZERO_WIDTH * _estimate_unit(problem))
    centres = (problem.lower + problem.upper) / 2
    newton = NewtonIteration(problem, np.zeros(len(problem.fixed)), centres, curvature)
    for _ in range(2 * MAX_NEWTON_STEPS):
        newton.take_step(CG_TOLERANCE)
        loss = problem.compute_loss(newton.theta, (newton.u - centres) / curvature)
        if loss < 0 or not deadline.should_continue("Newton", "loss", loss):  # then θ = 0 is not optimal
            return None
        if np.all(np.abs(problem.compute_descent(newton.c, 0 * newton.theta)) <= tolerances):
            return newton.c
    return None


def _estimate_unit(problem: LinearProblem) -> float:
    """The magnitude of a typical f: that of q, or of the f that nonzero totals force."""
    spread = np.ptp(problem.q)
    totals = -problem.fixed[problem.column_count :]
    if totals.any():
        fractions = (totals - problem.sum_groups(problem.lower)) / problem.sum_groups(problem.ranges)
        theta = problem.multiply_transposed(problem.lower + problem.ranges * problem.expand_groups(fractions))
        theta[problem.column_count :] = 0
        spread = max(spread, 2 * problem.multiply(theta).std())
    return float(spread / 2 if len(totals) else np.abs(problem.q).max()) or 1.0


def _choose_start(problem: LinearProblem, unit: float, deadline: Deadline) -> tuple[Array, float, float]:
    """θ, the width and the lam to start at. Of very many rows, a sample tells enough for a wide corner."""
    if (sample := problem.draw_sample()) is None:
        theta = np.zeros(len(problem.fixed))
        theta[problem.column_count :] = (problem.q.max() + problem.q.min()) / 2
        return theta, unit * MAX_WIDTH, problem.lam
    theta, width, lam = _choose_start(sample, unit, deadline)
    sample = sample.scale_lam(lam / sample.lam)
    sample, theta, _ = _run_stage(sample, theta, sample.q - sample.multiply(theta), width, unit, deadline)
    return theta, width / WIDTH_REDUCTION, sample.lam


def _solve_from_width(
    problem: LinearProblem, theta: Array, width: float, unit: float, deadline: Deadline
) -> Iterate:
    """Narrow the corner until few enough variables are near it, and solve for those."""
    n = len(problem.q)
    target_count = ROWS_PER_COLUMN * problem.column_count + MIN_ROWS
    if n <= 1.5 * target_count:
        return solve_by_interior_point(problem, theta, width, unit, deadline)
    residual = problem.q - problem.multiply(theta)
    zone_count = n
    while True:
        problem, theta, residual = _run_stage(problem, theta, residual, width, unit, deadline)
        distance = np.abs(residual)
        near = distance < width
        previous_count = zone_count
        zone_count = int(np.count_nonzero(near))
        # In a degenerate problem many residuals are zero, and the zone stops shrinking.
        is_slow = zone_count > previous_count / 2 and zone_count < n and width < STALL_WIDTH * unit
        has_stalled = (is_slow and width < STALL_WIDTH * distance[~near].mean()) or width < MIN_WIDTH * unit
        if zone_count <= target_count or has_stalled or deadline.expired:
            near = distance <= max(width, np.partition(distance, target_count)[target_count])
            return _solve_near_corner(problem, near, theta, residual, width, unit, deadline, is_last=True)
        if problem.is_tall and zone_count < n / WIDTH_REDUCTION:  # θ will move too little to affect the rest
            return _solve_near_corner(problem, near, theta, residual, width, unit, deadline, is_last=False)
        width /= WIDTH_REDUCTION


def _solve_near_corner(
    whole: LinearProblem,
    near: Array,
    theta: Array,
    residual: Array,
    width: float,
    unit: float,
    deadline: Deadline,
    is_last: bool,
) -> Iterate:
    """Solve for the `near` variables, and add more for as long as others are at the wrong bound."""
    is_upper = residual > 0
    if is_last:  # an equality needs variables of both signs
        for side in (np.flatnonzero(whole.upper > 0), np.flatnonzero(whole.lower < 0)):
            if (count := min(int(near.sum()) // 4, len(side) - 1)) >= 0:
                near[side[np.argpartition(np.abs(residual[side]), count)[: count + 1]]] = True
    while True:
        indices = np.flatnonzero(near)
        bounds = np.where(is_upper, whole.upper, whole.lower)
        bounds[indices] = 0
        problem = whole.select_variables(indices, bounds)
        is_whole = len(indices) == len(near)
        if is_whole or problem.is_strictly_feasible:
            if is_last or is_whole:
                point = solve_by_interior_point(problem, theta, width, unit, deadline)
            else:
                point = _solve_from_width(problem, theta, width / WIDTH_REDUCTION, unit, deadline)
            violators = (whole.q > whole.multiply(point.theta)) != is_upper
            violators[indices] = False
            violator_count = np.count_nonzero(violators)
            # The active-set method corrects a few violators, unless its system is singular or lam is unknown.
            free_count = np.count_nonzero((point.c > problem.lower) & (point.c < problem.upper))
            max_violators = max(int(MAX_VIOLATOR_FRACTION * free_count), 1) if free_count <= len(theta) else 0
            is_done = violator_count <= (max_violators if whole.budget is None else 0)
            if is_done or not point.lam <= MAX_LAM or deadline.expired:
                bounds *= point.lam / whole.lam
                bounds[indices] = point.c
                return point._replace(c=bounds)
            whole = whole.scale_lam(point.lam / whole.lam)
            # Very many violators mean that too few variables were free, and not that those should be.
            if violator_count < len(indices):
                near |= violators
        distance = np.where(near, np.inf, np.abs(residual))
        count = min(len(indices) // 2, len(near) - len(indices) - 1)
        near |= ~(distance > np.partition(distance, count)[count])


def _run_stage(
    problem: LinearProblem, theta: Array, residual: Array, width: float, unit: float, deadline: Deadline
) -> tuple[LinearProblem, Array, Array]:
    """The problem, θ and the residuals at one width. With a budget, lam moves until the loss is near it."""
    search = LamSearch()
    for remaining in reversed(range(MAX_LAM_TRIALS)):
        theta, residual, c = _minimize_smoothed(problem, theta, residual, width, unit, deadline)
        if problem.budget is None or not remaining or deadline.expired:
            break
        excess = problem.compute_loss(theta, residual) - problem.budget
        smoothed_excess = (c @ residual - problem.fixed @ theta) / problem.lam - problem.budget
        if not abs(excess) > LOSS_TOLERANCE * (excess - smoothed_excess):
            break
        problem = problem.scale_lam(search.estimate_factor(problem.lam, excess))
    return problem, theta, residual


def _minimize_smoothed(
    problem: LinearProblem, theta: Array, residual: Array, width: float, unit: float, deadline: Deadline
) -> tuple[Array, Array, Array]:
    """θ, the residuals and c for a loss whose corner is a parabola over |ρ| ≤ width / 2."""
    curvature = problem.ranges / width
    centres = (problem.lower + problem.upper) / 2
    newton = NewtonIteration(problem, theta, centres + curvature * residual, curvature)
    for _ in range(MAX_NEWTON_STEPS):
        curved = newton.curved
        du, decrement = newton.take_step(CG_TOLERANCE)
        moved = du[curved] / problem.ranges[curved]
        has_progress = moved @ moved > STEP_TOLERANCE**2 * len(moved) or (
            decrement > DECREMENT_TOLERANCE * unit * np.abs(newton.c).sum()
        )
        if not (has_progress and deadline.should_continue("Newton", "width", width)):
            break
    return newton.theta, (newton.u - centres) / curvature, newton.c
