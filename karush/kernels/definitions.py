"""Kernels K(x, z) = φ(x)ᵀφ(z). Calling one on two sets of rows gives their matrix of values."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import EPS, Array, Matrix, is_sparse, select_rows, shift_rows, to_dense
from karush.core.data import Data, as_matrix, get_precision
from karush.core.features import monomials, polynomial_weights
from karush.core.memory import require_memory
from karush.core.parameters import check_number, positive
from karush.kernels.gram import Gram, StoredGram
from karush.kernels.tiles import FunctionGram, GaussianGram, InnerProductGram

MAX_DEGREE = 1000

# The attributes through which a subclass can change a kernel's formula, or the theorem about it.
VALUE_METHODS = {"__call__", "gram", "link"}
FEATURE_METHODS = {"features", "weights"}
FORMULA_ATTRIBUTES = VALUE_METHODS | FEATURE_METHODS | {"proven_psd", "dimension", "centres", "__post_init__"}

type KernelLike = Kernel | type[Kernel] | str | Callable[[Matrix, Matrix], ArrayLike]


class Kernel(ABC):
    """The base class of kernels K(x, z) = φ(x)ᵀφ(z).

    ``kernel(A, B)`` is the matrix of values for two sets of rows. For a kernel of your own, pass a function
    of A and B as ``kernel=``. A subclass that overrides the formula is treated as such a function: its Gram
    matrix is checked for positive semidefiniteness, whatever holds for its base class.

    Attributes
    ----------
    proven_psd : bool
        Whether a theorem makes every Gram matrix positive semidefinite.

    Examples
    --------
    >>> import karush as ks
    >>> isinstance(ks.RBF(), ks.Kernel)
    True
    """

    @property
    def proven_psd(self) -> bool:
        """Whether a theorem makes every Gram matrix positive semidefinite."""
        return False

    @property
    def unwrapped(self) -> Kernel:
        """The kernel inside any `Clipped` or `AssumePSD`, which is the one that predicts."""
        return self

    @abstractmethod
    def gram(self, A: Matrix, centres: Matrix) -> Gram:
        """Return K(A, centres) as an operator that computes its values on demand.

        Parameters
        ----------
        A : ndarray or csr_array
            Rows in float64.
        centres : ndarray or csr_array
            The result of `centres`.

        Returns
        -------
        Gram
            The operator.
        """

    def select_centres(self, X: Matrix, rows: Array) -> Matrix:
        """Select what `gram` needs of some training rows.

        Parameters
        ----------
        X : ndarray or csr_array
            All training rows.
        rows : ndarray of int
            The indices to select.

        Returns
        -------
        ndarray or csr_array
            ``X[rows]``, or the indices themselves for a precomputed kernel.
        """
        return select_rows(X, rows)

    def fit_to_data(self, data: Data) -> Kernel:
        """Fill in the parameters that depend on the data.

        Parameters
        ----------
        data : Data
            The training set.

        Returns
        -------
        Kernel
            A kernel with every parameter set.
        """
        return self

    def get_precision(self, data: Data) -> float:
        """Return the machine epsilon of the kernel's values.

        Parameters
        ----------
        data : Data
            The training set.

        Returns
        -------
        float
            That of float64, unless a matrix or a function gives a narrower type.
        """
        return EPS

    def count_features(self, p: int) -> float:
        """Count the explicit features.

        Parameters
        ----------
        p : int
            The number of columns of X.

        Returns
        -------
        float
            The length of φ(x); infinite without a finite feature map.
        """
        return math.inf

    def features(self, X: ArrayLike, origin: Array | None = None) -> Matrix:
        """Compute the explicit features φ(x) of each row.

        Parameters
        ----------
        X : array-like of shape (n, p)
            The rows.
        origin : ndarray of shape (p,), optional
            If given, φ(origin) is subtracted without cancellation.

        Returns
        -------
        ndarray or csr_array
            A row of features for each row of X.

        Raises
        ------
        ValueError
            If the kernel has no finite feature map.
        """
        raise ValueError(f"{self} has no finite feature map.")

    def __call__(self, A: ArrayLike, B: ArrayLike | None = None) -> Array:
        """Compute the matrix of values K(aᵢ, bⱼ).

        Parameters
        ----------
        A : array-like of shape (n, p)
            Rows, dense or sparse.
        B : array-like of shape (m, p), optional
            Other rows; A by default.

        Returns
        -------
        ndarray of shape (n, m)
            The kernel matrix.

        Raises
        ------
        ValueError
            If the column counts differ, or the matrix does not fit in memory.
        """
        left = as_matrix(A, "A")
        right = left if B is None else as_matrix(B, "B")
        if left.shape[1] != right.shape[1]:
            raise ValueError(f"A has {left.shape[1]} columns and B has {right.shape[1]}; they must agree.")
        n = left.shape[0]
        m = right.shape[0]
        advice = "Take the rows in parts, or pass the kernel itself to ks.solve, which needs no matrix."
        require_memory(8 * n * m, f"A kernel matrix of {n:,} × {m:,}", advice)
        return self.gram(left, right).get_block()


@dataclass(frozen=True)
class Linear(Kernel):
    """The linear kernel, K(x, z) = xᵀz.

    Examples
    --------
    >>> import karush as ks
    >>> ks.Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    proven_psd = True

    def gram(self, A: Matrix, centres: Matrix) -> Gram:
        return InnerProductGram(A, centres)

    def count_features(self, p: int) -> float:
        return p

    def features(self, X: ArrayLike, origin: Array | None = None) -> Matrix:
        return as_matrix(X) if origin is None else shift_rows(X, origin)


@dataclass(frozen=True)
class Polynomial(Kernel):
    """The polynomial kernel, K(x, z) = (coef0 + gamma·xᵀz)^degree.

    Parameters
    ----------
    degree : int, default 3
        From 1 to 1,000.
    coef0 : float, default 1
        If it is negative, no theorem makes the kernel positive semidefinite, and its Gram matrix is checked.
    gamma : float, default 1
        Positive.

    Raises
    ------
    ValueError
        If a parameter is out of range.

    Examples
    --------
    >>> import karush as ks
    >>> ks.Polynomial(degree=2)([[1, 2]], [[3, 4]])
    array([[144.]])
    """

    degree: int = 3
    coef0: float = 1.0
    gamma: float = 1.0

    def __post_init__(self) -> None:
        if positive("degree", self.degree) % 1:
            raise ValueError(f"degree must be a whole number, but it is {self.degree}.")
        if self.degree > MAX_DEGREE:
            raise ValueError(f"degree may be up to {MAX_DEGREE:,}, but it is {self.degree}. Try ks.RBF().")
        object.__setattr__(self, "degree", int(self.degree))
        object.__setattr__(self, "coef0", check_number("coef0", self.coef0))
        object.__setattr__(self, "gamma", positive("gamma", self.gamma))

    @property
    def proven_psd(self) -> bool:
        return self.coef0 >= 0

    def gram(self, A: Matrix, centres: Matrix) -> Gram:
        return InnerProductGram(A, centres, self.link)

    def link(self, products: Array) -> Array:
        """Map inner products to kernel values.

        Parameters
        ----------
        products : ndarray
            Values of xᵀz.

        Returns
        -------
        ndarray
            (coef0 + gamma·products)^degree.
        """
        base = self.gamma * products + self.coef0
        power = base
        with np.errstate(over="ignore"):  # reported where the diagonal is checked
            for _ in range(self.degree - 1):  # far faster than NumPy's general power
                power = power * base
        return power

    def count_features(self, p: int) -> float:
        return math.comb(p + self.degree - (self.coef0 == 0), self.degree) if self.proven_psd else math.inf

    def features(self, X: ArrayLike, origin: Array | None = None) -> Matrix:
        if not self.proven_psd:
            return super().features(X)
        rows = to_dense(as_matrix(X))
        n, p = rows.shape
        task = f"Listing the monomials up to degree {self.degree} in {p:,} columns"
        byte_count = (24 * n + 500) * math.comb(p + self.degree, self.degree)
        require_memory(byte_count, task, "Lower the degree, or pass the kernel itself to ks.solve.")
        values = monomials(rows, self.degree, np.zeros(p) if origin is None else origin)
        values[()] += origin is None
        return np.column_stack([weight * values[term] for term, weight in self.weights(p).items()])

    def weights(self, p: int) -> dict[tuple[int, ...], float]:
        """List the monomials of the feature map, in order, with their coefficients.

        Parameters
        ----------
        p : int
            The number of columns of X.

        Returns
        -------
        dict
            The coefficient for each tuple of columns that a feature multiplies.
        """
        return polynomial_weights(p, self.degree, self.coef0, self.gamma)


@dataclass(frozen=True, kw_only=True, repr=False)
class RBF(Kernel):
    """The Gaussian kernel, K(x, z) = exp(−gamma·‖x − z‖²).

    Parameters
    ----------
    gamma : float, optional
        Positive. Without gamma or sigma, gamma = 1/(p·Var X) on the training rows.
    sigma : float, optional
        The width, in place of gamma = 1/(2·sigma²).

    Raises
    ------
    ValueError
        If a parameter is not positive, or both are given.

    Examples
    --------
    >>> import karush as ks
    >>> ks.RBF(sigma=1)([[0], [1]]).round(3)
    array([[1.   , 0.607],
           [0.607, 1.   ]])
    """

    gamma: float | None = None
    sigma: float | None = None

    proven_psd = True

    def __post_init__(self) -> None:
        if self.sigma is not None:
            gamma = 0.5 / positive("sigma", self.sigma) / self.sigma
            if self.gamma not in (None, gamma):
                raise ValueError("Give RBF either gamma or sigma, not both: gamma = 1/(2·sigma²).")
            object.__setattr__(self, "gamma", gamma)
        if self.gamma is not None:
            object.__setattr__(self, "gamma", positive("gamma", self.gamma))

    def fit_to_data(self, data: Data) -> Kernel:
        return self if self.gamma else replace(self, gamma=compute_scale_gamma(data.active_X, data.weights))

    def gram(self, A: Matrix, centres: Matrix) -> Gram:
        return GaussianGram(A, centres, self.gamma or compute_scale_gamma(centres, np.ones(centres.shape[0])))

    def __repr__(self) -> str:
        return f"RBF(gamma={self.gamma:g})" if self.gamma else "RBF()"


@dataclass(frozen=True)
class Sigmoid(Kernel):
    """The sigmoid kernel, K(x, z) = tanh(kappa·xᵀz + theta), which is seldom positive semidefinite.

    Parameters
    ----------
    kappa : float, default 1
        The slope.
    theta : float, default 0
        The offset.

    Raises
    ------
    ValueError
        If a parameter is not a finite number.

    Examples
    --------
    >>> import karush as ks
    >>> ks.mercer(ks.Sigmoid(), [[1], [2]]).positive_semidefinite
    False
    """

    kappa: float = 1.0
    theta: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "kappa", check_number("kappa", self.kappa))
        object.__setattr__(self, "theta", check_number("theta", self.theta))

    def gram(self, A: Matrix, centres: Matrix) -> Gram:
        return InnerProductGram(A, centres, self.link)

    def link(self, products: Array) -> Array:
        """Map inner products to kernel values.

        Parameters
        ----------
        products : ndarray
            Values of xᵀz.

        Returns
        -------
        ndarray
            The values tanh(kappa·products + theta).
        """
        return np.tanh(self.kappa * products + self.theta)


@dataclass(frozen=True)
class Precomputed(Kernel):
    """X is the kernel matrix itself: each row holds its values against the training rows.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.Penalized(kernel=ks.Precomputed()), [[1, -1], [-1, 1]], [0, 1])
    >>> solution.predict([[-2, 2]])
    array([1])
    """

    def gram(self, A: Matrix, centres: Matrix) -> Gram:
        return StoredGram(A if np.array_equal(centres, np.arange(A.shape[1])) else A[:, centres])

    def select_centres(self, X: Matrix, rows: Array) -> Matrix:
        return rows

    def fit_to_data(self, data: Data) -> Kernel:
        if data.X.shape[0] != data.X.shape[1]:
            raise ValueError(f"A precomputed kernel needs a square X, but its shape is {data.X.shape}.")
        return self

    def get_precision(self, data: Data) -> float:
        return data.precision

    def __call__(self, A: ArrayLike, B: ArrayLike | None = None) -> Array:
        return to_dense(as_matrix(A, "A"))


@dataclass(frozen=True)
class Custom(Kernel):
    """A function of two sets of rows that returns their matrix of kernel values."""

    function: Callable[[Matrix, Matrix], ArrayLike]

    def gram(self, A: Matrix, centres: Matrix) -> Gram:
        return FunctionGram(self.compute_values, A, centres)

    def fit_to_data(self, data: Data) -> Kernel:
        return Custom(self.function.fit_to_data(data)) if isinstance(self.function, Kernel) else self

    def get_precision(self, data: Data) -> float:
        return get_precision(self._call_function(data.X[:1], data.X[:2]))

    def compute_values(self, A: Matrix, B: Matrix) -> Array:
        return to_dense(as_matrix(self._call_function(A, B), "kernel(A, B)"))

    def _call_function(self, A: Matrix, B: Matrix) -> ArrayLike:
        shape = (A.shape[0], B.shape[0])
        rule = f"kernel(A, B) must return a row for each row of A and a column for each of B, here {shape}"
        try:
            values = self.function(A, B)
        except ValueError as error:
            raise ValueError(f"{rule}, but it raised: {error}") from error
        if np.shape(values) != shape:
            raise ValueError(f"{rule}, but it returned the shape {np.shape(values)}.")
        return values


@dataclass(frozen=True)
class KernelWrapper(Kernel):
    """Another kernel, with a rule for treating the Gram matrix of a training set."""

    kernel: Kernel

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernel", as_kernel(self.kernel))

    @property
    def unwrapped(self) -> Kernel:
        return self.kernel.unwrapped


@dataclass(frozen=True)
class Clipped(KernelWrapper):
    """Another kernel, with the negative eigenvalues of its Gram matrix set to zero.

    The certificate is for the clipped matrix, and says so. Clipping takes up to 5,000 rows.

    Parameters
    ----------
    kernel : Kernel, str or callable
        The kernel to clip.

    Examples
    --------
    >>> import karush as ks
    >>> problem = ks.Penalized(kernel=ks.Clipped(ks.Sigmoid()))
    >>> ks.solve(problem, [[1], [2]], [0, 1]).certificate.notes
    ("The Gram matrix's negative eigenvalues were set to zero.",)
    """

    def gram(self, A: Matrix, centres: Matrix) -> Gram:
        raise ValueError("Clipped changes a training set's Gram matrix; see ks.mercer for its eigenvalues.")


@dataclass(frozen=True)
class AssumePSD(KernelWrapper):
    """Another kernel, with your assertion that it is positive semidefinite.

    A kernel that is not positive semidefinite by theorem is checked in full, which takes 8·n² bytes and
    time in proportion to n³, and is refused beyond 20,000 rows. With this wrapper only its symmetry, its
    diagonal and a sample of 1,000 rows are checked. The certificate says that it rests on the assertion.

    Parameters
    ----------
    kernel : Kernel, str or callable
        The kernel, such as ``"precomputed"`` or a function.

    Raises
    ------
    ValueError
        If `kernel` is `Clipped`, which needs no assertion.

    Examples
    --------
    >>> import karush as ks
    >>> problem = ks.Penalized(kernel=ks.AssumePSD("precomputed"))
    >>> ks.solve(problem, [[2, 1], [1, 2]], [0, 1]).certificate.notes
    ("The bounds rest on the user's assertion (AssumePSD) that the kernel is positive semidefinite.",)
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.kernel, Clipped):
            raise ValueError(f"{self.kernel} is positive semidefinite by construction. Leave out AssumePSD.")

    def gram(self, A: Matrix, centres: Matrix) -> Gram:
        return self.kernel.gram(A, centres)

    def select_centres(self, X: Matrix, rows: Array) -> Matrix:
        return self.kernel.select_centres(X, rows)

    def fit_to_data(self, data: Data) -> Kernel:
        return AssumePSD(self.kernel.fit_to_data(data))

    def __call__(self, A: ArrayLike, B: ArrayLike | None = None) -> Array:
        return self.kernel(A, B)


def as_kernel(kernel: KernelLike) -> Kernel:
    """A Kernel from a Kernel, a name such as "rbf", or a function."""
    named = {"linear": Linear, "poly": Polynomial, "polynomial": Polynomial, "rbf": RBF, "sigmoid": Sigmoid}
    if isinstance(kernel, str):
        kernel = {**named, "precomputed": Precomputed}.get(kernel.lower(), kernel)
    if isinstance(kernel, type):
        kernel = kernel()
    if isinstance(kernel, Kernel):
        return kernel if type(kernel).__module__ == __name__ else _wrap_subclass(kernel)
    if not callable(kernel):
        raise ValueError(
            f"kernel must be a kernel such as ks.RBF(), a function or one of {', '.join(named)}, "
            f"but it is {kernel!r}."
        )
    return Custom(kernel)


def _wrap_subclass(kernel: Kernel) -> Kernel:
    """Treat a subclass with its own formula as a function, so that no theorem or fast path applies to it."""
    user_classes = [cls for cls in type(kernel).__mro__ if cls.__module__ != __name__]
    overridden = FORMULA_ATTRIBUTES & {name for cls in user_classes for name in vars(cls)}
    if not overridden:
        return kernel
    is_ambiguous = overridden & FEATURE_METHODS and not overridden & VALUE_METHODS
    if is_ambiguous or isinstance(kernel, Precomputed | KernelWrapper):
        raise ValueError(
            f"{type(kernel).__name__} overrides {', '.join(sorted(overridden))}, which does not define its "
            "values on two sets of rows. Pass a function kernel(A, B), or transform X beforehand."
        )
    return Custom(kernel)


def compute_scale_gamma(X: Matrix, weights: Array) -> float:
    """scikit-learn's "scale", 1/(p·Var X), with a row of weight 2 counted as two rows."""
    p = X.shape[1]
    fractions = weights / (weights.sum() * p)
    mean = (fractions @ X).sum()
    if is_sparse(X):
        counts = np.diff(X.indptr)
        variance = np.repeat(fractions, counts) @ (X.data - mean) ** 2 + fractions @ (p - counts) * mean**2
    else:
        deviations = X - mean
        variance = fractions @ np.einsum("ij,ij->i", deviations, deviations)
    return float(1 / (p * variance)) if variance > 1e-300 else 1.0
