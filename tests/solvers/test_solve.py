"""`ks.solve`: limits, verdicts on named solvers, and how a solution shows and saves itself."""

import json
import math
import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from samples import overlapping, separable
from sklearn.svm import SVC

import karush as ks
from karush.core.errors import UnsupportedProblemError
from karush.solvers import auto, native

RESULTS = [
    (ks.Penalized(), overlapping()),
    (ks.NearestPoints(kernel="rbf"), separable()),
    (ks.SlackBudget(budget=99), overlapping()),
    (ks.Landmarks(kernel="rbf", landmarks=np.eye(3)), overlapping()),
    (ks.HingeLoss(penalty="l1"), overlapping()),
    (ks.Logistic(ridge=0), overlapping()),
    (ks.KernelLogistic(kernel="poly"), overlapping(classes=3)),
]
FAMILIES = [
    ks.Penalized(lam=100),
    ks.Penalized(lam=100, kernel="rbf"),
    ks.MaxMargin(kernel="rbf"),
    ks.SlackBudget(budget=20, kernel="rbf"),
    ks.Logistic(),
    ks.KernelLogistic(kernel="rbf"),
    ks.Logistic(penalty="l1"),
    ks.HingeLoss(penalty="l1"),
]


@pytest.mark.parametrize("problem", FAMILIES, ids=str)
def test_timeout_keeps_uncertified_native_iterate(problem, monkeypatch):
    solve_natively = native.solve

    def solve_after_deadline(family, start, deadline):
        deadline.limit = 1e-9
        return solve_natively(family, start, deadline)

    X, y = overlapping(300, 10)
    optimum = ks.solve(problem, X, y).objective
    monkeypatch.setattr(native, "solve", solve_after_deadline)
    with pytest.raises(ks.NotCertifiedError, match="time limit") as caught:
        ks.solve(problem, X, y)
    certificate = caught.value.solution.certificate
    assert not certificate.optimal
    assert certificate.lower <= optimum <= certificate.upper


@pytest.mark.parametrize("solver", ["Clarabel", "ECOS"])
@pytest.mark.parametrize("problem", FAMILIES[6:], ids=str)
def test_timeout_before_cvxpy_solve_gives_no_solution(problem, solver):
    with pytest.raises(ks.NotCertifiedError, match="time limit") as caught:
        ks.solve(problem, *overlapping(), solver=solver, time_limit=1e-9)
    assert caught.value.solution is None


@pytest.mark.parametrize("problem", FAMILIES, ids=str)
def test_auto_falls_back_on_cvxpy(problem, monkeypatch):
    X, y = overlapping(210 if problem == FAMILIES[0] else 40)  # too many rows for fractions
    expected = ks.solve(problem, X, y)
    monkeypatch.setattr(native, "supports_family", lambda family: False)
    sol = ks.solve(problem, X, y)
    assert sol.solver == "Clarabel, polished"
    assert sol.decision_function(X) == pytest.approx(expected.decision_function(X), abs=1e-8)


@pytest.mark.parametrize(
    ("solver", "option"), [("SCS", "max_iters"), ("OSQP", "max_iter"), ("Clarabel", "max_iter")]
)
def test_a_solver_stopped_early_is_not_called_optimal(solver, option):
    with pytest.warns(ks.NotOptimalWarning, match=f"{solver} said .* not optimal"):
        sol = ks.solve(ks.Penalized(), *overlapping(), solver=solver, options={option: 3})
    assert sol.certificate.lower < ks.solve(ks.Penalized(), *overlapping()).objective < sol.certificate.upper


def test_what_float64_cannot_decide_is_refused_with_that_reason():
    problem = ks.Penalized(lam=1e15, kernel=ks.RBF(gamma=1e-5))
    with pytest.raises(ks.NotCertifiedError, match="float64"):
        ks.solve(problem, [[0], [1], [2], [3]], [0, 1, 0, 1])


@pytest.mark.parametrize("problem", FAMILIES, ids=str)
def test_a_warm_start_does_not_change_the_answer(problem):
    X, y = overlapping(40)
    cold = ks.solve(problem, X, y)
    for start in (cold, ks.solve(ks.Penalized(lam=1e-3), X, -y), ks.solve(ks.Logistic(), X, y)):
        assert ks.solve(problem, X, y, warm_start=start).objective == pytest.approx(cold.objective, rel=1e-9)


@pytest.mark.parametrize(("problem", "sample"), RESULTS, ids=[str(problem) for problem, _ in RESULTS])
def test_a_solution_prints_converts_and_pickles(problem, sample):
    X, y = sample
    sol = ks.solve(problem, X, [f"<b>{label}" for label in y])
    assert repr(sol).startswith(f"{problem}: optimal\n")
    assert len(repr(sol).splitlines()) < 16
    assert "&lt;b&gt;" in sol._repr_html_()
    assert "<b>" not in sol._repr_html_()
    assert sol.to_frame()["alpha"].tolist() == sol.alpha.tolist()
    assert sol.certificate.to_frame()["holds"].all()
    saved = json.loads(sol.to_json(), parse_constant=pytest.fail)
    assert (saved["objective"], saved["optimal"], saved["alpha"]) == (sol.objective, True, sol.alpha.tolist())
    assert saved["certificate"]["upper"] == sol.certificate.upper
    copy = pickle.loads(pickle.dumps(sol))
    assert copy.problem == problem
    assert hash(copy.problem) == hash(problem)
    assert copy.decision_function(X).tolist() == sol.decision_function(X).tolist()


def test_a_solution_cannot_be_changed():
    sol = ks.solve(ks.Penalized(lam=math.inf), *separable())
    assert json.loads(sol.to_json())["mu"][0] == "inf"
    with pytest.raises(FrozenInstanceError):
        sol.objective = 0
    with pytest.raises(ValueError, match="read-only"):
        sol.beta[0] = 0


@pytest.mark.parametrize("solver", ["Clarabel", "OSQP"])
def test_cvxpy_solver_refuses_warm_start(solver):
    X, y = overlapping()
    with pytest.raises(ValueError, match=f"{solver} takes no warm_start"):
        ks.solve(ks.Penalized(), X, y, solver=solver, warm_start=ks.solve(ks.Penalized(), X, y))


def test_l1_logistic_continues_from_warm_start():
    X, y = overlapping(60, 8)
    start = ks.solve(ks.Logistic(penalty="l1", ridge=2), X, y)
    problem = ks.Logistic(penalty="l1", ridge=1)
    solution = ks.solve(problem, X, y, warm_start=start)
    assert solution.solver == "native"
    assert solution.run.iterations < ks.solve(problem, X, y).run.iterations
    assert solution.objective == pytest.approx(problem.declare(X, y).problem.solve("CLARABEL"), rel=1e-7)


@pytest.mark.parametrize("solver", ["OSQP", "SCIPY"])
def test_unsupported_problem_has_own_error_type(solver):
    with pytest.raises(UnsupportedProblemError, match=f"{solver} cannot take this problem"):
        ks.solve(ks.Logistic(penalty="l1"), *overlapping(), solver=solver)


def test_compiler_and_verbose_options_are_accepted(capfd):
    options = {"verbose": True, "canon_backend": "SCIPY"}
    assert ks.solve(ks.Penalized(), *overlapping(), solver="Clarabel", options=options).certificate.optimal
    assert "Clarabel" in capfd.readouterr().out


@pytest.mark.parametrize(
    ("fit", "expected"),
    [
        (lambda X, y: ks.solve(ks.Penalized(), X, y), "Try a smaller lam."),
        (lambda X, y: ks.solve(ks.Logistic(), X, y), "Try a larger ridge."),
        (lambda X, y: ks.solve(ks.SlackBudget(budget=200), X, y), "Try a larger budget."),
        (
            lambda X, y: ks.solve(ks.Penalized(), 1e4 * X, y),
            "Try standardising the columns, or a smaller lam.",
        ),
        (lambda X, y: ks.solve(ks.Penalized(kernel="precomputed"), 1e4 * X @ X.T, y), "Try a smaller lam."),
        (lambda X, y: ks.SVC().fit(X, y), "Try a smaller C."),
        (lambda X, y: ks.KernelLogisticRegression().fit(X, y), "Try a smaller C."),
    ],
)
def test_failure_message_gives_only_applicable_remedies(fit, expected, monkeypatch):
    monkeypatch.setattr(native, "supports_family", lambda family: False)
    monkeypatch.setattr(auto, "list_accepting_solvers", lambda kind: [])
    with pytest.raises(ks.NotCertifiedError) as caught:
        fit(*overlapping(210))
    assert str(caught.value).endswith(f"No solver returned an answer. {expected}")


def test_an_unpolished_answer_reports_its_slack_and_support(monkeypatch):
    X, y = ks.load("overlapping")
    reference = SVC(kernel="linear", tol=1e-9).fit(X, y)
    slack = np.maximum(1 - np.where(y == y.max(), 1, -1) * reference.decision_function(X), 0)
    monkeypatch.setattr("karush.solvers.solving.polish", lambda family, certified, deadline: certified)
    solution = ks.solve(ks.Penalized(), X, y, solver="Clarabel")
    assert (solution.alpha > 0).all()
    assert solution.support.tolist() == sorted(reference.support_)
    assert solution.budget == pytest.approx(slack.sum(), rel=1e-4)
