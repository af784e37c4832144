"""Operands of the compiled loops that compute RBF values, and their sums, in one pass."""

import math
from abc import ABC, abstractmethod

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array, Matrix, estimate_density, is_sparse, to_dense
from karush.kernels.gram import allocate_aligned, get_csr_arrays, to_read_only

MAX_L1_FEATURES = 128  # in a panel of `compute_gaussian_tile` that stays in the first-level cache
PADDING = 64  # entries, which are whole vectors in either precision
EXP_COST = 1.0  # nanoseconds in double precision
L1_PRODUCT_COST = 0.065  # for each nonzero entry of a row, by the cache that holds the panel
L2_PRODUCT_COST = 0.11
LOG2_E = 1 / math.log(2)


class FusedProducts(ABC):
    """Rows from which one compiled loop computes the values of the RBF kernel, and their sums."""

    dtype: np.dtype
    cost: float  # without that of the exponential

    def prepare_panel(self, columns: Array | slice) -> Array:
        return np.arange(columns.start, columns.stop) if isinstance(columns, slice) else columns.astype(int)

    @abstractmethod
    def run_loop(self, rows: Array, columns: Array, c: Array | None, out: Array) -> None:
        """Write K[rows, columns] into `out`, or with `c` add parts of K[rows, columns]·c to its rows."""

    def multiply(self, rows: Array, columns: Array, c: Array) -> Array:
        """K[rows, columns]·c, for a vector c."""
        from karush.kernels.compiled import SUM_COLUMNS

        parts = np.zeros((len(columns) // SUM_COLUMNS + 1, len(rows)), self.dtype)
        self.run_loop(rows, columns, c, parts)
        return parts.sum(axis=0)

    def _pad_coefficients(self, c: Array | None) -> Array:
        padded = np.zeros((0, 0) if c is None else (1, len(c) + PADDING), self.dtype)
        if c is not None:
            padded[0, : len(c)] = c
        return padded


class CompressedProducts(FusedProducts):
    """CSR rows and their offsets."""

    def __init__(self, A: Matrix, B: Matrix, offsets: tuple[Array, Array], scale: float, cost: float) -> None:
        self.dtype = offsets[0].dtype
        self.A = (*_convert_to_csr(A, self.dtype), offsets[0])
        self.B = self.A if B is A else (*_convert_to_csr(B, self.dtype), offsets[1])
        self.scale = scale
        self.feature_count = A.shape[1]
        self.slot_count = 2 + min(A.shape[1], PADDING * int(np.diff(self.B[0]).max()))
        self.cost = cost

    def run_loop(self, rows: Array, columns: Array, c: Array | None, out: Array) -> None:
        from karush.kernels.compiled import compute_gaussian_tile
        from karush.kernels.simd import VECTOR_BYTES

        panel = allocate_aligned((self.slot_count, VECTOR_BYTES // self.dtype.itemsize), self.dtype)
        panel[:2] = 0
        work = (panel, np.zeros(self.feature_count, np.uint32))
        padded = self._pad_coefficients(c)
        compute_gaussian_tile(self.A, rows.astype(int), self.B, columns, self.scale, padded, work, out)


class HammingProducts(FusedProducts):
    """Rows of zeros and ones, whose squared distance counts bits and indexes a table of kernel values."""

    def __init__(self, A: Matrix, B: Matrix, gamma: float, dtype: type, cost: float) -> None:
        self.dtype = np.dtype(dtype)
        self.A = pack_bits(A)
        self.B = self.A if B is A else pack_bits(B)
        table = np.exp(-gamma * np.arange(A.shape[1] + 1))
        is_negligible = table < 2 ** (-0.3 * np.finfo(self.dtype).maxexp)  # as in `simd.exp2`
        self.table: Array = np.where(is_negligible, 0, table).astype(dtype)
        self.cost = cost

    def run_loop(self, rows: Array, columns: Array, c: Array | None, out: Array) -> None:
        from karush.kernels.compiled import look_up_distances

        panel = np.zeros((self.B.shape[1], len(columns) + -len(columns) % 32), np.uint64)
        panel[:, : len(columns)] = self.B.take(columns, axis=0).T
        look_up_distances(self.A, rows.astype(int), panel, self.table, self._pad_coefficients(c), out)


def build_fused_products(
    A: Matrix, B: Matrix, offsets: tuple[Array, Array], gamma: float, dtype: type
) -> FusedProducts | None:
    """The fastest fused loop for these rows, or None if products in separate tiles are faster."""
    p = A.shape[1]
    cost = p * estimate_density(A) * (L1_PRODUCT_COST if p <= MAX_L1_FEATURES else L2_PRODUCT_COST)
    hamming_cost = (0.7 + 0.33 * math.ceil(p / 64)) * 8 / np.dtype(
        dtype
    ).itemsize - EXP_COST  # float32 is no faster
    if hamming_cost < cost and is_packable(A, B):
        return HammingProducts(A, B, gamma, dtype, hamming_cost)
    tiled_cost = 1.1 + 0.042 * p
    if is_sparse(B):  # a product of two sparse rows costs in proportion to the features that they share
        frequencies = np.unique_counts(B.indices).counts / B.shape[0]
        tiled_cost = min(tiled_cost, 1.2 + 1.5 * frequencies @ frequencies)
    return CompressedProducts(A, B, offsets, dtype(2 * gamma * LOG2_E), cost) if cost < tiled_cost else None


def _convert_to_csr(X: Matrix, dtype: np.dtype) -> tuple[Array, ...]:
    """With unsigned indices. SciPy's conversion of a dense array is several times slower."""
    if is_sparse(X):
        indptr, indices, values = get_csr_arrays(to_read_only(sp.csr_array(X)))
    else:
        positions = np.flatnonzero(X != 0)
        starts = X.shape[1] * np.arange(len(X) + 1)
        indptr = positions.searchsorted(starts)
        indices = positions - np.repeat(starts[:-1], np.diff(indptr))
        values = X.ravel().take(positions)
    arrays = (indptr.astype(np.uint64), indices.astype(np.uint32), values.astype(dtype, copy=False))
    return tuple(map(to_read_only, arrays))


def is_packable(A: Matrix, B: Matrix) -> bool:
    """Whether all entries are 0 or 1, with enough ones that a word is not mostly empty."""
    return _is_binary(A) and (B is A or _is_binary(B)) and estimate_density(A) > 1 / 200


def _is_binary(X: Matrix) -> bool:
    values = X.data if is_sparse(X) else X
    return all(((part == 0) | (part == 1)).all() for part in (values[:16], values))


def pack_bits(X: Matrix) -> Array:
    words = np.zeros((X.shape[0], -(-X.shape[1] // 64)), dtype=np.uint64)
    bits = np.packbits(to_dense(X.astype(bool)), axis=1)
    words.view(np.uint8)[:, : bits.shape[1]] = bits
    return to_read_only(words)
