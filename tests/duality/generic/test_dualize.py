"""The derived dual against the primal's own solve: its value, multipliers and solution."""

import json
import pickle

import cvxpy as cp
import dualize_problems
import kkt_problems
import numpy as np
import pytest
import scipy.sparse as sp
from cvxpy.constraints import OpRelEntrConeQuad
from cvxpy.transforms.partial_optimize import partial_optimize
from dualize_generator import generate_problem
from kkt_problems import A, Q, b, c, inside, maximize, minimize, solve_accurately, squares

import karush as ks
from benchmarks.maros_meszaros import load_program

pytestmark = pytest.mark.filterwarnings("ignore:You are solving a parameterized problem that is not DPP")

# CVXPY reports no multipliers for approximated cones, and those of the others here are not unique.
AMBIGUOUS_MULTIPLIERS = {*dualize_problems.APPROXIMATED_CONES, "new axis", "duplicate constraint"}


def solve_dual(problem):
    dual = ks.dualize(problem)
    assert dual.problem.is_dcp()
    assert type(dual.problem.objective) is not type(problem.objective)
    solve_accurately(dual.problem)
    return dual


def assert_equal_values(problem, dual):
    assert dual.problem.value == pytest.approx(solve_accurately(problem).value, rel=1e-6, abs=1e-6)


def assert_equal_multipliers(problem, dual):
    for constraint, multiplier in zip(problem.constraints, dual.multipliers, strict=True):
        is_list = isinstance(constraint.dual_value, list)
        assert isinstance(multiplier, list) == is_list
        parts = multiplier if is_list else [multiplier]
        for expected, part in zip(constraint.dual_variables, parts, strict=True):
            assert part.shape == expected.shape
            if part.size:
                np.testing.assert_allclose(np.ravel(part.value), np.ravel(expected.value), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", kkt_problems.PROBLEMS | kkt_problems.OPTIMUM_ZERO)
def test_dual_has_the_value_and_multipliers_and_recovers_an_optimal_point(name):
    problem = (kkt_problems.PROBLEMS | kkt_problems.OPTIMUM_ZERO)[name]()
    dual = solve_dual(problem)
    assert ks.kkt(problem, values=dual.recover_primal()).optimal
    assert_equal_values(problem, dual)
    assert_equal_multipliers(problem, dual)


@pytest.mark.parametrize("name", dualize_problems.PROBLEMS)
def test_dual_of_each_cone_attribute_and_atom(name):
    problem = dualize_problems.PROBLEMS[name]()
    dual = solve_dual(problem)
    assert repr(dual).startswith(dual.problem.objective.NAME)
    assert_equal_values(problem, dual)
    if name not in AMBIGUOUS_MULTIPLIERS:
        assert_equal_multipliers(problem, dual)
    recovered = dual.recover_primal()
    assert list(map(id, recovered)) == list(map(id, problem.variables()))
    for variable, value in recovered.items():
        expected = variable.value if variable.sparse_idx is None else variable.value_sparse
        assert value.shape == variable.shape
        if name not in ("constant objective", "no dual variables"):  # these have many solutions
            np.testing.assert_allclose(
                value, expected.toarray() if sp.issparse(expected) else expected, atol=1e-3
            )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_dual_of_a_random_problem(seed):
    problem = generate_problem(seed)
    dual = solve_dual(problem)
    report = ks.kkt(problem, values=dual.recover_primal())
    assert report.verdict != "not optimal"
    expected = solve_accurately(problem).value
    if ks.kkt(problem).verdict == "not optimal":  # then the reference is the better point that kkt finds
        expected = report.upper if isinstance(problem.objective, cp.Minimize) else report.lower
    assert dual.problem.value == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["HS21", "HS118", "GENHS28", "QAFIRO", "DUAL1", "PRIMAL1", "CVXQP1_S"])
def test_dual_of_a_maros_meszaros_problem(data_dir, name):
    directory = data_dir / "maros_meszaros"
    problem = load_program(directory / f"{name}.mat", "stored", 0)[0].declare()
    dual = solve_dual(problem)
    expected = json.loads((directory / "optimal_values.json").read_text())[name]
    assert dual.problem.value == pytest.approx(expected, rel=1e-6)
    assert ks.kkt(problem, values=dual.recover_primal()).optimal


def test_dual_of_a_partial_minimum_is_that_of_the_joint_problem():
    x = cp.Variable(5)
    y = cp.Variable(5)
    inner = cp.sum_squares(x - y) + cp.norm1(y)
    envelope = partial_optimize(minimize(inner, y >= -0.1), opt_vars=[y])
    assert_equal_values(minimize(inner + squares(x), y >= -0.1), solve_dual(minimize(envelope + squares(x))))


def test_dual_of_the_operator_entropy_cone_approximates_the_scalar_entropies():
    X, Z = (cp.Variable((2, 2), symmetric=True) for _ in range(2))
    cone = OpRelEntrConeQuad(X, cp.Constant(np.diag([1.0, 2.0])), Z, 3, 3)
    dual = solve_dual(minimize(cp.trace(Z), cone, np.diag([0.5, 3.0]) == X))
    assert dual.problem.value == pytest.approx(0.5 * np.log(0.5) + 3 * np.log(1.5), abs=1e-6)


def test_small_constants_are_neither_zero_nor_symmetric():
    X = cp.Variable((2, 2), symmetric=True)
    dual = ks.dualize(minimize(cp.sum(cp.multiply(np.array([[0, 0], [2e-12, 0]]), X)), X >= 1e-14))
    dual.multipliers[0].value = np.array([[0, 0], [2e-12, 0]])
    assert (dual.stationarity[X].expression.value == 0).all()
    assert dual.problem.objective.value == pytest.approx(2e-26, abs=0)


def test_duplicate_constraints_share_the_multiplier():
    x = cp.Variable()
    dual = solve_dual(minimize(cp.square(x), *[x >= 1] * 2))
    assert sum(multiplier.value for multiplier in dual.multipliers) == pytest.approx(2)


PARAMETRIC_TERMS = {
    "weights": lambda x, t, v, M: t * cp.sum_squares(x) + t * cp.norm(x) + v @ cp.huber(x, t) + v @ cp.abs(x),
    "entropies": lambda x, t, v, M: t * cp.log_sum_exp(x) - v @ cp.log(x) - t * cp.sum(cp.entr(x)),
    "data": lambda x, t, v, M: cp.norm1(M @ x - v) + cp.quad_over_lin(x / v, t) + cp.sum(cp.kl_div(x, v)),
    "quadratic form": lambda x, t, v, M: cp.quad_form(x - v, M) + t * cp.quad_form(x, Q),
    "nested quadratic form": lambda x, t, v, M: cp.pos(cp.quad_form(x - v, M) - t),
    "kronecker": lambda x, t, v, M: cp.norm1(cp.kron(M[:2, :2], x[:, None]) - t) + cp.norm(cp.convolve(v, x)),
    "loop": lambda x, t, v, M: sum(t * cp.abs(M[i % 5] @ x - v[i % 3]) for i in range(10)),
    "sorted product": lambda x, t, v, M: cp.dotsort(x, v),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PARAMETRIC_TERMS)
@pytest.mark.parametrize("has_values", [True, False])
def test_dual_follows_later_values_of_the_parameters(name, has_values):
    parameters = [cp.Parameter(nonneg=True), cp.Parameter(5, nonneg=True), cp.Parameter((5, 5), PSD=True)]
    value_sets = [(0.5, inside, Q / 9), (3.0, inside[::-1] * 2, A[:3].T @ A[:3])]

    def assign_values(values):
        for parameter, value in zip(parameters, values, strict=True):
            parameter.value = value

    if has_values:
        assign_values(value_sets[0])
    x = cp.Variable(5, bounds=[-parameters[0], parameters[1]])
    problem = minimize(squares(x) + PARAMETRIC_TERMS[name](x, *parameters), cp.sum(x) == parameters[0])
    dual = ks.dualize(problem)
    for values in value_sets:
        assign_values(values)
        solve_accurately(dual.problem)
        assert_equal_values(problem, dual)
        np.testing.assert_allclose(dual.recover_primal()[x], x.value, atol=1e-3)


def test_dual_follows_which_entries_of_a_parameter_are_infinite():
    x = cp.Variable(2)
    bound = cp.Parameter(2, value=[np.inf, 0.0])
    dual = ks.dualize(minimize(cp.sum_squares(x - [1, 2]), x <= bound))
    assert solve_accurately(dual.problem).value == pytest.approx(4)
    bound.value = np.array([0.0, np.inf])
    assert solve_accurately(dual.problem).value == pytest.approx(1)
    assert dual.multipliers[0].value == pytest.approx([2, 0], abs=1e-6)


def test_a_weight_that_is_zero_is_never_a_divisor():
    x = cp.Variable(5)
    weight = cp.Parameter(nonneg=True, value=1.0)
    problem = minimize(squares(x) + weight * cp.sum_squares(x))
    stale = ks.dualize(problem)
    weight.value = 0.0
    with pytest.raises(ValueError, match="Division by zero"):
        stale.problem.solve()
    dual = ks.dualize(problem)
    weight.value = 2.0
    solve_accurately(dual.problem)
    assert_equal_values(problem, dual)


def test_value_is_finite_when_the_solution_is_on_the_boundary_of_a_conjugate():
    x = cp.Variable()
    dual = ks.dualize(minimize(cp.logistic(x)))
    (v,) = dual.problem.variables()
    v.value = -1e-12
    assert dual.problem.objective.value == pytest.approx(0, abs=1e-9)
    v.value = -1e-3
    assert dual.problem.objective.value == -np.inf


def test_primal_is_unchanged_and_the_dual_can_be_pickled():
    x = cp.Variable(5, value=c)
    constraint = cp.norm(x) <= 0.1
    problem = minimize(cp.sum(cp.logistic(A @ x - b)), constraint)
    text = str(problem)
    dual = solve_dual(problem)
    dual.recover_primal()
    assert (str(problem), problem.status, constraint.dual_value, constraint.label) == (text, None, None, None)
    assert (x.value == c).all()
    copy = pickle.loads(pickle.dumps(ks.dualize(problem).problem))
    assert solve_accurately(copy).value == pytest.approx(dual.problem.value)


def test_infeasible_and_unbounded_problems_swap_their_statuses():
    x = cp.Variable(2)
    infeasible = solve_dual(minimize(cp.sum_squares(x), x >= 1, cp.sum(x) <= 1))
    assert (infeasible.problem.status, infeasible.problem.value) == ("unbounded", np.inf)
    unbounded = solve_dual(maximize(cp.sum(x), x[0] <= 1))
    assert (unbounded.problem.status, unbounded.problem.value) == ("infeasible", np.inf)
    with pytest.raises(ValueError, match="status is 'infeasible'"):
        unbounded.recover_primal()


def test_recovery_needs_a_solved_dual():
    with pytest.raises(ValueError, match="unsolved"):
        ks.dualize(minimize(squares(cp.Variable(5)))).recover_primal()


REFUSALS = {
    "objective: n is an integer variable": lambda x: minimize(
        cp.sum(x) + cp.Variable(name="n", integer=True)
    ),
    "constraint 0: z is an integer": lambda x: minimize(0, x <= cp.Variable(name="z", boolean=True)),
    r"constraint 0: FiniteSet\(x\[0\].* is a discrete": lambda x: minimize(0, cp.FiniteSet(x[0], [1, 2])),
    "objective: z is complex": lambda x: minimize(cp.abs(cp.Variable(name="z", complex=True))),
    "objective: 0.1j is complex": lambda x: minimize(cp.norm(x - 1j)),
    r"objective: sqrt\(abs\(x\)\) is neither": lambda x: minimize(cp.norm(x) + cp.sum(cp.sqrt(cp.abs(x)))),
    r"objective: sum\(log\(x\)\) is not convex": lambda x: minimize(cp.sum(cp.log(x))),
    r"objective: norm\(x\) is not concave": lambda x: maximize(cp.norm(x)),
    r"sphere: norm\(x\) == 1 is not a convex": lambda x: minimize(0, (cp.norm(x) == 1).set_label("sphere")),
    r"quad_form\(x, .*\) is not convex": lambda x: minimize(cp.quad_form(x, np.diag([1, -1e-11]), True)),
    "NaN": lambda x: minimize(cp.norm(x - np.array([1, np.nan]))),
    "infinite and not an inequality's bound": lambda x: minimize(0, x == np.inf),
    "infinite bound of constraint 0": lambda x: minimize(0, x >= np.inf),
    "perspective": lambda x: minimize(cp.perspective(cp.norm(x - cp.Parameter()), cp.Variable(nonneg=True))),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal_names_the_term(message):
    with pytest.raises(ks.UnsupportedProblemError, match=message):
        ks.dualize(REFUSALS[message](cp.Variable(2, name="x")))


def test_argument_must_be_a_problem():
    with pytest.raises(TypeError, match="not Penalized"):
        ks.dualize(ks.Penalized())
