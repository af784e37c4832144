"""The point and the multipliers to check: those stored in the problem, or those that the caller proposes."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import cvxpy as cp
import numpy as np

from karush.core.arrays import Array, to_dense
from karush.core.formatting import format_value
from karush.duality.generic.naming import get_constraint_names, get_variable_names


def read_values(problem: cp.Problem, values: Mapping[Any, Any] | None) -> dict[int, Array]:
    """Flattened values by variable id. A variable that `values` omits has its stored value, if any."""
    variables = problem.variables()
    result = {}
    for variable in variables:
        value = variable.value if variable.sparse_idx is None else variable.value_sparse
        if value is not None:
            result[variable.id] = np.ravel(to_dense(value)).real.astype(float)
    if values is not None:
        names = list(get_variable_names(problem).values())
        for index, value in _resolve_keys(values, "values", variables, names, "variable").items():
            variable = variables[index]
            result[variable.id] = _convert_entries(value, variable.shape, f"the value of {names[index]}")
    return result


def read_stored_multipliers(problem: cp.Problem) -> dict[int, Array]:
    """Flattened multipliers by constraint index; empty unless every constraint has its own."""
    constraints = problem.constraints
    # CVXPY keeps one multiplier for a constraint that is listed twice, and that is not its share.
    if len({constraint.id for constraint in constraints}) < len(constraints):
        return {}
    stored = {i: [v.value for v in c.dual_variables] for i, c in enumerate(constraints) if c.size}
    if any(part is None for parts in stored.values() for part in parts):
        return {}
    return {
        index: np.concatenate([np.ravel(to_dense(part)) for part in parts]).real.astype(float)
        for index, parts in stored.items()
    }


def read_multipliers(problem: cp.Problem, multipliers: Mapping[Any, Any]) -> dict[int, Array]:
    """The proposed multipliers, flattened, by constraint index."""
    constraints = problem.constraints
    names = get_constraint_names(problem)
    result = {}
    for index, value in _resolve_keys(multipliers, "multipliers", constraints, names, "constraint").items():
        subject = f"the multiplier of {names[index]}"
        shapes = get_multiplier_shapes(constraints[index])
        parts = [value] if len(shapes) == 1 else value
        if not isinstance(parts, list | tuple) or len(parts) != len(shapes):
            raise ValueError(f"{subject} must be a list of {len(shapes)} arrays, with the shapes {shapes}")
        entries = [_convert_entries(part, shape, subject) for part, shape in zip(parts, shapes, strict=True)]
        result[index] = np.concatenate(entries)
    # An object that is listed several times has one multiplier, which its first occurrence takes.
    by_object = {id(key) for key in multipliers}
    for index, constraint in enumerate(constraints):
        if id(constraint) in by_object and index not in result:
            result[index] = np.zeros(sum(map(math.prod, get_multiplier_shapes(constraint))))
    return result


def get_multiplier_shapes(constraint: cp.Constraint) -> list[tuple[int, ...]]:
    """The shape of `dual_value`, or of each of its parts."""
    has_parts = len(constraint.dual_variables) > 1
    return [arg.shape for arg in constraint.args] if has_parts else [constraint.shape]


def _resolve_keys(
    mapping: Mapping[Any, Any], argument: str, objects: list[Any], names: list[str], kind: str
) -> dict[int, Any]:
    """The entries of `mapping` by index in `objects`. A key is an object, its name or its index."""
    if not isinstance(mapping, Mapping):
        raise ValueError(f"{argument} must be a dict keyed by {kind}, not {type(mapping).__name__}")
    by_identity = {id(item): index for index, item in reversed(list(enumerate(objects)))}
    by_name: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        by_name.setdefault(name, []).append(index)
    result = {}
    for key, value in mapping.items():
        if isinstance(key, str) and len(by_name.get(key, ())) > 1:
            raise ValueError(f"{argument} has the key {key!r}, which names the {kind}s {by_name[key]}")
        if isinstance(key, str) and key in by_name:
            index = by_name[key][0]
        elif isinstance(key, Integral) and 0 <= int(key) < len(objects):
            index = int(key)
        elif id(key) in by_identity:
            index = by_identity[id(key)]
        else:
            shown = repr(key) if isinstance(key, str | Integral) else f"of type {type(key).__name__}"
            raise ValueError(
                f"{argument} has a key {shown} that is no {kind} of the problem. Use the object that the "
                f"problem was built from, its index, or one of the names {format_value(names)}."
            )
        if index in result:
            raise ValueError(f"{argument} has two entries for {names[index]}")
        result[index] = value
    return result


def _convert_entries(value: Any, shape: tuple[int, ...], subject: str) -> Array:
    """The flattened entries. A scalar stands for all of them."""
    try:
        array = np.asarray(to_dense(value))
        entries = array.real.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{subject} must be an array of numbers: {error}") from error
    if np.iscomplexobj(array) or not np.isfinite(entries).all():
        raise ValueError(f"{subject} must be finite real numbers")
    if entries.ndim and entries.squeeze().shape != tuple(length for length in shape if length != 1):
        raise ValueError(f"{subject} must have the shape {shape}, not {entries.shape}")
    return entries.ravel() if entries.ndim else np.full(shape, entries).ravel()
