"""Checks of infeasibility certificates, to rounding. `solvers/infeasibility.py` searches for them."""

import numpy as np

from karush.core.arrays import Array, Matrix, scale_matrix
from karush.duality.columns import append_constant, normalize_columns
from karush.duality.rounding import PROJECTION_ERROR


def build_margin_matrix(span: Matrix, y: Array, fit_intercept: bool = True) -> tuple[Matrix, Array]:
    """A = diag(y)·[span, 1] with columns of size 1, so that A·θ is a vector of margins, and the divisors."""
    return normalize_columns(scale_matrix(append_constant(span) if fit_intercept else span, rows=y))


def is_balancing_weights(A: Matrix, weights: Array, caps: Array) -> bool:
    """Whether weights a, not all zero, have 0 ≤ a ≤ caps and Aᵀa = 0.

    For any f, Σaᵢ(1 − mᵢ) then equals Σa. So no f has a smaller total slack, and none separates the classes.
    """
    in_box = weights.any() and np.all((weights >= 0) & (weights <= caps))
    return bool(in_box and np.all(np.abs(A.T @ weights) <= PROJECTION_ERROR * (abs(A).T @ weights)))


def is_separating_direction(A: Matrix, theta: Array) -> bool:
    """Whether no margin of θ is negative and some are positive, so that the logistic loss falls along θ."""
    margins = A @ theta
    margin_error = PROJECTION_ERROR * np.abs(theta).sum()
    return bool(margins.min() >= -margin_error and margins.max() > max(0.5, 1e6 * margin_error))
