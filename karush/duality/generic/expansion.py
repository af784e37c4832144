"""The atoms that are expanded before CVXPY canonicalises the rest."""

import operator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
import qdldl
import scipy.linalg
import scipy.sparse as sp
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS

from karush.core.arrays import EPS, Array, scale_matrix, to_dense

MIN_PIVOT = 16 * EPS  # of a matrix with a unit diagonal; a smaller one is rounding noise


@dataclass
class AtomExpansion:
    """Rewrites expressions, and collects what the new ones need."""

    constraints: list[cp.Constraint] = field(default_factory=list)
    epigraphs: list[tuple[cp.Variable, cp.Expression]] = field(default_factory=list)
    has_factors: bool = False

    def expand_atoms(self, node: Any, is_objective_term: bool = False) -> Any:
        """`is_objective_term` says that only affine atoms lie between `node` and the objective."""
        if node.is_affine():
            return node
        has_affine_argument = node.args[0].is_affine()
        # The value of these atoms reveals their other auxiliary variables.
        if isinstance(node, cp.logistic | cp.log_sum_exp) and has_affine_argument:
            t, definitions = CANON_METHODS[type(node)](node, node.args)
            self.constraints += definitions
            self.epigraphs.append((t, node))
            return t
        # CVXPY's own factorisation drops pivots below 2e-10 of the largest, which changes the problem.
        if isinstance(node, QuadForm) and has_affine_argument and not is_objective_term:
            self.has_factors = True
            sign = 1.0 if node.is_atom_convex() else -1.0
            factor = _factorize_semidefinite(sign * sp.csr_array(node.args[1].value))
            squares = cp.sum_squares(factor @ cp.vec(node.args[0], order="C"))
            return cp.reshape(sign * squares, node.shape, order="C")
        args = [self.expand_atoms(arg, is_objective_term and node.is_atom_affine()) for arg in node.args]
        return node if all(map(operator.is_, args, node.args, strict=True)) else node.copy(args)


def _factorize_semidefinite(matrix: sp.csr_array) -> sp.csr_array:
    """R with RᵀR = matrix, up to the rounding of its entries."""
    roots = np.sqrt(matrix.diagonal())
    support = np.flatnonzero(roots)
    if not support.size:
        return sp.csr_array((1, len(roots)))
    symmetric = (matrix + matrix.T)[support][:, support] / 2
    scaled = scale_matrix(symmetric, 1 / roots[support], 1 / roots[support])
    factor, order = _compute_cholesky_factor(scaled)
    columns = support[order]
    return factor @ sp.csr_array(
        (roots[columns], (np.arange(len(columns)), columns)), (len(columns), len(roots))
    )


def _compute_cholesky_factor(matrix: sp.csr_array) -> tuple[sp.csr_array, Array]:
    """R and p with RᵀR = matrix[p][:, p]. Only a singular or a full matrix is factorised densely."""
    size = matrix.shape[0]
    if matrix.nnz <= size**2 / 10:
        with suppress(RuntimeError):  # a zero pivot
            lower, pivots, order = qdldl.Solver(sp.csc_matrix(matrix)).factors()
            if (pivots > MIN_PIVOT).all():
                return scale_matrix(sp.csr_array(lower.T + sp.eye_array(size)), rows=np.sqrt(pivots)), order
    upper, order, rank, _ = scipy.linalg.lapack.dpstrf(to_dense(matrix), tol=MIN_PIVOT)
    return sp.csr_array(np.triu(upper[:rank])), order - 1
