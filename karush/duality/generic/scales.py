"""The sizes that errors are divided by: one for each coordinate of x, and one for the objective.

Each has a strict and a lenient value. An error must be small beside the strict one to pass, and large
beside the lenient one to count against the point. In between, the verdict is "undecided".
"""

import math
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array, compute_column_maxima, scale_matrix
from karush.duality.generic.bounds import DATA_ROUNDING, Bound
from karush.duality.generic.conic import ConicForm
from karush.duality.generic.expressions import Evaluation, evaluate, evaluate_magnitude, split_terms
from karush.duality.generic.problem import FlatProblem

CANCELLATION = 1e-8  # a sum below this share of its terms is zero, as far as a solver can tell
EXACT_CANCELLATION = 1e-13  # and below this share, as far as float64 can tell
ZERO_THRESHOLDS = (0.0, 1e-8, 1e-3)  # shares of its size below which a coordinate is tried as an exact 0
CONSTANT_RATIO = 100  # a constant added to the objective relaxes the tolerance by at most this factor


@dataclass(frozen=True)
class ObjectiveScale:
    strict: float  # 0 if the bounds leave even the sign of the optimal value open
    lenient: float
    is_zero: bool = False  # the optimal value is 0, so its error is absolute
    may_be_tiny: bool = False  # it is 0 to a solver's accuracy, but was not shown to be 0 to rounding


def estimate_sizes(problem: FlatProblem, form: ConicForm, x: Array, objective_scale: float = 0.0) -> Array:
    """The size of each coordinate: its absolute value, unless that may be a solver's noise around 0.

    Then it is the smallest change that matters to one of its rows, and at least the size of its whole
    variable, up to 1. A variable that no constant of the problem gives a unit has the unit 1.
    """
    J = form.x_magnitudes
    activity = J @ np.abs(x)
    by_activity = _compute_least_change(J, np.where(np.diff(J.indptr) > 1, activity, 0.0))
    by_constant = _compute_least_change(J, np.where(form.b != 0, activity + np.abs(form.b), 0.0))
    if objective_scale:
        costs = np.abs(form.c[: x.size]) / objective_scale + np.sqrt(form.curvature / objective_scale)
        by_constant = np.minimum(by_constant, 1 / costs)
    sizes = np.maximum(np.abs(x), np.where(np.isfinite(by_activity), np.minimum(by_activity, by_constant), 0))
    for block in problem.variables:
        units = by_constant[block.columns]
        unit = units[np.isfinite(units)].max(initial=0.0) or 1.0
        floor = min(1.0, max(unit, np.abs(x[block.columns]).max()))
        sizes[block.columns] = np.maximum(sizes[block.columns], floor)
    return sizes


def estimate_lenient_sizes(problem: FlatProblem, form: ConicForm) -> Array:
    """Each coordinate is given at least the largest absolute value in its variable."""
    sizes = estimate_sizes(problem, form, problem.x)
    for block in problem.variables:
        sizes[block.columns] = np.maximum(sizes[block.columns], np.abs(problem.x[block.columns]).max())
    return sizes


def estimate_auxiliary_sizes(form: ConicForm, sizes: Array) -> Array:
    """The change in each auxiliary variable that matches the size of its rows; 0 if it has none."""
    row_sizes = form.x_magnitudes @ sizes + np.abs(form.b)
    J = form.auxiliary_magnitudes
    return np.nan_to_num(J.T @ row_sizes / J.power(2).sum(axis=0))


def _compute_least_change(J: sp.csr_array, row_sizes: Array) -> Array:
    """For each column, the minimum of sizeᵢ / Jᵢⱼ over the rows of positive size; ∞ if there is none."""
    weights = np.where(row_sizes > 0, 1 / row_sizes, 0.0)
    return 1 / compute_column_maxima(scale_matrix(sp.csr_array(J), rows=weights))


def compute_objective_scale(
    problem: FlatProblem, form: ConicForm, lower: Bound, upper: float, best_x: Array
) -> ObjectiveScale:
    """|p*| if the bounds exclude 0. Otherwise the sum of the magnitudes of the objective's terms.

    A term's magnitude is that of its constants, as ‖b‖² for ‖Ax − b‖², or else that for x of its size.
    """
    terms = split_terms(problem.objective)
    evaluations = [evaluate_magnitude(term, best_x, np.abs(best_x)) for term in terms]
    rounding = DATA_ROUNDING * sum(magnitude.item() for _, magnitude in evaluations)
    if lower.value > rounding or upper < 0:
        variable_terms = [e for term, e in zip(terms, evaluations, strict=True) if not term.is_constant()]
        variable_part = sum(abs(value.item()) for value, _ in variable_terms)
        has_variable_part = variable_part > CANCELLATION * sum(m.item() for _, m in variable_terms)
        limit = CONSTANT_RATIO * variable_part if has_variable_part else math.inf
        nearest = lower.value if upper > 0 else -upper
        farthest = max(abs(upper), nearest) if math.isfinite(upper) else nearest
        return ObjectiveScale(min(nearest, limit), min(farthest, limit))
    sizes = estimate_sizes(problem, form, best_x)
    origin = np.zeros_like(best_x)
    magnitude = (
        sum(
            _get_finite_magnitude(term, origin, origin) or _get_finite_magnitude(term, best_x, sizes)
            for term in terms
        )
        or 1.0
    )
    candidates = [np.where(np.abs(best_x) < threshold * sizes, 0.0, best_x) for threshold in ZERO_THRESHOLDS]
    is_zero = lower.value + 2 * lower.rounding >= -CANCELLATION * lower.magnitude and any(
        _has_zero_objective(problem, x, CANCELLATION) for x in candidates
    )
    if not is_zero:
        return ObjectiveScale(0.0, magnitude)
    is_exact = any(_has_zero_objective(problem, x, EXACT_CANCELLATION) for x in candidates)
    return ObjectiveScale(min(magnitude, 1.0), magnitude, is_zero=True, may_be_tiny=not is_exact)


def _get_finite_magnitude(term: cp.Expression, x: Array, sizes: Array) -> float:
    magnitude = evaluate_magnitude(term, x, sizes, step=1.0).magnitude.item()
    return magnitude if math.isfinite(magnitude) else 0.0


def _has_zero_objective(problem: FlatProblem, x: Array, share: float) -> bool:
    """Whether x is feasible with the objective 0, each up to cancellation, and not merely a small one."""
    value, magnitude = _sum_significant_terms(problem.objective, x, share)
    if not value <= share * magnitude or _has_underflow(problem.objective, x):
        return False
    for block in problem.all_constraints:
        slack, magnitude = _sum_significant_terms(block.slack, x, share)
        if not (block.measure_violation(slack) <= share * block.get_maxima(magnitude)).all():
            return False
    return True


def _has_underflow(expression: cp.Expression, x: Array) -> bool:
    """exp(−800) evaluates to 0, although that infimum is attained nowhere."""
    try:
        with np.errstate(under="raise"):
            evaluate(expression, x)
    except FloatingPointError:
        return True
    return False


def _sum_significant_terms(expression: cp.Expression, x: Array, share: float) -> Evaluation:
    """Terms that are zero by cancellation are left out, so that their magnitude hides no small term."""
    total = np.zeros((2, *expression.shape))
    for term in split_terms(expression):
        value, magnitude = evaluate_magnitude(term, x, np.abs(x))
        total += np.where(np.abs(value) < share * magnitude, 0.0, [value, magnitude])
    return Evaluation(*total)
