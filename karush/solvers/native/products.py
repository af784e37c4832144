"""Products with A = [Φ, 1], or with Φ alone for a problem without an intercept."""

from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array, Matrix, is_sparse
from karush.core.threads import parallel_map, split_range
from karush.duality.columns import append_constant
from karush.duality.losses import scale_rows
from karush.kernels.spaces import FeatureSpace
from karush.solvers.native.hessians import Curvature

BLOCK_ENTRIES = 2**17  # of a dense A, which stay in a core's cache between two products
NEGLIGIBLE_CURVATURE = 1e-12  # relative; products of such numbers would be subnormal in float32, and slow


class DesignMatrix:
    """θ is β followed by b. For softmax, θ and c have a column for each class."""

    def __init__(self, space: FeatureSpace, fit_intercept: bool) -> None:
        self.space = space
        self.fit_intercept = fit_intercept
        self.feature_count = space.Phi.shape[1]
        self.column_count = self.feature_count + fit_intercept
        self._transposed = space.Phi.T

    @cached_property
    def A(self) -> Matrix:
        Phi = self.space.Phi
        return append_constant(Phi) if self.fit_intercept else Phi

    @cached_property
    def _by_columns(self) -> Matrix:
        return sp.csc_array(self.A) if is_sparse(self.A) else self.A

    def select_columns(self, columns: Array) -> Matrix:
        """Sorted columns of A. A part of a sparse A is in CSC format."""
        return self.A if len(columns) == self.column_count else self._by_columns[:, columns]

    @cached_property
    def units(self) -> Array:
        return np.append(self.space.units, 1)[: self.column_count]

    @cached_property
    def single(self) -> Array:
        """A dense A over its `units`, in float32."""
        single = np.ones((self.space.n, self.column_count), dtype=np.float32)
        scales = 1 / self.space.units
        self._map_blocks(
            lambda rows: np.multiply(self.space.Phi[rows], scales, out=single[rows, : self.feature_count])
        )
        return single

    @property
    def has_blocks(self) -> bool:
        """Whether Φ is dense and exceeds a core's cache."""
        return not is_sparse(self.space.Phi) and self.space.Phi.size > BLOCK_ENTRIES

    def multiply_features(self, beta: Array) -> Array:
        """Φβ."""
        if not self.has_blocks:
            return self.space.Phi @ beta
        return np.concatenate(self._map_blocks(lambda rows: self.space.Phi[rows] @ beta))

    def rmatvec(self, c: Array) -> Array:
        if self.has_blocks:
            sums = reduce(np.add, self._map_blocks(lambda rows: c[rows].T @ self.space.Phi[rows])).T
        else:
            sums = self._transposed @ c
        return np.concatenate([sums, [np.einsum("i...->...", c)]]) if self.fit_intercept else sums

    def sum_squares(self, d: Array) -> Array:
        """The diagonal of Φᵀ·diag(d)·Φ."""
        Phi = self.space.Phi
        if is_sparse(Phi):
            return self._transposed_squares @ d
        return np.sum(self._map_blocks(lambda rows: d[rows] @ np.square(Phi[rows])), axis=0)

    @cached_property
    def _transposed_squares(self) -> Matrix:
        Phi: sp.csr_array = self.space.Phi
        return sp.csc_array((Phi.data**2, Phi.indices, Phi.indptr), shape=Phi.shape[::-1])

    def build_hessian_product(self, curvature: Curvature, allow_single: bool) -> Callable[[Array], Array]:
        """θ ↦ AᵀWAθ. For a large dense A it may take one pass in float32, which makes a step inexact."""
        if not (allow_single and self.has_blocks):
            return lambda theta: self.rmatvec(curvature.matvec(self._matvec(theta)))
        scale = curvature.t.max() or 1.0
        t = np.divide(curvature.t, scale, out=np.empty(curvature.t.shape, np.float32))
        np.maximum(t, NEGLIGIBLE_CURVATURE, out=t)
        blocks = [(self.single[rows], Curvature(t[rows])) for rows in self._blocks]
        cost = self.space.Phi.size * (0.2 + t[0].size / 15)

        def multiply_hessian(theta: Array) -> Array:
            v = scale_rows(self.units, theta)
            size = np.abs(v).max() or 1.0
            v = (v / size).astype(np.float32, order="C")
            parts = parallel_map(lambda block: block[1].matvec(block[0] @ v).T @ block[0], blocks, cost)
            return scale_rows(self.units * size * scale, np.sum(parts, axis=0, dtype=float).T)

        return multiply_hessian

    def _matvec(self, theta: Array) -> Array:
        f = self.space.Phi @ theta[: self.feature_count]
        if self.fit_intercept:
            f += theta[-1]
        return f

    @cached_property
    def _blocks(self) -> list[slice]:
        return split_range(self.space.n, max(BLOCK_ENTRIES // self.column_count, 64))

    def _map_blocks(self, function: Callable[[slice], Array]) -> list[Array]:
        return parallel_map(function, self._blocks, self.space.Phi.size / 2)
