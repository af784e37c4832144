"""The style that all plots share. Shape, fill or dashes repeat whatever a colour says."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from karush.core.arrays import Array
from karush.core.formatting import format_value
from karush.kernels import definitions as kernels
from karush.models.solution import Solution

# Okabe and Ito's palette, which stays distinct under the common colour deficiencies.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
PINK = "#CC79A7"
SKY_BLUE = "#56B4E9"
RED = "#D55E00"
YELLOW = "#F0E442"
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY_BLUE, RED, YELLOW)
DARK_COLOURS = ("#882255", "#999933", "#332288")  # from Tol's palette, for more lines than COLOURS has
MARKERS = "o^sDvP<X>p"
BLACK = "#222222"
GREY = "#888888"
LIGHT_GREY = "#BBBBBB"
PALE_GREY = "#E8E8E8"
REGION_COLOURS = ("#E3EFF7", "#FDF3DF")  # the two sides of a boundary
PANEL_SIZE = (5.6, 5.0)  # inches
MAX_ROWS = 2000
MAX_LEGEND_CLASSES = 12
MAX_SLACK_LINES = 300  # more would hide the points
TITLE_WIDTH = 56  # characters
SLACK_STYLE: dict[str, Any] = {"colors": RED, "linewidths": 1.1, "label": "slack ξ"}


class SharpFigure(Figure):
    """A figure that a notebook displays at twice the resolution, with no change to its settings."""

    def _ipython_display_(self) -> None:
        from IPython.core.pylabtools import retina_figure
        from IPython.display import publish_display_data

        if rendered := retina_figure(self, base64=True):  # None for an empty figure
            image, size = rendered
            publish_display_data({"image/png": image, "text/plain": repr(self)}, {"image/png": size})


def create_figure() -> Figure:
    """A new pyplot figure of one panel."""
    import matplotlib.pyplot as plt

    return plt.figure(figsize=PANEL_SIZE, layout="constrained", FigureClass=SharpFigure)


def get_axes(ax: Axes | None, projection: str | None = None) -> Axes:
    """The given axes, or new ones in a pyplot figure."""
    if ax is None:
        return create_figure().add_subplot(projection=projection)
    if not isinstance(ax, Axes):
        raise ValueError(f"ax must be one matplotlib Axes, but it is a {type(ax).__name__}.")
    return ax


def create_axes_pair(figure: Figure) -> Array:
    figure.set_size_inches(2 * PANEL_SIZE[0], PANEL_SIZE[1])
    figure.set_layout_engine("constrained")
    return figure.subplots(1, 2)


def label_axes(
    ax: Axes, labels: Sequence[str], title: str, entries: Sequence[Line2D] = (), columns: int = 3
) -> Axes:
    """Set the axis labels, the title and, unless `columns` is 0, a legend below the axes.

    The legend lists `entries`, then the labelled artists. Names may hold dollar signs, so mathtext is off.
    """
    ax.set_xlabel(labels[0], parse_math=False)
    ax.set_ylabel(labels[1], parse_math=False)
    lines = (textwrap.fill(line, TITLE_WIDTH, break_on_hyphens=False) for line in title.split("\n"))
    ax.set_title("\n".join(lines), parse_math=False, fontsize="medium")
    if columns:
        handles = [*entries, *ax.get_legend_handles_labels()[0]]
        below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.5}
        legend = ax.legend(
            handles=handles, ncols=columns, columnspacing=1.2, frameon=False, fontsize="small", **below
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return ax


def get_colour(code: int) -> str:
    return COLOURS[code % len(COLOURS)]


def get_marker(code: int) -> str:
    return MARKERS[code % len(MARKERS)]


def truncate_text(value: object, width: int) -> str:
    words = " ".join(format_value(value).split())
    return words if len(words) <= width else words[: width - 1] + "…"


def format_class_name(classes: Array, code: int) -> str:
    name = truncate_text(classes[code], 18)
    if len(classes) > 2:
        return f"class {name}"
    sign = "y = +1" if code else "y = −1"
    return sign if name == ("1" if code else "-1") else f"{sign}: {name}"


def create_legend(classes: Array, large: str = "", hollow: str = "") -> list[Line2D]:
    """Legend entries for the classes, and for large and hollow markers if they are given a label."""
    codes = range(len(classes) if len(classes) <= MAX_LEGEND_CLASSES else 0)
    entries = [create_marker(format_class_name(classes, code), code) for code in codes]
    entries += [create_marker(large, None, size=10)] * bool(large)
    return entries + [create_marker(hollow, None, is_hollow=True)] * bool(hollow)


def create_marker(label: str, code: int | None, *, is_hollow: bool = False, size: float = 7) -> Line2D:
    """A legend entry in the style of the class `code`, or in grey for None."""
    colour = GREY if code is None else get_colour(code)
    fill, edge, width = ("white", colour, 1.6) if is_hollow else (colour, BLACK, 0.7)
    marker = get_marker(code or 0)
    return Line2D([], [], ls="", marker=marker, mfc=fill, mec=edge, mew=width, ms=size, label=label)


def compute_marker_areas(alpha: Array) -> Array:
    """Marker areas that grow with α, and shrink with the number of points."""
    largest = np.clip(4000 / max(int(np.count_nonzero(alpha)), 1), 8, 130)
    minimum = np.clip(5000 / max(len(alpha), 1), 9, 32)
    return minimum + largest * alpha / (alpha.max(initial=0) or 1)


def get_point_style(code: int, alpha: Array, area: Array) -> dict[str, Any]:
    """Rows with α = 0 are hollow."""
    return {
        "sizes": area,
        "facecolors": np.where(alpha > 0, get_colour(code), "#FFFFFF").tolist(),
        "edgecolors": np.where(alpha > 0, BLACK, get_colour(code)).tolist(),
        "linewidths": np.where(alpha > 0, 0.7, np.sqrt(area) / 3.5),
    }


def draw_points(ax: Axes, points: Array, codes: Array, alpha: Array | None = None) -> None:
    """Each class in its own shape and colour, sized by α if that is given."""
    area = compute_marker_areas(np.zeros(len(codes))) if alpha is None else compute_marker_areas(alpha)
    alpha = np.ones(len(codes)) if alpha is None else alpha
    for code in np.unique(codes):
        mask = codes == code
        markers = ax.scatter(*points[mask].T, marker=get_marker(code), zorder=3)
        markers.set(**get_point_style(code, alpha[mask], area[mask]))


def get_support_alpha(solution: Solution) -> Array:
    """α with exact zeros off the support, which an interior-point solver does not give."""
    alpha = np.zeros(len(solution.alpha))
    alpha[solution.support] = solution.alpha[solution.support]
    return alpha


def sample_rows(groups: Array, max_count: int = MAX_ROWS) -> Array:
    """The positions to draw: all, or a fixed sample in which no small group is lost."""
    if len(groups) <= max_count:
        return np.arange(len(groups))
    generator = np.random.default_rng(0)
    group_ids, counts = np.unique(groups, return_counts=True)
    quotas = np.maximum(
        counts * max_count // len(groups), np.minimum(counts, max_count // 10 // len(group_ids) + 1)
    )
    parts = [
        generator.choice(np.flatnonzero(groups == group), quota, replace=False)
        for group, quota in zip(group_ids, quotas, strict=True)
    ]
    return np.sort(np.concatenate(parts))


def check_solution(solution: object) -> Solution:
    """Validate a plot's argument. The checksums of a large X are compared here, and not on each access."""
    if not isinstance(solution, Solution):
        raise ValueError(
            f"This plot takes the result of ks.solve, but got a {type(solution).__name__}. An estimator "
            "can be plotted by ks.plots.boundary(estimator, X, y)."
        )
    return replace(solution, _data=replace(solution.data, checksums=None))


def select_rows(solution: Solution) -> Array:
    """Rows of positive weight, sampled by class and role."""
    rows = solution.data.active_indices
    groups = 4 * solution.data.codes + 2 * (get_support_alpha(solution) > 0)
    groups += 0 if solution.on_margin is None else solution.on_margin
    return rows[sample_rows(groups[rows])]


def describe_kernel(kernel: kernels.Kernel) -> str:
    match kernel.unwrapped:
        case kernels.Linear():
            return "linear kernel"
        case kernels.Polynomial(degree):
            return f"polynomial kernel of degree {degree}"
        case kernels.RBF(gamma=float() | int() as gamma):
            return f"RBF kernel with γ\u00a0=\u00a0{gamma:.4g}"
        case kernels.RBF():
            return "RBF kernel"
        case kernels.Sigmoid():
            return "sigmoid kernel"
        case kernels.Precomputed():
            return "precomputed kernel"
    return "clipped kernel" if isinstance(kernel, kernels.Clipped) else "custom kernel"


def format_sample_note(drawn: int, total: int) -> str:
    return f"\n{drawn:,} of {total:,} data points drawn" if drawn < total else ""


def format_title(solution: Solution, rows: Array, subject: str) -> str:
    """The subject, with a note if the answer is not optimal or `rows` is a sample."""
    verdict = "" if solution.certificate.optimal else ": not optimal"
    return subject + verdict + format_sample_note(len(rows), len(solution.data.active_indices))
