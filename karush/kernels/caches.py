"""Ways to compute fewer values of a training set's Gram matrix, which is square and symmetric.

The checker reads these caches too, so they hand out only copies and read-only views.
"""

from functools import cached_property

import numpy as np

from karush.core.arrays import Array, sum_by_group
from karush.core.threads import parallel_map, split_for_threads
from karush.kernels.gram import (
    CACHE_BYTES,
    MIN_EAGER_COST,
    READ_COST,
    Gram,
    LazyRows,
    StoredGram,
    compute_checksum,
    create_cache_indices,
    to_read_only,
)

GATHER_COST = 1.5  # nanoseconds for a value of a block that is copied from cached rows


def _combine_rows(K: Array, rows: Array, c: Array) -> Array:
    """Σcᵢ·K[rowsᵢ], which for a symmetric K is K[:, rows]·c."""
    from karush.kernels.compiled import add_rows

    n = K.shape[1]
    total = np.zeros(n)
    nanoseconds = READ_COST * n * len(rows)
    blocks = split_for_threads(n, 8192, nanoseconds)
    parallel_map(lambda j: add_rows(K, rows, c, j.start, total[j]), blocks, nanoseconds)
    return total


class SymmetricGram(StoredGram):
    """Stored, and read by rows, so that a product touches only the columns where c is not zero."""

    def __init__(self, K: Array) -> None:
        super().__init__(K)
        self.checksum = compute_checksum(K)

    def dot(self, c: Array, rows: Array | None = None, columns: Array | None = None) -> Array:
        if c.ndim > 1 or self.K.size < 2**14:
            return super().dot(c, rows, columns)
        support = np.flatnonzero(c)
        total = _combine_rows(self.K, support if columns is None else columns[support], c[support])
        return total if rows is None else total[rows]


class GramWrapper(Gram):
    def __init__(self, gram: Gram) -> None:
        self.gram = gram
        self.shape = gram.shape
        self.cost = gram.cost
        self.checksum = gram.checksum

    def get_block(
        self, rows: Array | None = None, columns: Array | None = None, out: Array | None = None
    ) -> Array:
        return self.gram.get_block(rows, columns, out)

    def diagonal(self) -> Array:
        return self.gram.diagonal()

    def estimate_product_cost(self, nonzero_count: float, count: int) -> float:
        return self.gram.estimate_product_cost(nonzero_count, count)

    def get_lazy_rows(self, rows: Array) -> LazyRows | None:
        return self.gram.get_lazy_rows(rows)

    def cache_columns(self, columns: Array) -> None:
        self.gram.cache_columns(columns)

    def to_float32(self) -> Gram | None:
        return self.gram.to_float32()

    def store_if_faster(self) -> Gram:
        return self.gram.store_if_faster()


class RowCache(GramWrapper):
    """Caches whole rows until the memory is used up, and computes any others each time.

    A solver cycles through its rows, so evicting the least recently used would never leave a hit.
    """

    def __init__(self, gram: Gram, memory: int = CACHE_BYTES) -> None:
        super().__init__(gram)
        n = gram.shape[0]
        self.capacity = min(n, memory // (8 * n))
        self._cache_indices = create_cache_indices(n)
        self._computed_fractions = np.zeros(n)  # of each uncached row, summed over all products so far

    @cached_property
    def _storage(self) -> Array:
        return np.empty((self.capacity, self.shape[0]))  # pages cost nothing until they are written

    @property
    def K(self) -> Array:
        return to_read_only(self._storage)

    @property
    def row_count(self) -> int:
        return int(self._cache_indices[-1])

    def get_block(
        self, rows: Array | None = None, columns: Array | None = None, out: Array | None = None
    ) -> Array:
        cache_indices = self._cache_indices[self._resolve_indices(rows, 0)]
        missing = np.flatnonzero(cache_indices < 0)
        if len(missing) >= (1 - GATHER_COST / self.cost) * len(cache_indices):
            return self.gram.get_block(rows, columns, out)
        K = StoredGram(self._storage).get_block(np.maximum(cache_indices, 0), columns, out)
        if rows is not None and columns is not None and np.array_equal(rows, columns):
            K[missing] = K[:, missing].T  # right in the cached columns, by symmetry
            K[missing[:, None], missing] = self.gram.get_block(rows[missing], rows[missing])
        elif len(missing):
            K[missing] = self.gram.get_block(self._resolve_indices(rows, 0)[missing], columns)
        return K

    def dot(self, c: Array, rows: Array | None = None, columns: Array | None = None) -> Array:
        fraction = 1.0 if rows is None else len(rows) / self.shape[0]
        if c.ndim > 1 or fraction * self.cost < READ_COST:
            return self.gram.dot(c, rows, columns)
        support = np.flatnonzero(c)
        c = c[support]
        columns = self._resolve_indices(columns, 1)[support]
        missing = columns[self._cache_indices[columns] < 0]
        if self.cost >= MIN_EAGER_COST:
            self._fill_rows(missing)
        elif rows is not None:
            self._fill_rows(missing[self._computed_fractions[missing] > 1.5])
            self._computed_fractions[missing] += fraction
        cached = self._cache_indices[columns] >= 0
        if not cached.any():
            return self.gram.dot(c, rows, columns)
        total = _combine_rows(self.K, self._cache_indices[columns[cached]], c[cached])
        total = total if rows is None else total[rows]
        return total if cached.all() else total + self.gram.dot(c[~cached], rows, columns[~cached])

    def estimate_product_cost(self, nonzero_count: float, count: int) -> float:
        n = self.shape[0]
        column_count = min(nonzero_count, n)
        cached_count = min(column_count, self.row_count)
        filled_count = min(column_count, self.capacity) if self.cost >= MIN_EAGER_COST else cached_count
        computed_count = filled_count - cached_count + count * (column_count - filled_count)
        return n * (READ_COST * count * filled_count + self.cost * computed_count)

    def get_lazy_rows(self, rows: Array) -> LazyRows | None:
        """Whole rows go into the cache, where later products find them."""
        lazy = self.gram.get_lazy_rows(rows)
        is_whole = self.capacity == self.shape[0] and np.array_equal(rows, np.arange(self.capacity))
        if not (lazy and lazy.fill_state and is_whole):
            return lazy
        return LazyRows(self.K, (self._storage, self._cache_indices, *lazy.fill_state[2:]))

    def cache_columns(self, columns: Array) -> None:
        missing = np.unique(columns[self._cache_indices[columns] < 0])
        if self.row_count + len(missing) <= self.capacity // 2 or self.capacity == self.shape[0]:
            self._fill_rows(missing)  # more would compete for memory with the factor of their block

    def to_float32(self) -> Gram | None:
        """Costly rows that can be cached are computed only once, so it is better to have them exact."""
        is_cached = self.cost >= MIN_EAGER_COST and 4 * self.capacity > self.shape[0]
        return None if is_cached else self.gram.to_float32()

    def store_if_faster(self) -> Gram:
        """Costly values go into the cache, so that the certificate does not compute them again."""
        if self.cost < MIN_EAGER_COST or self.capacity < self.shape[0] or self.row_count:
            return self.gram.store_if_faster()
        self._fill_rows(np.arange(self.capacity))
        return StoredGram(self._storage)

    def _fill_rows(self, rows: Array) -> None:
        start = self.row_count
        if len(rows := rows[: self.capacity - start]):
            stop = start + len(rows)
            self.gram.get_block(rows, None, self._storage[start:stop])
            self._cache_indices[rows] = np.arange(start, stop)
            self._cache_indices[-1] = stop


class RepeatedRows(GramWrapper):
    """The Gram matrix of rows with repeats, from that of the distinct ones."""

    def __init__(self, distinct: Gram, group: Array) -> None:
        super().__init__(distinct)
        self.group = to_read_only(group)
        self.shape = (len(group), len(group))
        self.checksum = None  # that of the distinct rows has another length

    def get_block(
        self, rows: Array | None = None, columns: Array | None = None, out: Array | None = None
    ) -> Array:
        return self.gram.get_block(self._get_groups(rows), self._get_groups(columns), out)

    def dot(self, c: Array, rows: Array | None = None, columns: Array | None = None) -> Array:
        merged = sum_by_group(self._get_groups(columns), c, self.gram.shape[1])
        if rows is None:
            return self.gram.dot(merged)[self.group]
        is_needed = np.zeros(self.gram.shape[0], dtype=bool)
        is_needed[groups := self.group[rows]] = True
        return self.gram.dot(merged, np.flatnonzero(is_needed))[np.cumsum(is_needed)[groups] - 1]

    def diagonal(self) -> Array:
        return self.gram.diagonal()[self.group]

    def get_lazy_rows(self, rows: Array) -> LazyRows | None:
        return self.gram.get_lazy_rows(self.group[rows])

    def cache_columns(self, columns: Array) -> None:
        self.gram.cache_columns(self.group[columns])

    def to_float32(self) -> Gram | None:
        distinct = self.gram.to_float32()
        return distinct and RepeatedRows(distinct, self.group)

    def store_if_faster(self) -> Gram:
        return RepeatedRows(self.gram.store_if_faster(), self.group)

    def _get_groups(self, rows: Array | None) -> Array:
        return self.group.copy() if rows is None else self.group[rows]


class LastProduct(GramWrapper):
    """Caches one product K·c, so that a c that differs in few entries costs only those columns.

    No product is more than two updates from a full one, so rounding errors do not accumulate.
    """

    _base: tuple[Array, Array] | None = None
    _last: tuple[Array, Array] | None = None

    def dot(self, c: Array, rows: Array | None = None, columns: Array | None = None) -> Array:
        if columns is not None or c.ndim > 1:
            return self.gram.dot(c, rows, columns)
        if rows is not None and isinstance(self.gram, SymmetricGram):  # which computes every row anyway
            return self.dot(c)[rows]
        selection = slice(None) if rows is None else rows
        if self._last and self._base:
            change = c - self._last[0]
            if not change.any():
                return self._last[1][selection].copy()
            if 2 * np.count_nonzero(change) < np.count_nonzero(c != self._base[0]) and _is_small_change(
                change, c
            ):
                return self._last[1][selection] + self.gram.dot(change, rows)
        if self._base and _is_small_change(change := c - self._base[0], c):
            product = self._base[1][selection] + self.gram.dot(change, rows)
        else:
            product = self.gram.dot(c, rows)
            self._base = (c.copy(), product.copy()) if rows is None else self._base
        self._last = (c.copy(), product.copy()) if rows is None else self._last
        return product


def _is_small_change(change: Array, c: Array) -> bool:
    return bool(
        np.count_nonzero(change) < 0.8 * np.count_nonzero(c) and np.abs(change).sum() < np.abs(c).sum() / 2
    )
