import json
import warnings
from dataclasses import replace
from fractions import Fraction as F

import numpy as np
import pytest
from hard_cases import SOLVABLE

import karush as ks

RATIONAL = {name: case for name, case in SOLVABLE.items() if not isinstance(case.kernel, ks.RBF)}
X4 = [[0], [1], [3], [4]]
Y4 = [-1, -1, 1, 1]


def solve_and_prove(problem, X, y, **options):
    return ks.prove(ks.solve(problem, X, y, **options))


def is_close(actual, expected):
    return np.allclose(np.array(actual, dtype=float), expected, rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("name", RATIONAL)
def test_hard_cases_match_and_a_changed_entry_is_rejected(name):
    case = RATIONAL[name]
    proof = solve_and_prove(case.problem, case.X, case.y, weights=case.weights)
    assert proof.optimal
    assert all(type(v) is F for v in [proof.objective, proof.beta0, *proof.alpha, *proof.f])
    assert is_close(proof.objective, case.objective)
    assert is_close(proof.f, case.decision)
    assert is_close(proof.beta0, np.mean(case.beta0_interval))
    assert proof.beta is None if case.beta is None else is_close(proof.beta, case.beta)
    tiny = F(1, 10**60)
    assert not replace(proof, beta0=proof.beta0 + tiny).optimal
    for field in ("alpha", "beta", "f"):
        for i in range(len(getattr(proof, field) or [])):
            changed = list(getattr(proof, field))
            changed[i] += tiny
            assert not replace(proof, **{field: changed}).optimal


@pytest.mark.parametrize(
    ("problem", "beta", "objective"),
    [
        (ks.Penalized(lam=0.1), F(1, 2), F(9, 40)),
        (ks.DualQP(lam=0.1), F(1, 2), F(9, 40)),
        (ks.HingeLoss(ridge=3), F(1, 2), F(7, 4)),
        (ks.HingeLoss(ridge=1.5), F(2, 3), F(4, 3)),
        (ks.MaxMargin(), 1, 1),
        (ks.MaxMargin(squared=True), 1, F(1, 2)),
        (ks.GeometricMargin(), 1, 1),
        (ks.NearestPoints(), 1, 2),
        (ks.SlackBudget(budget=0), 1, 1),
        (ks.SlackBudget(budget=0.1), F(19, 20), F(19, 20)),
        (ks.SlackBudget(budget=1), F(1, 2), F(1, 2)),
        (ks.SlackBudget(budget=3), F(1, 6), F(1, 6)),
        (ks.SlackBudget(budget=5), 0, 0),
    ],
    ids=str,
)
def test_every_form_has_its_closed_form(problem, beta, objective):
    proof = solve_and_prove(problem, X4, Y4)
    assert (proof.beta, proof.objective) == ([beta], objective)


def test_a_float_means_its_shortest_decimal():
    assert solve_and_prove(ks.MaxMargin(), [[0.1], [0.4]], [0, 1]).beta == [F(20, 3)]


@pytest.mark.parametrize("seed", range(12))
def test_tied_integer_data_closes_the_gap_exactly(seed):
    random = np.random.default_rng(seed)
    X = random.integers(0, 3, (30, 2))
    y = np.resize([-1, 1], 30)
    w = random.integers(0, 3, 30)
    degree = 1 + seed % 3
    with warnings.catch_warnings(action="ignore"):
        problem = ks.Penalized(lam=0.7, kernel=ks.Polynomial(degree))
        proof = solve_and_prove(problem, X, y, weights=w, solver="SCS" if seed % 2 else "auto")
    c = np.array(proof.alpha) * y.tolist()
    K = ((1 + X @ X.T) ** degree).astype(object)
    slack = w.astype(object) @ np.maximum(1 - y * (K @ c + proof.beta0), 0)
    assert c @ K @ c / 2 + F(7, 10) * slack == sum(proof.alpha) - c @ K @ c / 2 == proof.objective


@pytest.mark.slow
@pytest.mark.parametrize(
    "problem",
    [ks.Penalized(), ks.SlackBudget(budget=3), ks.Penalized(kernel=ks.Polynomial(3, gamma=0.03))],
    ids=str,
)
def test_200_real_rows_prove_and_print(problem):
    X, y = ks.load("breast_cancer", standardize=True)
    sol = ks.solve(problem, X[:200], y[:200])
    proof = ks.prove(sol)
    assert float(proof.objective) == pytest.approx(sol.objective, rel=1e-9)
    assert len(str(proof)) < 4000
    assert "digits" in proof._repr_html_()
    assert r"\approx" in proof.to_latex()
    saved = json.loads(proof.to_json())
    assert ks.check_proof(problem, X[:200], y[:200], alpha=saved["alpha"], beta0=saved["beta0"]).optimal


def test_own_fractions():
    assert ks.check_proof(ks.Penalized(), X4, Y4, alpha=[0, "1/2", 0.5, 0], beta0=-2, beta=[1]).optimal
    wrong = ks.check_proof(ks.Penalized(lam=0.4), X4, Y4, alpha=[0, "1/2", 0.5, 0], beta0=-2)
    assert [c.name for c in wrong.failures] == ["μ ≥ 0"]
    assert not ks.check_proof(ks.MaxMargin(), X4, Y4, alpha=[0] * 4, beta0=0).optimal
    assert not ks.check_proof(ks.SlackBudget(budget=1), X4, Y4, alpha=[0, 0.5, 0.5, 0], beta0=-2).optimal
    with pytest.raises(ValueError, match="fraction such as"):
        ks.check_proof(ks.Penalized(), X4, Y4, alpha=[0, "1/0", 0, 0], beta0=0)


@pytest.mark.parametrize(
    "problem",
    [ks.Penalized(kernel="rbf"), ks.Logistic(), ks.HingeLoss(penalty="l1"), ks.Landmarks()],
    ids=str,
)
def test_other_problems_are_refused(problem):
    with pytest.raises(ValueError, match="Exact proofs"):
        solve_and_prove(problem, X4, Y4)


def test_limits():
    X, y = ks.load("breast_cancer", standardize=True)
    with pytest.raises(ValueError, match="up to 200 rows"):
        solve_and_prove(ks.Penalized(), X[:201], y[:201])
    with pytest.raises(ks.NotCertifiedError, match="time_limit"):
        ks.prove(ks.solve(ks.Penalized(), X[:50], y[:50]), time_limit=1e-9)
