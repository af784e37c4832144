"""Newton steps for kernel logistic regression, by preconditioned conjugate gradients.

With β = Σcᵢφ(xᵢ) and the loss's curvature W, a step solves

    (2·ridge·W⁻¹ + K)·Δc + Δb = W⁻¹(w∘r − 2·ridge·c),   ΣΔc = 0.

Without an intercept, Δb is 0 and the sum is free.
The preconditioner is the same system with K ≈ LLᵀ + diag(remainder), which is solved exactly.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from karush.core.arrays import EPS, Array
from karush.core.deadline import Deadline, hard_deadline
from karush.duality.columns import append_constant
from karush.duality.families.logistic import LogisticFamily
from karush.duality.losses import scale_rows
from karush.kernels.gram import Gram
from karush.solvers.native.hessians import Curvature, factor_hessian
from karush.solvers.native.newton import Direction
from karush.solvers.time_limits import estimate_product_seconds, reserve_time

PIVOT_BLOCK_SIZE = 64
MIN_PROBABILITY = 1e-11  # in W, so that it has an inverse
MAX_STEPS = 500
STORING_SECONDS = 2e-8  # for each entry of K, in the worst case of fresh memory
RESERVED_PRODUCTS = 3  # the next one, and two for the certificate


def _approximate_gram(gram: Gram, diagonal: Array, rank: int, deadline: Deadline) -> tuple[Array, Array]:
    """L and the diagonal of K − LLᵀ, by Cholesky's method with pivots drawn where that is large."""
    n = len(diagonal)
    random = np.random.default_rng(0)
    Lt = np.empty((rank, n))
    remainder = np.maximum(diagonal, 0)
    column_count = 0
    negligible = 1e3 * EPS * remainder.max()
    while column_count < rank and remainder.max() > 2 * negligible and not deadline.expired:
        count = min(PIVOT_BLOCK_SIZE, rank - column_count)
        keys = random.exponential(size=n) / (remainder + negligible * 1e-3)
        pivots = np.argpartition(keys, count - 1)[:count]
        rows = gram.get_block(pivots) - Lt[:column_count, pivots].T @ Lt[:column_count]
        corner = rows[:, pivots]
        R, order, block_rank, _ = lapack.dpstrf(corner, tol=max(negligible, 1e-4 * corner.max()), lower=1)
        if not block_rank:
            break
        new = Lt[column_count : column_count + block_rank]
        new[:] = blas.dtrsm(
            1.0, R[:block_rank, :block_rank], rows[order[:block_rank] - 1].T, side=1, lower=1, trans_a=1
        ).T
        remainder = np.maximum(remainder - np.einsum("ij,ij->j", new, new), 0)
        column_count = column_count + block_rank
    return np.ascontiguousarray(Lt[:column_count].T) if column_count else np.zeros((n, 1)), remainder


class ConjugateGradientStepper:
    """Raises TimeoutError where a step and the final certificate could not both end in time."""

    def __init__(self, family: LogisticFamily, deadline: Deadline) -> None:
        space = family.space
        self.loss = family.loss
        self.w = family.w
        self.ridge = family.ridge
        self.deadline = deadline
        self.accuracy = 0.1
        self.space = space
        if not self._reserve_products():
            raise TimeoutError
        can_store = deadline.remaining > estimate_product_seconds(space) + STORING_SECONDS * space.n**2
        with hard_deadline.set(deadline):
            self.gram = space.gram.store_if_faster() if can_store else space.gram
        rank = min(space.n, int(4 * np.sqrt(space.n)), max(1200 // self.loss.output_count, 20))
        L, self.remainder = _approximate_gram(
            self.gram, space.diagonal, rank, Deadline(deadline.remaining / 4)
        )
        self.fit_intercept = family.fit_intercept
        self.A = append_constant(L) if self.fit_intercept else L

    def __call__(self, c: Array, r: Array) -> Direction:
        curvature = Curvature.from_residual(self.loss, self.w, r, MIN_PROBABILITY)
        apply_preconditioner = self._build_preconditioner(curvature)
        rho = curvature.solve_system(scale_rows(self.w, r) - 2 * self.ridge * c)
        dc = np.zeros(c.shape)
        dg = np.zeros(c.shape)
        db = np.zeros(c.shape[1:])[()]
        direction = dc
        previous_product = np.inf
        for _ in range(MAX_STEPS):
            z, shift = apply_preconditioner(rho)
            rho = rho - shift
            db = db + shift
            # The step's error, in the norm of the Hessian, is at most the root of ρᵀWρ.
            size = np.vdot(dg + db, curvature.matvec(dg + db)) + 2 * self.ridge * np.vdot(dc, dg)
            product = float(np.vdot(rho, z))
            if np.vdot(rho, curvature.matvec(rho)) <= self.accuracy**2 * size or not product > 0:
                break
            direction = z + product / previous_product * direction
            previous_product = product
            if not self._reserve_products():
                break
            with hard_deadline.set(self.deadline):  # the estimate is too low on a busy machine
                K_direction = self.gram.dot(direction)
            image = 2 * self.ridge * curvature.solve_system(direction) + K_direction
            t = product / np.vdot(direction, image)
            dc = dc + t * direction
            dg = dg + t * K_direction
            rho = rho - t * image
            if not self.deadline.should_continue("conjugate gradients", "residual", np.sqrt(product)):
                break
        self.accuracy = min(0.1, max(float(np.abs(dg + db).max()) / 10, 1e-3))
        return Direction(dc, db, dg)

    def _reserve_products(self) -> bool:
        """Whether there is time for the next product and those of the certificate."""
        return reserve_time(self.deadline, estimate_product_seconds(self.space, count=RESERVED_PRODUCTS))

    def _build_preconditioner(self, curvature: Curvature) -> Callable[[Array], tuple[Array, Array]]:
        """By Woodbury's identity, with T = (2·ridge·W⁻¹ + diag(remainder))⁻¹."""
        A = self.A
        T = curvature.regularize_inverse(2 * self.ridge, self.remainder)
        solve = factor_hessian(A, T, np.append(np.ones(A.shape[1] - 1), not self.fit_intercept))

        def apply_preconditioner(rho: Array) -> tuple[Array, Array]:
            theta = solve(A.T @ T.matvec(rho))
            z = T.matvec(rho - A @ theta)
            return (z - z.mean(axis=0), theta[-1]) if self.fit_intercept else (z, 0 * theta[-1])

        return apply_preconditioner
