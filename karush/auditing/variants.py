"""Hypotheses that change the objective, a constraint or the data, each restated as a built-in problem.

- The squared hinge, ½‖β‖² + ΣCᵢξᵢ², is the hard margin when row i has a feature of its own, 1/√(2Cᵢ).
- A penalised intercept is the weight of a constant feature, in a problem with no intercept.
- No intercept is needed, and yᵀα = 0 holds by symmetry, when each row shares its weight with (−φ(x), −y).
- Q without the labels is the Q of the rows y·φ(x).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import scipy.sparse as sp

from karush.auditing.context import MAX_ERROR, Answer, AuditContext, compute_relative_error
from karush.auditing.evidence import Hypothesis, count_dimensions, count_equations, evaluate_hypothesis
from karush.auditing.intercepts import ZERO_ONE, get_intercept_tolerance
from karush.core.arrays import Array, Matrix, is_sparse, scale_matrix
from karush.core.errors import NoSolutionError
from karush.core.parameters import ridge_from_lam
from karush.duality.recovery import compute_slack
from karush.formulations import Logistic, Penalized
from karush.kernels.definitions import RBF, Linear

NEWTON_STEPS = 4
MAX_FACTORED_ROWS = 2000  # beyond this, no hypothesis factors a Gram matrix or adds a feature for each row


@dataclass(frozen=True)
class Variant:
    """A change to the loss, to the intercept, or to both."""

    squared_factor: float = 0.0  # the loss is this times lam·Σξ²; 0 for the problem's own loss
    constant: float | None = None  # the feature whose weight is the intercept; None if the intercept is free

    @property
    def sentences(self) -> tuple[str, ...]:
        loss = "lam·Σξ²" if self.squared_factor == 1 else "lam/2·Σξ²"
        squared = (
            f"The answer minimises the squared hinge, {loss}, in place of lam·Σξ. "
            "LinearSVC does that unless loss='hinge'."
        )
        intercept = (
            "The intercept was penalised, as the weight of a constant feature. LinearSVC and LIBLINEAR do "
            "that; here β₀ is free."
            if self.constant
            else "The intercept was fixed at β₀ = 0. In the dual, that means that yᵀα = 0 was left out."
        )
        return (squared,) * bool(self.squared_factor) + (intercept,) * (self.constant is not None)


def generate_variant_hypotheses(context: AuditContext, answer: Answer) -> Iterator[Hypothesis]:
    """Yield the squared hinge, a penalised intercept and no intercept, alone and combined."""
    if context.y.ndim > 1 or context.lam is None or (answer.alpha is None and not context.is_explicit):
        return
    is_soft_margin = context.has_box and context.lam < math.inf
    for squared_factor, constant in product((0, 1, 0.5) if is_soft_margin else (0,), (None, 1, 0)):
        if squared_factor or constant is not None:
            yield evaluate_variant(context, answer, Variant(squared_factor, constant))


def evaluate_variant(context: AuditContext, answer: Answer, variant: Variant) -> Hypothesis:
    """Test that `answer` solves `variant` of the problem."""
    rejected = Hypothesis(variant.sentences, 1.0)
    if context.lam is None or (rows := _get_rows(context)) is None:
        return rejected
    n, p = rows.shape
    alpha = answer.alpha
    blocks = [rows, *([np.full((n, 1), variant.constant)] if variant.constant else [])]
    if variant.squared_factor:
        diagonal = 1 / (2 * variant.squared_factor * context.lam * context.weights)
        blocks.append(sp.diags_array(np.sqrt(diagonal)))
        if alpha is None and n > MAX_FACTORED_ROWS:
            if p > MAX_FACTORED_ROWS:
                return rejected
            beta, alpha = _refine_squared_hinge(context, answer, rows, diagonal, variant.constant)
            if compute_relative_error(answer.beta, beta) > MAX_ERROR:
                return rejected
    signs = np.array([1.0] if variant.constant is None else [1.0, -1.0])
    X = sp.kron(signs[:, None], sp.hstack([sp.csr_array(block) for block in blocks]), format="csr")
    lam = math.inf if variant.squared_factor else context.lam
    other = context.with_rows(
        X, np.kron(signs, context.y), np.tile(context.weights, len(signs)) / len(signs), lam
    )
    if alpha is not None:
        mirrored = Answer(np.tile(alpha, len(signs)) / len(signs))
        error = other.compute_error(mirrored)
        certified = other.certify_answer(mirrored) if error <= MAX_ERROR else None
    else:
        try:
            certified = other.optimum
        except NoSolutionError:
            return rejected
        error = 0.0
    if certified and answer.alpha is None:
        error = max(error, compute_relative_error(answer.beta, certified.point.beta[:p]))
    if certified is None or error > MAX_ERROR:
        return rejected
    beta0 = other.get_beta0(certified) if variant.constant is None else 0.0
    beta0 += variant.constant * certified.point.beta[p] if variant.constant else 0.0
    count = count_equations(context, answer, (certified.g + certified.point.b)[:n], error)
    if variant.squared_factor:
        count = count_dimensions(context) if answer.alpha is None else count
    matches_beta0 = answer.beta0 is not None and abs(answer.beta0 - beta0) <= get_intercept_tolerance(
        beta0, error
    )
    is_unbalanced = answer.alpha is not None and abs(context.y @ alpha) > 10 * error * alpha.max()
    count += is_unbalanced + (matches_beta0 and bool(variant.squared_factor or variant.constant == 0))
    # Without yᵀα = 0 there is no β₀ to recover, so any value may have been given for it.
    explains_beta0 = answer.beta0 is None or matches_beta0 or (is_unbalanced and variant.constant == 0)
    max_ratio = 0.1 if is_unbalanced else 0.01  # yᵀα ≠ 0 is independent evidence
    baseline = float(np.ptp(certified.g[:n]))
    return Hypothesis(variant.sentences, error, count, bool(explains_beta0), baseline, max_ratio)


def _refine_squared_hinge(
    context: AuditContext, answer: Answer, rows: Matrix, diagonal: Array, constant: float | None
) -> tuple[Array, Array]:
    """Return β and α = ξ / diagonal after Newton steps from the answer, whose own ξ has too few digits."""
    A = scale_matrix(
        sp.hstack([sp.csr_array(rows), np.full((len(context.y), 1), constant != 0)], "csr"), rows=context.y
    )
    penalty = np.diag(np.append(np.ones(rows.shape[1]), 0 if constant is None else (constant or 1) ** -2.0))
    theta = np.append(answer.beta, answer.beta0 or 0.0)
    for _ in range(NEWTON_STEPS):
        context.deadline.raise_if_expired()
        weights = (A @ theta < 1) / diagonal
        theta = np.linalg.lstsq(A.T @ scale_matrix(A, rows=weights) + penalty, A.T @ weights)[0]
    return theta[:-1], compute_slack(A @ theta) / diagonal


def _get_rows(context: AuditContext) -> Matrix | None:
    """Return L with K = LLᵀ, unless that is too costly."""
    if context.deadline.expired or not (context.is_explicit or len(context.y) <= MAX_FACTORED_ROWS):
        return None
    return context.space.factorize(centred=False).L


def generate_dual_hypotheses(context: AuditContext, answer: Answer) -> Iterator[Hypothesis]:
    """Yield mistakes in the matrix Q and the labels of the dual, and a missing ξ ≥ 0."""
    if not context.has_box:
        return
    y = context.y
    weights = context.weights
    # Without ξ ≥ 0 the loss is linear, and every α equals lam, or the value that spends the budget.
    lam = context.lam or np.divide(
        weights.sum() - context.family.budget,
        context.space.compute_norm(context.get_beta(Answer(weights))) ** 2,
    )
    bound = lam * weights
    sentence = (
        "The answer has α = lam at every row. That is the result if the constraint ξ ≥ 0 is left out, or if "
        "Q is so wrong that no row reaches the margin, as can happen to Q without the labels."
    )
    if answer.alpha is None:
        error = compute_relative_error(answer.beta, context.get_beta(Answer(bound)))
        linear = Hypothesis((sentence,), error, count_dimensions(context))
    else:
        linear = Hypothesis((sentence,), compute_relative_error(answer.alpha, bound), len(y))
        sentence = ZERO_ONE.format(": α is lam at every row labelled 0, and 0 at every other")
        yield Hypothesis((sentence,), compute_relative_error(answer.alpha, bound * (y < 0)), len(y))
    yield linear
    if linear.error <= MAX_ERROR or context.lam is None or (rows := _get_rows(context)) is None:
        return
    sentence = "Q was built without the labels: the answer is optimal for Q = K, not for Q = yyᵀ∘K."
    unlabelled = context.with_rows(scale_matrix(rows, rows=y), y, weights, lam)
    if answer.alpha is None:
        if lam < math.inf and unlabelled.optimum is not None:
            error = compute_relative_error(
                answer.beta, context.get_beta(Answer(unlabelled.optimum.point.alpha))
            )
            yield Hypothesis((sentence,), error, count_dimensions(context) - 1)
        return
    yield evaluate_hypothesis(sentence, unlabelled, Answer(answer.alpha))
    sentence = "y is a column of shape (n, 1), so y∘α broadcasts to n × n. Use y.ravel()."
    identity = np.linalg.norm(rows.T @ y) * sp.eye_array(len(y), format="csr")
    yield evaluate_hypothesis(sentence, context.with_rows(identity, y, weights, lam), Answer(answer.alpha))


def generate_loss_hypotheses(context: AuditContext, answer: Answer) -> Iterator[Hypothesis]:
    """Yield the logistic loss in place of the hinge loss, or the reverse."""
    is_linear_primal = context.problem.is_linear and answer.alpha is None and context.y.ndim == 1
    if is_linear_primal and not context.is_l1 and context.lam is not None and context.lam < math.inf:
        problem = (
            Penalized(lam=context.lam) if context.is_logistic else Logistic(ridge=ridge_from_lam(context.lam))
        )
        actual, expected = ("hinge", "logistic") if context.is_logistic else ("logistic", "hinge")
        sentence = f"The answer minimises the {actual} loss, not the {expected} loss: it solves {problem}."
        hypothesis = evaluate_hypothesis(sentence, context.with_problem(problem), answer)
        yield replace(hypothesis, equation_count=count_dimensions(context))


def generate_scaling_hypotheses(context: AuditContext, answer: Answer) -> Iterator[Hypothesis]:
    """Yield standardised columns in place of the given ones."""
    X = context.data.X
    if not isinstance(context.problem.kernel, Linear | RBF) or is_sparse(X):
        return
    centred = X - X.mean(axis=0)
    deviations = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    factors = (1.0, math.sqrt(1 - 1 / len(X)))  # for the variance with the divisor n or n − 1
    if any(np.allclose(factor * centred / deviations, X, atol=1e-2) for factor in factors):
        return

    def evaluate_factor(factor: float) -> Hypothesis:
        data = replace(context.data, X=factor * centred / deviations)
        sentence = "The answer is optimal for standardised columns, not for X as it was given."
        return evaluate_hypothesis(
            sentence, AuditContext(context.problem, data, context.tol, context.deadline), answer
        )

    best = min(map(evaluate_factor, factors), key=lambda hypothesis: hypothesis.error)
    if best.error <= MAX_ERROR:  # where K is nearly the identity, every wide spread has the same optimum
        yield replace(best, baseline=min(best.baseline, evaluate_factor(2.0).error))
