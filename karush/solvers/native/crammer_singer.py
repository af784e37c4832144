"""Crammer and Singer's SVM by the augmented Lagrangian method, with semismooth Newton steps in β.

Row i's variables are its multipliers α with its μ at its own class, so they lie on a simplex of sum Cᵢ. For
a step size σ, a given β makes them a(β) = project(a + σ·violations(β)), and each round minimises in β the
smooth function whose gradient is β − Xᵀc(a(β)).
"""

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import brentq
from scipy.sparse.linalg import LinearOperator, cg

from karush.core.arrays import Array, Matrix, to_dense
from karush.core.deadline import Deadline, raise_if_cancelled
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.families.crammer_singer import CrammerSinger

MAX_ROUNDS = 40
MAX_NEWTON_STEPS = 100
STEP_SIZE_GROWTH = 3.0
RESIDUAL_FRACTION = 0.1  # a round ends once its gradient is this small beside the progress of its multipliers
MAX_FACTORED_ORDER = 1000
MAX_CG_STEPS = 1000


def find_optimum(family: CrammerSinger, tol: float, deadline: Deadline) -> CertifiedPoint:
    """The first point that is certified optimal, or else the one with the least gap."""
    a = family.C[:, None] * family.is_own_class
    factor = family.space.factorize()  # wide rows span fewer dimensions than they have
    beta = np.zeros((factor.L.shape[1], a.shape[1]))
    best = family.compute_certificate(Candidate(factor.lift(beta), alpha=a), tol)
    sigma = min(float(family.C.mean()), 1 / family.space.radius**2)
    for _ in range(MAX_ROUNDS):
        beta, a = _minimize_lagrangian(family, factor.L, beta, a, sigma, deadline)
        certified = family.compute_certificate(Candidate(factor.lift(beta), alpha=a), tol)
        if certified.certificate.optimal:
            return certified
        best = min(best, certified, key=lambda point: point.certificate.relative_gap)
        if deadline.expired:
            break
        sigma *= STEP_SIZE_GROWTH
    return best


def _minimize_lagrangian(
    family: CrammerSinger, Phi: Matrix, beta: Array, previous: Array, sigma: float, deadline: Deadline
) -> tuple[Array, Array]:
    """β and a at the end of one round."""
    last_size = np.inf
    for _ in range(MAX_NEWTON_STEPS):
        g = Phi @ beta
        target = previous + sigma * (g - g[family.is_own_class][:, None] + ~family.is_own_class)
        a = _project_on_simplices(target, family.C)
        gradient = beta - Phi.T @ family.get_coefficients(Candidate(alpha=a))
        size = float(np.linalg.norm(gradient))
        is_stalled = last_size <= 2 * size <= 1e-7 * np.linalg.norm(beta)  # at the level of rounding
        if size <= RESIDUAL_FRACTION * np.linalg.norm(a - previous) / np.sqrt(sigma) or is_stalled:
            break
        if deadline.expired or not deadline.should_continue("Newton", "gradient", size):
            break
        step = _compute_newton_step(Phi, a > 0, sigma, gradient)
        beta = beta + _search_line(family, beta, step, Phi @ step, target, sigma) * step
        last_size = size
    return beta, a


def _project_on_simplices(values: Array, totals: Array) -> Array:
    """The nearest nonnegative rows with these sums."""
    values = values - values.max(axis=1, keepdims=True)  # so that a lone positive entry is exact
    descending = -np.sort(-values, axis=1)
    thresholds = (descending.cumsum(axis=1) - totals[:, None]) / np.arange(1, values.shape[1] + 1)
    return np.maximum(values - thresholds.max(axis=1, keepdims=True), 0)


def _compute_newton_step(Phi: Matrix, is_positive: Array, sigma: float, gradient: Array) -> Array:
    """Only rows with two positive variables or more add to the Hessian. A large one is never formed."""
    rows = np.flatnonzero(is_positive.sum(axis=1) > 1)
    X = Phi[rows]
    mask = is_positive[rows]
    shares = mask / mask.sum(axis=1, keepdims=True)
    if gradient.size <= MAX_FACTORED_ORDER:
        factor, failed = lapack.dpotrf(_build_hessian(X, mask, shares, sigma), lower=True)
        if not failed:
            return lapack.dpotrs(factor, -gradient.T.ravel(), lower=True)[0].reshape(gradient.T.shape).T
    diagonal = 1 + sigma * ((X * X).T @ (mask - shares)).ravel()

    def multiply_by_hessian(vector: Array) -> Array:
        raise_if_cancelled()
        g = X @ vector.reshape(gradient.shape)
        return vector + sigma * (X.T @ (mask * (g - (shares * g).sum(axis=1, keepdims=True)))).ravel()

    shape = (gradient.size, gradient.size)
    hessian = LinearOperator(shape, multiply_by_hessian, dtype=float)
    preconditioner = LinearOperator(shape, lambda vector: vector / diagonal, dtype=float)
    step, _ = cg(hessian, -gradient.ravel(), rtol=1e-3, maxiter=MAX_CG_STEPS, M=preconditioner)
    return step.reshape(gradient.shape)


def _build_hessian(X: Matrix, mask: Array, shares: Array, sigma: float) -> Array:
    """Its lower triangle, with a block for each pair of classes."""
    p = X.shape[1]
    k = mask.shape[1]
    blocks = np.zeros((k, p, k, p))
    for i, j in np.argwhere(np.tril(mask.T @ shares)):
        rows = np.flatnonzero(mask[:, i] & mask[:, j])
        selected = X[rows]
        blocks[i, :, j] = to_dense(selected.T @ (selected * ((i == j) - shares[rows, i, None])))
    return np.eye(k * p) + sigma * blocks.reshape(k * p, k * p)


def _search_line(
    family: CrammerSinger, beta: Array, step: Array, g: Array, target: Array, sigma: float
) -> float:
    """The length up to 1 at which the slope is zero, for g = Φ·step. Slopes keep more digits than values."""
    change = g - g[family.is_own_class][:, None]

    def compute_slope(length: float) -> float:
        a = _project_on_simplices(target + length * sigma * change, family.C)
        return float(np.vdot(beta + length * step, step) + np.vdot(a, change))

    if compute_slope(1) <= 0 or compute_slope(0) >= 0:
        return 1.0
    return brentq(compute_slope, 0, 1, xtol=1e-15, rtol=0.05)
