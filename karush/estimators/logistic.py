"""`ks.KernelLogisticRegression`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.deadline import enforce_time_limit
from karush.core.errors import NoSolutionError
from karush.core.parameters import ridge_from_lam
from karush.estimators.kernel_base import KernelClassifier
from karush.formulations import KernelLogistic, Logistic
from karush.kernels.definitions import KernelLike
from karush.models.model import Model, build_summary
from karush.solvers.solving import solve_family


class KernelLogisticRegression(KernelClassifier):
    """Kernel logistic regression with scikit-learn's interface, whose every fit is certified.

    It solves min ½‖β‖² + C·Σwᵢ·log(1 + exp(−yᵢf(xᵢ))), with the softmax loss for three classes or more.
    With the linear kernel this is the problem of scikit-learn's LogisticRegression.

    Parameters
    ----------
    C : float, default 1.0
        The coefficient of the loss; inf, for two classes only, removes the penalty.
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
    class_weight : dict or "balanced", optional
        A factor on C for each class.
    clip : bool, default False
        Whether to set the negative eigenvalues of an indefinite Gram matrix to zero, and not refuse it.
    time_limit : float, optional
        Seconds after which `fit` raises NotCertifiedError.

    Attributes
    ----------
    certificate_ : Certificate
        The evidence of optimality.
    intercept_ : ndarray of shape (1,) or (k,)
        The intercept β₀.
    n_iter_ : ndarray of shape (1,)
        The number of iterations.
    classes_ : ndarray of shape (k,)
        The sorted labels.
    class_weight_ : ndarray of shape (k,)
        Each class's factor on C.
    model_ : Model
        All that prediction needs.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The column names, if X had any.

    Examples
    --------
    >>> import karush as ks
    >>> model = ks.KernelLogisticRegression().fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    >>> model.certificate_.optimal, model.predict_proba([[2]]).round(6).tolist()
    (True, [[0.5, 0.5]])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-6,
        class_weight: dict[Any, float] | str | None = None,
        clip: bool = False,
        time_limit: float | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.class_weight = class_weight
        self.clip = clip
        self.time_limit = time_limit

    def fit(self, X: Matrix | ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve the problem and certify the answer.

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
        sample_data = self._validate_training_data(X, y, sample_weight)
        ridge = ridge_from_lam(self.C)
        kernel = self._build_kernel(sample_data)
        data, self.class_weight_ = self._apply_class_weights(sample_data)
        if not ridge and len(data.classes) > 2:
            raise ValueError("C=inf needs two classes in logistic regression. Use a finite C, such as 1e4.")
        problem = (KernelLogistic if ridge else Logistic)(ridge=ridge, kernel=kernel)
        with enforce_time_limit(self.time_limit) as deadline:
            family = problem.family(problem.space(data), data)
            try:
                solution = solve_family(problem, family, self.tol, deadline, None, "C")
            except NoSolutionError as error:
                raise NoSolutionError(
                    str(error).replace("positive ridge", "finite C"), error.witness
                ) from None
        self.classes_ = data.classes
        self.certificate_ = solution.certificate
        self.intercept_ = np.array(solution.beta0, ndmin=1)
        self.n_iter_ = np.array([solution.run.iterations or 1], dtype=np.int32)
        summary = build_summary(problem, solution.certificate)
        self.model_ = replace(
            solution.model, classes=data.classes, schema=self._build_schema(), summary=summary
        )
        return self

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
        f = self.decision_function(X)
        if f.ndim == 1:
            return -np.logaddexp(0, np.column_stack([f, -f]))
        return f - np.logaddexp.reduce(f, axis=1, keepdims=True)
