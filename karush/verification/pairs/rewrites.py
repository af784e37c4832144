"""Rewrites that change a problem as a function, but provably not its solution."""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from karush.duality.generic.expressions import evaluate
from karush.verification.pairs.bounds import compute_interval
from karush.verification.pairs.model import LinearConstraint, Model
from karush.verification.pairs.sides import Side


def square_norm(side: Side) -> Side | None:
    """min ½‖e‖² in place of min ‖e‖."""
    objective = side.problem.objective.expr
    if side.sign < 0 or not isinstance(objective, cp.Pnorm) or objective.p != 2:
        return None
    squared = cp.Minimize(cp.sum_squares(objective.args[0]) / 2)
    return replace(side, problem=cp.Problem(squared, side.problem.constraints))


def drop_implied_sign(side: Side) -> Side | None:
    """The problem without its only sign constraint, if no point that violates it is better than z = 0.

    Such is r ≥ 0 on a radius or margin that is maximised. Textbooks state it or not, and their duals then
    have an inequality or an equality.
    """
    model = side.model
    if model is None or model.blocks is None or model.z.size < 3 or not _is_origin_feasible(model):
        return None
    signs = [
        (constraint, row)
        for constraint in model.constraints
        if isinstance(constraint, LinearConstraint) and not constraint.is_equality
        for row in np.flatnonzero((np.diff(constraint.matrix.indptr) == 1) & (constraint.offset == 0))
    ]
    if len(signs) != 1:
        return None
    ((constraint, row),) = signs
    rows = np.delete(np.arange(len(constraint.offset)), row)
    shorter = replace(constraint, matrix=constraint.matrix[rows], offset=constraint.offset[rows])
    constraints = tuple(
        shorter if c is constraint else c for c in model.constraints if c is not constraint or rows.size
    )
    relaxed = replace(model, constraints=constraints).build_problem(cp.Constant(model.constant))
    origin_value = evaluate(relaxed.objective.expr, np.zeros(model.z.size)).item()
    gain = origin_value - side.interval.upper
    if not 0 < gain < np.inf:
        return None
    violating = cp.Problem(relaxed.objective, [*relaxed.constraints, constraint.matrix[[row]] @ model.z <= 0])
    if not compute_interval(violating, side.tol).lower >= origin_value - side.tol * gain:
        return None
    objective = relaxed.objective if side.sign > 0 else -relaxed.objective
    return replace(side, problem=cp.Problem(objective, relaxed.constraints))


def _is_origin_feasible(model: Model) -> bool:
    return all(
        isinstance(c, LinearConstraint) and (c.offset == 0 if c.is_equality else c.offset >= 0).all()
        for c in model.constraints
    )
