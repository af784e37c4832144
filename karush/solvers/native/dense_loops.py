"""A primal active-set method for a BoxQP with one equality, compiled by numba as a whole.

The factor is an upper triangular R with RᵀR = K_FF + ρ11ᵀ + δI for the free variables F. The equality makes
ρ11ᵀ constant, and where K_FF is singular, δ makes the step long enough to reach a bound. A variable enters
or leaves F in O(|F|²) operations. Unsigned indices spare a test for negative ones.
"""

import math
from functools import partial

import numpy as np
from numba import njit, uint64

from karush.core.arrays import EPS, Array
from karush.kernels.compiled import compile_cached, fill_cache_row
from karush.solvers.native.active_set import NEAR_BOUND_ULPS

CONVERGED = 0
PAUSED = 1  # at `max_cost` or `max_iterations`; another call continues
FAILED = 2
FULL = 3  # another call continues, with a larger R

RELATIVE_SHIFT = 1e-12  # δ/ρ
MIN_ENTERING_COUNT = 4  # in each direction and iteration
MAX_ORDER = 1200  # of R; beyond it, LAPACK's blocked factorisation is faster than updates
MAX_STALLED_ITERATIONS = 8

# Only compiled code calls these functions, and wrappers for Python would lengthen their compilation.
compile_inner = partial(njit, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@compile_inner(fastmath={"contract", "reassoc"})
def _compute_dot(A: Array, i: int, x: Array, start: int, stop: int) -> float:
    """A[i, start:stop]·x[start:stop]."""
    total = 0.0
    for k in range(uint64(start), uint64(stop)):
        total += A[uint64(i), k] * x[k]
    return total


@compile_inner(fastmath={"contract"})
def _subtract_rows(A: Array, rows: tuple, factors: tuple, x: Array, start: int, stop: int) -> None:
    """x[start:stop] −= Σfactorsᵢ·A[rowsᵢ, start:stop], for four rows in one pass."""
    r0, r1, r2, r3 = uint64(rows[0]), uint64(rows[1]), uint64(rows[2]), uint64(rows[3])
    f0, f1, f2, f3 = factors
    for k in range(uint64(start), uint64(stop)):
        x[k] -= f0 * A[r0, k] + f1 * A[r1, k] + f2 * A[r2, k] + f3 * A[r3, k]


@compile_inner(fastmath={"contract"}, error_model="numpy")
def _extend_factor(R: Array, order: int, new_order: int, columns: Array, shift: float) -> None:
    """Border R with the first new_order − order rows of `columns`, and replace each other row x by R⁻ᵀx.

    Four rows of R at a time serve all columns, while they are in the CPU's cache.
    """
    for j in range(0, new_order, 4):
        for index in range(max(j - order, 0), len(columns)):
            x = columns[index]
            column = order + index
            length = min(column + 1, new_order)
            stop = min(j + 4, length)
            for i in range(j, stop):
                x[i] = math.sqrt(max(x[i] + shift, shift)) if i == column else x[i] / R[i, i]
                if column < new_order:
                    R[i, column] = x[i]
                for k in range(i + 1, stop):
                    x[k] -= x[i] * R[i, k]
            if stop < length:
                factors = (x[j], x[j + 1], x[j + 2], x[j + 3])
                _subtract_rows(R, (j, j + 1, j + 2, j + 3), factors, x, stop, length)


@compile_inner(fastmath={"contract"}, error_model="numpy")
def _remove_variable(R: Array, variables: Array, order: int, position: int, u: Array, v: Array) -> None:
    """Delete a column of R, and restore the triangle by Givens rotations, which u and v undergo too."""
    one = uint64(1)
    last = uint64(order - 1)
    for i in range(uint64(position + 1)):
        row = R[i]
        for k in range(uint64(position), last):
            row[k] = row[k + one]
    for i in range(uint64(position), last):
        below = i + one
        variables[i] = variables[below]
        row = R[i]
        next_row = R[below]
        length = math.sqrt(row[i] ** 2 + next_row[below] ** 2)
        cosine = row[i] / length
        sine = next_row[below] / length
        for k in range(i, last):
            first = row[k]
            second = next_row[k + one]
            row[k] = cosine * first + sine * second
            next_row[k] = cosine * second - sine * first
        u[i], u[below] = cosine * u[i] + sine * u[below], cosine * u[below] - sine * u[i]
        v[i], v[below] = cosine * v[i] + sine * v[below], cosine * v[below] - sine * v[i]


@compile_inner()
def _load_column(rows: tuple, variables: Array, position: int, rho: float, column: Array) -> None:
    """The column of K_FF + ρ11ᵀ at `position`, down to the diagonal."""
    M, fill_state, beta = rows
    i = variables[position]
    if fill_state[1][i] < 0:
        fill_cache_row(i, fill_state)
    row = M[fill_state[1][i]]
    for k in range(position + 1):
        value = _compute_dot(M, variables[k], row, 0, len(row)) if len(beta) else row[variables[k]]
        column[k] = rho + value


@compile_inner()
def _update_gradient(rows: tuple, q: Array, c: Array, applied_c: Array, gradient: Array) -> float:
    """Bring the gradient and β from `applied_c` to `c`, and return the number of multiplications."""
    M, fill_state, beta = rows
    target = beta if len(beta) else gradient
    indices = np.zeros(len(c) + 4, np.int64)
    factors = np.zeros(len(c) + 4)
    count = 0
    for i in range(len(c)):
        if c[i] != applied_c[i]:
            if fill_state[1][i] < 0:
                fill_cache_row(i, fill_state)
            indices[count] = fill_state[1][i]
            factors[count] = applied_c[i] - c[i] if len(beta) else c[i] - applied_c[i]
            applied_c[i] = c[i]
            count += 1
    for k in range(0, count, 4):  # the last group is padded with row 0, which has been computed, times 0
        group = (indices[k], indices[k + 1], indices[k + 2], indices[k + 3])
        _subtract_rows(
            M, group, (factors[k], factors[k + 1], factors[k + 2], factors[k + 3]), target, 0, len(target)
        )
    if len(beta):
        for i in range(len(c)):
            gradient[i] = q[i] - _compute_dot(M, i, beta, 0, len(beta))
    return count * len(target) + len(c) * (len(beta) + 20)


@compile_inner(error_model="numpy")
def _estimate_intercept(box: tuple, gradient: Array) -> tuple[float, float, int]:
    """b, the largest violation of a pair of variables, and the number of free variables."""
    c, lower, upper = box
    largest = -np.inf
    least = np.inf
    total = 0.0
    free_count = 0
    for i in range(len(c)):
        largest = max(largest, gradient[i] if c[i] < upper[i] else -np.inf)
        least = min(least, gradient[i] if c[i] > lower[i] else np.inf)
        if (c[i] > lower[i]) & (c[i] < upper[i]):
            total += gradient[i]
            free_count += 1
    return total / free_count if free_count else (largest + least) / 2, largest - least, free_count


@compile_inner()
def _select_violators(
    c: Array, bound: Array, gradient: Array, b: float, sign: float, tolerance: float, out: Array
) -> int:
    """Fill `out` with the worst variables at `bound` that would move in the direction `sign`; count them."""
    count = 0
    threshold = tolerance
    for i in range(len(c)):
        excess = sign * (gradient[i] - b)
        if (excess > threshold) & (c[i] == bound[i]):
            count = min(count + 1, len(out))
            k = count - 1
            while k and sign * (gradient[out[k - 1]] - b) < excess:
                out[k] = out[k - 1]
                k -= 1
            out[k] = i
            if count == len(out):
                threshold = sign * (gradient[out[-1]] - b)
    return count


@compile_inner(error_model="numpy")
def _minimize_on_face(
    box: tuple, R: Array, variables: Array, order: int, imbalance: float, work: tuple
) -> tuple[int, bool]:
    """Take Newton steps, and fix each variable that blocks one. Returns the new order, and whether c moved.

    `work` is R⁻ᵀ1, R⁻ᵀ·gradient and storage for the step.
    """
    c, lower, upper = box
    u, v, step = work
    has_moved = False
    while order > 1:
        product = -imbalance
        square = 0.0
        for k in range(order):
            product += u[k] * v[k]
            square += u[k] * u[k]
        for k in range(order):
            v[k] -= product / square * u[k]
        for k in range(order - 1, -1, -1):
            step[k] = (v[k] - _compute_dot(R, k, step, k + 1, order)) / R[k, k]
        length = 1.0
        blocking = -1
        for k in range(order):
            i = variables[k]
            room = upper[i] - c[i] if step[k] > 0 else c[i] - lower[i]
            if room < length * abs(step[k]) or (not room and step[k]):  # of ties, the least violator leaves
                length = room / abs(step[k])
                blocking = k
        has_moved |= length > 0
        for k in range(order):
            i = variables[k]
            c[i] = min(max(c[i] + length * step[k], lower[i]), upper[i])
            v[k] *= 1 - length
        if blocking < 0:
            return order, has_moved
        i = variables[blocking]
        c[i] = upper[i] if step[blocking] > 0 else lower[i]
        imbalance *= 1 - length
        _remove_variable(R, variables, order, blocking, u, v)
        order -= 1
    i = variables[0]
    c[i] = min(max(c[i] + imbalance, lower[i]), upper[i])
    return order, has_moved


@compile_inner()
def _snap_to_bounds(box: tuple) -> bool:
    """Move the variables that are very near a bound onto it, and return whether there were any."""
    c, lower, upper = box
    width = 0.0
    for value in c:
        width = max(width, NEAR_BOUND_ULPS * EPS * abs(value))
    has_snapped = False
    for i in range(len(c)):
        nearest = lower[i] if c[i] - lower[i] < upper[i] - c[i] else upper[i]
        if 0 < abs(c[i] - nearest) <= width:
            c[i] = nearest
            has_snapped = True
    return has_snapped


@compile_cached
def run_active_set(
    rows: tuple,
    q: Array,
    box: tuple,
    total: float,
    gradient: Array,
    factor: tuple,
    rho: float,
    max_cost: float,
    max_iterations: float,
) -> tuple[int, int, float, int]:
    """Move c towards the optimum in place, with its gradient and β.

    Returns a status, the number of iterations, the violation and the new order of R. It returns no array,
    since numba would turn a Ctrl-C during its conversion into a SystemError.
    `rows` is (K, its `fill_state`, an empty array) or (Φ, the same with every row cached, β).
    `box` is (c, lower, upper) with lower < upper, `factor` is (R, its variables, their number), `rho` the
    largest diagonal entry of K, and `max_cost` a number of multiplications.
    """
    c, lower, upper = box
    R, variables, order = factor
    n = len(c)
    step = np.zeros(n)
    applied_c = np.empty(n)
    is_factored = np.empty(n, np.bool_)
    largest_q = 0.0
    for i in range(n):
        applied_c[i] = c[i]
        largest_q = max(largest_q, abs(q[i]))
    cost = 0.0
    iteration = 0
    stalled_count = 0
    has_snapped = False
    while True:
        cost += _update_gradient(rows, q, c, applied_c, gradient)
        imbalance = total
        norm = 0.0
        for i in range(n):
            imbalance -= c[i]
            norm += abs(c[i])
            is_factored[i] = False
        imbalance = imbalance if abs(imbalance) > 4 * EPS * norm else 0.0
        tolerance = 4 * EPS * (rho * norm + 4 * largest_q)
        b, violation, free_count = _estimate_intercept(box, gradient)
        if violation <= 2 * tolerance and not (imbalance and free_count and stalled_count < 2):
            if has_snapped or not _snap_to_bounds(box):
                return CONVERGED, iteration, violation, order
            has_snapped = True
            continue
        if stalled_count > MAX_STALLED_ITERATIONS or free_count > MAX_ORDER or not math.isfinite(b):
            return FAILED, iteration, violation, order
        if cost > max_cost or iteration >= max_iterations:
            return PAUSED, iteration, violation, order
        iteration += 1
        for k in range(order - 1, -1, -1):
            i = variables[k]
            is_factored[i] = lower[i] < c[i] < upper[i]
            if not is_factored[i]:
                _remove_variable(R, variables, order, k, step, step)
                order -= 1
        new_order = order
        for i in range(n if order < free_count else 0):
            if lower[i] < c[i] < upper[i] and not is_factored[i]:
                variables[new_order] = i
                new_order += 1
        # Without free variables, only the maximal violating pair is certain to make progress.
        entering_count = 1 if stalled_count else MIN_ENTERING_COUNT + free_count // 8
        for bound, sign in ((lower, 1.0), (upper, -1.0)):
            if new_order < n:
                entering = variables[new_order : new_order + entering_count]
                new_order += _select_violators(c, bound, gradient, b, sign, tolerance, entering)
        if new_order > len(R):
            return FULL, iteration - 1, violation, order
        columns = np.empty((new_order - order + 2, new_order))
        for k in range(order, new_order):
            _load_column(rows, variables, k, rho, columns[k - order])
            cost += k * (k / 2 + len(rows[2]))
        for k in range(new_order):
            columns[-2, k] = 1.0
            columns[-1, k] = gradient[variables[k]] - b
        _extend_factor(R, order, new_order, columns, RELATIVE_SHIFT * rho)
        is_refinement = new_order == order
        order, has_moved = _minimize_on_face(
            box, R, variables, new_order, imbalance, (columns[-2], columns[-1], step)
        )
        cost += (2 + new_order - order) * new_order * (new_order + 100)
        is_stalled = not has_moved or (is_refinement and order == new_order) or violation <= 2 * tolerance
        stalled_count = stalled_count + 1 if is_stalled else 0
