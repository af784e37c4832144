"""`ks.audit` of a user's own CVXPY problem."""

import json
import math

import cvxpy as cp
import numpy as np
import pytest
from pair_problems import (
    DUAL_STYLES,
    PRIMAL_STYLES,
    build_logistic,
    build_svm_dual,
    build_svm_primal,
    generate_classes,
)
from sklearn.svm import SVC

import karush as ks
from karush.testing import assert_optimal

X, y = generate_classes(5, distance=0.3)
SEPARABLE = generate_classes(5, distance=3)
FORM = ks.Penalized(lam=2)
LINE = (np.array([[0.0], [1], [3], [4]]), np.array([-1.0, -1, 1, 1]))  # β = 1 and β₀ = −2


def assert_same_classifier(result, **options):
    expected = SVC(C=2, tol=1e-10, **options).fit(X, y)
    assert result.optimal, result
    assert result.diagnosis == []
    assert result.support.tolist() == sorted(expected.support_)
    assert result.beta0 == pytest.approx(expected.intercept_[0], abs=1e-4)
    if options["kernel"] == "linear":
        assert result.beta == pytest.approx(expected.coef_[0], abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "style"),
    [(build_svm_primal, style) for style in ("plain", *PRIMAL_STYLES)]
    + [(build_svm_dual, style) for style in DUAL_STYLES],
)
def test_right_submission_gives_the_classifier_of_libsvm(build, style):
    result = ks.audit(FORM, X, y, submission=build(X, y, style=style))
    assert_same_classifier(result, kernel="linear")
    assert not any("karush's own" in note for note in result.notes)


@pytest.mark.slow
@pytest.mark.parametrize("build", [build_svm_primal, build_svm_dual])
def test_kernel_submission(build):
    form = ks.Penalized(lam=2, kernel=ks.RBF(gamma=0.5))
    result = ks.audit(form, X, y, submission=build(X, y, style="kernel"))
    assert_same_classifier(result, kernel="rbf", gamma=0.5)
    assert not any("karush's own" in note for note in result.notes)


@pytest.mark.slow
@pytest.mark.parametrize("form", [ks.DualQP(lam=2), ks.HingeLoss(ridge=0.25)], ids=str)
@pytest.mark.parametrize("build", [build_svm_primal, build_svm_dual])
def test_any_form_of_the_soft_margin_accepts_both_sides(form, build):
    assert_same_classifier(ks.audit(form, X, y, submission=build), kernel="linear")


def build_nearest_points(X, y):
    u = cp.Variable(len(y), nonneg=True)
    return cp.Problem(cp.Minimize(cp.norm(X.T @ cp.multiply(y, u))), [(y > 0) @ u == 1, (y < 0) @ u == 1])


@pytest.mark.slow
@pytest.mark.parametrize("form", [ks.MaxMargin(), ks.GeometricMargin(), ks.DualQP(lam=math.inf)], ids=str)
@pytest.mark.parametrize(
    "submission",
    [
        build_svm_primal(*LINE, style="hard"),
        build_svm_primal(*LINE, style="hard", error="no half"),  # a scale on the whole objective
        build_svm_primal(*LINE, style="norm"),
        build_svm_dual(*LINE, style="hard"),
        build_nearest_points(*LINE),
    ],
    ids=["squared", "doubled", "norm", "dual", "nearest points"],
)
def test_hard_margin_in_any_form(form, submission):
    result = assert_optimal(form, *LINE, submission=submission)
    assert [*result.beta, result.beta0] == pytest.approx([1, -2])
    assert result.support.tolist() == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("index", [0, 1], ids=["primal", "dual"])
def test_logistic_submission(index):
    assert ks.audit(ks.Logistic(ridge=0.5), *generate_classes(5), submission=build_logistic(5)[index]).optimal


@pytest.mark.slow
def test_dual_of_a_formulation_without_a_declared_dual():
    a = cp.Variable(len(y), bounds=[0, 1])
    constraints = [y @ a == 0, cp.norm_inf(X.T @ cp.multiply(y, a)) <= 0.5]
    submission = cp.Problem(cp.Maximize(cp.sum(a)), constraints)
    assert ks.audit(ks.HingeLoss(ridge=0.5, penalty="l1"), X, y, submission=submission).optimal
    assert not ks.audit(ks.HingeLoss(ridge=0.6, penalty="l1"), X, y, submission=submission).optimal


@pytest.mark.slow
@pytest.mark.parametrize(
    ("submission", "cause"),
    [
        (build_svm_primal(*SEPARABLE, 50, error="no half"), "multiplied by 0.5"),
        (build_svm_primal(*SEPARABLE, 50, "folded", error="no half"), "multiplied by 0.5"),
        (build_svm_primal(*SEPARABLE, 200), "multiplied by 0.25"),
        (build_svm_primal(*SEPARABLE, 200, "hinge"), "multiplied by 0.25"),
        (build_svm_primal(*SEPARABLE, style="hard"), "missing the slack"),
        (build_svm_dual(*SEPARABLE, 50, error="no upper"), "missing the constraint `a <= "),
        (build_svm_dual(*SEPARABLE, 80, "gram"), "80 should be 50"),
    ],
)
def test_wrong_problem_with_the_right_answer_fails(submission, cause):
    result = ks.audit(ks.Penalized(lam=50), *SEPARABLE, submission=submission)
    assert result.certificate.optimal
    assert not result.optimal
    assert result.is_decided
    assert cause in result.diagnosis[0]
    assert "although its answer is optimal" in result.format_summary()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("submission", "cause"),
    [
        (build_svm_primal(X, y, error="no slack bound"), "missing the constraint `xi >= 0`"),
        (build_svm_primal(X, y, error="penalised intercept"), "extra term"),
        (build_svm_dual(X, y, error="no balance"), "== 0` (balance)"),
        (build_svm_dual(X, y, error="sense"), "minimises what should be maximised"),
    ],
)
def test_wrong_problem_with_a_wrong_answer_or_none_fails(submission, cause):
    result = ks.audit(FORM, X, y, submission=submission)
    assert not result.optimal
    assert cause in result.diagnosis[0]
    assert cause in repr(result)
    assert json.loads(result.to_json())["comparison"]["verdict"] == "not equivalent"


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["OSQP", "SCS"])
def test_default_solver_accuracy_passes_and_values_are_kept(solver):
    submission = build_svm_primal(X, y)
    submission.solve(solver)
    values = [variable.value.copy() for variable in submission.variables()]
    assert_same_classifier(ks.audit(FORM, X, y, submission=submission), kernel="linear")
    assert all(np.array_equal(v.value, old) for v, old in zip(submission.variables(), values, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["w", "xi"])
def test_wrong_stored_values_of_the_right_problem_fail(name):
    submission = build_svm_primal(X, y)
    submission.solve("CLARABEL")
    submission.var_dict[name].value *= 1.2
    result = ks.audit(FORM, X, y, submission=submission)
    assert result.comparison.equivalent
    assert not result.optimal
    assert "stored values do not solve" in result.diagnosis[0]


@pytest.mark.slow
def test_right_problem_without_a_solution():
    result = ks.audit(
        ks.MaxMargin(),
        [[0], [1], [2]],
        [1, -1, 1],
        submission=build_svm_primal(np.c_[[0, 1, 2]], np.r_[1, -1, 1], style="hard"),
    )
    assert not result.optimal
    assert "No answer is optimal" in result.diagnosis[0]


def test_invalid_arguments():
    submission = build_svm_primal(X, y)
    with pytest.raises(ValueError, match=r"submission must be one cvxpy\.Problem"):
        ks.audit(FORM, X, y, submission=[1, 2])
    with pytest.raises(ValueError, match="holds its own answer"):
        ks.audit(FORM, X, y, submission=submission, beta=[1, 1, 1])
    with pytest.raises(ValueError, match="needs a formulation and its data"):
        ks.audit(FORM, submission=submission)
