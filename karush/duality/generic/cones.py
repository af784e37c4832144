"""Convex cones. Every method takes an array with one point in each row."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from karush.core.arrays import EPS, Array

MEMBERSHIP_MARGIN = 16 * EPS  # exceeds the relative rounding error of each membership test below


class Cone(ABC):
    is_polyhedral = False

    @abstractmethod
    def project_points(self, points: Array) -> Array:
        """Nearby points of the cone. They need not be the nearest: a longer move errs on the strict side."""

    def contains_points(self, points: Array) -> Array:
        """For each point, whether it is in the cone beyond any doubt from rounding."""
        return (self.project_points(points) == points).all(axis=1)

    def select_rows(self, rows: Array) -> Cone:
        """The cone for some of the points."""
        return self

    def compute_margins(self, points: Array) -> Array:
        """For each point, the slack of the cone's defining inequality."""
        return points[:, 0]

    def linearize_boundary(self, points: Array) -> tuple[Array, Array]:
        """Normals N and margins m: a small step d from an interior point stays inside if |N·d| < m."""
        return np.zeros((len(points), 0, points.shape[1])), np.zeros((len(points), 0))

    @property
    def dual(self) -> Cone:
        return self


@dataclass(frozen=True)
class ZeroCone(Cone):
    is_polyhedral = True

    def project_points(self, points: Array) -> Array:
        return np.zeros_like(points)

    @property
    def dual(self) -> Cone:
        return FREE


@dataclass(frozen=True)
class FreeCone(Cone):
    is_polyhedral = True

    def project_points(self, points: Array) -> Array:
        return points.copy()


@dataclass(frozen=True)
class NonnegativeCone(Cone):
    is_polyhedral = True

    def project_points(self, points: Array) -> Array:
        return np.maximum(points, 0.0)


class SecondOrderCone(Cone):
    """(t, x) with ‖x‖ ≤ t."""

    def project_points(self, points: Array) -> Array:
        norms = np.linalg.norm(points[:, 1:], axis=1)
        return np.column_stack([np.maximum(points[:, 0], norms), points[:, 1:]])

    def contains_points(self, points: Array) -> Array:
        return points[:, 0] >= np.linalg.norm(points[:, 1:], axis=1) * (1 + MEMBERSHIP_MARGIN)

    def compute_margins(self, points: Array) -> Array:
        return points[:, 0] - np.linalg.norm(points[:, 1:], axis=1)

    def linearize_boundary(self, points: Array) -> tuple[Array, Array]:
        norms = np.linalg.norm(points[:, 1:], axis=1, keepdims=True)
        normals = np.hstack([np.ones_like(norms), -points[:, 1:] / norms])
        return normals[:, None], points[:, :1] - norms


class ExponentialCone(Cone):
    """(x, y, z) with y·exp(x/y) ≤ z."""

    def project_points(self, points: Array) -> Array:
        """The nearest of three moves: raise z, lower x, or go to the face y = 0."""
        x, y, z = points.T
        moves = np.array(
            [
                [x, y, np.where(y > 0, np.maximum(z, y * np.exp(x / y)), np.inf)],
                [np.where((y > 0) & (z > 0), np.minimum(x, y * np.log(z / y)), np.inf), y, z],
                [np.minimum(x, 0.0), np.zeros_like(y), np.maximum(z, 0.0)],
            ]
        )
        nearest = np.abs(moves - points.T).sum(axis=1).argmin(axis=0)
        return moves[nearest, :, np.arange(len(points))]

    def contains_points(self, points: Array) -> Array:
        x, y, z = points.T
        is_interior = (y > 0) & (z > 0) & (y * np.log(z / y) - x >= MEMBERSHIP_MARGIN * (np.abs(x) + y))
        return is_interior | ((y == 0) & (x <= 0) & (z >= 0))

    def compute_margins(self, points: Array) -> Array:
        x, y, z = points.T
        return np.where(y > 0, z - y * np.exp(x / y), np.minimum(y, np.where(x > 0, -x, z)))

    def linearize_boundary(self, points: Array) -> tuple[Array, Array]:
        x, y, z = points.T
        normals = np.column_stack([-np.ones_like(x), np.log(z / y) - 1, y / z])
        return normals[:, None], (y * np.log(z / y) - x)[:, None]

    @property
    def dual(self) -> Cone:
        """(u, v, w) is in the dual cone when (−v, −u, e·w) is in the cone."""
        return TransformedCone(self, [1, 0, 2], np.array([-1.0, -1.0, math.e]))


@dataclass(frozen=True, eq=False)
class PowerCone(Cone):
    """(x, y, z) with x^α·y^(1−α) ≥ |z|, with one α for each row."""

    alpha: Array

    def select_rows(self, rows: Array) -> Cone:
        return PowerCone(self.alpha[rows])

    def _compute_mean(self, points: Array) -> Array:
        return points[:, 0] ** self.alpha * points[:, 1] ** (1 - self.alpha)

    def project_points(self, points: Array) -> Array:
        base = np.maximum(points[:, :2], 0.0)
        mean = self._compute_mean(base)
        return np.column_stack([base, np.clip(points[:, 2], -mean, mean)])

    def contains_points(self, points: Array) -> Array:
        return self._compute_mean(points) >= np.abs(points[:, 2]) * (1 + MEMBERSHIP_MARGIN)

    def compute_margins(self, points: Array) -> Array:
        lowest = np.minimum(points[:, :2].min(axis=1), 0.0)
        return self._compute_mean(np.maximum(points, 0.0)) - np.abs(points[:, 2]) + lowest

    def linearize_boundary(self, points: Array) -> tuple[Array, Array]:
        x, y, z = points.T
        mean = self._compute_mean(points)
        normals = np.column_stack([self.alpha * mean / x, (1 - self.alpha) * mean / y, -np.sign(z)])
        return normals[:, None], (mean - np.abs(z))[:, None]

    @property
    def dual(self) -> Cone:
        factors = np.column_stack([self.alpha, 1 - self.alpha, np.ones_like(self.alpha)])
        return TransformedCone(self, [0, 1, 2], 1 / factors)


@dataclass(frozen=True, eq=False)
class TransformedCone(Cone):
    """The points p for which p[order]·factors is in `base`. `order` is its own inverse."""

    base: Cone
    order: list[int]
    factors: Array

    def project_points(self, points: Array) -> Array:
        return (self.base.project_points(points[:, self.order] * self.factors) / self.factors)[:, self.order]

    def contains_points(self, points: Array) -> Array:
        return self.base.contains_points(points[:, self.order] * self.factors)

    def compute_margins(self, points: Array) -> Array:
        return self.base.compute_margins(points[:, self.order] * self.factors)

    def linearize_boundary(self, points: Array) -> tuple[Array, Array]:
        normals, margins = self.base.linearize_boundary(points[:, self.order] * self.factors)
        return (normals * self.factors[..., None, :])[..., self.order], margins


@dataclass(frozen=True)
class SemidefiniteCone(Cone):
    """Flattened n×n matrices. As in CVXPY, only the symmetric part is constrained."""

    n: int
    is_dual: bool = False  # the dual cone holds symmetric matrices only

    def project_points(self, points: Array) -> Array:
        matrices = points.reshape(-1, self.n, self.n)
        projected = _clip_eigenvalues(matrices) if self.is_dual else matrices + _clip_eigenvalues(-matrices)
        return projected.reshape(points.shape)

    def compute_margins(self, points: Array) -> Array:
        matrices = points.reshape(-1, self.n, self.n)
        return np.linalg.eigvalsh((matrices + matrices.mT) / 2)[:, 0]

    @property
    def dual(self) -> Cone:
        return SemidefiniteCone(self.n, not self.is_dual)


class PackedSemidefiniteCone(Cone):
    """Symmetric n×n matrices as Clarabel stores them: one triangle, times √2 off the diagonal."""

    def __init__(self, n: int) -> None:
        self.n = n
        self.rows, self.columns = np.tril_indices(n)
        self.factors = np.where(self.rows == self.columns, 1.0, math.sqrt(2))

    def _unpack_matrices(self, points: Array) -> Array:
        matrices = np.zeros((len(points), self.n, self.n))
        matrices[:, self.rows, self.columns] = points / self.factors
        matrices[:, self.columns, self.rows] = points / self.factors
        return matrices

    def project_points(self, points: Array) -> Array:
        return _clip_eigenvalues(self._unpack_matrices(points))[:, self.rows, self.columns] * self.factors

    def contains_points(self, points: Array) -> Array:
        eigenvalues = np.linalg.eigvalsh(self._unpack_matrices(points))
        return eigenvalues[:, 0] >= MEMBERSHIP_MARGIN * eigenvalues[:, -1]

    def compute_margins(self, points: Array) -> Array:
        return np.linalg.eigvalsh(self._unpack_matrices(points))[:, 0]

    def linearize_boundary(self, points: Array) -> tuple[Array, Array]:
        """In the eigenbasis, entry (i, j) of the step must be small beside √(λᵢλⱼ)."""
        eigenvalues, vectors = np.linalg.eigh(self._unpack_matrices(points))
        first = vectors.mT[:, self.rows]
        second = vectors.mT[:, self.columns]
        normals = first[..., self.rows] * second[..., self.columns]
        normals += first[..., self.columns] * second[..., self.rows]
        return normals * self.factors / 2, np.sqrt(eigenvalues[:, self.rows] * eigenvalues[:, self.columns])


def _clip_eigenvalues(matrices: Array) -> Array:
    """The symmetric part of each matrix, without its negative eigenvalues."""
    eigenvalues, vectors = np.linalg.eigh((matrices + matrices.mT) / 2)
    return (vectors * np.maximum(eigenvalues, 0.0)[:, None, :]) @ vectors.mT


ZERO = ZeroCone()
FREE = FreeCone()
NONNEGATIVE = NonnegativeCone()
SECOND_ORDER = SecondOrderCone()
EXPONENTIAL = ExponentialCone()
