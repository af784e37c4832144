"""The step of the proximal Newton method: minimise a quadratic model of the loss plus the L1 penalty.

Coordinate descent finds the nonzero variables, and a linear solve on those removes the error along
correlated columns, where coordinate descent is slow.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from karush.core.arrays import Array, Matrix, is_sparse, select_rows
from karush.core.deadline import Deadline
from karush.kernels.normal_equations import sum_outer_products
from karush.solvers.time_limits import require_time

MAX_STORED_COLUMNS = 4000  # of a sparse matrix whose Hessian is formed
MAX_ROUNDS = 30
SWEEPS_PER_ROUND = 4
MIN_SWEEPS = 10  # over a sparse matrix, since fewer seldom suffice
MAX_SWEPT_ENTRIES = 3 * 10**8  # between two polls of the deadline
MAX_CONJUGATE_STEPS = 50
DAMPING = 1e-13  # relative to the diagonal, since columns may be dependent


@dataclass(frozen=True)
class LassoModel:
    """min ½ΔᵀHΔ − descentᵀΔ + Σ limitsⱼ·|xⱼ|, with Δ = x − start and H = Aᵀ·diag(d)·A + diag(damping)."""

    A: Matrix
    d: Array
    damping: Array
    start: Array
    descent: Array
    limits: Array

    def minimize(self, tolerances: Array, deadline: Deadline) -> Array:
        """An x whose subgradient is within `tolerances` of zero, or the last iterate."""
        x = self.start.copy()
        if not is_sparse(self.A):
            self._minimize_by_factoring(x, tolerances, deadline)
        elif len(x) > MAX_STORED_COLUMNS:
            self._minimize_by_products(x, tolerances, deadline)
        else:
            # In nanoseconds. Sweeps over A may cost as much as forming and factoring the Hessian.
            factor_cost = self.A.nnz**2 / len(self.d) + 8 * len(x) ** 2 + len(x) ** 3 / 40
            sweep_count = int(factor_cost / (2 * self.A.nnz + 1))
            if sweep_count < MIN_SWEEPS or not self._sweep_columns(x, self.descent, tolerances, sweep_count):
                self._minimize_by_factoring(x, tolerances, deadline)
        return x

    @cached_property
    def _columns(self) -> sp.csc_array:
        return sp.csc_array(self.A)

    def _sweep_columns(self, x: Array, descent: Array, tolerances: Array, max_sweeps: int) -> bool:
        from karush.solvers.native.lasso_loops import sweep_columns  # loads numba

        A = self._columns
        model = (descent, self.damping, self.limits, tolerances)
        max_sweeps = min(max_sweeps, MAX_SWEPT_ENTRIES // (A.nnz + 1) + 1)
        return sweep_columns((A.indptr, A.indices, A.data), self.d, model, x, max_sweeps)

    def _minimize_by_factoring(self, x: Array, tolerances: Array, deadline: Deadline) -> None:
        from karush.solvers.native.lasso_loops import minimize_on_orthant, sweep_hessian  # loads numba

        require_time(self.A.size**2 / len(self.d) + len(x) ** 3 / 3)
        A = sp.csr_array(self.A) if is_sparse(self.A) else self.A
        d = self.d
        if np.count_nonzero(d) < len(d) / 2:
            A = select_rows(A, np.flatnonzero(d))
            d = d[d != 0]
        H = sum_outer_products(A, d)
        np.fill_diagonal(H, H.diagonal() * (1 + DAMPING) + self.damping)
        descent = self.descent - H @ (x - self.start)
        max_passes = MAX_SWEPT_ENTRIES // (H.size + 1) + 1
        for _ in range(MAX_ROUNDS):
            sweep_hessian(H, self.limits, x, descent, min(SWEEPS_PER_ROUND + len(x) // 50, max_passes))
            if self._is_optimal(x, descent, tolerances):
                return
            signs = np.sign(x) * (self.limits > 0)
            support = np.flatnonzero((x != 0) | (self.limits == 0))
            L, failed = lapack.dpotrf(H[support].take(support, axis=1).T, lower=1, overwrite_a=1)
            if failed:
                np.fill_diagonal(H, H.diagonal() * (1 + 1e3 * DAMPING))
            else:
                values = x[support]
                right = (descent - signs * self.limits)[support]
                minimize_on_orthant(L.T, signs[support], values, right, max_passes)
                x[support] = values
            descent = self.descent - H @ (x - self.start)
            if self._is_optimal(x, descent, tolerances):
                return
            deadline.raise_if_expired()

    def _minimize_by_products(self, x: Array, tolerances: Array, deadline: Deadline) -> None:
        from scipy.sparse.linalg import LinearOperator, cg

        A = self._columns
        transposed = A.T
        diagonal = transposed.power(2) @ self.d + self.damping
        scales = 1 / np.sqrt(diagonal)

        def multiply_hessian(v: Array) -> Array:
            deadline.raise_if_expired()
            return transposed @ (self.d * (A @ v))

        descent = self.descent
        for _ in range(MAX_ROUNDS):
            if self._sweep_columns(x, descent, tolerances, MAX_CONJUGATE_STEPS):
                return
            descent = self.descent - multiply_hessian(x - self.start)
            signs = np.sign(x) * (self.limits > 0)
            S = scales * ((x != 0) | (self.limits == 0))  # Jacobi's preconditioner on the support
            operator = LinearOperator(
                (len(x), len(x)), lambda v, S=S: S * multiply_hessian(S * v), dtype=float
            )
            right = S * (descent - signs * self.limits)
            step = S * cg(operator, right, rtol=0.03, maxiter=MAX_CONJUGATE_STEPS)[0]
            for length in 0.25 ** np.arange(6):  # a search along the projection onto the orthant
                change = np.where(signs * (x + length * step) < 0, -x, length * step)
                image = multiply_hessian(change)
                if change @ (image / 2 - descent + signs * self.limits) < 0:
                    x += change
                    descent = descent - image
                    break

    def _is_optimal(self, x: Array, descent: Array, tolerances: Array) -> bool:
        return not np.any(compute_violations(x, descent, self.limits) > tolerances)


def compute_violations(x: Array, descent: Array, limits: Array) -> Array:
    """The distance of each entry of `descent` from the subdifferential of the penalty; negative inside it."""
    return np.abs(descent - limits * np.sign(x)) - limits * (x == 0)
