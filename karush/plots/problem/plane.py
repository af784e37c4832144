"""A problem in two scalar unknowns, as functions of the plane."""

import re
from dataclasses import dataclass
from itertools import count

import cvxpy as cp
import numpy as np
from scipy.optimize import nnls

from karush.core.arrays import Array
from karush.display.algebra.constraints import format_constraint, read_relation
from karush.display.algebra.problem import ProblemNotation
from karush.display.algebra.terms import index_term
from karush.duality.generic.naming import get_variable_names
from karush.duality.generic.substitution import (
    Values,
    build_violation,
    evaluate_batch,
    find_domain_constraints,
)
from karush.solvers.generic.perturbation import get_sign

# In units of the window: the radius on which gradients are sampled, and the step of their differences.
SAMPLING_RADIUS = 1e-4
DIFFERENCE_STEP = 1e-7
KINK_THRESHOLD = 0.02  # the relative spread of sampled gradients above which a function has a kink


@dataclass(frozen=True)
class ScalarConstraint:
    """One entry of a constraint, as function ≤ 0 or function = 0."""

    function: cp.Expression
    flat_index: int
    is_equality: bool
    formula: str
    symbol: str  # of its multiplier
    index: int | None  # in problem.constraints; None for a variable's bound or an atom's domain

    @property
    def function_symbol(self) -> str:
        """The multiplier's symbol with the letter f for an inequality, h for an equality, or b."""
        letter = "b" if self.index is None else "h" if self.is_equality else "f"
        symbol = re.sub(r"[^()₀-₉,]", letter, self.symbol, count=1)
        return "f₁" if symbol == "f" else symbol


class Plane:
    def __init__(self, problem: cp.Problem) -> None:
        self.problem = problem
        self.variables = sorted(problem.variables(), key=lambda variable: variable.id)
        size = sum(variable.size for variable in self.variables)
        if size != 2:
            raise ValueError(
                f"plots.kkt draws a problem with 2 scalar unknowns, but this one has {size}. "
                "ks.explain, plots.dual_function and plots.sensitivity take any number."
            )
        self.notation = ProblemNotation(problem, get_variable_names(problem))
        self.sign = get_sign(problem)
        self.objective = self.sign * problem.objective.expr
        self.domains = find_domain_constraints(problem)
        self.constraints: list[ScalarConstraint] = []
        bounds = [bound for variable in self.variables for bound in variable.domain]
        self._numbers = count(1)
        self._letter = self.notation.symbols.create_symbol("μηκ")
        for index, constraint in enumerate(problem.constraints):
            self._add_constraint(constraint, index)
        for constraint in bounds + self.domains:
            self._add_constraint(constraint, None)

    def _add_constraint(self, constraint: cp.Constraint, index: int | None) -> None:
        relation = read_relation(constraint)
        function = relation.function if relation else build_violation(constraint)
        if function is None:
            raise ValueError(f"plots.kkt cannot draw a {type(constraint).__name__} constraint.")
        for flat_index in range(function.size):
            entry = tuple(map(int, np.unravel_index(flat_index, function.shape))) if relation else ()
            formula = format_constraint(self.notation, constraint, entry)
            if index is None and any(formula == other.formula for other in self.constraints):
                continue
            if index is not None and relation:
                symbol = self.notation.format_multiplier(index, flat_index)
            else:
                symbol = index_term(self._letter, str(next(self._numbers))).math
            is_equality = relation is not None and relation.operator == "="
            self.constraints.append(
                ScalarConstraint(
                    function, flat_index, is_equality, formula, symbol, index if relation else None
                )
            )

    @property
    def axis_labels(self) -> list[str]:
        return [
            index_term(self.notation.symbols.get_term(variable), str(index + 1) * (variable.size > 1)).math
            for variable in self.variables
            for index in range(variable.size)
        ]

    def get_point(self, values: Values) -> Array:
        return np.concatenate([np.ravel(values[variable]) for variable in self.variables]).astype(float)

    def evaluate(self, expression: cp.Expression, points: Array) -> Array:
        """One row of entries for each row of `points`."""
        columns = np.split(points, len(self.variables), axis=1)
        batches = {variable.id: part for variable, part in zip(self.variables, columns, strict=True)}
        return evaluate_batch(expression, batches).reshape(len(points), -1)

    def evaluate_all(self, points: Array) -> Array:
        """A column for the objective to minimise, then one for each constraint; NaN outside the domain."""
        is_outside = np.zeros(len(points), dtype=bool)
        for function in map(build_violation, self.domains):
            if function is not None:
                is_outside |= (self.evaluate(function, points) > 0).any(axis=1)
        functions = {id(c.function): c.function for c in self.constraints} | {0: self.objective}
        values = {key: self.evaluate(function, points) for key, function in functions.items()}
        for key, function in functions.items():
            if function.domain and not function.is_affine():
                values[key][is_outside] = np.nan
        return np.column_stack(
            [values[0], *(values[id(c.function)][:, c.flat_index] for c in self.constraints)]
        )

    def sample_subgradients(self, point: Array, widths: Array) -> list[Array]:
        """For each column of `evaluate_all`, rows whose convex hull is its subdifferential at `point`.

        They are gradients in the coordinates x / widths. A smooth function has one row.
        """
        angles = 0.1 + np.linspace(0, 2 * np.pi, 48, endpoint=False)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        ring = self._compute_derivatives(point + SAMPLING_RADIUS * widths * circle, widths)
        distant = self._compute_derivatives(point + 10 * SAMPLING_RADIUS * widths * circle, widths)
        subgradients = []
        for near, far in zip(ring, distant, strict=True):
            near = near[np.isfinite(near).all(axis=1)]
            if not len(near):
                subgradients.append(np.zeros((1, 2)))
                continue
            extent = np.ptp(near, axis=0).max()
            # The spread of a smooth function's gradients shrinks with the radius, even where they vanish.
            is_persistent = 2 * extent > (np.nanmax(far, axis=0) - np.nanmin(far, axis=0)).max()
            has_kink = is_persistent and extent > KINK_THRESHOLD * np.abs(near).max()
            mean = near.mean(axis=0, keepdims=True)
            subgradients.append(near if has_kink else mean * (np.abs(mean).max() > extent / 10))
        return subgradients

    def _compute_derivatives(self, points: Array, widths: Array) -> Array:
        """Central differences, indexed by function, point and coordinate."""
        steps = np.diag(DIFFERENCE_STEP * widths)
        differences = [self.evaluate_all(points + step) - self.evaluate_all(points - step) for step in steps]
        return np.transpose(differences, (2, 1, 0)) / (2 * DIFFERENCE_STEP)


def balance_subgradients(subgradients: list[Array], weights: list[float | None]) -> tuple[Array, Array]:
    """Choose a subgradient of each function so that their weighted sum is nearest to 0.

    A weight that is None is free and non-negative. Returns the weights and the weighted subgradients.
    """
    scales = [
        abs(w) if w is not None else 1 / (np.abs(g).max() or 1)
        for g, w in zip(subgradients, weights, strict=True)
    ]
    factors = [np.copysign(scale, weight or 1) for scale, weight in zip(scales, weights, strict=True)]
    vectors = np.vstack([factor * rows for factor, rows in zip(factors, subgradients, strict=True)])
    owners = np.repeat(np.arange(len(weights)), list(map(len, subgradients)))
    is_fixed = np.array([weight is not None for weight in weights])
    size = np.abs(vectors[is_fixed[owners]]).max() or 1.0
    column_scales = np.where(is_fixed[owners], 1.0, size)
    memberships = owners == np.arange(len(weights))[:, None]
    system = np.vstack([vectors.T * column_scales / size, 1e3 * memberships[is_fixed]])
    coefficients = nnls(system, np.r_[0, 0, np.full(is_fixed.sum(), 1e3)])[0] * column_scales
    return factors * (memberships @ coefficients), memberships @ (coefficients[:, None] * vectors)
