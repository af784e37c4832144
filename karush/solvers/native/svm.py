"""The SVM dual: a method that suits the data approaches the optimum, and the active-set method reaches it."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from karush.core.arrays import EPS, Array, find_distinct_rows, is_sparse
from karush.core.deadline import Deadline
from karush.duality.box_qp import BoxQP
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.certificate import SLACKNESS
from karush.duality.families import Family, Margin
from karush.duality.recovery import guess_bounds
from karush.kernels.caches import RepeatedRows
from karush.kernels.spaces import FeatureSpace, KernelSpace
from karush.kernels.spaces.implicit import MAX_FACTORED_ROWS
from karush.models.solution import Solution
from karush.solvers.infeasibility import check_classes_separable, solve_least_squares
from karush.solvers.native import features
from karush.solvers.native.active_set import (
    MAX_ACTIVE_SET_ROWS,
    compute_beta,
    iterate_active_set,
    solve_active_set,
)
from karush.solvers.native.dense import DenseSolver

MAX_DENSE_VARIABLES = 700  # up to here, the interpreter takes most of the time of decomposition
MAX_KERNEL_ITERATIONS = 30  # of the active-set method, before a factor of K is tried
POLISHED_NOTE = "β is from the given α, which closes the gap; its slackness was confirmed by polishing."


def solve_box_qp(qp: BoxQP, start: Array, deadline: Deadline, tolerance: float = 0.0) -> tuple[Array, Array]:
    """β and c at the optimum, from any finite c.

    With a positive `tolerance`, a coordinate method may stop at that violation, and its c is the result.
    """
    c = qp.repair_multipliers(start, np.zeros(qp.space.n))
    if np.isnan(c).any():
        sums = " and ".join(f"{total:g}" for total in qp.totals)
        raise ValueError(f"No c between lower and upper has the sum {sums}.")
    if len(c) > MAX_ACTIVE_SET_ROWS:
        with suppress(TimeoutError), np.errstate(all="ignore"):
            return features.solve_on_features(qp, c, deadline) or _solve_on_kernel(
                qp, c, deadline, tolerance, is_cold=not start.any()
            )
    return solve_active_set(qp, c, deadline), c


def convert_start(family: Family, previous: Solution) -> Candidate:
    return Candidate(alpha=previous.alpha[family.data.active_indices], lam=previous.lam)


def solve_margin(family: Margin, start: Candidate | None, deadline: Deadline) -> Candidate:
    """The optimum, from an earlier α and its lam: rows at their cap stay there, and the others scale."""
    if start is None or start.alpha is None:
        alpha = np.zeros(family.space.n)
    elif family.hard or not (capped := start.alpha >= (start.lam or np.inf) * family.w).any():
        alpha = np.minimum(start.alpha, family.C)
    else:
        alpha = np.where(capped, family.C, start.alpha * (family.lam / start.lam))
    return (_solve_hard_margin if family.hard else solve_soft_margin)(family, alpha, deadline)


def solve_soft_margin(family: Margin, alpha: Array, deadline: Deadline) -> Candidate:
    beta, c = solve_box_qp(family.qp, family.y * np.nan_to_num(alpha), deadline)
    return Candidate(beta, alpha=np.abs(c))


def _solve_hard_margin(family: Margin, alpha: Array, deadline: Deadline) -> Candidate:
    """The soft margin at a lam so large that no α reaches it, if there is one."""
    unit = 1 / (family.space.radius**2 * family.w.min())
    for lam in (1e4 * unit, 1e8 * unit, 1e12 * unit, 1e16 * unit):
        if lam * family.w.min() <= alpha.max():
            continue
        soft = Margin(family.space, family.data, lam)
        candidate = solve_soft_margin(soft, alpha, deadline)
        if np.all(candidate.alpha < soft.C) or deadline.expired:
            return candidate
        alpha = candidate.alpha
        with suppress(TimeoutError):
            check_classes_separable(family, deadline)
    return solve_from_active_set(family, alpha, deadline)


def solve_from_active_set(family: Margin, alpha: Array, deadline: Deadline) -> Candidate:
    """The active-set method alone, from an α whose zeros and caps are the initial active set."""
    c = family.y * np.clip(np.nan_to_num(alpha), 0, family.C)
    return Candidate(solve_active_set(family.qp, c, deadline), alpha=np.abs(c))


def polish_margin(family: Margin, certified: CertifiedPoint, deadline: Deadline) -> Candidate:
    point = certified.point
    return solve_from_margins(family, point.alpha, family.y * (certified.g + point.b), deadline)


def solve_from_margins(family: Margin, alpha: Array, margins: Array, deadline: Deadline) -> Candidate:
    """The active-set method, from the zeros and caps that an approximate α and its margins suggest."""
    at_zero, at_cap = guess_bounds(alpha, family.C, margins)
    return solve_from_active_set(family, np.where(at_zero, 0, np.where(at_cap, family.C, alpha)), deadline)


def certify_margin(family: Margin, candidate: Candidate, tol: float, deadline: Deadline) -> CertifiedPoint:
    """Recover the multipliers of a primal answer, and confirm a dual answer that is nearly complementary."""
    if candidate.alpha is None:
        guess = _guess_alpha(family.evaluate_primal(candidate, family.C).m, family.C)
        candidate = replace(candidate, alpha=solve_from_active_set(family, guess, deadline).alpha)
    certified = family.compute_certificate(candidate, tol)
    certificate = certified.certificate
    is_dual_answer = candidate.beta is None and candidate.xi is None and candidate.mu is None
    failed_groups = {condition.group for condition in certificate.failures} if is_dual_answer else None
    if failed_groups != {SLACKNESS} or not certificate.relative_gap <= tol or deadline.expired:
        return certified
    # Slackness stands in for the accuracy of β. Where β is near 0, errors in α that cancel fail it
    # although β is right, so compare β with the optimum's multipliers directly.
    alpha = polish_margin(family, certified, deadline).alpha
    confirmed = family.compute_certificate(Candidate(certified.point.beta, certified.point.b, alpha), tol)
    if not confirmed.certificate.optimal:
        return certified
    certificate = replace(certificate, conditions=confirmed.certificate.conditions)
    return replace(certified, certificate=certificate.add_note(POLISHED_NOTE))


def merge_duplicate_rows(family: Margin, alpha: Array) -> Candidate:
    """For a kernel: the same α, with β's coefficients summed over equal rows and refitted to the margin.

    Equal rows in both classes have large α that cancel in β, and would take the digits of f with them.
    """
    space = family.space
    first, group = find_distinct_rows(space.X)
    beta = space.rmatvec(np.bincount(group, family.y * alpha), first)
    free = np.flatnonzero((alpha > 0) & (alpha < family.C))
    if len(free):
        system = np.pad(space.gram.get_block(free, free), (0, 1), constant_values=1)
        system[-1, -1] = 0
        right = np.append(family.y[free] - space.matvec(beta, free), -beta.sum())
        with suppress(TimeoutError):
            beta[free] += solve_least_squares(system, right)[:-1]
    return Candidate(beta, alpha=alpha)


def _guess_alpha(margins: Array, C: Array) -> Array:
    """A first α for a primal answer: 0 outside the margin, C inside, and in between for rows on it.

    The rows on it are those before the widest jump in the sorted values of log|m − 1|.
    """
    distance = np.abs(margins - 1)
    levels = np.sort(np.r_[np.clip(distance, 1e-12, 1), 1e-8, 1.0])
    on_margin = distance <= levels[np.argmax(levels[1:] / levels[:-1])]
    if np.isinf(C[0]):
        return np.where(on_margin, EPS, 0.0)
    return np.where(on_margin, C / 2, np.where(margins < 1, C, 0.0))


def _solve_on_kernel(
    qp: BoxQP, c: Array, deadline: Deadline, tolerance: float, is_cold: bool
) -> tuple[Array, Array]:
    """By a coordinate method. Equal variables are merged into one, and share its value afterwards."""
    representative = _find_representatives(qp)
    if representative is None:
        return _solve_distinct(qp, c, deadline, tolerance, is_cold)
    lower, upper, c = (np.bincount(representative, values, len(c)) for values in (qp.lower, qp.upper, c))
    merged = replace(qp, lower=lower, upper=upper)
    c = _solve_distinct(merged, np.clip(c, lower, upper), deadline, tolerance, is_cold)[1]
    caps = qp.lower + qp.upper  # the bound that is not 0
    merged_caps = lower + upper
    fractions = c / np.where(merged_caps == 0, 1, merged_caps)
    c = np.where(merged_caps == caps, c, fractions[representative] * caps)
    return compute_beta(qp, c), c


def _solve_distinct(
    qp: BoxQP, c: Array, deadline: Deadline, tolerance: float, is_cold: bool
) -> tuple[Array, Array]:
    from karush.solvers.native import coordinates, working_sets  # they load numba

    space = qp.space
    # With a huge lam coordinate methods converge slowly. They get the cost of an interior-point solve.
    has_sparse_rows = isinstance(space, FeatureSpace) and is_sparse(space.Phi)
    order = min(space.n, space.Phi.shape[1]) if has_sparse_rows else space.n  # of its factorisation
    limit = order**3 / 2 + (300 * space.Phi.nnz if has_sparse_rows else 0) + 5e6
    limit = min(limit, 3e10 + 100 * (1 if has_sparse_rows else space.gram.cost) * space.n**2)
    unit = working_sets.estimate_gradient_unit(qp, c)
    budget = working_sets.CostBudget(space, deadline, limit, tolerance, unit)
    candidates = None
    if has_sparse_rows:
        theta, is_converged = coordinates.solve_by_coordinates(qp, c, budget)
        if is_converged:
            return theta[: space.Phi.shape[1]], c
    elif not _solve_dense(qp, c, deadline, unit):
        c = working_sets.estimate_start(qp, c, budget) if is_cold and c.any() else c
        candidates = working_sets.solve_by_decomposition(qp, c, budget)
    can_factor = order <= MAX_FACTORED_ROWS
    if can_factor and budget.cost >= budget.limit:
        c = _approach_on_factor(qp, c, deadline, max_order=len(c))
    elif tolerance:
        return compute_beta(qp, c), c
    elif isinstance(space, KernelSpace):
        beta, converged = iterate_active_set(qp, c, deadline, MAX_KERNEL_ITERATIONS, candidates=candidates)
        if converged:
            return beta, c
        if can_factor:  # where K has a low rank, each iteration can move only as many variables
            c = _approach_on_factor(qp, c, deadline, max_order=space.n // 4)
    return solve_active_set(qp, c, deadline), c


def _solve_dense(qp: BoxQP, c: Array, deadline: Deadline, unit: float) -> bool:
    """Move `c` in place towards the optimum of a small kernel problem, and return whether it converged."""
    if not isinstance(qp.space, KernelSpace) or len(c) > MAX_DENSE_VARIABLES or deadline.expired:
        return False
    if (solver := DenseSolver.create(qp)) is None:
        return False
    g = qp.expand(qp.space.matvec(compute_beta(qp, c))) if c.any() else np.zeros(len(c))
    return solver.solve(qp, c, g, deadline, unit=unit).is_converged


def _approach_on_factor(qp: BoxQP, c: Array, deadline: Deadline, max_order: int) -> Array:
    """The interior-point method on a factor of K; `c` if its rank or its face exceeds `max_order`."""
    with suppress(TimeoutError):
        if deadline.expired or (L := qp.space.factorize().L).shape[1] > max_order:
            return c
        kept = np.flatnonzero((qp.lower != 0) | (qp.upper != 0))  # merging fixes the others at 0
        if len(kept) < len(c):
            qp = replace(qp, rows=np.arange(len(c))) if qp.rows is None else qp
            arrays = {name: getattr(qp, name) for name in ("q", "lower", "upper", "groups", "d", "rows")}
            qp = replace(qp, **{name: values[kept] for name, values in arrays.items() if values is not None})
        near = features.approach_on_factor(qp, L, deadline)
        if near is not None and np.count_nonzero(qp.find_free(near)) <= max_order:
            c[kept] = near
    return c


def _find_representatives(qp: BoxQP) -> Array | None:
    """For each variable, the first one with an equal row, q, equality and sign; None if there are none."""
    gram = None if isinstance(qp.space, FeatureSpace) else qp.space.gram
    if not isinstance(gram, RepeatedRows) or qp.d is not None or (qp.lower * qp.upper != 0).any():
        return None
    variables = np.arange(len(qp.q))
    key = 2 * (gram.group if qp.rows is None else gram.group[qp.rows]) + (qp.upper > 0)
    first = np.full(2 * qp.space.n, len(key))
    np.minimum.at(first, key, variables)
    first = first[key]
    is_equal = (qp.q == qp.q[first]) & (True if qp.groups is None else qp.groups == qp.groups[first])
    return np.where(is_equal, first, variables) if (first != variables)[is_equal].any() else None
