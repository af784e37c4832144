"""min Σwᵢ·loss(fᵢ) plus a penalty, for a differentiable loss.

The dual variable is r = −∂loss/∂f. The dual objective is the loss's `compute_entropy` less the conjugate of
the penalty at Σwᵢrᵢφ(xᵢ), subject to Σwᵢrᵢ = 0 if there is an intercept.
"""

import numpy as np

from karush.core.arrays import Array, compute_max_magnitude
from karush.core.data import Data
from karush.duality import rounding
from karush.duality.box_conditions import limit_alpha_scale
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.certificate import DUAL, PRIMAL, SLACKNESS, STATIONARITY, Condition
from karush.duality.conditions import check_balance, check_l1_conditions, compute_l1_shrink_factor
from karush.duality.families.base import Family
from karush.duality.losses import Loss, QuadraticHingeLoss, sum_weighted_rows
from karush.duality.rounding import TINY, sum_products
from karush.kernels.spaces import Space

MAX_PROJECTION_STEPS = 30


class SmoothFamily(Family):
    """The dual bound, for any loss."""

    loss: Loss
    ridge: float

    def repair_residual(self, r: Array) -> Array:
        """r with Σwᵢrᵢ = 0, by a projection weighted by the loss's curvature, or 0 if that fails."""
        r = self.loss.clip_residual(r if np.isfinite(r).all() else np.nan_to_num(r))
        if not self.fit_intercept:
            return r
        for _ in range(MAX_PROJECTION_STEPS):
            sums = sum_weighted_rows(self.w, r)
            if np.all(np.abs(sums) <= rounding.PROJECTION_ERROR * (self.w @ np.abs(r)).sum()):
                return r
            step = np.nan_to_num(self.loss.compute_intercept_step(self.w, r))
            step /= max(1.0, 2 * np.abs(step).max())
            r = self.loss.clip_residual(r - self.loss.apply_hessian(r, step))
        return 0 * r

    def _check_intercept(self, name: str, c: Array, b: Array | float | None) -> Condition:
        """Stationarity in β₀, which is Σc = 0; without an intercept, that the point's own `b` is 0."""
        if self.fit_intercept:
            return check_balance(name, c)
        return Condition(PRIMAL, "β₀ = 0", 0.0 if b is None else compute_max_magnitude(b))

    def _sum_entropy(self, r: Array, b: Array | float) -> tuple[float, float]:
        """The entropy of r, and its error: rounding, and the remainder of Σwᵢrᵢ at its multiplier b."""
        terms = self.loss.compute_entropy(r)
        error = rounding.OBJECTIVE_ERROR * float(self.w @ np.abs(terms))
        return sum_products(self.w, terms), error + float(np.abs(self.w @ r * b).sum())

    def _compute_l1_dual(self, r: Array, beta: Array, b: float, g: Array) -> tuple[float, float]:
        """The dual objective under ridge·‖β‖₁ and its error, once r is scaled to ‖Xᵀ(w∘r)‖∞ ≤ ridge."""
        r = self.repair_residual(r)
        return self._sum_entropy(r * compute_l1_shrink_factor(self.space, self.ridge, self.w * r, beta, g), b)


class LassoSquaredHinge(SmoothFamily):
    """min ‖β‖₁ + lam·Σwᵢξᵢ² subject to m ≥ 1 − ξ.

    Its dual is max Σα − Σαᵢ²/(4·lam·wᵢ) subject to α ≥ 0, yᵀα = 0 and ‖Xᵀ(y∘α)‖∞ ≤ 1, with y∘α = w∘r.
    """

    ridge = 1.0

    def __init__(self, space: Space, data: Data, lam: float, fit_intercept: bool = True) -> None:
        super().__init__(space, data, fit_intercept)
        self.lam = lam
        self.loss = QuadraticHingeLoss(self.y, width=1 / (2 * lam))

    def _compute_certificate(self, point: Candidate, tol: float) -> CertifiedPoint:
        w = self.w
        beta = point.beta
        b = point.b if self.fit_intercept else 0.0
        g = self.space.matvec(beta)
        m = self.y * (g + b)
        margin_error = rounding.estimate_margin_error(self.space, beta, b)
        slack = np.maximum(1 - m, 0)
        xi = slack if point.xi is None else point.xi
        alpha = 2 * self.lam * w * slack if point.alpha is None else point.alpha
        scale = limit_alpha_scale(self.ridge / self.space.radius, alpha)
        surplus = m - 1 + xi
        link_errors = np.abs(alpha - 2 * self.lam * w * xi) - 8 * self.lam * w * margin_error
        # Heavy rows must not hide an error at a light one, unless it is small both in α and in ξ.
        link_errors /= np.minimum(alpha.max() + TINY, np.maximum(scale, 2 * self.lam * w))
        conditions = [
            *check_l1_conditions(self.space, self.ridge, beta, g, self.y * alpha),
            self._check_intercept("yᵀα = 0", self.y * alpha, point.b),
            Condition.from_violations(STATIONARITY, "α = 2·lam·w·ξ", link_errors),
            Condition.from_violations(PRIMAL, "m ≥ 1 − ξ", -surplus - margin_error),
            Condition.from_violations(DUAL, "α ≥ 0", -alpha / scale),
            Condition.from_violations(
                SLACKNESS, "α·(m − 1 + ξ) = 0", np.minimum(alpha / scale, np.abs(surplus) - margin_error)
            ),
        ]
        penalty = float(np.abs(beta).sum())
        objective = penalty + self.lam * sum_products(w, slack**2)
        upper = penalty + self.lam * sum_products(w, np.maximum(1 - m + margin_error, 0) ** 2)
        dual, dual_error = self._compute_l1_dual(self.y * alpha / w, beta, b, g)
        gap_floor = 2 * (upper - objective) / (upper + TINY)
        certificate = self._build_certificate(conditions, dual - dual_error, upper, tol, gap_floor)
        return CertifiedPoint(
            Candidate(beta, b, alpha, xi, lam=self.lam), g, objective, dual, (b, b), certificate
        )
