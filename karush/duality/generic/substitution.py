"""Values of expressions at many points, without assigning a value to any variable."""

from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import constraints as constraint_types
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, multiply
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.elementwise.elementwise import Elementwise

from karush.core.arrays import Array, to_dense
from karush.duality.generic.expressions import iterate_nodes

ELEMENTWISE_TYPES = (Elementwise, AddExpression, NegExpression, multiply, DivExpression, Promote)

type Values = Mapping[cp.Variable, Array]


def evaluate_batch(expression: cp.Expression, batches: Mapping[int, Array]) -> Array:
    """The values along a leading axis. `batches` has those of each variable, by its id."""
    count = len(next(iter(batches.values())))

    def visit(node: Any) -> Array:
        shape = (count, *node.shape)
        if node.is_constant():
            return np.broadcast_to(to_dense(node.value), shape)
        if isinstance(node, cp.Variable):
            return batches[node.id].reshape(shape)
        if issubclass(type(node), ELEMENTWISE_TYPES):
            arguments = [visit(a).reshape(count, *[1] * (node.ndim - a.ndim), *a.shape) for a in node.args]
            return np.broadcast_to(
                arguments[0] if isinstance(node, Promote) else node.numeric(arguments), shape
            )
        columns = [[arg.value] * count if arg.is_constant() else visit(arg) for arg in node.args]
        return np.reshape([to_dense(node.numeric(list(row))) for row in zip(*columns, strict=True)], shape)

    return visit(expression).astype(float)


def evaluate_at(expression: cp.Expression, values: Values) -> Array:
    batches = {variable.id: np.asarray(to_dense(value), float)[None] for variable, value in values.items()}
    return evaluate_batch(expression, batches)[0]


def find_domain_constraints(problem: cp.Problem) -> list[cp.Constraint]:
    """The inequalities and cones that the atoms impose on their arguments, such as x ≥ 0 for log(x)."""
    roots = [problem.objective.expr, *(arg for constraint in problem.constraints for arg in constraint.args)]
    return [
        constraint
        for root in roots
        for node in iterate_nodes(root)
        if isinstance(node, Atom) and not node.is_constant() and not node.is_atom_affine()
        for constraint in node._domain()
        if constraint.variables() and not isinstance(constraint, constraint_types.Equality)
    ]


def build_violation(constraint: cp.Constraint) -> cp.Expression | None:
    """A convex function that is at most 0 exactly where an inequality or a cone constraint holds."""
    args = constraint.args
    match constraint:
        case constraint_types.Inequality() | constraint_types.NonPos():
            return constraint.expr
        case constraint_types.NonNeg():
            return -args[0]
        case constraint_types.SOC():
            return cp.norm(args[1], 2, axis=constraint.axis if args[1].ndim == 2 else None) - args[0]
        case constraint_types.PSD() if args[0].ndim == 2:
            return cp.lambda_max(-(args[0] + args[0].T) / 2)
        case constraint_types.ExpCone():
            return args[0] + cp.rel_entr(args[1], args[2])
    return None
