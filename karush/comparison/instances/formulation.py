"""A formulation on its data, judged by the certificate of its family."""

import pickle
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from karush.auditing.answers import read_answer
from karush.auditing.context import Answer, AuditContext, compute_accuracy
from karush.auditing.fitted import build_solution_claim, generate_estimator_claims
from karush.comparison.adapters.base import SolverAdapter
from karush.comparison.adapters.estimators import describe_neighbouring_problem
from karush.comparison.instances.base import (
    NO_ANSWER,
    Instance,
    describe_checker_failure,
    get_certificate_columns,
)
from karush.comparison.requests import FormulationRequest, Request, encode_targets
from karush.comparison.specification import Row, Settings
from karush.core.arrays import to_dense
from karush.core.errors import NoSolutionError, NotCertifiedError, UnsupportedProblemError
from karush.duality.candidate import Candidate
from karush.duality.certificate import Certificate
from karush.models.solution import Solution
from karush.solvers.bridge import is_user_defined
from karush.solvers.certification import certify, check_solution_exists
from karush.solvers.declaration_check import check_declaration

ANSWER_KEYS = {"alpha", "beta", "beta0", "rho", "coefficients", "support", "status", "iterations"}
ROUNDING_SAFETY_FACTOR = 10  # a certificate's `rounding` is an estimate, not a bound


class FormulationInstance(Instance):
    def __init__(self, formulation: bytes, data: bytes, settings: Settings) -> None:
        super().__init__(settings)
        self.formulation = formulation
        self.data = data
        self.declaration_error: str | None = None
        problem = pickle.loads(formulation)
        rows = pickle.loads(data)
        if len(rows.classes) > 2 and not problem.many_classes:
            raise UnsupportedProblemError(
                f"This problem takes two classes, and the data has {len(rows.classes)}."
            )
        try:
            self.context = AuditContext(problem, rows, settings.gap, self.start_certification_deadline())
        except ValueError as error:  # such as a kernel that is not positive semidefinite
            raise UnsupportedProblemError(str(error)) from None

    def create_request(self, **options: Any) -> FormulationRequest:
        return FormulationRequest(pickle.loads(self.formulation), pickle.loads(self.data), **options)

    def prepare_run(self, adapter: SolverAdapter, request: Request) -> None:
        assert isinstance(request, FormulationRequest)
        adapter.prepare_run(request, self.context.family)

    def judge_answer(self, request: Request, answer: object, tol: float) -> Row:
        self.context.deadline = self.start_certification_deadline()
        if self.declaration_error is None:
            self.declaration_error = _find_declaration_error(self.context)
        if self.declaration_error:
            return {"outcome": "undecided", "message": self.declaration_error}
        row = compute_verdict(self.context, answer, tol)
        difference = describe_neighbouring_problem(answer, self.context.problem)
        if difference and row["outcome"] == "answered" and not row["reached"]:
            message = "; ".join(filter(None, [difference, row["message"]]))
            return row | {"neighbouring_problem": True, "message": message}
        return row


def _find_declaration_error(context: AuditContext) -> str:
    """Why a certificate of the family says nothing about a user's declared problem; empty if it does."""
    if not is_user_defined(context.problem):
        return ""
    try:
        try:
            optimum = context.optimum
        except NoSolutionError:
            optimum = None
        else:
            if optimum is None:
                return "No certified optimum was found with which to compare the declared problem."
        check_declaration(context.problem, context.family, optimum, context.deadline)
    except (ValueError, NotCertifiedError, TimeoutError) as error:
        return str(error)
    return ""


def compute_verdict(context: AuditContext, answer: object, tol: float | None) -> Row:
    """The columns that the certificate fills. `verified` is absent where there is no verdict."""
    row = dict(NO_ANSWER)
    try:
        with np.errstate(all="ignore"):
            try:
                point = None if answer is None else _parse_answer(context, answer)
            except NoSolutionError:
                raise
            except ValueError as error:  # the values are missing, not finite or of the wrong shape
                return row | {"message": str(error)}
            if point is not None:
                row = _certify_answer(context, point, max(tol or 0, context.tol))
        if not row.get("reached"):
            with suppress(TimeoutError):
                check_solution_exists(context.family, context.deadline)
    except NoSolutionError as error:
        return row | {"outcome": "no solution", "verified": False, "message": str(error)}
    except Exception as error:  # the checker failed, which says nothing about the solver
        return describe_checker_failure(error)
    return row


def _certify_answer(context: AuditContext, point: Candidate | Answer, tol: float) -> Row:
    """`reached` is the verdict at the study's gap, and `verified` the one at `tol`, which may be looser."""
    if isinstance(point, Candidate):
        certified = certify(context.family, point, context.tol, context.deadline)
    else:
        certified = context.certify_answer(point)
    certificate = certified.certificate
    loosened = replace(certificate, tol=tol)
    bounds = certificate.convert_bounds(context.problem.objective)
    row = get_certificate_columns(certificate)
    row |= {"accuracy": compute_accuracy(certificate), "lower": bounds.lower, "upper": bounds.upper}
    row["objective"] = context.problem.objective(
        certified.dual if context.problem.is_dual else certified.primal
    )
    if not loosened.optimal and (reason := _explain_undecided(context, point, loosened)):
        return row | {"outcome": "undecided", "message": reason}
    row |= {"outcome": "answered", "message": loosened.reason}
    return row | {"verified": loosened.optimal, "reached": certificate.optimal}


def _explain_undecided(context: AuditContext, point: Candidate | Answer, certificate: Certificate) -> str:
    """Why a failed certificate is no evidence against the answer; empty if it is evidence."""
    if context.deadline.expired:
        return f"Certification exceeded the timeout of {context.deadline.limit:g} s."
    if isinstance(point, Answer) and point.alpha is None and context.optimum is None:
        return "The answer has no multipliers, and no certified optimum was found to supply them."
    tol = certificate.tol
    rounding_error = ROUNDING_SAFETY_FACTOR * certificate.rounding
    if tol < rounding_error < 1 and certificate.relative_gap <= tol + rounding_error:
        return f"float64 rounding error is too large to decide at the tolerance {tol:g}."
    return ""


def _parse_answer(context: AuditContext, answer: Any) -> Candidate | Answer:
    if isinstance(answer, Candidate):
        return answer
    if isinstance(answer, Solution):
        answer = build_solution_claim(answer, None, None, None).answer
    elif hasattr(answer, "coef_") and not hasattr(answer, "support_"):
        answer = {"beta": to_dense(answer.coef_).T, "beta0": getattr(answer, "intercept_", 0.0)}
    elif hasattr(answer, "fit"):
        claims = generate_estimator_claims(answer, context.data.X, encode_targets(context.data), None)
        answer = next(claims).answer
    elif not isinstance(answer, Mapping) or answer.keys() - ANSWER_KEYS:
        raise ValueError(
            "A solver's function returns a dict of alpha or beta, with beta0, status and iterations if it "
            f"has them, or a Solution or a fitted model, but this one returned {answer!r:.60}."
        )
    return read_answer(context, dict(answer))[0]
