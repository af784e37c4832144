"""Answers, fitted models, model files and submissions of the SVM variants."""

import json
import shutil
import subprocess
import warnings
from copy import deepcopy

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import karush as ks
from karush.cli import main
from karush.testing import assert_optimal

RNG = np.random.default_rng(0)
N = 60
X = RNG.normal(size=(N, 4)).round(3) + 1
TARGETS = (X @ [1, -2, 0.5, 0] + 10 + RNG.normal(size=N)).round(3)
LABELS = np.where(np.quantile(TARGETS, 0.4) < TARGETS, 1, -1)
THREE_CLASSES = np.array([7, 2, 5])[np.digitize(TARGETS, np.quantile(TARGETS, [0.3, 0.6]))]
WEIGHTS = RNG.integers(0, 4, N).astype(float)
Y_BY_TYPE = {"binary": LABELS, "multiclass": LABELS, "real": TARGETS, "none": None}

PROBLEMS = [
    ks.SquaredHinge(lam=0.5),
    ks.SquaredHinge(lam=2, kernel="rbf", fit_intercept=False),
    ks.SquaredHinge(lam=0.5, penalty="l1"),
    ks.NuMargin(nu=0.55),
    ks.NuMargin(nu=0.4, kernel="rbf"),
    ks.EpsilonRegression(lam=2, epsilon=0.3),
    ks.EpsilonRegression(lam=2, epsilon=0),
    ks.EpsilonRegression(lam=2, epsilon=0.3, kernel="rbf", fit_intercept=False),
    ks.OneClass(nu=0.3),
    ks.OneClass(nu=0.3, kernel="rbf"),
    ks.Penalized(lam=0.5, fit_intercept=False),
    ks.HingeLoss(penalty="l1", fit_intercept=False),
    ks.Logistic(fit_intercept=False),
]


def get_diagnosis(*args, **kwargs):
    return " ".join(ks.audit(*args, **kwargs).diagnosis)


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_every_form_of_an_answer_passes_and_fails(problem):
    y = Y_BY_TYPE[problem.target_type]
    solution = ks.solve(problem, X, y, weights=WEIGHTS)
    assert assert_optimal(solution).distance < 1e-5
    assert_optimal(solution, X, y)
    answers = [] if solution.beta is None else [{"beta": solution.beta}]
    if not problem.has_l1_penalty:
        answers.append({"alpha": solution.alpha})
    if solution.coefficients is not None and not problem.has_l1_penalty:
        answers.append({"coefficients": solution.coefficients[solution.support], "support": solution.support})
    for answer in answers:
        for intercepts in ({}, {"beta0": solution.beta0}, {"beta0": solution.beta0, "rho": solution.rho}):
            assert assert_optimal(problem, X, y, weights=WEIGHTS, **answer, **intercepts).distance < 1e-4
        result = ks.audit(problem, X, y, weights=WEIGHTS, beta0=solution.beta0 + 0.3, **answer)
        assert (result.optimal, result.is_decided) == (False, True)
        assert "Only the intercept is wrong" in result.diagnosis[0]
        assert result.distances.beta0 == pytest.approx(0.3, rel=0.05)
        if problem.has_intercept:
            diagnosis = get_diagnosis(problem, X, y, weights=WEIGHTS, beta0=-solution.beta0, **answer)
            assert "sign is flipped" in diagnosis


def test_answers_in_closed_form():
    rows = [[0], [2]]
    tube = ks.EpsilonRegression(lam=10, epsilon=0.5)
    for alpha in ([0.5, 0.5], [-0.5, 0.5], [0, 0.5, 0.5, 0], [[0, 0.5], [0.5, 0]]):
        assert_optimal(tube, rows, [0, 3], alpha=alpha, beta0=0.5)
    assert not ks.audit(tube, rows, [0, 3], alpha=[0.1, 0.6, 0.6, 0.1]).optimal
    nu_margin = ks.NuMargin(nu=0.5)
    assert_optimal(nu_margin, rows, [-1, 1], alpha=[0.25, 0.25], beta=[0.5], beta0=-0.5, rho=0.5)
    assert_optimal(nu_margin, rows, [-1, 1], alpha=[0.5, 0.5], beta=[1], beta0=-1)
    assert "Only ρ is wrong" in get_diagnosis(nu_margin, rows, [-1, 1], beta=[0.5], beta0=-0.5, rho=0.7)
    assert not ks.audit(nu_margin, rows, [-1, 1], alpha=[3, 3]).optimal
    assert_optimal(ks.OneClass(nu=0.5), [[1], [2], [3]], alpha=[2 / 3, 1 / 3, 0], rho=8 / 3)
    assert "too large" in get_diagnosis(ks.NuMargin(nu=0.9), [[0], [1], [2]], [0, 0, 1], beta=[1])


@pytest.mark.parametrize(
    ("problem", "changes", "phrase"),
    [
        (ks.EpsilonRegression(kernel="rbf", lam=2), {"lam": 1}, "another lam: lam = 1,"),
        (ks.EpsilonRegression(kernel="rbf"), {"epsilon": 0.35}, "another epsilon: epsilon = 0.35,"),
        (ks.EpsilonRegression(kernel="rbf"), {"fit_intercept": False}, "fixed at β₀ = 0"),
        (ks.SquaredHinge(), {"lam": 0.5}, "lam/2·Σξ²"),
        (ks.Penalized(fit_intercept=False), {"fit_intercept": True}, "free intercept"),
        (ks.NuMargin(kernel="rbf"), {"nu": 0.35}, "another nu: nu = 0.35,"),
        (ks.OneClass(kernel="rbf"), {"nu": 0.35}, "another nu: nu = 0.35,"),
        (ks.OneClass(kernel=ks.RBF(gamma=0.2)), {"kernel": ks.RBF(gamma=0.4)}, "another gamma: gamma = 0.4,"),
    ],
    ids=str,
)
def test_another_parameter_is_named(problem, changes, phrase):
    y = Y_BY_TYPE[problem.target_type]
    other = ks.solve(type(problem)(**vars(problem) | changes), X, y)
    diagnosis = get_diagnosis(problem, X, y, coefficients=other.coefficients, beta0=other.beta0)
    assert phrase in diagnosis
    assert "unknown" not in diagnosis


def test_libsvm_scale_of_one_class_multipliers_is_named():
    model = svm.OneClassSVM(nu=0.3, gamma=0.2, tol=1e-9).fit(X)
    problem = ks.OneClass(nu=0.3, kernel=ks.RBF(gamma=0.2))
    diagnosis = get_diagnosis(problem, X, alpha=model.dual_coef_, support=model.support_, rho=model.offset_)
    assert "18 times" in diagnosis
    assert "nu·n" in diagnosis


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"w": [1], "b": 0}, TypeError, "Write beta= for w=. Write beta0= for b=."),
        ({"C": 1}, TypeError, r"ks.Penalized\(lam=1\)"),
        ({"beta": np.ones(4), "rho": 1}, ValueError, "has no rho"),
        ({"beta": np.ones(4), "nu": 0.5}, ValueError, "nu= is for a LIBSVM"),
    ],
)
def test_wrong_keywords_get_the_right_names(arguments, error, message):
    with pytest.raises(error, match=message):
        ks.audit(ks.Penalized(), X, LABELS, **arguments)


TIGHT = {"tol": 1e-9, "max_iter": 10**6}
MODELS = [
    (svm.SVR(C=3, epsilon=0.2, **TIGHT), TARGETS),
    (svm.SVR(kernel="linear", **TIGHT), TARGETS),
    (svm.NuSVR(nu=0.4, **TIGHT), TARGETS),
    (svm.OneClassSVM(nu=0.3, **TIGHT), None),
    (svm.NuSVC(nu=0.3, class_weight={2: 3}, **TIGHT), THREE_CLASSES),
    (svm.LinearSVC(class_weight={2: 3}, intercept_scaling=2, **TIGHT), THREE_CLASSES),
    (svm.LinearSVC(loss="hinge", class_weight="balanced", **TIGHT), LABELS),
    (svm.LinearSVC(penalty="l1", fit_intercept=False, **TIGHT), LABELS),
    (svm.LinearSVR(epsilon=0.2, **TIGHT), TARGETS),
    (LogisticRegression(solver="liblinear", class_weight={1: 2}, **TIGHT), LABELS),
    (LogisticRegression(solver="liblinear", l1_ratio=1, **TIGHT), LABELS),
    (LogisticRegression(solver="newton-cg", fit_intercept=False, **TIGHT), THREE_CLASSES),
    (ks.SVR(C=3, epsilon=0.2), TARGETS),
    (ks.OneClassSVM(nu=0.3), None),
    (ks.OneClassSVM(nu=0.3, kernel="poly", coef0=1), None),
    (ks.NuSVC(nu=0.3), THREE_CLASSES),
    (ks.NuSVC(nu=0.3, class_weight={1: 3}), LABELS),
    (ks.LinearSVC(class_weight={2: 3}, intercept_scaling=2), THREE_CLASSES),
    (ks.LinearSVC(loss="hinge", class_weight="balanced"), LABELS),
]


@pytest.mark.filterwarnings("ignore:The solver 'liblinear' was deprecated")
@pytest.mark.parametrize(("model", "y"), MODELS, ids=[str(model) for model, _ in MODELS])
@pytest.mark.parametrize(
    ("rows", "weights"), [(X, WEIGHTS), (sp.csr_matrix(X), None)], ids=["weights", "sparse"]
)
def test_accurate_model_passes_and_a_perturbed_one_fails(model, y, rows, weights):
    model = deepcopy(model).fit(rows, y, sample_weight=weights)
    assert assert_optimal(model, rows, y, weights=weights, tol=1e-5).distances.f < 1e-3
    if hasattr(model, "dual_coef_"):
        model.intercept_ = model.intercept_ + 0.1 * (1 + np.abs(model.intercept_))
    else:
        model.coef_ = 1.1 * model.coef_
    result = ks.audit(model, rows, y, weights=weights, tol=1e-5)
    assert (result.optimal, result.is_decided) == (False, True)
    assert "solver stopped early:" not in " ".join(result.diagnosis)


def test_pipelines_searches_and_repeated_rows():
    pipeline = make_pipeline(StandardScaler(), svm.SVR(tol=1e-9))
    assert_optimal(GridSearchCV(pipeline, {"svr__C": [1, 3]}, cv=2).fit(X, TARGETS), X, TARGETS, tol=1e-5)
    assert_optimal(make_pipeline(StandardScaler(), svm.OneClassSVM(tol=1e-9)).fit(X), X, tol=1e-5)
    repeated = np.round(X[:, :2])
    assert_optimal(svm.SVR(tol=1e-9).fit(repeated, TARGETS), repeated[::-1], TARGETS[::-1], tol=1e-5)


@pytest.mark.parametrize(
    ("model", "y"),
    [(svm.SVR(tol=0.3), TARGETS), (svm.OneClassSVM(tol=0.3), None), (svm.LinearSVC(tol=0.1), LABELS)],
)
def test_loose_tol_is_named(model, y):
    assert "stopped early" in get_diagnosis(model.fit(X, y), X, y)


@pytest.mark.parametrize(("model", "y"), [(svm.NuSVC(tol=1e-9), LABELS), (svm.OneClassSVM(tol=1e-9), None)])
def test_nu_changed_after_fit_is_named(model, y):
    assert "sum of nu = 0.5, not of nu = 0.6" in get_diagnosis(model.fit(X, y).set_params(nu=0.6), X, y)


@pytest.mark.parametrize(("model", "y"), [(svm.SVR, TARGETS), (svm.OneClassSVM, None), (ks.NuSVC, LABELS)])
def test_indefinite_kernel_is_refused(model, y):
    with warnings.catch_warnings(action="ignore"):
        fitted = model(kernel="sigmoid", gamma=0.5, coef0=-1).fit(X, y)
    with pytest.raises(ValueError, match="semidefinite"):
        ks.audit(fitted, X, y)


def train_model(directory, command, y, rows=X):
    program, *options = command.split()
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    dump_svmlight_file(rows, np.ones(N) if y is None else y, str(directory / "data"), zero_based=False)
    subprocess.run([program, "-q", "-e", "1e-9", *options, "data", "model"], cwd=directory, check=True)
    return directory / "model"


@pytest.mark.parametrize(
    ("command", "y", "parameters"),
    [
        ("svm-train -s 1 -n 0.4", THREE_CLASSES, {"nu": 0.4}),
        ("svm-train -s 2 -n 0.3", None, {"nu": 0.3}),
        ("svm-train -s 3 -c 2 -p 0.25", TARGETS, {"lam": 2, "epsilon": 0.25}),
        ("svm-train -s 4 -c 2", TARGETS, {"lam": 2}),
        ("liblinear-train -s 0 -c 2 -B 1", THREE_CLASSES, {"lam": 2}),
        ("liblinear-train -s 1 -c 0.25 -B 2", LABELS, {"lam": 0.25}),
        ("liblinear-train -s 2 -c 0.25", -LABELS, {"lam": 0.25}),
        ("liblinear-train -s 3 -c 0.02 -B 1", LABELS, {"lam": 0.02}),
        ("liblinear-train -s 5 -c 0.25", LABELS, {"lam": 0.25}),
        ("liblinear-train -s 6 -c 2 -B 1", LABELS, {"lam": 2}),
        ("liblinear-train -s 13 -c 0.05 -B 1", TARGETS, {"lam": 0.05}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_model_files(tmp_path, command, y, parameters):
    path = train_model(tmp_path, command, y)
    assert_optimal(path, X, y, tol=1e-4, **parameters)
    inferred = assert_optimal(path, X, y, tol=1e-4)
    assert "inferred" in " ".join(inferred.notes)
    for name, value in parameters.items():
        assert not ks.audit(path, X, y, tol=1e-4, **parameters | {name: value / 2}).optimal
        if hasattr(inferred.problem, name):
            assert getattr(inferred.problem, name) == pytest.approx(value, rel=1e-4)


def test_unsupported_model_files_and_parameters_are_refused(tmp_path):
    with pytest.raises(ValueError, match="MCSVM_CS"):
        ks.audit(train_model(tmp_path, "liblinear-train -s 4 -e 1", LABELS), X, LABELS)
    with pytest.raises(ValueError, match="takes no lam, only nu"):
        ks.audit(train_model(tmp_path, "svm-train -s 2", None), X, lam=1)


def run_command(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code, capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "y"),
    [("--epsilon 0.2", TARGETS), ("--nu 0.5", LABELS), ("--form OneClass --nu 0.3", None)],
    ids=["regression", "nu", "one class"],
)
def test_command_audits_the_output_of_solve(tmp_path, capsys, options, y):
    dump_svmlight_file(X, np.ones(N) if y is None else y, str(tmp_path / "data"), zero_based=False)
    arguments = [tmp_path / "data", "--kernel", "rbf", *options.split()]
    saved = json.loads(run_command(capsys, "solve", *arguments, "--json")[1])
    for shift, status in ((0, 0), (0.1, 1)):
        changes = {"beta0": saved["beta0"] + shift, "rho": None} if shift else {}
        (tmp_path / "answer.json").write_text(json.dumps(saved | changes))
        assert run_command(capsys, "audit", *arguments, "--answer", tmp_path / "answer.json")[0] == status


def test_command_audits_a_regression_model_file(tmp_path, capsys):
    path = train_model(tmp_path, "svm-train -s 3 -p 0.25", TARGETS)
    arguments = ["audit", tmp_path / "data", path, "--tol", 1e-4, "--epsilon"]
    assert run_command(capsys, *arguments, 0.25)[0] == 0
    status, output = run_command(capsys, *arguments, 0.5)
    assert (status, "another epsilon" in output) == (1, True)


def declare_problem(name, is_dual, factor=1.0):
    """The textbook's problems on 16 data points. `factor` changes the parameter."""
    rows, y, t = X[:16, :3], LABELS[:16], TARGETS[:16]
    n = len(rows)
    w, b, rho = cp.Variable(3), cp.Variable(), cp.Variable()
    a, a_star, xi = (cp.Variable(n, nonneg=True) for _ in range(3))
    m = cp.multiply(y, rows @ w + b)
    square = cp.sum_squares(w) / 2
    dual_square = cp.sum_squares(rows.T @ cp.multiply(y, a)) / 2
    lam = 2 * factor
    nu = 0.55 * factor
    objective, constraints = {
        ("squared", False): (square + lam * cp.sum_squares(xi), [m >= 1 - xi]),
        ("squared", True): (dual_square + cp.sum_squares(a) / (4 * lam) - cp.sum(a), [y @ a == 0]),
        ("nu", False): (square - nu * rho + cp.sum(xi) / n, [m >= rho - xi]),
        ("nu", True): (dual_square, [y @ a == 0, cp.sum(a) == nu, a <= 1 / n]),
        ("tube", False): (square + lam * cp.sum(cp.pos(cp.abs(t - rows @ w - b) - 0.3)), []),
        ("tube", True): (
            cp.sum_squares(rows.T @ (a - a_star)) / 2 + 0.3 * cp.sum(a + a_star) - t @ (a - a_star),
            [cp.sum(a - a_star) == 0, a <= lam, a_star <= lam],
        ),
        ("one class", False): (square - rho + cp.sum(xi) / (nu * n), [rows @ w >= rho - xi]),
        ("one class", True): (cp.sum_squares(rows.T @ a) / 2, [cp.sum(a) == 1, a <= 1 / (nu * n)]),
        ("origin", False): (square + lam * cp.sum(xi), [cp.multiply(y, rows @ w) >= 1 - xi]),
        ("origin", True): (dual_square - cp.sum(a), [a <= lam]),
        ("intercept", False): (square + lam * cp.sum(xi), [m >= 1 - xi]),
    }[name, is_dual]
    return cp.Problem(cp.Minimize(objective), constraints)


ASSIGNMENTS = {
    "squared": (ks.SquaredHinge(lam=2), X[:16, :3], LABELS[:16]),
    "nu": (ks.NuMargin(nu=0.55), X[:16, :3], LABELS[:16]),
    "tube": (ks.EpsilonRegression(lam=2, epsilon=0.3), X[:16, :3], TARGETS[:16]),
    "one class": (ks.OneClass(nu=0.55), X[:16, :3]),
    "origin": (ks.Penalized(lam=2, fit_intercept=False), X[:16, :3], LABELS[:16]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ASSIGNMENTS)
@pytest.mark.parametrize("is_dual", [False, True], ids=["primal", "dual"])
def test_submissions(name, is_dual):
    result = assert_optimal(*ASSIGNMENTS[name], submission=declare_problem(name, is_dual))
    assert result.is_dual_submission == is_dual
    assert result.beta == pytest.approx(result.optimum.beta, abs=1e-4)


@pytest.mark.slow
def test_submission_with_another_nu_fails():
    result = ks.audit(*ASSIGNMENTS["one class"], submission=declare_problem("one class", False, 1.1))
    assert (result.optimal, result.is_decided) == (False, True)


@pytest.mark.slow
def test_submission_with_an_intercept_fails_where_there_is_none():
    result = ks.audit(*ASSIGNMENTS["origin"], submission=declare_problem("intercept", False))
    assert (result.optimal, result.comparison.equivalent) == (False, False)


@pytest.mark.slow
def test_other_standard_statements_of_the_nu_problems_pass():
    rows, y = X[:16, :3], LABELS[:16]
    w, b, rho, a = cp.Variable(3), cp.Variable(), cp.Variable(nonneg=True), cp.Variable(16, nonneg=True)
    loss = cp.sum(cp.pos(rho - cp.multiply(y, rows @ w + b))) / 16
    square = cp.sum_squares(rows.T @ cp.multiply(y, a)) / 2
    for name, is_dual, objective, constraints in [
        ("nu", False, cp.sum_squares(w) / 2 - 0.55 * rho + loss, []),
        ("nu", True, square, [y @ a == 0, cp.sum(a) >= 0.55, a <= 1 / 16]),
        ("nu", True, square, [y @ a == 0, cp.sum(a) == 0.55 * 16, a <= 1]),
        ("one class", True, cp.sum_squares(rows.T @ a) / 2, [cp.sum(a) == 0.55 * 16, a <= 1]),
    ]:
        submission = cp.Problem(cp.Minimize(objective), constraints)
        assert assert_optimal(*ASSIGNMENTS[name], submission=submission).is_dual_submission == is_dual
