"""How a file's columns became features, so that new data can be transformed in the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix, is_sparse, to_dense
from karush.core.memory import require_memory
from karush.io.columns import Column, drop_missing_rows, find_finite_rows
from karush.io.layout import Layout
from karush.io.sources import Source, read_source
from karush.io.table import ArrayData, Table, clean_cell, format_list, format_option
from karush.io.targets import read_label_file

BLOCK_ROWS = 4096
RECORD_KEYS = (  # of `to_dict` and version 1 model files, in the order of Schema's fields
    "n_columns", "columns", "label", "label_position", "ignored", "categories", "mean", "scale", "index_base"
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and labels, with the schema that produced them: the result of `ks.read`.

    Parameters
    ----------
    X : ndarray or scipy.sparse.csr_array of shape (n, p)
        The features, as float64.
    y : ndarray of shape (n,) or None
        The targets. None if `target_type` is "none", or from `Schema.read` if a row has no label.
    schema : Schema
        The transformation from the file's columns to `X`.
    rows : ndarray of shape (n,)
        Each row's index among the file's rows of data, from 0.

    Attributes
    ----------
    X, y, schema, rows
        The parameters above.

    Examples
    --------
    >>> import karush as ks
    >>> dataset = ks.read("iris", classes=["virginica"])
    >>> dataset.X.shape, dataset.rows[:3].tolist()
    ((50, 4), [100, 101, 102])
    """

    X: Matrix
    y: Array | Any  # may be None, which callers of `ks.read` need not check
    schema: Schema
    rows: Array


@dataclass(frozen=True, repr=False)
class Schema:
    """The transformation from a file's columns to features: selection, one-hot encoding and scaling.

    The source columns are those that became features, in their order. A standardised feature is
    (x − mean) / scale.

    Parameters
    ----------
    n_columns : int
        The number of source columns, which is also the width of a LIBSVM file.
    columns : tuple of str or None
        Their names, if they have any.
    label : str or None
        The name of the label column.
    label_position : int or None
        Its position in the training file.
    ignored : tuple of int
        The positions of that file's unused columns.
    categories : tuple of (int, tuple of str)
        The index of each one-hot encoded source column, with its categories.
    mean, scale : tuple of float or None
        One value for each feature, if standardised. Large sparse data is only scaled.
    index_base : {0, 1, None}
        The index of the first feature in a LIBSVM file.

    Attributes
    ----------
    n_columns, columns, label, label_position, ignored, categories, mean, scale, index_base
        The parameters above.
    n_features : int
        The number of features, after one-hot encoding.
    feature_names : tuple of str
        Their names.

    Examples
    --------
    >>> import karush as ks
    >>> schema = ks.read("iris", standardize=True).schema
    >>> schema.transform([[5.0, 3.0, 1.5, 0.2]]).round(2).tolist()
    [[-1.02, -0.13, -1.28, -1.32]]
    """

    n_columns: int
    columns: tuple[str, ...] | None = None
    label: str | None = None
    label_position: int | None = None
    ignored: tuple[int, ...] = ()
    categories: tuple[tuple[int, tuple[str, ...]], ...] = ()
    mean: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    index_base: int | None = None

    @classmethod
    def for_columns(cls, n_features: int, names: Sequence[object] | None = None) -> Schema:
        """Create the schema of numeric data that is used unchanged.

        Parameters
        ----------
        n_features : int
            The number of columns.
        names : sequence of str, optional
            Their names, by which the columns of new data are matched.

        Returns
        -------
        Schema
            A schema without encoding or scaling.

        Raises
        ------
        ValueError
            If `names` does not have `n_features` entries.
        """
        if names is not None and len(names) != n_features:
            raise ValueError(f"names has {len(names)} entries for {n_features} features. Give each one name.")
        if names is None or not any(isinstance(name, str) for name in names):
            return cls(int(n_features))
        return cls(int(n_features), tuple(clean_cell(name) for name in names))

    @property
    def n_features(self) -> int:
        """The number of features, after one-hot encoding."""
        return self.n_columns + sum(len(categories) - 1 for _, categories in self.categories)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Names such as "mass" and "island=Dream"; unnamed columns are x0, x1, ... (LIBSVM: by index)."""
        names = self.columns or [f"x{j + (self.index_base or 0)}" for j in range(self.n_columns)]
        categories = dict(self.categories)
        features: list[str] = []
        for j, name in enumerate(names):
            features += [f"{name}={category}" for category in categories[j]] if j in categories else [name]
        return tuple(features)

    def __repr__(self) -> str:
        return (
            f"Schema({self.n_columns} columns -> {self.n_features} features, label={self.label!r}, "
            f"standardized={self.scale is not None})"
        )

    def to_dict(self) -> dict[str, Any]:
        """Convert the schema to JSON types.

        Returns
        -------
        dict
            A record that `from_dict` restores exactly.
        """
        values = [getattr(self, field.name) for field in fields(self)]
        return dict(zip(RECORD_KEYS, _convert_nested(list, values), strict=True))

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Schema:
        """Restore a schema from JSON types.

        Parameters
        ----------
        record : dict
            The result of `to_dict`.

        Returns
        -------
        Schema
            A schema equal to the original.

        Raises
        ------
        ValueError
            If a key is unknown, or the values are inconsistent.
        """
        try:
            field_names = {key: field.name for key, field in zip(RECORD_KEYS, fields(cls), strict=True)}
            schema = cls(**{field_names[key]: _convert_nested(tuple, value) for key, value in record.items()})
            if not schema._is_consistent():
                raise ValueError("its entries are inconsistent")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"the key {error} is unknown" if isinstance(error, KeyError) else error
            raise ValueError(f"The schema record is damaged: {cause}.") from None
        return schema

    def transform(self, X: ArrayLike | Matrix) -> Matrix:
        """Encode and standardise raw rows.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame of shape (n, n_columns)
            The raw rows. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray or scipy.sparse.csr_array of shape (n, n_features)
            The features.

        Raises
        ------
        ValueError
            If a column is absent, a value is missing or infinite, or a category is unknown.
        """
        if hasattr(X, "columns"):
            return self._transform_table(Table.from_frame(X), drop_missing=False).X
        rows: Matrix = X if is_sparse(X) else np.asarray(X, dtype=object if self.categories else None)
        if rows.ndim != 2 or rows.shape[1] != self.n_columns:
            raise ValueError(f"X must be 2-D with {self.n_columns} columns, but its shape is {rows.shape}.")
        locate_row = "X, row {}".format
        if self.categories or rows.dtype.kind not in "biuf":
            table = Table("X", None, list(to_dense(rows).T), locate_row)
            return self._transform_table(table, drop_missing=False).X
        rows = sp.csr_array(rows, dtype=float) if is_sparse(rows) else np.asarray(rows, dtype=float)
        find_finite_rows(rows, np.arange(rows.shape[0]), locate_row, drop_missing=False)
        return standardize_features(self, rows)

    def read(
        self,
        source: Source,
        *,
        drop_missing: bool = False,
        drop_extra: bool = False,
        label_file: Source | None = None,
        **options: Any,
    ) -> Dataset:
        """Read a file of new data, and transform it like the training file.

        Parameters
        ----------
        source : str or path-like
            A file, or the name of a built-in data set.
        drop_missing : bool, default False
            Drop rows with a missing feature.
        drop_extra : bool, default False
            Drop LIBSVM features beyond the last one of the training file.
        label_file : str or path-like, optional
            A second file, with one label for each row of `source`.
        **options
            `header`, `sep`, `decimal`, `skip_rows`, `sheet`, `encoding` and `variables`, as in `ks.read`.

        Returns
        -------
        Dataset
            Its `y` is None unless every remaining row has a label.

        Raises
        ------
        ValueError
            If the file cannot be read, or its columns or categories do not match those of training.
        """
        layout = Layout(**options)
        raw = read_source(source, layout, self.index_base, self.n_columns)
        if isinstance(raw, Table):
            dataset = self._transform_table(raw, drop_missing)
        else:
            dataset = self._transform_arrays(raw, drop_missing, drop_extra)
        if label_file is None:
            return dataset
        y = Column.from_table(*read_label_file(label_file, raw, None, layout), dataset.rows)
        return replace(dataset, y=_get_complete_labels(y))

    def _transform_arrays(self, raw: ArrayData, drop_missing: bool, drop_extra: bool) -> Dataset:
        X = (
            raw.X
            if raw.index_base is None or not is_sparse(raw.X)
            else _match_libsvm_width(raw, self.n_columns, drop_extra)
        )
        mask = find_finite_rows(X, np.arange(X.shape[0]), raw.locate_row, drop_missing, raw.index_base)
        y = None if raw.y is None else Column.from_labels(raw.y, raw.locate_row).select_rows(mask)
        X = self.transform(X if mask.all() else X[mask])
        return Dataset(X, _get_complete_labels(y), self, np.flatnonzero(mask))

    def _transform_table(self, table: Table, drop_missing: bool) -> Dataset:
        positions, label_position = self._match_columns(table)
        rows = np.arange(table.n_rows)
        columns = drop_missing_rows([Column.from_table(table, j, rows) for j in positions], drop_missing)
        rows = columns[0].rows
        X = standardize_features(self, encode_columns(self, columns))
        y = None if label_position is None else Column.from_table(table, label_position, rows)
        return Dataset(X, _get_complete_labels(y), self, rows)

    def _match_columns(self, table: Table) -> tuple[Sequence[int], int | None]:
        """The positions in `table` of the source columns, and of the label if it is present."""
        if table.n_rows == 0:
            raise ValueError(f"{table.source} has no rows of data.")
        if table.names and self.columns:
            return _match_names(table, self.columns), table.find_name(self.label) if self.label else None
        if table.names and any(name in values for _, values in self.categories for name in table.names):
            raise ValueError(
                f"{table.source} seems to start with data, not names. Pass {format_option('header', False)}."
            )
        # Without names on both sides, the number of columns determines which ones are present.
        width = len(table.columns)
        if width == self.n_columns:
            return range(width), None
        if self.label_position is None and width == self.n_columns + len(self.ignored):
            return [j for j in range(width) if j not in self.ignored], None
        # Training arrays had no label column; in a file it is then the last one.
        full_width = self.n_columns + len(self.ignored) + 1
        label = full_width - 1 if self.label_position is None else self.label_position
        unlabelled = [j for j in range(full_width) if j != label]
        if width == full_width and not (table.names and not table.names[0] and 0 not in self.ignored):
            return [j for j in unlabelled if j not in self.ignored], label
        if width == full_width - 1 and len(self.ignored) > 1:  # with one, the extra column might be the label
            return [k for k, j in enumerate(unlabelled) if j not in self.ignored], None
        raise ValueError(
            f"{table.source} has {width} columns, which cannot be matched by name. Give the {self.n_columns} "
            f"feature columns alone, or all {full_width} columns in the order of training, label included."
        )

    def _is_consistent(self) -> bool:
        names = [*(self.columns or ()), *(name for _, categories in self.categories for name in categories)]
        positions = {*self.ignored, self.label_position} - {None}
        vectors = [np.array(vector, dtype=float) for vector in (self.mean, self.scale) if vector is not None]
        return (
            isinstance(self.n_columns, int)
            and self.n_columns > 0
            and (self.columns is None or len(self.columns) == self.n_columns)
            and all(isinstance(name, str) for name in [*names, self.label or ""])
            and all(j in range(self.n_columns) and categories for j, categories in self.categories)
            and all(j in range(self.n_columns + len(positions)) for j in positions)
            and all(vector.shape == (self.n_features,) and np.isfinite(vector).all() for vector in vectors)
            and (self.mean is None if self.scale is None else min(self.scale) > 0)
            and self.index_base in (None, 0, 1)
        )


def encode_columns(schema: Schema, columns: Sequence[Column]) -> Array:
    """The source columns as a numeric matrix, with a 0/1 column for each category."""
    n = len(columns[0].rows)
    categories = dict(schema.categories)
    description = f"A table of {n:,} rows and {schema.n_features:,} features"
    require_memory(9 * n * schema.n_features, description, "Split the file, or leave out columns.")
    features = [
        column.to_indicators(categories[j]) if j in categories else column.to_numbers()
        for j, column in enumerate(columns)
    ]
    # A block of rows stays in the CPU cache while it is transposed, and no second copy is made.
    X = np.empty((n, schema.n_features))
    for start in range(0, n, BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        X[block] = np.vstack([feature[..., block] for feature in features]).T
    return X


def standardize_features(schema: Schema, X: Matrix) -> Matrix:
    if schema.scale is None:
        return X
    scale = np.array(schema.scale)
    if schema.mean is not None:
        return (to_dense(X) - np.array(schema.mean)) / scale
    if is_sparse(X):
        return sp.csr_array((X.data / scale[X.indices], X.indices, X.indptr), shape=X.shape)
    return X / scale


def _match_names(table: Table, names: tuple[str, ...]) -> Sequence[int]:
    if tuple(table.names or ())[: len(names)] == names:
        return range(len(names))
    positions = [table.find_name(name) for name in names]
    if absent := [name for name, position in zip(names, positions, strict=True) if position is None]:
        raise ValueError(
            f"{table.source} lacks the training columns {format_list(absent)}. Its columns are "
            f"{format_list(table.names or ())}. Add or rename them."
        )
    return [position for position in positions if position is not None]


def _match_libsvm_width(raw: ArrayData, width: int, drop_extra: bool) -> Matrix:
    """A LIBSVM file does not state its width, so give it that of the training file."""
    X: sp.csr_array = raw.X
    if X.shape[1] <= width:
        return sp.csr_array((X.data, X.indices, X.indptr), shape=(X.shape[0], width))
    rows, columns = X[:, width:].nonzero()
    if len(rows) and not drop_extra:
        end = width + (raw.index_base or 0)
        raise ValueError(
            f"{raw.locate_row(int(rows[0]))} has the feature {end + columns[0]}, but those of training "
            f"end at {end - 1}. Pass {format_option('drop_extra')} to leave such features out."
        )
    return X[:, :width]


def _get_complete_labels(y: Column | None) -> Array | None:
    return None if y is None or y.missing.any() or not len(y.rows) else y.to_labels()


def _convert_nested(container: type, value: Any) -> Any:
    """The value with every list or tuple in it converted to `container`."""
    if isinstance(value, list | tuple):
        return container(_convert_nested(container, item) for item in value)
    return value
