"""From the bounds and the KKT conditions to a verdict. "Not optimal" always rests on counter-evidence."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from karush.duality.certificate import DUAL, PRIMAL, Condition
from karush.duality.generic.bounds import Bound
from karush.duality.generic.conditions import Lagrangian, check_feasibility
from karush.duality.generic.conic import ConicForm, ConicPoint
from karush.duality.generic.problem import FlatProblem
from karush.duality.generic.report import KKTReport
from karush.duality.generic.scales import ObjectiveScale, estimate_lenient_sizes, estimate_sizes
from karush.duality.generic.subgradients import check_smooth_stationarity

CAUSES = (
    "the optimum may not be attained; "
    "if the data are badly scaled or nearly dependent, centre and rescale them"
)
PROJECTED_NOTE = "Stationarity is measured after moving the multipliers to the nearest dual feasible ones."
NO_SLATER_POINT = (
    "no strictly feasible point was found (Slater's condition), so Lagrange multipliers need not exist, "
    "and the KKT conditions can fail at an optimal point"
)


@dataclass(frozen=True)
class ObjectiveBounds:
    """The objective at the user's point, beside checked bounds on its minimum."""

    objective: float
    rounding: float  # of `objective`
    lower: Bound
    upper: float
    scale: ObjectiveScale

    @property
    def absolute_error(self) -> float:
        """An upper bound on the distance of `objective` from the minimum."""
        return max(self.upper - self.objective, self.objective + self.rounding - self.lower.value)

    @property
    def relative_error(self) -> float:
        is_known = self.scale.strict > 0 and self.lower.value <= self.upper and math.isfinite(self.objective)
        return self.absolute_error / self.scale.strict if is_known else math.inf

    def convert_sign(self, sign: float) -> list[float]:
        """The lower and the upper bound on the optimal value of the user's objective."""
        return sorted((sign * self.lower.value + 0.0, sign * self.upper + 0.0))


def build_lagrangian(
    problem: FlatProblem, form: ConicForm, bounds: ObjectiveBounds, proposal: ConicPoint
) -> Lagrangian:
    """The Lagrangian with the user's multipliers, and with those of `proposal` where they are missing."""
    sizes = estimate_sizes(problem, form, problem.x, 0.0 if bounds.scale.is_zero else bounds.scale.strict)
    return Lagrangian(problem, form, proposal, sizes, bounds.scale.lenient)


def compute_report(
    bounds: ObjectiveBounds, lagrangian: Lagrangian, tol: float, has_slater_point: Callable[[], bool]
) -> KKTReport:
    """The verdict. `has_slater_point` is called only if the evidence presumes that multipliers exist."""
    problem = lagrangian.problem
    conditions = check_feasibility(problem, lagrangian.sizes, tol)
    evidence = _find_objective_evidence(bounds, problem.sign, tol)
    is_feasible = _all_hold(conditions, tol)
    is_violated = False
    if not is_feasible:
        lenient_sizes = estimate_lenient_sizes(problem, lagrangian.form)
        is_violated = not _all_hold(check_feasibility(problem, lenient_sizes, tol), tol)
        evidence += ["no change of the variables within tol makes the point feasible"] * is_violated
    # Without multipliers, a violation far below tol can lower the objective by far more than tol.
    presumes_multipliers = not is_violated and bounds.objective < bounds.lower.value

    notes = ["The optimal value is 0, so the error of the objective is absolute."] * bounds.scale.is_zero
    if math.isfinite(bounds.objective):
        stationarity = lagrangian.stationarity
        multiplier_conditions = lagrangian.check_multipliers()
        if not _all_hold([c for c in multiplier_conditions if c.group == DUAL], tol):
            as_given = check_smooth_stationarity(problem, lagrangian.gradient_scales[: problem.x.size])
            notes += [PROJECTED_NOTE] * (as_given is None)
            stationarity = as_given or stationarity
        conditions = stationarity + conditions + multiplier_conditions
        has_given = problem.has_multipliers or lagrangian.is_given.any()
        if has_given and not evidence and not _all_hold(stationarity + multiplier_conditions, tol):
            is_refuted = not _all_hold(lagrangian.check_multipliers(given_only=True), tol)
            if is_refuted or lagrangian.has_better_point(tol):
                presumes_multipliers = True
                prefix = "the objective is optimal, but " * (is_feasible and bounds.relative_error <= tol)
                evidence.append(f"{prefix}the point and its multipliers do not satisfy the KKT conditions")
    else:
        conditions.insert(0, Condition(PRIMAL, "the objective is finite", math.inf))

    if not problem.has_multipliers:
        subject = "The multipliers that were not given" if lagrangian.is_given.any() else "The multipliers"
        notes.append(f"{subject} were searched for.")
    lower, upper = bounds.convert_sign(problem.sign)
    obstacle = "" if bounds.relative_error <= tol else _describe_obstacle(bounds, lower, upper)
    if (presumes_multipliers if evidence else obstacle) and not has_slater_point():
        evidence = []
        obstacle = "; ".join(filter(None, [NO_SLATER_POINT, obstacle]))
    return KKTReport(
        tuple(conditions),
        lower,
        upper,
        tol,
        notes=tuple(notes),
        objective=problem.sign * bounds.objective,
        objective_scale=bounds.scale.strict or None,
        objective_error=bounds.relative_error,
        counter_evidence=tuple(evidence),
        obstacle=obstacle,
    )


def _all_hold(conditions: list[Condition], tol: float) -> bool:
    return all(condition.holds(tol) for condition in conditions)


def _find_objective_evidence(bounds: ObjectiveBounds, sign: float, tol: float) -> list[str]:
    allowance = tol * bounds.scale.lenient + bounds.rounding
    statement = f"the objective is {sign * bounds.objective:.10g}"
    if np.isposinf(bounds.objective):
        return [statement]
    if bounds.objective - bounds.upper > allowance:
        return [f"{statement}, and a feasible point reaches {sign * bounds.upper:.10g}"]
    if bounds.lower.value - bounds.objective > allowance:
        return [f"{statement}, and no feasible point gets beyond {sign * bounds.lower.value:.10g}"]
    return []


def _describe_obstacle(bounds: ObjectiveBounds, lower: float, upper: float) -> str:
    if bounds.upper == math.inf:
        obstacle = "no point was found that satisfies the constraints to rounding error"
    elif bounds.lower.value == -math.inf:
        obstacle = "neither multipliers that bound the optimal value nor a better point were found"
    else:
        obstacle = f"the optimal value was only shown to lie in [{lower:.10g}, {upper:.10g}]"
    return f"{obstacle} ({CAUSES})"
