"""Clarabel on a conic form that is shifted and scaled, so that the solver sees numbers near 1."""

from dataclasses import replace
from typing import Any, NamedTuple

import clarabel
import numpy as np
import scipy.sparse as sp

from karush.core.arrays import EPS, Array, compute_column_maxima, scale_matrix
from karush.duality.generic import cones
from karush.duality.generic.conic import ConicForm, ConicPoint
from karush.duality.generic.scales import estimate_auxiliary_sizes

ACCURACY = 1e-11
MAX_POLISHED_SIZE = 60  # variables and rows: problems whose numbers are read one by one
ACTIVE_RATIO = 1e3  # of a multiplier to its slack
MAX_ORTHOGONALIZATION_COST = 1e8  # multiplications


class Attempt(NamedTuple):
    is_scaled: bool = True  # whether to shift and scale the problem
    step_fraction: float = 0.99  # of the step to the boundary


# An interior-point method that stalls on one path often finishes on another.
ATTEMPTS = (Attempt(), Attempt(False), Attempt(True, 0.9), Attempt(True, 0.8), Attempt(False, 0.7))


def estimate_conic_sizes(form: ConicForm, sizes: Array, scale: float) -> Array:
    """An auxiliary variable's size comes from its rows, and is at most what costs the objective `scale`."""
    auxiliary = estimate_auxiliary_sizes(form, sizes)
    costs = (np.abs(form.c) / scale + np.sqrt(np.abs(form.P.diagonal()) / scale))[form.x_size :]
    inverse = np.maximum(np.where(auxiliary > 0, 1 / auxiliary, 0.0), costs)
    return np.r_[sizes, 1 / np.where(inverse > 0, inverse, 1.0)]


def estimate_row_sizes(form: ConicForm, sizes: Array, constants: Array) -> Array:
    """The largest term in each row. The rows of one cone share theirs."""
    largest = compute_column_maxima(sp.csr_array(scale_matrix(form.A, columns=sizes).T))
    row_sizes = np.maximum(largest, np.abs(constants))
    for section in form.sections:
        row_sizes[section.layout] = row_sizes[section.layout].max(axis=1, keepdims=True)
    return np.where(row_sizes > 0, row_sizes, 1.0)


def solve_conic_form(
    form: ConicForm,
    center: Array,
    sizes: Array | None,
    scale: float,
    attempt: Attempt = ATTEMPTS[0],
    is_included: Array | None = None,
) -> ConicPoint | None:
    """Solve for d, with v = center + sizes·d. Rows that `is_included` leaves out get the multiplier 0."""
    is_included = np.ones(len(form.b), dtype=bool) if is_included is None else is_included
    constants = form.b - form.A @ center
    row_sizes = np.ones(len(form.b)) if sizes is None else estimate_row_sizes(form, sizes, constants)
    sizes = np.ones(len(center)) if sizes is None else sizes
    P = sp.triu(scale_matrix(form.P, sizes, sizes)) / scale
    q = sizes * (form.P @ center + form.c) / scale
    A = scale_matrix(form.A, 1 / row_sizes, sizes)[is_included]
    b = (constants / row_sizes)[is_included]
    if not all(np.isfinite(part).all() for part in (P.data, q, A.data, b)):
        return None
    settings = build_clarabel_settings()
    settings.max_step_fraction = attempt.step_fraction
    settings.chordal_decomposition_enable = False  # its completed multipliers are not interior
    clarabel_cones = _build_clarabel_cones(form, is_included)
    solution = run_clarabel(sp.csc_matrix(P), q, sp.csc_matrix(A), b, clarabel_cones, settings)
    if solution is None:
        return None
    s, z = np.zeros((2, len(form.b)))
    s[is_included] = solution.s
    z[is_included] = solution.z
    parts = (center + sizes * np.array(solution.x), row_sizes * s, scale * z / row_sizes)
    is_direction = solution.status != clarabel.SolverStatus.Solved
    return ConicPoint(*parts, is_direction) if np.isfinite(np.concatenate(parts)).all() else None


def solve_orthogonalized_form(form: ConicForm) -> ConicPoint | None:
    """Solve in a basis in which the columns of x are orthogonal, if they are few and nearly dependent."""
    n = form.x_size
    if len(form.b) < n or len(form.b) * n**2 > MAX_ORTHOGONALIZATION_COST:
        return None
    columns = form.A[:, :n].toarray()
    norms = np.linalg.norm(columns, axis=0)
    norms[norms == 0] = 1.0
    _, singular_values, rotation = np.linalg.svd(columns / norms, full_matrices=False)
    singular_values[singular_values < 4 * EPS * n] = 1.0  # these directions are exactly dependent
    if singular_values.min() > 1e-2:
        return None
    T = sp.block_diag([rotation.T / singular_values / norms[:, None], sp.eye_array(len(form.c) - n)], "csr")
    transformed = replace(form, P=sp.csr_array(T.T @ form.P @ T), c=T.T @ form.c, A=sp.csr_array(form.A @ T))
    point = solve_conic_form(transformed, np.zeros(len(form.c)), None, 1.0)
    return replace(point, v=T @ point.v) if point else None


def polish_proposal(form: ConicForm, proposal: ConicPoint) -> ConicPoint:
    """The solution of a small QP on the proposal's active set, if that is feasible; otherwise the proposal.

    Where a slack and its multiplier are both 0, an interior-point method leaves both near √accuracy.
    """
    is_polyhedral = all(section.cone.is_polyhedral for section in form.sections if section.layout.size)
    if not is_polyhedral or proposal.is_direction or sum(form.A.shape) > MAX_POLISHED_SIZE:
        return proposal
    is_equality = np.arange(len(form.b)) < form.sections[0].layout.size
    is_active = is_equality | (proposal.z > ACTIVE_RATIO * proposal.s)
    z = proposal.z * is_active
    rows = form.A[is_active]
    system = sp.block_array([[form.P, rows.T], [rows, None]]).toarray()
    residual = np.r_[form.compute_gradient(proposal.v, z), rows @ proposal.v - form.b[is_active]]
    step = np.linalg.lstsq(system, -residual)[0]
    v = proposal.v + step[: len(form.c)]
    z[is_active] += step[len(form.c) :]
    s = np.where(is_active, 0.0, form.b - form.A @ v)
    errors = np.r_[np.abs(system @ step + residual), -s, -z[~is_equality]]
    if errors.max() > 1e-8 * np.abs(residual).max() + 4 * EPS * np.abs(np.r_[v, z]).max():
        return proposal
    return ConicPoint(v, np.maximum(s, 0), np.where(is_equality, z, np.maximum(z, 0)))


def build_clarabel_settings() -> clarabel.DefaultSettings:
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = ACCURACY
    settings.tol_gap_rel = ACCURACY
    settings.tol_feas = ACCURACY
    return settings


def run_clarabel(*arguments: object) -> clarabel.DefaultSolution | None:
    """Clarabel's solution for its own (P, q, A, b, cones, settings), or None if it panics."""
    try:
        return clarabel.DefaultSolver(*arguments).solve()
    except BaseException as exception:  # a diverging eigendecomposition raises Rust's panic, not an Exception
        if type(exception).__name__ != "PanicException":
            raise
        return None


def _build_clarabel_cones(form: ConicForm, is_included: Array) -> list[Any]:
    result = []
    for section in form.sections:
        indices = np.flatnonzero(is_included[section.layout[:, 0]])
        match section.cone:
            case cones.ZeroCone():
                result.append(clarabel.ZeroConeT(len(indices)))
            case cones.NonnegativeCone():
                result.append(clarabel.NonnegativeConeT(len(indices)))
            case cones.SecondOrderCone():
                result += [clarabel.SecondOrderConeT(section.layout.shape[1])] * len(indices)
            case cones.PackedSemidefiniteCone(n=n):
                result += [clarabel.PSDTriangleConeT(n)] * len(indices)
            case cones.ExponentialCone():
                result += [clarabel.ExponentialConeT()] * len(indices)
            case cones.PowerCone(alpha=alpha):
                result += [clarabel.PowerConeT(exponent) for exponent in alpha[indices]]
    return result
