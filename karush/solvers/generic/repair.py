"""Move an almost feasible point onto its equations, to about 30 digits, without leaving the cones.

Each step is the shortest in a metric in which an entry near the boundary of its cone can hardly move,
as in Dikin's affine scaling. An entry that reaches the boundary all the same is fixed at exactly 0.
"""

from collections.abc import Callable, Iterator

import numpy as np
import qdldl
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from karush.core.arrays import Array, compute_squared_norms, scale_matrix
from karush.duality.generic import cones
from karush.duality.generic.bounds import EXACT_RESIDUAL, ExtendedVector, FeasibleSet

MAX_ROUNDS = 10
MAX_REFINEMENTS = 24
MIN_REFINEMENTS = 3
MIN_WEIGHT = 1e-4  # share of its size; a nonnegative entry near 0 must still be able to grow
BOUNDARY_RATIO = 1e-6  # an entry of a cone that shrinks to this share of itself is on the boundary
ZERO_RATIO = 1e-24  # any entry that shrinks to this share of its weight is zero
MAX_PIVOTED_SIZE = 12_000  # entries of a point; beyond it, a pivoted factorisation can fill the memory


def can_pivot(feasible_set: FeasibleSet) -> bool:
    return feasible_set.M.shape[1] <= MAX_PIVOTED_SIZE


def generate_repairs(
    feasible_set: FeasibleSet, start: Array, sizes: Array, pivoting: bool
) -> Iterator[ExtendedVector]:
    """Points near `start` that are meant to be feasible, one for each set of entries that are fixed at 0."""
    u = ExtendedVector(start, np.zeros_like(start))
    is_free = np.arange(len(start)) < feasible_set.variable_count
    is_nonnegative = np.zeros_like(is_free)
    for section in feasible_set.sections:
        is_free[feasible_set.variable_count + section.layout] = section.cone == cones.FREE
        is_nonnegative[feasible_set.variable_count + section.layout] = section.cone == cones.NONNEGATIVE
    is_released = np.zeros_like(is_free)
    for _ in range(MAX_ROUNDS):
        is_movable = is_nonnegative & ((u.high > 0) | is_released)
        floors = np.where(is_free, sizes, MIN_WEIGHT * sizes * is_movable)
        weights = np.maximum(_compute_magnitudes(feasible_set, u.high), floors)
        moved, descent = _refine_point(feasible_set, u, weights, pivoting)
        is_zero = np.abs(moved.high) <= ZERO_RATIO * weights
        for section in feasible_set.sections:
            layout = feasible_set.variable_count + section.layout
            if section.cone != cones.FREE:
                overlap = (moved.high[layout] * u.high[layout]).sum(axis=1)
                is_zero[layout[overlap < BOUNDARY_RATIO * (u.high[layout] ** 2).sum(axis=1)]] = True
        is_zero |= is_nonnegative & (moved.high < 0)
        u = ExtendedVector(np.where(is_zero, 0.0, moved.high), np.where(is_zero, 0.0, moved.low))
        yield u
        # As in nonnegative least squares, a fixed entry is released if its growth would lower the residual.
        is_released = is_nonnegative & ~is_movable & (descent * sizes > EXACT_RESIDUAL)
        if not (moved.high[is_zero & ~is_free].any() or is_released.any()):
            if not sizes[is_free].any():
                return
            sizes = np.where(is_free, 0.0, sizes)  # spreads what remains in proportion to each row's terms


def _compute_magnitudes(feasible_set: FeasibleSet, u: Array) -> Array:
    """The absolute value of each entry, or the largest in its cone."""
    magnitudes = np.abs(u)
    for section in feasible_set.sections:
        layout = feasible_set.variable_count + section.layout
        magnitudes[layout] = magnitudes[layout].max(axis=1, keepdims=True)
    return magnitudes


def _build_boundary_rows(feasible_set: FeasibleSet, u: Array) -> tuple[list[sp.csr_array], Array]:
    """Rows G and margins m such that a small step d with |G·d| < m stays inside the curved cones."""
    blocks = []
    margins = [np.zeros(0)]
    for section in feasible_set.sections:
        layout = feasible_set.variable_count + section.layout
        normals, section_margins = section.cone.linearize_boundary(u[layout])
        if normals.size:
            indices = np.broadcast_to(layout[:, None, :], normals.shape).ravel()
            offsets = np.arange(section_margins.size + 1) * layout.shape[1]
            values = np.nan_to_num(normals.ravel(), posinf=0.0, neginf=0.0)
            blocks.append(sp.csr_array((values, indices, offsets), (section_margins.size, len(u))))
            margins.append(np.nan_to_num(section_margins.ravel(), posinf=0.0, neginf=0.0))
    return blocks, np.concatenate(margins)


def _refine_point(
    feasible_set: FeasibleSet, u: ExtendedVector, weights: Array, pivoting: bool
) -> tuple[ExtendedVector, Array]:
    """Iterative refinement: residuals in extended precision, corrections from one float64 factorisation."""
    boundary_rows, margins = _build_boundary_rows(feasible_set, u.high)
    system = feasible_set.M
    if boundary_rows:
        blocks = [[system, None], [sp.vstack(boundary_rows), sp.diags_array(margins)]]
        system = sp.block_array(blocks, format="csr")
    system = scale_matrix(system, columns=np.r_[weights, np.ones(len(margins))])
    norms = np.sqrt(compute_squared_norms(system))
    row_scales = 1 / np.where(norms > 0, norms, 1.0)
    system = scale_matrix(system, rows=row_scales)
    solve = factorize_least_norm(system, pivoting)
    previous_error = np.inf
    for count in range(MAX_REFINEMENTS):
        residual, magnitudes = feasible_set.compute_residual(u)
        rhs = -row_scales * np.r_[residual, np.zeros(len(margins))]
        error = np.abs(rhs).max(initial=0.0)
        is_stalled = count >= MIN_REFINEMENTS and not 1e-40 < error < previous_error / 2
        if is_stalled or (np.abs(residual) <= EXACT_RESIDUAL / 100 * magnitudes).all():
            break
        previous_error = error
        u = _add_exactly(u, weights * _solve_refined(system, solve, rhs)[: len(weights)])
    return u, feasible_set.M.T @ (row_scales * rhs)[: len(residual)]


def _solve_refined(K: sp.csr_array, solve: Callable[[Array], Array], rhs: Array) -> Array:
    """Refine in float64 while that converges fast, since a residual in extended precision costs more."""
    step = solve(rhs)
    previous_error = np.abs(rhs).max()
    target = 1e-13 * previous_error
    while target < (error := np.abs(remainder := rhs - K @ step).max()) < previous_error / 30:
        step += solve(remainder)
        previous_error = error
    return step


def factorize_least_norm(K: sp.csr_array, pivoting: bool) -> Callable[[Array], Array]:
    """A function from r to the d that minimises ‖Kd − r‖² + δ²‖d‖². Pivoting allows a far smaller δ."""
    row_count, column_count = K.shape
    delta = 1e-12 if pivoting else 1e-7
    # The upper triangle of [[δI, Kᵀ], [K, −δI]] by columns: each row of K is followed by its −δ.
    size = row_count + column_count
    ends = K.indptr[1:]
    data = np.r_[np.full(column_count, delta), np.insert(K.data, ends, -delta)]
    indices = np.r_[np.arange(column_count), np.insert(K.indices, ends, np.arange(column_count, size))]
    offsets = np.r_[np.arange(column_count), column_count + K.indptr + np.arange(row_count + 1)]
    upper = sp.csc_matrix((data, indices, offsets), (size, size))
    upper.eliminate_zeros()
    upper.sort_indices()
    try:
        factor = splu(upper + sp.triu(upper, 1).T) if pivoting else qdldl.Solver(upper, upper=True)
    except RuntimeError, ValueError:  # a zero pivot: the point stays as it is, and fails its check
        return lambda rhs: np.zeros(column_count)
    return lambda rhs: factor.solve(np.r_[np.zeros(column_count), rhs])[:column_count]


def _add_exactly(u: ExtendedVector, step: Array) -> ExtendedVector:
    """Knuth's error-free sum, applied twice to keep `low` below the last digit of `high`."""

    def add(a: Array, b: Array) -> tuple[Array, Array]:
        total = a + b
        b_part = total - a
        return total, (a - (total - b_part)) + (b - b_part)

    high, error = add(u.high, step)
    return ExtendedVector(*add(high, error + u.low))
