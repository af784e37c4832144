"""What a solver is asked to do in one run, and the answer that it gives to a CVXPY problem."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from karush.core.arrays import Array
from karush.core.data import Data
from karush.core.warning_filters import suppress_warnings
from karush.duality.families import Family
from karush.formulations import Formulation

if TYPE_CHECKING:
    import cvxpy as cp

REPORTED_KEYS = ("status", "iterations")


@dataclass(frozen=True, kw_only=True)
class Request:
    tol: float | None  # None selects the solver's own settings
    time_limit: float
    seed: int
    max_iterations: int | None = None  # for a point of a convergence curve
    on_iteration: Callable[[Callable[[], object]], None] | None = None  # takes a getter of the iterate
    start: Any = None  # for a warm start, from the adapter's `create_start`


@dataclass(frozen=True)
class FormulationRequest(Request):
    problem: Formulation
    data: Data

    def build_family(self) -> Family:
        return self.problem.family(self.problem.space(self.data), self.data)

    def get_targets(self) -> Array | None:
        return None if self.problem.target_type == "none" else encode_targets(self.data)


def encode_targets(data: Data) -> Array:
    """At every row: ±1 for two classes, 0, 1, 2, … for more, or the real targets."""
    if not len(data.classes):
        return data.scatter_to_all_rows(data.y)
    return 2.0 * data.codes - 1 if len(data.classes) == 2 else data.codes


@dataclass(frozen=True)
class ProblemRequest(Request):
    problem: cp.Problem


@dataclass(frozen=True)
class ProblemAnswer:
    """The arguments of `ks.kkt`, keyed by index, so that they apply to any copy of the problem."""

    values: dict[int, Array]
    multipliers: dict[int, Array | list[Array]]

    @property
    def is_finite(self) -> bool:
        parts = [part for m in self.multipliers.values() for part in (m if isinstance(m, list) else [m])]
        return all(np.isfinite(array).all() for array in (*self.values.values(), *parts))

    @classmethod
    def from_problem(cls, problem: cp.Problem, returned: object = None) -> ProblemAnswer:
        """Read what a function returned, or else what is stored in `problem`. Raise ValueError if neither."""
        from karush.duality.generic import arguments

        given = dict(returned) if isinstance(returned, Mapping) else {}
        multipliers = given.pop("multipliers", None)
        others = {key: v for key, v in given.items() if not (isinstance(key, str) and key in REPORTED_KEYS)}
        values = given.get("values", others) or None
        with suppress_warnings():
            by_id = arguments.read_values(problem, values)
            if multipliers is not None:
                by_index = arguments.read_multipliers(problem, multipliers)
            else:
                by_index = {} if values else arguments.read_stored_multipliers(problem)
        variables = problem.variables()
        if any(variable.id not in by_id for variable in variables):
            raise ValueError(
                "A variable has no value. A solver's function sets the variables' values, or returns a dict "
                "of them by name."
            )
        return cls(
            {index: by_id[variable.id].reshape(variable.shape) for index, variable in enumerate(variables)},
            {
                index: _reshape_parts(entries, arguments.get_multiplier_shapes(problem.constraints[index]))
                for index, entries in by_index.items()
            },
        )


def _reshape_parts(entries: Array, shapes: list[tuple[int, ...]]) -> Array | list[Array]:
    parts = np.split(entries, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    reshaped = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
    return reshaped if len(shapes) > 1 else reshaped[0]
