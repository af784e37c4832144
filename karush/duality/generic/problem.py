"""A private copy of the user's problem: minimise f(x) over one vector x, with each slack s(x) in a cone.

The Lagrangian is f(x) − Σ yᵀs(x) with each y in the dual cone, which matches CVXPY's signs.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import qdldl
import scipy.linalg
import scipy.sparse as sp
from cvxpy.atoms.affine import wraps
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.expressions.leaf import Leaf

from karush.core.arrays import EPS, Array, to_dense
from karush.core.errors import UnsupportedProblemError
from karush.duality.generic import cones
from karush.duality.generic.naming import get_variable_names

# CVXPY evaluates these atoms with a solver, or replaces them by a quadrature.
IMPLICIT_ATOMS = ("perspective", "suppfunc", "quantum")


@dataclass(frozen=True)
class VariableBlock:
    """One of the user's variables, whose flattened value is basis @ x[columns].

    A symmetric, diagonal or sparse matrix has fewer coordinates than entries.
    """

    name: str
    variable: cp.Variable  # only ever read
    basis: sp.csr_array
    columns: slice
    value: Array

    @property
    def is_plain(self) -> bool:
        """Whether each entry is a coordinate of its own."""
        return self.basis.shape[0] == self.basis.shape[1]

    def get_coordinates(self, value: Array) -> Array:
        if self.is_plain:
            return np.ravel(value)
        return self.basis.T @ np.ravel(value) / self.basis.sum(axis=0)

    def expand_coordinates(self, x: Array) -> Array:
        """The variable's flattened entries in `x`."""
        return x[self.columns].copy() if self.is_plain else self.basis @ x[self.columns]

    def build_expression(self, x: cp.Variable) -> cp.Expression:
        """The variable in terms of x, with the sign and shape by which the DCP rules knew it."""
        variable = self.variable
        expression = x if self.basis.shape[1] == x.size else x[self.columns]
        if not self.is_plain:
            expression = self.basis @ expression
        if expression.shape != variable.shape:
            expression = cp.reshape(expression, variable.shape, order="C")
        if variable.is_nonneg():
            return wraps.nonneg_wrap(expression)
        if variable.is_nonpos():
            return wraps.nonpos_wrap(expression)
        if variable.ndim == 2 and variable.is_symmetric():
            return wraps.symmetric_wrap(expression)
        return expression

    def project_coordinates(self, x: Array) -> Array:
        """The variable's coordinates in `x`, moved inside the bounds that its attributes set."""
        if not self.variable.domain or self.variable.sparse_idx is not None:
            return x[self.columns]
        value = self.expand_coordinates(x).reshape(self.variable.shape)
        return self.get_coordinates(to_dense(self.variable.project(value, strict=False)))


class Declaration(NamedTuple):
    """A constraint, a bound on a variable or the domain of an atom, in the user's variables."""

    name: str
    constraint: Any  # only ever read
    position: int  # the index of a constraint; the bounds follow, and the domains share the last
    multiplier: Array | None = None


@dataclass(frozen=True)
class ConstraintBlock:
    """One constraint, or a batch of scalar linear ones: slack[layout[i]] lies in the cone, for each i."""

    declarations: list[Declaration]
    source: Any  # the CVXPY constraint, in terms of x
    cone: cones.Cone
    slack: cp.Expression
    layout: Array
    multiplier: Array | None = None  # as given; CVXPY keeps none for a variable's bound or an atom's domain

    @property
    def is_curved(self) -> bool:
        return not (self.cone.is_polyhedral and (self.slack.is_affine() or self.slack.is_pwl()))

    def select_cones(self, indices: Array) -> ConstraintBlock:
        """A block that checks only these entries or cones of the slack."""
        return replace(self, cone=self.cone.select_rows(indices), layout=self.layout[indices])

    def split_entries(self, values: Array) -> list[tuple[Declaration, Array]]:
        """Each declaration with its share of an array that has one value for each entry or for each cone."""
        return list(zip(self.declarations, values.reshape(len(self.declarations), -1), strict=True))

    def get_maxima(self, values: Array) -> Array:
        """The largest absolute value in each cone. The slack of x ≤ ∞ counts as 0."""
        return np.where(np.isinf(values), 0.0, np.abs(values))[self.layout].max(axis=1)

    def measure_violation(self, slack: Array) -> Array:
        """For each cone, an upper bound on the distance of its slack from it."""
        points = np.where(np.isposinf(slack) & (self.cone == cones.NONNEGATIVE), 0.0, slack)[self.layout]
        if not self.cone.is_polyhedral and not np.isfinite(points).all():
            return np.full(len(points), np.inf)
        return np.abs(self.cone.project_points(points) - points).max(axis=1)

    def project_multiplier(self, multiplier: Array | None) -> Array:
        projected = np.zeros(self.slack.size)
        if multiplier is not None:
            projected[self.layout] = self.cone.dual.project_points(multiplier[self.layout])
        return projected


@dataclass(frozen=True)
class FlatProblem:
    variable: cp.Variable
    x: Array  # the point to check
    sign: float  # −1 if the user maximises
    objective: cp.Expression
    variables: list[VariableBlock]
    constraints: list[ConstraintBlock]
    bounds: list[ConstraintBlock]  # from the variables' attributes
    domains: list[ConstraintBlock]  # of the atoms

    @property
    def all_constraints(self) -> list[ConstraintBlock]:
        return self.constraints + self.bounds + self.domains

    @property
    def has_multipliers(self) -> bool:
        return all(block.multiplier is not None for block in self.constraints)

    def split_by_constraint(self, values: Array) -> list[Array]:
        """From the concatenated entries of the user's constraints to one array for each."""
        return split_by_block(self.constraints, values)

    def drop_objective(self) -> FlatProblem:
        """The feasibility problem, in which the bounds and the convex domains are constraints too."""
        domains = [block for block in self.domains if block.source.is_dcp()]
        constraints = self.constraints + self.bounds + domains
        others = [block for block in self.domains if not block.source.is_dcp()]
        return replace(self, objective=cp.Constant(0.0), constraints=constraints, bounds=[], domains=others)

    def move_to(self, x: Array) -> FlatProblem:
        """The same problem with another point to check."""
        variables = [replace(block, value=block.expand_coordinates(x)) for block in self.variables]
        return replace(self, x=x, variables=variables)


def split_by_block(blocks: list[ConstraintBlock], values: Array) -> list[Array]:
    return np.split(values, np.cumsum([block.layout.size for block in blocks], dtype=int))[:-1]


def read_variables(problem: cp.Problem, values: dict[int, Array]) -> list[VariableBlock]:
    blocks: list[VariableBlock] = []
    for variable, name in zip(problem.variables(), get_variable_names(problem).values(), strict=True):
        if variable.attributes["boolean"] or variable.attributes["integer"]:
            raise UnsupportedProblemError(f"{name} is an integer variable, so KKT conditions do not apply")
        entries = values.get(variable.id, np.zeros(variable.size))
        if not np.isfinite(entries).all():
            raise UnsupportedProblemError(f"the value of {name} is not finite")
        basis = build_basis(variable)
        start = blocks[-1].columns.stop if blocks else 0
        blocks.append(VariableBlock(name, variable, basis, slice(start, start + basis.shape[1]), entries))
    return blocks


@lru_cache(maxsize=8)
def _build_identity(size: int) -> sp.csr_array:
    """Shared, since a problem can have thousands of scalar variables."""
    return sp.eye_array(size, format="csr")


def build_basis(variable: Any) -> sp.csr_array:
    owners = np.arange(variable.size).reshape(variable.shape)  # each entry's coordinate, or −1 if it is 0
    if variable.sparse_idx is not None:
        owners = np.where(np.isin(owners, owners[variable.sparse_idx]), owners, -1)
    elif variable.attributes["diag"]:
        owners = np.where(np.eye(variable.shape[-1], dtype=bool), owners, -1)
    elif variable.ndim >= 2 and variable.is_symmetric():
        owners = np.minimum(owners, owners.mT)
    else:
        return _build_identity(variable.size)
    entries = np.flatnonzero(owners >= 0)
    coordinates, columns = np.unique(owners.ravel()[entries], return_inverse=True)
    return sp.csr_array((np.ones(len(entries)), (entries, columns)), (variable.size, len(coordinates)))


def check_support(problem: cp.Problem) -> None:
    for parameter in problem.parameters():  # these include the variables' bounds
        if parameter.value is None:
            raise UnsupportedProblemError(f"the parameter {parameter.name()} has no value")
    if not problem.variables():
        raise UnsupportedProblemError("the problem has no variables")
    if any(variable.is_complex() for variable in problem.variables()):
        raise UnsupportedProblemError("complex numbers are not supported")


def check_atoms(problem: cp.Problem, nodes: list[Any]) -> None:
    for node in nodes:
        name = type(node).__name__
        is_implicit = name.lower().startswith(IMPLICIT_ATOMS) or getattr(node, "quad_approx", None)
        if is_implicit or not isinstance(node, Atom | Leaf):
            raise UnsupportedProblemError(f"{name} cannot be evaluated by plain arithmetic")
        if node.is_complex():
            raise UnsupportedProblemError("complex numbers are not supported")
    if not problem.is_dcp():
        raise UnsupportedProblemError("the problem is not DCP, so the KKT conditions prove nothing")
    for node in nodes:
        if isinstance(node, QuadForm) and not node.is_constant():
            check_convexity(node)


def check_convexity(atom: QuadForm) -> None:
    """CVXPY's test has an absolute tolerance, and `psd_wrap` skips it. A bound needs true convexity."""
    matrix = sp.csc_array(atom.args[1].value, dtype=float)
    signs = [1.0] * bool(atom.is_atom_convex()) + [-1.0] * bool(atom.is_atom_concave())
    if not all(_is_semidefinite(sign * (matrix + matrix.T)) for sign in signs):
        raise UnsupportedProblemError("the matrix of a quad_form is not semidefinite, so it is not convex")


def _is_semidefinite(matrix: sp.csr_array) -> bool:
    """Whether a Cholesky factor exists after scaling to a unit diagonal and a shift of rounding size."""
    diagonal = matrix.diagonal()
    if (abs(matrix).sum(axis=0)[diagonal <= 0] > 0).any():
        return False
    scaling = sp.diags_array(1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0)))
    scaled = scaling @ matrix @ scaling
    row_sums = abs(scaled).sum(axis=0)
    if row_sums.max() <= 2:  # diagonally dominant
        return True
    shifted = scaled + 64 * EPS * row_sums.max() * sp.eye_array(len(diagonal))
    if matrix.nnz > len(diagonal) ** 2 / 10:
        return not scipy.linalg.lapack.dpotrf(shifted.toarray(), overwrite_a=True)[1]
    return bool((qdldl.Solver(sp.csc_matrix(shifted)).factors()[1] > 0).all())
