"""Each data point's multipliers and role, and the reason for them."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from karush.core.arrays import Array
from karush.display.blocks import Block, Grid, Heading, InlineText, Verbatim
from karush.display.notation import format_number, format_sign
from karush.display.renderers import Text
from karush.display.result import Table
from karush.display.symbol_sets import write_symbols
from karush.duality.recovery import MISCLASSIFIED, ROLES_BY_TASK, classify_rows
from karush.teaching.explanation.conditions import STARRED_VARIABLES, format_condition
from karush.teaching.explanation.context import ExplanationContext, flush_to_zero

SYMBOLS = {"weight": "$w$", "coefficient": "$c$", "alpha": "$α$", "mu": "$μ$", "xi": "$ξ$", "s": "$s$"}


def build_row_table(context: ExplanationContext, notation: str = "beta") -> Table:
    """A line for every row of the data."""
    solution = context.solution
    data = context.data
    reasons = _assign_reasons(context)
    plain = {
        reason: Text().render(write_symbols([reason], notation)).replace("\n", " ") for reason in set(reasons)
    }
    columns = {
        "row": np.arange(len(context.w)),
        "label": data.classes[data.codes] if context.is_classifier else None,
        "target": data.targets,
        "weight": context.w if context.is_weighted or len(context.rows) < len(context.w) else None,
        "coefficient": None if data.targets is None else context.c,
        "alpha": solution.alpha,
        "s": None if context.is_svm else context.s,
        "mu": None if context.is_hard else solution.mu,
        "xi": context.xi if context.is_svm and not context.is_hard else None,
        context.terms.margin_key: context.m,
        "role": _assign_roles(context),
        "reason": [plain[reason] for reason in reasons],
    }
    return {name: column for name, column in columns.items() if column is not None}


def explain_rows(context: ExplanationContext, max_rows: int) -> Iterator[Block]:
    table = build_row_table(context)
    reasons = _assign_reasons(context)
    indices = _select_rows(context, list(zip(table["role"], reasons, strict=True)), max_rows)
    yield Heading("The data points")
    by_role: Counter[str] = Counter(table["role"])
    counts = ", ".join(f"{count:,} {role}" for role, count in by_role.most_common())
    part = f" The table shows {len(indices)} of them." if 0 < len(indices) < len(reasons) else ""
    yield f"By role: {counts}.{part}"
    if not context.has_reliable_roles:
        yield "The roles are read from this answer's $f$ alone. At the optimum they may differ."
    if context.data.task == "regression":
        yield STARRED_VARIABLES
    symbols = {"target": "$y$"} | SYMBOLS | {context.terms.margin_key: f"${context.terms.margin_symbol}$"}
    columns: dict[str, list[InlineText]] = {"$i$": list(map(str, indices))}
    if context.is_softmax:
        columns["class"] = [Verbatim(table["label"][i]) for i in indices]
    elif context.is_classifier:
        columns["$y$"] = [f"${format_sign(context.y[i])}$" for i in indices]
    for name in filter(table.__contains__, symbols):
        columns[symbols[name]] = [f"${format_number(table[name][i])}$" for i in indices]
    columns["role"] = [str(table["role"][i]) for i in indices]
    columns["reason"] = [reasons[i] for i in indices]
    if indices:
        yield Grid(list(columns), list(zip(*columns.values(), strict=True)), wrapped=len(columns) - 1)
    if context.is_svm and context.has_reliable_roles and np.any((context.alpha > 0) & ~context.support_mask):
        yield (
            "The solver leaves a small $α$ at data points where the optimum has 0. The reasons take it as 0."
        )


def _assign_roles(context: ExplanationContext) -> Array:
    if not context.is_svm:
        labels = np.select([context.m > 0, context.m < 0], ["correct", MISCLASSIFIED], "on the boundary")
    elif context.has_reliable_roles:
        labels = np.asarray(context.solution.roles)
    elif context.is_classifier:
        labels = classify_rows(context.m, np.abs(context.surplus) <= 1e-9)
    else:
        signs = np.sign(flush_to_zero(context.surplus, 1e3 * context.f_unit))
        labels = np.select([signs > 0, signs == 0, signs < 0], ROLES_BY_TASK[context.data.task], "undefined")
    return np.where(context.w > 0, labels, "left out")


def _assign_reasons(context: ExplanationContext) -> list[str]:
    """The first of the kinds that applies to each row."""
    if not context.has_reliable_roles:
        failures = context.solution.certificate.failures
        rows = np.arange(len(context.w))
        kinds = {f"breaks ${format_condition(context, c)}$": np.isin(rows, c.rows) for c in failures}
    elif not context.is_svm:
        kinds = {
            "the other classes have a probability $s ≥ ½$" if context.is_softmax else "$m ≤ 0$, so $s ≥ ½$": (
                context.s >= 0.5 if context.is_softmax else context.m <= 0
            ),
            "$s$ falls as $m$ grows, but never to 0": context.w > 0,
        }
    elif context.solution.lam == 0:
        kinds = {"the budget is not binding, so $α = μ = 0$": context.w > 0}
    elif context.solution.mu is None:
        kinds = {
            context.adapt_formula("$ξ > 0$ gives $α = 2·lam·w·ξ$"): context.xi > 0,
            "$ξ = 0$ gives $α = 0$": context.w > 0,
        }
    else:
        terms = context.terms
        on_margin = np.asarray(context.solution.on_margin)
        bound = context.adapt_formula(f"α = {'w' if context.is_l1 else terms.upper_bound}")
        free = "$α > 0$ forces" if context.is_hard else "$α > 0$ and $μ > 0$ force"
        kinds = {
            f"${terms.inactive}$ forces $α = 0$": ~on_margin & (context.surplus > 0),
            f"$ξ > 0$ forces $μ = 0$, so ${bound}$": ~on_margin,
            f"${terms.active}$ allows $α > 0$, but it is not needed": ~context.support_mask,
            f"{free} ${terms.active}$": context.free_mask,
            f"${terms.active}$ allows any $α$, here ${bound}$": on_margin,
        }
    kinds = {"its weight is 0": context.w == 0} | kinds
    texts = [*kinds, ""]
    return [texts[k] for k in np.select(list(kinds.values()), list(range(len(kinds))), len(kinds))]


def _select_rows(context: ExplanationContext, kinds: list[tuple[str, str]], max_rows: int) -> list[int]:
    """One row of each kind in turn, so that rare kinds are included. Violating rows come first."""
    seen: Counter[tuple[str, str]] = Counter()
    ranks = []
    for kind in kinds:
        ranks.append(-1 if kind[1].startswith("breaks") else seen[kind])
        seen[kind] += 1
    return sorted(np.argsort(ranks, kind="stable")[:max_rows].tolist())
