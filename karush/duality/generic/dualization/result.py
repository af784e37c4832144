"""The dual problem with its links to the primal."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cvxpy as cp

from karush.core.arrays import Array
from karush.duality.generic.dualization.forms import Form
from karush.duality.generic.dualization.recovery import PrimalRecovery
from karush.duality.generic.formatting import format_problem


@dataclass(frozen=True, eq=False)
class AuxiliaryVariable:
    """A dual variable that is not the multiplier of one of the primal's constraints.

    Attributes
    ----------
    variable : cvxpy.Variable
        The variable before elimination.
    expression : cvxpy.Expression
        The variable itself, or what replaced it in the dual problem.
    source : cvxpy.Expression or cvxpy.Constraint
        The primal atom, the primal variable with the attribute, or the approximated cone constraint.
    kind : {"conjugate", "attribute", "expansion"}
        Whether it is the v of the atom's conjugate, the multiplier of an attribute such as `nonneg`, or a
        multiplier of a conic form.
    description : str
        For example "conjugate of pos" or "lower bound of x".
    partner : cvxpy.Expression
        The primal expression that the variable multiplies in the Lagrangian.
    cost : cvxpy.Expression
        What the Lagrangian subtracts for the variable, u·f*(v/u), before elimination.
    """

    variable: cp.Variable
    expression: cp.Expression
    source: Any
    kind: str
    description: str
    partner: cp.Expression
    cost: cp.Expression

    @property
    def is_eliminated(self) -> bool:
        """Whether the variable is absent from the dual problem."""
        return self.expression is not self.variable


@dataclass(frozen=True, eq=False)
class Stationarity:
    """The condition under which the Lagrangian is bounded below in one primal variable.

    Its `expression` must be 0 wherever the variable's `diag` or `sparsity` allows a nonzero entry.

    Attributes
    ----------
    eliminated : list of cvxpy.Variable
        The dual variables for which the equation was solved.
    constraint : cvxpy.Constraint or None
        The entries of the equation that remain in the dual problem.
    """

    eliminated: list[cp.Variable]
    constraint: cp.Constraint | None
    _coefficient: Form = field(repr=False)

    @cached_property
    def expression(self) -> cp.Expression:
        """The variable's coefficient in the Lagrangian, which is affine in the dual variables."""
        return self._coefficient.build_expression()

    @property
    def is_eliminated(self) -> bool:
        """Whether substitution removed the whole equation."""
        return self.constraint is None


@dataclass(frozen=True, eq=False, repr=False)
class Dual:
    """The Lagrange dual of a CVXPY problem.

    The Lagrangian is f + Σ λᵀ(left − right) − Σ ⟨y, arguments of a cone⟩, where f is the objective of a
    minimisation or the negative of that of a maximisation.

    Attributes
    ----------
    problem : cvxpy.Problem
        The dual. It shares the primal's parameters.
    primal : cvxpy.Problem
        The problem that was dualized.
    multipliers : list
        For each of the primal's constraints, an expression in the dual's variables with the shape and sign of
        its `dual_value`, or a list of them where that is a list.
    auxiliary : list of AuxiliaryVariable
        The other dual variables, including those that were eliminated.
    stationarity : dict
        The `Stationarity` of each primal variable.
    substitutions : dict
        For each eliminated dual variable, the expression that replaced it.
    original_multipliers : list
        `multipliers` before the substitutions.
    original_objective : cvxpy.Expression
        The dual's objective before the substitutions.
    """

    problem: cp.Problem
    primal: cp.Problem
    multipliers: list[Any]
    auxiliary: list[AuxiliaryVariable]
    stationarity: dict[cp.Variable, Stationarity]
    substitutions: dict[cp.Variable, cp.Expression]
    original_multipliers: list[Any]
    original_objective: cp.Expression
    _recovery: PrimalRecovery

    def recover_primal(self) -> dict[cp.Variable, Array]:
        """Compute a primal solution from the solved dual, without changing the primal.

        A primal variable is the multiplier of its stationarity equation or, where that was eliminated, a
        subgradient of a conjugate.

        Returns
        -------
        dict
            The value of each primal variable, as a dense array.

        Raises
        ------
        ValueError
            If `problem` is unsolved or has no solution.
        """
        if self.problem.status is None:
            raise ValueError("the dual is unsolved: call dual.problem.solve() first")
        if self.problem.status not in cp.settings.SOLUTION_PRESENT:
            raise ValueError(f"the dual's status is {self.problem.status!r}, so it gives no primal solution")
        return self.compute_primal_values()

    def compute_primal_values(self) -> dict[cp.Variable, Array]:
        """As `recover_primal`, from whatever values the dual's variables and constraints hold."""
        return self._recovery.compute_values()

    def __repr__(self) -> str:
        return format_problem(self.problem)
