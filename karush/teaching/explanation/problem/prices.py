"""Multipliers as shadow prices, with the one-sided derivatives where they are not unique."""

import math
from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from karush.core.arrays import Array
from karush.display.algebra.constraints import Relation, format_constraint
from karush.display.blocks import Block, Grid, Heading, InlineText
from karush.display.templates import build_math, build_paragraph
from karush.solvers.generic.kkt import kkt, solve_with_bounds
from karush.solvers.generic.perturbation import estimate_scales, shift_relation
from karush.teaching.explanation.problem.conditions import format_entry_name, select_entries
from karush.teaching.explanation.problem.context import ProblemContext, remove_noise

STEPS = (1e-3, 1e-4)  # relative to a constraint's scale
MIN_JUMP = 0.01  # the relative difference from which two multipliers count as distinct
MAX_TESTED_SIZE = 300  # variables and rows; each test costs up to four solves
MAX_TESTED_ENTRIES = 8


def explain_prices(context: ProblemContext, row_count: int | None) -> Iterator[Block]:
    optimum = context.optimum
    if context.has_no_solution or not context.problem.constraints:
        return
    yield Heading("Shadow prices")
    if context.relaxations:
        yield "There are none: $p*(u)$ has an infinite slope at $u = 0$."
        return
    if not optimum.optimal or not context.report.constraints:
        yield "They are undecided, because no optimal multipliers were established."
        return
    yield (
        "Add $u$ to the right-hand side of a constraint as it is written here. The optimal value changes by "
        "about $u$ times the shadow price, which is the optimal multiplier up to its sign."
    )
    source = context.report if context.report.optimal else optimum
    metrics = context.problem.size_metrics
    size = metrics.num_scalar_variables + sum(constraint.size for constraint in context.problem.constraints)
    remaining_tests = MAX_TESTED_ENTRIES * (size <= MAX_TESTED_SIZE)
    rows: list[list[InlineText]] = []
    has_untested = False
    for index, flat_index in select_entries(context, row_count):
        record = source.constraints[index]
        if record.variable is not None or (relation := context.notation.relations[index]) is None:
            continue
        factor = -context.sign * relation.direction
        is_active = bool(np.ravel(optimum.constraints[index].active)[flat_index])
        multiplier = float(np.ravel(record.multiplier)[flat_index]) * is_active
        note: InlineText = "" if is_active else "inactive"
        if is_active and remaining_tests:
            remaining_tests -= 1
            note = _describe_derivatives(context, index, flat_index, relation)
        has_untested |= is_active and not note
        symbol = context.notation.format_multiplier(index, flat_index)
        formula = format_constraint(
            context.notation, record.constraint, context.notation.get_entry(index, flat_index)
        )
        price = build_math(t"{'−' * (factor < 0)}{symbol} = {factor * multiplier}")
        rows.append(
            [format_entry_name(record, flat_index), formula if len(formula) <= 44 else "", price, note]
        )
    if rows:
        yield Grid(["constraint", "formula", "shadow price", "note"], rows, wrapped=3)
    if any(relation is None for relation in context.notation.relations):
        sign = "−" * (context.sign > 0)
        yield f"Adding $U$ inside a cone constraint with the multiplier $Z$ adds about ${sign}⟨Z, U⟩$."
    if has_untested:
        yield "If a multiplier is not unique, its shadow price lies between the one-sided derivatives."


def _describe_derivatives(
    context: ProblemContext, index: int, flat_index: int, relation: Relation
) -> InlineText:
    """Compare the limits of the multiplier from both sides; empty if that is undecided."""
    optimum = context.optimum
    constraint = context.problem.constraints[index]
    scale = float(estimate_scales(relation, optimum.values).flat[flat_index])
    left, right = (_find_limit(context, index, flat_index, relation, side * scale) for side in (-1, 1))
    if math.isnan(left) or math.isnan(right):
        return ""
    floor = 1e-3 * (optimum.objective_scale or 1.0) / scale
    factor = -context.sign * relation.direction
    left, right = remove_noise(factor * np.array([left, right]), floor)
    if math.isinf(left) or math.isinf(right):
        larger = 10 * (abs(np.ravel(optimum.constraints[index].multiplier)[flat_index]) + floor)
        trial = {index: larger * (factor if math.isinf(right) else -factor) * context.sign}
        is_free = (
            constraint.size == 1 and kkt(context.problem, values=optimum.values, multipliers=trial).optimal
        )
        prefix = "not unique: " * is_free
        if math.isinf(left) and math.isinf(right):
            return build_paragraph(t"{prefix}infeasible at $u = ±{STEPS[-1] * scale:2}$")
        step, side, slope = (-1, "right", right) if math.isinf(left) else (1, "left", left)
        return build_paragraph(
            t"{prefix}slope ${slope:3}$ to the {side}; infeasible at $u = {step * STEPS[-1] * scale:2}$"
        )
    if abs(left - right) <= MIN_JUMP * max(abs(left), abs(right)) + floor:
        return "both one-sided derivatives agree"
    if constraint.size == 1 and not all(
        kkt(context.problem, values=optimum.values, multipliers={index: factor * slope}, tol=1e-4).optimal
        for slope in (left, right)
    ):
        return ""
    return build_paragraph(
        t"not unique: the one-sided derivatives are ${left:3}$ (left) and ${right:3}$ (right)"
    )


def _find_limit(
    context: ProblemContext, index: int, flat_index: int, relation: Relation, scale: float
) -> float:
    """The multiplier's limit as u/scale falls to 0; infinite if the problem turns infeasible, else NaN."""
    constraint = context.problem.constraints[index]
    others = [other for position, other in enumerate(context.problem.constraints) if position != index]
    multipliers = []
    for step in STEPS:
        offset: Array = np.zeros(constraint.shape)
        offset.flat[flat_index] = step * scale
        shifted = shift_relation(relation, offset)
        report = solve_with_bounds(cp.Problem(context.problem.objective, [shifted, *others]), tol=1e-8)
        found = (
            np.ravel(report.constraints[0].multiplier)[flat_index] if report.accuracy <= 1e-6 else math.nan
        )
        multipliers.append(math.inf if report.infeasible else float(found))
    far, near = multipliers
    if math.isinf(near):
        return near
    is_converging = abs(near - far) <= 0.1 * max(
        abs(near), (context.optimum.objective_scale or 1.0) / abs(scale)
    )
    return near + (near - far) * STEPS[1] / (STEPS[0] - STEPS[1]) if is_converging else math.nan
