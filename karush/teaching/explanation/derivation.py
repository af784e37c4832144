"""The problem, its Lagrangian and its dual."""

from collections.abc import Iterator

import numpy as np

from karush.core.arrays import to_dense
from karush.display.blocks import Block, Formulas, Grid, Heading, InlineText, Verbatim
from karush.display.notation import (
    format_combination,
    format_count,
    format_indexed,
    format_number,
    format_sign,
    format_vector,
)
from karush.formulations import Derivation
from karush.kernels import definitions as kernels
from karush.teaching.explanation.context import MAX_LISTED_CLASSES, ExplanationContext, flush_to_zero


def explain_problem(context: ExplanationContext) -> Iterator[Block]:
    yield Heading("The problem")
    yield _describe_data(context)
    if not context.is_linear:
        yield _describe_kernel(context)
    if context.is_softmax:
        yield context.adapt_formula(
            "Data point $i$ has the score $fᵢₖ = β₀ₖ + βₖᵀxᵢ$ for class $k$; $Yᵢₖ$ is 1 for its own class "
            "and 0 "
            "otherwise. Its margin $mᵢ$ is the lead of its own score over the best of the others."
        )
    else:
        definition = context.terms.definition
        yield context.adapt_formula(
            definition if context.problem.has_intercept else definition.replace("β₀ + ", "")
        )
    yield from _describe_source(context)
    if derivation := context.derivation:
        values = ", ".join(
            f"${name} = {format_number(value, 7)}$" for name, value in context.parameters.items()
        )
        yield derivation.description + (values and f" Here {values}.")
        yield _adapt_formulas(context, derivation.problem)
    if context.is_expanded:
        symbol = context.terms.margin_symbol
        yield f"With these data points, ${symbol}ᵢ$ is:"
        labels = ["$yᵢ$"] * bool(context.is_classifier or context.data.targets is not None)
        yield Grid(
            ["$i$", "$xᵢ$", *labels, f"${symbol}ᵢ$"], [_expand_margin(context, i) for i in context.rows]
        )


def explain_lagrangian(context: ExplanationContext) -> Iterator[Block]:
    yield Heading("The Lagrangian")
    yield from _describe_source(context)
    if not (derivation := context.derivation):
        return
    yield context.adapt_formula(derivation.multipliers)
    yield Formulas([f"L = {context.adapt_formula(derivation.lagrangian)}"])
    yield "At the optimum $L$ is stationary in each of the problem's own variables:"
    yield _adapt_formulas(context, derivation.stationarity)


def explain_dual(context: ExplanationContext) -> Iterator[Block]:
    yield Heading("The dual")
    yield from _describe_source(context)
    if not (derivation := context.derivation):
        yield _describe_bounds(context)
        return
    yield "Substituting these equations into $L$ gives the Lagrange dual:"
    yield _adapt_formulas(context, derivation.dual)
    if context.is_small and any("xᵢᵀxⱼ" in line for line in (*derivation.problem, *derivation.dual)):
        yield context.adapt_formula(
            f"For these data points, the coefficients ${context.terms.gram_entry}$ are:"
        )
        L = to_dense(context.space.factorize(centred=False).L) * context.y[context.rows, None]
        Q = flush_to_zero(L @ L.T, np.abs(L).max() ** 2)
        rows = [
            [str(i), *(f"${format_number(q)}$" for q in row)] for i, row in zip(context.rows, Q, strict=True)
        ]
        yield Grid(["$i$", *map(str, context.rows)], rows)
    if derivation.scaling:
        yield context.adapt_formula(derivation.scaling) + _format_scaling_values(context, derivation)
    yield _describe_bounds(context)


def _adapt_formulas(context: ExplanationContext, lines: list[str]) -> Formulas:
    return Formulas([context.adapt_formula(line) for line in lines])


def _describe_source(context: ExplanationContext) -> Iterator[InlineText]:
    """Say so if the derivation is not the formulation's own."""
    name = Verbatim(type(context.problem).__name__)
    if context.derivation is None:
        yield (name, " supplies no derivation.")
    elif context.derived_problem is not context.problem:
        yield (
            name,
            " supplies no derivation. This is that of ",
            Verbatim(context.derived_problem),
            ", whose conditions the answer was checked against.",
        )


def _describe_data(context: ExplanationContext) -> InlineText:
    data = context.data
    counts = np.bincount(data.codes[context.rows], minlength=len(data.classes))
    parts: list[str | Verbatim] = [
        f"The data set has {format_count(len(context.w), 'data point')}, counted from 0, and "
    ]
    parts.append(f"{format_count(data.X.shape[1], 'feature')}.")
    for k, label in enumerate(data.classes[:MAX_LISTED_CLASSES]):
        sign = "" if context.is_softmax else f" and $y = {format_sign(k)}$"
        parts += [" The class ", Verbatim(label), f" has {format_count(counts[k], 'data point')}{sign}."]
    if len(data.classes) > MAX_LISTED_CLASSES:
        parts.append(f" There are {len(data.classes):,} classes in all.")
    if context.is_weighted:
        low, high = map(format_number, (data.weights.min(), data.weights.max()))
        effect = ", but a hard margin has no slack for them to weigh" if context.is_hard else ""
        parts.append(f" The weights $wᵢ$ run from ${low}$ to ${high}${effect}.")
    if excluded_count := len(context.w) - len(context.rows):
        parts.append(f" Left out for a weight of 0: {format_count(excluded_count, 'data point')}.")
    return tuple(parts)


def _describe_kernel(context: ExplanationContext) -> str:
    match context.problem.kernel.fit_to_data(context.data):
        case kernels.Linear():
            kernel = "$K(x, z) = xᵀz$"
        case kernels.Polynomial(degree, coef0, gamma):
            base = format_combination([(coef0, ""), (gamma, "xᵀz")])
            kernel = f"$K(x, z) = ({base})²$" if degree == 2 else f"$K(x, z) = ({base})^({degree})$"
        case kernels.RBF(gamma=float() | int() as gamma):
            kernel = f"$K(x, z) = exp(−{format_number(gamma)}·‖x − z‖²)$"
        case kernels.Sigmoid(kappa, theta):
            kernel = f"$K(x, z) = tanh({format_combination([(kappa, 'xᵀz'), (theta, '')])})$"
        case kernels.Clipped():
            kernel = "the given $K$, with the negative eigenvalues of its Gram matrix set to 0"
        case _:
            kernel = "the given $K$"
    if not context.problem.has_kernel_space:
        return (
            f"The similarity is {kernel}. A data point's features $φ(x)$ are its similarities $K(x, ℓⱼ)$ "
            "to the "
            "landmarks, and the SVM is linear in them. It is another model than the SVM with the kernel $K$."
        )
    return f"The kernel is {kernel}. It is the inner product $φ(x)ᵀφ(z)$ of features that need not be formed."


def _expand_margin(context: ExplanationContext, i: int) -> list[str]:
    x = context.get_row(i)
    y = context.y[i]
    terms = [(value, format_indexed("β", j + 1)) for j, value in enumerate(x)]
    if context.terms.intercept == "ρ":
        return [str(i), f"${format_vector(x)}$", f"${format_combination([*terms, (-1, 'ρ')])}$"]
    terms = [(int(context.problem.has_intercept), "β₀"), *terms]
    if context.is_classifier:
        label = format_sign(y)
        terms = [(y * value, symbol) for value, symbol in terms]
    else:
        label = format_number(context.targets[i])
        terms = [(context.targets[i], ""), *((-value, symbol) for value, symbol in terms)]
    return [str(i), f"${format_vector(x)}$", f"${label}$", f"${format_combination(terms)}$"]


def _format_scaling_values(context: ExplanationContext, derivation: Derivation) -> str:
    """The numbers that convert this form's multipliers to the reported ones."""
    if derivation.scaling_values is None or context.derived_problem is not context.problem:
        return ""
    objective = context.solution.objective
    lam = context.solution.lam or 0.0
    if context.is_constant and "budget" in context.parameters:  # both are rounding errors
        values = derivation.scaling_values(0.0, 0.0)
    else:
        values = derivation.scaling_values(objective, lam)
    return f" Here {', '.join(f'${name} = {format_number(value)}$' for name, value in values.items())}."


def _describe_bounds(context: ExplanationContext) -> str:
    certificate = context.solution.certificate
    gap = certificate.relative_gap
    tol = certificate.tol
    return (
        "By weak duality, a feasible point of either problem bounds the other's objective. This answer, "
        "made feasible, puts "
        f"the optimal value between ${format_number(certificate.lower, 10)}$ and "
        f"${format_number(certificate.upper, 10)}$. "
        f"The relative gap is ${format_number(gap, 2)}$, which is {'within' if gap <= tol else 'above'} the "
        f"tolerance of ${format_number(tol)}$."
    )
