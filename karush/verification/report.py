"""What `verify` returns."""

from dataclasses import dataclass
from typing import Any

from karush.core.arrays import Array
from karush.core.errors import NoSolutionError
from karush.display.result import Result, Table
from karush.duality.certificate import Certificate
from karush.formulations import Formulation
from karush.models.solution import Solution, SolverStats
from karush.verification.answers import Answer

EQUIVALENT = "equivalent"
NOT_EQUIVALENT = "not equivalent"
INCONCLUSIVE = "inconclusive"

CERTIFIED = "certified"
WRONG = "wrong"
UNDECIDED = "undecided"

SUBSTITUTED = "KKT check"  # in place of a solver's name


@dataclass(frozen=True)
class FormulationResult:
    """The result for one formulation in a `Verification`.

    Attributes
    ----------
    form : Formulation
        The formulation, with its parameters.
    solver : str
        The solver of the reported answer, or "KKT check" if the certified point was substituted into the
        declaration's KKT conditions and the declaration was not solved.
    status : str
        That solver's own status, which decides nothing.
    outcome : str
        "certified", "wrong" or "undecided".
    reason : str
        Why the outcome is not "certified"; otherwise empty.
    objective : float or None
        In common units: ½‖β‖² + lam·Σwξ, or Σw·loss + ridge·‖β‖². None without an answer.
    distance : float or None
        The largest difference in f from the reference, at the rows.
    certificate : Certificate or None
        With its bounds in the formulation's own units.
    """

    form: Formulation
    solver: str
    status: str
    outcome: str
    reason: str = ""
    objective: float | None = None
    distance: float | None = None
    certificate: Certificate | None = None


def build_no_solution_result(form: Formulation, error: NoSolutionError) -> FormulationResult:
    return FormulationResult(form, "native", "", WRONG, f"there is no solution: {error}".rstrip("."))


def build_result(
    form: Formulation, stats: SolverStats, outcome: str, reason: str, answer: Answer | None, reference: Answer
) -> FormulationResult:
    fields = (form, stats.solver, stats.status, outcome, reason)
    if answer is None:
        return FormulationResult(*fields)
    certificate = answer.certified.certificate.convert_bounds(form.objective)
    return FormulationResult(*fields, answer.objective, answer.compute_distance(reference), certificate)


@dataclass(frozen=True, repr=False, eq=False)
class Verification(Result):
    """The verdict of `verify`, with its evidence. It is true only if the verdict is "equivalent".

    Attributes
    ----------
    verdict : str
        "equivalent", "not equivalent" or "inconclusive".
    reason : str
        The evidence for the verdict, or what is missing.
    lines : tuple of FormulationResult
        One for each formulation and, last, one for the reference that distances are measured from.
    solution : Solution or None
        From a dual form's polished α, or else the reference; None if neither is certified.
    tol : float
        The relative gap that certifies a formulation.
    """

    verdict: str
    reason: str
    lines: tuple[FormulationResult, ...]
    solution: Solution | None
    tol: float

    def __bool__(self) -> bool:
        return self.equivalent

    @property
    def equivalent(self) -> bool:
        """Whether the verdict is "equivalent"."""
        return self.verdict == EQUIVALENT

    @property
    def beta(self) -> Array | None:
        """The coefficients β of `solution`; None without it or without explicit features."""
        return None if self.solution is None else self.solution.beta

    @property
    def beta0(self) -> Array | float | None:
        """The intercept β₀ of `solution`, one per class for softmax."""
        return None if self.solution is None else self.solution.beta0

    @property
    def support(self) -> Array | None:
        """The row indices of the support vectors of `solution`."""
        return None if self.solution is None else self.solution.support

    def format_summary(self) -> str:
        return f"{self.verdict}: {self.reason}"

    def get_summary_fields(self) -> dict[str, Any]:
        if self.solution is None:
            return {"kernel": str(self.lines[-1].form.kernel), "tol": self.tol}
        return {
            "kernel": str(self.lines[-1].form.kernel),
            "recovered_from": f"{type(self.solution.problem).__name__} by {self.solution.solver}",
            **self.solution.get_classifier_fields(),
            "tol": self.tol,
            "notes": " ".join(self.solution.certificate.notes) or None,
        }

    def get_columns(self) -> Table:
        certificates = [line.certificate for line in self.lines]
        return {
            "form": [str(line.form) for line in self.lines],
            "solver": [line.solver for line in self.lines],
            "objective": [line.objective for line in self.lines],
            "gap": [c and c.relative_gap for c in certificates],
            "worst_KKT_residual": [c and c.worst_residual for c in certificates],
            "distance_in_f": [line.distance for line in self.lines],
            "outcome": [line.outcome for line in self.lines],
            "solver_said": [line.status for line in self.lines],
            "reason": [line.reason for line in self.lines],
        }

    def get_printed_columns(self) -> Table:
        table = self.get_columns()
        kernel = f"kernel={self.lines[-1].form.kernel}"  # printed once, below the table

        def format_column(key: str, format_spec: str) -> list[str | None]:
            return [None if value is None else format(value, format_spec) for value in table[key]]

        return {
            "form": [name.replace(f", {kernel}", "").replace(kernel, "") for name in table["form"]],
            "solver": table["solver"],
            "objective": format_column("objective", ".10g"),
            "gap": format_column("gap", ".1e"),
            "KKT residual": format_column("worst_KKT_residual", ".1e"),
            "distance in f": format_column("distance_in_f", ".1e"),
            "outcome": table["outcome"],
        }

    def to_dict(self) -> dict[str, Any]:
        verdict = {"equivalent": self.equivalent, "verdict": self.verdict, "reason": self.reason}
        return verdict | super().to_dict()
