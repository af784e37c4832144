"""The symbols of one problem, which its explanation and its plots share."""

from collections.abc import Mapping

import cvxpy as cp
import numpy as np
from cvxpy.constraints import PSD

from karush.display.algebra.constraints import read_relation
from karush.display.algebra.printer import Printer, format_entry
from karush.display.algebra.symbols import SymbolTable
from karush.display.algebra.terms import Term, index_term
from karush.display.blocks import Math

MULTIPLIER_LETTERS = {"inequality": "λμη", "equality": "νωρ", "semidefinite": "ZΛS", "cone": "zζs"}


class ProblemNotation(Printer):
    """A printer that also has a symbol for the multiplier of each constraint."""

    def __init__(self, problem: cp.Problem, variable_names: Mapping[int, str]) -> None:
        super().__init__(SymbolTable([*problem.variables(), *problem.parameters()], variable_names))
        self.constraints = problem.constraints
        self.relations = list(map(read_relation, self.constraints))
        self.kinds = list(map(classify_constraint, self.constraints))
        families = {
            kind: iter(self.symbols.create_family(letters, self.kinds.count(kind)))
            for kind, letters in MULTIPLIER_LETTERS.items()
        }
        self.multipliers: list[Term] = [next(families[kind]) for kind in self.kinds]

    def get_entry(self, index: int, flat_index: int) -> tuple[int, ...]:
        """The indices of an entry of a constraint; () if it has only one."""
        constraint = self.constraints[index]
        return () if constraint.size == 1 else tuple(map(int, np.unravel_index(flat_index, constraint.shape)))

    def format_multiplier(self, index: int, flat_index: int) -> Math:
        return index_term(self.multipliers[index], format_entry(self.get_entry(index, flat_index))).math


def classify_constraint(constraint: cp.Constraint) -> str:
    """A key of MULTIPLIER_LETTERS."""
    if relation := read_relation(constraint):
        return "equality" if relation.operator == "=" else "inequality"
    return "semidefinite" if isinstance(constraint, PSD) else "cone"
