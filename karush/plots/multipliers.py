"""The multipliers against the margins, where complementary slackness can be seen."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.special import expit

from karush.core.arrays import Array
from karush.models.solution import Solution
from karush.plots import style, views
from karush.plots.decisions import boundary
from karush.plots.fits import get_tube_half_width
from karush.plots.views import Names

if TYPE_CHECKING:
    import cvxpy as cp

ANNOTATION_STYLE: dict[str, Any] = {"textcoords": "offset points", "fontsize": "small", "color": style.BLACK}
X_LABELS = {
    "classification": "functional margin m = y·f(x)",
    "regression": "residual y − f(x)",
    "outlier detection": "f(x) = βᵀφ(x) − ρ",
}


def staircase(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """Plot each Lagrange multiplier against m = y·f(x), with the curve that the KKT conditions allow.

    For the hinge loss α = λ if m < 1 and α = 0 if m > 1. For the logistic loss α = λ·σ(−m).
    Regression has α − α* against the residual y − f(x), and the one-class SVM has α against f(x).

    Parameters
    ----------
    solution : Solution
        A result of `ks.solve`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `solution` is not a Solution.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> solution = ks.solve(ks.Penalized(), [[0, 0], [2, 1]], [-1, 1])
    >>> ax = ks.plots.staircase(solution, ax=Figure().add_subplot())
    >>> ax.get_ylabel()
    'Lagrange multiplier α'
    """
    solution = style.check_solution(solution)
    rows = style.select_rows(solution)
    data = solution.data
    ax = style.get_axes(ax)
    weights = data.scatter_to_all_rows(data.weights)[rows]
    is_regression = data.task == "regression"
    multipliers = (solution.coefficients if is_regression else solution.alpha)[rows] / weights
    margins = solution.margins[rows]
    if data.task == "classification":
        title = _draw_classifier_curve(ax, solution, margins, multipliers)
        style.draw_points(ax, np.column_stack([margins, multipliers]), data.codes[rows])
    else:
        title = (_draw_tube_steps if is_regression else _draw_one_class_steps)(ax, solution, margins)
        has_slack = np.asarray(solution.xi)[rows] > 0
        style.draw_points(ax, np.column_stack([margins, multipliers]), has_slack.astype(int))
    x_label = "f of the true class minus the best other f" if len(data.classes) > 2 else X_LABELS[data.task]
    y_label = "Lagrange multipliers α − α*" if is_regression else "Lagrange multiplier α"
    y_label += "" if np.all(data.weights == 1) else ", divided by the weight"
    title = title if solution.certificate.optimal else "Not optimal"
    return style.label_axes(ax, [x_label, y_label], title, style.create_legend(data.classes), columns=2)


def _draw_classifier_curve(ax: Axes, solution: Solution, margins: Array, alpha: Array) -> str:
    """Draw the pairs (m, α) that the KKT conditions allow, and return the title."""
    bound, name = (1.0, "1") if solution.lam is None else (solution.lam, "λ")
    if solution.rho is not None:  # the reported α has been divided by ρ
        name = "1/(nρ)"
    top = bound if 0 < bound < np.inf else 1.25 * alpha.max() or 1.0
    low, high = views.compute_limits(np.r_[margins, -0.5, 2.5][:, None], 0.05)[0]
    ax.set_xlim(low, high)
    if solution.xi is None:
        m = np.union1d(np.linspace(low, high, 50), np.linspace(max(low, -8), min(high, 8), 100))
        if len(solution.classes) == 2:
            _draw_curve(ax, m, top * expit(-m), "α = λ·σ(−m)" if solution.lam else "α = σ(−m)")
    elif solution.mu is None:  # the squared hinge
        top = 2 * bound * (1 - low)
        _draw_curve(ax, [low, 1, high], [top, 0, 0], "α = 2λ·max(0, 1 − m)")
    elif bound == np.inf:
        _draw_curve(ax, [1, 1, high], [2 * top, 0, 0])
        _annotate_steps(ax, 1, top, "", "on the margin: α ≥ 0", "outside the margin: α = 0")
    elif bound == 0:
        _draw_curve(ax, [low, high], [0, 0])
    else:
        _draw_curve(ax, [low, 1, 1, high], [top, top, 0, 0])
        texts = (
            f"margin violated: α = {name}",
            f"on the margin:\n0 ≤ α ≤ {name}",
            "outside the margin: α = 0",
        )
        _annotate_steps(ax, 1, top, *texts)
    ax.axvline(0, color=style.GREY, ls=":", lw=1, label="boundary m = 0")
    ax.set_ylim(-0.16 * top, 1.18 * max(top, alpha.max()))
    return "Every data point has α > 0" if solution.xi is None else "The functional margin decides α"


def _draw_tube_steps(ax: Axes, solution: Solution, residuals: Array) -> str:
    epsilon = get_tube_half_width(solution)
    top = _get_upper_bound(solution)
    high = 1.1 * max(np.abs(residuals).max(), 1.5 * epsilon) or 1.0
    _draw_curve(ax, [-high, -epsilon, -epsilon, epsilon, epsilon, high], np.repeat([-top, 0, top], 2))
    ax.axvspan(
        -epsilon, epsilon, color=style.REGION_COLOURS[0], zorder=0, label="inside the tube: α = α* = 0"
    )
    edge = ax.get_yaxis_transform()
    ax.annotate("above the tube: α = λ", (1, top), (-6, 10), xycoords=edge, ha="right", **ANNOTATION_STYLE)
    ax.annotate("below the tube: α* = λ", (0, -top), (6, -18), xycoords=edge, **ANNOTATION_STYLE)
    ax.set(xlim=(-high, high), ylim=(-1.35 * top, 1.35 * top))
    return "The residual decides α and α*"


def _draw_one_class_steps(ax: Axes, solution: Solution, f: Array) -> str:
    top = _get_upper_bound(solution)
    size = np.abs(f).max() if not np.all(solution.on_margin) else abs(solution.beta0) or 1.0
    low, high = views.compute_limits(np.r_[f, -size / 2, size / 2][:, None], 0.05)[0]
    _draw_curve(ax, [low, 0, 0, high], [top, top, 0, 0])
    ax.set(xlim=(low, high), ylim=(-0.16 * top, 1.18 * top))
    _annotate_steps(ax, 0, top, "outlier: α = 1/(νn)", "on the boundary:\n0 ≤ α ≤ 1/(νn)", "inlier: α = 0")
    return "The decision function decides α"


def _get_upper_bound(solution: Solution) -> float:
    """The upper bound on α for a weight of 1, which is α + μ."""
    return float((solution.alpha + solution.mu).sum() / solution.data.weights.sum())


def _draw_curve(ax: Axes, x: ArrayLike, y: ArrayLike, label: str = "complementary slackness") -> None:
    ax.plot(x, y, color=style.LIGHT_GREY, lw=4, zorder=1, label=label)


def _annotate_steps(ax: Axes, step: float, top: float, upper: str, middle: str, lower: str) -> None:
    """Label the three parts of a curve that falls from `top` to 0 at x = `step`."""
    edge = ax.get_yaxis_transform()
    low, high = ax.get_xlim()
    offset, align = (10, "left") if high - step > 0.35 * (high - low) else (-10, "right")
    ax.annotate(upper, (0, top), (6, 10), xycoords=edge, **ANNOTATION_STYLE)
    ax.annotate(middle, (step, top / 2), (offset, 0), ha=align, **ANNOTATION_STYLE)
    ax.annotate(lower, (1, 0), (-6, -18), xycoords=edge, ha="right", **ANNOTATION_STYLE)


def kkt(solution: Solution | cp.Problem, *, names: Names = None, ax: Any = None) -> Any:
    """Plot the KKT conditions of a Solution, or of a CVXPY problem in two unknowns.

    A Solution gets `boundary` beside `staircase`. A CVXPY problem gets the contours of its objective f,
    its feasible set, its optimum, and −∇f in the cone of the gradients of the active constraints.

    Parameters
    ----------
    solution : Solution or cvxpy.Problem
        A result of `ks.solve`, or a convex problem in one vector of two entries or in two scalars.
        The problem need not be solved, and is left as it was.
    names : sequence of str, optional
        A name for each column or unknown; by default those of a DataFrame or of the variables.
    ax : matplotlib.axes.Axes or a pair of them, optional
        The axes to draw on, a pair for a Solution; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes or a pair of them
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `solution` is neither a Solution nor a problem in two unknowns with an optimum, `names` has
        the wrong length, or `ax` has the wrong number of axes.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> solution = ks.solve(ks.Penalized(), [[0, 0], [2, 1]], [-1, 1])
    >>> left, right = ks.plots.kkt(solution, ax=Figure().subplots(1, 2))
    >>> left.get_ylabel(), right.get_ylabel()
    ('x₂', 'Lagrange multiplier α')
    """
    if not isinstance(solution, Solution) and not hasattr(solution, "get_params"):
        from karush.plots.problem.optimum import draw_optimum  # imports CVXPY, which is slow

        return draw_optimum(solution, names, ax)
    solution = style.check_solution(solution)  # before a figure opens
    if ax is None:
        ax = style.create_axes_pair(style.create_figure())
    if np.array(ax, dtype=object).shape != (2,):
        raise ValueError("kkt draws two panels, so ax must be a pair, as from plt.subplots(1, 2).")
    boundary(solution, names=names, ax=ax[0])
    staircase(solution, ax=ax[1])
    return ax
