"""A sample of the rows, for data too large to declare in CVXPY."""

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array


def sample_weights(labels: ArrayLike, size: int, seed: int = 0) -> Array:
    """1 for `size` random rows, some of each class, and 0 for the rest, so that rows keep their numbers."""
    y = np.asarray(labels)
    order = np.random.default_rng(seed).permutation(len(y))
    _, first_indices = np.unique(y[order], return_index=True)
    weights = np.zeros(len(y))
    order = np.r_[order[first_indices], np.delete(order, first_indices)]
    weights[order[: max(size, len(first_indices))]] = 1
    return weights
