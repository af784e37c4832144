"""Hypotheses for the problems beyond the standard classifiers: other parameters, intercepts and losses."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from karush.auditing.context import MAX_ERROR, Answer, AuditContext, compute_relative_error
from karush.auditing.estimation import estimate_bound, estimate_epsilon, estimate_lam, estimate_nu
from karush.auditing.evidence import Hypothesis, count_dimensions, evaluate_hypothesis, find_bounded
from karush.auditing.hypotheses import (
    describe_lam,
    get_lam_conventions,
    get_linear_baseline,
    join_causes,
    select_value,
)
from karush.auditing.variants import Variant
from karush.duality.columns import append_constant
from karush.formulations import Formulation, Penalized, SquaredHinge


def generate_parameter_hypotheses(context: AuditContext, answer: Answer) -> Iterator[Hypothesis]:
    """Yield the lam, the nu and the epsilon for which the answer is nearest to optimal."""
    if 0 < (lam := context.problem.get_lam() or 0) < math.inf:
        from_bound = answer.alpha is not None and context.qp and context.qp.d is None
        estimate = estimate_bound(context, answer.alpha) if from_bound else estimate_lam(context, answer)
        yield from _generate_best(_evaluate_lam, context, answer, estimate, lam)
    if nu := context.problem.get_regularization().get("nu"):
        yield from _generate_best(_evaluate_nu, context, answer, min(estimate_nu(context, answer), 1.0), nu)
    if (epsilon := getattr(context.family, "epsilon", None)) is not None:
        yield from _generate_best(
            _evaluate_epsilon, context, answer, estimate_epsilon(context, answer), epsilon
        )


def _generate_best(
    evaluate: Callable[[AuditContext, Answer, float], Hypothesis],
    context: AuditContext,
    answer: Answer,
    estimate: float,
    actual: float,
) -> Iterator[Hypothesis]:
    if 1e-100 < estimate < 1e100 and not math.isclose(estimate, actual, rel_tol=MAX_ERROR):
        yield select_value(lambda value: evaluate(context, answer, value), estimate, [])[1]


def _evaluate_lam(context: AuditContext, answer: Answer, lam: float) -> Hypothesis:
    conventions = [] if context.is_l1 else get_lam_conventions(context)
    causes = [cause for value, cause in conventions if math.isclose(value, lam, rel_tol=1e-4)]
    values = f"{describe_lam(context, lam, 0.0)}.{join_causes(causes)}"
    hypothesis = _evaluate_bound("lam", values, context.with_lam(lam), answer)
    return replace(hypothesis, baseline=min(hypothesis.baseline, get_linear_baseline(context, answer)))


def _evaluate_nu(context: AuditContext, answer: Answer, nu: float) -> Hypothesis:
    values = (
        f"nu = {nu:.6g}, not nu = {context.family.nu:g}. That is also the result if data points that are no "
        "support vectors are left out or have other weights, which changes nu·n."
    )
    if context.has_free_margin:  # the scale of the answer follows from ρ, which depends on nu
        answer = answer.to_given_scale()
        factor = 1.0 if answer.alpha is None else nu / answer.alpha.sum()
        answer = replace(answer.multiply_parts(alpha=factor, beta0=factor), unit=factor)
    return _evaluate_bound("nu", values, context.with_parameters(nu=nu), answer)


def _evaluate_epsilon(context: AuditContext, answer: Answer, epsilon: float) -> Hypothesis:
    values = f"epsilon = {epsilon:.6g}, not epsilon = {context.family.epsilon:g}."
    return _evaluate_value("epsilon", values, context.with_parameters(epsilon=epsilon), answer)


def _evaluate_value(name: str, values: str, other: AuditContext, answer: Answer) -> Hypothesis:
    hypothesis = evaluate_hypothesis(f"The answer is optimal for another {name}: {values}", other, answer)
    return replace(hypothesis, observation=f"The answer is optimal for {values}")


def _evaluate_bound(name: str, values: str, other: AuditContext, answer: Answer) -> Hypothesis:
    """Test a parameter that sets the bound on α. Other weights are ruled out only by rows at that bound."""
    hypothesis = _evaluate_value(name, values, other, answer)
    if hypothesis.error > MAX_ERROR or other.is_logistic or other.problem.loss_name == "squared hinge":
        return hypothesis
    if other.qp is None:
        return replace(hypothesis, equation_count=0)
    is_bounded = find_bounded(other, other.certify_answer(replace(answer, beta0=None)).point.alpha)
    bounded_count = int(is_bounded.sum())
    is_tested = bounded_count > 2 and set(other.signs[is_bounded]) == set(other.signs)
    count = hypothesis.equation_count + (bounded_count - 1) * (answer.alpha is not None)
    return replace(hypothesis, equation_count=count * is_tested)


def generate_problem_hypotheses(context: AuditContext, answer: Answer) -> Iterator[Hypothesis]:
    """Yield another treatment of the intercept, the other hinge loss, and α exchanged with α*."""
    problem = context.problem
    if context.data.task == "regression" and answer.alpha is not None:
        sentence = "The coefficients have the wrong sign: they are α* − α, or y was negated."
        exchanged = replace(answer, alpha=context.to_multipliers(-context.get_coefficients(answer.alpha)))
        hypothesis = evaluate_hypothesis(sentence, context, replace(exchanged, beta0=None))
        yield replace(hypothesis, equation_count=int(np.count_nonzero(answer.alpha)) - 2)
    if not hasattr(problem, "fit_intercept") or context.y.ndim > 1:
        return
    toggled = replace(problem, fit_intercept=not problem.has_intercept)  # type: ignore[call-arg]
    sentence = "The answer has a free intercept, but this problem has β₀ = 0."
    if problem.has_intercept:
        sentence = Variant(constant=0.0).sentences[0].replace("yᵀα", "Σc")
        if problem.is_linear:
            yield from _generate_penalised_intercept(context, answer, toggled)
    try:
        other = AuditContext(toggled, context.data, context.tol, context.deadline)
    except ValueError:  # a conditionally semidefinite kernel needs the intercept
        pass
    else:
        yield _require_intercept(evaluate_hypothesis(sentence, other, answer))
    if context.qp and context.is_classifier and 0 < (problem.get_lam() or 0) < math.inf:
        is_hinge = context.qp.d is None
        form = SquaredHinge if is_hinge else Penalized
        exchanged_loss = form(lam=context.lam, kernel=problem.kernel, fit_intercept=problem.has_intercept)
        sentence = (
            f"The answer minimises the {exchanged_loss.loss_name} loss, not the {problem.loss_name} loss: "
            f"it solves {exchanged_loss}."
        )
        yield evaluate_hypothesis(sentence, context.with_problem(exchanged_loss), answer)


def _generate_penalised_intercept(
    context: AuditContext, answer: Answer, problem: Formulation
) -> Iterator[Hypothesis]:
    """`problem` has no intercept, and gets a column of ones."""
    data = replace(context.data, X=append_constant(context.data.X), columns=None)
    other = AuditContext(problem, data, context.tol, context.deadline)
    (sentence,) = Variant(constant=1.0).sentences
    if answer.alpha is not None:
        hypothesis = evaluate_hypothesis(sentence, other, Answer(answer.alpha))
        beta0 = context.get_coefficients(answer.alpha).sum()
        explains_beta0 = answer.beta0 is None or compute_relative_error(answer.beta0, beta0) <= MAX_ERROR
        yield replace(hypothesis, explains_beta0=explains_beta0)
    elif answer.beta0 is not None:
        hypothesis = evaluate_hypothesis(sentence, other, Answer(beta=np.append(answer.beta, answer.beta0)))
        yield replace(
            hypothesis, equation_count=min(hypothesis.equation_count, count_dimensions(context) + 1)
        )


def _require_intercept(hypothesis: Hypothesis) -> Hypothesis:
    """A cause that concerns β₀ is not confirmed by an answer whose β₀ it does not explain."""
    return hypothesis if len(hypothesis.sentences) == 1 else replace(hypothesis, equation_count=0)
