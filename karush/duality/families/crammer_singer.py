"""Crammer and Singer's SVM for many classes, without an intercept.

    min ½‖β‖² + ΣCᵢξᵢ   subject to   fᵢ(own class) − fᵢ(m) ≥ 1 − ξᵢ for every other class m,  ξ ≥ 0

β has a column for each class. With a multiplier αᵢₘ ≥ 0 for each constraint, the dual is max Σα − ½‖Xᵀc‖²
subject to Σₘαᵢₘ ≤ Cᵢ, where cᵢ is Σₘαᵢₘ at the row's own class and −αᵢₘ at the others.
"""

import numpy as np

from karush.core.arrays import EPS, Array
from karush.core.data import Data
from karush.duality import rounding
from karush.duality.box_conditions import limit_alpha_scale
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.certificate import DUAL, PRIMAL, SLACKNESS, STATIONARITY, Condition
from karush.duality.conditions import compute_beta_scale, compute_dual_square, compute_stationarity_residual
from karush.duality.families.base import Family
from karush.duality.families.box import scale_weights
from karush.kernels.spaces import Space


class CrammerSinger(Family):
    """A point's `alpha` has a column for each class. Its entry at a row's own class is ignored."""

    def __init__(self, space: Space, data: Data, lam: float) -> None:
        super().__init__(space, data, fit_intercept=False)
        self.C = scale_weights(lam, self.w)
        self.is_own_class = data.codes[data.active_indices, None] == np.arange(len(data.classes))

    def get_coefficients(self, point: Candidate) -> Array:
        alpha = np.where(self.is_own_class, 0, point.alpha)
        return np.where(self.is_own_class, alpha.sum(axis=1, keepdims=True), -alpha)

    def _compute_certificate(self, point: Candidate, tol: float) -> CertifiedPoint:
        space = self.space
        beta = self.get_beta(point)
        g = space.matvec(beta)
        margins = np.where(self.is_own_class, np.inf, g[self.is_own_class][:, None] - g)
        margin_error = 2 * rounding.estimate_margin_error(space, beta, 0.0)
        least = margins.min(axis=1)
        xi = np.maximum(1 - least, 0)
        square = float(np.vdot(beta, beta))
        worst = least - margin_error
        scales = (1.0, rounding.compute_stretch_factor(worst, tol))
        objective, upper = (
            min(t * t * square / 2 + rounding.sum_products(self.C, np.maximum(1 - t * m, 0)) for t in scales)
            for m in (least, worst)
        )

        alpha = np.where(self.is_own_class, 0, point.alpha)
        feasible = np.maximum(alpha, 0)
        feasible *= (self.C / np.maximum(feasible.sum(axis=1) * (1 + g.shape[1] * EPS), self.C))[:, None]
        dual_square, error = compute_dual_square(
            space, self.get_coefficients(Candidate(alpha=feasible)), beta, g
        )
        dual = float(feasible.sum()) - dual_square / 2
        lower = dual - error - rounding.OBJECTIVE_ERROR * (feasible.sum() + dual_square)

        c = self.get_coefficients(point)
        norm = np.sqrt(square)
        scale = limit_alpha_scale(compute_beta_scale(space, norm, c) / space.radius, alpha)
        mu = self.C - alpha.sum(axis=1)
        slackness = np.minimum(alpha / scale, margins - 1 + xi[:, None] - margin_error).max(axis=1)
        conditions = [
            Condition(STATIONARITY, "β = Σcx", compute_stationarity_residual(space, beta, norm, c)),
            Condition(STATIONARITY, "Σα + μ = lam", by_construction=True),
            Condition(PRIMAL, "m ≥ 1 − ξ", by_construction=True),
            Condition(PRIMAL, "ξ ≥ 0", by_construction=True),
            Condition.from_violations(DUAL, "α ≥ 0", -alpha.min(axis=1) / scale),
            Condition.from_violations(DUAL, "μ ≥ 0", -mu / scale),
            Condition.from_violations(SLACKNESS, "α·(m − 1 + ξ) = 0", slackness),
            Condition.from_violations(SLACKNESS, "μ·ξ = 0", np.minimum(mu / scale, xi - margin_error)),
        ]
        certificate = self._build_certificate(
            conditions, lower, upper, tol, 3 * margin_error + 2 * error / upper
        )
        complete = Candidate(beta, 0.0, alpha, xi, mu)
        return CertifiedPoint(complete, g, float(objective), dual, (0.0, 0.0), certificate)
