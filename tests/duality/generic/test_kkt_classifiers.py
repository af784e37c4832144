"""`kkt` on the SVM and logistic problems, at a tight tolerance and in awkward units."""

import cvxpy as cp
import numpy as np
import pytest
from kkt_problems import declare_classifiers, solve_accurately

from karush.solvers.generic.kkt import kkt

SOLVERS = ["OSQP", "ECOS", "CLARABEL", "SCS", "PIQP"]
LINE = np.array([[0.0], [1], [3], [4]])
LABELS = np.array([-1.0, -1, 1, 1])


def declare_forms(X, y):
    soft, hard = declare_classifiers(X, y)
    return soft | hard


def separable():
    X = np.random.default_rng(3).normal(size=(60, 6))
    y = np.sign(X[:, 0] + X[:, 1])
    return declare_forms(X + 0.2 * y[:, None], y)


@pytest.mark.slow
@pytest.mark.parametrize("name", separable())
def test_every_form_is_decided_at_a_tight_tolerance(name):
    problem = solve_accurately(separable()[name]())
    assert kkt(problem, tol=1e-8).optimal
    variable = max(problem.variables(), key=lambda v: v.size)
    variable.value = 1.002 * variable.value
    assert kkt(problem, tol=1e-8).verdict == "not optimal"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate", "ignore::RuntimeWarning:cvxpy")
@pytest.mark.parametrize("unit", [1, 1e2, 1e4, 1e6, 1e8])
@pytest.mark.parametrize("name", ["penalized", "epigraph", "dual", "hinge", "margin", "conic", "hard dual"])
def test_no_wrong_answer_is_called_optimal_in_any_units(name, unit):
    # The margin runs from 1 to 3 units, so β = 1/unit, and there is no slack.
    optimum = 1 / unit if name in ("margin", "conic") else 0.5 / unit**2
    checked_count = 0
    for solver in SOLVERS:
        problem = declare_forms(unit * LINE, LABELS)[name]()
        try:
            problem.solve(solver)
        except cp.SolverError:
            continue
        report = kkt(problem)
        is_accurate = problem.objective.value == pytest.approx(optimum, rel=1.01e-6, abs=0)
        assert is_accurate or not report.optimal, solver
        assert report.lower <= optimum * (1 + 1e-15), solver
        assert report.upper >= optimum * (1 - 1e-15), solver
        checked_count += 1
    assert checked_count >= 2


@pytest.mark.parametrize("solver", [name for name in SOLVERS if name != "PIQP"])
def test_rejects_what_solvers_call_optimal_in_large_units(solver):
    problem = declare_forms(1e4 * LINE, LABELS)["penalized"]()
    problem.solve(solver)
    assert problem.status == "optimal"
    assert abs(problem.var_dict["beta"].value[0] / 1e-4 - 1) > 0.01
    assert kkt(problem).verdict == "not optimal"


@pytest.mark.parametrize("unit", [1, 1e4])
def test_accepts_the_exact_answer_in_any_units(unit):
    alpha = np.array([0, 0.5, 0.5, 0]) / unit**2
    values = {"beta": np.array([1 / unit]), "beta0": -2.0, "xi": np.zeros(4), "x": alpha}
    multipliers = {"penalized": [alpha, 1 - alpha], "dual": [[1, 0, 0, 1], np.zeros(4), -2], "hinge": []}
    for name, duals in multipliers.items():
        problem = declare_forms(unit * LINE, LABELS)[name]()
        for variable in problem.variables():
            variable.value = values[variable.name()]
        for constraint, dual in zip(problem.constraints, duals, strict=True):
            constraint.save_dual_value(np.array(dual, dtype=float))
        assert kkt(problem).optimal, name
