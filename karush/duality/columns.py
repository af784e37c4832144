"""The span of the columns of [Φ, 1], which is the set of values that f can take at the rows."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import svd

from karush.core.arrays import Array, Matrix, compute_column_maxima, is_sparse, scale_matrix, to_dense
from karush.duality import rounding
from karush.kernels.spaces import FeatureSpace

MIN_NULL_COMPONENT = 1e-11  # a column with less weight in the null space is left out of the exact test
MAX_EXACT_BITS = 40_000  # columns times bits per entry, beyond which an exact rank takes many seconds
ENTRIES_PER_CHUNK = 100_000


class ColumnBasis(NamedTuple):
    U: Array  # orthonormal columns
    error: float  # their distance from a basis of the exact span; infinite if the rank is not proved


def append_constant(Phi: Matrix) -> Matrix:
    """[Φ, 1], so that f = A·(β, b)."""
    n, p = Phi.shape
    if not is_sparse(Phi):
        return np.hstack([Phi, np.ones((n, 1))])
    # Several times as fast as SciPy's hstack.
    indptr = (Phi.indptr + np.arange(n + 1)).astype(
        sp.get_index_dtype((Phi.indices,), maxval=Phi.nnz + n + p)
    )
    is_feature = np.ones(indptr[-1], dtype=bool)
    is_feature[indptr[1:] - 1] = False
    values = np.ones(indptr[-1])
    values[is_feature] = Phi.data
    indices = np.full(indptr[-1], p, dtype=indptr.dtype)
    indices[is_feature] = Phi.indices
    return sp.csr_array((values, indices, indptr), shape=(n, p + 1))


def normalize_columns(A: Matrix) -> tuple[Matrix, Array]:
    """A with each column divided by its largest magnitude, and those divisors."""
    sizes = compute_column_maxima(A)
    sizes[sizes == 0] = 1
    return scale_matrix(A, columns=1 / sizes), sizes


def compute_truncated_svd(A: Array) -> tuple[Array, Array, Array]:
    """U, σ and Vᵀ, without the singular values that may be rounding error alone."""
    U, sigma, Vt = svd(A, full_matrices=False, check_finite=False)
    rank = np.count_nonzero(sigma > rounding.compute_rank_threshold(sigma, A.shape))
    return U[:, :rank], sigma[:rank], Vt[:rank]


def compute_column_basis(space: FeatureSpace, fit_intercept: bool = True) -> ColumnBasis:
    """A basis of the span of [X, 1], or of X without an intercept.

    Columns count as dependent only if exact arithmetic confirms it.
    A direction with a singular value of 1e-16 can separate the classes as well as any other.
    """
    used = np.flatnonzero(space.sizes)  # the others are constant
    if not (len(used) or fit_intercept):
        return ColumnBasis(np.zeros((space.n, 0)), 0.0)
    extend = append_constant if fit_intercept else np.asarray
    A, _ = normalize_columns(extend(to_dense(space.Phi[:, used])))
    U, sigma, Vt = compute_truncated_svd(A)
    nullity = A.shape[1] - len(sigma)
    if len(sigma) < min(A.shape):
        if A.shape[1] <= len(A):
            null_projector = np.eye(A.shape[1]) - Vt.T @ Vt
            used = used[np.abs(null_projector[: len(used)]).max(axis=1) > MIN_NULL_COMPONENT]
        rank = _compute_exact_rank(extend(to_dense(space.X[:, used])), fit_intercept)
        if rank is None or len(used) + fit_intercept - rank < nullity:
            return ColumnBasis(U, np.inf)
    return ColumnBasis(U, rounding.estimate_basis_error(sigma))


def _compute_exact_rank(A: Array, has_constant: bool) -> int | None:
    """The rank of floats read as exact numbers, or None if that is too costly."""
    from flint import fmpz_mat

    if has_constant:  # beside it, a column with two values spans the same as its indicator, of far fewer bits
        is_largest = A.max(axis=0) == A
        A = np.where((is_largest | (A.min(axis=0) == A)).all(axis=0), is_largest, A)
    if A.shape[1] > len(A):
        A = A.T
    # Multiplying a column by a power of two makes it integral, and leaves the rank unchanged.
    is_integral = (np.round(A) == A).all(axis=0)
    exponents = np.where(A == 0, 1024, np.frexp(A)[1]).min(axis=0)
    integers = np.ldexp(A, np.where(is_integral, 0, 53 - exponents))
    if not np.log2(1 + np.abs(integers).max(axis=0)).sum() <= MAX_EXACT_BITS:
        return None
    gram = fmpz_mat(A.shape[1], A.shape[1])
    for chunk in np.array_split(integers, 1 + integers.size // ENTRIES_PER_CHUNK):
        block = fmpz_mat(len(chunk), A.shape[1], list(map(int, chunk.ravel().tolist())))
        gram += block.transpose() * block
    return int(gram.rank())
