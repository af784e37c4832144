"""The KKT conditions with numbers, Slater's condition, and problems without a solution."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from karush.display.algebra.constraints import format_constraint
from karush.display.algebra.terms import format_array
from karush.display.blocks import Block, Formulas, Grid, Heading, InlineText, PlainText, Verbatim
from karush.display.templates import build_math, build_paragraph
from karush.duality.certificate import Condition
from karush.duality.generic.records import ConstraintRecord
from karush.solvers.generic.iis import find_iis
from karush.teaching.explanation.problem.context import MAX_FORMULAS, ProblemContext, remove_noise
from karush.teaching.explanation.problem.stationarity import explain_stationarity

STATEMENTS = {
    "stationarity": "$0 ∈ ∂L$, or $∇L = 0$ if $L$ is smooth",
    "primal feasibility": "every constraint holds",
    "dual feasibility": "each inequality's multiplier is $≥ 0$",
    "complementary slackness": "multiplier $×$ slack $= 0$",
}


def state_verdict(context: ProblemContext) -> Iterator[Block]:
    report = context.report
    optimum = context.optimum
    yield Heading("Duality and the KKT conditions", 1)
    subject = "The proposed point" if context.is_proposed else "The problem's present point"
    subject = subject if context.has_point else "The point found by solving a copy of the problem"
    if context.has_no_solution:
        state = "infeasible" if optimum.infeasible else "unbounded"
        yield build_paragraph(t"The problem is {state}, so $p* = {optimum.lower}$ and no point is optimal.")
    elif context.relaxations:
        yield (
            "To the accuracy of the checks, no Lagrange multipliers exist for this problem. So the KKT "
            "conditions cannot test a point of it."
        )
    elif report.optimal:
        value = 0.0 if report.lower <= 0 <= report.upper else report.objective
        yield build_paragraph(t"{subject} is certified optimal. The optimal value is $p* = {value:7}$.")
    else:
        verdict = "is NOT optimal" if report.counter_evidence else "is undecided"
        yield (f"{subject} {verdict}: ", PlainText(report.reason))


def explain_conditions(context: ProblemContext, row_count: int | None) -> Iterator[Block]:
    report = context.report
    if context.has_no_solution:
        yield from _explain_infeasibility(context) if context.optimum.infeasible else _explain_ray(context)
        return
    yield Heading("The KKT conditions")
    yield (
        "In a convex problem, a point that satisfies them with some multipliers is optimal. The converse "
        "needs a constraint qualification, such as Slater's condition."
    )
    if not report.constraints and not report.conditions:
        yield from _explain_nonexistence(context) if context.relaxations else ["There is no point to test."]
        return
    yield build_paragraph(t"The objective is ${report.objective:7}$ at this point:")
    yield Formulas(context.format_point(report.values))
    entries = select_entries(context, row_count)
    if entries:
        rows = [_format_entry(context, *entry) for entry in entries]
        yield Grid(["constraint", "formula", "slack", "multiplier", "state"], rows)
        total = sum(np.size(record.slack) for record in report.constraints)
        if total > len(entries):
            yield f"These are {len(entries)} of {total:,} rows, with the largest multipliers first."
    if context.relaxations:
        yield from _explain_nonexistence(context)
        return
    yield from explain_stationarity(context)
    groups: dict[str, list[Condition]] = {}
    for condition in report.conditions:
        groups.setdefault(condition.group, []).append(condition)
    summary: list[list[InlineText]] = []
    for group, conditions in groups.items():
        worst = max(conditions, key=lambda c: (not c.holds(report.tol), c.residual))
        failure = "fails for " if report.counter_evidence else "undecided for "
        verdict = "holds" if worst.holds(report.tol) else (failure, Verbatim(worst.name))
        summary.append([group, STATEMENTS.get(group, ""), build_math(t"{worst.residual:2}"), verdict])
    yield Grid(["condition", "statement", "residual", "verdict"], summary)
    yield build_paragraph(
        t"Checked bounds on the optimal value: ${report.lower:10} ≤ p* ≤ {report.upper:10}$."
    )


def select_entries(context: ProblemContext, count: int | None) -> list[tuple[int, int]]:
    """Indices of records and of their entries: all, or the `count` with the largest multipliers."""
    records = context.report.constraints
    if not records:
        return []
    owners = np.repeat(np.arange(len(records)), [np.size(record.slack) for record in records])
    offsets = np.concatenate([np.arange(np.size(record.slack)) for record in records])
    order = np.arange(len(owners))
    if count is not None and len(order) > count:
        sizes = [
            np.abs(np.ravel(r.multiplier)) if _is_scalar(r) else np.ones(np.size(r.slack)) for r in records
        ]
        order = np.argsort(-np.concatenate(sizes), kind="stable")[:count]
    return [(int(owners[position]), int(offsets[position])) for position in order]


def _is_scalar(record: ConstraintRecord) -> bool:
    """Whether each entry of the slack has one multiplier."""
    return not isinstance(record.multiplier, list) and np.shape(record.multiplier) == np.shape(record.slack)


def format_entry_name(record: ConstraintRecord, flat_index: int) -> Verbatim:
    indices = np.unravel_index(flat_index, np.shape(record.slack)) if np.size(record.slack) > 1 else ()
    return Verbatim(record.name + f"[{', '.join(map(str, indices))}]" * bool(indices))


def _format_entry(context: ProblemContext, index: int, flat_index: int) -> list[InlineText]:
    report = context.report
    record = report.constraints[index]
    slack = float(np.ravel(record.slack)[flat_index])
    is_active = bool(np.ravel(record.active)[flat_index])
    is_equality = record.variable is None and context.notation.kinds[index] == "equality"
    failures = [c for c in report.failures if c.group == "primal feasibility" and c.name == record.name]
    is_violated = any(flat_index in c.rows or not c.rows for c in failures) and (slack < 0 or is_equality)
    state = "violated" if is_violated else "active" if is_active else "inactive"
    is_clean = report.optimal  # complementary slackness was checked, so what remains is the solver's error
    entry = (
        tuple(map(int, np.unravel_index(flat_index, np.shape(record.slack)))) if _is_scalar(record) else ()
    )
    multiplier: InlineText = "none"
    if not context.relaxations:
        if _is_scalar(record):
            value = np.ravel(record.multiplier)[flat_index]
            is_noise = not is_active and (is_clean or abs(value * slack) < 1e-7 * abs(report.objective))
            multiplier = format_array(0.0 if is_noise else value)
        else:
            multiplier = _format_cone_multiplier(record.multiplier)
        if record.variable is None:
            symbol = context.notation.multipliers[index].math
            symbol = context.notation.format_multiplier(index, flat_index) if entry else symbol
            multiplier = build_math(t"{symbol} = {multiplier}")
    shown = format_array(0.0 if is_active and is_clean else slack)
    formula = format_constraint(context.notation, record.constraint, entry)
    return [
        format_entry_name(record, flat_index),
        formula if len(formula) <= 44 else "",
        shown,
        multiplier,
        state,
    ]


def _format_cone_multiplier(multiplier: Any) -> str:
    value = (
        np.concatenate([np.ravel(part) for part in multiplier])
        if isinstance(multiplier, list)
        else multiplier
    )
    return format_array(remove_noise(value, 1e-7 * np.abs(value).max(initial=0.0)), 3)


def _explain_nonexistence(context: ProblemContext) -> Iterator[Block]:
    yield (
        "No multipliers exist, to the accuracy of the checks, so even an optimal point cannot satisfy the "
        "conditions. If every constraint is relaxed by $u$, the sum of the absolute multipliers would bound "
        "the slope of the optimal value $p*(u)$. But the checked slopes keep growing as $u$ falls to 0:"
    )
    rows = [
        [
            format_array(r.amount),
            format_array(context.sign * r.report.upper, 7),
            format_array(r.multiplier_bound, 3),
        ]
        for r in context.relaxations
    ]
    yield Grid(["$u$", "$p*(u)$", "the sum would be at least"], rows)


def explain_slater(context: ProblemContext) -> Iterator[Block]:
    yield Heading("Slater's condition")
    if not context.optimum.variable_names:
        yield "It is undecided, because the problem could not be checked."
        return
    if context.optimum.infeasible:
        yield "It fails, because no point is feasible."
        return
    slater = context.slater
    consequence = (
        "If $p*$ is finite, strong duality holds and the optimal points are exactly those that satisfy the "
        "KKT conditions."
    )
    if not slater.is_required:
        kind = (
            "affine"
            if all(r and r.function.is_affine() for r in context.notation.relations)
            else "piecewise affine"
        )
        subject = (
            f"The constraints are {kind}, and"
            if context.optimum.constraints or context.problem.constraints
            else "Problems without constraints"
        )
        yield f"{subject} need no strictly feasible point. {consequence}"
    elif slater.holds and slater.point:
        yield build_paragraph(
            t"It holds. This point was checked to be strictly feasible: it has a slack of at least "
            t"${0.99 * slater.lower:3}$ in each nonlinear constraint and in the domain of each function."
        )
        yield Formulas(context.format_point(slater.point))
        yield consequence
    elif slater.fails:
        limit = (
            t"no point has a slack above ${1.1 * slater.upper:2}$ in all nonlinear constraints and domains"
        )
        reason = (
            t", to the accuracy of the check: {limit}"
            if slater.upper > 0
            else t": no point is strictly feasible"
        )
        yield build_paragraph(t"It fails{reason}. So it does not guarantee that multipliers exist.")
    else:
        yield "It is undecided: neither a strictly feasible point nor a proof that there is none was found."


def _explain_infeasibility(context: ProblemContext) -> Iterator[Block]:
    yield Heading("The infeasibility certificate")
    subsystem = find_iis(context.problem)
    if subsystem.verdict != "infeasible":
        yield "A checked infeasibility certificate shows that no point satisfies all constraints."
        return
    yield (
        "In this infeasibility certificate, the products of multiplier and $c(x)$ add up to at least 1 at "
        "every point. At a feasible point they would add up to at most 0."
    )
    rows: list[list[InlineText]] = []
    for constraint, indices in subsystem.rows.items():
        multiplier = subsystem.multipliers[constraint]
        is_scalar = not isinstance(constraint, cp.constraints.cones.Cone)
        for index in list(indices)[: MAX_FORMULAS if is_scalar else 1]:
            entry = tuple(map(int, np.unravel_index(index, constraint.shape))) if is_scalar else ()
            value = (
                format_array(np.ravel(multiplier)[index])
                if is_scalar
                else _format_cone_multiplier(multiplier)
            )
            rows.append(
                [
                    Verbatim(subsystem.names[constraint]),
                    format_constraint(context.notation, constraint, entry),
                    value,
                ]
            )
    if rows:
        yield Grid(["constraint", "formula", "multiplier"], rows[: 2 * MAX_FORMULAS])
    if sum(map(len, subsystem.rows.values())) > min(len(rows), 2 * MAX_FORMULAS):
        yield (Verbatim("ks.find_iis(problem)"), " lists the remaining rows.")


def _explain_ray(context: ProblemContext) -> Iterator[Block]:
    yield Heading("The unbounded ray")
    yield "This point is feasible:"
    yield Formulas(context.format_point(context.optimum.solution or {}))
    yield "It stays feasible along this direction, and the objective improves without bound:"
    yield Formulas(context.format_point(context.optimum.ray or {}))
    yield "By weak duality, the dual problem is then infeasible."
