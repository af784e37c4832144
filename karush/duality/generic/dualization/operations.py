"""Operations on CVXPY expressions that give the most readable result. Indices are flat, in NumPy's order."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from numpy.typing import NDArray

from karush.core.arrays import Array, is_sparse, to_dense
from karush.duality.generic.expressions import is_numeric

type Shape = tuple[int, ...]
type Indices = NDArray[np.intp]

ONE = cp.Constant(1.0)
ZERO_CONSTANT = cp.Constant(0.0)
DOMAIN_TOLERANCE = 1e-5  # that of SCS
ZERO_SUBSTITUTE = 1e-12  # a perspective divides by its weight


def tolerate_rounding(atom: Any, positions: list[int]) -> cp.Expression:
    """The atom, with a finite `value` where the nonnegative arguments at `positions` are slightly negative.

    CVXPY evaluates the objective at the solver's point, where entr(−1e-12) would make the optimal value
    infinite. A subclass would be unknown to CVXPY's back ends, so only this instance's method is replaced.
    """
    atom.numeric = partial(_evaluate_near_domain, atom, positions)
    return atom


def _evaluate_near_domain(atom: Any, positions: list[int], values: list[Any]) -> Any:
    values = list(values)
    for position in positions:
        z = np.asarray(to_dense(values[position]))
        is_rounded = (z <= 0) & (z >= -DOMAIN_TOLERANCE * z.max(initial=1.0))
        values[position] = np.where(is_rounded, np.maximum(-z, ZERO_SUBSTITUTE), z)
    return type(atom).numeric(atom, values)


def get_children(node: Any) -> list[Any]:
    """The node's arguments. That of `partial_optimize` is a problem."""
    return [node.objective, *node.constraints] if isinstance(node, cp.Problem) else node.args


def iterate_graph(roots: Iterable[Any]) -> Iterator[Any]:
    """Each node below the roots, once even if it is shared."""
    visited = set()
    stack = list(roots)
    while stack:
        node = stack.pop()
        if id(node) not in visited:
            visited.add(id(node))
            stack += get_children(node)
            yield node


def substitute_variables(expression: Any, replacements: dict[int, Any]) -> Any:
    """The expression with nodes replaced by their `id()`. `replacements` also caches the results."""
    if id(expression) not in replacements:
        args = [substitute_variables(arg, replacements) for arg in expression.args]
        is_unchanged = all(new is old for new, old in zip(args, expression.args, strict=True))
        replacements[id(expression)] = expression if is_unchanged else expression.copy(args)
    return replacements[id(expression)]


def get_value(expression: cp.Expression) -> Array:
    return np.asarray(to_dense(expression.value), dtype=float).reshape(expression.shape)


def split_scale(constant: Any) -> tuple[float, cp.Expression]:
    """A number and an expression whose product, after broadcasting, is the constant."""
    if isinstance(constant, NegExpression):
        scale, rest = split_scale(constant.args[0])
        return -scale, rest
    if isinstance(constant, Promote | cp.broadcast_to) and constant.args[0].size == 1:
        return split_scale(reshape_to(constant.args[0], ()))
    if is_numeric(constant) and not is_sparse(value := constant.value):
        entries = np.ravel(value)
        if entries.size == 1 or (entries == entries[0]).all():
            return float(entries[0]), ONE
    return 1.0, constant


def reshape_to(expression: cp.Expression, shape: Shape) -> cp.Expression:
    return expression if expression.shape == shape else cp.reshape(expression, shape, order="C")


def broadcast_to(expression: cp.Expression, shape: Shape) -> cp.Expression:
    if expression.size == math.prod(shape):
        return reshape_to(expression, shape)
    if expression.size == 1:
        return cp.promote(reshape_to(expression, ()), shape)
    if len(shape) > 2:
        return cp.broadcast_to(expression, shape)
    # CVXPY's default back end has no broadcast_to.
    if expression.shape == (shape[0], 1):
        return expression @ np.ones((1, shape[1]))
    return np.ones((shape[0], 1)) @ reshape_to(expression, (1, shape[1]))


def transpose_matrices(expression: Any) -> cp.Expression:
    """Swap the last two axes."""
    if expression.ndim > 2:
        return cp.swapaxes(expression, -1, -2)
    if isinstance(expression, cp.transpose) and expression.axes is None:
        return expression.args[0]
    if is_numeric(expression) and is_sparse(value := expression.value):
        # CVXPY's transpose would make it dense.
        return expression if is_symmetric_array(value) else cp.Constant(value.T)
    return expression.T


def symmetrize_matrices(expression: cp.Expression) -> cp.Expression:
    # CVXPY's test of a constant has an absolute tolerance.
    values: list[Any] = [constant.value for constant in expression.constants() if constant.ndim > 1]
    if expression.is_symmetric() and all(map(is_symmetric_array, values)):
        return expression
    return (expression + transpose_matrices(expression)) / 2


def is_symmetric_array(value: Any) -> bool:
    return value.ndim == 2 and value.shape == value.T.shape and not (value != value.T).sum()


def multiply_entries(left: cp.Expression, right: cp.Expression) -> cp.Expression:
    if left is ONE or right is ONE:
        return right if left is ONE else left
    return cp.multiply(left, right)


def scale_expression(scale: float, expression: cp.Expression) -> cp.Expression:
    if expression is ONE:
        return cp.Constant(scale)
    if abs(scale) == 1:
        return expression if scale > 0 else -expression
    return cp.multiply(scale, expression)


def add_expressions(expressions: list[cp.Expression]) -> cp.Expression:
    """The sum, in linear time. Each expression is a scalar or has the shape of the result."""
    if len(expressions) <= 1:
        return expressions[0] if expressions else ZERO_CONSTANT
    shape = max(expression.shape for expression in expressions)
    return AddExpression([broadcast_to(expression, shape) for expression in expressions])


def sum_entries(expression: Any) -> cp.Expression:
    """The sum of all entries. That of y∘α is written yᵀα."""
    if isinstance(expression, cp.multiply) and expression.ndim == 1:
        left, right = expression.args
        if left.shape == right.shape and left.is_constant() and right.is_affine():
            return left @ right
    return cp.sum(expression) if expression.shape else expression


def select_entries(expression: cp.Expression, indices: Indices) -> cp.Expression:
    """expression.flat[indices], as a slice where it is one."""
    if not expression.shape:
        return expression
    coordinates = np.unravel_index(indices, expression.shape)
    if indices.size == 1 < expression.size:
        return reshape_to(expression[tuple(axis.item() for axis in coordinates)], indices.shape)
    starts = [int(axis.min()) for axis in coordinates]
    stops = [int(axis.max()) + 1 for axis in coordinates]
    lengths = tuple(stop - start for start, stop in zip(starts, stops, strict=True))
    if math.prod(lengths) != indices.size or (np.diff(indices.ravel()) <= 0).any():
        return expression[coordinates]
    block = (
        expression
        if lengths == expression.shape
        else expression[tuple(map(slice, starts, stops, strict=True))]
    )
    return reshape_to(block, indices.shape)
