"""What `verify` returns for two CVXPY problems."""

from dataclasses import dataclass, field
from typing import Any

from karush.display.result import Result, Table
from karush.verification.report import EQUIVALENT


@dataclass(frozen=True)
class OptimalValue:
    """The optimal value of one problem, in its own sign, with checked bounds.

    Attributes
    ----------
    status : str
        "optimal", "infeasible", "unbounded" or "undecided". It rests on bounds or a certificate.
    value : float
        The middle of the bounds. It is infinite for an infeasible or unbounded problem, and NaN if undecided.
    lower, upper : float
        Bounds on the optimal value.
    """

    status: str
    value: float
    lower: float
    upper: float


@dataclass(frozen=True)
class VariableMatch:
    """The statement that variable = factor·counterpart at the solutions of the two problems.

    Attributes
    ----------
    variable : str
        A variable of one problem, a part of one, or an affine expression.
    counterpart : str
        A Lagrange multiplier of the other problem, or one of its variables.
    factor : float
        The sign and scale between the two.
    """

    variable: str
    counterpart: str
    factor: float

    def __str__(self) -> str:
        prefix = {1.0: "", -1.0: "minus "}.get(self.factor, f"{self.factor:.6g} times ")
        return f"{self.variable} is {prefix}{self.counterpart}"


@dataclass(frozen=True, repr=False, eq=False)
class PairVerification(Result):
    """The verdict on two problems, with its evidence. It is true only if the verdict is "equivalent".

    Attributes
    ----------
    verdict : str
        "equivalent", "not equivalent" or "inconclusive".
    reason : str
        What the verdict rests on, or what is missing.
    primal, dual : OptimalValue
        The optimal values of the first and of the second argument.
    tol : float
        The relative accuracy to which the optimal values are compared.
    relation : str or None
        "dual" if one problem was matched to the dual of the other, or "reformulation" if to the other.
    matches : list of VariableMatch
        Which variable is which multiplier, or which variable of the other form.
    conventions : list of str
        Differences in sign, scale or a constant that are no error.
    diagnosis : list of str
        The confirmed cause of a difference, or a sentence that it is unknown. Empty if equivalent.
    """

    verdict: str
    reason: str
    primal: OptimalValue
    dual: OptimalValue
    tol: float
    relation: str | None = None
    matches: list[VariableMatch] = field(default_factory=list)
    conventions: list[str] = field(default_factory=list)
    diagnosis: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.equivalent

    @property
    def equivalent(self) -> bool:
        """Whether the verdict is "equivalent"."""
        return self.verdict == EQUIVALENT

    def format_summary(self) -> str:
        return f"{self.verdict}: {self.reason}"

    def get_summary_fields(self) -> dict[str, Any]:
        return {"relation": self.relation, "tol": self.tol}

    def get_columns(self) -> Table:
        keys = ("status", "value", "lower", "upper")
        columns = {key: [getattr(self.primal, key), getattr(self.dual, key)] for key in keys}
        return {"problem": ["first", "second"], **columns}

    def get_printed_columns(self) -> Table:
        columns = dict(self.get_columns())
        return columns | {key: [f"{x:.10g}" for x in columns[key]] for key in ("value", "lower", "upper")}

    def to_dict(self) -> dict[str, Any]:
        """Return the report under the keys of its JSON schema.

        Returns
        -------
        dict
            The verdict, its reason, the matches, conventions and diagnosis, and a table row for each problem.
        """
        verdict = {"equivalent": self.equivalent, "verdict": self.verdict, "reason": self.reason}
        findings = {"conventions": self.conventions, "diagnosis": self.diagnosis}
        return verdict | findings | {"matches": [vars(m).copy() for m in self.matches]} | super().to_dict()

    def _get_findings(self) -> list[str]:
        return [*self.diagnosis, *(f"{match}." for match in self.matches), *self.conventions]
