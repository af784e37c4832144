"""A BoxQP on explicit features, as a problem in θ = (β, b) with one intercept for each equality.

Variable i has the row aᵢ = (φᵢ, the indicator of its equality) of a matrix A, and the residual
ρᵢ = qᵢ − aᵢᵀθ.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from karush.core.arrays import Array, Matrix, is_sparse, select_rows
from karush.core.threads import split_range
from karush.duality.box_qp import BoxQP
from karush.kernels.normal_equations import sum_signed_outer_products
from karush.solvers.time_limits import require_time

MAX_STORED_ENTRIES = 2**18
BATCH_ENTRIES = 2**15
MAX_GENERAL_PRODUCT_ORDER = 32  # above it, BLAS gains by computing one triangle
SAMPLING_FACTOR = 8
MIN_TALL_ROWS = 10_000
TALL_ROWS_PER_COLUMN = 100


class Iterate(NamedTuple):
    theta: Array
    c: Array
    lam: float = 1.0
    anchor: Array | None = None  # with a budget: a θ nearby whose loss is safely below it


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """Some variables of a BoxQP. The stationarity condition is (β, 0) = Aᵀc + `fixed`."""

    Phi: Matrix
    q: Array
    lower: Array
    upper: Array
    fixed: Array  # Aᵀc over the other variables, minus (0, totals)
    groups: Array | None = None
    d: Array | None = None
    rows: Array | None = None
    budget: float | None = None  # if given, lam is an unknown, at which the loss divided by lam equals this
    lam: float = 1.0  # the factor that `lower`, `upper` and `fixed` include

    @classmethod
    def from_box_qp(cls, qp: BoxQP, Phi: Matrix) -> LinearProblem:
        fixed = np.concatenate([np.zeros(Phi.shape[1]), np.negative(qp.totals)])
        return cls(Phi, qp.q, qp.lower, qp.upper, fixed, qp.groups, qp.d, qp.rows)

    @cached_property
    def column_count(self) -> int:
        return self.Phi.shape[1]

    @cached_property
    def ranges(self) -> Array:
        return self.upper - self.lower

    @cached_property
    def _transposed(self) -> Matrix:
        return self.Phi.T

    @cached_property
    def _columns(self) -> Array | None:
        """Aᵀ itself, if it is small and dense. Each product is then one call, and runs along long rows."""
        if is_sparse(self.Phi) or len(self.q) * self.column_count > MAX_STORED_ENTRIES:
            return None
        columns = np.empty((len(self.fixed), len(self.q)))
        columns[: self.column_count] = (self.Phi if self.rows is None else self.Phi[self.rows]).T
        equalities = np.arange(len(columns) - self.column_count)[:, None]
        columns[self.column_count :] = 1 if self.groups is None else self.groups == equalities
        return columns

    @property
    def is_tall(self) -> bool:
        """Whether the variables are so many that a part of them determines θ approximately."""
        return len(self.q) >= MIN_TALL_ROWS + TALL_ROWS_PER_COLUMN * self.column_count

    @property
    def is_strictly_feasible(self) -> bool:
        """Whether some c strictly inside the box satisfies the equalities."""
        totals = -self.fixed[self.column_count :]
        return bool(np.all((self.sum_groups(self.lower) < totals) & (totals < self.sum_groups(self.upper))))

    def select_variables(self, indices: Array, c: Array | None = None) -> LinearProblem:
        """The problem in the chosen variables, with the others fixed at `c`, which is 0 at `indices`."""
        fixed = self.fixed
        budget = self.budget
        if c is not None:
            fixed = fixed + self.multiply_transposed(c)
            budget = None if budget is None else budget - float(self.q @ c) / self.lam
        return LinearProblem(
            select_rows(self.Phi, indices if self.rows is None else self.rows[indices]),
            self.q[indices],
            self.lower[indices],
            self.upper[indices],
            fixed,
            None if self.groups is None else self.groups[indices],
            None if self.d is None else self.d[indices],
            None,
            budget,
            self.lam,
        )

    def draw_sample(self) -> LinearProblem | None:
        """A random part of a tall problem, weighted to stand for the whole; None if that would not do."""
        if not self.is_tall:
            return None
        starts = np.arange(0, len(self.q) - SAMPLING_FACTOR + 1, SAMPLING_FACTOR)
        part = self.select_variables(
            starts + np.random.default_rng(0).integers(SAMPLING_FACTOR, size=len(starts))
        )
        sample = replace(
            part,
            lower=SAMPLING_FACTOR * part.lower,
            upper=SAMPLING_FACTOR * part.upper,
            d=None if part.d is None else part.d / SAMPLING_FACTOR,
        )
        return sample if sample.is_strictly_feasible else None

    def scale_lam(self, factor: float) -> LinearProblem:
        if factor == 1:
            return self
        lower, upper, fixed = (factor * values for values in (self.lower, self.upper, self.fixed))
        return replace(self, lower=lower, upper=upper, fixed=fixed, lam=factor * self.lam)

    def expand_groups(self, values: Array) -> Array | float:
        """For each variable, the value of its equality."""
        return values[self.groups] if self.groups is not None else values[0] if len(values) else 0.0

    def sum_groups(self, values: Array) -> Array:
        """The sum of `values` within each equality."""
        count = len(self.fixed) - self.column_count
        if self.groups is not None:
            return np.bincount(self.groups, values, count)
        return values.sum(keepdims=True) if count else values[:0]

    def multiply(self, theta: Array) -> Array:
        """Aθ."""
        if self._columns is not None:
            return theta.dot(self._columns)
        f = self.Phi @ theta[: self.column_count]
        f = f if self.rows is None else f[self.rows]
        if len(theta) > self.column_count:
            f += self.expand_groups(theta[self.column_count :])
        return f

    def multiply_transposed(self, c: Array) -> Array:
        """Aᵀc."""
        if self._columns is not None:
            return self._columns.dot(c)
        sums = self._transposed @ self._sum_by_row(c)
        return sums if len(sums) == len(self.fixed) else np.concatenate([sums, self.sum_groups(c)])

    def estimate_theta(self, c: Array) -> Array | None:
        """θ from a warm start, or None: a c that was only made feasible has one free variable an equality."""
        p = self.column_count
        free = (c > self.lower) & (c < self.upper)
        if not c.any() or np.count_nonzero(free) <= len(self.fixed) - p:
            return None
        theta = self.multiply_transposed(c)
        theta[p:] = 0
        residual = self.q - self.multiply(theta) - (0 if self.d is None else self.d * c)
        for index in range(len(theta) - p):
            members = free if self.groups is None else free & (self.groups == index)
            theta[p + index] = np.median(residual[members if members.any() else free])
        return theta

    def compute_loss(self, theta: Array, residual: Array) -> float:
        """The piecewise linear loss at θ, divided by lam, with the terms of the equalities."""
        losses = np.maximum(self.lower * residual, self.upper * residual)
        return float(losses.sum() - self.fixed @ theta) / self.lam

    def compute_descent(self, c: Array, theta: Array) -> Array:
        """The residual of the stationarity condition: minus the primal gradient, if c is the loss's slope."""
        descent = self.multiply_transposed(c) + self.fixed
        descent[: self.column_count] -= theta[: self.column_count]
        return descent

    def compute_normal_matrix(self, weights: Array, indices: Array | None = None) -> Array:
        """Σ weightsᵢ·aᵢaᵢᵀ, over the given variables or all. `weights` has one entry for each of them."""
        if self._columns is not None:
            return self._sum_stored_products(weights, indices)
        if indices is not None:
            return self.select_variables(indices).compute_normal_matrix(weights)
        p = self.column_count
        require_time(self.Phi.size**2 / max(self.Phi.shape[0], 1))
        H = np.empty((len(self.fixed), len(self.fixed)))
        H[:p, :p] = sum_signed_outer_products(self.Phi, self._sum_by_row(weights))
        for index in range(len(H) - p):
            members = weights if self.groups is None else weights * (self.groups == index)
            H[p + index] = self.multiply_transposed(members)
            H[:, p + index] = H[p + index]
        return H

    def factor_normal_matrix(self, H: Array) -> Array:
        """The Cholesky factor of H plus the Hessian of ½‖β‖². It overwrites the diagonal of H."""
        require_time(len(H) ** 3 / 3)
        diagonal = H.reshape(-1)[:: len(H) + 1]
        diagonal[: self.column_count] += 1
        for damping in (1e-15, 1e-12, 1e-9, 1e-6, 1):  # rounding can make H indefinite
            diagonal *= 1 + damping
            L, failed = lapack.dpotrf(H.T, lower=1, clean=0)
            if not failed:
                break
        return L

    def _sum_stored_products(self, weights: Array, indices: Array | None) -> Array:
        """The normal matrix from `_columns`, in batches: large temporaries would cost page faults."""
        stored = np.asarray(self._columns)
        if len(stored) > MAX_GENERAL_PRODUCT_ORDER and weights.min(initial=0) >= 0:
            roots = stored.copy() if indices is None else stored.take(indices, axis=1)
            roots *= np.sqrt(weights)
            return roots.dot(roots.T)
        H = np.zeros((len(stored), len(stored)))
        for batch in split_range(len(weights), max(BATCH_ENTRIES // len(stored), 2 * len(stored))):
            columns = stored[:, batch] if indices is None else stored.take(indices[batch], axis=1)
            H += (columns * weights[batch]) @ columns.T
        return H

    def _sum_by_row(self, values: Array) -> Array:
        return values if self.rows is None else np.bincount(self.rows, values, self.Phi.shape[0])
