"""The checks can fail: each KKT condition is named for a candidate that breaks it."""

import math
from dataclasses import replace

import numpy as np
import pytest
from samples import overlapping, separable

import karush as ks
from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate
from karush.solvers import native
from karush.solvers.certification import certify

# The optimum of Penalized(lam=1), worked by hand: f = x, and the last row is misclassified.
X = np.array([[-3.0], [-1], [1], [3], [0.5], [-0.5]])
Y = np.array([-1, -1, 1, 1, 1, 1])
W = np.array([1, 5, 5, 1, 0.25, 0.25])
ALPHA = np.array([0, 0.75, 0.25, 0, 0.25, 0.25])
XI = np.array([0, 0, 0, 0, 0.5, 1.5])
OPTIMUM = Candidate(np.ones(1), 0.0, ALPHA, XI, W - ALPHA)


def certify_candidate(problem, candidate, X=X, y=Y, w=W):
    """The certificate of a candidate whose b is β₀."""
    data = problem.data(X, y, w)
    family = problem.family(problem.space(data), data)
    if candidate.b is not None:
        candidate = replace(
            candidate, b=candidate.b + family.space.compute_offset(family.get_beta(candidate))
        )
    return certify(family, candidate, 1e-6).certificate


def get_failures(certificate):
    assert not certificate.optimal
    return {condition.name: condition for condition in certificate.failures}


def replace_entry(name, row, value):
    values = getattr(OPTIMUM, name).copy()
    values[row] = value
    return replace(OPTIMUM, **{name: values})


@pytest.mark.parametrize("candidate", [OPTIMUM, Candidate(alpha=ALPHA), Candidate(np.ones(1))])
@pytest.mark.parametrize("problem", [ks.Penalized(), ks.SlackBudget(budget=0.5)], ids=str)
def test_the_optimum_passes_from_either_side(problem, candidate):
    certificate = certify_candidate(problem, candidate)
    assert certificate.optimal
    assert (certificate.lower, certificate.upper) == pytest.approx((1, 1), rel=1e-13)
    (stationary,) = (c for c in certificate.conditions if c.name == "β = Σαyx")
    assert stationary.by_construction == (candidate.beta is None)


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
@pytest.mark.parametrize(
    ("candidate", "group", "name", "row"),
    [
        (replace_entry("beta", 0, 1.1), "stationarity", "β = Σαyx", None),
        (replace_entry("alpha", 1, 0.9), "stationarity", "yᵀα = 0", None),
        (replace_entry("mu", 3, 0.5), "stationarity", "α + μ = lam", 3),
        (replace_entry("xi", 5, 1.0), "primal feasibility", "m ≥ 1 − ξ", 5),
        (replace_entry("xi", 0, -0.1), "primal feasibility", "ξ ≥ 0", 0),
        (replace_entry("alpha", 3, -0.1), "dual feasibility", "α ≥ 0", 3),
        (replace_entry("mu", 4, -0.1), "dual feasibility", "μ ≥ 0", 4),
        (replace_entry("alpha", 0, 0.1), "complementary slackness", "α·(m − 1 + ξ) = 0", 0),
        (replace_entry("xi", 3, 0.1), "complementary slackness", "μ·ξ = 0", 3),
    ],
)
def test_each_condition_fails_by_name_in_any_units(candidate, group, name, row, unit):
    moved = replace(
        candidate, beta=candidate.beta / unit, alpha=candidate.alpha / unit**2, mu=candidate.mu / unit**2
    )
    certificate = certify_candidate(ks.Penalized(lam=1 / unit**2), moved, X * unit)
    failure = get_failures(certificate)[name]
    assert failure.group == group
    assert row is None or failure.rows[0] == row
    assert name in certificate.reason
    assert failure.residual == pytest.approx(certify_candidate(ks.Penalized(), candidate).residuals[name])


def test_the_worst_rows_count_the_rows_of_weight_zero():
    certificate = certify_candidate(
        ks.Penalized(), replace_entry("xi", 5, 1.0), np.vstack([[9], X]), np.r_[-1, Y], np.r_[0, W]
    )
    assert get_failures(certificate)["m ≥ 1 − ξ"].rows == (6,)


def test_the_conditions_of_the_hard_margin_and_the_budget():
    assert "m ≥ 1" in get_failures(certify_candidate(ks.MaxMargin(), Candidate(np.ones(1), 0.0, ALPHA)))
    assert "Σξ ≤ budget" in get_failures(certify_candidate(ks.SlackBudget(budget=0.4999), OPTIMUM))
    assert "γ·(budget − Σξ) = 0" in get_failures(certify_candidate(ks.SlackBudget(budget=0.6), OPTIMUM))
    assert "β = 0" in get_failures(certify_candidate(ks.SlackBudget(budget=100), OPTIMUM))


def test_a_slightly_overspent_budget_cannot_hide_a_wrong_beta():
    """Here ‖β‖ = 1 − budget/2, so an excess of a millionth of the budget halves it."""
    short = Candidate(np.array([5e-7]), 0.0, np.full(2, 2.5e-7))
    assert not certify_candidate(ks.SlackBudget(budget=2 - 2e-6), short, [[-1], [1]], [-1, 1], None).optimal


def test_a_closed_gap_is_not_enough():
    rows, y = overlapping()
    sol = ks.solve(ks.Penalized(lam=1e-9), rows, y)
    certificate = certify_candidate(sol.problem, Candidate(-sol.beta, sol.beta0, sol.alpha), rows, y, None)
    assert certificate.relative_gap < 1e-6
    assert "β = Σαyx" in get_failures(certificate)


def test_the_conditions_of_logistic_regression():
    rows, y = overlapping()
    sol = ks.solve(ks.Logistic(), rows, y)
    s = 1 / (1 + np.exp(sol.margins))

    def get_failures_at(beta=sol.beta, b=sol.beta0, s=s):
        return get_failures(certify_candidate(sol.problem, Candidate(beta, b, s=s), rows, y, None))

    assert certify_candidate(sol.problem, Candidate(sol.beta, sol.beta0, s=s), rows, y, None).optimal
    assert "β = Σsyx / (2·ridge)" in get_failures_at(beta=1.1 * sol.beta)
    assert "s = σ(−m)" in get_failures_at(b=sol.beta0 + 0.1)
    assert "yᵀs = 0" in get_failures_at(s=s + 0.01 * y)
    assert get_failures_at(s=np.r_[s[:-1], 1.2])["0 ≤ s ≤ 1"].rows == (29,)


def test_the_conditions_of_the_l1_penalty():
    rows, y = overlapping()
    sol = ks.solve(ks.HingeLoss(ridge=1, penalty="l1"), rows, y)
    point = Candidate(sol.beta, sol.beta0, sol.alpha)
    assert "‖Xᵀ(y∘α)‖∞ ≤ ridge" in get_failures(
        certify_candidate(replace(sol.problem, ridge=0.9), point, rows, y, None)
    )
    loose = certify_candidate(replace(sol.problem, ridge=1.1), point, rows, y, None)
    assert "Xᵀ(y∘α) = ridge·sign β where β ≠ 0" in get_failures(loose)


@pytest.mark.parametrize("length", [10, 100, 1e4])
def test_a_loss_near_zero_is_no_minimum(length):
    rows, y = separable()
    far = Candidate(np.array([length, 0.0, 0.0]), -length)
    assert "Xᵀ(y∘s) = 0, with a minimiser nearby" in get_failures(
        certify_candidate(ks.Logistic(ridge=0), far, rows, y, None)
    )


@pytest.mark.parametrize("value", [0, math.nan, math.inf, -1e300, 1e-300])
@pytest.mark.parametrize(
    "problem",
    [
        ks.Penalized(),
        ks.MaxMargin(),
        ks.SlackBudget(budget=0.5),
        *(form(penalty="l1") for form in (ks.HingeLoss, ks.Logistic)),
        *(ks.Logistic(ridge=ridge) for ridge in (0, 1)),
    ],
    ids=str,
)
def test_a_non_finite_candidate_fails_without_raising(problem, value):
    beta = np.full(1, float(value))
    alpha = np.full(6, float(value))
    assert not certify_candidate(problem, Candidate(beta)).optimal
    assert not certify_candidate(problem, Candidate(beta, float(value), alpha, s=alpha)).optimal


@pytest.mark.parametrize(
    ("problem", "class_count"),
    [
        (ks.HingeLoss(penalty="l1", fit_intercept=False), 2),
        (ks.SquaredHinge(penalty="l1", fit_intercept=False), 2),
        (ks.Logistic(penalty="l1", fit_intercept=False), 2),
        (ks.Logistic(fit_intercept=False), 2),
        (ks.Logistic(ridge=0, fit_intercept=False), 2),
        (ks.KernelLogistic(fit_intercept=False), 3),
    ],
    ids=str,
)
def test_nonzero_intercept_fails_in_a_problem_without_one(problem, class_count):
    X = np.random.default_rng(0).normal(size=(30, 3))
    data = problem.data(X, np.arange(30) % class_count)
    family = problem.family(problem.space(data), data)
    point, _ = native.solve(family, None, Deadline())
    assert family.compute_certificate(point, 1e-6).certificate.optimal
    b = 0.5 if class_count == 2 else np.array([0.5, 0, 0])
    certificate = family.compute_certificate(replace(point, b=b), 1e-6).certificate
    assert not certificate.optimal
    assert [condition.name for condition in certificate.failures] == ["β₀ = 0"]
