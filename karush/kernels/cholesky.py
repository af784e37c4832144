"""Tests of positive definiteness by Cholesky factorisations that can be stopped between blocks."""

from functools import partial

import numpy as np
from scipy.linalg import blas, lapack

from karush.core.arrays import EPS, Array
from karush.core.deadline import get_active_deadline
from karush.core.threads import limit_blas_threads, parallel_map, split_for_threads, split_range

BLOCK_SIZE = 384
SOLVE_BLOCK_SIZE = 48  # BLAS's triangular solve is slower than its product, and holds the interpreter lock
STRIP_COLUMNS = 1024  # of one job for a thread
MAX_RANK_FRACTION = 0.25  # of n; beyond it a low-rank factor and its remainder cost as much as a full factor
MAX_SAMPLE_ROWS = 768  # whose rank decides whether a low-rank factor is tried
MAX_SAMPLE_RANK = 0.7  # as a fraction of its rows
CANDIDATE_COUNT = 192  # the rows among which one block of pivots is chosen
PIVOT_ULPS = 32  # of its diagonal entry: a smaller pivot is rounding error
PIVOT_RATIO = 0.1  # to the largest on the diagonal: smaller pivots would magnify rounding


def is_nearly_low_rank(K: Array, shift: Array) -> bool:
    """Whether K = RᵀR + S for an R of few rows and ΣSᵢⱼ²/(shiftᵢ·shiftⱼ) ≤ 1.

    Then S + diag(shift) is positive semidefinite, and so is K + diag(shift). All of S is computed: with r
    rows in R that costs n²·r operations, where a full factor costs n³/3.
    """
    n = len(K)
    if n <= 2 * BLOCK_SIZE:
        return False
    max_rank = int(MAX_RANK_FRACTION * n)
    units = np.sqrt(np.maximum(shift / n, PIVOT_ULPS * EPS * K.diagonal()))  # roots of negligible pivots
    sample = np.linspace(0, n - 1, min(max_rank, MAX_SAMPLE_ROWS)).astype(int)
    with limit_blas_threads(), np.errstate(all="ignore"):
        sample_rank = lapack.dpstrf(
            K[np.ix_(sample, sample)] / np.outer(units[sample], units[sample]), tol=1
        )[2]
        if (
            sample_rank > MAX_SAMPLE_RANK * len(sample)
            or (R := _factor_with_pivoting(K, units, max_rank)) is None
        ):
            return False

        def sum_squares(rows: slice) -> float:
            """Over these rows of S from the diagonal block on, twice for the entries below the diagonal."""
            get_active_deadline().raise_if_expired()
            S = R[:, rows].T @ R[:, rows.start :]
            S -= K[rows, rows.start :]
            return 2 * float(1 / shift[rows] @ np.square(S, out=S) @ (1 / shift[rows.start :]))

        # Beyond this range the squares could underflow to a false zero.
        return shift.min() > 1e-100 and sum(parallel_map(sum_squares, split_range(n, BLOCK_SIZE))) <= 1


def _factor_with_pivoting(K: Array, units: Array, max_rank: int) -> Array | None:
    """R with diag(K − RᵀR) ≤ units², by blocks of large pivots; None if it exceeds `max_rank` rows."""
    R = np.empty((max_rank, len(K)))
    remainder = K.diagonal() / units**2
    rank = 0
    while (largest := remainder.max()) > 1:
        get_active_deadline().raise_if_expired()
        candidates = np.argsort(-remainder)[:CANDIDATE_COUNT]
        known = R[:rank, candidates]
        block = (K[np.ix_(candidates, candidates)] - known.T @ known) / np.outer(*[units[candidates]] * 2)
        L, order, count, _ = lapack.dpstrf(block, tol=max(1, PIVOT_RATIO * largest), lower=True)
        if not 0 < count <= max_rank - rank:
            return None
        selected = order[:count] - 1
        pivots = candidates[selected]
        rows = (K[pivots] - known[:, selected].T @ R[:rank]) / units[pivots, None]
        _solve_lower(L[:count, :count], rows)
        R[rank : rank + count] = rows
        remainder -= np.einsum("ij,ij->j", rows, rows) / units**2
        rank += count
    return R[:rank]


def is_positive_definite(K: Array, shift: Array, offsets: Array | None = None) -> bool:
    """Whether the matrix Kᵢⱼ − offsetᵢ − offsetⱼ + diag(shift) has a Cholesky factor.

    This is the left-looking block algorithm, so an indefinite leading block ends it early. The factor
    overwrites the blocks of the symmetric K above the diagonal, which are then restored from those below it.
    """
    n = len(K)
    blocks = split_range(n, BLOCK_SIZE)
    overwritten = []
    with limit_blas_threads():
        for block in blocks:
            pivot = _compute_schur_complement(K, block, block, offsets)
            pivot.flat[:: len(pivot) + 1] += shift[block]
            L, info = lapack.dpotrf(pivot.T, lower=True, overwrite_a=True, clean=False)
            is_definite = not info and bool(np.isfinite(L.diagonal()).all())
            if not is_definite or block.stop == n:
                break
            strips = [
                slice(block.stop + strip.start, block.stop + strip.stop)
                for strip in split_for_threads(n - block.stop, STRIP_COLUMNS)
            ]
            parallel_map(partial(_eliminate_columns, K, block, L, offsets), strips)
            overwritten.append(block)

    def restore_rows(rows: slice) -> None:
        for columns in blocks[blocks.index(rows) + 1 :]:  # a tile at a time stays in the cache
            K[rows, columns] = K[columns, rows].T

    parallel_map(restore_rows, overwritten, K.size)
    return is_definite


def _compute_schur_complement(K: Array, block: slice, columns: slice, offsets: Array | None) -> Array:
    """K[block, columns], less the contribution of the factor's rows above `block`."""
    with np.errstate(all="ignore"):  # an overflow makes a later pivot fail
        product = K[: block.start, block].T @ K[: block.start, columns]
        if offsets is not None:
            product += np.add.outer(offsets[block], offsets[columns])
        return np.subtract(K[block, columns], product, out=product)


def _eliminate_columns(K: Array, block: slice, L: Array, offsets: Array | None, columns: slice) -> None:
    """Compute the factor at `columns`, in the rows of the diagonal block L."""
    get_active_deadline().raise_if_expired()
    remainder = _compute_schur_complement(K, block, columns, offsets)
    with np.errstate(all="ignore"):
        _solve_lower(L, remainder)
    K[block, columns] = remainder


def _solve_lower(L: Array, B: Array) -> None:
    """Replace the contiguous rows B by L⁻¹B."""
    if len(L) <= SOLVE_BLOCK_SIZE:
        B[:] = blas.dtrsm(1.0, L, B.T, side=1, lower=True, trans_a=True, overwrite_b=True).T
        return
    half = len(L) // 2
    _solve_lower(L[:half, :half], B[:half])
    B[half:] -= L[half:, :half] @ B[:half]
    _solve_lower(L[half:, half:], B[half:])
