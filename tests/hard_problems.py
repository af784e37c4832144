"""A seeded generator of degenerate SVM problems, and the comparison of karush with exact arithmetic."""

import math
import warnings
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations_with_replacement

import numpy as np
from lemke import compute_polynomial_gram, compute_rbf_gram, solve_svm, to_fractions

import karush as ks

CERTIFIED = "certified"
NO_SOLUTION = "no solution"
REFUSED = "not certified"
WRONG = "wrong"
FALSE_INFEASIBLE = "false infeasibility"
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Problem:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    lam: float
    kernel: ks.Kernel

    @property
    def kind(self):
        if isinstance(self.kernel, ks.RBF):
            return "RBF, lam ≤ 1e6" if self.lam <= 1e6 else "RBF, larger lam"
        return type(self.kernel).__name__.lower()


def generate_degenerate_rows(rng, n):
    """Rows and labels with duplicates, contradictions, ties, dependent columns or a class of one row."""
    p = int(rng.integers(1, 4)) if rng.random() < 0.85 else n + int(rng.integers(1, 4))
    X = rng.integers(-2, 3, (n, p)).astype(float) if rng.random() < 0.5 else rng.standard_normal((n, p))
    score = X @ rng.integers(-2, 3, p) + rng.choice([0, 1, 5]) * rng.standard_normal(n)
    y = np.where(score > np.median(score), 1, -1)
    if rng.random() < 0.15:
        y[:] = -1
    y[:2] = 1, -1
    for row in range(2, n):
        if rng.random() < 0.15:
            original = rng.integers(row)
            X[row] = X[original]
            y[row] = y[original] * rng.choice([1, -1])
    if rng.random() < 0.2:
        X = np.column_stack([X, X @ rng.integers(-2, 3, p)])
    if rng.random() < 0.2:
        X = np.column_stack([X, np.full(n, rng.choice([0, 1, 0.1]))])
    return X, y


def generate_svm(seed, rows=(2, 9)):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(*rows))
    X, y = generate_degenerate_rows(rng, n)
    X = X * 10.0 ** rng.integers(-6, 7, rng.choice([1, X.shape[1]])) if rng.random() < 0.6 else X
    dispersion = float(np.ptp(X, axis=0).max()) or 1.0
    if rng.random() < 0.35:
        X = X + rng.choice([-1, 0, 1], X.shape[1]) * 10.0 ** rng.integers(0, 9, X.shape[1])
    weights = [np.ones(n), rng.integers(0, 4, n), rng.uniform(0.1, 3, n), 10 ** rng.uniform(-6, 6, n)]
    w = weights[rng.choice(4, p=[0.55, 0.2, 0.1, 0.15])].astype(float)
    w[:2] = np.where(w[:2] > 0, w[:2], 1)
    lam = math.inf if rng.random() < 0.15 else 10.0 ** rng.integers(-8, 11)
    rbf = ks.RBF(gamma=10 ** rng.uniform(-2, 2) / dispersion**2)
    kernel = [ks.Linear(), rbf, ks.Polynomial(degree=2)][rng.choice(3, p=[0.6, 0.3, 0.1])]
    order = rng.permutation(n)
    return Problem(X[order], y[order], w[order], float(lam), kernel)


def solve_reference(problem):
    active = problem.weights > 0
    kernel = problem.kernel
    if isinstance(kernel, ks.RBF):
        K = compute_rbf_gram(problem.X[active], kernel.gamma)
    else:
        K = compute_polynomial_gram(problem.X[active], **vars(kernel))
    return solve_svm(K, problem.y[active], problem.lam, problem.weights[active])


def list_equivalent_forms(problem, optimum):
    """Each formulation with this optimum, and its objective there."""
    lam = problem.lam
    kernel = problem.kernel
    value = float(optimum.objective) if optimum else math.inf
    forms = [(ks.Penalized(lam=lam, kernel=kernel), value), (ks.DualQP(lam=lam, kernel=kernel), value)]
    if lam < math.inf:
        return [*forms, (ks.HingeLoss(ridge=0.5 / lam, kernel=kernel), value / lam)]
    length = math.sqrt(2 * value)
    return [
        *forms,
        (ks.MaxMargin(kernel=kernel), length),
        (ks.GeometricMargin(kernel=kernel), 1 / length),
        (ks.NearestPoints(kernel=kernel), 2 / length),
    ]


def is_infeasibility_certificate(problem, a):
    """Whether Σaᵢyᵢφ(xᵢ) = 0 and yᵀa = 0, in exact arithmetic and to 12 digits of each feature's range."""
    if not (a.min() >= 0 and a.sum() > 0 and not a[problem.weights == 0].any()):
        return False
    X = to_fractions(problem.X[problem.weights > 0])
    c = to_fractions(a * problem.y)[problem.weights > 0]
    X = X - X[0]
    if isinstance(problem.kernel, ks.RBF):  # it can tell any two distinct rows apart
        features = [(row == X).all(axis=1) for row in X]
    else:
        columns = np.column_stack([X, np.ones(len(X), dtype=object)])
        terms = combinations_with_replacement(range(columns.shape[1]), getattr(problem.kernel, "degree", 1))
        features = [columns[:, term].prod(axis=1) for term in terms]
    return all(
        abs(c @ v) <= Fraction(1e-12) * np.abs(c).sum() * int(v.any()) * abs(v * 1).max() for v in features
    )


def is_f_accurate(f, optimum, polished):
    """A certificate promises β to about √tol of its length. A polished answer must be far closer."""
    accuracy, size = (1e-5, np.ptp(optimum.lowest)) if polished else (1e-2, optimum.f_scale)
    outside = np.abs(f - np.clip(f, optimum.lowest, optimum.highest)).max()
    allowed = max(accuracy * size, 1e-6 if polished else 1e-4)  # absolute where β is 0
    return np.ptp(f - optimum.lowest) <= allowed and outside <= accuracy * (1 + size)


def is_solution_accurate(sol, problem, optimum, objective, polished):
    """The objective, both bounds and f, against the exact optimum."""
    f = sol.decision_function(problem.X[problem.weights > 0])
    # The bounds are for the kernel's values in float64, and those of the RBF kernel are a few ulps off.
    error_bound = 1e-12 + (4 * sol.certificate.rounding if isinstance(problem.kernel, ks.RBF) else 0)
    bounds = sol.certificate.lower * (1 - error_bound), sol.certificate.upper * (1 + error_bound)
    return (
        abs(sol.objective / objective - 1) <= 1.01e-6
        and bounds[0] <= objective <= bounds[1]
        and is_f_accurate(f, optimum, polished)
    )


def classify_outcome(problem, choice=0, solver="auto"):
    """What came of solving one of the problem's formulations. A crash propagates."""
    optimum = solve_reference(problem)
    forms = list_equivalent_forms(problem, optimum)
    form, objective = forms[choice % len(forms)]
    limit = TIMEOUT_SECONDS if solver == "auto" else None
    try:
        with warnings.catch_warnings(action="ignore", category=ks.NotOptimalWarning):
            sol = ks.solve(
                form, problem.X, problem.y, weights=problem.weights, solver=solver, time_limit=limit
            )
    except ks.NotCertifiedError:
        return REFUSED
    except ks.NoSolutionError as error:
        return (
            NO_SOLUTION
            if problem.lam == math.inf and is_infeasibility_certificate(problem, error.witness)
            else FALSE_INFEASIBLE
        )
    if not sol.certificate.optimal:
        return REFUSED
    return (
        CERTIFIED
        if optimum and is_solution_accurate(sol, problem, optimum, objective, solver == "auto")
        else WRONG
    )
