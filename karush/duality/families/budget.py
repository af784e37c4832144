"""min ‖β‖ subject to m ≥ 1 − ξ, ξ ≥ 0 and Σwᵢξᵢ ≤ budget: the soft margin at lam = γ‖β‖."""

import math
from dataclasses import replace

import numpy as np

from karush.core.arrays import Array
from karush.core.data import Data
from karush.duality import rounding
from karush.duality.box_qp import BoxQP
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.certificate import PRIMAL, SLACKNESS, STATIONARITY, Condition
from karush.duality.conditions import MIN_F_RANGE, compute_dual_square
from karush.duality.families.margin import HingeFamily, Margin, PrimalValues
from karush.duality.infeasibility import build_margin_matrix, is_balancing_weights
from karush.duality.kernel_check import check_kernel_values
from karush.duality.recovery import compute_slack
from karush.duality.rounding import BUDGET_RESOLUTION, TINY
from karush.kernels.spaces import Space

LEAST_BUDGET_NOTE = "The budget equals the least total slack to rounding, and the bounds take it to be that."


class Budget(HingeFamily):
    """The optimal value is convex in the budget, so only a feasible point gives an upper bound."""

    def __init__(self, space: Space, data: Data, budget: float) -> None:
        super().__init__(space, data)
        self.budget = budget
        classes = (self.w[self.y > 0], self.w[self.y < 0])
        self.class_weights = (float(classes[0].sum()), float(classes[1].sum()))
        self.constant_slack = 2 * min(self.class_weights)  # of the best constant f
        self.is_near_constant = budget >= self.constant_slack * (1 - BUDGET_RESOLUTION)
        # fsum gives the exact sign: just below this boundary the optimal value is not 0.
        self.admits_constant = self.is_near_constant and any(
            math.fsum([budget, *-2 * w]) >= 0 for w in classes
        )

    def compute_excess(self, primal: PrimalValues, scale: float = 1.0) -> float:
        """An upper bound on Σwξ − budget at scale·(β, b), which allows for rounding in the margins."""
        return (
            rounding.sum_products(self.w, compute_slack(scale * (primal.m - primal.margin_error)))
            - self.budget
        )

    def estimate_slack_error(self, primal: PrimalValues) -> float:
        """The rounding error in Σwξ: that of each margin that is not safely above 1."""
        return primal.margin_error * float(self.w @ (primal.m < 1 + 2 * primal.margin_error))

    def compute_feasible_norm(self, primal: PrimalValues, tol: float) -> float:
        """‖β‖ if the point is within the budget, as it is or slightly stretched; otherwise infinity."""
        for scale in (1.0, rounding.compute_stretch_factor(primal.m - primal.margin_error, tol)):
            if self.compute_excess(primal, scale) <= 0 <= primal.square_bound:
                return scale * math.sqrt(primal.square_bound)
        return math.inf

    def is_least_budget(self, weights: Array | None, slack_error: float = 0.0) -> bool:
        """Whether `weights` show that the budget is the least total slack, to rounding.

        No point then has budget to spare, and none in float64 need be exactly feasible.
        """
        if weights is None:
            return False
        resolution = BUDGET_RESOLUTION * self.budget
        if not -resolution <= self.budget - weights.sum() <= resolution + 4 * slack_error:
            return False
        return is_balancing_weights(build_margin_matrix(self.space.get_span(), self.y)[0], weights, self.w)

    def _compute_certificate(self, point: Candidate, tol: float) -> CertifiedPoint:
        if self.admits_constant or (
            self.is_near_constant and self.is_least_budget(point.least_slack_weights)
        ):
            return self._certify_constant(point, tol)
        lam = float((point.alpha / self.w).max()) if point.lam is None else point.lam
        penalized = Margin(self.space, self.data, min(max(np.nan_to_num(lam), 1e-200), 1e200))
        primal = self.evaluate_primal(point, self.w)
        completed, conditions = penalized.check_conditions(point, primal)
        norm = np.sqrt(primal.square)
        lower, dual = self._compute_dual_bound(penalized.qp, point.alpha, primal)
        upper, is_least = self._compute_upper_bound(point, primal, tol)
        # A budget near 0 is met only by a stretched point, since rounding alone leaves some slack.
        stretch = rounding.compute_stretch_factor(primal.m - primal.margin_error, tol)
        excess = min(float(self.w @ compute_slack(t * primal.m)) for t in (1, stretch)) - self.budget
        unused = self.budget - float(self.w @ completed.xi)
        conditions += [
            Condition(PRIMAL, "Σξ ≤ budget", max(excess, 0.0) / (self.budget + TINY), limit=tol),
            Condition(
                SLACKNESS, "γ·(budget − Σξ) = 0", float(lam * max(unused, 0.0) / (primal.square + TINY))
            ),
        ]
        # The bounds also enclose this point's own norm, so that the gap measures the point's error.
        lower = np.fmin(lower if lower > 0 else 0.0, norm)
        upper = np.fmax(upper, norm)
        gap_floor = 4 * primal.margin_error * np.abs(point.alpha).sum() / (primal.square + TINY)
        certificate = self._build_certificate(conditions, lower, upper, tol, gap_floor)
        if is_least:
            certificate = certificate.add_note(LEAST_BUDGET_NOTE)
        completed = replace(
            completed, feasible_point=point.feasible_point, least_slack_weights=point.least_slack_weights
        )
        return CertifiedPoint(completed, primal.g, float(norm), dual, primal.interval, certificate)

    def _compute_dual_bound(self, qp: BoxQP, alpha: Array, primal: PrimalValues) -> tuple[float, float]:
        """Σa − γ·budget for a = α/‖Σαyx‖ and γ = max a/w, with and without the allowance for rounding."""
        c = qp.repair_multipliers(self.y * alpha, primal.g)
        square, square_error = compute_dual_square(self.space, c, primal.beta, primal.g)
        total = np.abs(c).sum()
        numerator = total - (np.abs(c) / self.w).max() * self.budget
        error = rounding.OBJECTIVE_ERROR * total + abs(c.sum() * primal.b)
        return (numerator - error) / np.sqrt(square + square_error), float(numerator / np.sqrt(square + TINY))

    def _compute_upper_bound(self, point: Candidate, primal: PrimalValues, tol: float) -> tuple[float, bool]:
        """The least norm of a feasible point, and whether the budget was taken to be the least slack."""
        upper = self.compute_feasible_norm(primal, tol)
        if point.feasible_point is None:
            return upper, False
        other = self.evaluate_primal(point.feasible_point, self.w)
        if check_kernel_values(self.space, other.beta, other.g):
            return upper, False
        upper = min(upper, self.compute_feasible_norm(other, tol))
        slack_error = self.estimate_slack_error(other)
        excess = self.compute_excess(other)
        is_within_rounding = excess <= BUDGET_RESOLUTION * self.budget + 6 * slack_error
        if (
            upper == np.inf
            and is_within_rounding
            and self.is_least_budget(point.least_slack_weights, slack_error)
        ):
            norm = np.sqrt(other.square_bound)
            return norm + abs(point.feasible_point.lam) / norm * excess, True
        return upper, False

    def _certify_constant(self, point: Candidate, tol: float) -> CertifiedPoint:
        """β = 0 is feasible, so both bounds are 0 and every multiplier is 0."""
        zeros = np.zeros(len(self.y))
        beta = self.space.rmatvec(zeros) if point.beta is None else point.beta
        g = self.space.matvec(beta)
        norm = self.space.compute_norm(beta)
        positive, negative = self.class_weights
        interval = (
            self._find_least_constant(positive, negative),
            -self._find_least_constant(negative, positive),
        )
        b = sum(interval) / 2 if point.b is None else point.b
        xi = compute_slack(self.y * (g + b))
        conditions = [
            Condition(STATIONARITY, "β = 0", norm * self.space.radius / MIN_F_RANGE),
            Condition(PRIMAL, "Σξ ≤ budget", max(float(self.w @ xi) / self.budget - 1, 0), limit=tol),
        ]
        certificate = self._build_certificate(conditions, 0, 0, tol, 0)
        if not self.admits_constant:
            certificate = certificate.add_note(LEAST_BUDGET_NOTE)
        completed = Candidate(beta, b, zeros, xi, zeros, 0.0, least_slack_weights=point.least_slack_weights)
        return CertifiedPoint(completed, g, norm, 0.0, interval, certificate)

    def _find_least_constant(self, positive: float, negative: float) -> float:
        """The least b with positive·hinge(b) + negative·hinge(−b) ≤ budget."""
        if self.budget >= 2 * positive * (1 - 2 * BUDGET_RESOLUTION):
            return 1 - self.budget / positive
        return min((positive + negative - self.budget) / (positive - negative), 1.0)
