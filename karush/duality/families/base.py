"""What every checker shares."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from karush.core.arrays import Array
from karush.core.data import Data
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.certificate import Certificate, Condition, sort_conditions
from karush.duality.conditions import check_diagonal_shift
from karush.duality.kernel_check import check_kernel_values
from karush.duality.rounding import OBJECTIVE_ERROR


class Family(ABC):
    """A minimisation on one data set. It holds no search state."""

    logistic = False
    least_value = 0.0  # a bound on the objective that needs no multipliers
    target_offset = 0.0  # what was subtracted from real targets, and so from b

    def __init__(self, space: Any, data: Data, fit_intercept: bool = True) -> None:
        self.space = space
        self.fit_intercept = fit_intercept  # without one, b is 0 and the space is not centred
        self.data = data
        self.y = data.y
        self.w = data.weights

    def compute_certificate(self, point: Candidate, tol: float) -> CertifiedPoint:
        """Check a point. One that is arbitrary or not finite fails; it does not raise.

        The hinge loss needs `alpha`, and the logistic loss needs `b`. Other fields that are None follow
        from formulas. `solvers.certification.certify` takes a point that lacks more.
        """
        with np.errstate(all="ignore"):
            certified = self._compute_certificate(point, tol)
            failures = check_diagonal_shift(self.space, certified.point.beta, certified.f_unit)
        certificate = certified.certificate
        if wrong_values := check_kernel_values(self.space, certified.point.beta, certified.g):
            certificate = replace(certificate, lower=self.least_value, upper=np.inf)
        elif not failures:
            return certified
        conditions = sort_conditions([*wrong_values, *failures, *certificate.conditions])
        return replace(certified, certificate=replace(certificate, conditions=conditions))

    @abstractmethod
    def _compute_certificate(self, point: Candidate, tol: float) -> CertifiedPoint: ...

    def get_beta(self, point: Candidate) -> Array:
        """The point's β, or the one that its multipliers give."""
        return self.space.rmatvec(self.get_coefficients(point)) if point.beta is None else point.beta

    def get_coefficients(self, point: Candidate) -> Array:
        """For each row, the c of β = Σcᵢφ(xᵢ) that the point's multipliers give."""
        return self.y * point.alpha

    def compute_offset(self, beta: Array) -> Array | float:
        """b − β₀."""
        return self.space.compute_offset(beta) - self.target_offset

    def to_reported_point(self, certified: CertifiedPoint) -> CertifiedPoint:
        """The point as a `Solution` shows it: one α for each row, and a classifier's margins at ±1."""
        return certified

    def compute_rho_interval(self, certified: CertifiedPoint) -> tuple[float, float] | None:
        """The values of ρ that are optimal for the point's β, if the problem has that variable."""
        return None

    def compute_margins(self, f: Array) -> Array:
        """The argument of the loss at every row of the data, from g + b there."""
        codes = self.data.codes
        if f.ndim == 1:
            return (2 * codes - 1) * f
        is_own_class = np.arange(f.shape[1]) == codes[:, None]
        return f[is_own_class] - np.where(is_own_class, -np.inf, f).max(axis=1)

    def compute_surplus(self, margins: Array) -> Array:
        """By how much each value of `compute_margins` is better than it must be to need no slack."""
        return margins - 1

    def find_margin_rows(self, certified: CertifiedPoint) -> Array:
        """The mask of the rows that lie on the margin of a polished point, to rounding."""
        return np.zeros(len(self.w), dtype=bool)

    def _build_certificate(
        self, conditions: list[Condition], lower: float, upper: float, tol: float, rounding: float
    ) -> Certificate:
        """Number the rows as the user does, and replace a bound that is NaN or too low by a trivial one."""
        indices = self.data.active_indices
        if len(indices) < len(self.data.codes):
            conditions = [
                replace(c, rows=tuple(map(indices.item, c.rows))) if c.rows else c for c in conditions
            ]
        lower = (
            float(lower - OBJECTIVE_ERROR * abs(lower))
            if self.least_value < lower < np.inf
            else self.least_value
        )
        upper = (
            float(upper + OBJECTIVE_ERROR * abs(upper))
            if upper >= self.least_value and upper > -np.inf
            else np.inf
        )
        return Certificate(sort_conditions(conditions), lower, upper, tol, float(rounding), self.space.notes)
