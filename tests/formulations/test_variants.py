"""The squared hinge, the ν-SVM, regression, the one-class SVM and problems without an intercept."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import svm

import karush as ks
from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate
from karush.solvers import bridge
from karush.solvers.certification import certify
from karush.solvers.table import get_solver

KERNELS = [ks.Linear(), ks.RBF(gamma=0.5), ks.Polynomial(degree=2)]
FORMS = [
    (ks.SquaredHinge, {"lam": 2}),
    (ks.SquaredHinge, {"lam": 2, "fit_intercept": False}),
    (ks.NuMargin, {"nu": 0.7}),
    (ks.EpsilonRegression, {"lam": 2, "epsilon": 0.3}),
    (ks.EpsilonRegression, {"lam": 2, "epsilon": 0, "fit_intercept": False}),
    (ks.OneClass, {"nu": 0.3}),
    (ks.Penalized, {"lam": 2, "fit_intercept": False}),
    (ks.DualQP, {"lam": 2, "fit_intercept": False}),
    (ks.HingeLoss, {"ridge": 2, "fit_intercept": False}),
    (ks.Landmarks, {"lam": 2, "fit_intercept": False}),
]
PROBLEMS = [form(**parameters) for form, parameters in FORMS]


def make_data(problem, n=40, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 3)) + np.array([2, 0, 0])
    signal = X @ [1, -1, 0.5] + 0.7 * random.normal(size=n)
    y = {"real": signal + 5, "none": None}.get(problem.target_type, signal > np.median(signal))
    return X, y


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize(("form", "parameters"), FORMS, ids=str)
def test_native_value_matches_declaration(form, parameters, kernel):
    problem = form(kernel=kernel, **parameters)
    X, y = make_data(problem)
    weights = np.r_[0, np.linspace(0.5, 2, len(X) - 1)]
    solution = ks.solve(problem, X, y, weights=weights, solver="native", tol=1e-9)
    expected = problem.declare(X, y, weights).problem.solve(solver="CLARABEL")
    assert solution.certificate.optimal
    assert solution.objective == pytest.approx(expected, rel=1e-5)
    named = ks.solve(problem, X, y, weights=weights, solver="Clarabel")
    assert named.certificate.optimal
    assert_allclose(named.decision_function(X), solution.decision_function(X), atol=1e-3)
    assert_array_equal(named.support, solution.support)
    assert problem.has_intercept or solution.beta0 == 0


def build_family(problem, X, y):
    data = problem.data(X, y)
    return problem.family(problem.space(data), data)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_solutions_match_scikit_learn(kernel):
    settings = {"kernel": kernel, "gamma": 0.5, "tol": 1e-10}
    own_kernel = ks.RBF(gamma=0.5) if kernel == "rbf" else ks.Linear()
    for problem, reference, factor in [
        (ks.NuMargin(nu=0.47), svm.NuSVC(nu=0.47, **settings), 1),
        (ks.EpsilonRegression(lam=2, epsilon=0.3), svm.SVR(C=2, epsilon=0.3, **settings), 1),
        (ks.OneClass(nu=0.33), svm.OneClassSVM(nu=0.33, **settings), 0.33 * 40),
    ]:
        X, y = make_data(problem)
        solution = ks.solve(replace(problem, kernel=own_kernel), X, y)
        reference.fit(X, y)
        expected = getattr(reference, "decision_function", reference.predict)(X + 0.1)
        assert_allclose(factor * solution.decision_function(X + 0.1), expected, atol=1e-4)
        assert_array_equal(solution.support, np.sort(reference.support_))
        assert_allclose(
            factor * solution.coefficients[reference.support_], reference.dual_coef_[0], atol=1e-3
        )
        assert_allclose(solution.predict(X + 0.1) * 1.0, reference.predict(X + 0.1) * 1.0, atol=1e-4)
        if y is not None:
            assert solution.score(X, y) == pytest.approx(reference.score(X, y), abs=1e-5)


@pytest.mark.parametrize(("form", "loss"), [(ks.SquaredHinge, "squared_hinge"), (ks.Penalized, "hinge")])
def test_no_intercept_matches_liblinear(form, loss):
    problem = form(lam=0.5, fit_intercept=False)
    X, y = make_data(problem)
    reference = svm.LinearSVC(C=0.5, loss=loss, fit_intercept=False, tol=1e-10, max_iter=10**6).fit(X, y)
    assert_allclose(ks.solve(problem, X, y).beta, reference.coef_[0], atol=1e-6)
    assert str(problem) == f"{form.__name__}(lam=0.5, fit_intercept=False)"


def test_l1_hinge_without_intercept_matches_its_linear_programme():
    problem = ks.HingeLoss(ridge=1, penalty="l1", fit_intercept=False)
    X, y = make_data(problem)
    solution = ks.solve(problem, X, y)
    assert solution.beta0 == 0
    assert solution.objective == pytest.approx(problem.declare(X, y).problem.solve(solver="CLARABEL"))


@pytest.mark.parametrize("problem", [problem for problem in PROBLEMS if not problem.has_intercept], ids=str)
def test_derivation_without_intercept_has_no_equality(problem):
    derivation = problem.build_derivation(2)
    lines = [*derivation.problem, derivation.lagrangian, *derivation.stationarity, *derivation.dual]
    assert not [line for line in lines if "β₀" in line or "= 0" in line]


def test_hard_margin_without_intercept():
    solution = ks.solve(ks.MaxMargin(fit_intercept=False), [[-1], [4]], [0, 1])
    assert (solution.objective, solution.beta0, solution.support.tolist()) == (pytest.approx(1), 0, [0])
    with pytest.raises(ks.NoSolutionError, match="through the origin") as caught:
        ks.solve(ks.MaxMargin(fit_intercept=False), [[1], [3]], [0, 1])
    assert_allclose(caught.value.witness, [0.75, 0.25])


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_a_weight_of_two_is_two_rows(problem):
    X, y = make_data(problem)
    if isinstance(problem, ks.Landmarks):
        problem = replace(problem, landmarks=X[:5])
    counts = np.arange(len(X)) % 3
    rows = np.repeat(np.arange(len(X)), counts)
    weighted = ks.solve(problem, X, y, weights=counts)
    repeated = ks.solve(problem, sp.csr_array(X[rows]), None if y is None else y[rows])
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-8)
    assert_allclose(weighted.margins[rows], repeated.margins, atol=1e-8)


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_either_half_of_an_answer_is_completed_and_a_wrong_one_fails(problem):
    X, y = make_data(problem)
    family = build_family(problem, X, y)
    scaled = bridge.ScaledProblem.build(problem, family, family.space.factorize(), unit=3.0)
    candidate, _ = scaled.solve(family, get_solver("Clarabel"), 1e-11, Deadline())
    certified = certify(family, candidate, 1e-6)
    point = certified.point
    primal = Candidate(point.beta, point.b, rho=point.rho)
    for half in (candidate, primal, Candidate(alpha=point.alpha)):
        assert certify(family, half, 1e-6).certificate.optimal
    for wrong in (
        replace(primal, beta=1.05 * point.beta),
        replace(primal, b=point.b + 1),
        Candidate(alpha=0.9 * point.alpha),
    ):
        certificate = certify(family, wrong, 1e-6).certificate
        assert certificate.failures
        assert certificate.lower <= certified.certificate.upper
        assert certificate.upper >= certified.certificate.lower


@pytest.mark.parametrize("problem", PROBLEMS[:7], ids=str)
def test_warm_start_and_early_stop(problem):
    X, y = make_data(problem)
    name, value = next(iter(problem.get_regularization().items()))
    expected = ks.solve(problem, X, y)
    warm = ks.solve(problem, X, y, warm_start=ks.solve(replace(problem, **{name: value * 1.2}), X, y))
    assert_allclose(warm.decision_function(X), expected.decision_function(X), atol=1e-8)
    with pytest.warns(ks.NotOptimalWarning):
        early = ks.solve(problem, X, y, solver="SCS", options={"max_iters": 10})
    assert early.certificate.lower <= expected.objective <= early.certificate.upper


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
@pytest.mark.parametrize("kernel", KERNELS[1:], ids=str)
def test_saved_model_predicts_the_same(problem, kernel, tmp_path):
    X, y = make_data(problem, n=20)
    solution = pickle.loads(pickle.dumps(ks.solve(replace(problem, kernel=kernel), X, y)))
    solution.save(tmp_path / "model")
    model = ks.load_model(tmp_path / "model")
    assert_array_equal(model.predict(X + 1), solution.predict(X + 1))
    assert model.score(X, y) == solution.score(X, y)
    assert len(solution.to_frame()) == 20
    assert '"optimal": true' in solution.to_json()


def test_a_conditionally_semidefinite_kernel_needs_multipliers_that_sum_to_zero():
    def kernel(A, B):
        return -cdist(A, B)

    for problem in PROBLEMS[:7]:
        X, y = make_data(problem)
        if problem.is_shift_invariant:
            # ‖x‖ + ‖z‖ − ‖x − z‖ is semidefinite, and is the same on Σc = 0.
            K = np.add.outer(*[np.linalg.norm(X, axis=1)] * 2) + kernel(X, X)
            expected = ks.solve(replace(problem, kernel="precomputed"), K, y).decision_function(K)
            assert_allclose(
                ks.solve(replace(problem, kernel=kernel), X, y).decision_function(X), expected, atol=1e-7
            )
        else:
            with pytest.raises(ValueError, match="not positive semidefinite"):
                ks.solve(replace(problem, kernel=kernel), X, y)


def test_squared_hinge_closed_form():
    # By symmetry β₀ = 0, and ½β² + 2·lam·(1 − β)² is least at β = 4·lam/(1 + 4·lam).
    solution = ks.solve(ks.SquaredHinge(lam=1), [[-1], [1], [5]], [0, 1, 1])
    assert_allclose([solution.beta[0], solution.beta0, solution.objective], [0.8, 0, 0.4], atol=1e-14)
    assert_allclose(solution.alpha, [0.4, 0.4, 0])
    assert solution.roles.tolist() == ["inside the margin"] * 2 + ["outside the margin"]


@pytest.mark.parametrize("offset", [0, 1e12])
@pytest.mark.parametrize("unit", [1, 2.0**-30, 2.0**30])
def test_regression_follows_the_offset_and_unit_of_the_targets(offset, unit):
    y = unit * (np.array([0, 1.5, 3, 1024]) + offset)
    problem = ks.EpsilonRegression(lam=10 * unit, epsilon=unit / 2)
    solution = ks.solve(problem, [[0], [1], [2], [1]], y, weights=[1, 1, 1, 0], tol=1e-10)
    assert solution.objective == pytest.approx(unit**2 / 2, rel=1e-12)
    assert solution.beta0 == pytest.approx(unit * (offset + 0.5), rel=1e-14)
    assert_allclose(solution.coefficients / unit, [-0.5, 0, 0.5, 0])
    assert_allclose(solution.xi / unit, [0, 0, 0, 1022])
    edge = "on the edge of the tube"
    assert solution.roles.tolist() == [edge, "inside the tube", edge, "outside the tube"]


@pytest.mark.parametrize("solver", ["auto", "Clarabel"])
@pytest.mark.parametrize(("y", "epsilon"), [([0, 1, 3], 2), ([7, 7, 7], 0.5)])
def test_a_tube_that_holds_every_target_has_the_value_zero(y, epsilon, solver):
    solution = ks.solve(ks.EpsilonRegression(epsilon=epsilon), [[0], [1], [2]], y, solver=solver)
    assert solution.certificate.optimal
    assert_allclose(solution.beta0_interval, [max(y) - epsilon, min(y) + epsilon], atol=1e-4)
    assert solution.objective == pytest.approx(0, abs=1e-9)
    assert not len(solution.support)


def test_one_wild_target_does_not_hide_a_wrong_slope():
    problem = ks.EpsilonRegression(lam=1, epsilon=0.1)
    X, y = make_data(problem)
    y[0] = 1e12
    family = build_family(problem, X, y)
    other = ks.solve(replace(problem, lam=0.01), X, y)
    assert ks.solve(problem, X, y).certificate.optimal
    assert not certify(family, Candidate(other.beta), 1e-6).certificate.optimal


def test_large_lam_does_not_multiply_rounding_in_regression():
    solution = ks.solve(ks.EpsilonRegression(lam=1e12, epsilon=0.1), [[0], [0.3]], [0, 1], tol=1e-10)
    assert solution.objective == pytest.approx((0.8 / 0.3) ** 2 / 2, rel=1e-11)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n", [29_001, 60_003])
def test_bounds_allow_for_long_sums_of_equal_terms(convert, n):
    # At nu = 1, β is the mean row.
    X = np.zeros((n, 20))
    X[1:, 0] = 1
    certificate = ks.solve(ks.OneClass(nu=1), convert(X), tol=1e-9).certificate
    assert certificate.lower <= -((1 - 1 / n) ** 2) / 2 <= certificate.upper


def test_one_class_closed_forms():
    X = [[1], [2], [4]]
    solution = ks.solve(ks.OneClass(nu=0.5), X)
    assert_allclose([solution.objective, solution.beta[0], solution.rho], [-8 / 9, 4 / 3, 8 / 3])
    assert solution.roles.tolist() == ["outlier", "on the boundary", "inlier"]
    assert solution.predict(X).tolist() == [-1, 1, 1]
    # At nu = 1 every α is 1/n, and any ρ from the largest βᵀx on is optimal.
    solution = ks.solve(ks.OneClass(nu=1), X)
    assert solution.beta0_interval == (-math.inf, pytest.approx(-28 / 3))
    assert solution.rho == pytest.approx(28 / 3)


@pytest.mark.parametrize("solver", ["auto", "Clarabel"])
def test_one_class_around_the_origin_has_the_value_zero(solver):
    X = np.random.default_rng(0).normal(size=(50, 2))
    solution = ks.solve(ks.OneClass(nu=0.3), X, solver=solver)
    assert solution.certificate.optimal
    assert solution.certificate.lower <= 0 <= solution.certificate.upper
    assert_allclose(solution.beta, 0, atol=1e-6)
    assert "β = 0" in solution.certificate.notes[0]


@pytest.mark.parametrize("kernel", KERNELS[:2], ids=str)
def test_nu_and_lam_give_the_same_solution(kernel):
    X, y = make_data(ks.Penalized())
    weights = np.linspace(1, 2, len(X))
    nu = ks.nu_from_lam(X, y, lam=0.3, kernel=kernel, weights=weights)
    assert ks.lam_from_nu(X, y, nu=nu, kernel=kernel, weights=weights) == pytest.approx(0.3)
    actual = ks.solve(ks.NuMargin(nu=nu, kernel=kernel), X, y, weights=weights)
    expected = ks.solve(ks.Penalized(lam=0.3, kernel=kernel), X, y, weights=weights)
    for name in ("margins", "alpha", "xi", "mu", "beta0", "budget", "support"):
        assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-8)


@pytest.mark.parametrize("solver", ["auto", "native", "Clarabel"])
@pytest.mark.parametrize(("nu", "cause"), [(0.2, "too small"), (0.5, "too small"), (0.81, "too large")])
def test_nu_out_of_range_is_explained(nu, cause, solver):
    # The balancing weights of the largest sum are (0, 1/4, 1, 1, 1/4), so β = 0 up to nu = 1/2.
    X = [[0], [1], [2], [3], [5]]
    with pytest.raises(ks.NoSolutionError, match=rf"{cause}.*above 0\.5.*at most 0\.8"):
        ks.solve(ks.NuMargin(nu=nu), X, [0, 0, 1, 0, 1], solver=solver)


def test_rho_is_the_middle_of_its_interval():
    # Only the inner rows are support vectors, at their caps: β = 1/2, and ρ is from β·1 to β·3.
    solution = ks.solve(ks.NuMargin(nu=0.5), [[-3], [-1], [1], [3]], [0, 0, 1, 1])
    assert_allclose([*solution.rho_interval, solution.rho], [0.5, 1.5, 1])


@pytest.mark.parametrize("nu", [0.51, 0.8])
def test_nu_within_the_stated_range_works(nu):
    solution = ks.solve(ks.NuMargin(nu=nu), [[0], [1], [2], [3], [5]], [0, 0, 1, 0, 1])
    assert solution.rho > 0


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ks.NuMargin(nu=1.5), "at most 1"),
        (lambda: ks.OneClass(nu=0), "nu must be positive"),
        (lambda: ks.SquaredHinge(lam=math.inf), "finite"),
        (lambda: ks.EpsilonRegression(epsilon=-1), "epsilon must be zero or positive"),
        (lambda: ks.Penalized(fit_intercept="no"), "True or False"),
        (lambda: ks.solve(ks.EpsilonRegression(), [[0], [1]]), "y is None"),
        (lambda: ks.solve(ks.EpsilonRegression(), [[0], [1]], [0, math.nan]), "NaN"),
        (lambda: ks.prove(ks.solve(ks.Penalized(fit_intercept=False), [[0], [1]], [0, 1])), "fit_intercept"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build()
