"""How β and β₀ follow from the multipliers, and from which rows."""

from collections.abc import Iterator

import numpy as np

from karush.display.blocks import Block, Formulas, Grid, Heading, InlineText, Verbatim
from karush.display.notation import (
    format_combination,
    format_number,
    format_vector,
)
from karush.teaching.explanation.context import MAX_LISTED_CLASSES, ExplanationContext, format_points
from karush.teaching.explanation.intercept import explain_intercept

MAX_LISTED_COLUMNS = 8


def explain_recovery(context: ExplanationContext) -> Iterator[Block]:
    name = context.terms.intercept
    has_intercept = context.problem.has_intercept
    yield Heading(f"Recovering $β$ and ${name}$" if has_intercept else "Recovering $β$")
    if context.is_softmax:
        yield from _explain_softmax(context)
        return
    if context.has_reliable_roles:
        yield from _explain_beta(context)
    else:
        reason = "is too rough to show which multipliers are 0" if context.is_optimal else "is not optimal"
        yield f"This answer {reason}, so its variables are given as they were found, and are not derived."
    if (
        context.beta.size
        and not context.is_constant
        and (context.is_linear or not context.has_reliable_roles)
    ):
        yield from _list_coefficients(context)
    if not has_intercept:
        yield "There is no intercept to recover: $β₀ = 0$."
    elif not context.has_reliable_roles:
        yield Formulas([f"{name} = {format_number(context.intercept)}"])
    elif context.is_svm:
        yield from explain_intercept(context)
    else:
        yield context.adapt_formula(
            "No data point lies on a margin that would give $β₀$. It is the one value at which the "
            "classes balance, "
            f"$Σ wᵢyᵢσ(−mᵢ) = 0$, and so depends on every data point: $β₀ = {format_number(context.beta0)}$."
        )


def _explain_beta(context: ExplanationContext) -> Iterator[Block]:
    support = context.solution.support
    if context.is_constant:
        yield f"Here $β = 0$, so $f$ is constant: {_explain_zero_beta(context)}"
    elif context.is_l1:
        yield (
            "Under the L1 penalty the representer theorem does not apply. The multipliers fix the zeros and "
            "signs of $β$: $βⱼ$ can differ from 0 only where $Σ αᵢyᵢxᵢⱼ$ reaches "
            f"$±{'ridge' if 'ridge' in context.parameters else 1}$."
        )
    elif not (context.is_svm or context.solution.lam):
        yield (
            "Without a penalty the multipliers give no sum for $β$. It solves "
            "$β₀ + βᵀxᵢ = yᵢ·log((1 − sᵢ)/sᵢ)$."
        )
    else:
        nonzero = "αᵢ > 0" if context.data.targets is None else "cᵢ ≠ 0"
        yield "As the representer theorem states, $β$ is a linear combination of the data points. " + (
            f"Only the support vectors, which have ${nonzero}$, enter it: {format_points(support)}."
            if context.is_svm
            else "The logistic loss leaves no $αᵢ$ at 0, so all of them enter it."
        )
        coefficient = context.terms.coefficient
        terms = [(context.c[i], context.format_feature(i)) for i in support[:6]]
        lines = [
            f"β = {context.adapt_formula(f'Σ {coefficient}xᵢ')} = "
            f"{format_combination(terms, 5 if context.is_linear else 4)}"
        ]
        if context.is_expanded:
            terms = [(context.c[i], format_vector(context.get_row(i))) for i in support]
            lines += [f"= {format_combination(terms, 4)}"] * (len(terms) <= 4) + [
                f"= {format_vector(context.beta)}"
            ]
        elif context.beta.size and not context.is_linear:
            lines.append(f"= {format_vector(context.beta)}")
        yield Formulas(lines)
        if context.problem.has_kernel_space and not context.is_linear:
            intercept = "−ρ + " if context.terms.intercept == "ρ" else "β₀ + " * context.problem.has_intercept
            yield f"To predict, the kernel is enough: $f(x) = {intercept}Σ {coefficient}K(xᵢ, x)$."


def _explain_zero_beta(context: ExplanationContext) -> str:
    if context.is_l1:
        return "no entry of $Σ αᵢyᵢxᵢ$ exceeds the coefficient of the L1 penalty in magnitude."
    if context.solution.lam == 0:
        return "a constant is already within the budget, so every Lagrange multiplier is 0."
    if not context.support_mask.any():
        return "a constant needs no slack, so every $αᵢ$ is 0."
    return context.adapt_formula(f"the terms of $Σ {context.terms.coefficient}xᵢ$ cancel.")


def _list_coefficients(context: ExplanationContext) -> Iterator[Block]:
    """β by column, unless it has just been written out."""
    if not context.is_linear:
        yield Formulas([f"β = {format_vector(context.beta)}"])
        return
    if (
        context.is_expanded
        and context.has_reliable_roles
        and not context.is_l1
        and (context.is_svm or context.solution.lam)
        and not context.data.columns
    ):
        return
    indices = np.sort(np.argsort(-np.abs(context.beta), kind="stable")[:MAX_LISTED_COLUMNS])
    if len(indices) < len(context.beta):
        yield f"The {len(indices)} largest of the {len(context.beta):,} entries of $β$ are:"
    columns = {"$βⱼ$": context.beta}
    if context.is_l1:
        columns["$Σ αᵢyᵢxᵢⱼ$"] = context.column_sums
    names = context.data.columns
    rows: list[list[InlineText]] = [
        [
            Verbatim(names[j]) if names else f"$j = {j + 1}$",
            *(f"${format_number(c[j])}$" for c in columns.values()),
        ]
        for j in indices
    ]
    yield Grid(["feature", *columns], rows)


def _explain_softmax(context: ExplanationContext) -> Iterator[Block]:
    if context.is_optimal:
        yield context.adapt_formula(
            "Every data point enters $βₖ = Σᵢ wᵢ(Yᵢₖ − Pᵢₖ)xᵢ/(2·ridge)$, as the representer theorem states."
        )
        if context.problem.has_intercept:
            yield (
                "The intercepts make each class's probabilities add up to its share of the data points; "
                "adding "
                "one number to all of them changes nothing."
            )
    else:
        yield "This answer is not optimal, so $β$ and $β₀$ are given as they were found, and are not derived."
    explicit = context.beta.size > 0
    rows: list[list[InlineText]] = [
        [
            Verbatim(label),
            f"${format_number(np.ravel(context.beta0)[k])}$",
            *([f"${format_vector(context.beta[:, k])}$"] if explicit else []),
        ]
        for k, label in enumerate(context.data.classes[:MAX_LISTED_CLASSES])
    ]
    yield Grid(["class", "$β₀ₖ$", *["$βₖ$"] * explicit], rows)
