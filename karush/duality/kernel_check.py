"""Check the cached kernel values that a certificate rests on against X itself.

Solvers and the checker share a space, so a wrong cache would make both agree on the wrong problem.
A sample of rows is recomputed by the plain formula, with no cache and no compiled code. A matrix that is
stored whole also has a checksum from before any solver ran, which covers every entry that g depends on.
"""

import numpy as np

from karush.core.arrays import (
    EPS,
    Array,
    Matrix,
    compute_max_magnitude,
    compute_squared_norms,
    is_sparse,
    select_rows,
    to_dense,
)
from karush.core.threads import split_range
from karush.duality.certificate import STATIONARITY, Condition
from karush.kernels.definitions import RBF, Custom, Kernel, Linear, Polynomial, Precomputed, Sigmoid
from karush.kernels.gram import Checksum
from karush.kernels.spaces import FeatureSpace, KernelSpace, LandmarkSpace, Space
from karush.kernels.tiles import MAX_EXPANDED_NORM

CONDITION_NAME = "cached kernel values agree with X"
MAX_SAMPLE_ROWS = 32
MAX_SAMPLE_ENTRIES = 4096  # of X that are read for a stored matrix, whose checksum covers the rest
BATCH_ENTRIES = 2**15  # of X at a time, which stay in the cache
UNPROVEN_KERNEL_ERROR = 64 * float(np.finfo(np.float32).eps)  # a user's function may compute in float32


def check_kernel_values(space: Space, beta: Array, g: Array) -> list[Condition]:
    """Compare g = space.matvec(β) with X: no condition if they agree to rounding, else one that fails.

    Its residual is the largest error, as a multiple of what rounding allows.
    """
    with np.errstate(all="ignore"):
        if isinstance(space, FeatureSpace):
            errors = _check_features(space, beta, g)
        elif isinstance(space, KernelSpace) and space.centres is not None:
            errors = _check_gram(space, beta, g)
        else:
            return []
        ratios = [error / allowance for error, allowance in errors if _exceeds_allowance(error, allowance)]
    return [Condition(STATIONARITY, CONDITION_NAME, float(np.max(ratios)), limit=1.0)] if ratios else []


def _exceeds_allowance(error: float, allowance: float) -> bool:
    """A β that overflows has no finite allowance, and fails the other conditions."""
    return allowance < 1e290 and not error <= allowance + 1e-300


def _check_features(space: FeatureSpace, beta: Array, g: Array) -> list[tuple[float, float]]:
    """Pairs of an error and its allowance. A sum of k terms errs by at most k·EPS·Σ|terms|."""
    X = space.X
    rows = slice(None, None, space.n // 3 + 1)
    if isinstance(space.kernel, Linear):
        magnitude = (space.sizes + 2 * np.abs(space.origin)) @ np.abs(beta)
        error = np.abs(X @ beta - space.origin @ beta - g).max()
        errors = [(error, 2 * (X.shape[1] + 2) * EPS * magnitude.sum())]
        if isinstance(X, np.ndarray):  # g says nothing of a column where β is 0
            errors.append((np.abs(X[rows] - space.origin - space.Phi[rows]).max(), 0.0))
    else:
        sample = to_dense(X[rows])
        features = space.Phi[rows] + space.centre
        values, relative_error = _compute_plain_values(space.kernel, sample, sample)
        # Each feature was computed from x − origin and the origin, which bound its terms.
        extent = np.abs(sample).max(axis=0, keepdims=True) + 2 * np.abs(space.origin)
        magnitude = _compute_plain_values(space.kernel, extent, extent)[0].item()
        allowance = 4 * (relative_error + len(beta) * EPS) * magnitude
        errors = [(np.abs(features @ features.T - values).max(), allowance)]
    if space.checksum:
        errors.append(_compare_checksum(space.checksum, beta, g, (space.sizes @ np.abs(beta)).sum()))
    if isinstance(space, LandmarkSpace):
        columns = slice(None, None, X.shape[1] // 8 + 1)
        values, relative_error = _compute_plain_values(
            space.similarity, space.inputs[rows], space.landmarks[columns]
        )
        magnitude = (space.sizes + np.abs(space.origin)).max()
        allowance = (relative_error + UNPROVEN_KERNEL_ERROR) * magnitude
        errors.append((np.abs(X[rows, columns] - values).max(), allowance))
    return errors


def _check_gram(space: KernelSpace, beta: Array, g: Array) -> list[tuple[float, float]]:
    """Pairs of an error and its allowance, from |Kᵢⱼ| ≤ radius²."""
    X = space.X
    n = len(g)
    checksum = space.gram.checksum
    total = float(np.abs(beta).sum())
    magnitude = space.radius**2
    errors = [_compare_checksum(checksum, beta, g, magnitude * total, space.perturbation)] if checksum else []
    if checksum and isinstance(space.kernel, Custom):
        return errors  # the checksum is of the function's own output
    c = space.compute_coefficients(beta)
    columns = (c if c.ndim == 1 else c.any(axis=1)).nonzero()[0]
    if not len(columns):
        return errors
    is_precomputed = isinstance(space.kernel, Precomputed)
    is_dense = isinstance(X, np.ndarray)
    row_length = 1 if is_precomputed else X.size // n
    # A plain value costs in proportion to row_length + 10, and a solve needs n values for each column.
    rows = _select_sample(columns, min(1 + n // (30 * (row_length + 10)), MAX_SAMPLE_ROWS))
    is_costly = not is_precomputed and (not is_dense or len(columns) * row_length > MAX_SAMPLE_ENTRIES)
    if checksum and is_costly and space.kernel.proven_psd:
        columns = _select_sample(columns, 3)
        actual = space.gram.get_block(rows, columns) @ c[columns]
        sample = _gather_dense_rows(X, np.append(rows, columns))
        values, relative_error = _compute_plain_values(space.kernel, sample[: len(rows)], sample[len(rows) :])
    else:
        actual = g[rows] + space.compute_offset(beta)
        sample = select_rows(X, rows)
        blocks = [
            _compute_plain_values(space.kernel, sample, select_rows(space.centres, columns[batch]))
            for batch in split_range(len(columns), BATCH_ENTRIES // (row_length + 1))
        ]
        values = np.concatenate([block for block, _ in blocks], axis=1)
        relative_error = max(error for _, error in blocks)
    if not space.kernel.proven_psd:
        magnitude = max(magnitude, np.abs(values).max())
        total += np.abs(c).sum()
    # A product may be an update of an earlier one, which doubles its terms.
    allowance = 2 * ((relative_error + n * EPS) * magnitude + space.perturbation) * total
    return [*errors, (np.abs(values @ c[columns] - actual).max(), allowance)]


def _select_sample(indices: Array, count: int) -> Array:
    """Up to `count` evenly spaced entries."""
    step = -(-len(indices) // count)
    return indices[step // 2 :: step]


def _gather_dense_rows(X: Matrix, rows: Array) -> Array:
    """X[rows], without the columns that a sparse X has empty there. SciPy's indexing is ten times slower."""
    if isinstance(X, np.ndarray):
        return X.take(rows, axis=0)
    spans = [slice(X.indptr[row], X.indptr[row + 1]) for row in rows]
    columns = np.unique(np.concatenate([X.indices[span] for span in spans]))
    dense = np.zeros((len(rows), len(columns)))
    for row, span in zip(dense, spans, strict=True):
        row[columns.searchsorted(X.indices[span])] = X.data[span]
    return dense


def _compare_checksum(
    checksum: Checksum, beta: Array, g: Array, magnitude: float, asymmetry: float = 0.0
) -> tuple[float, float]:
    """`magnitude` bounds the sum of the terms of an entry of g. The weights sum to less than 2n²."""
    n = len(g)
    allowance = 4 * (n + len(beta)) * EPS * magnitude + (asymmetry and asymmetry * np.abs(beta).sum())
    return compute_max_magnitude(checksum.weights @ g - checksum.column_sums @ beta), 2 * n * n * allowance


def _compute_plain_values(kernel: Kernel, A: Matrix, B: Matrix) -> tuple[Array, float]:
    """K(A, B) for a few rows A, and how far a cached value may differ, relative to the largest in K."""
    sum_error = (A.shape[1] + 2) * EPS
    match kernel:
        case Precomputed():
            return to_dense(A)[:, B], UNPROVEN_KERNEL_ERROR
        case Custom():
            return kernel.compute_values(A.copy(), B.copy()), UNPROVEN_KERNEL_ERROR
        case RBF(gamma=float(gamma)):
            # The cache expands ‖a − b‖² about a centre, within MAX_EXPANDED_NORM/gamma of it.
            expansion_error = 8 * MAX_EXPANDED_NORM * sum_error
            if isinstance(B, np.ndarray):
                B = np.asfortranarray(B) if B.shape[1] < 16 else B  # NumPy is slow along short rows
                distances = np.array([compute_squared_norms(B - a) for a in to_dense(A)])
                return np.exp(-gamma * distances), expansion_error
            norms = np.add.outer(compute_squared_norms(A), compute_squared_norms(B))
            distances = np.maximum(norms - 2 * _compute_inner_products(A, B), 0)
            return np.exp(-gamma * distances), expansion_error + 2 * gamma * norms.max() * sum_error
        case Polynomial(degree, coef0, gamma):
            values = (coef0 + gamma * _compute_inner_products(A, B)) ** degree
            return values, degree * sum_error if kernel.proven_psd else UNPROVEN_KERNEL_ERROR
        case Sigmoid(kappa, theta):
            return np.tanh(kappa * _compute_inner_products(A, B) + theta), UNPROVEN_KERNEL_ERROR
    return _compute_inner_products(A, B), sum_error


def _compute_inner_products(A: Matrix, B: Matrix) -> Array:
    return to_dense(A @ B.T) if is_sparse(A) else A @ B.T
