"""One point on a path, as `karush path --lam` and `--budget` show it."""

from dataclasses import dataclass
from typing import Any, Self

from karush.display.result import Result, Table
from karush.homotopy.result import Path
from karush.models.solution import Solution


@dataclass(frozen=True, repr=False, eq=False)
class PathPoint(Result):
    """A solution, with its lam and its budget."""

    solution: Solution
    lam: float | tuple[float, float]
    budget: float

    @classmethod
    def from_path(cls, path: Path, lam: float | None, budget: float | None) -> Self:
        solution = path.at(lam=lam, budget=budget)
        if budget is None:
            return cls(solution, solution.problem.lam, path.budget(solution.problem.lam))
        low, high = path.lam(budget)
        return cls(solution, low if low == high else (low, high), budget)

    def format_summary(self) -> str:
        return self.solution.format_summary()

    def get_summary_fields(self) -> dict[str, Any]:
        return {"lam": self.lam, "budget": self.budget, **self.solution.get_summary_fields()}

    def get_columns(self) -> Table:
        return self.solution.get_columns()

    def get_printed_columns(self) -> Table:
        return {}

    def to_dict(self) -> dict[str, Any]:
        return {**self.solution.to_dict(), "lam": self.lam, "budget": self.budget}
