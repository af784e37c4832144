"""The feature spaces of the pairs of classes, with the kernel values that are worth keeping."""

from functools import cached_property

import numpy as np

from karush.core.arrays import Array, compute_column_maxima
from karush.core.data import Data
from karush.core.threads import parallel_map
from karush.estimators.pairs import group_rows_by_class, select_pair_data
from karush.kernels.caches import LastProduct, RowCache, SymmetricGram
from karush.kernels.definitions import RBF, Kernel
from karush.kernels.gram import Gram, StoredGram
from karush.kernels.spaces import (
    MAX_DIAGONAL,
    MAX_EXPLICIT_FEATURES,
    MAX_STORED_ROWS,
    KernelSpace,
    Space,
    build_space,
)
from karush.solvers.native.dense import MAX_ROWS

MIN_COSTLY_ROW_LENGTH = 100  # from which a kernel value costs more to recompute than to copy
MAX_FULL_GRAM_ENTRIES = 2**20  # up to here, one call for all values is faster than one for each pair


def is_shareable(kernel: Kernel, data: Data) -> bool:
    """Whether solves work from kernel values that need no check."""
    p = data.X.shape[1]
    return kernel.proven_psd and kernel.count_features(p) > max(MAX_EXPLICIT_FEATURES, p)


def is_costly(kernel: Kernel, data: Data) -> bool:
    """Whether the kernel values can be shared, and are slow to compute."""
    return is_shareable(kernel, data) and data.X.size >= MIN_COSTLY_ROW_LENGTH * data.X.shape[0]


def build_full_gram(kernel: Kernel, data: Data) -> Gram:
    """For a shareable kernel. Columns of zeros, such as the borders of images, add only work."""
    if not is_costly(kernel, data):
        return kernel.gram(data.X, data.X)
    used = np.flatnonzero(compute_column_maxima(data.X))
    X = data.X.take(used, axis=1) if isinstance(data.X, np.ndarray) and len(used) else data.X
    return kernel.gram(X, X)


class PairSpaces:
    """`max_entries` bounds each store of kernel values: the shared one, and that of each pair being solved.

    `full_gram` is the Gram matrix of all rows, if the caller has it. With `reused`, a space will serve many
    solves, so its whole Gram matrix pays however cheap the kernel is.
    """

    def __init__(
        self,
        kernel: Kernel,
        data: Data,
        max_entries: float,
        full_gram: Array | None = None,
        reused: bool = False,
    ) -> None:
        self.kernel = kernel
        self.data = data
        self.max_entries = max_entries
        self.full_gram = full_gram
        self.reused = reused
        self.members = group_rows_by_class(data)
        self.blocks: list[Array] = []  # each class against itself, which all its pairs need
        sizes = sorted(map(len, self.members))
        fits_in_cache = max(sum(size**2 for size in sizes), sum(sizes[-2:]) ** 2) <= max_entries
        if full_gram is not None or len(sizes) == 2 or not fits_in_cache or not is_shareable(kernel, data):
            return
        if len(data.codes) ** 2 <= min(max_entries, MAX_FULL_GRAM_ENTRIES):
            self.full_gram = self.gram.get_block()
        elif is_costly(kernel, data) or sum(sizes[-2:]) <= MAX_STORED_ROWS:
            rows = [data.active_indices[indices] for indices in self.members]
            self.blocks = parallel_map(lambda indices: self.gram.get_block(indices, indices), rows)

    @cached_property
    def gram(self) -> Gram:
        return build_full_gram(self.kernel, self.data)

    def __call__(self, pair: tuple[int, int]) -> tuple[Space, Data]:
        data = select_pair_data(self.data, self.members, pair)
        fits_in_cache = len(data.active_indices) ** 2 <= self.max_entries
        if self.blocks:
            return self._create_stored_space(data, self._assemble_gram(*pair)), data
        if self.full_gram is not None and fits_in_cache:
            K = StoredGram(self.full_gram).get_block(data.active_indices, data.active_indices)
            return self._create_stored_space(data, K), data
        if len(self.members) > 2 and self._is_lazy_pair(data):
            X = data.active_X
            return KernelSpace(self.kernel, X, X, LastProduct(RowCache(self.kernel.gram(X, X)))), data
        space = build_space(self.kernel, data, indefinite=True)
        is_lazy = isinstance(space, KernelSpace) and not isinstance(space.gram, StoredGram)
        if self.reused and fits_in_cache and is_lazy and self.kernel.proven_psd:
            return KernelSpace(
                self.kernel, space.X, space.X, LastProduct(SymmetricGram(space.gram.get_block()))
            ), data
        return space, data

    def _is_lazy_pair(self, data: Data) -> bool:
        """Whether the checker should read the rows that `DenseSolver` computes: equal rows stay separate."""
        return isinstance(self.kernel, RBF) and not self.reused and MAX_STORED_ROWS < len(data.y) <= MAX_ROWS

    def _assemble_gram(self, i: int, j: int) -> Array:
        first, second = (self.data.active_indices[self.members[code]] for code in (i, j))
        split = len(first)
        K = np.empty((split + len(second),) * 2)
        K[:split, :split] = self.blocks[i]
        K[split:, split:] = self.blocks[j]
        K[split:, :split] = self.gram.get_block(first, second, K[:split, split:]).T
        return K

    def _create_stored_space(self, data: Data, K: Array) -> Space:
        if not K.diagonal().max() <= MAX_DIAGONAL:
            return build_space(self.kernel, data)  # which explains the overflow
        X = data.active_X
        gram = SymmetricGram(K)
        space = KernelSpace(self.kernel, X, X, LastProduct(gram) if len(K) > MAX_STORED_ROWS else gram)
        space.value_error = self._value_error
        return space

    @cached_property
    def _value_error(self) -> float:
        """The rounding error of the shared values, which depends on all rows and not on those of a pair."""
        X = self.data.X
        return KernelSpace(self.kernel, X, X, self.gram).value_error
