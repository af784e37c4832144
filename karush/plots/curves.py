"""Curves: the losses, the path over lam, and the bounds that close as SMO steps."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from karush.core.arrays import Array
from karush.display.notation import format_count
from karush.duality.losses import BinaryLoss
from karush.duality.recovery import compute_slack
from karush.homotopy.result import Path
from karush.models.solution import Solution
from karush.plots import style
from karush.solvers.smo import SMO

MAX_CURVES = 200
CURVE_POINTS = 200  # values of lam along a curve, besides the breakpoints


def losses(*, bits: bool = False, ax: Axes | None = None) -> Axes:
    """Plot the hinge, logistic, least-squares and 0–1 losses against the margin m.

    They are max(0, 1 − m), log(1 + e^(−m)), (1 − m)², and 1 if m < 0.

    Parameters
    ----------
    bits : bool, default False
        Whether the logarithm has base 2, so that the logistic loss passes through (0, 1).
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `ax` is not one Axes.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> ax = ks.plots.losses(ax=Figure().add_subplot())
    >>> len(ax.lines)
    4
    """
    ax = style.get_axes(ax)
    m = np.linspace(-3, 3, 601)
    logistic = BinaryLoss(np.ones(len(m))).compute_value(m) / (np.log(2) if bits else 1)
    ax.plot(m, compute_slack(m), color=style.COLOURS[0], lw=2, label="hinge: max(0, 1 − m)")
    ax.plot(m, logistic, "--", color=style.COLOURS[1], lw=2, label=f"logistic: log{'₂' * bits}(1 + exp(−m))")
    ax.plot(m, (1 - m) ** 2, "-.", color=style.COLOURS[2], lw=2, label="least squares: (1 − m)²")
    ax.plot([-3, 0, 0, 3], [1, 1, 0, 0], ":", color=style.BLACK, lw=2, label="0–1: one if m < 0")
    ax.set(xlim=(-3, 3), ylim=(-0.15, 4))
    return style.label_axes(
        ax, ["functional margin m = y·f(x)", "loss"], "The loss as a function of the margin", columns=2
    )


def path(found: Path, *, ax: Axes | None = None) -> Axes:
    """Plot each data point's α/λ against λ.

    It is 1 with slack, 0 outside the margin, and in between on it. Up to 200 data points are drawn.

    Parameters
    ----------
    found : Path
        A result of `ks.path`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `found` is not a Path, or ends at lam = 0.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> path = ks.path([[-1], [1]], [-1, 1])
    >>> ax = ks.plots.path(path, ax=Figure().add_subplot())
    >>> ax.get_ylabel()
    'α / λ'
    """
    lams = _sample_lams(found)
    data = found.data
    ax = style.get_axes(ax)
    rows = style.sample_rows(data.y, MAX_CURVES)
    fractions = np.array([_interpolate_alpha(found, lam)[rows] / (lam * data.weights[rows]) for lam in lams])
    for code, dashes in enumerate(("-", "--")):
        curves = [np.column_stack([lams, curve]) for curve in fractions.T[(data.y[rows] > 0) == code]]
        name = f"a data point of {style.format_class_name(data.classes, code)}"
        ax.add_collection(LineCollection(curves, colors=style.COLOURS[code], lw=0.7, ls=dashes, label=name))
    support = np.mean(fractions > 0, axis=1)
    ax.plot(lams, support, color=style.BLACK, lw=2.5, label="share of support vectors")
    ax.set(xscale="log", xlim=lams[[0, -1]], ylim=(-0.05, 1.05))
    y_label = "α / λ" if np.all(data.weights == 1) else "α / (λ·weight)"
    title = "The Lagrange multipliers along the path" + style.format_sample_note(len(rows), len(data.y))
    return style.label_axes(ax, ["λ", y_label], title, columns=2)


def budget(found: Path, *, ax: Axes | None = None) -> Axes:
    """Plot the total slack Σwξ against λ.

    Where it is constant, one budget belongs to an interval of lam.

    Parameters
    ----------
    found : Path
        A result of `ks.path`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `found` is not a Path, or ends at lam = 0.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> path = ks.path([[-1], [1]], [-1, 1])
    >>> ax = ks.plots.budget(path, ax=Figure().add_subplot())
    >>> ax.get_ylabel()
    'budget Σξ'
    """
    lams = _sample_lams(found)
    ax = style.get_axes(ax)
    breakpoints = _sample_breakpoints(found)
    ax.plot(lams, [found.budget(lam) for lam in lams], color=style.COLOURS[0], lw=2, label="budget")
    if len(breakpoints):
        ax.plot(breakpoints, list(map(found.budget, breakpoints)), "|", color=style.BLACK, label="breakpoint")
    ax.set(xscale="log", xlim=lams[[0, -1]])
    ax.set_ylim(bottom=-0.03 * found.budget(0))
    return style.label_axes(ax, ["λ", "budget Σξ"], "The total slack never rises with λ")


def _interpolate_alpha(found: Path, lam: float) -> Array:
    """Between breakpoints, interpolation avoids a certificate for every point of every curve."""
    if lam <= found.history.breakpoints[-1].lam:
        return found.history.interpolate_point(lam).alpha
    return found.at(lam=lam).alpha[found.data.active_indices]


def _sample_breakpoints(found: Path) -> Array:
    breakpoints = found.breakpoints
    return breakpoints[breakpoints > 0][:: len(breakpoints) // 1000 + 1]


def _sample_lams(found: Path) -> Array:
    """Values of lam from before the first breakpoint to after the last, as far as the path goes."""
    if not isinstance(found, Path):
        raise ValueError(f"This plot takes the result of ks.path, but got a {type(found).__name__}.")
    if not found.lam_end > 0:
        raise ValueError(f"The path ends at lam = 0, so there is nothing to draw. {found.reason}")
    breakpoints = _sample_breakpoints(found)
    high = found.lam_end if found.lam_end < np.inf else 3 * found.breakpoints.max(initial=0) or 1.0
    low = breakpoints[0] / 3 if len(breakpoints) else high / 100
    return np.union1d(np.geomspace(low, high, CURVE_POINTS), breakpoints).clip(max=high)


def bounds(run: SMO | Solution, *, ax: Axes | None = None) -> Axes:
    """Plot the primal and dual objectives at each step of SMO.

    The optimum of ½‖β‖² + λ·Σξ lies between them.

    Parameters
    ----------
    run : SMO or Solution
        The steps to draw. Given a solution, SMO is run on its problem.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `run` is neither an SMO nor the solution of a problem that SMO takes.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> smo = ks.SMO(ks.Penalized(), [[-1], [1]], [-1, 1]).run()
    >>> ax = ks.plots.bounds(smo, ax=Figure().add_subplot())
    >>> ax.get_xlabel()
    'SMO step'
    """
    smo = _get_smo(run)
    ax = style.get_axes(ax)
    table = smo.get_columns()
    steps, lower, upper = (np.array(table[name]) for name in ("step", "lower", "upper"))
    options: dict[str, Any] = {"ms": 4 * (len(steps) <= 40), "lw": 1.6}
    ax.plot(steps, upper, "v-", color=style.RED, label="primal: an upper bound", **options)
    ax.plot(steps, lower, "^--", color=style.COLOURS[0], label="dual: a lower bound", **options)
    ax.fill_between(steps, lower, upper, color=style.PALE_GREY, label="the optimum lies here")
    if smo.optimal and upper.max() > 4 * upper[-1]:  # early values would flatten the rest
        ax.set_ylim(-0.1 * upper[-1], 4 * upper[-1])
    _label_steps(ax, smo, "½‖β‖² + λ·Σξ, and its dual")
    if smo.steps > 40:  # most of the gap closes in the first few steps
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.set_xlim(0, smo.steps)
    return ax


def gap(run: SMO | Solution, *, ax: Axes | None = None) -> Axes:
    """Plot the relative duality gap (upper − lower)/upper at each step of SMO.

    Parameters
    ----------
    run : SMO or Solution
        The steps to draw. Given a solution, SMO is run on its problem.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `run` is neither an SMO nor the solution of a problem that SMO takes.

    Examples
    --------
    >>> import karush as ks
    >>> from matplotlib.figure import Figure
    >>> smo = ks.SMO(ks.Penalized(), [[-1], [1]], [-1, 1]).run()
    >>> ax = ks.plots.gap(smo, ax=Figure().add_subplot())
    >>> ax.get_yscale()
    'log'
    """
    smo = _get_smo(run)
    ax = style.get_axes(ax)
    table = smo.get_columns()
    ax.axhline(smo.tol, color=style.BLACK, ls=":", label=f"tol = {smo.tol:g}")
    ax.semilogy(table["step"], table["relative_gap"], color=style.COLOURS[0], label="(upper − lower) / upper")
    return _label_steps(ax, smo, "relative gap")


def _get_smo(run: SMO | Solution) -> SMO:
    if isinstance(run, Solution):
        X, y, weights = run.data.to_arrays()
        return SMO(run.problem, X, y, weights=weights).run()
    if not isinstance(run, SMO):
        raise ValueError(
            f"This plot takes a ks.SMO or the result of ks.solve, but got a {type(run).__name__}."
        )
    return run


def _label_steps(ax: Axes, smo: SMO, y_label: str) -> Axes:
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    title = f"SMO after {format_count(smo.steps, 'step')}: {'optimal' if smo.optimal else 'not optimal'}"
    return style.label_axes(ax, ["SMO step", y_label], title, columns=2)
