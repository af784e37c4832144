import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context, svm
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import get_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import karush as ks

CS = [3.0, 0.01, 40.0, 0.4]
SEARCH = ("scoring", "refit", "return_train_score", "cv")


def generate_data(k=2, p=6, n=90):
    return make_classification(
        n, p, n_informative=4, n_classes=k, weights=[0.6 / (k - 1)] * (k - 1), flip_y=0.1, random_state=k
    )


def assert_as_grid_search(X, y, kind=ks.SVC, gammas=None, fit=None, **options):
    options = {"cv": 3} | options
    actual = ks.SVCCV(Cs=CS, gammas=gammas, **options).fit(X, y, **fit or {})
    search = {name: options.pop(name) for name in SEARCH if name in options}
    grid = {"C": CS} | ({"gamma": gammas} if gammas else {})
    reference = GridSearchCV(kind(**options), grid, **search).fit(X, y, **fit or {})
    assert actual.cv_results_.keys() == reference.cv_results_.keys()
    for name, expected in reference.cv_results_.items():
        if name.startswith("param"):
            assert list(actual.cv_results_[name]) == list(expected)
        elif not name.endswith("_time"):
            assert_allclose(actual.cv_results_[name], expected, atol=1e-9, err_msg=name)
    assert (actual.best_params_, actual.best_index_) == (reference.best_params_, reference.best_index_)
    assert_array_equal(actual.predict(X), reference.predict(X))
    assert actual.score(X, y) == pytest.approx(reference.score(X, y))
    return actual


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "linear", "return_train_score": True},
        {"class_weight": "balanced", "scoring": "f1_macro"},
        {"gammas": ["scale", 0.5], "break_ties": True},
        {"kernel": "sigmoid", "clip": True, "cache_size": 1e-4},
        {"scoring": ["accuracy", "balanced_accuracy"], "refit": "balanced_accuracy"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_scores_are_those_of_one_fit_per_value_and_fold(k, options):
    assert_as_grid_search(*generate_data(k), **options)


def test_scores_are_those_of_scikit_learns_svc():
    assert_as_grid_search(*generate_data(), kind=svm.SVC, tol=1e-9, scoring="roc_auc")


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.slow
def test_wide_sparse_and_precomputed_rows(k):
    X, y = generate_data(k, p=120)
    assert_as_grid_search(X, y, gamma=0.01)
    assert_as_grid_search(sp.coo_matrix(X * (X > 1)), y)
    assert_as_grid_search(rbf_kernel(X), y, kernel="precomputed", scoring="f1_macro")


@pytest.mark.slow
def test_many_rows_with_repeats():
    X, y = generate_data(n=1200)
    assert_as_grid_search(np.round(X / 2), y)


@pytest.mark.slow
def test_weights_groups_frames_and_probabilities():
    X, y = generate_data()
    frame = pd.DataFrame(X, columns=list("abcdef"))
    labels = np.array(["no", "yes"])[y]
    fit = {"sample_weight": np.arange(90) % 4, "groups": np.arange(90) // 10}
    assert_as_grid_search(frame, labels, cv=GroupKFold(3), fit=fit)
    search = assert_as_grid_search(frame, labels, cv=2, probability=True, scoring="neg_log_loss")
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(frame), search.predict_proba(frame))
    assert search.certificate_.optimal
    assert search.support_ is search.best_estimator_.support_


def test_a_scorer_sees_a_fitted_svc():
    def compute_score(svc, X, y):
        return svc.score(X[::2], y[::2]) - svc.n_support_.sum() / 100 + svc.C / 1000

    assert_as_grid_search(*generate_data(), scoring=compute_score)


def test_a_scorer_may_return_a_dict():
    def compute_scores(svc, X, y):
        return {"accuracy": svc.score(X, y), "sparsity": -len(svc.support_)}

    assert assert_as_grid_search(*generate_data(), scoring=compute_scores, refit="sparsity").multimetric_
    with pytest.raises(ValueError, match="refit must be False or one of accuracy, sparsity"):
        ks.SVCCV(Cs=2, cv=2, scoring=compute_scores).fit(*generate_data())


@pytest.mark.parametrize("score_request", [True, False, "score_weight"])
def test_metadata_goes_where_it_is_requested(score_request):
    X, y = generate_data()
    metadata = {"sample_weight": 1 + np.arange(90) % 4, "groups": np.arange(90) // 10}
    metadata |= {"score_weight": 1 + np.arange(90) % 7} if score_request == "score_weight" else {}
    with config_context(enable_metadata_routing=True):
        options = {
            "cv": GroupKFold(3),
            "scoring": get_scorer("f1").set_score_request(sample_weight=score_request),
        }
        search = ks.SVCCV(Cs=CS, **options).set_fit_request(sample_weight=True)
        make_pipeline(search).fit(X, y, **metadata)
        reference = GridSearchCV(ks.SVC().set_fit_request(sample_weight=True), {"C": CS}, **options)
        reference.fit(X, y, **metadata)
        with pytest.raises(TypeError, match="unexpected"):
            clone(search).fit(X, y, unrequested=y)
        ks.SVCCV(Cs=2, cv=2).fit(X, y, metadata["sample_weight"]).score(X, y, metadata["sample_weight"])
    assert_allclose(search.cv_results_["mean_test_score"], reference.cv_results_["mean_test_score"])


@pytest.mark.filterwarnings("ignore::karush.NotOptimalWarning")
def test_an_indefinite_kernel_is_searched():
    assert assert_as_grid_search(*generate_data(), kernel="sigmoid").certificate_.stationary


@pytest.mark.slow
def test_leave_one_out_with_a_class_of_one_row():
    X, y = generate_data(n=34)
    y[0] = 2
    assert_as_grid_search(X, y, cv=LeaveOneOut())


def test_a_value_without_a_solution_is_ranked_last():
    X, y = generate_data()
    with pytest.warns(FitFailedWarning, match="3 of 6 fits failed.*not separable"):
        search = ks.SVCCV(Cs=[np.inf, 1], kernel="linear", cv=3).fit(X, y)
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]
    for options in ({"Cs": [np.inf, 1], "error_score": "raise"}, {"Cs": [np.inf]}):
        with pytest.raises(ks.NoSolutionError):
            ks.SVCCV(kernel="linear", **options).fit(X, y)


def test_without_a_refit():
    X, y = generate_data()
    search = ks.SVCCV(Cs=3, cv=2).fit(X, y).set_params(refit=False).fit(X, y)
    assert search.Cs_ == pytest.approx([1e-4, 1, 1e4])
    assert search.best_params_ == {"C": search.C_}
    with pytest.raises(AttributeError, match="refit=False"):
        search.predict(X)


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        ({"Cs": []}, "Cs"),
        ({"Cs": 0}, "Cs"),
        ({"Cs": [1, -1]}, "C must"),
        ({"gammas": 0.1}, "gammas"),
        ({"gammas": [1], "kernel": ks.RBF()}, "gammas"),
        ({"scoring": "luck"}, "scoring"),
        ({"scoring": ["accuracy", "f1"]}, "refit"),
        ({"cv": []}, "cv"),
    ],
)
def test_a_bad_parameter_is_named(bad, named):
    with pytest.raises(ValueError, match=named):
        ks.SVCCV(**bad).fit(*generate_data())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.slow
def test_scikit_learns_checks_pass():
    results = check_estimator(ks.SVCCV(Cs=[0.5, 2], cv=2), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
