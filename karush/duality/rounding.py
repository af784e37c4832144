"""Every allowance that the checker makes for float64 rounding, each with its derivation.

The model is that a computed sum is off by about EPS times the sum of the magnitudes of its terms. The
spaces apply it to their own products, in `rounding_error` and `estimate_sum_error`.
"""

import numpy as np
from scipy.linalg import null_space

from karush.core.arrays import EPS, Array, compute_max_magnitude, to_dense
from karush.kernels.spaces import FeatureSpace, Space

TINY = 1e-300  # added to a divisor or a square that may have underflowed
OBJECTIVE_ERROR = 4 * EPS  # relative: one sum, and a few operations that convert its units
EQUALITY_ERROR = 2 * EPS  # relative to Σ|c|: evaluating Σc, and rounding the entry that repairs it
PROJECTION_ERROR = 16 * EPS  # the same after a least-squares projection, which rounds every entry
ALPHA_FLOOR = 1e4 * EPS  # relative to the largest α: a smaller α has under four significant digits
BUDGET_RESOLUTION = 1e-12  # relative: the accuracy of the least total slack from the simplex method
EXTENDED_PRECISION_RATIO = float(np.finfo(np.longdouble).eps) / EPS
MAX_NULL_SPACE_COLUMNS = 2000


def sum_products(a: Array, b: Array) -> float:
    """Σab, summed pairwise. The error of a BLAS product grows with the number of equal terms."""
    return float((a * b).sum())


def estimate_margin_error(space: Space, beta: Array, b: Array | float) -> float:
    """The error in each 1 − y·(g + b): that of the product g, and of adding b and 1 to it."""
    return space.rounding_error(beta) + EPS * (1 + compute_max_magnitude(b))


def estimate_square_error(space: Space, beta: Array) -> float:
    """The error in ‖β‖² from cancellation. Only βᵀKβ has any: each entry of Kβ is multiplied by βᵢ."""
    if isinstance(space, FeatureSpace):
        return 0.0
    return space.rounding_error(beta) * float(np.abs(beta).sum()) + estimate_kernel_value_error(space, beta)


def estimate_kernel_value_error(space: Space, c: Array) -> float:
    """The error cᵀEc in cᵀKc from independent errors E in K. Half of it is that in the optimal value."""
    return 2 * space.value_error * float(np.vdot(c, c))


def estimate_feature_sum_error(space: FeatureSpace, c: Array) -> Array:
    """The error in each entry of Σcᵢφ(xᵢ), without the factor 4 of `estimate_sum_error`."""
    return space.estimate_sum_error(c) / 4


def estimate_dual_square_error(space: Space, beta: Array, c: Array) -> float:
    """The first-order error in ‖β‖² for β = Σcᵢφ(xᵢ): an error e in β, at unit roundoff, adds 2·|β|ᵀe."""
    return space.rounding_error(beta) * float(np.abs(c).sum()) + TINY


def estimate_cancellation_error(space: FeatureSpace, c: Array) -> float:
    """The second-order error ‖e‖² in the same, which matters where β has no digit left."""
    return float(space.sizes @ space.sizes * np.square(EPS / 2 * np.abs(c).sum()))


def estimate_merge_error(space: Space, c: Array, g: Array) -> float:
    """The error in cᵀKc from summing c over equal rows. An error e in the sums adds 2·eᵀg + eᵀKe."""
    error = EPS / 2 * np.abs(c).sum()
    return float(error * (2 * np.abs(g).max() + error * space.radius**2))


def estimate_loss_error(margin_error: float, total_slope: float) -> float:
    """The error in a logistic loss whose slopes sum to `total_slope` in magnitude.

    When each f moves by e, a difference between classes moves by 2e, and a slope grows by at most exp(2e).
    """
    return float(np.expm1(2 * margin_error) / 2 * total_slope)


def estimate_kernel_difference_error(space: Space, difference: Array, c: Array) -> float:
    """The error in a row's entry of K·(β − c): that of forming β and c, and of the product itself."""
    return 2 * (space.rounding_error(c) + space.rounding_error(difference))


def estimate_data_error(c: Array, q: Array, g: Array) -> float:
    """The change in a box QP's optimal value from rounding q, its box and its equalities' right sides."""
    return OBJECTIVE_ERROR * float(np.abs(c).sum() * (np.abs(q).max() + np.abs(g).max()))


def estimate_summation_bias(term_count: int, square: float) -> float:
    """The error in ½‖β‖² where the terms of Σcᵢφ(xᵢ) do not cancel: each addition may round the same way."""
    return term_count * EPS / 2 * square


def estimate_running_sum_error(sums: Array) -> Array:
    """The error in cumulative sums of positive terms, which grows as a random walk."""
    return 8 * EPS * np.sqrt(len(sums) + 1) * sums


def estimate_basis_error(singular_values: Array) -> float:
    """The distance of a computed orthonormal basis from an exact one: backward error times condition."""
    return float(8 * EPS * singular_values[0] / singular_values[-1])


def estimate_eigenvalue_error(eigenvalues: Array, basis_error: float) -> float:
    """The error in each eigenvalue of UᵀWU, by Weyl's inequality. `eigenvalues` are in ascending order."""
    return float((PROJECTION_ERROR + 2 * basis_error) * eigenvalues[-1])


def estimate_gradient_error(U: Array, basis_error: float, c: Array) -> float:
    """The norm of the error in Uᵀc: that of the basis, and of the sums."""
    return float(basis_error * np.linalg.norm(c) + EPS * np.linalg.norm(np.abs(c) @ np.abs(U)))


def compute_rank_threshold(singular_values: Array, shape: tuple[int, ...]) -> float:
    """The level below which a singular value may be rounding error alone."""
    return float(8 * EPS * np.sqrt(max(shape)) * singular_values[0])


def compute_stretch_factor(margins: Array, tol: float) -> float:
    """The factor on (β, b), at most about 1 + 1e-6, that raises margins just below 1 to 1.

    Any point gives an upper bound, and this one has no slack from rounding for a large lam to multiply.
    """
    near = margins[margins >= 1 - min(tol, 1e-6)]
    return (1 + 2 * EPS) / min(float(near.min(initial=1.0)), 1.0)


def estimate_hidden_beta_error(
    space: Space, alpha: Array, C: Array, negligible: float, fit_intercept: bool = True
) -> float:
    """The error in β that rounding in Σαᵢyᵢxᵢ could hide, or a cheaper bound if that is `negligible`.

    Rows with α strictly between its bounds lie on the margin, which fixes β along their differences,
    and without an intercept along the rows themselves.
    """
    if not isinstance(space, FeatureSpace):
        return 0.0  # the stationarity residual accounts for it
    sum_error = space.estimate_sum_error(alpha)
    error_bound = float(np.linalg.norm(sum_error))
    if not negligible < error_bound < np.inf:
        return error_bound
    used = np.flatnonzero(space.sizes)
    free = np.flatnonzero(np.minimum(alpha, C - alpha) > ALPHA_FLOOR * alpha.max())
    if len(free) <= fit_intercept or len(used) > MAX_NULL_SPACE_COLUMNS:
        return error_bound
    rows = to_dense(space.Phi[free])[:, used] / space.sizes[used]
    undetermined = null_space(np.linalg.qr(rows - rows[0] * fit_intercept, mode="r"))
    if not undetermined.size:
        return 0.0
    Q, _ = np.linalg.qr(undetermined / space.sizes[used, None])
    # Only directions that change f count: dependent columns leave some that no row determines.
    sensitivity = np.linalg.norm(space.Phi[:, used] @ Q, axis=1).max()
    return float(sensitivity / space.radius * np.linalg.norm(np.abs(Q).T @ sum_error[used]))
