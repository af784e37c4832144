"""KKT conditions and norms that several families share.

No residual changes with the data's units: each is a margin, or a ratio of like quantities.
"""

import numpy as np

from karush.core.arrays import Array, compute_max_magnitude, find_distinct_rows, sum_by_group
from karush.duality import rounding
from karush.duality.certificate import DUAL, STATIONARITY, Condition
from karush.duality.kernel_check import check_kernel_values
from karush.duality.rounding import TINY, sum_products
from karush.kernels.spaces import FeatureSpace, Space

CANCELLATION_CONDITION = "rounding in Σαyx is small beside β"
SHIFT_CONDITION = "the diagonal shift of K is small beside f"
MAX_SHIFT_EFFECT = 0.5  # of the margin
MAX_SHORT_SUM_LENGTH = 32  # the error of a longer sum can exceed the model of `rounding`
NEGLIGIBLE_RESIDUAL = 1e-7
MIN_F_RANGE = 1e-2  # where f varies by less, errors in f are relative to this value instead


def compute_square(space: Space, beta: Array, g: Array) -> float:
    """‖β‖², given g = matvec(β)."""
    return max(space.compute_inner_product(beta, beta, g), 0.0)


def compute_dual_square(space: Space, c: Array, beta: Array, g: Array) -> tuple[float, float]:
    """‖Σcᵢφ(xᵢ)‖² and its rounding error. A β near that sum, with g = matvec(β), saves a kernel product."""
    if isinstance(space, FeatureSpace):
        return _compute_feature_square(space, c, beta, g)
    difference = beta - c
    if not np.abs(difference).sum() <= 1e-6 * np.abs(c).sum():  # expanding about β would cancel
        return _compute_kernel_square(space, c)
    square = compute_square(space, beta, g)
    distance = space.compute_norm(difference, 1e-8 * np.sqrt(square))
    error = rounding.estimate_square_error(space, c) + TINY
    cross = space.compute_inner_product(difference, beta, g)
    return max(square - 2 * cross + distance * distance, 0.0), error


def _compute_feature_square(space: FeatureSpace, c: Array, beta: Array, g: Array) -> tuple[float, float]:
    """‖Φᵀc‖² and its error. The sum is repeated in extended precision where its terms cancel."""
    dual_beta = space.rmatvec(c)
    error = rounding.estimate_dual_square_error(space, dual_beta, c)
    error += rounding.estimate_cancellation_error(space, c)
    if error > 1e-11 * np.abs(c).sum():
        feature_error = rounding.estimate_dual_square_error(space, beta, c)  # Φ itself is rounded
        # That estimate stands only if β is the sum, to rounding.
        distance = space.subtract_rounding_error(beta - dual_beta, 0.0, c)
        if error > 16 * feature_error and distance <= 1e-3 * space.compute_norm(beta):
            dual_beta = space.rmatvec(c.astype(np.longdouble)).astype(float)
            return float(
                np.vdot(dual_beta, dual_beta)
            ), feature_error + error * rounding.EXTENDED_PRECISION_RATIO
    square = float(np.vdot(dual_beta, dual_beta))
    if space.n <= MAX_SHORT_SUM_LENGTH:
        return square, error
    # Φᵀc adds its terms one by one, and the errors of equal terms do not average out. In
    # ‖Φᵀc‖² = 2·cᵀg − ‖β‖² + ‖Φᵀc − β‖² they are multiplied only by Φᵀc − β, and cᵀg is summed pairwise.
    difference = dual_beta - beta
    if not space.n * space.rounding_error(difference) <= space.rounding_error(dual_beta):
        return max(square, 2 * sum_products(c, space.matvec(dual_beta)) - square), error
    return max(square, 2 * sum_products(c, g) - float(np.vdot(beta - difference, dual_beta))), error


def _compute_kernel_square(space: Space, c: Array) -> tuple[float, float]:
    """cᵀKc and its error. Equal rows are merged first where their coefficients may be large and cancel."""
    merged = c
    if space.rounding_error(c) > 1e-11:
        first, group = find_distinct_rows(space.X)
        merged = space.rmatvec(sum_by_group(group, c, len(first)), first)
    g = space.matvec(merged)
    error = rounding.estimate_square_error(space, merged) + TINY
    error += rounding.estimate_merge_error(space, c, g)
    return compute_square(space, merged, g), np.inf if check_kernel_values(space, merged, g) else error


def compute_beta_scale(space: Space, norm: float, c: Array, f_unit: float = 1.0) -> float:
    """The scale of an error in β: its `norm`, plus a floor because β can be zero.

    The floor is far below the terms of Σcᵢφ(xᵢ), so that −β fails however small lam is, and far
    below what would move f, so that a wrong β fails however large lam is.
    """
    floor = min(MIN_F_RANGE**2 * float(np.abs(c).sum()) * space.radius, MIN_F_RANGE * f_unit / space.radius)
    return norm + floor + TINY


def compute_stationarity_residual(
    space: Space, beta: Array, norm: float, c: Array, f_unit: float = 1.0
) -> float:
    """The residual of β = Σcᵢφ(xᵢ), relative to the `norm` of β."""
    difference = beta - space.rmatvec(c)
    scale = compute_beta_scale(space, norm, c, f_unit)
    residual = (
        space.subtract_rounding_error(difference, space.compute_norm(difference, 1e-8 * norm), c) / scale
    )
    if isinstance(space, FeatureSpace):
        return residual
    # Large terms of c can cancel, as for equal rows in both classes. A norm then loses its digits long
    # before the values of f do, so compare those too.
    f_scale = space.radius * scale
    f_error = space.radius**2 * float(np.abs(difference).sum())  # a bound, which saves a product if small
    if f_error > 1e-9 * f_scale:
        f_error = np.abs(space.matvec(difference)).max()
    f_error -= rounding.estimate_kernel_difference_error(space, difference, c)
    return float(max(residual, f_error / f_scale, space.rounding_error(c) / max(f_scale, f_unit)))


def check_hidden_beta_error(
    space: Space, alpha: Array, C: Array, beta_scale: float, fit_intercept: bool = True
) -> list[Condition]:
    """A condition on the error in β that rounding in its sum could hide, unless that is negligible."""
    negligible = NEGLIGIBLE_RESIDUAL * beta_scale
    hidden = rounding.estimate_hidden_beta_error(space, alpha, C, negligible, fit_intercept)
    return (
        [Condition(STATIONARITY, CANCELLATION_CONDITION, hidden / beta_scale)] if hidden > negligible else []
    )


def check_diagonal_shift(space: Space, beta: Array, f_unit: float) -> list[Condition]:
    """A condition that fails if f at the training rows rests on the shift of K, which predictions lack.

    A shift δ alone separates any distinct rows, with α = 1/δ. Such an answer says nothing of the data.
    """
    if space.diagonal_shift is None:
        return []
    effect = compute_max_magnitude(space.diagonal_shift.multiply(beta)) / f_unit
    condition = Condition(STATIONARITY, SHIFT_CONDITION, float(effect), limit=MAX_SHIFT_EFFECT)
    return [condition] if effect > MAX_SHIFT_EFFECT else []


def check_balance(name: str, c: Array) -> Condition:
    """Stationarity in β₀: each column of c sums to zero."""
    return Condition(STATIONARITY, name, compute_max_magnitude(c.sum(axis=0) / (np.abs(c).sum() + TINY)))


def check_l1_conditions(
    space: FeatureSpace, ridge: float, beta: Array, g: Array, c: Array
) -> list[Condition]:
    """The conditions of the penalty ridge·‖β‖₁."""
    correlations = space.rmatvec(c)
    sum_error = space.estimate_sum_error(c)
    effect_on_f = np.abs(beta) * space.sizes / max(float(np.abs(g).max()), MIN_F_RANGE)
    sign_error = (np.abs(correlations - ridge * np.sign(beta)) - sum_error) / ridge
    sign_residual = float(np.minimum(effect_on_f, sign_error).max())
    excess = float((np.abs(correlations) - sum_error).max()) / ridge - 1
    return [
        Condition(STATIONARITY, "Xᵀ(y∘α) = ridge·sign β where β ≠ 0", max(sign_residual, 0.0)),
        Condition(DUAL, "‖Xᵀ(y∘α)‖∞ ≤ ridge", max(excess, 0.0)),
    ]


def compute_l1_shrink_factor(space: FeatureSpace, ridge: float, c: Array, beta: Array, g: Array) -> float:
    """The factor on c that makes ‖Xᵀc‖∞ ≤ ridge hold in spite of rounding. g is matvec(β)."""
    largest = float((np.abs(space.rmatvec(c)) + rounding.estimate_feature_sum_error(space, c)).max())
    # That norm is also at least cᵀg/‖β‖₁, which is summed pairwise and is attained at the optimum.
    attained = sum_products(c, g) / (float(np.abs(beta).sum()) + TINY)
    return ridge / max(largest, ridge, attained)
