"""A model: the part of a solution that prediction needs."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Task, as_matrix
from karush.core.errors import NotOptimalWarning
from karush.core.threads import split_range
from karush.display.result import Result, Table, to_json_value
from karush.io import Schema
from karush.kernels.decision_functions import BATCH_ENTRIES, FeatureFunction, Function
from karush.models import archive, pairs
from karush.models.pairs import PairFunction

PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"


@dataclass(frozen=True, eq=False, repr=False)
class Model(Result):
    """A fitted model, as `ks.load_model` returns it and `Solution.model` holds it.

    Its decision function is f(x) = β₀ + βᵀφ(x). With three classes or more, f has a column per class if
    `logistic`, and otherwise a column per pair of classes, which vote.

    Parameters
    ----------
    function : callable
        The decision function f, which takes features that `schema` has produced.
    classes : ndarray of shape (k,)
        The labels, sorted.
    schema : Schema
        The transformation from raw columns to features.
    logistic : bool
        Whether f gives log odds.
    slopes : ndarray or None
        For a calibrated SVM, the log odds per unit of f for each pair of classes.
    break_ties : bool
        Whether a tied vote goes to the larger score, instead of the earlier class.
    per_pair : bool
        Whether `decision_function` gives a column per pair of classes, instead of one per class.
    summary : dict
        In a saved model: "problem", and the certificate's "optimal", "lower", "upper" and "relative_gap".
    task : {"classification", "regression", "outlier detection"}
        In regression the prediction is f, and `classes` is empty. Outliers have the class −1, inliers +1.
    one_against_rest : bool
        Whether f has a column per class, of which the largest wins, although the model is not logistic.

    Attributes
    ----------
    function, classes, schema, logistic, slopes, break_ties, per_pair, summary, task, one_against_rest
        The parameters above.
    voting, has_probabilities : bool
        Whether pairs of classes vote, and whether `predict_proba` is available.

    Examples
    --------
    >>> import karush as ks
    >>> model = ks.solve(ks.Penalized(lam=10), [[0], [2]], ["cat", "dog"]).model
    >>> model.decision_function([[0.5], [3]]).round(6).tolist()
    [-0.5, 2.0]
    >>> model.predict([[0.5], [3]]).tolist()
    ['cat', 'dog']
    """

    function: Function | PairFunction
    classes: Array
    schema: Schema
    logistic: bool = False
    slopes: Array | None = None
    break_ties: bool = False
    per_pair: bool = False
    summary: dict[str, Any] = field(default_factory=dict)
    task: Task = "classification"
    one_against_rest: bool = False

    def __post_init__(self) -> None:
        # BLAS rounds a strided array differently, and a saved one is never strided.
        if isinstance(f := self.function, FeatureFunction) and not f.beta.flags.forc:
            object.__setattr__(self, "function", replace(f, beta=f.beta.copy()))

    @property
    def voting(self) -> bool:
        """Whether pairs of classes vote: an SVM with three classes or more."""
        return not (self.logistic or self.one_against_rest) and len(self.classes) > 2

    @property
    def has_probabilities(self) -> bool:
        """Whether `predict_proba` is available."""
        return self.logistic or self.slopes is not None

    def decision_function(self, X: ArrayLike | Matrix) -> Array:
        """Compute the decision values.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Raw rows, with the columns of training. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray
            For two classes f at each row, which is positive for the later class. For more, a column per
            class, or per pair of classes if `per_pair`.
        """
        return self.map_batches(X, self.compute_scores)

    def predict(self, X: ArrayLike | Matrix) -> Array:
        """Predict the class or the target of each row.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Raw rows, with the columns of training. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray of shape (n,)
            Labels from `classes`, or in regression the values of f.
        """
        return self.map_batches(X, self.select_labels)

    def score(self, X: ArrayLike | Matrix, y: ArrayLike | None = None) -> float:
        """Compute the accuracy of the predictions, or in regression their R².

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Raw rows, with the columns of training. The columns of a DataFrame are matched by name.
        y : array_like of shape (n,), optional
            The true labels or targets. In outlier detection, all rows are inliers by default.

        Returns
        -------
        float
            At most 1; larger is better.

        Raises
        ------
        ValueError
            If y is missing, or has another length than X.
        """
        from sklearn.metrics import r2_score

        predictions = self.predict(X)
        if y is None and self.task == "outlier detection":
            y = np.ones(len(predictions))
        y = np.asarray(y)
        if y.shape != predictions.shape:
            raise ValueError(f"y must have the shape {predictions.shape}, but its shape is {y.shape}.")
        return float(r2_score(y, predictions) if self.task == "regression" else np.mean(predictions == y))

    def predict_proba(self, X: ArrayLike | Matrix) -> Array:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Raw rows, with the columns of training. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray of shape (n, k)
            A column per class, in the order of `classes`.

        Raises
        ------
        ValueError
            If the model is an SVM that was fitted without `probability=True`.
        """
        return self.map_batches(X, self.compute_probabilities)

    def save(self, path: str | os.PathLike[str], *, schema: Schema | None = None) -> None:
        """Write the model to a file that `ks.load_model` reads, as `ks.save` does.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        schema : Schema, optional
            The schema of the training data, to store instead of the model's own.

        Raises
        ------
        ValueError
            If the kernel is code, or `schema` gives another number of features.
        """
        schema = self.schema if schema is None else schema
        if not isinstance(schema, Schema) or schema.n_features != self.schema.n_features:
            raise ValueError(
                f"schema must give the model's {self.schema.n_features} features, but it is {schema!r}. "
                "Pass ks.read(...).schema of the training data."
            )
        function_header, arrays = archive.encode_function(self.function)
        header = {
            "summary": to_json_value(self.summary),
            **function_header,
            "logistic": bool(self.logistic),
            "break_ties": bool(self.break_ties),
            "per_pair": bool(self.per_pair),
            "schema": schema.to_dict(),
        }
        if self.task != "classification" or self.one_against_rest:  # older releases read all other models
            header |= {"version": 2, "task": self.task, "one_against_rest": bool(self.one_against_rest)}
        if self.slopes is not None:
            arrays["slopes"] = self.slopes
        if self.classes.dtype.hasobject:
            header["classes"] = [archive.encode_label(label) for label in self.classes]
        else:
            arrays["classes"] = self.classes
        if self.summary.get("optimal") is False:
            message = "The model being saved is not certified optimal."
            warnings.warn(message, NotOptimalWarning, skip_file_prefixes=(PACKAGE_PREFIX,))
        archive.write_archive(path, header, arrays)

    def split_rows(self, n: int) -> list[slice]:
        """Split n rows into batches, which bound the memory that many pairs of classes need.

        Parameters
        ----------
        n : int
            The number of rows.

        Returns
        -------
        list of slice
            The batches.
        """
        return split_range(n, max(256, BATCH_ENTRIES // np.size(self.function.b)))

    def map_batches(self, X: ArrayLike | Matrix, convert: Callable[[Array], Array]) -> Array:
        """Compute convert(f) at the raw rows X, batch by batch.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Raw rows, with the columns of training.
        convert : callable
            A function of the values of f at a batch of rows.

        Returns
        -------
        ndarray
            The results for all batches, concatenated.
        """
        features = as_matrix(self.schema.transform(X))
        slices = self.split_rows(features.shape[0])
        batches = [features] if len(slices) == 1 else (features[rows] for rows in slices)
        return np.concatenate([convert(self.function(batch)) for batch in batches])

    def select_class_indices(self, f: Array) -> Array:
        """Convert values of f to indices into `classes`.

        Parameters
        ----------
        f : ndarray
            Values of `function`, with a row per data point.

        Returns
        -------
        ndarray
            One entry or row per data point.
        """
        if not self.voting and f.ndim == 2 and f.shape[1] == len(self.classes):
            return f.argmax(axis=1)
        return pairs.select_by_vote(f, len(self.classes), self.break_ties)

    def select_labels(self, f: Array) -> Array:
        """Convert values of f to the result of `predict`.

        Parameters
        ----------
        f : ndarray
            Values of `function`, with a row per data point.

        Returns
        -------
        ndarray
            One entry or row per data point.
        """
        return f if self.task == "regression" else self.classes[self.select_class_indices(f)]

    def compute_scores(self, f: Array) -> Array:
        """Convert values of f to the result of `decision_function`.

        Parameters
        ----------
        f : ndarray
            Values of `function`, with a row per data point.

        Returns
        -------
        ndarray
            One entry or row per data point.
        """
        if self.per_pair or not self.voting:
            return f
        return pairs.force_argmax(pairs.compute_scores(f, len(self.classes)), self.select_class_indices(f))

    def compute_probabilities(self, f: Array) -> Array:
        """Convert values of f to the result of `predict_proba`.

        Parameters
        ----------
        f : ndarray
            Values of `function`, with a row per data point.

        Returns
        -------
        ndarray
            One entry or row per data point.
        """
        if not self.has_probabilities:
            raise ValueError(
                "An SVM gives no probabilities. Use Logistic, KernelLogistic or ks.SVC(probability=True)."
            )
        z = f if self.slopes is None else f * self.slopes
        if self.voting:
            p = pairs.couple_probabilities(z, len(self.classes))
        else:
            p = (
                np.column_stack([scipy.special.expit(-z), scipy.special.expit(z)])
                if z.ndim == 1
                else scipy.special.softmax(z, axis=1)
            )
        return pairs.force_argmax(p, self.select_class_indices(f))

    def format_summary(self) -> str:
        return f"A model of {self.summary['problem']}" if "problem" in self.summary else "A model"

    def get_summary_fields(self) -> dict[str, Any]:
        return {
            "classes": self.classes if len(self.classes) else None,
            "columns": self.schema.columns or self.schema.n_columns,
            "standardized": self.schema.scale is not None,
            **{key: value for key, value in self.summary.items() if key != "problem"},
        }

    def get_columns(self) -> Table:
        return {"class": self.classes}

    def get_printed_columns(self) -> Table:
        return {}


def build_summary(problem: object, certificate: Any) -> dict[str, Any]:
    """A model's record of its problem and its certificate, which may cover several pairs of classes."""
    return {
        "problem": str(problem),
        "optimal": certificate.optimal,
        "lower": certificate.lower,
        "upper": certificate.upper,
        "relative_gap": certificate.relative_gap,
    }
