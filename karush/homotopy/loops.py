"""The compiled loops of the path: the passes over the rows at each event, and the Cholesky updates.

The point is c = y∘α in the box lam·lower ≤ c ≤ lam·upper, with residuals r = y − f; d and dr are their
slopes with respect to lam. A row is tied if r = 0.

The upper triangular factor R fills the first m rows and columns of a larger array. Every loop over it runs
along a row, which vectorises.
"""

import math

import numpy as np

from karush.core.arrays import Array
from karush.kernels.compiled import compile_cached

OUTSIDE, ON, INSIDE = range(3)
TIE_TOLERANCE = 1e-13  # events this close, relative to lam, are one event that rounding has split
MARGIN_TOLERANCE = 1e-10  # no row further than this from the margin is reported as on it
ERROR_AMPLIFICATION = 16.0  # the factor by which the linear solve may enlarge a product's rounding error


@compile_cached
def step_to_target(
    d: Array, target: Array, rows: Array, lam: float, c: Array, lower: Array, upper: Array
) -> int:
    """Move d[rows] to the target, or until a row at a bound would leave the box: return its index, or −1."""
    largest = 0.0
    for i in range(len(d)):
        largest = max(largest, abs(d[i]))
    tolerance = TIE_TOLERANCE * largest  # the error to expect in an entry of d
    step = 1.0
    blocking = -1
    blocking_bound = 0.0
    for k, i in enumerate(rows):
        bound = upper[i] if target[k] > upper[i] else lower[i]
        leaves = target[k] > upper[i] + tolerance or target[k] < lower[i] - tolerance
        if leaves and c[i] == lam * bound and len(rows) > 1:
            ratio = max((bound - d[i]) / (target[k] - d[i]), 0.0)
            if blocking < 0 or ratio < step:
                step = ratio
                blocking = k
                blocking_bound = bound
    for k, i in enumerate(rows):
        d[i] = target[k] if blocking < 0 else d[i] + step * (target[k] - d[i])
        for bound in (lower[i], upper[i]):
            if abs(d[i] - bound) <= tolerance:
                d[i] = bound
    if blocking >= 0:
        d[rows[blocking]] = blocking_bound
    return blocking


@compile_cached
def zero_negligible_slopes(dr: Array, rows: Array, rounding_error: float) -> bool:
    """Zero dr at `rows` and where it is only rounding error, and return whether any slope remains."""
    for i in rows:
        dr[i] = 0.0
    any_nonzero = False
    for i in range(len(dr)):
        any_nonzero |= abs(dr[i]) > ERROR_AMPLIFICATION * rounding_error
    for i in range(len(dr)):
        if not any_nonzero or abs(dr[i]) <= rounding_error:
            dr[i] = 0.0
    return any_nonzero


@compile_cached
def find_entering_row(r: Array, dr: Array, d: Array, lower: Array, upper: Array) -> int:
    """The tied row that is leaving the margin fastest to a side that its c forbids, or −1."""
    violation = 0.0
    row = -1
    for i in range(len(r)):
        if r[i] == 0 and abs(dr[i]) > violation and (d[i] < upper[i] if dr[i] > 0 else d[i] > lower[i]):
            violation = abs(dr[i])
            row = i
    return row


@compile_cached
def find_next_event(lam: float, c: Array, d: Array, r: Array, dr: Array, lower: Array, upper: Array) -> float:
    """How far lam can rise until a row reaches the margin or an entry of c reaches its bound."""
    step = np.inf
    for i in range(len(c)):
        if r[i] * dr[i] < 0:
            step = min(step, -r[i] / dr[i])
        if d[i] > upper[i] or d[i] < lower[i]:
            bound = upper[i] if d[i] > upper[i] else lower[i]
            if c[i] != lam * bound:
                step = min(step, (lam * bound - c[i]) / (d[i] - bound))
    return step


@compile_cached
def advance_point(
    step: float, lam: float, c: Array, d: Array, r: Array, dr: Array, lower: Array, upper: Array
) -> None:
    """Raise lam by `step`. A value that reaches the margin or a bound is set to it exactly."""
    new_lam = lam + step
    tolerance = TIE_TOLERANCE * step
    for i in range(len(c)):
        new_r = r[i] + step * dr[i]
        crosses = r[i] * (new_r + tolerance * dr[i]) < 0
        r[i] = 0.0 if crosses or (r[i] * dr[i] < 0 and abs(new_r) < TIE_TOLERANCE / 10) else new_r
        new_c = c[i] + step * d[i]
        for side, bound in ((-1, lower[i]), (1, upper[i])):
            stays = d[i] == bound and c[i] == lam * bound
            error = tolerance * abs(d[i] - bound) + TIE_TOLERANCE / 100 * abs(c[i])
            if stays or (side * (d[i] - bound) >= 0 and side * (new_c - new_lam * bound) >= -error):
                new_c = new_lam * bound
        c[i] = min(max(new_c, new_lam * lower[i]), new_lam * upper[i])


@compile_cached
def assign_roles(
    rounding_error: float, lam: float, c: Array, d: Array, r: Array, dr: Array, lower: Array, upper: Array
) -> Array:
    """Each row's role on the next segment. If the tied rows leave β₀ an interval, none is on the margin."""
    slope_tolerance = ERROR_AMPLIFICATION * rounding_error
    tolerance = min(slope_tolerance * lam + TIE_TOLERANCE, MARGIN_TOLERANCE)
    roles = np.empty(len(c), dtype=np.int8)
    bounded_below = False
    bounded_above = False
    for i in range(len(c)):
        roles[i] = OUTSIDE if d[i] == 0 else INSIDE
        at_lower = d[i] == lower[i] and c[i] == lam * lower[i]
        at_upper = d[i] == upper[i] and c[i] == lam * upper[i]
        if (abs(r[i]) <= tolerance and abs(dr[i]) <= slope_tolerance) or not (at_lower or at_upper):
            roles[i] = ON
            bounded_below |= not at_upper
            bounded_above |= not at_lower
    if not (bounded_below and bounded_above):
        for i in range(len(c)):
            roles[i] = OUTSIDE if d[i] == 0 else INSIDE
    return roles


@compile_cached
def substitute_forward(R: Array, u: Array, v: Array) -> None:
    """u ← R⁻ᵀu and v ← R⁻ᵀv, in one pass over R."""
    for i in range(len(u)):
        a = u[i] / R[i, i]
        b = v[i] / R[i, i]
        u[i] = a
        v[i] = b
        row = R[i, i + 1 : len(u)]
        u_tail = u[i + 1 :]
        v_tail = v[i + 1 :]
        for j in range(len(row)):
            u_tail[j] -= a * row[j]
            v_tail[j] -= b * row[j]


@compile_cached
def substitute_backward(R: Array, u: Array) -> None:
    """u ← R⁻¹u."""
    m = len(u)
    for i in range(m - 1, -1, -1):
        u[i] = (u[i] - np.dot(R[i][i + 1 : m], u[i + 1 :])) / R[i, i]


@compile_cached
def delete_column(R: Array, m: int, k: int) -> None:
    """Delete column k, and apply Givens rotations until R is triangular again."""
    for i in range(k + 1):
        row = R[i, k:m]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(k, m - 1):
        upper = R[i, i : m - 1]
        lower = R[i + 1, i + 1 : m]  # not shifted yet
        length = math.hypot(upper[0], lower[0])
        cos = upper[0] / length
        sin = lower[0] / length
        for j in range(len(upper)):
            a = upper[j]
            b = lower[j]
            upper[j] = cos * a + sin * b
            lower[j] = cos * b - sin * a
        for j in range(len(lower) - 1):
            lower[j] = lower[j + 1]
