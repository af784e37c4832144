"""The KKT conditions of a BoxQP that is not convex. They are necessary for a maximum, and bound nothing."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from karush.core.arrays import Array, compute_max_magnitude
from karush.duality.box_qp import BoxQP
from karush.duality.certificate import DUAL, STATIONARITY, Certificate, Condition, sort_conditions
from karush.duality.kernel_check import check_kernel_values
from karush.duality.rounding import TINY

INDEFINITE_NOTE = (
    "The kernel is indefinite, so the problem is not convex: other KKT points may be better, and duality "
    "gives no bound."
)


@dataclass(frozen=True, repr=False)
class StationarityCertificate(Certificate):
    """The KKT residuals of a point of a problem that is not convex.

    `lower` is −∞ and `upper` is ∞, so `optimal` is always False.
    """

    @property
    def stationary(self) -> bool:
        """Whether every KKT condition holds."""
        return not self.failures

    @property
    def reason(self) -> str:
        failures = [f"{c.group} fails ({c.name}, residual {c.residual:.1e})" for c in self.failures]
        return "; ".join([*failures, "the problem is not convex"])

    def format_summary(self) -> str:
        return (
            "stationary: a KKT point, but " + self.reason
            if self.stationary
            else f"no KKT point: {self.reason}"
        )

    def get_summary_fields(self) -> dict[str, Any]:
        return {"stationary": self.stationary, "tol": self.tol, "notes": " ".join(self.notes)}


def check_stationarity(
    qp: BoxQP, c: Array, intercepts: Array, tol: float, row_numbers: Array
) -> StationarityCertificate:
    """Check c and the multipliers of the equalities. `row_numbers` are the user's, for each row of the space.

    The gradient's residual is relative to the range of q, or to the largest |Kc| if q is constant. Its
    rounding error counts against it.
    """
    space = qp.space
    rows = np.arange(space.n) if qp.rows is None else qp.rows
    groups = np.zeros(len(c), dtype=int) if qp.groups is None else qp.groups
    beta = qp.sum_by_row(c)
    g = space.matvec(beta)
    gradient = qp.q - qp.compute_f(g, intercepts) - (0 if qp.d is None else qp.d * c)
    violations = np.maximum(np.where(c < qp.upper, gradient, 0), np.where(c > qp.lower, -gradient, 0))
    violations += space.rounding_error(beta)
    gradient_scale = (np.ptp(qp.q) / 2 or compute_max_magnitude(g)) + TINY
    c_scale = compute_max_magnitude(c) + TINY
    imbalance = compute_max_magnitude(np.bincount(groups, c, len(qp.totals)) - qp.totals) / c_scale

    def build_condition(group: str, name: str, values: Array) -> Condition:
        by_row = np.zeros(row_numbers.max() + 1)
        np.maximum.at(by_row, row_numbers[rows], values)
        return Condition.from_violations(group, name, by_row)

    conditions = [
        build_condition(STATIONARITY, "no feasible direction raises the dual", violations / gradient_scale),
        build_condition(DUAL, "α is within its bounds", np.maximum(qp.lower - c, c - qp.upper) / c_scale),
        Condition(DUAL, "the equalities hold", imbalance),
        *check_kernel_values(space, beta, g),
    ]
    return StationarityCertificate(
        sort_conditions(conditions), -math.inf, math.inf, tol, notes=(INDEFINITE_NOTE,)
    )
