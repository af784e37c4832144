"""The KKT conditions on multipliers 0 ≤ α ≤ C, for the hinge loss and every other box QP.

αⱼ is the multiplier of sⱼ + ξⱼ ≥ 0 for the surplus s, which is m − 1 for a classifier.
Large multipliers can cancel, as for equal rows in both classes. So an error in α is measured by how far it
moves β, and not beside the largest α or C.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from karush.core.arrays import Array
from karush.duality import rounding
from karush.duality.candidate import Candidate
from karush.duality.certificate import DUAL, PRIMAL, SLACKNESS, STATIONARITY, Condition


@dataclass(frozen=True)
class ConditionNames:
    """The KKT conditions in one problem's own terms."""

    beta: str = "β = Σαyx"
    equalities: tuple[str, ...] = ("yᵀα = 0",)
    constraint: str = "m ≥ 1 − ξ"
    slackness: str = "α·(m − 1 + ξ) = 0"
    slack_stationarity: str = "α + μ = lam"


SOFT_MARGIN_NAMES = ConditionNames()
HARD_MARGIN_NAMES = ConditionNames(constraint="m ≥ 1", slackness="α·(m − 1) = 0")


class Scales(NamedTuple):
    """The divisors of the residuals, and the rounding error that is subtracted from those in f."""

    alpha: float  # the change in one α that counts as large
    f_error: Array | float
    f_unit: float = 1.0

    def measure_f_errors(self, errors: Array) -> Array:
        return (errors - self.f_error) / self.f_unit


def limit_alpha_scale(scale: float, alpha: Array) -> float:
    """`scale`, but at most the largest α and above its rounding error."""
    largest = float(alpha.max())
    return max(min(scale, largest), rounding.ALPHA_FLOOR * largest, rounding.TINY)


def check_equality(name: str, remainder: float, alpha: Array, scale: float, min_scale: float) -> Condition:
    """An equality on a signed sum of α, relative to `scale` or to Σα if that is less."""
    total = float(np.abs(alpha).sum())
    error = max(abs(float(remainder)) - rounding.PROJECTION_ERROR * total, 0.0)
    return Condition(STATIONARITY, name, float(error / max(min(scale, total), min_scale)))


def check_variables(
    point: Candidate, surplus: Array, C: Array, scales: Scales, names: ConditionNames, d: Array | None = None
) -> list[Condition]:
    """The conditions on each α, μ and ξ. With a diagonal term `d` there is no μ, and ξ = d∘α."""
    alpha = point.alpha
    is_hard = d is None and C[0] == np.inf
    is_derived = point.xi is None and not is_hard
    xi = np.maximum(-surplus, 0) if is_derived else np.zeros(len(alpha)) if is_hard else point.xi
    measure = scales.measure_f_errors
    relative_alpha = alpha / scales.alpha
    excess = surplus + xi
    conditions = [
        Condition.from_violations(DUAL, "α ≥ 0", -relative_alpha),
        Condition.from_violations(
            SLACKNESS, names.slackness, np.minimum(relative_alpha, measure(abs(excess)))
        ),
        Condition(PRIMAL, names.constraint, by_construction=True)
        if is_derived
        else Condition.from_violations(PRIMAL, names.constraint, measure(-excess)),
    ]
    if is_hard:
        return conditions
    if d is not None:
        errors = measure(np.abs(d * alpha - xi))
        return [*conditions, Condition.from_violations(STATIONARITY, names.slack_stationarity, errors)]
    room = C - alpha  # the same as μ, if that is right; its errors move β
    least_mu = room if point.mu is None else np.minimum(point.mu, room)
    greatest_mu = room if point.mu is None else np.maximum(point.mu, room)
    return [
        *conditions,
        Condition.from_violations(DUAL, "μ ≥ 0", least_mu / -scales.alpha),
        Condition.from_violations(
            SLACKNESS, "μ·ξ = 0", np.minimum(greatest_mu / scales.alpha, measure(np.abs(xi)))
        ),
        Condition(STATIONARITY, names.slack_stationarity, by_construction=True)
        if point.mu is None
        else Condition.from_violations(
            STATIONARITY, names.slack_stationarity, abs(point.mu - room) / np.maximum(C, scales.alpha)
        ),
        Condition(PRIMAL, "ξ ≥ 0", by_construction=True)
        if is_derived
        else Condition.from_violations(PRIMAL, "ξ ≥ 0", -xi / scales.f_unit),
    ]
