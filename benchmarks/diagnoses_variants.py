"""`benchmarks.diagnoses` for the SVM variants: python -m benchmarks.diagnoses_variants [count [first seed]].

The problems are the squared hinge, the ν-SVM, regression, the one-class SVM and the hinge loss without an
intercept. Each is written here in CVXPY, without karush.
"""

import sys
import warnings
from dataclasses import dataclass, replace
from functools import partial

import cvxpy as cp
import numpy as np
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

import karush as ks
from benchmarks.diagnoses import SOLVER_OPTIONS, drop_rows, flip_labels, map_answer, print_outcomes

KINDS = ("squared", "nu", "tube", "one class", "origin")
WITH_LAM = ("squared", "tube", "origin")
WITH_NU = ("nu", "one class")
CLASSIFIERS = ("squared", "nu", "origin")
WITH_MODEL = KINDS[:4]

# For each statement of a diagnosis, the causes of which it is true.
STATEMENTS = {
    "stopped early[:,]": {"max_iter", "loose tol"},
    "another lam": {"another lam"},
    "another epsilon": {"another epsilon"},
    "another nu:": {"another nu", "dropped rows"},
    "have the sum of nu": {"nu changed after fit", "model with other weights"},
    "another gamma": {"another gamma"},
    "labels were swapped|f was negated|y was negated": {"negated y"},
    "sign is flipped": {"flipped intercept"},
    "is scaled": {"scaled answer", "LIBSVM's scale"},
    "fixed at β₀ = 0": {"no intercept"},
    "has a free intercept": {"free intercept"},
    "was penalised": {"penalised intercept"},
    "answer minimises the": {"other hinge loss"},
    "standardised": {"standardised columns"},
    "reordered": {"reordered columns"},
    "other rows": {"model with other weights", "nu changed after fit"},
    "wrong sign": {"negated y"},
    "multiplied by −?y": set(),
}


@dataclass(frozen=True)
class Instance:
    kind: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    lam: float
    nu: float
    epsilon: float
    gamma: float | None  # None for the linear kernel
    side: str  # "beta" or "coefficients": the part of the answer that is given

    def build_problem(self):
        kernel = ks.RBF(gamma=self.gamma) if self.gamma else "linear"
        return {
            "squared": ks.SquaredHinge(lam=self.lam, kernel=kernel),
            "nu": ks.NuMargin(nu=self.nu, kernel=kernel),
            "tube": ks.EpsilonRegression(lam=self.lam, epsilon=self.epsilon, kernel=kernel),
            "one class": ks.OneClass(nu=self.nu, kernel=kernel),
            "origin": ks.Penalized(lam=self.lam, kernel=kernel, fit_intercept=False),
        }[self.kind]


def generate_instance(rng, kind, is_linear, has_kernel):
    n = rng.choice([6, 10, 20, 30, 50])
    p = rng.choice([1, 2, 3, 5, 8, 12])
    y = rng.permutation(np.where(np.arange(n) < max(3, n * rng.choice([0.5, 0.4])), 1.0, -1.0))
    X = rng.normal(size=(n, p)) + np.outer(y, rng.normal(size=p)) * rng.choice([0.5, 1, 2]) / p**0.5
    X = np.round(X) if rng.random() < 0.2 else X  # ties, repeated rows and degenerate optima
    if kind == "tube":
        y = X @ rng.normal(size=p) + rng.normal(size=n) + rng.choice([0, 1, 50])
    scale = rng.choice([1, 1, 1, 1e-2, 30])
    X = scale * (X + rng.choice([2, 5] if kind == "one class" else [0, 1, 5]))
    weights = rng.integers(1, 4, n).astype(float) if rng.random() < 0.2 else np.ones(n)
    has_kernel = has_kernel or (not is_linear and rng.random() < 0.4)
    gamma = rng.choice([0.3, 1, 3]) / p / scale**2 if has_kernel else None
    lam = rng.choice([0.03, 0.1, 0.3, 1, 10]) / (1 if has_kernel else scale**2)
    side = "beta" if not has_kernel and rng.random() < 0.5 else "coefficients"
    return Instance(
        kind, X, y, weights, lam, rng.choice([0.3, 0.5, 0.6]), rng.choice([0.1, 0.5]), gamma, side
    )


def solve_instance(instance, *, intercept=None, power=None, kernel=rbf_kernel, l1_factor=0, **changes):
    """Return the answer, or None if there is none or it is β = 0. `power` is that of the slack."""
    i = replace(instance, **changes)
    L = i.X
    if i.gamma:
        values, vectors = np.linalg.eigh(kernel(i.X, gamma=i.gamma))
        L = vectors * np.sqrt(np.maximum(values, 0))
    scale = np.abs(L).max() or 1.0
    is_homogeneous = i.kind in WITH_NU  # there f, and not β, scales with the rows
    beta = cp.Variable(L.shape[1])
    beta0 = cp.Variable()
    rho = cp.Variable()
    xi = cp.Variable(len(L), nonneg=True)
    f = L / scale @ beta + beta0
    intercept = intercept or ("zero" if i.kind == "origin" else "free")
    loss = i.weights @ (xi if (power or 1 + (i.kind == "squared")) == 1 else cp.square(xi))
    penalty = cp.sum_squares(beta) / 2 + l1_factor * cp.norm1(beta)
    penalty += (scale * beta0) ** 2 / 2 if intercept == "penalised" else 0
    objective = penalty / (i.lam * scale**2) + loss
    constraints = [cp.multiply(i.y, f) >= (rho if i.kind == "nu" else 1) - xi]
    if i.kind == "tube":
        constraints = [i.y - f <= i.epsilon + xi, f - i.y <= i.epsilon + xi]
    elif i.kind == "nu":
        objective = penalty - i.nu * rho + loss / i.weights.sum()
    elif i.kind == "one class":
        objective = penalty + beta0 + loss / (i.nu * i.weights.sum())
        constraints = [f >= -xi]
    cp.Problem(cp.Minimize(objective), constraints + [beta0 == 0] * (intercept == "zero")).solve(
        **SOLVER_OPTIONS
    )
    if beta.value is None or np.abs(beta.value).max() < 1e-4:
        return None
    alpha = constraints[0].dual_value * (1 if is_homogeneous else i.lam)
    c = alpha - i.lam * constraints[1].dual_value if i.kind == "tube" else alpha
    c = c * i.y if i.kind in CLASSIFIERS else c
    f_unit = scale**2 if is_homogeneous else 1
    answer = {
        i.side: c if i.side == "coefficients" else beta.value * f_unit / scale,
        "beta0": beta0.value * f_unit,
    }
    if i.kind == "nu" and len(L) % 20:  # divided by ρ, as most libraries report it
        return map_values(answer, lambda value: value / (rho.value * f_unit))
    return answer


def map_values(answer, function, names=("coefficients", "beta", "beta0")):
    return answer and map_answer(answer, function, names)


def fit_model(instance, **options):
    kernel = {"gamma": instance.gamma} if instance.gamma else {"kernel": "linear"}
    model = {
        "squared": svm.LinearSVC(C=instance.lam, dual=False),
        "nu": svm.NuSVC(nu=instance.nu, **kernel),
        "tube": svm.SVR(C=instance.lam, epsilon=instance.epsilon, **kernel),
        "one class": svm.OneClassSVM(nu=instance.nu, **kernel),
    }[instance.kind].set_params(**{"tol": 1e-9, "max_iter": 10**6} | options)
    action = "ignore" if "max_iter" in options else "error"
    with warnings.catch_warnings(action=action, category=ConvergenceWarning):
        return model.fit(instance.X, instance.y, sample_weight=instance.weights)


def standardize(X):
    return (X - X.mean(0)) / np.where(X.std(0), X.std(0), 1)


def scale_as_libsvm(instance):
    answer = solve_instance(instance)
    return map_values(answer, lambda value: value * instance.nu * instance.weights.sum())


def draw_weights(rng, instance):
    return rng.uniform(0.5, 2, len(instance.y))


# For each cause: the kinds of instance it applies to, and a function of (rng, instance).
KNOWN_CAUSES = {
    "another lam": (WITH_LAM, lambda r, i: solve_instance(i, lam=i.lam * r.choice([0.1, 0.5, 0.237, 3]))),
    "another nu": (WITH_NU, lambda r, i: solve_instance(i, nu=i.nu * r.choice([0.5, 0.713, 1.2]))),
    "another epsilon": (["tube"], lambda r, i: solve_instance(i, epsilon=i.epsilon * r.choice([0.37, 2]))),
    "another gamma": (KINDS, lambda r, i: solve_instance(i, gamma=i.gamma * r.choice([0.31, 2]))),
    "negated y": ([*CLASSIFIERS, "tube"], lambda r, i: map_values(solve_instance(i), np.negative)),
    "flipped intercept": (WITH_MODEL, lambda r, i: map_values(solve_instance(i), np.negative, ["beta0"])),
    "scaled answer": (
        KINDS,
        lambda r, i: map_values(solve_instance(i), partial(np.multiply, r.uniform(0.1, 3))),
    ),
    "LIBSVM's scale": (["one class"], lambda r, i: scale_as_libsvm(i)),
    "no intercept": (["squared", "tube"], lambda r, i: solve_instance(i, intercept="zero")),
    "free intercept": (["origin"], lambda r, i: solve_instance(i, intercept="free")),
    "penalised intercept": (WITH_LAM[:2], lambda r, i: solve_instance(i, intercept="penalised")),
    "other hinge loss": (
        ["squared", "origin"],
        lambda r, i: solve_instance(i, power=1 + (i.kind == "origin")),
    ),
    "standardised columns": (KINDS, lambda r, i: solve_instance(i, X=standardize(i.X))),
    "reordered columns": (KINDS, lambda r, i: solve_instance(i, X=np.roll(i.X, 1, axis=1), side="beta")),
    "max_iter": (WITH_MODEL, lambda r, i: fit_model(i, max_iter=int(r.integers(1, 4)))),
    "loose tol": (WITH_MODEL, lambda r, i: fit_model(i, tol=r.choice([0.01, 0.3]))),
    "nu changed after fit": (WITH_NU, lambda r, i: fit_model(i, nu=0.8 * i.nu).set_params(nu=i.nu)),
    "model with other weights": (WITH_MODEL, lambda r, i: fit_model(replace(i, weights=draw_weights(r, i)))),
}
OTHER_CAUSES = {
    "none": (KINDS, lambda r, i: solve_instance(i)),
    "none, fitted model": (WITH_MODEL, lambda r, i: fit_model(i)),
    "squared slack": (["tube", *WITH_NU], lambda r, i: solve_instance(i, power=2)),
    "elastic net": (KINDS, lambda r, i: solve_instance(i, l1_factor=0.1)),
    "label noise": (CLASSIFIERS, lambda r, i: solve_instance(i, y=flip_labels(r, i.y), side="beta")),
    "perturbed data": (
        KINDS,
        lambda r, i: solve_instance(i, X=i.X + i.X.std() * r.normal(0, r.choice([1e-3, 0.1]), i.X.shape)),
    ),
    "other weights": (KINDS, lambda r, i: solve_instance(i, weights=draw_weights(r, i))),
    "class weight": (
        CLASSIFIERS,
        lambda r, i: solve_instance(i, weights=i.weights * np.where(i.y > 0, 2, 1)),
    ),
    "dropped rows": (KINDS, lambda r, i: solve_instance(i, weights=drop_rows(r, i))),
    "Laplacian kernel": (KINDS, lambda r, i: solve_instance(i, kernel=laplacian_kernel)),
    "rounding": (KINDS, lambda r, i: map_values(solve_instance(i), lambda value: np.round(value, 2))),
    "noise": (
        KINDS,
        lambda r, i: map_values(solve_instance(i), lambda v: v * r.normal(1, 0.003, np.shape(v))),
    ),
}
CAUSES = KNOWN_CAUSES | OTHER_CAUSES


def audit_seed(seed):
    """Return the cause that `seed` selects, and the audit of an answer with that cause."""
    rng = np.random.default_rng(seed)
    cause = list(CAUSES)[seed % len(CAUSES)]
    kinds, build_answer = CAUSES[cause]
    is_linear = cause in ("reordered columns", "penalised intercept", "elastic net", "label noise")
    while True:
        instance = generate_instance(rng, rng.choice(kinds), is_linear, "gamma" in cause or "kernel" in cause)
        try:
            with warnings.catch_warnings(action="ignore"):
                answer = solve_instance(instance) and build_answer(rng, instance)
        except cp.SolverError, ConvergenceWarning, ValueError:  # a second cause, or a nu that LIBSVM refuses
            continue
        if answer is not None:
            break
    arrays = (instance.X, instance.y)
    if not isinstance(answer, dict):
        return cause, ks.audit(answer, *arrays, weights=instance.weights)
    if rng.random() < 0.2 and "intercept" not in cause:
        del answer["beta0"]
    return cause, ks.audit(instance.build_problem(), *arrays, weights=instance.weights, **answer)


def main(count=600, first=0):
    print_outcomes(range(first, first + count), audit_seed, STATEMENTS, KNOWN_CAUSES, OTHER_CAUSES)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
