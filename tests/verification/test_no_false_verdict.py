"""The built-in forms are equivalent by theorem, so no data or solver may get them called "not equivalent"."""

from contextlib import suppress
from math import inf

import numpy as np
import pytest

import karush as ks

ROW_TRANSFORMS = [
    lambda X, rng: X,
    lambda X, rng: X.round(),
    lambda X, rng: np.sign(X),
    lambda X, rng: X * 10.0 ** rng.uniform(-8, 4, X.shape[1]),
    lambda X, rng: X + 10.0 ** rng.uniform(2, 7),
    lambda X, rng: X[rng.integers(0, 3, len(X))],
    lambda X, rng: np.c_[X, X + 1e-9 * rng.normal(size=X.shape)],
    lambda X, rng: X * 10.0 ** rng.uniform(-3, 3, (len(X), 1)),
]
SOLVER_SETTINGS = [
    {},
    {},
    {"tol": 1e-2},
    {"tol": 1e-10},
    {"solver": "ECOS"},
    {"solver": "ECOS", "tol": 1e-3, "options": {"abstol": 1e-3, "reltol": 1e-3, "feastol": 1e-3}},
    {"solver": "OSQP", "tol": 1e-4, "options": {"eps_abs": 1e-4, "eps_rel": 1e-4, "max_iter": 2000}},
    {"solver": "SCS", "tol": 1e-3, "options": {"eps_abs": 1e-3, "eps_rel": 1e-3, "max_iters": 2000}},
    {"solver": "Clarabel", "options": {"max_iter": 6}},
]


def generate_problem(seed):
    """Small data that is often degenerate or badly scaled. Labels that ignore X often give β = 0."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([4, 7, 12, 40]))
    X = rng.normal(size=(n, rng.integers(1, 4)))
    scores = X[:, 0] * rng.choice([0, 1, 100]) + rng.normal(size=n)
    y = scores > np.sort(scores)[rng.integers(0, n - 1)]
    X = rng.choice(ROW_TRANSFORMS)(X, rng)
    kernel = rng.choice(["linear", "linear", "precomputed", "rbf", "poly"])
    loss = rng.choice(["hinge", "hinge", "hinge", "logistic"])
    lam = inf if rng.random() < 0.2 else 10.0 ** rng.integers(-6, 9)
    arguments = {
        "kernel": "linear" if (loss, lam) == ("logistic", inf) else kernel,
        "loss": loss,
        "lam": lam,
        "weights": rng.uniform(0.1, 3, n) if rng.random() < 0.3 else None,
    }
    return X @ X.T if arguments["kernel"] == "precomputed" else X, y, arguments | rng.choice(SOLVER_SETTINGS)


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", [0, 10, 20])
def test_built_in_forms_are_never_not_equivalent(first_seed):
    verdicts = {}
    for seed in range(first_seed, first_seed + 10):
        X, y, arguments = generate_problem(seed)
        with suppress(ks.NoSolutionError):
            verdicts[seed] = ks.verify(X, y, **arguments).verdict
    assert "not equivalent" not in verdicts.values(), verdicts
    assert "equivalent" in verdicts.values()


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed",
    [7, 182, 630],
    ids=["unpolished reference", "unpolished reference, strict tol", "optimum of 1e-16"],
)
def test_difficult_problem_is_not_called_not_equivalent(seed):
    X, y, arguments = generate_problem(seed)
    assert ks.verify(X, y, **arguments).verdict != "not equivalent"
