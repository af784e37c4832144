"""BoxQP's bounds and its native solver, against six SVM variants written as CVXPY primals."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from samples import overlapping, separable
from scipy.spatial.distance import cdist

import karush as ks
from karush.core.deadline import Deadline
from karush.duality.box_qp import BoxQP
from karush.solvers.native.svm import solve_box_qp

N = 30
ACCURACY = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
NAMES = ["penalized", "no intercept", "squared hinge", "nu", "regression", "one class", "hard", "hulls"]


def build_space(X, y, kernel):
    form = ks.Penalized(kernel=kernel)
    return form.space(form.data(X, y))


def build_problem(name, kernel):
    """The BoxQP, the rows L with K = LLᵀ, and the optimal value of the textbook primal."""
    X, y = separable(N) if name in ("hard", "hulls") else overlapping(N)
    space = build_space(X, y, kernel)
    L = X - space.origin if kernel == ks.Linear() else np.linalg.cholesky(np.exp(-(cdist(X, X) ** 2) / 2))
    beta = cp.Variable(L.shape[1])
    rho = cp.Variable()
    f = L @ beta + cp.Variable()
    m = cp.multiply(y, f)
    zeros = np.zeros(N)
    ones = np.ones(N)
    targets = X[:, 0] ** 2
    groups = (y < 0).astype(int)
    soft = BoxQP.from_labels(space, y, 2 * ones)
    hard = BoxQP.from_labels(space, y, np.inf * ones)
    nu = replace(BoxQP.from_labels(space, y, ones / N), q=zeros, totals=(0.45, -0.45), groups=groups)
    regression = BoxQP(
        space,
        np.r_[targets - 0.1, targets + 0.1],
        np.r_[zeros, -ones],
        np.r_[ones, zeros],
        rows=np.r_[:N, :N],
    )
    qp, loss, *constraints = {
        "penalized": (soft, 2 * cp.sum(cp.pos(1 - m))),
        "no intercept": (replace(soft, totals=()), 2 * cp.sum(cp.pos(1 - cp.multiply(y, L @ beta)))),
        "squared hinge": (replace(hard, d=ones / 4), 2 * cp.sum_squares(cp.pos(1 - m))),
        "nu": (nu, cp.sum(cp.pos(rho - m)) / N - 0.9 * rho),
        "regression": (regression, cp.sum(cp.pos(cp.abs(targets - f) - 0.1))),
        "one class": (BoxQP(space, zeros, zeros, ones / 29, (1,)), cp.sum(cp.pos(rho - L @ beta)) / 29 - rho),
        "hard": (hard, 0, m >= 1),
        "hulls": (replace(hard, q=zeros, totals=(1, -1), groups=groups), -2 * rho, m >= rho),
    }[name]
    primal = cp.Problem(cp.Minimize(cp.sum_squares(beta) / 2 + loss), constraints)
    return qp, L, primal.solve(cp.CLARABEL, **ACCURACY)


def solve_dual(qp, L):
    """β, the intercepts and c, from Clarabel."""
    c = cp.Variable(len(qp.q))
    rows = np.arange(N) if qp.rows is None else qp.rows
    groups = np.zeros(len(rows)) if qp.groups is None else qp.groups
    equalities = [cp.sum(c[groups == index]) == total for index, total in enumerate(qp.totals)]
    box = [c >= np.maximum(qp.lower, -1e3), c <= np.minimum(qp.upper, 1e3)]
    square = cp.sum_squares(L[rows].T @ c) + (0 if qp.d is None else qp.d @ c**2)
    cp.Problem(cp.Maximize(qp.q @ c - square / 2), equalities + box).solve(cp.CLARABEL, **ACCURACY)
    beta = qp.space.rmatvec(np.bincount(rows, c.value))
    return beta, np.array([equality.dual_value for equality in equalities]), c.value


@pytest.mark.parametrize("kernel", [ks.Linear(), ks.RBF(gamma=0.5)], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_bounds_are_tight_at_optimum_and_valid_elsewhere(name, kernel):
    qp, L, expected = build_problem(name, kernel)
    assert (expected < 0) == (name in ("nu", "one class", "hulls"))
    point = solve_dual(qp, L)
    assert qp.compute_bounds(*point) == pytest.approx((expected, expected), rel=1e-7, abs=1e-9)
    rng = np.random.default_rng(0)
    for _ in range(100):
        scales = rng.choice([0, 1e-6, 1e-2, 1, 1e10, 1e200, np.nan], 3)
        perturbed = (
            value + scale * rng.normal(size=len(value)) for value, scale in zip(point, scales, strict=True)
        )
        lower, upper = qp.compute_bounds(*perturbed)
        assert lower - 1e-9 <= expected <= upper + 1e-9


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kind", "n"), [("dense", 8), ("dense", 150), ("rbf", 150), ("sparse", 150)])
def test_native_solves_general_box_with_one_equality(kind, n, seed):
    rng = np.random.default_rng(seed)
    X = sp.random_array((n, 1000), density=0.02, rng=rng) if kind == "sparse" else rng.normal(size=(n, 3))
    space = build_space(X, np.arange(n) % 2, ks.RBF(gamma=1) if kind == "rbf" else ks.Linear())
    K = np.exp(-(cdist(X, X) ** 2)) if kind == "rbf" else sp.csr_array(space.Phi @ space.Phi.T).toarray()
    lower = rng.normal(size=n)
    upper = lower + rng.choice([0, 0.5, 3], n)
    qp = BoxQP(space, seed * rng.normal(size=n), lower, upper, ((0.7 * lower + 0.3 * upper).sum(),))
    c = cp.Variable(n)
    objective = cp.Maximize(qp.q @ c - cp.quad_form(c, cp.psd_wrap(K)) / 2)
    expected = cp.Problem(objective, [c >= lower, c <= upper, cp.sum(c) == qp.totals[0]]).solve(cp.CLARABEL)
    _, actual = solve_box_qp(qp, np.zeros(n), Deadline())
    assert np.all((lower <= actual) & (actual <= upper))
    assert actual.sum() == pytest.approx(qp.totals[0], abs=1e-10)
    assert qp.q @ actual - actual @ K @ actual / 2 == pytest.approx(expected, rel=1e-6, abs=1e-7)
