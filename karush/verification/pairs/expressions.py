"""Copy, group and differentiate CVXPY expressions, without changing the originals."""

from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.cvxcore.python.canonInterface import get_problem_matrix
from cvxpy.expressions.leaf import Leaf
from cvxpy.lin_ops.lin_op import CONSTANT_ID

from karush.core.arrays import Array
from karush.duality.generic.expressions import evaluate, flatten_expression


def replace_leaves(root: Any, replace: Callable[[Leaf], cp.Expression]) -> Any:
    """A copy of an expression, constraint or objective with `replace` applied to each leaf."""
    if isinstance(root, Leaf):
        return replace(root)
    return root.copy([replace_leaves(arg, replace) for arg in root.args])


def group_by_structure(roots: Sequence[Any], min_count: int) -> list[list[int]]:
    """The indices of expressions that differ only in constants, indices and scalar variables.

    Such a group is what a loop over the rows builds. One with fewer than `min_count` members is split up.
    """
    groups: dict[object, list[int]] = {}
    for index, root in enumerate(roots):
        groups.setdefault(_compute_signature(root), []).append(index)
    split = [[group] if len(group) >= min_count else [[i] for i in group] for group in groups.values()]
    return sorted(group for parts in split for group in parts)


def _compute_signature(node: Any) -> object:
    if isinstance(node, cp.Variable):
        return node.id if node.size > 1 else "scalar"
    if isinstance(node, cp.Expression) and node.is_constant():
        return "constant"
    return type(node), tuple(map(_compute_signature, node.args))


def compute_affine_maps(
    expressions: Sequence[cp.Expression], z: cp.Variable
) -> list[tuple[sp.csr_array, Array]]:
    """For each affine expression of `z`, the (A, b) for which its entries in NumPy's order are Az + b."""
    if not expressions:
        return []
    stops = np.cumsum([expression.size for expression in expressions])
    operators = [_build_operator(flatten_expression(expression), z) for expression in expressions]
    tensor = get_problem_matrix(
        operators, z.size, {z.id: 0}, {CONSTANT_ID: 1}, {CONSTANT_ID: 0}, int(stops[-1]), "SCIPY"
    )
    matrix = sp.csr_array(sp.coo_array(tensor).reshape((stops[-1], z.size + 1), order="F"))
    matrix.eliminate_zeros()
    A = matrix[:, : z.size]
    b = matrix[:, [z.size]].toarray().ravel()
    return [(A[start:stop], b[start:stop]) for start, stop in zip([0, *stops[:-1]], stops, strict=True)]


def _build_operator(vector: cp.Expression, z: cp.Variable) -> Any:
    try:
        return vector.canonical_form[0]
    except NotImplementedError:  # CVXPY has no matrix for some affine atoms, such as cumsum
        offset = evaluate(vector, np.zeros(z.size))
        columns = [evaluate(vector, np.eye(1, z.size, j)[0]) - offset for j in range(z.size)]
        return (np.column_stack(columns) @ z + offset).canonical_form[0]
