"""The normal equations of a linear model, which Newton's and the interior-point method both solve."""

from functools import reduce

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array, Matrix, is_sparse, to_dense
from karush.core.threads import parallel_map, split_range
from karush.kernels.gram import get_csr_arrays

BATCH_ENTRIES = 2**17
MIN_COMPILED_COST = 2**20  # n·p²: for less, dense products are as fast, and need not load numba


def sum_outer_products(A: Matrix, d: Array) -> Array:
    """Aᵀ·diag(d)·A, for d ≥ 0."""
    return sum_signed_outer_products(A, np.maximum(d, 0))


def sum_signed_outer_products(A: Matrix, d: Array) -> Array:
    """The same for any d."""
    if is_sparse(A) and A.shape[0] * A.shape[1] ** 2 >= MIN_COMPILED_COST:
        return _compute_sparse_products(A, d)
    A = to_dense(A)
    if d.min(initial=0) >= 0:
        return _compute_dense_products(A, d)
    is_negative = d < 0
    H = _compute_dense_products(A[~is_negative], d[~is_negative])
    H -= _compute_dense_products(A[is_negative], -d[is_negative])
    return H


def _compute_dense_products(Phi: Array, d: Array) -> Array:
    def compute_batch(rows: slice) -> Array:
        root = Phi[rows] * np.sqrt(d[rows, None])
        return root.T @ root

    p = Phi.shape[1]
    if len(d) <= (batch_size := max(BATCH_ENTRIES // p, 2 * p)):
        return compute_batch(slice(None))
    batches = split_range(len(d), batch_size)
    return reduce(np.add, parallel_map(compute_batch, batches))


def _compute_sparse_products(Phi: sp.csr_array, d: Array) -> Array:
    from karush.kernels.outer_products import fill_outer_products

    Phi.sort_indices()
    H = np.zeros((Phi.shape[1], Phi.shape[1]))
    fill_outer_products(*get_csr_arrays(Phi), d, H)
    return H
