"""A linear SVM on similarities to landmarks."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from karush.core.arrays import Matrix, to_dense
from karush.core.data import Data, as_matrix
from karush.core.memory import require_memory
from karush.formulations.base import Formulation
from karush.formulations.penalized import Penalized
from karush.kernels.definitions import Precomputed
from karush.kernels.spaces import LandmarkSpace, Space

MAX_SIMILARITY_COUNT = 2e8


@dataclass(frozen=True, kw_only=True, eq=False)
class Landmarks(Penalized):
    """A linear soft-margin SVM on the similarities to landmarks.

    `Penalized` on the features φ(x)ⱼ = K(x, landmarkⱼ). It penalises θᵀθ where the kernel SVM penalises
    θᵀKθ, so it is another model, and K need not be positive semidefinite.

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The similarity K.
    lam : float, default 1
        The coefficient of the total slack; C in scikit-learn and LIBSVM. `math.inf` is the hard margin.
    fit_intercept : bool, default True
        Whether β₀ is a variable. If not, β₀ = 0 and the dual has no equality.
    landmarks : array-like or sparse matrix of shape (k, p), optional
        The landmarks, which are copied. By default they are the rows of positive weight.

    Raises
    ------
    ValueError
        If `lam` is not positive.

    Examples
    --------
    >>> import karush as ks
    >>> problem = ks.Landmarks(kernel="rbf", landmarks=[[1]], lam=10)
    >>> ks.solve(problem, [[0], [1], [2]], [0, 1, 0]).predict([[0.9], [3]])
    array([1, 0])
    """

    landmarks: Matrix | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "landmarks", deepcopy(self.landmarks))
        super().__post_init__()

    def __eq__(self, other: object) -> bool:
        # The generated comparison cannot take arrays.
        if not isinstance(other, Landmarks) or super().__eq__(other) is not True:
            return False
        return np.array_equal(to_dense(self.landmarks), to_dense(other.landmarks))

    __hash__ = Penalized.__hash__

    def space(self, data: Data) -> Space:
        kernel = self.kernel.unwrapped.fit_to_data(data)
        if self.landmarks is None:
            landmarks = kernel.select_centres(data.X, data.active_indices)
        elif isinstance(kernel, Precomputed):
            raise ValueError("With a precomputed kernel the landmarks are the rows; leave landmarks out.")
        else:
            landmarks = as_matrix(self.landmarks, "landmarks").copy()
            if landmarks.shape[1] != data.X.shape[1]:
                raise ValueError(f"landmarks has {landmarks.shape[1]} columns, but X has {data.X.shape[1]}.")
        if (entry_count := len(data.active_indices) * landmarks.shape[0]) > MAX_SIMILARITY_COUNT:
            raise ValueError(
                f"{len(data.active_indices):,} rows by {landmarks.shape[0]:,} landmarks need "
                f"{8 * entry_count / 1e9:,.1f} GB. Pass fewer rows as landmarks=."
            )
        require_memory(3 * 8 * entry_count, "The similarity matrix", "Pass fewer rows as landmarks=.")
        return LandmarkSpace(kernel, data.active_X, landmarks, shift_invariant=self.fit_intercept)

    def on_rows(self, unit: float) -> Formulation:
        return Penalized(lam=self.lam, fit_intercept=self.fit_intercept).rescaled(unit)
