"""The inner loops for min ½xᵀHx − qᵀx + Σ limitsⱼ·|xⱼ|, compiled by numba. All update x in place."""

import math

import numpy as np

from karush.core.arrays import Array
from karush.kernels.compiled import compile_cached


@compile_cached
def _minimize_coordinate(x: float, descent: float, curvature: float, limit: float) -> float:
    """Soft thresholding."""
    if x * curvature + descent > limit:
        return x + (descent - limit) / curvature
    if x * curvature + descent < -limit:
        return x + (descent + limit) / curvature
    return 0.0


@compile_cached
def sweep_hessian(H: Array, limits: Array, x: Array, descent: Array, sweep_count: int) -> None:
    """Cyclic coordinate descent on a stored H. `descent` is q − Hx, and is updated too."""
    for _ in range(sweep_count):
        for j in range(len(x)):
            value = _minimize_coordinate(x[j], descent[j], H[j, j], limits[j])
            change = value - x[j]
            x[j] = value
            if change != 0:
                for k in range(len(x)):
                    descent[k] -= change * H[j, k]


@compile_cached
def sweep_columns(
    A: tuple[Array, Array, Array],
    d: Array,
    model: tuple[Array, Array, Array, Array],
    x: Array,
    max_sweeps: int,
) -> bool:
    """Coordinate descent for H = Aᵀ·diag(d)·A with a CSC matrix A. Returns whether it met the tolerances.

    It gives up once its rate shows that `max_sweeps` will not do. A last variable without a limit is the
    intercept. It follows every other one, which is the same as centring the columns.
    """
    starts, rows, values = A
    descent, damping, limits, tolerances = model
    count = len(x) - (limits[-1] == 0)
    total = d.sum() + damping[-1] if count < len(x) else np.inf
    sums = np.zeros(count)
    diagonal = np.zeros(count)
    for j in range(count):
        for k in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            weighted = values[k] * d[np.uint64(rows[k])]
            sums[j] += weighted
            diagonal[j] += weighted * values[k]
        diagonal[j] = max(diagonal[j] - sums[j] ** 2 / total, 1e-10 * diagonal[j]) + damping[j]
    weighted_change = np.zeros(len(d))  # d∘A·Δx, without the intercept
    shift = descent[-1] / total  # of the intercept
    first_error = 0.0
    error = np.inf
    for sweep in range(max_sweeps):
        error = 0.0
        for j in range(count):
            slope = descent[j] - sums[j] * shift
            for k in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                slope -= values[k] * weighted_change[np.uint64(rows[k])]
            value = _minimize_coordinate(x[j], slope, diagonal[j], limits[j])
            change = value - x[j]
            x[j] = value
            if change != 0:
                error = max(error, abs(change) * diagonal[j] / tolerances[j])
                shift -= change * sums[j] / total
                for k in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                    row = np.uint64(rows[k])
                    weighted_change[row] += change * values[k] * d[row]
        first_error = first_error or error
        if error <= 1 or (sweep > max_sweeps // 4 and error > first_error ** (1 - sweep / max_sweeps)):
            break
    x[-1] += shift
    return error <= 1


@compile_cached
def minimize_on_orthant(R: Array, signs: Array, x: Array, descent: Array, max_steps: int) -> None:
    """Newton steps for H = RᵀR, where `descent` includes the penalty. A variable that reaches 0 stays there.

    R is upper triangular, and is overwritten. A variable whose sign is 0 is free.
    """
    size = len(x)
    indices = np.arange(size)
    step = np.empty(size)
    for i in range(size):  # descent ← R⁻ᵀ·descent
        descent[i] /= R[i, i]
        for k in range(i + 1, size):
            descent[k] -= descent[i] * R[i, k]
    for _ in range(min(size, max_steps)):
        length = 1.0
        blocking = -1
        for i in range(size - 1, -1, -1):
            total = descent[i]
            for k in range(i + 1, size):
                total -= R[i, k] * step[k]
            step[i] = total / R[i, i]
            j = indices[i]
            if signs[j] * (x[j] + length * step[i]) < 0 and signs[j] * step[i] < 0:
                length = max(-x[j] / step[i], 0.0)
                blocking = i
        for i in range(size):
            x[indices[i]] += length * step[i]
            descent[i] *= 1 - length
        if blocking < 0:
            return
        x[indices[blocking]] = 0.0
        size -= 1
        for i in range(blocking, size):
            indices[i] = indices[i + 1]
        _delete_column(R, descent, blocking, size)


@compile_cached
def _delete_column(R: Array, right: Array, column: int, size: int) -> None:
    """Leave a triangular factor of order `size`, by Givens rotations that are applied to `right` too."""
    for i in range(size + 1):
        for k in range(max(column, i - 1), size):
            R[i, k] = R[i, k + 1]
    for i in range(column, size):
        norm = math.hypot(R[i, i], R[i + 1, i])
        cosine = R[i, i] / norm
        sine = R[i + 1, i] / norm
        for k in range(i, size):
            upper = R[i, k]
            R[i, k] = cosine * upper + sine * R[i + 1, k]
            R[i + 1, k] = cosine * R[i + 1, k] - sine * upper
        upper = right[i]
        right[i] = cosine * upper + sine * right[i + 1]
        right[i + 1] = cosine * right[i + 1] - sine * upper
