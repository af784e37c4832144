"""Perturbed copies of a problem, and what their checked optimal values say about its multipliers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
from cvxpy import constraints as constraint_types

from karush.core.arrays import Array
from karush.display.algebra.constraints import Relation, read_relation
from karush.duality.generic.records import Value
from karush.duality.generic.report import KKTReport
from karush.duality.generic.substitution import Values, evaluate_at, find_domain_constraints
from karush.solvers.generic.kkt import kkt, solve_with_bounds

RELAXATIONS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)  # relative to the constraints' scale
NEGLIGIBLE_ENTRY = 1e-4
PLOT_ACCURACY = 1e-4
MIN_RELAXATION_COUNT = 4
MIN_GROWTH = 1.5  # of the bound on the multipliers, from one relaxation to the next
NEGLIGIBLE_SLACK = 1e-9  # relative to the constraints' scale


def get_sign(problem: cp.Problem) -> float:
    """1 for a minimisation, −1 for a maximisation."""
    return -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0


def check_problem(problem: cp.Problem) -> None:
    if not isinstance(problem, cp.Problem):
        raise ValueError(f"This plot takes a cvxpy.Problem, but got a {type(problem).__name__}.")


def solve_and_round(problem: cp.Problem) -> KKTReport:
    """Solve a copy of `problem`. If p* = 0, small entries are set to 0 where that is checked to be no worse.

    There a solver stops about 1e-6 from the optimum of a square, and no relative test notices it.
    """
    report = solve_with_bounds(problem)
    if not (report.optimal and report.lower <= 0 <= report.upper):
        return report
    values = {v: np.where(np.abs(value) < NEGLIGIBLE_ENTRY, 0.0, value) for v, value in report.values.items()}
    multipliers = {
        c: 0 * value for c, value in (report.optimal_multipliers or {}).items() if read_relation(c)
    }
    rounded = kkt(problem, values=values, multipliers=multipliers)
    if not (rounded.optimal and abs(rounded.objective) <= abs(report.objective)):
        return report
    return replace(
        rounded,
        solution=rounded.values,
        optimal_multipliers={r.constraint: r.multiplier for r in rounded.constraints},
    )


def shift_relation(relation: Relation, offset: Array | float | cp.Expression) -> cp.Constraint:
    """The constraint with `offset` added to its right-hand side."""
    function = relation.function - relation.direction * offset
    return function == 0 if relation.operator == "=" else function <= 0


def tighten_constraint(constraint: cp.Constraint, margin: float | cp.Expression) -> cp.Constraint | None:
    """The inequality or cone with a slack of at least `margin`; None for a cone that has no such form."""
    args = constraint.args
    if relation := read_relation(constraint):
        return relation.function + margin <= 0
    match constraint:
        case constraint_types.SOC():
            return cp.SOC(args[0] - margin, args[1], axis=constraint.axis)
        case constraint_types.PSD():
            return args[0] - margin * np.broadcast_to(np.eye(args[0].shape[-1]), args[0].shape) >> 0
        case constraint_types.ExpCone():
            return cp.ExpCone(args[0] + margin, args[1] - margin, args[2] - margin)
        case constraint_types.PowCone3D():
            return cp.PowCone3D(args[0] - margin, args[1] - margin, args[2], constraint.alpha)
    return None


def estimate_scales(relation: Relation, values: Values) -> Array:
    """For each entry, a change of the right-hand side that is as large as the constraint's terms."""
    origin = {variable: np.zeros(variable.shape) for variable in values}
    constant = np.abs(np.nan_to_num(evaluate_at(relation.function, origin), posinf=0, neginf=0))
    sides = [np.abs(evaluate_at(side, values)) for side in (relation.left, relation.right)]
    # Without a constant term, the scale is the change that the variables cause.
    size = max(np.abs(value).max(initial=0.0) for value in values.values())
    generator = np.random.default_rng(0)
    steps = {v: (size if size > 1e-3 else 1.0) * generator.uniform(0.5, 1.5, v.shape) for v in values}
    moved = evaluate_at(relation.function, {v: values[v] + steps[v] for v in values})
    change = np.abs(moved - evaluate_at(relation.function, values))
    scales = np.fmax(np.where(constant > 0, constant, change), np.fmax(*sides))
    return np.where(np.isfinite(scales) & (scales > 0), scales, 1.0)


@dataclass(frozen=True)
class SlaterCheck:
    """Bounds on the largest slack that one feasible point has in every curved constraint and domain."""

    is_required: bool  # False if all constraints are polyhedral, and no atom restricts its argument
    lower: float = -math.inf
    upper: float = math.inf
    point: Values | None = None  # has a slack of at least `lower`
    scale: float = 1.0

    @property
    def holds(self) -> bool:
        return not self.is_required or self.lower > 0

    @property
    def fails(self) -> bool:
        """Whether no point has a slack beyond the accuracy of the check."""
        return not self.holds and self.upper <= NEGLIGIBLE_SLACK * self.scale


def check_slater_condition(problem: cp.Problem) -> SlaterCheck:
    """Maximise the common slack of the constraints that are not polyhedral."""
    bounds = [
        bound for v in problem.variables() for bound in v.domain if isinstance(bound, constraint_types.PSD)
    ]
    polyhedral = [c for c in problem.constraints if _is_polyhedral(c)]
    curved = (
        [c for c in problem.constraints if not _is_polyhedral(c)] + bounds + find_domain_constraints(problem)
    )
    if not curved:
        return SlaterCheck(is_required=False)
    relations = [relation for relation in map(read_relation, curved) if relation]
    if any(relation.function.is_nonneg() for relation in relations):  # such as x² ≤ 0
        return SlaterCheck(True, upper=0.0)
    scale = _estimate_constant_scale(relations)
    # The objective is the slack plus `scale`, so that a relative tolerance suits a slack of 0.
    total = cp.Variable()
    tightened = [tighten_constraint(constraint, total - scale) for constraint in curved]
    constraints = [constraint for constraint in tightened if constraint is not None]
    if len(constraints) < len(curved):
        return SlaterCheck(True)
    auxiliary = cp.Problem(cp.Maximize(total), [*polyhedral, *constraints, total <= 2 * scale])
    report = solve_with_bounds(auxiliary, tol=1e-8)
    point = report.solution
    lower = report.lower - scale
    if point and lower > 0 and max(np.abs(value).max() for value in point.values()) > 1e3 * scale:
        # The largest slack may be approached far away, so a nearer point with half of it is preferred.
        norm = cp.Minimize(sum(cp.sum_squares(variable) for variable in problem.variables()))
        nearer = solve_with_bounds(cp.Problem(norm, [*polyhedral, *constraints, total >= scale + lower / 2]))
        if nearer.solution:
            point = nearer.solution
            lower /= 2
    return SlaterCheck(
        True, lower if lower > 1e-10 * scale else -math.inf, report.upper - scale, point, scale
    )


def _is_polyhedral(constraint: cp.Constraint) -> bool:
    relation = read_relation(constraint)
    return relation is not None and (relation.function.is_pwl() or relation.function.is_constant())


def _estimate_constant_scale(relations: list[Relation]) -> float:
    """The power of 10 nearest to the smallest non-zero constant term, or 1."""
    sizes = []
    for relation in relations:
        if origin := {variable: np.zeros(variable.shape) for variable in relation.function.variables()}:
            sizes.append(np.abs(evaluate_at(relation.function, origin)).max(initial=0.0))
    return 10.0 ** round(math.log10(min((size for size in sizes if 0 < size < math.inf), default=1.0)))


@dataclass(frozen=True)
class Relaxation:
    """The problem with every constraint relaxed by `amount`."""

    amount: float
    report: KKTReport
    multiplier_bound: float  # a lower bound on the sum of the absolute multipliers of the original problem


def find_diverging_relaxations(problem: cp.Problem, slater: SlaterCheck) -> list[Relaxation]:
    """Evidence that no multipliers exist: the slope of p*(u) grows at every step towards u = 0.

    p*(u) is convex, so no chord is steeper than a multiplier at u = 0. The list is empty if the slopes
    level off, or were not established.
    """
    if not slater.fails:
        return []
    scale = _estimate_constant_scale([r for r in map(read_relation, problem.constraints) if r])
    objective = cp.Minimize(get_sign(problem) * problem.objective.expr)
    relaxations: list[Relaxation] = []
    for amount in np.multiply(scale, RELAXATIONS):
        constraints = [relaxed for c in problem.constraints for relaxed in _relax_constraint(c, amount)]
        report = solve_with_bounds(cp.Problem(objective, constraints))
        if not report.optimal:  # the relaxation is too small to resolve
            break
        bound = 0.0
        if relaxations:
            wider = relaxations[-1]
            if (report.upper - wider.report.lower) < MIN_GROWTH * wider.multiplier_bound * (
                wider.amount - amount
            ):
                return []
            bound = (report.lower - wider.report.upper) / (wider.amount - amount)
            if not bound > MIN_GROWTH * wider.multiplier_bound:  # the bounds are too wide to tell
                break
        relaxations.append(Relaxation(amount, report, bound))
    return relaxations[-3:] if len(relaxations) >= MIN_RELAXATION_COUNT else []


def _relax_constraint(constraint: cp.Constraint, amount: float) -> list[cp.Constraint]:
    relation = read_relation(constraint)
    if relation and relation.operator == "=":
        return [relation.function <= amount, relation.function >= -amount]
    relaxed = tighten_constraint(constraint, -amount)
    return [constraint if relaxed is None else relaxed]


@dataclass(frozen=True)
class Optimum:
    values: Values
    value: float
    scale: float  # of the objective
    multipliers: Mapping[cp.Constraint, Value] | None  # None if there is evidence that none exist


def find_optimum(problem: cp.Problem) -> Optimum:
    """Solve a copy of `problem`. Raise ValueError if no optimum was established."""
    report = solve_and_round(problem)
    if report.infeasible or report.unbounded or not report.variable_names:
        raise ValueError(f"There is no optimum to plot: {report.obstacle}.")
    if relaxations := find_diverging_relaxations(problem, check_slater_condition(problem)):
        # The error of a relaxation has a known order, so the last three extrapolate to u = 0 (Aitken).
        first, second, last = (relaxation.report for relaxation in relaxations)
        ratio = (last.upper - second.upper) / (second.upper - first.upper)
        step = ratio / (1 - ratio) if 0 < ratio < 1 else 0.0
        values = {v: x + step * (x - second.values[v]) for v, x in last.values.items()}
        value = get_sign(problem) * (last.upper + step * (last.upper - second.upper))
        value *= abs(value) > 0.1 * step * (last.upper - second.upper)
        return Optimum(values, value, abs(value) or 1.0, None)
    if report.optimal_multipliers is None or report.accuracy > PLOT_ACCURACY:
        raise ValueError(f"No optimum to plot was established: {report.reason}")
    is_zero = report.lower <= 0 <= report.upper
    value = 0.0 if is_zero else report.objective
    return Optimum(report.values, value, abs(value) or 1.0, report.optimal_multipliers)
