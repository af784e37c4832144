"""The problem as matrices: min ½vᵀPv + cᵀv + offset subject to Av + s = b, with s in a cone.

CVXPY's canonicalisation gives them. v is x followed by auxiliary variables, such as the t of
−t ≤ x ≤ t that stands for |x|, so a subgradient of an atom is a multiplier of its auxiliary rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array
from karush.core.errors import UnsupportedProblemError
from karush.duality.generic import cones
from karush.duality.generic.expansion import AtomExpansion
from karush.duality.generic.problem import ConstraintBlock, FlatProblem


@dataclass(frozen=True)
class ConeSection:
    """Consecutive entries that lie in one type of cone, with one cone in each row of `layout`."""

    cone: cones.Cone
    layout: Array


@dataclass(frozen=True)
class ConicPoint:
    """Variables, slacks and multipliers of a conic form. Nothing is assumed about them."""

    v: Array
    s: Array
    z: Array
    is_direction: bool = False  # the solver found no solution, so v or z may be a certificate of that


@dataclass(frozen=True)
class ConicForm:
    P: sp.csr_array
    c: Array
    offset: float
    A: sp.csr_array
    b: Array
    sections: list[ConeSection]  # the equalities come first
    multiplier_map: sp.csr_array  # the multipliers of the user's constraints, concatenated, are this times z
    bound_map: sp.csr_array  # the same for the bounds on variables
    x_size: int
    atom_columns: Sequence[tuple[Array, cp.Expression]] = ()  # auxiliary variables that stand for these atoms
    has_factors: bool = False  # a quad_form was factorised, so the rows understate its rounding

    @cached_property
    def dual_sections(self) -> list[ConeSection]:
        return [ConeSection(section.cone.dual, section.layout) for section in self.sections]

    @cached_property
    def A_magnitudes(self) -> sp.csr_array:
        return abs(self.A)

    @cached_property
    def x_magnitudes(self) -> sp.csr_array:
        return self.A_magnitudes[:, : self.x_size]

    @cached_property
    def auxiliary_magnitudes(self) -> sp.csr_array:
        return self.A_magnitudes[:, self.x_size :]

    @cached_property
    def is_declared(self) -> Array:
        """For each row, whether it belongs to one of the user's constraints."""
        return abs(self.multiplier_map).sum(axis=0) > 0

    @cached_property
    def square_rows(self) -> Array:
        """The rows t = Ax − b by which CVXPY names the argument t of a square."""
        equalities = self.sections[0].layout.ravel()
        auxiliary = self.auxiliary_magnitudes[equalities]
        is_squared = self.P.diagonal()[self.x_size :] != 0
        return equalities[(auxiliary.sum(axis=1) == 1) & (auxiliary @ is_squared == 1)]

    @cached_property
    def _square_links(self) -> sp.csr_array:
        return self.A[self.square_rows][:, self.x_size :]

    @cached_property
    def is_auxiliary(self) -> Array:
        """For each row, whether its multiplier must be searched for: that of a kink, a cone or a bound."""
        is_auxiliary = ~self.is_declared
        is_auxiliary[self.square_rows] = False
        return is_auxiliary

    @cached_property
    def curvature(self) -> Array:
        """The second derivative of the objective's quadratic terms in each coordinate of x."""
        diagonal = np.abs(self.P.diagonal())
        rows = self.A[self.square_rows]
        row_curvature = abs(rows[:, self.x_size :]) @ diagonal[self.x_size :]
        return diagonal[: self.x_size] + rows[:, : self.x_size].power(2).T @ row_curvature

    def find_given_rows(self, problem: FlatProblem) -> Array:
        """For each row, whether the user gave its multiplier."""
        blocks = problem.constraints
        flags = np.repeat([b.multiplier is not None for b in blocks], [b.layout.size for b in blocks])
        return abs(self.multiplier_map).T @ flags > 0

    def complete_squares(self, v: Array, z: Array) -> ConicPoint:
        """The point with each square's argument, and its multiplier, computed from x."""
        link = self._square_links
        v = v + np.r_[np.zeros(self.x_size), link.T @ (self.b - self.A @ v)[self.square_rows]]
        z = z.copy()
        z[self.square_rows] -= link @ self.compute_gradient(v, z)[self.x_size :]
        return ConicPoint(v, project_onto_cones(self.sections, self.b - self.A @ v), z)

    def lift_multipliers(self, multipliers: list[Array]) -> Array:
        """The z, zero on auxiliary rows, that stands for the user's multipliers."""
        weights = self.multiplier_map.power(2).sum(axis=0)
        return (
            self.multiplier_map.T
            @ np.concatenate([np.zeros(0), *multipliers])
            / np.where(self.is_declared, weights, 1.0)
        )

    def drop_objective(self) -> ConicForm:
        return replace(self, P=sp.csr_array(self.P.shape), c=np.zeros_like(self.c), offset=0.0)

    def compute_objective(self, v: Array) -> float:
        return float(v @ (self.P @ v) / 2 + self.c @ v + self.offset)

    def compute_gradient(self, v: Array, z: Array) -> Array:
        """The gradient in v of the Lagrangian, which is the objective plus zᵀ(Av − b)."""
        return self.P @ v + self.c + self.A.T @ z


def project_onto_cones(sections: list[ConeSection], values: Array) -> Array:
    projected = np.zeros_like(values)
    for section in sections:
        projected[section.layout] = section.cone.project_points(values[section.layout])
    return projected


def build_conic_form(problem: FlatProblem) -> ConicForm:
    # A placeholder variable added to each slack shows, by its columns, which rows the constraint became.
    blocks = problem.constraints + problem.bounds
    placeholders = [cp.Variable(block.slack.size) for block in blocks]
    expansion = AtomExpansion()
    constraints = [_add_placeholder(*pair, expansion) for pair in zip(blocks, placeholders, strict=True)]
    objective = expansion.expand_atoms(problem.objective, is_objective_term=True)
    anchor = np.zeros(problem.x.size) @ problem.variable  # keeps x in a problem that never uses it
    try:
        copy = cp.Problem(cp.Minimize(objective + anchor), constraints + expansion.constraints)
        data, _, inverse_data = copy.get_problem_data(cp.CLARABEL, ignore_dpp=True)
    except (cp.SolverError, cp.DCPError, ValueError, NotImplementedError) as error:
        raise UnsupportedProblemError(f"CVXPY cannot put the problem in conic form: {error}") from error

    def get_columns(variables: list[cp.Variable]) -> Array:
        starts = data["param_prob"].var_id_to_col
        return np.concatenate([np.arange(0), *(starts[v.id] + np.arange(v.size) for v in variables)])

    size = len(data["c"])
    x_columns = get_columns([problem.variable])
    placeholder_columns = get_columns(placeholders)
    columns = np.r_[x_columns, np.delete(np.arange(size), np.r_[x_columns, placeholder_columns])]
    positions = np.zeros(size, dtype=int)
    positions[columns] = np.arange(len(columns))
    P = sp.csr_array(data.get("P", (size, size)))[columns][:, columns]
    is_bounded = ~np.isposinf(data["b"])  # x ≤ ∞ is no constraint
    is_bounded[: data["dims"].zero] = True
    is_bounded[data["dims"].zero + data["dims"].nonneg :] = True
    A = sp.csr_array(data["A"])[is_bounded]
    A.eliminate_zeros()
    row_map = sp.csr_array(-A[:, placeholder_columns].T)
    declared_count = sum(block.layout.size for block in problem.constraints)
    form = ConicForm(
        P=(P + P.T) / 2,
        c=data["c"][columns],
        offset=float(inverse_data[-1]["offset"]),
        A=A[:, columns],
        b=data["b"][is_bounded],
        sections=_build_sections(data["dims"], int(np.count_nonzero(~is_bounded))),
        multiplier_map=row_map[:declared_count],
        bound_map=row_map[declared_count:],
        x_size=problem.x.size,
        atom_columns=[(positions[get_columns([t])], atom) for t, atom in expansion.epigraphs],
        has_factors=expansion.has_factors,
    )
    if sum(section.layout.size for section in form.sections) != len(form.b):
        raise UnsupportedProblemError("an atom needs a power cone of more than three dimensions")
    if not all(np.isfinite(part).all() for part in (form.P.data, form.c, form.offset, form.A.data, form.b)):
        raise UnsupportedProblemError("a constant is NaN, or is infinite and not an inequality's bound")
    return form


def _add_placeholder(
    block: ConstraintBlock, placeholder: cp.Variable, expansion: AtomExpansion
) -> cp.Constraint:
    if block.cone.is_polyhedral:
        return (cp.Zero if block.cone == cones.ZERO else cp.NonNeg)(
            expansion.expand_atoms(block.slack) + placeholder
        )
    args = block.source.args
    stops = np.cumsum([arg.size for arg in args]).tolist()
    parts = [placeholder[stop - arg.size : stop] for arg, stop in zip(args, stops, strict=True)]
    return block.source.copy([a + part.reshape(a.shape, "C") for a, part in zip(args, parts, strict=True)])


def _build_sections(dims: Any, dropped_row_count: int) -> list[ConeSection]:
    """In the order of the rows that CVXPY gives to Clarabel."""
    shapes: list[tuple[cones.Cone, int, int]] = [
        (cones.ZERO, dims.zero, 1),
        (cones.NONNEGATIVE, dims.nonneg - dropped_row_count, 1),
        *((cones.SECOND_ORDER, len(list(group)), n) for n, group in groupby(dims.soc)),
        *((cones.PackedSemidefiniteCone(n), 1, n * (n + 1) // 2) for n in dims.psd),
        (cones.EXPONENTIAL, dims.exp, 3),
        (cones.PowerCone(np.array(dims.p3d)), len(dims.p3d), 3),
    ]
    sections = []
    start = 0
    for cone, count, length in shapes:
        sections.append(ConeSection(cone, start + np.arange(count * length).reshape(count, length)))
        start += count * length
    return sections
