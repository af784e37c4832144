"""A model's predictions for the rows of a data set."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from karush.core.arrays import Array
from karush.core.data import as_matrix
from karush.display.result import Result
from karush.display.tables import Table, format_csv
from karush.io import Dataset
from karush.models.model import Model

PRINTED_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Result):
    """The prediction and the decision values of each row, as `karush predict` reports them.

    Attributes
    ----------
    model : Model
        The model that made the predictions.
    rows : ndarray of int
        Each row's index in the data.
    class_indices : ndarray of int
        Each row's predicted class, as an index into `model.classes`; unused in regression.
    scores : ndarray
        The decision values: one for each row with two classes, otherwise a column for each class or pair.
    probabilities : ndarray or None
        A column for each class, if the model has probabilities.
    labels : ndarray or None
        The labels in the data, if it has them.
    """

    model: Model
    rows: Array
    class_indices: Array
    scores: Array
    probabilities: Array | None
    labels: Array | None

    @classmethod
    def from_dataset(cls, model: Model, data: Dataset) -> Predictions:
        """Predict every row of a data set.

        Parameters
        ----------
        model : Model
            A trained model.
        data : Dataset
            Rows that were read with the model's schema.

        Returns
        -------
        Predictions
            The predictions, in the order of the rows.
        """
        X = as_matrix(data.X)
        class_indices = []
        scores = []
        probabilities = []
        for rows in model.split_rows(X.shape[0]):
            f = model.function(X[rows])
            is_regression = model.task == "regression"
            class_indices.append(
                np.zeros(len(f), dtype=int) if is_regression else model.select_class_indices(f)
            )
            scores.append(model.compute_scores(f))
            if model.has_probabilities:
                probabilities.append(model.compute_probabilities(f))
        p = np.concatenate(probabilities) if probabilities else None
        return cls(model, data.rows, np.concatenate(class_indices), np.concatenate(scores), p, data.y)

    def format_summary(self) -> str:
        return f"Predictions for {len(self.rows):,} row{'s' * (len(self.rows) > 1)}"

    def get_summary_fields(self) -> dict[str, Any]:
        if self.model.task == "regression":
            return {"rows": len(self.rows), **self._compute_errors()}
        if self.model.task == "outlier detection":
            return {"rows": len(self.rows), "outliers": int(np.sum(self.class_indices == 0))}
        if self.labels is None:
            return {"rows": len(self.rows), "accuracy": None}
        distinct_labels, codes = np.unique(self.labels, return_inverse=True)
        index_by_label = {
            key: i
            for convert in (_parse_label, str)
            for i, key in enumerate(map(convert, self.model.classes))
        }
        expected = np.array(
            [
                index_by_label.get(str(label), index_by_label.get(_parse_label(label), -1))
                for label in distinct_labels
            ]
        )
        correct = int(np.sum(expected[codes] == self.class_indices))
        return {
            "rows": len(self.rows),
            "correct": correct,
            "accuracy": correct / len(self.rows),
            "labels_unknown_to_the_model": distinct_labels[expected < 0] if expected.min() < 0 else None,
        }

    def get_columns(self) -> Table:
        if self.model.task == "regression":
            table = {"row": self.rows, "prediction": self.scores}
            return table if self.labels is None else table | {"target": self.labels}
        table = {"row": self.rows, "prediction": self.model.classes[self.class_indices]}
        if self.labels is not None:
            table["label"] = self.labels
        if self.scores.ndim == 1:
            table["decision"] = self.scores
        else:
            table |= {f"decision {name}": self.scores[:, j] for j, name in enumerate(self._get_score_names())}
        if self.probabilities is not None:
            names = [f"probability {label}" for label in self.model.classes]
            table |= dict(zip(names, self.probabilities.T, strict=True))
        return table

    def get_printed_columns(self) -> Table:
        table = self.get_columns()
        names = [name for name in table if len(self.model.classes) == 2 or " " not in name]
        ellipsis = ["..."] if len(self.rows) > PRINTED_ROWS else []
        return {name: [*table[name][:PRINTED_ROWS], *ellipsis] for name in names}

    def to_csv(self) -> str:
        """Convert the predictions to CSV.

        Returns
        -------
        str
            A line for each row. A label that a spreadsheet would evaluate has an apostrophe before it.
        """
        return format_csv(self.get_columns())

    def _compute_errors(self) -> dict[str, float | None]:
        from sklearn import metrics

        if self.labels is None or self.labels.dtype.kind not in "iuf":
            return {"r2": None, "mean_absolute_error": None}
        return {
            "r2": metrics.r2_score(self.labels, self.scores) if len(self.rows) > 1 else None,
            "mean_absolute_error": metrics.mean_absolute_error(self.labels, self.scores),
        }

    def _get_score_names(self) -> list[str]:
        names = [str(label) for label in self.model.classes]
        pairs = [f"{first} vs {second}" for i, first in enumerate(names) for second in names[i + 1 :]]
        return pairs if self.model.per_pair else names


def _parse_label(label: Any) -> Any:
    """A file has no types: its 1 is the model's 1.0, "1" or True."""
    text = str(label).strip()
    try:
        return int(text)  # a float would merge long integers
    except ValueError:
        try:
            return float(text)
        except ValueError:
            return {"true": 1, "false": 0}.get(text.lower(), text)
