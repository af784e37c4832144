"""Kernel matrices K(A, B) as operators, stored or computed a tile at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array, Matrix, sum_by_group, to_dense
from karush.core.threads import parallel_map, split_for_threads, split_range

CACHE_BYTES = 2**30  # the most memory for kernel values
READ_COST = 0.4  # nanoseconds for a value in memory
MIN_EAGER_COST = 4.0  # nanoseconds a value; cheaper rows are cached only once they have been needed twice
TILE_BYTES = 2**19  # which stay in a core's cache
TILE_COLUMNS = 1024
PANEL_BATCH_SIZE = 8  # prepared together, and shared by the threads


def to_read_only(X: Matrix) -> Matrix:
    """A view of a dense or CSR array that refuses writes. X itself keeps its flags."""
    if isinstance(X, np.ndarray):
        view = X.view()
        view.setflags(write=False)
        return view
    X.sum_duplicates()  # SciPy would otherwise do this in place later
    matrix = copy(X)
    matrix.indptr, matrix.indices, matrix.data = get_csr_arrays(X)
    return matrix


def get_csr_arrays(X: sp.csr_array) -> tuple[Array, Array, Array]:
    """Always read-only, since numba compiles a function again for writable arguments."""
    return to_read_only(X.indptr), to_read_only(X.indices), to_read_only(X.data)


def allocate_aligned(shape: tuple[int, int], dtype: np.dtype) -> Array:
    """An uninitialised matrix that starts at a cache line, so that no load of a register spans two."""
    size = math.prod(shape) * dtype.itemsize
    buffer = np.empty(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + size].view(dtype).reshape(shape)


class Checksum(NamedTuple):
    """Taken before a solver sees a stored matrix M. Then weightsᵀ(Mβ) = column_sumsᵀβ for every β."""

    weights: Array
    column_sums: Array


def compute_checksum(M: Array) -> Checksum:
    weights = np.arange(len(M), 2.0 * len(M))  # unequal, so that opposite errors do not cancel
    with np.errstate(over="ignore", invalid="ignore"):  # a kernel that overflows is refused later
        return Checksum(to_read_only(weights), to_read_only(weights @ M))


class LazyRows(NamedTuple):
    """A read-only K. Unless it is complete, `fill_cache_row(i, fill_state)` adds row i to it."""

    K: Array
    fill_state: tuple | None = None  # the storage of K, each row's index in it, and the kernel's operands


def create_cache_indices(n: int) -> Array:
    """Each row's index in a cache, or −1; then the number of cached rows."""
    return np.append(np.full(n, -1), 0)


class Gram(ABC):
    """In every method, None for the rows or columns means all of them."""

    shape: tuple[int, int]
    cost: float  # roughly, in nanoseconds for one value
    checksum: Checksum | None = None  # of a training set's Gram matrix that is stored whole

    @abstractmethod
    def get_block(
        self, rows: Array | None = None, columns: Array | None = None, out: Array | None = None
    ) -> Array:
        """K[rows, columns], in `out` or a new array."""

    @abstractmethod
    def dot(self, c: Array, rows: Array | None = None, columns: Array | None = None) -> Array:
        """K[rows, columns]·c for a vector or matrix c."""

    def diagonal(self) -> Array:
        blocks = [np.arange(block.start, block.stop) for block in split_range(self.shape[0], 64)]
        return np.concatenate([self.get_block(rows, rows).diagonal() for rows in blocks])

    def estimate_product_cost(self, nonzero_count: float, count: int) -> float:
        """The nanoseconds on one thread of `count` products K·c, for a c with that many nonzero entries."""
        return count * self.cost * self.shape[0] * min(nonzero_count, self.shape[1])

    def store_if_faster(self) -> Gram:
        """The same matrix, held in memory if it fits and that makes products faster."""
        return StoredGram(self.get_block()) if 8 * self.shape[0] * self.shape[1] <= CACHE_BYTES else self

    def cache_columns(self, columns: Array) -> None:  # noqa: B027
        """A hint that several products with these columns will follow."""

    def to_float32(self) -> Gram | None:
        """The same matrix to about seven digits, if that makes products faster."""
        return None

    def get_lazy_rows(self, rows: Array) -> LazyRows | None:
        """K[rows, rows] for compiled code to fill a row at a time, if it can."""
        return None

    def _resolve_indices(self, indices: Array | None, axis: int) -> Array:
        return np.arange(self.shape[axis]) if indices is None else indices


class TiledGram[Panel](Gram):
    dtype: type = np.float64
    tile_columns = TILE_COLUMNS
    tile_bytes = TILE_BYTES
    min_tile_rows = 1

    @abstractmethod
    def prepare_panel(self, columns: Array | slice) -> Panel:
        """What `compute_tile` needs of some columns, prepared once for many rows."""

    @abstractmethod
    def compute_tile(self, rows: Array, panel: Panel) -> Array:
        """K[rows, columns], for a panel made from those columns."""

    def write_tile(self, rows: Array, panel: Panel, out: Array) -> None:
        out[:] = self.compute_tile(rows, panel)

    def multiply_tile(self, rows: Array, panel: Panel, c: Array) -> Array:
        return np.dot(self.compute_tile(rows, panel), c)

    def get_block(
        self, rows: Array | None = None, columns: Array | None = None, out: Array | None = None
    ) -> Array:
        rows = self._resolve_indices(rows, 0)
        shape = (len(rows), self.shape[1] if columns is None else len(columns))
        K = np.empty(shape, self.dtype) if out is None else out
        self._visit_tiles(
            rows, columns, lambda i, j, panel: self.write_tile(rows[i], panel, K[i, j]), by_strips=False
        )
        return K

    def dot(self, c: Array, rows: Array | None = None, columns: Array | None = None) -> Array:
        rows = self._resolve_indices(rows, 0)
        support = np.flatnonzero(c if c.ndim == 1 else c.any(axis=1))
        if len(support) < len(c):
            c = c[support]
            columns = self._resolve_indices(columns, 1)[support]
        c = c.astype(self.dtype, copy=False)
        total = np.zeros((len(rows), *c.shape[1:]))

        def add_product(i: slice, j: slice, panel: Panel) -> None:
            total[i] += self.multiply_tile(rows[i], panel, c[j])

        self._visit_tiles(rows, columns, add_product, by_strips=True)
        return total

    @cached_property
    def _all_panels(self) -> list[Panel]:
        return [self.prepare_panel(block) for block in split_range(self.shape[1], self.tile_columns)]

    def _visit_tiles(
        self,
        rows: Array,
        columns: Array | None,
        callback: Callable[[slice, slice, Panel], None],
        by_strips: bool,
    ) -> None:
        """With `by_strips`, all the tiles of a row go to one thread, in order."""
        column_count = self.shape[1] if columns is None else len(columns)
        if not len(rows) or not column_count:
            return
        blocks = split_range(column_count, self.tile_columns)
        height = self.tile_bytes // np.dtype(self.dtype).itemsize * len(blocks) // column_count
        height = max(
            height, self.min_tile_rows, min(int(16 * self.cost), 512)
        )  # BLAS copies a whole panel for each tile
        nanoseconds = len(rows) * column_count * self.cost
        strips = split_for_threads(len(rows), height, nanoseconds if by_strips or len(blocks) == 1 else 0)

        def run_job(job: tuple[slice, list[tuple[slice, Panel]]]) -> None:
            for j, panel in job[1]:
                callback(job[0], j, panel)

        for batch in split_range(len(blocks), PANEL_BATCH_SIZE):
            if columns is None:
                panels = self._all_panels[batch]
            else:
                panels = [self.prepare_panel(columns[j]) for j in blocks[batch]]
            pairs = list(zip(blocks[batch], panels, strict=True))
            groups = [pairs] if by_strips else [[pair] for pair in pairs]
            parallel_map(run_job, list(product(strips, groups)), nanoseconds)


class StoredGram(Gram):
    cost = READ_COST

    def __init__(self, K: Matrix) -> None:
        self.K = to_read_only(to_dense(K))
        self.shape = K.shape

    def get_block(
        self, rows: Array | None = None, columns: Array | None = None, out: Array | None = None
    ) -> Array:
        rows = self._resolve_indices(rows, 0)
        columns = self._resolve_indices(columns, 1)
        K = np.empty((len(rows), len(columns))) if out is None else out
        if K.size < 2**12:
            K[:] = self.K[rows[:, None], columns]
            return K
        from karush.kernels.compiled import gather_block

        parallel_map(lambda i: gather_block(self.K, rows[i], columns, K[i]), _split_strips(*K.shape), K.size)
        return K

    def dot(self, c: Array, rows: Array | None = None, columns: Array | None = None) -> Array:
        if columns is not None:
            c = sum_by_group(columns, c, self.shape[1])
        if self.K.nbytes <= TILE_BYTES:
            return np.dot(self.K if rows is None else self.K.take(rows, axis=0), c)
        strips = _split_strips(self.shape[0] if rows is None else len(rows), self.shape[1])
        parts = parallel_map(lambda i: np.dot(self.K[i if rows is None else rows[i]], c), strips)
        return np.concatenate(parts)

    def diagonal(self) -> Array:
        return self.K.diagonal().copy()

    def get_lazy_rows(self, rows: Array) -> LazyRows | None:
        is_whole = self.K.flags.c_contiguous and np.array_equal(rows, np.arange(self.shape[0]))
        return LazyRows(self.K) if is_whole else None

    def store_if_faster(self) -> Gram:
        return self


def _split_strips(row_count: int, column_count: int) -> list[slice]:
    return split_range(row_count, TILE_BYTES // max(column_count, 1))
