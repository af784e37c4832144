import io

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure

import karush as ks

pytestmark = pytest.mark.slow


def draw_plot(plot, *arguments, **options):
    ax = Figure().add_subplot()
    assert plot(*arguments, ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=20)
    return ax


def get_arrows(ax):
    return {text.get_gid(): np.subtract(text.xy, text.xyann) for text in ax.texts if text.get_gid()}


@pytest.mark.parametrize("sign", [1, -1])
def test_curves_match_their_closed_forms(sign):
    x = cp.Variable(2, name="x")
    objective = cp.Minimize(cp.sum_squares(x)) if sign > 0 else cp.Maximize(-cp.sum_squares(x))
    problem = cp.Problem(objective, [(x >= [2, 1]).set_label("floor")])
    multiplier, g = draw_plot(ks.plots.dual_function, problem, "floor", entry=1).lines[0].get_data()
    assert len(g) >= 13
    np.testing.assert_allclose(g, sign * (4 + multiplier - multiplier**2 / 4), atol=1e-4)
    curve, tangent, _ = draw_plot(ks.plots.sensitivity, problem, 0, entry=1).lines
    u, value = curve.get_data()
    np.testing.assert_allclose(value, sign * (4 + np.maximum(1 + u, 0) ** 2), atol=1e-4)
    np.testing.assert_allclose(tangent.get_ydata(), sign * (5 + 2 * tangent.get_xdata()), atol=1e-3)
    assert x.value is None


def test_infinite_values_are_hatched():
    x = cp.Variable(name="x")
    problem = cp.Problem(cp.Minimize(cp.abs(x)), [x >= 1, x <= 2])
    (span,) = draw_plot(ks.plots.sensitivity, problem, 0).patches
    assert span.get_x() == pytest.approx(1, abs=0.01)
    (span,) = draw_plot(ks.plots.dual_function, cp.Problem(problem.objective, [x >= 1]), 0).patches
    assert span.get_x() == pytest.approx(1, abs=0.01)


def test_arrows_are_the_terms_of_stationarity():
    x = cp.Variable(2, name="x")
    problem = cp.Problem(cp.Maximize(3 * x[0] + 2 * x[1]), [x[0] + x[1] <= 4, x[0] <= 3, x >= 0])
    arrows = get_arrows(draw_plot(ks.plots.kkt, problem))
    actual = np.array([arrows[name] for name in ("∇f", "λ₁∇f₁", "λ₂∇f₂")])
    np.testing.assert_allclose(actual * 3 / actual[0, 0], [[3, 2], [2, 2], [1, 0]], atol=1e-3)


def test_subgradient_is_chosen_at_a_kink():
    a = cp.Variable(name="a")
    b = cp.Variable(name="b")
    ax = draw_plot(ks.plots.kkt, cp.Problem(cp.Minimize(cp.abs(a) + cp.abs(b)), [a + 2 * b == 2]))
    descent = get_arrows(ax)["−∇f"]
    np.testing.assert_allclose(descent / abs(descent[1]), [-0.5, -1], atol=1e-3)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_tangent_discs_have_no_multipliers():
    x = cp.Variable(2, name="x")
    discs = [cp.sum_squares(x - [1, side]) <= 1 for side in (1, -1)]
    ax = draw_plot(ks.plots.kkt, cp.Problem(cp.Minimize(cp.sum_squares(x)), discs))
    assert ax.get_title().startswith("No Lagrange multipliers")
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[1, 0]], atol=1e-4)


def test_invalid_arguments_are_named():
    x = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.sum(x)), [x >= 0])
    with pytest.raises(ValueError, match="2 scalar unknowns"):
        ks.plots.kkt(problem)
    with pytest.raises(ValueError, match="entry must be"):
        ks.plots.sensitivity(problem, 0)
    with pytest.raises(ValueError, match="constraint must be"):
        ks.plots.dual_function(problem, "missing")
    with pytest.raises(ValueError, match="unbounded"):
        ks.plots.dual_function(cp.Problem(cp.Maximize(cp.sum(x)), [x >= 0]), 0, entry=0)


def test_weakly_active_constraint_has_no_arrow():
    x = cp.Variable(2, name="x")
    ax = draw_plot(ks.plots.kkt, cp.Problem(cp.Minimize(cp.sum_squares(x)), [x[0] >= 0]))
    assert ax.get_title() == "∇f = 0 at the optimum"
    assert not get_arrows(ax)
