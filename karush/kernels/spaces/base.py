"""What the conditions and the solvers need of the rows φ(xᵢ), with or without explicit features."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from karush.core.arrays import Array, Matrix
from karush.kernels.decision_functions import Function
from karush.kernels.definitions import Kernel
from karush.kernels.gram import Gram, to_read_only
from karush.kernels.mercer import DiagonalShift


@dataclass(frozen=True)
class Factor:
    """Rows L with LLᵀ = K, on which a problem is declared, and the map from their β to the space."""

    L: Matrix
    lift: Callable[[Array], Array] = np.asarray  # a β on L as a β of the space
    centre: Array | None = None  # the point, in L's coordinates, at which the space measures b

    def __post_init__(self) -> None:
        object.__setattr__(self, "L", to_read_only(self.L))


class Space(ABC):
    """The training rows in feature space. A function on them is f = b + g, with g = matvec(β).

    With explicit features β is a vector of weights; otherwise it is held as the c of β = Σcᵢφ(xᵢ).
    For softmax, β, c and g have a column per class.
    Solvers and the checker share a space, so every array that it caches is read-only.
    """

    kernel: Kernel
    X: Matrix
    notes: tuple[str, ...] = ()  # what a certificate should say of this space
    diagonal_shift: DiagonalShift | None = None  # which made a rounded Gram matrix semidefinite

    @property
    def n(self) -> int:
        return self.X.shape[0]

    @property
    @abstractmethod
    def gram(self) -> Gram:
        """The inner products of the rows."""

    def compute_gram_block(self, rows: Array) -> Array:
        """K[rows, rows]."""
        return self.gram.get_block(rows, rows)

    @cached_property
    def diagonal(self) -> Array:
        return to_read_only(self.gram.diagonal())

    @cached_property
    def radius(self) -> float:
        """The largest ‖φ(xᵢ)‖, or 1 if all are zero."""
        return float(np.sqrt(max(self.diagonal.max(), 0))) or 1.0

    @abstractmethod
    def rmatvec(self, c: Array, rows: Array | None = None) -> Array:
        """β = Σcᵢφ(xᵢ), over the given rows or all."""

    @abstractmethod
    def matvec(self, beta: Array, rows: Array | None = None) -> Array:
        """gᵢ = βᵀφ(xᵢ), at the given rows or all."""

    @abstractmethod
    def compute_inner_product(self, other: Array, beta: Array, g: Array) -> float:
        """The inner product of `other` with β, given g = matvec(β)."""

    def compute_norm(self, beta: Array, negligible: float = 0.0) -> float:
        """‖β‖, or a cheaper upper bound on it if that is below `negligible`."""
        return float(np.sqrt(max(self.compute_inner_product(beta, beta, self.matvec(beta)), 0)))

    @cached_property
    def value_error(self) -> float:
        """The error in an entry of K, beyond what `rounding_error` allows for."""
        return 0.0

    @abstractmethod
    def rounding_error(self, beta: Array) -> float:
        """The rounding error to expect in an entry of matvec(β)."""

    @abstractmethod
    def subtract_rounding_error(self, difference: Array, length: float, c: Array) -> float:
        """What rounding in rmatvec(c) cannot explain of a difference from it with this length."""

    @abstractmethod
    def factorize(self, *, centred: bool = True) -> Factor:
        """Rows to declare a problem on; unless `centred`, β₀ on them is the user's β₀."""

    @abstractmethod
    def get_span(self) -> Matrix:
        """A matrix whose columns, with a constant, span the values that f can take at the rows."""

    @abstractmethod
    def build_function(self, beta: Array, b: Array | float) -> Function:
        """f as a function of new rows."""

    def get_weights(self, beta: Array) -> Array | None:
        """β as the user sees it: None without explicit features."""
        return None

    def compute_offset(self, beta: Array) -> Array | float:
        """b − β₀."""
        return 0.0
