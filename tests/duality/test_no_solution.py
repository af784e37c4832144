"""Problems without a solution: each infeasibility certificate is checked here by plain arithmetic."""

import math
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from samples import overlapping, separable, uneven_weights
from scipy.optimize import linprog

import karush as ks

HARD = [
    ks.GeometricMargin(),
    ks.MaxMargin(),
    ks.NearestPoints(),
    ks.Penalized(lam=math.inf),
    ks.DualQP(lam=math.inf),
]
SOLVERS = ["auto", "native", "Clarabel"]
UNITS = [(1, 0), (1e-5, 0), (1e5, 0), (1, 1e6)]


def get_infeasibility_certificate(problem, X, y, match, **options):
    with pytest.raises(ks.NoSolutionError, match=match) as caught:
        ks.solve(problem, X, y, **options)
    return pickle.loads(pickle.dumps(caught.value)).witness


def compute_least_slack(X, y, w):
    rows = -np.column_stack([y[:, None] * X, y, np.eye(len(y))])
    bounds = [(None, None)] * (X.shape[1] + 1) + [(0, None)] * len(y)
    return linprog(np.r_[np.zeros(X.shape[1] + 1), w], rows, -np.ones(len(y)), bounds=bounds).fun


@pytest.mark.parametrize(("unit", "offset"), UNITS)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", HARD, ids=str)
def test_inseparable_classes_share_a_point_of_their_hulls(form, solver, unit, offset):
    X, y = overlapping()
    w = uneven_weights(30)
    u = get_infeasibility_certificate(form, X * unit + offset, y, "not separable", solver=solver, weights=w)
    assert u.min() >= 0
    assert not u[w == 0].any()
    assert [u[y > 0].sum(), u[y < 0].sum()] == pytest.approx([1, 1], rel=1e-12)
    assert (u * y) @ X == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "poly", lambda A, B: (1 + A @ B.T) ** 4])
def test_no_kernel_separates_equal_rows_of_different_classes(kernel):
    u = get_infeasibility_certificate(
        ks.MaxMargin(kernel=kernel), [[0], [1], [2], [1]], [0, 0, 1, 1], "not separable"
    )
    assert u == pytest.approx([0, 1, 0, 1], abs=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", lambda A, B: A @ B.T])
@pytest.mark.parametrize("gap", [1e-4, 1e-8, 1e-11])
def test_a_narrow_gap_is_not_called_inseparable(gap, kernel):
    X = [[-1], [0], [gap], [1]]
    y = [0, 0, 1, 1]
    try:
        assert ks.solve(ks.MaxMargin(kernel=kernel), X, y).predict(X).tolist() == y
    except ks.NotCertifiedError:
        assert kernel not in ("linear", "poly")


@pytest.mark.parametrize(("unit", "offset"), UNITS)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("share", [0, 0.5, 0.9999])
def test_too_small_a_budget_is_refuted_by_a_dual_point(share, solver, unit, offset):
    X, y = overlapping()
    w = uneven_weights(30)
    least = compute_least_slack(X, y, w)
    a = get_infeasibility_certificate(
        ks.SlackBudget(budget=share * least), X * unit + offset, y, "too small", solver=solver, weights=w
    )
    assert np.all((a >= 0) & (a <= w))
    assert [a @ y, *(a * y) @ X] == pytest.approx([0] * 4, abs=1e-8)
    assert a.sum() == pytest.approx(least)


@pytest.mark.parametrize(("unit", "offset"), UNITS)
@pytest.mark.parametrize("share", [1, 1 + 1e-9, 1.0001])
def test_the_least_budget_is_enough(share, unit, offset):
    X, y = overlapping()
    w = uneven_weights(30)
    X = np.round(X * 64) / 64
    budget = share * compute_least_slack(X, y, w)
    sol = ks.solve(ks.SlackBudget(budget=budget), X * unit + offset, y, weights=w)
    assert w @ np.maximum(1 - y * sol.decision_function(X * unit + offset), 0) == pytest.approx(
        budget, rel=1e-10
    )


def generate_quasi_separable():
    """The classes overlap, but only positive rows have the last column set."""
    X, y = overlapping()
    return np.column_stack([X, (y > 0) & (np.arange(30) < 8)]), y


@pytest.mark.parametrize(("unit", "offset"), UNITS)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", [ks.Logistic, ks.LogisticDual])
@pytest.mark.parametrize("sample", [separable, generate_quasi_separable])
def test_unpenalised_logistic_regression_has_a_recession_direction(sample, form, solver, unit, offset):
    X, y = sample()
    X = X * unit + offset
    direction = get_infeasibility_certificate(form(ridge=0), X, y, "no minimiser", solver=solver)
    margins = y * (direction[0] + X @ direction[1:])
    assert margins.max() > 0.1
    assert margins.min() >= -1e-8


@pytest.mark.parametrize("overlap", [1e-2, 1e-6, 1e-10])
def test_a_slight_overlap_gives_a_minimiser(overlap):
    """By symmetry β₀ = 0, and the slope in β vanishes where σ(−β) = overlap·σ(overlap·β)."""
    (beta,) = ks.solve(ks.Logistic(ridge=0), [[-1], [overlap], [-overlap], [1]], [0, 0, 1, 1]).beta
    assert 1 / (1 + math.exp(beta)) == pytest.approx(overlap / (1 + math.exp(-overlap * beta)), rel=1e-5)


def test_a_row_of_weight_zero_is_ignored():
    X = sp.csr_array([[0.0], [1], [2]])
    y = [1, -1, 1]
    w = [0, 1, 1]
    assert ks.solve(ks.MaxMargin(), X, y, weights=w).objective == pytest.approx(2)
    assert get_infeasibility_certificate(ks.Logistic(ridge=0), X, y, "no minimiser", weights=w)[1] > 0
