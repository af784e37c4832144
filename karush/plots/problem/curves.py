"""Optimal values as functions of one multiplier or one right-hand side. Every point is a checked solve."""

import math
from collections.abc import Callable
from numbers import Integral

import cvxpy as cp
import numpy as np
from matplotlib.axes import Axes

from karush.core.arrays import Array
from karush.core.formatting import format_value
from karush.core.warning_filters import suppress_warnings
from karush.display.algebra.constraints import format_constraint
from karush.display.algebra.problem import ProblemNotation
from karush.display.notation import format_number
from karush.duality.generic.naming import get_constraint_names, get_variable_names
from karush.duality.generic.report import KKTReport
from karush.duality.generic.substitution import evaluate_at
from karush.plots import style
from karush.solvers.generic import perturbation
from karush.solvers.generic.kkt import solve_with_bounds

UNIFORM_SAMPLES = 13
REFINEMENTS = 28
RESOLUTION = 1e-3  # of the plot's width and height
PLOT_TOLERANCE = 1e-5


class SelectedEntry:
    """One scalar equality or inequality of a problem, with the problem's optimum."""

    def __init__(self, problem: cp.Problem, key: object, entry: int | tuple[int, ...] | None) -> None:
        perturbation.check_problem(problem)
        self.problem = problem
        self.index = _find_constraint(problem, key)
        self.constraint = problem.constraints[self.index]
        name = get_constraint_names(problem)[self.index]
        notation = ProblemNotation(problem, get_variable_names(problem))
        if (relation := notation.relations[self.index]) is None:
            kind = type(self.constraint).__name__
            raise ValueError(f"constraint must be an equality or inequality, but {name} is a {kind} cone.")
        self.relation = relation
        self.flat_index = _find_flat_index(self.constraint, entry, name)
        self.symbol = notation.format_multiplier(self.index, self.flat_index)
        self.formula = format_constraint(
            notation, self.constraint, notation.get_entry(self.index, self.flat_index)
        )
        self.sign = perturbation.get_sign(problem)
        self.others = [constraint for constraint in problem.constraints if constraint is not self.constraint]
        with np.errstate(all="ignore"), suppress_warnings():
            self.optimum = perturbation.find_optimum(problem)
            values = self.optimum.values
            self.scale = float(perturbation.estimate_scales(relation, values).flat[self.flat_index])
            self.slack = abs(float(evaluate_at(relation.function, values).flat[self.flat_index]))
        if not math.isfinite(self.slack):
            raise ValueError(f"{name} has an infinite bound, so it has no effect on the optimal value.")
        self.multiplier: float | None = None
        if self.optimum.multipliers is not None:
            multiplier = float(np.ravel(self.optimum.multipliers[self.constraint])[self.flat_index])
            self.multiplier = multiplier * (abs(multiplier) * self.scale > 1e-7 * self.optimum.scale)

    def compute_dual_value(self, multiplier: float) -> float:
        function = cp.vec(self.relation.function, order="C")
        remaining = function[np.arange(function.size) != self.flat_index]
        is_equality = self.relation.operator == "="
        constraints = self.others + [remaining == 0 if is_equality else remaining <= 0] * (function.size > 1)
        lagrangian = self.problem.objective.expr + self.sign * multiplier * function[self.flat_index]
        return self._solve_for_value(cp.Problem(type(self.problem.objective)(lagrangian), constraints))

    def compute_perturbed_value(self, amount: float) -> float:
        offset = np.zeros(self.constraint.shape)
        offset.flat[self.flat_index] = amount
        shifted = perturbation.shift_relation(self.relation, offset)
        return self._solve_for_value(cp.Problem(self.problem.objective, [*self.others, shifted]))

    def _solve_for_value(self, problem: cp.Problem) -> float:
        """The optimal value, which is infinite only on a certificate, and NaN if it is undecided."""
        report: KKTReport = solve_with_bounds(problem, tol=PLOT_TOLERANCE)
        if report.infeasible or report.unbounded:
            return report.lower
        value = (report.lower + report.upper) / 2
        is_tight = report.upper - report.lower <= 10 * PLOT_TOLERANCE * max(abs(value), self.optimum.scale)
        return value if is_tight and math.isfinite(value) else math.nan


def draw_dual_function(entry: SelectedEntry, limits: tuple[float, float] | None, ax: Axes | None) -> Axes:
    best = entry.multiplier
    optimal_value = entry.optimum.value
    is_equality = entry.relation.operator == "="
    width = abs(best or 0.0) or entry.optimum.scale / entry.scale * (10 if best is None else 1)
    default = (
        ((best or 0.0) - 1.5 * width, (best or 0.0) + 1.5 * width) if is_equality else (0.0, 2.5 * width)
    )
    low, high = _check_limits(limits, default)
    if low < 0 and not is_equality:
        raise ValueError(f"limits must start at 0 or above for an inequality's multiplier, not at {low}.")
    ax = style.get_axes(ax)
    # Strong duality gives the value at the optimal multiplier, which may be the only finite one.
    known = {} if best is None else {best: optimal_value}
    x, y = sample_function(entry.compute_dual_value, low, high, known)
    name = f"g({entry.symbol})"
    _draw_samples(ax, x, y, name, f"{name} = {format_number(-entry.sign * math.inf)}")
    ax.axhline(
        optimal_value, color=style.BLACK, ls="--", lw=1.2, label=f"p* = {format_number(optimal_value)}"
    )
    if best is not None:
        _mark_point(ax, best, optimal_value, f"optimal {entry.symbol} = {format_number(best)}")
    notes = "\nThe other constraints are kept" * bool(entry.others or entry.constraint.size > 1)
    title = f"Dual function of {style.truncate_text(entry.formula, 44)}{notes}{_format_existence(entry)}"
    return _finish_axes(ax, (low, high), [f"Lagrange multiplier {entry.symbol}", name], title)


def draw_sensitivity(entry: SelectedEntry, limits: tuple[float, float] | None, ax: Axes | None) -> Axes:
    width = max(1.25 * entry.scale, 2 * entry.slack)
    low, high = _check_limits(limits, (-width, width))
    ax = style.get_axes(ax)
    optimal_value = entry.optimum.value
    x, y = sample_function(entry.compute_perturbed_value, low, high, {0.0: optimal_value})
    _draw_samples(ax, x, y, "p*(u)", "infeasible")
    if entry.multiplier is not None:
        factor = -entry.sign * entry.relation.direction
        slope = factor * entry.multiplier
        label = f"slope {'−' * (factor < 0)}{entry.symbol} = {format_number(slope)}"
        ends = np.array([low, high])
        ax.plot(ends, optimal_value + slope * ends, color=style.RED, ls="--", lw=1.4, label=label)
    _mark_point(ax, 0.0, optimal_value, f"p*(0) = {format_number(optimal_value)}")
    formula = f"{entry.formula} + u".replace(
        f"{entry.relation.operator} 0 + u", f"{entry.relation.operator} u"
    )
    formula = (
        formula if len(formula) <= 44 else f"u added to {get_constraint_names(entry.problem)[entry.index]}"
    )
    title = f"Optimal value with {style.truncate_text(formula, 44)}{_format_existence(entry)}"
    return _finish_axes(ax, (low, high), ["change u of the right-hand side", "p*(u)"], title)


def sample_function(
    function: Callable[[float], float], low: float, high: float, known: dict[float, float]
) -> tuple[Array, Array]:
    """Sample a convex or concave function, more densely at its bends and at the ends of its domain."""
    samples = {x: y for x, y in known.items() if low <= x <= high}
    with np.errstate(all="ignore"), suppress_warnings():
        for start in np.linspace(low, high, UNIFORM_SAMPLES):
            if all(abs(start - x) > RESOLUTION * (high - low) for x in samples):
                samples[start] = function(start)
        for _ in range(REFINEMENTS):
            x, y = np.array(sorted(samples.items())).T
            errors = _estimate_errors(x, y)
            if errors.max() < RESOLUTION:
                break
            middle = x[errors.argmax() :][:2].mean()
            samples[middle] = function(middle)
    x, y = np.array(sorted(samples.items())).T
    return x, y


def _estimate_errors(x: Array, y: Array) -> Array:
    """For each interval, how far its chord may be from the curve, relative to the plot."""
    is_finite = np.isfinite(y)
    height = max(np.ptp(y[is_finite]), 1e-3 * np.abs(y[is_finite]).max()) if is_finite.any() else 1.0
    widths = np.diff(x) / np.ptp(x)
    slopes = np.diff(y) / (height or 1.0) / widths
    bends = np.pad(np.nan_to_num(np.abs(np.diff(np.arctan(slopes + 0 * slopes)))), 1)
    lengths = widths * np.nan_to_num(np.hypot(1, slopes), posinf=1.0)
    errors = np.where(is_finite[:-1] != is_finite[1:], widths / 2, lengths * (bends[:-1] + bends[1:]) / 8)
    return errors * (widths > RESOLUTION)


def _draw_samples(ax: Axes, x: Array, y: Array, label: str, infinite_label: str) -> None:
    """The domain is an interval, so the function is infinite from an infinite sample outwards."""
    finite = x[np.isfinite(y)]
    ax.plot(finite, y[np.isfinite(y)], color=style.COLOURS[0], lw=2.2, label=label)
    infinite = x[np.isinf(y)]
    below = infinite[infinite < finite.min(initial=math.inf)]
    above = infinite[infinite > finite.max(initial=math.inf if not len(finite) else -math.inf)]
    spans = [(x[0], below.max())] if len(below) else []
    spans += [(above.min(), x[-1])] if len(above) else []
    for index, span in enumerate(spans):
        name = "_" * index + infinite_label
        ax.axvspan(
            *span, facecolor=(style.PALE_GREY, 0.5), edgecolor=style.LIGHT_GREY, hatch="//", lw=0, label=name
        )
    undecided = [u for u in x[np.isnan(y)] if not any(start <= u <= stop for start, stop in spans)]
    if undecided:
        position = ax.get_xaxis_transform()
        ax.plot(
            undecided,
            np.full(len(undecided), 0.02),
            "|",
            color=style.GREY,
            transform=position,
            label="undecided",
        )


def _mark_point(ax: Axes, x: float, y: float, label: str) -> None:
    ax.plot(x, y, "o", mfc="white", mec=style.BLACK, mew=1.5, ms=8, zorder=4, label=label)


def _format_existence(entry: SelectedEntry) -> str:
    return "\nNo optimal multiplier exists" * (entry.multiplier is None)


def _finish_axes(ax: Axes, limits: tuple[float, float], labels: list[str], title: str) -> Axes:
    margin = 0.02 * (limits[1] - limits[0])
    ax.set_xlim(limits[0] - margin, limits[1] + margin)
    ax.ticklabel_format(scilimits=(-3, 5))
    bottom, top = ax.get_ylim()
    if top - bottom < 100 * PLOT_TOLERANCE * abs(top):  # otherwise the solves' errors would look like a curve
        ax.set_ylim(bottom - 0.01 * abs(top), top + 0.01 * abs(top))
    return style.label_axes(ax, labels, title, columns=2)


def _find_constraint(problem: cp.Problem, key: object) -> int:
    names = get_constraint_names(problem)
    if isinstance(key, Integral) and not isinstance(key, bool) and -len(names) <= int(key) < len(names):
        return int(key) % len(names)
    if isinstance(key, str) and names.count(key) > 1:
        raise ValueError(
            f"{names.count(key)} constraints have the label {key!r}. Pass the object or its index."
        )
    for index, constraint in enumerate(problem.constraints):
        if constraint is key or (isinstance(key, str) and key == names[index]):
            return index
    shown = repr(key) if isinstance(key, str | Integral) else f"another {type(key).__name__}"
    raise ValueError(
        f"constraint must be one of the problem's {len(names)} constraints, its index or one of the labels "
        f"{format_value(names)}, but it is {shown}."
    )


def _find_flat_index(constraint: cp.Constraint, entry: int | tuple[int, ...] | None, name: str) -> int:
    message = (
        f"{name} has the shape {constraint.shape}, so entry must be the index of one entry, not {entry!r}."
    )
    try:
        selected = np.arange(constraint.size).reshape(constraint.shape or 1)[() if entry is None else entry]
    except IndexError as error:
        raise ValueError(message) from error
    if selected.size != 1:
        raise ValueError(message)
    return selected.item()


def _check_limits(limits: tuple[float, float] | None, default: tuple[float, float]) -> tuple[float, float]:
    if limits is None:
        return default
    if np.shape(limits) != (2,) or not -math.inf < limits[0] < limits[1] < math.inf:
        raise ValueError(f"limits must be two finite numbers in increasing order, but it is {limits!r}.")
    return float(limits[0]), float(limits[1])
