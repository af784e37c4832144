"""min Σwᵢ·loss(fᵢ) plus a penalty, for the logistic loss, with softmax for many classes.

For two classes the dual variable r is y·s, and for more it is Y − P.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from karush.core.arrays import Array
from karush.core.data import Data
from karush.core.memory import require_memory
from karush.duality import rounding
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.certificate import DUAL, PRIMAL, STATIONARITY, Condition
from karush.duality.columns import ColumnBasis, compute_column_basis
from karush.duality.conditions import (
    check_l1_conditions,
    compute_beta_scale,
    compute_dual_square,
    compute_square,
    compute_stationarity_residual,
)
from karush.duality.families.smooth import MAX_PROJECTION_STEPS, SmoothFamily
from karush.duality.losses import BinaryLoss, SoftmaxLoss, scale_rows
from karush.duality.rounding import TINY, sum_products
from karush.kernels.spaces import FeatureSpace, Space

MAX_UNPENALIZED_COLUMNS = 2000
UNPROVED_RANK_NOTE = "Some columns are dependent to rounding but not exactly. Drop one, or give a ridge."


class PenaltyTerms(NamedTuple):
    conditions: list[Condition]  # the first is stationarity in β
    value: float
    value_error: float
    dual: float  # the dual objective at the repaired r
    dual_error: float
    scale: float = np.inf  # the change in one w·r that moves β by its own size


class LogisticFamily(SmoothFamily):
    """What the penalties share."""

    logistic = True

    def __init__(self, space: Space, data: Data, ridge: float, fit_intercept: bool = True) -> None:
        super().__init__(space, data, fit_intercept)
        if self.y.ndim == 2:  # Newton's method holds several arrays with a column for each class
            p = space.Phi.shape[1] if isinstance(space, FeatureSpace) else 0
            description = f"Softmax on {space.n:,} rows with {self.y.shape[1]:,} classes"
            size = 8 * self.y.shape[1] * (10 * space.n + 3 * p)
            require_memory(size, description, "Use fewer rows, columns or classes.")
        self.ridge = ridge
        self.loss = BinaryLoss(self.y) if self.y.ndim == 1 else SoftmaxLoss(self.y)
        self.per_alpha = 1.0  # α = w·s / per_alpha
        self.lam: float | None = None

    @abstractmethod
    def _check_penalty(self, point: Candidate, g: Array) -> PenaltyTerms: ...

    def get_residual(self, point: Candidate) -> Any:
        """The point's r, which may be given as s, or None."""
        if point.s is None:
            return point.r
        return self.y * point.s if self.y.ndim == 1 else self.y - point.s

    def get_beta(self, point: Candidate) -> Array:
        if point.beta is not None:
            return point.beta
        return self.space.rmatvec(scale_rows(self.w, self.get_residual(point)) / self.per_alpha)

    def _compute_certificate(self, point: Candidate, tol: float) -> CertifiedPoint:
        loss = self.loss
        w = self.w
        beta = self.get_beta(point)
        g = self.space.matvec(beta)
        b = point.b if self.fit_intercept else np.zeros(g.shape[1:])[()]
        f = g + b
        fitted = loss.compute_residual(f)
        given_r = self.get_residual(point)
        r = fitted if given_r is None else given_r
        alpha = w * np.maximum(loss.get_error_probability(r), 0) / self.per_alpha
        completed = Candidate(beta, b, alpha, lam=self.lam, r=r)
        penalty = self._check_penalty(completed, g)
        # Heavy rows must not hide an error at a light one, unless it is small both in r and beside β.
        largest = (w * loss.get_error_probability(fitted)).max() + TINY
        scale = np.minimum(largest, np.maximum(penalty.scale, w))

        def compare_rows(group: str, name: str, other: Array) -> Condition:
            errors = np.ascontiguousarray(np.abs(r - other).T).reshape(-1, len(w)).max(axis=0)
            return Condition.from_violations(group, name, w * errors / scale)

        is_binary = f.ndim == 1
        link = compare_rows(STATIONARITY, "s = σ(−m)" if is_binary else "P = softmax(f)", fitted)
        balance_name = "yᵀs = 0" if is_binary else "Σ(Y − P) = 0"
        conditions = [
            *penalty.conditions[1:],
            replace(penalty.conditions[0], by_construction=point.beta is None),
            replace(link, by_construction=given_r is None),
            self._check_intercept(balance_name, scale_rows(w, r), point.b),
            Condition(PRIMAL, "m = y·f(x)", by_construction=True),
            compare_rows(DUAL, "0 ≤ s ≤ 1" if is_binary else "P ≥ 0, ΣP = 1", loss.clip_residual(r)),
        ]
        objective = sum_products(w, loss.compute_value(f)) + penalty.value
        f_error = rounding.estimate_margin_error(self.space, beta, b)
        error = (
            rounding.estimate_loss_error(f_error, np.abs(scale_rows(w, fitted)).sum()) + penalty.value_error
        )
        lower = penalty.dual - penalty.dual_error
        certificate = self._build_certificate(
            conditions, lower, objective + error, tol, 2 * error / (objective + TINY)
        )
        return CertifiedPoint(completed, g, objective, penalty.dual, (b, b), certificate)


class RidgeLogistic(LogisticFamily):
    """The penalty ridge·‖β‖²."""

    def __init__(self, space: Space, data: Data, ridge: float, fit_intercept: bool = True) -> None:
        super().__init__(space, data, ridge, fit_intercept)
        self.per_alpha = 2 * ridge
        self.lam = 1 / (2 * ridge)

    def _check_penalty(self, point: Candidate, g: Array) -> PenaltyTerms:
        square = compute_square(self.space, point.beta, g)
        c = scale_rows(self.w, point.r) / self.per_alpha
        name = "β = Σsyx / (2·ridge)" if g.ndim == 1 else "β = Xᵀ(Y − P) / (2·ridge)"
        residual = compute_stationarity_residual(self.space, point.beta, np.sqrt(square), c)
        r = self.repair_residual(point.r)
        entropy, entropy_error = self._sum_entropy(r, point.b)
        c = scale_rows(self.w, r) / self.per_alpha
        dual_square, dual_square_error = compute_dual_square(self.space, c, point.beta, g)
        return PenaltyTerms(
            [Condition(STATIONARITY, name, residual)],
            self.ridge * square,
            self.ridge * rounding.estimate_square_error(self.space, point.beta),
            entropy - self.ridge * dual_square,
            entropy_error + self.ridge * dual_square_error,
            self.per_alpha * compute_beta_scale(self.space, np.sqrt(square), c) / self.space.radius,
        )


class LassoLogistic(LogisticFamily):
    """The penalty ridge·‖β‖₁, whose conjugate is the constraint ‖Xᵀ(w∘r)‖∞ ≤ ridge."""

    def _check_penalty(self, point: Candidate, g: Array) -> PenaltyTerms:
        conditions = check_l1_conditions(self.space, self.ridge, point.beta, g, self.w * point.r)
        value = self.ridge * float(np.abs(point.beta).sum())
        return PenaltyTerms(
            conditions,
            value,
            0.0,
            *self._compute_l1_dual(point.r, point.beta, point.b, g),
            self.ridge / self.space.radius,
        )


class NewtonStep(NamedTuple):
    """The step Δf for which r − s(1 − s)·Δf meets Xᵀ(w∘r) = 0 and Σwᵢrᵢ = 0."""

    df: Array
    max_bound: float  # on the exact max |Δf|; up to 1, the corrected s stays in [0, 1]
    decrement_bound: float  # on the exact root of Σw·s(1 − s)·Δf²


class UnpenalizedLogistic(LogisticFamily):
    """Without a penalty the gap can close where there is no minimiser, so one must be shown to be near."""

    loss: BinaryLoss

    def __init__(self, space: Space, data: Data, ridge: float = 0.0, fit_intercept: bool = True) -> None:
        super().__init__(space, data, ridge, fit_intercept)
        n, p = self.space.Phi.shape
        if min(n, p) > MAX_UNPENALIZED_COLUMNS:
            raise ValueError(
                f"ridge=0 takes up to {MAX_UNPENALIZED_COLUMNS:,} columns. Give a small positive ridge."
            )
        description = (
            f"ridge=0 on {n:,} rows and {p:,} columns"  # its certificate takes an SVD of the dense X
        )
        require_memory(3 * 8 * n * p, description, "Give a small positive ridge.")

    @cached_property
    def basis(self) -> ColumnBasis:
        return compute_column_basis(self.space, self.fit_intercept)

    def _compute_certificate(self, point: Candidate, tol: float) -> CertifiedPoint:
        certified = super()._compute_certificate(point, tol)
        if self.basis.error < np.inf:
            return certified
        return replace(certified, certificate=certified.certificate.add_note(UNPROVED_RANK_NOTE))

    def _check_penalty(self, point: Candidate, g: Array) -> PenaltyTerms:
        step = self._compute_newton_step(np.nan_to_num(self.loss.compute_residual(g + point.b)))
        conditions = [Condition(STATIONARITY, "Xᵀ(y∘s) = 0, with a minimiser nearby", step.max_bound)]
        r = self.loss.clip_residual(np.nan_to_num(point.r))
        for _ in range(MAX_PROJECTION_STEPS):
            step = self._compute_newton_step(r)
            size = np.abs(step.df).max()
            if not 1e-14 < size < np.inf or size < step.max_bound / 2:  # only rounding error is left
                break
            r = self.loss.clip_residual(r - self.loss.apply_hessian(r, step.df) / max(1.0, 2 * size))
        else:
            step = self._compute_newton_step(r)
        if not step.max_bound <= 1:  # no feasible r is shown to be near, except r = 0
            return PenaltyTerms(conditions, 0.0, 0.0, 0.0, 0.0)
        # The exact step changes the entropy by at most its slope times the step, plus the step's square.
        curvature = self.w * self.loss.compute_curvature(r)
        slope = np.sqrt(curvature @ np.where(curvature > 0, scipy.special.logit(self.y * r), 0) ** 2)
        entropy, error = self._sum_entropy(r, 0.0)
        error += step.decrement_bound * (slope + step.decrement_bound)
        return PenaltyTerms(conditions, 0.0, 0.0, entropy, error)

    def _compute_newton_step(self, r: Array) -> NewtonStep:
        U, basis_error = self.basis
        if not U.size:  # X is zero and there is no intercept
            return NewtonStep(np.zeros(len(r)), 0.0, 0.0)
        c = self.w * r
        weighted = scale_rows(self.w * self.loss.compute_curvature(r), U)
        curvatures, axes = scipy.linalg.eigh(U.T @ weighted)
        curvatures = curvatures - rounding.estimate_eigenvalue_error(curvatures, basis_error)
        if not curvatures[0] > 0:
            return NewtonStep(np.full(len(r), np.inf), np.inf, np.inf)
        gradient = axes.T @ (U.T @ c)
        gradient_error = rounding.estimate_gradient_error(U, basis_error, c)
        df = U @ (axes @ (gradient / curvatures))
        longest_row = np.sqrt(np.einsum("ij,ij->i", U, U).max()) + basis_error
        max_bound = np.abs(df).max() + longest_row * gradient_error / curvatures[0]
        decrement = np.linalg.norm(gradient / np.sqrt(curvatures)) + gradient_error / np.sqrt(curvatures[0])
        return NewtonStep(df, float(max_bound), float(decrement))
