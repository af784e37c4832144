"""Spaces that are known only through the kernel's values."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack, solve_triangular

from karush.core.arrays import (
    EPS,
    Array,
    Matrix,
    compute_max_magnitude,
    compute_squared_norms,
    estimate_center,
    find_distinct_rows,
    shift_rows,
)
from karush.core.deadline import get_active_deadline
from karush.core.interruptible import is_short_call, run_interruptibly
from karush.kernels.decision_functions import Function, KernelFunction
from karush.kernels.definitions import RBF, Kernel, Polynomial
from karush.kernels.gram import Gram, to_read_only
from karush.kernels.mercer import compute_matrix
from karush.kernels.spaces.base import Factor, Space
from karush.kernels.tiles import MAX_EXPANDED_NORM

MAX_FACTORED_ROWS = 6000
CHOLESKY_SECONDS = 2e-11  # per n³


class KernelSpace(Space):
    """`centres` is None for a Gram matrix that is not the kernel's on X, such as a solver's own."""

    perturbation = 0.0  # a bound on the change to an entry of K by symmetrising it or shifting its diagonal

    def __init__(
        self, kernel: Kernel, X: Matrix, centres: Matrix | None, gram: Gram, eigenvectors: Array | None = None
    ) -> None:
        self.kernel = kernel
        self.X = to_read_only(X)
        self.centres: Matrix = None if centres is None else to_read_only(centres)
        self.eigenvectors = None if eigenvectors is None else to_read_only(eigenvectors)  # if K is clipped
        self._gram = gram
        self._factor: Factor | None = None

    @property
    def gram(self) -> Gram:
        return self._gram

    def rmatvec(self, c: Array, rows: Array | None = None) -> Array:
        if rows is None:
            return c.copy()
        full = np.zeros((self.n, *c.shape[1:]), dtype=c.dtype)
        full[rows] = c
        return full

    def matvec(self, beta: Array, rows: Array | None = None) -> Array:
        return self.gram.dot(beta, rows)

    def compute_inner_product(self, other: Array, beta: Array, g: Array) -> float:
        return float((other * g).sum())  # pairwise: the error of a BLAS product grows with equal terms

    def compute_norm(self, beta: Array, negligible: float = 0.0) -> float:
        bound = self.radius * float(np.abs(beta).sum())
        if bound <= negligible:
            return bound
        rows = np.flatnonzero(beta.reshape(self.n, -1).any(axis=1))
        g = self.matvec(beta, None if len(rows) == self.n else rows)
        return float(np.sqrt(max(float(np.vdot(beta[rows], g)), 0)))

    def rounding_error(self, beta: Array) -> float:
        return EPS / 2 * self.radius * compute_max_magnitude(self._lengths @ np.abs(beta))

    @cached_property
    def value_error(self) -> float:
        if isinstance(self.kernel, Polynomial):
            return self.kernel.degree * EPS * self.radius**2
        if not isinstance(self.kernel, RBF):
            return 0.0
        # The exponent is expanded as 2aᵀb − ‖a‖² − ‖b‖² about a centre, and each term is rounded.
        with np.errstate(over="ignore"):
            norms = self.kernel.gamma * compute_squared_norms(shift_rows(self.X, estimate_center(self.X)))
        return 2 * EPS * min(float(norms.max()), MAX_EXPANDED_NORM)

    @cached_property
    def _lengths(self) -> Array:
        return np.sqrt(np.abs(self.diagonal))

    def subtract_rounding_error(self, difference: Array, length: float, c: Array) -> float:
        # The length is the root of a sum that cancels, so it has only half the digits.
        rounding_error = np.sqrt(EPS) * np.linalg.norm(difference) + 4 * EPS * np.abs(c).sum()
        return max(length - self.radius * float(rounding_error), 0.0)

    def factorize(self, *, centred: bool = True) -> Factor:
        """Cholesky's method with pivoting, stopped at the numerical rank."""
        if self.n > MAX_FACTORED_ROWS:
            raise ValueError(
                f"Declaring a kernel problem on {self.n:,} rows needs a Gram matrix of "
                f"{8 * self.n**2 / 1e9:,.1f} GB, and CVXPY copies it many times; the limit is "
                f'{MAX_FACTORED_ROWS:,} rows. Use solver="native" in ks.solve, or a sample of the rows.'
            )
        if self._factor is None:
            arguments = (compute_matrix(self.gram), 16 * EPS * self.radius**2)
            seconds = CHOLESKY_SECONDS * self.n**3
            if is_short_call(seconds, get_active_deadline()):  # also after the deadline, to finish a result
                L, pivots = _compute_pivoted_cholesky(*arguments)
            else:
                L, pivots = run_interruptibly(
                    _compute_pivoted_cholesky, *arguments, estimated_seconds=seconds
                )
            rank = len(pivots)

            def lift_beta(beta: Array) -> Array:
                c = solve_triangular(L[pivots, :rank], beta[:rank], lower=True, trans="T", check_finite=False)
                return self.rmatvec(c, pivots)

            self._factor = Factor(L, lift_beta)
        return self._factor

    def get_span(self) -> Matrix:
        first, group = find_distinct_rows(self.X)
        if isinstance(self.kernel, RBF):  # strictly positive definite: f can take any values at distinct rows
            return sp.csr_array((np.ones(self.n), (np.arange(self.n), group)))
        return self.factorize().L[first[group]]  # rounding in the factor must not tell equal rows apart

    def compute_coefficients(self, beta: Array) -> Array:
        """The c of f = b + ΣcⱼK(x, xⱼ) with the kernel's own values. A clipped matrix is KVVᵀ."""
        return beta if self.eigenvectors is None else self.eigenvectors @ (self.eigenvectors.T @ beta)

    def build_function(self, beta: Array, b: Array | float) -> Function:
        c = self.compute_coefficients(beta)
        support = np.flatnonzero(c.reshape(self.n, -1).any(axis=1))
        return KernelFunction(self.kernel, self.centres[support], c[support], b)


def _compute_pivoted_cholesky(K: Array, tolerance: float) -> tuple[Array, Array]:
    """L with LLᵀ = K, and the rows at which L is triangular. K is overwritten."""
    packed, order, rank, _ = lapack.dpstrf(K.T, tol=tolerance, lower=False, overwrite_a=True)
    L = np.zeros((len(K), max(rank, 1)))
    for position, row in enumerate(order - 1):  # contiguous copies: ten times faster than np.tril
        length = min(position + 1, rank)
        L[row, :length] = packed[:length, position]
    return L, order[:rank] - 1
