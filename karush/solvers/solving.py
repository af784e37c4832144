"""`ks.solve`, and the maps between lam and the slack budget or nu."""

import warnings
from dataclasses import replace

from numpy.typing import ArrayLike

from karush.core.arrays import Matrix
from karush.core.deadline import Deadline, describe_timeout, enforce_time_limit
from karush.core.errors import NoSolutionError, NotCertifiedError, NotOptimalWarning
from karush.core.parameters import positive
from karush.core.threads import limit_blas_threads
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.families import Family
from karush.formulations import Formulation, NuMargin, Penalized, SlackBudget
from karush.kernels.definitions import KernelLike, as_kernel
from karush.models.solution import Solution
from karush.solvers import native
from karush.solvers.auto import can_standardize, describe_failure, find_best_attempt
from karush.solvers.bridge import GRACE_SECONDS, is_user_defined
from karush.solvers.certification import certify, check_solution_exists, polish
from karush.solvers.declaration_check import check_declaration, matches_optimal_value
from karush.solvers.protocol import CvxpySolver, NativeSolver, SolverSettings
from karush.solvers.table import EXP, Options, get_solver


def solve(
    problem: Formulation,
    X: Matrix | ArrayLike,
    y: ArrayLike | None = None,
    *,
    solver: str = "auto",
    weights: ArrayLike | None = None,
    tol: float = 1e-6,
    time_limit: float | None = None,
    warm_start: Solution | None = None,
    options: Options | None = None,
) -> Solution:
    """Solve a problem on data, and certify the answer.

    The certificate is computed from the data, whatever the solver reports. An answer is optimal if
    (upper − lower) / abs(upper) ≤ tol for its bounds, and each KKT residual is at most √tol.

    Parameters
    ----------
    problem : Formulation
        The problem and its parameters, such as ``ks.Penalized(lam=1, kernel="rbf")`` or ``ks.Logistic()``.
    X : array-like, DataFrame or sparse matrix of shape (n, p)
        One data point per row; for ``kernel="precomputed"``, the Gram matrix.
    y : array-like of shape (n,), optional
        Labels of any sortable type; of two classes, the later one is +1. Real targets for
        `EpsilonRegression`. `OneClass` ignores it.
    solver : str, default "auto"
        "auto" returns a certified answer, polished to rounding error, or raises. "native", or a CVXPY
        solver such as "OSQP", returns that solver's answer with its verdict; a CVXPY solver gets the
        data unscaled. `ks.list_solvers` lists them.
    weights : array-like of shape (n,), optional
        Each row's factor on its loss. Weight 2 is the same as two rows, and weight 0 as none.
    tol : float, default 1e-6
        The largest relative duality gap that counts as optimal.
    time_limit : float, optional
        Seconds for the whole call, with any solver.
    warm_start : Solution, optional
        A solution on the same rows to start from. A CVXPY solver refuses it.
    options : dict, optional
        Settings for the named CVXPY solver, which override those that `tol` and `time_limit` set.

    Returns
    -------
    Solution
        With `beta`, `beta0`, `alpha`, `objective`, `certificate` and `predict`.

    Raises
    ------
    NoSolutionError
        If the problem has no solution, such as a hard margin for overlapping classes.
    NotCertifiedError
        If "auto" certifies no answer, or a named solver returns none. Its `solution` is the best found.
    UnsupportedProblemError
        If the named solver does not handle this class of problem.
    ValueError
        If an argument is invalid, or a subclass declares another problem than its family.

    Warns
    -----
    NotOptimalWarning
        If a named solver's answer fails the certificate.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.Penalized(lam=10), [[0], [1], [3], [4]], ["no", "no", "yes", "yes"])
    >>> solution.certificate.optimal
    True
    >>> solution.beta.round(9).tolist(), round(solution.beta0, 9), solution.support.tolist()
    ([1.0], -2.0, [1, 2])
    >>> solution.predict([[2.5]]).tolist()
    ['yes']
    """
    if not isinstance(problem, Formulation):
        raise ValueError(f"problem must be a formulation such as ks.Penalized(lam=1), but it is {problem!r}.")
    tol = check_tol(tol)
    method = str(solver).lower()
    if options and method in ("auto", "native"):
        raise ValueError("options belong to one CVXPY solver, so name it with solver=.")
    with enforce_time_limit(time_limit) as deadline:
        data = problem.data(X, y, weights)
        family = problem.family(problem.space(data), data)
        start = None if warm_start is None else _convert_warm_start(family, warm_start)
        try:
            if method in ("auto", "native"):
                parameter = next(iter(problem.get_regularization()), None)
                solution = solve_family(problem, family, tol, deadline, start, parameter, method)
            else:
                solution = _solve_named(
                    problem, family, CvxpySolver(get_solver(solver), options or {}), tol, deadline, start
                )
        except NoSolutionError as error:
            if not is_user_defined(problem):
                raise
            check_declaration(problem, family, None, deadline)
            raise NoSolutionError(f"{_describe_scope(problem, family)} {error}", error.witness) from None
    if not solution.certificate.optimal:
        verdict = solution.certificate.format_summary()
        message = f"{solution.solver} said {solution.status!r}, and its answer is {verdict}."
        if is_user_defined(problem):
            scope = _describe_scope(problem, family)
            solution = replace(solution, certificate=solution.certificate.add_note(scope))
            message += f" {scope}"
        warnings.warn(message, NotOptimalWarning, stacklevel=2)
    return solution


def check_tol(tol: float) -> float:
    if positive("tol", tol) >= 1:
        raise ValueError(f"tol is a relative gap and must be below 1, but it is {tol}. Try tol=1e-6.")
    return float(tol)


def solve_family(
    problem: Formulation,
    family: Family,
    tol: float,
    deadline: Deadline,
    start: Candidate | None,
    parameter: str | None,
    method: str = "auto",
) -> Solution:
    """Solve by "auto" or "native". `parameter` is the caller's name for the regularisation."""
    if method == "native":
        NativeSolver().check_support(problem, family)
    with limit_blas_threads():
        best = find_best_attempt(problem, family, tol, deadline, start, fallback=method == "auto")
        solution = Solution.from_point(problem, family, best.certified, best.run) if best else None
    if best is None or solution is None or (method == "auto" and not solution.certificate.optimal):
        cause = describe_failure(best, deadline, family, parameter)
        verdict = f" The best answer is {solution.certificate.format_summary()}." if solution else ""
        raise NotCertifiedError(f"No answer could be certified. {cause}{verdict}", solution)
    if solution.certificate.optimal:
        check_declaration(problem, family, best.certified, deadline)
    if start is not None and best.run.solver != "native":
        warnings.warn(
            f"warm_start led to no certified answer, so {best.run.solver} started anew.", stacklevel=3
        )
    return solution


def _solve_named(
    problem: Formulation,
    family: Family,
    solver: CvxpySolver,
    tol: float,
    deadline: Deadline,
    start: Candidate | None,
) -> Solution:
    if family.logistic and EXP in solver.backend.accepts:
        check_solution_exists(family, deadline)  # without a minimiser it would run to its last iteration
    # Solvers measure their error in their own ways, so ask for more than the certificate needs.
    candidate, stats = solver.solve(problem, family, SolverSettings(max(tol * 1e-4, 1e-10), deadline, start))
    certification_deadline = deadline.extend_by(GRACE_SECONDS)
    certified = None if candidate is None else certify(family, candidate, tol, certification_deadline)
    if certified is None or not certified.certificate.optimal:
        check_solution_exists(family, deadline)
    if certified is None:
        remedy = "Try the solver auto" + (
            ", which centres and rescales the data." if can_standardize(family) else "."
        )
        cause = f"It said {stats.status!r}, but no infeasibility certificate was found. {remedy}"
        raise NotCertifiedError(
            f"{stats.solver} gave no answer. {describe_timeout(deadline) if deadline.expired else cause}"
        )
    reference = None
    may_be_zero = (
        certified.certificate.lower < 0 <= certified.certificate.upper or certified.certificate.gap_scale
    )
    if (certified.certificate.relative_gap < 1e-2 or may_be_zero) and not family.logistic:
        polished = polish(family, certified, certification_deadline)
        reference = polished if polished.certificate.optimal else None
    if reference and not certified.certificate.optimal:
        certified = _tighten_certificate(problem, family, certified, reference)
    if certified.certificate.optimal and not matches_optimal_value(problem, certified, stats.objective):
        check_declaration(problem, family, certified, deadline)
    return Solution.from_point(problem, family, certified, stats, reference)


def _tighten_certificate(
    problem: Formulation, family: Family, original: CertifiedPoint, polished: CertifiedPoint
) -> CertifiedPoint:
    """A solver's own variables can be optimal though the rest of its answer is too inaccurate to show it."""
    if problem.is_dual:  # any feasible β gives an upper bound
        certified = replace(
            original, certificate=replace(original.certificate, upper=polished.certificate.upper)
        )
        note = "α is the solver's; the primal bound is from a polished β."
    else:
        point = original.point
        point = replace(polished.point, beta=point.beta, b=point.b, rho=point.rho, xi=None, mu=None)
        certified = certify(family, point, original.certificate.tol)
        note = "β and β₀ are the solver's; its multipliers needed polishing."
    certificate = certified.certificate.add_note(note)
    return replace(certified, certificate=certificate) if certificate.optimal else original


def _describe_scope(problem: Formulation, family: Family) -> str:
    return (
        f"This verdict is about the problem of the family {type(family).__name__}, "
        f"which may differ from the one that {type(problem).__name__} declares."
    )


def _convert_warm_start(family: Family, previous: Solution) -> Candidate:
    data = family.data
    if not isinstance(previous, Solution) or len(previous.alpha) != len(data.codes):
        raise ValueError(f"warm_start must be a Solution for the same {len(data.codes):,} rows.")
    if previous.model.task != data.task:
        raise ValueError(f"warm_start is a solution for {previous.model.task}, but this is {data.task}.")
    if len(data.classes) and len(previous.classes) != len(data.classes):
        raise ValueError(f"warm_start has {len(previous.classes)} classes, but y has {len(data.classes)}.")
    return native.get_methods(family).convert_start(family, previous)


def budget_from_lam(
    X: Matrix | ArrayLike,
    y: ArrayLike,
    *,
    lam: float,
    kernel: KernelLike = "linear",
    weights: ArrayLike | None = None,
) -> float:
    """Return the budget at which `SlackBudget` has the solution of `Penalized(lam)`.

    It is the total slack Σwᵢξᵢ of that solution.

    Parameters
    ----------
    X : array-like of shape (n, p)
        The data points.
    y : array-like of shape (n,)
        Labels of two classes.
    lam : float
        The coefficient of the slack in `Penalized`.
    kernel : Kernel, str or callable, default "linear"
        The kernel of both problems.
    weights : array-like of shape (n,), optional
        The weights w.

    Returns
    -------
    float
        The budget.

    Raises
    ------
    NotCertifiedError
        If `Penalized` could not be solved.

    Examples
    --------
    >>> import karush as ks
    >>> round(ks.budget_from_lam([[-1], [1]], [0, 1], lam=0.25), 9)
    1.0
    """
    return float(solve(Penalized(lam=lam, kernel=as_kernel(kernel)), X, y, weights=weights).budget or 0)


def lam_from_budget(
    X: Matrix | ArrayLike,
    y: ArrayLike,
    *,
    budget: float,
    kernel: KernelLike = "linear",
    weights: ArrayLike | None = None,
) -> float:
    """Return a lam at which `Penalized` has the solution of `SlackBudget(budget)`.

    Parameters
    ----------
    X : array-like of shape (n, p)
        The data points.
    y : array-like of shape (n,)
        Labels of two classes.
    budget : float
        The bound on the total slack Σwᵢξᵢ.
    kernel : Kernel, str or callable, default "linear"
        The kernel of both problems.
    weights : array-like of shape (n,), optional
        The weights w.

    Returns
    -------
    float
        The value of lam; 0 if the solution is β = 0.

    Raises
    ------
    NoSolutionError
        If no classifier has so little slack.

    Examples
    --------
    >>> import karush as ks
    >>> round(ks.lam_from_budget([[-1], [1]], [0, 1], budget=1), 9)
    0.25
    """
    return float(solve(SlackBudget(budget=budget, kernel=as_kernel(kernel)), X, y, weights=weights).lam or 0)


def nu_from_lam(
    X: Matrix | ArrayLike,
    y: ArrayLike,
    *,
    lam: float,
    kernel: KernelLike = "linear",
    weights: ArrayLike | None = None,
) -> float:
    """Return the nu at which `NuMargin` has the solution of `Penalized(lam)`.

    It is Σαᵢ/(lam·Σwᵢ) for the multipliers of that solution.

    Parameters
    ----------
    X : array-like of shape (n, p)
        The data points.
    y : array-like of shape (n,)
        Labels of two classes.
    lam : float
        The finite coefficient of the slack in `Penalized`.
    kernel : Kernel, str or callable, default "linear"
        The kernel of both problems.
    weights : array-like of shape (n,), optional
        The weights w.

    Returns
    -------
    float
        The value of nu. It does not rise with lam, but it can stay level over an interval.

    Raises
    ------
    NotCertifiedError
        If `Penalized` could not be solved.

    Examples
    --------
    >>> import karush as ks
    >>> round(ks.nu_from_lam([[-1], [1]], [0, 1], lam=2), 9)
    0.25
    """
    solution = solve(Penalized(lam=positive("lam", lam), kernel=as_kernel(kernel)), X, y, weights=weights)
    return min(float(solution.alpha.sum() / (lam * solution.data.weights.sum())), 1.0)


def lam_from_nu(
    X: Matrix | ArrayLike,
    y: ArrayLike,
    *,
    nu: float,
    kernel: KernelLike = "linear",
    weights: ArrayLike | None = None,
) -> float:
    """Return a lam at which `Penalized` has the solution of `NuMargin(nu)`.

    It is 1/(ρ·Σwᵢ) for the ρ of that solution.

    Parameters
    ----------
    X : array-like of shape (n, p)
        The data points.
    y : array-like of shape (n,)
        Labels of two classes.
    nu : float
        The parameter of `NuMargin`.
    kernel : Kernel, str or callable, default "linear"
        The kernel of both problems.
    weights : array-like of shape (n,), optional
        The weights w.

    Returns
    -------
    float
        The value of lam.

    Raises
    ------
    NoSolutionError
        If nu is too large, or gives β = 0. The message has the range of nu that works.

    Examples
    --------
    >>> import karush as ks
    >>> round(ks.lam_from_nu([[-1], [1]], [0, 1], nu=0.25), 9)
    2.0
    """
    return float(solve(NuMargin(nu=nu, kernel=as_kernel(kernel)), X, y, weights=weights).lam or 0)
