"""What a plot reads of a Solution, or of a fitted estimator with its data."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data, TargetType
from karush.display.symbol_sets import PARAMETER_SYMBOLS
from karush.kernels import definitions as kernels
from karush.models.model import Model
from karush.models.solution import Solution
from karush.plots import style

PROBLEM_NAMES = {
    "regression": "Support vector regression",
    "outlier detection": "One-class SVM",
    "logistic": "Logistic regression",
    "squared hinge": "Squared-hinge SVM",
}
TARGET_TYPES: dict[str, TargetType] = {
    "classification": "multiclass",
    "regression": "real",
    "outlier detection": "none",
}
SLACK_TOLERANCE = 1e-6  # of an estimator's slack, relative to the largest value of f


@dataclass(frozen=True)
class Fit:
    """A model with the sample of its data that is drawn. Arrays have an entry for each of `rows`."""

    model: Model
    data: Data
    rows: Array
    f: Array  # for more than two classes, a column per class or pair
    alpha: Array | None  # exactly 0 off the support; None if the multipliers are not known
    xi: Array | None  # None for the logistic loss
    beta: Array | None  # None unless f is linear in the columns of X
    epsilon: float
    is_precomputed: bool
    title: str

    @classmethod
    def from_solution(cls, solution: Solution) -> Fit:
        data = solution.data
        rows = style.select_rows(solution)
        is_multiclass = len(data.classes) > 2
        return cls(
            solution.model,
            data,
            rows,
            solution.model.function(data.X[rows]) if is_multiclass else get_decision_values(solution)[rows],
            style.get_support_alpha(solution)[rows],
            None if solution.xi is None else solution.xi[rows],
            solution.beta if solution.problem.is_linear else None,
            get_tube_half_width(solution),
            isinstance(solution.problem.kernel.unwrapped, kernels.Precomputed),
            style.format_title(solution, rows, describe_problem(solution)),
        )

    @classmethod
    def from_estimator(cls, estimator: Any, X: Matrix | ArrayLike, y: ArrayLike | None) -> Fit:
        model = estimator.model_
        features = model.schema.transform(X)  # in the column order of the fit
        data = Data.from_arrays(features, y, target_type=TARGET_TYPES[model.task])
        if hasattr(estimator, "feature_names_in_"):
            data = replace(data, columns=tuple(estimator.feature_names_in_))
        if model.task == "classification" and not np.array_equal(data.classes, model.classes):
            raise ValueError(f"y has the classes {data.classes}, but the estimator has {model.classes}.")
        alpha = _get_estimator_alpha(estimator, data)
        rows = style.sample_rows(2 * data.codes + (0 if alpha is None else alpha > 0))
        f = model.function(data.X[rows])
        parameters = estimator.get_params()
        epsilon = parameters.get("epsilon", 0.0)
        xi = None
        if f.ndim == 1 and not model.logistic:
            targets = data.y[rows]
            losses = {"classification": 1 - targets * f, "regression": np.abs(targets - f) - epsilon}
            xi = losses.get(model.task, -f)
            xi = np.where(xi > SLACK_TOLERANCE * np.abs(f).max(), xi, 0)
        verdict = "" if estimator.certificate_.optimal else ": not certified optimal"
        return cls(
            model,
            data,
            rows,
            f,
            None if alpha is None else alpha[rows],
            xi,
            np.ravel(estimator.coef_) if hasattr(estimator, "coef_") and f.ndim == 1 else None,
            epsilon,
            parameters.get("kernel") in ("precomputed", kernels.Precomputed()),
            _describe_estimator(model, parameters)
            + verdict
            + style.format_sample_note(len(rows), len(data.codes)),
        )

    @property
    def X(self) -> Matrix:
        return self.data.X[self.rows]

    @property
    def codes(self) -> Array:
        return self.data.codes[self.rows]

    def has_columns(self, count: int) -> bool:
        """Whether f can be evaluated anywhere in a space of `count` columns."""
        return self.data.X.shape[1] == count and not self.is_precomputed


def build_fit(result: object, X: Matrix | ArrayLike | None, y: ArrayLike | None) -> Fit:
    """Validate a plot's arguments: a Solution alone, or a fitted estimator with data."""
    if not hasattr(result, "get_params"):
        solution = style.check_solution(result)
        if X is not None or y is not None:
            raise ValueError("X and y apply to a fitted estimator. A Solution is plotted with its own data.")
        return Fit.from_solution(solution)
    if not hasattr(result, "certificate_"):
        raise ValueError(f"This {type(result).__name__} is not a fitted estimator of karush.")
    if X is None:
        raise ValueError("An estimator does not store its training data. Pass X and y after it.")
    return Fit.from_estimator(result, X, y)


def _get_estimator_alpha(estimator: Any, data: Data) -> Array | None:
    """Each row's largest multiplier, or None unless the estimator's support vectors are rows of `data`."""
    if getattr(estimator, "shape_fit_", None) != data.X.shape:
        return None
    support = estimator.support_
    vectors = estimator.support_vectors_
    if vectors.shape[0] and (data.X[support] != vectors).sum():
        return None
    alpha = np.zeros(len(data.codes))
    alpha[support] = abs(estimator.dual_coef_).T @ np.ones(estimator.dual_coef_.shape[0])
    return alpha


def get_decision_values(solution: Solution) -> Array:
    """f at every row, from `margins`, which holds y·f, y − f or f."""
    data = solution.data
    if data.targets is not None:
        return data.targets - solution.margins
    return (2 * data.codes - 1) * solution.margins if len(data.classes) else solution.margins


def get_tube_half_width(solution: Solution) -> float:
    """ε, which is the surplus of a zero residual; 0 outside regression."""
    if solution.data.task != "regression":
        return 0.0
    family = solution.problem.family(solution.problem.space(solution.data), solution.data)
    return float(family.compute_surplus(np.zeros(1))[0])


def describe_problem(solution: Solution) -> str:
    """The problem in words, with its parameters."""
    problem = solution.problem
    parameters = problem.get_regularization()
    classifier = "ν-SVM" if solution.rho is not None else "Soft-margin SVM"
    if solution.lam == math.inf:
        classifier = "Hard-margin SVM"
        parameters = {}
    if solution.data.task == "regression":
        parameters["epsilon"] = get_tube_half_width(solution)
    name = PROBLEM_NAMES.get(solution.data.task) or PROBLEM_NAMES.get(problem.loss_name, classifier)
    parts = [name, *_format_parameters(parameters)]
    parts += ["L1 penalty"] * problem.has_l1_penalty + ["no intercept"] * (not problem.has_intercept)
    if not problem.is_linear:
        parts.append(style.describe_kernel(problem.kernel) + " at landmarks" * (not problem.has_kernel_space))
    return ", ".join(parts)


def _describe_estimator(model: Model, parameters: dict[str, Any]) -> str:
    loss = "logistic" if model.logistic else parameters.get("loss", "").replace("_", " ")
    classifier = "ν-SVM" if "nu" in parameters else "SVM"
    name = PROBLEM_NAMES.get(model.task) or PROBLEM_NAMES.get(loss, classifier)
    values = {key: parameters[key] for key in ("C", "nu", "epsilon") if isinstance(parameters.get(key), Real)}
    kernel = getattr(model.function, "kernel", kernels.Linear())
    kernel_names = [] if kernel == kernels.Linear() else [style.describe_kernel(kernel)]
    return ", ".join([name, *_format_parameters(values), *kernel_names])


def _format_parameters(parameters: dict[str, float]) -> list[str]:
    """With no-break spaces, so that a wrapped title keeps each equation on one line."""
    return [
        f"{PARAMETER_SYMBOLS.get(name, name)}\u00a0=\u00a0{value:.4g}" for name, value in parameters.items()
    ]
