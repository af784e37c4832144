"""solver="auto": try one method after another until an answer is certified."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from karush.core.data import is_standardized
from karush.core.deadline import Deadline, describe_timeout, hard_deadline
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.conditions import CANCELLATION_CONDITION, SHIFT_CONDITION
from karush.duality.families import Family
from karush.formulations import Formulation
from karush.kernels.definitions import Precomputed
from karush.kernels.spaces import FeatureSpace, KernelSpace
from karush.models.solution import SolverStats
from karush.solvers import native
from karush.solvers.bridge import generate_scaled_problems
from karush.solvers.certification import certify, check_solution_exists, polish
from karush.solvers.exact import rational
from karush.solvers.native.features import target_gap
from karush.solvers.table import list_accepting_solvers

MAX_FALLBACK_ENTRIES = 1e6  # the largest factor L for which a CVXPY solver is worth trying as a fallback
MIN_OVERRUN_SECONDS = 0.7  # how long certification may continue after the deadline
OVERRUN_FRACTION = 0.25  # or this part of the time limit, if that is longer
STRONGER_PENALTY = {
    "C": "a smaller C",
    "lam": "a smaller lam",
    "ridge": "a larger ridge",
    "budget": "a larger budget",
    "nu": "a larger nu",
}


@dataclass(frozen=True)
class Attempt:
    certified: CertifiedPoint
    run: SolverStats

    @property
    def optimal(self) -> bool:
        return self.certified.certificate.optimal

    @property
    def rank(self) -> tuple[bool, float]:
        """Smaller is better."""
        return not self.optimal, self.certified.certificate.relative_gap


def find_best_attempt(
    problem: Formulation,
    family: Family,
    tol: float,
    deadline: Deadline,
    start: Candidate | None,
    *,
    fallback: bool,
) -> Attempt | None:
    """The first certified answer, or else the best. Without `fallback`, CVXPY is not tried."""
    best = None
    with suppress(TimeoutError):
        if native.supports_family(family):
            with target_gap.set(tol):
                candidate, stats = native.solve(family, start, deadline)
            # The bounds of an unfinished iterate take a product with the whole Gram matrix.
            overrun = max(MIN_OVERRUN_SECONDS, OVERRUN_FRACTION * deadline.limit)
            with hard_deadline.set(Deadline(max(deadline.remaining, 0) + overrun)):
                best = Attempt(certify(family, candidate, tol, deadline), stats)
            if best.optimal and not rational.is_beta_undetermined(family, best.certified):
                return best
            if not best.optimal:
                check_solution_exists(family, deadline)
                merge_rows = native.get_methods(family).merge_duplicate_rows
                if merge_rows and _is_limited_by_rounding(family, best) and not deadline.expired:
                    merged = merge_rows(family, candidate.alpha)
                    best = _select_better(Attempt(certify(family, merged, tol), stats), best)
        if rational.can_solve(family) and not deadline.expired:
            start_time = deadline.elapsed
            if exact := rational.solve_rationally(family, best.certified if best else None, tol, deadline):
                stats = SolverStats("native", "exact", solve_time=deadline.elapsed - start_time)
                best = _select_better(Attempt(exact, stats), best)
        if fallback and not (best and best.optimal):
            for attempt in _solve_with_cvxpy(problem, family, tol, deadline, best):
                best = _select_better(attempt, best)
                if best.optimal:
                    return best
            check_solution_exists(family, deadline)
    return best


def _is_limited_by_rounding(family: Family, attempt: Attempt) -> bool:
    """Whether the answer failed because of a kernel's large coefficients, and not an early stop."""
    certificate = attempt.certified.certificate
    return isinstance(family.space, KernelSpace) and certificate.tol / 1e3 < certificate.rounding < np.inf


def _select_better(attempt: Attempt, other: Attempt | None) -> Attempt:
    return attempt if other is None or attempt.optimal or attempt.rank < other.rank else other


def _solve_with_cvxpy(
    problem: Formulation, family: Family, tol: float, deadline: Deadline, best: Attempt | None
) -> Iterator[Attempt]:
    """Centre and rescale, solve, polish and certify, in each of several units and with two solvers."""
    space = family.space
    entry_count = space.Phi.size if isinstance(space, FeatureSpace) else space.n**2
    if deadline.expired or (best is not None and entry_count > MAX_FALLBACK_ENTRIES):
        return
    for scaled in islice(generate_scaled_problems(problem, family, best.certified if best else None), 3):
        for solver in list_accepting_solvers(scaled.kind)[:2]:
            candidate, stats = scaled.solve(family, solver, 1e-10, deadline)
            if candidate is not None:
                unpolished = Attempt(certify(family, candidate, tol, deadline), stats)
                polished = polish(family, unpolished.certified, deadline)
                yield _select_better(
                    Attempt(polished, replace(stats, solver=f"{stats.solver}, polished")), unpolished
                )
            if deadline.expired:
                return
        check_solution_exists(family, deadline)


def describe_failure(
    best: Attempt | None, deadline: Deadline, family: Family | None = None, parameter: str | None = None
) -> str:
    """Why nothing was certified, as far as the certificate shows it, and the remedies that apply.

    `parameter` is the caller's name for the regularisation: "C", "lam", "ridge" or "budget".
    """
    if deadline.expired:
        return describe_timeout(deadline)
    remedies = ["standardising the columns"] if family and can_standardize(family) else []
    remedies += [STRONGER_PENALTY[parameter]] if parameter else []
    if best is None:
        cause = "No solver returned an answer."
    elif SHIFT_CONDITION in (certificate := best.certified.certificate).residuals:
        cause = "The Gram matrix has too few digits: the multipliers magnify its rounding to the size of f."
        remedies += ["a Gram matrix that is computed and stored in float64"]
    elif certificate.tol / 10 < certificate.rounding < np.inf:
        cause = (
            "float64 cannot decide this problem: rounding alone leaves a relative gap of about "
            f"{certificate.rounding:.0e}."
        )
        remedies += ["a larger tol"] if certificate.rounding < 0.1 else []
    elif any(condition.name == CANCELLATION_CONDITION for condition in certificate.failures):
        cause = "float64 cannot decide this problem: the multipliers cancel to far below their size."
    else:
        cause = "No solver reached the tolerance, and the cause is unknown."
    return f"{cause} Try {', or '.join(remedies)}." if remedies else cause


def can_standardize(family: Family) -> bool:
    """Whether the rows are features, and standardising would change them much."""
    kernel = getattr(family.space, "similarity", family.space.kernel)
    return not isinstance(kernel, Precomputed) and not is_standardized(family.data.active_X)
