"""Sequential minimal optimisation for a BoxQP, compiled by numba."""

import numpy as np

from karush.core.arrays import Array
from karush.kernels import simd
from karush.kernels.compiled import compile_cached, fill_cache_row
from karush.kernels.gram import allocate_aligned, to_read_only
from karush.kernels.simd import INDEX_MASK

# The rows of SMO's `state`. From MASKS on, each equality has two, which are added to the gradient:
# 0 where one of its variables can increase, else −∞; and 0 where one can decrease, else ∞.
GRADIENT = 0
DIAGONAL = 1
INDICES = 2
MASKS = 3


@compile_cached
def _take_steps(
    K: Array,
    fill_state: tuple,
    state: Array,
    box: tuple,
    d: Array,
    has_slack: bool,
    tolerance: float,
    max_steps: int,
    relaxation: float,
) -> int:
    """Sequential minimal optimisation, until no pair of variables violates by more than `tolerance`.

    The equalities take turns. With none, `has_slack` lets a variable also pair with a slack variable,
    whose gradient and kernel values are 0. `state` has the precision of K.
    """
    c, lower, upper = box
    cache_indices = fill_state[1]
    lanes = simd.get_lane_count(state)
    least = simd.load(state, DIAGONAL, 0) - np.inf
    row_i = 0
    row_j = 0
    delta_i = 0.0
    delta_j = 0.0
    converged_count = 0
    up = len(state)
    for step in range(max_steps + 1):
        up = up + 2 if up + 2 < len(state) else MASKS
        low = up + 1
        best = least
        for k in range(0, len(c), lanes):
            gradient = simd.load(state, GRADIENT, k)
            if step:
                gradient = gradient - delta_i * simd.load_partial(K, row_i, k)
                gradient = gradient - delta_j * simd.load_partial(K, row_j, k)
                simd.store(state, GRADIENT, k, gradient)
            key = simd.embed_indices(gradient + simd.load(state, up, k), simd.load(state, INDICES, k))
            best = simd.maximum(key, best)
        i = simd.extract_index(simd.reduce_max(best))  # the largest gradient that can increase
        if cache_indices[i] < 0:
            fill_cache_row(i, fill_state)
        row_i = cache_indices[i]
        max_gradient = float(state[GRADIENT, i] + state[up, i])
        Kii = float(state[DIAGONAL, i])
        weight_i = 1.0
        if has_slack and max_gradient < 0:  # the slack variable replaces i
            weight_i = 0.0
            max_gradient = 0.0
            Kii = 0.0
        best = least
        for k in range(0, len(c), lanes):
            excesses = max_gradient - simd.load(state, GRADIENT, k) - simd.load(state, low, k)
            curvatures = 1.000001 * Kii + simd.load(state, DIAGONAL, k)  # positive despite rounding
            curvatures = curvatures - 2 * weight_i * simd.load_partial(K, row_i, k)
            gains = excesses * simd.estimate_inverse_root(curvatures)
            best = simd.maximum(simd.embed_indices(gains, simd.load(state, INDICES, k)), best)
        gain = simd.reduce_max(best)
        j = simd.extract_index(gain)  # the variable whose decrease gains most
        if not max_gradient - state[GRADIENT, j] - state[low, j] > tolerance:
            best = least  # then only the maximal violating pair tells whether SMO has converged
            for k in range(0, len(c), lanes):
                excesses = max_gradient - simd.load(state, GRADIENT, k) - simd.load(state, low, k)
                best = simd.maximum(simd.embed_indices(excesses, simd.load(state, INDICES, k)), best)
            j = simd.extract_index(simd.reduce_max(best))
            gain = 0.0 if state[GRADIENT, j] + state[low, j] > 0 else np.inf
        excess = max_gradient - state[GRADIENT, j] - state[low, j]
        weight_j = 1.0
        if has_slack and max_gradient > tolerance and not max_gradient < gain * np.sqrt(Kii):
            weight_j = 0.0  # the slack variable replaces j
            excess = max_gradient
        converged_count = 0 if excess > tolerance else converged_count + 1
        if MASKS + 2 * converged_count == len(state) or step == max_steps:
            return step
        delta_i = 0.0
        delta_j = 0.0
        if converged_count:
            row_j = row_i
            continue
        if cache_indices[j] < 0:
            fill_cache_row(j, fill_state)
        row_j = cache_indices[j]
        curvature = Kii + weight_j * (state[DIAGONAL, j] - 2 * weight_i * K[row_i, j])
        room_up = upper[i] - c[i] if weight_i else np.inf
        room_down = c[j] - lower[j] if weight_j else np.inf
        delta = min(min(relaxation * excess / max(curvature, 1e-12 * Kii + 1e-200), room_up), room_down)
        delta_i = weight_i * delta
        delta_j = -weight_j * delta
        c[i] = c[i] + delta_i if delta < room_up else upper[i]
        c[j] = c[j] + delta_j if delta < room_down else lower[j]
        state[GRADIENT, i] -= d[i] * delta_i
        state[GRADIENT, j] -= d[j] * delta_j
        for k in (i, j):
            state[up, k] = 0.0 if c[k] < upper[k] else -np.inf
            state[low, k] = 0.0 if c[k] > lower[k] else np.inf
    return max_steps


def run_smo(
    K: Array,
    diagonal: Array,
    d: Array,
    box: tuple[Array, Array, Array],
    members: Array,
    gradient: Array,
    tolerance: float,
    max_steps: int,
    lazy: tuple | None,
    relaxation: float,
) -> int:
    """Update c and `gradient` in place, in the precision of K, and return the number of steps.

    `box` is (c, lower, upper), `diagonal` that of K + diag d, and `members` a mask for each equality.
    `lazy` is the `fill_state` of a K whose rows are computed on first use.
    """
    c, lower, upper = box
    n = len(c)
    if n > INDEX_MASK + 1:
        raise ValueError(f"run_smo takes at most {INDEX_MASK + 1} variables, not {n}.")
    has_slack = not len(members)
    width = n + -n % (simd.VECTOR_BYTES // K.itemsize)
    state = allocate_aligned((MASKS + 2 * max(len(members), 1), width), K.dtype)
    state[:MASKS] = 0
    state[GRADIENT, :n] = gradient
    state[DIAGONAL, :n] = diagonal
    state[INDICES].view(f"i{K.itemsize}")[:n] = np.arange(n)
    state[MASKS::2] = -np.inf
    state[MASKS + 1 :: 2] = np.inf
    np.copyto(state[MASKS::2, :n], 0, where=(c < upper) & (has_slack or members))
    np.copyto(state[MASKS + 1 :: 2, :n], 0, where=(c > lower) & (has_slack or members))
    empty = np.empty((0, 0), K.dtype)  # every K gets the same argument types, so that numba compiles once
    fill_state = lazy or (empty, np.arange(n), empty, 0.0)
    steps = _take_steps(
        to_read_only(K), fill_state, state, box, d, has_slack, tolerance, max_steps, relaxation
    )
    gradient[:] = state[GRADIENT, :n]
    return steps
