"""Stack the scalar expressions that a Python loop has built into one vector expression.

y[i]·(X[i] @ w + b) for each i becomes y∘(Xw + b), so that the dual has one vector of multipliers.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise

from karush.duality.generic.dualization import operations as ops
from karush.duality.generic.dualization.adjoints import get_selected_indices
from karush.duality.generic.expressions import is_numeric

MIN_LOOP_LENGTH = 8  # fewer constraints keep a scalar multiplier each
ENTRYWISE_ATOMS = AddExpression | NegExpression | cp.multiply | DivExpression | Elementwise
MAX_DEPTH = 12  # of the part of an expression that is compared, which may be a recurrence


def find_loops(keys: Iterable[Hashable | None]) -> list[list[int]]:
    """Partition the indices into long groups with an equal key other than None, and single indices."""
    groups = defaultdict(list)
    for position, key in enumerate(keys):
        groups[position if key is None else key].append(position)
    loops = [group for group in groups.values() if len(group) >= MIN_LOOP_LENGTH]
    singles = [[position] for group in groups.values() if len(group) < MIN_LOOP_LENGTH for position in group]
    return sorted(loops + singles)


def compute_signature(node: Any, depth: int = 0) -> tuple:
    """A key that is equal for scalar expressions that differ only in their constants and indices."""
    node = _strip_reshapes(node)
    if node.is_constant():
        return ("constant",)
    if not node.args:
        return ("shared", id(node))
    if isinstance(node, index | special_index):
        return ("entry", id(node.args[0]))
    if product := _split_inner_product(node):
        return ("product", id(product[1]))
    if isinstance(node, ENTRYWISE_ATOMS) and depth < MAX_DEPTH and len(node.args) < MIN_LOOP_LENGTH:
        data = map(_get_data_key, node.get_data() or ())
        return (type(node), *data, *(compute_signature(arg, depth + 1) for arg in node.args))
    return ("shared", id(node))


def stack_expressions(nodes: list[Any]) -> cp.Expression:
    """The vector of scalar expressions with one signature."""
    return ops.broadcast_to(_stack_nodes(nodes), (len(nodes),))


def stack_sum(atom: Any) -> cp.Expression | None:
    """A long scalar sum with its loops stacked, or None if it has none."""
    if not isinstance(atom, AddExpression) or atom.size > 1 or len(atom.args) < MIN_LOOP_LENGTH:
        return None
    groups = [[atom.args[i] for i in group] for group in find_loops(map(compute_signature, atom.args))]
    if len(groups) == len(atom.args):
        return None
    terms = [
        cp.sum(stack_expressions(group)) if group[1:] else ops.reshape_to(group[0], ()) for group in groups
    ]
    return ops.reshape_to(ops.add_expressions(terms), atom.shape)


def _get_data_key(item: Any) -> Hashable:
    if isinstance(item, cp.Expression):
        return ("value", ops.get_value(item).item()) if is_numeric(item) else ("parameter", id(item))
    return repr(item)


def _strip_reshapes(node: Any) -> Any:
    while isinstance(node, cp.reshape | cp.transpose | Sum | Promote | cp.conj) and node.args[0].size == 1:
        node = node.args[0]
    return node


def _split_inner_product(node: Any) -> tuple[cp.Expression, cp.Expression] | None:
    """The constant and the other vector of a scalar a @ z or sum(multiply(a, z))."""
    if isinstance(node, Sum) and isinstance(node.args[0], cp.multiply) and node.args[0].ndim == 1:
        node = node.args[0]
    elif type(node) is not MulExpression:
        return None
    constant, vector = node.args if node.args[0].is_constant() else reversed(node.args)
    return constant, vector.args[0] if isinstance(vector, cp.transpose) else vector


def _stack_nodes(nodes: list[Any]) -> cp.Expression:
    nodes = [_strip_reshapes(node) for node in nodes]
    first = nodes[0]
    if all(node is first for node in nodes):
        return ops.reshape_to(first, ())
    if first.is_constant():
        if all(map(is_numeric, nodes)):
            return cp.Constant(np.array([ops.get_value(node).item() for node in nodes]))
        return cp.hstack([ops.reshape_to(node, (1,)) for node in nodes])
    if isinstance(first, index | special_index):
        return ops.select_entries(
            first.args[0], np.array([get_selected_indices(node).item() for node in nodes])
        )
    if product := _split_inner_product(first):
        rows = [pair[0] for pair in map(_split_inner_product, nodes) if pair]
        return _stack_rows(rows) @ ops.reshape_to(product[1], (product[1].size,))
    columns = zip(*(node.args for node in nodes), strict=True)
    return first.copy([stack_expressions(list(column)) for column in columns])


def _stack_rows(rows: list[Any]) -> cp.Expression:
    if not all(map(is_numeric, rows)):
        return cp.vstack([ops.reshape_to(row, (row.size,)) for row in rows])
    values = [row.value.reshape(1, -1) for row in rows]
    if any(map(sp.issparse, values)):
        return cp.Constant(sp.vstack([sp.coo_array(value) for value in values]))
    return cp.Constant(np.vstack(values))
