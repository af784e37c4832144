"""The methods on explicit features, on problems large enough to use each of them."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm

import karush as ks
from karush.core.arrays import choose_storage, estimate_center
from karush.core.deadline import Deadline
from karush.kernels.normal_equations import sum_signed_outer_products
from karush.solvers.native import budget_estimate, finite_newton
from karush.solvers.native.finite_newton import Hessian, solve_by_finite_newton
from karush.solvers.native.lam_search import LamSearch
from karush.solvers.native.linear_problem import LinearProblem
from karush.solvers.native.smoothing import solve_by_smoothing

VARIANTS = {
    "no intercept": ks.Penalized(fit_intercept=False),
    "squared": ks.SquaredHinge(),
    "squared, no intercept": ks.SquaredHinge(fit_intercept=False),
    "nu": ks.NuMargin(nu=0.6),
    "regression": ks.EpsilonRegression(epsilon=0.1),
    "one class": ks.OneClass(nu=0.3),
}


def generate_rows(row_count, column_count, density=None):
    """Rows with positive means, and noisy linear targets whose median is 0."""
    rng = np.random.default_rng(0)
    if density is None:
        X = rng.standard_normal((row_count, column_count)) + 2
    else:
        X = sp.random_array((row_count, column_count), density=density, format="csr", rng=rng)
    f = X @ rng.standard_normal(column_count)
    f = f / f.std() + 0.4 * rng.standard_normal(row_count)
    return X, f - np.median(f)


def select_targets(name, targets):
    return {"regression": targets, "one class": None}.get(name, np.where(targets > 0, 1, -1))


def build_qp(problem, X, y):
    data = problem.data(X, y)
    return problem.family(problem.space(data), data).qp


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize(
    "shape",
    [(1500, 5), (24_000, 12), (3000, 80, 0.1), (600, 1500, 0.01)],
    ids=["dense", "tall", "csr", "wide"],
)
def test_every_variant_is_certified(name, shape):
    X, targets = generate_rows(*shape)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(targets))
    solution = ks.solve(
        VARIANTS[name], X, select_targets(name, targets), weights=weights, solver="native", tol=1e-10
    )
    assert solution.certificate.optimal


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("lam", [1e-4, 1, 1e4])
@pytest.mark.parametrize("tol", [1e-9, 1e-11])
def test_squared_hinge_on_wide_rows_is_certified_at_every_scale_of_lam(tol, lam, fit_intercept):
    X, targets = generate_rows(600, 1500, 0.01)
    problem = ks.SquaredHinge(lam=lam, fit_intercept=fit_intercept)
    assert ks.solve(problem, X, np.sign(targets), solver="native", tol=tol).certificate.optimal


@pytest.mark.parametrize("name", ["no intercept", "nu", "regression", "one class"])
def test_smoothing_alone_finds_the_free_variables(name):
    X, targets = generate_rows(2000, 6)
    qp = build_qp(VARIANTS[name], X, select_targets(name, targets))
    point = solve_by_smoothing(LinearProblem.from_box_qp(qp, qp.space.Phi), Deadline())
    lower, upper = qp.compute_bounds(point.theta[:6], point.theta[6:], point.c)
    assert upper - lower < 1e-6 * abs(upper)
    assert np.count_nonzero(qp.find_free(point.c)) <= 6 + len(qp.totals)


@pytest.mark.parametrize("max_factored_columns", [0, 5000], ids=["conjugate gradients", "Cholesky"])
def test_finite_newton_matches_liblinear(monkeypatch, max_factored_columns):
    monkeypatch.setattr(finite_newton, "MAX_FACTORED_COLUMNS", max_factored_columns)
    X, targets = generate_rows(800, 30)
    y = np.sign(targets)
    qp = build_qp(ks.SquaredHinge(lam=0.5, fit_intercept=False), X, y)
    point, is_converged = solve_by_finite_newton(LinearProblem.from_box_qp(qp, X), Deadline())
    expected = svm.LinearSVC(C=0.5, fit_intercept=False, tol=1e-12).fit(X, y).coef_[0]
    assert is_converged
    assert point.theta == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("column_count", [12, 40])
@pytest.mark.parametrize("least_weight", [0, -1])
def test_normal_matrix_matches_its_definition(column_count, least_weight):
    X, _ = generate_rows(6000, column_count)
    problem = LinearProblem(X, np.ones(6000), np.zeros(6000), np.ones(6000), np.zeros(column_count))
    weights = np.linspace(least_weight, 2, 6000)
    for indices in (None, np.arange(0, 6000, 2)):
        rows = slice(None) if indices is None else indices
        expected = np.einsum("i,ij,ik->jk", weights[rows], X[rows], X[rows])
        assert problem.compute_normal_matrix(weights[rows], indices) == pytest.approx(expected)


def test_hessian_is_summed_anew_when_a_huge_row_leaves():
    X = np.array([[1e9, 1e9], [1, 0], [0, 2], [1, 1]])
    problem = LinearProblem(X, np.ones(4), np.zeros(4), np.ones(4), np.zeros(2))
    hessian = Hessian(problem, np.ones(4))
    hessian.solve(np.ones(4, dtype=bool), np.ones(2), 0.1)
    step = hessian.solve(np.arange(4) > 0, np.ones(2), 0.1)
    assert step == pytest.approx([5 / 17, 2 / 17])  # the Hessian is [[3, 1], [1, 6]]


@pytest.mark.parametrize("nu", [0.05, 0.5])
@pytest.mark.parametrize("units", [1.0, np.logspace(-4, 4, 8)], ids=["equal units", "unequal units"])
def test_one_class_on_centred_rows_has_zero_beta(nu, units):
    X = np.random.default_rng(0).exponential(size=(3000, 8))
    X -= X.mean(axis=0) + 0.1
    solution = ks.solve(ks.OneClass(nu=nu), X * units, None, solver="native")
    assert solution.certificate.optimal
    assert not solution.beta.any()
    assert solution.run.iterations < 20


@pytest.mark.parametrize("lam", [0.01, 1, 100])
@pytest.mark.parametrize(
    ("shape", "kernel"),
    [((2000, 4), "linear"), ((14_000, 20), "linear"), ((500, 1500, 0.01), "linear"), ((400, 4), "rbf")],
)
def test_budget_recovers_the_penalized_solution_in_few_solves(monkeypatch, shape, kernel, lam):
    X, targets = generate_rows(*shape)
    y = np.sign(targets)
    expected = ks.solve(ks.Penalized(lam=lam, kernel=kernel), X, y)
    solve_at = budget_estimate.solve_at
    calls = []
    monkeypatch.setattr(
        "karush.solvers.native.budget.solve_at", lambda *args: calls.append(args) or solve_at(*args)
    )
    problem = ks.SlackBudget(budget=expected.budget, kernel=kernel)
    solution = ks.solve(problem, X, y, solver="native", tol=1e-9)
    assert solution.certificate.optimal
    assert solution.decision_function(X) == pytest.approx(expected.decision_function(X), abs=1e-5)
    assert len(calls) <= 8


def test_least_budget_is_solved_and_a_smaller_one_is_infeasible():
    X, targets = generate_rows(900, 3)
    y = np.sign(targets)
    beta = cp.Variable(3)
    xi = cp.Variable(len(y), nonneg=True)
    constraint = cp.multiply(y, X @ beta + cp.Variable()) >= 1 - xi
    least = cp.Problem(cp.Minimize(cp.sum(xi)), [constraint]).solve("HIGHS")
    assert 0 < least < len(y) / 2
    assert ks.solve(ks.SlackBudget(budget=least), X, y).beta == pytest.approx(beta.value, abs=1e-6)
    with pytest.raises(ks.NoSolutionError, match="too small"):
        ks.solve(ks.SlackBudget(budget=0.999 * least), X, y)


def test_lam_search_bisects_where_the_excess_is_a_step():
    search = LamSearch()
    lam = 1.0
    for _ in range(40):
        lam *= search.estimate_factor(lam, 1.0 if lam < 50 else -1.0)
    assert lam == pytest.approx(50, rel=1e-3)


@pytest.mark.parametrize("problem", [ks.Penalized(), ks.SquaredHinge(), ks.Logistic(ridge=1)], ids=repr)
def test_dense_rows_of_mostly_zeros_give_the_answer_of_csr(problem):
    X, targets = generate_rows(1500, 100, 0.05)
    dense = ks.solve(problem, X.toarray(), np.sign(targets))
    assert isinstance(dense.beta, np.ndarray)
    assert np.array_equal(dense.beta, ks.solve(problem, X, np.sign(targets)).beta)


@pytest.mark.parametrize("order", "CF")
def test_storage_follows_density_and_keeps_every_value(order):
    X = generate_rows(1500, 100, 0.02)[0].toarray(order=order)
    stored = choose_storage(X)
    assert sp.issparse(stored)
    assert np.array_equal(stored.toarray(), X)
    assert np.array_equal(choose_storage(sp.csr_array(X + 1)), X + 1)


def test_large_matrix_is_shifted_only_if_a_column_has_an_offset():
    X = np.random.default_rng(0).standard_normal((110_000, 10))
    assert not estimate_center(X).any()
    X[:, 3] += 100
    assert estimate_center(X)[3] == pytest.approx(100, abs=1)


@pytest.mark.parametrize("convert", [sp.csr_array, np.asarray])
def test_signed_outer_products_equal_the_matrix_product(convert):
    X = generate_rows(700, 60, 0.05)[0].toarray()
    d = np.random.default_rng(0).integers(-2, 3, 700).astype(float)
    assert sum_signed_outer_products(convert(X), d) == pytest.approx(X.T * d @ X, abs=1e-12)


def test_least_budget_of_repeated_rows_gets_a_small_lam():
    """Every large lam has this slack, and the certificate's rounding error grows with lam."""
    X, targets = generate_rows(3000, 3)
    X = X.round()
    y = np.sign(targets)
    budget = ks.budget_from_lam(X, y, lam=1000)
    solution = ks.solve(ks.SlackBudget(budget=budget), X, y, solver="native", tol=1e-10)
    assert solution.certificate.optimal
    assert solution.lam < 1000


def test_least_budget_of_a_kernel_gets_a_small_lam():
    """On seven distinct points an RBF model takes any values, so each point's minority class has slack 2."""
    X, targets = generate_rows(260, 1)
    X = X.round().clip(-1, 5)
    y = np.sign(targets)
    least = 2 * sum(min(np.sum(y[X[:, 0] == x] == label) for label in (-1, 1)) for x in np.unique(X))
    solution = ks.solve(ks.SlackBudget(budget=least, kernel="rbf"), X, y, solver="native", tol=1e-9)
    assert solution.certificate.optimal
    assert solution.lam < 1e3
