"""Checked bounds on a minimum. Every statement of a report rests on these."""

import math
from dataclasses import dataclass

import cvxpy as cp

from karush.solvers.generic.kkt import solve_with_bounds


@dataclass(frozen=True)
class Interval:
    """lower ≤ minimum ≤ upper. Both are ∞ for an infeasible problem, and −∞ for an unbounded one."""

    lower: float = -math.inf
    upper: float = math.inf
    obstacle: str = ""  # why the bounds are not tight
    zero_scale: float = 0.0  # what errors are relative to, if the minimum is 0

    @property
    def value(self) -> float:
        is_known = self.lower == self.upper or math.isfinite(self.upper - self.lower)
        return (self.lower + self.upper) / 2 if is_known else math.nan

    @property
    def magnitude(self) -> float:
        return max([self.zero_scale, *(abs(end) for end in (self.lower, self.upper) if math.isfinite(end))])

    def transform(self, scale: float, shift: float = 0.0) -> Interval:
        lower, upper = sorted((scale * self.lower + shift, scale * self.upper + shift))
        return Interval(lower, upper, self.obstacle, abs(scale) * self.zero_scale)

    def compare_with(self, other: Interval, tolerance: float) -> bool | None:
        """Whether the two minima are within `tolerance`; None if the bounds allow both answers."""
        if self.lower == self.upper == other.lower == other.upper:
            return True
        if self.lower - other.upper > tolerance or other.lower - self.upper > tolerance:
            return False
        return (self.upper - other.lower <= tolerance and other.upper - self.lower <= tolerance) or None


def compute_interval(problem: cp.Problem, tol: float) -> Interval:
    """Bounds on the optimal value of a minimisation, or on the negative of that of a maximisation."""
    report = solve_with_bounds(problem, tol=tol)
    scale = report.objective_scale or 0.0
    is_zero = max(abs(report.lower), abs(report.upper)) <= 2 * tol * scale
    interval = Interval(report.lower, report.upper, report.reason, scale if is_zero else 0.0)
    return interval.transform(-1.0) if isinstance(problem.objective, cp.Maximize) else interval
