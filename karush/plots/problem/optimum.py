"""The KKT conditions of a problem in two unknowns, as a picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Polygon

from karush.core.arrays import Array
from karush.core.warning_filters import suppress_warnings
from karush.display.notation import format_number, format_vector
from karush.plots import style
from karush.plots.problem.plane import Plane, ScalarConstraint, balance_subgradients
from karush.plots.problem.window import Window, choose_window
from karush.solvers.generic.perturbation import Optimum, find_optimum

GRID_SIZE = 161
MAX_LABELLED = 8  # constraints
# In units of the window's half-width:
ARROW_LENGTH = 0.55
CONE_RADIUS = 0.7
ACTIVE_DISTANCE = 1e-4
MAX_IMBALANCE = 0.02  # of the longest arrow
CONE_COLOUR = (style.ORANGE, 0.3)
CONSTRAINT_COLOURS = (style.BLUE, style.GREEN, style.PINK, *style.DARK_COLOURS)


@dataclass(frozen=True)
class Stationarity:
    """The terms of ∇f + Σλᵢ∇fᵢ = 0 in the window's coordinates. The keys index `Plane.constraints`."""

    descent: Array
    has_kink: bool
    generators: dict[int, Array]  # the rows that span the cone, for each active constraint
    multipliers: dict[int, float]  # empty if none were found
    terms: dict[int, Array]


def draw_optimum(problem: cp.Problem, names: Sequence[str] | None, ax: Axes | None) -> Axes:
    if not isinstance(problem, cp.Problem):
        kind = type(problem).__name__
        raise ValueError(f"This plot takes the result of ks.solve or a cvxpy.Problem, but got a {kind}.")
    if names is not None and (isinstance(names, str) or len(names) != 2):
        raise ValueError(f"names must have one name for each of the 2 unknowns, but it is {names!r}.")
    with np.errstate(all="ignore"), suppress_warnings():
        plane = Plane(problem)
        optimum = find_optimum(problem)
        point = plane.get_point(optimum.values)
        window = choose_window(plane, point)
        stationarity = _compute_stationarity(plane, optimum, point, window.widths)
        ax = style.get_axes(ax)
        entries = _draw_sets(ax, plane, window, optimum, stationarity)
        _draw_gradients(ax, plane, point, window.widths, stationarity)
    shown = format_vector(np.where(np.abs(point) < 1e-5 * window.widths, 0.0, point))
    label = f"optimum {shown}, p* = {format_number(optimum.value)}"
    ax.plot(*point, "o", mfc="white", mec=style.BLACK, mew=1.5, ms=7, zorder=8, label=label)
    ax.set(xlim=window.limits[0], ylim=window.limits[1])
    ax.set_box_aspect(1)
    ax.ticklabel_format(scilimits=(-3, 5))
    title = _format_title(plane, optimum, stationarity)
    if window.widths[0] != window.widths[1]:
        title += "\nGradients are in the scaled units of the axes"
    return style.label_axes(
        ax, list(map(str, plane.axis_labels if names is None else names)), title, entries, 2
    )


def _compute_stationarity(plane: Plane, optimum: Optimum, point: Array, widths: Array) -> Stationarity:
    objective, *subgradients = plane.sample_subgradients(point, widths)
    values = plane.evaluate_all(point[None])[0, 1:]
    active = {
        index: rows
        for index, (rows, value) in enumerate(zip(subgradients, values, strict=True))
        if plane.constraints[index].is_equality or not value < -ACTIVE_DISTANCE * (np.abs(rows).max() or 1e-9)
    }
    generators = {i: np.vstack([g, -g]) if plane.constraints[i].is_equality else g for i, g in active.items()}
    if optimum.multipliers is not None:
        weights = [_get_multiplier(plane, optimum, plane.constraints[index]) for index in active]
        found, terms = balance_subgradients([objective, *active.values()], [1.0, *weights])
        # Beside the change of f across the window, a term this small is the solver's error.
        corners = point + widths * np.array([[0, 0], [1, 1], [1, -1], [-1, 1], [-1, -1]])
        variation = plane.evaluate_all(corners)[:, 0]
        error_bound = 1e-3 * max(np.abs(objective).max(), 0.1 * np.ptp(variation[np.isfinite(variation)]))
        is_visible = np.abs(terms).max(axis=1) > error_bound
        if np.abs(terms.sum(axis=0)).max() <= max(MAX_IMBALANCE * np.abs(terms).max(), error_bound):
            terms = terms * is_visible[:, None]
            multipliers = dict(zip(active, (found * is_visible)[1:], strict=True))
            return Stationarity(
                -terms[0],
                len(objective) > 1,
                generators,
                multipliers,
                dict(zip(active, terms[1:], strict=True)),
            )
    return Stationarity(-objective.mean(axis=0), len(objective) > 1, generators, {}, {})


def _get_multiplier(plane: Plane, optimum: Optimum, constraint: ScalarConstraint) -> float | None:
    """None for a cone, a variable's bound or a domain, whose multiplier is fitted."""
    if constraint.index is None or optimum.multipliers is None:
        return None
    original = plane.problem.constraints[constraint.index]
    return float(np.ravel(optimum.multipliers[original])[constraint.flat_index])


def _draw_sets(ax: Axes, plane: Plane, window: Window, optimum: Optimum, stationarity: Stationarity) -> list:
    """Draw the contours, the feasible set and each boundary. Return their legend entries."""
    x, y = (np.linspace(low, high, GRID_SIZE) for low, high in window.limits)
    points = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    grids = plane.evaluate_all(points).T.reshape(-1, GRID_SIZE, GRID_SIZE)
    objective, *functions = (np.ma.MaskedArray(grid, ~np.isfinite(grid)) for grid in grids)
    entries: list[Line2D | Patch] = []
    if objective.count() and np.ma.ptp(objective) > 0:
        levels = np.unique(np.quantile(objective.compressed(), np.linspace(0.02, 0.98, 11)))
        ax.contour(x, y, objective, levels, colors=style.LIGHT_GREY, linewidths=0.6, linestyles="-")
        level_set = ax.contour(x, y, objective, [plane.sign * optimum.value], colors=style.BLACK)
        level_set.set(linewidth=1.0, linestyle="--", label="_level set")
        entries.append(Line2D([], [], color=style.BLACK, ls="--", lw=1, label="contour f = p*"))

    inequalities = [f for f, c in zip(functions, plane.constraints, strict=True) if not c.is_equality]
    has_equalities = len(inequalities) < len(functions)
    if inequalities:
        violation = np.fmax.reduce([_normalize_function(function) for function in inequalities])
        if np.nanmin(violation) < 0:
            region = ax.contourf(
                x, y, violation, [np.nanmin(violation) - 1, 0], colors=style.REGION_COLOURS[:1], zorder=0
            )
            region.set_label("_feasible set")
            label = "the inequalities hold" if has_equalities else "feasible set"
            entries.append(Patch(color=style.REGION_COLOURS[0], label=label))
    if has_equalities:
        _draw_feasible_segment(ax, plane, window, plane.get_point(optimum.values), stationarity)

    order = sorted(range(len(functions)), key=lambda index: index not in stationarity.generators)
    for index in sorted(order[:MAX_LABELLED]):
        constraint = plane.constraints[index]
        is_active = index in stationarity.generators
        colour = _get_colour(index, stationarity)
        dashes = "-" if is_active else ":"
        ax.contour(x, y, functions[index], [0], colors=colour, linewidths=1.6, linestyles=dashes)
        label = style.truncate_text(constraint.formula, 30)
        if index in stationarity.multipliers:
            label += f",  {constraint.symbol} = {format_number(stationarity.multipliers[index], 3)}"
        entries.append(Line2D([], [], color=colour, ls=dashes, label=label + ",  inactive" * (not is_active)))
    return entries


def _normalize_function(function: np.ma.MaskedArray) -> Array:
    """The function over its gradient's length, which is near the distance from its zero set."""
    values = function.filled(np.nan)
    lengths = np.hypot(*np.gradient(values))
    typical = np.nanmedian(lengths)
    return values / np.fmax(lengths, 1e-3 * typical if typical > 0 else 1.0)


def _draw_feasible_segment(
    ax: Axes, plane: Plane, window: Window, point: Array, stationarity: Stationarity
) -> None:
    is_equality = np.array([constraint.is_equality for constraint in plane.constraints])
    normals = np.array([stationarity.generators[int(index)][0] for index in np.flatnonzero(is_equality)])
    if np.linalg.matrix_rank(normals, rtol=1e-6) != 1:
        return
    direction = np.linalg.svd(normals)[2][1] * window.widths
    line = point + np.linspace(-3, 3, 2401)[:, None] * direction
    values = plane.evaluate_all(line)[:, 1:][:, ~is_equality]
    segment = line[(values <= 1e-9 * np.nanmax(np.abs(values), axis=0)).all(axis=1)]
    if len(segment):
        ends = segment[[0, -1]].T
        ax.plot(
            *ends, color=(style.SKY_BLUE, 0.6), lw=7, solid_capstyle="butt", zorder=1.5, label="feasible set"
        )


def _get_colour(index: int, stationarity: Stationarity) -> str:
    active = list(stationarity.generators)
    return (
        CONSTRAINT_COLOURS[active.index(index) % len(CONSTRAINT_COLOURS)] if index in active else style.GREY
    )


def _draw_gradients(ax: Axes, plane: Plane, point: Array, widths: Array, stationarity: Stationarity) -> None:
    rows = np.vstack([np.empty((0, 2)), *stationarity.generators.values()])
    _draw_cone(ax, point, widths, rows[rows.any(axis=1)])
    longest = np.linalg.norm([stationarity.descent, *stationarity.terms.values()], axis=1).max()
    scale = widths * ARROW_LENGTH / (longest or 1.0)
    terms = {index: term for index, term in stationarity.terms.items() if term.any()}
    for index, term in terms.items():
        constraint = plane.constraints[index]
        label = f"{constraint.symbol}∇{constraint.function_symbol}"
        side = 1 if np.linalg.det([stationarity.descent, term]) >= 0 else -1
        _draw_arrow(
            ax, point, scale * term, widths, label, _get_colour(index, stationarity), side, len(terms) == 1
        )
        if len(terms) == 2:  # a side of the parallelogram
            edge = point + scale * np.array([term, stationarity.descent])
            ax.plot(*edge.T, color=style.BLACK, ls=":", lw=0.8, zorder=4)
    for index, rows in {} if stationarity.terms else stationarity.generators.items():
        if length := np.linalg.norm(rows[0]):
            label = f"∇{plane.constraints[index].function_symbol}"
            _draw_arrow(
                ax,
                point,
                widths * ARROW_LENGTH * rows[0] / length,
                widths,
                label,
                _get_colour(index, stationarity),
            )
    if stationarity.descent.any():
        _draw_arrow(ax, point, scale * stationarity.descent, widths, _format_descent(plane), style.BLACK)


def _draw_cone(ax: Axes, point: Array, widths: Array, generators: Array) -> None:
    """The cone holds each sector of less than a half-turn between two neighbouring generators."""
    if not len(generators):
        return
    angles = np.sort(np.arctan2(generators[:, 1], generators[:, 0]))
    gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
    arcs = [np.linspace(a, a + gap * (gap < np.pi - 1e-2), 40) for a, gap in zip(angles, gaps, strict=True)]
    sectors = [np.vstack([[0, 0], np.column_stack([np.cos(arc), np.sin(arc)])]) for arc in arcs]
    outline = point + CONE_RADIUS * widths * np.vstack(sectors)
    label = "cone of the active gradients"
    ax.add_patch(Polygon(outline, color=CONE_COLOUR, lw=2.5, joinstyle="round", zorder=1.8, label=label))


def _draw_arrow(
    ax: Axes,
    point: Array,
    vector: Array,
    widths: Array,
    label: str,
    colour: str,
    side: float = 0,
    is_covered: bool = False,
) -> None:
    """The label is on the left for a positive `side`, and at the tip for 0. A covered arrow is wider."""
    tip = point + vector
    arrow = {
        "arrowstyle": "-|>",
        "color": colour,
        "lw": 4.5 if is_covered else 1.8,
        "shrinkA": 0,
        "shrinkB": 0,
    }
    ax.annotate("", tuple(tip), tuple(point), arrowprops=arrow, zorder=5, annotation_clip=False, gid=label)
    direction = vector / widths / np.linalg.norm(vector / widths)
    offset = side * np.array([-direction[1], direction[0]]) if side else direction
    ax.annotate(
        label,
        tuple(point + vector * (0.7 if side else 1)),
        tuple(offset * (7 if side else 3)),
        textcoords="offset points",
        ha=("right", "center", "left")[int(np.digitize(offset[0], [-0.4, 0.4]))],
        va=("top", "center", "bottom")[int(np.digitize(offset[1], [-0.4, 0.4]))],
        color=colour,
        bbox={"facecolor": ("white", 0.8), "edgecolor": "none", "pad": 1},
        zorder=7,
    )


def _format_descent(plane: Plane) -> str:
    return "−∇f" if plane.sign > 0 else "∇f"


def _format_title(plane: Plane, optimum: Optimum, stationarity: Stationarity) -> str:
    descent = _format_descent(plane)
    if optimum.multipliers is None:
        return "No Lagrange multipliers exist here (numerical evidence)"
    if not stationarity.terms and (stationarity.generators or stationarity.descent.any()):
        return "The optimum and the gradients of its active constraints"
    if not stationarity.descent.any():
        return "0 is a subgradient of f at the optimum" if stationarity.has_kink else "∇f = 0 at the optimum"
    has_kink = stationarity.has_kink or any(len(rows) > 2 for rows in stationarity.generators.values())
    return (
        f"{descent} lies in the cone of the active gradients" + "\nAt a kink, ∇ is a subgradient" * has_kink
    )
