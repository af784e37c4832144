"""The sections of a problem's explanation, in order."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from karush.core.warning_filters import suppress_warnings
from karush.display.blocks import Block
from karush.display.document import Document
from karush.display.result import Table
from karush.duality.generic.report import KKTReport
from karush.teaching.explanation.problem import conditions, derivation
from karush.teaching.explanation.problem.context import ProblemContext
from karush.teaching.explanation.problem.prices import explain_prices

SECTIONS = ("problem", "lagrangian", "dual", "conditions", "slater", "sensitivity")


@dataclass(frozen=True, repr=False, eq=False)
class ProblemExplanation(Document):
    """The result of `ks.explain` for a CVXPY problem. `to_frame` has every entry of every constraint.

    Parameters
    ----------
    report : KKTReport
        The check of the point that is explained.
    summary : str
        The conclusion in one line.
    content : tuple
        The headings, paragraphs, formulas and tables.
    """

    report: KKTReport
    summary: str
    content: tuple[Block, ...]

    def build_blocks(self) -> list[Block]:
        return list(self.content)

    def format_summary(self) -> str:
        return self.summary

    def get_summary_fields(self) -> dict[str, Any]:
        return {"optimal": self.report.optimal, "text": self.to_text()}

    def get_columns(self) -> Table:
        return self.report.to_frame("constraints").to_dict("list")


def explain_cvxpy_problem(
    problem: object,
    values: Mapping[Any, Any] | None,
    multipliers: Mapping[Any, Any] | None,
    rows: int | None,
    sections: Collection[str],
) -> ProblemExplanation:
    if not isinstance(problem, cp.Problem):
        raise ValueError(
            f"explain takes the result of ks.solve or a cvxpy.Problem, not a {type(problem).__name__}."
        )
    if not problem.is_dcp() or problem.is_mixed_integer() or not problem.variables():
        raise ValueError("explain takes a convex (DCP) problem in one or more continuous variables.")
    with np.errstate(all="ignore"), suppress_warnings():
        context = ProblemContext(problem, values, multipliers)
        statement = list(derivation.explain_problem(context))
        parts = (
            statement,
            derivation.explain_lagrangian(context),
            derivation.explain_dual(context),
            conditions.explain_conditions(context, rows),
            conditions.explain_slater(context),
            explain_prices(context, rows),
        )
        content: list[Block] = []
        constants = context.notation.symbols.constants
        for name, part in zip(SECTIONS, parts, strict=True):
            known_count = len(constants)
            content += part if name in sections else ()
            if name != "dual" and constants[known_count:]:  # the dual lists its own
                content.append(derivation.build_legend(constants[known_count:]))
        if set(sections) == set(SECTIONS) or not context.report.optimal:
            content[:0] = conditions.state_verdict(context)
        summary = "no Lagrange multipliers exist" if context.relaxations else context.report.format_summary()
    return ProblemExplanation(context.report, summary, tuple(content))
