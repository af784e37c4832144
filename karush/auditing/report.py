"""The result of an audit."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from karush.auditing.context import AuditContext
from karush.core.arrays import Array
from karush.display.result import Result, Table
from karush.duality.candidate import CertifiedPoint
from karush.duality.certificate import Certificate
from karush.formulations import Formulation
from karush.models.solution import Solution

if TYPE_CHECKING:
    from karush.verification import PairVerification


@dataclass(frozen=True)
class Distances:
    """The distances of an answer from the nearest optimum; NaN if no optimum is known.

    Attributes
    ----------
    beta : float
        ‖β − β*‖, in feature space.
    beta0 : float
        The distance of β₀ from the nearest optimal intercept.
    f : float
        The largest absolute difference between f and f* at a training row.
    """

    beta: float = np.nan
    beta0: float = np.nan
    f: float = np.nan


def compute_distances(context: AuditContext, certified: CertifiedPoint) -> Distances:
    if (best := context.optimum) is None:
        return Distances()
    beta = certified.point.beta - best.point.beta
    offset = context.space.compute_offset(beta)
    b = certified.point.b - np.clip(certified.point.b - offset, *context.get_b_interval(best))
    if np.ndim(b):  # softmax does not change when one number is added to every intercept
        b = b - np.mean(b - offset)
    f = np.abs(certified.g - best.g + b).max()
    unit = best.point.rho if context.has_free_margin else 1.0  # a Solution is divided by ρ
    distances = np.array([context.space.compute_norm(beta), np.linalg.norm(b - offset), f]) / unit
    return Distances(*distances.tolist())


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Result):
    """The verdict on an answer. For a model made of several problems, it is that of the worst part.

    Attributes
    ----------
    problem : Formulation
        The problem that the answer was certified against.
    certificate : Certificate
        The KKT residuals and the bounds, for the answer as it was given.
    diagnosis : list of str
        The confirmed causes, or else the failing conditions. It is empty if the answer is optimal, except
        that for a model of LIBLINEAR it begins with how its problem differs from the textbook's.
    distances : Distances
        The distances from the optimum in β, β₀ and f.
    optimum : Solution or None
        The solution that karush found, or None if it certified none within the time limit.
    is_decided : bool
        False if the answer is not certified, but may be optimal: no optimum was found to compare it with.
    notes : tuple of str
        How the answer was read, and what could not be tested.
    parts : dict of str to Audit
        An audit for each two-class problem of a multiclass model.
    comparison : PairVerification or None
        For a submission, its comparison with the formulation, which has the `matches` of its variables.
    solution : Solution or None
        For a submission that has an answer, the solution recovered from it.
    is_dual_submission : bool
        Whether the submission was matched to the dual, which has the Lagrange multipliers as its variables.
    """

    problem: Formulation
    certificate: Certificate
    diagnosis: list[str]
    distances: Distances
    optimum: Solution | None
    is_decided: bool
    notes: tuple[str, ...] = ()
    parts: dict[str, Audit] = field(default_factory=dict)
    comparison: PairVerification | None = None
    solution: Solution | None = None
    is_dual_submission: bool = False

    @property
    def optimal(self) -> bool:
        """Whether the answer passes its certificate, and a submission declares the right problem."""
        return self.certificate.optimal and (self.comparison is None or self.comparison.equivalent)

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

    @property
    def relative_gap(self) -> float:
        """The relative duality gap, (upper − lower) / abs(upper); the largest of all parts."""
        return max([self.certificate.relative_gap, *(part.relative_gap for part in self.parts.values())])

    @property
    def distance(self) -> float:
        """The Euclidean distance of (β, β₀) from the optimum; NaN if that is not known."""
        distance = float(np.hypot(self.distances.beta, self.distances.beta0))
        return max([distance, *(part.distance for part in self.parts.values())])

    def format_summary(self) -> str:
        verdict = "optimal" if self.optimal else "not optimal" if self.is_decided else "not certified"
        if self.comparison is not None:
            return self._format_submission_summary(self.comparison)
        failure_count = sum(not part.optimal for part in self.parts.values())
        scope = f" in {failure_count or 'all'} of its {len(self.parts)} parts" if self.parts else ""
        return f"The answer to {self.problem} is {verdict}{scope}."

    def _format_submission_summary(self, comparison: PairVerification) -> str:
        if comparison.equivalent:
            answer = "and its answer is" if self.optimal else "but its answer is not"
            return f"The submission is equivalent to {self.problem}, {answer} optimal."
        if comparison.verdict == "inconclusive":
            return f"The submission could not be shown to be equivalent to {self.problem}."
        answer = ", although its answer is optimal on this data" * self.certificate.optimal
        return f"The submission is not equivalent to {self.problem}{answer}."

    def get_summary_fields(self) -> dict[str, Any]:
        return {
            **(self.solution.get_classifier_fields() if self.solution else {}),
            "relative_gap": self.relative_gap,
            "tol": self.certificate.tol,
            "lower": self.certificate.lower,
            "upper": self.certificate.upper,
            "optimal_objective": self.optimum and self.optimum.objective,
            "distance": self.distance,
            "largest_error_in_f": self.distances.f,
            "notes": " ".join((*self.certificate.notes, *self.notes)) or None,
        }

    def get_columns(self) -> Table:
        if not self.parts:
            return self.certificate.get_columns()
        names = ("optimal", "relative_gap", "distance")
        return {"part": list(self.parts)} | {k: [getattr(p, k) for p in self.parts.values()] for k in names}

    def get_printed_columns(self) -> Table:
        return self.get_columns() if self.parts else self.certificate.get_printed_columns()

    def to_dict(self) -> dict[str, Any]:
        """Return the audit under the keys of its JSON schema.

        Returns
        -------
        dict
            The summary, the scalar results, the table's rows, the verdict, the diagnosis and the certificate.
        """
        verdict = {"optimal": self.optimal, "diagnosis": self.diagnosis, "certificate": self.certificate}
        return (
            super().to_dict() | verdict | ({} if self.comparison is None else {"comparison": self.comparison})
        )

    def _get_findings(self) -> list[str]:
        if self.comparison is None:
            return self.diagnosis
        return [
            *self.diagnosis,
            *(f"{match}." for match in self.comparison.matches),
            *self.comparison.conventions,
        ]


def combine_audits(parts: dict[str, Audit]) -> Audit:
    """Return the audit of the worst part, with the diagnoses and notes of all."""
    worst = max(parts.values(), key=lambda part: (not part.optimal, part.is_decided, part.relative_gap))
    if len(parts) == 1:
        return worst
    names_by_sentence: dict[str, list[str]] = {}
    for name, part in parts.items():
        for sentence in part.diagnosis:
            names_by_sentence.setdefault(sentence, []).append(name)
    diagnosis = [
        sentence if len(names) == len(parts) else f"{', '.join(names)}: {sentence}"
        for sentence, names in names_by_sentence.items()
    ]
    notes = tuple(dict.fromkeys(note for part in parts.values() for note in part.notes))
    return replace(worst, diagnosis=diagnosis, notes=notes, parts=parts)
