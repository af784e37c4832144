"""Atoms in terms of others: by an identity if there is one, and else by CVXPY's cone constraints."""

import copy
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm, decomp_quad
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS
from cvxpy.transforms.partial_optimize import PartialProblem
from cvxpy.utilities.solver_context import SolverInfo

from karush.core.arrays import Array, is_sparse
from karush.core.errors import UnsupportedProblemError
from karush.duality.generic.dualization import operations as ops
from karush.duality.generic.expressions import is_numeric, is_positive_part
from karush.duality.generic.formatting import get_atom_name

KNOWN_CONES = {cp.Zero, cp.NonNeg, cp.SOC, cp.PSD, cp.ExpCone, cp.PowCone3D, cp.PowConeND}


def rewrite_atom(atom: Any) -> cp.Expression | None:
    """An equal expression whose atoms have an adjoint or a conjugate, or None if no identity applies."""
    args = atom.args
    match atom:
        case Power(p_used=1):
            return args[0]
        case Power(p_used=2, args=[Pnorm(p=2) as norm]):
            return cp.sum_squares(norm.args[0], axis=norm.axis, keepdims=norm.keepdims)
        case Power(p_used=2, args=[cp.abs() as magnitude]):
            return cp.square(magnitude.args[0])
        case cp.min():
            return -cp.max(-args[0], axis=atom.axis, keepdims=atom.keepdims)
        case cp.minimum():
            return -cp.maximum(*(-arg for arg in args))
        case cp.maximum() if not is_positive_part(atom):
            return _rewrite_maximum([ops.broadcast_to(arg, atom.shape) for arg in args])
        case cp.log1p():
            return cp.log(1 + args[0])
        case cp.rel_entr() | cp.kl_div() if is_numeric(args[1]) and (ops.get_value(args[1]) > 0).all():
            z = ops.broadcast_to(args[0], atom.shape)
            reference = np.broadcast_to(ops.get_value(args[1]), atom.shape)
            if isinstance(atom, cp.rel_entr):
                return -cp.entr(z) - cp.multiply(np.log(reference), z)
            return -cp.entr(z) - cp.multiply(np.log(reference) + 1, z) + reference
        case cp.kron():
            row_count, column_count = args[1].shape
            rows, columns = np.indices(atom.shape)
            left = args[0][rows // row_count, columns // column_count]
            return cp.multiply(left, args[1][rows % row_count, columns % column_count])
        case cp.imag():
            return 0 * args[0]
        case QuadForm():
            return _rewrite_quad_form(atom)
    return None


def _rewrite_maximum(args: list[cp.Expression]) -> cp.Expression:
    first, last, *others = sorted(args, key=lambda arg: (arg.is_constant(), arg.is_affine()))
    if not others and last.is_affine():
        return cp.pos(first - last) + last
    rows = cp.vstack([ops.reshape_to(arg, (arg.size,)) for arg in args])
    return ops.reshape_to(cp.max(rows, axis=0), first.shape)


def _rewrite_quad_form(atom: Any) -> cp.Expression | None:
    """Leave only convex forms of a vector whose matrix is not diagonal."""
    z, matrix = atom.args
    if z.ndim != 1:
        return ops.reshape_to(QuadForm(ops.reshape_to(z, (z.size,)), matrix), atom.shape)
    if not atom.is_atom_convex():
        return -QuadForm(z, cp.psd_wrap(-(matrix.args[0] if isinstance(matrix, Wrap) else matrix)))
    if is_numeric(matrix):
        value = matrix.value
        if not ops.is_symmetric_array(value):  # psd_wrap skips CVXPY's test of symmetry
            return QuadForm(z, cp.psd_wrap((value + value.T) / 2))
        diagonal = value.diagonal()
        nonzero_count = value.count_nonzero() if is_sparse(value) else np.count_nonzero(value)
        support = np.flatnonzero(diagonal)
        if nonzero_count == 0:
            return 0 * cp.sum(z)
        if nonzero_count == support.size:
            return diagonal[support] @ cp.square(ops.select_entries(z, support))
    return None


def factorize_quad_form(atom: Any) -> cp.Expression:
    """zᵀPz as ‖Lᵀz‖², where P = LLᵀ."""
    z, matrix = atom.args
    if is_numeric(matrix):
        scale, factor, _ = decomp_quad(matrix.value)
        return scale * cp.sum_squares(factor.T @ z)

    def compute_factor() -> Array:
        eigenvalues, vectors = np.linalg.eigh(ops.get_value(matrix))
        return (vectors * np.sqrt(np.maximum(eigenvalues, 0.0))).T

    return cp.sum_squares(cp.CallbackParam(compute_factor, matrix.shape, name="factor") @ z)


def expand_atom(atom: Any) -> tuple[cp.Expression, list[cp.Constraint]]:
    """The atom's graph form: an expression in new variables, and the constraints on them."""
    if isinstance(atom, PartialProblem):
        return atom.args[0].objective.expr, atom.args[0].constraints
    if isinstance(atom, cp.transforms.indicator):
        return cp.Constant(0.0), atom.args
    name = get_atom_name(atom)
    atom_type: Any = type(atom)
    if atom_type not in CANON_METHODS:
        raise UnsupportedProblemError(f"the atom {name} has neither a known conjugate nor a conic form")
    if name == "perspective" and atom.f.parameters():
        raise UnsupportedProblemError("the conic form of a perspective would not follow its parameters")

    # A conic form needs affine arguments. The atoms within any other give its multiplier the right sign.
    args = [arg if arg.is_affine() else cp.Variable(arg.shape) for arg in atom.args]
    constraints = [old == new for old, new in zip(atom.args, args, strict=True) if new is not old]
    context = None
    if isinstance(atom, SuppFuncAtom):
        context = SolverInfo(cp.CLARABEL, KNOWN_CONES)
        atom = copy.copy(atom)  # its conic form writes to it
    expression, cone_constraints = CANON_METHODS[atom_type](atom, args, context)
    return ops.broadcast_to(cp.Expression.cast(expression), atom.shape), constraints + cone_constraints
