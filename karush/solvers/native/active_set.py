"""The active-set method for a BoxQP. It runs on floats or on fractions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from karush.core.arrays import EPS, Array
from karush.core.deadline import Deadline
from karush.duality.box_qp import BoxQP
from karush.kernels.spaces import FeatureSpace, KernelSpace
from karush.solvers.native.faces import (
    CholeskyFace,
    Face,
    build_face,
    compute_spread,
    is_gram_accurate,
)

MAX_ACTIVE_SET_ROWS = 12  # up to here, this method alone is fastest
MAX_ITERATIONS = 200
MAX_GRAM_ITERATIONS = 8  # on inner products, before the features themselves are factored
MIN_GREEDY_ORDER = 400  # of a face whose steps cost too much to fix one variable at a time
MAX_GREEDY_ITERATIONS = 6  # later ones never lower the objective, so the method cannot cycle
MIN_UNPRICED_VARIABLES = 700  # skipping the gradient of fewer saves no time
MIN_EXTENDED_ORDER = 200  # a smaller factor is computed anew just as fast
MAX_REFINEMENTS = 6  # full steps on one face; the later ones only remove rounding error
NEAR_BOUND_ULPS = 1e7  # such a variable is fixed tentatively, and freed again if its gradient violates


def get_violating_gradients(c: Array, lower: Array, upper: Array, gradient: Array) -> tuple[Array, Array]:
    """The gradient where c can increase (else −∞), and where it can decrease (else +∞).

    c is optimal when the maximum of the first is at most the minimum of the second; b lies between them.
    """
    return np.where(c < upper, gradient, -np.inf), np.where(c > lower, gradient, np.inf)


def get_members(qp: BoxQP) -> Array:
    """For each equality, the mask of its variables."""
    if qp.groups is None:
        return np.ones((len(qp.totals), len(qp.q)), dtype=bool)
    return qp.groups == np.arange(len(qp.totals))[:, None]


def compute_imbalance(qp: BoxQP, c: Array, eps: Any, index: int = 0) -> Any:
    """total − Σc for one equality, or 0 if that is rounding error."""
    values = c if qp.groups is None else c[qp.groups == index]
    imbalance = qp.totals[index] - values.sum()
    return imbalance if abs(imbalance) > eps * np.abs(values).sum() else 0 * imbalance


def _compute_imbalances(qp: BoxQP, c: Array, eps: Any) -> list[Any]:
    return [compute_imbalance(qp, c, eps, index) for index in range(len(qp.totals))]


def compute_beta(qp: BoxQP, c: Array) -> Array:
    """β = Σcᵢφ(xᵢ), over all variables."""
    return qp.space.rmatvec(c if qp.rows is None else np.bincount(qp.rows, c, qp.space.n))


def compute_gradient(qp: BoxQP, c: Array, beta: Array, variables: Array | None = None) -> Array:
    """q − g − d∘c, at the given variables or all."""
    if variables is None:
        g = qp.space.matvec(beta)
        return qp.q - (g if qp.rows is None else g[qp.rows]) - (0 if qp.d is None else qp.d * c)
    g = qp.space.matvec(beta, _get_rows(qp, variables))
    return qp.q[variables] - g - (0 if qp.d is None else qp.d[variables] * c[variables])


def _get_rows(qp: BoxQP, variables: Array) -> Array:
    return variables if qp.rows is None else qp.rows[variables]


def solve_active_set(qp: BoxQP, c: Array, deadline: Deadline) -> Array:
    """Move `c` in place to the optimum, and return its β."""
    space = qp.space
    with np.errstate(all="ignore"):
        if isinstance(space, FeatureSpace) and is_gram_accurate(space, c, int(qp.find_free(c).sum())):
            beta, converged = iterate_active_set(qp, c, deadline, MAX_GRAM_ITERATIONS, CholeskyFace)
            if converged:
                return beta
        return iterate_active_set(qp, c, deadline, MAX_ITERATIONS)[0]


def iterate_active_set(
    qp: BoxQP,
    c: Array,
    deadline: Deadline,
    max_iterations: int,
    face_factory: Callable[..., Face] = build_face,
    eps: Any = EPS,
    candidates: Array | None = None,
) -> tuple[Array, bool]:
    """Move `c` in place towards the optimum. Returns β, and whether the method converged.

    While a variable of the mask `candidates` violates, the gradient of the others is not computed.
    """
    members = get_members(qp)
    free = qp.find_free(c)
    face = None
    face_variables = np.arange(0)
    has_snapped = False
    stalled_count = 0
    beta = compute_beta(qp, c)
    summed_c = c.copy()
    known_gradient = None  # at β, for every variable that can be free
    if candidates is None and isinstance(qp.space, KernelSpace) and not deadline.expired:
        known_gradient = compute_gradient(qp, c, beta)  # which the space keeps for the test of optimality
    elif candidates is not None and len(c) < 2 * np.count_nonzero(candidates) + MIN_UNPRICED_VARIABLES:
        candidates = None
    for iteration in range(0 if deadline.expired else max_iterations):
        # β follows the steps while they are small. Summed anew, its rounding would perturb other rows.
        if 10 * np.abs(c - summed_c).sum() > np.abs(c).sum():
            beta = compute_beta(qp, c)
            summed_c = c.copy()
            known_gradient = None
        variables = np.flatnonzero(free)
        if known_gradient is not None:
            gradient = known_gradient[variables]
        else:
            gradient = compute_gradient(qp, c, beta, variables) if len(variables) else variables
        extent = _estimate_gradient_spread(qp, beta, variables, eps)
        has_moved = False
        if len(variables) and (
            compute_spread(gradient, free[variables], members[:, variables]) > extent
            or any(_compute_imbalances(qp, c, eps))
        ):
            is_large = isinstance(qp.space, KernelSpace) and len(variables) >= MIN_GREEDY_ORDER
            is_greedy = is_large and iteration < MAX_GREEDY_ITERATIONS
            try:
                face, face_variables = _build_next_face(
                    qp, c, variables, gradient, face_factory, face, face_variables
                )
                variables = face_variables
                beta, is_bounded = _minimize_on_face(qp, c, variables, face, beta, deadline, is_greedy)
            except TimeoutError:
                return compute_beta(qp, c), False
            if not is_bounded or deadline.expired:
                break
            free[variables] = face.free
            extent = _estimate_gradient_spread(qp, beta, variables, eps)
            has_moved = True
        for priced in (candidates, None) if has_moved and candidates is not None else (None,):
            gradient = _price_variables(qp, c, beta, None if priced is None else priced | free)
            violators, violation = _find_violators(qp, c, free, members, gradient, extent / 2, eps)
            if len(violators):
                break
        known_gradient = gradient if len(violators) else None
        if len(violators):
            free[violators[: max(4, np.count_nonzero(free) // 2) if eps else 2 - free.any()]] = True
        elif not has_snapped and _snap_to_bounds(qp, c, free, eps):
            has_snapped = True
            beta = compute_beta(qp, c)
        elif compute_spread(gradient, free, members) <= 2 * extent:
            return beta, True
        elif (stalled_count := stalled_count + 1) > 2:
            break
        if not deadline.should_continue("active set", "violation", float(min(violation, 1e300))):
            break
    return beta, False


def _build_next_face(
    qp: BoxQP,
    c: Array,
    variables: Array,
    gradient: Array,
    face_factory: Callable[..., Face],
    previous: Face | None,
    previous_variables: Array,
) -> tuple[Face, Array]:
    """The face on which `variables` are free, and all its variables.

    If those differ little from a large previous face, its factor is extended, and the surplus is fixed.
    """
    surplus = np.arange(0)
    is_large = isinstance(qp.space, KernelSpace) and len(previous_variables) >= MIN_EXTENDED_ORDER
    if is_large and isinstance(previous, CholeskyFace):
        added = np.setdiff1d(variables, previous_variables, assume_unique=True)
        dropped = np.flatnonzero(~np.isin(previous_variables, variables))
        if 16 * (len(added) + len(dropped)) < len(variables):
            full_gradient = np.zeros(len(c))
            full_gradient[variables] = gradient
            variables = np.append(previous_variables, added)
            gradient = full_gradient[variables]
            surplus = dropped
            face_factory = partial(CholeskyFace, previous=previous)
    d = None if qp.d is None else qp.d[variables]
    members = get_members(qp)[:, variables]
    face = face_factory(
        qp.space, _get_rows(qp, variables), qp.q[variables], c[variables], gradient, members, d
    )
    if len(surplus):
        face.fix_variables(surplus)
    return face, variables


def _price_variables(qp: BoxQP, c: Array, beta: Array, mask: Array | None) -> Array:
    """The gradient. Outside `mask` every variable is at a bound, and gets a value that does not violate."""
    if mask is None:
        return compute_gradient(qp, c, beta)
    gradient = np.where(c < qp.upper, -np.inf, np.inf)
    gradient[mask] = compute_gradient(qp, c, beta, np.flatnonzero(mask))
    return gradient


def _estimate_gradient_spread(qp: BoxQP, beta: Array, variables: Array, eps: Any) -> Any:
    """How far apart rounding alone can put two entries of the gradient."""
    largest_q = np.abs(qp.q[variables] if len(variables) else qp.q).max()
    return 8 * (qp.space.rounding_error(beta) + eps * largest_q)


def _minimize_on_face(
    qp: BoxQP, c: Array, variables: Array, face: Face, beta: Array, deadline: Deadline, is_greedy: bool
) -> tuple[Array, bool]:
    """Step to the optimum of the face, fixing each variable that reaches a bound. False if unbounded.

    If `is_greedy`, a step that crosses few bounds is projected even where that loses at first.
    """
    lower = qp.lower[variables]
    upper = qp.upper[variables]
    q_error = face.eps * np.abs(face.q).max()
    refinements = 0
    while face.free.any() and refinements < MAX_REFINEMENTS and not deadline.expired:
        current = c[variables]
        imbalances = _compute_imbalances(qp, c, face.eps)
        gradient = face.compute_gradient(current, beta)
        spread = compute_spread(gradient, face.free, face.members)
        if not any(imbalances) and spread <= qp.space.rounding_error(beta) + q_error:
            break
        step = face.compute_step(gradient, *imbalances)
        moving = np.flatnonzero(step.c)
        bound = np.where(step.c > 0, upper, lower)[moving]
        ratios = (bound - current[moving]) / step.c[moving]
        length = ratios.min(initial=np.inf if step.is_ray else 1)
        if not length < np.inf:
            return beta, False
        crossing_count = np.count_nonzero(ratios < 1)
        if is_greedy and 8 * crossing_count < len(moving):
            length = 1
        elif crossing_count > 1:  # projecting the full step fixes many variables at once
            projected = np.minimum(np.maximum(current + step.c, lower), upper) - current
            length = 1 if face.is_better_step(projected, length * step.c, gradient) else length
        moved = np.minimum(np.maximum(current + length * step.c, lower), upper)
        is_projected = (ratios < length).any()
        beta = beta + (face.combine_rows(moved - current) if is_projected else length * step.beta)
        blocked = ratios <= length
        moved[moving[blocked]] = bound[blocked]
        c[variables] = moved
        if blocked.any():
            face.fix_variables(moving[blocked])
        refinements = 0 if blocked.any() else refinements + 1
    return (compute_beta(qp, c) if isinstance(qp.space, KernelSpace) else beta), True


def _find_violators(
    qp: BoxQP, c: Array, free: Array, members: Array, gradient: Array, tolerance: Any, eps: Any
) -> tuple[Array, Any]:
    """The fixed variables whose gradients violate optimality, worst first, and the largest violation."""
    excess = gradient.copy()  # over b
    pairs: list[int] = []
    pair_violation = 0
    for index, group in enumerate(members):
        if free_count := np.count_nonzero(group & free):
            excess[group] -= gradient[group & free].sum() / free_count
            continue
        # No free variable determines b, so take the maximal violating pair.
        excess[group] = 0
        gradient_up = np.where(group & (c < qp.upper), gradient, -np.inf)
        gradient_low = np.where(group & (c > qp.lower), gradient, np.inf)
        pair = [int(gradient_up.argmax()), int(gradient_low.argmin())]
        if imbalance := compute_imbalance(qp, c, eps, index):
            is_movable = gradient_up[pair[0]] > -np.inf if imbalance > 0 else gradient_low[pair[1]] < np.inf
            pairs += [pair[0 if imbalance > 0 else 1]] if is_movable else []
            pair_violation = max(pair_violation, abs(imbalance))
        elif (difference := gradient_up[pair[0]] - gradient_low[pair[1]]) > 2 * tolerance:
            pairs += pair
            pair_violation = max(pair_violation, difference)
    is_violating = ((excess > tolerance) & (c < qp.upper)) | ((excess < -tolerance) & (c > qp.lower))
    violators = np.flatnonzero(is_violating & ~free)
    violations = np.abs(excess[violators])
    violators = violators[np.argsort(-violations, kind="stable")]
    return np.append(np.array(pairs, dtype=int), violators), violations.max(initial=pair_violation)


def _snap_to_bounds(qp: BoxQP, c: Array, free: Array, eps: Any) -> bool:
    """Fix the free variables that are very near a bound, and return whether there were any."""
    rows = np.flatnonzero(free)
    values = c[rows]
    lower = qp.lower[rows]
    upper = qp.upper[rows]
    nearest = np.where(values - lower < upper - values, lower, upper)
    is_near = (values != nearest) & (np.abs(values - nearest) <= NEAR_BOUND_ULPS * eps * np.abs(c).max())
    snapped = rows[is_near]
    c[snapped] = nearest[is_near]
    free[snapped] = False
    return len(snapped) > 0
