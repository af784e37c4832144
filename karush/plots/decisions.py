"""A solution's decision boundary, margins and probabilities."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix, to_dense
from karush.models.solution import Solution
from karush.plots import style, views
from karush.plots.fits import Fit, build_fit
from karush.plots.tube import draw_by_slack, draw_tube
from karush.plots.views import Grid, Names

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

BOUNDARY_STYLE: dict[str, Any] = {"colors": style.BLACK, "linewidths": 1.8, "label": "boundary f = 0"}
MARGIN_STYLE: dict[str, Any] = {
    "colors": style.BLACK,
    "linewidths": 1,
    "linestyles": "--",
    "label": "margins f = ±1",
}


def boundary(
    solution: Solution | BaseEstimator,
    X: Matrix | ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    names: Names = None,
    slacks: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot the fitted function among the data points, each sized by its Lagrange multiplier α.

    A classifier has the boundary f = 0 and the margins f = ±1, and the one-class SVM the contour f = 0.
    Two columns are drawn as they are. Any other number is projected so that f(x) is the vertical axis.
    Regression has the tube f ± ε: along the column if there is one, and otherwise along f(x).

    Parameters
    ----------
    solution : Solution or estimator
        A result of `ks.solve`, or a fitted estimator of karush.
    X : array-like or sparse matrix of shape (n, p), optional
        For an estimator, the data points. The training data is drawn with its multipliers.
    y : array-like of shape (n,), optional
        For an estimator, their labels or targets.
    names : sequence of str, optional
        A name for each column; by default those of a DataFrame.
    slacks : bool, default True
        Whether to draw each slack ξ as a line to the data point's margin.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `solution` is neither a Solution nor a fitted estimator with `X`, or `names` has the wrong length.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> solution = ks.solve(ks.MaxMargin(), [[0, 0], [2, 1]], [-1, 1])
    >>> ax = ks.plots.boundary(solution, ax=Figure().add_subplot())
    >>> ax.get_title()
    'Hard-margin SVM'
    """
    fit = build_fit(solution, X, y)
    data = fit.data
    labels = views.get_column_labels(data, names)
    ax = style.get_axes(ax)
    if data.task == "regression":
        return draw_tube(ax, fit, labels[0], slacks)
    xi = fit.xi
    if xi is not None and (not slacks or np.count_nonzero(xi) > style.MAX_SLACK_LINES):
        xi = 0 * xi
    if len(data.classes) > 2:
        points, labels = _draw_regions(ax, fit, labels)
    elif fit.has_columns(2):
        points = _draw_plane_view(ax, fit, xi)
    else:
        points = _draw_side_view(ax, fit, xi)
        labels = [labels[0] if data.X.shape[1] == 1 else views.RESIDUAL_COMPONENT_LABEL, "f(x)"]
    if data.task == "outlier detection":
        legend = draw_by_slack(ax, fit, points, ("inside", "on", "outside"), " the boundary")
        return style.label_axes(ax, labels, fit.title, legend, columns=2)
    style.draw_points(ax, points, fit.codes, fit.alpha)
    sizes = [] if fit.alpha is None else ["α > 0: larger with α", "" if fit.alpha.all() else "α = 0"]
    return style.label_axes(ax, labels, fit.title, style.create_legend(data.classes, *sizes))


def _get_sides(fit: Fit) -> tuple[Array, tuple[int, int], tuple[str, str]]:
    """Each point's sign y, the levels of f at which the two signs have no slack, and the regions' colours."""
    if fit.data.task == "classification":
        return 2 * fit.codes - 1, (-1, 1), style.REGION_COLOURS
    return np.ones(len(fit.rows)), (0, 0), ("white", style.REGION_COLOURS[0])


def _draw_plane_view(ax: Axes, fit: Fit, xi: Array | None) -> Array:
    points = to_dense(fit.X)
    y, levels, colours = _get_sides(fit)
    grid = Grid.from_function(fit.model.function, views.set_limits(ax, points))
    top = np.abs(grid.values).max() + 1
    ax.contourf(grid.x, grid.y, grid.values, [-top, 0, top], colors=colours, zorder=0)
    _add_lines(ax, grid.find_contours(0), BOUNDARY_STYLE)
    if xi is not None:
        margins = [grid.find_contours(level) for level in levels]
        _add_lines(ax, margins[0] + margins[1] if any(levels) else [], MARGIN_STYLE)
        _add_lines(ax, views.compute_slack_segments(points, y, xi, margins, fit.beta), style.SLACK_STYLE)
    return points


def _draw_side_view(ax: Axes, fit: Fit, xi: Array | None) -> Array:
    points = views.project_side_view(fit.X, fit.f)
    y, levels, colours = _get_sides(fit)
    horizontal, vertical = views.compute_limits(np.vstack([points, [[points[0, 0], f] for f in levels]]))
    ax.axhspan(vertical[0], 0, color=colours[0], zorder=0)
    ax.axhspan(0, vertical[1], color=colours[1], zorder=0)
    ax.hlines(0, *horizontal, **BOUNDARY_STYLE)
    if xi is not None:
        if any(levels):
            ax.hlines(levels, *horizontal, **MARGIN_STYLE)
        segments = views.compute_slack_segments(points, y, xi, [], np.array([0.0, 1.0]))
        _add_lines(ax, segments, style.SLACK_STYLE)
    if fit.has_columns(1):
        x = np.linspace(horizontal[0], horizontal[1], 300)
        ax.plot(x, fit.model.function(x[:, None]), color=style.GREY, label="f")
    ax.set(xlim=horizontal, ylim=vertical)
    return points


def _draw_regions(ax: Axes, fit: Fit, labels: list[str]) -> tuple[Array, list[str]]:
    """Many classes have no single f to look along, so beyond two columns only the errors are marked."""
    if fit.has_columns(2):
        points = to_dense(fit.X)
        grid = Grid.from_function(fit.model.function, views.set_limits(ax, points))
        if fit.model.voting:  # f has a column per pair of classes
            winners = fit.model.select_class_indices(grid.values.reshape(grid.x.size, -1))
            grid = Grid(grid.x, grid.y, np.eye(len(fit.data.classes))[winners.reshape(grid.x.shape)])
        second, first = np.moveaxis(np.sort(grid.values)[..., -2:], -1, 0)
        for code, f in enumerate(np.moveaxis(grid.values, -1, 0)):
            margin = f - np.where(f == first, second, first)  # over the best other class
            if (top := margin.max()) > 0:
                ax.contourf(grid.x, grid.y, margin, [0, top], colors=[style.get_colour(code)], alpha=0.22)
                contours = Grid(grid.x, grid.y, margin).find_contours(0)
                ax.add_collection(LineCollection(contours, colors=style.BLACK))
    else:
        points = views.compute_components(fit.X, 2)
        labels = views.COMPONENT_LABELS
    if (misclassified := fit.model.select_class_indices(fit.f) != fit.codes).any():
        ax.plot(*points[misclassified].T, "kx", ms=5, zorder=4, label="misclassified")
    return points, labels


def _add_lines(ax: Axes, lines: list[Array] | Array, options: dict[str, Any]) -> None:
    if len(lines):
        ax.add_collection(LineCollection(list(lines), **options), autolim=False)


def probabilities(solution: Solution, *, names: Names = None, ax: Axes | None = None) -> Axes:
    """Plot a logistic model's probabilities, 1/(1 + e^(−f)) or softmax(f).

    Two columns give a contour map, one gives curves, and more give a point for each row.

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
        If `solution` is not that of a logistic problem, or `names` has the wrong length.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> solution = ks.solve(ks.Logistic(), [[0, 0], [2, 1]], [-1, 1])
    >>> ax = ks.plots.probabilities(solution, ax=Figure().add_subplot())
    >>> ax.get_title().startswith("Logistic regression")
    True
    """
    solution = style.check_solution(solution)
    data = solution.data
    if not solution.model.has_probabilities:
        raise ValueError("An SVM gives no probabilities. Solve ks.Logistic or ks.KernelLogistic instead.")
    fit = Fit.from_solution(solution)
    rows = fit.rows
    labels = views.get_column_labels(data, names)
    ax = style.get_axes(ax)
    is_binary = len(data.classes) == 2
    label = f"probability of {style.format_class_name(data.classes, 1)}" if is_binary else "probability"
    if fit.has_columns(2):
        points = to_dense(data.X[rows])
        box = views.set_limits(ax, points)
        _draw_probability_map(ax, solution, box, label if is_binary else "largest probability")
    elif is_binary or fit.has_columns(1):
        points = _draw_probability_curves(ax, fit)
        labels = [labels[0] if fit.has_columns(1) else "f(x), the log odds", label]
    else:
        P = solution.model.compute_probabilities(fit.f)
        points = np.column_stack([solution.margins[rows], P[np.arange(len(rows)), data.codes[rows]]])
        labels = ["f of the true class minus the best other f", "probability of the true class"]
    style.draw_points(ax, points, data.codes[rows])
    return style.label_axes(ax, labels, fit.title, style.create_legend(data.classes))


def _draw_probability_map(ax: Axes, solution: Solution, box: Array, name: str) -> None:
    """Each class's colour where it is the most probable, paler where its probability is lower."""
    grid = Grid.from_function(solution.model.function, box)
    P = solution.model.compute_probabilities(grid.values.reshape(grid.x.size, *grid.values.shape[2:]))
    is_binary = P.shape[1] == 2
    p = (P[:, 1] if is_binary else P.max(axis=1)).reshape(grid.x.shape)
    if is_binary:
        shades = LinearSegmentedColormap.from_list("probability", [style.BLUE, "white", style.ORANGE])
        filled = ax.contourf(grid.x, grid.y, p, np.linspace(0, 1, 11), cmap=shades, alpha=0.6, zorder=0)
        ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0, 0.04, 1))).set_label(name, parse_math=False)
    else:
        colours = to_rgba_array([style.get_colour(code) for code in range(P.shape[1])])
        image = colours[P.argmax(axis=1).reshape(p.shape)]
        image[..., 3] = 0.5 * p**2
        ax.imshow(image, extent=tuple(box.ravel()), origin="lower", aspect=ax.get_aspect(), zorder=0)
        ax.plot([], [], color=style.BLACK, lw=0.6, label=name)
    # The largest of many probabilities has a kink near ½, whose contours are fragments.
    candidates = (0.1, 0.3, 0.5, 0.7, 0.9) if is_binary else (0.6, 0.9)
    if levels := [level for level in candidates if p.min() < level < p.max()]:
        widths = [1.8 if level == 0.5 else 0.6 for level in levels]
        ax.contour(grid.x, grid.y, p, levels, colors=style.BLACK, linewidths=widths).clabel(fontsize="small")


def _draw_probability_curves(ax: Axes, fit: Fit) -> Array:
    """The rows sit at 0 or 1 for two classes, and along the bottom for more."""
    model = fit.model
    codes = fit.codes
    is_binary = len(model.classes) == 2
    by_column = fit.has_columns(1)
    x = to_dense(fit.X).ravel() if by_column else fit.f
    low, high = views.compute_limits(x[:, None])[0]
    line = np.linspace(low, high, 300)
    P = model.compute_probabilities(model.function(line[:, None]) if by_column else line)
    for code in [1] if is_binary else range(P.shape[1]):
        shape = "" if is_binary else style.get_marker(code)
        ax.plot(
            line,
            P[:, code],
            color=style.BLACK if is_binary else style.get_colour(code),
            marker=shape,
            markevery=30,
        )
    ax.axhline(0.5, color=style.GREY, ls=":", lw=1)
    return np.column_stack([x, codes if is_binary else -0.04 - 0.1 * codes / P.shape[1]])
