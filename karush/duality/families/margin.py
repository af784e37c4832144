"""The hinge loss under the L2 penalty and under the L1 penalty."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from karush.core.arrays import Array
from karush.core.data import Data
from karush.duality import rounding
from karush.duality.box_conditions import (
    HARD_MARGIN_NAMES,
    SOFT_MARGIN_NAMES,
    Scales,
    check_equality,
    check_variables,
    limit_alpha_scale,
)
from karush.duality.box_qp import BoxQP
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.certificate import PRIMAL, STATIONARITY, Condition
from karush.duality.conditions import (
    check_hidden_beta_error,
    check_l1_conditions,
    compute_beta_scale,
    compute_l1_shrink_factor,
    compute_square,
    compute_stationarity_residual,
)
from karush.duality.families.base import Family
from karush.duality.families.box import scale_weights
from karush.duality.recovery import compute_intercept_interval, compute_slack
from karush.kernels.spaces import Space


@dataclass(frozen=True)
class PrimalValues:
    """A primal point evaluated at the rows."""

    beta: Array
    b: float
    g: Array  # f − b
    m: Array  # y·f
    interval: tuple[float, float]  # the values of b that minimise the slack
    margin_error: float
    square: float  # ‖β‖²
    square_bound: float  # the same with its rounding error added


class HingeFamily(Family):
    def evaluate_primal(self, point: Candidate, C: Array) -> PrimalValues:
        """The margins of a point, whose b defaults to the one that minimises ΣCᵢξᵢ."""
        beta = self.get_beta(point)
        g = self.space.matvec(beta)
        interval = compute_intercept_interval(self.y, g, C) if self.fit_intercept else (0.0, 0.0)
        b = sum(interval) / 2 if point.b is None or not self.fit_intercept else point.b
        margin_error = rounding.estimate_margin_error(self.space, beta, b)
        square = compute_square(self.space, beta, g)
        square_bound = square + rounding.estimate_square_error(self.space, beta)
        return PrimalValues(beta, b, g, self.y * (g + b), interval, margin_error, square, square_bound)

    def check_multipliers(
        self, point: Candidate, primal: PrimalValues, C: Array, scale: float
    ) -> list[Condition]:
        """All conditions except the one on β. `scale` is the change in α that moves β by its own size."""
        alpha = point.alpha
        names = HARD_MARGIN_NAMES if C[0] == np.inf else SOFT_MARGIN_NAMES
        scales = Scales(limit_alpha_scale(scale, alpha), primal.margin_error)
        conditions = check_variables(point, primal.m - 1, C, scales, names)
        if self.fit_intercept:
            conditions.insert(0, check_equality("yᵀα = 0", self.y @ alpha, alpha, scale, scales.alpha))
        return conditions

    def find_margin_rows(self, certified: CertifiedPoint) -> Array:
        point = certified.point
        tolerance = 64 * rounding.estimate_margin_error(self.space, point.beta, point.b)
        distance = np.abs(self.y * (certified.g + point.b) - 1)
        # An interior-point answer has 0 < α < C at every row, so the margin must agree.
        is_free = (point.alpha > 0) & (point.mu > 0) & (distance <= np.sqrt(certified.certificate.tol))
        return is_free | (distance <= tolerance)


class Margin(HingeFamily):
    """min ½‖β‖² + ΣCᵢξᵢ subject to m ≥ 1 − ξ and ξ ≥ 0, with C = lam·w. The hard margin has lam = ∞."""

    def __init__(self, space: Space, data: Data, lam: float) -> None:
        super().__init__(space, data)
        self.lam = lam
        self.C = scale_weights(lam, self.w)
        self.hard = lam == np.inf

    @cached_property
    def qp(self) -> BoxQP:
        """The dual, in c = y∘α."""
        return BoxQP.from_labels(self.space, self.y, self.C)

    def check_conditions(self, point: Candidate, primal: PrimalValues) -> tuple[Candidate, list[Condition]]:
        """The point with every field filled in, and its KKT conditions."""
        space = self.space
        alpha = point.alpha
        norm = np.sqrt(primal.square)
        beta_scale = compute_beta_scale(space, norm, alpha)
        residual = compute_stationarity_residual(space, primal.beta, norm, self.y * alpha)
        conditions = [
            Condition(STATIONARITY, "β = Σαyx", residual, by_construction=point.beta is None),
            *self.check_multipliers(point, primal, self.C, beta_scale / space.radius),
            *check_hidden_beta_error(space, alpha, self.C, beta_scale),
        ]
        xi = np.zeros(len(alpha)) if self.hard else compute_slack(primal.m) if point.xi is None else point.xi
        mu = self.C - alpha if point.mu is None else point.mu
        return Candidate(primal.beta, primal.b, alpha, xi, mu, self.lam), conditions

    def _compute_certificate(self, point: Candidate, tol: float) -> CertifiedPoint:
        primal = self.evaluate_primal(point, self.C)
        point, conditions = self.check_conditions(point, primal)
        c = self.qp.repair_multipliers(self.y * point.alpha, primal.g)
        dual = self.qp.compute_dual_bound(c, primal.beta, primal.g, (primal.b,))
        if self.hard:  # dividing (β, b) by the least margin makes it feasible
            least = primal.m.min()
            objective = primal.square / 2 / least**2 if least > 0 else np.inf
            least -= primal.margin_error
            upper = primal.square_bound / 2 / least / least if least > 0 else np.inf
        else:
            f = primal.g + primal.b
            scales = (1.0, rounding.compute_stretch_factor(primal.m - primal.margin_error, tol))
            evaluate = self.qp.compute_primal_value
            objective = min(evaluate(primal.square, f, (0,), t) for t in scales)
            upper = min(evaluate(primal.square_bound, f, (0,), t, primal.margin_error) for t in scales)
        dual_error = (dual.value - dual.lower) / np.float64(upper)
        gap_floor = np.fmax(3 * primal.margin_error, 2 * dual_error if dual.value > 0 else 0)
        certificate = self._build_certificate(conditions, dual.lower, upper, tol, gap_floor)
        return CertifiedPoint(point, primal.g, float(objective), dual.value, primal.interval, certificate)


class LassoHinge(HingeFamily):
    """min Σwᵢξᵢ + ridge·‖β‖₁. Its dual is max Σα subject to 0 ≤ α ≤ w, yᵀα = 0 and ‖Xᵀ(y∘α)‖∞ ≤ ridge."""

    def __init__(self, space: Space, data: Data, ridge: float, fit_intercept: bool = True) -> None:
        super().__init__(space, data, fit_intercept)
        self.ridge = ridge

    def _compute_certificate(self, point: Candidate, tol: float) -> CertifiedPoint:
        primal = self.evaluate_primal(point, self.w)
        alpha = point.alpha
        conditions = check_l1_conditions(self.space, self.ridge, primal.beta, primal.g, self.y * alpha)
        conditions += self.check_multipliers(point, primal, self.w, self.ridge / self.space.radius)
        if not self.fit_intercept:
            conditions.append(Condition(PRIMAL, "β₀ = 0", abs(float(point.b or 0))))
        box = replace(BoxQP.from_labels(self.space, self.y, self.w), totals=(0,) * self.fit_intercept)
        c = box.repair_multipliers(self.y * alpha, primal.g)
        c *= compute_l1_shrink_factor(self.space, self.ridge, c, primal.beta, primal.g)
        dual = float(np.abs(c).sum())
        penalty = self.ridge * np.abs(primal.beta).sum()
        worst_margins = primal.m - primal.margin_error
        scales = (1.0, rounding.compute_stretch_factor(worst_margins, tol))
        objective, upper = (
            min(t * penalty + rounding.sum_products(self.w, compute_slack(t * m)) for t in scales)
            for m in (primal.m, worst_margins)
        )
        lower = dual - abs(c.sum() * primal.b)
        certificate = self._build_certificate(conditions, lower, upper, tol, 5 * primal.margin_error)
        point = Candidate(primal.beta, primal.b, alpha, compute_slack(primal.m), self.w - alpha)
        return CertifiedPoint(point, primal.g, float(objective), dual, primal.interval, certificate)
