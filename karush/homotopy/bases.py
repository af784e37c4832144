"""The linear system of a segment: the slopes of c = y∘α that keep a set of rows on the margin.

A basis is such a set that is affinely independent in feature space, so the system has one solution.
A row that depends on the basis stays on the margin with it, and so never needs to enter.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, qr

from karush.core.arrays import EPS, Array, to_dense
from karush.core.deadline import get_active_deadline
from karush.core.threads import split_range
from karush.homotopy.loops import delete_column, substitute_backward, substitute_forward
from karush.kernels.compiled import multiply_sparse_dense
from karush.kernels.gram import Gram
from karush.kernels.spaces import FeatureSpace, Space

MAX_FEATURES = 200  # of a FeatureBasis
MAX_FEATURE_ROWS = 20_000
MAX_GRAM_ROWS = 6_000
STRIP_NANOSECONDS = 2e8  # the estimated work between two checks of the deadline
SPAN_TOLERANCE = 1e-12  # a row this near to the span of a basis, relative to the features' sizes, lies in it


class Slopes(NamedTuple):
    """Derivatives with respect to lam."""

    r: Array  # of the residuals y − f
    rounding_error: float  # to expect in each entry of r
    beta: Array | None = None  # of β, if it is updated separately from α


class Basis(ABC):
    accuracy: float  # of the slopes of c, relative to the largest
    rows: Array
    fixed: Array  # the slope of c at each row outside the basis, and 0 inside it

    def reset_to_row(self, row: int, d: Array) -> None:
        """Make `row` the whole basis, and fix the other rows at the slopes d."""
        self.rows = np.array([row])
        self.fixed = d.copy()
        self.fixed[row] = 0

    @abstractmethod
    def add_row(self, row: int, slopes: Slopes) -> bool:
        """Add a row unless it depends on the others, and return whether it was added."""

    @abstractmethod
    def remove_row(self, index: int, slope: float) -> None:
        """Remove rows[index], and fix it at this slope."""

    @abstractmethod
    def solve_system(self) -> Array:
        """The slopes of c at the rows of the basis."""

    @abstractmethod
    def compute_slopes(self) -> Slopes:
        """The slopes that follow from the last `solve_system`."""

    def compute_max_step(self, c: Array, d: Array, tolerance: float) -> float:
        """How far c can move along d before the rounding error in the margins reaches `tolerance`."""
        return np.inf


def check_row_count(row_count: int, limit: int) -> None:
    if row_count > limit:
        raise ValueError(
            f"The path takes up to {MAX_GRAM_ROWS:,} rows, or {MAX_FEATURE_ROWS:,} if the kernel has at most "
            f"{MAX_FEATURES} explicit features, and there are {row_count:,}. Use a sample of the rows, or "
            "ks.solve with warm_start at the values of lam that you need."
        )


def build_basis(space: Space) -> Basis:
    if isinstance(space, FeatureSpace) and space.Phi.shape[1] <= MAX_FEATURES:
        return FeatureBasis(space)
    check_row_count(space.n, MAX_GRAM_ROWS)
    return GramBasis(space)


def _compute_gram_matrix(gram: Gram) -> Array:
    """Compute K in strips of rows, and raise TimeoutError between them at the active deadline."""
    n = gram.shape[0]
    if n * n * gram.cost <= STRIP_NANOSECONDS:
        return gram.get_block()
    K = np.empty((n, n))
    for strip in split_range(n, int(STRIP_NANOSECONDS / (n * gram.cost))):
        get_active_deadline().raise_if_expired()
        gram.get_block(np.arange(n)[strip], out=K[strip])
    return K


class GramBasis(Basis):
    """Holds the Cholesky factor of K + shift·11ᵀ on the basis, which is definite even where K is not."""

    accuracy = 1e-11

    def __init__(self, space: Space) -> None:
        self.K = _compute_gram_matrix(space.gram)
        self.shift = float(np.abs(space.diagonal).mean()) or 1.0
        # The error in the margins per unit of cᵢ, through the product and through the factor.
        self.unit_errors = EPS / 3 * space.radius * np.sqrt(np.abs(space.diagonal) + self.shift)
        self.R = np.zeros((1, 1))

    def reset_to_row(self, row: int, d: Array) -> None:
        super().reset_to_row(row, d)
        self.R[0, 0] = np.sqrt(self.K[row, row] + self.shift)
        self._recompute_fixed_product()

    def add_row(self, row: int, slopes: Slopes) -> bool:
        m = len(self.rows)
        column = self.K[row].take(self.rows) + self.shift
        substitute_forward(self.R, column, np.zeros(m))
        entry = self.K[row, row] + self.shift
        pivot = max(entry - column @ column, 2 * EPS * entry)
        if pivot < np.sqrt(EPS) * entry:
            # The row is nearly a combination of the basis, so its slope may be only their rounding errors.
            combination = column.copy()
            substitute_backward(self.R, combination)
            if abs(slopes.r[row]) <= slopes.rounding_error * (1 + np.abs(combination).sum()):
                return False
        if m == len(self.R):
            self.R = np.pad(self.R, (0, m // 2 + 7))
        self.R[:m, m] = column
        self.R[m, m] = np.sqrt(pivot)
        self.rows = np.concatenate((self.rows, [row]))
        self._fix_slope(row, 0.0)
        return True

    def remove_row(self, index: int, slope: float) -> None:
        self._fix_slope(self.rows[index], slope)
        delete_column(self.R, len(self.rows), index)
        self.rows = np.concatenate((self.rows[:index], self.rows[index + 1 :]))

    def solve_system(self) -> Array:
        # RᵀR·d = multiplier·1 − K·fixed on the basis, with the multiplier that makes all slopes sum to zero.
        ones = np.ones(len(self.rows))
        product = self.fixed_product.take(self.rows)
        substitute_forward(self.R, ones, product)
        multiplier = (ones @ product - self.fixed.sum()) / (ones @ ones)
        self.d = multiplier * ones - product
        substitute_backward(self.R, self.d)
        return self.d

    def compute_slopes(self) -> Slopes:
        g = self._multiply_columns(self.rows, self.d)
        g += self.fixed_product
        error = self.unit_errors @ np.abs(self.fixed) + self.unit_errors.take(self.rows) @ np.abs(self.d)
        return Slopes(g.take(self.rows).sum() / len(self.rows) - g, 8 * error)

    def compute_max_step(self, c: Array, d: Array, tolerance: float) -> float:
        growth = float(self.unit_errors @ np.where(c == 0, np.abs(d), np.sign(c) * d))
        return max(tolerance - float(self.unit_errors @ np.abs(c)), 0.0) / growth if growth > 0 else np.inf

    def _fix_slope(self, row: int, slope: float) -> None:
        if change := slope - self.fixed[row]:
            self.fixed[row] = slope
            self.fixed_product += change * self.K[row]
            self.update_budget -= abs(change)
            if self.update_budget <= 0:  # recompute before the errors of the updates dominate
                self._recompute_fixed_product()

    def _recompute_fixed_product(self) -> None:
        rows = np.flatnonzero(self.fixed)
        self.fixed_product = self._multiply_columns(rows, self.fixed[rows])
        self.update_budget = np.abs(self.fixed).sum() / 4

    def _multiply_columns(self, columns: Array, values: Array) -> Array:
        """K[:, columns]·values, without a copy of those columns."""
        product = np.empty((1, len(self.K)))
        indptr = np.array([0, len(columns)])
        multiply_sparse_dense(indptr, columns, values, indptr[:1], self.K, product)
        return product[0]


class FeatureBasis(Basis):
    """Works on the features and updates β itself, since K and Σcᵢφ(xᵢ) lose the columns of small scale.

    The slope of β is Σ fixedᵢφ(xᵢ), projected onto the null space of the differences of the basis's rows.
    """

    accuracy = 1e-13

    def __init__(self, space: FeatureSpace) -> None:
        # Rotate the axes so that the features decrease in size and are linearly independent.
        # Householder's method keeps the digits of the small ones if the large ones come first.
        Phi = to_dense(space.Phi)
        order = np.argsort(-space.sizes)
        axes = qr(Phi.T[order], mode="economic", pivoting=True, check_finite=False)[0][np.argsort(order)]
        Phi = Phi @ axes
        errors = EPS * (space.sizes @ np.abs(axes))
        sizes = np.abs(Phi).max(axis=0)
        significant = sizes > 16 * errors
        self.Phi = np.ascontiguousarray(Phi[:, significant])
        self.axes = axes[:, significant]
        self.sizes = sizes[significant]
        self.errors = errors[significant]

    def add_row(self, row: int, slopes: Slopes) -> bool:
        distance = np.abs((self.Phi[row] - self.Phi[self.rows[0]]) @ self.null_space)
        if np.all(distance <= (SPAN_TOLERANCE * self.sizes + 4 * self.errors) @ np.abs(self.null_space)):
            return False
        self.rows = np.concatenate((self.rows, [row]))
        self.fixed[row] = 0.0
        return True

    def remove_row(self, index: int, slope: float) -> None:
        self.fixed[self.rows[index]] = slope
        self.rows = np.concatenate((self.rows[:index], self.rows[index + 1 :]))

    def solve_system(self) -> Array:
        first = self.Phi[self.rows[0]]
        total = -self.fixed.sum()
        self.fixed_product = self.fixed @ self.Phi + total * first
        self.d = np.zeros(len(self.rows))
        if k := len(self.rows) - 1:
            Q, R, pivots = qr((self.Phi[self.rows[1:]] - first).T, pivoting=True, check_finite=False)
            self.d[1 + pivots] = blas.dtrsv(R[:k], -self.fixed_product @ Q[:, :k])
        self.null_space = Q[:, k:] if k else np.eye(len(first))
        self.d[0] = total - self.d.sum()
        return self.d

    def compute_slopes(self) -> Slopes:
        slope = self.null_space @ (self.fixed_product @ self.null_space)
        g = self.Phi @ slope
        magnitudes = np.abs(self.null_space)
        total = np.abs(self.fixed).sum() + np.abs(self.d).sum()
        error = (self.sizes @ magnitudes) @ (self.errors @ magnitudes) * total + self.errors @ np.abs(slope)
        return Slopes(g.take(self.rows).sum() / len(self.rows) - g, 2 * error, self.axes @ slope)
