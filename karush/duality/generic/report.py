"""The verdict of `kkt`, from the bounds and the conditions."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from karush.core.formatting import format_value
from karush.display.blocks import Block, Grid
from karush.display.result import to_json_value
from karush.duality.certificate import PRIMAL, Certificate
from karush.duality.generic.records import ConstraintRecord, Value

if TYPE_CHECKING:
    import pandas as pd

APPROXIMATE = 0.05  # an answer that is accurate to this is described as approximately optimal
MAX_PRINTED_ROWS = 20
MAX_PRINTED_ENTRIES = 4
MAX_LISTED_FAILURES = 6
SIGN_CONVENTION = (
    "L = {sign}f + Σ λ·(lhs − rhs) over lhs <= rhs (λ ≥ 0) and lhs == rhs, as in CVXPY's dual_value; "
    "slack = rhs − lhs"
)


@dataclass(frozen=True, repr=False)
class KKTReport(Certificate):
    """The certificate of a point of any CVXPY problem, as `kkt` returns it.

    Attributes
    ----------
    lower, upper : float
        Bounds on the optimal value. One that could not be established is infinite.
    conditions : tuple of Condition
        The KKT conditions at the point.
    tol : float
        The relative accuracy that was asked for.
    objective : float
        The objective at the point.
    objective_scale : float or None
        What errors of the objective are divided by: the absolute optimal value, unless that is 0.
    objective_error : float
        An upper bound on the distance of `objective` from the optimal value, over `objective_scale`.
    counter_evidence : tuple of str
        What shows that the point or its multipliers are not optimal to `tol`.
    obstacle : str
        Why the problem or its optimal value could not be checked; empty if nothing was in the way.
    sign_error : str
        Which multipliers satisfy the conditions with the opposite sign; empty if none were found to.
    values : dict
        The point that was checked, as ``{variable: value}``.
    constraints : tuple of ConstraintRecord
        The slack, multiplier and activity of each constraint, and then of each bound on a variable.
    solution : dict or None
        The best feasible point that was found, as ``{variable: value}``. It proves one of the bounds.
    optimal_multipliers : dict or None
        The multipliers that prove the other bound, as ``{constraint: multiplier}``.
    infeasible : bool
        Whether checked Farkas multipliers show that no point is feasible.
    ray : dict or None
        For an unbounded problem, a checked direction ``{variable: d}``. Each ``solution + t·d`` with t ≥ 0
        is feasible, and improves the objective without bound as t grows.
    variable_names : dict
        The name that the report uses for each variable, by its ``id``.
    is_maximization : bool
        Whether the objective is maximised. The Lagrangian then holds its negative.
    """

    objective: float = math.nan
    objective_scale: float | None = None
    objective_error: float = math.inf
    counter_evidence: tuple[str, ...] = ()
    obstacle: str = ""
    sign_error: str = ""
    values: dict[cp.Variable, Value] = field(default_factory=dict, compare=False)
    constraints: tuple[ConstraintRecord, ...] = field(default=(), compare=False)
    solution: dict[cp.Variable, Value] | None = field(default=None, compare=False)
    optimal_multipliers: dict[cp.Constraint, Value] | None = field(default=None, compare=False)
    infeasible: bool = False
    ray: dict[cp.Variable, Value] | None = field(default=None, compare=False)
    variable_names: dict[int, str] = field(default_factory=dict, compare=False)
    is_maximization: bool = False

    @property
    def unbounded(self) -> bool:
        """Whether `solution` and `ray` show that the objective has no bound."""
        return self.ray is not None

    @property
    def sign_convention(self) -> str:
        """The Lagrangian that the multipliers belong to."""
        has_cones = any(
            isinstance(record.constraint, cp.constraints.cones.Cone) for record in self.constraints
        )
        cone_term = "; a cone constraint s ∈ K adds −⟨λ, s⟩ with λ in the dual cone" * has_cones
        return SIGN_CONVENTION.format(sign="−" * self.is_maximization) + cone_term

    @property
    def relative_gap(self) -> float:
        """The distance from `objective` to the farther bound, over `objective_scale`."""
        return self.objective_error

    @property
    def verdict(self) -> str:
        """One of "optimal", "not optimal" and "undecided"."""
        if self.optimal:
            return "optimal"
        return "not optimal" if self.counter_evidence else "undecided"

    @property
    def worst_residual(self) -> float:
        """The largest residual of a condition; NaN if nothing could be checked."""
        return super().worst_residual if self.conditions else math.nan

    @property
    def accuracy(self) -> float:
        """The smallest `tol` at which this evidence gives the verdict "optimal"."""
        errors = [c.residual if c.group == PRIMAL else c.residual * c.residual for c in self.conditions]
        return max(math.inf if math.isnan(error) else error for error in [self.objective_error, *errors])

    @property
    def reason(self) -> str:
        """Why the verdict is not "optimal"; empty if it is."""
        if self.optimal:
            return ""
        parts = list(self.counter_evidence)
        if not self.counter_evidence and self.obstacle:
            parts.append(self.obstacle)
        parts += [self.sign_error] * bool(self.sign_error)
        verb = "fails" if self.counter_evidence else "was not shown to hold"
        failures = self.failures
        listed = failures[:MAX_LISTED_FAILURES]
        parts += [f"{c.group} {verb} ({c.name}, residual {c.residual:.1e})" for c in listed]
        parts += [f"and {len(failures) - len(listed)} more"] * (len(failures) > len(listed))
        if self.accuracy <= APPROXIMATE:
            digit = 10 ** math.floor(math.log10(self.accuracy))
            accuracy = f"{math.ceil(1.001 * self.accuracy / digit) * digit:.0e}"
            advice = "Solve with tighter tolerances, or pass" if self.counter_evidence else "It passes with"
            return (
                f"the answer is approximately optimal, with an accuracy of {accuracy} that is too low for "
                f"tol = {self.tol:g}: {'; '.join(parts)}. {advice} tol={accuracy}."
            )
        return "; ".join(parts)

    def format_summary(self) -> str:
        return "optimal" if self.optimal else f"{self.verdict}: {self.reason}"

    def get_summary_fields(self) -> dict[str, Any]:
        fields = {"objective": self.objective, "objective_scale": self.objective_scale}
        return fields | super().get_summary_fields() if self.conditions else {"tol": self.tol}

    def get_printed_columns(self) -> dict[str, Any]:
        indices = _select_rows([not condition.holds(self.tol) for condition in self.conditions])
        table = super().get_printed_columns()
        if len(indices) == len(self.conditions):
            return table
        omitted = {"group": f"... {len(self.conditions)} in all"}
        return {key: [*(cells[i] for i in indices), omitted.get(key)] for key, cells in table.items()}

    def to_dict(self) -> dict[str, Any]:
        """Convert the report to the types that JSON has.

        Returns
        -------
        dict
            The verdict, the bounds, the conditions, and the numbers of each variable and constraint.
        """
        keys = ("verdict", "lower", "upper", "objective", "objective_scale", "accuracy", "sign_convention")
        record_keys = ("name", "expression", "slack", "multiplier", "active")
        numbers = {
            "values": self._key_by_name(self.values),
            "constraints": [{key: getattr(r, key) for key in record_keys} for r in self.constraints],
            "solution": self._key_by_name(self.solution),
            "infeasible": self.infeasible,
            "ray": self._key_by_name(self.ray),
        }
        return super().to_dict() | {key: getattr(self, key) for key in keys} | to_json_value(numbers)

    def to_frame(self, table: str = "conditions") -> pd.DataFrame:
        """Convert one of the report's tables to a DataFrame.

        Parameters
        ----------
        table : {"conditions", "variables", "constraints"}, default="conditions"
            The last two have a row for each entry of a variable, and for each scalar constraint or cone.

        Returns
        -------
        pandas.DataFrame
            The whole table. The column "index" holds flat indices in NumPy's order.

        Raises
        ------
        ValueError
            If `table` is none of these.
        """
        import pandas as pd

        match table:
            case "conditions":
                return super().to_frame()
            case "variables":
                rows = [
                    (self.variable_names[variable.id], index, entry)
                    for variable, value in self.values.items()
                    for index, entry in enumerate(np.ravel(value))
                ]
                return pd.DataFrame(rows, columns=["variable", "index", "value"])
            case "constraints":
                entries = [(r.name, *entry) for r in self.constraints for entry in r._iterate_entries()]
                return pd.DataFrame(entries, columns=["constraint", "index", "slack", "multiplier", "active"])
        raise ValueError(f'table must be "conditions", "variables" or "constraints", not {table!r}')

    def _key_by_name(self, point: dict[cp.Variable, Value] | None) -> dict[str, Value] | None:
        return None if point is None else {self.variable_names[v.id]: value for v, value in point.items()}

    def _build_blocks(self) -> list[Block]:
        summary, *tables = super()._build_blocks()
        points = {"value": self.values}
        if self.ray is not None and self.solution is not None:
            points |= {"feasible point": self.solution, "ray": self.ray}
        blocks = [summary, *build_point_grid(points, self.variable_names)]
        if self.constraints:
            records = self.constraints
            indices = _select_rows([bool(np.any(record.active)) for record in records])
            rows = [_format_record(records[index]) for index in indices]
            rows += [[f"... {len(records)} in all", "", "", "", ""]] * (len(indices) < len(records))
            blocks.append(
                Grid(["constraint", "expression", "slack", "multiplier", "active"], rows, plain=True)
            )
            blocks.append(Grid((), [["signs", self.sign_convention]], plain=True))
        return blocks + tables


def build_point_grid(points: dict[str, dict[cp.Variable, Value]], names: dict[int, str]) -> list[Block]:
    """A table with a row for each variable and a column for each nonempty point, if there is one."""
    points = {title: point for title, point in points.items() if point}
    variables = list(next(iter(points.values()), ()))
    rows = [
        [names[variable.id], *(format_entries(point[variable]) for point in points.values())]
        for variable in variables[:MAX_PRINTED_ROWS]
    ]
    rows += [[f"... {len(variables)} in all", *[""] * len(points)]] * (len(variables) > len(rows))
    return [Grid(["variable", *points], rows, plain=True)] if rows else []


def format_entries(value: Value) -> str:
    """Five digits of the first few entries."""
    if isinstance(value, list):
        return "(" + ", ".join(map(format_entries, value)) + ")"
    if np.ndim(value) == 0:
        return f"{value + 0.0:.5g}"
    if value.size <= MAX_PRINTED_ENTRIES + 2:
        return "[" + ", ".join(map(format_entries, value)) + "]"
    first = ", ".join(map(format_entries, value.ravel()[:MAX_PRINTED_ENTRIES]))
    return f"[{first}, ... {'×'.join(map(str, value.shape))} in all]"


def _format_record(record: ConstraintRecord) -> list[str]:
    active = np.ravel(record.active)
    activity = format_value(active[0]) if active.size == 1 else f"{active.sum()} of {active.size}"
    if active.any() and not active.all():
        activity += f": {format_value(np.flatnonzero(active))}"
    numbers = [format_entries(record.slack), format_entries(record.multiplier)]
    return [record.name, record.expression, *numbers, activity]


def _select_rows(is_preferred: list[bool]) -> list[int]:
    """The indices of the rows to print, in their order."""
    return sorted(np.argsort(np.logical_not(is_preferred), kind="stable")[:MAX_PRINTED_ROWS].tolist())
