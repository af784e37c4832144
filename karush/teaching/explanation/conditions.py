"""The KKT conditions with this answer's numbers. Every verdict is taken from the certificate."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby

import numpy as np
from scipy.special import expit

from karush.core.arrays import Array
from karush.display.blocks import Block, Grid, Heading
from karush.display.notation import format_count, format_factor, format_number, format_vector
from karush.duality.certificate import Condition
from karush.teaching.explanation.context import ExplanationContext, flush_to_zero, format_points

# A certificate names these conditions without their weights.
WEIGHTED_CONDITIONS = {
    "α + μ = lam": "α + μ = lam·w",
    "α + μ = 1/n": "α + μ = w/n",
    "α + μ = 1/(nu·n)": "α + μ = w/(nu·n)",
    "α = 2·lam·ξ": "α = 2·lam·w·ξ",
    "Σξ ≤ budget": "Σ wᵢξᵢ ≤ budget",
    "γ·(budget − Σξ) = 0": "γ·(budget − Σ wᵢξᵢ) = 0",
    "yᵀs = 0": "Σ wᵢsᵢyᵢ = 0",
    "Σ(Y − P) = 0": "Σ wᵢ(Yᵢ − Pᵢ) = 0",
    "β = Σsyx / (2·ridge)": "β = Σ wᵢsᵢyᵢxᵢ / (2·ridge)",
    "β = Xᵀ(Y − P) / (2·ridge)": "βₖ = Σ wᵢ(Yᵢₖ − Pᵢₖ)xᵢ / (2·ridge)",
    "Xᵀ(y∘s) = 0, with a minimiser nearby": "Σ wᵢsᵢyᵢxᵢ = 0, with a minimiser nearby",
}
STARRED_VARIABLES = "Where $r < 0$ or $c < 0$, read $α$, $μ$ and $ξ$ as $α*$, $μ*$ and $ξ*$."
BETA_SUMS = ("β = Σαyx", "β = Σαx", "β = Σ(α − α*)x", "β = Σsyx / (2·ridge)")


def explain_conditions(context: ExplanationContext) -> Iterator[Block]:
    certificate = context.solution.certificate
    yield Heading("The KKT conditions")
    yield (
        "The problem is convex, so these conditions are sufficient for optimality. They are also necessary, "
        "because it can be stated with affine constraints only, which is a constraint qualification. "
        "A residual is the worst violation, free of the data's units. A condition on every data point is "
        "shown at one of them."
    )
    if context.is_divided:
        yield "The numbers are those before the division by $ρ$, with $α$ for $a$ and $μ$ for $r$."
    if context.data.task == "regression":
        yield f"{STARRED_VARIABLES} The lower of two signs then applies."
    rows = []
    for group, conditions in groupby(certificate.conditions, lambda condition: condition.group):
        for k, c in enumerate(conditions):
            residual = "by construction" if c.by_construction else f"${format_number(c.residual, 2)}$"
            holds = "yes" if c.holds(certificate.tol) else "NO"
            rows.append(
                [
                    "" if k else group.split()[-1 if "slack" in group else 0],
                    f"${format_condition(context, c)}$",
                ]
            )
            rows[-1] += [_format_values(context, c), residual, holds]
    yield Grid(["group", "condition", "with these numbers", "residual", "holds"], rows, wrapped=2)
    for c in certificate.failures:
        where = f", worst at {format_points(c.rows)}" if c.rows else ""
        yield f"{c.group.capitalize()} fails: ${format_condition(context, c)}$ does not hold{where}."
    if certificate.failures and context.is_svm:
        yield (
            "The residuals are those of the solver's own values. The numbers shown have any negative $α$ "
            "raised to 0, and the least $ξ$ that the margins allow."
        )
    yield from certificate.notes


def format_condition(context: ExplanationContext, condition: Condition) -> str:
    """The condition as it holds for these weights, this kernel and this penalty."""
    name = WEIGHTED_CONDITIONS.get(condition.name, condition.name) if context.is_weighted else condition.name
    if context.is_l1 and "ridge" in context.parameters:
        name = name.replace("= lam·w", "= w").replace("= lam", "= 1")
    elif context.is_l1:
        name = name.replace("ridge·", "").replace("ridge", "1")
    name = name if context.is_weighted else name.replace("·w", "")
    return name if context.is_linear else re.sub(r"(?<=[αyᵀ)ᵢ])(xᵢ?)", r"φ(\1)", name)


def _format_values(context: ExplanationContext, condition: Condition) -> str:
    """The two sides of a condition on the whole answer, or its terms at one row."""
    solution = context.solution
    budget = context.parameters.get("budget", np.nan)
    scale = context.rho_scale
    total_slack = solution.budget or 0.0
    match condition.name:
        case "yᵀα = 0" | "yᵀs = 0" | "Σ(α − α*) = 0":
            c = scale * context.c if context.is_svm else context.w * context.s * context.y
            positive, negative = (format_number(np.maximum(sign * c, 0).sum(), 7) for sign in (1, -1))
            return f"${positive} − {negative}$"
        case "Σα = 1" | "Σα = nu":
            total = context.parameters["nu"] if context.is_classifier else 1
            return f"${format_number(scale * context.alpha.sum(), 7)}$ against ${format_number(total, 7)}$"
        case "β₀ = 0":
            return f"${format_number(context.beta0)}$"
        case name if name in (*BETA_SUMS, "β = 0") and context.is_linear:
            total = flush_to_zero(context.column_sums, (abs(context.data.X).T @ context.alpha) * 1e-2)
            return f"${format_vector(scale * context.beta, 2)}$ against ${format_vector(scale * total, 2)}$"
        case name if name in (*BETA_SUMS, "β = Xᵀ(Y − P) / (2·ridge)"):
            return f"a sum over {format_count(len(solution.support), 'data point')}"
        case "Σξ ≤ budget":
            return f"${format_number(total_slack, 7)}$ against ${format_number(budget, 7)}$"
        case "γ·(budget − Σξ) = 0":
            gamma = np.float64(solution.lam) / solution.objective
            return f"${format_number(gamma)}·({format_number(budget, 7)} − {format_number(total_slack, 7)})$"
        case "‖Xᵀ(y∘α)‖∞ ≤ ridge" | "Xᵀ(y∘s) = 0, with a minimiser nearby":
            largest = np.abs(context.column_sums).max()
            return f"the largest entry has the size ${format_number(largest)}$"
        case "Xᵀ(y∘α) = ridge·sign β where β ≠ 0":
            return "by feature, below"
        case "Σ(Y − P) = 0":
            P = solution.model.compute_probabilities(solution.model.function(context.data.active_X))
            w = context.data.weights
            return f"${format_vector(w @ context.data.y, 3)} − {format_vector(w @ P, 3)}$"
    if not condition.holds(solution.certificate.tol) and _is_repaired(context, condition):
        return "see below"
    if (formatter := _get_row_formatters(context).get(condition.name)) is None:
        return ""
    priority, format_row = formatter
    failing = condition.rows and not condition.holds(solution.certificate.tol)
    i = condition.rows[0] if failing else context.rows[np.argmax(priority[context.rows])]
    return f"$i = {i}$: ${format_row(i)}$"


def _is_repaired(context: ExplanationContext, condition: Condition) -> bool:
    """Whether the violating values are not those reported: a negative α, or the solver's own ξ."""
    own_xi = any(c.name == "ξ ≥ 0" and not c.by_construction for c in context.solution.certificate.conditions)
    return condition.name == "α ≥ 0" or (own_xi and "ξ" in condition.name)


def _get_row_formatters(context: ExplanationContext) -> dict[str, tuple[Array, Callable[[int], str]]]:
    """By condition, each row's priority as an example, and a function that formats the terms there."""
    if not context.is_svm:
        m = context.m
        s = context.s
        return {
            "s = σ(−m)": (
                s,
                lambda i: (
                    f"s = {format_number(s[i])}, σ({format_number(-m[i])}) = {format_number(expit(-m[i]))}"
                ),
            ),
            "0 ≤ s ≤ 1": (s, lambda i: f"s = {format_number(s[i])}"),
            "m = y·f(x)": (s, lambda i: f"m = {format_number(m[i])}"),
            "P = softmax(f)": (
                s,
                lambda i: f"softmax(f) = {format_vector(_compute_probabilities(context, i), 3)}",
            ),
        }
    scale = context.rho_scale
    alpha = scale * context.alpha
    mu = scale * context.mu
    xi = scale * context.xi
    # Each constraint is left + ξ ≥ right.
    constant = np.ones(len(xi))
    if context.is_classifier:
        left, right = scale * context.m, scale * constant
    elif context.data.task == "regression":
        left, right = context.epsilon * constant, np.abs(context.m)
    else:
        left, right = context.g, context.intercept * constant

    def format_slack(i: int, sign: str) -> str:
        return "" if context.is_hard else f" {sign} {format_number(xi[i])}"

    def format_constraint(i: int) -> str:
        if context.data.task == "regression":
            return f"{format_number(right[i])} ≤ {format_number(left[i])}{format_slack(i, '+')}"
        return f"{format_number(left[i])} ≥ {format_number(right[i])}{format_slack(i, '−')}"

    def format_slackness(i: int) -> str:
        difference = f"{format_number(left[i])} − {format_factor(right[i])}"
        return f"{format_number(alpha[i])}·({difference}{format_slack(i, '+')})"

    def format_squared_slack(i: int) -> str:
        factors = [2, context.solution.lam or 0.0, *[context.w[i]] * context.is_weighted, xi[i]]
        return f"{format_number(alpha[i])}$ against ${'·'.join(map(format_number, factors))}"

    formatters: dict[str, tuple[Array, Callable[[int], str]]] = {
        "α ≥ 0": (-alpha, lambda i: f"α = {format_number(alpha[i])}"),
        "μ ≥ 0": (-mu, lambda i: f"μ = {format_number(mu[i])}"),
        "ξ ≥ 0": (-xi, lambda i: f"ξ = {format_number(xi[i])}"),
        "μ·ξ = 0": (xi, lambda i: f"{format_number(mu[i])}·{format_number(xi[i])}"),
    }
    for name in (condition.name for condition in context.solution.certificate.conditions):
        if name.startswith("α + μ = "):
            formatters[name] = (
                np.minimum(alpha, mu),
                lambda i: f"{format_number(alpha[i])} + {format_factor(mu[i])}",
            )
        elif name.startswith("α = 2·lam"):
            formatters[name] = alpha, format_squared_slack
        elif name.startswith("α·("):
            formatters[name] = alpha, format_slackness
        elif name.startswith(("m ≥", "βᵀx ≥", "±(y − f) ≤")):
            formatters[name] = right - left, format_constraint
    return formatters


def _compute_probabilities(context: ExplanationContext, i: int) -> Array:
    model = context.solution.model
    return model.compute_probabilities(model.function(context.data.X[[i]]))[0]
