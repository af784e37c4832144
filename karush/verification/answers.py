"""Answers to different forms in common units, and the test of whether two of them can both be right."""

import math
from dataclasses import dataclass

import numpy as np

from karush.core.arrays import EPS, Array
from karush.duality.candidate import CertifiedPoint
from karush.duality.families import BoxFamily, Budget, Family, Margin, RidgeLogistic
from karush.formulations import Formulation

MIN_RELATIVE_GAP = 1e-12  # bounds closer than this are never said to differ


@dataclass(frozen=True)
class Answer:
    """The common units are those of ½‖β‖² + lam·Σwξ, or of Σw·loss + ridge·‖β‖² for the logistic loss."""

    form: Formulation
    family: Family
    certified: CertifiedPoint
    primal: float
    dual: float
    lower: float
    upper: float
    slack_cost: float = 0.0  # lam·budget, which the budget form's own objective leaves out
    excess_cost: float = 0.0  # lam times the slack beyond the budget, which tol permits

    @classmethod
    def from_point(
        cls, form: Formulation, family: Family, certified: CertifiedPoint, reference: Answer | None
    ) -> Answer:
        certificate = certified.certificate
        values = (certified.primal, certified.dual, certificate.lower, certificate.upper)
        if not isinstance(family, Budget) or reference is None:
            return cls(form, family, certified, *values)
        slack_cost = reference.compute_slack_cost(family.budget)
        primal, dual, lower, upper = (max(value, 0) * max(value, 0) / 2 + slack_cost for value in values)
        slack = float(family.w @ np.maximum(1 - _compute_margins(family, certified), 0))
        excess_cost = reference.compute_slack_cost(slack - family.budget) if slack_cost else 0.0
        # The budget is the reference's slack, so it is only as exact as the reference.
        lower -= reference.gap
        # Where β = 0 is feasible, the certificate's bounds are not about this β.
        return cls(form, family, certified, primal, dual, lower, max(upper, primal), slack_cost, excess_cost)

    @property
    def objective(self) -> float:
        return self.dual if self.form.is_dual else self.primal

    @property
    def is_certified(self) -> bool:
        return self.certified.certificate.optimal

    @property
    def scale(self) -> float:
        """The size of the objective, to which tolerances are relative."""
        return self.certified.certificate.gap_scale or abs(self.upper)

    @property
    def gap(self) -> float:
        rounding_error = self.certified.certificate.rounding * abs(self.upper - self.slack_cost)
        return abs(self.upper - self.lower) + MIN_RELATIVE_GAP * self.scale + rounding_error

    @property
    def radius(self) -> float:
        """A bound on ‖β − β*‖, from the strong convexity of the penalty."""
        family = self.family
        if isinstance(family, RidgeLogistic):
            return math.sqrt(self.gap / family.ridge)
        if not isinstance(family, Margin | Budget | BoxFamily):
            return math.inf
        radius = math.sqrt(2 * (self.gap + self.excess_cost))
        if (
            isinstance(family, Margin | BoxFamily) and family.hard
        ):  # `upper` is at β divided by the least margin
            least_margin = float(_compute_margins(family, self.certified).min())
            radius += abs(1 - least_margin) * math.sqrt(2 * self.upper)
        return radius

    def compute_budget(self) -> float:
        """Σwξ at the point that attains the upper bound: this one, or this one scaled by up to 1 + 1e-6."""
        point = self.certified.point
        space = self.family.space
        if point.lam == math.inf:
            return 0.0
        margins = _compute_margins(self.family, self.certified)
        rounding_error = 64 * (space.rounding_error(point.beta) + EPS * (1 + abs(point.b)))
        square = space.compute_inner_product(point.beta, point.beta, self.certified.g)
        budgets = {}
        for scale in (1.0, 1 / margins[margins >= 1 - 1e-6].min(initial=1.0)):
            xi = 1 - scale * margins
            budget = float(self.family.w @ np.where(xi > rounding_error, xi, 0))
            budgets[scale**2 * square / 2 + point.lam * budget] = budget
        return budgets[min(budgets)]

    def compute_slack_cost(self, slack: float) -> float:
        return slack * self.certified.point.lam if slack > 0 else 0.0

    def compute_distance(self, other: Answer) -> float:
        """The largest difference in f at the rows. Any β₀ that is optimal for `other` counts as its own."""
        b = self.certified.point.b
        is_same_space = self.family.space is other.family.space
        other_b = np.clip(b, *other.certified.interval) if is_same_space else other.certified.point.b
        difference = self.certified.g + b - other.certified.g - other_b
        if difference.ndim == 2:  # softmax fixes f only up to a constant
            difference -= difference.mean()
        return float(np.abs(difference).max())


def find_disagreement(first: Answer, second: Answer) -> str:
    """What proves that the two problems have different solutions; empty if nothing does."""
    low, high = sorted((first, second), key=lambda answer: answer.upper)
    if low.upper + low.gap < high.lower - high.gap or high.lower == math.inf:
        return f"their optimal values differ, {first.objective:.10g} against {second.objective:.10g}"
    # Twice the radii, because the budget form's radius is exact only where its budget is.
    allowed_distance = 2 * (first.radius + second.radius)
    distance = _bound_beta_distance(first, second)
    if distance > allowed_distance:
        return f"their β lie {distance:.2g} apart, where their gaps allow {allowed_distance:.2g}"
    return ""


def _bound_beta_distance(first: Answer, second: Answer) -> float:
    """A lower bound on ‖Δβ‖; between two spaces, the least that would explain the difference in f."""
    space = first.family.space
    if space is not second.family.space:
        radius = max(space.radius, second.family.space.radius)
        return compute_range(first.certified.g - second.certified.g) / (2 * radius)
    difference = first.certified.point.beta - second.certified.point.beta
    # α, in the shape of f, sets the rounding in β = Σαᵢyᵢφ(xᵢ).
    point = first.certified.point
    is_softmax = first.certified.g.ndim == 2
    coefficients = (
        np.outer(point.alpha, np.ones(point.b.shape)) if is_softmax else first.family.get_coefficients(point)
    )
    return space.subtract_rounding_error(difference, space.compute_norm(difference), coefficients)


def _compute_margins(family: Family, certified: CertifiedPoint) -> Array:
    return family.y * (certified.g + certified.point.b)


def compute_range(g: Array) -> float:
    return float(np.ptp(g, axis=0).max())
