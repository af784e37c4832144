"""The native route for every `BoxFamily`: its dual goes to the solvers of `BoxQP`."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from karush.core.arrays import EPS, Array, to_dense
from karush.core.deadline import Deadline
from karush.duality.box_qp import BoxQP
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.families import BoxFamily, FreeMargin, OriginMargin, Support, Tube
from karush.duality.recovery import guess_bounds
from karush.kernels.definitions import Linear
from karush.kernels.spaces import FeatureSpace
from karush.models.solution import Solution
from karush.solvers.infeasibility import check_classes_separable, check_nu_in_range
from karush.solvers.native.active_set import MAX_ITERATIONS, iterate_active_set, solve_active_set
from karush.solvers.native.svm import solve_box_qp

MAX_AUGMENTED_COST = 1e7  # of n²·(n + p), the cost of one factorisation


def convert_start(family: BoxFamily, previous: Solution) -> Candidate:
    """The multipliers of an earlier solution, scaled to the equalities of this problem."""
    qp = family.qp
    alpha = np.maximum(family.signs * qp.expand(previous.coefficients[family.data.active_indices]), 0)
    total = np.abs(qp.totals).sum()
    if total and alpha.any():
        return Candidate(alpha=alpha * (total / alpha.sum()))
    if previous.lam and family.lam and max(previous.lam, family.lam) < np.inf and qp.d is None:
        is_capped = alpha >= previous.lam * qp.expand(family.w)
        if is_capped.any():
            alpha = np.where(is_capped, family.C, alpha * (family.lam / previous.lam))
    return Candidate(alpha=alpha)


def solve_box(family: BoxFamily, start: Candidate | None, deadline: Deadline) -> Candidate:
    alpha = np.zeros(len(family.C)) if start is None or start.alpha is None else np.nan_to_num(start.alpha)
    if isinstance(family, FreeMargin) and not family.is_bounded:
        check_nu_in_range(family, deadline)
    if family.hard:
        return _solve_hard_margin(family, alpha, deadline)
    return _build_candidate(family, *solve_box_qp(family.qp, family.signs * alpha, deadline), deadline)


def _solve_hard_margin(family: BoxFamily, alpha: Array, deadline: Deadline) -> Candidate:
    """The soft margin at a lam so large that no α reaches it, if there is one."""
    candidate = Candidate(alpha=alpha)
    for factor in (1e4, 1e8, 1e12, 1e16):
        soft = OriginMargin(family.space, family.data, factor / (family.space.radius**2 * family.w.min()))
        candidate = solve_box(soft, candidate, deadline)
        if np.all(candidate.alpha < soft.C) or deadline.expired:
            break
        check_classes_separable(family, deadline)
    return candidate


def polish_box(family: BoxFamily, certified: CertifiedPoint, deadline: Deadline) -> Candidate:
    """The active-set method, from the zeros and caps that an approximate answer suggests."""
    qp = family.qp
    values = family.evaluate_primal(certified.point)
    alpha = np.maximum(family.signs * qp.expand(family.get_coefficients(certified.point)), 0)
    at_zero, at_cap = guess_bounds(alpha, family.C, 1 + values.surplus / certified.f_unit)
    alpha = np.nan_to_num(np.where(at_zero, 0, np.where(at_cap, family.C, alpha)))
    c = qp.repair_multipliers(family.signs * alpha, values.g)
    if np.isnan(c).any():
        return certified.point
    return _build_candidate(family, solve_active_set(qp, c, deadline), c, deadline)


def certify_box(family: BoxFamily, candidate: Candidate, tol: float, deadline: Deadline) -> CertifiedPoint:
    """A primal answer is checked with the optimum's multipliers, which suit every optimal point."""
    if candidate.alpha is None:
        is_solvable = not isinstance(family, FreeMargin) or family.is_bounded
        alpha = np.zeros(len(family.C))
        if is_solvable:
            alpha = np.abs(solve_box_qp(family.qp, alpha, deadline)[1])
        candidate = replace(candidate, alpha=alpha)
    return family.compute_certificate(candidate, tol)


def check_solution_exists(family: BoxFamily, deadline: Deadline) -> None:
    if isinstance(family, FreeMargin):
        check_nu_in_range(family, deadline)
    else:
        check_classes_separable(family, deadline)


def _build_candidate(family: BoxFamily, beta: Array, c: Array, deadline: Deadline) -> Candidate:
    if family.qp.d is not None:
        beta = _refine_as_hard_margin(family.qp, family.qp.d, beta, c, deadline)
    if isinstance(family, Tube):
        beta = _remove_rounding_slack(family, beta, c, deadline)
    if isinstance(family, Support) and family.is_balanced(c):  # β is rounding error alone
        return Candidate(np.zeros_like(beta), 0.0, c)
    return Candidate(beta, alpha=np.abs(c))


def _refine_as_hard_margin(qp: BoxQP, d: Array, beta: Array, c: Array, deadline: Deadline) -> Array:
    """Move `c` in place to the optimum for the rows [φ(x), √d·I], if K + diag(d) loses the digits of d.

    Their Gram matrix is that sum, and the active-set method factors such rows without forming it.
    """
    space = qp.space
    column_count = space.n + (len(beta) if isinstance(space, FeatureSpace) else space.n)
    if space.n**2 * column_count > MAX_AUGMENTED_COST or d.min() > np.sqrt(EPS) * space.radius**2:
        return beta
    with suppress(TimeoutError):
        factor = space.factorize()
        L = to_dense(factor.L)
        augmented = FeatureSpace(Linear(), np.hstack([L, np.diag(np.sqrt(d))]), shift_invariant=False)
        refined = c.copy()
        with np.errstate(all="ignore"):
            weights, converged = iterate_active_set(
                replace(qp, space=augmented, d=None), refined, deadline, MAX_ITERATIONS
            )
        if converged:
            c[:] = refined
            return factor.lift(weights[: L.shape[1]])
    return beta


def _remove_rounding_slack(family: Tube, beta: Array, c: Array, deadline: Deadline) -> Array:
    """Move `c` in place to the optimum for a tube that is narrower by the rounding error in f, if that helps.

    Rows on the edge of the tube otherwise keep a slack of that size, which a large lam multiplies.
    """
    qp = family.qp
    shift = 32 * qp.estimate_f_error(beta, np.abs(qp.q))
    slack_cost = shift * family.C[qp.find_free(c)].sum()
    if shift < family.epsilon and slack_cost > max(1e-9 * abs(qp.q @ c), 100 * shift * np.abs(c).sum()):
        return solve_active_set(replace(qp, q=qp.q + shift * family.signs), c, deadline)
    return beta
