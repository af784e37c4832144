"""What the estimators with a kernel share: scikit-learn's way of naming one, and prediction."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from karush.core.arrays import Array, Matrix, is_sparse
from karush.core.data import Data
from karush.core.deadline import enforce_time_limit
from karush.core.threads import limit_blas_threads
from karush.estimators.base import CertifiedEstimator
from karush.estimators.solving import FitSettings, solve_problem
from karush.formulations import Formulation
from karush.kernels.decision_functions import FeatureFunction
from karush.kernels.definitions import (
    RBF,
    Clipped,
    Kernel,
    KernelLike,
    Linear,
    Polynomial,
    Precomputed,
    Sigmoid,
    as_kernel,
    compute_scale_gamma,
)
from karush.kernels.spaces import build_space
from karush.models.model import Model, build_summary


class KernelEstimator(CertifiedEstimator):
    model_: Model

    @property
    def coef_(self) -> Matrix:
        """The coefficients β, one row per decision function. Only the linear kernel has them."""
        function = self._get_model().function
        if not isinstance(function, FeatureFunction) or function.kernel != Linear():
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = np.atleast_2d(function.beta.T).view()
        coef.flags.writeable = False
        return _to_sklearn_sparse(coef) if is_sparse(getattr(self, "dual_coef_", None)) else coef

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        return tags

    def _get_model(self) -> Model:
        if not self.__sklearn_is_fitted__():  # `check_is_fitted` takes as long as predicting a row
            check_is_fitted(self)
        return self.model_

    def _predict_with(self, convert: Callable[[Model, Array], Array], X: Matrix | ArrayLike) -> Array:
        model = self._get_model()
        X = X if self._objects is None else self.kernel(X, self._objects)
        return model.map_batches(self._validate_new_rows(X), partial(convert, model))

    def _convert_objects(self, X: Matrix | ArrayLike) -> Matrix | ArrayLike:
        self._objects = deepcopy(X) if _is_object_kernel(self.kernel, X) else None
        return X if self._objects is None else self.kernel(X, X)

    def _build_kernel(self, data: Data) -> Kernel:
        """The kernel, with gamma computed once from all the rows."""
        kernel = self.kernel if self._objects is None else "precomputed"
        if isinstance(kernel, str) and kernel in ("poly", "rbf", "sigmoid"):
            gamma = self.gamma
            if gamma == "scale":
                gamma = compute_scale_gamma(data.active_X, data.weights)
            elif gamma == "auto":
                gamma = 1 / data.X.shape[1]
            if kernel == "poly":
                kernel = Polynomial(self.degree, self.coef0, gamma)
            else:
                kernel = RBF(gamma=gamma) if kernel == "rbf" else Sigmoid(gamma, self.coef0)
        kernel = as_kernel(kernel)
        if not (self.clip or isinstance(kernel, Clipped)):
            return kernel.fit_to_data(data)
        fitted = kernel.unwrapped.fit_to_data(data)
        return fitted if fitted.proven_psd else Clipped(fitted)

    def _describe_problem(self, kernel: Kernel) -> str:
        values = [f"{name}={getattr(self, name):g}" for name in ("C", "nu", "epsilon") if name in vars(self)]
        return f"{type(self).__name__}({', '.join(values)}, kernel={kernel})"

    def _set_support(self, kernel: Kernel, data: Data, support: Array, counts: ArrayLike, c: Array) -> None:
        """Set LIBSVM's attributes, from a row of c for each support vector."""
        self.shape_fit_ = data.X.shape
        self.support_ = support.astype(np.int32)
        self.n_support_ = np.array(counts, dtype=np.int32)
        self.dual_coef_ = c.T.copy()
        self.support_vectors_ = np.empty((0, 0)) if isinstance(kernel, Precomputed) else data.X[support]
        if is_sparse(self.support_vectors_):
            self.dual_coef_ = _to_sklearn_sparse(c.T)
            self.support_vectors_ = _to_sklearn_sparse(self.support_vectors_)
        # Exporters and explainers of scikit-learn's SVMs read the value of gamma="scale" here.
        self._gamma = kernel.kappa if isinstance(kernel, Sigmoid) else getattr(kernel, "gamma", 0.0)


class SingleSVM(KernelEstimator):
    """An estimator that solves one problem on all rows."""

    def _fit_problem(self, problem: Formulation, data: Data, scale: float = 1.0) -> None:
        """Solve, and set the attributes of the solution times `scale`."""
        with enforce_time_limit(self.time_limit) as deadline, limit_blas_threads():
            space = build_space(
                problem.kernel, data, shift_invariant=problem.is_shift_invariant, indefinite=True
            )
            solution, _ = solve_problem(problem, space, data, FitSettings(self.tol, self.max_iter, deadline))
        solution = solution.scale(scale)
        kernel = problem.kernel.unwrapped
        self.certificate_ = solution.certificate
        self.fit_status_ = int(solution.is_stopped)
        self.intercept_ = np.array([solution.beta0])
        self.n_iter_ = solution.iterations
        self._set_support(kernel, data, solution.rows, [len(solution.rows)], solution.c[:, None])
        self.model_ = Model(
            solution.build_function(kernel, data),
            np.array([-1, 1]) if data.task == "outlier detection" else data.classes,
            self._build_schema(),
            task=data.task,
            summary=build_summary(self._describe_problem(problem.kernel), self.certificate_),
        )
        self._report_fit([solution])


class KernelClassifier(ClassifierMixin, KernelEstimator):
    def decision_function(self, X: Matrix | ArrayLike) -> Array:
        """Return the decision function f at new rows.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (m, p)
            New rows; for a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        ndarray of shape (m,) or (m, k)
            Positive for the later of two classes; for more classes, one column each.
        """
        return self._predict_with(Model.compute_scores, X)

    def predict(self, X: Matrix | ArrayLike) -> Array:
        """Return the predicted class of each row.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (m, p)
            New rows; for a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        ndarray of shape (m,)
            Labels of the type that y had.
        """
        return self._predict_with(Model.select_labels, X)


def is_precomputed(kernel: KernelLike) -> bool:
    if isinstance(kernel, Kernel):
        return isinstance(kernel.unwrapped, Precomputed)
    return kernel is Precomputed or (isinstance(kernel, str) and kernel == "precomputed")


def _is_object_kernel(kernel: KernelLike, X: Matrix | ArrayLike) -> bool:
    """Whether the kernel is a function of objects that are not rows of numbers, such as strings."""
    if not callable(kernel) or isinstance(kernel, Kernel | type) or is_sparse(X):
        return False
    try:
        return np.asarray(X, dtype=float).ndim != 2 or np.asarray(X).dtype.kind in "SU"
    except TypeError, ValueError:
        return True


def _to_sklearn_sparse(matrix: Matrix) -> Matrix:
    """In the sparse type that scikit-learn is set to return."""
    return (sp.csr_array if get_config().get("sparse_interface") == "sparray" else sp.csr_matrix)(matrix)
