"""Name the cause of a wrong answer, if exactly one known cause is confirmed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from karush.auditing import hypotheses, parameters, variants
from karush.auditing.context import MAX_ERROR, MIN_ERROR, Answer, AuditContext
from karush.auditing.convergence import FitRecord, explain_fit
from karush.auditing.evidence import Hypothesis
from karush.auditing.intercepts import (
    ZERO_ONE,
    describe_intercept,
    find_intercept_cause,
    is_intercept_optimal,
)
from karush.core.arrays import Array
from karush.core.errors import NoSolutionError
from karush.duality.candidate import CertifiedPoint
from karush.solvers.certification import check_solution_exists

SIGNED = (
    "α was multiplied by y, as in scikit-learn's dual_coef_: its entries are negative for one class. "
    "Pass |α|."
)
INPUT_MISTAKES = (
    hypotheses.generate_beta_hypotheses,
    hypotheses.generate_lam_hypotheses,
    hypotheses.generate_gamma_hypotheses,
    variants.generate_scaling_hypotheses,
)
CODING_MISTAKES = (  # which a library's fitted model does not have
    hypotheses.generate_recovery_hypotheses,
    hypotheses.generate_scale_hypotheses,
    variants.generate_dual_hypotheses,
    variants.generate_variant_hypotheses,
    variants.generate_loss_hypotheses,
)
# The same two groups for a problem that is not `is_standard`.
GENERAL_INPUT_MISTAKES = (
    hypotheses.generate_beta_hypotheses,
    parameters.generate_parameter_hypotheses,
    hypotheses.generate_gamma_hypotheses,
    variants.generate_scaling_hypotheses,
)
GENERAL_CODING_MISTAKES = (hypotheses.generate_scale_hypotheses, parameters.generate_problem_hypotheses)


def diagnose_answer(
    context: AuditContext, answer: Answer, certified: CertifiedPoint, record: FitRecord | None
) -> list[str]:
    """Return sentences on why an answer is not optimal. `record` is None unless it is a model's."""
    sentences, fallback = explain_fit(context, answer, certified, record) if record else ([], "")
    if sentences:
        return sentences
    answer, sign_sentences = _correct_signs(context, answer)
    try:
        context.deadline.raise_if_expired()
        causes, observation = _find_causes(context, answer, is_model=record is not None)
    except TimeoutError:
        causes = []
        observation = ""
    if causes or fallback:
        return sign_sentences + (causes or [fallback])
    if sign_sentences and not context.deadline.expired and context.compute_error(answer) <= MAX_ERROR:
        certified = context.certify_answer(answer)
        if certified.certificate.optimal:
            return sign_sentences
        return [f"{sign_sentences[0]} With that corrected, {certified.certificate.reason}."]
    reason = certified.certificate.reason
    remarks = " ".join(filter(None, ["The cause is unknown.", observation, record.advice if record else ""]))
    return [f"{reason[0].upper()}{reason[1:]}. {remarks}"]


def _correct_signs(context: AuditContext, answer: Answer) -> tuple[Answer, list[str]]:
    """Return the answer with α ≥ 0, if its signs follow a pattern, and the sentence that names it."""
    if answer.alpha is None or not answer.alpha.any():
        return answer, []
    signed = [(context.y, [SIGNED]), (-context.y, [SIGNED.replace("by y", "by −y")])]
    negated = (-1, ["α has the wrong sign: these Lagrange multipliers are never negative. Pass −α."])
    corrections: list[tuple[Array | float, list[str]]] = [(1, []), *signed * context.is_classifier, negated]
    for factor, sentences in corrections:
        corrected = answer.multiply_parts(alpha=factor)
        if corrected.alpha.min() >= -MAX_ERROR * corrected.alpha.max():
            return corrected, sentences
    return answer, []


def _find_causes(context: AuditContext, answer: Answer, is_model: bool) -> tuple[list[str], str]:
    """Return the confirmed causes, or else an observation that holds without one."""
    error = context.compute_error(answer)
    is_beta_optimal = context.certify_answer(replace(answer, beta0=None)).certificate.optimal
    observation = _describe_parts(context, answer, error)
    if not is_beta_optimal:
        part = _select_part(context, answer)
        part_error = error if part is answer else context.compute_error(part)
        is_extreme = context.is_standard and not is_model and part_error > 0.5
        if is_extreme and (sentence := _explain_extreme(context, part)):
            return [sentence], ""
        matches = _select_best_hypotheses(generate_error_hypotheses(context, part, is_model))
        if context.deadline.expired:  # the hypotheses that were not tested are not ruled out
            return [], ""
        if len({m.sentences[0] for m in matches}) == 1 and all(m.is_confirmed(part_error) for m in matches):
            *sentences, last = (s for s in matches[0].sentences if all(s in m.sentences for m in matches))
            return [*sentences, last + _describe_accuracy(matches[0])], ""
        for match in matches:
            is_closer = max(match.error, MIN_ERROR) <= match.max_ratio * part_error
            if match.observation and match.explains_beta0 and is_closer:
                observation = f"{match.observation}{_describe_accuracy(match)} Other problems can share it."
    if error <= MAX_ERROR and not is_intercept_optimal(context, answer, error):
        if cause := find_intercept_cause(context, answer, error):
            return [cause], ""
        if is_beta_optimal:
            observation = f"Only the intercept is wrong. {describe_intercept(context, answer)}"
    return [], observation


def _select_best_hypotheses(hypotheses: Iterator[Hypothesis]) -> list[Hypothesis]:
    """Return the most accurate hypothesis, and those that its accuracy does not rule out."""
    matches = [hypothesis for hypothesis in hypotheses if hypothesis.error <= MAX_ERROR]
    matches = [match for match in matches if match.explains_beta0] or matches
    least_error = min((match.error for match in matches), default=0.0)
    return [match for match in matches if match.error <= 10 * max(least_error, MIN_ERROR)]


def _describe_accuracy(hypothesis: Hypothesis) -> str:
    return f" This holds to a relative error of {hypothesis.error:.0e}." if hypothesis.error > 1e-5 else ""


def _select_part(context: AuditContext, answer: Answer) -> Answer:
    """Keep one of α and β: α is better evidence, unless only β is wrong or α does not determine it."""
    if answer.alpha is None or answer.beta is None:
        return answer
    dual = replace(answer, beta=None)
    primal = replace(answer, alpha=None)
    if (
        context.is_l1
        or context.ridge == 0
        or context.compute_error(dual) <= MAX_ERROR < context.compute_error(primal)
    ):
        return primal
    return dual


def generate_error_hypotheses(context: AuditContext, answer: Answer, is_model: bool) -> Iterator[Hypothesis]:
    """Yield every hypothesis that applies to α alone or β alone, until the deadline."""
    inputs = INPUT_MISTAKES if context.is_standard else GENERAL_INPUT_MISTAKES
    coding = CODING_MISTAKES if context.is_standard else GENERAL_CODING_MISTAKES
    for generate in inputs if is_model else (*inputs, *coding):
        if not context.deadline.expired:
            yield from generate(context, answer)


def _explain_extreme(context: AuditContext, answer: Answer) -> str | None:
    """Explain β = 0 or a diverging α. Each has several causes, which the answer cannot distinguish."""
    if answer.alpha is not None:
        return _explain_ray(context, answer.alpha) if context.has_box and context.lam else None
    if context.y.ndim > 1 or np.ptp(context.space.matvec(answer.beta)) > 1e-6:
        return None
    if answer.beta0 is not None and answer.beta0 > (12 if context.is_logistic else 1 + MAX_ERROR):
        consequence = ": rows labelled 0 then constrain nothing, and β = 0 with a large β₀ is optimal"
        return ZERO_ONE.format(consequence) + " Training on the positive class alone has the same result."
    return (
        "β = 0, so f is constant. That is the result if y is a column of shape (n, 1), which broadcasts "
        "against f to n × n (use y.ravel()). It is also the result if β was never updated or was rounded "
        "to 0, and of any other problem in which no feature is worth its penalty."
    )


def _explain_ray(context: AuditContext, alpha: Array) -> str | None:
    """Without α ≤ lam the dual of inseparable classes is unbounded, and a solver stops far along a ray."""
    length = context.space.compute_norm(context.space.rmatvec(context.y * alpha))
    error = max(length / context.space.radius, abs(context.y @ alpha), -alpha.min()) / alpha.sum()
    try:
        if (alpha / context.weights).max() > 1e4 * context.lam and 0 <= error < 1e-3:
            check_solution_exists(context.with_lam(np.inf).family, context.deadline)
    except NoSolutionError:
        return (
            f"α reaches {alpha.max():.3g}, in a direction along which the dual objective is unbounded. That "
            "is the result if the upper bound α ≤ lam is left out, or if lam or the scale of α is far larger."
        )
    return None


def _describe_parts(context: AuditContext, answer: Answer, error: float) -> str:
    """State which part of the answer is optimal or nearly so, if any is."""
    if answer.rho is not None and answer.unit == 1:
        without_rho = context.certify_answer(replace(answer, rho=None))
        if without_rho.certificate.optimal:
            return f"Only ρ is wrong: it is {answer.rho:.6g} and should be {without_rho.point.rho:.6g}."
    if answer.alpha is not None and answer.beta is not None:
        if context.certify_answer(replace(answer, alpha=None)).certificate.optimal:
            return "β and β₀ are optimal, but α does not hold their Lagrange multipliers."
        if (
            not (context.is_l1 or context.ridge == 0)
            and context.certify_answer(Answer(answer.alpha)).certificate.optimal
        ):
            formula = context.family.names.beta if context.qp else "β = Σαyx"
            return f"α is optimal, but {formula.replace(' = ', ' is not ')}."
    subject = "Apart from β₀, the answer" if context.problem.has_intercept else "The answer"
    return f"{subject} has a relative error of {error:.0e}." if error <= 0.05 else ""
