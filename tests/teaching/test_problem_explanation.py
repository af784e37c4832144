import re

import cvxpy as cp
import numpy as np
import pytest

import karush as ks
from tests.teaching.latex import compile_latex, requires_latex


def get_text(problem, **options):
    return " ".join(str(ks.explain(problem, **options)).split())


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("operator", "bound"), [("__ge__", 3), ("__le__", -3), ("__eq__", 3), ("__eq__", -3)]
)
def test_shadow_price_is_the_derivative_of_the_optimal_value(sign, operator, bound):
    x = cp.Variable(name="x")
    objective = cp.Minimize(x**2) if sign > 0 else cp.Maximize(-(x**2))
    problem = cp.Problem(objective, [getattr(x, operator)(bound)])
    text = get_text(problem, sections="sensitivity")
    price = re.search(r"[λν] = (\S+) both one-sided derivatives agree", text)[1]
    assert float(price.replace("−", "-")) == pytest.approx(2 * sign * bound)
    assert (x.value, problem.status, problem.constraints[0].dual_value) == (None, None, None)


def test_duplicate_constraint_has_one_sided_derivatives():
    x = cp.Variable(name="x")
    text = get_text(cp.Problem(cp.Minimize(x**2), [x >= 1, 2 * x >= 2]), sections="sensitivity")
    assert "not unique: the one-sided derivatives are 0 (left) and 2 (right)" in text
    assert "not unique: the one-sided derivatives are 0 (left) and 1 (right)" in text


def test_standard_form_program_has_the_textbook_dual():
    generator = np.random.default_rng(0)
    A = generator.uniform(size=(6, 9))
    x = cp.Variable(9)
    problem = cp.Problem(cp.Minimize(generator.uniform(size=9) @ x), [A @ x == A.sum(axis=1), x >= 0])
    text = get_text(problem, rows=2)
    assert "L(x, ν, λ) = cᵀx + νᵀ(Ax − b) − λᵀx" in text
    assert "maximise −bᵀν" in text
    assert "affine, and need no strictly feasible point" in text
    assert not re.search(r"var\d", text)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["discs", "square", "root"])
@pytest.mark.parametrize("is_solved", [False, True])
def test_missing_multipliers_are_not_blamed_on_the_point(case, is_solved):
    x = cp.Variable(2, name="x")
    t = cp.Variable(name="t")
    discs = [cp.sum_squares(x - [1, side]) <= 1 for side in (1, -1)]
    problem, values = {
        "discs": (cp.Problem(cp.Minimize(cp.sum_squares(x)), discs), {x: [1, 0]}),
        "square": (cp.Problem(cp.Minimize(t), [t**2 <= 0]), {t: 0}),
        "root": (cp.Problem(cp.Maximize(cp.sqrt(t)), [t <= 0]), {t: 0}),
    }[case]
    text = get_text(problem, values=values if is_solved else None)
    assert "no Lagrange multipliers exist" in text
    assert "It fails" in text
    assert "not optimal" not in text.lower()


def test_failure_of_slaters_condition_does_not_imply_missing_multipliers():
    x = cp.Variable(2, name="x")
    text = get_text(cp.Problem(cp.Minimize(x[0]), [x[0] >= 1, x[1] ** 2 <= 0]))
    assert "It fails" in text
    assert "no Lagrange multipliers exist" not in text


def test_slater_point_is_strictly_feasible():
    x = cp.Variable(name="x")
    text = get_text(cp.Problem(cp.Minimize(x), [(x - 3) ** 2 <= 1]), sections="slater")
    assert 2 < float(re.search(r"It holds.* x = (\S+)", text)[1]) < 4


def test_wrong_point_and_problems_without_a_solution_are_described():
    x = cp.Variable(name="x")
    text = get_text(cp.Problem(cp.Minimize(x), [x >= 1]), values={x: 0})
    assert "The proposed point is NOT optimal" in text
    assert "violated" in text
    assert "infeasibility certificate" in get_text(cp.Problem(cp.Minimize(x), [x >= 1, x <= 0]))
    assert "unbounded, so p* = −∞" in get_text(cp.Problem(cp.Minimize(x), [x <= 0]))
    with pytest.raises(ValueError, match="convex"):
        ks.explain(cp.Problem(cp.Maximize(x**2)))


@pytest.mark.slow
def test_large_problem_stays_short():
    x = cp.Variable(200)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x)), [x[i] >= i % 3 - 0.5 for i in range(200)])
    explanation = ks.explain(problem)
    assert len(str(explanation)) < 12_000
    assert len(explanation.to_frame()) == 200


@requires_latex
@pytest.mark.slow
def test_names_stay_text_and_cones_are_typeset(tmp_path):
    name = r"<b>$\input{a}_%"
    x = cp.Variable(2, name=name, nonneg=True)
    S = cp.Variable((2, 2), symmetric=True, name="my_matrix")
    constraints = [(cp.sum(x) >= 1).set_label(name), cp.SOC(cp.trace(S), x), S >> 0]
    problem = cp.Problem(cp.Minimize(cp.trace(S) + cp.log_sum_exp(x)), constraints)
    for values in (None, {x: [0, 0], S: np.eye(2)}):
        explanation = ks.explain(problem, values=values)
        assert name in str(explanation)
        assert "<b>" not in explanation._repr_html_() + explanation.to_markdown()
        assert "Output written" in compile_latex(explanation.to_latex(), tmp_path)


def test_gradient_terms_add_up_to_zero():
    x = cp.Variable(2, name="x")
    text = get_text(cp.Problem(cp.Minimize(cp.sum_squares(x)), [x[0] + 2 * x[1] >= 5]), sections="conditions")
    assert "the objective (2, 4) constraint 0 (−2, −4) sum, ∇L (0, 0)" in text


def test_opposite_inequalities_have_unbounded_multipliers():
    x = cp.Variable(name="x")
    text = get_text(cp.Problem(cp.Minimize(x**2), [x >= 1, x <= 1]), sections="sensitivity")
    assert "not unique: slope 2 to the left; infeasible" in text
    assert "not unique: slope 0 to the right; infeasible" in text


def test_weakly_active_constraint_has_the_shadow_price_zero():
    x = cp.Variable(name="x")
    assert "λ = 0 both" in get_text(cp.Problem(cp.Minimize(x**2), [x >= 0]), sections="sensitivity")
