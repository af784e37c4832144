import json
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hard_cases import SOLVABLE
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC, NuSVC

import karush as ks
from karush.cli import main
from karush.testing import assert_optimal

X, Y = (part[::4] for part in ks.load("breast_cancer", standardize=True))
X3, Y3 = ks.load("iris", standardize=True)
WEIGHTS = np.random.default_rng(0).integers(0, 3, len(Y)).astype(float)
SIGNS = np.where(Y == "malignant", 1, -1)


def test_gap_of_loose_svc_matches_closed_form():
    model = SVC(tol=0.1, gamma=0.05).fit(X, Y)
    c = model.dual_coef_[0]
    square = c @ rbf_kernel(model.support_vectors_, gamma=0.05) @ c
    upper = square / 2 + np.maximum(1 - SIGNS * model.decision_function(X), 0).sum()
    result = ks.audit(model, X, Y)
    assert result.relative_gap == pytest.approx((upper - np.abs(c).sum() + square / 2) / upper, rel=1e-8)
    assert ["stopped early" in sentence for sentence in result.diagnosis] == [True]
    tight = SVC(tol=1e-9, gamma=0.05).fit(X, Y)
    error = np.abs(model.decision_function(X) - tight.decision_function(X)).max()
    assert result.distances.f == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        SVC(tol=1e-8),
        SVC(tol=1e-8, kernel="linear", C=0.1, class_weight="balanced"),
        SVC(tol=1e-8, kernel="poly", degree=2, coef0=1, gamma="auto"),
        SVC(tol=1e-8, kernel="poly"),
        NuSVC(tol=1e-8, nu=0.2),
        LogisticRegression(tol=1e-10, solver="newton-cg", alpha=0.3, class_weight="balanced"),
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", ["dense", "sparse", "weights", "many"])
def test_accurate_models_pass(model, layout):
    rows, labels = (X3, Y3) if layout == "many" else (sp.csr_matrix(X) if layout == "sparse" else X, Y)
    weights = WEIGHTS if layout == "weights" else None
    result = ks.audit(model.fit(rows, labels, sample_weight=weights), rows, labels, weights=weights, tol=1e-4)
    assert (result.optimal, result.diagnosis) == (True, []), result
    assert result.distance < 1e-2
    assert len(result.parts) == 3 * (layout == "many" and hasattr(model, "support_"))


def test_other_kernels_wrappers_and_row_orders():
    K = rbf_kernel(X3)
    assert_optimal(SVC(kernel="precomputed", tol=1e-8).fit(K, Y3), K, Y3, tol=1e-4)
    assert_optimal(SVC(kernel=rbf_kernel, tol=1e-8).fit(X3, Y3), X3, Y3, tol=1e-4)
    assert_optimal(SVC(tol=1e-8).fit(X3, Y3), X3[::-1], Y3[::-1], tol=1e-4)
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC(tol=1e-8)), {"svc__C": [0.5, 2]}, cv=2)
    assert_optimal(search.fit(5 * X + 3, Y), 5 * X + 3, Y, tol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SVC", "KernelLogisticRegression"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_karush_estimators_pass(name, kernel):
    model = getattr(ks, name)(kernel=kernel, C=2, class_weight="balanced")
    assert_optimal(model.fit(X, Y, sample_weight=WEIGHTS), X, Y, weights=WEIGHTS)
    assert_optimal(model.fit(X3, Y3), X3, Y3)
    assert not ks.audit(model.set_params(C=20), X3, Y3).optimal


@pytest.mark.parametrize("model_class", [LogisticRegression, LogisticRegressionCV])
def test_logistic_models_with_their_default_penalty(model_class):
    with warnings.catch_warnings(action="ignore"):
        model = model_class(solver="newton-cg", tol=1e-12).fit(X, Y)
    assert ks.audit(model, X, Y).certificate.optimal


def test_logistic_penalties():
    assert_optimal(
        LogisticRegression(solver="saga", tol=1e-10, max_iter=10**4, l1_ratio=1).fit(X[:, :4], Y), X[:, :4], Y
    )
    assert_optimal(LogisticRegression(alpha=0, solver="newton-cg", tol=1e-10).fit(X[:, :2], Y), X[:, :2], Y)


@pytest.mark.parametrize(
    ("model", "phrases"),
    [
        (LinearSVC(tol=1e-8), ["squared hinge", "penalised"]),
        (LinearSVC(tol=0.1), ["squared hinge", "penalised", "stopped early"]),
        (LinearSVC(loss="hinge", C=0.05, tol=1e-7, max_iter=10**5), ["penalised"]),
        (LinearSVC(loss="hinge", C=0.05, tol=1e-7, max_iter=10**5, intercept_scaling=0.5), ["penalised"]),
        (LinearSVC(fit_intercept=False, class_weight="balanced", tol=1e-8), ["squared hinge"]),
        (LogisticRegression(solver="liblinear", alpha=10, tol=1e-8), ["penalised"]),
        (LogisticRegression(max_iter=3), ["stopped early"]),
        (SVC(max_iter=10), ["stopped early"]),
    ],
    ids=str,
)
def test_model_objective_and_iteration_limit_are_named(model, phrases):
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, Y)
    result = ks.audit(model, X, Y)
    assert len(result.diagnosis) == len(phrases), result
    assert all(phrase in sentence for phrase, sentence in zip(phrases, result.diagnosis, strict=True)), result


def test_linear_svc_is_audited_per_class():
    result = ks.audit(LinearSVC(class_weight={"setosa": 3}, tol=1e-8).fit(X3, Y3), X3, Y3)
    assert list(result.parts) == [f"{name} v the rest" for name in np.unique(Y3)]
    assert all("squared hinge" in part.diagnosis[0] for part in result.parts.values())


@pytest.mark.slow
@pytest.mark.parametrize("name", SOLVABLE)
def test_known_answers_of_hard_cases_pass(name):
    case = SOLVABLE[name]
    if case.beta is None:
        assert_optimal(ks.solve(case.problem, case.X, case.y, weights=case.weights))
        return
    for beta0 in case.beta0_interval:
        result = assert_optimal(
            case.problem, case.X, case.y, beta=case.beta, beta0=beta0, weights=case.weights
        )
        assert result.diagnosis == []
    assert not ks.audit(
        case.problem, case.X, case.y, beta=np.add(case.beta, 1) * 2, beta0=beta0, weights=case.weights
    ).optimal


@pytest.mark.parametrize(
    "problem",
    [
        ks.DualQP(lam=0.3),
        ks.HingeLoss(ridge=2),
        ks.HingeLoss(penalty="l1"),
        ks.SlackBudget(budget=8),
        ks.GeometricMargin(),
        ks.NearestPoints(kernel="rbf"),
        ks.Landmarks(kernel="rbf"),
        ks.Logistic(penalty="l1"),
        ks.KernelLogistic(kernel="rbf"),
    ],
    ids=str,
)
def test_every_formulation_passes_and_fails(problem):
    solution = ks.solve(problem, X, Y, weights=WEIGHTS)
    assert assert_optimal(solution).distance < 1e-5
    answer = {"alpha": solution.alpha} if solution.beta is None else {"beta": solution.beta}
    with pytest.raises(AssertionError, match="sign is flipped"):
        assert_optimal(problem, X, Y, beta0=-solution.beta0, weights=WEIGHTS, **answer)


def test_softmax_and_another_ridge():
    assert_optimal(ks.solve(ks.KernelLogistic(kernel="rbf"), X3, Y3), X3, Y3)
    model = LogisticRegression(alpha=0.5, solver="newton-cg", tol=1e-9).fit(X3, Y3)
    result = ks.audit(ks.KernelLogistic(ridge=2), X3, Y3, beta=model.coef_, beta0=model.intercept_)
    assert "ridge = 0.25" in result.diagnosis[0]


def test_shapes_and_own_units():
    rows = [[0], [1], [5], [6]]
    labels = [0, 0, 1, 1]
    for answer in (
        {"alpha": [[0], [0.125], [0.125], [0]]},
        {"alpha": [0.125, 0.125]},
        {"alpha": [0.125, 0.125], "support": [2, 1], "beta": 0.5},
        {"coefficients": [[-0.125, 0.125]], "support": [False, True, True, False]},
    ):
        assert_optimal(ks.Penalized(), rows, labels, beta0=[-1.5], **answer)
    assert_optimal(ks.GeometricMargin(), rows, labels, beta=[1], beta0=-3)
    assert_optimal(ks.NearestPoints(), rows, labels, alpha=[0, 1, 1, 0])
    assert not ks.audit(ks.Penalized(), rows, labels, beta=[1], beta0=-3).optimal
    assert not ks.audit(
        ks.Penalized(), rows, labels, alpha=[1, 0.125, 0.125, 0], weights=[0, 1, 1, 1]
    ).optimal
    assert ks.audit(ks.Penalized(), rows, labels, beta=[0.5], beta0=2.5).distance == pytest.approx(4)


def test_unbounded_dual_and_infeasible_problem():
    rows = [[0], [1], [2]]
    labels = [1, -1, 1]
    alpha = [1e7, 2e7, 1e7]
    assert "upper bound" in ks.audit(ks.Penalized(), rows, labels, alpha=alpha, beta0=0).diagnosis[0]
    assert "not separable" in ks.audit(ks.MaxMargin(), rows, labels, alpha=alpha, beta0=0).diagnosis[0]


@pytest.mark.parametrize(
    ("subject", "answer", "message"),
    [
        (ks.Penalized(), {}, "no answer"),
        (ks.Penalized(), {"alpha": [1, 2]}, "support="),
        (ks.Penalized(), {"beta": np.full(30, np.nan)}, "missing"),
        (ks.Penalized(kernel="rbf"), {"beta": np.ones(30)}, "no β"),
        (SVC(), {}, "not a fitted"),
        (GaussianNB().fit(X, Y), {}, "not a GaussianNB"),
        (SVC().fit(X + 1, Y), {}, "no row of X"),
        (SVC().fit(X, SIGNS), {}, "classes"),
    ],
)
def test_bad_input(subject, answer, message):
    with pytest.raises(ValueError, match=message):
        ks.audit(subject, X, Y, **answer)


MODEL = """svm_type c_svc
kernel_type linear
nr_class 2
total_sv 2
rho {}
label 0 1
nr_sv 1 1
SV
0.5 1:1
-0.5 1:3
"""


def run_command(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code, capsys.readouterr().out


def test_libsvm_models_and_the_command(tmp_path, capsys):
    data = tmp_path / "d.csv"
    model = tmp_path / "d.model"
    saved = tmp_path / "a.json"
    data.write_text("x,y\n0,0\n1,0\n3,1\n4,1\n")
    model.write_text(MODEL.format(-2))
    assert run_command(capsys, "audit", data, model, "--lam", 1)[0] == 0
    model.write_text(MODEL.format(2))
    status, out = run_command(capsys, "audit", data, "--model", model, "--json")
    assert (status, "flipped" in json.loads(out)["diagnosis"][0]) == (1, True)
    model.write_text(MODEL.format(2)[:-9])
    assert run_command(capsys, "audit", data, model)[0] == 2
    assert run_command(capsys, "audit", data, "--beta", 1, "--beta0", -2)[0] == 0
    saved.write_text(run_command(capsys, "solve", "moons", "--kernel", "rbf", "--json")[1])
    assert run_command(capsys, "audit", "moons", saved, "--kernel", "rbf")[0] == 0
    assert "lam = 1," in run_command(capsys, "audit", "moons", saved, "--kernel", "rbf", "--lam", 7)[1]


def test_json_keys():
    report = json.loads(ks.audit(ks.Penalized(), [[0], [2]], [0, 1], beta=[2]).to_json())
    expected = (
        "summary relative_gap tol lower upper optimal_objective distance largest_error_in_f notes table"
    )
    assert list(report) == [*expected.split(), "optimal", "diagnosis", "certificate"]


def test_result_is_independent_of_later_changes_to_input():
    rows = X.copy()
    beta = np.ones(X.shape[1])
    result = ks.audit(ks.Logistic(), rows, Y, beta=beta)
    expected = (result.to_json(), result.optimum.decision_function(X).tolist())
    rows *= 3
    beta *= 2
    assert (result.to_json(), result.optimum.decision_function(X).tolist()) == expected
    assert ks.audit(result.optimum).optimal


def test_expired_time_limit_gives_verdict_without_cause():
    solution = ks.solve(ks.Penalized(lam=0.05), X, Y)
    result = ks.audit(ks.Penalized(), X, Y, alpha=solution.alpha, time_limit=1e-9)
    assert not result.optimal
    assert result.diagnosis[0].endswith("The cause is unknown.")
    assert "time limit" in result.notes[-1]


def test_optimal_beta_is_not_called_wrong_when_time_runs_out():
    solution = ks.solve(ks.Penalized(), X, Y)
    result = ks.audit(ks.Penalized(), X, Y, beta=solution.beta, beta0=solution.beta0, time_limit=1e-9)
    assert result.optimal or not result.is_decided
    assert "not optimal" not in result.format_summary()


def test_subclass_that_declares_another_problem_is_refused():
    class DoubledLam(ks.Penalized):
        def declare(self, X, y, weights=None):
            return ks.Penalized(lam=2 * self.lam).declare(X, y, weights)

    solution = ks.solve(ks.Penalized(), X, Y)
    with pytest.raises(ValueError, match="declares another problem"):
        ks.audit(DoubledLam(), X, Y, alpha=solution.alpha)


def test_keyboard_interrupt_propagates(monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("karush.auditing.variants.evaluate_variant", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        ks.audit(ks.Penalized(), X, Y, beta=np.ones(X.shape[1]))
