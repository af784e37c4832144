"""The instance that the user gave, and others with perturbed data or parameters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from numbers import Integral, Real
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from karush.core.arrays import is_sparse
from karush.formulations import Declaration
from karush.verification.pairs.expressions import replace_leaves
from karush.verification.pairs.reading import freeze_parameter

NOISE = 0.2  # the relative change of an array's entries
SCALAR_FACTOR = 0.73  # keeps a number positive, and inside (0, 1)

type ProblemSource = cp.Problem | Declaration | Callable[..., Any]
type Instance = tuple[str, cp.Problem, cp.Problem]  # how it was changed, and the two problems


def extract_problem(value: object, name: str) -> cp.Problem:
    """The problem itself, or the only one in a tuple, list, dictionary or `Declaration`."""
    container = list(value.values()) if isinstance(value, Mapping) else value
    items = container if isinstance(container, tuple | list) else [container]
    problems = [item for item in items if isinstance(item, cp.Problem)]
    problems += [item.problem for item in items if isinstance(item, Declaration)]
    if len(problems) != 1:
        raise ValueError(
            f"{name} must be one cvxpy.Problem or a tuple that contains one, not {type(value).__name__}."
        )
    return problems[0]


def build_problems(
    sources: Sequence[ProblemSource], args: Sequence[Any], keywords: Mapping[str, Any]
) -> list[cp.Problem]:
    """Each function gets its own copy of the arrays, which it may change."""

    def copy_array(value: Any) -> Any:
        return deepcopy(value) if isinstance(value, np.ndarray) or is_sparse(value) else value

    problems = []
    for name, source in zip(("primal", "dual"), sources, strict=True):
        if callable(source):
            result = source(*map(copy_array, args), **{key: copy_array(v) for key, v in keywords.items()})
            problems.append(extract_problem(result, f"The result of the function for the {name}"))
        else:
            problems.append(extract_problem(source, f"The {name}"))
    return problems


def generate_data_instances(
    sources: Sequence[ProblemSource], args: Sequence[Any], keywords: Mapping[str, Any]
) -> Iterator[Instance]:
    """Arrays and numbers are changed in separate instances. One that a function rejects is skipped."""
    if not all(map(callable, sources)):
        return
    for description, perturb in (
        ("perturbed data", perturb_array),
        ("other scalar arguments", perturb_scalar),
    ):
        new_args = [perturb(value) for value in args]
        new_keywords = {key: perturb(value) for key, value in keywords.items()}
        pairs = zip([*args, *keywords.values()], [*new_args, *new_keywords.values()], strict=True)
        if any(old is not new for old, new in pairs):
            try:
                first, second = build_problems(sources, new_args, new_keywords)
            except Exception:  # the user's code may require a structure that the change has removed
                continue
            yield description, first, second


def generate_parameter_instances(first: cp.Problem, second: cp.Problem) -> Iterator[Instance]:
    """Only if every parameter is in both problems, as one object or with one name and value."""

    def get_key(parameter: cp.Parameter) -> tuple[str, str]:
        return parameter.name(), str(parameter.value)

    parameters = first.parameters() + second.parameters()
    if not parameters or set(map(get_key, first.parameters())) != set(map(get_key, second.parameters())):
        return
    values = {}
    for parameter in parameters:
        values[parameter.id] = parameter.value
        new = perturb_array(parameter.value) if parameter.size > 1 else SCALAR_FACTOR * parameter.value
        with suppress(ValueError):  # the value violates an attribute of the parameter
            values[parameter.id] = parameter._validate_value(new)
    if any(values[parameter.id] is not parameter.value for parameter in parameters):
        yield (
            "other parameter values",
            substitute_parameters(first, values),
            substitute_parameters(second, values),
        )


def substitute_parameters(problem: cp.Problem, values: Mapping[int, Any]) -> cp.Problem:
    """A copy with constants for the parameters. Parameters in a variable's bounds become constraints."""
    copies = {}
    bounds = []
    for variable in problem.variables():
        if variable.parameters():
            copies[variable.id] = cp.Variable(variable.shape, name=variable.name())
            bounds += variable.domain

    def replace_leaf(leaf: Any) -> cp.Expression:
        if isinstance(leaf, cp.Parameter):
            return freeze_parameter(leaf, values[leaf.id])
        return copies.get(leaf.id, leaf) if isinstance(leaf, cp.Variable) else leaf

    constraints = [replace_leaves(constraint, replace_leaf) for constraint in problem.constraints + bounds]
    return cp.Problem(replace_leaves(problem.objective, replace_leaf), constraints)


def perturb_scalar(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, Real) or value == 0:
        return value
    return value + 1 if isinstance(value, Integral) else SCALAR_FACTOR * float(value)


def perturb_array(value: Any) -> Any:
    """Keep the zeros and signs, and a symmetric matrix symmetric and semidefinite.

    Integers may be labels or indices, and a probability vector or an orthonormal or standardised matrix
    may be required as such, so those are returned unchanged.
    """
    if not (isinstance(value, np.ndarray) or is_sparse(value)) or value.dtype.kind != "f" or value.ndim > 2:
        return value
    entries = value.tocoo().data if is_sparse(value) else np.asarray(value)
    if (entries == np.round(entries)).all() or (isinstance(value, np.ndarray) and _has_structure(entries)):
        return value
    rng = np.random.default_rng(0)
    if (
        value.ndim == 2
        and value.shape[0] == value.shape[1]
        and abs(value - value.T).max() <= 1e-12 * abs(value).max()
    ):
        scaling = sp.diags_array(1 + NOISE * rng.uniform(-1, 1, value.shape[0]))
        return scaling @ value @ scaling
    result = value.copy() if isinstance(value, np.ndarray) else value.tocsr(copy=True)
    entries = result if isinstance(result, np.ndarray) else result.data
    entries[...] = np.multiply(entries, 1 + NOISE * rng.uniform(-1, 1, entries.shape))
    return result


def _has_structure(array: np.ndarray) -> bool:
    """Whether the sums, norms or mean squares along an axis are all 1, or the sums are all 0."""
    statistics: list[tuple[Any, np.ndarray, int]] = [
        (np.sum, array, 0),
        (np.sum, array, 1),
        (np.sum, array**2, 1),
        (np.mean, array**2, 1),
    ]
    return any(
        np.allclose(reduce(values, axis=axis), expected, rtol=0, atol=1e-9 * np.abs(values).max())
        for reduce, values, expected in statistics
        for axis in range(array.ndim)
    )
