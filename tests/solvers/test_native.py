"""The native solvers against CVXPY, scikit-learn and plain NumPy, on inputs that reach each method."""

import signal
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax

import karush as ks
from karush.core import deadline
from karush.kernels.caches import LastProduct, RepeatedRows, RowCache
from karush.kernels.decision_functions import KernelFunction
from karush.kernels.gram import READ_COST, StoredGram
from karush.solvers.native import faces
from karush.solvers.native.working_sets import CostBudget, Subproblem, reduce_violation


def generate_data(kind, n, p, seed=0, classes=2):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    if kind == "binary":
        X = (X > 0.8) * 1.0
    elif kind == "sparse":
        X *= rng.random((n, p)) < min(0.2, 8 / p)
    elif kind == "repeats":
        X = np.round(X)
    scores = X @ rng.standard_normal(p)
    scores += 0.5 * scores.std() * rng.standard_normal(n)
    y = np.searchsorted(np.quantile(scores, np.arange(1, classes) / classes), scores)
    return (sp.csr_array(X) if kind in ("binary", "sparse") else X), (2 * y - 1 if classes == 2 else y)


def compute_gram(X, gamma):
    X = X.toarray() if sp.issparse(X) else X
    return X @ X.T if gamma is None else np.exp(-gamma * cdist(X, X, "sqeuclidean"))


FORMS = [
    lambda lam, kernel: ks.Penalized(lam=lam, kernel=kernel),
    lambda lam, kernel: ks.DualQP(lam=lam, kernel=kernel),
    lambda lam, kernel: ks.HingeLoss(ridge=lam, kernel=kernel),
    lambda lam, kernel: ks.KernelLogistic(ridge=lam, kernel=kernel),
    lambda lam, kernel: ks.Landmarks(lam=lam, kernel=kernel),
]


@pytest.mark.slow
@given(
    st.sampled_from(FORMS),
    st.sampled_from([ks.Linear(), ks.RBF(), ks.Polynomial(2, gamma=0.3)]),
    st.sampled_from(["dense", "repeats", "sparse"]),
    st.integers(15, 130),
    st.integers(2, 8),
    st.floats(-1.5, 1.5),
    st.integers(0, 1000),
)
def test_native_reaches_the_optimum_of_the_declared_problem(form, kernel, kind, n, p, exponent, seed):
    X, y = generate_data(kind, n, p, seed)
    weights = np.random.default_rng(seed).uniform(0.2, 3, n)
    problem = form(10**exponent, kernel)
    sol = ks.solve(problem, X, y, weights=weights, solver="native")
    assert sol.certificate.optimal
    assert sol.objective == pytest.approx(problem.declare(X, y, weights).problem.solve(cp.CLARABEL), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [ks.Linear(), ks.RBF(gamma=1)])
@pytest.mark.parametrize(
    "form",
    [
        ks.MaxMargin,
        ks.GeometricMargin,
        ks.NearestPoints,
        lambda kernel: ks.SlackBudget(budget=7, kernel=kernel),
    ],
)
def test_the_hard_margin_and_the_budget_are_reached_through_lam(form, kernel):
    X, y = generate_data("dense", 150, 3)
    X[:, 0] = y * (0.05 + np.abs(X[:, 0]))
    problem = form(kernel=kernel)
    sol = ks.solve(problem, X, y, solver="native")
    assert sol.certificate.optimal
    assert sol.objective == pytest.approx(problem.declare(X, y).problem.solve(cp.CLARABEL), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("lam", [0.01, 1, 100])
@pytest.mark.parametrize(
    ("kind", "n", "p", "gamma"),
    [
        ("dense", 2500, 4, None),
        ("dense", 300, 500, None),
        ("repeats", 2500, 3, None),
        ("binary", 2000, 40, None),
        ("sparse", 1200, 3000, None),
        ("dense", 2500, 4, 0.3),
        ("dense", 1200, 80, 0.01),
        ("repeats", 2500, 3, 0.3),
        ("binary", 1500, 100, 0.02),
        ("sparse", 1200, 60, 0.1),
        ("sparse", 1000, 1000, 0.1),
        ("sparse", 2500, 650, None),
        ("dense", 4300, 4, 0.3),  # enough rows for single precision at first
        ("binary", 4300, 40, 0.05),
        ("sparse", 4500, 40, 0.1),
    ],
)
def test_each_svm_method_meets_the_kkt_conditions_in_plain_numpy(kind, n, p, gamma, lam):
    X, y = generate_data(kind, n, p)
    C = lam * np.random.default_rng(1).choice([0.5, 1, 2], n)
    kernel = ks.RBF(gamma=gamma) if gamma else ks.Linear()
    sol = ks.solve(ks.Penalized(lam=lam, kernel=kernel), X, y, weights=C / lam, solver="native", tol=1e-9)
    m = y * (compute_gram(X, gamma) @ (y * sol.alpha) + sol.beta0)
    assert sol.certificate.optimal
    assert np.all((sol.alpha >= 0) & (sol.alpha <= C))
    assert abs(y @ sol.alpha) <= 1e-12 * sol.alpha.sum()
    assert m[sol.alpha < C].min(initial=1) >= 1 - 1e-8  # no tolerance on α: its zeros and caps are exact
    assert m[sol.alpha > 0].max() <= 1 + 1e-8
    np.testing.assert_allclose(y * sol.decision_function(X), m, atol=1e-8)


@pytest.mark.parametrize("lam", [0.01, 100])
@pytest.mark.parametrize("perturbation", [0, 1])
def test_a_tall_problem_that_starts_from_a_sample_meets_the_conditions(lam, perturbation):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((15_000, 6))
    y = np.where(X.sum(axis=1) + perturbation * rng.standard_normal(len(X)) > 3, 1, -1)
    sol = ks.solve(ks.Penalized(lam=lam), X, y, solver="native", tol=1e-9)
    m = y * (X @ (X.T @ (y * sol.alpha)) + sol.beta0)
    assert abs(y @ sol.alpha) <= 1e-12 * sol.alpha.sum()
    assert m[sol.alpha < lam].min() >= 1 - 1e-8
    assert m[sol.alpha > 0].max() <= 1 + 1e-8


@pytest.mark.parametrize("kind", ["dense", "binary", "sparse"])
def test_the_float32_gram_matrix_has_about_six_digits(kind):
    X, _ = generate_data(kind, 800, 50)
    float32_gram = ks.RBF(gamma=0.02).gram(X, X).to_float32()
    np.testing.assert_allclose(float32_gram.get_block(), compute_gram(X, 0.02), rtol=5e-6)


@pytest.mark.slow
@pytest.mark.parametrize("ridge", [0.005, 5])
@pytest.mark.parametrize(
    ("kind", "n", "p", "gamma", "classes"),
    [
        ("dense", 1200, 3, 0.5, 2),
        ("dense", 900, 40, 0.05, 2),
        ("repeats", 1200, 3, 0.5, 2),
        ("dense", 500, 4, 0.3, 4),
        ("sparse", 400, 3000, None, 2),
        ("dense", 150, 600, None, 3),
        ("binary", 1500, 30, None, 3),
    ],
)
def test_each_logistic_method_is_stationary_in_plain_numpy(kind, n, p, gamma, classes, ridge):
    X, y = generate_data(kind, n, p, classes=classes)
    kernel = ks.RBF(gamma=gamma) if gamma else ks.Linear()
    sol = ks.solve(ks.KernelLogistic(ridge=ridge, kernel=kernel), X, y, solver="native", tol=1e-9)
    f = sol.decision_function(X)
    r = y * expit(-y * f) if classes == 2 else np.eye(classes)[y] - softmax(f, axis=1)
    assert sol.certificate.optimal
    assert np.abs(r.sum(axis=0)).max() <= 1e-8
    np.testing.assert_allclose(compute_gram(X, gamma) @ r / (2 * ridge) + sol.beta0, f, atol=1e-5)


@pytest.mark.parametrize("kernel", [ks.Linear(), ks.RBF()])
@pytest.mark.parametrize("form", FORMS[::3])
def test_a_warm_start_saves_iterations_and_changes_nothing(form, kernel):
    X, y = generate_data("dense", 1500, 5)
    cold = ks.solve(form(2, kernel), X, y)
    again = ks.solve(form(2, kernel), X, y, warm_start=cold)
    from_elsewhere = ks.solve(form(2, kernel), X, y, warm_start=ks.solve(form(50, kernel), X, y))
    assert again.run.iterations < cold.run.iterations / 2
    np.testing.assert_allclose(again.margins, cold.margins, atol=1e-7)
    np.testing.assert_allclose(from_elsewhere.margins, cold.margins, atol=1e-7)


@pytest.mark.parametrize("kernel", [ks.Linear(), ks.RBF()])
@pytest.mark.parametrize("form", FORMS[::3])
def test_a_time_limit_ends_the_solve_with_valid_bounds(form, kernel):
    X, y = generate_data("dense", 2000, 5)
    with pytest.raises(ks.NotCertifiedError, match="time limit") as caught:
        ks.solve(form(1, kernel), X, y, time_limit=1e-9)
    bounds = caught.value.solution.certificate
    assert not bounds.optimal
    assert bounds.lower <= ks.solve(form(1, kernel), X, y).objective <= bounds.upper


def test_the_same_input_gives_the_same_bits():
    X, y = generate_data("dense", 2000, 5)
    first, second = (ks.solve(ks.Penalized(lam=10, kernel="rbf"), X, y) for _ in range(2))
    assert np.array_equal(first.alpha, second.alpha)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_shown_only_to_a_terminal(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(deadline, "FIRST_REPORT_SECONDS", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    ks.solve(ks.Penalized(kernel="rbf"), *generate_data("dense", 300, 3))
    assert ("karush: SMO" in capsys.readouterr().err) == is_terminal


@pytest.mark.slow
def test_ctrl_c_ends_a_long_solve():
    script = (
        "import numpy as np, karush as ks\n"
        "from karush.core import deadline\n"
        "deadline.Deadline.should_continue = lambda *_: print('under way', flush=True) or True\n"
        "rng = np.random.default_rng(0)\n"
        "ks.solve(ks.Penalized(lam=1e4, kernel='rbf'), rng.random((10**5, 5)), rng.random(10**5) < 0.5)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


@pytest.mark.parametrize("p", [3, 90])
def test_caches_change_no_product_even_when_memory_runs_out(p):
    rng = np.random.default_rng(0)
    distinct = rng.standard_normal((400, p))
    group = rng.integers(0, 400, 600)
    cache = RowCache(ks.RBF(gamma=1 / p).gram(distinct, distinct), memory=8 * 400 * 150)
    cached = RepeatedRows(LastProduct(cache), group)
    K = compute_gram(distinct[group], 1 / p)
    c = rng.standard_normal(600)
    for _ in range(8):
        rows = rng.choice(600, 450, replace=False)
        columns = rng.choice(600, 200, replace=False)
        c[columns[:20]] *= 1.1
        np.testing.assert_allclose(cached.dot(c), K @ c, atol=1e-12)
        np.testing.assert_allclose(
            cached.dot(c[columns], rows, columns), K[rows][:, columns] @ c[columns], atol=1e-12
        )
        np.testing.assert_allclose(cached.get_block(columns, rows), K[columns][:, rows], atol=1e-14)
    assert cache.row_count == 150


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(40,), (40, 3)])
def test_repeated_centres_all_count_in_a_prediction(form, shape):
    rng = np.random.default_rng(0)
    centres = rng.integers(0, 2, (40, 3)).astype(float)
    c = rng.normal(size=shape)
    X = rng.normal(size=(9, 3))
    f = KernelFunction(ks.RBF(gamma=0.5), form(centres), c, 0.25)
    expected = np.exp(-0.5 * cdist(X, centres, "sqeuclidean")) @ c + 0.25
    np.testing.assert_allclose(f(form(X)), expected, atol=1e-12)


def test_kernel_products_that_exceed_the_time_limit_are_not_started():
    X, y = generate_data("dense", 200_000, 3)
    with pytest.raises(ks.NotCertifiedError, match="time limit") as caught:
        ks.solve(ks.KernelLogistic(kernel="rbf"), X, y, time_limit=20)
    solution = caught.value.solution
    assert solution.run.iterations == 0
    assert (solution.certificate.lower, solution.certificate.upper) == pytest.approx((0, len(y) * np.log(2)))


def test_blocked_cholesky_matches_numpy(monkeypatch):
    monkeypatch.setattr(faces, "MAX_UNBLOCKED_ORDER", 10)
    monkeypatch.setattr(faces, "BLOCK_SIZE", 16)
    K = compute_gram(generate_data("dense", 50, 5)[0], 0.5)
    L, status = faces._factor_cholesky(np.asfortranarray(K))
    assert status == 0
    np.testing.assert_allclose(np.tril(L), np.linalg.cholesky(K), atol=1e-12)
    assert faces._factor_cholesky(np.asfortranarray(K - 0.5 * np.eye(50)))[1] > 0


def test_smo_stops_where_its_pair_selection_cannot_resolve_the_violation():
    # The first gradient is the largest, but only in the bits that the compiled search overwrites.
    gradient = np.array([1 + 2.0**-45, 1.0, 1.0])
    gram = StoredGram(np.eye(3))
    box = (np.zeros(3), -np.ones(3), np.ones(3))
    members = np.ones((1, 3), dtype=bool)
    problem = Subproblem(gram, np.arange(3), np.ones(3), np.zeros(3), *box, members, gradient, np.zeros(1))
    budget = CostBudget(None, deadline.Deadline(), limit=1e7)
    reduce_violation(problem, 1e-15, budget)
    assert budget.cost < budget.limit


def test_cached_rows_are_computed_and_costed_once():
    X, _ = generate_data("dense", 300, 200)
    cache = RowCache(ks.RBF(gamma=0.01).gram(X, X))
    read_cost = 3 * READ_COST * 300**2
    assert cache.estimate_product_cost(np.inf, 3) == pytest.approx(read_cost + cache.cost * 300**2)
    assert cache.store_if_faster().get_block() == pytest.approx(np.exp(-0.01 * cdist(X, X, "sqeuclidean")))
    assert cache.estimate_product_cost(np.inf, 3) == pytest.approx(read_cost)
