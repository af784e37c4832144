"""Type names and the few operations that dense and sparse matrices do differently."""

import math
from typing import Any, TypeGuard

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.linalg import qr

from karush.core.memory import require_memory

type Array = NDArray[Any]
type Matrix = Array | sp.csr_array  # of float64

EPS = float(np.finfo(float).eps)
MAX_SPARSE_DENSITY = 0.25  # the fraction of nonzero entries below which skipping zeros beats BLAS
MIN_SPARSE_ENTRIES = 2**17  # sparse storage only slows a small matrix down
MIN_UNCOPIED_ENTRIES = 2**20


def is_sparse(X: object) -> TypeGuard[sp.csr_array]:
    """SciPy's test, in a form that a type checker can follow."""
    return sp.issparse(X)


def to_dense(X: Matrix) -> Array:
    if not is_sparse(X):
        return X
    subject = f"A dense copy of the sparse matrix of shape {X.shape}"
    require_memory(8 * math.prod(X.shape), subject, "Use fewer rows or columns.")
    return X.toarray()


def estimate_density(X: Matrix) -> float:
    """The fraction of nonzero entries; for a dense X, in a sample of its rows."""
    sample = X if is_sparse(X) else X[:: max(1, len(X) // 256)]
    return np.count_nonzero((sample.data if is_sparse(sample) else sample) != 0) / math.prod(sample.shape)


def choose_storage(X: Matrix) -> Matrix:
    """The same values in CSR format if X is large and mostly zeros, and otherwise as a dense array."""
    n, p = X.shape
    if n * p <= MIN_SPARSE_ENTRIES or estimate_density(X) > MAX_SPARSE_DENSITY:
        return X.toarray() if is_sparse(X) else X
    if is_sparse(X):
        return X
    positions = np.flatnonzero(X != 0)  # several times as fast as SciPy's conversion
    index_type = sp.get_index_dtype(maxval=n * p)
    indptr = np.searchsorted(positions, np.arange(n + 1) * p).astype(index_type)
    return sp.csr_array((X.take(positions), positions.astype(index_type) % p, indptr), shape=(n, p))


def compute_squared_norms(X: Matrix) -> Array:
    """‖xᵢ‖² for each row."""
    if not is_sparse(X):
        return np.einsum("ij,ij->i", X, X)
    if not X.has_canonical_format:
        return X.multiply(X).sum(axis=1)
    return sp.csr_array((X.data * X.data, X.indices, X.indptr), shape=X.shape) @ np.ones(X.shape[1])


def compute_max_magnitude(values: Array | float) -> float:
    """max |vᵢ| of an array or a scalar. NumPy's reductions are ten times slower than `abs` on a scalar."""
    return float(np.abs(values).max() if isinstance(values, np.ndarray) else abs(values))


def select_rows(X: Matrix, rows: Array) -> Matrix:
    """X[rows], which NumPy's `take` copies several times as fast."""
    return X.take(rows, axis=0) if isinstance(X, np.ndarray) else X[rows]


def compute_column_maxima(X: Matrix) -> Array:
    """The largest magnitude in each column."""
    if is_sparse(X):
        maxima = np.zeros(X.shape[1])
        np.maximum.at(maxima, X.indices, np.abs(X.data, out=np.empty(len(X.data))))
        return maxima
    n, p = X.shape
    row_count = min(max(256 // p, 1), n)  # NumPy is slow to reduce short rows, so join several into one
    joined = X[: n - n % row_count].reshape(-1, row_count * p)
    maxima = np.maximum(joined.max(axis=0), -joined.min(axis=0)).reshape(row_count, p)
    return np.vstack([maxima, np.abs(X[n - n % row_count :])]).max(axis=0)


def scale_matrix(X: Matrix, rows: Array | None = None, columns: Array | None = None) -> Matrix:
    """diag(rows) · X · diag(columns)."""
    if is_sparse(X):
        values = X.data if rows is None else X.data * np.repeat(rows, np.diff(X.indptr))
        values = values if columns is None else values * columns[X.indices]
        return sp.csr_array((values, X.indices, X.indptr), shape=X.shape)
    X = X if rows is None else X * rows[:, None]
    return X if columns is None else X * columns


def sum_by_group(groups: Array, values: Array, count: int) -> Array:
    """The sum of the values, or of the rows, in each of `count` groups."""
    if values.ndim > 1:
        return np.column_stack([sum_by_group(groups, column, count) for column in values.T])
    # bincount adds one by one, so the errors of equal terms accumulate. Multiples of one ulp add exactly.
    with np.errstate(all="ignore"):
        offset = 2 * np.abs(values).sum(dtype=float)
        leading = (values + offset) - offset
        return np.bincount(groups, leading, count) + np.bincount(groups, values - leading, count)


def estimate_center(X: Matrix) -> Array:
    """A central point: the column medians of a sample of rows.

    Unlike a mean, a median is one of the data's own values, so subtracting it is exact for
    nearby numbers, and it is zero in a sparse column. If a large X is about centred already, the
    result is zero, which saves a copy of X.
    """
    sample = X[:: max(1, X.shape[0] // 64)]
    half = sample.shape[0] // 2
    if not is_sparse(sample):
        quartiles = np.sort(sample, axis=0)[[half // 2, half, half + half // 2]]
        is_centred = X.size > MIN_UNCOPIED_ENTRIES and np.all(
            abs(quartiles[1]) <= quartiles[2] - quartiles[0]
        )
        return np.zeros(X.shape[1]) if is_centred else quartiles[1]
    centre = np.zeros(X.shape[1])
    full = np.flatnonzero(np.bincount(sample.indices, minlength=X.shape[1]) == sample.shape[0])
    centre[full] = np.sort(sample[:, full].toarray(), axis=0)[half]
    return centre


def shift_rows(X: Matrix, origin: Array) -> Matrix:
    """X with `origin` taken from each row."""
    if not origin.any():
        return X
    if is_sparse(X):
        return X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(origin[None, :])
    return X - origin


def graded_qr(B: Array) -> tuple[Array, Array, Array]:
    """B[:, pivots] = QR. Householder's method keeps the digits of small rows if the large ones come first."""
    order = np.argsort(-np.abs(B).max(axis=1))
    Q, R, pivots = qr(B[order], mode="economic", pivoting=True, check_finite=False)
    return Q[np.argsort(order)], R, pivots


def find_distinct_rows(X: Matrix) -> tuple[Array, Array]:
    """The first row of each group of equal rows, and the group of each row."""
    n = X.shape[0]
    direction = np.cos(np.arange(1.0, X.shape[1] + 1))
    key = X @ direction if is_sparse(X) else np.einsum("ij,j->i", X, direction)
    order = np.argsort(key)
    ties = np.flatnonzero(key[order[1:]] == key[order[:-1]])
    representative = np.arange(n)
    pending = np.union1d(order[ties], order[ties + 1]) if len(ties) else ties
    while len(pending):  # rows that share a key by chance are grouped again
        _, first, group = np.unique(key[pending], return_index=True, return_inverse=True)
        representative[pending] = pending[first[group]]
        pending = pending[representative[pending] != pending]
        pending = pending[(X[pending] != X[representative[pending]]).sum(axis=1) > 0]
    is_first = representative == np.arange(n)
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[representative]
