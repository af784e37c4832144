"""`ks.verify` of two CVXPY problems."""

import json
import math

import cvxpy as cp
import numpy as np
import pytest
from pair_problems import (
    RIGHT_PAIRS,
    WRONG_PAIRS,
    build_lp,
    build_sdp,
    build_svm_dual,
    build_svm_primal,
    classify_report,
    generate_classes,
)

import karush as ks

X, y = generate_classes(1)


def build_square_pair(bound=1.0, dual_bound=1.0):
    """min x² subject to x ≥ b has the value b², and the dual max bλ − λ²/4."""
    x = cp.Variable(name="x")
    lam = cp.Variable(name="lam", nonneg=True)
    primal = cp.Problem(cp.Minimize(cp.square(x)), [(x >= bound).set_label("floor")])
    return primal, cp.Problem(cp.Maximize(dual_bound * lam - cp.square(lam) / 4))


@pytest.mark.slow
@pytest.mark.parametrize("case", RIGHT_PAIRS, ids=lambda case: case.name)
def test_right_pair_is_equivalent(case):
    report = ks.verify(*case.build(1))
    assert report.equivalent, report
    assert report.matches
    assert report.diagnosis == []


@pytest.mark.slow
@pytest.mark.parametrize("case", WRONG_PAIRS[::3], ids=lambda case: case.name)
def test_planted_error_is_named(case):
    report = ks.verify(*case.build(1))
    assert report.verdict == "not equivalent", report
    assert classify_report(case, report) == "named", report


def test_report_has_bounds_matches_and_json():
    report = ks.verify(*build_square_pair(3, 3))
    assert report
    assert report.relation == "dual"
    for value in (report.primal, report.dual):
        assert value.status == "optimal"
        assert 9 - 1e-6 <= value.lower <= 9 <= value.upper <= 9 + 1e-6
    assert str(report.matches[0]) == "lam is the multiplier of floor `x >= 3`"
    assert "perturbations" in report.reason
    assert "No other data was tested" in report.reason
    assert str(report.matches[0]) in repr(report)
    document = json.loads(report.to_json())
    assert (document["verdict"], document["matches"][0]["factor"]) == ("equivalent", 1)
    assert [row["value"] for row in document["table"]] == pytest.approx([9, 9])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("style", "words"),
    [("gram", "minimises the negative"), ("doubled", "scaled by 2"), ("shifted", "constant +5")],
)
def test_convention_is_reported(style, words):
    report = ks.verify(build_svm_primal(X, y), build_svm_dual(X, y, style=style))
    assert report.equivalent
    (convention,) = report.conventions
    assert words in convention


@pytest.mark.slow
def test_sign_and_scale_of_a_variable_are_reported():
    assert ks.verify(*build_lp(0)).matches[0].factor == -1  # CVXPY's multiplier of Ax = b is −v
    assert ks.verify(build_svm_primal(X, y), build_svm_dual(X, y, style="rescaled")).matches[0].factor == 0.5


def test_problems_are_left_unchanged():
    bound = cp.Parameter(value=2.0)
    primal, dual = build_square_pair(bound, bound)
    primal.solve(cp.CLARABEL)

    def get_state():
        return [
            (p.status, p.value, p._cache.key, len(p._solver_cache), p.variables()[0].value, bound.value)
            for p in (primal, dual)
        ] + [primal.constraints[0].dual_value]

    before = get_state()
    assert "other parameter values" in ks.verify(primal, dual).reason
    assert get_state() == before


@pytest.mark.slow
def test_other_parameter_values_reveal_a_coincidence():
    bound = cp.Parameter(pos=True, value=1.0)
    report = ks.verify(*build_square_pair(bound, 1 / bound))
    assert report.verdict == "not equivalent"
    assert "but not with other parameter values" in report.reason


def test_parameter_of_one_problem_is_not_varied():
    assert ks.verify(*build_square_pair(cp.Parameter(value=2.0), 2.0)).equivalent


@pytest.mark.slow
def test_functions_of_data():
    def build_dual(X, y, C):
        return None, build_svm_dual(X, y, C)

    report = ks.verify(build_svm_primal, build_dual, X, y, 0.5)
    assert "with perturbed data and with other scalar arguments" in report.reason
    report = ks.verify(
        build_svm_primal, lambda X, y, C: build_dual(X, y, 1 / C), data={"X": X, "y": y, "C": 1}
    )
    assert report.verdict == "not equivalent"
    assert "0.5 should be 2" in report.diagnosis[0]


@pytest.mark.slow
@pytest.mark.parametrize("form", [ks.Penalized(lam=0.3), ks.Logistic(ridge=0.2)], ids=str)
def test_declared_duals_agree_with_the_derived_ones(form):
    dual = ks.LogisticDual(ridge=0.2) if form.loss_name == "logistic" else ks.DualQP(lam=0.3)
    assert ks.verify(form.declare(X, y), dual.declare(X, y)).equivalent


def test_tol_decides_a_small_difference():
    pair = build_square_pair(1, 1 + 2e-6)
    report = ks.verify(*pair, tol=1e-7)
    assert report.verdict == "not equivalent"
    assert "too small to attribute" in report.diagnosis[0]
    assert ks.verify(*pair, tol=1e-4).equivalent


def test_sign_of_a_maximised_level_need_not_be_dualised():
    A = np.random.default_rng(0).normal(size=(5, 3))
    u = cp.Variable(3)
    level = cp.Variable(nonneg=True)
    lam = cp.Variable(5, nonneg=True)
    primal = cp.Problem(cp.Maximize(level - cp.sum_squares(u) / 2), [A @ u + level <= 1])
    dual = cp.Problem(cp.Minimize(cp.sum(lam) + cp.sum_squares(A.T @ lam) / 2), [cp.sum(lam) == 1])
    report = ks.verify(primal, dual)
    assert report.equivalent
    assert "sign constraint" in report.conventions[0]


@pytest.mark.slow
def test_two_errors_have_no_named_cause():
    report = ks.verify(
        build_svm_primal(X, y, error="penalised intercept"), build_svm_dual(X, y, error="no labels")
    )
    assert report.verdict == "not equivalent"
    assert "cause is unknown" in report.diagnosis[0]


@pytest.mark.slow
def test_diagnosis_continues_after_a_solver_panic():
    report = ks.verify(*build_sdp(41, error="extra bound"))
    assert "extra constraint `nu <= 20`" in report.diagnosis[0]


def test_unbounded_side_is_reported():
    primal, _ = build_square_pair()
    lam = cp.Variable(nonneg=True)
    report = ks.verify(primal, cp.Problem(cp.Maximize(lam)))
    assert (report.dual.status, report.dual.value) == ("unbounded", math.inf)
    assert "the second problem is unbounded" in report.reason
    assert "missing the term" in report.diagnosis[0]


@pytest.mark.parametrize(
    ("variable", "words"),
    [(cp.Variable(integer=True), "integer"), (cp.Variable(bounds=[cp.Parameter(), 2]), "no value")],
)
def test_unsupported_problem_is_inconclusive(variable, words):
    report = ks.verify(cp.Problem(cp.Minimize(cp.square(variable)), [variable >= 1]), build_square_pair()[1])
    assert report.verdict == "inconclusive"
    assert words in report.reason


def test_time_limit_gives_no_verdict():
    report = ks.verify(*build_square_pair(), time_limit=1e-9)
    assert report.verdict == "inconclusive"
    assert "time limit" in report.reason


def test_invalid_arguments():
    primal, dual = build_square_pair()
    with pytest.raises(ValueError, match=r"The dual must be one cvxpy\.Problem"):
        ks.verify(primal, y)
    with pytest.raises(ValueError, match="function for the primal must be"):
        ks.verify(lambda: 1.0, dual)
    with pytest.raises(ValueError, match="Data is for functions"):
        ks.verify(primal, dual, X, y)
    with pytest.raises(ValueError, match="take only data, tol and time_limit"):
        ks.verify(primal, dual, lam=2)
    with pytest.raises(ValueError, match="are for two functions"):
        ks.verify(X, y, 2.0)
