"""One SVM for an estimator, solved below `ks.solve` so that the data is validated only once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from karush.core.arrays import Array
from karush.core.data import Data
from karush.core.deadline import Deadline, describe_timeout
from karush.core.errors import NoSolutionError, NotCertifiedError
from karush.core.processes import map_in_processes
from karush.core.threads import parallel_map
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.certificate import Certificate
from karush.duality.families import BoxFamily, Family, FreeMargin, Margin
from karush.duality.families.crammer_singer import CrammerSinger
from karush.duality.stationarity import check_stationarity
from karush.formulations import Formulation
from karush.kernels.decision_functions import FeatureFunction, Function, KernelFunction
from karush.kernels.definitions import Kernel
from karush.kernels.spaces import FeatureSpace, IndefiniteSpace, KernelSpace, Space
from karush.models.solution import Solution, SolverStats
from karush.solvers import native
from karush.solvers.auto import Attempt, describe_failure, find_best_attempt
from karush.solvers.certification import certify
from karush.solvers.exact.rational import is_beta_undetermined
from karush.solvers.native.crammer_singer import find_optimum
from karush.solvers.native.dense import DenseSolver

STATIONARITY_FRACTION = 1e-3  # of tol: the violation at which SMO stops on an indefinite kernel
INTERPRETER_NANOSECONDS = 5e5  # of one solve and its certificate
NANOSECONDS_PER_GRAM_ENTRY = 2.0  # roughly, of the compiled part of a solve
MAX_DENSE_GAP = 1e-9  # whatever tol is, the general methods polish an answer with a larger relative gap


class IterationLimit(Deadline):
    """The deadline of one solve in a fit: it also expires after `max_iter` iterations, unless that is −1."""

    def __init__(self, parent: Deadline, max_iter: int) -> None:
        self.parent = parent
        self.limit = parent.limit
        self.iterations = 0
        self.max_iterations = math.inf if max_iter < 0 else max_iter

    @property
    def start(self) -> float:
        """The parent's, so that both expire when a solver moves it to give up early."""
        return self.parent.start

    @start.setter
    def start(self, value: float) -> None:
        self.parent.start = value

    @property
    def is_reached(self) -> bool:
        return self.iterations >= self.max_iterations

    @property
    def remaining(self) -> float:
        return 0.0 if self.is_reached else super().remaining

    @property
    def started_iterations(self) -> int:
        """`iterations` counts the checks, which come between iterations."""
        return int(min(self.iterations + 1, self.max_iterations))

    def should_continue(self, stage: str, measure: str, value: float) -> bool:
        self.iterations += 1
        return self.parent.should_continue(stage, measure, value) and not self.expired


@dataclass(frozen=True)
class FitSettings:
    tol: float
    max_iter: int
    deadline: Deadline


@dataclass(frozen=True)
class DualSolution:
    """f(x) = beta0 + Σcⱼ K(x, rowⱼ) and its certificate, without the data or the Gram matrix."""

    rows: Array  # the support vectors, among all rows
    c: Array
    beta0: float
    explicit: FeatureFunction | None  # the same f from explicit features: quicker, and with more digits
    certificate: Certificate
    iterations: int
    is_stopped: bool  # whether `max_iter` ended the solve before its certificate held
    rho: float | None = None  # the margin of the ν-SVM, by which f has been divided

    def build_function(self, kernel: Kernel, data: Data) -> Function:
        return self.explicit or KernelFunction(
            kernel, kernel.select_centres(data.X, self.rows), self.c, self.beta0
        )

    def scale(self, factor: float) -> DualSolution:
        """The solution whose f is `factor` times this one. The certificate keeps its units."""
        f = self.explicit
        explicit = f and replace(f, beta=factor * f.beta, b=factor * f.b)
        return replace(self, c=factor * self.c, beta0=factor * self.beta0, explicit=explicit)


@dataclass(frozen=True)
class WarmStart:
    """What a solve leaves for the next one on the same space, at a larger C."""

    certified: CertifiedPoint
    solver: DenseSolver | None


def map_solves[J, R](
    function: Callable[[J], R], jobs: Sequence[J], kernel: Kernel, solve_count: int, row_count: float
) -> list[R]:
    """Run jobs in parallel that make `solve_count` solves in all, of about `row_count` rows each."""
    if not kernel.proven_psd:  # it may be the user's function, which must run in the user's process
        return parallel_map(function, jobs)
    nanoseconds = solve_count * NANOSECONDS_PER_GRAM_ENTRY * row_count**2
    return map_in_processes(function, jobs, solve_count * INTERPRETER_NANOSECONDS, nanoseconds)


def solve_problem(
    problem: Formulation, space: Space, data: Data, settings: FitSettings, start: WarmStart | None = None
) -> tuple[DualSolution, WarmStart | None]:
    """The answer, and a start for a solve at another C.

    The answer is certified optimal, unless `max_iter` stopped the solve or the kernel is indefinite.
    """
    family = problem.family(space, data)
    limit = IterationLimit(settings.deadline, settings.max_iter)
    try:
        if isinstance(space, IndefiniteSpace):
            return _find_stationary_solution(family, settings.tol, limit), None
        return _find_optimal_solution(problem, family, settings.tol, limit, start)
    except NoSolutionError as error:
        message = str(error).replace("finite lam", "finite C")
        raise NoSolutionError(f"{_describe_problem(problem, data)}{message}", error.witness) from None
    except NotCertifiedError as error:
        message = f"{_describe_problem(problem, data)}No answer could be certified. {error}"
        raise NotCertifiedError(message, error.solution) from None


def _find_optimal_solution(
    problem: Formulation, family: Family, tol: float, limit: IterationLimit, start: WarmStart | None
) -> tuple[DualSolution, WarmStart]:
    previous = start.certified if start else None
    solver = start.solver if start else None
    if start is None and type(family) is Margin and native.supports_family(family):
        solver = DenseSolver.create(family.qp)
    candidate = None if previous is None else replace(previous.point, b=None, xi=None, mu=None, rho=None)
    best = _certify_previous_solution(family, candidate, tol, limit)
    if best is None and solver and isinstance(family, Margin) and not family.hard and not limit.expired:
        candidate, best = _solve_dense(solver, family, previous, tol, limit)
    best = best or find_best_attempt(problem, family, tol, limit, candidate, fallback=True)
    if best is None and limit.is_reached:
        raise NotCertifiedError(f"max_iter = {limit.max_iterations} ended the solve before it had a point.")
    if best is None or not (best.optimal or limit.is_reached):
        cause = describe_failure(best, limit, family, "nu" if problem.get_lam() is None else "C")
        uncertified = None
        if best and not limit.expired:  # it evaluates f at the rows of all other classes and folds
            uncertified = Solution.from_point(problem, family, best.certified, best.run)
        raise NotCertifiedError(cause, uncertified)
    space = family.space
    reported = family.to_reported_point(best.certified)
    beta = reported.point.beta
    b = reported.centered_b
    point = best.certified.point
    if isinstance(space, KernelSpace):
        c = space.compute_coefficients(beta)
        explicit = None
    else:
        c = np.sign(family.get_coefficients(point)) * np.maximum(reported.point.alpha, 0)
        explicit = space.build_function(beta, b + family.target_offset)
    used = np.flatnonzero(c)
    solution = DualSolution(
        family.data.active_indices[used],
        c[used],
        float(b - family.compute_offset(beta)),
        explicit,
        best.certified.certificate,
        limit.started_iterations,
        is_stopped=not best.optimal,
        rho=point.rho,
    )
    return solution, WarmStart(best.certified, solver)


def _solve_dense(
    solver: DenseSolver, family: Margin, previous: CertifiedPoint | None, tol: float, limit: IterationLimit
) -> tuple[Candidate | None, Attempt | None]:
    """A start for the general methods, and the answer if it is as accurate as theirs would be."""
    growth = math.inf
    c = np.zeros(family.space.n)
    g = c
    if previous:  # scaling keeps c feasible, and the first Newton step then extrapolates along the path
        point = previous.point
        growth = family.lam / point.lam
        c = family.y * np.where(point.mu > 0, np.minimum(growth * point.alpha, family.C), family.C)
        g = growth * previous.g
    with np.errstate(all="ignore"):
        if not (previous or solver.suits_cold_start(family.y)):
            return None, None
        solution = solver.solve(family.qp, c, g, limit, growth)
    if not np.isfinite(c.sum()):
        return None, None
    candidate = Candidate(solution.beta, alpha=np.abs(c), lam=family.lam)
    if solution.is_converged:
        certified = family.compute_certificate(candidate, tol)
        is_accurate = certified.certificate.optimal and certified.certificate.relative_gap <= MAX_DENSE_GAP
        if is_accurate and not is_beta_undetermined(family, certified):
            return candidate, Attempt(certified, SolverStats("native", "finished"))
    return candidate, None


def _certify_previous_solution(
    family: Family, start: Candidate | None, tol: float, deadline: Deadline
) -> Attempt | None:
    """Once no α is at its upper bound, a larger C has the same solution, which needs only its certificate."""
    if start is None or np.any(start.alpha >= start.lam * family.w * (1 - 1e-9)):
        return None
    certified = certify(family, replace(start, lam=None), tol, deadline)
    return Attempt(certified, SolverStats("native", "finished")) if certified.certificate.optimal else None


def _find_stationary_solution(family: Family, tol: float, limit: IterationLimit) -> DualSolution:
    from karush.solvers.native.nonconvex import find_stationary_point  # it loads numba

    assert isinstance(family, BoxFamily | Margin)
    qp = family.qp
    if np.isinf(qp.upper - qp.lower).any():
        raise ValueError("The kernel is indefinite, so with C=inf the dual can be unbounded. Use a finite C.")
    if isinstance(family, FreeMargin) and not family.is_bounded:
        raise NoSolutionError(
            f"nu = {family.nu:g} is too large, so the dual is infeasible. "
            f"Choose nu of at most {family.max_nu:.10g}."
        )
    # The first step decides among KKT points, and LIBSVM's positive class is the earlier one.
    classes = family.data.classes
    sign = -1 if len(classes) and classes[0] < classes[1] else 1
    variables, intercepts = find_stationary_point(qp, sign, STATIONARITY_FRACTION * tol, limit)
    indices = family.data.active_indices
    certificate = check_stationarity(qp, variables, intercepts, tol, indices)
    if not (certificate.stationary or limit.is_reached):
        cause = f"The kernel is indefinite, and SMO found {certificate.format_summary()}. Try clip=True."
        raise NotCertifiedError(describe_timeout(limit) if limit.expired else cause)
    c = qp.sum_by_row(variables)
    used = np.flatnonzero(c)
    beta0 = float(intercepts.mean()) + family.target_offset
    is_stopped = not certificate.stationary
    solution = DualSolution(
        indices[used], c[used], beta0, None, certificate, limit.started_iterations, is_stopped
    )
    # Two intercepts are b − ρ and b + ρ. LIBSVM divides by ρ, although here it can be negative.
    rho = float(intercepts[-1] - intercepts[0]) / 2
    return replace(solution.scale(1 / rho), rho=rho) if rho else solution


def solve_crammer_singer(space: FeatureSpace, data: Data, C: float, settings: FitSettings) -> DualSolution:
    """The joint SVM of all classes, whose c and f have a column for each class."""
    family = CrammerSinger(space, data, C)
    limit = IterationLimit(settings.deadline, settings.max_iter)
    best = Attempt(find_optimum(family, settings.tol, limit), SolverStats("native", "finished"))
    if not (best.optimal or limit.is_reached):
        raise NotCertifiedError(f"No answer could be certified. {describe_failure(best, limit, family, 'C')}")
    point = best.certified.point
    return DualSolution(
        data.active_indices,
        family.get_coefficients(point),
        0.0,
        FeatureFunction(space.kernel, space.origin, point.beta, 0.0),
        best.certified.certificate,
        limit.started_iterations,
        is_stopped=not best.optimal,
    )


def _describe_problem(problem: Formulation, data: Data) -> str:
    """The start of an error message, which tells the SVMs of one fit or search apart."""
    if not len(data.classes):
        return ""
    lam = problem.get_lam()
    return "Classes {} and {}".format(*np.sort(data.classes)) + (f" at C = {lam:g}: " if lam else ": ")


def stack_feature_functions(solutions: Sequence[DualSolution]) -> FeatureFunction | None:
    """One function with a column for each solution, if all have explicit features."""
    explicit = [solution.explicit for solution in solutions if solution.explicit]
    if len(explicit) < len(solutions):
        return None
    kernel = explicit[0].kernel
    origin = explicit[0].origin
    b = np.array([f.b if f.origin is origin else f(origin[None, :])[0] for f in explicit])
    return FeatureFunction(kernel, origin, np.column_stack([f.beta for f in explicit]), b)
