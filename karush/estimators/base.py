"""What every estimator shares: scikit-learn's checks of the input, saving, and the certificate's warnings."""

import inspect
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from karush.core.arrays import Array, Matrix, is_sparse
from karush.core.data import Data, TargetType, get_precision
from karush.core.errors import NotOptimalWarning
from karush.core.parameters import positive
from karush.duality.stationarity import StationarityCertificate
from karush.estimators.solving import DualSolution
from karush.io import Schema
from karush.kernels.definitions import Kernel
from karush.models.model import PACKAGE_PREFIX
from karush.models.saved import save

# A parameter has one meaning in every estimator that has it.
PARAMETER_CONSTRAINTS: dict[str, list[Any]] = {
    "C": [Interval(Real, 0, None, closed="right")],
    "break_ties": ["boolean"],
    "cache_size": [Interval(Real, 0, None, closed="right")],
    "class_weight": [StrOptions({"balanced"}), dict, None],
    "clip": ["boolean"],
    "coef0": [Interval(Real, None, None, closed="neither")],
    "decision_function_shape": [StrOptions({"ovr", "ovo"})],
    "degree": [Interval(Real, 0, None, closed="left")],
    "dual": ["boolean", StrOptions({"auto"})],
    "epsilon": [Interval(Real, 0, None, closed="left")],
    "fit_intercept": ["boolean"],
    "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
    "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
    "kernel": [StrOptions({"linear", "poly", "rbf", "sigmoid", "precomputed"}), Kernel, callable],
    "loss": [StrOptions({"hinge", "squared_hinge"})],
    "max_iter": [Interval(Integral, -1, None, closed="left")],
    "multi_class": [StrOptions({"ovr", "crammer_singer"})],
    "nu": [Interval(Real, 0, 1, closed="right")],
    "penalty": [StrOptions({"l1", "l2"})],
    "probability": ["boolean", StrOptions({"deprecated"})],  # the latter is scikit-learn's default
    "random_state": ["random_state"],
    "return_train_score": ["boolean"],
    "shrinking": ["boolean"],
    "time_limit": [Interval(Real, 0, None, closed="right"), None],
    "tol": [Interval(Real, 0, 1, closed="neither")],
    "verbose": ["verbose"],
}


class CertifiedEstimator(BaseEstimator):
    """A subclass's `fit` sets `certificate_`, and it has a `model_`."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = PARAMETER_CONSTRAINTS
    _target_type: ClassVar[TargetType] = "multiclass"

    def save(self, path: str | os.PathLike[str], *, schema: Schema | None = None) -> None:
        """Write the model to a file that `ks.load_model` reads.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced only once the new one is complete.
        schema : Schema, optional
            The encoding and scaling of the columns, from `ks.read`, to apply before each prediction.
        """
        check_is_fitted(self)
        save(self, path, schema=schema)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "certificate_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validate_training_data(
        self, X: Matrix | ArrayLike, y: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> Data:
        """Forget any earlier fit, and validate. The weights do not include those of the classes yet."""
        estimator_class: type = type(self)
        defaults = _get_default_parameters(estimator_class)
        changed = {name: value for name, value in vars(self).items() if value is not defaults.get(name, self)}
        validate_parameter_constraints(self._parameter_constraints, changed, estimator_class.__name__)
        for name in [name for name in vars(self) if name.endswith("_") or name == "_fitted"]:
            delattr(self, name)
        X = self._convert_objects(X)
        precision = get_precision(X)
        targets: Any = y
        if _is_plain_input(X, y, self._target_type):  # `Data` makes every check that could still fail
            self.n_features_in_ = np.shape(X)[1]
        elif self._target_type == "none":
            X = validate_data(self, X, accept_sparse="csr")
        else:
            X, targets = validate_data(self, X, y, accept_sparse="csr", y_numeric=self._target_type == "real")
            if self._target_type == "multiclass":
                check_classification_targets(targets)
        data = replace(Data.from_arrays(X, targets, target_type=self._target_type), precision=precision)
        if len(data.classes):
            data = replace(data, classes=data.classes.astype(targets.dtype))
        if sample_weight is None:
            return data
        return reweight_rows(data, _check_sample_weight(sample_weight, len(data.codes)))

    def _validate_new_rows(self, X: Any) -> Matrix:
        """scikit-learn's validation, unless it would have nothing to convert, refuse or warn of."""
        is_plain = type(X) is np.ndarray and X.dtype == float and X.shape[1:] == (self.n_features_in_,)
        if is_plain and len(X) and not hasattr(self, "feature_names_in_") and np.isfinite(X).all():
            return X
        return validate_data(self, X, accept_sparse="csr", reset=False)

    def _convert_objects(self, X: Matrix | ArrayLike) -> Matrix | ArrayLike:
        """The training input as rows of numbers."""
        return X

    def _compute_class_weights(self, data: Data) -> Array:
        """Each class's factor. "balanced" counts a row of weight 2 as two rows."""
        if self.class_weight is None:
            return np.ones(len(data.classes))
        if self.class_weight == "balanced":
            totals = np.bincount(data.codes[data.active_indices], data.weights)
            return totals.sum() / (len(totals) * totals)
        factors = compute_class_weight(self.class_weight, classes=data.classes, y=data.classes)
        for label, factor in zip(data.classes, factors, strict=True):
            positive(f"class_weight[{label}]", factor, zero=True)
        return factors

    def _apply_class_weights(self, data: Data) -> tuple[Data, Array]:
        """The data with each row's weight times that of its class, and the weights of the classes."""
        factors = self._compute_class_weights(data)
        if self.class_weight is None:
            return data, factors
        weights = data.scatter_to_all_rows(data.weights) * factors[data.codes]
        return reweight_rows(data, weights), factors[factors > 0]

    def _build_schema(self) -> Schema:
        names = getattr(self, "feature_names_in_", None)
        return Schema.for_columns(self.n_features_in_, None if names is None else list(names))

    def _report_fit(self, solutions: Sequence[DualSolution]) -> None:
        if self.verbose:
            print(self.certificate_)
        warn_unless_optimal(solutions, self.max_iter)


def warn_unless_optimal(solutions: Sequence[DualSolution], max_iter: int) -> None:
    if stopped := [solution for solution in solutions if solution.is_stopped]:
        # The first two sentences are scikit-learn's, so that filters written for them still apply.
        message = (
            f"Solver terminated early (max_iter={max_iter}).  Consider pre-processing your data with "
            f"StandardScaler or MinMaxScaler. Certificate: {stopped[0].certificate.format_summary()}."
        )
        warnings.warn(message, ConvergenceWarning, skip_file_prefixes=(PACKAGE_PREFIX,))
    if any(isinstance(s.certificate, StationarityCertificate) and not s.is_stopped for s in solutions):
        message = (
            "The kernel is indefinite (not positive semidefinite), so the problem is not convex. The fit is "
            "a stationary point, as LIBSVM's is, and a better one may exist. clip=True makes the problem "
            "convex."
        )
        warnings.warn(message, NotOptimalWarning, skip_file_prefixes=(PACKAGE_PREFIX,))


def reweight_rows(data: Data, weights: Array) -> Data:
    """The data with a new weight for every row. A class left without weight is no longer a class."""
    active = np.flatnonzero(weights)
    if not len(active):
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. Give one a positive weight."
        )
    if not len(data.classes):
        y = data.scatter_to_all_rows(data.y)[active]
        return replace(data, active_indices=active, y=y, weights=weights[active])
    present = np.bincount(data.codes[active], minlength=len(data.classes)) > 0
    if present.sum() < 2:
        raise ValueError(
            "Invalid input - all samples with positive weights belong to the same class. "
            "Give weight to rows of two classes."
        )
    codes = np.maximum(np.cumsum(present) - 1, 0)[data.codes]
    k = present.sum()
    y = 2.0 * codes[active] - 1 if k == 2 else np.eye(k)[codes[active]]
    return replace(
        data, codes=codes, classes=data.classes[present], active_indices=active, y=y, weights=weights[active]
    )


@cache
def _get_default_parameters(estimator_class: type) -> dict[str, Any]:
    """The defaults that need no validation: those of karush's classes, and not of a user's subclass."""
    is_builtin = estimator_class.__module__.startswith("karush.")
    parameters = inspect.signature(estimator_class).parameters if is_builtin else {}
    return {name: parameter.default for name, parameter in parameters.items()}


def _is_plain_input(X: Any, y: Any, target_type: TargetType) -> bool:
    """Whether scikit-learn's validation, a large part of a small fit, would have nothing to convert."""
    is_matrix = (
        (type(X) is np.ndarray or is_sparse(X)) and X.dtype == float and X.ndim == 2 and min(X.shape) > 1
    )
    kinds = "f" if target_type == "real" else "biuU"
    return is_matrix and (
        target_type == "none" or (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in kinds)
    )


def _check_sample_weight(sample_weight: ArrayLike, n: int) -> Array:
    """As in scikit-learn's SVMs, a negative weight counts as 0."""
    weights = np.asarray(
        np.full(n, sample_weight) if np.isscalar(sample_weight) else sample_weight, dtype=float
    )
    if weights.shape != (n,):
        raise ValueError(f"sample_weight must have one value for each of the {n} rows, not {weights.shape}.")
    if not (is_finite := np.isfinite(weights)).all():
        row = is_finite.argmin()
        raise ValueError(f"sample_weight has {weights[row]:g} at row {row}. It must be finite.")
    if weights.min() < 0 < weights.max():
        message = (
            f"sample_weight has {weights.min():g} at row {weights.argmin()}. Negative weights count as 0."
        )
        warnings.warn(message, skip_file_prefixes=(PACKAGE_PREFIX,))
    return np.maximum(weights, 0)
