"""The KKT conditions at a point whose multipliers are all known, from the expression tree alone.

No conic form is built, so a dense matrix costs a few products and is never copied into sparse storage.
"""

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.atom import Atom

from karush.core.arrays import Array, Matrix
from karush.core.errors import UnsupportedProblemError
from karush.duality.certificate import DUAL, SLACKNESS, STATIONARITY, Condition
from karush.duality.generic.conditions import check_feasibility
from karush.duality.generic.expressions import evaluate, is_positive_part, iterate_nodes
from karush.duality.generic.problem import FlatProblem


def check_kkt_point(problem: FlatProblem, slopes: Array | None, tol: float) -> list[Condition]:
    """The conditions at `problem.x`, each with the limit `tol`. A multiplier that is not given is 0.

    `slopes` selects the subgradient of max(z, 0), between 0 and 1, for the entries of z that are 0.
    """
    x = problem.x
    sizes = np.concatenate([np.full(len(v), np.abs(v).max()) for v in _split_by_variable(problem, x)])
    conditions = check_feasibility(problem, sizes, tol)
    gradient = compute_lagrangian_gradient(problem, slopes, tol)
    objective_size = abs(evaluate(problem.objective, x).item())
    for block in problem.constraints:
        name = block.declarations[0].name
        multiplier = block.project_multiplier(block.multiplier)
        if block.multiplier is not None and block.multiplier.any():
            distance = np.abs(block.multiplier - multiplier).max() / np.abs(block.multiplier).max()
            conditions.append(Condition(DUAL, name, distance, limit=tol))
        if product := abs(multiplier @ evaluate(block.slack, x)):
            conditions.append(
                Condition(SLACKNESS, name, float(product / np.float64(objective_size)), limit=tol)
            )
    parts = (_split_by_variable(problem, array) for array in (gradient.value, gradient.magnitude))
    for variable, value, magnitude in zip(problem.variables, *parts, strict=True):
        residual = np.where(value == 0, 0.0, np.abs(value) / magnitude).max()
        conditions.append(Condition(STATIONARITY, f"in {variable.name}", residual, limit=tol))
    return conditions


def check_smooth_stationarity(problem: FlatProblem, scales: Array) -> list[Condition] | None:
    """Stationarity with the multipliers as given, whatever their sign; None if it would need a search."""
    roots = [problem.objective, *(block.slack for block in problem.constraints)]
    atoms = [node for root in roots for node in iterate_nodes(root) if node.args and not node.is_constant()]
    if problem.bounds or not problem.has_multipliers or not all(atom.is_atom_smooth() for atom in atoms):
        return None
    try:
        gradient = compute_lagrangian_gradient(problem, None, 0.0, project=False).value
    except UnsupportedProblemError, NotImplementedError:
        return None
    residuals = np.abs(gradient) / scales
    return [
        Condition.from_violations(STATIONARITY, v.name, v.expand_coordinates(residuals))
        for v in problem.variables
    ]


def compute_lagrangian_gradient(
    problem: FlatProblem, slopes: Array | None, tol: float, project: bool = True
) -> Gradient:
    gradient = Gradient(problem.x, slopes, tol)
    gradient.add_term(problem.objective, np.ones(()), np.ones(()))
    for block in problem.constraints:
        given = block.multiplier
        multiplier = block.project_multiplier(given) if project or given is None else given
        gradient.add_term(block.slack, -multiplier, np.abs(multiplier))
    return gradient


def _split_by_variable(problem: FlatProblem, entries: Array) -> list[Array]:
    return [entries[block.columns] for block in problem.variables]


class Gradient:
    """Reverse-mode differentiation. `magnitude` is what `value` would be if no terms cancelled."""

    def __init__(self, x: Array, slopes: Array | None, tol: float) -> None:
        self.x = x
        self.slopes = slopes
        self.tol = tol
        self.value = np.zeros(len(x))
        self.magnitude = np.zeros(len(x))

    def add_term(self, node: cp.Expression, weights: Array, magnitudes: Array) -> None:
        """Add the gradient of Σ weights·node."""
        if node.is_constant():
            return
        if not isinstance(node, Atom):
            self.value += weights
            self.magnitude += magnitudes
        elif type(node) is MulExpression and node.args[0].is_constant() and node.args[0].ndim == 2:
            matrix: Matrix = node.args[0].value
            self.add_term(node.args[1], matrix.T @ weights, abs(matrix).T @ magnitudes)
        elif (slopes := self._select_slopes(node)) is not None:
            self.add_term(node.args[0], weights * slopes, magnitudes * slopes)
        else:
            for arg, jacobian in zip(node.args, self._compute_jacobians(node), strict=False):
                if arg.is_constant():
                    continue
                if jacobian is None:
                    raise UnsupportedProblemError(f"{type(node).__name__} has no gradient at this point")
                value = _multiply_jacobian(jacobian, weights, arg.shape)
                magnitude = _multiply_jacobian(abs(jacobian), magnitudes, arg.shape)
                self.add_term(arg, value, magnitude)

    def _select_slopes(self, node: Atom) -> Array | None:
        """The slopes of max(z, 0), or None for another atom."""
        if not is_positive_part(node) or self.slopes is None or self.slopes.shape != node.shape:
            return None
        z = evaluate(node.args[0], self.x)
        return np.where(np.abs(z) <= self.tol * np.abs(z).max(), np.clip(self.slopes, 0, 1), z > 0)

    def _compute_jacobians(self, node: Atom) -> list[Matrix | None]:
        if node.is_atom_affine():
            return node._grad([np.zeros(arg.shape) for arg in node.args])
        return node._grad([evaluate(arg, self.x) for arg in node.args])


def _multiply_jacobian(jacobian: Matrix, weights: Array, shape: tuple[int, ...]) -> Array:
    """CVXPY's Jacobians have a row for each entry of the argument, in column-major order."""
    flat = np.ravel(weights, order="F")
    product = jacobian @ flat if np.ndim(jacobian) == 2 else jacobian * flat
    return np.reshape(product, shape, order="F")
