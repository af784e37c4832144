"""How each kind of kernel computes a tile of its Gram matrix, from inner products that suit the data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import (
    MAX_SPARSE_DENSITY,
    Array,
    Matrix,
    compute_squared_norms,
    estimate_center,
    estimate_density,
    is_sparse,
    shift_rows,
    to_dense,
)
from karush.core.threads import split_range
from karush.kernels.fused import (
    EXP_COST,
    L1_PRODUCT_COST,
    LOG2_E,
    PADDING,
    FusedProducts,
    build_fused_products,
    is_packable,
    pack_bits,
)
from karush.kernels.gram import (
    MIN_EAGER_COST,
    TILE_COLUMNS,
    Gram,
    LazyRows,
    TiledGram,
    allocate_aligned,
    create_cache_indices,
    get_csr_arrays,
    to_read_only,
)

MIN_SPECIALIZED_PRODUCTS = 2**19  # fewer go to BLAS without a look at the data
MAX_LAZY_COLUMNS = 64  # of the rows, which are all read for each row of K
MAX_LAZY_ENTRIES = 2**17
FUSED_TILE_COLUMNS = 8192
FUSED_TILE_BYTES = 2**20
MAX_EXPANDED_NORM = 256.0  # of gamma·‖x‖²: beyond it, expanding ‖x − z‖² loses too many digits


class DenseProducts:
    """ABᵀ. A panel is some rows of B, prepared once for many tiles. `cost` is in nanoseconds a product."""

    def __init__(self, A: Matrix, B: Matrix, dtype: type) -> None:
        self.A: Array = to_read_only(to_dense(A).astype(dtype, copy=False))
        self.B = self.A if B is A else B.astype(dtype, copy=False)
        self.cost = 0.3 + 0.042 * A.shape[1]

    def prepare_panel(self, columns: Array | slice) -> Array:
        return to_dense(self.B[columns]).T

    def compute_tile(self, rows: Array, panel: Array) -> Array:
        return np.dot(self.A.take(rows, axis=0), panel)


class SparseProducts:
    def __init__(self, A: Matrix, B: Matrix, dtype: type) -> None:
        self.A = get_csr_arrays(sp.csr_array(A, dtype=dtype))
        self.B: Matrix = B.astype(dtype, copy=False)
        self.dtype = dtype
        row_length = len(self.A[2]) / A.shape[0]
        self.has_sparse_panels = row_length < MAX_SPARSE_DENSITY / 16 * A.shape[1]
        self.cost = 1.5 + 0.12 * row_length if self.has_sparse_panels else 0.3 + 0.1 * row_length

    def prepare_panel(self, columns: Array | slice) -> Any:
        if not self.has_sparse_panels:
            return to_read_only(np.ascontiguousarray(to_dense(self.B[columns]).T))
        transposed = sp.csr_array(self.B[columns].T)
        return transposed.indptr, transposed.indices, transposed.data, transposed.shape[1]

    def compute_tile(self, rows: Array, panel: Any) -> Array:
        from karush.kernels.compiled import multiply_sparse_dense, multiply_sparse_sparse

        tile: Array = np.empty(
            (len(rows), panel[-1] if self.has_sparse_panels else panel.shape[1]), self.dtype
        )
        multiply = multiply_sparse_sparse if self.has_sparse_panels else multiply_sparse_dense
        multiply(*self.A, rows, panel, tile)
        return tile


class BinaryProducts:
    """Rows of zeros and ones, packed 64 to a word: a product counts the bits that two rows share."""

    def __init__(self, A: Matrix, B: Matrix, dtype: type) -> None:
        self.A = pack_bits(A)
        self.B = self.A if B is A else pack_bits(B)
        self.dtype = dtype
        self.cost = 0.1 + 0.08 * self.A.shape[1]

    def prepare_panel(self, columns: Array | slice) -> Array:
        return self.B[columns].T.copy()

    def compute_tile(self, rows: Array, panel: Array) -> Array:
        from karush.kernels.compiled import count_shared_bits

        tile: Array = np.empty((len(rows), panel.shape[1]), self.dtype)
        count_shared_bits(self.A, rows, panel, tile)
        return tile


def _build_products(A: Matrix, B: Matrix, dtype: type) -> DenseProducts | SparseProducts | BinaryProducts:
    if _is_small(A, B):
        return DenseProducts(A, B, dtype)
    if is_packable(A, B):
        return BinaryProducts(A, B, dtype)
    return (SparseProducts if estimate_density(A) < MAX_SPARSE_DENSITY else DenseProducts)(A, B, dtype)


def _is_small(A: Matrix, B: Matrix) -> bool:
    return A.shape[0] * B.shape[0] < MIN_SPECIALIZED_PRODUCTS and A.shape[1] <= 4096


class FunctionGram(TiledGram[Matrix]):
    """The values of a user's function of two sets of rows."""

    cost = 10.0

    def __init__(self, function: Callable[[Matrix, Matrix], Array], A: Matrix, B: Matrix) -> None:
        self.function = function
        self._A = A
        self._B = B
        self.shape = (A.shape[0], B.shape[0])

    def prepare_panel(self, columns: Array | slice) -> Matrix:
        return self._B[columns]

    def compute_tile(self, rows: Array, panel: Matrix) -> Array:
        return self.function(self._A[rows], panel)


class InnerProductGram(TiledGram):
    """link(ABᵀ)."""

    def __init__(self, A: Matrix, B: Matrix, link: Callable[[Array], Array] | None = None) -> None:
        self._A = A
        self._B = B
        self._products = _build_products(A, B, np.float64)
        self.link = link
        self.shape = (A.shape[0], B.shape[0])
        self.cost = self._products.cost + (1.5 if link else 0)

    def prepare_panel(self, columns: Array | slice) -> Any:
        return self._products.prepare_panel(columns)

    def compute_tile(self, rows: Array, panel: Any) -> Array:
        tile = self._products.compute_tile(rows, panel)
        return self.link(tile) if self.link else tile


class LinearGram(InnerProductGram):
    def dot(self, c: Array, rows: Array | None = None, columns: Array | None = None) -> Array:
        """A(Bᵀc), which needs no tile."""
        beta = (self._B if columns is None else self._B[columns]).T @ c
        return self._A @ beta if rows is None else (self._A @ beta)[rows]

    def store_if_faster(self) -> Gram:
        return self if self._A.size < self.shape[0] * self.shape[1] else super().store_if_faster()


class GaussianPanel(NamedTuple):
    products: Any  # the panel of the inner products
    offsets: Array
    outliers: Array  # the indices in the panel of the rows beyond MAX_EXPANDED_NORM
    outlier_rows: Matrix | None


class GaussianGram(TiledGram[GaussianPanel]):
    """exp(−gamma·‖a − b‖²) = 2^(scale·aᵀb − offset(a) − offset(b)), for centred rows."""

    def __init__(self, A: Matrix, B: Matrix, gamma: float, dtype: type = np.float64) -> None:
        origin = np.zeros(B.shape[1]) if is_packable(A, B) else estimate_center(B)
        right = shift_rows(B, origin)
        left = right if A is B else shift_rows(A, origin)
        self._A = A
        self._B = B
        self._origin = origin
        self._scale = dtype(2 * gamma * LOG2_E)
        self._b_offsets: Array = (gamma * LOG2_E * compute_squared_norms(right)).astype(dtype, copy=False)
        self._a_offsets = (
            self._b_offsets if A is B else (gamma * LOG2_E * compute_squared_norms(left)).astype(dtype)
        )
        offsets = (self._a_offsets, self._b_offsets)
        fused = None if _is_small(A, B) else build_fused_products(left, right, offsets, gamma, dtype)
        self._products = fused or _build_products(left, right, dtype)
        if fused:
            self.min_tile_rows = 256  # which share the cost of transposing the columns
        if fused and fused.cost + EXP_COST <= MIN_EAGER_COST:  # such a tile is never stored for a product
            self.tile_columns = FUSED_TILE_COLUMNS
            self.tile_bytes = FUSED_TILE_BYTES
        self.gamma = gamma
        self.dtype = dtype
        self.shape = (A.shape[0], B.shape[0])
        self.cost = (self._products.cost + EXP_COST) * np.dtype(dtype).itemsize / 8

    def prepare_panel(self, columns: Array | slice) -> GaussianPanel:
        offsets = self._b_offsets[columns]
        outliers = _find_outliers(offsets)
        outlier_rows = self._B[np.arange(self.shape[1])[columns][outliers]] if len(outliers) else None
        return GaussianPanel(self._products.prepare_panel(columns), offsets, outliers, outlier_rows)

    def compute_tile(self, rows: Array, panel: GaussianPanel) -> Array:
        from karush.kernels.compiled import apply_gaussian

        if isinstance(self._products, FusedProducts):
            tile: Array = np.empty((len(rows), len(panel.offsets)), self.dtype)
            self._products.run_loop(rows, panel.products, None, tile)
        else:
            tile = self._products.compute_tile(rows, panel.products)
            apply_gaussian(tile, self._scale, self._a_offsets[rows], panel.offsets[None, :])
        if len(outliers := self._find_outlier_rows(rows, panel)):
            values = self._compute_from_differences(self._A[rows[outliers]], panel.outlier_rows)
            tile[outliers[:, None], panel.outliers] = values
        return tile

    def write_tile(self, rows: Array, panel: GaussianPanel, out: Array) -> None:
        if not isinstance(self._products, FusedProducts) or len(panel.outliers):
            super().write_tile(rows, panel, out)
        elif self._A is self._B and self.cost > MIN_EAGER_COST and 2 * len(rows) < out.shape[1]:
            out[:] = self.compute_tile(panel.products, self.prepare_panel(rows)).T  # fewer rows to transpose
        elif out.flags.c_contiguous:
            self._products.run_loop(rows, panel.products, None, out)
        else:
            super().write_tile(rows, panel, out)

    def multiply_tile(self, rows: Array, panel: GaussianPanel, c: Array) -> Array:
        if not isinstance(self._products, FusedProducts):
            return super().multiply_tile(rows, panel, c)
        if c.ndim > 1:  # then the values are stored, in tiles that fit the cache
            blocks = split_range(len(c), TILE_COLUMNS)
            parts = [self.compute_tile(rows, self.prepare_panel(panel.products[j])) @ c[j] for j in blocks]
            return np.sum(parts, axis=0)
        total = self._products.multiply(rows, panel.products, c)
        if len(outliers := self._find_outlier_rows(rows, panel)):
            total[outliers] = super().multiply_tile(rows[outliers], panel, c)
        return total

    def diagonal(self) -> Array:
        return np.ones(self.shape[0])

    def to_float32(self) -> Gram | None:
        in_range = 1e-15 < self.gamma < 1e15 and max(self._a_offsets.max(), self._b_offsets.max()) < 1e15
        return GaussianGram(self._A, self._B, self.gamma, np.float32) if in_range else None

    def get_lazy_rows(self, rows: Array) -> LazyRows | None:
        n = len(rows)
        p = self._A.shape[1]
        offsets = self._a_offsets[rows]
        if (
            is_sparse(self._A)
            or p > MAX_LAZY_COLUMNS
            or n * p > MAX_LAZY_ENTRIES
            or len(_find_outliers(offsets))
        ):
            return None
        if (
            isinstance(self._products, FusedProducts)
            and p * L1_PRODUCT_COST > EXP_COST + 2 * self._products.cost
        ):
            return None  # mostly zeros: SMO reads about half of the rows, and the whole block costs less
        width = n + -n % PADDING + PADDING // 2  # a stride with few factors of 2 avoids cache conflicts
        transposed = allocate_aligned((p + 1, width), np.dtype(self.dtype))
        transposed[:, n:] = 0
        transposed[:p, :n] = (self._A.take(rows, axis=0) - self._origin).T
        transposed[p, :n] = offsets
        storage: Array = np.empty((n, n), self.dtype)
        fill_state = (storage, create_cache_indices(n), transposed, float(self._scale))
        return LazyRows(to_read_only(storage), fill_state)

    def _find_outlier_rows(self, rows: Array, panel: GaussianPanel) -> Array:
        """The indices in `rows` that have a value in this panel which the expansion gets wrong."""
        return _find_outliers(self._a_offsets[rows]) if len(panel.outliers) else panel.outliers

    def _compute_from_differences(self, A: Matrix, B: Matrix) -> Array:
        from scipy.spatial.distance import cdist

        from karush.kernels.compiled import apply_gaussian

        if is_sparse(A) and is_sparse(B):
            columns = np.union1d(A.indices, B.indices)
            A = A[:, columns]
            B = B[:, columns]
        tile = cdist(to_dense(A), to_dense(B), "sqeuclidean")
        apply_gaussian(tile, -self.gamma * LOG2_E, np.zeros(len(tile)), np.zeros((1, tile.shape[1])))
        return tile


def _find_outliers(offsets: Array) -> Array:
    return np.flatnonzero(offsets > MAX_EXPANDED_NORM * LOG2_E)
