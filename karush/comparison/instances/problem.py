"""Any CVXPY problem, judged by `ks.kkt`."""

import math
from functools import cached_property
from typing import Any

import cvxpy as cp

from karush.comparison.fingerprint import compute_fingerprint
from karush.comparison.instances.base import (
    NO_ANSWER,
    Instance,
    describe_checker_failure,
    get_certificate_columns,
)
from karush.comparison.problems import pickle_problem, unpickle_problem
from karush.comparison.requests import ProblemAnswer, ProblemRequest, Request
from karush.comparison.specification import Row, Settings
from karush.core.errors import UnsupportedProblemError
from karush.duality.generic.dualization.api import dualize
from karush.duality.generic.report import KKTReport
from karush.solvers.generic.kkt import kkt, solve_with_bounds


class ProblemInstance(Instance):
    def __init__(self, problem: cp.Problem, is_dual: bool, settings: Settings) -> None:
        super().__init__(settings)
        _check_problem(problem)
        self.payload = pickle_problem(dualize(problem).problem if is_dual else problem)
        self.problem = unpickle_problem(self.payload)  # no solver sees this copy, so none can change it
        self.verdicts: dict[str, Row] = {}  # the repeats of a deterministic solver give the same answer

    def create_request(self, **options: Any) -> ProblemRequest:
        return ProblemRequest(unpickle_problem(self.payload), **options)

    def judge_answer(self, request: Request, answer: object, tol: float) -> Row:
        assert isinstance(request, ProblemRequest)
        if answer is None:
            return NO_ANSWER | self._no_solution_columns
        try:
            if not isinstance(answer, ProblemAnswer):
                answer = ProblemAnswer.from_problem(request.problem, answer)
            key = compute_fingerprint([answer, tol])
            if key not in self.verdicts:
                self.verdicts[key] = self._compute_verdict(answer, tol)
        except ValueError as error:  # the values are missing, not finite or of the wrong shape
            return NO_ANSWER | {"message": str(error)} | self._no_solution_columns
        return self.verdicts[key]

    @cached_property
    def _no_solution_columns(self) -> Row:
        """Empty unless the problem is shown to be infeasible or unbounded."""
        try:
            with self.start_certification_deadline():
                return _describe_no_solution(solve_with_bounds(self.problem, tol=self.settings.gap))
        except Exception:
            return {}

    def _compute_verdict(self, answer: ProblemAnswer, tol: float) -> Row:
        def check_point(tol: float) -> KKTReport:
            with self.start_certification_deadline():
                return kkt(
                    self.problem, values=answer.values, multipliers=answer.multipliers or None, tol=tol
                )

        if not answer.is_finite:
            return NO_ANSWER | {"message": "A value or a multiplier is NaN or infinite."}
        try:
            strict = check_point(self.settings.gap)
            if columns := _describe_no_solution(strict):
                return columns
            is_settled = tol == self.settings.gap or strict.accuracy <= tol
            report = strict if is_settled else check_point(tol)
        except Exception as error:  # the checker failed, which says nothing about the solver
            return describe_checker_failure(error)
        row: Row = {"lower": strict.lower, "upper": strict.upper, "objective": strict.objective}
        is_verified = report.optimal or report.accuracy <= tol
        is_refuted = report.verdict == "not optimal"
        best = min(strict, report, key=lambda each: each.relative_gap)
        if is_verified or is_refuted or math.isfinite(best.relative_gap):
            row |= get_certificate_columns(best) | {"accuracy": min(best.accuracy, 1.0)}
        if not (is_verified or is_refuted):
            return row | {"outcome": "undecided", "message": report.reason}
        # The objective of a point that is far from feasible says nothing, however near the optimum it is.
        row["is_far_from_feasible"] = row["primal_residual"] > math.sqrt(tol)
        message = "" if is_verified else report.reason
        return row | {
            "outcome": "answered",
            "message": message,
            "verified": is_verified,
            "reached": strict.optimal,
        }


def _check_problem(problem: cp.Problem) -> None:
    if problem.is_mixed_integer():
        raise UnsupportedProblemError(
            "The problem has integer variables, and karush checks continuous problems only."
        )
    if not problem.is_dcp():
        raise UnsupportedProblemError("The problem is not convex by CVXPY's rules (DCP).")
    if not problem.variables():
        raise UnsupportedProblemError("The problem has no variable.")
    if unset := [parameter.name() for parameter in problem.parameters() if parameter._value is None]:
        raise UnsupportedProblemError(f"The parameter {unset[0]} has no value.")


def _describe_no_solution(report: KKTReport) -> Row:
    if not (report.infeasible or report.unbounded):
        return {}
    cause = "infeasible" if report.infeasible else "unbounded"
    message = f"The problem is {cause}, as a checked certificate shows."
    return {"outcome": "no solution", "verified": False, "message": message}
