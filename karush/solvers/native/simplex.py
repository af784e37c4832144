"""HiGHS's dual simplex method from a given basis, which `scipy.optimize.linprog` cannot take."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array
from karush.core.deadline import Deadline
from karush.core.interruptible import run_interruptibly

AT_LOWER = 0  # the values of HighsBasisStatus
BASIC = 1
AT_UPPER = 2
MAX_RESIDUAL = 1e-13
OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "solver": "simplex",
    "presolve": "off",
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}


class Vertex(NamedTuple):
    x: Array
    multipliers: Array
    variable_status: Array
    constraint_status: Array


def solve_boxed_program(
    A: sp.csr_array,
    caps: Array,
    bounds: Array,
    variable_status: Array,
    constraint_status: Array,
    deadline: Deadline,
) -> Vertex | None:
    """Maximise Σx subject to 0 ≤ x ≤ caps and bounds[0] ≤ Aᵀx ≤ bounds[1]. None if no optimum was found.

    The basis may be singular or incomplete. Raises TimeoutError at the deadline.
    """
    n, p = A.shape
    if not deadline.should_continue("simplex", "rows", n):
        raise TimeoutError
    seconds = (
        1e-8 * A.nnz * (p + n / 50) + 3e-10 * p**3
    )  # each iteration reads the matrix and the basis's factor
    arguments = (A, caps, bounds, variable_status, constraint_status, deadline.remaining)
    return run_interruptibly(_run_highs, *arguments, deadline=deadline, estimated_seconds=seconds)


def _run_highs(
    A: sp.csr_array,
    caps: Array,
    bounds: Array,
    variable_status: Array,
    constraint_status: Array,
    seconds: float,
) -> Vertex | None:
    import highspy

    highs = highspy.Highs()
    for name, value in OPTIONS.items():
        highs.setOptionValue(name, value)
    n, p = A.shape
    highs.setOptionValue("time_limit", max(seconds, 0.0))
    highs.addRows(p, bounds[0], bounds[1], 0, np.zeros(p, dtype=np.int32), A.indices[:0], A.data[:0])
    highs.addCols(n, -np.ones(n), np.zeros(n), caps, A.nnz, A.indptr[:-1], A.indices, A.data)
    statuses = np.array([highspy.HighsBasisStatus(code) for code in (AT_LOWER, BASIC, AT_UPPER)])
    basis = highspy.HighsBasis()
    basis.col_status = statuses[variable_status].tolist()
    basis.row_status = statuses[constraint_status].tolist()
    highs.setBasis(basis)
    highs.run()
    status = highs.getModelStatus()
    if status == highspy.HighsModelStatus.kTimeLimit:
        raise TimeoutError
    if status != highspy.HighsModelStatus.kOptimal:
        return None
    solution = highs.getSolution()
    basis = highs.getBasis()
    vertex = Vertex(
        np.array(solution.col_value),
        -np.array(solution.row_dual),
        np.fromiter(map(int, basis.col_status), int),
        np.fromiter(map(int, basis.row_status), int),
    )
    _refine_vertex(A, bounds, vertex)
    return vertex


def _refine_vertex(A: sp.csr_array, bounds: Array, vertex: Vertex) -> None:
    """One step of iterative refinement in place, since HiGHS solves its equations only to its tolerances."""
    from scipy.sparse.linalg import splu

    basic = np.flatnonzero(vertex.variable_status == BASIC)
    tight = np.flatnonzero(vertex.constraint_status != BASIC)
    targets = np.where(vertex.constraint_status == AT_UPPER, bounds[1], bounds[0])
    primal_residual = (targets - vertex.x @ A)[tight]
    dual_residual = (1 - A @ vertex.multipliers)[basic]
    if np.abs(np.r_[primal_residual, dual_residual]).max(initial=0) > MAX_RESIDUAL:
        with suppress(RuntimeError):  # the basis is singular to rounding
            factor = splu(sp.csc_array(A[basic][:, tight]))
            vertex.x[basic] += factor.solve(primal_residual, "T")
            vertex.multipliers[tight] += factor.solve(dual_residual)
