"""The choice among the methods on explicit features, and their entry points."""

from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace

import numpy as np

from karush.core.arrays import EPS, Array, Matrix, is_sparse
from karush.core.deadline import Deadline
from karush.duality.box_qp import BoxQP
from karush.kernels.spaces import FeatureSpace
from karush.solvers.native.active_set import solve_active_set
from karush.solvers.native.finite_newton import SMOOTH_TOLERANCE, solve_by_finite_newton
from karush.solvers.native.linear_problem import Iterate, LinearProblem
from karush.solvers.native.smoothing import find_balanced_point, solve_by_smoothing

MAX_SMO_ROWS = 200
MAX_DENSE_COLUMNS = 3000  # for which the normal equations are formed
MAX_SPARSE_COLUMNS = 600
MAX_SMOOTH_GAP = 1e-9  # a looser `tol` does not make β less accurate than at this relative gap
NEWTON_GAP_FRACTION = 1e-5  # of that gap: Newton's last digits cost little
MIN_FACTOR_COST = 2000  # p³ per nonzero entry, at which a Cholesky factor costs some twenty passes
START_PASSES = 4  # otherwise a few passes replace Newton's first steps, in which most rows take part
MAX_COORDINATE_PASSES = 100  # over the features, before Newton's method takes over a smooth problem

target_gap = ContextVar("target_gap", default=0.0)  # the `tol` of the certificate to come, if it is known


def solve_on_features(qp: BoxQP, c: Array, deadline: Deadline) -> tuple[Array, Array] | None:
    """β and c at the optimum, from a feasible `c`; None if a coordinate method suits the problem better."""
    if _is_smooth(qp):
        return _solve_smooth(qp, c, deadline)
    if not prefers_features(qp):
        return None
    space = qp.space
    if qp.totals and not qp.q.any():
        tolerances = EPS * np.abs(qp.totals).sum() * np.concatenate([space.sizes, np.ones(len(qp.totals))])
        balanced = find_balanced_point(LinearProblem.from_box_qp(qp, space.Phi), tolerances, deadline)
        if balanced is not None:
            return np.zeros(space.Phi.shape[1]), balanced
    c = _approach_optimum(qp, c, deadline)
    return solve_active_set(qp, c, deadline), c


def prefers_features(qp: BoxQP) -> bool:
    """Coordinate methods take steps in proportion to lam·‖x‖², and interior-point methods do not."""
    space = qp.space
    if not isinstance(space, FeatureSpace) or not _has_finite_box(qp):
        return False
    n, p = space.Phi.shape
    if p > min(MAX_SPARSE_COLUMNS if is_sparse(space.Phi) else MAX_DENSE_COLUMNS, 2 * n):
        return False
    if n > MAX_SMO_ROWS and p <= n / 2:
        return True
    stiffness = (qp.upper - qp.lower).max() * space.diagonal.mean() / (np.abs(qp.q).max() or np.inf)
    return bool(not space.even_units or not stiffness or stiffness > (100 if p <= n / 2 else 1e6))


def _approach_optimum(qp: BoxQP, c: Array, deadline: Deadline) -> Array:
    """A c in the box that is near the optimum, from a feasible `c`."""
    problem = LinearProblem.from_box_qp(qp, qp.space.Phi)
    if (theta := problem.estimate_theta(c)) is not None:
        gradient = (qp.q - problem.multiply(theta)) / (np.abs(qp.q).max() or np.abs(theta[-1]))
        if np.count_nonzero((gradient > 1e-6) & (c < qp.upper) | (gradient < -1e-6) & (c > qp.lower)) <= 2:
            return c
    return _clip_to_box(qp, solve_by_smoothing(problem, deadline, theta).c)


def approach_on_factor(qp: BoxQP, L: Matrix, deadline: Deadline) -> Array | None:
    """A c near the optimum, from the rows L of K = LLᵀ; None if these methods do not take the problem."""
    problem = LinearProblem.from_box_qp(qp, L)
    if qp.d is not None and qp.d.all():
        return _clip_to_box(qp, solve_by_finite_newton(problem, deadline)[0].c)
    return _clip_to_box(qp, solve_by_smoothing(problem, deadline).c) if _has_finite_box(qp) else None


def estimate_budget_solution(qp: BoxQP, budget: float, deadline: Deadline) -> Iterate:
    """A point near the optimum for the factor `lam` on the box at which the loss of `qp` equals `budget`."""
    return solve_by_smoothing(replace(LinearProblem.from_box_qp(qp, qp.space.Phi), budget=budget), deadline)


def _is_smooth(qp: BoxQP) -> bool:
    """Whether `_solve_smooth` suits the problem: d > 0 makes the primal differentiable."""
    if not isinstance(qp.space, FeatureSpace) or qp.d is None or not qp.d.all():
        return False
    return is_sparse(qp.space.Phi) or qp.space.Phi.shape[1] <= qp.space.n


def _solve_smooth(qp: BoxQP, c: Array, deadline: Deadline) -> tuple[Array, Array]:
    """β and c at the optimum, from a feasible `c`."""
    Phi = qp.space.Phi
    p = Phi.shape[1]
    problem = LinearProblem.from_box_qp(qp, Phi)
    is_wide = p > MAX_SPARSE_COLUMNS and p**3 > MIN_FACTOR_COST * Phi.size
    gap = min(target_gap.get() / 2, MAX_SMOOTH_GAP)
    theta: Array | None
    if is_sparse(Phi) and (is_wide or not problem.is_tall):
        from karush.solvers.native.coordinates import solve_by_coordinates  # these load numba
        from karush.solvers.native.working_sets import CostBudget

        unit = np.abs(qp.q).max() or 1.0
        limit = (MAX_COORDINATE_PASSES if is_wide else START_PASSES) * (3 * Phi.nnz + 20 * len(c))
        # A violation v adds v²/2d to the gap, and a free variable about unit²/2(‖φ‖² + d) to the objective.
        tolerance = unit * np.sqrt(gap / (1 + qp.space.diagonal.mean() / np.asarray(qp.d).min()))
        budget = CostBudget(qp.space, deadline, limit, tolerance, unit=unit)
        theta, is_converged = solve_by_coordinates(qp, c, budget)
        if is_converged or deadline.expired:
            return theta[:p], c
    else:
        theta = problem.estimate_theta(c)
    with suppress(TimeoutError):
        tolerance = max(np.sqrt(NEWTON_GAP_FRACTION * gap), SMOOTH_TOLERANCE)
        point, is_converged = solve_by_finite_newton(problem, deadline, theta, tolerance)
        c = _clip_to_box(qp, point.c)
        if is_converged or deadline.expired:
            return point.theta[:p], c
    return solve_active_set(qp, c, deadline), c


def _has_finite_box(qp: BoxQP) -> bool:
    """Whether the loss is piecewise linear, with one corner for each variable."""
    ranges = qp.upper - qp.lower
    return qp.d is None and bool(0 < ranges.min() <= ranges.max() < np.inf)


def _clip_to_box(qp: BoxQP, c: Array) -> Array:
    return np.clip(c if np.isfinite(c.sum()) else 0.0, qp.lower, qp.upper)
