"""Each mistake is made here with CVXPY or by hand, as a student would make it, and must be named."""

import re
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import karush as ks

DATASETS = {"breast_cancer": None, "wine": [0, 1], "iris": ["versicolor", "virginica"]}
NOISE = {"breast_cancer": 1e-4, "wine": 1e-6, "iris": 0}
LAM = 0.3
GAMMA = 0.08


@cache
def select_rows(name):
    X, y = ks.load(name, classes=DATASETS[name], standardize=True)
    rows = np.random.default_rng(0).permutation(len(y))[:90]
    return X[rows] + 0.5, np.where(y[rows] == np.unique(y)[1], 1.0, -1.0)


def solve_dual(
    X,
    y,
    kernel,
    *,
    lam=LAM,
    gamma=GAMMA,
    has_bound=True,
    has_equality=True,
    squared=False,
    constant=0,
    coefficient=0.5,
    has_labels=True,
):
    """α, β and β₀ from the dual."""
    K = (X @ X.T if kernel == "linear" else rbf_kernel(X, gamma=gamma)) + constant
    a = cp.Variable(len(y))
    Q = (np.outer(y, y) if has_labels else 1) * K + squared * np.eye(len(y)) / (2 * lam)
    constraints = [y @ a == 0] * has_equality + [a >= 0] + [a <= lam] * (has_bound and not squared)
    cp.Problem(cp.Maximize(cp.sum(a) - coefficient * cp.quad_form(a, cp.psd_wrap(Q))), constraints).solve(
        cp.CLARABEL, tol_gap_rel=1e-12, tol_gap_abs=1e-12
    )
    beta0 = float(constraints[0].dual_value) if has_equality else constant * (y @ a.value)
    return {"alpha": a.value, "beta": X.T @ (y * a.value), "beta0": beta0, "g": K @ (y * a.value)}


def average_intercept(X, y, kernel):
    answer = solve_dual(X, y, kernel)
    return answer | {"beta0": (y - answer["g"])[answer["alpha"] > 1e-6].mean()}


def multiply_parts(**factors):
    def build_answer(X, y, kernel):
        answer = solve_dual(X, y, kernel)
        return answer | {name: answer[name] * (y if isinstance(k, str) else k) for name, k in factors.items()}

    return build_answer


def solve_with(**options):
    return lambda X, y, kernel: solve_dual(X, y, kernel, **options)


MISTAKES = {
    "flipped": (multiply_parts(beta0=-1), "sign is flipped"),
    "averaged": (average_intercept, "averaged over support vectors that are bounded"),
    "swapped": (lambda X, y, kernel: solve_dual(X, -y, kernel), "labels (were )?swapped"),
    "zero-one": (lambda X, y, kernel: solve_dual(X, (y + 1) / 2, kernel), "0/1"),
    "signed": (multiply_parts(alpha="y"), "multiplied by y"),
    "no-cap": (solve_with(has_bound=False), "upper bound"),
    "no-balance": (solve_with(has_equality=False), "yᵀα = 0 was left out"),
    "lam": (solve_with(lam=0.07), "lam = 0.07,"),
    "ridge": (
        solve_with(lam=1 / (2 * LAM)),
        r"lam = 1.66667.*ridge = 1/\(2·lam\)|hard margin.*from (0\.|1\.[0-6])",
    ),
    "mean": (solve_with(lam=LAM / 90), "averaged over the n rows"),
    "sigma": (solve_with(gamma=1 / (2 * GAMMA) ** 0.5), "gamma = 2.5.*σ is passed as gamma"),
    "two-sigma": (solve_with(gamma=2 * GAMMA), "gamma = 0.16.*1/σ²"),
    "gamma": (solve_with(gamma=0.21), "gamma = 0.21,"),
    "squared": (solve_with(squared=True), "squared hinge"),
    "penalised": (solve_with(has_equality=False, constant=1), "intercept was penalised"),
    "scaled": (multiply_parts(alpha=3, beta=3, beta0=3), r"is scaled: it is (3|3.000\d*|2.999\d*) times"),
    "no-half": (solve_with(coefficient=1), "½ is left out of the dual"),
    "no-labels": (solve_with(has_labels=False), "without the labels"),
}
INPUT_KINDS = [("linear", "alpha"), ("linear", "beta"), ("rbf", "alpha")]


def is_applicable(mistake, kernel, part):
    return not (mistake in ("sigma", "two-sigma", "gamma") and kernel == "linear") and (mistake, part) != (
        "signed",
        "beta",
    )


def audit_with_noise(X, y, kernel, part, answer, perturbation):
    rng = np.random.default_rng(1)
    noisy = {
        k: answer[k] * (1 + perturbation * rng.uniform(-1, 1, np.shape(answer[k]))) for k in (part, "beta0")
    }
    problem = ks.Penalized(lam=LAM, kernel=ks.RBF(gamma=GAMMA) if kernel == "rbf" else "linear")
    return ks.audit(problem, X, y, **noisy)


@pytest.mark.slow
@pytest.mark.parametrize("name", DATASETS)
@pytest.mark.parametrize(
    ("mistake", "kernel", "part"), [(m, *w) for m in MISTAKES for w in INPUT_KINDS if is_applicable(m, *w)]
)
def test_injected_mistake_is_named(name, mistake, kernel, part):
    X, y = select_rows(name)
    build_answer, pattern = MISTAKES[mistake]
    if (name, mistake, kernel) == ("iris", "no-cap", "linear"):  # or that dual would be unbounded
        is_separable = ks.solve(ks.Penalized(), X, y).margins > 0.2
        X = X[is_separable]
        y = y[is_separable]
    answer = build_answer(X, y, kernel)
    result = audit_with_noise(X, y, kernel, part, answer, NOISE[name])
    assert not result.optimal
    assert len(result.diagnosis) == 1, result
    assert re.search(pattern, result.diagnosis[0]), result


@pytest.mark.slow
@pytest.mark.parametrize("name", DATASETS)
@pytest.mark.parametrize(("kernel", "part"), INPUT_KINDS)
def test_optimal_noisy_and_shuffled_answers(name, kernel, part):
    X, y = select_rows(name)
    answer = solve_dual(X, y, kernel)
    right = audit_with_noise(X, y, kernel, part, answer, 1e-9)
    assert (right.optimal, right.diagnosis) == (True, [])
    assert right.distance < 1e-4
    (sentence,) = audit_with_noise(X, y, kernel, part, answer, 1e-3).diagnosis
    assert "cause is unknown" in sentence
    shuffled = answer | {part: np.random.default_rng(2).permutation(answer[part]) + 0.1}
    assert audit_with_noise(X, y, kernel, part, shuffled, 0).diagnosis[0].endswith("The cause is unknown.")


def test_two_mistakes_at_once():
    X, y = select_rows("wine")
    answer = solve_dual(X, y, "rbf", lam=2)
    wrong = answer | {"alpha": y * answer["alpha"], "beta0": -answer["beta0"]}
    signed, lam, flipped = audit_with_noise(X, y, "rbf", "alpha", wrong, 1e-6).diagnosis
    assert "multiplied by y" in signed
    assert "lam = 2," in lam
    assert "flipped" in flipped


def test_budget_and_lam_confused():
    X, y = select_rows("iris")
    solution = ks.solve(ks.SlackBudget(budget=20), X, y)
    assert (
        "budget C"
        in ks.audit(ks.Penalized(lam=20), X, y, beta=solution.beta, beta0=solution.beta0).diagnosis[0]
    )
    solution = ks.solve(ks.Penalized(lam=20), X, y)
    assert (
        "used as lam"
        in ks.audit(ks.SlackBudget(budget=20), X, y, alpha=solution.alpha, beta0=solution.beta0).diagnosis[0]
    )


def test_noise_neither_hides_nor_creates_a_cause():
    X, y = select_rows("iris")
    answer = solve_dual(X, y, "linear", lam=50)
    perturbation = 1 + 1e-3 * np.random.default_rng(3).normal(size=len(y))
    for sign, pattern in ((1, "cause is unknown"), (-1, "flipped")):
        beta0 = sign * round(answer["beta0"], 3)
        (sentence,) = ks.audit(
            ks.Penalized(lam=50), X, y, alpha=answer["alpha"] * perturbation, beta0=beta0
        ).diagnosis
        assert pattern in sentence


@pytest.mark.parametrize(
    ("factors", "pattern"),
    [
        ({"beta": -1}, "β has the wrong sign"),
        ({"beta": -1, "beta0": -1}, "labels were swapped"),
        ({"alpha": 4}, "α is scaled: it is 4 times"),
        ({"beta": np.arange(13)}, "unknown. α is optimal, but β is not"),
    ],
)
def test_wrong_part_is_named_when_alpha_and_beta_disagree(factors, pattern):
    X, y = select_rows("wine")
    answer = multiply_parts(**factors)(X, y, "linear")
    del answer["g"]
    (sentence,) = ks.audit(ks.Penalized(lam=LAM), X, y, **answer).diagnosis
    assert pattern in sentence
