"""A private copy of a problem, as a minimisation over one vector z, in parts that can be modified."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array
from karush.verification.pairs.conic import (
    ConicBlock,
    Estimate,
    build_linear_block,
    compile_block,
    solve_blocks,
)

ZERO_VALUE = 1e-10  # a smaller optimal value may be a solver's error around 0


@dataclass(frozen=True, eq=False)
class View:
    """The affine function matrix·z + offset, which may have a counterpart in another problem."""

    name: str
    kind: Literal["variable", "multiplier", "expression"]
    matrix: sp.csr_array
    offset: Array
    symbol: str = ""  # the name of the variable, if the view is exactly one

    @property
    def size(self) -> int:
        return len(self.offset)

    def evaluate(self, points: Array) -> Array:
        """The values at one z, or at one in each row."""
        return (self.matrix @ points.T).T + self.offset

    def select_entries(self, indices: Array) -> View:
        if len(indices) == self.size:
            return self
        start = indices[0]
        is_range = indices[-1] - start == len(indices) - 1
        key = str(start) if len(indices) == 1 else f"{start}:{indices[-1] + 1}" if is_range else "some rows"
        return View(f"{self.name}[{key}]", self.kind, self.matrix[indices], self.offset[indices])


@dataclass(frozen=True, eq=False)
class Term:
    """A summand of the objective. `parent` names the summand, as written, that it was split from."""

    name: str
    parent: str
    expression: cp.Expression
    z: cp.Variable

    @cached_property
    def block(self) -> ConicBlock | None:
        return compile_block(self.z, self.expression, [])

    @cached_property
    def negated_block(self) -> ConicBlock | None:
        return compile_block(self.z, -self.expression, [])

    def build_block(self, weight: float) -> ConicBlock | None:
        block = self.block if weight >= 0 else self.negated_block
        return block and block.scale_objective(abs(weight))


@dataclass(frozen=True, eq=False)
class LinearConstraint:
    """matrix·z + offset = 0, or ≥ 0."""

    name: str
    matrix: sp.csr_array
    offset: Array
    is_equality: bool

    @cached_property
    def block(self) -> ConicBlock:
        return build_linear_block(self.matrix, self.offset, self.is_equality)

    def build_constraints(self, z: cp.Variable) -> list[cp.Constraint]:
        slack = self.matrix @ z + self.offset
        return [slack == 0 if self.is_equality else slack >= 0]


@dataclass(frozen=True, eq=False)
class NonlinearConstraint:
    """Any other constraint, or several of one structure."""

    name: str
    sources: list[cp.Constraint]
    z: cp.Variable

    @cached_property
    def block(self) -> ConicBlock | None:
        return compile_block(self.z, 0, self.sources)

    def build_constraints(self, z: cp.Variable) -> list[cp.Constraint]:
        return self.sources


type Constraint = LinearConstraint | NonlinearConstraint


@dataclass(frozen=True, eq=False)
class Model:
    """Minimise constant + Σ weight·term subject to the constraints. `sign` is −1 if the user maximises."""

    z: cp.Variable
    sign: float
    constant: float
    terms: tuple[Term, ...]
    weights: tuple[float, ...]
    constraints: tuple[Constraint, ...]
    variables: dict[cp.Variable, View]  # by the user's variables, which are only read
    views: tuple[View, ...]  # these include the variables

    @cached_property
    def blocks(self) -> list[ConicBlock] | None:
        """None if the problem is not DCP."""
        parts = [term.build_block(w) for term, w in zip(self.terms, self.weights, strict=True) if w]
        parts += [constraint.block for constraint in self.constraints]
        if any(part is None for part in parts):
            return None
        return [part for part in parts if part]

    def estimate_minimum(self, extra: list[ConicBlock], scale: float, unit: float = 1.0) -> Estimate:
        """The minimum with the `extra` blocks added, without `constant`."""
        if self.blocks is None or not self.blocks + extra:
            return Estimate()
        return solve_blocks(self.blocks + extra, self.z.size, scale, unit)

    @cached_property
    def optimum(self) -> Estimate:
        """Without `constant`. A small minimum is computed again in its own scale."""
        first = self.estimate_minimum([], 1.0)
        if first.z is None or not 0 < abs(first.value) < 1e-2:
            return first
        second = self.estimate_minimum([], max(abs(first.value), ZERO_VALUE))
        return second if second.error < first.error else first

    @property
    def objective_scale(self) -> float:
        value = abs(self.optimum.value)
        return value if self.optimum.z is not None and value > max(ZERO_VALUE, self.optimum.error) else 1.0

    def build_problem(self, extra: cp.Expression) -> cp.Problem:
        """The CVXPY problem with `extra` added to the objective, without `constant`."""
        terms = [w * term.expression for term, w in zip(self.terms, self.weights, strict=True) if w]
        constraints = [c for constraint in self.constraints for c in constraint.build_constraints(self.z)]
        return cp.Problem(cp.Minimize(sum(terms, extra)), constraints)

    @cached_property
    def slack_columns(self) -> Array:
        """The mask of slack and epigraph variables in z, unless no other vector variable remains.

        Two forms of one problem may define these differently, as with a redundant ξ ≥ 0.
        """
        mask = np.zeros(self.z.size, dtype=bool)
        vectors = [view for view in self.variables.values() if view.size > 1]
        slacks = [view for view in vectors if self._is_slack(view)]
        for view in slacks if len(slacks) < len(vectors) else ():
            mask[view.matrix.indices] = True
        return mask

    def involves_slack(self, view: View) -> bool:
        return bool(self.slack_columns[view.matrix.indices].any())

    @cached_property
    def largest_variable_size(self) -> int:
        """Slack variables aside. Scalar variables count together."""
        views = [view for view in self.variables.values() if not self.involves_slack(view)]
        sizes = [len(np.unique(view.matrix.indices)) for view in views]
        return max(sizes.count(1), *sizes)

    def _is_slack(self, view: View) -> bool:
        """Whether each entry has constraint rows of its own, some of them with other variables."""
        is_own = np.zeros(self.z.size)
        is_own[view.matrix.indices] = 1
        is_coupled = False
        for constraint in self.constraints:
            if isinstance(constraint, LinearConstraint):
                pattern = constraint.matrix != 0
                counts = pattern @ is_own
                if counts.max() > 1 or counts.sum() > is_own.sum():
                    return False
                is_coupled |= bool((counts * (pattern @ (1 - is_own))).any())
        return is_coupled
