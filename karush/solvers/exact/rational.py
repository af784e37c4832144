"""The route through exact arithmetic, for small linear and polynomial SVMs."""

from dataclasses import replace
from fractions import Fraction
from typing import TypeGuard

import numpy as np

from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.certificate import PRIMAL, Certificate, Condition
from karush.duality.conditions import MIN_F_RANGE, compute_beta_scale
from karush.duality.exact.conditions import MAX_EXACT_ROWS, ExactSpace, check_exact_conditions, to_fractions
from karush.duality.families import Family, Margin
from karush.duality.rounding import OBJECTIVE_ERROR, TINY, estimate_hidden_beta_error
from karush.kernels.definitions import Linear, Polynomial
from karush.kernels.spaces import FeatureSpace
from karush.solvers.exact.active_set import solve_exactly

MAX_FREE_ROWS = 40  # beyond this the fractions grow too long
TIMEOUT_SECONDS = 20.0
NOTE = "Solved and checked in rational arithmetic; the values shown are rounded."


def can_solve(family: Family) -> TypeGuard[Margin]:
    kernel = family.space.kernel
    is_rational = isinstance(kernel, Linear | Polynomial) and kernel.proven_psd
    return isinstance(family, Margin) and is_rational and family.space.n <= MAX_EXACT_ROWS


def is_beta_undetermined(family: Family, certified: CertifiedPoint) -> bool:
    """Whether rounding in Σαᵢyᵢxᵢ hides digits of β that the rows on the margin do not fix either."""
    space = family.space
    point = certified.point
    if not (isinstance(space, FeatureSpace) and can_solve(family)):
        return False
    # In mixed units, a digit that is nothing beside ‖β‖ can still move f.
    negligible = 1e-5 * max(float(np.ptp(certified.g)), MIN_F_RANGE) / space.radius
    if estimate_hidden_beta_error(space, point.alpha, point.lam * family.w, negligible) > negligible:
        return True
    error_bound = np.linalg.norm(space.estimate_sum_error(point.alpha))
    if error_bound <= 1e-7 * compute_beta_scale(space, space.compute_norm(point.beta), point.alpha):
        return False
    rows = space.Phi[(point.alpha > 0) & (point.mu > 0)] / space.units
    return len(rows) < 2 or np.linalg.matrix_rank(rows - rows[0]) < np.count_nonzero(space.sizes)


def solve_rationally(
    family: Margin, approximate: CertifiedPoint | None, tol: float, deadline: Deadline
) -> CertifiedPoint | None:
    """The exact optimum, rounded, with a certificate from the exact conditions."""
    space = family.space
    exact = ExactSpace(family.space.kernel, family.space.X)
    y = to_fractions(family.y)
    # Rounding lam·w could break a tie between sums of weights, which decides β at a huge lam.
    C = to_fractions(family.C) if family.hard else Fraction(family.lam) * to_fractions(family.w)
    start = (
        np.zeros(space.n)
        if approximate is None
        else np.clip(np.nan_to_num(approximate.point.alpha), 0, family.C)
    )
    free = (start > 0) & (start < family.C)
    if np.count_nonzero(free) > MAX_FREE_ROWS:
        if approximate and approximate.certificate.relative_gap < 0.1:
            return None
        start[:] = 0
    alpha = np.where(start < family.C, to_fractions(start), C)
    answer = solve_exactly(exact, y, C, alpha, Deadline(min(TIMEOUT_SECONDS, deadline.remaining)))
    if answer is None:
        return None
    c = y * answer.alpha
    f = (answer.g + answer.beta0).astype(float)
    beta = exact.compute_weights(c) if isinstance(space, FeatureSpace) else c.astype(float)
    certified = family.compute_certificate(Candidate(beta, alpha=answer.alpha.astype(float)), tol)
    error = np.abs(certified.g + certified.point.b - f) / np.maximum(np.abs(f), 1)
    conditions = check_exact_conditions(exact, y, C, answer.alpha, answer.beta0)
    conditions.append(
        replace(Condition.from_violations(PRIMAL, "the rounded f is the exact f", error), limit=tol)
    )
    value = float(answer.objective)
    # The optimal value is concave in C and 0 at C = 0, so rounding lam changes it by at most EPS of itself.
    bounds = (max(value * (1 - OBJECTIVE_ERROR) - TINY, 0.0), value * (1 + OBJECTIVE_ERROR) + TINY)
    certificate = Certificate(tuple(conditions), *bounds, tol, float(error.max()), (NOTE,))
    return replace(certified, primal=value, dual=value, certificate=certificate)
