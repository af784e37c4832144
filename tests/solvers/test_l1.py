"""The native methods for the L1 penalty, against other solvers and the conditions in plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.svm import LinearSVC

import karush as ks
from karush.duality.candidate import Candidate
from karush.solvers.native import lasso_model
from karush.solvers.native.lasso_loops import minimize_on_orthant

SHAPES = {
    "tall": (1200, 8),
    "wide": (30, 200),
    "sparse": (300, 450),
    "repeated": (300, 12),
    "scaled": (200, 10),
}
PROBLEMS = [ks.Logistic(penalty="l1"), ks.HingeLoss(penalty="l1"), ks.SquaredHinge(penalty="l1")]


def generate_data(kind):
    rng = np.random.default_rng(0)
    n, p = SHAPES[kind]
    X = rng.normal(size=(n, p))
    if kind == "sparse":
        X = np.abs(X) * (rng.random((n, p)) < 0.02)
    scores = X @ rng.normal(size=p)
    y = np.where(scores + 0.3 * scores.std() * rng.normal(size=n) > np.quantile(scores, 0.6), 1, -1)
    if kind == "repeated":  # equal rows, and equal, constant and dependent columns
        X = np.round(X)
        X[n // 2 :] = X[: n // 2]
        X[:, :3] = np.c_[X[:, 3], np.full(n, 2), X[:, 4] + X[:, 5]]
    if kind == "scaled":
        X *= np.logspace(-2, 3, p)
    return sp.csr_array(X) if kind == "sparse" else X, y, rng.uniform(0.1, 3, n)


def assert_stationary(X, c, beta, ridge, fit_intercept):
    correlations = X.T @ c
    np.testing.assert_allclose(correlations[beta != 0], ridge * np.sign(beta[beta != 0]), rtol=1e-6)
    assert np.abs(correlations).max() <= ridge * (1 + 1e-6)
    assert not fit_intercept or abs(c.sum()) <= 1e-9 * np.abs(c).sum()


@pytest.mark.slow
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("ridge", [1e-3, 1])
@pytest.mark.parametrize("kind", SHAPES)
def test_smooth_losses_are_stationary(kind, ridge, fit_intercept):
    X, y, w = generate_data(kind)
    options = {"penalty": "l1", "fit_intercept": fit_intercept}
    for problem, compute_slopes in [
        (ks.Logistic(ridge=ridge, **options), lambda m: expit(-m)),
        (ks.SquaredHinge(lam=1 / ridge, **options), lambda m: 2 * np.maximum(1 - m, 0)),
    ]:
        solution = ks.solve(problem, X, y, weights=w, solver="native", tol=1e-9)
        assert solution.certificate.optimal
        assert fit_intercept or solution.beta0 == 0
        c = w * y * compute_slopes(y * (X @ solution.beta + solution.beta0))
        assert_stationary(X, c, solution.beta, ridge, fit_intercept)


@pytest.mark.slow
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("ridge", [1e-3, 1])
@pytest.mark.parametrize("kind", SHAPES)
def test_hinge_has_the_value_of_the_whole_linear_programme(kind, ridge, fit_intercept):
    X, y, w = generate_data(kind)
    Z = sp.csr_array(X).T.multiply(y)
    equality = {"A_eq": y[None], "b_eq": [0]} if fit_intercept else {}
    limits = np.full(2 * X.shape[1], ridge)
    expected = -linprog(-np.ones(len(y)), sp.vstack([Z, -Z]), limits, bounds=np.c_[0 * w, w], **equality).fun
    problem = ks.HingeLoss(ridge=ridge, penalty="l1", fit_intercept=fit_intercept)
    solution = ks.solve(problem, X, y, weights=w, solver="native", tol=1e-9)
    assert solution.certificate.optimal
    assert solution.objective == pytest.approx(expected, rel=1e-6)
    is_fractional = (solution.alpha > 0) & (solution.alpha < w)
    assert np.count_nonzero(is_fractional) <= X.shape[1] + 1  # as at a vertex


def test_beta_is_zero_exactly_from_the_largest_correlation():
    X, y, w = generate_data("tall")
    positive_fraction = w @ (y > 0) / w.sum()
    largest = np.abs(X.T @ (w * ((y > 0) - positive_fraction))).max()
    above, below = (
        ks.solve(
            ks.Logistic(ridge=largest * factor, penalty="l1"), X, y, weights=w, solver="native", tol=1e-9
        )
        for factor in (1 + 1e-8, 1 - 1e-8)
    )
    assert not above.beta.any()
    assert expit(above.beta0) == pytest.approx(positive_fraction, rel=1e-12)
    assert np.count_nonzero(below.beta) == 1


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("value", [0.0, 1e-9])
def test_columns_without_effect_get_zero_weights(problem, fit_intercept, value):
    X = value * np.arange(10.0).reshape(5, 2)
    solution = ks.solve(replace(problem, fit_intercept=fit_intercept), X, [0, 1, 0, 1, 1], solver="native")
    assert solution.certificate.optimal
    assert not solution.beta.any()


@pytest.mark.slow
@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_warm_start_gives_the_same_optimum(problem):
    X, y, w = generate_data("sparse")
    cold = ks.solve(problem, X, y, weights=w, tol=1e-9)
    for start in (cold, ks.solve(problem, X, -y)):
        warm = ks.solve(problem, X, y, weights=w, warm_start=start, solver="native", tol=1e-9)
        assert warm.certificate.optimal
        assert warm.objective == pytest.approx(cold.objective, rel=1e-9)


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_timeout_leaves_true_bounds(problem):
    X, y, _ = generate_data("sparse")
    with pytest.raises(ks.NotCertifiedError, match="time limit") as caught:
        ks.solve(problem, X, y, time_limit=1e-9)
    certificate = caught.value.solution.certificate
    assert certificate.lower <= ks.solve(problem, X, y).objective <= certificate.upper


def test_working_set_too_large_to_factor_is_solved_by_products(monkeypatch):
    monkeypatch.setattr(lasso_model, "MAX_STORED_COLUMNS", 0)
    X, y, w = generate_data("sparse")
    solution = ks.solve(ks.Logistic(ridge=0.05, penalty="l1"), X, y, weights=w, solver="native", tol=1e-9)
    assert solution.certificate.optimal
    assert_stationary(X, w * y * expit(-solution.margins), solution.beta, 0.05, fit_intercept=True)


def test_orthant_step_is_stationary_on_the_variables_that_remain():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(30, 20))
    H = A.T @ A
    descent = 20 * rng.normal(size=20)
    x = np.ones(20)
    minimize_on_orthant(np.linalg.cholesky(H, upper=True).copy(), np.ones(20), x, descent.copy(), 20)
    assert x.min() == 0
    assert 3 < np.count_nonzero(x) < 17
    np.testing.assert_allclose((H @ (x - 1))[x > 0], descent[x > 0], atol=1e-10)


def test_squared_hinge_agrees_with_liblinear_and_clarabel():
    X, y, _ = generate_data("tall")
    problem = ks.SquaredHinge(lam=0.01, penalty="l1", fit_intercept=False)
    expected = LinearSVC(penalty="l1", C=0.01, fit_intercept=False, tol=1e-9, random_state=0).fit(X, y)
    for solver in ("native", "Clarabel"):
        solution = ks.solve(problem, X, y, solver=solver)
        assert solution.certificate.optimal
        np.testing.assert_allclose(solution.beta, expected.coef_[0], atol=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_squared_hinge_bounds_hold_at_wrong_points(fit_intercept):
    X, y, w = generate_data("repeated")
    problem = ks.SquaredHinge(lam=0.3, penalty="l1", fit_intercept=fit_intercept)
    optimum = problem.declare(X, y, w).problem.solve("CLARABEL")
    solution = ks.solve(problem, X, y, weights=w)
    data = problem.data(X, y, w)
    family = problem.family(problem.space(data), data)
    b = solution.beta0 + family.space.compute_offset(solution.beta)
    rng = np.random.default_rng(0)
    for size in (1e-2, 1, 100):
        for point in [
            Candidate(solution.beta + size * rng.normal(size=X.shape[1]), b, solution.alpha),
            Candidate(solution.beta, b, solution.alpha + size * rng.normal(size=len(y))),
            Candidate(solution.beta, b, solution.alpha * (1 + size)),
        ]:
            certificate = family.compute_certificate(point, 1e-6).certificate
            assert not certificate.optimal
            assert certificate.lower <= optimum * (1 + 1e-7)
            assert certificate.upper >= optimum * (1 - 1e-7)
