"""The result of `find_iis`."""

from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from karush.core.formatting import format_value
from karush.display.blocks import Block
from karush.display.result import Result, to_json_value
from karush.display.tables import Table
from karush.duality.generic.formatting import format_briefly
from karush.duality.generic.records import Value
from karush.duality.generic.report import MAX_PRINTED_ROWS, build_point_grid, format_entries

FARKAS_STATEMENT = "Σ λ·(lhs − rhs) ≥ 1 at every point, whereas these constraints would make it at most 0"


@dataclass(frozen=True, repr=False, eq=False)
class IISReport(Result):
    """An irreducible infeasible subsystem (IIS) of a CVXPY problem, as `find_iis` returns it.

    Attributes
    ----------
    verdict : {"infeasible", "feasible", "undecided"}
        The first rests on checked Farkas multipliers, and the second on a checked point.
    reason : str
        Why the verdict is "undecided"; otherwise empty.
    names : dict
        The name of each constraint of the subsystem, as ``{constraint: name}``.
    rows : dict
        The entries or cones of each that take part, as ``{constraint: flat indices in NumPy's order}``.
    multipliers : dict
        The Farkas multipliers, as ``{constraint: λ}`` in the shape and sign of ``dual_value``. They are 0
        outside `rows`, and scaled so that Σ λ·(lhs − rhs) ≥ 1 at every point.
    irreducible : bool
        Whether a checked feasible point was found for the subsystem without each one of its rows.
    solution : dict or None
        For a feasible problem, a feasible point, as ``{variable: value}``.
    variable_names : dict
        The name that the report uses for each variable, by its ``id``.
    """

    verdict: str
    reason: str = ""
    names: dict[cp.Constraint, str] = field(default_factory=dict)
    rows: dict[cp.Constraint, tuple[int, ...]] = field(default_factory=dict)
    multipliers: dict[cp.Constraint, Value] = field(default_factory=dict)
    irreducible: bool = False
    solution: dict[cp.Variable, Value] | None = None
    variable_names: dict[int, str] = field(default_factory=dict)

    @property
    def constraints(self) -> list[cp.Constraint]:
        """The problem's own constraints in the subsystem, then any bounds on variables and domains."""
        return list(self.rows)

    @property
    def infeasible(self) -> bool:
        """Whether the verdict is "infeasible"."""
        return self.verdict == "infeasible"

    def format_summary(self) -> str:
        if self.verdict == "feasible":
            return "feasible: a checked point satisfies every constraint, so there is no infeasible subsystem"
        if not self.infeasible:
            return f"undecided: {self.reason}"
        count = sum(map(len, self.rows.values()))
        if count == 1:
            return "infeasible: this row can never hold"
        statement = "the rest hold without any one of them" if self.irreducible else "fewer may conflict too"
        return f"infeasible: these {count} rows cannot hold together, and {statement}"

    def get_summary_fields(self) -> dict[str, Any]:
        if not self.infeasible:
            return {"irreducible": None, "certificate": None}
        return {"irreducible": self.irreducible, "certificate": FARKAS_STATEMENT}

    def get_columns(self) -> Table:
        return self._build_table(self.constraints)

    def get_printed_columns(self) -> Table:
        table = self._build_table(self.constraints[:MAX_PRINTED_ROWS])
        table["rows"] = list(map(format_value, table["rows"]))
        table["multipliers"] = list(map(format_entries, table["multipliers"]))
        if len(self.rows) <= MAX_PRINTED_ROWS:
            return table
        omitted = {"constraint": f"... {len(self.rows)} in all"}
        return {key: [*cells, omitted.get(key)] for key, cells in table.items()}

    def to_dict(self) -> dict[str, Any]:
        solution = {self.variable_names[v.id]: value for v, value in (self.solution or {}).items()} or None
        return to_json_value({"verdict": self.verdict, **super().to_dict(), "solution": solution})

    def _build_table(self, constraints: list[cp.Constraint]) -> Table:
        return {
            "constraint": [self.names[constraint] for constraint in constraints],
            "expression": [format_briefly(constraint, self.variable_names) for constraint in constraints],
            "rows": [self.rows[constraint] for constraint in constraints],
            "multipliers": [self._select_multipliers(constraint) for constraint in constraints],
        }

    def _select_multipliers(self, constraint: cp.Constraint) -> Value:
        """Those of the listed rows; for cones, the whole multiplier."""
        multiplier = self.multipliers[constraint]
        if isinstance(multiplier, list) or isinstance(constraint, cp.PSD):
            return multiplier
        return np.ravel(multiplier)[list(self.rows[constraint])]

    def _build_blocks(self) -> list[Block]:
        return super()._build_blocks() + build_point_grid({"value": self.solution or {}}, self.variable_names)
