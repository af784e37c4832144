"""`ks.LinearSVC`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.linear_model._base import LinearClassifierMixin, SparseCoefMixin

from karush.core.arrays import Array, Matrix, choose_storage, is_sparse, to_dense
from karush.core.data import Data
from karush.core.deadline import enforce_time_limit
from karush.core.parameters import positive
from karush.core.threads import parallel_map
from karush.estimators.base import CertifiedEstimator
from karush.estimators.certificates import combine_certificates
from karush.estimators.solving import DualSolution, FitSettings, solve_crammer_singer, solve_problem
from karush.formulations import Formulation, Penalized, SquaredHinge
from karush.kernels.decision_functions import FeatureFunction
from karush.kernels.definitions import Linear
from karush.kernels.spaces import FeatureSpace
from karush.models.model import Model, build_summary


class LinearSVC(LinearClassifierMixin, SparseCoefMixin, CertifiedEstimator):
    """LIBLINEAR's linear SVM with scikit-learn's interface, whose every fit is certified.

    For each class against the rest it solves min ½‖β‖² + C·Σwᵢ·loss(yᵢβᵀxᵢ). The intercept is the coefficient
    of a constant column, so it is penalised too. For an intercept that is not, use ``SVC(kernel="linear")``.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default "l2"
        The penalty: ½‖β‖² or ‖β‖₁. "l1" needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default "squared_hinge"
        The loss of a margin m: max(0, 1 − m)² or max(0, 1 − m).
    dual : bool or "auto", default "auto"
        Checked as in scikit-learn; the solver is chosen from the data.
    tol : float, default 1e-6
        The largest relative duality gap that counts as optimal.
    C : float, default 1.0
        The coefficient of the loss.
    multi_class : {"ovr", "crammer_singer"}, default "ovr"
        One SVM for each class against the rest, or Crammer and Singer's joint problem.
    fit_intercept : bool, default True
        Whether to append the constant column.
    intercept_scaling : float, default 1
        Its value. The larger it is, the less the intercept is penalised.
    class_weight : dict or "balanced", optional
        A factor on C for each class. Against the rest it applies to that class only, as in LIBLINEAR.
    verbose : bool, default False
        Whether to print the certificate.
    random_state : int or RandomState, optional
        Accepted for compatibility; a fit is deterministic.
    max_iter : int, default -1
        The most iterations, or −1 for no limit. A fit that it stops gives a ConvergenceWarning, and its
        certificate says how far from optimal it is.
    time_limit : float, optional
        Seconds after which `fit` raises NotCertifiedError.

    Attributes
    ----------
    certificate_ : Certificate or PairCertificates
        The evidence of optimality; for three classes or more against the rest, a sequence with one per class.
    coef_ : ndarray of shape (1, p) or (k, p)
        The coefficients β.
    intercept_ : ndarray of shape (1,) or (k,)
        The intercepts; 0.0 without `fit_intercept`.
    n_iter_ : int
        The most iterations that any class took.
    classes_ : ndarray of shape (k,)
        The sorted labels.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The column names, if X had any.

    Examples
    --------
    >>> import karush as ks
    >>> svc = ks.LinearSVC().fit([[-1], [1]], [0, 1])
    >>> svc.certificate_.optimal, svc.coef_.round(6).tolist()
    (True, [[0.8]])
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-6,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = -1,
        time_limit: float | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.time_limit = time_limit

    def fit(self, X: Matrix | ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve and certify the SVM of each class against the rest, or the joint one.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, p)
            The training rows.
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
        """
        data = self._validate_training_data(X, y, sample_weight)
        self._check_combination()
        factors = self._compute_class_weights(data)
        if self.fit_intercept:
            data = replace(data, X=_append_column(choose_storage(data.X), self.intercept_scaling))
        solve = self._solve_against_rest if self.multi_class == "ovr" else self._solve_jointly
        with enforce_time_limit(self.time_limit) as deadline:
            solutions = solve(data, factors, FitSettings(self.tol, self.max_iter, deadline))
        beta = np.vstack([solution.explicit.beta.T for solution in solutions if solution.explicit])
        if len(beta) == 2:  # the joint problem of two classes
            beta = beta[1:] - beta[:1]
        self.coef_ = beta[:, : self.n_features_in_].copy()
        self.intercept_ = self.intercept_scaling * beta[:, -1] if self.fit_intercept else 0.0
        self.classes_ = data.classes
        self.n_iter_ = max(solution.iterations for solution in solutions)
        pairs = [(label, "rest") for label in data.classes.tolist()]
        self.certificate_ = combine_certificates(pairs, [solution.certificate for solution in solutions])
        self._report_fit(solutions)
        return self

    @property
    def model_(self) -> Model:
        """The `Model` with the current `coef_` and `intercept_`."""
        beta = to_dense(self.coef_).T
        b = np.zeros(beta.shape[1]) + self.intercept_
        is_binary = len(self.classes_) == 2
        origin = np.zeros(len(beta))
        return Model(
            FeatureFunction(Linear(), origin, *((beta[:, 0], float(b[0])) if is_binary else (beta, b))),
            self.classes_,
            self._build_schema(),
            one_against_rest=not is_binary,
            summary=build_summary(" ".join(repr(self).split()), self.certificate_),
        )

    def _check_combination(self) -> None:
        """Refuse what scikit-learn does. Crammer and Singer's problem ignores all three parameters."""
        positive("C", self.C)
        is_l1 = self.penalty == "l1"
        is_hinge = self.loss == "hinge"
        is_dual_wrong = self.dual != "auto" and (is_l1 if self.dual else is_hinge)
        if self.multi_class == "ovr" and ((is_l1 and is_hinge) or is_dual_wrong):
            advice = "Solve ks.HingeLoss(penalty='l1')" if is_l1 and is_hinge else "Use dual='auto'"
            raise ValueError(
                f"Unsupported set of arguments: penalty={self.penalty!r}, loss={self.loss!r}, "
                f"dual={self.dual!r}. {advice}."
            )

    def _solve_against_rest(self, data: Data, factors: Array, settings: FitSettings) -> list[DualSolution]:
        problem: Formulation = (
            Penalized(lam=self.C, fit_intercept=False)
            if self.loss == "hinge"
            else SquaredHinge(lam=self.C, penalty=self.penalty, fit_intercept=False)
        )
        shared_space = problem.space(data)

        def solve_class(code: int) -> DualSolution:
            rows = _select_against_rest(data, code, factors)
            space = shared_space if len(rows.y) == len(data.y) else problem.space(rows)
            return solve_problem(problem, space, rows, settings)[0]

        return parallel_map(solve_class, [1] if len(factors) == 2 else range(len(factors)))

    def _solve_jointly(self, data: Data, factors: Array, settings: FitSettings) -> list[DualSolution]:
        data = _apply_factors(data, factors[data.codes])
        space = FeatureSpace(Linear(), data.active_X, shift_invariant=False)
        return [solve_crammer_singer(space, data, self.C, settings)]


def _append_column(X: Matrix, value: float) -> Matrix:
    n, p = X.shape
    if not is_sparse(X):
        return np.column_stack([X, np.full(n, value)])
    indptr = X.indptr + np.arange(n + 1, dtype=X.indptr.dtype)  # several times as fast as scipy.sparse.hstack
    is_original = np.ones(X.nnz + n, dtype=bool)
    is_original[indptr[1:] - 1] = False
    values = np.full(X.nnz + n, float(value))
    indices = np.full(X.nnz + n, p, dtype=X.indices.dtype)
    values[is_original] = X.data
    indices[is_original] = X.indices
    matrix = sp.csr_array((values, indices, indptr), shape=(n, p + 1))
    matrix.has_canonical_format = X.has_canonical_format
    return matrix


def _select_against_rest(data: Data, code: int, factors: Array) -> Data:
    """Class `code` as +1 and all others as −1, which have their class weight only if they are one class."""
    is_positive = data.codes == code
    rest_factor = factors[0] if len(factors) == 2 else 1.0
    data = _apply_factors(data, np.where(is_positive, factors[code], rest_factor))
    return replace(
        data,
        codes=is_positive.view(np.int8),
        classes=data.classes if len(factors) == 2 else np.array(["the rest", str(data.classes[code])]),
        y=2.0 * is_positive[data.active_indices] - 1,
    )


def _apply_factors(data: Data, row_factors: Array) -> Data:
    """The data with each row's weight times its factor. As in LIBLINEAR, a class stays without any weight."""
    weights = data.weights * row_factors[data.active_indices]
    if weights.all():
        return replace(data, weights=weights)
    if not weights.any():
        raise ValueError("class_weight is zero for every class. Give a class a positive weight.")
    kept = np.flatnonzero(weights)
    return replace(data, active_indices=data.active_indices[kept], y=data.y[kept], weights=weights[kept])
