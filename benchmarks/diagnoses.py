"""Audit seeded answers whose cause is known: python -m benchmarks.diagnoses [count [first seed]].

CVXPY and scikit-learn produce the answers. A diagnosis is false if it names a cause that was not applied.
`benchmarks.diagnoses_variants` does the same for the other SVMs.
"""

import re
import sys
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import laplacian_kernel, polynomial_kernel, rbf_kernel
from sklearn.svm import SVC, LinearSVC

import karush as ks

OUTCOMES = ("named", "unknown", "optimal", "false")  # "optimal": the cause did not change the answer
SOLVER_OPTIONS = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}

# For each statement of a diagnosis, the causes of which it is true.
STATEMENTS = {
    "stopped early": {"max_iter", "loose tol"},
    "another lam": {"another lam", "mean loss", "C changed after fit"},
    "hard margin": {"no upper bound", "another lam", "other weights", "class weight"},
    "dual objective is unbounded": {"no upper bound"},
    "labels were swapped": {"swapped labels"},
    "sign is flipped": {"flipped intercept"},
    "averaged over support": {"averaged intercept"},
    "averaged over all": set(),
    "labels 0/1": {"0/1 labels"},
    "multiplied by −?y": {"signed alpha"},
    "wrong sign|computed as Σαx": set(),
    "is scaled": {"scaled answer"},
    "½ is left out of the dual": {"dual without ½"},
    "without the labels[:.]": {"Q without labels"},
    "ξ ≥ 0 is left out": {"no ξ ≥ 0"},
    "Q is so wrong": {
        "Q without labels",
        "polynomial kernel",
        "Laplacian kernel",
        "another gamma",
        "standardised columns",
    },
    "broadcasts to": {"column y in the dual"},
    "another gamma": {"another gamma"},
    "squared hinge": {"squared hinge", "LinearSVC"},
    "(was|is) penalised": {"penalised intercept", "LinearSVC"},
    "fixed at β₀ = 0": {"no intercept"},
    "minimises the": {"hinge or logistic"},
    "standardised": {"standardised columns"},
    "reordered": {"reordered columns", "reordered DataFrame"},
    "other rows": {"model on other rows", "model with other weights", "C changed after fit"},
}


@dataclass(frozen=True)
class Instance:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    lam: float
    gamma: float | None  # None for the linear kernel
    is_logistic: bool = False

    def compute_gram(self):
        return self.X @ self.X.T if self.gamma is None else rbf_kernel(self.X, gamma=self.gamma)

    def build_problem(self):
        if self.is_logistic:
            return ks.Logistic(ridge=0.5 / self.lam)
        return ks.Penalized(lam=self.lam, kernel=ks.RBF(gamma=self.gamma) if self.gamma else "linear")


def generate_instance(rng, kind):
    n = rng.choice([4, 6, 10, 20, 30, 40, 60])
    p = rng.choice([1, 2, 3, 5, 8, 12])
    y = rng.permutation(np.where(np.arange(n) < max(2, n * rng.choice([0.5, 0.5, 0.3])), 1.0, -1.0))
    X = rng.normal(size=(n, p)) + np.outer(y, rng.normal(size=p)) * rng.choice([0, 0.3, 0.5, 1.5]) / p**0.5
    if rng.random() < 0.2:  # a lattice has ties, repeated rows and degenerate optima
        X = np.round(X)
    scale = rng.choice([1, 1, 1, 1e-2, 30])
    X = scale * (X + rng.choice([0, 0, 1, 20]))
    weights = rng.integers(1, 4, n).astype(float) if rng.random() < 0.2 else np.ones(n)
    lam = rng.choice([0.03, 0.1, 0.3, 1, 1, 10]) / scale**2
    has_kernel = kind == "rbf" or (kind in ("dual", "svc") and rng.random() < 0.5)
    gamma = rng.choice([0.3, 1, 3]) / p / scale**2 if has_kernel else None
    is_logistic = kind == "logistic" or (kind == "primal" and rng.random() < 0.4)
    return Instance(X, y, weights, lam, gamma, is_logistic)


def solve_dual(instance, *, Q=None, half=0.5, has_bound=True, has_equality=True):
    y = instance.y
    Q = np.outer(y, y) * instance.compute_gram() if Q is None else Q
    ratio = cp.Variable(len(y))  # α / lam
    constraints = [y @ ratio == 0] * has_equality + [ratio >= 0] + [ratio <= instance.weights] * has_bound
    objective = cp.sum(ratio) - half * cp.quad_form(ratio, cp.psd_wrap(instance.lam * Q))
    cp.Problem(cp.Maximize(objective), constraints).solve(**SOLVER_OPTIONS)
    if ratio.value is None:
        return None
    return {"alpha": instance.lam * ratio.value, "beta0": constraints[0].dual_value if has_equality else 0.0}


def solve_primal(instance, *, loss=None, penalty=None, intercept="free"):
    scale = np.abs(instance.X).max() or 1.0
    beta = cp.Variable(instance.X.shape[1])  # in units of 1 / scale
    beta0 = cp.Variable()
    loss = loss or ((lambda m: cp.logistic(-m)) if instance.is_logistic else (lambda m: cp.pos(1 - m)))
    margins = cp.multiply(instance.y, instance.X / scale @ beta + beta0)
    norm = penalty(beta / scale) if penalty else cp.sum_squares(beta / scale) / 2
    norm += beta0**2 / 2 if intercept == "penalised" else 0
    objective = cp.Minimize(norm / instance.lam + instance.weights @ loss(margins))
    cp.Problem(objective, [beta0 == 0] * (intercept == "zero")).solve(**SOLVER_OPTIONS)
    return None if beta.value is None else {"beta": beta.value / scale, "beta0": beta0.value}


def solve_quadratic(instance, loss):
    """Return None if `loss` equals the squared hinge at every row of the answer, and so is no other loss."""
    answer = solve_primal(instance, loss=loss)
    margins = instance.y * (instance.X @ answer["beta"] + answer["beta0"])
    return None if np.allclose(loss(cp.Constant(margins)).value, np.maximum(1 - margins, 0) ** 2) else answer


def solve_instance(instance, kind, **changes):
    return (solve_primal if kind == "primal" else solve_dual)(replace(instance, **changes))


def map_answer(answer, function, names=("alpha", "beta", "beta0")):
    return {name: function(value) if name in names else value for name, value in answer.items()}


def flip_labels(rng, y):
    return y * np.where(rng.permutation(len(y)) < max(1, len(y) // 10), -1, 1)


def drop_rows(rng, instance):
    return instance.weights * (rng.permutation(len(instance.y)) >= max(1, len(instance.y) // 4))


def permute_columns(instance):
    return np.roll(instance.X, 1, axis=1)


def average_intercept(instance):
    alpha = solve_dual(instance)["alpha"]
    residuals = instance.y - instance.compute_gram() @ (instance.y * alpha)
    return {"alpha": alpha, "beta0": residuals[alpha > 1e-6 * alpha.max()].mean()}


def solve_broadcast(instance):
    beta = cp.Variable(instance.X.shape[1])
    beta0 = cp.Variable()
    margins = cp.multiply(instance.y[:, None], cp.reshape(instance.X @ beta + beta0, (1, -1), order="C"))
    objective = cp.sum_squares(beta) / 2 + instance.lam * cp.sum(cp.pos(1 - margins))
    cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    return {"beta": beta.value, "beta0": beta0.value}


def fit_model(instance, **options):
    if instance.is_logistic:
        model = LogisticRegression(alpha=1 / instance.lam, solver="newton-cholesky", tol=1e-12)
    else:
        kernel = {"gamma": instance.gamma} if instance.gamma else {"kernel": "linear"}
        model = SVC(C=instance.lam, tol=1e-9, max_iter=10**6, **kernel)
    with warnings.catch_warnings(
        action="ignore" if "max_iter" in options else "error", category=ConvergenceWarning
    ):
        return model.set_params(**options).fit(instance.X, instance.y, sample_weight=instance.weights)


def fit_subset(rng, instance):
    rows = np.flatnonzero(drop_rows(rng, instance))
    return fit_model(
        replace(instance, X=instance.X[rows], y=instance.y[rows], weights=instance.weights[rows])
    )


def fit_linear_svc(rng, instance):
    model = LinearSVC(C=instance.lam, dual=False, tol=1e-10)
    model.fit(instance.X, instance.y, sample_weight=instance.weights)
    return {"beta": model.coef_, "beta0": model.intercept_}  # the model itself solves its own problem


def to_frame(X):
    return pd.DataFrame(X).add_prefix("x")


RAW = ("primal", "dual")
MODELS = ("svc", "logistic")

# For each cause: the kinds of instance it applies to, and a function of (rng, instance, kind).
KNOWN_CAUSES = {
    "another lam": (RAW, lambda r, i, k: solve_instance(i, k, lam=i.lam * r.choice([0.1, 0.5, 0.237, 3]))),
    "mean loss": (RAW, lambda r, i, k: solve_instance(i, k, lam=i.lam / i.weights.sum())),
    "another gamma": (["rbf"], lambda r, i, k: solve_instance(i, k, gamma=i.gamma * r.choice([0.31, 2]))),
    "swapped labels": (RAW, lambda r, i, k: solve_instance(i, k, y=-i.y)),
    "0/1 labels": (RAW, lambda r, i, k: solve_instance(i, k, y=(i.y + 1) / 2)),
    "flipped intercept": (RAW, lambda r, i, k: map_answer(solve_instance(i, k), np.negative, ["beta0"])),
    "averaged intercept": (["dual"], lambda r, i, k: average_intercept(i)),
    "signed alpha": (
        ["dual"],
        lambda r, i, k: map_answer(solve_dual(i), partial(np.multiply, i.y), ["alpha"]),
    ),
    "scaled answer": (
        RAW,
        lambda r, i, k: map_answer(solve_instance(i, k), partial(np.multiply, r.uniform(0.1, 3))),
    ),
    "dual without ½": (["dual"], lambda r, i, k: solve_dual(i, half=1)),
    "Q without labels": (["dual"], lambda r, i, k: solve_dual(i, Q=i.compute_gram())),
    "no upper bound": (["dual"], lambda r, i, k: solve_dual(i, has_bound=False)),
    "no ξ ≥ 0": (["linear"], lambda r, i, k: solve_primal(i, loss=lambda m: 1 - m)),
    "column y": (["linear"], lambda r, i, k: solve_broadcast(i)),
    "column y in the dual": (
        ["dual"],
        lambda r, i, k: solve_dual(i, Q=i.y @ i.compute_gram() @ i.y * np.eye(len(i.y))),
    ),
    "no intercept": (
        RAW,
        lambda r, i, k: (
            solve_primal(i, intercept="zero") if k == "primal" else solve_dual(i, has_equality=False)
        ),
    ),
    "penalised intercept": (["primal"], lambda r, i, k: solve_primal(i, intercept="penalised")),
    "squared hinge": (["linear"], lambda r, i, k: solve_primal(i, loss=lambda m: cp.pos(1 - m) ** 2)),
    "hinge or logistic": (
        ["primal"],
        lambda r, i, k: solve_primal(replace(i, is_logistic=not i.is_logistic)),
    ),
    "standardised columns": (
        RAW,
        lambda r, i, k: solve_instance(i, k, X=(i.X - i.X.mean(0)) / np.where(i.X.std(0), i.X.std(0), 1)),
    ),
    "reordered columns": (["primal"], lambda r, i, k: solve_instance(i, k, X=permute_columns(i))),
    "reordered DataFrame": (
        ["logistic"],
        lambda r, i, k: fit_model(replace(i, X=to_frame(i.X).iloc[:, ::-1])),
    ),
    "max_iter": (MODELS, lambda r, i, k: fit_model(i, max_iter=r.integers(1, 4))),
    "loose tol": (MODELS, lambda r, i, k: fit_model(i, tol=r.choice([0.01, 0.3]))),
    "LinearSVC": (["linear"], lambda r, i, k: fit_linear_svc(r, i)),
    "model on other rows": (MODELS, lambda r, i, k: fit_subset(r, i)),
    "model with other weights": (
        MODELS,
        lambda r, i, k: fit_model(replace(i, weights=r.uniform(0.5, 2, len(i.y)))),
    ),
    "C changed after fit": (["svc"], lambda r, i, k: fit_model(i, C=i.lam / 4).set_params(C=i.lam)),
}
OTHER_CAUSES = {
    "none": (RAW, lambda r, i, k: solve_instance(i, k)),
    "none, fitted model": (MODELS, lambda r, i, k: fit_model(i)),
    "least squares": (["primal"], lambda r, i, k: solve_quadratic(i, lambda m: (1 - m) ** 2)),
    "Huber loss": (["primal"], lambda r, i, k: solve_quadratic(i, lambda m: cp.huber(cp.pos(1 - m), 0.5))),
    "exponential loss": (["primal"], lambda r, i, k: solve_primal(i, loss=lambda m: cp.exp(-m))),
    "L1 penalty": (["primal"], lambda r, i, k: solve_primal(i, penalty=cp.norm1)),
    "elastic net": (
        ["primal"],
        lambda r, i, k: solve_primal(i, penalty=lambda b: cp.norm1(b) + cp.sum_squares(b) / 2),
    ),
    "label noise": (RAW, lambda r, i, k: solve_instance(i, k, y=flip_labels(r, i.y))),
    "perturbed data": (
        RAW,
        lambda r, i, k: solve_instance(
            i, k, X=i.X + i.X.std() * r.normal(0, r.choice([1e-3, 0.1]), i.X.shape)
        ),
    ),
    "other weights": (RAW, lambda r, i, k: solve_instance(i, k, weights=r.uniform(0.5, 2, len(i.y)))),
    "class weight": (RAW, lambda r, i, k: solve_instance(i, k, weights=i.weights * np.where(i.y > 0, 3, 1))),
    "dropped rows": (RAW, lambda r, i, k: solve_instance(i, k, weights=drop_rows(r, i))),
    "Laplacian kernel": (
        ["rbf"],
        lambda r, i, k: solve_dual(i, Q=np.outer(i.y, i.y) * laplacian_kernel(i.X, gamma=i.gamma**0.5)),
    ),
    "polynomial kernel": (
        ["dual"],
        lambda r, i, k: solve_dual(
            i, Q=np.outer(i.y, i.y) * polynomial_kernel(i.X / (np.abs(i.X).max() or 1))
        ),
    ),
    "rounding": (RAW, lambda r, i, k: map_answer(solve_instance(i, k), lambda value: np.round(value, 2))),
    "noise": (
        RAW,
        lambda r, i, k: map_answer(solve_instance(i, k), lambda v: v * r.normal(1, 0.003, np.shape(v))),
    ),
    "random point": (
        RAW,
        lambda r, i, k: map_answer(solve_instance(i, k), lambda v: r.normal(size=np.shape(v))),
    ),
}
CAUSES = KNOWN_CAUSES | OTHER_CAUSES


def audit_seed(seed):
    """Return the cause that `seed` selects, and the audit of an answer with that cause."""
    rng = np.random.default_rng(seed)
    cause = list(CAUSES)[seed % len(CAUSES)]
    kinds, build_answer = CAUSES[cause]
    while True:
        kind = rng.choice(kinds)
        instance = generate_instance(rng, kind)
        try:
            with warnings.catch_warnings(action="ignore"):
                answer = build_answer(rng, instance, kind)
        except cp.SolverError, ConvergenceWarning:  # that would be a second cause
            continue
        if answer is not None:  # None if the changed problem is unbounded
            break
    X = to_frame(instance.X) if cause == "reordered DataFrame" else instance.X
    y = instance.y
    if not isinstance(answer, dict):
        return cause, ks.audit(answer, X, y, weights=instance.weights)
    if rng.random() < 0.2 and "intercept" not in cause:
        del answer["beta0"]
    return cause, ks.audit(instance.build_problem(), X, y, weights=instance.weights, **answer)


def classify_audit(cause, report, statements=STATEMENTS):
    """Return one of OUTCOMES. A sentence that lists alternatives is true if one of them is."""
    if report.optimal:
        return "optimal"
    if cause == "none" and report.distances.f < 1e-9:
        return "false"
    if "f is constant" in report.diagnosis[0]:  # it lists a column y, and admits any other cause
        return "named" if cause == "column y" else "unknown"
    outcome = "unknown"
    for sentence in report.diagnosis:
        matches = [causes for pattern, causes in statements.items() if re.search(pattern, sentence)]
        if matches and "cause is unknown" not in sentence:
            if not any(cause in causes for causes in matches):
                return "false"
            outcome = "named"
    return outcome


def print_outcomes(seeds, audit, statements, known_causes, other_causes):
    """Print a table of the outcomes, and exit with the status 1 if one is false."""
    counts = Counter()
    for seed in seeds:
        cause, report = audit(seed)
        outcome = classify_audit(cause, report, statements)
        counts[cause, outcome] += 1
        if outcome == "false":
            print(f"seed {seed}, {cause}: {' '.join(report.diagnosis)}", file=sys.stderr)
    groups = {cause: [cause] for cause in known_causes | other_causes}
    groups |= {"all known": known_causes, "all others": other_causes}
    print("| cause | " + " | ".join(OUTCOMES) + " |\n|---" + "|---:" * len(OUTCOMES) + "|")
    for name, causes in groups.items():
        totals = (sum(counts[cause, outcome] for cause in causes) for outcome in OUTCOMES)
        print(f"| {name} | " + " | ".join(map(str, totals)) + " |")
    if any(outcome == "false" for _, outcome in counts):
        sys.exit(1)


def main(count=1000, first=0):
    print_outcomes(range(first, first + count), audit_seed, STATEMENTS, KNOWN_CAUSES, OTHER_CAUSES)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
