"""Quick solves for the searches. Each term is canonicalised once, so a modified problem costs no CVXPY call.

Nothing here is checked: these solves propose, and `bounds` confirms.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones

from karush.core.arrays import Array
from karush.core.deadline import get_active_deadline
from karush.solvers.generic.proposals import build_clarabel_settings, run_clarabel

CONVERGED = ("Solved", "AlmostSolved", "InsufficientProgress")
INFINITE_VALUES = {"PrimalInfeasible": math.inf, "DualInfeasible": -math.inf}


@dataclass(frozen=True)
class ConicBlock:
    """The objective ½vᵀPv + cᵀv + offset and the constraint b − Av ∈ cones, for v = (z, auxiliary)."""

    P: sp.coo_array  # the upper triangle
    c: Array
    offset: float
    A: sp.coo_array
    b: Array
    cones: list[Any]

    def scale_objective(self, factor: float) -> ConicBlock:
        if factor == 1:
            return self
        return replace(self, P=self.P * factor, c=self.c * factor, offset=self.offset * factor)


@dataclass(frozen=True)
class Estimate:
    """A minimum with its estimated error. It is NaN if the solver failed, and `z` is None unless finite."""

    value: float = math.nan
    error: float = math.inf
    z: Array | None = None


def compile_block(z: cp.Variable, objective: Any, constraints: list[cp.Constraint]) -> ConicBlock | None:
    """None if the problem is not DCP."""
    problem = cp.Problem(cp.Minimize(objective + np.zeros(z.size) @ z), constraints)
    if not problem.is_dcp():
        return None
    data, _, inverse_data = problem.get_problem_data(cp.CLARABEL, ignore_dpp=True)
    size = len(data["c"])
    z_columns = data["param_prob"].var_id_to_col[z.id] + np.arange(z.size)
    order = np.r_[z_columns, np.setdiff1d(np.arange(size), z_columns)]
    P = sp.csr_array(data.get("P", (size, size)))[order][:, order]
    A = sp.coo_array(sp.csr_array(data["A"])[:, order])
    offset = float(inverse_data[-1]["offset"])
    cones = dims_to_solver_cones(data["dims"])
    return ConicBlock(sp.triu(P + P.T) / 2, data["c"][order], offset, A, data["b"], cones)


def build_linear_block(matrix: sp.csr_array, offset: Array, is_equality: bool) -> ConicBlock:
    """matrix·z + offset = 0, or ≥ 0."""
    size = matrix.shape[1]
    cone = (clarabel.ZeroConeT if is_equality else clarabel.NonnegativeConeT)(len(offset))
    return ConicBlock(sp.coo_array((size, size)), np.zeros(size), 0.0, -matrix.tocoo(), offset, [cone])


def build_distance_block(matrix: sp.csr_array, offset: Array) -> ConicBlock:
    """½‖e‖² with e = matrix·z + offset."""
    count, size = matrix.shape
    diagonal = size + np.arange(count)
    P = sp.coo_array((np.ones(count), (diagonal, diagonal)), (size + count, size + count))
    A = sp.hstack([-matrix, sp.eye_array(count)], format="coo")
    return ConicBlock(P, np.zeros(size + count), 0.0, A, offset, [clarabel.ZeroConeT(count)])


def solve_blocks(blocks: Sequence[ConicBlock], z_size: int, scale: float, unit: float = 1.0) -> Estimate:
    """Minimise the sum of the blocks, with the objective divided by `scale` and the variables by `unit`."""
    deadline = get_active_deadline()
    deadline.raise_if_expired()
    P, c, A, b = _assemble_blocks(blocks, z_size)
    P.data *= unit**2 / scale
    c *= unit / scale
    b /= unit
    settings = build_clarabel_settings()
    settings.time_limit = deadline.remaining
    cones = [cone for block in blocks for cone in block.cones]
    solution = run_clarabel(P, c, A, b, cones, settings)
    if solution is None:
        return Estimate()
    if str(solution.status) not in CONVERGED:
        return Estimate(INFINITE_VALUES.get(str(solution.status), math.nan))
    v, s, y = map(np.array, (solution.x, solution.s, solution.z))
    gradient = P @ v + P.T @ v - P.diagonal() * v + c + A.T @ y
    error = abs(solution.obj_val - solution.obj_val_dual)
    error += np.abs(y) @ np.abs(A @ v + s - b) + np.abs(v) @ np.abs(gradient)
    value = scale * solution.obj_val + sum(block.offset for block in blocks)
    return Estimate(value, scale * float(error), unit * v[:z_size])


def _assemble_blocks(
    blocks: Sequence[ConicBlock], z_size: int
) -> tuple[sp.csc_matrix, Array, sp.csc_matrix, Array]:
    """P, c, A and b of the whole problem. The blocks share z, and each has its own auxiliary variables."""
    size = z_size + sum(len(block.c) - z_size for block in blocks)
    c = np.zeros(size)
    P_parts = []
    A_parts = []
    row_count = 0
    column_count = z_size
    for block in blocks:
        columns = np.arange(len(block.c))
        columns[z_size:] += column_count - z_size
        c[columns] += block.c
        P_parts.append((block.P.data, columns[block.P.row], columns[block.P.col]))
        A_parts.append((block.A.data, row_count + block.A.row, columns[block.A.col]))
        row_count += len(block.b)
        column_count += len(block.c) - z_size

    def build_matrix(parts: list[tuple[Array, Array, Array]], shape: tuple[int, int]) -> sp.csc_matrix:
        data, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return sp.csc_matrix((data, (rows, columns)), shape)

    b = np.concatenate([block.b for block in blocks])
    return build_matrix(P_parts, (size, size)), c, build_matrix(A_parts, (row_count, size)), b
