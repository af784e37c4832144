"""Proposed points and multipliers, names, and the numbers that a report shows."""

import json
import math

import cvxpy as cp
import numpy as np
import pytest
from kkt_problems import PROBLEMS, maximize, minimize, solve_accurately

import karush as ks
from karush.core import interruptible
from karush.duality.generic.naming import get_constraint_names, get_variable_names
from karush.solvers.generic.kkt import solve_with_bounds


def build_projection():
    """Project (3, −1) onto the simplex: x = (1, 0), with the multipliers 4, 0 and (0, 6) for x ≥ 0."""
    x = cp.Variable(2, nonneg=True, name="x")
    return x, minimize(cp.sum_squares(x - [3, -1]), (cp.sum(x) == 1).set_label("total"), x[0] <= 5)


def test_variable_names():
    weights = cp.Variable(2)
    others = [cp.Variable(), cp.Variable(name="x"), cp.Variable(name="x"), cp.Variable().set_label("cost")]
    problem = minimize(cp.sum(weights) + sum(others), (weights >= 0).set_label("sign"), weights <= 1)
    assert list(get_variable_names(problem).values()) == ["weights", "x2", "x", "x_2", "cost"]
    assert get_constraint_names(problem) == ["sign", "constraint 1"]
    assert "var" not in repr(ks.kkt(problem, values=dict.fromkeys(range(5), 0))).replace("variable", "")


def test_records_include_the_bounds_of_variables():
    x, problem = build_projection()
    report = ks.kkt(problem, values={x: [1, 0]})
    assert report.optimal
    assert report.values[x].tolist() == [1, 0]
    total, limit, bound = report.constraints
    assert (total.name, total.expression, total.slack, total.active) == ("total", "sum(x) == 1", 0, True)
    assert (limit.name, limit.slack, limit.active, limit.variable) == ("constraint 1", 4, False, None)
    assert (bound.name, bound.expression, bound.active.tolist()) == ("bound on x", "x >= 0", [False, True])
    assert bound.variable is x
    assert total.constraint is problem.constraints[0]
    assert [total.multiplier, limit.multiplier, *bound.multiplier] == pytest.approx([4, 0, 0, 6], abs=1e-7)
    assert x.value is None
    assert total.constraint.dual_value is None


def test_prints_and_converts_the_numbers():
    x, problem = build_projection()
    report = ks.kkt(problem, values={x: [1, 0]}, multipliers={"total": 4, 1: 0})
    rows = [" ".join(line.split()) for line in repr(report).splitlines()]
    assert {"x [1, 0]", "total sum(x) == 1 0 4 yes", "constraint 1 x[0] <= 5 4 0 no"} <= set(rows)
    assert "lhs − rhs" in repr(report)
    assert "&lt;=" in report._repr_html_()
    data = json.loads(report.to_json())
    assert data["values"] == {"x": [1, 0]}
    assert data["constraints"][2]["multiplier"] == pytest.approx([0, 6], abs=1e-7)
    assert report.to_frame("constraints")["active"].tolist() == [True, False, False, True]
    assert report.to_frame("variables")["value"].tolist() == [1, 0]


def test_long_reports_are_abbreviated():
    x = cp.Variable(60, name="x")
    report = ks.kkt(minimize(cp.sum(x), *(x[i] >= i for i in range(60))), values={x: np.arange(60)})
    assert "[0, 1, 2, 3, ... 60 in all]" in repr(report)
    assert len(repr(report).splitlines()) < 70


@pytest.mark.parametrize("name", ["lp transport", "lp maximum", "soc by columns", "exponential cone", "sdp"])
def test_multipliers_have_the_shape_and_sign_of_dual_value(name):
    problem = solve_accurately(PROBLEMS[name]())
    report = solve_with_bounds(problem)
    for constraint in problem.constraints:
        found = report.optimal_multipliers[constraint]
        for part, variable in zip(
            found if type(found) is list else [found], constraint.dual_variables, strict=True
        ):
            assert np.shape(part) == np.shape(variable.value)
            assert part == pytest.approx(variable.value, abs=1e-4)
    assert ks.kkt(problem, values=report.solution, multipliers=report.optimal_multipliers).optimal


def test_stale_multipliers_are_not_blamed_on_a_proposed_point():
    x = cp.Variable()
    weight = cp.Parameter(nonneg=True, value=1.0)
    problem = solve_accurately(minimize(weight * cp.square(x), x >= 1))
    weight.value = 5.0
    assert ks.kkt(problem).verdict == "not optimal"
    assert ks.kkt(problem, values={x: 1}).constraints[0].multiplier == pytest.approx(10)


@pytest.mark.parametrize(("given", "found"), [(0, 2), (0.5, 1.5), (2, 0), (3, None)])
def test_omitted_multipliers_fit_the_given_ones(given, found):
    x = cp.Variable()
    report = ks.kkt(minimize(cp.square(x), x >= 1, x >= 1), values={x: 1}, multipliers={0: given})
    assert report.constraints[0].multiplier == given
    assert report.verdict == ("not optimal" if found is None else "optimal")
    assert found is None or report.constraints[1].multiplier == pytest.approx(found, abs=1e-4)


@pytest.mark.parametrize(
    ("multipliers", "expected"),
    [
        ((2, -4, 6), ""),
        ((-2, 4, -6), "all given multipliers"),
        ((2, 4, 6), "the multiplier of constraint 1"),
        ((-2, -4, -6), "the multipliers of the inequalities"),
        ((2, 5, 6), ""),
    ],
)
def test_says_when_the_opposite_sign_passes(multipliers, expected):
    x = cp.Variable(3)
    problem = minimize(cp.sum_squares(x), x[0] >= 1, x[1] == 2, x[2] >= 3)
    report = ks.kkt(problem, values={x: [1, 2, 3]}, multipliers=dict(enumerate(multipliers)))
    assert report.sign_error.removeprefix("the conditions hold with the opposite sign of ") == expected
    assert report.sign_error in report.reason
    assert report.optimal is (multipliers == (2, -4, 6))


@pytest.mark.slow
@pytest.mark.parametrize("multiplier", [0, 1, -3, 1e4, 1e9])
def test_a_point_without_multipliers_is_never_called_wrong(multiplier):
    x = cp.Variable(2)
    problem = minimize(cp.sum_squares(x), *(cp.sum_squares(x - [1, side]) <= 1 for side in (1, -1)))
    report = ks.kkt(problem, values={x: [1, 0]}, multipliers={0: multiplier, 1: multiplier})
    assert report.verdict != "not optimal"
    assert report.optimal or "Slater" in report.reason
    assert report.lower <= 1 <= report.upper


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": [1, 0]}, "must be a dict"),
        ({"values": {"y": 1}}, r"'y' that is no variable.*\[x\]"),
        ({"values": {cp.Variable(2): 1}}, "no variable"),
        ({"values": {"x": [1, 2, 3]}}, r"shape \(2,\), not \(3,\)"),
        ({"values": {"x": [1, math.nan]}}, "finite"),
        ({"values": {"x": "one"}}, "numbers"),
        ({"values": {"x": 1, 0: 1}}, "two entries"),
        ({"multipliers": {2: 1}}, "no constraint"),
        ({"multipliers": {"total": [1, 2]}}, "multiplier of total must have the shape"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        ks.kkt(build_projection()[1], **arguments)


@pytest.mark.parametrize("name", PROBLEMS)
def test_solves_an_unsolved_problem_without_changing_it(name):
    problem = PROBLEMS[name]()
    report = solve_with_bounds(problem)
    assert report.optimal
    assert all(variable.value is None for variable in problem.variables())
    assert json.loads(report.to_json())["summary"] == repr(report).splitlines()[0]
    assert report.objective == pytest.approx(solve_accurately(problem).value, rel=1e-6)


def test_a_worker_process_returns_the_users_objects(monkeypatch):
    monkeypatch.setattr(interruptible, "MAX_BLOCKING_SECONDS", 0)
    x, problem = build_projection()
    report = solve_with_bounds(problem)
    assert report.solution[x] == pytest.approx([1, 0], abs=1e-8)
    assert report.optimal_multipliers[problem.constraints[0]] == pytest.approx(4)


def test_an_infeasible_problem_points_to_find_iis():
    x = cp.Variable(2, nonneg=True)
    problem = minimize(cp.norm(x) + cp.exp(x[0]), cp.sum(x) <= -1)
    report = ks.kkt(problem)
    assert (report.infeasible, report.lower, report.verdict) == (True, math.inf, "undecided")
    assert "ks.find_iis" in report.reason
    assert ks.kkt(problem, values={x: 0}).verdict == "not optimal"


def test_an_unbounded_problem_has_a_ray_and_a_feasible_point():
    x = cp.Variable(2)
    y = cp.Variable()
    report = ks.kkt(maximize(y - x[0], cp.sum_squares(x) <= y, x >= 1))
    assert (report.unbounded, report.upper) == (True, math.inf)
    for step in (0, 1, 1e12):
        moved_x, moved_y = (report.solution[v] + step * report.ray[v] for v in (x, y))
        assert moved_x @ moved_x <= moved_y
        assert (moved_x >= 1).all()
    assert report.ray[y] - report.ray[x][0] > 0


def test_an_improving_direction_of_an_infeasible_problem_is_no_ray():
    x = cp.Variable(2)
    report = ks.kkt(minimize(x[0], x[1] >= 1, x[1] <= 0))
    assert (report.infeasible, report.unbounded) == (True, False)


def test_a_tiny_eigenvalue_bounds_the_problem():
    x = cp.Variable(2)
    report = ks.kkt(maximize(x[1], cp.quad_form(x, np.diag([1, 1e-14])) <= 1))
    assert not report.unbounded
    assert report.lower <= 1e7 <= report.upper


def test_stationary_point_with_a_negative_multiplier_fails_dual_feasibility_alone():
    """At x = (−2, 1), 2(x − (4, 3)) − 3·2x + 10·(0, 1) = 0."""
    x = cp.Variable(2, name="x")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - [4, 3])), [cp.sum_squares(x) <= 5, x[1] <= 1])
    report = ks.kkt(problem, values={x: [-2, 1]}, multipliers={0: -3, 1: 10})
    assert report.verdict == "not optimal"
    assert [condition.group for condition in report.failures] == ["dual feasibility"]
    report = ks.kkt(problem, values={x: [-2, 1]}, multipliers={0: -1, 1: 10})
    assert [condition.group for condition in report.failures] == ["stationarity", "dual feasibility"]
