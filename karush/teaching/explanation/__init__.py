"""The derivation of a solution with its own numbers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from karush.display.blocks import Block, Heading, Verbatim
from karush.display.document import Document
from karush.display.notation import format_number
from karush.display.result import Table
from karush.display.symbol_sets import check_notation, write_symbols
from karush.models.solution import Solution
from karush.teaching.explanation.conditions import explain_conditions
from karush.teaching.explanation.context import ExplanationContext
from karush.teaching.explanation.derivation import explain_dual, explain_lagrangian, explain_problem
from karush.teaching.explanation.recovery import explain_recovery
from karush.teaching.explanation.rows import build_row_table, explain_rows

if TYPE_CHECKING:
    import cvxpy as cp

SECTIONS = ("problem", "lagrangian", "dual", "conditions", "recovery", "rows")


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Document):
    """The result of `ks.explain`: a document that prints as text and is typeset in a notebook.

    `to_frame` has every data point, with its Lagrange multipliers, role and reason.

    Parameters
    ----------
    solution : Solution
        The solution that is explained.
    content : tuple
        The headings, paragraphs, formulas and tables.
    notation : {"beta", "w"}, default "beta"
        The notation of `content`, which the reasons in `to_frame` follow.
    """

    solution: Solution
    content: tuple[Block, ...]
    notation: str = "beta"

    def build_blocks(self) -> list[Block]:
        return list(self.content)

    def format_summary(self) -> str:
        return self.solution.format_summary()

    def get_summary_fields(self) -> dict[str, Any]:
        return {"optimal": self.solution.certificate.optimal, "text": self.to_text()}

    def get_columns(self) -> Table:
        return build_row_table(ExplanationContext(self.solution), self.notation)


def explain(
    solution: Solution | cp.Problem,
    *,
    rows: int | None = 12,
    sections: str | Collection[str] | None = None,
    notation: str = "beta",
    values: Mapping[Any, Any] | None = None,
    multipliers: Mapping[Any, Any] | None = None,
) -> Document:
    """Derive the Lagrangian, the dual and the KKT conditions of a solution or a problem, with its numbers.

    Parameters
    ----------
    solution : Solution or cvxpy.Problem
        A result of `ks.solve`, or a continuous DCP problem, which need not be solved and is left as it was.
        An answer that is not optimal is explained as such.
    rows : int or None, default 12
        How many data points or constraint entries to display; None for all. `to_frame` has all of them.
    sections : str or list of str, default all
        Among "problem", "lagrangian", "dual", "conditions", and then "recovery" and "rows" for a Solution,
        or "slater" and "sensitivity" for a problem.
    notation : {"beta", "w"}, default "beta"
        For a Solution, whether to write β, β₀ and λ, or w, b and C. With "w" the weights are written v.
    values : dict, optional
        For a problem, a point to explain in place of its own, as in `ks.kkt`.
    multipliers : dict, optional
        For a problem, multipliers to explain in place of its own, as in `ks.kkt`.

    Returns
    -------
    Document
        A document with `to_text`, `to_markdown`, `to_latex`, `to_frame` and `to_json`.

    Raises
    ------
    ValueError
        If `solution` is neither a Solution nor a convex problem, `rows` is not a non-negative integer,
        a section or `notation` is unknown, or `values` or `multipliers` does not fit the problem.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.MaxMargin(), [[0], [2], [3]], [-1, 1, 1])
    >>> ks.explain(solution).to_frame().reason.tolist()
    ['α > 0 forces m = 1', 'α > 0 forces m = 1', 'm > 1 forces α = 0']
    >>> import cvxpy as cp
    >>> x = cp.Variable(name="x")
    >>> problem = cp.Problem(cp.Minimize(cp.square(x)), [x >= 1])
    >>> "x² + λ(1 − x)" in str(ks.explain(problem, sections="lagrangian"))
    True
    """
    if rows is not None and not (isinstance(rows, Integral) and rows >= 0):
        raise ValueError(f"rows must be a whole number from 0 on, or None for all, but it is {rows!r}.")
    notation = check_notation(notation)
    if not isinstance(solution, Solution):
        if notation != "beta":
            raise ValueError("notation applies to a Solution. A cvxpy.Problem keeps its own variable names.")
        from karush.teaching.explanation.problem import document  # imports CVXPY, which is slow

        names = _select_sections(sections, document.SECTIONS)
        return document.explain_cvxpy_problem(solution, values, multipliers, rows, names)
    if values is not None or multipliers is not None:
        raise ValueError("values and multipliers apply to a cvxpy.Problem, not to a Solution.")
    selected = _select_sections(sections, SECTIONS)
    with np.errstate(all="ignore"):  # non-finite values are displayed without a warning
        context = ExplanationContext(solution)
        parts = (
            explain_problem(context),
            explain_lagrangian(context),
            explain_dual(context),
            explain_conditions(context),
            explain_recovery(context),
            explain_rows(context, len(context.w) if rows is None else rows),
        )
        content = [b for name, part in zip(SECTIONS, parts, strict=True) if name in selected for b in part]
    is_complete = set(selected) == set(SECTIONS)
    verdict = _state_verdict(solution) if is_complete or not context.is_optimal else []
    return Explanation(solution, tuple(write_symbols([*verdict, *content], notation)), notation)


def _select_sections(sections: str | Collection[str] | None, known: tuple[str, ...]) -> list[str]:
    sections = known if sections is None else sections
    selected = list(sections) if isinstance(sections, list | tuple | set) else [str(sections)]
    if not selected or any(name not in known for name in selected):
        raise ValueError(f"sections must be among {', '.join(known)}, but it is {sections!r}.")
    return selected


def _state_verdict(solution: Solution) -> list[Block]:
    verdict = (
        "This answer is certified optimal."
        if solution.certificate.optimal
        else "This answer is NOT optimal. The derivation says what would hold at the optimum."
    )
    return [
        Heading(Verbatim(solution.problem), 1),
        f"{verdict} Its objective is ${format_number(solution.objective, 7)}$.",
    ]
