import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import karush as ks
from karush.core.deadline import Deadline
from karush.estimators.solving import IterationLimit
from karush.solvers.time_limits import reserve_time


@pytest.fixture(scope="module")
def wine():
    return ks.load("wine", standardize=True)


def generate_blobs(k, n=150, p=2, dispersion=4.0):
    X, y = make_blobs(n, n_features=p, centers=k, cluster_std=dispersion, random_state=k)
    return X / X.std(), y


def to_dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


def assert_same_fit(actual, reference, X, atol=1e-3):
    for name in ("classes_", "support_", "n_support_", "shape_fit_", "fit_status_", "n_features_in_"):
        assert_array_equal(getattr(actual, name), getattr(reference, name), name)
    for name in ("dual_coef_", "intercept_", "support_vectors_", "class_weight_", "coef_"):
        assert hasattr(actual, name) == hasattr(reference, name)
        if hasattr(reference, name):
            assert type(getattr(actual, name)) is type(getattr(reference, name))
            assert_allclose(
                to_dense(getattr(actual, name)), to_dense(getattr(reference, name)), atol=atol, err_msg=name
            )
    assert actual.n_iter_.shape == reference.n_iter_.shape
    assert_array_equal(actual.predict(X), reference.predict(X))
    for model in (actual, reference):
        model.set_params(decision_function_shape="ovo")
    assert_allclose(actual.decision_function(X), reference.decision_function(X), atol=atol)
    assert actual.certificate_.optimal


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [ks.SVC(), ks.KernelLogisticRegression()], ids=repr)
@pytest.mark.slow
def test_scikit_learns_checks_pass(estimator):
    missed = [r for r in check_estimator(estimator, on_fail=None) if r["status"] != "passed"]
    # scikit-learn itself skips its array API check unless SCIPY_ARRAY_API is set.
    assert [r for r in missed if (r["status"], r["check_name"]) != ("skipped", "check_array_api_input")] == []


def test_defaults_are_scikit_learns():
    actual = ks.SVC().get_params()
    reference = svm.SVC().get_params()
    assert {name for name in reference if actual[name] != reference[name]} <= {"tol", "probability"}
    assert ks.SVC(**reference).fit(*generate_blobs(2, 30)).certificate_.optimal


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "linear"},
        {"kernel": "poly"},
        {"kernel": "poly", "degree": 5, "coef0": 1, "gamma": "auto"},
    ],
    ids=str,
)
def test_wine_matches_scikit_learn(wine, options, container, classes):
    X = container(wine[0][wine[1] < classes])
    y = wine[1][wine[1] < classes]
    actual = ks.SVC(class_weight="balanced", **options).fit(X, y)
    reference = svm.SVC(class_weight="balanced", tol=1e-9, **options).fit(X, y)
    assert_allclose(actual.decision_function(X), reference.decision_function(X), atol=1e-3)
    assert_same_fit(actual, reference, X)


@pytest.mark.parametrize("cache_size", [200, 0.001])
def test_wide_rows_with_and_without_shared_blocks(cache_size):
    X, y = generate_blobs(4, 120, 150, 30)
    assert_same_fit(ks.SVC(cache_size=cache_size).fit(X, y), svm.SVC(tol=1e-9).fit(X, y), X)


def test_sample_and_class_weights(wine):
    X, y = wine
    w = np.random.default_rng(0).uniform(0.2, 3, len(y))
    options = {"gamma": 0.1, "class_weight": {0: 0.3, 2: 2}}
    assert_same_fit(ks.SVC(**options).fit(X, y, w), svm.SVC(tol=1e-9, **options).fit(X, y, w), X)


def test_balanced_class_weights_count_sample_weights(wine):
    svc = ks.SVC(class_weight="balanced").fit([[0], [1], [2], [3]], [0, 1, 0, 1], [3, 1, 1, 1])
    assert_allclose(svc.class_weight_, [6 / (2 * 4), 6 / (2 * 2)])
    X, y = wine
    counts = 1 + np.arange(len(y)) % 3 + (y == 0)
    reference = svm.SVC(class_weight="balanced", tol=1e-9).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(svc.fit(X, y, counts).decision_function(X), reference.decision_function(X), atol=1e-4)


def test_a_negative_sample_weight_counts_as_zero_with_a_warning(wine):
    X, y = wine
    with pytest.warns(UserWarning, match="-2 at row 0"):
        actual = ks.SVC().fit(X, y, [-2] + [1] * (len(y) - 1))
    assert_allclose(actual.decision_function(X), ks.SVC().fit(X[1:], y[1:]).decision_function(X), atol=1e-8)


@pytest.mark.parametrize("kind", [ks.SVC, ks.KernelLogisticRegression])
def test_a_class_without_weight_is_left_out(wine, kind):
    X, y = wine
    weighted = kind().fit(X, y, y != 1)
    removed = kind().fit(X[y != 1], y[y != 1])
    assert weighted.classes_.tolist() == [0, 2]
    assert_allclose(weighted.decision_function(X), removed.decision_function(X), atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [ks.SVC, ks.KernelLogisticRegression])
def test_every_way_to_give_a_kernel(wine, kind):
    X, y = wine
    K = rbf_kernel(X, gamma=0.1)
    expected = kind(gamma=0.1).fit(X, y).decision_function(X)
    for kernel, rows in [
        ("precomputed", K),
        ("precomputed", K.astype(np.float32)),
        (lambda A, B: rbf_kernel(A, B, gamma=0.1), X),
        (ks.RBF(gamma=0.1), X),
        (ks.AssumePSD("precomputed"), K),
        (ks.AssumePSD(lambda A, B: rbf_kernel(A, B, gamma=0.1)), X),
    ]:
        assert_allclose(kind(kernel=kernel).fit(rows, y).decision_function(rows), expected, atol=1e-4)
    scores = cross_val_score(kind(kernel="precomputed"), K, y, cv=3)
    assert_array_equal(scores, cross_val_score(kind(gamma=0.1), X, y, cv=3))


def test_a_kernel_on_strings():
    def count_shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    words = ["aab", "abc", "bca", "xyz", "zzx", "yxa"]
    y = [0, 0, 0, 1, 1, 1]
    actual, reference = (
        kind(kernel=count_shared_letters, tol=1e-9).fit(words, y) for kind in (ks.SVC, svm.SVC)
    )
    assert_allclose(
        actual.decision_function(["cab", "zy"]), reference.decision_function(["cab", "zy"]), atol=1e-6
    )


@pytest.mark.parametrize(
    ("scale", "options", "correct"),
    [(False, {"gamma": 0.25}, 2677), (True, {"gamma": 0.25}, 3846), (True, {"C": 2, "gamma": 2}, 3875)],
)
@pytest.mark.slow
def test_the_accuracies_of_libsvms_guide(data_dir, scale, options, correct):
    """66.925%, 96.15% and 96.875% of 4,000 rows, which LIBSVM reaches at its default tolerance.

    One row of the second run has f = 0.000235 at the optimum, and changes sides if LIBSVM runs on.
    """
    (X, y) = ks.load(data_dir / "svmguide1")
    (new, labels) = ks.load(data_dir / "svmguide1.t")
    actual, approximate, exact = (
        make_pipeline(MinMaxScaler((-1, 1)) if scale else None, svc)
        .fit(X.toarray(), y)
        .decision_function(new.toarray())
        for svc in (ks.SVC(**options), svm.SVC(**options), svm.SVC(tol=1e-9, **options))
    )
    assert_array_equal(actual > 0, exact > 0)
    differs = (approximate > 0) != (exact > 0)
    assert differs.sum() <= 1
    assert np.sum((np.where(differs, approximate, actual) > 0) == labels) == correct


def test_the_hard_margin():
    svc = ks.SVC(C=np.inf, kernel="linear").fit([[0], [1], [5], [9]], [0, 0, 1, 1])
    assert_allclose([svc.coef_[0, 0], svc.intercept_[0], *svc.dual_coef_[0]], [0.5, -1.5, -1 / 8, 1 / 8])
    with pytest.raises(ks.NoSolutionError, match=r"Classes versicolor and virginica.*finite C"):
        ks.SVC(C=np.inf, kernel="linear").fit(*ks.load("iris"))


@pytest.mark.parametrize("kind", [ks.SVC, ks.KernelLogisticRegression])
def test_an_indefinite_kernel_is_clipped_on_request(wine, kind):
    clipped = kind(kernel="sigmoid", clip=True).fit(*wine)
    assert clipped.certificate_.optimal
    assert "negative eigenvalues" in clipped.certificate_.notes[0]
    assert clipped.score(*wine) > 0.95


@pytest.mark.parametrize("break_ties", [False, True])
@pytest.mark.parametrize("k", [2, 6])
def test_scores_and_probabilities_agree_with_predict(k, break_ties):
    X, y = generate_blobs(k, 120)
    grid = np.random.default_rng(0).uniform(-3, 3, (3000, 2))
    actual = ks.SVC(probability=True, break_ties=break_ties).fit(X, y)
    reference = svm.SVC(break_ties=break_ties, tol=1e-9).fit(X, y)
    predicted = actual.predict(grid)
    f = actual.decision_function(grid)
    p = actual.predict_proba(grid)
    assert_array_equal(predicted, reference.predict(grid))
    assert_array_equal(f > 0 if k == 2 else f.argmax(axis=1), predicted)
    assert_array_equal(p.argmax(axis=1), predicted)
    assert_allclose(p.sum(axis=1), 1)
    if k > 2 and not break_ties:
        assert (reference.decision_function(grid).argmax(axis=1) != predicted).any()  # there are ties


@pytest.mark.parametrize("k", [2, 4])
def test_probabilities_are_nearly_those_of_the_true_model(k):
    """Gaussian classes of equal spread have logistic probabilities."""
    X, y = generate_blobs(k, 2200)
    losses = [
        log_loss(y[200:], model.fit(X[:200], y[:200]).predict_proba(X[200:]))
        for model in (ks.SVC(kernel="linear", probability=True), LogisticRegression(C=100))
    ]
    assert losses[0] < 1.1 * losses[1]
    assert not hasattr(ks.SVC(), "predict_proba")


@pytest.mark.parametrize(("k", "C"), [(2, 0.5), (3, 0.5), (2, np.inf)])
def test_the_linear_kernel_gives_logistic_regression(k, C):
    X, y = generate_blobs(k)
    options = {"C": C, "class_weight": "balanced"}
    w = np.random.default_rng(0).uniform(0.2, 3, len(y))
    actual = ks.KernelLogisticRegression(kernel="linear", **options).fit(X, y, w)
    reference = LogisticRegression(tol=1e-12, solver="newton-cg", **options).fit(X, y, w)
    assert_allclose(actual.coef_, reference.coef_, atol=1e-5)
    assert_allclose(actual.intercept_, reference.intercept_, atol=1e-5)
    assert_allclose(actual.predict_log_proba(X), reference.predict_log_proba(X), atol=1e-5)


def test_frames_pipelines_and_grid_search():
    X, y = ks.load("iris")
    frame = pd.DataFrame(X, columns=list("abcd"))
    y = pd.Series(y)
    searches = [
        GridSearchCV(make_pipeline(StandardScaler(), kind(tol=1e-9)), {"svc__C": [0.1, 3]}, cv=3).fit(
            frame, y
        )
        for kind in (ks.SVC, svm.SVC)
    ]
    assert_array_equal(*(search.cv_results_["mean_test_score"] for search in searches))
    svc = ks.SVC().fit(frame, y)
    assert svc.feature_names_in_.tolist() == list("abcd")
    assert len(svc.certificate_) == len(svc.certificate_.to_frame()) == 3


def test_a_fit_keeps_only_its_support_vectors():
    X, y = make_blobs(600, n_features=60, centers=3, random_state=0)
    svc = ks.SVC().fit(X, y)
    before = svc.decision_function(X)
    stored = pickle.dumps(svc)
    assert len(stored) < 2 * svc.support_vectors_.nbytes + X.nbytes / 10 < X.nbytes
    rows = X.copy()
    X[:] = 0
    assert_array_equal(svc.decision_function(rows), before)
    assert_array_equal(pickle.loads(stored).decision_function(rows), before)


@pytest.mark.parametrize(
    "bad",
    [
        {"C": 0},
        {"gamma": "wide"},
        {"gamma": -1},
        {"kernel": "gauss"},
        {"tol": 2},
        {"class_weight": "even"},
        {"class_weight": {0: -1}},
        {"max_iter": -2},
        {"shrinking": "no"},
        {"probability": "yes"},
        {"cache_size": 0},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(wine, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ks.SVC(**bad).fit(*wine)


def test_errors_have_the_time_and_type_of_scikit_learns(wine):
    for kind in (ks.SVC, svm.SVC):
        with pytest.raises(TypeError, match="'C' parameter"):
            kind(C="large").fit(*wine)
        svc = kind(break_ties=True, decision_function_shape="ovo").fit(*wine)
        with pytest.raises(ValueError, match="break_ties"):
            svc.predict(wine[0])
        with pytest.raises(NotFittedError):
            kind().fit(*wine).set_params(probability=True).predict_proba(wine[0])


def test_a_conditionally_semidefinite_kernel_is_solved():
    X, y = ks.load("breast_cancer", standardize=True)
    K = -euclidean_distances(X)
    assert_same_fit(*(kind(kernel="precomputed", tol=1e-9).fit(K, y) for kind in (ks.SVC, svm.SVC)), K, 1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("max_iter", [0, 1, 2])
def test_max_iter_stops_a_fit_whose_bounds_stay_true(kernel, max_iter):
    X, y = generate_blobs(2, 400)
    optimum = ks.solve(ks.Penalized(lam=100, kernel=kernel), X, y, solver="Clarabel").objective
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}.*not optimal"):
        svc = ks.SVC(C=100, kernel=kernel, max_iter=max_iter).fit(X, y)
    assert (svc.n_iter_.tolist(), svc.fit_status_, svc.certificate_.optimal) == ([max_iter], 1, False)
    assert svc.certificate_.lower <= optimum <= svc.certificate_.upper
    assert svc.predict(X).shape == y.shape


@pytest.mark.filterwarnings("error")
def test_max_iter_counts_what_n_iter_reports(wine):
    unlimited = ks.SVC().fit(*wine)
    limited = ks.SVC(max_iter=unlimited.n_iter_.max()).fit(*wine)
    assert_array_equal(limited.dual_coef_, unlimited.dual_coef_)
    assert (limited.fit_status_, limited.certificate_.optimal) == (0, True)


def test_an_uncertified_fit_is_never_kept(wine):
    svc = ks.SVC().fit(*wine).set_params(time_limit=1e-9)
    with pytest.raises(ks.NotCertifiedError, match="time limit"):
        svc.fit(*generate_blobs(2, 600))
    assert not hasattr(svc, "certificate_")


def test_a_solve_that_gives_up_early_expires_the_whole_fit():
    deadline = Deadline(100)
    assert not reserve_time(IterationLimit(deadline, -1), 1000)
    assert deadline.expired
