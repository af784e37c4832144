"""The Hessian AᵀWA + diag(penalty) of a linear model, where W is the loss's curvature at each row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigh, lapack

from karush.core.arrays import Array, Matrix, scale_matrix, select_rows, to_dense
from karush.duality.columns import compute_truncated_svd
from karush.duality.losses import Loss, MarginLoss, scale_rows, sum_classes
from karush.kernels.normal_equations import sum_outer_products
from karush.solvers.time_limits import require_time, run_factorization

MAX_DIRECT_UNKNOWNS = 2000  # the order of the largest Hessian that is formed and factored

type Inverse = Callable[[Array], Array]


@dataclass(frozen=True)
class Curvature:
    """A matrix W for each row: the number t for two classes, and diag(t) − ttᵀ/Σt for more."""

    t: Array

    @classmethod
    def from_residual(cls, loss: Loss, w: Array, r: Array, minimum: float = 0.0) -> Curvature:
        values = loss.compute_curvature(r) if isinstance(loss, MarginLoss) else loss.y - r
        np.maximum(values, minimum, out=values)
        values *= w if r.ndim == 1 else w[:, None]
        return cls(values)

    @cached_property
    def totals(self) -> Array:
        return sum_classes(self.t)

    @cached_property
    def _class_roots(self) -> Array:
        """t/√Σt, with a contiguous row for each class."""
        return np.ascontiguousarray((self.t / np.sqrt(self.totals)).T)

    def matvec(self, v: Array) -> Array:
        if v.ndim == 1:
            return self.t * v
        product = v - np.einsum("ik,ik->i", self.t, v)[:, None] / self.totals
        product *= self.t
        return product

    def solve_system(self, u: Array) -> Array:
        return u / self.t

    def regularize_inverse(self, factor: float, remainder: Array) -> Curvature:
        """(factor·W⁻¹ + remainder)⁻¹"""
        return Curvature(self.t / (factor + scale_rows(remainder, self.t)))

    @cached_property
    def diagonal(self) -> Array:
        if self.t.ndim == 1:
            return self.t
        diagonal = self.totals - self.t
        diagonal *= self.t
        diagonal /= self.totals
        return diagonal

    def compute_class_mean(self) -> Array:
        """For each row, the mean of W's nonzero eigenvalues."""
        return self.t if self.t.ndim == 1 else sum_classes(self.diagonal)[:, 0] / (self.t.shape[1] - 1)

    def compute_pair_weights(self, k: int, m: int) -> Array:
        """The weights with which W is the sum of (eₖ − eₘ)(eₖ − eₘ)ᵀ over the pairs of classes."""
        return self._class_roots[k] * self._class_roots[m]


@dataclass(frozen=True)
class RowSample:
    """Importance sampling: a row whose curvature is below `floor` is kept in proportion to it."""

    floor: Array
    thresholds: Array  # uniform between 0 and `floor`

    def sum_outer_products(self, A: Matrix, d: Array) -> Array:
        """An unbiased estimate of Aᵀ·diag(d)·A."""
        rows = np.flatnonzero(d > self.thresholds)
        return sum_outer_products(select_rows(A, rows), np.maximum(d[rows], self.floor[rows]))


def factor_hessian(
    A: Matrix, curvature: Curvature, penalty: Array, sample: RowSample | None = None
) -> Inverse:
    """The inverse of AᵀWA + diag(penalty), or of its estimate from a sample."""
    n, q = A.shape
    class_count = curvature.t[0].size
    if sample is None:
        require_time(A.size**2 / n * max(class_count * (class_count - 1) / 2, 1))
    sum_products = sum_outer_products if sample is None else sample.sum_outer_products
    if class_count == 1:
        H = sum_products(A, curvature.t)
    else:
        H = np.zeros((class_count, q, class_count, q))
        for k in range(class_count):
            for m in range(k):
                H[k, :, m] = -sum_products(A, curvature.compute_pair_weights(k, m))
                H[m, :, k] = H[k, :, m]
        classes = np.arange(class_count)
        H[classes, :, classes] = -H.sum(axis=2)
        # A term that is added to every class changes no probability. No step has one, so give it curvature.
        columns = np.arange(q)
        H[:, columns, :, columns] += (np.einsum("kjkj->j", H) / class_count**2)[:, None, None]
        H = H.reshape(class_count * q, -1)
    np.fill_diagonal(H, H.diagonal() + np.tile(penalty, class_count))
    units = np.sqrt(np.maximum(H.diagonal(), 1e-290))
    H /= units
    H /= units[:, None]
    L, failed = lapack.dpotrf(H.T, lower=1, clean=0)
    if not failed and L.diagonal().min() > 1e-6:
        T = None
    elif class_count == 1 and n * q <= 2e7:
        # Nearly parallel columns: forming H has squared their condition number, so factor its root.
        root = to_dense(scale_matrix(A, rows=np.sqrt(curvature.t)))
        root = np.vstack([root, np.diag(np.sqrt(penalty))]) / units
        sigma, Vt = run_factorization(_compute_right_singular_pairs, root, flops=12 * root.size * q)
        T = Vt.T / sigma
    else:
        values, vectors = run_factorization(eigh, H, flops=10 * len(H) ** 3)
        is_significant = values > 1e-14 * values[-1]
        T = vectors[:, is_significant] / np.sqrt(values[is_significant])

    def solve_system(descent: Array) -> Array:
        """A factor for one output solves for each column of `descent`."""
        right = descent.T.reshape(-1, len(units)).T / units[:, None]
        theta = lapack.dpotrs(L, right, lower=1)[0] if T is None else T @ (T.T @ right)
        return (theta.T / units).reshape(descent.T.shape).T

    return solve_system


def _compute_right_singular_pairs(A: Array) -> tuple[Array, Array]:
    return compute_truncated_svd(A)[1:]
