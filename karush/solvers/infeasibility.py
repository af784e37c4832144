"""Search for infeasibility certificates by linear programming. `duality/infeasibility.py` checks them."""

from contextlib import suppress
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lstsq

from karush.core.arrays import Array, Matrix, is_sparse, to_dense
from karush.core.deadline import Deadline
from karush.core.errors import NoSolutionError
from karush.core.interruptible import run_interruptibly
from karush.duality.columns import compute_truncated_svd
from karush.duality.families import BoxFamily, Budget, Family, FreeMargin, Margin, UnpenalizedLogistic
from karush.duality.infeasibility import build_margin_matrix, is_balancing_weights, is_separating_direction
from karush.duality.rounding import BUDGET_RESOLUTION, OBJECTIVE_ERROR
from karush.kernels.spaces import FeatureSpace
from karush.kernels.spaces.implicit import MAX_FACTORED_ROWS
from karush.solvers.time_limits import cache_per_family, run_factorization

ADVICE_SECONDS = 2.0
MAX_SVD_COST = 2e10  # the largest n·p·min(n, p) for which columns are made orthonormal


def format_limit(limit: float, *, is_upper: bool) -> str:
    """Ten digits, rounded towards the allowed side, so that the printed value is itself within the limit."""
    context = Context(prec=10, rounding=ROUND_FLOOR if is_upper else ROUND_CEILING)
    accepted = limit * (1 + OBJECTIVE_ERROR / 2 if is_upper else 1 - BUDGET_RESOLUTION / 2)
    return f"{float(context.create_decimal_from_float(float(accepted))):.10g}"


def check_classes_separable(family: Margin | BoxFamily, deadline: Deadline) -> None:
    """Raise NoSolutionError for a hard margin whose classes overlap."""
    if family.hard and (a := find_least_slack_weights(family, deadline)) is not None:
        if not family.fit_intercept:
            raise NoSolutionError(
                "No hyperplane through the origin separates the classes, so there is no hard margin: the "
                "infeasibility certificate (`witness`) holds weights a, summing to 1, with Σaᵢyᵢφ(xᵢ) = 0. "
                "Use a finite lam, an intercept, or another kernel.",
                family.data.scatter_to_all_rows(a / a.sum()),
            )
        raise NoSolutionError(
            "The classes are not separable, so there is no hard margin: the infeasibility certificate "
            "(`witness`) holds weights, summing to 1 in each class, that give the same point in both "
            "classes' convex hulls. Use a finite lam, or another kernel.",
            family.data.scatter_to_all_rows(2 * a / a.sum()),
        )


def check_budget_feasible(family: Budget, deadline: Deadline) -> None:
    """Raise NoSolutionError for a budget below the least total slack."""
    a = None if family.admits_constant else find_least_slack_weights(family, deadline)
    if a is not None and a.sum() > family.budget * (1 + BUDGET_RESOLUTION):
        raise NoSolutionError(
            f"budget = {family.budget:.15g} is too small: every classifier needs a total slack of at least "
            f"{format_limit(a.sum(), is_upper=False)}, the sum of the weights in the infeasibility "
            "certificate (`witness`), under which the classes balance. "
            "Raise the budget to that, or use Penalized, which always has a solution.",
            family.data.scatter_to_all_rows(a),
        )


def check_nu_in_range(family: FreeMargin, deadline: Deadline) -> None:
    """Raise NoSolutionError for a nu at which the ν-SVM is unbounded, or has only β = 0.

    Balancing weights a, scaled to the sum nu, are feasible multipliers with β = 0 for every nu ≤ Σa/Σw.
    """
    if not family.is_bounded:  # the lower limit is only advice here, so it gets little time
        deadline = Deadline(min(ADVICE_SECONDS, deadline.remaining))
    a = None
    if isinstance(family.space, FeatureSpace) or family.space.n <= MAX_FACTORED_ROWS:
        with suppress(TimeoutError):
            a = find_least_slack_weights(family, deadline)
    min_nu = 0.0 if a is None else float(a.sum() / family.w.sum())
    if family.is_bounded and not family.nu <= min_nu * (1 + OBJECTIVE_ERROR):
        return
    max_text = format_limit(family.max_nu, is_upper=True)
    min_text = format_limit(min_nu, is_upper=False)
    if min_nu >= family.max_nu * (1 - OBJECTIVE_ERROR):
        advice = f"Every nu up to the limit {max_text} gives β = 0, so use another kernel."
    elif min_nu:
        advice = f"Choose nu above {min_text}, up to which β = 0, and at most {max_text}."
    else:
        advice = f"Choose nu of at most {max_text}."
    if family.is_bounded:
        raise NoSolutionError(
            f"nu = {family.nu:.15g} is too small: it gives β = 0 and ρ = 0, which is no classifier. The "
            f"certificate (`witness`) holds feasible multipliers α with Σαᵢyᵢφ(xᵢ) = 0. {advice}",
            family.data.scatter_to_all_rows(family.w * 0 if a is None else a * (family.nu / a.sum())),
        )
    is_smaller = family.y == (1 if family.w @ family.y < 0 else -1)
    raise NoSolutionError(
        f"nu = {family.nu:.15g} is too large, so the problem is unbounded and its dual is infeasible: α must "
        "sum to nu/2 in each class, but the caps on α of the smaller class, which are the infeasibility "
        f"certificate (`witness`), sum to {family.max_nu / 2:.10g}. {advice}",
        family.data.scatter_to_all_rows(family.C * is_smaller),
    )


def check_minimizer_exists(family: UnpenalizedLogistic, deadline: Deadline) -> None:
    """Raise NoSolutionError if the classes are separable or quasi-separable."""
    if (theta := _find_separating_direction(family, deadline)) is not None:
        beta = theta[:-1] if family.fit_intercept else theta
        beta0 = theta[-1] - family.space.compute_offset(beta) if family.fit_intercept else 0.0
        raise NoSolutionError(
            "Unpenalised logistic regression has no minimiser here, because the classes are separable, "
            "perhaps with some rows on the boundary: the certificate (`witness`) is a direction "
            "(β₀, β₁, …) along which no margin falls and the loss falls for ever. Give a positive ridge.",
            np.r_[beta0, beta],
        )


@cache_per_family
def find_least_slack_weights(family: Family, deadline: Deadline) -> Array | None:
    """Weights 0 ≤ a ≤ w of the largest sum with Σaᵢyᵢφ(xᵢ) = 0 and yᵀa = 0; for a hard margin, a ≤ 1."""
    if deadline.expired:
        return None
    n = len(family.y)
    caps = family.w if isinstance(family, Budget | FreeMargin) else np.ones(n)
    A, _ = build_margin_matrix(family.space.get_span(), family.y, family.fit_intercept)
    bounds = np.column_stack([np.zeros(n), caps / caps.max()])
    basis, _ = _orthonormalize(A)
    # The basis tells nearly parallel columns apart, but its own rounding can spoil an exact balance.
    for B in (A,) if basis is A else (basis, A):
        result = run_simplex(-np.ones(n), deadline, A_eq=B.T, b_eq=np.zeros(B.shape[1]), bounds=bounds)
        if result and (a := _refine_weights(A, np.minimum(result.x * caps.max(), caps), caps)) is not None:
            return a
    return None


def _refine_weights(A: Matrix, a: Array, caps: Array) -> Array | None:
    """Weights near `a` that the checker accepts."""
    for attempt in range(6):
        a[a < 1e-13 * max(a.max(), 0)] = 0
        if is_balancing_weights(A, weights := np.minimum(a / max((a / caps).max(), 1), caps), caps):
            return weights
        # Remove the solver's error: first with the weights below their caps, which keeps the sum.
        movable = np.flatnonzero((a > 0) & ((a < caps * (1 - 1e-13)) | (attempt >= 2)))
        if len(movable):
            a[movable] -= solve_least_squares(to_dense(A[movable]).T, A.T @ a)
    return None


@cache_per_family
def _find_separating_direction(family: Family, deadline: Deadline) -> Array | None:
    """A (β, b) with no negative margin and some positive ones."""
    if deadline.expired:
        return None
    A, sizes = build_margin_matrix(family.space.Phi, family.y, family.fit_intercept)
    basis, T = _orthonormalize(A)
    stacked = sp.vstack([sp.csr_array(basis), -sp.csr_array(basis)])
    limits = np.repeat([1.0, 0.0], len(family.y))
    result = run_simplex(-basis.sum(axis=0), deadline, A_ub=stacked, b_ub=limits, bounds=(None, None))
    if not result:
        return None
    theta = T @ result.x
    on_boundary = A[np.flatnonzero(A @ theta < 1e-9)]
    for _ in range(3):
        if is_separating_direction(A, theta):
            return theta / sizes
        if not (on_boundary.shape[0] and theta.any()):
            break
        theta -= solve_least_squares(to_dense(on_boundary), on_boundary @ theta)
    return None


def _orthonormalize(A: Matrix) -> tuple[Matrix, Matrix]:
    """A·T with orthogonal columns and entries near 1, and T; or A and the identity if that is too costly."""
    cost = A.size * min(A.shape)
    if is_sparse(A) or cost > MAX_SVD_COST:
        return A, sp.eye_array(A.shape[1])
    U, sigma, Vt = run_factorization(compute_truncated_svd, A, flops=12 * cost)
    return U * np.sqrt(len(A)), Vt.T / sigma * np.sqrt(len(A))


def solve_least_squares(A: Array, right: Array) -> Array:
    """The least-norm solution, with relative singular values below 1e-13 taken as zero."""
    return run_factorization(lstsq, A, right, 1e-13, flops=12 * A.size * min(A.shape))[0]


def run_simplex(cost: Array, deadline: Deadline, **constraints: Any) -> Any:
    """SciPy's result for a linear programme, at a vertex; None if there is none or time runs out."""
    from scipy.optimize import linprog

    options = {"time_limit": max(min(deadline.remaining, 1e9), 1e-3)}
    options |= {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    A = constraints["A_ub" if "A_ub" in constraints else "A_eq"]
    seconds = 1e-8 * A.size * (min(A.shape) + max(A.shape) / 50)  # each iteration reads the whole matrix
    solve = partial(linprog, cost, method="highs-ds", options=options, **constraints)
    try:
        result = run_interruptibly(solve, deadline=deadline, estimated_seconds=seconds)
    except TimeoutError:
        return None
    return None if result.x is None else result
