"""Spaces of kernels whose Gram matrix has a negative eigenvalue."""

from functools import cached_property

import numpy as np

from karush.core.arrays import EPS, Array, Matrix, compute_max_magnitude
from karush.kernels.caches import SymmetricGram
from karush.kernels.decision_functions import Function
from karush.kernels.definitions import Kernel
from karush.kernels.gram import Gram, to_read_only
from karush.kernels.spaces.implicit import KernelSpace


class CentredKernelSpace(KernelSpace):
    """A conditionally positive semidefinite kernel, through its doubly centred Gram matrix PKPᵀ.

    P = I − 1uᵀ for the `centre_weights` u, and `means` is Ku. On Σc = 0 both matrices give the same cᵀKc, and
    their products with c differ by the constant meansᵀc, which goes into the intercept.
    """

    def __init__(
        self, kernel: Kernel, X: Matrix, centres: Matrix, gram: Gram, means: Array, centre_weights: Array
    ) -> None:
        super().__init__(kernel, X, centres, gram)
        self.means = to_read_only(means)
        self.centre_weights = to_read_only(centre_weights)

    @cached_property
    def value_error(self) -> float:
        """The means that were subtracted may be far larger than the entries that remain."""
        return 2 * EPS * compute_max_magnitude(self.means)

    def compute_coefficients(self, beta: Array) -> Array:
        """Pᵀβ, which sums to zero. A sum that is only rounding error leaves the zeros of β in place."""
        total = beta.sum(axis=0)
        if np.all(np.abs(total) <= self.n * EPS * np.abs(beta).sum(axis=0)):
            return beta
        return beta - np.multiply.outer(self.centre_weights, total)

    def compute_offset(self, beta: Array) -> Array | float:
        return self.means @ self.compute_coefficients(beta)

    def build_function(self, beta: Array, b: Array | float) -> Function:
        return super().build_function(beta, b - self.compute_offset(beta))


class IndefiniteSpace(KernelSpace):
    """No feature space exists, so no problem on it is convex and duality gives no bound."""

    gram: SymmetricGram

    @cached_property
    def radius(self) -> float:
        """The root of the largest |Kᵢⱼ|, which the diagonal does not bound."""
        return float(np.sqrt(compute_max_magnitude(self.gram.K))) or 1.0

    def rounding_error(self, beta: Array) -> float:
        return EPS / 2 * self.radius**2 * float(np.abs(beta).sum())
