"""Logistic regression by Newton's method, on a factored Hessian or by conjugate gradients."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from karush.core.arrays import Array, is_sparse, select_rows
from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.columns import ColumnBasis, compute_column_basis
from karush.duality.families.logistic import LogisticFamily, UnpenalizedLogistic
from karush.duality.losses import scale_rows
from karush.kernels.definitions import Linear
from karush.kernels.spaces import Factor, FeatureSpace, KernelSpace, Space
from karush.models.solution import Solution
from karush.solvers.native.conjugate import ConjugateGradientStepper
from karush.solvers.native.hessians import MAX_DIRECT_UNKNOWNS
from karush.solvers.native.newton import ROUNDING_STEP, minimize_by_newton
from karush.solvers.native.primal import PrimalStepper
from karush.solvers.time_limits import run_factorization

SAMPLE_DIVISOR = 8
MIN_SAMPLE_ROWS = 1000
MIN_SAMPLE_ROWS_PER_COLUMN = 5
SAMPLE_FINAL_STEP = 3.0  # in f; the sampling error is about as large
MAX_FACTORED_UNKNOWNS = 100  # up to here, the Hessian on a complete factor of K is fastest


def solve_logistic(family: LogisticFamily, start: Candidate | None, deadline: Deadline) -> Candidate:
    """The optimum, from the r and lam of an earlier one if there is any."""
    space = family.space
    c, b = _choose_start(family, start)
    is_uneven = isinstance(space, FeatureSpace) and not space.even_units  # K would lose the small columns
    max_unknowns = MAX_DIRECT_UNKNOWNS if is_uneven else MAX_FACTORED_UNKNOWNS
    is_small = not family.ridge or family.y.size <= max_unknowns
    if _has_small_hessian(family) or (_is_primal_cheaper(space) and not is_small):
        point = Candidate(space.rmatvec(c), b) if c.any() else _fit_sample(family, deadline)
        return _solve_on_features(family, point, deadline, exact=False)
    if is_small:
        return _solve_directly(family, Candidate(space.rmatvec(c), b), deadline)
    with suppress(TimeoutError):
        stepper = ConjugateGradientStepper(family, deadline)
        dual_space = KernelSpace(space.kernel, space.X, None, stepper.gram)
        c, b, _ = minimize_by_newton(dual_space, family, c, b, stepper, deadline)
    return Candidate(space.rmatvec(c), b, r=scale_rows(2 * family.ridge / family.w, c))


def convert_start(family: LogisticFamily, previous: Solution) -> Candidate:
    X = family.data.active_X
    if (column_count := previous.model.schema.n_columns) != X.shape[1]:
        raise ValueError(f"warm_start was solved on {column_count} columns, but X has {X.shape[1]}.")
    return Candidate(r=family.loss.compute_residual(previous.model.function(X)), lam=previous.lam)


def polish_logistic(family: LogisticFamily, certified: CertifiedPoint, deadline: Deadline) -> Candidate:
    return _solve_directly(family, choose_polish_start(family, certified), deadline)


def choose_polish_start(family: LogisticFamily, certified: CertifiedPoint) -> Candidate:
    return certified.point if certified.certificate.relative_gap < 0.1 else fit_constant(family)


def certify_logistic(
    family: LogisticFamily,
    candidate: Candidate,
    tol: float,
    deadline: Deadline,
    polish: Callable[[Any, CertifiedPoint, Deadline], Candidate] = polish_logistic,
) -> CertifiedPoint:
    """Supply the best b if there is none, and the optimum's r if the candidate's own is too inaccurate."""
    if candidate.b is None:
        candidate = replace(
            candidate, b=_fit_intercept(family, family.space.matvec(family.get_beta(candidate)))
        )
    certified = family.compute_certificate(candidate, tol)
    if family.get_residual(candidate) is not None or certified.certificate.optimal or deadline.expired:
        return certified
    # r = σ(−m) magnifies an error in β by the Hessian; the optimum's own r does not.
    r = polish(family, certified, deadline).r
    return certified if r is None else family.compute_certificate(replace(candidate, r=r), tol)


def certify_unpenalized(
    family: UnpenalizedLogistic, candidate: Candidate, tol: float, deadline: Deadline
) -> CertifiedPoint:
    """Compute the checker's SVD interruptibly first. If time runs out, its bounds are the trivial ones."""
    if "basis" in vars(family):
        return certify_logistic(family, candidate, tol, deadline)
    n, p = family.space.Phi.shape
    try:
        family.basis = run_factorization(
            compute_column_basis, family.space, family.fit_intercept, flops=12 * n * p * min(n, p)
        )
    except TimeoutError:
        family = UnpenalizedLogistic(family.space, family.data, fit_intercept=family.fit_intercept)
        family.basis = ColumnBasis(np.zeros((n, 1)), 0.0)  # without curvature, no Newton step is bounded
    return certify_logistic(family, candidate, tol, deadline)


def _has_small_hessian(family: LogisticFamily) -> bool:
    """Whether the Hessian is small enough to factor, and no larger than that on a factor of K."""
    if not isinstance(family.space, FeatureSpace):
        return False
    n, p = family.space.Phi.shape
    return p * family.loss.output_count <= MAX_DIRECT_UNKNOWNS and p <= max(n, 200)


def _is_primal_cheaper(space: Space) -> bool:
    """Whether a product with Φ reads fewer numbers than one with K, which must also be computed first."""
    if not isinstance(space, FeatureSpace):
        return False
    return is_sparse(space.Phi) or space.Phi.shape[1] <= space.n


def _fit_sample(family: LogisticFamily, deadline: Deadline) -> Candidate:
    """A start from a sample with classes of equal size, which saves the early steps on all rows."""
    constant = fit_constant(family)
    space = family.space
    size = space.n // SAMPLE_DIVISOR
    if not family.ridge or size < max(MIN_SAMPLE_ROWS, MIN_SAMPLE_ROWS_PER_COLUMN * space.Phi.shape[1]):
        return constant
    codes = family.data.encoded_targets
    counts = np.bincount(codes)
    probabilities = np.minimum(size / len(counts) / counts, 1)[codes]
    rows = np.flatnonzero(np.random.default_rng(0).random(space.n) < probabilities)
    # Newton's method reads only y and the weights. A larger ridge keeps a separable sample from overfitting.
    data = replace(family.data, y=family.y[rows], weights=family.w[rows] / probabilities[rows])
    sample_space = FeatureSpace(Linear(), select_rows(space.Phi, rows), shift_invariant=False)
    sample = type(family)(sample_space, data, family.ridge * SAMPLE_DIVISOR, family.fit_intercept)
    stepper = PrimalStepper(sample, deadline)
    beta, b, _ = minimize_by_newton(
        sample_space, sample, constant.beta, constant.b, stepper, deadline, SAMPLE_FINAL_STEP
    )
    objective = family.w @ family.loss.compute_value(space.matvec(beta) + b) + family.ridge * np.vdot(
        beta, beta
    )
    is_better = objective < family.w @ family.loss.compute_value(np.broadcast_to(constant.b, family.y.shape))
    return Candidate(beta, b) if is_better else constant


def _solve_on_features(
    family: LogisticFamily, start: Candidate, deadline: Deadline, exact: bool
) -> Candidate:
    stepper = PrimalStepper(family, deadline, exact=exact)
    beta = start.beta if start.beta.ndim == 1 else start.beta - start.beta.mean(axis=1, keepdims=True)
    beta, b, r = minimize_by_newton(family.space, family, beta, start.b, stepper, deadline)
    if family.fit_intercept and not stepper.is_exact:  # conjugate gradients leave a remainder in Σwᵢrᵢ
        step = family.loss.compute_intercept_step(family.w, np.nan_to_num(r))
        if np.abs(step).max() <= ROUNDING_STEP:
            return Candidate(beta, b + step, r=r - family.loss.apply_hessian(r, step))
    return Candidate(beta, b, r=r)


def _solve_directly(family: LogisticFamily, start: Candidate, deadline: Deadline) -> Candidate:
    """Newton's method with a factored Hessian, if that is affordable; otherwise the start."""
    space = family.space
    if _has_small_hessian(family):
        return _solve_on_features(family, start, deadline, exact=True)
    if family.y.size > MAX_DIRECT_UNKNOWNS:
        return Candidate(start.beta, start.b)
    try:
        factor = space.factorize()
        if factor.L.shape[1] > space.n:  # wide and sparse: factor the Gram matrix instead
            inner = KernelSpace(space.kernel, space.X, None, space.gram).factorize()
            factor = Factor(inner.L, lambda beta: space.rmatvec(inner.lift(beta)))
    except TimeoutError:
        return Candidate(start.beta, start.b)
    reduced_space = FeatureSpace(Linear(), factor.L, shift_invariant=family.fit_intercept)
    reduced = type(family)(reduced_space, family.data, family.ridge, family.fit_intercept)
    point = _solve_directly(reduced, fit_constant(reduced), deadline)
    return replace(point.lift_to_space(factor, 1.0), b=point.b - reduced.space.compute_offset(point.beta))


def fit_constant(family: LogisticFamily) -> Candidate:
    """The best constant f."""
    y = family.y
    if not family.fit_intercept:
        b = np.zeros(y.shape[1:])[()]
    elif y.ndim == 1:
        b = np.log(family.w @ (y > 0) / (family.w @ (y < 0)))
    else:
        b = np.log(family.w @ y)
        b -= b.mean()
    return Candidate(family.space.rmatvec(0 * y), b)


def _fit_intercept(family: LogisticFamily, g: Array) -> Array | float:
    """The b that minimises the loss for this g."""
    if not family.fit_intercept:
        return np.zeros(g.shape[1:])[()]
    b = -np.median(g, axis=0)
    for _ in range(100):
        step = family.loss.compute_intercept_step(
            family.w, np.nan_to_num(family.loss.compute_residual(g + b))
        )
        b = b + np.clip(step, -2, 2)
        if not np.abs(step).max() > 1e-9:
            break
    return b


def _choose_start(family: LogisticFamily, start: Candidate | None) -> tuple[Array, Array | float]:
    """c and b: those of the earlier solution, unless a constant f has a smaller objective."""
    w = family.w
    constant = fit_constant(family).b
    if start is not None and 0 < (start.lam or 0) < np.inf:
        c = scale_rows(start.lam * w, family.repair_residual(start.r))
        g = family.space.matvec(family.space.rmatvec(c))
        b = _fit_intercept(family, g)
        objective = w @ family.loss.compute_value(g + b) + family.ridge * np.vdot(c, g)
        if objective < w @ family.loss.compute_value(0 * g + constant):
            return c, b
    return np.zeros(family.y.shape), constant
