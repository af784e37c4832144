"""Evaluate and split CVXPY expression trees, without assigning a value to any variable."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, multiply
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.constraints import Inequality

from karush.core.arrays import Array, to_dense

DIFFERENCE_STEP = 1e-12  # a relative step so short that a difference quotient is a derivative


class Evaluation(NamedTuple):
    value: Array
    magnitude: Array  # what the value would be if no terms cancelled: |A|·|x| + |b| for Ax − b


def evaluate(expression: cp.Expression, x: Array) -> Array:
    """The value of an expression whose only variable has the value `x`."""

    def visit(node: Any) -> Any:
        if node.is_constant():
            return node.value
        if isinstance(node, cp.Variable):
            return x
        return _apply_atom(node, [visit(arg) for arg in node.args], _get_floors(node))

    return _as_array(visit(expression), expression)


def evaluate_magnitude(
    expression: cp.Expression, x: Array, sizes: Array, step: float = DIFFERENCE_STEP
) -> Evaluation:
    """The value at `x`, and its magnitude if the entries of x have the given `sizes`.

    If x changes by step·sizes, and each constant by `step` of itself, the value changes by about
    step·magnitude. That serves for rounding errors and for tolerances alike.
    """

    def visit(node: Any) -> tuple[Any, Any]:
        if node.is_constant():
            constant = node.value
            return constant, abs(constant)
        if isinstance(node, cp.Variable):
            return x, sizes
        values, magnitudes = zip(*map(visit, node.args), strict=True)
        floors = _get_floors(node)
        value = _apply_atom(node, list(values), floors)
        if node.is_atom_affine():
            return value, np.abs(to_dense(node.numeric(list(magnitudes))))
        if isinstance(node, QuadForm):  # its terms cancel inside the atom
            return value, np.vdot(np.abs(values[0]) + step * magnitudes[0], magnitudes[1] @ magnitudes[0])
        return value, np.abs(value) + _estimate_change(node, value, values, magnitudes, floors, step) / step

    value, magnitude = visit(expression)
    return Evaluation(_as_array(value, expression), _as_array(magnitude, expression))


def _estimate_change(
    atom: Any, value: Array, values: tuple, magnitudes: tuple, floors: dict[int, Array], step: float
) -> Array:
    """The largest finite change of a nonlinear atom as its arguments move up, down, or away from 0."""
    change = np.zeros(np.shape(value))
    for get_direction in (np.ones_like, lambda z: -np.ones_like(z), lambda z: np.where(z < 0, -1.0, 1.0)):
        arguments = [
            z if arg.is_constant() else z + step * magnitude * get_direction(z)
            for arg, z, magnitude in zip(atom.args, values, magnitudes, strict=True)
        ]
        difference = np.abs(_apply_atom(atom, arguments, floors) - value)
        change = np.maximum(change, np.where(np.isfinite(difference), difference, 0.0))
    return change


def _get_floors(atom: Any) -> dict[int, Array]:
    """The lower limits that the atom's domain sets, by the index of the argument."""
    return {
        index: bound.args[0].value
        for bound in (() if atom.is_atom_affine() else atom._domain())
        if isinstance(bound, Inequality) and bound.args[0].is_constant()
        for index, arg in enumerate(atom.args)
        if arg is bound.args[1]
    }


def _apply_atom(atom: Any, values: list[Any], floors: dict[int, Array]) -> Any:
    # A solver's −1e-12 would make entr infinite. The distance from the domain is a condition of its own.
    for index, floor in floors.items():
        values[index] = np.maximum(to_dense(values[index]), floor)
    try:
        return to_dense(atom.numeric(values))
    except np.linalg.LinAlgError, ValueError:  # a matrix atom outside its domain
        return np.full(atom.shape, np.nan)


def _as_array(value: Any, expression: cp.Expression) -> Array:
    return np.asarray(to_dense(value), dtype=float).reshape(expression.shape)


def iterate_nodes(expression: Any) -> Iterator[Any]:
    """The expression and all of its subexpressions."""
    yield expression
    for arg in expression.args:
        yield from iterate_nodes(arg)


def split_terms(expression: Any) -> list[cp.Expression]:
    """Terms that add up to the expression: −2·(a + b) gives −2a and −2b."""
    args = expression.args
    if isinstance(expression, AddExpression) and all(arg.shape == expression.shape for arg in args):
        return [term for arg in args for term in split_terms(arg)]
    if isinstance(expression, NegExpression | Sum | cp.reshape):
        return [expression.copy([term]) for term in split_terms(args[0])]
    if isinstance(expression, multiply | DivExpression) and args[1].is_constant():
        return [expression.copy([term, args[1]]) for term in split_terms(args[0])]
    if isinstance(expression, multiply) and args[0].is_constant():
        return [expression.copy([args[0], term]) for term in split_terms(args[1])]
    return [expression]


def flatten_expression(expression: cp.Expression) -> cp.Expression:
    """The entries in NumPy's order."""
    return expression if expression.ndim == 1 else cp.reshape(expression, (expression.size,), order="C")


def split_summands(expression: cp.Expression) -> list[cp.Expression]:
    """The summands as they are written: −(a + b) gives −a and −b, and 2·(a + b) stays whole."""
    if isinstance(expression, AddExpression):
        return [summand for arg in expression.args for summand in split_summands(arg)]
    if isinstance(expression, NegExpression):
        return [-summand for summand in split_summands(expression.args[0])]
    return [expression]


def is_numeric(expression: cp.Expression) -> bool:
    """Whether the expression has neither variables nor parameters."""
    return expression.is_constant() and not expression.parameters()


def is_positive_part(atom: Any) -> bool:
    """Whether the atom is pos(z), which CVXPY stores as maximum(z, 0)."""
    if not isinstance(atom, cp.maximum) or len(atom.args) > 2 or atom.args[0].shape != atom.shape:
        return False
    return is_numeric(atom.args[1]) and atom.args[1].is_zero()
