"""The native solvers, and the table that assigns them to each family. The checker tests their answers too."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from karush.core.arrays import Array
from karush.core.deadline import Deadline
from karush.core.errors import UnsupportedProblemError
from karush.core.threads import limit_blas_threads
from karush.duality import families
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.families import Family
from karush.duality.families.smooth import LassoSquaredHinge
from karush.models.solution import Solution, SolverStats
from karush.solvers import infeasibility
from karush.solvers.native import box, budget, l1, l1_hinge, logistic, svm


@dataclass(frozen=True)
class Methods:
    """The searches for one family. Each takes the family first."""

    certify: Callable[[Any, Candidate, float, Deadline], CertifiedPoint]  # completes a point, then checks it
    polish: Callable[[Any, CertifiedPoint, Deadline], Candidate] | None = None
    solve: Callable[[Any, Candidate | None, Deadline], Candidate] | None = None
    check_solution_exists: Callable[[Any, Deadline], None] | None = None
    convert_start: Callable[[Any, Solution], Candidate] = l1.convert_start  # for `warm_start`
    merge_duplicate_rows: Callable[[Any, Array], Candidate] | None = None


METHODS: dict[type, Methods] = {
    families.Margin: Methods(
        svm.certify_margin,
        svm.polish_margin,
        svm.solve_margin,
        infeasibility.check_classes_separable,
        svm.convert_start,
        svm.merge_duplicate_rows,
    ),
    families.BoxFamily: Methods(
        box.certify_box, box.polish_box, box.solve_box, box.check_solution_exists, box.convert_start
    ),
    families.Budget: Methods(
        budget.certify_budget,
        budget.polish_budget,
        budget.solve_budget,
        infeasibility.check_budget_feasible,
        svm.convert_start,
    ),
    families.RidgeLogistic: Methods(
        logistic.certify_logistic,
        logistic.polish_logistic,
        logistic.solve_logistic,
        None,
        logistic.convert_start,
    ),
    families.UnpenalizedLogistic: Methods(
        logistic.certify_unpenalized,
        logistic.polish_logistic,
        logistic.solve_logistic,
        infeasibility.check_minimizer_exists,
        logistic.convert_start,
    ),
    families.LassoHinge: Methods(l1.certify_l1_hinge, l1.polish_l1_hinge, l1_hinge.solve_l1_hinge),
    families.LassoLogistic: Methods(l1.certify_l1_logistic, l1.polish_l1_logistic, l1.solve_l1_logistic),
    LassoSquaredHinge: Methods(
        l1.certify_l1_squared_hinge, l1.polish_l1_squared_hinge, l1.solve_l1_squared_hinge
    ),
    Family: Methods(lambda family, candidate, tol, _: family.compute_certificate(candidate, tol)),
}


def get_methods(family: Family) -> Methods:
    return next(METHODS[base] for base in type(family).__mro__ if base in METHODS)


def supports_family(family: Family) -> bool:
    return get_methods(family).solve is not None


def solve(family: Family, start: Candidate | None, deadline: Deadline) -> tuple[Candidate, SolverStats]:
    """An answer, from an earlier one if there is any: its lam, and its α or (if logistic) its r."""
    find_optimum = get_methods(family).solve
    if find_optimum is None:
        raise UnsupportedProblemError(f"native has no method for {type(family).__name__}.")
    start_time = time.perf_counter()
    start_iterations = deadline.iterations
    with limit_blas_threads(), np.errstate(all="ignore"):
        candidate = find_optimum(family, start, deadline)
    status = "time limit" if deadline.expired else "finished"
    iterations = deadline.iterations - start_iterations
    return candidate, SolverStats("native", status, iterations, solve_time=time.perf_counter() - start_time)
