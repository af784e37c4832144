"""`ks.NuSVC`."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.estimators.pairwise import PairwiseClassifier, get_sample_weights
from karush.estimators.solving import DualSolution, FitSettings, solve_problem
from karush.formulations import Formulation, NuMargin, Penalized
from karush.kernels.definitions import Kernel, KernelLike
from karush.kernels.spaces import Space
from karush.models.model import PACKAGE_PREFIX
from karush.solvers.infeasibility import format_limit


class NuSVC(PairwiseClassifier):
    """The ν-SVM with scikit-learn's interface, whose every fit is certified.

    For each pair of classes it solves min ½‖β‖² − nu·ρ + Σwᵢξᵢ/Σwᵢ subject to yᵢf(xᵢ) ≥ ρ − ξᵢ and ξ ≥ 0. As
    in LIBSVM the solution is then divided by ρ, which puts the margins at f = ±1.

    Parameters
    ----------
    nu : float, default 0.5
        In (0, 1]: at most this fraction of the rows has slack, and at least this fraction is support vectors.
        If only some pairs of classes are too unbalanced for it, they get their largest nu, with a warning.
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
        A factor for each class on C = 1/(ρ·Σwᵢ), at which `SVC` has the solution of this nu. The fit and its
        certificate are then those of that `SVC`. scikit-learn ignores this parameter.
    verbose : bool, default False
        Whether to print the certificate.
    max_iter : int, default -1
        The most iterations for each pair of classes, or −1 for no limit. A fit that it stops gives a
        ConvergenceWarning, and its certificate says how far from optimal it is.
    decision_function_shape : {"ovr", "ovo"}, default "ovr"
        Whether `decision_function` has a column per class or per pair of classes.
    break_ties : bool, default False
        Whether a tied vote goes to the larger score, and not to the earlier class.
    random_state : int or RandomState, optional
        Accepted for compatibility; a fit is deterministic.
    clip : bool, default False
        Whether to set the negative eigenvalues of an indefinite Gram matrix to zero. Otherwise the fit is
        only a stationary point, and gives a NotOptimalWarning.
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
        1 if `max_iter` stopped the fit, and otherwise 0.
    classes_ : ndarray of shape (k,)
        The sorted labels.
    class_weight_ : ndarray of shape (k,)
        Each class's factor.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The column names, if X had any.

    Examples
    --------
    >>> import karush as ks
    >>> svc = ks.NuSVC(kernel="linear").fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    >>> svc.certificate_.optimal, svc.predict([[2.5]]).tolist()
    (True, [1])
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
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
        self.nu = nu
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

    def _solve_pair(
        self, kernel: Kernel, space: Space, pair: Data, sample_data: Data, settings: FitSettings
    ) -> tuple[Formulation, DualSolution]:
        weights = get_sample_weights(sample_data, pair)
        limit = _compute_nu_limit(weights[pair.y > 0].sum(), weights[pair.y < 0].sum())
        nu = min(self.nu, float(limit)) if self._is_nu_capped else self.nu
        problem: Formulation = NuMargin(nu=nu, kernel=kernel)
        solution, _ = solve_problem(problem, space, replace(pair, weights=weights), settings)
        if np.array_equal(weights, pair.weights) or solution.is_stopped or not solution.rho:
            return problem, solution
        # As factors on the rows of the ν-SVM, class weights could put nu out of range.
        problem = Penalized(lam=1 / (weights.sum() * abs(solution.rho)), kernel=kernel)
        return problem, solve_problem(problem, space, pair, settings)[0]

    def _validate_training_data(
        self, X: Matrix | ArrayLike, y: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> Data:
        """One nu serves all pairs, so a rare class would otherwise limit it for all the others."""
        data = super()._validate_training_data(X, y, sample_weight)
        totals = np.bincount(data.codes[data.active_indices], data.weights)
        limits = _compute_nu_limit(*totals[np.array(np.triu_indices(len(totals), 1))])
        self._is_nu_capped = limits.min() < self.nu <= limits.max()
        if self._is_nu_capped:
            message = (
                f"nu = {self.nu:g} is infeasible for {np.count_nonzero(limits < self.nu)} of {len(limits)} "
                "pairs of classes, which get their own largest nu instead. All pairs admit "
                f"nu = {format_limit(limits.min(), is_upper=True)}."
            )
            warnings.warn(message, skip_file_prefixes=(PACKAGE_PREFIX,))
        return data


def _compute_nu_limit(first_total: Array, second_total: Array) -> Array:
    """The largest feasible nu for two classes of these total weights."""
    return 2 * np.minimum(first_total, second_total) / (first_total + second_total)
