"""Newton's method on explicit features, and logistic problems without an intercept."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, log_softmax, softmax
from sklearn.linear_model import LogisticRegression

import karush as ks
from karush.duality.losses import SoftmaxLoss


def generate_data(n, p, class_count=2, density=1.0):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1)) + 0.3) * (rng.random((n, p)) < density)
    scores = X @ rng.normal(size=(p, class_count))
    y = (2 * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return X if density == 1 else sp.csr_array(X), y, rng.uniform(0.2, 2, n)


def compute_weighted_residual(f, y, w):
    return w * (y - expit(f)) if f.ndim == 1 else w[:, None] * (np.eye(f.shape[1])[y] - softmax(f, axis=1))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("shape", "unit"),
    [
        ((300, 5), 1),  # the exact step
        ((3000, 100), 1),  # a sampled Hessian, and products in float32
        ((9000, 4), 1),  # a start from a sample
        ((9000, 4, 3), 1),
        ((3000, 100), 1e-20),
        ((3000, 100), 1e20),
        ((2500, 60, 5), 1),  # one factor for all classes
        ((600, 3000, 2, 0.01), 1),  # the diagonal
        ((600, 3000, 3, 0.01), 1),
        ((120, 400, 3), 1),  # the Gram matrix
    ],
)
def test_linear_model_is_stationary(shape, unit, fit_intercept):
    X, y, w = generate_data(*shape)
    problem = ks.KernelLogistic(ridge=0.1 * unit**2, fit_intercept=fit_intercept)
    solution = ks.solve(problem, X * unit, y, weights=w, solver="native", tol=1e-9)
    beta = solution.beta * unit
    c = compute_weighted_residual(X @ beta + solution.beta0, y, w)
    assert solution.certificate.optimal
    assert np.linalg.norm(X.T @ c - 0.2 * beta) <= 1e-6 * np.linalg.norm(0.2 * beta)
    assert np.abs(c.sum(axis=0)).max() <= 1e-7 if fit_intercept else not np.any(solution.beta0)


@pytest.mark.parametrize("solver", ["native", "Clarabel"])
@pytest.mark.parametrize(
    ("form", "ridge", "class_count"),
    [
        (ks.Logistic, 0.5, 2),
        (ks.Logistic, 0, 2),
        (ks.KernelLogistic, 0.5, 3),
        (ks.LogisticDual, 0.5, 2),
        (ks.LogisticDual, 0, 2),
        (ks.LogisticDual, 0.5, 3),
    ],
)
def test_without_intercept_agrees_with_scikit_learn(form, ridge, class_count, solver):
    X, y, w = generate_data(60, 3, class_count)
    X += 1
    expected = LogisticRegression(alpha=2 * ridge, fit_intercept=False, solver="newton-cg", tol=1e-12).fit(
        X, y, w
    )
    solution = ks.solve(form(ridge=ridge, fit_intercept=False), X, y, weights=w, solver=solver)
    assert solution.certificate.optimal
    assert not np.any(solution.beta0)
    np.testing.assert_allclose(solution.predict_proba(X), expected.predict_proba(X), atol=1e-4)
    assert "β₀" not in solution.problem.build_derivation(class_count).lagrangian


@pytest.mark.parametrize("n", [40, 300])
@pytest.mark.parametrize("kernel", [ks.RBF(gamma=0.5), ks.Polynomial(2, coef0=1)], ids=str)
def test_kernel_model_without_intercept_is_stationary(kernel, n):
    X, y, w = generate_data(n, 3)
    solution = ks.solve(
        ks.KernelLogistic(kernel=kernel, fit_intercept=False), X, y, weights=w, solver="native"
    )
    f = solution.decision_function(X)
    assert solution.certificate.optimal
    np.testing.assert_allclose(kernel(X, X) @ compute_weighted_residual(f, y, w), f, atol=1e-6)


def test_separability_depends_on_the_intercept():
    X = [[1], [2], [3], [4]]
    y = [0, 0, 1, 1]
    assert ks.solve(ks.Logistic(ridge=0, fit_intercept=False), X, y).certificate.optimal
    with pytest.raises(ks.NoSolutionError, match="separable"):
        ks.solve(ks.Logistic(ridge=0, fit_intercept=False), np.subtract(X, 2.5), y)


@pytest.mark.parametrize("column", [[0, 0, 0, 0], [1, 2, 1, 2]])
def test_unpenalized_without_intercept_takes_dependent_columns(column):
    solution = ks.solve(ks.Logistic(ridge=0, fit_intercept=False), np.c_[column, column], [0, 0, 1, 1])
    assert solution.objective == pytest.approx(4 * np.log(2))


@pytest.mark.parametrize("size", [1, 1e3])
def test_softmax_loss_agrees_with_scipy(size):
    rng = np.random.default_rng(0)
    f = size * rng.normal(size=(50, 4))
    Y = np.eye(4)[rng.integers(4, size=50)]
    loss = SoftmaxLoss(Y)
    np.testing.assert_allclose(loss.compute_value(f), -log_softmax(f, axis=1)[Y > 0], rtol=1e-13, atol=1e-15)
    np.testing.assert_allclose(loss.compute_residual(f), Y - softmax(f, axis=1), atol=1e-15)
