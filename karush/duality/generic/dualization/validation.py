"""Refuse the problems that have no Lagrange dual with the same value, and name the term at fault."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.expressions.leaf import Leaf

from karush.core.arrays import is_sparse
from karush.core.errors import UnsupportedProblemError
from karush.duality.generic.dualization import operations as ops
from karush.duality.generic.formatting import ExpressionFormatter
from karush.duality.generic.naming import get_constraint_names, get_variable_names
from karush.duality.generic.problem import check_convexity


def check_problem(problem: cp.Problem) -> None:
    if not isinstance(problem, cp.Problem):
        raise TypeError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}")
    parts = [problem.objective, *problem.constraints]
    if problem.is_dcp() and not any(map(_describe_fault, ops.iterate_graph(parts))):
        return
    formatter = ExpressionFormatter(get_variable_names(problem))
    for location, part in zip(["the objective", *get_constraint_names(problem)], parts, strict=True):
        if fault := _find_fault(part, formatter):
            raise UnsupportedProblemError(f"cannot dualize {location}: {fault}")


def is_finite(constant: cp.Constant) -> bool:
    value: Any = constant.value
    return bool(np.isfinite(value.data if is_sparse(value) else value).all())


def _describe_fault(node: Any) -> str | None:
    """What makes the node discrete, complex or falsely convex, if anything does."""
    if isinstance(node, cp.Variable) and (node.attributes["integer"] or node.attributes["boolean"]):
        return "an integer variable"
    if isinstance(node, Leaf) and node.is_complex():
        return "complex"
    if isinstance(node, QuadForm) and node.is_dcp() and node.args[1].value is not None:
        try:
            check_convexity(node)
        except UnsupportedProblemError:
            return "not convex, because its matrix is not semidefinite"
    return "a discrete constraint" if isinstance(node, cp.FiniteSet) else None


def _has_dcp_arguments(node: Any) -> bool:
    return all(arg.is_dcp() for arg in node.args)


def _find_fault(part: Any, formatter: ExpressionFormatter) -> str | None:
    nodes = list(ops.iterate_graph([part]))
    for node in nodes:
        if description := _describe_fault(node):
            return f"{formatter.format_expression(node)} is {description}"
    if part.is_dcp():
        return None
    for node in nodes:
        if isinstance(node, cp.Expression) and not node.is_dcp() and _has_dcp_arguments(node):
            return f"{formatter.format_expression(node)} is neither convex nor concave by the DCP rules"
    if isinstance(part, cp.Constraint):
        return f"{formatter.format_constraint(part)} is not a convex constraint by the DCP rules"
    required = "convex" if isinstance(part, cp.Minimize) else "concave"
    return f"{formatter.format_expression(part.expr)} is not {required}"
