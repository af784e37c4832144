"""The primal solution from the solved dual."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from karush.core.arrays import Array, is_sparse
from karush.duality.generic.dualization import operations as ops
from karush.duality.generic.dualization.conjugates import get_multiplier
from karush.duality.generic.dualization.elimination import Equation, is_symmetric_matrix
from karush.duality.generic.dualization.lagrangian import DualBlock, Role

DAMPING = 1e-6  # keeps the solver's errors in the slacks from causing a large correction
MAX_CORRECTION = 0.5  # relative, so that the argument of a logarithm stays positive


class Remainder(NamedTuple):
    """What is left of a stationarity equation. `sign` times its multiplier is the primal variable."""

    constraint: cp.Constraint | None
    sign: float


@dataclass(frozen=True)
class PrimalRecovery:
    equations: list[Equation]  # of the user's variables
    remainders: dict[int, Remainder]  # by variable id
    conjugates: dict[DualBlock, Any]  # the Conjugate of each block, after elimination

    def compute_values(self) -> dict[cp.Variable, Array]:
        values = {}
        scales = {}
        for equation in self.equations:
            values[equation.variable], scale = self._recover_variable(equation)
            if scale.any():
                scales[equation.variable] = scale
        return self._restore_feasibility(values, scales) if scales else values

    def _recover_variable(self, equation: Equation) -> tuple[Array, Array]:
        """The value, and the scale of its error in the entries that come from a nonlinear gradient."""
        variable = equation.variable
        entries = np.zeros(variable.size)
        scales = np.zeros(variable.size)
        constraint, sign = self.remainders[variable.id]
        if constraint is not None:
            entries[equation.indices] = sign * get_multiplier(constraint)
        for pivot in equation.pivots:
            # The eliminated variable multiplies scale·x + offset, which is a subgradient of its cost.
            block = pivot.block
            zeros = {id(leaf): cp.Constant(np.zeros(leaf.shape)) for leaf in block.partner.variables()}
            offset = block.orientation * ops.get_value(ops.substitute_variables(block.partner, zeros))
            subgradient = self.conjugates[block].compute_subgradient()
            entries[pivot.indices] = (subgradient - offset) / pivot.scale
            if self.conjugates[block].is_nonlinear:
                scales[pivot.indices] = np.abs(subgradient / pivot.scale)
        return _shape_entries(entries, variable), scales.reshape(variable.shape)

    def _restore_feasibility(
        self, values: dict[cp.Variable, Array], scales: dict[cp.Variable, Array]
    ) -> dict[cp.Variable, Array]:
        """Change the scaled entries as little as possible, to give each linear constraint its slack.

        A solver finds the dual variables only to the square root of its tolerance, and a gradient such as
        1/v inherits that error. The slacks are multipliers of the dual, and have its full accuracy.
        """
        steps = {variable: cp.Variable(variable.shape, value=np.zeros(variable.shape)) for variable in scales}
        replacements: dict[int, Any] = {
            id(variable): cp.Constant(value) for variable, value in values.items()
        }
        for variable, step in steps.items():
            change = cp.multiply(scales[variable], step)
            replacements[id(variable)] += (
                ops.symmetrize_matrices(change) if is_symmetric_matrix(variable) else change
            )
        residuals = [
            self._build_residual(block, replacements)
            for block, conjugate in self.conjugates.items()
            if block.origin.role >= Role.ATTRIBUTE and conjugate.compute_subgradient
            if block.partner.is_affine() and all(variable in values for variable in block.partner.variables())
        ]
        if not residuals:
            return values
        stacked = cp.hstack(residuals)
        gradients: dict[cp.Variable, Any] = stacked.grad
        used = [variable for variable, step in steps.items() if step in gradients]
        if not used:
            return values
        jacobian = sp.vstack([_convert_to_sparse(gradients[steps[variable]]) for variable in used]).T.tocsr()
        norms = sp.linalg.norm(jacobian, axis=1)
        weights = 1 / np.maximum(norms, DAMPING * norms.max() or 1.0)
        solution = lsqr(sp.diags_array(weights) @ jacobian, -weights * stacked.value, DAMPING, 1e-12, 1e-12)[
            0
        ]
        parts = np.split(
            solution.clip(-MAX_CORRECTION, MAX_CORRECTION), np.cumsum([v.size for v in used])[:-1]
        )
        return values | {
            variable: values[variable]
            + _shape_entries(scales[variable] * part.reshape(variable.shape, order="F"), variable)
            for variable, part in zip(used, parts, strict=True)
        }

    def _build_residual(self, block: DualBlock, replacements: dict[int, Any]) -> cp.Expression:
        """The error of a linear constraint's slack, as a vector."""
        partner = block.orientation * ops.substitute_variables(block.partner, replacements)
        if is_symmetric_matrix(block.variable):  # only the symmetric part is semidefinite
            partner = ops.symmetrize_matrices(partner)
        return ops.reshape_to(partner - self.conjugates[block].compute_subgradient(), (partner.size,))


def _convert_to_sparse(gradient: Any) -> Any:
    return gradient if is_sparse(gradient) else sp.csr_array(np.atleast_2d(gradient))


def _shape_entries(entries: Array, variable: cp.Variable) -> Array:
    value = np.reshape(entries, variable.shape)
    return (value + value.mT) / 2 if is_symmetric_matrix(variable) else value
