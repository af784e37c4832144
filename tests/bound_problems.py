"""Seeded problems for every formulation, their optimal values from other tools, and arbitrary points."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import cvxpy as cp
import numpy as np
from hard_problems import generate_svm, solve_reference
from scipy.spatial.distance import cdist

import karush as ks
from karush.core.warning_filters import suppress_warnings
from karush.duality.candidate import Candidate
from karush.solvers.certification import certify

NO_INTERCEPT = ", no intercept"
HARD_MARGINS = ("GeometricMargin", "MaxMargin", "NearestPoints")
VARIANTS = (
    *HARD_MARGINS,
    *("SlackBudget", "Penalized", "DualQP", "HingeLoss", "HingeLoss L1", "Landmarks"),
    *("Logistic", "Logistic L1", "Logistic ridge=0", "KernelLogistic", "KernelLogistic softmax"),
    *("LogisticDual", "LogisticDual softmax", "LogisticDual ridge=0"),
    "SquaredHinge L1",
    *(
        f"{variant}{NO_INTERCEPT}"
        for variant in ("HingeLoss L1", "SquaredHinge L1", "Logistic", "Logistic L1")
    ),
    *(
        f"{variant}{NO_INTERCEPT}"
        for variant in ("Logistic ridge=0", "KernelLogistic softmax", "LogisticDual")
    ),
)
REFERENCE_TOLERANCE = 1e-7  # of Clarabel's optimal value


@dataclass(frozen=True)
class ReferenceProblem:
    form: ks.Formulation
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    least: float  # the optimal value lies in [least, greatest]
    greatest: float

    def is_enclosed(self, certificate):
        return certificate.lower <= self.greatest and certificate.upper >= self.least


def generate_problem(variant, seed, row_count=24):
    """A problem with its optimal value from a primal written here, or None if Clarabel finds none."""
    rng = np.random.default_rng([seed, VARIANTS.index(variant)])
    fit_intercept = not variant.endswith(NO_INTERCEPT)
    variant = variant.removesuffix(NO_INTERCEPT)
    name = variant.split()[0]
    is_unpenalized = variant.endswith("ridge=0")
    class_count = 3 if variant.endswith("softmax") else 2
    codes = np.arange(row_count) % class_count
    X = rng.standard_normal((row_count, 3)) + 0.5 * rng.standard_normal((class_count, 3))[codes]
    if name in HARD_MARGINS:
        X[:, 0] = (2 * codes - 1) * (0.2 + np.abs(X[:, 0]))
    if is_unpenalized:  # four affinely independent rows in both classes rule out separation
        X[1:8:2] = X[0:8:2]
    if rng.random() < 0.3:
        X = np.column_stack([X, -2 * X[:, 0]])
    w = rng.uniform(0.2, 3, row_count) if rng.random() < 0.5 else np.ones(row_count)
    is_linear = name == "Logistic" or is_unpenalized or variant.endswith("L1")
    kernel, K = _choose_kernel(X, 0 if is_linear else rng.integers(4))
    values, vectors = np.linalg.eigh(K)
    L = vectors[:, values > 1e-13 * values[-1]] * np.sqrt(values[values > 1e-13 * values[-1]])
    L = X if is_linear else K if name == "Landmarks" else L
    parameter = 0.0 if is_unpenalized else 10 ** rng.uniform(-2, 1)
    options, primal = _declare_primal(variant, L, codes, w, parameter, rng, fit_intercept)
    options |= {} if fit_intercept else {"fit_intercept": False}
    with suppress_warnings():
        try:
            value = primal.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
        except cp.SolverError:
            return None
    if primal.status != cp.OPTIMAL:
        return None
    value = {"GeometricMargin": 1 / value, "NearestPoints": 2 / value}.get(name, value)
    error = REFERENCE_TOLERANCE * abs(value) + 1e-9
    form = getattr(ks, name)(kernel=kernel, **options)
    return ReferenceProblem(
        form, K if kernel == ks.Precomputed() else X, codes, w, value - error, value + error
    )


def _choose_kernel(X, index):
    return [
        (ks.Linear(), X @ X.T),
        (ks.RBF(gamma=0.5), np.exp(-0.5 * cdist(X, X, "sqeuclidean"))),
        (ks.Polynomial(2, gamma=0.3), (1 + 0.3 * X @ X.T) ** 2),
        (ks.Precomputed(), X @ X.T),
    ][index]


def _declare_primal(variant, L, codes, w, parameter, rng, fit_intercept):
    """The formulation's keyword arguments, and a minimisation with its optimal value."""
    name = variant.split()[0]
    if variant.endswith("softmax"):
        beta = cp.Variable((L.shape[1], 3))
        f = L @ beta + np.full((len(w), 1), float(fit_intercept)) @ cp.Variable((1, 3))
        losses = cp.log_sum_exp(f, axis=1) - f[np.arange(len(w)), codes]
        return {"ridge": parameter}, cp.Problem(cp.Minimize(w @ losses + parameter * cp.sum_squares(beta)))
    y = 2 * codes - 1
    beta = cp.Variable(L.shape[1])
    m = (y[:, None] * L) @ beta + fit_intercept * y * cp.Variable()
    slack = w @ cp.pos(1 - m)
    if name in HARD_MARGINS:
        return {}, cp.Problem(cp.Minimize(cp.norm(beta)), [m >= 1])
    if name == "SlackBudget":
        least = max(cp.Problem(cp.Minimize(slack)).solve(cp.CLARABEL), 0)
        budget = least + rng.uniform(0.02, 0.98) * (2 * min(w @ (y > 0), w @ (y < 0)) - least)
        return {"budget": budget}, cp.Problem(cp.Minimize(cp.norm(beta)), [slack <= budget])
    if name in ("Penalized", "DualQP", "Landmarks"):
        return {"lam": parameter}, cp.Problem(cp.Minimize(cp.sum_squares(beta) / 2 + parameter * slack))
    if name == "SquaredHinge":
        objective = cp.norm1(beta) + parameter * (w @ cp.pos(1 - m) ** 2)
        return {"lam": parameter, "penalty": "l1"}, cp.Problem(cp.Minimize(objective))
    loss = slack if name == "HingeLoss" else w @ cp.logistic(-m)
    if variant.endswith("L1"):
        return {"ridge": parameter, "penalty": "l1"}, cp.Problem(
            cp.Minimize(loss + parameter * cp.norm1(beta))
        )
    return {"ridge": parameter}, cp.Problem(cp.Minimize(loss + parameter * cp.sum_squares(beta)))


def generate_exact_problem(seed, is_budget):
    """An ill-conditioned linear SVM with an optimal value from exact arithmetic, or None if it has none."""
    problem = replace(generate_svm(seed), kernel=ks.Linear())
    optimum = solve_reference(problem)
    if optimum is None:
        return None
    arrays = (problem.X, problem.y, problem.weights)
    if not is_budget:
        value = float(optimum.objective)
        return ReferenceProblem(
            ks.Penalized(lam=problem.lam), *arrays, value * (1 - 1e-14), value * (1 + 1e-14)
        )
    budget = float(optimum.slack)
    budget = budget if budget >= optimum.slack else math.nextafter(budget, math.inf)
    # The budget is rounded up. ½‖β‖² is convex and nonincreasing in it, with the slope −lam at the exact one.
    change = Fraction(budget) - optimum.slack
    least = optimum.square - (2 * Fraction(problem.lam) * change if change else 0)
    greatest = math.sqrt(optimum.square)
    form = ks.SlackBudget(budget=budget)
    return ReferenceProblem(form, *arrays, math.sqrt(max(least, 0)) * (1 - 1e-14), greatest * (1 + 1e-14))


def generate_certificates(problem, seed):
    """Certificates of early iterates, optima of other parameters, and their corruptions."""
    rng = np.random.default_rng(seed)
    form = problem.form
    data = form.data(problem.X, problem.y, problem.weights)
    family = form.family(form.space(data), data)
    for point in _generate_base_points(problem, family, rng):
        for candidate in (point, *(_corrupt_point(point, family, rng) for _ in range(8))):
            yield certify(family, candidate, 1e-6).certificate.convert_bounds(form.objective)


def _generate_base_points(problem, family, rng):
    form = problem.form
    parameter = next((name for name in ("lam", "ridge", "budget") if hasattr(form, name)), None)
    forms = [form]
    if parameter:
        forms += [
            replace(form, **{parameter: getattr(form, parameter) * factor}) for factor in (0.7, 1 + 1e-7, 3)
        ]
    early = {"solver": "SCS", "options": {"max_iters": int(rng.integers(1, 60))}}
    active = family.data.active_indices
    for other, options in [*((other, {}) for other in forms), (form, early)]:
        try:
            with suppress_warnings():
                solution = ks.solve(other, problem.X, problem.y, weights=problem.weights, **options)
        except ks.NoSolutionError, ks.NotCertifiedError:
            continue
        alpha = solution.alpha[active]
        r = (
            family.loss.compute_residual(solution.decision_function(problem.X)[active])
            if family.logistic
            else None
        )
        beta = solution.beta
        if beta is None:
            beta = (r.T * family.w).T / (2 * other.ridge) if family.logistic else family.y * alpha
        yield Candidate(beta, solution.beta0 + family.space.compute_offset(beta), alpha, r=r)


def _corrupt_point(point, family, rng):
    """Each field is kept, omitted, perturbed, scaled, negated or given an extreme entry."""

    def corrupt_value(value):
        perturbation = rng.standard_normal(np.shape(value))
        spike = rng.choice([np.nan, np.inf, -np.inf, 1e300, 1e20, -1e9])
        choices = [
            value,
            value,
            value * (1 + 10 ** rng.uniform(-14, -2) * perturbation),
            value + 10 ** rng.uniform(-8, 12) * perturbation,
            value * rng.choice([0, -1, 1e-300, 1e-160, 0.5, 2, 1e8, 1e160]),
            np.where(perturbation == np.max(perturbation), spike, value)[()],
        ]
        return choices[rng.integers(len(choices))]

    with np.errstate(all="ignore"):
        fields = {name: corrupt_value(value) for name, value in vars(point).items() if value is not None}
    omitted = [(), ("b",), ("alpha", "r"), ("beta",) if getattr(family.space, "Phi", None) is None else ()]
    for name in omitted[rng.integers(len(omitted))]:
        fields.pop(name, None)
    return Candidate(**fields)
