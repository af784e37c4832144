"""`find_iis` on planted conflicts. HiGHS and plain arithmetic confirm what it returns."""

import json

import cvxpy as cp
import numpy as np
import pytest
from kkt_problems import PROBLEMS, maximize, minimize
from scipy.optimize import linprog

import karush as ks
from karush.solvers.generic import deletion


def get_rows_by_name(iis):
    assert iis.infeasible
    assert iis.irreducible
    return {iis.names[constraint]: iis.rows[constraint] for constraint in iis.constraints}


def is_feasible(A, b):
    return linprog(np.zeros(A.shape[1]), A_ub=A, b_ub=b, bounds=(None, None)).status == 0


def test_entries_of_a_matrix_constraint_and_a_bound():
    X = cp.Variable((2, 3), nonneg=True, name="X")
    problem = minimize(0, X <= 9, (X[0, 1] + 2 * X[1, 0] == -4).set_label("balance"), cp.sum(X) <= 100)
    iis = ks.find_iis(problem)
    assert get_rows_by_name(iis) == {"balance": (0,), "bound on X": (1, 3)}
    balance, bound = iis.constraints
    assert balance is problem.constraints[1]
    assert iis.multipliers[balance] == pytest.approx(0.25)
    assert iis.multipliers[bound] == pytest.approx(np.array([[0, 0.25, 0], [0.5, 0, 0]]))
    assert X.value is None
    assert "bound on X X >= 0 [1, 3] [0.25, 0.5]" in " ".join(repr(iis).split())
    assert json.loads(iis.to_json())["table"][1]["rows"] == [1, 3]
    assert iis.to_frame()["constraint"].tolist() == ["balance", "bound on X"]


@pytest.mark.parametrize("exponent", [0, 5])
@pytest.mark.parametrize("seed", range(6))
def test_random_linear_systems(seed, exponent):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(60, 6)) * (rng.random((60, 6)) < 0.6)
    b = rng.normal(size=60) + 0.5 + 9 * ~A.any(axis=1)
    row_scales = 10 ** rng.uniform(-exponent, exponent, 60)
    x = cp.multiply(10 ** rng.uniform(-exponent, exponent, 6), cp.Variable(6))
    constraint = (row_scales[:, None] * A) @ x <= row_scales * b
    iis = ks.find_iis(minimize(0, constraint))
    rows = list(get_rows_by_name(iis)["constraint 0"])
    multipliers = iis.multipliers[constraint] * row_scales
    assert np.flatnonzero(multipliers > 0).tolist() == rows
    assert (np.abs(multipliers @ A) <= 1e-14 * (multipliers @ np.abs(A))).all()
    assert multipliers @ b == pytest.approx(-1)
    for row in rows:
        others = np.setdiff1d(rows, row)
        assert is_feasible(A[others], b[others])


@pytest.mark.parametrize("is_equality", [False, True])
def test_a_long_cycle_needs_no_solve_for_each_row(monkeypatch, is_equality):
    monkeypatch.delattr(deletion, "solve_conic_form")
    x = cp.Variable(500)
    steps = cp.diff(x) == 0.1 if is_equality else cp.diff(x) >= 0.1
    iis = ks.find_iis(minimize(0, steps, x[-1] - x[0] <= 49.85))
    assert get_rows_by_name(iis) == {"constraint 0": tuple(range(499)), "constraint 1": (0,)}


def build_nonlinear_cases():
    x = cp.Variable(3, name="x")
    X = cp.Variable((2, 2), PSD=True, name="X")
    centers = np.array([[0, 1, 3], [0, 0, 0], [0, 0, 0]])
    return {
        "absolute values": (minimize(0, cp.abs(x) <= 1, x[1] + x[2] >= 3), {0: (1, 2), 1: (0,)}),
        "ball": (minimize(0, x <= 7, cp.norm(x) <= 1, x >= [-1, 2, -1]), {1: (0,), 2: (1,)}),
        "squares": (minimize(0, cp.square(x) <= [1, 4, 9], x >= [0, 0, 4]), {0: (2,), 1: (2,)}),
        "cones": (minimize(0, cp.SOC(np.array([1, 5, 1]), x[:, None] - centers)), {0: (0, 2)}),
        "exponential": (minimize(0, cp.exp(x) <= 2, x[0] + x[1] >= 2, cp.sum(x) <= 50), {0: (0, 1), 1: (0,)}),
        "reciprocals": (minimize(0, cp.inv_pos(x) <= 1, x[0] <= 0.5), {0: (0,), 1: (0,)}),
        "power cones": (
            minimize(0, cp.PowCone3D(x, np.ones(3), np.array([1, 2, 1]), [0.3, 0.6, 0.5]), x <= 2),
            {0: (1,), 1: (1,)},
        ),
        "one row": (minimize(0, x >= 0, cp.sum_squares(x) <= -1), {1: (0,)}),
        "constant row": (minimize(0, x >= 0, 0 * x[0] >= 1), {1: (0,)}),
        "listed twice": (minimize(0, *[x >= 1] * 2, x[1] <= 0), {0: (1,), 2: (0,)}),
        "semidefinite": (
            minimize(0, cp.diag(X) == 1, X[0, 1] == 2),
            {0: (0, 1), 1: (0,), "bound on X": (0,)},
        ),
        "domain": (
            maximize(cp.sum(cp.log(x)), x[1] <= -1),
            {0: (0,), "domain of log in the objective": (1,)},
        ),
    }


@pytest.mark.parametrize("name", build_nonlinear_cases())
def test_atoms_and_cones(name):
    problem, expected = build_nonlinear_cases()[name]
    iis = ks.find_iis(problem)
    assert iis.irreducible
    indices = {constraint: problem.constraints.index(constraint) for constraint in problem.constraints}
    assert {indices.get(c, iis.names[c]): iis.rows[c] for c in iis.constraints} == expected
    assert repr(iis).startswith("infeasible")
    assert ks.kkt(problem).infeasible


def test_an_unconfirmed_deletion_is_reported(monkeypatch):
    monkeypatch.setattr(deletion, "solve_conic_form", lambda *_: None)
    iis = ks.find_iis(build_nonlinear_cases()["ball"][0])
    assert (iis.infeasible, iis.irreducible) == (True, False)
    assert "fewer may conflict" in repr(iis)


@pytest.mark.parametrize("name", ["lp", "lp transport", "least squares", "entropy", "sdp", "soc", "qcqp"])
def test_a_feasible_problem_gets_a_feasible_point(name):
    problem = PROBLEMS[name]()
    iis = ks.find_iis(problem)
    assert (iis.verdict, iis.constraints) == ("feasible", [])
    for variable, value in iis.solution.items():
        variable.value = value
    assert all(np.max(constraint.violation()) <= 1e-12 for constraint in problem.constraints)


@pytest.mark.parametrize("difference", [1e-6, 1e-10, 1e-14])
def test_nearly_parallel_constraints_are_not_called_infeasible(difference):
    x = cp.Variable(2)
    assert not ks.find_iis(minimize(0, x[0] - x[1] >= 1, x[0] - (1 + difference) * x[1] <= 0)).infeasible


@pytest.mark.slow
def test_weak_infeasibility_is_undecided():
    x = cp.Variable(2)
    X = cp.Variable((2, 2), PSD=True)
    for constraints in (
        [cp.exp(x[0]) <= 0],
        [cp.inv_pos(x[0]) <= x[1], x[1] <= 0],
        [cp.norm(cp.hstack([x[0], 1])) <= x[0]],
        [X[0, 1] == 1, X[1, 1] == 0],
    ):
        assert ks.find_iis(minimize(0, *constraints)).verdict == "undecided"


def test_unsupported_input():
    assert "integer" in ks.find_iis(minimize(0, cp.Variable(integer=True) == 0.5)).reason
    with pytest.raises(ValueError, match=r"cvxpy\.Problem"):
        ks.find_iis([])
