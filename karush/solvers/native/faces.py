"""The linear system of an active set: the step that puts every free row exactly on its margin.

With the gradient ρ = q − g − d∘c at the free variables F, the step solves (K_FF + diag d)·Δc + b = ρ.
Each equality has one intercept b, and ΣΔc = imbalance over its variables.
"""

from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, cho_solve, lapack, solve_triangular, svd

from karush.core.arrays import EPS, Array, Matrix, graded_qr, to_dense
from karush.core.threads import lend_blas_threads
from karush.kernels.spaces import FeatureSpace, Space
from karush.solvers.time_limits import require_time, run_factorization

MAX_FEATURE_FACE_COST = 3e7  # the most k·p·min(k, p) for which features are factored, not their products
MAX_UNBLOCKED_ORDER = 3000
BLOCK_SIZE = 512


class Step(NamedTuple):
    c: Array
    beta: Any
    is_ray: bool = False  # the system has no solution, and the objective rises all along this direction


def compute_spread(gradient: Array, free: Array, members: Array) -> Any:
    """Twice the distance of the free variables' gradients from their intercepts, or from 0 without any."""
    if not len(members):
        return 2 * np.abs(gradient[free]).max(initial=0)
    return max((np.ptp(gradient[group]) for group in members & free if group.any()), default=0)


class Face(ABC):
    """The variables that were free when it was made; `free` marks those that still are.

    `rows` has each variable's row of the space, and `members` one mask of variables for each equality.
    """

    eps: Any = EPS

    def __init__(
        self,
        space: Any,
        rows: Array,
        q: Array,
        c: Array,
        gradient: Array,
        members: Array | None = None,
        d: Array | None = None,
    ) -> None:
        self.space = space
        self.rows = rows
        self.q = q
        self.start = c
        self.start_gradient = gradient
        self.members = np.ones((1, len(rows)), dtype=bool) if members is None else members
        self.d = d
        self.free = np.ones(len(rows), dtype=bool)

    def compute_gradient(self, c: Array, beta: Array) -> Array:
        return self.q - self.space.matvec(beta, self.rows)

    def combine_rows(self, dc: Array) -> Array:
        """Δβ = ΣΔcᵢφ(xᵢ). Two variables may share a row."""
        if isinstance(self.space, FeatureSpace):
            return self._transposed_features @ dc
        return np.bincount(self.rows, dc, self.space.n)

    @cached_property
    def _transposed_features(self) -> Matrix:
        return self.space.Phi[self.rows].T

    def fix_variables(self, blocked: Array) -> None:
        self.free[blocked] = False

    def is_better_step(self, first: Array, second: Array, gradient: Array) -> bool:
        """Whether the first Δc is known to gain more than the second."""
        return False

    @abstractmethod
    def compute_step(self, gradient: Array, *imbalances: Any) -> Step: ...

    def _get_averaging_matrix(self, weights: Array | float = 1.0) -> Array:
        """Its rows average over the free variables of each equality, and are 0 if there are none."""
        weighted = (self.members & self.free) * weights
        return weighted / np.maximum(weighted.sum(axis=1, keepdims=True), 1e-300)

    def _subtract_means(self, values: Array, averaging: Array) -> Array:
        return values - self.members.T @ (averaging @ values)


def build_face(
    space: Space,
    rows: Array,
    q: Array,
    c: Array,
    gradient: Array,
    members: Array | None = None,
    d: Array | None = None,
) -> Face:
    face_class: type[Face] = CholeskyFace
    if isinstance(space, FeatureSpace):
        k = len(rows)
        p = space.Phi.shape[1]
        if d is not None and d.any():
            face_class = RidgeFace if k > p and d.all() else CholeskyFace
        elif k * p * min(k, p) <= MAX_FEATURE_FACE_COST * (1 if space.even_units else 100) or k > 4 * p:
            face_class = FeatureFace
    return face_class(space, rows, q, c, gradient, members, d)


def is_gram_accurate(space: FeatureSpace, c: Array, free: int) -> bool:
    """Whether the free rows' Gram matrix is the cheaper to factor, and neither units nor lam are extreme."""
    has_few_free = free <= 6 * len(space.units) + 20
    return space.even_units and has_few_free and EPS * np.abs(c).sum() * space.radius**2 < 1e-6


def _factor_cholesky(A: Array) -> tuple[Array, int]:
    """The lower factor, in place, and LAPACK's status. A large one is built in blocks, to allow Ctrl-C."""
    n = len(A)
    if n <= MAX_UNBLOCKED_ORDER:
        return lapack.dpotrf(A, lower=1, clean=0, overwrite_a=1)
    for start in range(0, n, BLOCK_SIZE):
        require_time(2 * start * (n - start) * BLOCK_SIZE)
        block = slice(start, start + BLOCK_SIZE)
        A[start:, block] -= (A[block, :start] @ A[start:, :start].T).T
        A[block, block], failed = lapack.dpotrf(A[block, block], lower=1)
        if failed:
            break
        below = (slice(block.stop, n), block)
        A[below] = blas.dtrsm(1.0, A[block, block], A[below], side=1, lower=1, trans_a=1)
    return A, failed


def _append_border(A: Array, border: Array) -> Array:
    """The square matrix with `border` as its last rows, and their transpose beside A."""
    k = len(A)
    bordered = np.empty((border.shape[1], border.shape[1]))
    bordered[:k, :k] = A
    bordered[:k, k:] = border[:, :k].T
    bordered[k:] = border
    return bordered


class CholeskyFace(Face):
    """One factor of K_FF + δI serves every step; the sums and the fixed variables are equality constraints.

    Where K_FF is singular and the system has no solution, δ makes the step long enough to meet a bound.
    """

    K: Array
    L: Array
    delta: float

    def __init__(self, space: Space, rows: Array, *state: Any, previous: CholeskyFace | None = None) -> None:
        """`previous` is a face whose variables are the first ones of this."""
        super().__init__(space, rows, *state)
        if previous is None or not self._extend_factor(previous):
            self._factor_gram()
        self.averaging = self._get_averaging_matrix()
        self.constraints = np.empty((0, len(rows)))  # orthonormal rows that span L⁻¹·constraints
        for group in self.members[self.members.any(axis=1)]:
            self._add_constraints(group[:, None].astype(float))

    def _factor_gram(self) -> None:
        k = len(self.rows)
        require_time(k**3 / 3)
        self.K = self.space.compute_gram_block(self.rows)
        if self.d is not None:
            self.K.flat[:: k + 1] += self.d
        self.delta = 1e-13 * (np.abs(self.K.diagonal()).max() or 1.0)
        while True:
            shifted = self.K.copy()
            shifted.flat[:: k + 1] += self.delta
            with lend_blas_threads(k**3 / 100):
                self.L, failed = _factor_cholesky(shifted.T)
            if not failed:
                return
            self.delta *= 30

    def _extend_factor(self, previous: CholeskyFace) -> bool:
        """Border the matrices of `previous`, which gives them up, with the new rows. False if that fails."""
        k = len(previous.rows)
        new_count = len(self.rows) - k
        self.delta = previous.delta
        self.K = previous.K
        self.L = previous.L
        del previous.K, previous.L
        if not new_count:
            return True
        require_time(k * k * new_count)
        border = self.space.gram.get_block(self.rows[k:], self.rows)
        if self.d is not None:
            border[:, k:] += np.diag(self.d[k:])
        below = blas.dtrsm(1.0, self.L, border[:, :k].T, lower=1).T
        corner, failed = lapack.dpotrf(
            border[:, k:] + self.delta * np.eye(new_count) - below @ below.T, lower=1
        )
        if failed:
            return False
        self.K = _append_border(self.K, border)
        self.L = _append_border(self.L.T, np.hstack([below, corner.T])).T  # only its lower triangle is read
        return True

    def compute_gradient(self, c: Array, beta: Array) -> Array:
        return blas.dsymv(-1.0, self.K.T, c - self.start, 1.0, self.start_gradient)

    def is_better_step(self, first: Array, second: Array, gradient: Array) -> bool:
        centered = self._subtract_means(gradient, self.averaging)
        gains = [dc @ blas.dsymv(-0.5, self.K.T, dc, 1.0, centered) for dc in (first, second)]
        return bool(gains[0] > gains[1])

    def fix_variables(self, blocked: Array) -> None:
        super().fix_variables(blocked)
        self.averaging = self._get_averaging_matrix()
        for group in self.members[~self.averaging.any(axis=1)]:  # an equality fixes its last variable
            blocked = np.delete(blocked, np.flatnonzero(group[blocked])[:1])
        if self.free.any() and len(blocked):
            normals = np.zeros((len(self.rows), len(blocked)), order="F")
            normals[blocked, np.arange(len(blocked))] = 1
            self._add_constraints(normals)

    def compute_step(self, gradient: Array, *imbalances: Any) -> Step:
        dc = imbalances @ self.averaging
        if any(imbalances):
            gradient = blas.dsymv(-1.0, self.K.T, dc, 1.0, gradient)
        u = self._solve_lower(self._subtract_means(gradient, self.averaging) * self.free)
        u -= self.constraints.T @ (self.constraints @ u)
        dc += blas.dtrsv(self.L, u, lower=1, trans=1) * self.free
        dc += (imbalances - self.members @ dc) @ self.averaging
        return Step(dc, self.combine_rows(dc))

    def _add_constraints(self, normals: Array) -> None:
        """Keep later steps orthogonal to the columns of `normals`."""
        is_single = normals.shape[1] == 1
        new = self._solve_lower(normals[:, 0]) if is_single else blas.dtrsm(1.0, self.L, normals, lower=1)
        for _ in range(2 if len(self.constraints) else 0):  # Gram and Schmidt's method needs a second pass
            new = new - self.constraints.T @ (self.constraints @ new)
        basis = new / np.sqrt(new @ new) if is_single else np.linalg.qr(new)[0].T
        self.constraints = np.vstack([self.constraints, basis])

    def _solve_lower(self, vector: Array) -> Array:
        return blas.dtrsv(self.L, vector, lower=1)


class ExplicitFace(Face):
    """A face that factors the features of its free variables again whenever one is fixed."""

    def __init__(self, space: FeatureSpace, rows: Array, *state: Any) -> None:
        super().__init__(space, rows, *state)
        self.Phi = to_dense(space.Phi[rows])
        self._factor_features()

    def compute_gradient(self, c: Array, beta: Array) -> Array:
        return self.q - self.Phi @ beta - (0 if self.d is None else self.d * c)

    def fix_variables(self, blocked: Array) -> None:
        super().fix_variables(blocked)
        if self.free.any():
            self._factor_features()

    @abstractmethod
    def _factor_features(self) -> None: ...


class RidgeFace(ExplicitFace):
    """For d > 0 and more free variables than features: Δβ solves a ridge regression with weights 1/d."""

    d: Array

    def is_better_step(self, first: Array, second: Array, gradient: Array) -> bool:
        centered = self._subtract_means(gradient, self.averaging)
        gains = [dc @ (2 * centered - self.d * dc) - np.square(dc @ self.Phi).sum() for dc in (first, second)]
        return bool(gains[0] > gains[1])

    def compute_step(self, gradient: Array, *imbalances: Any) -> Step:
        dc = imbalances @ self.averaging
        centered = self._subtract_means(gradient, self.averaging)
        dbeta = cho_solve(self.factor, dc @ self.Phi + (self.weights * centered) @ self.D, check_finite=False)
        dc += self.weights * (centered - self.D @ dbeta)
        dc += (imbalances - self.members @ dc) @ self.averaging
        return Step(dc, dbeta)

    def _factor_features(self) -> None:
        require_time(self.Phi.size * self.Phi.shape[1])
        self.weights = self.free / self.d
        self.averaging = self._get_averaging_matrix(self.weights)
        self.D = self._subtract_means(self.Phi, self.averaging)
        scaled = self.D * np.sqrt(self.weights)[:, None]
        hessian = scaled.T @ scaled
        np.fill_diagonal(hessian, (1 + 1e-13) * hessian.diagonal() + 1)  # definite despite rounding
        self.factor = _factor_cholesky(hessian.T)[0], True


class FeatureFace(ExplicitFace):
    """Works on the features themselves, whose products would lose the columns of small units.

    It finds Δβ directly too: summing Δcᵢφ(xᵢ) would cancel most of its digits when lam is large.
    """

    def _factor_features(self) -> None:
        self.averaging = self._get_averaging_matrix()[:, self.free]
        self.free_members = self.members[:, self.free]
        Phi = self.Phi[self.free]
        self.means = self.averaging @ Phi
        # A member is subtracted first, exactly, so that a column that is constant here becomes zero.
        D = self._center_free(Phi - self.free_members.T @ Phi[self.free_members.argmax(axis=1)])
        self.D = D
        self.max_rank = len(D) - np.count_nonzero(self.free_members.any(axis=1))
        driver = "gesvd" if min(D.shape) < 50 else "gesdd"  # the first is more robust, the second far faster
        decompose = partial(svd, full_matrices=False, check_finite=False, lapack_driver=driver)
        U, sigma, _ = run_factorization(decompose, D / self.space.units, flops=12 * D.size * min(D.shape))
        is_significant = sigma > 8 * EPS * np.sqrt(max(D.shape)) * max(sigma[0], EPS)
        is_significant[self.max_rank :] = False
        self.U = self._center_free(U[:, is_significant])
        self.sigma = sigma[is_significant]
        if is_significant.any():
            self.Q, self.R, pivots = graded_qr(D.T @ self.U)
            self.U = self.U[:, pivots]
            self.sigma = self.sigma[pivots]

    def compute_step(self, gradient: Array, *imbalances: Any) -> Step:
        dc = np.zeros(len(self.rows))
        if (ray := self._find_ray()) is not None:
            dc[self.free] = ray
            return Step(dc, 0.0, is_ray=True)
        dc[self.free] = imbalances @ self.averaging
        dbeta = imbalances @ self.means
        if len(self.sigma):
            target = self.U.T @ (gradient[self.free] - self.D @ dbeta)
            z = solve_triangular(self.R, target, trans="T", check_finite=False)
            dc[self.free] += self.U @ solve_triangular(self.R, z, check_finite=False)
            dbeta = dbeta + self.Q @ z
        return Step(dc, dbeta)

    def _center_free(self, values: Array) -> Array:
        """Values at the free variables, less their mean within each equality."""
        return values - self.free_members.T @ (self.averaging @ values)

    def _find_ray(self) -> Array | None:
        """The part of q that no β can match, if more variables are free than features can fit."""
        if len(self.sigma) == self.max_rank:
            return None
        q = self._center_free(self.q[self.free])
        matched = self.U.T @ q
        ray = q - self.U @ matched
        ray = self._center_free(ray - self.U @ (self.U.T @ ray))
        size = self.sigma.max(initial=0) * np.linalg.norm(matched / self.sigma) + np.linalg.norm(q)
        size += np.abs(self.q[self.free]).max() if q.any() else 0  # centring q leaves an error of this order
        return ray if np.linalg.norm(ray) > 16 * EPS * size else None
