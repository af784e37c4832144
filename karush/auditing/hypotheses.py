"""Hypotheses that correct the answer, or change a parameter of its problem."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from karush.auditing.context import MAX_ERROR, MIN_ERROR, Answer, AuditContext, compute_relative_error
from karush.auditing.estimation import estimate_bound, estimate_gamma, estimate_lam
from karush.auditing.evidence import Hypothesis, count_dimensions, evaluate_hypothesis
from karush.auditing.intercepts import ZERO_ONE, is_intercept_optimal
from karush.core.parameters import ridge_from_lam
from karush.duality.recovery import compute_intercept_interval, compute_slack
from karush.kernels.definitions import RBF, compute_scale_gamma

MIN_GAMMA_EFFECT = 1e-5  # the least error at twice a gamma for which the answer identifies that gamma
NO_HALF = "the ½ is left out of the dual's ½αᵀQα, or the kernel is doubled"

type Conventions = list[tuple[float, str]]  # a parameter's value, and the confusion that gives it


def generate_beta_hypotheses(context: AuditContext, answer: Answer) -> Iterator[Hypothesis]:
    """Yield mistakes in the sign of β and the order of its entries."""
    if answer.beta is None or context.y.ndim > 1:
        return
    negated = answer.multiply_parts(beta=-1, beta0=-1)
    error = context.compute_error(negated)
    if error <= MAX_ERROR and is_intercept_optimal(context, negated, error):
        sentence = "f was negated: β and β₀ both have the wrong sign."
        if context.is_classifier:
            sentence = (
                "The labels were swapped, or f was negated: this is the optimum with the two classes "
                f"exchanged. The positive class is {context.data.classes[1].item()!r}."
            )
        yield Hypothesis((sentence,), error, count_dimensions(context) + (answer.beta0 is not None))
    elif error <= MAX_ERROR:
        hypothesis = evaluate_hypothesis("β has the wrong sign.", context, answer.multiply_parts(beta=-1))
        yield replace(hypothesis, equation_count=count_dimensions(context))
    if context.is_explicit and context.optimum is not None:
        order = np.argsort(answer.beta)[np.argsort(np.argsort(context.optimum.point.beta))]
        sentence = "β holds the optimum's entries in another order, as if the columns of X were reordered."
        hypothesis = evaluate_hypothesis(sentence, context, replace(answer, beta=answer.beta[order]))
        yield replace(hypothesis, equation_count=count_dimensions(context) - 1)


def generate_recovery_hypotheses(context: AuditContext, answer: Answer) -> Iterator[Hypothesis]:
    """Yield mistakes in computing β from an optimal α."""
    if (
        answer.beta is None
        or context.y.ndim > 1
        or not context.is_explicit
        or context.is_l1
        or not context.optimum
    ):
        return
    alpha = context.optimum.point.alpha
    for labels, sentence in (
        (context.y > 0, ZERO_ONE.format(" in β = Σαyx, so β sums over the positive class only")),
        (1, "β was computed as Σαx, without the labels. It is Σαyx."),
    ):
        error = compute_relative_error(answer.beta, context.get_beta(Answer(context.y * labels * alpha)))
        yield Hypothesis((sentence,), error, count_dimensions(context))


def generate_scale_hypotheses(context: AuditContext, answer: Answer) -> Iterator[Hypothesis]:
    """Yield a multiple of the optimum, and the dual without its ½, whose α is half the optimum at 2·lam."""
    if context.optimum is None:
        return
    best = context.optimum.point
    answer = answer.to_given_scale()
    if answer.alpha is None:
        name = "β"
        factor = np.divide(context.space.compute_norm(answer.beta), context.space.compute_norm(best.beta))
    else:
        name = "α"
        factor = answer.alpha.sum() / best.alpha.sum()
    if not 1e-100 < factor < 1e100 or (context.has_free_margin and abs(factor - 1) < MAX_ERROR):
        return
    scale = ", before that is divided by ρ" * context.has_free_margin
    sentence = f"{name} is scaled: it is {factor:.6g} times the optimum's{scale}."
    if is_libsvm := math.isclose(factor, context.get_libsvm_factor() or 0, rel_tol=1e-4):
        sentence += (
            f" That is LIBSVM's scale, 0 ≤ α ≤ 1: divide by {'n' if context.is_classifier else 'nu·n'}."
        )
    if name == "α" and math.isclose(factor * (context.lam or 0), 1, rel_tol=MAX_ERROR):
        sentence += " Multiply it by lam."
    has_half = context.has_box and context.is_standard
    is_half = has_half and math.isclose(factor, 0.5, rel_tol=MAX_ERROR)
    sentence += f" That is also the result if {NO_HALF}." if is_half else ""
    rescaled = Answer(answer.alpha / factor) if name == "α" else Answer(beta=answer.beta / factor)
    scaled = evaluate_hypothesis(sentence, context, rescaled)
    if name == "α" and not (context.is_standard or is_libsvm):  # rounding also keeps equal values equal
        distinct_count = len(np.unique(np.round(best.alpha / best.alpha.max(), 6)))
        scaled = replace(scaled, equation_count=distinct_count - 2)
    elif name == "α":
        scaled = replace(scaled, equation_count=int(np.count_nonzero(best.alpha)) - 2)
    else:
        scaled = replace(scaled, equation_count=count_dimensions(context) - 1)
        if not (context.is_standard or is_libsvm):  # weights and penalties can nearly keep the direction too
            scaled = replace(scaled, equation_count=scaled.equation_count - 1, max_ratio=1e-3)
        # A β₀ that is not scaled alike shows a cause that merely preserves the direction of β.
        rescaled = answer.multiply_parts(beta=1 / factor, beta0=1 / factor)
        if scaled.error <= MAX_ERROR and not is_intercept_optimal(context, rescaled, scaled.error):
            scaled = replace(scaled, explains_beta0=False)
    if context.has_free_margin and not is_libsvm:  # any error in ρ also scales an answer that is divided by ρ
        observation = f"{name} is proportional to the optimum's, but its scale is neither Σα = nu nor ρ = 1."
        scaled = replace(scaled, equation_count=0, observation=observation)
    is_squared = context.problem.loss_name == "squared hinge"
    if is_squared and np.bincount(context.y[best.alpha > 0] > 0, minlength=2).min() < 2:
        scaled = replace(scaled, equation_count=0)  # the weight of a class's only support vector scales β too
    compared = (rescaled,) if context.has_free_margin else (answer, rescaled)
    yield replace(scaled, baseline=min(get_linear_baseline(context, each) for each in compared))
    if context.lam and has_half and not (is_half and scaled.error <= MAX_ERROR):
        sentence = f"2{name} is optimal at twice this lam, which is the result if {NO_HALF}."
        doubled = Answer(answer.alpha, answer.beta).multiply_parts(alpha=2, beta=2)
        yield evaluate_hypothesis(sentence, context.with_lam(2 * context.lam), doubled)


def get_linear_baseline(context: AuditContext, answer: Answer) -> float:
    """Return the relative difference between losses: where f varies little, all give one direction of β."""
    if answer.beta is None:
        return 1.0
    f_unit = context.optimum.f_unit if context.qp and context.optimum else 1.0
    return float(np.ptp(context.space.matvec(answer.beta)) / f_unit) ** 2 / 30


def generate_lam_hypotheses(context: AuditContext, answer: Answer) -> Iterator[Hypothesis]:
    """Yield the hard margin, or else the lam for which the answer is nearest to optimal."""
    slack = np.zeros(len(context.y))
    if not context.is_logistic:
        g = context.space.matvec(context.get_beta(answer))
        slack = compute_slack(
            context.y * (g + sum(compute_intercept_interval(context.y, g, context.weights)) / 2)
        )
    if context.has_box and slack.max() < 0.1 and context.lam != math.inf:
        hard_margin = context.with_lam(math.inf)
        if hard_margin.compute_error(answer) <= MAX_ERROR:
            bound = (hard_margin.certify_answer(answer).point.alpha / context.weights).max()
            sentence = (
                f"The answer is optimal for the hard margin, and for any lam from {bound:.4g} up. That is "
                "the result if the upper bound α ≤ lam or the slack variables are left out, or if lam or the "
                "weights are larger."
            )
            yield replace(evaluate_hypothesis(sentence, hard_margin, answer), observation=sentence)
            return
    from_alpha = context.has_box and answer.alpha is not None
    estimate = estimate_bound(context, answer.alpha) if from_alpha else estimate_lam(context, answer)
    if not 1e-100 < estimate < 1e100:
        return
    conventions = get_lam_conventions(context)
    total_slack = float(context.weights @ slack)

    def evaluate_lam(lam: float) -> Hypothesis:
        causes = [cause for value, cause in conventions if math.isclose(value, lam, rel_tol=1e-6)]
        if context.lam and math.isclose(total_slack, context.lam, rel_tol=MAX_ERROR):
            causes.append("lam is used as the budget C of Σξ ≤ C")
        other = context.with_lam(lam)
        values = f"{describe_lam(context, lam, total_slack)}.{join_causes(causes)}"
        sentence = f"The answer is optimal for another lam: {values}"
        hypothesis = evaluate_hypothesis(sentence, other, answer)
        count = hypothesis.equation_count
        if hypothesis.error <= MAX_ERROR and not context.is_logistic:
            bound = context.weights * (lam if context.has_box else 1)
            alpha = other.certify_answer(replace(answer, beta0=None)).point.alpha
            bounded_labels = context.y[alpha >= (1 - 10 * MAX_ERROR) * bound]
            count += (len(bounded_labels) - 1) * from_alpha
            count *= len(set(bounded_labels)) == 2  # or a class weight has the same optimum
        observation = f"The answer is optimal for {values}"
        baseline = 1.0 if from_alpha else get_linear_baseline(context, answer)
        return replace(hypothesis, equation_count=count, baseline=baseline, observation=observation)

    log_range = 0.03 if from_alpha or context.is_logistic else 1  # β can be constant over a range of lam
    nearby = [value for value, _ in conventions if abs(math.log(value / estimate)) < log_range]
    yield select_value(evaluate_lam, estimate, nearby)[1]


def select_value(
    evaluate: Callable[[float], Hypothesis], estimate: float, named_values: list[float]
) -> tuple[float, Hypothesis]:
    """Prefer a named or round value that is as accurate as the estimate, which is a fitted parameter."""
    fitted = evaluate(estimate)
    rounded = [float(f"{estimate:.2g}")] if fitted.error < 0.1 else []
    tested = [(value, evaluate(value)) for value in (*named_values, *rounded)]
    value, best = min(tested, key=lambda pair: max(pair[1].error, MIN_ERROR), default=(estimate, None))
    if best and best.error <= max(3 * fitted.error, MIN_ERROR):
        return value, best
    return estimate, replace(fitted, equation_count=fitted.equation_count - 1)


def join_causes(causes: list[str]) -> str:
    return f" That is the result if {', or if '.join(causes)}." if causes else ""


def get_lam_conventions(context: AuditContext) -> Conventions:
    lam = context.lam
    n = float(context.weights.sum())
    if lam is None:
        budget = context.family.budget
        return [(budget, "the budget is used as lam, the C of scikit-learn and LIBSVM")] if budget else []
    mean_loss = "is used as the λ of mean loss + λ/2·‖β‖², which gives 1/(nλ)"
    conventions = [
        (1 / (2 * lam), "lam is confused with the ridge of loss + ridge·‖β‖², though ridge = 1/(2·lam)"),
        (lam / 2, "the ½ is left out of ½‖β‖²"),
        (2 * lam, "the penalty is halved, as in ridge/2·‖β‖² or C = 1/ridge"),
        (1 / lam, "lam multiplies ½‖β‖² and not the loss, which gives 1/lam"),
        (lam / n, "the loss is averaged over the n rows and not summed, which gives lam/n"),
        (lam * n, "lam is multiplied by the number of rows n"),
        (1 / (n * lam), f"lam {mean_loss}"),
        *([(lam / 2, "the loss is lam/2·Σξ²")] if context.problem.loss_name == "squared hinge" else []),
        *([(2 * lam / n, f"ridge {mean_loss}")] if context.ridge else []),
    ]
    return conventions if lam < math.inf else []


def describe_lam(context: AuditContext, lam: float, total_slack: float) -> str:
    if context.lam is None:
        return f"lam = {lam:.6g}, which spends a budget of {total_slack:.4g}, not {context.family.budget:g}"
    if context.ridge is None:
        return f"lam = {lam:.6g}, not lam = {context.lam:g}"
    equivalent = "" if context.is_l1 else f" (lam = {lam:.6g})"
    return f"ridge = {ridge_from_lam(lam):.6g}{equivalent}, not ridge = {context.ridge:g}"


def generate_gamma_hypotheses(context: AuditContext, answer: Answer) -> Iterator[Hypothesis]:
    """Yield the width of the RBF kernel for which the answer is nearest to optimal."""
    if not isinstance(context.space.kernel, RBF) or context.is_explicit:
        return
    expected = context.space.kernel.gamma or 1.0
    conventions = _get_gamma_conventions(context, expected)

    def evaluate_gamma(gamma: float) -> Hypothesis:
        if context.deadline.expired:
            return Hypothesis((), 1.0)
        causes = [cause for value, cause in conventions if math.isclose(value, gamma, rel_tol=1e-6)]
        values = f"gamma = {gamma:.6g}, not gamma = {expected:.6g}.{join_causes(causes)}"
        sentence = (
            f"The answer is optimal for another gamma: {values} "
            "The kernel is exp(−gamma·‖x − z‖²), with gamma = 1/(2σ²) for the width sigma, σ."
        )
        other = AuditContext(
            replace(context.problem, kernel=RBF(gamma=gamma)), context.data, context.tol, context.deadline
        )
        hypothesis = evaluate_hypothesis(sentence, other, answer)
        return replace(hypothesis, observation=f"The answer is optimal for {values}")

    estimate = estimate_gamma(context, answer, expected)
    named_values = [value for value, _ in conventions if not estimate or 0.5 < value / estimate < 2]
    gamma, best = select_value(evaluate_gamma, estimate or expected, named_values)
    if best.error <= MAX_ERROR:  # where K is nearly the identity, every narrow kernel has the same optimum
        baseline = min(best.baseline, evaluate_gamma(2 * gamma).error)
        yield replace(best, baseline=baseline if baseline > MIN_GAMMA_EFFECT else 0.0)


def _get_gamma_conventions(context: AuditContext, gamma: float) -> Conventions:
    sigma = math.sqrt(0.5 / gamma)
    return [
        (2 * sigma**2, "gamma is taken to be 2σ²"),
        (2 * gamma, "gamma is taken to be 1/σ²"),
        (sigma, "σ is passed as gamma"),
        (0.5 / gamma**2, "gamma is passed as σ"),
        (0.5 / sigma, "gamma is taken to be 1/(2σ)"),
        (1 / sigma, "gamma is taken to be 1/σ"),
        (sigma**2, "gamma is taken to be σ²"),
        (sigma**2 / 2, "gamma is taken to be σ²/2"),
        (gamma / 2, "gamma is taken to be 1/(2σ)²"),
        (
            compute_scale_gamma(context.data.active_X, context.weights),
            'gamma is left at "scale", scikit-learn\'s default',
        ),
        (1 / context.data.X.shape[1], "gamma is left at 1/p, LIBSVM's default"),
    ]
