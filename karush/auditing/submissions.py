"""Audit a user's own CVXPY problem: compare it with the formulation, then certify its answer."""

import inspect
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from karush.auditing.claims import Claim
from karush.auditing.context import AuditContext
from karush.auditing.extraction import extract_answer, get_stored_point
from karush.auditing.fitted import build_solution_claim
from karush.auditing.judgement import audit_claim
from karush.auditing.report import Audit, Distances
from karush.core.arrays import to_dense
from karush.core.deadline import Deadline, get_active_deadline
from karush.core.errors import NoSolutionError
from karush.core.warning_filters import suppress_warnings
from karush.duality.certificate import Certificate
from karush.formulations import (
    DualQP,
    Formulation,
    GeometricMargin,
    HingeLoss,
    KernelLogistic,
    Logistic,
    LogisticDual,
    MaxMargin,
    NearestPoints,
    Penalized,
)
from karush.models.solution import Solution
from karush.solvers.generic.kkt import kkt
from karush.verification.pairs.instances import extract_problem
from karush.verification.pairs.sides import Orientation, Side
from karush.verification.pairs.verdict import Finding, build_report, decide_verdict
from karush.verification.report import EQUIVALENT, INCONCLUSIVE, NOT_EQUIVALENT

SOLVER_TOL = 1e-3  # stored values that are optimal to this are as accurate as a solver's defaults make them
COMPARISON_SHARE = 0.8  # of the time limit; the rest is for the answer
HARD_MARGIN_FORMS = (MaxMargin, GeometricMargin, NearestPoints)

type Arrays = tuple[Any, Any, Any]  # X, y and the weights


def audit_submission(
    problem: Formulation, arrays: Arrays, submission: object, tol: float, deadline: Deadline
) -> Audit:
    context = AuditContext(problem, problem.data(*arrays), tol, deadline)
    if callable(submission):
        takes_rows_only = problem.target_type == "none" and len(inspect.signature(submission).parameters) == 1
        submission = submission(*arrays[: 1 if takes_rows_only else 2])
    declared = extract_problem(submission, "submission")
    side = Side("the submission", declared, tol)
    with np.errstate(all="ignore"), suppress_warnings():
        forms = _build_orientations(context, arrays, side)
        for each in (side, *(orientation.source for orientation in forms)):
            _ = each.interval  # the report needs these even if the comparison runs out of time
        try:
            with Deadline(COMPARISON_SHARE * deadline.remaining):
                finding = _compare_declarations(problem, arrays, forms)
                if finding.verdict != EQUIVALENT and (match := _match_nu_convention(context, arrays, side)):
                    orientation, finding = match
                    forms[orientation] = problem
        except TimeoutError:
            finding = Finding(INCONCLUSIVE, "the time limit ran out before the comparison was complete.")
        source = (finding.orientation or next(iter(forms))).source
        comparison = build_report(finding, source, side)
        stored_error = _check_stored_values(declared)
        z = None
        if side.model:
            z = get_stored_point(side.model) if stored_error else side.model.optimum.z
        answer = None if z is None else extract_answer(context, arrays, forms, finding, z)
    result = None
    if answer is not None:
        result = audit_claim(Claim(problem, context.data, answer, is_submission=True), tol, deadline)
    is_right = comparison.equivalent and not stored_error
    if (is_right and not (result and result.optimal)) or math.isinf(comparison.primal.value):
        result = _audit_own_optimum(context) or result
    result = result or Audit(problem, Certificate((), -math.inf, math.inf, tol), [], Distances(), None, True)
    diagnosis = _list_findings(finding, result, stored_error)
    notes = [note for note in result.notes if "No beta0" not in note]
    if not stored_error and all(variable.value is not None for variable in declared.variables()):
        notes.append(
            f"The stored values solve the submission to {SOLVER_TOL:g}. It was solved again accurately."
        )
    if stored_error and result.certificate.optimal:  # the error is in a variable that the classifier lacks
        result = replace(result, certificate=Certificate((), -math.inf, math.inf, tol))
    is_decided = (
        finding.verdict == NOT_EQUIVALENT
        or bool(stored_error)
        or (comparison.equivalent and result.is_decided)
    )
    is_dual = (
        finding.orientation is not None and finding.orientation.is_dual != forms[finding.orientation].is_dual
    )
    result = replace(result, comparison=comparison, is_dual_submission=is_dual)
    return replace(result, diagnosis=diagnosis, notes=tuple(notes), is_decided=is_decided)


def _list_equivalent_forms(problem: Formulation) -> list[Formulation]:
    """The forms in which a submission may state `problem`."""
    forms: list[Formulation] = []
    kernel = problem.kernel
    shared: dict[str, Any] = {"kernel": kernel, "fit_intercept": problem.has_intercept}
    if problem.has_l1_penalty:
        return [problem]
    if type(problem) in (Penalized, DualQP, HingeLoss, *HARD_MARGIN_FORMS):
        lam = problem.get_lam() or math.inf
        forms = [Penalized(lam=lam, **shared), DualQP(lam=lam, **shared)]
        if lam == math.inf:
            forms += (
                [form(kernel=kernel) for form in HARD_MARGIN_FORMS]
                if problem.has_intercept
                else [MaxMargin(**shared)]
            )
    elif type(problem) in (Logistic, KernelLogistic, LogisticDual):
        ridge = problem.get_regularization()["ridge"]
        primal = (KernelLogistic if ridge else Logistic)(ridge=ridge, **shared)
        forms = [problem if not problem.is_dual else primal, LogisticDual(ridge=ridge, **shared)]
    return forms if problem in forms else [problem, *forms]


def _build_orientations(context: AuditContext, arrays: Arrays, side: Side) -> dict[Orientation, Formulation]:
    """Duals come first for a submission whose value, as a minimum, has the opposite sign to the primal's."""
    problem = context.problem
    forms = _list_equivalent_forms(problem)
    orientations = {
        Orientation(Side(str(form), form.declare(*arrays).problem, side.tol), side, False): form
        for form in forms
    }
    if not (problem.is_dual or type(problem) in (Penalized, Logistic, KernelLogistic)) or len(forms) == 1:
        source = next(orientation.source for orientation, form in orientations.items() if form == problem)
        orientations[Orientation(source, side, True)] = problem
    value = side.interval.value
    is_dual = (value < 0) != (context.family.least_value < 0) if math.isfinite(value) else side.sign < 0
    return dict(
        sorted(orientations.items(), key=lambda item: (item[0].is_dual or item[1].is_dual) != is_dual)
    )


def _compare_declarations(
    problem: Formulation, arrays: Arrays, forms: dict[Orientation, Formulation]
) -> Finding:
    finding = decide_verdict([[orientation] for orientation in forms])
    if (
        finding.verdict != EQUIVALENT
        and not get_active_deadline().expired
        and Penalized in map(type, forms.values())
        and (problem.get_lam() or math.inf) < math.inf
    ):
        hard = Penalized(lam=math.inf, kernel=problem.kernel, fit_intercept=problem.has_intercept)
        side = next(iter(forms)).candidate
        orientation = Orientation(Side(str(hard), hard.declare(*arrays).problem, side.tol), side, False)
        if orientation.complete_trial and decide_verdict([[orientation]]).verdict == EQUIVALENT:
            reason = f"the submission is equivalent to {hard}."
            diagnosis = ["The submission is the hard margin: it is missing the slack ξ."]
            return replace(finding, verdict=NOT_EQUIVALENT, reason=reason, diagnosis=diagnosis)
    return finding


def _match_nu_convention(
    context: AuditContext, arrays: Arrays, side: Side
) -> tuple[Orientation, Finding] | None:
    """Return the comparison with another standard statement of a problem with nu, if one is equivalent."""
    for source in _generate_nu_conventions(context, arrays):
        for orientation in (Orientation(source, side, is_dual) for is_dual in (False, True)):
            if get_active_deadline().expired:
                return None
            if (
                orientation.complete_trial
                and (finding := decide_verdict([[orientation]])).verdict == EQUIVALENT
            ):
                return orientation, finding
    return None


def _generate_nu_conventions(context: AuditContext, arrays: Arrays) -> Iterator[Side]:
    """Yield the problem in LIBSVM's scale, and with ρ ≥ 0, which holds at the optimum and gives Σα ≥ nu."""
    if (factor := context.get_libsvm_factor()) is None:
        return
    declaration = context.problem.declare(*arrays)
    objective = declaration.problem.objective
    constraints = declaration.problem.constraints
    name = str(context.problem)
    yield Side(f"{name} in LIBSVM's scale", cp.Problem(factor**2 * objective, constraints), context.tol)
    if context.has_free_margin:
        bounded = cp.Problem(objective, [*constraints, declaration.variables["rho"] >= 0])
        yield Side(f"{name} with ρ ≥ 0", bounded, context.tol)


def _check_stored_values(problem: cp.Problem) -> str:
    """Why the values that a solved problem holds do not solve it; empty if they do, or it has none."""
    values = {variable: variable.value for variable in problem.variables()}
    if not values or any(
        value is None or not np.isfinite(to_dense(value)).all() for value in values.values()
    ):
        return ""
    report = kkt(problem, values=values, tol=SOLVER_TOL)
    return report.reason if report.verdict == "not optimal" else ""


def _audit_own_optimum(context: AuditContext) -> Audit | None:
    """An equivalent problem has the formulation's optimum, even if no general solver reaches it to `tol`."""
    try:
        attempt = context.attempt
    except NoSolutionError as error:
        certificate = Certificate((), -math.inf, math.inf, context.tol)
        return Audit(
            context.problem, certificate, [f"No answer is optimal. {error}"], Distances(), None, True
        )
    if attempt is None:
        return None
    solution = Solution.from_point(context.problem, context.family, attempt.certified, attempt.run)
    note = "The answer is karush's own solution of the equivalent formulation."
    claim = replace(build_solution_claim(solution, None, None, None), notes=(note,), is_submission=True)
    return audit_claim(claim, context.tol, context.deadline)


def _list_findings(finding: Finding, result: Audit, stored_error: str) -> list[str]:
    """The cause in the declaration, or else what the answer shows."""
    findings = [f"The stored values do not solve the submission itself: {stored_error.rstrip('.')}."] * bool(
        stored_error
    )
    if finding.verdict == EQUIVALENT:
        return findings + result.diagnosis
    reason = finding.reason[0].upper() + finding.reason[1:]
    named = [sentence for sentence in result.diagnosis if "cause is unknown" not in sentence]
    is_unknown = finding.verdict == NOT_EQUIVALENT and "cause is unknown" in finding.diagnosis[0]
    if named and (is_unknown or not result.certificate.conditions) and not stored_error:
        return [*named, reason]
    return [*finding.diagnosis, reason, *findings]
