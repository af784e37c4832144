"""The adjoints of affine atoms: from u, the form Aᵀu for which ⟨u, A(z)⟩ = ⟨Aᵀu, z⟩."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.diag import diag_mat, diag_vec
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.trace import Trace
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.affine.wraps import Wrap

from karush.duality.generic.dualization import operations as ops
from karush.duality.generic.dualization.forms import Form, Term
from karush.duality.generic.dualization.operations import Indices, Shape
from karush.duality.generic.expressions import is_numeric

type Adjoints = list[tuple[cp.Expression, Form]]  # each argument with its form


@lru_cache(maxsize=16)  # keeps a loop over x[i] linear in the size of x
def get_flat_indices(shape: Shape) -> Indices:
    return np.arange(math.prod(shape)).reshape(shape)


def get_selected_indices(atom: Any) -> Indices:
    """For each entry of an atom that only selects entries of its argument, the index that it selects."""
    return np.asarray(atom.numeric([get_flat_indices(atom.args[0].shape)]), np.intp).reshape(atom.shape)


def restore_axes(atom: Any, u: Form) -> Form:
    """Broadcast a form of a reduction's shape to the shape of its argument."""
    shape = atom.args[0].shape
    if u.size > 1:
        axes = np.atleast_1d(atom.axis) % len(shape)
        u = u.reshape_to(tuple(1 if axis in axes else length for axis, length in enumerate(shape)))
    return u.broadcast_to(shape)


def _transpose_addition(atom: Any, u: Form) -> Adjoints:
    return [(arg, u.sum_to(arg.shape)) for arg in atom.args]


def _transpose_selection(atom: Any, u: Form) -> Adjoints:
    return [(atom.args[0], u.scatter_entries(get_selected_indices(atom), atom.args[0].shape))]


def _transpose_stack(atom: Any, u: Form) -> Adjoints:
    """For atoms that copy each entry of each argument to one entry of their own."""
    stops = np.cumsum([arg.size for arg in atom.args])
    # Entries are numbered from 1, because cp.diag fills the others with 0.
    numbers = [
        np.arange(stop - arg.size, stop).reshape(arg.shape) + 1
        for arg, stop in zip(atom.args, stops, strict=True)
    ]
    positions = np.zeros(stops[-1] + 1, np.intp)
    positions[np.asarray(atom.numeric(numbers), np.intp).ravel()] = np.arange(atom.size)
    if len(u.terms) * len(atom.args) > 1000:  # gathering from each term would take quadratic time
        u = Form(u.shape, (u.factorize(),))
    return [
        (arg, u.gather_entries(np.asarray(positions[entries])))
        for arg, entries in zip(atom.args, numbers, strict=True)
        if arg.size
    ]


def _transpose_trace(atom: Any, u: Form) -> Adjoints:
    shape = atom.args[0].shape
    diagonals = np.linalg.diagonal(get_flat_indices(shape))
    repeated = u.reshape_to((*shape[:-2], 1)).broadcast_to(diagonals.shape)
    return [(atom.args[0], repeated.scatter_entries(diagonals, shape))]


def _transpose_product(atom: Any, u: Form) -> Adjoints:
    constant, arg = atom.args if atom.args[0].is_constant() else reversed(atom.args)
    return [(arg, u.multiply_entries(constant).sum_to(arg.shape))]


def _transpose_quotient(atom: Any, u: Form) -> Adjoints:
    divisor, rest = ops.split_scale(atom.args[1])
    if rest is not ops.ONE:
        scale, expression, _ = u.factorize()
        quotient = expression / (ops.broadcast_to(rest, u.shape) if rest.shape else rest)
        u = Form(u.shape, (Term(scale, quotient),))
    return [(atom.args[0], (u * (1 / divisor if divisor else math.inf)).sum_to(atom.args[0].shape))]


def _transpose_matrix_product(atom: Any, u: Form) -> Adjoints:
    left, right = atom.args
    constant, arg = (left, right) if left.is_constant() else (right, left)
    if not left.shape or not right.shape:
        return _transpose_product(atom, u)
    if left.ndim == right.ndim == 1:
        return [(arg, u.broadcast_to(arg.shape).multiply_entries(constant))]
    if arg.ndim == 1 and constant.ndim == 2:
        matrix = ops.transpose_matrices(left) if constant is left else right
        return [(arg, u.reshape_to(matrix.shape[1:]).apply_linear(lambda e: matrix @ e))]

    # As in NumPy, a vector is a row on the left and a column on the right.
    left_shape = left.shape if left.ndim > 1 else (1, left.size)
    right_shape = right.shape if right.ndim > 1 else (right.size, 1)
    batch_shape = np.broadcast_shapes(left_shape[:-2], right_shape[:-2])
    u = u.reshape_to((*batch_shape, left_shape[-2], right_shape[-1]))
    matrix = ops.transpose_matrices(ops.reshape_to(constant, left_shape if constant is left else right_shape))
    if constant is left:
        return [(arg, u.apply_linear(lambda e: matrix @ e).sum_to(right_shape).reshape_to(arg.shape))]
    return [(arg, u.apply_linear(lambda e: e @ matrix).sum_to(left_shape).reshape_to(arg.shape))]


def _transpose_cumsum(atom: Any, u: Form) -> Adjoints:
    arg = atom.args[0]
    if arg.size > 1:
        axis = (atom.axis or 0) % atom.ndim
        reverse = (slice(None),) * axis + (slice(None, None, -1),)
        u = u.apply_linear(lambda e: cp.cumsum(e[reverse], axis)[reverse])
    return [(arg, u.reshape_to(arg.shape))]


def _transpose_convolution(atom: Any, u: Form) -> Adjoints:
    kernel, arg = atom.args
    u = u.reshape_to((u.size,))
    if is_numeric(kernel):
        weights = ops.get_value(kernel).ravel()
        matrix = sp.diags_array(weights, offsets=range(kernel.size), shape=(arg.size, atom.size))
        return [(arg, u.apply_linear(lambda e: matrix @ e).reshape_to(arg.shape))]
    flipped = ops.reshape_to(kernel, (kernel.size,))[::-1]
    entries = slice(kernel.size - 1, atom.size)
    return [(arg, u.apply_linear(lambda e: cp.convolve(flipped, e)[entries]).reshape_to(arg.shape))]


# A subclass precedes its base class.
ADJOINTS: dict[Any, Callable[[Any, Form], Adjoints]] = {
    AddExpression | Promote | cp.broadcast_to | Wrap | cp.conj | cp.real: _transpose_addition,
    NegExpression: lambda atom, u: [(atom.args[0], -u)],
    cp.multiply: _transpose_product,
    MulExpression: _transpose_matrix_product,
    index | special_index | cp.reshape | cp.transpose | diag_mat | cp.upper_tri: _transpose_selection,
    Sum: lambda atom, u: [(atom.args[0], restore_axes(atom, u))],
    DivExpression: _transpose_quotient,
    Hstack | Vstack | Concatenate | diag_vec: _transpose_stack,
    Trace: _transpose_trace,
    cp.cumsum: _transpose_cumsum,
    cp.conv | cp.convolve: _transpose_convolution,
}


def apply_adjoint(atom: cp.Expression, u: Form) -> Adjoints | None:
    """The forms that the atom passes to its arguments, or None if it is not in the table."""
    for types, transpose in ADJOINTS.items():
        if isinstance(atom, types):
            return transpose(atom, u)
    return None
