"""Constraints as relations, with the variables on the left."""

from dataclasses import dataclass

import cvxpy as cp
from cvxpy import constraints as constraint_types

from karush.display.algebra.printer import Entry, Printer
from karush.display.algebra.terms import Summand, Term, add_summands, format_array, join_arguments
from karush.display.blocks import Math
from karush.display.templates import build_math

CONE_NAMES = {"ExpCone": "exp", "PowCone3D": "pow", "PowConeND": "pow", "SOC": "soc", "RSOC": "rsoc"}


@dataclass(frozen=True)
class Relation:
    """An equality or inequality as it is displayed."""

    left: cp.Expression
    operator: str
    right: cp.Expression

    @property
    def direction(self) -> float:
        """The s for which the constraint is s·(left − right) ≤ 0, or = 0."""
        return -1.0 if self.operator == "≥" else 1.0

    @property
    def function(self) -> cp.Expression:
        """The function that the multiplier multiplies."""
        return self.right - self.left if self.operator == "≥" else self.left - self.right


def read_relation(constraint: cp.Constraint) -> Relation | None:
    """None for a cone. CVXPY stores a ≥ b as b ≤ a, so the side with more data and terms goes left."""
    args = constraint.args
    match constraint:
        case constraint_types.Equality():
            return Relation(args[0], "=", args[1])
        case constraint_types.Inequality():
            if _measure_complexity(args[1]) > _measure_complexity(args[0]):
                return Relation(args[1], "≥", args[0])
            return Relation(args[0], "≤", args[1])
        case constraint_types.Zero():
            return Relation(args[0], "=", cp.Constant(0))
        case constraint_types.NonPos():
            return Relation(args[0], "≤", cp.Constant(0))
        case constraint_types.NonNeg():
            return Relation(args[0], "≥", cp.Constant(0))
    return None


def _measure_complexity(side: cp.Expression) -> tuple[bool, bool, int]:
    return not side.is_constant(), not side.is_affine(), len(side.variables())


def format_constraint(printer: Printer, constraint: cp.Constraint, entry: Entry = ()) -> Math:
    if relation := read_relation(constraint):
        left, right = (printer.format_term(side, entry).math for side in (relation.left, relation.right))
        return build_math(t"{left} {relation.operator} {right}")
    args = constraint.args
    if isinstance(constraint, constraint_types.PSD):
        return build_math(t"{printer.format_term(args[0]).math} ⪰ 0")
    if isinstance(constraint, constraint_types.SOC) and args[0].size == 1:
        return build_math(t"‖{printer.format_argument(args[1]).math}‖₂ ≤ {printer.format_term(args[0]).math}")
    return build_math(t"{format_cone_point(printer, constraint).math} ∈ {format_cone(constraint)}")


def format_cone_point(printer: Printer, constraint: cp.Constraint) -> Term:
    parts = [printer.format_argument(arg).math for arg in constraint.args]
    return Term(parts[0] if len(parts) == 1 else build_math(t"({join_arguments(parts)})"))


def format_cone(constraint: cp.Constraint) -> Math:
    name = type(constraint).__name__.removesuffix("Approx")
    name = CONE_NAMES.get(name, name)
    cone = Math(f"K_{name}", rf"K_{{\mathrm{{{name}}}}}")
    if isinstance(constraint, constraint_types.PowCone3D | constraint_types.PowConeND):
        return build_math(t"{cone}({format_array(constraint.alpha.value)})")
    return cone


def format_function(printer: Printer, relation: Relation, entry: Entry = ()) -> Summand:
    """The function that the multiplier multiplies, as a number times one term."""
    summands = [summand for summand in printer.expand_sum(relation.function, entry) if summand[0] != 0]
    return summands[0] if len(summands) == 1 else (1.0, add_summands(summands))
