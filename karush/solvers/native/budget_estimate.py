"""A solution of the soft margin whose slack is near a budget, for about the cost of one solve."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from karush.core.arrays import Array
from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate
from karush.duality.families import Budget, Margin
from karush.duality.recovery import compute_slack
from karush.solvers.native import features
from karush.solvers.native.interior import MAX_LAM
from karush.solvers.native.lam_search import LamSearch
from karush.solvers.native.svm import solve_box_qp, solve_from_active_set, solve_soft_margin

MAX_TRIALS = 12
MAX_TOLERANCE = 0.1  # on the KKT violation of an inexact solve
MIN_TOLERANCE = 1e-3
TOLERANCE_PER_STEP = 0.03  # a trial is solved the more accurately, the shorter the step in log(lam) to it
FINAL_LOG_STEP = 3e-3
MIN_SLOPE = 2e-3  # of log(slack) against log(lam), that an inexact solve resolves
MAX_STIFFNESS = 1e3  # lam·‖φ‖², above which the budget is tested for feasibility
CAP_TOLERANCE = 1e-12  # the rounding error in a cap that was rescaled at every step

type MarginSolver = Callable[[Margin, Array, Deadline], Candidate]


def estimate_solution(family: Budget, deadline: Deadline) -> Candidate:
    """An exact solution of the soft margin, with its lam and perhaps a strictly feasible point."""
    lam = 1 / (family.space.radius**2 * family.w.mean())
    qp = Margin(family.space, family.data, lam).qp
    start = Candidate(alpha=np.zeros(family.space.n), lam=lam)
    if not features.prefers_features(Margin(family.space, family.data, MAX_STIFFNESS * lam).qp):
        return solve_at(family, _search_inexactly(family, start, deadline), solve_soft_margin, deadline)
    with suppress(TimeoutError):
        _, c, factor, anchor = features.estimate_budget_solution(qp, lam * family.budget, deadline)
        if 1 / MAX_LAM < factor < MAX_LAM:
            caps = factor * lam * family.w
            alpha = np.where(np.abs(c) > (1 - CAP_TOLERANCE) * caps, caps, np.abs(c))
            point = solve_at(
                family, Candidate(alpha=alpha, lam=factor * lam), solve_from_active_set, deadline
            )
            return (
                point if anchor is None else replace(point, feasible_point=Candidate(anchor[:-1], anchor[-1]))
            )
    return solve_at(family, start, solve_soft_margin, deadline)


def solve_at(family: Budget, start: Candidate, solve: MarginSolver, deadline: Deadline) -> Candidate:
    """The solution of the soft margin at `start.lam`, from `start.alpha`."""
    return replace(solve(Margin(family.space, family.data, start.lam), start.alpha, deadline), lam=start.lam)


def solve_nearby(family: Margin, alpha: Array, deadline: Deadline) -> Candidate:
    """From an α that is nearly optimal. The active-set method is fastest if the free rows are independent."""
    free_count = np.count_nonzero((alpha > 0) & (alpha < family.C))
    is_direct = features.prefers_features(family.qp) and free_count <= family.qp.space.Phi.shape[1] + 1
    return (solve_from_active_set if is_direct else solve_soft_margin)(family, alpha, deadline)


def predict_solution(points: list[Candidate], lam: float, w: Array) -> Candidate:
    """α at `lam` from the two nearest solutions. It is exact if all three lie on one segment of the path."""
    nearest, *others = sorted(points, key=lambda point: abs(math.log(point.lam / lam)))
    capped = nearest.alpha >= nearest.lam * w
    other = next((point for point in others if point.lam != nearest.lam), None)
    if other is None:
        alpha = nearest.alpha * (lam / nearest.lam)
    else:
        alpha = nearest.alpha + (other.alpha - nearest.alpha) * (
            (lam - nearest.lam) / (other.lam - nearest.lam)
        )
        capped &= other.alpha >= other.lam * w
    return Candidate(alpha=np.where(capped, lam * w, alpha.clip(0, lam * w)), lam=lam)


def _search_inexactly(family: Budget, start: Candidate, deadline: Deadline) -> Candidate:
    """The secant method on solves that stop early. They share the space's cache of kernel values."""
    w = family.w
    floor = MAX_TOLERANCE * w.min()  # an inexact solve cannot tell a smaller slack from 0
    search = LamSearch()
    points = []
    tolerance = MAX_TOLERANCE
    for _ in range(MAX_TRIALS):
        qp = Margin(family.space, family.data, start.lam).qp
        beta, c = solve_box_qp(qp, family.y * start.alpha, deadline, tolerance)
        points.append(Candidate(beta, alpha=np.abs(c), lam=start.lam))
        slack = (w * (np.abs(c) >= start.lam * w)) @ compute_slack(family.evaluate_primal(points[-1], w).m)
        excess = math.log((slack + floor) / (family.budget + floor))
        factor = search.estimate_factor(start.lam, excess)
        log_step = abs(math.log(factor))
        # Near the least slack, or below it, the error of these solves would drive lam up without bound.
        is_flat = abs(excess) < MIN_SLOPE * log_step and len(points) > 1
        if factor > 1 and (is_flat or start.lam * family.space.radius**2 * w.mean() > MAX_STIFFNESS):
            return points[-1]
        start = predict_solution(points, start.lam * factor, w)
        if deadline.expired or not log_step > FINAL_LOG_STEP:
            break
        tolerance = min(max(TOLERANCE_PER_STEP * log_step, MIN_TOLERANCE), tolerance)
    return start
