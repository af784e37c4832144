"""Read scalar affine expressions as the rows of one matrix, which is far cheaper than a tree for each."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression, multiply
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression

from karush.core.arrays import Array, is_sparse


class LinearRows:
    """Rows aᵀx + b. `columns` holds the coordinates of each variable's entries, by its id."""

    def __init__(self, columns: dict[int, Array]) -> None:
        self._columns = columns
        self._indices: list[int] = []
        self._coefficients: list[float] = []
        self._offsets = [0]
        self._constants: list[float] = []

    def append_row(self, expression: cp.Expression, sign: float) -> bool:
        """Add sign·expression, and return whether that was possible. Only the commonest atoms are read."""
        try:
            self._constants.append(self._collect_terms(expression, np.full(expression.shape, sign)))
        except NotImplementedError:
            del self._indices[self._offsets[-1] :], self._coefficients[self._offsets[-1] :]
            return False
        self._offsets.append(len(self._indices))
        return True

    def build_expression(self, x: cp.Variable) -> cp.Expression:
        matrix = sp.csr_array(
            (self._coefficients, self._indices, self._offsets), (len(self._constants), x.size)
        )
        matrix.sum_duplicates()
        return matrix @ x + np.array(self._constants)

    def _collect_terms(self, node: Any, weights: Array) -> float:
        """Store the coefficients of Σ weights·node, and return its constant. The shapes are equal."""
        args = node.args
        kind = type(node)
        if node.is_constant():
            return float((weights * _get_real_value(node)).sum())
        if kind is cp.Variable:
            return self._store_terms(node, ..., weights)
        if kind in (index, special_index) and type(args[0]) is cp.Variable:
            return self._store_terms(args[0], node._orig_key if kind is index else node.key, weights)
        if kind is AddExpression and all(arg.size == node.size for arg in args):
            return sum(self._collect_terms(arg, weights.reshape(arg.shape)) for arg in args)
        if kind is NegExpression:
            return self._collect_terms(args[0], -weights)
        if kind is Promote or (kind is Sum and node.size == 1):
            return self._collect_terms(args[0], np.full(args[0].shape, weights.sum()))
        if kind in (multiply, MulExpression, DivExpression):
            constant, operand = args if args[0].is_constant() else args[::-1]
            is_elementwise = kind is not MulExpression and operand.shape == node.shape
            is_inner_product = kind is MulExpression and constant.ndim == operand.ndim == 1
            if constant is args[1] and kind is DivExpression and is_elementwise:
                return self._collect_terms(operand, weights / _get_real_value(constant))
            if kind is not DivExpression and (is_elementwise or is_inner_product):
                return self._collect_terms(operand, weights * _get_real_value(constant))
        raise NotImplementedError

    def _store_terms(self, variable: cp.Variable, key: Any, weights: Array) -> float:
        if variable.id not in self._columns:
            raise NotImplementedError
        self._indices += self._columns[variable.id][key].ravel().tolist()
        self._coefficients += weights.ravel().tolist()
        return 0.0


def _get_real_value(node: Any) -> Array:
    if not node.is_constant() or is_sparse(value := node.value) or np.iscomplexobj(value):
        raise NotImplementedError
    return value
