"""Spaces with explicit features, which are centred so that an offset in the data costs no digits."""

import math
from functools import cached_property

import numpy as np

from karush.core.arrays import (
    EPS,
    Array,
    Matrix,
    choose_storage,
    compute_column_maxima,
    compute_max_magnitude,
    compute_squared_norms,
    estimate_center,
    graded_qr,
    is_sparse,
    select_rows,
    to_dense,
)
from karush.kernels.decision_functions import FeatureFunction, Function, KernelFunction
from karush.kernels.definitions import Kernel, Linear, Polynomial
from karush.kernels.gram import Gram, compute_checksum, to_read_only
from karush.kernels.spaces.base import Factor, Space
from karush.kernels.tiles import MIN_SPECIALIZED_PRODUCTS, LinearGram


class FeatureSpace(Space):
    """The rows of Φ = φ(X) − φ(origin), or of φ(X) itself for a problem that is not `shift_invariant`."""

    def __init__(self, kernel: Kernel, X: Matrix, *, shift_invariant: bool = True) -> None:
        if is_sparse(X) or isinstance(kernel, Linear):
            X = choose_storage(X)
        self.kernel = kernel
        self.X = to_read_only(X)
        self.shift_invariant = shift_invariant
        self.origin = to_read_only(estimate_center(X) if shift_invariant else np.zeros(X.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):  # reported where the diagonal is checked
            is_identity = isinstance(kernel, Linear) and not shift_invariant
            origin = self.origin if shift_invariant else None
            self.Phi = self.X if is_identity else to_read_only(kernel.features(X, origin))
            # The checker recomputes Xβ itself, but other features cost too much for that.
            self.checksum = None if isinstance(kernel, Linear) else compute_checksum(self.Phi)

    @cached_property
    def gram(self) -> Gram:
        return LinearGram(self.Phi, self.Phi)

    def compute_gram_block(self, rows: Array) -> Array:
        Phi = select_rows(self.Phi, rows)  # preparing all rows for products would take longer
        if isinstance(Phi, np.ndarray) and len(rows) * Phi.size < MIN_SPECIALIZED_PRODUCTS:
            return Phi @ Phi.T
        return LinearGram(Phi, Phi).get_block()

    @cached_property
    def diagonal(self) -> Array:
        return to_read_only(compute_squared_norms(self.Phi))

    @cached_property
    def sizes(self) -> Array:
        """Each feature's largest magnitude."""
        return to_read_only(compute_column_maxima(self.Phi))

    @cached_property
    def units(self) -> Array:
        """What to divide each feature by to bring it to size 1."""
        return to_read_only(np.where(self.sizes > 0, self.sizes, 1.0))

    @cached_property
    def even_units(self) -> bool:
        """Whether inner products keep enough digits of every feature."""
        sizes = self.sizes[self.sizes > 0]
        return bool(sizes.max(initial=0) <= 1e3 * sizes.min(initial=np.inf))

    @cached_property
    def centre(self) -> Array:
        """What was subtracted from each φ(xᵢ)."""
        return to_read_only(self.kernel.features(self.origin[None, :])[0] * self.shift_invariant)

    def rmatvec(self, c: Array, rows: Array | None = None) -> Array:
        return (self.Phi if rows is None else select_rows(self.Phi, rows)).T @ c

    def matvec(self, beta: Array, rows: Array | None = None) -> Array:
        return (self.Phi if rows is None else select_rows(self.Phi, rows)) @ beta

    def compute_inner_product(self, other: Array, beta: Array, g: Array) -> float:
        return float(np.vdot(other, beta))

    def compute_norm(self, beta: Array, negligible: float = 0.0) -> float:
        return math.sqrt(np.vdot(beta, beta))

    def rounding_error(self, beta: Array) -> float:
        return EPS * compute_max_magnitude(self.sizes @ np.abs(beta))

    def estimate_sum_error(self, c: Array) -> Array:
        """For each feature, the rounding error to expect in rmatvec(c)."""
        return 4 * EPS * np.multiply.outer(self.sizes, np.abs(c).sum(axis=0))

    def subtract_rounding_error(self, difference: Array, length: float, c: Array) -> float:
        return self.compute_norm(np.maximum(np.abs(difference) - self.estimate_sum_error(c), 0))

    def factorize(self, *, centred: bool = True) -> Factor:
        if not centred:
            return Factor(self.kernel.features(self.X), centre=self.centre)
        if is_sparse(self.Phi) or self.Phi.shape[1] <= self.n:
            return Factor(self.Phi)
        Q, R, pivots = graded_qr(self.Phi.T)  # n rows span at most n dimensions
        return Factor(R.T[np.argsort(pivots)], Q.__matmul__)

    def get_span(self) -> Matrix:
        if isinstance(self.kernel, Polynomial) and self.kernel.coef0:
            # The polynomials up to a degree are one set about any origin, and these are far from parallel.
            return self.kernel.features(to_dense(self.X) - self.origin)
        return self.Phi

    def build_function(self, beta: Array, b: Array | float) -> Function:
        if (
            not self.shift_invariant
        ):  # the function subtracts φ(0), which a polynomial's constant makes nonzero
            b = b + self.kernel.features(self.origin[None, :])[0] @ beta
        return FeatureFunction(self.kernel, self.origin, beta, b)

    def get_weights(self, beta: Array) -> Array | None:
        return beta

    def compute_offset(self, beta: Array) -> Array | float:
        return self.centre @ beta


class LandmarkSpace(FeatureSpace):
    """The linear kernel on the features K(x, landmarkⱼ)."""

    def __init__(self, kernel: Kernel, X: Matrix, landmarks: Matrix, *, shift_invariant: bool = True) -> None:
        self.similarity = kernel.unwrapped
        self.inputs = to_read_only(X)
        self.landmarks = to_read_only(landmarks)
        super().__init__(
            Linear(), self.similarity.gram(X, landmarks).get_block(), shift_invariant=shift_invariant
        )

    def build_function(self, beta: Array, b: Array | float) -> Function:
        return KernelFunction(self.similarity, self.landmarks, beta, b - self.compute_offset(beta))
