"""Decision functions f(x) = β₀ + βᵀφ(x), held as data: what is left of a solve for prediction."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from karush.core.arrays import Array, Matrix, find_distinct_rows, is_sparse, select_rows, sum_by_group
from karush.core.threads import split_range
from karush.kernels.definitions import RBF, Kernel

BATCH_ENTRIES = 2**22  # of the rows being predicted, so that memory does not grow with their number
MAX_DIRECT_ENTRIES = 2**19  # rows × centres × columns, below which preparing the centres costs more


def compute_few_values(kernel: Kernel, X: Matrix, centres: Matrix) -> Array | None:
    """K(X, centres) with no preparation of the centres; None if the rows are too many for that."""
    if centres.ndim == 1 or (X.shape[0] > 1 and X.shape[0] * math.prod(centres.shape) > MAX_DIRECT_ENTRIES):
        return None
    if isinstance(kernel, RBF) and kernel.gamma and isinstance(X, np.ndarray) and not is_sparse(centres):
        from scipy.spatial.distance import cdist

        return np.exp(-kernel.gamma * cdist(X, centres, "sqeuclidean"))
    return kernel.gram(X, centres).get_block()


@dataclass(frozen=True)
class FeatureFunction:
    """f(x) = b + βᵀ(φ(x) − φ(origin)). Measuring from inside the data keeps the digits of f."""

    kernel: Kernel
    origin: Array
    beta: Array  # a column per class for softmax
    b: Array | float

    def __call__(self, X: Matrix) -> Array:
        width = len(self.beta)
        if is_sparse(X) and width == X.shape[1]:
            width = X.nnz // X.shape[0] + 1
        batches = split_range(X.shape[0], BATCH_ENTRIES // width)
        values = [self.kernel.features(X[rows], self.origin) @ self.beta for rows in batches]
        return np.concatenate(values) + self.b


@dataclass(frozen=True)
class KernelFunction:
    """f(x) = b + Σⱼ cⱼ K(x, centreⱼ)."""

    kernel: Kernel
    centres: Matrix
    c: Array  # a column per class for softmax
    b: Array | float

    def __call__(self, X: Matrix) -> Array:
        if not len(self.c):
            return np.zeros((X.shape[0], *self.c.shape[1:])) + self.b
        centres, c = self._distinct_terms
        if (K := compute_few_values(self.kernel, X, centres)) is not None:
            return K @ c + self.b
        batches = split_range(X.shape[0], max(4096, BATCH_ENTRIES // X.shape[1]))
        return np.concatenate([self.kernel.gram(X[rows], centres).dot(c) for rows in batches]) + self.b

    @cached_property
    def _distinct_terms(self) -> tuple[Matrix, Array]:
        """Equal rows share their multiplier, so all are support vectors, but one kernel value serves them."""
        if self.centres.ndim == 2:  # a precomputed kernel has only row indices
            first, group = find_distinct_rows(self.centres)
            if len(first) < len(group):
                return select_rows(self.centres, first), sum_by_group(group, self.c, len(first))
        return self.centres, self.c


Function = FeatureFunction | KernelFunction
