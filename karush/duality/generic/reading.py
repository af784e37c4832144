"""Copy the user's problem into a `FlatProblem`, which shares no variable with it."""

from collections import defaultdict
from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy import constraints as constraint_types
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.elementwise.power import PowerApprox
from cvxpy.expressions.leaf import Leaf

from karush.core.arrays import EPS, Array
from karush.core.errors import UnsupportedProblemError
from karush.duality.generic import cones
from karush.duality.generic.expressions import flatten_expression, iterate_nodes
from karush.duality.generic.formatting import get_atom_name
from karush.duality.generic.linear_rows import LinearRows
from karush.duality.generic.naming import get_constraint_names
from karush.duality.generic.problem import (
    ConstraintBlock,
    Declaration,
    FlatProblem,
    VariableBlock,
    check_atoms,
    check_support,
    read_variables,
)

MIN_BATCH_SIZE = 8  # from this many constraints on, the scalar linear ones are read as rows of a matrix
SLACK_SIGNS: dict[type, tuple[cones.Cone, float]] = {  # the cone, and the sign of `expr` in the slack
    constraint_types.Equality: (cones.ZERO, -1.0),
    constraint_types.Zero: (cones.ZERO, -1.0),
    constraint_types.Inequality: (cones.NONNEGATIVE, -1.0),
    constraint_types.NonPos: (cones.NONNEGATIVE, -1.0),
    constraint_types.NonNeg: (cones.NONNEGATIVE, 1.0),
}


def read_problem(problem: cp.Problem, values: dict[int, Array], multipliers: dict[int, Array]) -> FlatProblem:
    """Copy `problem`. Raise UnsupportedProblemError if it cannot be checked.

    `values` are by variable id, and 0 where omitted. `multipliers` are by constraint index.
    """
    check_support(problem)
    variables = read_variables(problem, values)
    x = np.concatenate([block.get_coordinates(block.value) for block in variables])
    variable = cp.Variable(x.size)
    variables_by_id = {block.variable.id: block for block in variables}
    named = enumerate(zip(get_constraint_names(problem), problem.constraints, strict=True))
    declared = [Declaration(name, c, index, multipliers.get(index)) for index, (name, c) in named if c.size]
    declared, batches = _batch_scalar_rows(declared, variables, variable)
    pairs = [(block, bound) for block in variables for bound in block.variable.domain]
    implied = [
        Declaration(f"bound on {block.name}", bound, index)
        for index, (block, bound) in enumerate(pairs, len(problem.constraints))
    ]
    implied, bound_batches = _batch_scalar_rows(implied, variables, variable)

    roots = [("the objective", problem.objective.expr)]
    roots += [(declaration.name, arg) for declaration in declared for arg in declaration.constraint.args]
    nodes = [(name, node) for name, root in roots for node in iterate_nodes(root)]
    check_atoms(problem, [node for _, node in nodes])

    @cache
    def get_substitute(variable_id: int) -> cp.Expression:
        return variables_by_id[variable_id].build_expression(variable)

    def rewrite(node: Any) -> Any:
        if isinstance(node, Leaf):
            return get_substitute(node.id) if isinstance(node, cp.Variable) else node
        args = [rewrite(arg) for arg in node.args]
        if isinstance(node, PowerApprox) and node.approx_error > 4 * EPS:
            return cp.power(args[0], node.p.value, approx=False)  # CVXPY would round the exponent
        return node.copy(args)

    def read_block(declaration: Declaration) -> ConstraintBlock:
        return _read_constraint([declaration], rewrite(declaration.constraint), declaration.multiplier)

    constraints = [*map(read_block, declared), *batches]
    bounds = [*map(read_block, implied), *bound_batches]
    domains = [
        read_block(
            Declaration(
                f"domain of {get_atom_name(node)} in {name}", bound, len(problem.constraints) + len(pairs)
            )
        )
        for name, node in nodes
        if isinstance(node, Atom) and not node.is_constant() and not node.is_atom_affine()
        for bound in node._domain()
        if bound.variables()
    ]
    objective = rewrite(problem.objective.expr)
    if isinstance(problem.objective, cp.Maximize):
        return FlatProblem(variable, x, -1.0, -objective, variables, constraints, bounds, domains)
    return FlatProblem(variable, x, 1.0, objective, variables, constraints, bounds, domains)


def _batch_scalar_rows(
    declarations: list[Declaration], variables: list[VariableBlock], x: cp.Variable
) -> tuple[list[Declaration], list[ConstraintBlock]]:
    """The declarations that need a block each, and blocks that hold all the others."""
    if len(declarations) < MIN_BATCH_SIZE:
        return declarations, []
    columns = {
        block.variable.id: (block.columns.start + block.basis.indices).reshape(block.variable.shape)
        for block in variables
        if block.basis.nnz == block.variable.size
    }
    batches: dict[tuple[cones.Cone, bool], tuple[LinearRows, list[Any]]]
    batches = defaultdict(lambda: (LinearRows(columns), []))
    others = []
    for declaration in declarations:
        constraint = declaration.constraint
        if constraint.size == 1 and type(constraint) in SLACK_SIGNS:
            cone, sign = SLACK_SIGNS[type(constraint)]
            rows, members = batches[cone, declaration.multiplier is not None]
            if rows.append_row(constraint.expr, sign):
                members.append(declaration)
                continue
        others.append(declaration)
    blocks = []
    for (cone, is_given), (rows, members) in batches.items():
        if members:
            slack = rows.build_expression(x)
            multiplier = np.concatenate([member.multiplier for member in members]) if is_given else None
            blocks.append(
                _read_constraint(members, -slack == 0 if cone == cones.ZERO else slack >= 0, multiplier)
            )
    return others, blocks


def _read_constraint(
    declarations: list[Declaration], constraint: Any, multiplier: Array | None
) -> ConstraintBlock:
    name = declarations[0].name
    cone, parts, layout = _get_conic_parts(name, constraint)
    flattened = [flatten_expression(part) for part in parts]
    slack = cp.hstack(flattened) if len(parts) > 1 else flattened[0]
    if multiplier is not None and (multiplier.size != slack.size or not np.isfinite(multiplier).all()):
        raise UnsupportedProblemError(f"the multiplier of {name} is not {slack.size} finite numbers")
    return ConstraintBlock(declarations, constraint, cone, slack, layout, multiplier)


def _get_conic_parts(name: str, constraint: Any) -> tuple[cones.Cone, list[cp.Expression], Array]:
    args = constraint.args
    if type(constraint) in SLACK_SIGNS:
        cone, sign = SLACK_SIGNS[type(constraint)]
        return cone, [constraint.expr if sign > 0 else -constraint.expr], _build_layout(constraint.size, 1)
    match constraint:
        case constraint_types.SOC():
            count = args[0].size
            length = args[1].size // count
            vectors = _build_layout(count, length) if constraint.axis == 1 else _build_layout(length, count).T
            return cones.SECOND_ORDER, args, np.hstack([_build_layout(count, 1), count + vectors])
        case constraint_types.ExpCone():
            return cones.EXPONENTIAL, args, _build_layout(3, args[0].size).T
        case constraint_types.PowCone3D():
            return cones.PowerCone(np.ravel(constraint.alpha.value)), args, _build_layout(3, args[0].size).T
        case constraint_types.PSD():
            n = args[0].shape[-1]
            return cones.SemidefiniteCone(n), args, _build_layout(args[0].size // n**2, n**2)
    raise UnsupportedProblemError(
        f"{name} is a {type(constraint).__name__} constraint, which is not supported"
    )


def _build_layout(row_count: int, column_count: int) -> Array:
    return np.arange(row_count * column_count).reshape(row_count, column_count)
