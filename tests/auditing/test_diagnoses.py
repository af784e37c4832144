"""A diagnosis is true or absent, and its advice applies."""

import runpy
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file, load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVC, LinearSVC, NuSVC

import karush as ks

requires_libsvm = pytest.mark.skipif(not shutil.which("svm-train"), reason="svm-train is not installed")


@pytest.fixture
def heart(data_dir):
    X, y = ks.load(data_dir / "heart_scale")
    return X.toarray(), y


def get_diagnosis(*args, **kwargs):
    return " ".join(ks.audit(*args, **kwargs).diagnosis)


def train_libsvm(directory, X, y, *options, zero_based=False):
    dump_svmlight_file(X, y, str(directory / "data"), zero_based=zero_based)
    subprocess.run(["svm-train", "-q", *options, "data", "model"], cwd=directory, check=True)
    return directory / "model"


@pytest.mark.slow
def test_seeded_answers_get_no_false_cause():
    benchmark = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "diagnoses.py")
    outcomes = Counter()
    for seed in range(2 * len(benchmark["CAUSES"])):
        cause, report = benchmark["audit_seed"](seed)
        outcome = benchmark["classify_audit"](cause, report)
        assert outcome != "false", (seed, cause, report.diagnosis)
        outcomes[outcome] += cause in benchmark["KNOWN_CAUSES"]
    assert outcomes["named"] > 2 * outcomes["unknown"]


@pytest.mark.slow
def test_seeded_answers_of_the_variants_get_no_false_cause(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks import diagnoses, diagnoses_variants

    outcomes = Counter()
    degenerate_seeds = (297, 568, 1047, 5003, 10855, 20031, 20187, 20395)
    for seed in [*range(len(diagnoses_variants.CAUSES)), *degenerate_seeds]:
        cause, report = diagnoses_variants.audit_seed(seed)
        outcome = diagnoses.classify_audit(cause, report, diagnoses_variants.STATEMENTS)
        assert outcome != "false", (seed, cause, report.diagnosis)
        outcomes[outcome] += cause in diagnoses_variants.KNOWN_CAUSES
    assert outcomes["named"] > outcomes["unknown"]


def test_dual_without_half_is_not_called_unconverged():
    X, y = ks.load("overlapping")
    alpha = cp.Variable(len(y), nonneg=True)
    objective = cp.Maximize(cp.sum(alpha) - cp.sum_squares(X.T @ cp.multiply(y, alpha)))
    cp.Problem(objective, [alpha <= 1, y @ alpha == 0]).solve(cp.CLARABEL)
    diagnosis = get_diagnosis(ks.Penalized(lam=1), X, y, alpha=alpha)
    assert "stopped early" not in diagnosis
    assert "½" in diagnosis


@pytest.mark.parametrize("problem", [ks.Penalized(lam=1), ks.SlackBudget(budget=40)], ids=str)
def test_missing_nonnegativity_of_slack_is_named(problem):
    X, y = ks.load("overlapping")
    beta = cp.Variable(2)
    beta0 = cp.Variable()
    xi = cp.Variable(len(y))
    has_budget = "budget" in problem.get_regularization()
    constraints = [cp.multiply(y, X @ beta + beta0) >= 1 - xi] + [cp.sum(xi) <= 40] * has_budget
    objective = cp.norm(beta) if has_budget else cp.sum_squares(beta) / 2 + cp.sum(xi)
    cp.Problem(cp.Minimize(objective), constraints).solve(cp.CLARABEL)
    assert "ξ ≥ 0 is left out" in get_diagnosis(problem, X, y, beta=beta, beta0=beta0)


def test_column_y_is_named():
    X, y = ks.load("overlapping")
    beta = cp.Variable(2)
    beta0 = cp.Variable()
    margins = cp.multiply(y[:, None], X @ beta + beta0)
    cp.Problem(cp.Minimize(cp.sum_squares(beta) / 2 + cp.sum(cp.pos(1 - margins)))).solve(cp.CLARABEL)
    assert "broadcasts" in get_diagnosis(ks.Penalized(), X, y, beta=beta, beta0=beta0)
    with pytest.raises(ValueError, match="broadcasts"):
        ks.audit(ks.Penalized(), X, y, alpha=np.ones(margins.shape))


def test_optimum_shared_with_a_class_weight_is_not_called_another_lam():
    # Only the single positive row reaches its bound, so tripling its weight equals tripling lam.
    X = [[0, 0, 0], [2, 1, 0], [2, -1, 1], [2, 0, -1]]
    y = [1, -1, -1, -1]
    model = SVC(kernel="linear", C=0.1, class_weight={1: 3}, tol=1e-9).fit(X, y)
    diagnosis = get_diagnosis(
        ks.Penalized(lam=0.1), X, y, coefficients=model.dual_coef_, support=model.support_
    )
    assert "cause is unknown" in diagnosis
    assert "another lam" not in diagnosis


@pytest.mark.slow
def test_converged_fit_on_other_rows_is_not_called_unconverged(data_dir):
    X, y = ks.load(data_dir / "pima.npz")
    for model in (LogisticRegression(solver="newton-cholesky", tol=1e-12), SVC()):
        diagnosis = get_diagnosis(model.fit(X[::2], y[::2]), X, y)
        assert "stopped early" not in diagnosis
        assert "other rows" in diagnosis


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_unconverged_linear_svc_gets_no_false_cause():
    X = [[10000.0], [10001], [10003], [10004]]
    y = [-1, -1, 1, 1]
    diagnosis = get_diagnosis(LinearSVC(loss="hinge", random_state=0).fit(X, y), X, y)
    assert "labels were swapped" not in diagnosis
    assert "another lam" not in diagnosis
    assert "Raise max_iter" in diagnosis


def test_diagnosis_names_failed_condition():
    x = np.array([-5, 1, -9, 2, 0, 4, -0.1])
    y = [-1, 1, 1, 1, 1, 1, -1]
    alpha = [99.99999906771362, 35.03082587369582, 75.37828751540019, 28.792440090498545]
    alpha += [41.85122110264788, 18.947221641967797, 99.99999715649659]  # CVXOPT's; the gap is 5.6e-8
    report = ks.audit(ks.Penalized(lam=100, kernel="precomputed"), np.outer(x, x), y, alpha=alpha)
    assert report.optimal or "slackness" in " ".join(report.diagnosis)


def test_cross_fitted_pipeline_is_refused(heart):
    _, y = heart
    codes = np.random.default_rng(0).integers(0, 8, (len(y), 2))
    classifier = LogisticRegression(tol=1e-12, max_iter=9999)
    encoder = TargetEncoder(cv=KFold(5))
    for step in (encoder, make_column_transformer((encoder, [0]), remainder="passthrough")):
        with pytest.raises(ValueError, match="TargetEncoder"):
            ks.audit(make_pipeline(step, classifier).fit(codes, y), codes, y)


def test_pipeline_with_its_own_fit_transform_passes(heart):
    model = make_pipeline(PCA(5), "passthrough", LogisticRegression(solver="newton-cholesky", tol=1e-10))
    assert ks.audit(model.fit(*heart), *heart).optimal


def test_nu_svc_class_weight_is_ignored_as_in_libsvm(heart):
    assert ks.audit(NuSVC(tol=1e-8, class_weight={1: 5}).fit(*heart), *heart).optimal


def test_reordered_columns(heart):
    X, y = heart
    frame = pd.DataFrame(X).add_prefix("x")
    reordered = frame.iloc[:, ::-1]
    logistic = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(frame, y)
    assert "reordered" in get_diagnosis(logistic, reordered, y)
    assert "reordered" in get_diagnosis(ks.solve(ks.Penalized(), frame, y), reordered, y)
    assert "reordered" in get_diagnosis(ks.Logistic(), reordered, y, beta=logistic.coef_)
    for model in (SVC(tol=1e-8), make_pipeline(StandardScaler(), SVC(tol=1e-8))):
        report = ks.audit(model.fit(frame, y), reordered, y, tol=1e-4)
        assert report.optimal
        assert "reordered" in report.notes[0]


def test_smaller_tol_is_advised_only_where_it_helps(heart):
    X, y = heart
    assert "smaller tol" in get_diagnosis(SVC(tol=0.1).fit(X, y), X, y)
    assert ks.audit(SVC(tol=1e-8).fit(X, y), X, y).optimal
    assert "smaller tol" in get_diagnosis(LogisticRegression(tol=0.01).fit(X, y), X, y)
    for tol in (1e-3, 1e-8):
        diagnosis = get_diagnosis(SVC(kernel="linear", tol=tol).fit(X + 30, y), X + 30, y)
        assert "float32" in diagnosis
        assert "smaller" not in diagnosis


@requires_libsvm
def test_smaller_e_is_advised_only_where_it_helps(heart, tmp_path):
    X, y = heart
    assert "smaller -e" in get_diagnosis(train_libsvm(tmp_path, X, y), X, y)
    diagnosis = get_diagnosis(train_libsvm(tmp_path, X + 30, y, "-t", "0", "-e", "1e-8"), X + 30, y)
    assert "float32" in diagnosis
    assert "smaller" not in diagnosis


@requires_libsvm
def test_zero_based_libsvm_model_passes(tmp_path):
    X, y = load_digits(n_class=2, return_X_y=True)  # feature 0 is always zero
    model = train_libsvm(tmp_path, X / 16, y, "-g", "0.1", "-e", "1e-8", zero_based=True)
    assert ks.audit(model, X / 16, y, tol=1e-4).optimal


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_squared_hinge_is_named_on_many_rows(fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 5)) + 1
    y = X[:, 0] + rng.normal(size=2500) > 0
    model = LinearSVC(C=0.01, tol=1e-8, fit_intercept=fit_intercept).fit(X, y)
    squared, intercept = ks.audit(
        ks.Penalized(lam=0.01), X, y, beta=model.coef_, beta0=model.intercept_
    ).diagnosis
    assert "squared hinge" in squared
    assert ("penalised" if fit_intercept else "β₀ = 0") in intercept


def test_cause_shared_by_tied_hypotheses_is_named_alone():
    X, y = ks.load("overlapping")
    X = np.vstack([X, -X])  # by symmetry β₀ = 0, whether it is free, penalised or absent
    y = np.append(y, -y)
    model = LinearSVC(tol=1e-10).fit(X, y)
    (sentence,) = ks.audit(ks.Penalized(), X, y, beta=model.coef_, beta0=model.intercept_).diagnosis
    assert "squared hinge" in sentence
