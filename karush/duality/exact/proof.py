"""An SVM's optimum in fractions, and the checker that accepts or rejects it with no tolerance."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from karush.core.arrays import Array
from karush.display.rationals import (
    format_exact,
    format_fraction,
    format_latex_array,
    format_latex_equation,
    format_latex_fraction,
)
from karush.display.result import Result, Table
from karush.duality.certificate import DUAL, PRIMAL, SLACKNESS, STATIONARITY, Condition, sort_conditions
from karush.duality.exact.conditions import check_exact_conditions, to_common_denominator
from karush.duality.exact.statement import Statement, parse_fraction

SHOWN_ROWS = 12
LATEX_CONDITIONS = (
    r"With $\beta = \sum_i \alpha_i y_i \varphi(x_i)$, $m_i = y_i f(x_i)$ and $\xi_i = \max(0, 1 - m_i)$, "
    r"the conditions are $\sum_i \alpha_i y_i = 0$, $0 \le \alpha_i \le \lambda w_i$, "
    r"$\alpha_i (m_i - 1 + \xi_i) = 0$ and $(\lambda w_i - \alpha_i)\, \xi_i = 0$"
)


@dataclass(frozen=True, repr=False, eq=False)
class Proof(Result):
    """A claimed optimum of an SVM in fractions, checked with no tolerance whenever its verdict is read.

    With β = Σαᵢyᵢφ(xᵢ), m = y·f and ξ = max(0, 1 − m), the conditions are yᵀα = 0, 0 ≤ α ≤ lam·w,
    α·(m − 1 + ξ) = 0 and (lam·w − α)·ξ = 0.

    Attributes
    ----------
    statement : Statement
        The problem and its data in fractions.
    alpha : list of Fraction
        One Lagrange multiplier per row, not multiplied by y.
    beta0 : Fraction
        The intercept.
    beta : list of Fraction or None
        The weights; None unless the kernel is linear.
    f : list of Fraction
        The decision function at the rows.
    lam : Fraction or float
        Infinite for the hard margin. For the budget form, a lam with the same solution.

    Examples
    --------
    >>> import karush as ks
    >>> proof = ks.prove(ks.solve(ks.Penalized(), [[0], [1], [3], [4]], [-1, -1, 1, 1]))
    >>> proof.optimal, proof.objective, proof.support
    (True, Fraction(1, 2), [1, 2])
    """

    statement: Statement
    alpha: list[Fraction]
    beta0: Fraction
    beta: list[Fraction] | None
    f: list[Fraction]
    lam: Any

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """The KKT conditions.

        Returns
        -------
        tuple of Condition
            A residual is 0 where a condition holds exactly, and otherwise 1.
        """
        statement = self.statement
        alpha = _to_fraction_array(self.alpha)
        beta0 = parse_fraction(self.beta0)
        c = statement.y * alpha
        f = statement.space.matvec(c) + beta0
        violations = {(PRIMAL, "f = β₀ + Σαy·K"): _to_fraction_array(self.f) != f}
        if self.beta is not None:
            violations[STATIONARITY, "β = Σαyx"] = _to_fraction_array(
                self.beta
            ) != statement.space.compute_beta(c)
        if statement.budget is None:
            violations[DUAL, "lam is the problem's"] = np.array([self.lam != statement.lam])
        else:
            unused = statement.budget - statement.compute_slack(f)
            violations[PRIMAL, "Σξ ≤ budget"] = np.array([unused < 0])
            violations[SLACKNESS, "lam·(budget − Σξ) = 0"] = np.array([self.lam != 0 and unused != 0])
        conditions = check_exact_conditions(
            statement.space, statement.y, statement.compute_caps(self.lam), alpha, beta0
        )
        conditions += [
            Condition.from_violations(*key, rows.astype(float)) for key, rows in violations.items()
        ]
        return sort_conditions(conditions)

    @property
    def failures(self) -> tuple[Condition, ...]:
        """The conditions that do not hold.

        Returns
        -------
        tuple of Condition
            Empty for the optimum.
        """
        return tuple(condition for condition in self.conditions if condition.residual)

    @property
    def optimal(self) -> bool:
        """The verdict.

        Returns
        -------
        bool
            Whether every condition holds exactly.
        """
        return not self.failures

    def check(self) -> bool:
        """Check every condition.

        Returns
        -------
        bool
            The same as `optimal`.
        """
        return self.optimal

    @property
    def support(self) -> list[int]:
        """The support vectors.

        Returns
        -------
        list of int
            The indices of the rows with α ≠ 0.
        """
        return [i for i, alpha in enumerate(self.alpha) if alpha]

    @property
    def margins(self) -> list[Fraction]:
        """The margin of each row.

        Returns
        -------
        list of Fraction
            The values y·f.
        """
        return list(self.statement.y * _to_fraction_array(self.f))

    @property
    def xi(self) -> list[Fraction]:
        """The slack of each row.

        Returns
        -------
        list of Fraction
            The values max(0, 1 − y·f).
        """
        return [max(1 - m, Fraction(0)) for m in self.margins]

    @property
    def norm_squared(self) -> Fraction:
        """The squared norm of β.

        Returns
        -------
        Fraction
            The sum Σαᵢyᵢ(fᵢ − β₀).
        """
        c, common = to_common_denominator(self.statement.y * _to_fraction_array(self.alpha))
        return (c @ _to_fraction_array(self.f) - c.sum() * self.beta0) / common

    @property
    def objective(self) -> Fraction | float:
        """The formulation's objective.

        Returns
        -------
        Fraction or float
            A float only if it is an irrational length.
        """
        statement = self.statement
        square = self.norm_squared
        if not square and self.lam == math.inf:  # a wrong hard-margin answer, whose margin 1/‖β‖ is undefined
            return square
        if (length := statement.problem.compute_squared_objective(square)) is not None:
            root = Fraction(math.isqrt(length.numerator), math.isqrt(length.denominator))
            return root if root**2 == length else math.sqrt(length)
        value = square / 2 + (
            0 if self.lam == math.inf else self.lam * statement.compute_slack(_to_fraction_array(self.f))
        )
        return value / self.lam if hasattr(statement.problem, "ridge") else value

    def format_summary(self) -> str:
        """State the verdict in one line.

        Returns
        -------
        str
            The first line of the printed result.
        """
        failed = "; ".join(f"{c.group} fails ({c.name})" for c in self.failures)
        verdict = f"not optimal: {failed}" if failed else "proved optimal: every KKT condition holds exactly"
        return f"{self.statement.problem}: {verdict}"

    def _get_scalars(self) -> dict[str, Any]:
        return {
            "objective": self.objective,
            "norm_squared": self.norm_squared,
            "lam": self.lam,
            "beta0": self.beta0,
        }

    def get_summary_fields(self) -> dict[str, Any]:
        """Get the named values that are printed below the table.

        Returns
        -------
        dict
            The values by JSON key.
        """
        fields = {
            name: format_fraction(v) if isinstance(v, Fraction) else v
            for name, v in self._get_scalars().items()
        }
        fields["support_vectors"] = len(self.support)
        fields |= _format_entries("beta", self.beta or [], list(range(len(self.beta or []))))
        rows = list(range(len(self.f))) if len(self.f) <= SHOWN_ROWS else self.support
        return (
            fields
            | _format_entries("alpha", self.alpha, rows)
            | _format_entries("f", self.f, rows if not self.beta else [])
        )

    def get_columns(self) -> Table:
        """Get the table with α, f, the margin and ξ for each row.

        Returns
        -------
        dict
            The values of each column, by JSON key.
        """
        return {"alpha": self.alpha, "f": self.f, "margin": self.margins, "xi": self.xi}

    def get_printed_columns(self) -> Table:
        """Get the table as it is printed.

        Returns
        -------
        dict
            The values of each column, by display label.
        """
        conditions = self.conditions
        return {
            "group": [c.group for c in conditions],
            "condition": [c.name for c in conditions],
            "holds exactly": [not c.residual for c in conditions],
        }

    def to_dict(self) -> dict[str, Any]:
        """Convert to plain values.

        Returns
        -------
        dict
            The values by JSON key, with each fraction in full as text such as "2/3".
        """
        values: dict[str, Any] = {
            k: format_exact(v) if isinstance(v, Fraction) else v for k, v in self._get_scalars().items()
        }
        lists: dict[str, Any] = {"beta": self.beta, "alpha": self.alpha, "f": self.f}
        values |= {name: entries and [format_exact(v) for v in entries] for name, entries in lists.items()}
        conditions = {c.name: not c.residual for c in self.conditions}
        return {"summary": self.format_summary(), "optimal": self.optimal, **values, "conditions": conditions}

    def to_latex(self) -> str:
        """Typeset the proof.

        Returns
        -------
        str
            A fragment that needs amsmath. Long fractions are rounded, and marked so.
        """
        statement = self.statement
        lam = r"\lambda = \infty" if self.lam == math.inf else format_latex_equation(r"\lambda", self.lam)
        values = [
            lam,
            format_latex_equation(r"\beta_0", self.beta0),
            format_latex_equation(r"\|\beta\|^2", self.norm_squared),
        ]
        if isinstance(objective := self.objective, Fraction):
            values.append(format_latex_equation(r"\text{objective}", objective))
        columns = statement.y, statement.w, self.alpha, self.f, self.xi
        rows = (
            [str(i), *map(format_latex_fraction, row)] for i, row in enumerate(zip(*columns, strict=True))
        )
        budget = (
            ""
            if statement.budget is None
            else r", and $\sum_i w_i \xi_i$ meets the budget, exactly if $\lambda > 0$"
        )
        verdict = "Each holds exactly, so this is the optimum." if self.optimal else "They do not all hold."
        blocks = [
            "\\begin{gather*}\n" + " \\\\\n".join(values) + "\n\\end{gather*}",
            format_latex_array(
                ["j", r"\beta_j"],
                ([str(j), format_latex_fraction(v)] for j, v in enumerate(self.beta or [], 1)),
            ),
            format_latex_array(["i", "y_i", "w_i", r"\alpha_i", "f(x_i)", r"\xi_i"], rows),
            f"{LATEX_CONDITIONS}{budget}. {verdict}",
        ]
        return "\n".join(block for block in blocks if block)


def _to_fraction_array(values: list[Fraction]) -> Array:
    return np.array([parse_fraction(value) for value in values], dtype=object)


def _format_entries(name: str, values: list[Fraction], rows: list[int]) -> dict[str, str]:
    shown = {f"{name}[{i}]": format_fraction(values[i]) for i in rows[:SHOWN_ROWS]}
    return shown | ({f"{name}[...]": f"{len(rows) - SHOWN_ROWS} more"} if len(rows) > SHOWN_ROWS else {})
