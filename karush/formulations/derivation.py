"""The steps from a problem to its dual, as data that `ks.explain` renders."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True, kw_only=True)
class Derivation:
    """The steps from a problem to its Lagrange dual.

    Write formulas for weighted data (wᵢ) and the linear kernel (xᵢ, xᵢᵀxⱼ); `ks.explain` drops the
    weights and substitutes the kernel where that applies. In sentences, formulas stand between dollar signs.
    The keywords lam, nu and epsilon are displayed as λ, ν and ε.

    Parameters
    ----------
    description : str
        What the problem asks for, in a sentence.
    problem : list of str
        The objective and the constraints, one displayed line each.
    multipliers : str
        A sentence that names the Lagrange multipliers.
    lagrangian : str
        The right side of L = ….
    stationarity : list of str
        The stationarity condition in each variable, one displayed line each.
    dual : list of str
        The dual's objective and constraints, one displayed line each.
    scaling : str, optional
        A sentence that maps these variables to the reported β, β₀ and α, if they differ.
    scaling_values : callable, optional
        Maps a solution's objective and lam to the values of the symbols in `scaling`, by name.
    """

    description: str
    problem: list[str]
    multipliers: str
    lagrangian: str
    stationarity: list[str]
    dual: list[str]
    scaling: str = ""
    scaling_values: Callable[[float, float], dict[str, float]] | None = None

    def remove_intercept(self) -> Self:
        """Return the derivation for β₀ = 0, whose dual lacks the equality from stationarity in β₀.

        Returns
        -------
        Derivation
            Without the line of `stationarity` that starts with "in  β₀:", and without its equality in `dual`.
        """
        prefix = "in  β₀:  "
        line = next(line for line in self.stationarity if line.startswith(prefix))
        equality = re.compile(f",  {re.escape(line.removeprefix(prefix))}")
        return replace(
            self,
            description=f"{self.description} There is no intercept: $β₀ = 0$.",
            lagrangian=self.lagrangian.replace("β₀ + ", ""),
            stationarity=[other for other in self.stationarity if other != line],
            dual=[equality.sub("", other) for other in self.dual],
        )

    def derive_from_dual(
        self, description: str, multipliers: str, constraint_terms: str, stationarity: list[str]
    ) -> Self:
        """Return the derivation that starts at this dual and ends at this problem.

        Parameters
        ----------
        description : str
            What the dual asks for.
        multipliers : str
            A sentence that names the multipliers of the dual's constraints.
        constraint_terms : str
            The terms that the dual's Lagrangian adds to its objective.
        stationarity : list of str
            The stationarity condition in each dual variable.

        Returns
        -------
        Derivation
            With `problem` and `dual` exchanged.
        """
        objective = self.dual[0].split(maxsplit=1)[1]
        return replace(
            self,
            description=description,
            problem=self.dual,
            multipliers=multipliers,
            lagrangian=f"{objective} {constraint_terms}",
            stationarity=stationarity,
            dual=self.problem,
        )
