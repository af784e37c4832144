"""Estimate the auxiliary variables and the missing multipliers of a nearly optimal point, with no solve."""

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array, compute_column_maxima, scale_matrix
from karush.duality.generic import cones
from karush.duality.generic.conic import ConeSection, ConicForm, ConicPoint, project_onto_cones
from karush.duality.generic.expressions import evaluate
from karush.solvers.generic.repair import factorize_least_norm

MAX_DEPTH = 4  # of nested atoms
MAX_ROUNDS = 3  # each fixes the multipliers that came out negative at 0
MIN_MARGIN = 1e-6  # share of its terms below which a slack counts as equally active
INTERIOR_SHIFT = 1e-8  # share of its terms by which a point is moved off the boundary of a curved cone
MAX_RESIDUAL = 1e-3  # of the terms of the gradient; an estimate with a larger one is not worth a repair


def estimate_conic_point(form: ConicForm, given: ConicPoint, is_given: Array) -> ConicPoint | None:
    """Complete `given`, whose multipliers are known on the rows `is_given`; None if that does not work."""
    sections = [section for section in form.sections if section.layout.size]
    if not all(s.cone.is_polyhedral or s.cone in (cones.SECOND_ORDER, cones.EXPONENTIAL) for s in sections):
        return None
    v = _propagate_values(form, given.v, sections)
    if v is None:
        return None
    point = form.complete_squares(v, given.z)
    is_missing = ~is_given
    is_missing[form.square_rows] = False
    z = _estimate_multipliers(
        form, point, [ConeSection(s.cone, s.layout[is_missing[s.layout[:, 0]]]) for s in sections]
    )
    terms = np.abs(form.c) + abs(form.P) @ np.abs(point.v) + form.A_magnitudes.T @ np.abs(z)
    if not np.abs(form.compute_gradient(point.v, z)).max() <= MAX_RESIDUAL * terms.max():
        return None
    s = point.s.copy()
    for section in sections:
        if section.cone == cones.SECOND_ORDER:
            s[section.layout[:, 0]] *= 1 + INTERIOR_SHIFT
            z[section.layout[:, 0]] *= 1 + INTERIOR_SHIFT
        elif section.cone == cones.EXPONENTIAL:
            s[section.layout[:, 2]] *= 1 + INTERIOR_SHIFT
            z[section.layout[:, 2]] *= 1 + INTERIOR_SHIFT
    return ConicPoint(point.v, s, z)


def _propagate_values(form: ConicForm, start: Array, sections: list[ConeSection]) -> Array | None:
    """Give each auxiliary variable the tightest value that its rows allow, once their others are known."""
    v = np.where(np.arange(len(start)) < form.x_size, start, 0.0)
    is_unknown = np.arange(len(v)) >= form.x_size
    for columns, atom in form.atom_columns:
        v[columns] = evaluate(atom, v[: form.x_size]).ravel(order="F")
        is_unknown[columns] = False
    is_defining = ~form.is_declared
    for _ in range(MAX_DEPTH):
        if not is_unknown.any():
            break
        unknown: sp.csr_array = scale_matrix(form.A, columns=is_unknown).copy()
        unknown.eliminate_zeros()
        slack = form.b - form.A @ v
        counts = np.diff(unknown.indptr)
        lowest = np.full(len(v), -np.inf)
        highest = np.full(len(v), np.inf)
        for section in sections:
            layout = section.layout
            layout = layout[is_defining[layout[:, 0]] & (counts[layout].sum(axis=1) == 1)]
            positions = counts[layout].argmax(axis=1)
            rows = layout[np.arange(len(layout)), positions]
            coefficients = unknown.data[unknown.indptr[rows]]
            columns = unknown.indices[unknown.indptr[rows]]
            limits, is_floor = _compute_entry_limits(section.cone, slack[layout], positions)
            values = (slack[rows] - limits) / coefficients
            is_lower = (coefficients < 0) == is_floor
            np.maximum.at(lowest, columns[is_lower], values[is_lower])
            np.minimum.at(highest, columns[~is_lower], values[~is_lower])
        found = np.where(np.isfinite(lowest), lowest, highest)
        v = np.where(np.isfinite(found), found, v)
        is_unknown &= ~np.isfinite(found)
    return None if is_unknown.any() or not np.isfinite(v).all() else v


def _compute_entry_limits(cone: cones.Cone, points: Array, positions: Array) -> tuple[Array, Array]:
    """The value of one entry that puts each point on the boundary, and whether it is the entry's minimum."""
    is_first = positions == 0
    if cone == cones.SECOND_ORDER:
        return np.where(is_first, np.linalg.norm(points[:, 1:], axis=1), np.nan), is_first
    if cone == cones.EXPONENTIAL:
        x, y, z = points.T
        return np.choose(positions, [y * np.log(z / y), np.nan, y * np.exp(x / y)]), ~is_first
    return np.zeros(len(points)), is_first


def _estimate_multipliers(form: ConicForm, point: ConicPoint, sections: list[ConeSection]) -> Array:
    """The dual estimate of affine scaling: minimise Σ (multiplier·slack)² subject to stationarity.

    The multiplier of a curved cone is a multiple of its normal.
    """
    normals, margins, is_signed = _build_normals(point.s, sections)
    magnitudes = abs(normals) @ (form.A_magnitudes @ np.abs(point.v) + np.abs(form.b))
    typical = magnitudes.mean() if magnitudes.any() else 1.0
    weights = 1 / np.maximum(margins, MIN_MARGIN * np.maximum(magnitudes, typical))
    coefficients = sp.csr_array((normals @ form.A).T)
    gradient = form.compute_gradient(point.v, point.z)
    column_sizes = compute_column_maxima(coefficients)
    for _ in range(MAX_ROUNDS):
        factors = weights * _solve_least_norm(scale_matrix(coefficients, columns=weights), -gradient)
        terms = factors * column_sizes
        is_negative = is_signed & (factors < 0)
        factors[is_negative] = 0
        if not (terms[is_negative] < -MIN_MARGIN * np.abs(terms).max()).any():
            break
        weights[is_negative] = 0
    return project_onto_cones(form.dual_sections, point.z + normals.T @ factors)


def _solve_least_norm(K: sp.csr_array, rhs: Array) -> Array:
    norms = np.sqrt(K.power(2).sum(axis=1))
    is_used = norms > 0
    K = scale_matrix(K[is_used], rows=1 / norms[is_used])
    rhs = rhs[is_used] / norms[is_used]
    solve = factorize_least_norm(K, pivoting=False)
    step = solve(rhs)
    return step + solve(rhs - K @ step)


def _build_normals(s: Array, sections: list[ConeSection]) -> tuple[sp.csr_array, Array, Array]:
    """For each cone: its normal as a row, its margin, and whether its multiplier has a sign."""
    blocks = []
    margins = []
    is_signed = []
    for section in sections:
        points = s[section.layout]
        normals, margin = (
            (np.ones_like(points), points)
            if section.cone.is_polyhedral
            else section.cone.linearize_boundary(points)
        )
        offsets = np.arange(len(points) + 1) * points.shape[1]
        values = np.nan_to_num(normals.ravel(), posinf=0.0, neginf=0.0)
        blocks.append(sp.csr_array((values, section.layout.ravel(), offsets), (len(points), len(s))))
        margins.append(np.nan_to_num(margin.ravel()))
        is_signed.append(np.full(len(points), section.cone != cones.ZERO))
    return sp.vstack(blocks, format="csr"), np.concatenate(margins), np.concatenate(is_signed)
