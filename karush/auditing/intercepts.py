"""Diagnose β₀, once α and β are known to be optimal."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from karush.auditing.context import Answer, AuditContext
from karush.core.arrays import Array
from karush.core.formatting import format_value
from karush.duality.candidate import CertifiedPoint
from karush.duality.recovery import guess_bounds

ZERO_ONE = "The labels 0/1 were used as if they were ±1{}. Use 2y − 1."
AVERAGED = "The intercept was averaged over {}. Only rows with 0 < α < lam lie on the margin."
SUPPORT_THRESHOLDS = (0, 1e-10, *np.logspace(-8, -2, 7))  # in common use, to select support vectors by α


def get_intercept_tolerance(beta0: Array | float, error: float, f_unit: float = 1.0) -> float:
    """Return the change in β₀ that a relative error in α and β accounts for."""
    return max(10 * error, 1e-6) * (f_unit + float(np.abs(beta0).max()))


def is_intercept_optimal(context: AuditContext, answer: Answer, error: float) -> bool:
    """Return whether β₀ is absent, or is optimal for the answer's β or the optimum's, within `error`."""
    if answer.beta0 is None:
        return True
    points = _get_points(context, answer)
    tolerance = get_intercept_tolerance(answer.beta0, error, points[-1].f_unit)
    return any(_get_distance(context, point, answer.beta0) <= tolerance for point in points)


def find_intercept_cause(context: AuditContext, answer: Answer, error: float) -> str | None:
    """Return the mistake that reproduces a wrong β₀, if exactly one does."""
    points = _get_points(context, answer)
    distance = min(_get_distance(context, point, answer.beta0) for point in points)
    tolerance = min(0.02 * distance, get_intercept_tolerance(answer.beta0, error, points[-1].f_unit))
    causes = {
        sentence
        for point in points
        for value, sentence in _generate_wrong_intercepts(context, answer, point)
        if np.abs(value - answer.beta0).max() <= tolerance
    }
    return f"{causes.pop()} {describe_intercept(context, answer)}" if len(causes) == 1 else None


def describe_intercept(context: AuditContext, answer: Answer) -> str:
    expected = context.get_beta0(_get_points(context, answer)[0])
    if np.ndim(expected):
        return f"β₀ should be {format_value(expected)}, up to a constant."
    name = "β₀ = −ρ" if context.data.task == "outlier detection" else "β₀"
    values = f"{answer.beta0 / answer.unit:.6g} and should be {expected / answer.unit:.6g}"
    return f"For f = β₀ + βᵀx, {name} is {values}."


def _get_points(context: AuditContext, answer: Answer) -> list[CertifiedPoint]:
    """Return the answer with its best intercept, and the optimum, which is free of the answer's noise."""
    return [
        context.certify_answer(replace(answer, beta0=None)),
        *([context.optimum] if context.optimum else []),
    ]


def _get_distance(context: AuditContext, certified: CertifiedPoint, beta0: Array) -> float:
    b = beta0 + context.family.compute_offset(certified.point.beta)
    difference = b - np.clip(b, *context.get_b_interval(certified))
    return float(np.ptp(difference) if np.ndim(b) else abs(difference))  # softmax ignores a common shift


def _generate_wrong_intercepts(
    context: AuditContext, answer: Answer, certified: CertifiedPoint
) -> Iterator[tuple[Array | float, str]]:
    """Yield the β₀ that each common mistake gives."""
    point = certified.point
    if answer.alpha is None and np.ptp(certified.g) <= 1e-6 * certified.f_unit:
        return  # a constant f only shows which class has more weight
    is_dual = answer.beta is None and context.is_classifier
    alternative = ", or the labels were swapped, which changes only that sign" if is_dual else ""
    flipped = f"The intercept's sign is flipped{alternative}."
    if context.y.ndim > 1:
        expected = context.get_beta0(certified)
        yield expected.mean() + answer.beta0.mean() - expected, flipped
        return
    yield -context.get_beta0(certified), flipped
    if context.is_logistic or not context.is_standard:
        return
    y = context.y
    alpha = point.alpha
    g = certified.g + context.space.compute_offset(point.beta)
    at_zero, at_bound = guess_bounds(alpha, alpha + point.mu, y * (certified.g + point.b))
    supports = [alpha > threshold * unit for threshold in SUPPORT_THRESHOLDS for unit in (1, alpha.max())]
    for rows in (~at_zero, at_bound, *supports):
        if (rows & at_bound).any() and not (rows.all() and at_zero.any()):
            yield (y - g)[rows].mean(), AVERAGED.format("support vectors that are bounded, with α = lam")
    if at_zero.any():
        yield (y - g).mean(), AVERAGED.format("all rows")
    positive_beta = context.get_beta(Answer(alpha * (y > 0)))
    for wrong_g in (g, context.space.matvec(positive_beta) + context.space.compute_offset(positive_beta)):
        for rows in (~at_zero & ~at_bound, ~at_zero):
            if rows.any():
                yield ((y > 0) - wrong_g)[rows].mean(), ZERO_ONE.format(" when the intercept was computed")
