"""What every instance provides, and the columns that its verdicts share."""

from abc import ABC, abstractmethod
from typing import Any

from karush.comparison.adapters.base import SolverAdapter
from karush.comparison.requests import Request
from karush.comparison.specification import Row, Settings
from karush.core.deadline import Deadline
from karush.duality.certificate import DUAL, PRIMAL, STATIONARITY, Certificate

NO_ANSWER: Row = {"outcome": "no answer", "message": "The solver gave no usable values."}
RESIDUAL_GROUPS = {"primal_residual": (PRIMAL,), "dual_residual": (STATIONARITY, DUAL)}


class Instance(ABC):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def create_request(self, **options: Any) -> Request:
        """With new copies of all inputs, so that no state passes from one run to the next."""

    def prepare_run(self, adapter: SolverAdapter, request: Request) -> None:  # noqa: B027  (optional)
        """Raise UnsupportedProblemError for what can be refused before the timer starts."""

    @abstractmethod
    def judge_answer(self, request: Request, answer: object, tol: float) -> Row:
        """The verdict's columns. `reached` is at the study's gap, and `verified` at the looser `tol`.

        `verified` is absent where there is no verdict.
        """

    def start_certification_deadline(self) -> Deadline:
        return Deadline(max(60, 5 * self.settings.time_limit))


def get_certificate_columns(certificate: Certificate) -> Row:
    row: Row = {"relative_gap": certificate.relative_gap, "worst_residual": certificate.worst_residual}
    for column, groups in RESIDUAL_GROUPS.items():
        row[column] = max((c.residual for c in certificate.conditions if c.group in groups), default=0.0)
    return row


def describe_checker_failure(error: Exception) -> Row:
    return {"outcome": "undecided", "message": f"Certification raised {type(error).__name__}: {error}"}
