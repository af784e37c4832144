"""Reduce an infeasible system to an irreducible one: a vertex of the Farkas multipliers, then deletion."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog
from scipy.sparse.linalg import splu

from karush.core.arrays import Array, compute_column_maxima, scale_matrix
from karush.duality.generic.bounds import FeasibleSet, is_primal_feasible
from karush.duality.generic.subsystems import ConstraintSystem, check_deletion_points
from karush.solvers.generic.proposals import ATTEMPTS, solve_conic_form
from karush.solvers.generic.rays import generate_feasible_points, repair_farkas_certificate

BATCH_SIZE = 64  # points that are solved for and checked together
EQUILIBRATION_ROUNDS = 4


@dataclass(frozen=True)
class Conflict:
    """Members of a system, and checked Farkas multipliers for its rows that use no other member."""

    members: Array
    z: Array
    is_irreducible: bool = False


def find_vertex_multipliers(system: ConstraintSystem, members: Array) -> Array | None:
    """Checked Farkas multipliers that are a vertex for the linear rows of `members`, if those conflict.

    The support of a vertex is an irreducible system of rows (Gleeson and Ryan).
    """
    subsystem = system.select_members(members)
    form = subsystem.form
    equality_count = len(form.sections[0].layout)
    row_count = equality_count + len(form.sections[1].layout)
    if not row_count:
        return None
    M, row_scales, _ = _equilibrate_matrix(sp.hstack([form.A, form.b[:, None]], format="csr")[:row_count])
    signed = sp.vstack([M, -M[:equality_count]])
    target = np.r_[np.zeros(len(form.c)), -1.0]
    result = linprog(np.ones(signed.shape[0]), A_eq=signed.T, b_eq=target, method="highs-ds")
    if result.x is None:
        return None
    z = np.zeros(len(form.b))
    z[:row_count] = np.maximum(result.x[:row_count], 0.0) * row_scales
    z[:equality_count] -= result.x[row_count:] * row_scales[:equality_count]
    checked = repair_farkas_certificate(form, z)
    return None if checked is None else np.bincount(subsystem.rows, checked, len(system.form.b))


def reduce_conflict(system: ConstraintSystem, z: Array) -> Conflict:
    """A deletion filter. It deletes groups of members that halve in size, and last each member alone."""
    members = system.get_support(z)
    necessary = _find_necessary_rows(system, members, z)
    is_irreducible = True
    group_size = len(members)
    while group_size > 1:
        candidates = np.setdiff1d(members, necessary)
        group_size = max(min(group_size, len(candidates)) // 2, 1)
        for start in range(0, len(candidates), group_size):
            group = np.intersect1d(candidates[start : start + group_size], members)
            if not group.size:
                continue
            outcome = _decide_feasibility(system, np.setdiff1d(members, group))
            if isinstance(outcome, np.ndarray):
                z = outcome
                members = system.get_support(z)
            elif len(group) == 1:
                is_irreducible &= outcome
                necessary = np.r_[necessary, group]
    return Conflict(members, z, is_irreducible or len(members) == 1)


def _decide_feasibility(system: ConstraintSystem, members: Array) -> Array | bool:
    """Checked Farkas multipliers, or else whether a checked feasible point was found."""
    if not members.size:
        return True
    subsystem = system.select_members(members)
    form = subsystem.form
    primal_set = FeasibleSet.build_primal(form)
    origin = np.zeros(len(form.c))
    column_sizes = 1 / _replace_zeros(compute_column_maxima(form.A))
    for attempt in ATTEMPTS[:2]:
        proposal = solve_conic_form(form, origin, column_sizes if attempt.is_scaled else None, 1.0, attempt)
        if proposal is None:
            continue
        if proposal.is_direction and (z := repair_farkas_certificate(form, proposal.z)) is not None:
            return np.bincount(subsystem.rows, z, len(system.form.b))
        sizes = np.maximum(np.abs(proposal.v), min(np.abs(proposal.v).max(), 1.0))
        for u in generate_feasible_points(form, primal_set, proposal, sizes):
            is_feasible = is_primal_feasible(form, primal_set, u, sizes[: form.x_size])
            if is_feasible and system.holds_as_written(subsystem, u.high, sizes):
                return True
    return False


def _find_necessary_rows(system: ConstraintSystem, members: Array, z: Array) -> Array:
    """The members of a linear system whose deletion leaves a checked point, from one factorisation.

    For a vertex z, Ax = b − s has a solution whenever zᵀs = bᵀz, so one row can take all of the violation.
    """
    subsystem = system.select_members(members)
    form = subsystem.form
    row_members = system.row_members[subsystem.rows]
    support = np.flatnonzero(z[subsystem.rows])
    if len(form.sections) > 2 or not 1 < len(support) <= len(form.c) + 1:
        return members[:0]
    A = form.A[support]
    z = z[subsystem.rows[support]]
    is_inequality = support >= len(form.sections[0].layout)
    rhs = form.b[support] - is_inequality / (len(z) * z)  # a margin for rounding
    solve = _factorize_rows(A, z)
    if solve is None:
        return members[:0]
    declared = np.flatnonzero(row_members[support] >= 0)
    is_necessary = np.zeros(len(z), dtype=bool)
    for rows in np.array_split(declared, 1 + len(declared) // BATCH_SIZE):
        targets = np.repeat(rhs[:, None], len(rows), axis=1)
        targets[rows, np.arange(len(rows))] -= (z @ rhs) / z[rows]
        points = solve(targets)
        is_necessary[rows] = check_deletion_points(form, points, support[rows])
        if not is_necessary[rows].all():
            points += solve(targets - A @ points)
            is_necessary[rows] = check_deletion_points(form, points, support[rows])
    return row_members[support[is_necessary]]


def _factorize_rows(A: sp.csr_array, z: Array) -> Callable[[Array], Array] | None:
    """A function from each r with zᵀr = 0 to the least-norm x with Ax = r; None if other rows depend too."""
    M, row_scales, column_scales = _equilibrate_matrix(A)
    independent_rows = np.delete(
        np.arange(len(z)), np.abs(z / row_scales).argmax()
    )  # the others imply that row
    size = A.shape[1]
    try:
        factor = splu(
            sp.block_array(
                [[1e-4 * sp.eye_array(size), M[independent_rows].T], [M[independent_rows], None]],
                format="csc",
            )
        )
    except RuntimeError:
        return None

    def solve(targets: Array) -> Array:
        rhs = np.vstack(
            [np.zeros((size, targets.shape[1])), (row_scales[:, None] * targets)[independent_rows]]
        )
        return column_scales[:, None] * factor.solve(rhs)[:size]

    return solve


def _equilibrate_matrix(M: sp.csr_array) -> tuple[sp.csr_array, Array, Array]:
    """Ruiz's scaling towards maxima of 1, with the factors of the rows and of the columns."""
    row_scales = np.ones(M.shape[0])
    column_scales = np.ones(M.shape[1])
    for _ in range(EQUILIBRATION_ROUNDS):
        rows = _replace_zeros(compute_column_maxima(sp.csr_array(M.T))) ** -0.5
        columns = _replace_zeros(compute_column_maxima(M)) ** -0.5
        M = scale_matrix(M, rows, columns)
        row_scales *= rows
        column_scales *= columns
    return M, row_scales, column_scales


def _replace_zeros(values: Array) -> Array:
    return np.where(values > 0, values, 1.0)
