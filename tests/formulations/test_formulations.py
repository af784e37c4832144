"""Every formulation against an independent CVXPY model, scikit-learn and closed forms."""

import math
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from samples import overlapping, separable, uneven_weights
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import laplacian_kernel, polynomial_kernel, rbf_kernel
from sklearn.svm import SVC

import karush as ks
from karush.formulations import get_formulation
from karush.solvers.table import SOLVERS

TIGHT = {"solver": "CLARABEL", "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
SCS = pytest.param("SCS", marks=pytest.mark.slow)
KERNELS = {
    "linear": (ks.Linear(), lambda A, B: A @ B.T),
    "poly": (ks.Polynomial(2, 1.5, 0.5), lambda A, B: polynomial_kernel(A, B, 2, 0.5, 1.5)),
    "rbf": (ks.RBF(gamma=0.4), lambda A, B: rbf_kernel(A, B, 0.4)),
    "function": (laplacian_kernel, laplacian_kernel),
}
HARD = [
    ks.GeometricMargin(),
    ks.MaxMargin(),
    ks.MaxMargin(squared=True),
    ks.NearestPoints(),
    ks.Penalized(lam=math.inf),
    ks.DualQP(lam=math.inf),
]
SOFT = [ks.Penalized(lam=0.7), ks.DualQP(lam=0.7), ks.SlackBudget(budget=24), ks.HingeLoss(ridge=0.3)]
KERNEL_FORMS = [*HARD, *SOFT, ks.Landmarks(lam=0.7), ks.KernelLogistic(ridge=0.3), ks.LogisticDual(ridge=0.3)]
LINEAR_FORMS = [
    ks.HingeLoss(ridge=1.5, penalty="l1"),
    ks.Logistic(ridge=0.3),
    ks.Logistic(ridge=1.5, penalty="l1"),
    ks.Logistic(ridge=0),
    ks.LogisticDual(ridge=0),
]
CASES = [(form, name) for form in KERNEL_FORMS for name in KERNELS] + [(f, "linear") for f in LINEAR_FORMS]
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate", "ignore:OSQP said 'user_limit'")


def generate_sample(form):
    X, y = separable() if form in HARD else overlapping()
    return X, y, uneven_weights(len(y))


def solve_reference(form, kernel, X, y, w, new):
    """The objective, and f at new rows, from the primal problem on the eigenvectors of K."""
    X = X[w > 0]
    y = y[w > 0]
    w = w[w > 0]
    if isinstance(form, ks.Landmarks):
        L = kernel(X, X)
        L_new = kernel(new, X)
    elif getattr(form, "penalty", None) == "l1":
        L = X
        L_new = new
    else:
        values, vectors = np.linalg.eigh(kernel(X, X))
        whiten = vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])
        L = kernel(X, X) @ whiten
        L_new = kernel(new, X) @ whiten
    beta = cp.Variable(L.shape[1])
    b = cp.Variable()
    m = cp.multiply(y, L @ beta + b)
    constraints = []
    if form in HARD:
        objective = cp.sum_squares(beta) / 2
        constraints = [m >= 1]
    elif isinstance(form, ks.SlackBudget):
        objective = cp.sum_squares(beta) / 2
        constraints = [w @ cp.pos(1 - m) <= form.budget]
    elif hasattr(form, "lam"):
        objective = cp.sum_squares(beta) / 2 + form.lam * w @ cp.pos(1 - m)
    else:
        loss = cp.pos(1 - m) if isinstance(form, ks.HingeLoss) else cp.logistic(-m)
        size = cp.norm1(beta) if getattr(form, "penalty", None) == "l1" else cp.sum_squares(beta)
        objective = w @ loss + form.ridge * size
    value = cp.Problem(cp.Minimize(objective), constraints).solve(**TIGHT)
    length = np.linalg.norm(beta.value)
    units = {ks.GeometricMargin(): 1 / length, ks.NearestPoints(): 2 / length, ks.MaxMargin(): length}
    return length if isinstance(form, ks.SlackBudget) else units.get(
        form, value
    ), L_new @ beta.value + b.value


@pytest.mark.parametrize(("form", "name"), CASES, ids=str)
def test_auto_agrees_with_a_cvxpy_reference_and_with_the_declaration(form, name):
    X, y, w = generate_sample(form)
    kernel, function = KERNELS[name]
    rows = np.vstack([X, X[:5] + 0.3])
    objective, f = solve_reference(form, function, X, y, w, rows)
    problem = replace(form, kernel=kernel)
    sol = ks.solve(problem, X, y, weights=w)
    assert sol.objective == pytest.approx(objective, rel=1e-7)
    assert sol.certificate.relative_gap < 1e-10
    assert sol.certificate.lower <= sol.objective * (1 + 1e-14) <= sol.certificate.upper * (1 + 1e-13)
    assert sol.decision_function(rows) == pytest.approx(f, abs=2e-4)
    assert sol.margins == pytest.approx(y * f[: len(y)], abs=2e-4)
    assert problem.declare(X, y, w).problem.solve(**TIGHT) == pytest.approx(objective, rel=1e-6)
    assert sol.alpha.min() >= 0
    assert not sol.alpha[w == 0].any()
    assert abs(sol.alpha @ y) <= 1e-10 * sol.alpha.sum()
    assert sol.support.tolist() == np.flatnonzero(sol.alpha).tolist()
    if isinstance(form, ks.Landmarks):
        assert function(rows, X[w > 0]) @ sol.beta + sol.beta0 == pytest.approx(f, abs=2e-4)
    elif sol.beta is not None:
        assert problem.kernel.features(rows) @ sol.beta + sol.beta0 == pytest.approx(f, abs=2e-4)
    if form not in LINEAR_FORMS and not isinstance(form, ks.Landmarks):
        assert function(rows, X) @ (y * sol.alpha) + sol.beta0 == pytest.approx(f, abs=2e-4)


def ecos_fails(problem):
    """On exponential cones, success can depend on the last digit of the data."""
    try:
        problem.solve("ECOS", abstol=1e-10, reltol=1e-10, feastol=1e-10, max_iters=200)
    except cp.SolverError:
        return True
    return False


@pytest.mark.parametrize("solver", ["native", *(SCS if row.name == "SCS" else row.name for row in SOLVERS)])
@pytest.mark.parametrize(("form", "name"), [case for case in CASES if case[1] in ("linear", "rbf")], ids=str)
def test_each_solver_solves_a_form_or_names_those_that_can(form, name, solver):
    X, y, w = generate_sample(form)
    problem = replace(form, kernel=KERNELS[name][0])
    needs_cones = not problem.declare(X, y).problem.is_qp()
    if needs_cones and solver in ("OSQP", "HiGHS", "PIQP"):
        with pytest.raises(ValueError, match=rf"{solver} cannot take .* cones.*auto.*Clarabel"):
            ks.solve(problem, X, y, solver=solver)
    elif (solver, type(form)) == ("ECOS", ks.LogisticDual) and ecos_fails(problem.declare(X, y, w).problem):
        with pytest.raises(ks.NotCertifiedError, match=r"ECOS gave no answer.*auto"):
            ks.solve(problem, X, y, weights=w, solver=solver)
    else:
        sol = ks.solve(problem, X, y, weights=w, solver=solver)
        expected = ks.solve(problem, X, y, weights=w)
        assert sol.certificate.optimal != (
            sol.status == "user_limit"
        )  # OSQP converges slowly on a linear programme
        assert sol.solver == solver
        if not sol.certificate.optimal:
            assert sol.objective > expected.objective * (1 + 1e-6)
            return
        assert sol.objective == pytest.approx(expected.objective, rel=1e-6)
        assert sol.decision_function(X) == pytest.approx(expected.decision_function(X), abs=2e-3)
        assert sol.alpha == pytest.approx(expected.alpha, abs=2e-3 * expected.alpha.max())
        assert sol.support.tolist() == expected.support.tolist()
        assert np.array_equal(sol.roles, expected.roles)


@pytest.mark.parametrize("solver", ["auto", "Clarabel"])
@pytest.mark.parametrize("form", KERNEL_FORMS + LINEAR_FORMS, ids=str)
def test_sparse_rows_give_the_answer_of_dense_ones(form, solver):
    X, y, w = generate_sample(form)
    X[:, 1:] *= X[:, 1:] > 0.5
    for problem in {form, replace(form, kernel="linear" if form in LINEAR_FORMS else "rbf")}:
        sol = ks.solve(problem, sp.csc_matrix(X), y, weights=w, solver=solver)
        expected = ks.solve(problem, X, y, weights=w).decision_function(X)
        assert sol.decision_function(sp.coo_array(X)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["auto", "Clarabel"])
@pytest.mark.parametrize("shape", ["dense", "sparse"])
@pytest.mark.parametrize("form", KERNEL_FORMS + LINEAR_FORMS[:3], ids=str)
def test_more_columns_than_rows(form, shape, solver):
    X = sp.random_array((30, 5000), density=0.004, rng=0) * 3 if shape == "sparse" else overlapping(p=70)[0]
    y = overlapping()[1]
    w = uneven_weights(30)
    dense = X.toarray()[:, np.unique(X.col)] if shape == "sparse" else X
    objective, _ = solve_reference(form, KERNELS["linear"][1], dense, y, w, dense)
    sol = ks.solve(form, X, y, weights=w, solver=solver)
    assert sol.certificate.optimal
    assert sol.objective == pytest.approx(objective, rel=2e-6)


def test_the_roles_and_multipliers_of_a_problem_solved_by_hand():
    X = [[-3], [-1], [1], [3], [0.5], [-0.5]]
    y = [-1, -1, 1, 1, 1, 1]
    sol = ks.solve(ks.Penalized(lam=1), X, y, weights=[1, 5, 5, 1, 0.25, 0.25])
    assert [*sol.beta, sol.beta0, sol.objective, sol.budget] == pytest.approx([1, 0, 1, 0.5])
    assert sol.alpha == pytest.approx([0, 0.75, 0.25, 0, 0.25, 0.25])
    assert sol.xi == pytest.approx([0, 0, 0, 0, 0.5, 1.5])
    assert sol.mu == pytest.approx([1, 4.25, 4.75, 1, 0, 0])
    assert [role.split()[0] for role in sol.roles] == [
        "outside",
        "on",
        "on",
        "outside",
        "inside",
        "misclassified",
    ]


def test_the_default_rbf_kernel_gives_scikit_learns_svc():
    X, y = overlapping(80)
    labels = np.where(y > 0, "no", "yes")
    sol = ks.solve(ks.DualQP(lam=2, kernel="rbf"), X, labels)
    svc = SVC(C=2, tol=1e-8).fit(X, labels)
    assert sol.decision_function(X) == pytest.approx(svc.decision_function(X), abs=1e-5)
    assert sol.predict(X).tolist() == svc.predict(X).tolist()
    assert sol.support.tolist() == sorted(svc.support_)


@pytest.mark.parametrize("solver", ["auto", "Clarabel", SCS])
@pytest.mark.parametrize("form", [ks.KernelLogistic, ks.LogisticDual])
@pytest.mark.parametrize("name", ["linear", "rbf"])
@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_scikit_learns(classes, name, form, solver):
    X, y = overlapping(classes=classes)
    w = uneven_weights(30)
    kernel, function = KERNELS[name]
    L = X if name == "linear" else np.linalg.cholesky(function(X, X))
    reference = LogisticRegression(alpha=0.5, solver="newton-cg", tol=1e-12).fit(L, y, sample_weight=w)
    sol = ks.solve(form(ridge=0.25, kernel=kernel), X, y, weights=w, solver=solver)
    P = reference.predict_proba(L)
    label_probability = P[np.arange(30), np.searchsorted(reference.classes_, y)]
    assert sol.certificate.optimal
    assert sol.predict_proba(X) == pytest.approx(P, abs=1e-7 if solver == "auto" else 1e-3)
    assert sol.objective == pytest.approx(0.25 * (reference.coef_**2).sum() - w @ np.log(label_probability))
    assert sol.alpha == pytest.approx(w * (1 - label_probability) / 0.5, abs=1e-2)


@pytest.mark.parametrize("form", [ks.HingeLoss, ks.Logistic])
def test_an_l1_penalty_gives_exact_zeros(form):
    X, y = separable(p=8)
    beta = ks.solve(form(ridge=6, penalty="l1"), X, y).beta
    assert beta[0] > 0
    assert np.count_nonzero(beta) <= 3
    assert not ks.solve(form(ridge=1e3, penalty="l1"), X, y).beta.any()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("lam", [0.01, 1, 30])
def test_lam_budget_and_ridge_map_to_one_solution(lam, kernel):
    X, y = overlapping()
    w = uneven_weights(30)
    budget = ks.budget_from_lam(X, y, lam=lam, kernel=kernel, weights=w)
    recovered_lam = ks.lam_from_budget(X, y, budget=budget, kernel=kernel, weights=w)
    forms = [
        ks.SlackBudget(budget=budget),
        ks.HingeLoss(ridge=ks.ridge_from_lam(lam)),
        ks.Penalized(lam=recovered_lam),
    ]
    f = ks.solve(ks.Penalized(lam=lam, kernel=kernel), X, y, weights=w).decision_function(X)
    assert budget == pytest.approx(w @ np.maximum(1 - y * f, 0))
    assert ks.lam_from_ridge(ks.ridge_from_lam(lam)) == pytest.approx(lam)
    for form in forms:
        sol = ks.solve(replace(form, kernel=kernel), X, y, weights=w)
        assert sol.decision_function(X) == pytest.approx(f, abs=1e-7)


@pytest.mark.parametrize("solver", ["auto", "Clarabel", SCS])
@pytest.mark.parametrize("unit", [1, 100])
def test_the_budget_form_from_zero_to_a_loose_budget(unit, solver):
    """With ξ = 1 − β for each of the two rows, β = 1 − budget/2 until it reaches 0."""
    for budget in (0, 1e-9, 0.5, 1.9, 2, 7):
        sol = ks.solve(ks.SlackBudget(budget=budget), [[-unit], [unit]], [-1, 1], solver=solver)
        assert sol.certificate.optimal
        assert sol.objective * unit == pytest.approx(max(1 - budget / 2, 0), abs=1e-7)


def test_landmarks_can_be_chosen_and_need_no_semidefinite_kernel():
    X, y = overlapping()
    sol = ks.solve(ks.Landmarks(kernel=ks.Sigmoid(0.5, -1), landmarks=X[:4] + 1), X, y)
    features = np.tanh(0.5 * X @ (X[:4] + 1).T - 1)
    svc = SVC(kernel="linear", tol=1e-8).fit(features, y)
    assert sol.decision_function(X) == pytest.approx(svc.decision_function(features), abs=1e-4)


def test_a_declaration_names_its_parts():
    declared = ks.Penalized().declare([[0], [1], [3], [4]], [[0], [0], [1], [1]])
    assert declared.problem.solve(**TIGHT) == pytest.approx(0.5)
    assert declared.variables.keys() == {"beta", "beta0", "xi"}
    assert declared.multiplier("margin") == pytest.approx([0, 0.5, 0.5, 0], abs=1e-6)


def test_a_form_is_found_by_its_name():
    assert get_formulation("dual-qp") is ks.DualQP
    with pytest.raises(ValueError, match=r"'primal'.*Penalized"):
        get_formulation("primal")
