"""The ε-tube of support vector regression."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from karush.core.arrays import Array, to_dense
from karush.plots import style, views
from karush.plots.fits import Fit


def draw_tube(ax: Axes, fit: Fit, column_label: str, slacks: bool) -> Axes:
    """The targets against the only column, or else against f(x), where the tube is a diagonal band."""
    targets = np.asarray(fit.data.targets)[fit.rows]
    is_curve = fit.has_columns(1)
    x = to_dense(fit.X).ravel() if is_curve else fit.f
    low, high = views.compute_limits(x[:, None], 0.04)[0]
    line = np.linspace(low, high, 400)
    f = fit.model.function(line[:, None]) if is_curve else line
    edges = np.add.outer(f, [-fit.epsilon, fit.epsilon])
    ax.plot(line, f, color=style.BLACK, lw=1.8, label="f(x)" if is_curve else "y = f(x)")
    ax.fill_between(line, *edges.T, color=style.REGION_COLOURS[0], zorder=0)
    ax.plot(line, edges, color=style.BLACK, lw=1, ls="--")[0].set_label("tube f ± ε")
    xi = np.asarray(fit.xi)
    if slacks and 0 < np.count_nonzero(xi) <= style.MAX_SLACK_LINES:
        ends = targets - np.sign(targets - fit.f) * xi
        ax.vlines(x[xi > 0], targets[xi > 0], ends[xi > 0], **style.SLACK_STYLE)
    ax.set_xlim(low, high)
    legend = draw_by_slack(ax, fit, np.column_stack([x, targets]), ("inside", "on", "outside"), " the tube")
    labels = [column_label if is_curve else "fitted value f(x)", "target y"]
    return style.label_axes(ax, labels, fit.title, legend, columns=2)


def draw_by_slack(ax: Axes, fit: Fit, points: Array, roles: tuple[str, ...], suffix: str) -> list[Line2D]:
    """Draw data without classes, with one marker for ξ = 0 and another for ξ > 0. Return the legend."""
    style.draw_points(ax, points, (np.asarray(fit.xi) > 0).astype(int), fit.alpha)
    inside, on, outside = (role + suffix for role in roles)
    if fit.alpha is None:
        return [style.create_marker(inside, 0), style.create_marker(outside, 1)]
    return [
        style.create_marker(f"{inside}: α = 0", 0, is_hollow=True),
        style.create_marker(f"support vector {on}", 0),
        style.create_marker(f"support vector {outside}", 1),
    ]
