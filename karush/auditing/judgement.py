"""Certify the answer of one claim, and diagnose it."""

from dataclasses import replace

import numpy as np

from karush.auditing.answers import read_answer
from karush.auditing.claims import Claim
from karush.auditing.context import AuditContext
from karush.auditing.diagnosis import diagnose_answer
from karush.auditing.estimation import infer_parameter
from karush.auditing.linear_models import append_constant_column
from karush.auditing.report import Audit, compute_distances
from karush.core.deadline import Deadline
from karush.core.errors import NoSolutionError
from karush.duality.candidate import CertifiedPoint
from karush.duality.certificate import DUAL, Condition
from karush.models.solution import Solution, SolverStats
from karush.solvers.certification import polish
from karush.solvers.declaration_check import check_declaration


def audit_claim(claim: Claim, tol: float, deadline: Deadline) -> Audit:
    claim = append_constant_column(claim)
    context = AuditContext(claim.problem, claim.data, tol, deadline)
    if claim.inferred:
        with np.errstate(all="ignore"):
            context = infer_parameter(context, read_answer(context, claim.answer)[0], claim.inferred)
        note = (
            f"The model does not record {claim.inferred}, so it was inferred as the value that suits it best."
        )
        claim = replace(claim, problem=context.problem, notes=(*claim.notes, note))
    diagnosis = []
    with np.errstate(all="ignore"):  # an arbitrary answer fails; it does not warn
        try:  # certify first, so that the search for the optimum gets only the remaining time
            answer, inactive_alpha, notes = read_answer(context, claim.answer)
            certified = context.certify_answer(answer)
            attempt = context.attempt
        except NoSolutionError as error:
            attempt = None
            context.attempt = None
            diagnosis = [f"No answer is optimal. {error}"]
            answer, inactive_alpha, notes = read_answer(context, claim.answer)
            certified = context.certify_answer(answer)
        certificate = certified.certificate
        if inactive_alpha.size:
            residual = float(np.abs(inactive_alpha).max())
            condition = Condition(DUAL, "α = 0 where the weight is 0", residual, limit=tol)
            certificate = replace(certificate, conditions=(*certificate.conditions, condition))
        if attempt or diagnosis or certificate.optimal:
            reference = attempt.certified if attempt else None if diagnosis else certified
            check_declaration(claim.problem, context.family, reference, deadline)
        # Without the optimum, a failure may be due to the recovered multipliers, or to rounding.
        is_doubtful = answer.alpha is None or certificate.relative_gap <= 2 * certificate.rounding
        is_decided = bool(attempt or diagnosis or certificate.optimal or not is_doubtful)
        if not is_decided:
            diagnosis = [f"karush can neither certify nor refute this answer: {certificate.reason}."]
        if not (certificate.optimal or diagnosis):
            checked = replace(certified, certificate=certificate)
            diagnosis = diagnose_answer(context, answer, checked, claim.record)
        distances = compute_distances(context, certified)
        solution = _recover_solution(context, certified) if claim.is_submission else None
    if deadline.expired:
        notes.append(f"The time limit of {deadline.limit:g} s ran out before everything was tested.")
    elif attempt is None:
        notes.append("karush has no certified optimum of its own, so the distance is not known.")
    optimum = (
        Solution.from_point(claim.problem, context.family, attempt.certified, attempt.run)
        if attempt
        else None
    )
    certificate = certificate.convert_bounds(claim.problem.objective)
    return Audit(
        claim.problem,
        certificate,
        [*claim.differences, *diagnosis],
        distances,
        optimum,
        is_decided,
        (*claim.notes, *notes),
        solution=solution,
    )


def _recover_solution(context: AuditContext, certified: CertifiedPoint) -> Solution:
    """An optimal answer is polished, because an interior-point α has no exact zeros to give the support."""
    if certified.certificate.optimal:
        polished = polish(context.family, certified, context.deadline)
        certified = polished if polished.certificate.optimal else certified
    return Solution.from_point(context.problem, context.family, certified, SolverStats("submission", ""))
