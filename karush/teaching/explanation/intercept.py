"""How an SVM's intercept, and its ρ, follow from complementary slackness."""

from collections.abc import Iterator

import numpy as np

from karush.display.blocks import Block, Formulas
from karush.display.notation import format_factor, format_indexed, format_number
from karush.teaching.explanation.context import ExplanationContext, flush_to_zero, format_points

MAX_EQUATIONS = 3


def explain_intercept(context: ExplanationContext) -> Iterator[Block]:
    solution = context.solution
    if context.is_divided:
        yield from _explain_margin_width(context)
    if solution.lam == 0:
        beta0 = format_number(context.beta0)
        yield (
            f"Any constant with ${_format_interval(context)}$ is within the budget. This answer has "
            f"${beta0}$."
        )
    elif solution.mu is None:
        yield context.adapt_formula(
            "A support vector has $αᵢ > 0$, which forces $mᵢ = 1 − ξᵢ$, and its multiplier gives "
            "$ξᵢ = αᵢ/(2·lam·wᵢ)$. So each of them gives $β₀$:"
        )
        yield Formulas([_format_squared_hinge_equation(context, i) for i in solution.support[:MAX_EQUATIONS]])
    elif context.free_mask.any() and not _is_interval(context):
        free = np.flatnonzero(context.free_mask)
        reason = (
            "A support vector has $αᵢ > 0$, which forces $mᵢ = 1$."
            if context.is_hard
            else "A free support vector has $αᵢ > 0$, which makes its constraint an equality, and $μᵢ > 0$, "
            "which forces $ξᵢ = 0$."
        )
        yield (
            f"{reason} So it gives ${context.terms.intercept}$, and here that is true of "
            f"{format_points(free)}:"
        )
        yield Formulas([_format_bound(context, i, np.sign(context.c[i]), "=") for i in free[:MAX_EQUATIONS]])
    else:
        yield from _explain_interval(context)


def _explain_margin_width(context: ExplanationContext) -> Iterator[Block]:
    """The ρ of the ν-SVM, on the scale of its own problem."""
    rho = context.rho_scale
    low, high = context.solution.rho_interval or (rho, rho)
    positive, negative = (np.flatnonzero(context.free_mask & (context.y == y)) for y in (1, -1))
    if len(positive) and len(negative):
        i = positive[0]
        j = negative[0]
        yield "Before the division by $ρ$, a free support vector has $mᵢ = ρ$. One of each class gives $ρ$:"
        symbols = f"βᵀ{context.format_feature(i)} − βᵀ{context.format_feature(j)}"
        values = f"{format_number(rho * context.g[i])} − {format_factor(rho * context.g[j])}"
        yield Formulas([f"ρ = ({symbols})/2 = ({values})/2 = {format_number(rho)}"])
    elif high - low > 1e-9 * rho:
        interval = f"{format_number(low, 7)} ≤ ρ ≤ {format_number(high, 7)}"
        yield (
            f"A class has no free support vector, and every value with ${interval}$ is optimal. "
            f"This answer has $ρ = {format_number(rho, 7)}$."
        )
    else:
        yield f"A class has no free support vector, but the bounds on $ρ$ meet at $ρ = {format_number(rho)}$."
    yield "The rest is on the reported scale, after the division by $ρ$."


def _explain_interval(context: ExplanationContext) -> Iterator[Block]:
    name = context.terms.intercept
    yield (
        f"No support vector is free: every multiplier is at 0 or at its upper bound, so no equation gives "
        f"${name}$. At 0 the constraint must hold without slack, and at the upper bound it must be an "
        f"equality with $ξᵢ ≥ 0$. Each is an inequality for ${name}$, and the tightest are:"
    )
    # A constraint is sign·(f − threshold) + ξ ≥ 0. In regression each data point has one of each sign.
    is_regression = context.data.task == "regression"
    rows = np.tile(context.rows, 1 + is_regression)
    signs = np.repeat([1, -1], len(context.rows)) if is_regression else context.y[rows]
    is_lower_bound = (signs > 0) != (context.support_mask[rows] & (signs * context.c[rows] > 0))
    bounds = context.targets[rows] - signs * context.epsilon - context.g[rows]
    lines = []
    for direction, indices in (1, np.flatnonzero(is_lower_bound)), (-1, np.flatnonzero(~is_lower_bound)):
        if len(indices):
            k = indices[np.argmax(direction * bounds[indices])]
            relation = "≥" if (direction > 0) == (name == "β₀") else "≤"  # ρ is −β₀
            lines.append(_format_bound(context, rows[k], signs[k], relation))
    yield Formulas(lines)
    value = context.intercept
    if _is_interval(context):
        yield (
            f"So every value with ${_format_interval(context)}$ is optimal. This answer has "
            f"${format_number(value, 7)}$."
        )
    else:
        yield f"The two bounds meet, so ${name} = {format_number(value)}$."


def _is_interval(context: ExplanationContext) -> bool:
    return context.solution.get_classifier_fields()["beta0_interval"] is not None


def _format_interval(context: ExplanationContext) -> str:
    solution = context.solution
    name = context.terms.intercept
    interval = solution.beta0_interval if name == "β₀" else solution.rho_interval
    low, high = flush_to_zero(np.array(interval), context.f_unit)
    return f"{format_number(low, 7)} ≤ {name} ≤ {format_number(high, 7)}"


def _format_bound(context: ExplanationContext, i: int, sign: float, relation: str) -> str:
    """The intercept at which the constraint of this `sign` at data point `i` is active without slack."""
    product = f"βᵀ{context.format_feature(i)}"
    g = context.g[i]
    if context.terms.intercept == "ρ":
        return f"ρ {relation} {product} = {format_number(g)}"
    symbols = format_indexed("y", i)
    values = format_number(context.targets[i])
    if context.data.task == "regression":
        symbols += f" {'−' if sign > 0 else '+'} ε"
        values += f" {'−' if sign > 0 else '+'} {format_number(context.epsilon)}"
    result = float(flush_to_zero(context.targets[i] - sign * context.epsilon - g, context.f_unit))
    return f"β₀ {relation} {symbols} − {product} = {values} − {format_factor(g)} = {format_number(result)}"


def _format_squared_hinge_equation(context: ExplanationContext, i: int) -> str:
    y = context.y[i]
    xi = context.xi[i]
    symbols = f"{format_indexed('y', i)}(1 − {format_indexed('ξ', i)}) − βᵀ{context.format_feature(i)}"
    values = f"{format_factor(y)}·(1 − {format_number(xi)}) − {format_factor(context.g[i])}"
    result = float(flush_to_zero(y * (1 - xi) - context.g[i], 1))
    return f"β₀ = {symbols} = {values} = {format_number(result)}"
