import json
import re
from dataclasses import replace
from math import inf

import numpy as np
import pytest
import scipy.sparse as sp
from hard_cases import CASES, SOLVABLE
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import karush as ks
from karush.core.deadline import get_active_deadline
from karush.solvers.table import SOLVERS

X, y = ks.load("overlapping")


def get_form_names(report):
    return [type(line.form).__name__ for line in report.lines[:-1]]


def test_soft_margin_forms_agree_with_libsvm():
    report = ks.verify(X, y, lam=2)
    peer = SVC(C=2, kernel="linear", tol=1e-9).fit(X, y)
    assert report.equivalent
    assert get_form_names(report) == ["Penalized", "DualQP", "SlackBudget", "HingeLoss"]
    assert isinstance(report.solution.problem, ks.DualQP)
    assert report.beta == pytest.approx(peer.coef_[0], rel=1e-4)
    assert report.beta0 == pytest.approx(peer.intercept_[0], rel=1e-4)
    assert report.support.tolist() == sorted(peer.support_)
    value = np.abs(peer.dual_coef_).sum() - (peer.coef_**2).sum() / 2
    assert [line.objective for line in report.lines] == pytest.approx([value] * 5, rel=1e-6)
    assert max(line.distance for line in report.lines) < 1e-6


def test_hard_margin_forms_agree():
    report = ks.verify([[0], [1], [5], [6]], ["a", "a", "b", "b"], lam=inf)
    assert report.equivalent
    assert get_form_names(report) == ["GeometricMargin", "MaxMargin", "MaxMargin", "NearestPoints", "DualQP"]
    assert [line.objective for line in report.lines] == pytest.approx([1 / 8] * 6)
    assert [line.certificate.upper for line in report.lines[:5]] == pytest.approx([2, 1 / 2, 1 / 8, 4, 1 / 8])


@pytest.mark.parametrize(("name", "ridge"), [("overlapping", 0.1), ("overlapping", 0), ("iris", 0.5)])
def test_logistic_forms_agree_with_scikit_learn(name, ridge):
    X, y = ks.load(name)
    report = ks.verify(X, y, loss="logistic", ridge=ridge)
    peer = LogisticRegression(C=1 / (2 * ridge) if ridge else inf, solver="newton-cg", tol=1e-10).fit(X, y)
    assert report.equivalent
    assert get_form_names(report)[1] == "LogisticDual"
    assert report.solution.predict_proba(X) == pytest.approx(peer.predict_proba(X), abs=1e-6)


@pytest.mark.parametrize("name", SOLVABLE)
def test_hard_cases_are_equivalent(name):
    case = CASES[name]
    report = ks.verify(case.X, case.y, lam=case.lam, kernel=case.kernel, weights=case.weights)
    assert report.equivalent, report
    assert [line.objective for line in report.lines] == pytest.approx(
        [case.objective] * len(report.lines), rel=2e-6, abs=0
    )
    assert report.solution.decision_function(case.X) == pytest.approx(case.decision, abs=1e-6)


def compute_cauchy_kernel(A, B):
    return 1 / (1 + ((A[:, None] - B[None]) ** 2).sum(axis=2))


RNG = np.random.default_rng(0)
INPUTS = {
    "weights": (X, {"weights": RNG.integers(0, 4, 100) * RNG.uniform(0.1, 10, 100)}),
    "sparse": (sp.random_array((100, 3000), density=0.01, rng=RNG), {}),
    "wide": (RNG.normal(size=(100, 500)), {}),
    "constant": (np.ones((100, 2)), {}),
    "large lam": (X, {"lam": 1e5}),
    "small lam": (X, {"lam": 1e-6}),
    "rbf": (X, {"kernel": ks.RBF(gamma=2)}),
    "polynomial": (X, {"kernel": ks.Polynomial(degree=4)}),
    "precomputed": (compute_cauchy_kernel(X, X), {"kernel": ks.Precomputed()}),
    "callable": (X, {"kernel": compute_cauchy_kernel}),
    "clipped": (X, {"kernel": ks.Clipped(ks.Sigmoid())}),
}


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("name", INPUTS)
def test_every_kind_of_input_is_equivalent(name, loss):
    rows, arguments = INPUTS[name]
    report = ks.verify(rows, y, loss=loss, **arguments)
    assert report.equivalent, report


@pytest.mark.parametrize("lam", [100, 1e8])
def test_lam_that_separates_leaves_no_budget(lam):
    report = ks.verify(*ks.load("separable"), lam=lam)
    assert report.equivalent, report
    assert report.lines[2].form.budget == 0


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize(
    ("name", "kernel"),
    [("eeg_eye", "linear"), ("mammography", "linear"), ("leukemia", "linear"), ("magic", "rbf")],
)
def test_public_sets_as_stored_are_equivalent(data_dir, name, kernel, loss):
    X, y = ks.load(data_dir / f"{name}.npz")
    rows = np.random.default_rng(0).permutation(len(y))[:250]
    report = ks.verify(X[rows], y[rows], kernel=kernel, loss=loss)
    assert report.equivalent, report


@pytest.mark.parametrize("solver", [row.name for row in SOLVERS])
def test_named_solver_solves_the_forms_it_can_take(solver):
    report = ks.verify(X, y, solver=solver)
    assert report.equivalent, report
    fallback = f"Clarabel ({solver} cannot take it)" if solver in ("PIQP", "OSQP", "HiGHS") else solver
    assert [line.solver for line in report.lines[:4]] == [solver, solver, fallback, solver]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ({"solver": "OSQP", "options": {"max_iter": 3}}, "Penalized.*OSQP stopped early"),
        ({"solver": "Clarabel", "options": {"max_iter": 2}}, "Clarabel stopped early"),
        ({"solver": "SCS", "options": {"eps_abs": 0.1, "eps_rel": 0.1}}, "SCS said 'optimal', and"),
        ({"time_limit": 1e-9}, "time limit"),
        ({"tol": 1e-17}, "float64"),
    ],
)
def test_solver_that_does_not_converge_is_inconclusive(arguments, pattern):
    report = ks.verify(X, y, **arguments)
    assert report.verdict == "inconclusive"
    assert not report
    assert re.search(pattern, report.reason)
    assert json.loads(report.to_json())["equivalent"] is False


@pytest.mark.slow
@pytest.mark.parametrize("lam", [1e-200, 1e-14, 1e11, 1e100])
def test_correct_form_is_not_called_wrong_where_solvers_fail(lam):
    assert ks.verify(X[:30] * [1e3, 1], y[:30], lam=lam).verdict != "not equivalent"


def test_problem_without_a_solution_raises():
    with pytest.raises(ks.NoSolutionError, match="not separable"):
        ks.verify(X, y, lam=inf)
    with pytest.raises(ks.NoSolutionError, match="no minimiser"):
        ks.verify(*ks.load("separable"), loss="logistic", ridge=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lam": -1}, "lam must be positive"),
        ({"ridge": "a"}, "ridge must be"),
        ({"lam": 1, "ridge": 1}, "not both"),
        ({"loss": "squared"}, "loss must be"),
        ({"tol": 2}, "tol"),
        ({"solver": "native"}, "declarations"),
        ({"solver": "nobody"}, "No installed solver"),
        ({"options": {"max_iter": 1}}, "name it"),
        ({"solver": "PIQP", "options": {"colour": 1}}, "refused the options"),
        ({"solver": "Clarabel", "options": {"colour": 1}}, "refused the options"),
        ({"forms": []}, "forms must hold"),
        ({"forms": ["DualQP"]}, "forms must hold"),
        ({"forms": [ks.SlackBudget], "loss": "logistic"}, "needs budget"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        ks.verify(X, y, **arguments)


def test_too_many_rows_are_refused_with_advice():
    with pytest.raises(ValueError, match="sample of the rows"):
        ks.verify(np.tile(X, (200, 1)), np.tile(y, 200), kernel="rbf")


def test_report_renders_as_text_html_frame_and_json():
    report = ks.verify(X, np.where(y > 0, "<b>", "a"))
    assert str(report).startswith("equivalent")
    assert "support vectors" in str(report)
    assert "&lt;b&gt;" in report._repr_html_()
    assert report.to_frame()["outcome"].tolist() == ["certified"] * 5
    assert json.loads(report.to_json())["support"] == report.support.tolist()


def test_json_keys_keep_their_spelling():
    record = json.loads(ks.verify(X, y, forms=[ks.DualQP]).to_json())
    assert " ".join(record) == (
        "equivalent verdict reason summary kernel recovered_from classes beta beta0 beta0_interval "
        "support_vectors support tol notes table"
    )
    assert " ".join(record["table"][0]) == (
        "form solver objective gap worst_KKT_residual distance_in_f outcome solver_said reason"
    )


def test_gram_matrix_with_zero_beta_is_equivalent():
    x = np.array([-5, 1, -9, 2, 0, 4, -0.1])
    assert ks.verify(np.outer(x, x), [-1, 1, 1, 1, 1, 1, -1], lam=100, kernel="precomputed").equivalent


def test_hard_margin_answer_within_tol_of_feasibility_does_not_disagree():
    class ShortBeta(ks.MaxMargin):
        def read(self, solved):
            point = super().read(solved)
            return replace(point, beta=point.beta * (1 - 1e-4), b=point.b * (1 - 1e-4))

    assert ks.verify(*ks.load("separable"), lam=inf, forms=[ShortBeta]).verdict != "not equivalent"


def test_convex_form_that_breaks_dcp_is_inconclusive():
    class WithProduct(ks.Penalized):
        def declare(self, *data):
            declared = super().declare(*data)
            beta = declared.variables["beta"]
            cost = beta @ beta / 2 + self.lam * declared.variables["xi"].sum()
            return ks.Declaration.of(type(declared.problem.objective)(cost), declared.constraints)

    report = ks.verify(X, y, forms=[WithProduct])
    assert report.verdict == "inconclusive"
    assert "DCP" in report.reason


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_standardizing_is_not_advised_where_it_does_not_apply(kernel):
    rows = (X - X.mean(axis=0)) / X.std(axis=0)
    given = rows if kernel == "linear" else (rows + 1e3) @ (rows + 1e3).T
    report = ks.verify(given, y, kernel=kernel, tol=1e-17, forms=[ks.DualQP])
    assert "float64" in report.reason
    assert "standardise" not in report.reason


def make_interrupted_form(interrupt):
    class Interrupted(ks.DualQP):
        def read(self, solved):
            interrupt()

    return Interrupted


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_error_that_is_not_from_the_deadline_propagates(error):
    def raise_error():
        raise error

    with pytest.raises(error):
        ks.verify(X, y, forms=[make_interrupted_form(raise_error)])


def test_deadline_inside_a_step_leaves_remaining_forms_undecided():
    def expire_deadline():
        get_active_deadline().start -= 1000
        get_active_deadline().raise_if_expired()

    forms = [ks.Penalized, make_interrupted_form(expire_deadline), ks.HingeLoss]
    report = ks.verify(X, y, forms=forms, time_limit=1000)
    assert report.verdict == "inconclusive"
    assert [line.outcome for line in report.lines] == ["certified", "undecided", "undecided", "certified"]
    assert "time limit of 1000 s" in report.reason


def test_deadline_during_kernel_check_is_inconclusive():
    report = ks.verify(np.tile(X, (3, 1)), np.tile(y, 3), kernel=compute_cauchy_kernel, time_limit=1e-9)
    assert report.verdict == "inconclusive"
    assert "time limit" in report.reason
