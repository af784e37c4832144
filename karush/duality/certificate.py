"""The evidence that comes with an answer: named KKT residuals, two bounds and a verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from karush.core.arrays import Array
from karush.display.result import Result, Table

STATIONARITY = "stationarity"
PRIMAL = "primal feasibility"
DUAL = "dual feasibility"
SLACKNESS = "complementary slackness"

GROUPS = (STATIONARITY, PRIMAL, DUAL, SLACKNESS)

WORST_ROWS = 3


@dataclass(frozen=True)
class Condition:
    """One KKT condition and its residual, which does not depend on the data's units.

    Attributes
    ----------
    group : str
        Stationarity, primal feasibility, dual feasibility or complementary slackness.
    name : str
        The condition as a formula.
    residual : float
        The relative violation; 0 if the condition holds exactly.
    rows : tuple of int
        Up to three rows with the largest violations.
    by_construction : bool
        Whether the point was built from this condition, which then tests nothing.
    limit : float or None
        The largest residual that passes, where that is not √tol.
    """

    group: str
    name: str
    residual: float = 0.0
    rows: tuple[int, ...] = ()
    by_construction: bool = False
    limit: float | None = None

    @classmethod
    def from_violations(cls, group: str, name: str, violations: Array) -> Condition:
        """Build a condition from its violation at each row.

        Parameters
        ----------
        group : str
            The KKT group.
        name : str
            The condition as a formula.
        violations : ndarray
            One value per row. A negative value is no violation.

        Returns
        -------
        Condition
            Its residual is the largest violation.
        """
        residual = float(violations.flat[violations.argmax()]) if violations.size else 0.0
        if residual <= 0:
            return cls(group, name)
        remaining = violations.flatten()
        rows: list[int] = []
        while len(rows) < WORST_ROWS and remaining[row := int(remaining.argmax())] > residual / 100:
            rows.append(row)
            remaining[row] = 0
        return cls(group, name, residual, tuple(rows))

    def holds(self, tol: float) -> bool:
        """Test the residual against `limit`, or else √tol.

        Parameters
        ----------
        tol : float
            The tolerance on the relative gap.

        Returns
        -------
        bool
            Whether the condition holds. A NaN residual fails.
        """
        return bool(self.residual <= (math.sqrt(tol) if self.limit is None else self.limit))


def sort_conditions(conditions: list[Condition]) -> tuple[Condition, ...]:
    """The conditions in the order of GROUPS."""
    return tuple(sorted(conditions, key=lambda condition: GROUPS.index(condition.group)))


@dataclass(frozen=True, repr=False)
class Certificate(Result):
    """KKT residuals and bounds on the optimal value, computed from the data and a point alone.

    The optimal value lies in [lower, upper], however inaccurate the point is. The point is optimal if
    (upper − lower)/ abs(upper) ≤ tol and every residual is at most √tol.

    Attributes
    ----------
    conditions : tuple of Condition
        The KKT conditions, by group.
    lower : float
        A lower bound on the optimal value.
    upper : float
        An upper bound on the optimal value. It is infinite if no feasible point is known.
    tol : float
        The tolerance on the relative gap.
    rounding : float
        An estimate of the part of the relative gap that float64 cannot remove.
    notes : tuple of str
        Any assumption or additional step.
    gap_scale : float
        The divisor of the gap where the optimal value is known to be 0; otherwise 0.

    Examples
    --------
    >>> import karush as ks
    >>> certificate = ks.solve(ks.Penalized(), [[0], [1], [3], [4]], [-1, -1, 1, 1]).certificate
    >>> certificate.optimal, certificate.lower <= 0.5 <= certificate.upper
    (True, True)
    """

    conditions: tuple[Condition, ...]
    lower: float
    upper: float
    tol: float
    rounding: float = 0.0
    notes: tuple[str, ...] = ()
    gap_scale: float = 0.0

    @property
    def relative_gap(self) -> float:
        """The gap between the bounds, relative to the magnitude of the upper one, or to `gap_scale`.

        Returns
        -------
        float
            0 if both bounds are 0, and infinite if lower exceeds upper.
        """
        if self.upper == self.lower == 0:
            return 0.0
        scale = max(abs(self.upper), self.gap_scale)
        gap = (self.upper - self.lower) / scale if scale else math.inf
        return gap if gap >= 0 else math.inf

    @cached_property
    def failures(self) -> tuple[Condition, ...]:
        """The conditions that do not hold.

        Returns
        -------
        tuple of Condition
            Empty for an optimal point.
        """
        return tuple(condition for condition in self.conditions if not condition.holds(self.tol))

    @property
    def optimal(self) -> bool:
        """The verdict.

        Returns
        -------
        bool
            Whether the gap is at most tol and every condition holds.
        """
        return bool(self.relative_gap <= self.tol) and not self.failures

    @property
    def residuals(self) -> dict[str, float]:
        """The residual of each condition.

        Returns
        -------
        dict of str to float
            The residuals by name.
        """
        return {condition.name: condition.residual for condition in self.conditions}

    @property
    def worst_residual(self) -> float:
        """The largest residual.

        Returns
        -------
        float
            NaN if any residual is NaN.
        """
        return float(np.max([condition.residual for condition in self.conditions]))

    @property
    def reason(self) -> str:
        """Why the point is not optimal.

        Returns
        -------
        str
            The gap and each failing condition; empty for an optimal point.
        """
        reasons = [f"{c.group} fails ({c.name}, residual {c.residual:.1e})" for c in self.failures]
        if self.lower > self.upper:
            reasons.insert(0, f"the lower bound {self.lower:.17g} exceeds the upper bound {self.upper:.17g}")
        elif not self.relative_gap <= self.tol:
            reasons.insert(0, f"the relative gap {self.relative_gap:.1e} is above tol = {self.tol:g}")
        return "; ".join(reasons)

    def add_note(self, note: str) -> Certificate:
        """Add a note.

        Parameters
        ----------
        note : str
            A full sentence.

        Returns
        -------
        Certificate
            A copy with the note appended.
        """
        return replace(self, notes=(*self.notes, note))

    def convert_bounds(self, units: Callable[[float], float]) -> Certificate:
        """Express the bounds in a monotone function of the objective.

        Parameters
        ----------
        units : callable
            The function. A decreasing one exchanges the bounds.

        Returns
        -------
        Certificate
            A copy with the converted bounds.
        """
        lower, upper = sorted((units(self.lower), units(self.upper)))
        if self.lower > self.upper:  # contradictory bounds stay contradictory
            return replace(self, lower=upper, upper=lower)
        return replace(self, lower=lower, upper=upper)

    def format_summary(self) -> str:
        """State the verdict in one line.

        Returns
        -------
        str
            The first line of the printed result.
        """
        return "optimal" if self.optimal else f"not optimal: {self.reason}"

    def get_summary_fields(self) -> dict[str, Any]:
        """Get the named values that are printed below the table.

        Returns
        -------
        dict
            The values by JSON key.
        """
        return {
            "lower": self.lower,
            "upper": self.upper,
            "relative_gap": self.relative_gap,
            "tol": self.tol,
            "notes": " ".join(self.notes) or None,
        }

    def get_columns(self) -> Table:
        """Get the table with a row for each condition.

        Returns
        -------
        dict
            The values of each column, by JSON key.
        """
        return {
            "group": [c.group for c in self.conditions],
            "condition": [c.name for c in self.conditions],
            "residual": [c.residual for c in self.conditions],
            "holds": [c.holds(self.tol) for c in self.conditions],
            "by_construction": [c.by_construction for c in self.conditions],
            "worst_rows": [c.rows for c in self.conditions],
        }

    def get_printed_columns(self) -> Table:
        """Get the table as it is printed.

        Returns
        -------
        dict
            The values of each column, by display label.
        """
        table = self.get_columns()
        built = table.pop("by_construction")
        residuals = zip(table["residual"], built, strict=True)
        table["residual"] = ["by construction" if given else f"{value:.1e}" for value, given in residuals]
        rows_by_condition = zip(table.pop("worst_rows"), table["holds"], strict=True)
        table["worst rows"] = [
            "" if holds else ", ".join(map(str, rows)) for rows, holds in rows_by_condition
        ]
        return table

    def to_dict(self) -> dict[str, Any]:
        """Convert to plain values.

        Returns
        -------
        dict
            The verdict, the bounds and the conditions, by JSON key.
        """
        return {"optimal": self.optimal, **super().to_dict()}
