"""When a hypothesis about a wrong answer counts as confirmed.

A hypothesis corrects the answer or changes the problem, and so reduces the error by some ratio. An unrelated
answer satisfies k independent equations to that ratio with a probability of about ratioᵏ. A degenerate
answer, which is optimal for many problems, leaves few equations to test and confirms nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from karush.auditing.context import MAX_ERROR, Answer, AuditContext
from karush.auditing.intercepts import describe_intercept, find_intercept_cause, is_intercept_optimal
from karush.core.arrays import Array, find_distinct_rows
from karush.duality.candidate import CertifiedPoint

SIGNIFICANCE_LEVEL = 1e-5


@dataclass(frozen=True)
class Hypothesis:
    """A cause, and how well it reproduces the answer."""

    sentences: tuple[str, ...]
    error: float  # of α and β, with the cause allowed for
    equation_count: int = 0  # independent equations that test it, less its fitted parameters
    explains_beta0: bool = True
    baseline: float = 1.0  # the error under a similar cause that must be ruled out
    max_ratio: float = 0.01  # of its error to the original one, or to the baseline
    observation: str = ""  # what was verified, without a cause

    def is_confirmed(self, original_error: float) -> bool:
        ratio = np.divide(self.error + 1e-12, min(original_error, self.baseline))
        count = self.equation_count - (0 if self.explains_beta0 else 2)
        is_significant = count > 0 and ratio <= self.max_ratio and ratio**count <= SIGNIFICANCE_LEVEL
        return bool(self.error <= MAX_ERROR and is_significant)


def evaluate_hypothesis(sentence: str, context: AuditContext, answer: Answer) -> Hypothesis:
    """Test that `answer` solves `context`."""
    error = context.compute_error(answer)
    if error > MAX_ERROR:
        return Hypothesis((sentence,), error)
    certified = context.certify_answer(replace(answer, beta0=None))
    if context.qp:
        count = _count_box_equations(context, answer, certified, error)
    else:
        count = count_equations(context, answer, certified.g + certified.point.b, error)
    # Where f hardly varies, the margins hold for any kernel.
    hypothesis = Hypothesis((sentence,), error, count, baseline=float(np.ptp(certified.g) / certified.f_unit))
    if is_intercept_optimal(context, answer, error):
        return hypothesis
    cause = find_intercept_cause(context, answer, error)
    sentences = (sentence, cause or describe_intercept(context, answer))
    return replace(hypothesis, sentences=sentences, explains_beta0=cause is not None)


def count_equations(context: AuditContext, answer: Answer, f: Array, error: float) -> int:
    """Count the independent equations in the KKT conditions that the answer would fail on another problem.

    Under the hinge loss, α is tested only by the rows on the margin. β alone is tested only in the
    directions that those rows leave open, since other weights and penalties can have the same rows.
    """
    dimension = count_dimensions(context)
    if context.is_logistic:
        return dimension if answer.alpha is None else len(context.y) - 1
    if context.problem.loss_name == "squared hinge":  # under the L1 penalty, zeros hold for many problems
        return min(dimension, int(np.count_nonzero(np.abs(answer.beta) > error * np.abs(answer.beta).max())))
    is_on_margin = np.abs(context.y * f - 1) <= max(30 * error, 1e-5)
    if answer.alpha is not None:
        ratios = answer.alpha / context.weights / (answer.alpha / context.weights).max()
        is_largest = ratios > 1 - 10 * MAX_ERROR
        is_on_margin &= (ratios > MAX_ERROR) & ~(is_largest & (is_largest.sum() > 2))  # not at a bound
    on_margin = np.flatnonzero(is_on_margin)
    fixed_count = len(find_distinct_rows(context.data.active_X[on_margin])[0]) - 1 if len(on_margin) else 0
    return dimension - fixed_count if answer.alpha is None else min(fixed_count, dimension)


def _count_box_equations(
    context: AuditContext, answer: Answer, certified: CertifiedPoint, error: float
) -> int:
    """Count as `count_equations` does, with one equation spent on each intercept."""
    qp = context.qp
    dimension = count_dimensions(context)
    alpha = certified.point.alpha
    if qp.d is None:
        surplus = context.family.evaluate_primal(certified.point).surplus
        is_tested = np.abs(surplus) <= max(30 * error, 1e-5) * certified.f_unit
        if answer.alpha is not None:
            is_tested &= (alpha > MAX_ERROR * alpha.max()) & ~find_bounded(context, alpha)
    else:
        is_tested = alpha > MAX_ERROR * alpha.max()
    rows = np.flatnonzero(qp.sum_by_row(is_tested))
    count = (
        max(len(find_distinct_rows(context.data.active_X[rows])[0]) - len(qp.totals), 0) if len(rows) else 0
    )
    return dimension - count if answer.alpha is None and qp.d is None else min(count, dimension)


def find_bounded(context: AuditContext, alpha: Array) -> Array:
    """Return the mask of the multipliers that are at their upper bound."""
    return alpha >= (1 - 10 * MAX_ERROR) * context.family.C


def count_dimensions(context: AuditContext) -> int:
    """Return an estimate of the dimension of the space in which β lies."""
    row_rank = len(find_distinct_rows(context.data.active_X)[0]) - 1
    rank = min(row_rank, int(np.count_nonzero(context.space.sizes))) if context.is_explicit else row_rank
    return rank * max(context.y[0].size - 1, 1)
