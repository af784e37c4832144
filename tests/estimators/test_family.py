"""SVR, NuSVC, OneClassSVM and LinearSVC beside scikit-learn and LIBSVM."""

import pickle
import shutil
import subprocess

import cvxpy as cp
import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import dump_svmlight_file, load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

import karush as ks
from karush.solvers.native import crammer_singer

KERNEL_CLASSES = ["SVR", "NuSVC", "OneClassSVM"]
CLASSES = [*KERNEL_CLASSES, "LinearSVC"]


def load_data(name):
    if name == "SVR":
        X, y = load_diabetes(return_X_y=True)
        return scale(X), y / 50
    X, y = ks.load("wine", standardize=True)
    return X + (name == "OneClassSVM"), y  # centred rows would give the linear kernel β = 0


def compute_values(estimator, X):
    return getattr(estimator, "decision_function", estimator.predict)(X)


def fit_both(name, X, y, weights=None, **options):
    reference_options = {"max_iter": 10**6} if name == "LinearSVC" else {}
    options |= {"decision_function_shape": "ovo"} if name == "NuSVC" else {}
    return (
        getattr(ks, name)(tol=1e-9, **options).fit(X, y, weights),
        getattr(svm, name)(tol=1e-9, **options, **reference_options).fit(X, y, weights),
    )


def assert_same_attributes(actual, reference, atol):
    names = {name for name in dir(reference) if name.endswith("_") and name[0] != "_"} - {"probA_", "probB_"}
    for name in (name for name in names if hasattr(reference, name)):
        value = getattr(actual, name)
        expected = getattr(reference, name)
        assert type(value) is type(expected), name
        assert np.shape(value) == np.shape(expected), name
        if name != "n_iter_":
            dense = [each.toarray() if sp.issparse(each) else each for each in (value, expected)]
            assert_allclose(*dense, atol=atol, err_msg=name)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.slow
def test_scikit_learns_checks_pass(name):
    results = check_estimator(getattr(ks, name)(), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("name", CLASSES)
def test_defaults_are_scikit_learns(name):
    actual = getattr(ks, name)().get_params()
    reference = getattr(svm, name)().get_params()
    different = {key for key in reference if actual[key] != reference[key]}
    assert different <= {"tol", "probability"} | ({"max_iter"} if name == "LinearSVC" else set())
    assert getattr(ks, name)(**reference).fit(*load_data(name)).certificate_.optimal


@pytest.mark.parametrize("name", KERNEL_CLASSES)
@pytest.mark.parametrize(
    ("kernel", "container"), [("rbf", np.asarray), ("linear", sp.csr_matrix), ("poly", np.asarray)]
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_kernel_estimators_match_scikit_learn(name, kernel, container, is_weighted):
    X, y = load_data(name)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y)) if is_weighted else None
    actual, reference = fit_both(name, container(X), y, weights, kernel=kernel, gamma=0.05)
    expected = compute_values(reference, X)
    assert_allclose(compute_values(actual, X), expected, atol=1e-4 * max(1, np.abs(expected).max() / 10))
    assert_same_attributes(actual, reference, atol=2e-3)
    assert actual.certificate_.optimal


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize(
    ("options", "container"),
    [
        ({}, sp.csr_matrix),
        ({"fit_intercept": False, "C": 0.1}, np.asarray),
        ({"intercept_scaling": 5, "class_weight": {0: 0.2, 1: 3}, "C": 0.05}, np.asarray),
        ({"class_weight": "balanced", "C": 0.01}, np.asarray),
    ],
    ids=str,
)
def test_linear_svc_matches_scikit_learn(class_count, loss, options, container):
    X, y = load_data("LinearSVC")
    X = container(X[y < class_count] + 0.5)
    y = y[y < class_count]
    actual, reference = fit_both("LinearSVC", X, y, np.arange(len(y)) % 3, loss=loss, **options)
    assert_allclose(actual.decision_function(X), reference.decision_function(X), atol=1e-5)
    assert_same_attributes(actual, reference, atol=1e-5)
    assert actual.certificate_.optimal


@pytest.mark.skipif(not shutil.which("svm-train"), reason="svm-train is not installed")
@pytest.mark.parametrize(
    ("name", "options", "flags"),
    [
        ("NuSVC", {"nu": 0.3}, "-s 1 -n 0.3"),
        ("OneClassSVM", {"nu": 0.2}, "-s 2 -n 0.2"),
        ("SVR", {"C": 3}, "-s 3 -c 3"),
    ],
)
def test_svm_train_finds_the_same_function(name, options, flags, tmp_path):
    X, y = load_data(name)
    y = np.where(y == y[0], 1, -1) if name == "NuSVC" else y
    dump_svmlight_file(X, y, str(tmp_path / "data"), zero_based=False)
    arguments = ["svm-train", "-q", "-e", "1e-9", "-g", "0.125", *flags.split(), "data", "model"]
    subprocess.run(arguments, cwd=tmp_path, check=True)
    header, _, body = (tmp_path / "model").read_text().partition("SV\n")
    rho = float(header.partition("rho ")[2].split()[0])
    vectors = np.array(
        [[cell.rpartition(":")[2] for cell in line.split()] for line in body.splitlines()], float
    )
    expected = np.exp(-0.125 * euclidean_distances(X, vectors[:, 1:], squared=True)) @ vectors[:, 0] - rho
    assert_allclose(
        compute_values(getattr(ks, name)(gamma=0.125, **options).fit(X, y), X), expected, atol=1e-4
    )


@pytest.mark.parametrize("name", KERNEL_CLASSES)
def test_an_indefinite_kernel_gives_the_stationary_point_of_libsvm(name):
    X, y = load_data(name)
    with pytest.warns(ks.NotOptimalWarning, match="stationary"):
        actual, reference = fit_both(name, X, y, kernel="sigmoid", gamma=0.02)
    assert_allclose(compute_values(actual, X), compute_values(reference, X), atol=1e-3)
    assert str(actual.certificate_).startswith("stationary")


@pytest.mark.parametrize("name", KERNEL_CLASSES)
@pytest.mark.filterwarnings("ignore::karush.NotOptimalWarning")
def test_a_conditionally_semidefinite_kernel_is_certified_only_with_a_zero_sum(name):
    X, y = load_data(name)
    K = -euclidean_distances(X)
    actual, reference = fit_both(name, K, y, kernel="precomputed")
    assert_allclose(compute_values(actual, K), compute_values(reference, K), atol=1e-4)
    assert actual.certificate_.optimal == (name != "OneClassSVM")


@pytest.mark.parametrize("name", CLASSES)
def test_max_iter_leaves_true_bounds(name):
    X, y = load_data(name)
    optimum = getattr(ks, name)().fit(X, y).certificate_
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        stopped = getattr(ks, name)(max_iter=1).fit(X, y)
    assert not stopped.certificate_.optimal
    assert stopped.certificate_.lower <= optimum.lower <= optimum.upper <= stopped.certificate_.upper
    assert np.max(stopped.n_iter_) == 1
    assert np.isfinite(compute_values(stopped, X)).all()


@pytest.mark.parametrize("name", [*CLASSES, "SVC"])
def test_a_saved_or_pickled_model_predicts_from_a_polars_frame(name, tmp_path):
    X, y = load_data(name)
    frame = pl.DataFrame(X)
    estimator = getattr(ks, name)().fit(frame, pl.Series(y))
    ks.save(estimator, tmp_path / "model")
    loaded = ks.load_model(tmp_path / "model")
    assert loaded.summary["optimal"]
    for model in (loaded, pickle.loads(pickle.dumps(estimator))):
        assert_allclose(model.predict(frame), estimator.predict(frame), atol=1e-12)
        assert_allclose(compute_values(model, frame), compute_values(estimator, frame), atol=1e-12)


def test_nu_bounds_the_outliers_and_the_support_vectors():
    X, _ = load_data("OneClassSVM")
    detector = ks.OneClassSVM(nu=0.1).fit(X)
    assert np.mean(detector.predict(X) == -1) <= 0.1 <= len(detector.support_) / len(X)
    assert_array_equal(detector.predict(X), [detector.predict(row[None, :])[0] for row in X])


def test_a_nu_that_is_too_large_names_the_classes_and_the_range():
    with pytest.raises(ks.NoSolutionError, match=r"Classes a and b: .*at most 0\.5"):
        ks.NuSVC(nu=0.9).fit([[0], [1], [2], [3]], list("abbb"))


def test_class_weights_of_the_nu_svm_multiply_its_equivalent_c():
    X, y = ks.load("breast_cancer", standardize=True)
    C = np.abs(svm.NuSVC(tol=1e-9).fit(X, y).dual_coef_).max()
    expected = svm.SVC(C=C, class_weight="balanced", tol=1e-9).fit(X, y).decision_function(X)
    assert_allclose(ks.NuSVC(class_weight="balanced").fit(X, y).decision_function(X), expected, atol=1e-4)


def test_a_rare_class_lowers_nu_only_for_its_own_pairs():
    X, y = load_data("NuSVC")
    kept = (y < 2) | (np.arange(len(y)) % 8 == 0)
    options = {"gamma": 0.1, "decision_function_shape": "ovo"}
    with pytest.warns(UserWarning, match="infeasible for 2 of 3 pairs"):
        svc = ks.NuSVC(**options).fit(X[kept], y[kept])
    expected = svm.NuSVC(tol=1e-9, **options).fit(X[y < 2], y[y < 2]).decision_function(X)
    assert_allclose(-svc.decision_function(X)[:, 0], expected, atol=1e-4)
    assert svc.certificate_.optimal
    with pytest.raises(ValueError, match="too large"):
        ks.NuSVC(nu=0.99).fit(X, y)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("options", [{"multi_class": "crammer_singer"}, {"penalty": "l1"}], ids=str)
def test_crammer_singer_and_the_l1_penalty_match_scikit_learn(class_count, options):
    X, y = load_data("LinearSVC")
    X = X[y < class_count]
    y = y[y < class_count]
    weights = 1 + np.arange(len(y)) % 3
    actual, reference = fit_both("LinearSVC", X, y, weights, C=0.02, class_weight={0: 2}, **options)
    assert_same_attributes(actual, reference, atol=1e-4)
    assert actual.certificate_.optimal


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("is_factored", [True, False])
def test_crammer_singer_bounds_hold_at_every_stage(is_factored, monkeypatch):
    monkeypatch.setattr(crammer_singer, "MAX_FACTORED_ORDER", 1000 * is_factored)
    X, y = ks.load("iris")
    own = np.unique(y) == y[:, None]
    beta = cp.Variable((4, 3))
    losses = cp.max(X @ beta + ~own, axis=1) - cp.sum(cp.multiply(own, X @ beta), axis=1)
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(beta) / 2 + cp.sum(losses))).solve(cp.CLARABEL)
    for max_iter in (0, 2, 10, 20, -1):
        svc = ks.LinearSVC(multi_class="crammer_singer", fit_intercept=False, max_iter=max_iter).fit(X, y)
        certificate = svc.certificate_
        assert certificate.lower - 1e-6 <= optimum <= certificate.upper + 1e-6
        assert certificate.optimal == (max_iter < 0)
    assert_allclose(svc.coef_, beta.value.T, atol=1e-3)
