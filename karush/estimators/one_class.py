"""`ks.OneClassSVM`."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from karush.core.arrays import Array, Matrix
from karush.estimators.kernel_base import SingleSVM
from karush.formulations import OneClass
from karush.kernels.definitions import KernelLike
from karush.models.model import Model


class OneClassSVM(OutlierMixin, SingleSVM):
    """The one-class SVM with scikit-learn's interface, whose every fit is certified.

    It solves min ½‖β‖² − ρ + Σwᵢξᵢ/(nu·Σwᵢ) subject to βᵀφ(xᵢ) ≥ ρ − ξᵢ and ξ ≥ 0. As in LIBSVM the solution
    is then multiplied by nu·Σwᵢ, so that 0 ≤ αᵢ ≤ wᵢ.

    Parameters
    ----------
    kernel : str, Kernel or callable, default "rbf"
        "rbf", "linear", "poly", "sigmoid", "precomputed", a karush kernel, or a function of two sets of
        rows that returns their Gram matrix.
    degree : int, default 3
        The degree of "poly".
    gamma : float, "scale" or "auto", default "scale"
        The coefficient of "rbf", "poly" and "sigmoid": 1/(p·Var X) for "scale", and 1/p for "auto".
    coef0 : float, default 0.0
        The constant term of "poly" and "sigmoid".
    tol : float, default 1e-6
        The largest relative duality gap that counts as optimal.
    nu : float, default 0.5
        In (0, 1]: at most this fraction of the rows is outliers, and at least this fraction support vectors.
    shrinking : bool, default True
        Accepted for compatibility with scikit-learn; it has no effect.
    cache_size : float, default 200
        Accepted for compatibility with scikit-learn; it has no effect.
    verbose : bool, default False
        Whether to print the certificate.
    max_iter : int, default -1
        The most iterations, or −1 for no limit. A fit that it stops gives a ConvergenceWarning, and its
        certificate says how far from optimal it is.
    clip : bool, default False
        Whether to set the negative eigenvalues of an indefinite Gram matrix to zero. Otherwise the fit is
        only a stationary point, and gives a NotOptimalWarning.
    time_limit : float, optional
        Seconds after which `fit` raises NotCertifiedError.

    Attributes
    ----------
    certificate_ : Certificate
        The evidence of optimality.
    support_ : ndarray
        The indices of the support vectors.
    support_vectors_ : ndarray or sparse matrix
        Those rows.
    n_support_ : ndarray of shape (1,)
        Their number.
    dual_coef_ : ndarray of shape (1, n_SV)
        The multipliers αᵢ.
    intercept_ : ndarray of shape (1,)
        The intercept −ρ.
    offset_ : ndarray of shape (1,)
        The threshold ρ on `score_samples`.
    n_iter_ : int
        The number of iterations.
    shape_fit_ : tuple
        The shape of X.
    fit_status_ : int
        1 if `max_iter` stopped the fit, and otherwise 0.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The column names, if X had any.

    Examples
    --------
    >>> import karush as ks
    >>> detector = ks.OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3]])
    >>> detector.certificate_.optimal, detector.predict([[1.5], [9]]).tolist()
    (True, [1, -1])
    """

    _target_type = "none"

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-6,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        clip: bool = False,
        time_limit: float | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.clip = clip
        self.time_limit = time_limit

    def fit(
        self, X: Matrix | ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Solve the problem and certify the answer.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, p)
            The training rows; for a precomputed kernel, their Gram matrix.
        y : None
            Ignored.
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
        data = self._validate_training_data(X, None, sample_weight)
        problem = OneClass(nu=self.nu, kernel=self._build_kernel(data))
        self._fit_problem(problem, data, scale=self.nu * data.weights.sum())
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Matrix | ArrayLike) -> Array:
        """Return f = βᵀφ(x) − ρ at new rows.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (m, p)
            New rows; for a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        ndarray of shape (m,)
            Positive for inliers.
        """
        return self._predict_with(Model.compute_scores, X)

    def score_samples(self, X: Matrix | ArrayLike) -> Array:
        """Return βᵀφ(x) at new rows.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (m, p)
            New rows; for a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        ndarray of shape (m,)
            The decision function plus `offset_`.
        """
        return self.decision_function(X) + self.offset_

    def predict(self, X: Matrix | ArrayLike) -> Array:
        """Return whether each row is an inlier.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (m, p)
            New rows; for a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        ndarray of shape (m,)
            +1 for an inlier and −1 for an outlier.
        """
        return self._predict_with(Model.select_labels, X)
