"""The checked results that the sections of a problem's explanation share."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from karush.core.arrays import Array, to_dense
from karush.display.algebra.problem import ProblemNotation
from karush.display.algebra.terms import format_array, join_arguments
from karush.display.blocks import Math
from karush.display.templates import build_math
from karush.duality.generic.naming import get_constraint_names, get_variable_names
from karush.duality.generic.report import KKTReport
from karush.solvers.generic import perturbation
from karush.solvers.generic.kkt import kkt

MAX_FORMULAS = 8
NOISE = 1e-7  # relative size below which a solver's number is displayed as 0


class ProblemContext:
    """`report` is about the user's point, or about `optimum`'s if the user has none."""

    def __init__(
        self, problem: cp.Problem, values: Mapping[Any, Any] | None, multipliers: Mapping[Any, Any] | None
    ) -> None:
        self.problem = problem
        self.sign = perturbation.get_sign(problem)
        self.names = get_constraint_names(problem)
        self.notation = ProblemNotation(problem, get_variable_names(problem))
        self.is_proposed = values is not None or multipliers is not None
        self.has_point = values is not None or all(v.value is not None for v in problem.variables())
        self.optimum = perturbation.solve_and_round(problem)
        self.report: KKTReport = self.optimum
        if self.has_point:
            self.report = kkt(problem, values=values, multipliers=multipliers)
        elif multipliers is not None:
            self.report = kkt(problem, values=self.optimum.solution, multipliers=multipliers)
        self.has_no_solution = self.optimum.infeasible or self.optimum.unbounded

    @cached_property
    def slater(self) -> perturbation.SlaterCheck:
        return perturbation.check_slater_condition(self.problem)

    @cached_property
    def relaxations(self) -> list[perturbation.Relaxation]:
        """Evidence that no multipliers exist; empty if there is none."""
        if self.has_no_solution or not self.optimum.variable_names:
            return []
        return perturbation.find_diverging_relaxations(self.problem, self.slater)

    def format_point(self, values: Mapping[cp.Variable, Any]) -> list[Math]:
        """An equation for each of the first variables."""
        lines = []
        for variable in self.problem.variables()[:MAX_FORMULAS]:
            value = np.asarray(to_dense(values[variable]))
            shown = format_array(remove_noise(value, NOISE * min(1.0, np.abs(value).max(initial=0.0))))
            lines.append(build_math(t"{self.notation.symbols.get_term(variable).math} = {shown}"))
        return lines + [Math("…", r"\ldots")] * (len(values) > MAX_FORMULAS)

    def format_variables(self) -> Math:
        variables = self.problem.variables()[:MAX_FORMULAS]
        return join_arguments([self.notation.symbols.get_term(variable).math for variable in variables])


def remove_noise(values: Array | float, threshold: Array | float) -> Array:
    return np.where(np.abs(values) <= threshold, 0.0, values)
