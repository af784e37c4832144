"""The terms of ∇L with their numbers, for a small problem that is smooth at its point."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from karush.core.arrays import Array
from karush.display.algebra.constraints import read_relation
from karush.display.algebra.terms import MAX_LISTED, format_array
from karush.display.blocks import Block, Grid, InlineText, Verbatim
from karush.display.templates import build_paragraph
from karush.duality.generic.substitution import Values, evaluate_batch
from karush.teaching.explanation.problem.context import MAX_FORMULAS, ProblemContext, remove_noise

DIFFERENCE_STEP = 1e-5  # relative to the largest entry of a variable
ACCURACY = 1e-3  # relative to the largest term


def explain_stationarity(context: ProblemContext) -> Iterator[Block]:
    report = context.report
    variables = context.problem.variables()
    is_small = sum(v.size for v in variables) <= MAX_LISTED and 0 < len(report.constraints) <= MAX_FORMULAS
    if not is_small or any(variable.ndim > 1 for variable in variables):
        return
    names: list[InlineText] = ["the objective"]
    functions = [context.problem.objective.expr]
    for record in report.constraints:
        if (relation := read_relation(record.constraint)) is None:
            return
        names.append(Verbatim(record.name))
        functions.append(context.sign * cp.sum(cp.multiply(record.multiplier, relation.function)))
    left, right = np.stack(
        [_compute_gradient(function, variables, report.values) for function in functions], 1
    )
    gradients = (left + right) / 2
    largest = np.abs(gradients).max()
    if not np.abs(right - left).max() <= ACCURACY * largest:  # a kink, or the boundary of a domain
        return
    total = gradients.sum(axis=0)
    is_balanced = np.abs(total).max() <= ACCURACY * largest
    if is_balanced != all(c.group != "stationarity" for c in report.failures):
        return  # the differences are too inaccurate to illustrate the checked verdict
    shown = [*remove_noise(gradients, 1e-7 * largest), total * (not is_balanced)]
    yield build_paragraph(t"The gradient of each term of $L$ in ${context.format_variables()}$, to 3 digits:")
    rows = [[name, format_array(row, 3)] for name, row in zip([*names, "sum, $∇L$"], shown, strict=True)]
    yield Grid(["term", "gradient"], rows)


def _compute_gradient(function: cp.Expression, variables: list[cp.Variable], values: Values) -> Array:
    """The backward and the forward difference quotients."""
    point = np.concatenate([np.ravel(values[variable]) for variable in variables])
    sizes = [variable.size for variable in variables]
    largest = np.repeat([np.abs(values[variable]).max() for variable in variables], sizes)
    steps = DIFFERENCE_STEP * np.where(largest > 1e-6, largest, 1.0)
    points = np.vstack([point, point - np.diag(steps), point + np.diag(steps)])
    parts = np.split(points, np.cumsum(sizes)[:-1], axis=1)
    results = evaluate_batch(function, {v.id: part for v, part in zip(variables, parts, strict=True)}).ravel()
    return (results[1:] - results[0]).reshape(2, -1) / [-steps, steps]
