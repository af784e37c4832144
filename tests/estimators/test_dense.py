"""The compiled active-set method, which solves the estimators' SVMs of moderate size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import karush as ks
from karush.core import processes, threads
from karush.estimators import solving


def generate_classes(row_count, class_count=2, column_count=5):
    rng = np.random.default_rng(row_count)
    y = np.arange(row_count) % class_count
    centres = rng.standard_normal((class_count, column_count))
    return rng.standard_normal((row_count, column_count)) + centres[y], y


@pytest.fixture
def forbid_fallback(monkeypatch):
    monkeypatch.setattr(solving, "find_best_attempt", lambda *_, **__: pytest.fail("general methods ran"))


@pytest.mark.usefixtures("forbid_fallback")
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("C", [1e-3, 1, 30])
@pytest.mark.parametrize("variant", ["plain", "weights", "duplicates", "wide"])
def test_the_decision_function_is_that_of_libsvm(kernel, C, variant):
    X, y = generate_classes(240, column_count=300 if variant == "wide" else 5)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y)) if variant == "weights" else None
    if variant == "duplicates":  # also in opposite classes
        X[121:] = X[:119].round()
        X[:119] = X[121:]
    svc = ks.SVC(C=C, kernel=kernel, gamma=1 / X.shape[1], tol=1e-9).fit(X, y, weights)
    expected = SVC(C=C, kernel=kernel, gamma=1 / X.shape[1], tol=1e-6).fit(X, y, weights)
    assert svc.certificate_.optimal
    actual_values, expected_values = (
        model.decision_function(X) - model.intercept_ for model in (svc, expected)
    )
    assert_allclose(actual_values, expected_values, atol=5e-3)


@pytest.mark.usefixtures("forbid_fallback")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_warm_starts_give_the_scores_of_separate_fits(kernel):
    X, y = generate_classes(300)
    Cs = np.logspace(-2, 2, 20)
    split = np.arange(220), np.arange(220, 300)
    search = ks.SVCCV(Cs=Cs, cv=[split], kernel=kernel, tol=1e-9).fit(X, y)
    expected = [ks.SVC(C=C, kernel=kernel).fit(X[:220], y[:220]).score(X[220:], y[220:]) for C in Cs]
    assert_allclose(search.cv_results_["mean_test_score"], expected)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_max_iter_stops_the_compiled_loop(kernel):
    with pytest.warns(ConvergenceWarning):
        svc = ks.SVC(kernel=kernel, C=100, max_iter=1).fit(*generate_classes(300))
    assert (svc.n_iter_.tolist(), svc.certificate_.optimal) == ([1], False)


def test_the_fit_does_not_depend_on_the_number_of_processes(monkeypatch):
    X, y = generate_classes(320, class_count=16)
    monkeypatch.setattr(processes, "is_only_active_thread", lambda: True)  # pytest-xdist has a thread
    fits = []
    with threads.limit_blas_threads():
        for count in (1, 3):
            with threads._thread_count.set(count):
                fits.append(ks.SVC().fit(X, y))
    assert_array_equal(fits[0].dual_coef_, fits[1].dual_coef_)
    assert_array_equal(fits[0].intercept_, fits[1].intercept_)
    assert fits[1].certificate_.optimal


@pytest.mark.parametrize("class_count", [2, 4])
def test_one_row_gets_the_values_of_a_large_batch(class_count):
    X, y = generate_classes(400, class_count)
    svc = ks.SVC(gamma=0.3, decision_function_shape="ovo").fit(X, y)
    batch = np.tile(X, (20, 1))
    for method in (svc.decision_function, svc.predict):
        assert_allclose([method(row[None, :])[0] for row in X[:40]], method(batch)[:40], atol=1e-11)
    if class_count == 2:
        expected = rbf_kernel(X[:1], svc.support_vectors_, 0.3) @ svc.dual_coef_[0] + svc.intercept_
        assert_allclose(svc.decision_function(X[:1]), expected)
