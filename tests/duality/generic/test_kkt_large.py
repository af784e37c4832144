"""The fast paths of `kkt`: batches of scalar constraints, and multipliers that need no solve."""

import cvxpy as cp
import numpy as np
import pytest
from kkt_problems import minimize, solve_accurately

import karush as ks
from benchmarks.kkt import BUILDERS
from karush.duality.generic.reading import read_problem
from karush.solvers.generic import multipliers, search


def build_scalar_problem():
    """Scalar constraints in many notations, interleaved with ones that cannot be batched."""
    rng = np.random.default_rng(0)
    x = cp.Variable(8, name="x")
    X = cp.Variable((3, 3), symmetric=True, name="X")
    scalars = [cp.Variable(nonneg=True) for _ in range(40)]
    weight = cp.Parameter(value=2.0)
    constraints = []
    for i in range(8):
        a = rng.normal(size=8)
        constraints += [
            a @ x <= 0.3,
            (x - 1) @ a / 3 >= scalars[i] - 2,
            cp.sum(cp.multiply(a, x + scalars[i + 8])) <= weight,
            weight * X[i % 3, i // 3] - x[-i - 1] - x[-i - 1] <= 1,
            cp.sum(x[[i, 0]]) + cp.sum(X[:, i % 3]) == scalars[i + 16] - 1,
            cp.NonNeg(1 - x[i : i + 1]),
            x[i] <= np.inf,
            cp.abs(x[i]) <= 0.9,
        ]
    targets = rng.normal(size=40)
    objective = cp.sum_squares(x - 1) + cp.sum_squares(X - 1) + cp.sum_squares(cp.hstack(scalars) - targets)
    return solve_accurately(minimize(objective, *constraints))


def test_batched_constraints_keep_their_own_numbers():
    problem = build_scalar_problem()
    assert len(read_problem(problem, {}, {}).all_constraints) < 15
    report = ks.kkt(problem)
    assert report.optimal
    assert len(report.constraints) == len(problem.constraints) + 40
    for record, constraint in zip(report.constraints, problem.constraints, strict=False):
        assert record.constraint is constraint
        sign = 1 if isinstance(constraint, cp.NonNeg) else -1
        assert record.slack == pytest.approx(sign * constraint.expr.value, abs=1e-12)
        assert record.multiplier == constraint.dual_value


def test_a_batched_constraint_is_named_in_a_failure():
    x = cp.Variable(50)
    problem = minimize(cp.sum_squares(x), *(x[i] == i for i in range(50)))
    point = np.arange(50.0)
    report = ks.kkt(problem, values={x: point}, multipliers={7: 14, 8: -16})
    assert report.sign_error.endswith("the multiplier of constraint 7")
    point[41] = 40
    failures = ks.kkt(problem, values={x: point}).failures
    assert [c.name for c in failures if c.group == "primal feasibility"] == ["constraint 41"]


def test_a_batched_constraint_is_found_in_a_conflict():
    x = cp.Variable(50)
    constraints = [*(x[i + 1] >= x[i] + 1 for i in range(49)), x[12] == x[10]]
    assert ks.find_iis(minimize(0, *constraints)).constraints == [constraints[i] for i in (10, 11, 49)]


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILDERS)
def test_an_accurate_answer_needs_no_second_solve(monkeypatch, name):
    problem = solve_accurately(BUILDERS[name](np.random.default_rng(1), 2000))
    with monkeypatch.context() as patch:
        patch.delattr(search, "solve_conic_form")
        patch.delattr(multipliers, "solve_conic_form")
        assert ks.kkt(problem).optimal
    variable = problem.variables()[0]
    assert ks.kkt(problem, values={variable: variable.value + 0.02}).verdict == "not optimal"
