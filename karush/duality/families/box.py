"""The checker of any problem whose dual is a `BoxQP` in which each variable keeps one sign.

Variable j is cⱼ = σⱼαⱼ with 0 ≤ αⱼ ≤ Cⱼ, where αⱼ is the multiplier of the constraint sⱼ + ξⱼ ≥ 0 on the
surplus sⱼ = σⱼ(fⱼ − qⱼ). For a classifier σ = q = y, and s = m − 1.
"""

from dataclasses import dataclass, replace

import numpy as np

from karush.core.arrays import EPS, Array
from karush.core.data import Data
from karush.duality import rounding
from karush.duality.box_conditions import (
    SOFT_MARGIN_NAMES,
    Scales,
    check_equality,
    check_variables,
    limit_alpha_scale,
)
from karush.duality.box_qp import BoxQP, DualBound
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.certificate import PRIMAL, STATIONARITY, Condition
from karush.duality.conditions import (
    MIN_F_RANGE,
    check_hidden_beta_error,
    compute_beta_scale,
    compute_square,
    compute_stationarity_residual,
)
from karush.duality.families.base import Family
from karush.duality.intercepts import compute_intercept_intervals, select_intercept

ZERO_VALUE_NOTE = "The optimal value is 0, to rounding, at β = 0, so the gap is relative to the data's scale."


@dataclass(frozen=True)
class BoxValues:
    """A primal point evaluated at the variables of the dual."""

    beta: Array
    g: Array  # βᵀφ(x) at the rows
    intercepts: Array  # one for each equality
    intervals: Array  # for each, the least and the greatest value that is optimal for this β
    f: Array
    surplus: Array
    f_error: float
    square: float  # ‖β‖²


class BoxFamily(Family):
    """A subclass states `qp`, and says how the intercepts and the unit of f follow from a point."""

    names = SOFT_MARGIN_NAMES

    def __init__(self, data: Data, qp: BoxQP, signs: Array, lam: float | None = None) -> None:
        super().__init__(qp.space, data, fit_intercept=bool(qp.totals))
        self.qp = qp
        self.signs = signs
        self.lam = lam
        self.C = qp.upper - qp.lower
        self.hard = qp.d is None and bool(np.isinf(self.C[0]))
        if qp.d is not None and (self.C.min() < np.inf or any(qp.totals)):
            raise ValueError("With a diagonal term d, α must have no upper bound and every total must be 0.")

    def get_coefficients(self, point: Candidate) -> Array:
        return self.qp.sum_by_row(self.signs * point.alpha)

    def get_intercepts(self, point: Candidate) -> Array | None:
        """The multipliers of the equalities of `qp`, or None if the point leaves them open."""
        return None if point.b is None else np.full(len(self.qp.totals), point.b, dtype=float)

    def set_intercepts(self, point: Candidate, intercepts: Array) -> Candidate:
        """The inverse of `get_intercepts`."""
        return replace(point, b=float(intercepts.sum()))

    def get_b_interval(self, values: BoxValues) -> tuple[float, float]:
        """The values of b that are optimal with the rest of the point fixed."""
        low, high = values.intervals.sum(axis=0)
        return float(low), float(high)

    def compute_f_unit(self, values: BoxValues) -> float:
        """The change in f that counts as large, to which residuals are relative."""
        return 1.0

    def compute_zero_scale(self, c: Array, dual: DualBound) -> float:
        """The scale of the objective if its optimal value is 0, as the feasible `c` may show; otherwise 0."""
        return 0.0

    def evaluate_primal(self, point: Candidate) -> BoxValues:
        """The surpluses of a point, whose intercepts default to the best ones for its β."""
        qp = self.qp
        beta = self.get_beta(point)
        g = self.space.matvec(beta)
        intervals = compute_intercept_intervals(qp, g)
        intercepts = self.get_intercepts(point)
        if intercepts is None:
            intercepts = np.array([select_intercept(low, high) for low, high in intervals])
        f = qp.compute_f(g, intercepts)
        f_error = qp.estimate_f_error(beta, intercepts)
        square = compute_square(self.space, beta, g)
        return BoxValues(beta, g, intercepts, intervals, f, self.signs * (f - qp.q), f_error, square)

    def find_margin_rows(self, certified: CertifiedPoint) -> Array:
        point = certified.point
        intercepts = np.asarray(self.get_intercepts(point))
        distance = np.abs(self.qp.compute_f(certified.g, intercepts) - self.qp.q)
        is_on_margin = distance <= 64 * self.qp.estimate_f_errors(point.beta, intercepts)
        if self.qp.d is None:  # an interior-point answer has 0 < α < C at every row, so f must agree
            is_near = distance <= np.sqrt(certified.certificate.tol) * certified.f_unit
            is_on_margin |= (point.alpha > 0) & (point.mu > 0) & is_near
        return self.qp.sum_by_row(is_on_margin) > 0

    def _compute_certificate(self, point: Candidate, tol: float) -> CertifiedPoint:
        qp = self.qp
        values = self.evaluate_primal(point)
        c = qp.repair_multipliers(self.signs * point.alpha, values.g)
        dual = qp.compute_dual_bound(c, values.beta, values.g, values.intercepts)
        zero_scale = self.compute_zero_scale(c, dual)
        f_unit = self.compute_f_unit(values) if not zero_scale else self.zero_f_unit
        conditions = self._check_conditions(point, values, f_unit, bool(zero_scale))
        objective, upper = self._compute_upper_bound(values, tol)
        term_count = int(np.count_nonzero(c))
        upper += rounding.estimate_summation_bias(term_count, values.square)
        # The allowance depends on f at the optimum. Unless the gap is small, only c says what that is.
        is_near = abs(objective - dual.value) <= 1e-3 * abs(dual.value)
        g = values.g if is_near else self.space.matvec(self.space.rmatvec(qp.sum_by_row(c)))
        lower = dual.lower - rounding.estimate_data_error(c, qp.q, g)
        lower -= rounding.estimate_summation_bias(term_count, 2 * abs(qp.q @ c - dual.value))
        gap_floor = (upper - objective + 2 * (dual.value - lower)) / np.fmax(abs(dual.value), abs(upper))
        certificate = self._build_certificate(conditions, lower, upper, tol, np.fmax(gap_floor, 0))
        if zero_scale:
            certificate = replace(certificate, gap_scale=zero_scale, rounding=0.0).add_note(ZERO_VALUE_NOTE)
        xi = np.maximum(-values.surplus, 0) if point.xi is None else point.xi
        mu = self.C - point.alpha if point.mu is None else point.mu
        complete = Candidate(values.beta, None, point.alpha, xi, mu if qp.d is None else None, self.lam)
        complete = self.set_intercepts(complete, values.intercepts)
        interval = self.get_b_interval(values)
        return CertifiedPoint(complete, values.g, objective, dual.value, interval, certificate, f_unit)

    @property
    def zero_f_unit(self) -> float:
        """The unit of f where the solution is β = 0."""
        return 1.0

    def _compute_upper_bound(self, values: BoxValues, tol: float) -> tuple[float, float]:
        """The objective and a bound on it, at the point or at a nearby one with no slack from rounding."""
        qp = self.qp
        trials = [(values.f, values.intercepts, 1.0)]
        if any(qp.totals):  # a slightly smaller ρ
            intercepts = values.intercepts + 4 * values.f_error * np.sign(qp.totals)
            trials.append((qp.compute_f(values.g, intercepts), intercepts, 1.0))
        elif qp.d is None and np.array_equal(qp.q, self.signs):
            margins = values.surplus + 1 - 2 * values.f_error
            least = margins.min()
            is_rescaled = self.hard and least > 0
            scale = (1 + 4 * EPS) / least if is_rescaled else rounding.compute_stretch_factor(margins, tol)
            trials.append((values.f, values.intercepts, scale))
        square_bound = values.square + rounding.estimate_square_error(self.space, values.beta)
        objectives = [qp.compute_primal_value(values.square, *trial) for trial in trials]
        bounds = [qp.compute_primal_bound(square_bound, *trial, values.f_error) for trial in trials]
        return float(min(objectives)), float(min(bounds))

    def _check_conditions(
        self, point: Candidate, values: BoxValues, f_unit: float, is_zero: bool
    ) -> list[Condition]:
        space = self.space
        names = self.names
        alpha = point.alpha
        c = self.get_coefficients(point)
        norm = np.sqrt(values.square) + is_zero * MIN_F_RANGE * f_unit / space.radius
        beta_scale = compute_beta_scale(space, norm, c, f_unit)
        scale = beta_scale / space.radius
        alpha_scale = max(limit_alpha_scale(scale, alpha), is_zero * scale)
        residual = compute_stationarity_residual(space, values.beta, norm, c, f_unit)
        equalities = zip(names.equalities, self.compute_equality_residuals(alpha), strict=False)
        scales = Scales(alpha_scale, self.qp.estimate_f_errors(values.beta, values.intercepts), f_unit)
        conditions = [
            Condition(STATIONARITY, names.beta, residual, by_construction=point.beta is None),
            *(check_equality(name, value, alpha, scale, alpha_scale) for name, value in equalities),
            *check_variables(point, values.surplus, self.C, scales, names, self.qp.d),
            *check_hidden_beta_error(space, np.abs(c), self.C[: space.n], beta_scale, self.fit_intercept),
        ]
        if not self.fit_intercept and point.b is not None:
            conditions.append(Condition(PRIMAL, "β₀ = 0", abs(float(point.b)) / f_unit))
        if self.qp.rows is None:
            return conditions
        return [replace(c, rows=tuple(dict.fromkeys(map(self.qp.rows.item, c.rows)))) for c in conditions]

    def compute_equality_residuals(self, alpha: Array) -> Array:
        """The left side minus the right side of each of `names.equalities` that this problem has."""
        return (self.signs @ alpha) - np.array(self.qp.totals, dtype=float)


def scale_weights(lam: float, w: Array) -> Array:
    """lam·w, if float64 can hold it."""
    if lam < np.inf and not 1e-300 < lam * float(w.min()) <= lam * float(w.sum()) < 1e300:
        raise ValueError(f"lam = {lam:g} times the weights is beyond float64. Bring them nearer to 1.")
    return lam * w
