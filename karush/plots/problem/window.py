"""The part of the plane to draw."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from karush.core.arrays import Array
from karush.plots.problem.plane import Plane
from karush.solvers.generic.kkt import solve_with_bounds

MAX_ASPECT = 6.0  # up to this ratio of widths, both axes get one scale
MAX_EXTENT = 8.0  # times the distance to the unconstrained optimum


@dataclass(frozen=True)
class Window:
    center: Array
    widths: Array  # from the centre to the edges

    @property
    def limits(self) -> Array:
        return np.column_stack([self.center - self.widths, self.center + self.widths])


def choose_window(plane: Plane, point: Array) -> Window:
    """A window with the optimum, the unconstrained optimum, and the feasible set where it is bounded."""
    problem = plane.problem
    x = cp.hstack([cp.vec(variable, order="C") for variable in plane.variables])
    # An equality alone would shrink the window to a line.
    inequalities = [
        c for c, kind in zip(problem.constraints, plane.notation.kinds, strict=True) if kind != "equality"
    ]
    landmarks = [point]
    for direction in np.vstack([np.eye(2), -np.eye(2)]):
        for constraints in (inequalities, problem.constraints)[
            : 1 + (len(inequalities) < len(problem.constraints))
        ]:
            if found := _find_points(plane, cp.Minimize(direction @ x), constraints + plane.domains, point):
                landmarks += found
                break
    offsets = np.array(landmarks) - point
    error_bound = 1e-3 * np.abs(point) + 1e-3 * (not np.abs(point).max() > 1e-3)
    for target in _find_points(plane, problem.objective, [], point):
        distances = np.abs(target - point)
        if (distances > error_bound).all() and np.abs(offsets).max() > 10 * MAX_EXTENT * distances.max():
            offsets = offsets.clip(-MAX_EXTENT * distances, MAX_EXTENT * distances)
        extent = np.ptp(offsets, axis=0).max()
        if extent <= error_bound.max() or distances.max() <= MAX_EXTENT / 2 * extent:
            offsets = np.vstack([offsets, target - point])
    low = offsets.min(axis=0)
    high = offsets.max(axis=0)
    widths = (high - low) / 2
    is_flat = widths <= 1e-3 * np.abs(point) + 1e-9 * widths.max() + 1e-6 * (np.abs(point).max() < 1e-6)
    if is_flat.all():
        widths = np.where(
            np.abs(point) > 1e-6 * np.abs(point).max() + 1e-7, np.abs(point), np.abs(point).max()
        )
        widths = np.where(widths > 1e-6, widths, 1.0)
    else:
        widths = np.where(is_flat, widths[~is_flat].max(), widths)
    if widths.max() <= MAX_ASPECT * widths.min():
        widths = np.full(2, widths.max())
    # The arrows need room around the optimum.
    low = np.minimum(low - 0.25 * widths, -1.2 * widths)
    high = np.maximum(high + 0.25 * widths, 1.2 * widths)
    growth = ((high - low) / 2 / widths).max()
    return Window(point + (low + high) / 2, growth * widths)


def _find_points(
    plane: Plane, objective: cp.Minimize | cp.Maximize, constraints: list[cp.Constraint], point: Array
) -> list[Array]:
    """The solution in a list, which is empty if there is none. An absent variable keeps its value."""
    report = solve_with_bounds(cp.Problem(objective, constraints), tol=1e-3)
    if report.unbounded or not report.solution or not np.isfinite(report.upper - report.lower):
        return []
    defaults = dict(zip(plane.variables, np.split(point, len(plane.variables)), strict=True))
    return [plane.get_point(defaults | report.solution)]
