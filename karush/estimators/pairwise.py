"""What `ks.SVC` and `ks.NuSVC` share: an SVM for each pair of classes, their votes and probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.core.deadline import enforce_time_limit
from karush.core.threads import limit_blas_threads
from karush.estimators.calibration import compute_held_out_values, fit_slope
from karush.estimators.certificates import combine_certificates
from karush.estimators.kernel_base import KernelClassifier
from karush.estimators.pair_spaces import PairSpaces
from karush.estimators.pairs import arrange_dual_coefficients, build_joint_function, list_class_pairs
from karush.estimators.solving import DualSolution, FitSettings, map_solves
from karush.formulations import Formulation
from karush.kernels.definitions import Kernel
from karush.kernels.spaces import Space
from karush.models.model import Model, build_summary


def has_probabilities(svc: Any) -> bool:
    if svc.probability == "deprecated" or not svc.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


def get_sample_weights(sample_data: Data, pair: Data) -> Array:
    """The weights of the pair's rows without those of their classes."""
    return sample_data.scatter_to_all_rows(sample_data.weights)[pair.active_indices]


class PairwiseClassifier(KernelClassifier, ABC):
    def fit(self, X: Matrix | ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve and certify the SVM of every pair of classes.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, p)
            The training rows; for a precomputed kernel, their Gram matrix.
        y : array-like of shape (n,)
            The labels.
        sample_weight : array-like of shape (n,), optional
            Each row's factor on its loss. Weight 2 is the same as two rows, and weight 0 as none.

        Returns
        -------
        Self
            The fitted estimator.

        Raises
        ------
        NotCertifiedError
            If an answer could not be certified, or `time_limit` ran out.
        NoSolutionError
            If C is infinite and the classes overlap, or nu is out of range.

        Warns
        -----
        ConvergenceWarning
            If `max_iter` stopped the fit.
        NotOptimalWarning
            If the kernel is indefinite.
        """
        sample_data = self._validate_training_data(X, y, sample_weight)
        kernel = self._build_kernel(sample_data)
        data, self.class_weight_ = self._apply_class_weights(sample_data)
        with enforce_time_limit(self.time_limit) as deadline, limit_blas_threads():
            settings = FitSettings(self.tol, self.max_iter, deadline)
            spaces = PairSpaces(kernel, data, self._get_cache_entry_count())

            def fit_pair(pair: tuple[int, int]) -> tuple[DualSolution, float | None]:
                space, rows = spaces(pair)
                problem, solution = self._solve_pair(kernel, space, rows, sample_data, settings)
                return solution, self._fit_platt_slope(problem, sample_data, rows, solution, settings)

            pairs = list_class_pairs(data)
            fits = map_solves(fit_pair, pairs, kernel, len(pairs), 2 * len(data.y) / len(data.classes))
        solutions, slopes = zip(*fits, strict=True)
        self._set_fitted_attributes(kernel, data, solutions, slopes)
        self._report_fit(solutions)
        return self

    def predict(self, X: Matrix | ArrayLike) -> Array:
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        return super().predict(X)

    @available_if(has_probabilities)
    def predict_proba(self, X: Matrix | ArrayLike) -> Array:
        """Return the class probabilities of each row.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (m, p)
            New rows; for a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        ndarray of shape (m, k)
            One column per class. The largest entry of a row is that of its predicted class.
        """
        if not self._get_model().has_probabilities:
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return self._predict_with(Model.compute_probabilities, X)

    @available_if(has_probabilities)
    def predict_log_proba(self, X: Matrix | ArrayLike) -> Array:
        """Return the logarithms of the class probabilities.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (m, p)
            New rows; for a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        ndarray of shape (m, k)
            One column per class.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def model_(self) -> Model:  # type: ignore[override]
        """The fitted `Model`, with the current `decision_function_shape` and `break_ties`."""
        per_pair = self.decision_function_shape == "ovo"
        return replace(self._fitted, per_pair=per_pair, break_ties=bool(self.break_ties))

    @abstractmethod
    def _solve_pair(
        self, kernel: Kernel, space: Space, pair: Data, sample_data: Data, settings: FitSettings
    ) -> tuple[Formulation, DualSolution]:
        """The problem of two classes and its solution. Only `pair` includes the class weights."""

    def _get_cache_entry_count(self) -> float:
        return self.cache_size * 2**20 / 8

    def _fit_platt_slope(
        self,
        problem: Formulation,
        sample_data: Data,
        pair: Data,
        solution: DualSolution,
        settings: FitSettings,
    ) -> float | None:
        if self.probability == "deprecated" or not self.probability:
            return None
        f = compute_held_out_values(problem, pair, solution, settings)
        return fit_slope(pair.y * f, pair.y, get_sample_weights(sample_data, pair))

    def _set_fitted_attributes(
        self, kernel: Kernel, data: Data, solutions: Sequence[DualSolution], slopes: Sequence[float | None]
    ) -> None:
        labels = list(combinations(data.classes.tolist(), 2))
        self.certificate_ = combine_certificates(labels, [solution.certificate for solution in solutions])
        self.classes_ = data.classes
        self.fit_status_ = int(any(solution.is_stopped for solution in solutions))
        self.intercept_ = np.array([solution.beta0 for solution in solutions])
        self.n_iter_ = np.array([solution.iterations for solution in solutions], dtype=np.int32)
        coefficients = arrange_dual_coefficients(data, solutions)
        self._set_support(kernel.unwrapped, data, *coefficients)
        self._fitted = Model(
            build_joint_function(kernel.unwrapped, data, solutions, *coefficients),
            data.classes,
            self._build_schema(),
            slopes=None if slopes[0] is None else np.array(slopes),
            summary=build_summary(self._describe_problem(kernel), self.certificate_),
        )
