"""`ks.SVR`."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from karush.core.arrays import Array, Matrix
from karush.core.parameters import positive
from karush.estimators.kernel_base import SingleSVM
from karush.formulations import EpsilonRegression
from karush.kernels.definitions import KernelLike
from karush.models.model import Model


class SVR(RegressorMixin, SingleSVM):
    """Support vector regression with scikit-learn's interface, whose every fit is certified.

    It solves min ½‖β‖² + C·Σwᵢξᵢ subject to abs(yᵢ − f(xᵢ)) ≤ epsilon + ξᵢ and ξ ≥ 0.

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
    C : float, default 1.0
        The coefficient of the slack.
    epsilon : float, default 0.1
        Half the width of the tube within which an error costs nothing.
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
        The differences αᵢ − αᵢ*.
    intercept_ : ndarray of shape (1,)
        The intercept β₀.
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
    >>> svr = ks.SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4])
    >>> svr.certificate_.optimal, svr.coef_.round(6).tolist(), svr.predict([[3]]).round(6).tolist()
    (True, [[1.5]], [5.0])
    """

    _target_type = "real"

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-6,
        C: float = 1.0,
        epsilon: float = 0.1,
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
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.clip = clip
        self.time_limit = time_limit

    def fit(self, X: Matrix | ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve the problem and certify the answer.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n, p)
            The training rows; for a precomputed kernel, their Gram matrix.
        y : array-like of shape (n,)
            The targets.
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
        self._fit_problem(
            EpsilonRegression(
                lam=positive("C", self.C), epsilon=self.epsilon, kernel=self._build_kernel(data)
            ),
            data,
        )
        return self

    def predict(self, X: Matrix | ArrayLike) -> Array:
        """Return the predicted target of each row.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (m, p)
            New rows; for a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        ndarray of shape (m,)
            The values of f.
        """
        return self._predict_with(Model.compute_scores, X)
