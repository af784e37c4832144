"""`ks.kkt`: the searches of `solvers.generic` propose, and the checker of `duality.generic` decides."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from karush.core.arrays import Array
from karush.core.errors import UnsupportedProblemError
from karush.core.interruptible import run_interruptibly
from karush.core.warning_filters import suppress_warnings
from karush.duality.certificate import PRIMAL
from karush.duality.generic.arguments import read_multipliers, read_stored_multipliers, read_values
from karush.duality.generic.conditions import check_feasibility
from karush.duality.generic.conic import ConicForm, build_conic_form
from karush.duality.generic.problem import FlatProblem, split_by_block
from karush.duality.generic.reading import read_problem
from karush.duality.generic.records import (
    ConstraintArrays,
    build_records,
    shape_given_values,
    shape_point,
    sum_multipliers,
)
from karush.duality.generic.report import KKTReport
from karush.duality.generic.scales import estimate_sizes
from karush.duality.generic.verdict import build_lagrangian, compute_report
from karush.solvers.generic.multipliers import find_multipliers, find_sign_error
from karush.solvers.generic.search import BoundSearch

INFEASIBLE = (
    "the problem is infeasible, as checked Farkas multipliers show "
    "(ks.find_iis(problem) gives the constraints that conflict)"
)
NO_MULTIPLIERS = "no multipliers were found for the best point"
UNBOUNDED = "the problem is unbounded: the objective improves without bound along a checked ray"
SECONDS_PER_NONZERO = 1e-5  # roughly the longest single factorisation or solve


@dataclass(frozen=True)
class SearchResult:
    """Plain data, which a worker process can return. The user's CVXPY objects are attached afterwards."""

    report: KKTReport
    arrays: ConstraintArrays | None
    best_x: Array | None
    ray: Array | None


def kkt(
    problem: cp.Problem,
    *,
    values: Mapping[Any, Any] | None = None,
    multipliers: Mapping[Any, Any] | None = None,
    tol: float = 1e-6,
) -> KKTReport:
    """Check whether a point of a convex CVXPY problem is optimal.

    The solver's status is ignored, and the problem is left as it was. The verdict is "optimal" if
    ``lower ≤ p* ≤ upper`` shows that the objective is within ``tol·|p*|`` of the optimal value p*, every
    constraint holds to `tol`, and the multipliers satisfy the other KKT conditions to √tol. It is
    "not optimal" only on counter-evidence, and "undecided" otherwise.

    Parameters
    ----------
    problem : cvxpy.Problem
        A continuous DCP problem. By default, its present values and multipliers are checked.
    values : dict, optional
        A point to check, keyed by variable, name or index in ``problem.variables()``. A variable that is
        left out has its present value. The multipliers stored in the problem are then ignored.
    multipliers : dict, optional
        Multipliers in the shape and sign of ``dual_value``, keyed by constraint, name or index in
        ``problem.constraints``. Those left out are searched for.
    tol : float, default=1e-6
        The relative accuracy of the objective and the constraints, between 0 and 1.

    Returns
    -------
    KKTReport
        The `verdict` and its `reason`, the bounds `lower` and `upper`, and each condition's residual;
        each variable's value, and each constraint's slack, multiplier and activity.

    Raises
    ------
    ValueError
        If `problem` is not a ``cvxpy.Problem``, `tol` is out of range, or `values` or `multipliers` has
        an unknown key, a wrong shape or an entry that is not finite.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import karush as ks
    >>> x = cp.Variable(name="x")
    >>> problem = cp.Problem(cp.Minimize(cp.square(x)), [x >= 1])
    >>> _ = problem.solve(cp.CLARABEL)
    >>> report = ks.kkt(problem)
    >>> report.verdict, report.lower <= 1 <= report.upper
    ('optimal', True)
    >>> round(report.constraints[0].multiplier, 6), report.constraints[0].active
    (2.0, True)
    >>> ks.kkt(problem, values={x: 1.5}).verdict
    'not optimal'
    """
    _validate_arguments(problem, tol)
    with suppress_warnings():
        point = read_values(problem, values)
        if multipliers is not None:
            given = read_multipliers(problem, multipliers)
        else:
            given = read_stored_multipliers(problem) if values is None else {}
    unset = [variable for variable in problem.variables() if variable.id not in point]
    if not unset:
        return _run_search(problem, point, given, tol)
    report = solve_with_bounds(problem, tol=tol)
    if report.infeasible or report.unbounded or not report.variable_names:
        return report
    obstacle = f"{report.variable_names[unset[0].id]} has no value: solve the problem, or pass values="
    return KKTReport(
        (),
        report.lower,
        report.upper,
        tol,
        obstacle=obstacle,
        solution=report.solution,
        optimal_multipliers=report.optimal_multipliers,
        variable_names=report.variable_names,
        is_maximization=report.is_maximization,
    )


def solve_with_bounds(problem: cp.Problem, *, tol: float = 1e-6) -> KKTReport:
    """Solve a private copy of `problem`, whose stored values are ignored, and report on the best point.

    The report is `optimal`, `infeasible` (both bounds are infinite, with the same sign), `unbounded` (with
    `solution` and `ray`), or undecided with whatever bounds were established.
    """
    _validate_arguments(problem, tol)
    return _run_search(problem, {}, {}, tol)


def _validate_arguments(problem: cp.Problem, tol: float) -> None:
    if not isinstance(problem, cp.Problem):
        raise ValueError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}")
    if not 0 < tol < 1:
        raise ValueError(f"tol must be between 0 and 1, such as 1e-6, not {tol}")


def _run_search(
    problem: cp.Problem, values: dict[int, Array], multipliers: dict[int, Array], tol: float
) -> KKTReport:
    # Points outside an atom's domain are expected, and CVXPY's warnings would be about the private copy.
    with np.errstate(all="ignore"), suppress_warnings():
        try:
            copy = read_problem(problem, values, multipliers)
            form = build_conic_form(copy)
        except UnsupportedProblemError as error:
            return KKTReport((), -math.inf, math.inf, tol, obstacle=str(error))
    seconds = SECONDS_PER_NONZERO * (form.A.nnz + form.P.nnz)
    result = run_interruptibly(_search_and_check, copy, form, tol, not values, estimated_seconds=seconds)
    solution = None if result.best_x is None else shape_point(copy, result.best_x)
    records = build_records(copy, result.arrays) if result.arrays else ()
    optimal_multipliers = None
    if result.arrays and result.arrays.optimal_multipliers is not None:
        optimal_multipliers = sum_multipliers(copy, result.arrays.optimal_multipliers)
    return replace(
        result.report,
        values=shape_given_values(copy) if values else dict(solution) if solution and result.arrays else {},
        constraints=records,
        solution=solution,
        optimal_multipliers=optimal_multipliers,
        ray=None if result.ray is None else shape_point(copy, result.ray),
        variable_names={block.variable.id: block.name for block in copy.variables},
        is_maximization=copy.sign < 0,
    )


def _search_and_check(problem: FlatProblem, form: ConicForm, tol: float, is_solving: bool) -> SearchResult:
    with np.errstate(all="ignore"), suppress_warnings():
        search = BoundSearch(problem, form, tol, is_solving)
        search.find_bounds()
        best_x = search.best_primal[: form.x_size] if search.bounds.upper < math.inf else None
        if search.ray is not None or search.prove_infeasibility():
            return SearchResult(_report_no_solution(search), None, best_x, search.ray)
        if is_solving and best_x is None:
            lower, upper = search.bounds.convert_sign(problem.sign)
            obstacle = "neither a feasible point nor a certificate of infeasibility was found"
            return SearchResult(KKTReport((), lower, upper, tol, obstacle=obstacle), None, None, None)
        return SearchResult(*_check_point(search), best_x, None)


def _check_point(search: BoundSearch) -> tuple[KKTReport, ConstraintArrays]:
    problem = search.problem
    form = search.form
    tol = search.tol
    first = build_lagrangian(problem, form, search.bounds, search.best_dual)
    lagrangian = find_multipliers(first, tol)
    report = compute_report(search.bounds, lagrangian, tol, search.has_slater_point)
    if search.is_solving and report.counter_evidence:  # the fault is the search's, not the user's
        report = replace(report, counter_evidence=(), obstacle=report.obstacle or NO_MULTIPLIERS)
    groups = {condition.group for condition in report.failures}
    if groups and PRIMAL not in groups and report.objective_error <= tol:
        report = replace(report, sign_error=find_sign_error(first, tol))
    optimal_multipliers = None
    if search.best_dual is not search.given:
        entries = np.r_[form.multiplier_map @ search.best_dual.z, form.bound_map @ search.best_dual.z]
        optimal_multipliers = split_by_block(problem.constraints + problem.bounds, entries)
    slacks, active = lagrangian.measure_activity(tol)
    multipliers = lagrangian.given_multipliers + lagrangian.bound_multipliers
    return report, ConstraintArrays(slacks, multipliers, active, optimal_multipliers)


def _report_no_solution(search: BoundSearch) -> KKTReport:
    """No point of an infeasible or unbounded problem is optimal. With no point, there is no verdict."""
    problem = search.problem
    is_infeasible = search.ray is None
    value = problem.sign * (math.inf if is_infeasible else -math.inf)
    statement = INFEASIBLE if is_infeasible else UNBOUNDED
    report = KKTReport((), value, value, search.tol, obstacle=statement, infeasible=is_infeasible)
    if search.is_solving:
        return report
    conditions = check_feasibility(problem, estimate_sizes(problem, search.form, problem.x), search.tol)
    objective = problem.sign * search.bounds.objective
    return replace(report, conditions=tuple(conditions), objective=objective, counter_evidence=(statement,))
