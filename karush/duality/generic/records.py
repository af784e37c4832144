"""The numbers of a report, in the shapes of the user's variables and constraints."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from karush.core.arrays import Array
from karush.duality.generic.arguments import get_multiplier_shapes
from karush.duality.generic.formatting import format_briefly
from karush.duality.generic.problem import FlatProblem

type Value = Any  # a float for a scalar, an array, or a list of arrays for the parts of a cone


@dataclass(frozen=True, eq=False)
class ConstraintRecord:
    """One constraint, or one bound that a variable's attribute sets, at the point that was checked.

    Attributes
    ----------
    name : str
        The label, "constraint i", or "bound on x".
    constraint : cvxpy.Constraint
        The problem's own object; for a bound, an equivalent constraint such as ``x >= 0``.
    variable : cvxpy.Variable or None
        The variable whose bound this is; None for a constraint of the problem.
    slack : float or ndarray
        ``rhs - lhs`` for ``lhs <= rhs`` and ``lhs == rhs``. For a cone, one margin such as t − ‖x‖ or the
        smallest eigenvalue. It is negative where an inequality or a cone is violated.
    multiplier : float, ndarray or list of ndarray
        The Lagrange multiplier that was checked with the point, in the shape and sign of ``dual_value``.
    active : bool or ndarray of bool
        Where the slack is 0 to the tolerance, or negative.
    optimal_multiplier : float, ndarray, list of ndarray or None
        The multiplier that proves the report's bound on the optimal value; None if none was found.
    """

    name: str
    constraint: cp.Constraint = field(repr=False)
    variable: cp.Variable | None = field(repr=False)
    slack: Value
    multiplier: Value
    active: Value
    optimal_multiplier: Value
    _variable_names: dict[int, str] = field(repr=False)
    _layout: Array = field(repr=False)

    @property
    def expression(self) -> str:
        """The constraint in one short line."""
        return format_briefly(self.constraint, self._variable_names)

    def _iterate_entries(self) -> Iterator[tuple[int, float, Value, bool]]:
        """The flat index, slack, multiplier and activity of each scalar constraint or cone."""
        parts = self.multiplier if isinstance(self.multiplier, list) else [self.multiplier]
        multipliers = np.concatenate([np.ravel(part) for part in parts])[self._layout]
        rows = multipliers[:, 0] if multipliers.shape[1] == 1 else multipliers
        return zip(range(len(rows)), np.ravel(self.slack), rows, np.ravel(self.active), strict=True)


@dataclass(frozen=True)
class ConstraintArrays:
    """Flat arrays for each constraint and then each bound. Unlike records, they hold no CVXPY object."""

    slacks: list[Array]
    multipliers: list[Array]
    active: list[Array]
    optimal_multipliers: list[Array] | None


def build_records(problem: FlatProblem, arrays: ConstraintArrays) -> tuple[ConstraintRecord, ...]:
    names = {block.variable.id: block.name for block in problem.variables}
    optimal = arrays.optimal_multipliers or arrays.multipliers
    records = {}
    for index, block in enumerate(problem.constraints + problem.bounds):
        is_bound = index >= len(problem.constraints)
        count = len(block.declarations)
        parts = (arrays.slacks[index], arrays.multipliers[index] + 0.0, arrays.active[index], optimal[index])
        rows = zip(block.declarations, *(part.reshape(count, -1) for part in parts), strict=True)
        for (name, constraint, position, _), slack, multiplier, active, optimal_multiplier in rows:
            shape = constraint.shape if block.cone.is_polyhedral else _get_cone_grid(constraint)
            records[position] = ConstraintRecord(
                name,
                constraint,
                constraint.variables()[0] if is_bound else None,
                _reshape_entries(slack, shape),
                shape_multiplier(constraint, multiplier),
                _reshape_entries(active, shape),
                shape_multiplier(constraint, optimal_multiplier) if arrays.optimal_multipliers else None,
                names,
                block.layout[: len(slack)],
            )
    return tuple(records[key] for key in sorted(records))


def _get_cone_grid(constraint: cp.Constraint) -> tuple[int, ...]:
    """The shape of an array with one entry for each cone."""
    shape = constraint.args[0].shape
    return shape[:-2] if isinstance(constraint, cp.PSD) else shape


def shape_multiplier(constraint: cp.Constraint, entries: Array) -> Value:
    """The flat multiplier in the shape of `dual_value`."""
    shapes = get_multiplier_shapes(constraint)
    if len(shapes) == 1:
        return _reshape_entries(entries, shapes[0])
    parts = np.split(entries, np.cumsum([math.prod(shape) for shape in shapes[:-1]]))
    return [_reshape_entries(part, shape) for part, shape in zip(parts, shapes, strict=True)]


def sum_multipliers(problem: FlatProblem, multipliers: list[Array]) -> dict[cp.Constraint, Value]:
    """The multiplier of each of the user's constraints, in order. One that is listed twice gets the sum."""
    blocks = zip(problem.constraints, multipliers, strict=False)
    pairs = [pair for block, entries in blocks for pair in block.split_entries(entries + 0.0)]
    totals: dict[cp.Constraint, Array] = {}
    for (_, constraint, _, _), entries in sorted(pairs, key=lambda pair: pair[0].position):
        totals[constraint] = totals[constraint] + entries if constraint in totals else entries
    return {constraint: shape_multiplier(constraint, entries) for constraint, entries in totals.items()}


def shape_point(problem: FlatProblem, x: Array) -> dict[cp.Variable, Value]:
    """The coordinates `x` as a value for each variable."""
    return {
        block.variable: _reshape_entries(block.expand_coordinates(x), block.variable.shape)
        for block in problem.variables
    }


def shape_given_values(problem: FlatProblem) -> dict[cp.Variable, Value]:
    return {b.variable: _reshape_entries(b.value, b.variable.shape) for b in problem.variables}


def _reshape_entries(entries: Array, shape: tuple[int, ...]) -> Value:
    return entries.reshape(shape) if shape else entries.item()
