"""`kkt` on ill-conditioned, degenerate and roughly solved problems."""

import math
import re
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from kkt_problems import minimize, solve_accurately

import karush as ks
from benchmarks import maros_meszaros, stress_kkt
from karush.duality.generic.bounds import ExtendedVector, FeasibleSet
from karush.solvers.generic.kkt import solve_with_bounds


def build_cubic_fit():
    year = np.arange(1980, 2021.0)
    t = (year - 2000) / 20
    return year, t**3 - t + 0.02 * np.random.default_rng(0).normal(size=41)


def test_a_small_gradient_of_an_ill_conditioned_fit_proves_nothing():
    year, target = build_cubic_fit()
    design = np.vander(year, 4)
    coefficients = cp.Variable(4)
    problem = minimize(cp.sum_squares(design @ coefficients - target))
    optimum = np.polyfit((year - 2000) / 20, target, 3, full=True)[1][0]
    coefficients.value = np.linalg.lstsq(design, target)[0]
    assert problem.objective.value > 100 * optimum
    report = ks.kkt(problem)
    assert report.verdict == "not optimal"
    assert report.lower <= optimum <= report.upper
    coefficients.value = np.polyfit(year, target, 3)
    assert ks.kkt(problem).verdict != "not optimal"


@pytest.mark.parametrize("norm", [1, 2])
def test_an_ill_conditioned_fit_in_a_norm_is_decided(norm):
    year, target = build_cubic_fit()
    centered = cp.Variable(4)
    reference = solve_accurately(
        minimize(cp.norm(np.vander((year - 2000) / 20, 4) @ centered - target, norm))
    )
    expanded = np.polynomial.Polynomial(centered.value[::-1], domain=[1980, 2020]).convert().coef[::-1]
    x = cp.Variable(4)
    report = ks.kkt(minimize(cp.norm(np.vander(year, 4) @ x - target, norm)), values={x: expanded})
    assert report.optimal
    assert report.lower - 1e-9 <= reference.value <= report.upper + 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("to_matrix", [np.array, sp.csr_array])
@pytest.mark.parametrize("exponent", [10, 18, 22])
def test_a_quad_form_constraint_keeps_its_small_eigenvalue(exponent, to_matrix):
    x = cp.Variable(40)
    matrix = np.eye(40)
    matrix[:2, :2] = [[1, 1], [1, 1 + 4.0**-exponent]]
    problem = minimize(-x[1], cp.quad_form(x, to_matrix(matrix), assume_PSD=True) <= 1)
    for factor in (1, 2):
        report = ks.kkt(problem, values={x: factor * 2.0**exponent * np.r_[-1, 1, np.zeros(38)]})
        assert report.lower <= -(2.0**exponent) <= report.upper
        assert report.verdict != ("not optimal" if factor == 1 else "optimal")


@pytest.mark.slow
@pytest.mark.parametrize("margin", [30, 1e3, 1e6])
def test_an_unattained_infimum_of_zero_is_never_optimal(margin):
    w = cp.Variable()
    report = ks.kkt(minimize(cp.sum(cp.logistic(-w * np.array([1, 2])))), values={w: margin})
    assert not report.optimal
    assert report.lower <= 0 <= report.upper


def test_a_tiny_optimum_from_cancellation_is_not_taken_for_zero():
    x = cp.Variable()
    gap = 2.0**-30
    problem = minimize(cp.abs(x - 1) + cp.abs(x - 1 - gap))
    assert ks.kkt(problem, values={x: 1 - gap}).verdict == "not optimal"
    report = ks.kkt(problem, values={x: 1})
    assert report.verdict != "not optimal"
    assert 0 < report.lower <= gap <= report.upper


@pytest.mark.slow
def test_a_violation_that_rounding_hides_gives_no_upper_bound():
    x = cp.Variable(2)
    problem = minimize(x[0], *(cp.norm(x - [1, side]) <= 1 for side in (1, -1)))
    assert ks.kkt(problem, values={x: [1 - 1e-8, 0]}).upper >= 1


def test_variables_that_the_constraints_force_to_zero():
    x = cp.Variable(3)
    assert ks.kkt(solve_accurately(minimize(cp.sum(x), x[0] >= 1, x[1] + 2 * x[2] == 0, x >= 0))).optimal


def test_an_optimum_of_zero_with_no_constant():
    t = cp.Variable(3)
    u = cp.Variable(3)
    report = ks.kkt(solve_accurately(minimize(cp.sum(t), -t <= u, u <= t)))
    assert report.optimal
    assert report.lower <= 0 <= report.upper


@pytest.mark.parametrize("slope", [1e-6, 1e-12, 1e-30])
def test_a_tiny_slope_along_a_ray_is_no_optimum(slope):
    x = cp.Variable(2)
    x.value = [1, 0]
    report = ks.kkt(minimize(cp.square(x[0] - 1) + 1 - slope * x[1], x[1] >= 0))
    assert not report.optimal
    assert report.lower == -np.inf


@pytest.mark.parametrize("difference", [1e-8, 1e-11, 1e-14])
def test_nearly_equal_columns_are_not_taken_for_equal(difference):
    x = cp.Variable(2)
    x.value = [0.25, 0.25]  # optimal if the columns were equal; the optimal value is 0
    report = ks.kkt(minimize(cp.sum_squares(np.array([[1, 1], [1, 1 + difference]]) @ x - [0, 1])))
    assert not report.optimal
    assert report.lower <= 0


def test_dependent_columns_are_decided():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(30, 3))
    b = rng.normal(size=30)
    for extra in (A[:, 0], A[:, 0] + 0.3 * A[:, 1]):
        design = np.column_stack([A, extra])
        x = cp.Variable(4)
        x.value = np.linalg.lstsq(design, b)[0]
        assert ks.kkt(minimize(cp.sum_squares(design @ x - b))).optimal


def test_a_large_variable_hides_no_violation():
    x = cp.Variable(2)
    x.value = [1e9, 0.5]
    assert not ks.kkt(minimize(x[0], x[0] >= 1e9, x[1] >= 1)).optimal


def test_the_only_feasible_point_is_not_called_wrong():
    x = cp.Variable(2)
    x.value = [1, 0]  # two discs touch here, and no multipliers exist
    report = ks.kkt(minimize(cp.sum_squares(x), *(cp.sum_squares(x - [1, side]) <= 1 for side in (1, -1))))
    assert report.verdict != "not optimal"
    assert report.lower <= 1 <= report.upper


def test_a_rough_answer_is_given_the_accuracy_that_it_reaches():
    x = cp.Variable(2)
    problem = solve_accurately(minimize(cp.sum(x), x >= 1))
    x.value = [1.00005, 1]
    report = ks.kkt(problem)
    assert report.verdict == "not optimal"
    assert report.accuracy == pytest.approx(2.5e-5, rel=0.01)
    assert "approximately optimal" in report.reason
    assert ks.kkt(problem, tol=float(re.search(r"pass tol=(\S+)\.$", report.reason)[1])).optimal


def test_bounds_of_a_maximisation():
    x = cp.Variable(value=0.0)
    report = ks.kkt(cp.Problem(cp.Maximize(3 - cp.square(x - 1))))
    assert (report.verdict, report.objective) == ("not optimal", 2)
    assert 2.9 <= report.lower <= 3 <= report.upper <= 3.1


def test_residuals_have_twice_the_digits_of_float64():
    rng = np.random.default_rng(0)
    M = rng.normal(size=(5, 200)) * 10.0 ** rng.integers(-8, 9, (5, 200))
    high = rng.normal(size=200)
    u = ExtendedVector(high, 1e-17 * high * rng.uniform(-1, 1, 200))
    rhs = M @ high
    residual, magnitudes = FeasibleSet(sp.csr_array(M), rhs, [], 200).compute_residual(u)
    exact_u = [Fraction(a) + Fraction(b) for a, b in zip(u.high, u.low, strict=True)]
    for index, row in enumerate(M):
        expected = sum(Fraction(a) * b for a, b in zip(row, exact_u, strict=True)) - Fraction(rhs[index])
        assert abs(Fraction(residual[index]) - expected) <= 1e-29 * magnitudes[index]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(24), 54, 63, 111, 150, 159, 171, 234])
def test_no_false_statement_on_hostile_problems(seed):
    faults = [fault for *_, fault in stress_kkt.check_seed(seed)]
    assert len(faults) >= 2
    assert not any(faults)


@pytest.mark.slow
def test_the_upper_bound_includes_the_effect_of_noise(data_dir):
    for _, problem, *_ in maros_meszaros.generate_answers(
        data_dir / "maros_meszaros", "QBORE3D", "rescaled", 11
    ):
        report = ks.kkt(problem)
        assert report.lower <= report.upper
        assert math.isfinite(report.relative_gap) or not math.isfinite(report.upper - report.lower)


@pytest.mark.slow
@pytest.mark.parametrize("variant", maros_meszaros.VARIANTS)
@pytest.mark.parametrize("name", ["HS21", "HS51", "QAFIRO", "QPCBLEND", "QSC205", "QBRANDY", "DUALC8"])
def test_maros_meszaros(data_dir, name, variant):
    kinds = set()
    for setting, *answer in maros_meszaros.generate_answers(data_dir / "maros_meszaros", name, variant, 0):
        kind, report, is_false = maros_meszaros.judge_answer(*answer)
        assert not is_false, setting
        assert kind != "accurate" or report.optimal, setting
        kinds.add(kind)
    assert "accurate" in kinds


def test_a_small_degenerate_problem_is_solved_to_rounding():
    x = cp.Variable(2)
    problem = minimize(cp.sum_squares(x - [2, 1]), cp.sum(x) <= 1, x >= 0)  # x₂ and its multiplier are both 0
    report = solve_with_bounds(problem)
    assert report.optimal
    assert report.solution[x] == pytest.approx([1, 0], abs=1e-14)
    assert report.constraints[1].multiplier == pytest.approx([0, 0], abs=1e-14)
