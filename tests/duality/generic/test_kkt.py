"""`kkt` accepts accurate answers, rejects changed ones, and says when it cannot tell."""

import json
import math
import warnings

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from kkt_problems import OPTIMUM_ZERO, PROBLEMS, A, c, maximize, minimize, solve_accurately, squares

from karush.core.arrays import to_dense
from karush.duality.certificate import DUAL, PRIMAL, SLACKNESS, STATIONARITY
from karush.duality.generic.conic import ConicPoint
from karush.solvers.generic import search
from karush.solvers.generic.kkt import kkt

EVERY = PROBLEMS | OPTIMUM_ZERO
CONSTRAINED = [name for name, build in PROBLEMS.items() if build().constraints]


def set_point(problem, values, *multipliers):
    """The problem with values and multipliers worked out by hand; no solver is run."""
    for variable, value in zip(problem.variables(), values, strict=True):
        variable.save_value(np.array(value, dtype=float))
    for constraint, multiplier in zip(problem.constraints, multipliers, strict=True):
        constraint.save_dual_value(np.array(multiplier, dtype=float))
    return problem


def get_failures(report):
    return {(condition.group, condition.name) for condition in report.failures}


@pytest.mark.parametrize("name", EVERY)
def test_accepts_an_accurate_solution(name):
    report = kkt(solve_accurately(EVERY[name]()))
    assert (report.optimal, report.verdict, report.reason, report.failures) == (True, "optimal", "", ())
    assert report.accuracy <= 1e-6
    assert report.lower <= report.upper


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in EVERY if name != "feasibility"])
def test_rejects_a_change_to_any_variable(name):
    problem = solve_accurately(EVERY[name]())
    for variable in problem.variables():
        right = to_dense(variable.value)
        change = 0.01 * np.random.default_rng(0).choice([-1, 1], variable.shape)
        if variable.attributes["diag"]:
            change = np.diag(np.diag(change))
        elif variable.ndim == 2 and variable.is_symmetric():
            change = (change + change.T) / 2
        variable.save_value(right + change)
        assert kkt(problem).verdict == "not optimal"
        variable.save_value(right)


@pytest.mark.slow
@pytest.mark.parametrize("name", CONSTRAINED)
def test_rejects_a_change_to_any_multiplier(name):
    problem = solve_accurately(PROBLEMS[name]())
    for multiplier in (v for constraint in problem.constraints for v in constraint.dual_variables):
        right = multiplier.value
        wrong = np.array(right, dtype=float)
        # Multipliers must hold to √tol of the terms of the gradient, which are up to 20 times as large.
        wrong.flat[np.abs(wrong).argmax()] += 0.03 * max(1, np.abs(wrong).max())
        multiplier.save_value(wrong)
        assert kkt(problem).verdict == "not optimal"
        multiplier.save_value(right)


@pytest.mark.parametrize(
    ("x", "multipliers", "expected"),
    [
        (1, (2, 0), set()),
        (1, (3, 0), {(STATIONARITY, "x")}),
        (0, (0, 0), {(PRIMAL, "constraint 0")}),
        (2, (4, 0), {(SLACKNESS, "constraint 0")}),
        (3, (0, -6), {(DUAL, "constraint 1")}),  # 2·3 − 6 = 0
    ],
)
def test_names_the_broken_condition(x, multipliers, expected):
    variable = cp.Variable(name="x")
    problem = minimize(cp.square(variable), variable >= 1, variable <= 3)
    assert get_failures(kkt(set_point(problem, [x], *multipliers))) == expected


def test_names_the_label_and_the_worst_row():
    x = cp.Variable(3, name="x")
    problem = minimize(cp.sum_squares(x - [2, 0, 2]), (x >= 1).set_label("floor"))
    (failure,) = kkt(set_point(problem, [[2, 0, 2]], [0, 0, 0])).failures
    assert (failure.group, failure.name, failure.rows) == (PRIMAL, "floor", (1,))


@pytest.mark.parametrize(("second", "optimal"), [(0, True), (1e-9, True), (-1e-9, True), (1e-4, False)])
def test_at_and_near_a_kink(second, optimal):
    x = cp.Variable(2)
    problem = minimize(cp.sum_squares(x - [3, 0.4]) / 2 + cp.norm1(x))  # soft thresholding gives (2, 0)
    assert kkt(set_point(problem, [[2, second]])).optimal is optimal


@pytest.mark.parametrize(("weight", "optimal"), [(5.0, True), (4.9, False)])
def test_norm_at_zero(weight, optimal):
    x = cp.Variable(2)
    problem = minimize(cp.sum_squares(x - [3, 4]) / 2 + weight * cp.norm(x))  # 0 is optimal from ‖(3, 4)‖ on
    assert kkt(set_point(problem, [[0, 0]])).optimal is optimal


def test_tol_bounds_the_relative_error_of_the_objective():
    x = cp.Variable()
    problem = set_point(minimize(x, x >= 1e-9), [1.0001e-9], 1)
    assert kkt(problem, tol=2e-4).optimal
    assert not kkt(problem, tol=0.5e-4).optimal


def test_a_variable_with_a_tiny_share_of_the_objective_is_still_checked():
    x = cp.Variable(name="x")
    t = cp.Variable(name="t")
    problem = minimize(cp.square(x - 1) + 1e9 * t, t >= 1)
    assert kkt(set_point(problem, [1, 1], 1e9)).optimal
    assert (STATIONARITY, "x") in get_failures(kkt(set_point(problem, [-1, 1], 1e9)))


def test_a_point_outside_an_atoms_domain():
    x = cp.Variable()
    assert kkt(set_point(minimize(cp.inv_pos(x) + x), [1])).optimal
    assert kkt(set_point(minimize(cp.inv_pos(x) + x), [-1])).verdict == "not optimal"
    assert kkt(set_point(maximize(cp.log(x) - x), [-1])).verdict == "not optimal"


def test_a_symmetric_variable_with_an_unsymmetric_value():
    X = cp.Variable((2, 2), symmetric=True, name="X")
    problem = set_point(minimize(cp.sum_squares(X - 1), cp.trace(X) == 0), [[[0, 2], [0, 0]]], 2)
    assert get_failures(kkt(problem)) == {(PRIMAL, "form of X")}


@pytest.mark.filterwarnings("ignore:Reading from a sparse")
def test_a_variable_with_a_sparsity_pattern():
    X = cp.Variable((2, 2), sparsity=([0, 1], [1, 1]))
    problem = minimize(cp.sum_squares(X - np.array([[1, 2], [3, 4]])))
    for corner, optimal in ((4.0, True), (3.9, False)):
        X.value_sparse = sp.coo_array(np.array([[0, 2], [0, corner]]))
        assert kkt(problem).optimal is optimal


def test_uses_the_parameters_present_values():
    x = cp.Variable()
    floor = cp.Parameter(value=1.0)
    problem = solve_accurately(minimize(cp.square(x), x >= floor))
    floor.value = 0.5
    assert problem.status == "optimal"
    assert kkt(problem).verdict == "not optimal"


@pytest.mark.parametrize("filler", [0.0, 1.0, -1.0, 1e6])
@pytest.mark.parametrize(("value", "false_verdict"), [(1.5, "optimal"), (1.0, "not optimal")])
def test_no_verdict_or_bound_rests_on_the_search(monkeypatch, filler, value, false_verdict):
    def solve_wrongly(form, *_):
        return ConicPoint(*(np.full(len(part), filler) for part in (form.c, form.b, form.b)))

    monkeypatch.setattr(search, "solve_conic_form", solve_wrongly)
    x = cp.Variable()
    report = kkt(set_point(minimize(cp.abs(x - 1) + x / 2), [value]))
    assert report.verdict != false_verdict
    assert report.lower <= 0.5 <= report.upper


def test_missing_multipliers_are_searched_for():
    x = cp.Variable(3)
    for constraints in ([x >= 1], [x >= 1] * 2):
        x.value = np.ones(3)
        assert kkt(minimize(cp.sum(x), *constraints)).optimal
        x.value = [1, 1, 1.01]
        assert kkt(minimize(cp.sum(x), *constraints)).verdict == "not optimal"


def test_an_infinite_bound_is_no_constraint():
    x = cp.Variable(2)
    problem = minimize(cp.sum_squares(x - 2), x <= [1, np.inf], x >= -np.inf)
    assert kkt(set_point(problem, [[1, 2]], [2, 0], [0, 0])).optimal
    assert kkt(set_point(problem, [[1, 3]], [2, 0], [0, 0])).verdict == "not optimal"


def test_an_irrational_exponent_is_not_rounded():
    x = cp.Variable()
    report = kkt(
        set_point(minimize(cp.power(x, math.pi) - 100 * x), [(100 / math.pi) ** (1 / (math.pi - 1))]),
        tol=1e-8,
    )
    assert report.optimal
    assert report.lower <= 100 * x.value * (1 / math.pi - 1) <= report.upper


def build_undecidable_problems():
    x = cp.Variable(3)
    n = cp.Variable(integer=True)
    z = cp.Variable(complex=True)
    unsolved = cp.Variable()
    s = cp.Variable(nonneg=True)
    x.value = np.ones(3)
    n.value = 1
    z.value = 1j
    s.value = 1
    return {
        "integer": minimize(cp.square(n)),
        "not DCP": maximize(cp.sum_squares(x)),
        "has no value": minimize(cp.square(unsolved)),
        "not semidefinite": minimize(cp.quad_form(x, cp.psd_wrap(np.eye(3) - 0.4))),
        "parameter": minimize(cp.sum_squares(x - cp.Parameter())),
        "complex": minimize(cp.abs(z)),
        "PowConeND": maximize(x[2], cp.PowConeND(x[:2], x[2], np.array([0.5, 0.5]))),
        "plain arithmetic": minimize(cp.perspective(cp.sum_squares(x), s)),
        "infinite": minimize(cp.sum_squares(x), x <= -np.inf),
        "no variables": minimize(1),
        "not finite": set_point(minimize(cp.square(cp.Variable())), [math.nan]),
    }


@pytest.mark.parametrize("reason", build_undecidable_problems())
def test_undecided_with_the_reason(reason):
    report = kkt(build_undecidable_problems()[reason])
    assert (report.optimal, report.verdict) == (False, "undecided")
    assert reason in report.reason
    assert repr(report).startswith("undecided: ")


@pytest.mark.parametrize("name", ["lasso", "parameters", "sdp attribute", "exponential cone", "soc"])
def test_leaves_the_problem_as_it_was(name):
    problem = solve_accurately(PROBLEMS[name]())
    leaves = problem.variables() + problem.parameters()
    leaves += [v for constraint in problem.constraints for v in constraint.dual_variables]

    def state():
        holders = (problem, problem._cache)
        identities = [{k: id(v) for k, v in vars(h).items() if "__cache" not in k} for h in holders]
        return identities, [np.array(leaf.value).tobytes() for leaf in leaves], dict(problem._solver_cache)

    before = state()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        kkt(problem)
    assert state() == before


def test_prints_and_converts():
    x = cp.Variable(5, name="x")
    report = kkt(solve_accurately(minimize(squares(x) + c @ x, A @ x <= 0.1)))
    assert all(group in repr(report) for group in (STATIONARITY, PRIMAL, DUAL, SLACKNESS))
    assert json.loads(report.to_json())["verdict"] == "optimal"
    assert len(report.to_frame()) == 4


@pytest.mark.parametrize("tol", [0, -1, 1, math.nan])
def test_bad_input(tol):
    with pytest.raises(ValueError, match="tol must be"):
        kkt(PROBLEMS["lp"](), tol=tol)
    with pytest.raises(ValueError, match=r"cvxpy\.Problem"):
        kkt("a problem")
