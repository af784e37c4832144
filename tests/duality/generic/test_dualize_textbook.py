"""The derived duals against those that textbooks print, as functions and not only at the optimum."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from kkt_problems import maximize, minimize, solve_accurately
from scipy.special import entr

import karush as ks

rng = np.random.default_rng(3)
N = 14
P = 3
C = 0.7
X = rng.normal(size=(N, P))
y = np.sign(X[:, 0] + rng.normal(size=N))
t = rng.normal(size=N)
A = rng.uniform(0.5, 1.5, (P, N))
b = A @ rng.uniform(0.5, 1.5, N)
gains = rng.uniform(0.1, 1, N)

PENALTIES = {
    "sum_squares / 2": lambda w: cp.sum_squares(w) / 2,
    "0.5 * sum_squares": lambda w: 0.5 * cp.sum_squares(w),
    "norm ** 2": lambda w: cp.norm(w) ** 2 / 2,
    "square of norm": lambda w: 0.5 * cp.square(cp.norm(w, 2)),
    "sum of square": lambda w: cp.sum(cp.square(w)) / 2,
    "quad_form": lambda w: cp.quad_form(w, np.eye(P)) / 2,
    "sparse quad_form": lambda w: cp.quad_form(w, sp.eye_array(P) / 2),
    "loop": lambda w: sum(w[j] ** 2 for j in range(P)) / 2,
}
MARGINS = {
    "multiply": lambda w, w0: cp.multiply(y, X @ w + w0),
    "multiply reversed": lambda w, w0: cp.multiply(w @ X.T + w0, y),
    "transposed constant": lambda w, w0: cp.multiply(y, cp.Constant(X.T).T @ w - w0),
    "diagonal matrix": lambda w, w0: np.diag(y) @ (X @ w + w0),
    "sparse": lambda w, w0: cp.multiply(y, sp.csr_array(X) @ w + w0),
}


def build_constrained(penalty, margins):
    xi = cp.Variable(N)
    return minimize(penalty + C * cp.sum(xi), margins >= 1 - xi, xi >= 0)


def build_nonneg(penalty, margins):
    xi = cp.Variable(N, nonneg=True)
    return minimize(penalty + np.full(N, C) @ xi, margins + xi - 1 >= 0)


def build_indexed(penalty, margins):
    xi = cp.Variable(N)
    constraints = [c for i in range(N) for c in (margins[i] >= 1 - xi[i], xi[i] >= 0)]
    return minimize(penalty + C * sum(xi[i] for i in range(N)), *constraints)


LOSSES = {
    "constrained": build_constrained,
    "nonneg": build_nonneg,
    "indexed": build_indexed,
    "pos": lambda penalty, margins: minimize(penalty + C * cp.sum(cp.pos(1 - margins))),
    "maximum": lambda penalty, margins: minimize(penalty + cp.sum(C * cp.maximum(0, 1 - margins))),
}


def assign_point(dual, *values):
    """Give the dual's variables, in the order of their sizes, these values. It must have no others."""
    variables = sorted(dual.problem.variables(), key=lambda variable: variable.size)
    assert [variable.size for variable in variables] == [np.size(value) for value in values]
    for variable, value in zip(variables, values, strict=True):
        variable.value = np.reshape(value, variable.shape)


def count_rows(dual):
    """The numbers of scalar inequalities and equalities."""
    metrics = dual.problem.size_metrics
    return metrics.num_scalar_leq_constr, metrics.num_scalar_eq_constr


def measure_violation(dual):
    return sum(np.abs(constraint.residual).sum() for constraint in dual.problem.constraints)


def assert_is_dual_qp(problem):
    dual = ks.dualize(problem)
    alpha = np.random.default_rng(0).uniform(-0.5, 1.5, N)
    assign_point(dual, alpha)
    assert dual.problem.objective.value == pytest.approx(alpha.sum() - np.sum((X.T @ (y * alpha)) ** 2) / 2)
    assert count_rows(dual) == (2 * N, 1)
    assert measure_violation(dual) == pytest.approx(np.abs(alpha - alpha.clip(0, C)).sum() + abs(y @ alpha))
    assert dual.problem.is_qp()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("penalty", "margin"),
    [(name, "multiply") for name in PENALTIES] + [("norm ** 2", name) for name in MARGINS],
)
def test_soft_margin_gives_dual_qp(loss, penalty, margin):
    w = cp.Variable(P)
    assert_is_dual_qp(LOSSES[loss](PENALTIES[penalty](w), MARGINS[margin](w, cp.Variable())))


@pytest.mark.parametrize("shape", [(P,), (P, 1)])
@pytest.mark.parametrize("is_hinge", [False, True])
def test_loop_over_data_points_gives_dual_qp(shape, is_hinge):
    w = cp.Variable(shape)
    w0 = cp.Variable()
    xi = cp.Variable(N, nonneg=True)
    margins = [y[i] * (w.T @ X[i] + w0) for i in range(N)]
    if is_hinge:
        assert_is_dual_qp(minimize(cp.sum_squares(w) / 2 + C * sum(cp.pos(1 - margin) for margin in margins)))
    else:
        constraints = [margins[i] >= 1 - xi[i] for i in range(N)]
        assert_is_dual_qp(minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi), *constraints))


def test_column_vectors_give_dual_qp():
    w = cp.Variable((P, 1))
    margins = cp.multiply(y[:, None], X @ w + cp.Variable((1, 1)))
    assert_is_dual_qp(minimize(cp.norm(w, "fro") ** 2 / 2 + C * cp.sum(cp.pos(1 - margins))))


def test_short_loop_keeps_a_named_multiplier_for_each_constraint():
    w = cp.Variable(name="w")
    xi = cp.Variable(2, name="xi")
    margins = [(x * w >= 1 - xi[i]).set_label(name) for i, (name, x) in enumerate([("a", 1), ("b", 2)])]
    dual = ks.dualize(minimize(w**2 / 2 + 3 * cp.sum(xi), *margins, xi[0] >= 0, xi[1] >= 0))
    assert repr(dual).splitlines() == [
        "maximize    a + b - 0.5 * square(a + 2 * b)",
        "subject to  a >= 0  (dual feasibility: a)",
        "            b >= 0  (dual feasibility: b)",
        "            a <= 3  (dual feasibility: constraint 2)",
        "            b <= 3  (dual feasibility: constraint 3)",
        "variables   a, b",
    ]


def test_soft_margin_keeps_the_constants_and_records_the_elimination():
    w = cp.Variable(P, name="w")
    w0 = cp.Variable(name="w0")
    xi = cp.Variable(N, name="xi", nonneg=True)
    margins = cp.multiply(cp.Constant(y, name="y"), cp.Constant(X, name="X") @ w + w0)
    weight = cp.Parameter(name="C", nonneg=True, value=C)
    constraint = (margins >= 1 - xi).set_label("alpha")
    dual = ks.dualize(minimize(cp.sum_squares(w) / 2 + weight * cp.sum(xi), constraint))
    assert repr(dual).splitlines() == [
        "maximize    sum(alpha) - 0.5 * sum_squares(X.T @ multiply(y, alpha))",
        "subject to  alpha >= 0      (dual feasibility: alpha)",
        "            alpha <= C      (dual feasibility: lower bound of xi)",
        "            y @ alpha == 0  (stationarity in w0)",
        "variables   alpha (14)",
    ]
    assert [dual.stationarity[variable].is_eliminated for variable in (w, w0, xi)] == [True, False, True]
    v, mu = dual.auxiliary
    assert (v.kind, v.is_eliminated, mu.kind, mu.source is xi) == ("conjugate", True, "attribute", True)

    alpha = rng.random(N)
    dual.multipliers[0].value = alpha
    v.variable.value = np.ones(P)
    mu.variable.value = np.ones(N)
    assert v.expression.value == pytest.approx(X.T @ (y * alpha))
    assert dual.stationarity[w].expression.value == pytest.approx(1 - X.T @ (y * alpha))
    assert dual.stationarity[xi].expression.value == pytest.approx(C - alpha - 1)
    assert dual.original_objective.value == pytest.approx(alpha.sum() - P / 2)


def regress(penalty):
    w = cp.Variable(P)
    return minimize(cp.sum_squares(X @ w - t) / 2 + penalty(w))


def classify(loss):
    w = cp.Variable(P)
    return minimize(cp.sum(loss(cp.multiply(y, X @ w))) + C * cp.sum_squares(w))


def constrain(objective, **attributes):
    x = cp.Variable(N, **attributes)
    return minimize(objective(x), A @ x == b)


def denoise():
    x = cp.Variable(N)
    return minimize(cp.sum_squares(x - t) / 2 + C * cp.tv(x))


def center_inequalities():
    x = cp.Variable(P)
    return minimize(-cp.sum(cp.log(gains - X @ x)))


def fill_water():
    x = cp.Variable(N)
    return maximize(cp.sum(cp.log(gains + x)), x >= 0, cp.sum(x) == 1)


v = rng.uniform(0.1, 0.9, N)
nu = rng.uniform(0.1, 0.9, P)
Dv = np.diff(np.eye(N), axis=0).T @ v[1:]
# The problem, a point of its dual, the dual function there, and the numbers of inequalities and equalities.
TEXTBOOK_DUALS = {
    "ridge": (
        regress(lambda w: C * cp.sum_squares(w)),
        [v],
        -v @ v / 2 - t @ v - np.sum((X.T @ v) ** 2) / (4 * C),
        (0, 0),
    ),
    "lasso": (regress(lambda w: C * cp.norm1(w)), [v], -v @ v / 2 - t @ v, (2 * P, 0)),
    "logistic": (
        classify(lambda margins: cp.logistic(-margins)),
        [v],
        np.sum(entr(v) + entr(1 - v)) - np.sum((X.T @ (y * v)) ** 2) / (4 * C),
        (0, 0),
    ),
    "squared hinge": (
        classify(lambda margins: cp.square(cp.pos(1 - margins))),
        [v],
        v.sum() - v @ v / 4 - np.sum((X.T @ (y * v)) ** 2) / (4 * C),
        (N, 0),
    ),
    "least norm": (constrain(cp.sum_squares), [nu], -np.sum((A.T @ nu) ** 2) / 4 - b @ nu, (0, 0)),
    "basis pursuit": (constrain(cp.norm1), [nu], -b @ nu, (2 * N, 0)),
    "total variation": (denoise(), [v[1:]], t @ Dv - Dv @ Dv / 2, (2 * N - 2, 0)),
    "analytic centre": (center_inequalities(), [v], N + np.log(v).sum() - gains @ v, (0, P)),
    "analytic centre of equalities": (
        constrain(lambda x: -cp.sum(cp.log(x)), pos=True),
        [nu],
        N + np.log(A.T @ nu).sum() - b @ nu,
        (0, 0),
    ),
    "maximum entropy": (
        constrain(lambda x: -cp.sum(cp.entr(x))),
        [nu],
        -b @ nu - np.exp(-A.T @ nu - 1).sum(),
        (0, 0),
    ),
    "water-filling": (fill_water(), [2.0, v], 2 + gains @ (2 - v) - np.log(2 - v).sum() - N, (N, 0)),
    "standard-form LP": (constrain(lambda x: gains @ x, nonneg=True), [nu], -b @ nu, (N, 0)),
}


@pytest.mark.parametrize("name", TEXTBOOK_DUALS)
def test_dual_is_the_textbook_dual(name):
    problem, point, expected, row_counts = TEXTBOOK_DUALS[name]
    dual = ks.dualize(problem)
    assign_point(dual, *point)
    assert dual.problem.objective.value == pytest.approx(expected)
    assert count_rows(dual) == row_counts
    solve_accurately(dual.problem)
    assert ks.kkt(problem, values=dual.recover_primal()).optimal


def test_sparse_data_stays_sparse():
    n = 200_000  # a dense n×n matrix would need 320 GB
    matrix = sp.diags_array([1.0, 2.0], offsets=[0, 1], shape=(n, n))
    x = cp.Variable(n, nonneg=True)
    objective = cp.norm1(cp.diff(x)) + cp.quad_form(
        x, matrix.T @ matrix + 2 * sp.eye_array(n), assume_PSD=True
    )
    dual = ks.dualize(minimize(objective, matrix @ x <= 1, x @ matrix >= -1))
    matrices = [constant.value for constant in dual.problem.constants() if constant.ndim == 2]
    assert len(matrices) >= 3
    assert all(sp.issparse(value) and value.nnz <= 3 * n for value in matrices)


def solve_declaration(formulation, *data):
    declaration = formulation.declare(*data)
    solve_accurately(declaration.problem)
    return declaration


def derive_dual(formulation, *data):
    dual = ks.dualize(formulation.declare(*data).problem)
    solve_accurately(dual.problem)
    return dual


@pytest.mark.parametrize("weights", [None, gains])
@pytest.mark.parametrize("primal", [ks.Penalized, ks.HingeLoss])
def test_dual_qp_agrees_with_the_derived_dual(primal, weights):
    written = solve_declaration(ks.DualQP(lam=C), X, y, weights)
    formulation = ks.Penalized(lam=C) if primal is ks.Penalized else ks.HingeLoss(ridge=ks.ridge_from_lam(C))
    factor = 1 if primal is ks.Penalized else C
    derived = derive_dual(formulation, X, y, weights)
    (alpha,) = derived.problem.variables()
    assert factor * derived.problem.value == pytest.approx(written.problem.value, rel=1e-8)
    assert factor * alpha.value == pytest.approx(written.value("alpha"), abs=1e-5)


@pytest.mark.parametrize("labels", [y, np.arange(N) % 3])
def test_logistic_dual_agrees_with_the_derived_dual(labels):
    written = solve_declaration(ks.LogisticDual(ridge=C, kernel=ks.Linear()), X, labels, gains)
    derived = derive_dual(ks.KernelLogistic(ridge=C, kernel=ks.Linear()), X, labels, gains)
    assert derived.problem.value == pytest.approx(written.problem.value, rel=1e-7)


def test_nearest_points_agree_with_the_derived_dual():
    separable = X + 2 * y[:, None]
    written = solve_declaration(ks.NearestPoints(), separable, y)
    derived = derive_dual(ks.MaxMargin(squared=True), separable, y)
    (alpha,) = derived.problem.variables()
    assert derived.problem.value == pytest.approx(2 / written.problem.value**2, rel=1e-7)
    assert 2 * alpha.value / alpha.value.sum() == pytest.approx(written.value("u"), abs=1e-4)
