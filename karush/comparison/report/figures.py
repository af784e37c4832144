"""A study's figures. Each is a matplotlib Figure that belongs to no window."""

import io
from collections.abc import Container
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter
from numpy.typing import ArrayLike

from karush.comparison.report.findings import format_tolerance
from karush.comparison.results import FAR_OFF, INSTANCE, NEAR_MISS, NEIGHBOURING, RESIDUAL, Results
from karush.core.parameters import check_choice
from karush.plots import style as palette

# Solvers that are listed first get the most distinct colours; the markers serve in grey print.
COLORS = (
    *(palette.BLUE, palette.RED, palette.GREEN, palette.PINK, palette.ORANGE, palette.SKY_BLUE),
    *(palette.BLACK, palette.GREY, *palette.DARK_COLOURS),
)
MARKERS = "osD^vP<X>"
DASHES: tuple[Any, ...] = ("-", "--", ":", "-.")
AXES = {
    "size": "size",
    "rows": "rows",
    "columns": "columns",
    "lam": "λ",
    "condition": "ratio of the columns' scales",
    "unit": "unit of X",
}
TIME_COLUMNS = ("wall_time", "solve_time")
MIN_GAP = 1e-16  # plotted gaps are clipped to this range
MAX_GAP = 1.0
MAX_LABEL_LENGTH = 28
CURVE_MEASURES = {
    "relative_gap": "verified gap",
    "primal_residual": "primal residual",
    "dual_residual": "dual residual",
}
MAX_CURVE_FIGURES = 12  # in a report


class NotebookFigure(palette.SharpFigure):
    """A notebook shows it even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def plot_claims(results: Results) -> Figure:
    """Claimed against verified: what became of each solver's runs."""
    runs = results.supported_runs
    solvers = results.solvers
    kind = results.flagged_claims.kind.reindex(runs.index)
    kinds = {
        "verified": (runs.verified, palette.BLUE),
        "no claim, not verified": (~runs.verified & ~runs.claimed, palette.LIGHT_GREY),
        "claim without a verdict": (runs.claimed & ~runs.verified & kind.isna(), palette.GREY),
        RESIDUAL: (kind == RESIDUAL, palette.SKY_BLUE),
        NEIGHBOURING: (kind == NEIGHBOURING, palette.GREEN),
        f"false claim: {NEAR_MISS}": (kind == NEAR_MISS, palette.ORANGE),
        f"false claim: {FAR_OFF}": (kind == FAR_OFF, palette.DARK_COLOURS[0]),
    }
    kinds = {label: entry for label, entry in kinds.items() if entry[0].any()}
    figure, axes = _create_figure("runs", "", max(3.8, 1.4 + 0.3 * len(solvers)))
    left = np.zeros(len(solvers))
    patches = []
    for rows, color in kinds.values():
        counts = rows.groupby(runs.solver).sum().reindex(solvers).to_numpy()
        axes.barh(range(len(solvers)), counts, 0.6, left, color=color)
        patches.append(Patch(color=color))
        left = left + counts
    axes.set_yticks(range(len(solvers)), [_escape_label(results.get_label(name)) for name in solvers])
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(False, axis="y")
    figure.legend(patches, kinds, loc="outside lower center", ncols=2, frameon=False)
    return figure


def plot_time_against_gap(results: Results, clock: str = "wall_time") -> Figure:
    """A point per solver, problem and tolerance, at the median of the repeats. False claims are hollow."""
    figure, axes = _create_figure("true relative gap", f"{_format_time_label(clock)} (s)")
    runs = results.supported_runs[results.supported_runs.relative_gap.notna()]
    runs = runs.assign(clipped_gap=runs.relative_gap.clip(MIN_GAP, MAX_GAP))
    settings = runs.groupby(["solver", *INSTANCE, "tolerance"], dropna=False)
    points = settings.agg({"clipped_gap": "median", clock: "median", "false_claim": "any"}).reset_index()
    for solver, style in _assign_styles(results).items():
        solver_points = points[points.solver == solver]
        faces = np.where(solver_points.false_claim, "none", style["color"])
        axes.scatter(
            solver_points.clipped_gap,
            solver_points[clock],
            32,
            faces,
            marker=style["marker"],
            edgecolors=style["color"],
        )
    axes.axvline(results.gap, color=palette.GREY, linestyle="--", linewidth=1)
    axes.set(xscale="log", xlim=(MIN_GAP / 5, MAX_GAP * 5), xticks=np.logspace(-15, 0, 6))
    _set_log_scale(axes, "y", points[clock])
    hollow = Line2D([], [], color=palette.GREY, marker="o", fillstyle="none", linestyle="")
    _add_legend(figure, results, {"false claim": hollow} if points.false_claim.any() else {})
    return figure


def plot_profile(results: Results, clock: str = "wall_time") -> Figure:
    """Dolan and Moré's performance profile of the time to the study's gap."""
    figure, axes = _create_figure(f"{_format_time_label(clock)} as a multiple of the quickest", "")
    times = results.compute_times(clock)
    ratios = times.div(times.min(axis=1), axis=0)
    end = 1.5 * np.nanmax(ratios.to_numpy(), initial=2)
    for solver, style in _assign_styles(results).items():
        steps = np.sort(ratios[solver].dropna())
        shares = np.arange(len(steps) + 1) / max(len(times), 1)
        marked = list(range(1, len(steps) + 1, 1 + len(steps) // 8))
        x = [1, *steps, end]
        y = [*shares, shares[-1]]
        axes.step(x, y, where="post", markevery=marked, markersize=5, **style)
    _set_log_scale(axes, "x", np.array([1, end]))
    axes.set(
        xlim=(0.93, end), ylim=(-0.04, 1.04), ylabel=f"problems solved to {format_tolerance(results.gap)}"
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _add_legend(figure, results, {})
    return figure


def find_varied_axes(results: Results) -> list[str]:
    """The sizes and parameters of which the study has several values."""
    values = results.supported_runs.reindex(columns=list(AXES)).replace(np.inf, np.nan)
    names = [name for name in AXES if values[name].nunique() > 1]
    return [name for name in names if "size" not in names or name not in ("rows", "columns")]


def plot_growth(results: Results, against: str | None = None, clock: str = "wall_time") -> Figure:
    """The time to the gap against a size or a parameter. A line joins the problems of one series only."""
    choices = find_varied_axes(results)
    if not choices:
        raise ValueError("This study has one size and one lam. Add data sets or values to see growth.")
    against = check_choice("against", against or choices[0], tuple(choices))
    figure, axes = _create_figure(
        AXES[against], f"{_format_time_label(clock)} to {format_tolerance(results.gap)} (s)"
    )
    times = results.compute_times(clock)
    instance_labels = results.frame.drop_duplicates(INSTANCE).set_index(INSTANCE).reindex(times.index)
    levels = instance_labels[against].replace(np.inf, np.nan)
    dashes = dict(zip(instance_labels.form.unique(), cycle(DASHES)))
    for form, dash in dashes.items():
        is_form = instance_labels.form == form
        lines = _average_series(times[is_form], instance_labels.series[is_form], levels[is_form])
        for solver, style in _assign_styles(results).items():
            face = _get_face(dash, style["color"])
            axes.plot(lines.index, lines[solver], linestyle=dash, markersize=5, markerfacecolor=face, **style)
    _set_log_scale(axes, "x", levels)
    _set_log_scale(axes, "y", times.to_numpy())
    forms = {
        form: Line2D(
            [],
            [],
            color=palette.GREY,
            linestyle=dash,
            marker="o",
            markerfacecolor=_get_face(dash, palette.GREY),
        )
        for form, dash in dashes.items()
    }
    _add_legend(figure, results, forms if len(forms) > 1 else {})
    return figure


def _get_face(dash: str, color: str) -> str:
    """The markers tell the first form from the others too, since a lone point has no line."""
    return color if dash == DASHES[0] else "none"


def _average_series(times: pd.DataFrame, series: pd.Series, levels: pd.Series) -> pd.DataFrame:
    """The geometric mean at each level. NaN marks a missed gap, and a row of NaN separates two series.

    Series that all have the same several levels share one line, whose every point covers them all.
    """
    level_sets = {frozenset(group.dropna()) for _, group in levels.groupby(series)}
    is_pooled = len(level_sets) == 1
    parts = []
    for _, group in [(None, times)] if is_pooled else times.groupby(series, sort=False):
        logs = np.log(group).groupby(levels)
        parts.append(np.exp(logs.mean().where(logs.count().eq(logs.size(), axis=0))))
        parts.append(pd.DataFrame(np.nan, [np.nan], times.columns))
    return pd.concat(parts[:-1]) if parts else times


def list_curve_instances(results: Results) -> list[tuple[str, str]]:
    return list(results.curves[INSTANCE].drop_duplicates().itertuples(index=False, name=None))


def plot_convergence(results: Results, data: str | None = None, problem: str | None = None) -> Figure:
    """The verified gap and the residuals of one instance, against iterations and against time."""
    instances = list_curve_instances(results)
    if not instances:
        raise ValueError("This study has no convergence curve. Run it with curves=True (--curves).")
    matches = [pair for pair in instances if data in (None, pair[0]) and problem in (None, pair[1])]
    if not matches:
        raise ValueError(f"No curve has data={data!r} and problem={problem!r}. The first has {instances[0]}.")
    points = results.curves.groupby(INSTANCE).get_group(matches[0])
    figure = NotebookFigure((5.2, 6), layout="constrained")
    figure.suptitle(
        ", ".join(_escape_label(name) for name in matches[0] if name != "primal"), fontsize="medium"
    )
    grid = figure.subplots(len(CURVE_MEASURES), 2, sharex="col", sharey="row")
    styles = {name: style for name, style in _assign_styles(results).items() if name in set(points.solver)}
    # A longer run passes through every earlier iterate, so its time bounds theirs: the excess is noise.
    times = points.solve_time[::-1].groupby(points.solver).cummin()
    points = points.assign(iterations=points.iterations.clip(lower=1), solve_time=times)
    for row, (measure, title) in zip(grid, CURVE_MEASURES.items(), strict=True):
        values = points[measure].astype(float).clip(MIN_GAP, MAX_GAP)
        for axes, column in zip(row, ("iterations", "solve_time"), strict=True):
            _style_axes(axes)
            for solver, style in styles.items():
                is_solver = points.solver == solver
                axes.plot(points[column][is_solver], values[is_solver], markersize=3, linewidth=1, **style)
            _set_log_scale(axes, "x", points[column], tick_count=4)
            axes.set(yscale="log", ylim=(MIN_GAP / 10, MAX_GAP * 10), yticks=np.logspace(-15, 0, 4))
            axes.minorticks_off()
        row[0].set_ylabel(title)
    for axes, bottom, label in zip(grid[0], grid[-1], ("iterations", "solve time (s)"), strict=True):
        axes.axhline(results.gap, color=palette.GREY, linestyle="--", linewidth=1)
        bottom.set_xlabel(label)
    _add_legend(figure, results, {}, styles)
    return figure


def plot_all(results: Results) -> dict[str, Figure]:
    if not results.solvers:
        return {}
    plots = (plot_claims, plot_time_against_gap, plot_profile)
    figures = {plot.__name__.removeprefix("plot_"): plot(results) for plot in plots}
    figures |= {f"growth_{name}": plot_growth(results, name) for name in find_varied_axes(results)}
    instances = enumerate(list_curve_instances(results)[:MAX_CURVE_FIGURES], 1)
    return figures | {f"convergence_{k}": plot_convergence(results, *instance) for k, instance in instances}


def _create_figure(x: str, y: str, height: float = 3.55) -> tuple[Figure, Axes]:
    figure = NotebookFigure((5.2, height), layout="constrained")
    axes = figure.add_subplot(xlabel=x, ylabel=y)
    _style_axes(axes)
    return figure, axes


def _style_axes(axes: Axes) -> None:
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=palette.PALE_GREY)


def _set_log_scale(axes: Axes, which: str, values: ArrayLike, tick_count: int = 7) -> None:
    """A logarithmic axis over these values, with plain numbers at its ticks."""
    values = np.asarray(values, dtype=float)
    values = values[values > 0]
    low, high = (values.min() / 1.4, values.max() * 1.4) if len(values) else (0.1, 1)
    axes.set(**{f"{which}lim": (low, high)}, **{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    decades = np.log10(high / low)
    subs = next((steps for steps in ((1, 2, 5), (1, 3)) if len(steps) * decades <= tick_count), (1,))
    axis.set_major_locator(LogLocator(subs=subs, numticks=tick_count))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
    axes.minorticks_off()


def _assign_styles(results: Results) -> dict[str, dict[str, Any]]:
    combinations = zip(results.solvers, cycle(COLORS), cycle(MARKERS))
    return {solver: {"color": color, "marker": marker} for solver, color, marker in combinations}


def _add_legend(
    figure: Figure, results: Results, extra_lines: dict[str, Line2D], solvers: Container[str] | None = None
) -> None:
    styles = {name: v for name, v in _assign_styles(results).items() if solvers is None or name in solvers}
    lines = [*(Line2D([], [], linestyle="", **style) for style in styles.values()), *extra_lines.values()]
    labels = [_escape_label(name) for name in (*map(results.get_label, styles), *extra_lines)]
    columns = min(5 if len(labels) == 5 else 4, 60 // (4 + max(map(len, labels), default=0)))
    figure.legend(
        lines,
        labels,
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        columnspacing=1,
        handletextpad=0.3,
    )
    figure.set_figheight(figure.get_figheight() + 0.25 * -(-len(labels) // columns))


def _format_time_label(clock: str) -> str:
    return check_choice("clock", clock, TIME_COLUMNS).replace("_", " ")


def _escape_label(name: str) -> str:
    """matplotlib reads $…$ as mathematics, and hides a label that starts with an underscore."""
    name = "".join(symbol if symbol.isprintable() else " " for symbol in name)
    truncated = name if len(name) <= MAX_LABEL_LENGTH else name[: MAX_LABEL_LENGTH - 9] + "…" + name[-8:]
    return " " * truncated.startswith("_") + truncated.replace("$", r"\$")
