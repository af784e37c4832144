"""Estimate the value of a parameter for which an answer would be optimal."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from karush.auditing.context import (
    MAX_ERROR,
    MIN_ERROR,
    Answer,
    AuditContext,
    compute_accuracy,
    select_common_value,
)
from karush.core.arrays import Array
from karush.core.errors import NoSolutionError
from karush.duality.intercepts import compute_intercept_intervals, select_intercept
from karush.kernels.definitions import RBF

MAX_DECADES = 8  # of the search for lam, in either direction
SAMPLED_ROW_COUNT = 100


def infer_parameter(context: AuditContext, answer: Answer, name: str) -> AuditContext:
    """Return the problem with the "lam" or "epsilon" that suits the answer, preferring round values."""
    estimate = estimate_lam(context, answer) if name == "lam" else estimate_epsilon(context, answer)
    if not 0 <= estimate < 1e100:
        return context
    candidates = [context] + [
        context.with_lam(value) if name == "lam" else context.with_parameters(epsilon=value)
        for value in (float(f"{estimate:.2g}"), estimate)
    ]
    errors = np.array([compute_accuracy(each.certify_answer(answer).certificate) for each in candidates])
    limit = context.tol if errors.min() <= context.tol else 2 * errors.min()
    return candidates[np.argmax(errors <= limit)]


def estimate_epsilon(context: AuditContext, answer: Answer) -> float:
    """Return the half-width of the tube on whose edges the answer has data points; NaN if it shows none."""
    family = context.family
    beta = context.get_beta(answer)
    g = context.space.matvec(beta)
    b = None if answer.beta0 is None else answer.beta0 + family.compute_offset(beta)
    b = b if context.problem.has_intercept else 0.0
    if answer.alpha is None:  # the data points on the edges have equal distances from f
        if b is None or len(g) < 2:
            return math.nan
        distances = np.unique(np.abs(context.y - family.target_offset - g - b))
        return float(distances[np.argmin(np.diff(distances, append=np.inf))])
    # With Σα and Σα* fixed, each edge has an intercept of its own: b + change and b − change.
    groups = (context.signs < 0).astype(int)
    totals = tuple(np.bincount(groups, context.signs * answer.alpha))
    above, below = compute_intercept_intervals(replace(context.qp, groups=groups, totals=totals), g)
    if b is None:
        b = (select_intercept(*above) + select_intercept(*below)) / 2
    return max(family.epsilon + select_common_value(above - b, b - below[::-1]), 0.0)


def estimate_nu(context: AuditContext, answer: Answer) -> float:
    """Return the nu at which the largest α is at its bound, or the optimum has the answer's norm."""
    if answer.alpha is not None:
        return float(
            np.divide(answer.alpha.sum(), context.weights.sum() * estimate_bound(context, answer.alpha))
        )
    expected = context.space.compute_norm(answer.beta) / answer.unit

    @cache
    def compute_excess(nu: float) -> float:
        with suppress(NoSolutionError):  # a nu that gives β = 0
            optimum = context.with_parameters(nu=nu).optimum
            return context.space.compute_norm(optimum.point.beta) - expected if optimum else 0.0
        return -expected

    low = 0.5 * float(context.weights.min() / context.weights.sum())
    high = min(getattr(context.family, "max_nu", 1.0), 1.0)
    if not compute_excess(low) * compute_excess(high) < 0:
        return math.nan
    return brentq(compute_excess, low, high, xtol=1e-10, maxiter=25, disp=False)


def estimate_bound(context: AuditContext, alpha: Array) -> float:
    """Return the value at which the largest multipliers cluster."""
    ratios = alpha / context.get_multiplier_weights()
    return float(np.median(ratios[ratios >= ratios.max() - MAX_ERROR * abs(ratios.max())]))


def estimate_lam(context: AuditContext, answer: Answer) -> float:
    """Return the lam whose optimum has the answer's norm, which is monotone in lam; NaN if there is none."""

    def compute_norm(beta: Array) -> float:
        return float(np.abs(beta).sum()) if context.is_l1 else context.space.compute_norm(beta)

    expected = compute_norm(context.get_beta(answer))

    @cache
    def compute_excess(log_lam: float) -> float:
        optimum = context.with_lam(10**log_lam).optimum
        excess = np.divide(compute_norm(optimum.point.beta), expected) - 1 if optimum else 0.0
        return excess if abs(excess) > MIN_ERROR else 0.0  # a root ends the search

    start = (
        math.log10(context.lam)
        if context.lam and context.lam < math.inf
        else -2 * math.log10(context.space.radius)
    )
    step = 1 if compute_excess(start) < 0 else -1
    for log_lam in start + step * np.arange(MAX_DECADES):
        if compute_excess(log_lam) * compute_excess(log_lam + step) <= 0:
            return 10 ** brentq(compute_excess, log_lam, log_lam + step, xtol=1e-9, maxiter=25, disp=False)
        if abs(compute_excess(log_lam + step) - compute_excess(log_lam)) < MIN_ERROR:
            return 10**log_lam  # the optimum no longer depends on lam
    return math.nan


def estimate_gamma(context: AuditContext, answer: Answer, gamma: float) -> float | None:
    """Return the gamma at which the rows whose α determines their margin agree on the intercept."""
    if context.y.ndim > 1:
        return None
    c = context.get_beta(answer)
    ratios = context.to_multipliers(c) / context.get_multiplier_weights()
    ratios /= context.lam if context.is_logistic else ratios.max()
    free = np.flatnonzero((ratios > 0.02) & (ratios < 0.98))[:SAMPLED_ROW_COUNT]
    if qp := context.qp:
        free = free[context.signs[free] > 0] if context.has_free_margin else free  # these share b − ρ
        rows = qp.expand(np.arange(len(c)))[free]
        expected_f = qp.q[free] - (0 if qp.d is None else qp.d[free] * c[rows])
    else:
        rows = free
        expected_f = context.y[rows] * (np.log(1 / ratios[rows] - 1) if context.is_logistic else 1)
    if len(rows) < 3:
        return None
    X = context.data.active_X
    sample = X[np.r_[rows, np.argmin(c), np.argmax(c)]]

    def compute_variance(log_factor: float) -> float:
        if context.deadline.expired:
            return 0.0
        g = RBF(gamma=gamma * 10**log_factor).gram(sample, X).dot(c)
        return float(np.var(expected_f - g[: len(rows)]) / np.var(g))  # relative: g is constant at gamma = 0

    start = min(np.linspace(-4, 4, 65), key=compute_variance)
    result = minimize_scalar(
        compute_variance, bounds=(start - 0.125, start + 0.125), options={"xatol": 1e-10}
    )
    return float(gamma * 10**result.x)
