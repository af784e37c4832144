"""`ks.prove` finds the fractions of a proof, and `ks.check_proof` takes them from someone else."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.core.deadline import Deadline
from karush.core.errors import NotCertifiedError
from karush.core.parameters import positive
from karush.duality.candidate import Candidate
from karush.duality.exact.conditions import to_fractions
from karush.duality.exact.proof import Proof
from karush.duality.exact.statement import Statement, parse_fraction
from karush.duality.families import Margin
from karush.formulations import Formulation
from karush.models.solution import Solution
from karush.solvers.certification import check_solution_exists
from karush.solvers.exact.active_set import ExactAnswer, solve_exactly
from karush.solvers.native.svm import polish_margin

RELATIVE_PERTURBATION = Fraction(1, 10**9)  # a relative change in lam that seldom changes the active set
MAX_BUDGET_STEPS = 60


def prove(solution: Solution, *, time_limit: float = 60.0) -> Proof:
    """Find the exact optimum of a small SVM in fractions, and check it with no tolerance.

    Each float in the problem and the data means its shortest decimal, so 0.1 is 1/10.

    Parameters
    ----------
    solution : Solution
        An answer to an SVM with the L2 penalty and a linear or polynomial kernel, on up to 200 rows.
        It is only a starting point, and need not be accurate.
    time_limit : float, default 60
        The limit in seconds.

    Returns
    -------
    Proof
        The optimum, for which every KKT condition holds exactly.

    Raises
    ------
    ValueError
        If the problem has no rational solution or is too large.
    NoSolutionError
        If the problem has no solution.
    NotCertifiedError
        If no proof is found in time.

    Examples
    --------
    >>> import karush as ks
    >>> ks.prove(ks.solve(ks.Penalized(lam=0.1), [[0], [1], [3], [4]], [-1, -1, 1, 1])).objective
    Fraction(9, 40)
    """
    if not isinstance(solution, Solution):
        raise ValueError(f"prove takes the result of ks.solve, not a {type(solution).__name__}.")
    statement = Statement.from_problem(solution.problem, solution.data)
    with Deadline(positive("time_limit", time_limit, infinite=True)) as deadline:
        if statement.budget is None:
            lam = statement.lam
            answer = _solve_at_lam(statement, solution, lam, deadline)
        else:
            lam, answer = _solve_for_budget(statement, statement.budget, solution, deadline)
    proof = _build_proof(statement, answer.alpha, answer.beta0, lam)
    if not proof.optimal:
        raise NotCertifiedError(
            f"The exact checker rejected the fractions. {proof.format_summary()}", solution
        )
    return proof


def check_proof(
    problem: Formulation,
    X: Matrix | ArrayLike,
    y: ArrayLike,
    *,
    alpha: Any,
    beta0: Any,
    beta: Any = None,
    f: Any = None,
    weights: ArrayLike | None = None,
) -> Proof:
    """Check given fractions against the KKT conditions of an SVM, with no tolerance.

    An entry may be a fraction, an integer, text such as "2/3", or a float, which means its shortest decimal.

    Parameters
    ----------
    problem : Formulation
        An SVM with the L2 penalty and a linear or polynomial kernel.
    X : array_like of shape (n, p)
        The rows; up to 200.
    y : array_like of shape (n,)
        The labels of two classes.
    alpha : array_like of shape (n,)
        The Lagrange multipliers, not multiplied by y.
    beta0 : Fraction, int, float or str
        The intercept.
    beta : array_like of shape (p,), optional
        The weights, for the linear kernel. They are checked against Σαᵢyᵢxᵢ.
    f : array_like of shape (n,), optional
        The decision function at the rows. It is checked against `alpha` and `beta0`.
    weights : array_like of shape (n,), optional
        The factor on each row's slack.

    Returns
    -------
    Proof
        Its `optimal` and `failures` give the verdict.

    Raises
    ------
    ValueError
        If the problem is not supported, or an argument has the wrong length or an entry that is no number.

    Examples
    --------
    >>> import karush as ks
    >>> X = [[0], [1], [3], [4]]
    >>> ks.check_proof(ks.Penalized(), X, [-1, -1, 1, 1], alpha=[0, "1/2", "1/2", 0], beta0=-2).optimal
    True
    """
    statement = Statement.from_problem(problem, Data.from_arrays(X, y, weights))
    n, p = statement.space.X.shape
    if beta is not None and not statement.linear:
        raise ValueError("A kernel proof has alpha, beta0 and f, but no beta. Leave beta out.")
    alpha = _parse_entries("alpha", alpha, n)
    lam = statement.lam
    if lam is None:  # if any slack is spent, the budget's multiplier is the bound that α reaches
        lam = max(max(a / w for a, w in zip(alpha, statement.w, strict=True) if w), Fraction(0))
    recovered = _build_proof(statement, alpha, _parse_entries("beta0", beta0, 1)[0], lam)
    beta = recovered.beta if beta is None else list(_parse_entries("beta", beta, p))
    return Proof(
        statement,
        recovered.alpha,
        recovered.beta0,
        beta,
        recovered.f if f is None else list(_parse_entries("f", f, n)),
        lam,
    )


def _parse_entries(name: str, values: Any, count: int) -> Array:
    entries = np.asarray(values, dtype=object).ravel()
    if len(entries) != count:
        raise ValueError(f"{name} has {len(entries)} entries. Give it {count}.")
    return np.array([parse_fraction(entry, f"Each entry of {name}") for entry in entries], dtype=object)


def _build_proof(statement: Statement, alpha: Array, beta0: Fraction, lam: Any) -> Proof:
    c = statement.y * alpha
    space = statement.space
    beta = list(space.compute_beta(c)) if statement.linear else None
    return Proof(
        statement, [parse_fraction(a) for a in alpha], beta0, beta, list(space.matvec(c) + beta0), lam
    )


def _solve_at_lam(statement: Statement, solution: Solution, lam: Any, deadline: Deadline) -> ExactAnswer:
    """Find the active set in floats, where steps are cheap, and go on from there in fractions."""
    data = solution.data
    C = statement.compute_caps(lam)
    family = Margin(solution.problem.space(data), data, float(lam))
    approximate = family.compute_certificate(
        Candidate(alpha=np.nan_to_num(solution.alpha[data.active_indices])), 1e-6
    )
    guess = np.clip(np.nan_to_num(polish_margin(family, approximate, deadline).alpha), 0, family.C)
    statement.check_digit_count(int(np.count_nonzero((guess > 0) & (guess < family.C))))
    capped = data.scatter_to_all_rows(guess >= family.C) > 0
    start = np.where(capped, C, np.minimum(to_fractions(data.scatter_to_all_rows(guess)), C))
    answer = None if deadline.expired else solve_exactly(statement.space, statement.y, C, start, deadline)
    if deadline.expired and answer is None:
        raise NotCertifiedError(
            f"No proof was found within {deadline.limit:g} s. Raise time_limit, "
            "or round X to fewer decimals.",
            solution,
        )
    if answer is None:
        check_solution_exists(family, deadline)
        raise NotCertifiedError("The exact search found no optimum. Use a finite or a smaller lam.", solution)
    return answer


def _solve_for_budget(
    statement: Statement, budget: Fraction, solution: Solution, deadline: Deadline
) -> tuple[Fraction, ExactAnswer]:
    """The lam whose optimum spends the budget. Slack is piecewise linear in lam, so a secant finds it."""
    y = statement.y
    w = statement.w
    for constant in (parse_fraction(solution.beta0), Fraction(1), Fraction(-1)):
        if statement.compute_slack(0 * y + constant) <= budget:
            return Fraction(0), ExactAnswer(0 * y, constant, 0 * y, y)

    def compute_excess(lam: Fraction) -> tuple[Fraction, ExactAnswer]:
        answer = _solve_at_lam(statement, solution, lam, deadline)
        return statement.compute_slack(answer.g + answer.beta0) - budget, answer

    low = Fraction(0)
    high = math.inf
    lam = parse_fraction(solution.lam or 1 / float(w.sum()))
    for _ in range(MAX_BUDGET_STEPS):
        excess, answer = compute_excess(lam)
        if not excess:
            return lam, answer
        low, high = (lam, high) if excess > 0 else (low, lam)  # type: ignore[assignment]
        nearby = lam * (1 + RELATIVE_PERTURBATION if excess > 0 else 1 - RELATIVE_PERTURBATION)
        slope = (compute_excess(nearby)[0] - excess) / (nearby - lam)
        lam = lam - excess / slope if slope else low
        if not low < lam < high:
            lam = parse_fraction(float(2 * low if high == math.inf else (low + high) / 2))
    raise NotCertifiedError(
        "No lam spends this budget exactly; it may be just below the least slack. Raise it a little.",
        solution,
    )
