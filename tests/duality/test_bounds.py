"""The optimal value lies in [lower, upper] for every formulation and any point."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from bound_problems import VARIANTS, generate_certificates, generate_exact_problem, generate_problem
from samples import overlapping

import karush as ks
from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate
from karush.duality.certificate import Certificate
from karush.duality.kernel_check import CONDITION_NAME
from karush.solvers import native
from karush.solvers.certification import certify


def build_family(form, X, y, weights=None):
    data = form.data(X, y, weights)
    return form.family(form.space(data), data)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
@pytest.mark.parametrize("variant", VARIANTS)
def test_bounds_of_arbitrary_points_enclose_independent_optimum(variant, seed):
    problem = next(filter(None, (generate_problem(variant, 100 * seed + i) for i in range(10))))
    certificates = list(generate_certificates(problem, seed))
    assert certificates[0].optimal
    assert [c for c in certificates if not problem.is_enclosed(c)] == []


@pytest.mark.slow
@pytest.mark.parametrize("is_budget", [False, True])
def test_bounds_enclose_exact_optimum_of_ill_conditioned_problems(is_budget):
    problems = filter(None, (generate_exact_problem(seed, is_budget) for seed in range(15)))
    results = [problem.is_enclosed(c) for problem in problems for c in generate_certificates(problem, 0)]
    assert len(results) > 300
    assert all(results)


@pytest.mark.slow
def test_budget_bounds_contain_optimum_of_overspending_point():
    X, y = ks.load("breast_cancer", standardize=True)
    other = ks.solve(ks.SlackBudget(budget=30), X, y)
    family = build_family(ks.SlackBudget(budget=12), X, y)
    point = Candidate(alpha=other.alpha)
    assert family.compute_certificate(point, 1e-6).certificate.upper == math.inf
    certificate = certify(family, point, 1e-6).certificate
    assert certificate.lower <= 13.436 <= certificate.upper + 1e-3 < 13.44  # Clarabel's value


@pytest.mark.filterwarnings("ignore::karush.NotOptimalWarning")
def test_budget_bounds_of_two_solvers_overlap():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = X.sum(axis=1) + rng.normal(size=300) > 0
    X[:, 1] *= 1e-8
    problem = ks.SlackBudget(budget=ks.budget_from_lam(X, y, lam=1e4))
    first, second = (ks.solve(problem, X, y, solver=name).certificate for name in ("auto", "Clarabel"))
    assert max(first.lower, second.lower) <= min(first.upper, second.upper)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("lam", [0.1, 1, 10])
def test_budget_is_certified_at_tight_tolerance(lam, kernel):
    X, y = overlapping(60)
    budget = ks.budget_from_lam(X, y, lam=lam, kernel=kernel)
    assert ks.solve(ks.SlackBudget(budget=budget, kernel=kernel), X, y, tol=1e-10).certificate.optimal


def test_budget_just_below_constant_slack_has_positive_upper_bound():
    """On the rows ±1e-8, the optimal value is (1 − budget/2)·1e8."""
    budget = math.nextafter(2, 0)
    family = build_family(ks.SlackBudget(budget=budget), [[-1e-8], [1e-8]], [-1, 1])
    certificate = certify(family, Candidate(np.zeros(1), alpha=np.zeros(2)), 1e-6).certificate
    assert certificate.lower <= (1 - Fraction(budget) / 2) * 10**8 <= certificate.upper


def test_forged_budget_evidence_gives_no_upper_bound():
    X, y = overlapping()
    family = build_family(ks.SlackBudget(budget=25), X, y)
    zero = Candidate(np.zeros(3), 0.0, np.zeros(30), lam=1.0)  # its slack is 30
    forged = replace(zero, feasible_point=zero, least_slack_weights=np.full(30, 25 / 30))
    assert family.compute_certificate(forged, 1e-6).certificate.upper == math.inf


@pytest.mark.slow
@pytest.mark.parametrize("separation", [1e-9, 1e-13, 1e-14, 1e-15])
@pytest.mark.parametrize("separated_count", [200, 5])
@pytest.mark.parametrize("form", [ks.Logistic(ridge=0), ks.LogisticDual(ridge=0)], ids=str)
def test_nearly_dependent_columns_that_separate_are_never_optimal(form, separated_count, separation):
    rng = np.random.default_rng(0)
    column = rng.normal(size=200)
    y = np.where(column + rng.normal(size=200) > 0, 1, -1)
    offsets = separation * y * rng.uniform(0.5, 1, 200) * (np.arange(200) < separated_count)
    X = np.c_[column, column + offsets]
    with pytest.raises((ks.NoSolutionError, ks.NotCertifiedError)):
        ks.solve(form, X, y)
    first_column_fit = ks.solve(form, X[:, :1], y)
    family = build_family(form, X, y)
    certificate = certify(family, Candidate(np.r_[first_column_fit.beta, 0]), 1e-6).certificate
    assert not certificate.optimal
    assert certificate.lower == 0


@pytest.mark.parametrize("standardize", [False, True])
def test_exactly_dependent_columns_are_solved_without_penalty(standardize):
    """With one categorical variable, the fitted probabilities are the frequencies in each level."""
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 4, 200)
    y = rng.random(200) < 0.2 + 0.2 * levels
    X = np.c_[np.eye(4)[levels], 3.0 * levels]
    if standardize:
        X[:, :4] = (X[:, :4] - X[:, :4].mean(axis=0)) / X[:, :4].std(axis=0)
    solution = ks.solve(ks.Logistic(ridge=0), np.c_[X, np.zeros(200), X[:, 0]], y, tol=1e-10)
    expected = (np.bincount(levels, y) / np.bincount(levels))[levels]
    assert solution.predict_proba(solution.data.X)[:, 1] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("form", [ks.HingeLoss, ks.Logistic])
def test_l1_penalty_is_certified_in_mixed_units(form):
    X, y = overlapping(200)
    assert ks.solve(form(ridge=1e-3, penalty="l1"), X * [1e7, 1, 1e-2], y).certificate.optimal


def test_l1_lower_bound_allows_for_rounding_in_dual_constraint():
    """The second column exceeds the first by y·2⁻⁵², so β = 2⁵²·(−1, 1) has no loss."""
    column = np.array([0, 0, 1, 1, 0.5, 0.5])
    y = np.array([1, -1] * 3)
    family = build_family(ks.HingeLoss(ridge=1e-20, penalty="l1"), np.c_[column, column + y * 2.0**-52], y)
    assert certify(family, Candidate(np.zeros(2), alpha=np.ones(6)), 1e-6).certificate.lower <= 1e-20 * 2**53


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_accurate_multipliers_of_zero_beta_are_optimal(kernel):
    x = np.array([[-5, 1, -9, 2, 0, 4, -0.1]]).T
    y = [-1, 1, 1, 1, 1, 1, -1]
    alpha = [99.99999906771362, 35.03082587369582, 75.37828751540019, 28.792440090498545]
    alpha += [41.85122110264788, 18.947221641967797, 99.99999715649659]  # CVXOPT's
    family = build_family(ks.Penalized(lam=100, kernel=kernel), x if kernel == "linear" else x @ x.T, y)
    certificate = certify(family, Candidate(alpha=np.array(alpha)), 1e-6).certificate
    assert certificate.optimal
    assert certificate.lower <= 400 <= certificate.upper


@pytest.mark.parametrize("form", [ks.Penalized(), ks.SlackBudget(budget=15), ks.KernelLogistic()], ids=str)
def test_corrupted_kernel_cache_gives_trivial_bounds(form):
    family = build_family(replace(form, kernel=ks.RBF(gamma=0.5)), *overlapping())
    family.space.gram.K = 1.05 * family.space.gram.K
    certificate = certify(family, native.solve(family, None, Deadline())[0], 1e-6).certificate
    assert [condition.name for condition in certificate.failures] == [CONDITION_NAME]
    assert (certificate.lower, certificate.upper) == (0, math.inf)


@pytest.mark.parametrize("convert", [lambda value: value, lambda value: 1 / value])
def test_crossed_bounds_are_never_optimal(convert):
    certificate = Certificate((), 1 + 1e-9, 1.0, 1e-6).convert_bounds(convert)
    assert certificate.relative_gap == math.inf
    assert "exceeds" in certificate.reason
