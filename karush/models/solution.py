"""An answer in the user's terms: their rows, their origin and their formulation's units."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.display.result import Result, Table
from karush.duality.candidate import CertifiedPoint
from karush.duality.certificate import Certificate
from karush.duality.families import Family
from karush.duality.recovery import ROLES_BY_TASK, classify_rows
from karush.formulations import Formulation
from karush.io import Schema
from karush.models.model import Model
from karush.models.saved import save

type Intercept = Any  # a float, or for softmax an array


@dataclass(frozen=True)
class SolverStats:
    """What a solver reported, which is not evidence, and how long it took.

    Attributes
    ----------
    solver : str
        The solver's name.
    status : str
        Its status.
    iterations : int or None
        Its number of iterations.
    compile_time, solve_time : float
        Seconds to declare and compile the problem, and to solve it.
    objective : float
        The declared objective at a named CVXPY solver's point; NaN otherwise.
    """

    solver: str
    status: str
    iterations: int | None = None
    compile_time: float = 0.0
    solve_time: float = 0.0
    objective: float = math.nan


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Result):
    """The immutable result of `ks.solve`: an answer, its certificate and its model.

    Every SVM classifier reports β, β₀ and α scaled so that the margins lie at f = ±1 and β = Σαᵢyᵢφ(xᵢ).
    Only `objective` and the certificate's bounds are in the formulation's own units.

    Attributes
    ----------
    problem : Formulation
        The problem that was solved.
    objective : float
        The value of the declared objective.
    alpha : ndarray of shape (n,)
        The Lagrange multipliers of the margin constraints, not multiplied by y; in regression, abs(α − α*).
    beta : ndarray or None
        The coefficients of the explicit features; None without them, as for RBF.
    beta0 : float or ndarray
        The intercept; one per class for softmax.
    beta0_interval : tuple
        The least and the greatest optimal intercept for this β.
    support : ndarray
        The indices of the support vectors; for the logistic loss, of all rows of positive weight.
    margins : ndarray of shape (n,)
        The products y·f; for softmax, each row's own score minus the best other score. In regression
        the residuals y − f, and for the one-class problem f.
    xi, mu : ndarray of shape (n,) or None
        The slack, and the multipliers of ξ ≥ 0. None for the logistic loss; `mu` also for the squared hinge.
    lam : float or None
        The lam of `Penalized`, or of the logistic loss, that has this solution.
    budget : float or None
        Σwξ, the budget of `SlackBudget` that has this solution.
    on_margin : ndarray of bool or None
        Whether each row lies on the margin.
    certificate : Certificate
        The bounds, the KKT residuals and the verdict.
    model : Model
        All that prediction needs.
    run : SolverStats
        The solver's own report.
    coefficients : ndarray of shape (n,) or None
        For an SVM, the signed multipliers c of β = Σcᵢφ(xᵢ): y·α, or α − α* in regression.
    rho : float or None
        The ρ of `NuMargin`, by which its solution has been divided, or of `OneClass`, which is −β₀.
    rho_interval : tuple or None
        The least and the greatest optimal ρ. The greatest is infinite at the largest nu.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.Penalized(), [[0], [1], [3], [4]], [-1, -1, 1, 1])
    >>> round(solution.objective, 9), solution.alpha.round(9).tolist()
    (0.5, [0.0, 0.5, 0.5, 0.0])
    """

    problem: Any  # a Formulation, whose parameters depend on its class
    objective: float
    alpha: Array
    beta: Array | None
    beta0: Intercept
    beta0_interval: tuple[Intercept, Intercept]
    support: Array
    margins: Array
    xi: Array | None
    mu: Array | None
    lam: float | None
    budget: float | None
    on_margin: Array | None
    certificate: Certificate
    model: Model
    run: SolverStats
    _data: Data
    coefficients: Any = None
    rho: float | None = None
    rho_interval: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    @classmethod
    def from_point(
        cls,
        problem: Formulation,
        family: Family,
        certified: CertifiedPoint,
        run: SolverStats,
        polished: CertifiedPoint | None = None,
    ) -> Solution:
        """Convert a certified point to the user's rows, origin and units.

        Parameters
        ----------
        problem : Formulation
            The problem.
        family : Family
            Its standard form on the data.
        certified : CertifiedPoint
            The answer with its certificate.
        run : SolverStats
            The solver's report.
        polished : CertifiedPoint, optional
            An exact answer, which decides the support where `certified` has no exact zeros.

        Returns
        -------
        Solution
            The result.
        """
        space = family.space
        data = family.data
        is_polished = polished is None or polished is certified
        on_margin_rows = family.find_margin_rows(polished or certified)
        signs = None if family.logistic else np.sign(family.get_coefficients(certified.point))
        rho_interval = family.compute_rho_interval(certified)
        certified = family.to_reported_point(certified)
        polished = certified if polished is None else family.to_reported_point(polished)
        point = certified.point
        low, high = certified.interval
        b = certified.centered_b
        function = space.build_function(point.beta, b + family.target_offset)
        offset = family.compute_offset(point.beta)
        f = data.scatter_to_all_rows(certified.g + b)
        if len(data.active_indices) < len(f):
            inactive = np.setdiff1d(np.arange(len(f)), data.active_indices)
            f[inactive] = function(data.X[inactive]) - family.target_offset
        margins = family.compute_margins(f)
        xi = None
        mu = None
        on_margin = None
        support = data.active_indices
        if not family.logistic:
            xi = np.maximum(-family.compute_surplus(margins), 0)
            mu = None if point.mu is None else data.scatter_to_all_rows(point.mu)
            on_margin = data.scatter_to_all_rows(on_margin_rows) > 0
            support = support[polished.point.alpha > 0]
            if is_polished and certified.certificate.optimal:
                tol = certified.certificate.tol
                xi[on_margin & (xi <= tol * certified.f_unit)] = 0
                # An unpolished α has no exact zeros.
                support = support[family.compute_surplus(margins[support]) <= np.sqrt(tol) * certified.f_unit]
        schema = Schema.for_columns(data.X.shape[1], data.columns)
        classes = np.array([-1, 1]) if data.task == "outlier detection" else data.classes
        return cls(
            problem=problem,
            objective=problem.objective(certified.dual if problem.is_dual else certified.primal),
            alpha=data.scatter_to_all_rows(np.maximum(point.alpha, 0)),
            beta=space.get_weights(point.beta),
            beta0=_to_intercept(b - offset),
            beta0_interval=(_to_intercept(low - offset), _to_intercept(high - offset)),
            support=support,
            margins=margins,
            xi=xi,
            mu=mu,
            lam=point.lam,
            budget=None if xi is None else float(data.weights @ xi[data.active_indices]),
            on_margin=on_margin,
            certificate=certified.certificate.convert_bounds(problem.objective),
            model=Model(function, classes, schema, family.logistic, task=data.task),
            run=run,
            _data=data.detach_from_caller(),
            coefficients=None if signs is None else data.scatter_to_all_rows(signs * np.abs(point.alpha)),
            rho=point.rho,
            rho_interval=rho_interval,
        )

    @property
    def data(self) -> Data:
        """The validated rows, labels and weights. Raises ValueError if a large X has changed since."""
        return self._data.check_unchanged()

    @property
    def solver(self) -> str:
        """The name of the solver."""
        return self.run.solver

    @property
    def status(self) -> str:
        """The solver's own status. The verdict is `certificate.optimal`."""
        return self.run.status

    @property
    def classes(self) -> Array:
        """The sorted labels. Of two, the later one is +1."""
        return self.model.classes

    @cached_property
    def roles(self) -> Array | None:
        """For each row: outside the margin, on the margin, inside the margin or misclassified.

        In regression: inside the tube, on the edge of the tube or outside the tube. For the one-class
        problem: inlier, on the boundary or outlier.
        """
        if self.on_margin is None or self.xi is None:
            return None
        if names := ROLES_BY_TASK.get(self.model.task):
            return np.array(names)[np.where(self.on_margin, 1, 2 * (self.xi > 0))]
        return classify_rows(self.margins, self.on_margin)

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
        return self.model.decision_function(X)

    def predict(self, X: Matrix | ArrayLike) -> Array:
        """Return the predicted class or target of each row.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (m, p)
            New rows; for a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        ndarray of shape (m,)
            Labels of the type that y had, values of f in regression, or +1 for inliers and −1 for outliers.
        """
        return self.model.predict(X)

    def score(self, X: Matrix | ArrayLike, y: ArrayLike | None = None) -> float:
        """Return the accuracy of the predictions, or in regression their R².

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (m, p)
            New rows; for a precomputed kernel, their kernel values against the training rows.
        y : array-like of shape (m,), optional
            The true labels or targets. For the one-class problem, all rows are inliers by default.

        Returns
        -------
        float
            At most 1; larger is better.
        """
        return self.model.score(X, y)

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

        Raises
        ------
        ValueError
            If the loss is not logistic.
        """
        return self.model.predict_proba(X)

    def save(self, path: str | os.PathLike[str], *, schema: Schema | None = None) -> None:
        """Write the model to a file that `ks.load_model` reads.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced only once the new one is complete.
        schema : Schema, optional
            The encoding and scaling of the columns, from `ks.read`, to apply before each prediction.
        """
        save(self, path, schema=schema)

    def format_summary(self) -> str:
        return f"{self.problem}: {self.certificate.format_summary()}"

    def get_classifier_fields(self) -> dict[str, Any]:
        """Return the printed fields that describe the classifier.

        Returns
        -------
        dict
            The classes, β, β₀ and the support, by display label.
        """
        low, high = self.beta0_interval
        is_classifier = self.model.task == "classification"
        is_wide = self.xi is not None and high - low > 1e-9 * (is_classifier + abs(self.beta0))
        return {
            "classes": self.classes if is_classifier else None,
            "beta": self.beta,
            "beta0": self.beta0,
            "beta0_interval": self.beta0_interval if is_wide else None,
            **({} if self.rho is None else {"rho": self.rho, "rho_interval": self.rho_interval}),
            "support_vectors": None if self.xi is None else len(self.support),
            "support": None if self.xi is None else self.support,
        }

    def get_summary_fields(self) -> dict[str, Any]:
        return {
            "objective": self.objective,
            "relative_gap": float(f"{self.certificate.relative_gap:.1e}"),
            "worst_KKT_residual": float(f"{self.certificate.worst_residual:.1e}"),
            **self.get_classifier_fields(),
            "solver": self.solver,
            "solver_said": self.status,
            "notes": " ".join(self.certificate.notes) or None,
        }

    def get_columns(self) -> Table:
        is_regression = self.model.task == "regression"
        table = {
            "alpha": self.alpha,
            "coefficient": self.coefficients if is_regression else None,
            "residual" if is_regression else "margin": self.margins,
            "xi": self.xi,
            "mu": self.mu,
            "role": self.roles,
        }
        return {name: column for name, column in table.items() if column is not None}

    def get_printed_columns(self) -> Table:
        return {}

    def to_dict(self) -> dict[str, Any]:
        exact = {
            "optimal": self.certificate.optimal,
            "relative_gap": self.certificate.relative_gap,
            "worst_KKT_residual": self.certificate.worst_residual,
            "beta0_interval": self.beta0_interval,
            "certificate": self.certificate,
        }
        return {"summary": self.format_summary()} | self.get_summary_fields() | exact | self.get_columns()


def _to_intercept(value: Array | float) -> Intercept:
    return value if getattr(value, "ndim", 0) else float(value)
