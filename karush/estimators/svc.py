"""`ks.SVC`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils.metaestimators import available_if

from karush.core.arrays import Array, Matrix, is_sparse
from karush.core.data import Data
from karush.core.deadline import Deadline, enforce_time_limit
from karush.core.parameters import check_choice, positive
from karush.core.threads import parallel_map
from karush.estimators.base import KernelClassifier, check_bool
from karush.estimators.calibration import compute_held_out_values, fit_slope
from karush.estimators.certificates import PairCertificates
from karush.estimators.pair_spaces import PairSpaces
from karush.estimators.pairs import (
    PairSolution,
    arrange_dual_coefficients,
    build_joint_function,
    list_class_pairs,
    solve_pair,
)
from karush.kernels.definitions import Kernel, KernelLike, Precomputed
from karush.models.model import Model, build_summary
from karush.solvers.solving import check_tol


def has_probabilities(svc: Any) -> bool:
    if svc.probability == "deprecated" or not svc.probability:  # the former is scikit-learn's default
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(KernelClassifier):
    """A support vector classifier with scikit-learn's interface, whose every fit is certified.

    For each pair of classes it solves min ½‖β‖² + C·Σwᵢξᵢ subject to yᵢf(xᵢ) ≥ 1 − ξᵢ and ξ ≥ 0.

    Parameters
    ----------
    C : float, default 1.0
        The coefficient of the slack; inf is the hard margin.
    kernel : str, Kernel or callable, default "rbf"
        "rbf", "linear", "poly", "sigmoid", "precomputed", a karush kernel, or a function of two sets of
        rows that returns their Gram matrix.
    degree : int, default 3
        The degree of "poly".
    gamma : float, "scale" or "auto", default "scale"
        The coefficient of "rbf", "poly" and "sigmoid": 1/(p·Var X) for "scale", and 1/p for "auto".
    coef0 : float, default 0.0
        The constant term of "poly" and "sigmoid".
    shrinking : bool, default True
        Accepted for compatibility with scikit-learn; it has no effect.
    probability : bool, default False
        Whether to fit `predict_proba` by cross-validation, at five more solves per pair of classes.
    tol : float, default 1e-6
        The largest relative duality gap that counts as optimal.
    cache_size : float, default 200
        Megabytes for each cache of kernel values that pairs of classes share.
    class_weight : dict or "balanced", optional
        A factor on C for each class.
    verbose : bool, default False
        Whether to print the certificate.
    max_iter : int, default -1
        Accepted for compatibility; a fit always runs to the optimum.
    decision_function_shape : {"ovr", "ovo"}, default "ovr"
        Whether `decision_function` has a column per class or per pair of classes.
    break_ties : bool, default False
        Whether a tied vote goes to the larger score, and not to the earlier class.
    random_state : int or RandomState, optional
        Accepted for compatibility; a fit is deterministic.
    clip : bool, default False
        Whether to set the negative eigenvalues of an indefinite Gram matrix to zero, and not refuse it.
    time_limit : float, optional
        Seconds after which `fit` raises NotCertifiedError.

    Attributes
    ----------
    certificate_ : Certificate or PairCertificates
        The evidence of optimality; for three classes or more, a sequence with one per pair.
    support_ : ndarray
        The indices of the support vectors, class by class.
    support_vectors_ : ndarray or sparse matrix
        Those rows.
    n_support_ : ndarray of shape (k,)
        Their number in each class.
    dual_coef_ : ndarray of shape (k - 1, n_SV)
        The products αᵢyᵢ, in scikit-learn's layout.
    intercept_ : ndarray
        The intercept β₀ of each pair.
    n_iter_ : ndarray
        The iterations for each pair.
    shape_fit_ : tuple
        The shape of X.
    fit_status_ : int
        Always 0.
    classes_ : ndarray of shape (k,)
        The sorted labels.
    class_weight_ : ndarray of shape (k,)
        Each class's factor on C.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The column names, if X had any.

    Examples
    --------
    >>> import karush as ks
    >>> svc = ks.SVC(kernel="linear").fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    >>> svc.certificate_.optimal, svc.support_.tolist(), svc.predict([[2.5]]).tolist()
    (True, [1, 2], [1])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-6,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        clip: bool = False,
        time_limit: float | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.clip = clip
        self.time_limit = time_limit

    def fit(self, X: Matrix | ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve and certify the SVM of every pair of classes.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, p)
            The training rows; for a precomputed kernel, their Gram matrix.
        y : array-like of shape (n,)
            The labels.
        sample_weight : array-like of shape (n,), optional
            Each row's factor on C. Weight 2 is the same as two rows, and weight 0 as none.

        Returns
        -------
        Self
            The fitted estimator.

        Raises
        ------
        NotCertifiedError
            If an answer could not be certified, or `time_limit` ran out.
        NoSolutionError
            If C is infinite and the problem then has no solution.
        """
        C = positive("C", self.C, infinite=True)
        tol = check_tol(self.tol)
        self._get_voting_options()
        sample_data = self._validate_training_data(X, y, sample_weight)
        kernel = self._build_kernel(sample_data, self.gamma)
        data, self.class_weight_ = self._apply_class_weights(sample_data)
        with enforce_time_limit(self.time_limit) as deadline:
            spaces = PairSpaces(kernel, data, self._get_cache_entry_count())

            def fit_pair(pair: tuple[int, int]) -> tuple[PairSolution, float | None]:
                space, rows = spaces(pair)
                solution, _ = solve_pair(space, rows, C, tol, deadline)
                return solution, self._fit_platt_slope(kernel, sample_data, rows, solution, C, deadline)

            solutions, slopes = zip(*parallel_map(fit_pair, list_class_pairs(data)), strict=True)
        self._set_fitted_attributes(kernel, data, solutions, slopes)
        if self.verbose:
            print(self.certificate_)
        return self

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
    def coef_(self) -> Matrix:
        """The coefficients β of each pair of classes. Only the linear kernel has them."""
        coef = super().coef_
        return _to_sklearn_sparse(coef) if is_sparse(self.dual_coef_) else coef

    @property
    def model_(self) -> Model:  # type: ignore[override]
        """The fitted `Model`, with the current `decision_function_shape` and `break_ties`."""
        return replace(self._fitted, **self._get_voting_options())

    def _get_voting_options(self) -> dict[str, Any]:
        per_pair = (
            check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo")) == "ovo"
        )
        if check_bool("break_ties", self.break_ties) and per_pair:
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        return {"per_pair": per_pair, "break_ties": bool(self.break_ties)}

    def _get_cache_entry_count(self) -> float:
        return positive("cache_size", self.cache_size, infinite=True) * 2**20 / 8

    def _fit_platt_slope(
        self,
        kernel: Kernel,
        sample_data: Data,
        pair: Data,
        solution: PairSolution,
        C: float,
        deadline: Deadline,
    ) -> float | None:
        if self.probability == "deprecated" or not check_bool("probability", self.probability):
            return None
        f = compute_held_out_values(kernel, pair, solution, C, self.tol, deadline)
        return fit_slope(
            pair.y * f, pair.y, sample_data.scatter_to_all_rows(sample_data.weights)[pair.active_indices]
        )

    def _set_fitted_attributes(
        self, kernel: Kernel, data: Data, solutions: Sequence[PairSolution], slopes: Sequence[float | None]
    ) -> None:
        base = kernel.unwrapped
        certificates = [solution.certificate for solution in solutions]
        labels = [tuple(data.classes[list(pair)].tolist()) for pair in list_class_pairs(data)]
        self.certificate_ = certificates[0] if len(solutions) == 1 else PairCertificates(labels, certificates)
        self.classes_ = data.classes
        self.shape_fit_ = data.X.shape
        self.fit_status_ = 0
        self.intercept_ = np.array([solution.beta0 for solution in solutions])
        self.n_iter_ = np.array([solution.iterations for solution in solutions], dtype=np.int32)
        support, counts, c = arrange_dual_coefficients(data, solutions)
        self.support_ = support.astype(np.int32)
        self.n_support_ = counts.astype(np.int32)
        self.dual_coef_ = c.T.copy()
        self.support_vectors_ = np.empty((0, 0)) if isinstance(base, Precomputed) else data.X[support]
        if is_sparse(self.support_vectors_):
            self.dual_coef_ = _to_sklearn_sparse(c.T)
            self.support_vectors_ = _to_sklearn_sparse(self.support_vectors_)
        self._fitted = Model(
            build_joint_function(base, data, solutions),
            data.classes,
            self._build_schema(data),
            slopes=None if slopes[0] is None else np.array(slopes),
            summary=build_summary(f"SVC(C={self.C:g}, kernel={kernel})", self.certificate_),
        )


def _to_sklearn_sparse(matrix: Matrix) -> Matrix:
    """In the sparse type that scikit-learn is set to return."""
    return (sp.csr_array if get_config().get("sparse_interface") == "sparray" else sp.csr_matrix)(matrix)
