"""The geometry behind the margin: distance to a hyperplane, and the classes' convex hulls."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix, to_dense
from karush.core.data import Data, as_matrix
from karush.core.parameters import check_number
from karush.models.solution import Solution
from karush.plots import style, views
from karush.plots.fits import get_decision_values
from karush.plots.views import Names

DIRECTION_COUNT = 360
OVERLAP_TOLERANCE = 1e-6  # relative to each column's range
MAX_DISTANCE_LABELS = 12  # that are written beside their lines
STAR_STYLE: dict[str, Any] = {"marker": "*", "ms": 20, "mfc": style.YELLOW, "color": "black", "zorder": 5}


def distance(beta: ArrayLike, beta0: float, points: Matrix, *, ax: Axes | None = None) -> Axes:
    """Plot the hyperplane β₀ + βᵀx = 0, its normal, and the signed distances (β₀ + βᵀx)/‖β‖.

    Parameters
    ----------
    beta : array-like of shape (p,)
        The normal.
    beta0 : float
        The intercept.
    points : array-like of shape (p,) or (n, p)
        One point or several.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `beta` is zero, or its length is not that of a point.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> ax = ks.plots.distance([3, 4], -5, [3, 4], ax=Figure().add_subplot())
    >>> ax.texts[-1].get_text()
    '+4'
    """
    beta = as_matrix(np.reshape(beta, (1, -1)), "beta")[0]
    X = as_matrix(np.reshape(points, (1, -1)) if np.ndim(points) < 2 else points, "points")
    if X.shape[1] != len(beta):
        raise ValueError(f"beta has {len(beta)} entries and each point has {X.shape[1]}; they must agree.")
    if not beta.any():
        raise ValueError("beta is zero, so there is no hyperplane. Give it a nonzero entry.")
    X = X[style.sample_rows(np.zeros(X.shape[0]))]
    signed = (X @ beta + check_number("beta0", beta0)) / np.linalg.norm(beta)
    normal = beta / np.linalg.norm(beta)
    if len(beta) == 2:
        positions = to_dense(X)
        labels = ["x₁", "x₂"]
    else:
        positions = np.column_stack(
            [views.compute_components(to_dense(X) - np.outer(signed, normal), 1), signed]
        )
        normal = np.array([0.0, 1.0])
        labels = ["along the hyperplane", "along β"]
    ax = style.get_axes(ax)
    projections = positions - np.outer(signed, normal)
    along = np.array([normal[1], -normal[0]])
    size = np.ptp(np.vstack([positions, projections]), axis=0).max() or 1.0
    base = projections[np.argmin(projections @ along)] - 0.35 * size * along
    tip = base + 0.35 * size * normal
    ax.axline(tuple(base), tuple(base + size * along), color=style.BLACK, lw=1.8, label="β₀ + βᵀx = 0")
    ax.annotate("", tuple(tip), tuple(base), arrowprops={"arrowstyle": "-|>", "shrinkA": 0, "lw": 1.5})
    ax.annotate("direction of β", tuple(tip), (0, 6), textcoords="offset points", ha="center")
    segments = np.stack([positions, projections, np.full_like(positions, np.nan)], axis=1).reshape(-1, 2)
    ax.plot(*segments.T, color=style.RED, ls="--", label="signed distance f(x)/‖β‖")
    for middle, value in (
        zip((positions + projections) / 2, signed, strict=True)
        if len(positions) <= MAX_DISTANCE_LABELS
        else ()
    ):
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        ax.text(middle[0], middle[1], f"{value:+.3g}".replace("-", "−"), ha="center", va="center", bbox=box)
    style.draw_points(ax, positions, (signed >= 0).astype(int))
    views.set_limits(
        ax, np.vstack([positions, projections, base - 0.2 * size * along, tip + 0.1 * size * normal])
    )
    return style.label_axes(ax, labels, "Distance to a hyperplane")


def hulls(solution: Solution, *, names: Names = None, ax: Axes | None = None) -> Axes:
    """Plot each class's convex hull, and the nearest points Σuᵢxᵢ with u = 2α/Σα.

    A soft margin bounds each u, so its hulls are the reduced ones. Beyond two linear columns, feature
    space is projected so that f(x) is the vertical axis.

    Parameters
    ----------
    solution : Solution
        A result of `ks.solve`.
    names : sequence of str, optional
        A name for each column; by default those of a DataFrame.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `solution` is not that of a classifier with the hinge loss, the L2 penalty, an intercept and β ≠ 0.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> solution = ks.solve(ks.MaxMargin(), [[0, 0], [2, 1]], [-1, 1])
    >>> ax = ks.plots.hulls(solution, ax=Figure().add_subplot())
    >>> ax.get_title()
    'The two convex hulls'
    """
    solution = style.check_solution(solution)
    rows = style.select_rows(solution)
    data = solution.data
    is_hinge_classifier = data.task == "classification" and solution.mu is not None
    if not (is_hinge_classifier and solution.lam and solution.problem.has_intercept and solution.alpha.any()):
        raise ValueError(
            f"The plot of the convex hulls has no meaning for {solution.problem}. It needs a classifier with "
            "the hinge loss, the L2 penalty, an intercept and β ≠ 0, such as ks.MaxMargin()."
        )
    labels = views.get_column_labels(data, names)
    ax = style.get_axes(ax)
    y = data.y
    u = 2 * solution.alpha[data.active_indices] / solution.alpha.sum()
    upper_bounds = np.minimum(2 * solution.lam * data.weights / solution.alpha.sum(), 1)
    is_planar = data.X.shape[1] == 2 and solution.problem.is_linear
    points = to_dense(data.active_X) if is_planar else _project_feature_space(solution, y * u)
    reduced = np.asarray(solution.xi)[data.active_indices].any()
    _fill_hulls(ax, points, y, upper_bounds if reduced else np.ones(len(y)))
    nearest = np.array([u[mask] @ points[mask] for mask in (y < 0, y > 0)])
    ax.plot(*nearest.T, label="nearest points", lw=1.5, **STAR_STYLE)
    step = nearest[1] - nearest[0]
    middle = nearest.mean(axis=0)
    if np.linalg.norm(step) > 1e-9 * np.ptp(points):
        horizontal = np.array([step[1], -step[0]]) if is_planar else np.array([1.0, 0.0])
        ax.axline(
            tuple(middle),
            tuple(middle + horizontal),
            color=style.BLACK,
            ls="--",
            lw=1,
            label="their bisector",
        )
    displayed = points[np.searchsorted(data.active_indices, rows)]
    style.draw_points(
        ax, displayed, data.codes[rows], style.get_support_alpha(solution)[rows] * (not reduced)
    )
    if is_planar:
        views.set_limits(ax, displayed)
    labels = labels if is_planar else ["a direction at right angles to β", "f(x)"]
    title = f"Reduced hulls: every u ≤ {upper_bounds.max():.2g}" if reduced else "The two convex hulls"
    return style.label_axes(
        ax, labels, style.format_title(solution, rows, title), style.create_legend(data.classes), columns=2
    )


def overlap(
    X: Matrix, y: ArrayLike, witness: ArrayLike, *, names: Names = None, ax: Axes | None = None
) -> Axes:
    """Plot a point in both classes' convex hulls, which proves that no hyperplane separates them.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, p)
        The rows.
    y : array-like of shape (n,)
        The labels, of two classes.
    witness : array-like of shape (n,)
        The infeasibility certificate u from a hard margin's `NoSolutionError`: Σuᵢyᵢxᵢ = 0.
    names : sequence of str, optional
        A name for each column; by default those of a DataFrame.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `witness` is not a non-negative weight for each row, or its means of the two classes differ.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> X = [[0, 0], [2, 2], [0, 2], [2, 0]]
    >>> ax = ks.plots.overlap(X, [0, 0, 1, 1], [0.5] * 4, ax=Figure().add_subplot())
    >>> ax.lines[0].get_xydata()[0]
    array([1., 1.])
    """
    data = Data.from_arrays(X, y)
    u = np.asarray(witness, dtype=float)
    if u.shape != data.y.shape or u.min() < 0 or not (u[data.y < 0].any() and u[data.y > 0].any()):
        raise ValueError(
            "witness must be the infeasibility certificate of a hard margin's NoSolutionError: a weight for "
            "each data point."
        )
    weights = np.array([u * mask / u[mask].sum() for mask in (data.y < 0, data.y > 0)])
    first, second = weights @ data.X
    ranges = np.ravel(to_dense(data.X.max(axis=0) - data.X.min(axis=0)))
    if not np.allclose(first, second, rtol=1e-12, atol=OVERLAP_TOLERANCE * ranges):
        raise ValueError("witness does not show an overlap: its weighted means of the two classes differ.")
    is_planar = data.X.shape[1] == 2
    ax = style.get_axes(ax)
    labels = views.get_column_labels(data, names) if is_planar else views.COMPONENT_LABELS
    points = to_dense(data.X) if is_planar else views.compute_components(data.X, 2)
    _fill_hulls(ax, points, data.y, np.ones(len(u)))
    ax.plot(*(weights @ points).T, ls="", label="a point in both hulls", **STAR_STYLE)
    rows = style.sample_rows(2 * data.codes + (u > 0))
    style.draw_points(ax, points[rows], data.codes[rows], u[rows])
    views.set_limits(ax, points)
    title = "The hulls overlap" + style.format_sample_note(len(rows), len(u))
    legend = style.create_legend(data.classes, "data points that average to it")
    return style.label_axes(ax, labels, title, legend, columns=2)


def _project_feature_space(solution: Solution, c: Array) -> Array:
    """The side view, sheared so that β = Σcφ(x) points straight up."""
    data = solution.data
    horizontal, f = views.project_side_view(
        data.active_X, get_decision_values(solution)[data.active_indices]
    ).T
    slope = (c @ horizontal) / (c @ f) if c @ f > 1e-9 else 0.0
    return np.column_stack([horizontal - slope * f, f])


def _fill_hulls(ax: Axes, points: Array, y: Array, upper_bounds: Array) -> None:
    for code, mask in enumerate((y < 0, y > 0)):
        vertices = compute_hull_vertices(points[mask], upper_bounds[mask])
        ax.fill(
            *vertices.T, facecolor=(style.get_colour(code), 0.2), edgecolor=style.get_colour(code), lw=1.5
        )


def compute_hull_vertices(points: Array, upper_bounds: Array) -> Array:
    """Vertices of {Σuᵢxᵢ : Σu = 1, 0 ≤ u ≤ upper_bounds}, by greedy maximisation along each direction."""
    scaled = (points - points.mean(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    vertices = []
    for angle in np.linspace(0, 2 * np.pi, DIRECTION_COUNT if len(points) < 10**4 else 60, endpoint=False):
        projections = scaled @ [np.cos(angle), np.sin(angle)]
        order = np.argsort(-projections) if upper_bounds.min() < 1 else projections.argmax(keepdims=True)
        vertices.append(np.diff(np.minimum(np.cumsum(upper_bounds[order]), 1), prepend=0) @ points[order])
    return np.array(vertices)
