"""Inputs on which a verdict, a bound or a stated range could be false."""

import math
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hard_problems import CERTIFIED
from variant_problems import FALSE_BOUNDS, L1_NAMES, check_crammer_singer, check_variant

import karush as ks
from karush.duality.box_qp import BoxQP
from karush.duality.candidate import Candidate
from karush.duality.certificate import Certificate, Condition
from karush.duality.conditions import SHIFT_CONDITION
from karush.duality.stationarity import check_stationarity

# The two rows at 1 have opposite labels, so their α are at the cap and cancel in β.
CONTRADICTORY_X = [[1.0], [1.0], [0.0], [2.0]]
CONTRADICTORY_Y = [1, -1, -1, 1]
HEAVY_WEIGHTS = [1e9, 1e9, 1, 1]


def build_family(form, X, y, weights=None):
    data = form.data(X, y, weights)
    return form.family(form.space(data), data)


def build_rounded_gram():
    """The linear kernel on overlapping classes, to six decimals."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    return (X @ X.T).round(6), np.where(X[:, 0] + rng.normal(size=60) > 0, 1, -1)


@pytest.mark.parametrize("form", [ks.Penalized(lam=10), ks.HingeLoss(ridge=0.5, penalty="l1")])
def test_an_imbalance_is_not_hidden_by_multipliers_that_cancel(form):
    """The optimum is f = x − 1. The point f = 1.5·(x − 1) + 0.5 meets every condition but yᵀα = 0."""
    family = build_family(form, CONTRADICTORY_X, CONTRADICTORY_Y, HEAVY_WEIGHTS)
    cap, multiplier = (1e10, 1.5) if isinstance(form, ks.Penalized) else (1e9, 0.5)
    point = Candidate(np.array([1.5]), 0.5, np.array([cap, cap, multiplier, 0]))
    certificate = family.compute_certificate(point, 1e-6).certificate
    assert certificate.relative_gap < 1e-6
    assert [condition.name for condition in certificate.failures] == ["yᵀα = 0"]


def test_a_multiplier_below_its_cap_is_not_hidden_by_a_given_mu():
    """The second α is 1.5 below its cap, which balances a wrong β, and α + μ is off by only 1.5e-10."""
    family = build_family(ks.Penalized(lam=10), CONTRADICTORY_X, CONTRADICTORY_Y, HEAVY_WEIGHTS)
    alpha = np.array([1e10, 1e10 - 1.5, 1.5, 0])
    point = Candidate(np.array([1.5]), 0.5, alpha, mu=np.array([0, 0, 8.5, 10]))
    certificate = family.compute_certificate(point, 1e-6).certificate
    assert [condition.name for condition in certificate.failures] == ["μ·ξ = 0"]


def test_heavy_rows_do_not_hide_a_wrong_dual_variable_of_logistic_regression():
    """The given s of the light rows is 0.9, so β = Σsyx/(2·ridge) = 1.8, at which σ(−m) is 0.14."""
    family = build_family(ks.LogisticDual(ridge=0.5), CONTRADICTORY_X, CONTRADICTORY_Y, HEAVY_WEIGHTS)
    point = Candidate(b=0.0, s=np.array([0.5, 0.5, 0.9, 0.9]))
    certificate = family.compute_certificate(point, 1e-6).certificate
    assert [condition.name for condition in certificate.failures] == ["s = σ(−m)"]


def test_heavy_rows_do_not_hide_a_wrong_multiplier_of_the_l1_squared_hinge():
    """The optimum is β = 0.75. At β = 0.1 the light rows have α = 2·lam·ξ = 1.8, not 0.5."""
    form = ks.SquaredHinge(lam=1, penalty="l1")
    family = build_family(form, CONTRADICTORY_X, CONTRADICTORY_Y, HEAVY_WEIGHTS)
    point = Candidate(np.array([0.1]), 0.0, np.array([2e9, 2e9, 0.5, 0.5]))
    certificate = family.compute_certificate(point, 1e-6).certificate
    assert [condition.name for condition in certificate.failures] == ["α = 2·lam·w·ξ"]


def test_one_huge_target_excuses_no_error_at_the_other_rows():
    X = np.array([[0.0], [-1], [1], [0], [0]])
    y = np.array([1e16, -1, 1, 0, 0])
    form = ks.EpsilonRegression(lam=10, epsilon=0.1, fit_intercept=False)
    alpha = np.zeros(10)
    alpha[[0, 2]] = 10, 0.2  # the optimum is β = 0.9
    certificate = build_family(form, X, y).compute_certificate(Candidate(alpha=alpha), 1e-6).certificate
    assert [condition.name for condition in certificate.failures] == ["μ·ξ = 0"]
    assert ks.solve(form, X, y).beta == pytest.approx([0.9])


@pytest.mark.parametrize(
    "form",
    [
        ks.Penalized(lam=1e-5),
        ks.Logistic(ridge=1e3),
        ks.Logistic(ridge=1e3, penalty="l1"),
        ks.SquaredHinge(lam=1e-3, penalty="l1"),
    ],
    ids=str,
)
def test_many_equal_rows_give_the_bounds_of_their_weights(form):
    copy_count = 10_000
    y = np.array([1, 1, -1, -1])
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(4, 2)) + y[:, None]
        expected = ks.solve(form, X, y, weights=np.full(4, copy_count))
        family = build_family(form, X.repeat(copy_count, axis=0), y.repeat(copy_count))
        b = expected.beta0 + family.compute_offset(expected.beta)
        point = Candidate(expected.beta, b, (expected.alpha / copy_count).repeat(copy_count))
        certificate = family.compute_certificate(point, 1e-6).certificate
        assert certificate.optimal
        assert certificate.lower <= expected.certificate.upper
        assert certificate.upper >= expected.certificate.lower


@pytest.mark.slow
@pytest.mark.parametrize("form", [ks.Penalized(lam=1e-4), ks.KernelLogistic(ridge=1e3)], ids=str)
def test_many_equal_rows_are_certified_with_a_kernel(form):
    form = replace(form, kernel=ks.RBF(gamma=0.3))
    y = np.array([1, 1, -1, -1])
    X = np.random.default_rng(0).normal(size=(4, 2)) + np.outer(y > 0, [1, 0])
    expected = ks.solve(form, X, y, weights=np.full(4, 5000)).certificate
    certificate = ks.solve(form, X.repeat(5000, axis=0), y.repeat(5000)).certificate
    assert max(certificate.lower, expected.lower) <= min(certificate.upper, expected.upper)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 4, 7])
def test_crammer_singer_agrees_with_exact_arithmetic(seed):
    counts = check_crammer_singer(seed)[1]
    assert (counts[CERTIFIED], counts[FALSE_BOUNDS]) == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", L1_NAMES)
def test_the_l1_penalty_agrees_with_exact_arithmetic(name):
    counts = sum((check_variant(name, seed)[1] for seed in range(10)), Counter())
    assert (counts[CERTIFIED], counts[FALSE_BOUNDS]) == (10, 0)


@pytest.mark.parametrize("seed", [154, 229, 242, 803])
def test_the_squared_hinge_is_polished_at_a_huge_lam(seed):
    assert check_variant("SquaredHinge", seed)[1][CERTIFIED] == 1


def test_the_exact_route_keeps_ties_between_sums_of_weights():
    """The slack is level between β = 5e-5 and 6.7e-5, so the penalty decides. lam·3 is not a float."""
    X = 1e4 * np.array([[2], [2], [1], [-2], [2], [-1], [1]])
    y = [-1, -1, 1, -1, 1, -1, 1]
    solution = ks.solve(ks.HingeLoss(ridge=5e-10), X, y, weights=[3, 2, 3, 1, 2, 2, 3])
    assert solution.beta == pytest.approx([5e-5])


def test_the_bounds_allow_for_the_rounding_of_rbf_values():
    """Two close rows are far from the centre, so their kernel value is 34 ulps off."""
    assert check_variant("NuMargin", 764)[1][FALSE_BOUNDS] == 0


@pytest.mark.parametrize("lam", [1e8, math.inf])
def test_the_diagonal_shift_does_not_separate_overlapping_classes(lam):
    K, y = build_rounded_gram()
    with pytest.raises(ks.NotCertifiedError, match="too few digits") as error:
        ks.solve(ks.Penalized(lam=lam, kernel="precomputed"), K, y, time_limit=30)
    assert SHIFT_CONDITION in [condition.name for condition in error.value.solution.certificate.failures]


def test_a_rounded_gram_matrix_is_solved_at_a_moderate_lam():
    K, y = build_rounded_gram()
    solution = ks.solve(ks.Penalized(lam=100, kernel="precomputed"), K, y)
    assert solution.margins == pytest.approx(y * solution.decision_function(K), abs=1e-3)


def test_an_eigenvalue_beyond_any_rounding_of_four_decimals_is_refused():
    """Errors of 5e-5 in a matrix of 100 rows move an eigenvalue by at most 0.005, and this one is −0.01."""
    y = np.tile([1, -1], 50)
    with pytest.raises(ValueError, match="not positive semidefinite"):
        ks.solve(ks.Penalized(kernel="precomputed"), 9 - 1e-4 * np.outer(y, y), y)


@pytest.mark.parametrize("labels", [[0, 0, 1], [0, 0, 0, 1, 1], [0] * 7 + [1] * 3, [0] * 5 + [1] * 2])
def test_the_stated_upper_limit_of_nu_is_accepted(labels):
    X = np.arange(len(labels))[:, None]
    with pytest.raises(ks.NoSolutionError) as error:
        ks.solve(ks.NuMargin(nu=1), X, labels)
    limit = float(re.search(r"at most ([\d.]*\d)", str(error.value))[1])
    assert limit == pytest.approx(2 * np.mean(labels), abs=1e-10)
    assert ks.solve(ks.NuMargin(nu=limit), X, labels).certificate.optimal


def test_the_stated_least_budget_is_accepted():
    arrays = ([[0], [1], [2]], [1, -1, 1])
    weights = [1, 2 / 3, 1]  # the least slack is 4/3
    with pytest.raises(ks.NoSolutionError, match=r"at least 1\.333333334,"):
        ks.solve(ks.SlackBudget(budget=1), *arrays, weights=weights)
    assert ks.solve(ks.SlackBudget(budget=1.333333334), *arrays, weights=weights).certificate.optimal


def test_a_stationary_point_may_not_exceed_a_cap_however_many_rows_there_are():
    y = np.tile([1.0, -1.0], 1000)
    space = build_family(ks.Penalized(kernel=ks.RBF(gamma=1)), np.zeros((len(y), 1)), y).space
    qp = BoxQP.from_labels(space, y, np.ones(len(y)))
    rows = np.arange(len(y))
    assert check_stationarity(qp, y, np.zeros(1), 1e-6, rows).stationary
    assert not check_stationarity(qp, y * np.where(rows < 2, 2, 1), np.zeros(1), 1e-6, rows).stationary


def test_worst_rows_are_printed_only_for_conditions_that_fail():
    holding = Condition("stationarity", "holds", 1e-9, (3,))
    certificate = Certificate((holding, replace(holding, name="fails", residual=1.0)), 1.0, 1.0, 1e-6)
    assert certificate.get_printed_columns()["worst rows"] == ["", "3"]
    assert certificate.get_columns()["worst_rows"] == [(3,), (3,)]
