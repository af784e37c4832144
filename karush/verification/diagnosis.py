"""Run the trials of one form, and decide: certified, a wrong declaration, or undecided.

A solver's status is never enough. A declaration is called wrong only for what happens in two sets of units
and is then checked on the declared problem itself.
"""

import math
from collections.abc import Callable
from copy import deepcopy
from itertools import combinations
from typing import cast

import cvxpy as cp
import numpy as np

from karush.core.deadline import Deadline
from karush.core.interruptible import run_interruptibly
from karush.formulations import Formulation
from karush.models.solution import SolverStats
from karush.solvers.auto import can_standardize
from karush.solvers.bridge import estimate_solve_seconds, run_solver
from karush.solvers.generic.kkt import kkt
from karush.solvers.table import get_solver
from karush.verification.answers import Answer, compute_range, find_disagreement
from karush.verification.report import CERTIFIED, UNDECIDED, WRONG, FormulationResult, build_result
from karush.verification.trials import MIN_DIAGNOSED_ERROR, NOT_DCP, Settings, Trial, generate_trials

SOLVED_TOL = 1e-8  # the accuracy at which a declared problem counts as solved
SAME_FAILURE_TOL = 1e-4  # the relative difference below which two failures are the same
KKT_SOLVE_COUNT = 3  # roughly what `kkt` costs, in solves of the problem
SMALL_ROUNDING_ERROR = 1e-12  # a relative gap that standardising would not reduce much

type CheckedForm = tuple[FormulationResult, Answer | None]


def check_form(form: Formulation, reference: Answer, settings: Settings) -> CheckedForm:
    """The form's result, and its answer if that is certified."""
    trials: list[Trial] = []
    passed = None
    diagnosis = None  # stays None if time runs out
    with settings.suppress_timeout():
        is_suspect = False
        for trial in generate_trials(form, reference, settings):
            if _has_passed(trial, reference):
                passed = passed or trial
                is_suspect = is_suspect or any(_misses_value(other, settings.deadline) for other in trials)
            trials.append(trial)
            if passed and not is_suspect:
                break
        if passed:
            diagnosis = _find_wrong_value(trials, settings.deadline) if is_suspect else ""
        else:
            diagnosis = _diagnose_declaration(trials, reference, settings.deadline)
    failed = [trial for trial in trials if not _has_passed(trial, reference)]
    best = passed if passed and diagnosis == "" else min(failed, key=lambda trial: trial.rank, default=None)
    if best is None:
        reason = describe_timeout(settings.deadline) if diagnosis is None else "no scale suits a solver"
        return FormulationResult(form, "", "not run", UNDECIDED, reason), None
    outcome = CERTIFIED if best is passed else WRONG if diagnosis else UNDECIDED
    reason = diagnosis or ""
    if outcome == UNDECIDED:
        reason = best.read_error or describe_failure(best.stats, best.answer, settings)
    stats = best.stats
    if settings.solver and settings.solver.name != stats.solver and stats.status != NOT_DCP:
        stats = SolverStats(f"{stats.solver} ({settings.solver.name} cannot take it)", stats.status)
    result = build_result(form, stats, outcome, reason, best.answer, reference)
    return result, best.answer if outcome == CERTIFIED else None


def describe_failure(stats: SolverStats, answer: Answer | None, settings: Settings) -> str:
    """What is known of a solve that did not pass."""
    if settings.deadline.expired:
        return describe_timeout(settings.deadline)
    if stats.status == NOT_DCP:
        return "its declared problem breaks CVXPY's rules for convexity (DCP), so it cannot be solved"
    is_stopped = stats.status == "user_limit"
    claim = f"{stats.solver} stopped early" if is_stopped else f"{stats.solver} said {stats.status!r}"
    if answer is None:
        return f"{claim} and gave no answer"
    certificate = answer.certified.certificate
    if certificate.optimal:
        return f"{claim} and its answer is certified, but the declared objective misses the optimal value"
    reason = f"{claim}, and {certificate.reason}"
    if is_stopped or not settings.tol < certificate.relative_gap < min(10 * certificate.rounding, 0.1):
        return reason
    can_rescale = certificate.rounding > SMALL_ROUNDING_ERROR and can_standardize(answer.family)
    advice = "standardise the columns, or use a larger tol" if can_rescale else "use a larger tol"
    return f"{reason}; float64 rounding alone can leave a gap of that size, so {advice}"


def describe_timeout(deadline: Deadline) -> str:
    return f"the time limit of {deadline.limit:g} s ran out"


def _has_passed(trial: Trial, reference: Answer) -> bool:
    """Certified, with the expected value, or else certified as the answer to another problem."""
    if trial.answer is None or not trial.answer.is_certified:
        return False
    return not trial.has_unexpected_value or bool(find_disagreement(trial.answer, reference))


def _diagnose_declaration(trials: list[Trial], reference: Answer, deadline: Deadline) -> str:
    """What is shown to be wrong with the declaration; empty if nothing is."""
    if trials and trials[-1].stats.status == NOT_DCP:
        diagnosis = (
            "its declared problem is not convex: its objective or a constraint has the wrong curvature"
        )
        return diagnosis if _has_wrong_curvature(trials[-1]) else ""
    if not reference.is_certified:  # the rest compares the declaration with a known solution
        return ""
    if _find_in_two_units(trials, lambda trial: _is_infeasible(trial, deadline)):
        return "its declared problem is infeasible, though the problem has a solution"
    if _find_in_two_units(trials, lambda trial: _has_far_better_point(trial, deadline)):
        return (
            "its declared problem is unbounded or has another optimal value: "
            "a feasible point is far better than the certified optimum"
        )
    if diagnosis := _find_wrong_value(trials, deadline):
        return diagnosis
    for first, second in combinations([trial for trial in trials if trial.is_clear_failure], 2):
        if _is_same_failure(first, second, trials) and all(_is_solved(t, deadline) for t in (first, second)):
            return _describe_wrong_answer(first)
    return ""


def _has_wrong_curvature(trial: Trial) -> bool:
    """Whether an expression that must be convex is concave. Other violations of DCP can be harmless."""
    problem = trial.problem.declared.problem
    expressions = [c.expr for c in problem.constraints if isinstance(c, cp.constraints.Inequality)]
    return any(e.is_concave() and not e.is_affine() for e in [_get_cost(problem), *expressions])


def _get_cost(problem: cp.Problem) -> cp.Expression:
    return -problem.objective.expr if isinstance(problem.objective, cp.Maximize) else problem.objective.expr


def _find_wrong_value(trials: list[Trial], deadline: Deadline) -> str:
    """A mistake can be harmless in some units, so the expected value in those does not excuse it."""
    correct_units = {t.problem.unit for t in trials if math.isfinite(t.value) and not t.has_unexpected_value}
    suspects = [trial for trial in trials if trial.problem.unit not in correct_units]
    trial = _find_in_two_units(suspects, lambda trial: _misses_value(trial, deadline))
    if trial is None:
        return ""
    if trial.is_clear_failure:
        return _describe_wrong_answer(trial)
    expected = sum(trial.expected) / 2
    amount = f" by {abs(trial.value / expected - 1):.2g} of it" if 0 < abs(expected) < math.inf else ""
    read_error = f", and {trial.read_error}" if trial.read_error else ""
    return f"the optimal value of its declared problem misses the certified one{amount}{read_error}"


def _misses_value(trial: Trial, deadline: Deadline) -> bool:
    """Whether the declared problem was solved, and its optimal value is not the certified one."""
    if not trial.has_unexpected_value:
        return False
    # A constraint's residual moves the value by its multiplier times that, however small the residual is.
    value_error = sum(
        float(np.sum(np.abs(c.dual_value * c.expr.value)))
        for c in trial.problem.declared.problem.constraints
        if isinstance(c, cp.constraints.Inequality | cp.constraints.Equality) and c.dual_value is not None
    )
    low, high = trial.expected
    return max(low - trial.value, trial.value - high) > 10 * value_error and _is_solved(trial, deadline)


def _find_in_two_units(trials: list[Trial], predicate: Callable[[Trial], bool]) -> Trial | None:
    first = None
    for trial in trials:
        if (first is None or trial.problem.unit != first.problem.unit) and predicate(trial):
            if first is not None:
                return first
            first = trial
    return None


def _is_solved(trial: Trial, deadline: Deadline) -> bool:
    return math.isfinite(trial.value) and _is_optimal(trial.problem.declared.problem, deadline)


def _is_optimal(problem: cp.Problem, deadline: Deadline) -> bool:
    seconds = KKT_SOLVE_COUNT * estimate_solve_seconds(problem)
    return run_interruptibly(
        lambda: kkt(problem, tol=SOLVED_TOL).optimal, deadline=deadline, estimated_seconds=seconds
    )


def _describe_wrong_answer(trial: Trial) -> str:
    assert trial.answer is not None
    reason = trial.answer.certified.certificate.reason
    return f"the answer is optimal for its declared problem but fails its certificate: {reason}"


def _is_same_failure(first: Trial, second: Trial, trials: list[Trial]) -> bool:
    """A solver's error changes with the units. A mistake gives the same f and residual, never a smaller."""
    assert first.answer is not None
    assert second.answer is not None
    a = first.answer.certified
    b = second.answer.certified
    # Solvers rescale too, and can stall at the same point in any units: so require two accuracies.
    is_independent = first.solver != second.solver or first.stats.status == second.stats.status == cp.OPTIMAL
    if first.problem.unit == second.problem.unit or first.accuracy == second.accuracy or not is_independent:
        return False
    if not compute_range(a.g - b.g) <= SAME_FAILURE_TOL * compute_range(a.g):
        return False
    others = [
        t.answer.certified.certificate.residuals for t in trials if t.answer and not t.has_unexpected_value
    ]
    return any(
        math.isclose(residual, b.certificate.residuals.get(name, 0), rel_tol=SAME_FAILURE_TOL)
        and all(other.get(name, 0) > residual / 2 for other in others)
        for name, residual in a.certificate.residuals.items()
        if residual > math.sqrt(max(a.certificate.tol, MIN_DIAGNOSED_ERROR))
    )


def _is_infeasible(trial: Trial, deadline: Deadline) -> bool:
    """Whether the least amount by which all constraints must be relaxed is clearly above 0."""
    if _is_reported_optimal(trial):
        return False
    t = cp.Variable()
    relaxed = [t >= 0]
    for constraint in trial.problem.declared.problem.constraints:
        if isinstance(constraint, cp.constraints.Inequality):
            relaxed.append(constraint.expr <= t)
        elif isinstance(constraint, cp.constraints.Equality):
            relaxed += [constraint.expr <= t, -constraint.expr <= t]
        else:
            relaxed.append(constraint)
    problem = _solve_copy(cp.Minimize(t), relaxed, deadline)
    if problem is None:
        return False
    return cast(float, problem.value) > 10 * MIN_DIAGNOSED_ERROR and _is_optimal(problem, deadline)


def _has_far_better_point(trial: Trial, deadline: Deadline) -> bool:
    """Whether a feasible point beats the certified optimum by more than the size of that optimum."""
    declared = trial.problem.declared.problem
    low, high = trial.expected
    if not math.isfinite(high) or _is_reported_optimal(trial):
        return False
    least_cost = -high if isinstance(declared.objective, cp.Maximize) else low
    improvement = max(high, -low) + 1
    # Strictly inside the inequalities: with a large multiplier, the least violation would gain that much.
    interior = [
        c.expr <= -1e-3 if isinstance(c, cp.constraints.Inequality) else c for c in declared.constraints
    ]
    objective = cp.Minimize(cp.maximum(_get_cost(declared), least_cost - 2 * improvement))
    problem = _solve_copy(objective, interior, deadline)
    if problem is None or not cast(float, problem.objective.value) < least_cost - improvement:
        return False
    return all(np.max(constraint.violation()) <= SOLVED_TOL for constraint in problem.constraints)


def _is_reported_optimal(trial: Trial) -> bool:
    return math.isfinite(trial.value) and trial.stats.status == cp.OPTIMAL


def _solve_copy(
    objective: cp.Minimize, constraints: list[cp.Constraint], deadline: Deadline
) -> cp.Problem | None:
    """A copy, so that the trial's own variables keep their values."""
    deadline.raise_if_expired()
    problem = deepcopy(cp.Problem(objective, constraints))
    stats = run_solver(problem, get_solver("Clarabel"), 1e-10, deadline)
    return problem if stats.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE) else None
