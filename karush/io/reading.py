"""Read training data: choose the label and the features, and record the choice in a Schema."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from karush.core.arrays import Array, Matrix, compute_column_maxima, is_sparse, scale_matrix, to_dense
from karush.core.data import TargetType
from karush.core.memory import format_bytes, require_memory
from karush.core.parameters import check_choice
from karush.io.columns import Column, check_distinct_codes, drop_missing_rows, find_finite_rows
from karush.io.layout import Layout
from karush.io.schema import Dataset, Schema, encode_columns, standardize_features
from karush.io.sources import Source, read_source
from karush.io.table import ArrayData, Table, format_list, format_option, normalize_name
from karush.io.targets import check_unlabelled, convert_targets, find_target_column, read_label_file

UNNAMED_INDEX = re.compile(r"|unnamed: ?\d+|\.\.\.1")  # the header that pandas and R write over an index
INDEX_NAMES = {"#", "id", "idx", "index", "level_0", "no", "nr", "row", "rowid", "rownames"}
MAX_ONE_HOT_CELLS = 250_000_000
MAX_CENTRED_CELLS = 10_000_000  # centring makes a sparse matrix dense; this many cells take 80 MB
MIN_IDENTIFIER_ROWS = 50  # in fewer rows, categories can all differ by chance


def load(
    source: Source,
    *,
    label: str | int | None = None,
    drop_missing: bool = False,
    one_hot: bool = False,
    classes: Sequence[object] | None = None,
    standardize: bool = False,
    **options: Any,
) -> tuple[Matrix, Array]:
    """Load the features and labels of a data file, or of a built-in data set.

    A column is given by its name, in any letter case, or by its position from 0.

    Parameters
    ----------
    source : str or path-like
        A CSV, Excel, LIBSVM, ARFF, Parquet, MATLAB or NumPy file, which may be compressed (.gz, .bz2, .xz),
        or a built-in name: "separable", "overlapping", "xor", "circles", "moons", "iris", "wine",
        "breast_cancer" or "digits".
    label : str or int, optional
        The column of labels. The default is the one named "label", or else the last that is not ignored.
    drop_missing : bool, default False
        Drop rows with a missing value, which is otherwise an error.
    one_hot : bool, default False
        Make a 0/1 feature of each category of each text column, which is otherwise an error.
    classes : sequence, optional
        Keep only the rows with these labels.
    standardize : bool, default False
        Give each feature mean 0 and standard deviation 1. Large sparse data is scaled but not centred.
    **options
        Further options, which `ks.read` describes in full:

        - `target_type`: "real" for regression targets, or "none" for a file without targets.
        - `label_file`: a second file that holds the labels.
        - `ignore`: the columns to leave out.
        - `categorical`: the columns to one-hot encode even if they are numeric.
        - `index`: whether the first column is a row index, and so is left out.
        - `header`: whether the first row holds column names.
        - `sep`, `decimal`: the separator and the decimal mark.
        - `skip_rows`: the number of lines to skip at the top.
        - `sheet`: the name of a workbook's sheet.
        - `encoding`: the encoding of a text file.
        - `variables`: the names of the features and the labels in a .mat or .npz file.

    Returns
    -------
    X : ndarray or scipy.sparse.csr_array of shape (n, p)
        The features, as float64. Sparse data stays sparse, unless `standardize` centres it.
    y : ndarray of shape (n,) or None
        The original labels: integers, floats or text. None if `target_type` is "none".

    Raises
    ------
    ValueError
        If the file is unreadable, malformed or ambiguous. The message names the line and the remedy.

    Examples
    --------
    >>> import karush as ks
    >>> X, y = ks.load("iris", classes=["setosa", "virginica"])
    >>> X.shape, str(y[0])
    ((100, 4), 'setosa')
    """
    options |= {"label": label, "drop_missing": drop_missing, "one_hot": one_hot, "classes": classes}
    dataset = read(source, standardize=standardize, **options)
    return dataset.X, dataset.y


def read(
    source: Source,
    *,
    label: str | int | None = None,
    drop_missing: bool = False,
    one_hot: bool = False,
    classes: Sequence[object] | None = None,
    standardize: bool = False,
    target_type: TargetType = "multiclass",
    label_file: Source | None = None,
    ignore: Sequence[str | int] | None = None,
    categorical: Sequence[str | int] | None = None,
    index: bool | None = None,
    header: bool | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    skip_rows: int = 0,
    sheet: str | None = None,
    encoding: str | None = None,
    variables: str | Sequence[str] | None = None,
) -> Dataset:
    """Read data as `ks.load` does, with the schema that transforms new data in the same way.

    A column is given by its name, in any letter case, or by its position from 0. By default `index`,
    `header`, `sep` and `decimal` are detected, and an ambiguous file is an error that names the option.

    Parameters
    ----------
    source : str or path-like
        A CSV, Excel, LIBSVM, ARFF, Parquet, MATLAB or NumPy file, which may be compressed (.gz, .bz2, .xz),
        or a built-in name: "separable", "overlapping", "xor", "circles", "moons", "iris", "wine",
        "breast_cancer" or "digits".
    label : str or int, optional
        The column of labels. The default is the one named "label", or else the last that is not ignored.
    drop_missing : bool, default False
        Drop rows with a missing value, which is otherwise an error.
    one_hot : bool, default False
        Make a 0/1 feature of each category of each text column, which is otherwise an error.
    classes : sequence, optional
        Keep only the rows with these labels.
    standardize : bool, default False
        Give each feature mean 0 and standard deviation 1. Large sparse data is scaled but not centred.
    target_type : {"multiclass", "binary", "real", "none"}, default "multiclass"
        The first two read class labels, and "real" reads float64 targets. With "none", `y` is None and
        every column of a file is a feature, unless `label` or `classes` implies a column of labels.
    label_file : str or path-like, optional
        A second file, with one label for each row of `source`. `label` then names a column of that file.
    ignore : sequence of str or int, optional
        The columns to leave out.
    categorical : sequence of str or int, optional
        The columns to one-hot encode even if they are numeric.
    index : bool, optional
        Whether the first column is a row index, and so is left out.
    header : bool, optional
        Whether the first row holds column names.
    sep : str, optional
        The separator: one character, "tab" or "space".
    decimal : {".", ","}, optional
        The decimal mark.
    skip_rows : int, default 0
        The number of lines to skip at the top.
    sheet : str, optional
        The name of a workbook's sheet. It is required if several sheets have data.
    encoding : str, optional
        The encoding of a text file. UTF-8, Windows-1252 and UTF-16 with a byte-order mark do not need it.
    variables : str or sequence of str, optional
        The names of the features and the labels in a .mat or .npz file. "Xval" alone implies "yval".

    Returns
    -------
    Dataset
        The features `X`, the labels `y`, the `schema`, and the indices `rows` of the rows that remain.

    Raises
    ------
    ValueError
        If the file is unreadable, malformed or ambiguous. The message names the line and the remedy.

    Examples
    --------
    >>> import karush as ks
    >>> dataset = ks.read("iris", ignore=[0, 1], standardize=True)
    >>> dataset.schema.feature_names
    ('petal length (cm)', 'petal width (cm)')
    >>> round(dataset.schema.mean[0], 3)
    3.758
    """
    target_kind = check_choice("target_type", target_type, ("multiclass", "binary", "real", "none"))
    layout = Layout(header, sep, decimal, skip_rows, sheet, encoding, variables)
    raw = read_source(source, layout)
    classes, ignore, categorical = map(_as_list, (classes, ignore, categorical))
    has_target = target_kind != "none" or label is not None or bool(classes)
    if isinstance(raw, ArrayData):
        _check_array_options(raw, source, bool(ignore or categorical or index), standardize)
    elif raw.n_rows == 0:
        raise ValueError(f"{source} has no rows of data.")
    ignored = {raw.find_column(key, "ignore") for key in ignore} if isinstance(raw, Table) else set()
    if not has_target and isinstance(raw, Table) and raw.label_position is not None:
        ignored.add(raw.label_position)
    if label_file is None:
        labels, position = _find_labels(raw, source, label, ignored, target_kind if has_target else None)
    else:
        labels, position = read_label_file(label_file, raw, label, layout)
    if target_kind != "real":
        check_distinct_codes(labels, position)
    y = Column.from_table(labels, position, np.arange(labels.n_rows)).select_classes(classes)
    if isinstance(raw, Table):
        target = position if labels is raw else None
        X, y, schema = _convert_table(raw, y, target, ignored, categorical, index, one_hot, drop_missing)
    else:
        X, y, schema = _convert_arrays(raw, y, drop_missing)
    targets = convert_targets(y, target_kind, classes)
    if standardize:
        mean, scale = _compute_mean_and_scale(X)
        centre = None if mean is None else tuple(mean.tolist())
        schema = replace(schema, mean=centre, scale=tuple(scale.tolist()))
    return Dataset(standardize_features(schema, X), targets, schema, y.rows)


def _check_array_options(raw: ArrayData, source: Source, selects_columns: bool, standardize: bool) -> None:
    if 0 in raw.X.shape:
        raise ValueError(f"{source} is empty: X has shape {raw.X.shape}.")
    if selects_columns:
        raise ValueError(
            f"{source} has no named columns. Leave out ignore, categorical and index (--ignore, "
            "--categorical, --index)."
        )
    if raw.is_gram and standardize:
        raise ValueError(f"{source} holds a precomputed kernel. Leave out {format_option('standardize')}.")


def _find_labels(
    raw: Table | ArrayData,
    source: Source,
    label: str | int | None,
    ignored: set[int],
    target_type: str | None,
) -> tuple[Table, int]:
    """The table and the position of the labels. Without a `target_type`, a constant column replaces them."""
    if isinstance(raw, Table):
        positions = [j for j in range(len(raw.columns)) if j not in ignored]
        if label is not None:
            return raw, raw.find_column(label, "label")
        if target_type:
            return raw, find_target_column(raw, positions, target_type == "real")
        check_unlabelled(raw, positions)
        y = np.zeros(raw.n_rows)
    elif label is not None:
        raise ValueError(f"{source} stores its labels separately. Leave out {format_option('label', ...)}.")
    elif target_type is None:
        y = np.zeros(raw.X.shape[0])
    elif raw.y is None:
        raise ValueError(
            f"{source} has no array y of labels. Name it with {format_option('variables', ...)}, or give "
            f"a second file with {format_option('label_file', ...)}."
        )
    else:
        y = raw.y
    return Table(str(source), ["y"], [y], raw.locate_row), 0


def _convert_table(
    table: Table,
    y: Column,
    target: int | None,
    ignored: set[int],
    categorical: Sequence[str | int],
    index: bool | None,
    one_hot: bool,
    drop_missing: bool,
) -> tuple[Matrix, Column, Schema]:
    """`target` is the position of `y` in `table`, or None if it comes from elsewhere."""
    declared = {table.find_column(key, "categorical") for key in categorical}
    remaining = [j for j in range(len(table.columns)) if j not in ignored]
    may_be_index = 0 in remaining and 0 not in {target, *declared}
    if index or (index is None and may_be_index and _detect_index(table)):
        ignored = ignored | {0}
    ignored = ignored - {target}
    positions = [j for j in remaining if j != target and j not in ignored]
    if not positions:
        raise ValueError(
            f"{table.source} has no column of features beside the label. If its separator was not "
            f"detected, pass it as {format_option('sep', ...)}."
        )
    names = tuple(table.names[j] or f"x{j}" for j in positions) if table.names else None
    if names and len(set(names)) < len(names):
        duplicate = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"{table.source} has several columns named {duplicate!r}. Rename them.")

    columns = [Column.from_table(table, j, y.rows) for j in positions]
    *columns, y = drop_missing_rows([*columns, y], drop_missing)
    declared_indices = {k for k, j in enumerate(positions) if j in declared}
    nominal_indices = {k for k, j in enumerate(positions) if j in table.nominal}
    categories = _find_categories(table.source, columns, declared_indices, nominal_indices, one_hot)
    for k, _ in categories:
        check_distinct_codes(table, positions[k])
    label_name = table.names[target] if table.names and target is not None else None
    schema = Schema(len(positions), names, label_name, target, tuple(sorted(ignored)), categories)
    return encode_columns(schema, columns), y, schema


def _convert_arrays(raw: ArrayData, y: Column, drop_missing: bool) -> tuple[Matrix, Column, Schema]:
    (y,) = drop_missing_rows([y], drop_missing)
    X = raw.X if len(y.rows) == raw.X.shape[0] else raw.X[y.rows]
    mask = find_finite_rows(X, y.rows, raw.locate_row, drop_missing, raw.index_base)
    X = X if mask.all() else X[mask]
    y = y.select_rows(mask)
    X = X.take(y.rows, axis=1) if raw.is_gram else X
    return X, y, Schema(X.shape[1], index_base=raw.index_base)


def _detect_index(table: Table) -> bool:
    """Whether the first column is a row index. As a feature, it would leak sorted labels."""
    first = table.columns[0]
    name = normalize_name(table.names[0]) if table.names else None
    is_integer = first.dtype.kind in "iu"
    is_range = is_integer and first[0] in (0, 1) and bool((np.diff(first) == 1).all())
    if name is not None and UNNAMED_INDEX.fullmatch(name):
        if is_integer or (first.dtype == object and len(set(first)) == len(first)):
            return True
        is_ambiguous = True
    elif name in INDEX_NAMES:
        if is_range:
            return True
        is_ambiguous = is_integer and len(set(first)) == len(first)
    else:
        is_ambiguous = is_range and len(first) >= (8 if name is None else 30) and len(table.columns) > 2
    if is_ambiguous:
        raise ValueError(
            f"{table.source}: column {table.get_key(0)!r} looks like an index of the rows. Pass "
            f"{format_option('index')} to leave it out, or {format_option('index', False)} to keep it."
        )
    return False


def _find_categories(
    source: str, columns: Sequence[Column], declared: Collection[int], nominal: Collection[int], one_hot: bool
) -> tuple[tuple[int, tuple[str, ...]], ...]:
    """The index and the categories of each column that is text, or that is declared categorical."""
    text = {
        j: column
        for j, column in enumerate(columns)
        if j not in declared and (j in nominal or column.is_text())
    }
    n = len(columns[0].rows)
    for column in text.values():
        ignore_option = format_option("ignore", [column.key])
        categorical_option = format_option("categorical", [column.key])
        if not one_hot:
            raise ValueError(
                f"{source} has text, such as {column.categories[0]!r}, in column{'s' * (len(text) > 1)} "
                f"{format_list(other.key for other in text.values())}. To make a 0/1 feature of each "
                f"category, pass {format_option('one_hot')}. To leave a column out, pass {ignore_option}. "
                f"If it holds the labels, pass {format_option('label', column.key)}."
            )
        column.check_spelling(f"pass {categorical_option}")
        if len(set(column.distinct[0])) == n >= MIN_IDENTIFIER_ROWS:
            raise ValueError(
                f"{source}: column {column.key!r} has a different value in every row, like an ID. "
                f"Leave it out with {ignore_option}, or pass {categorical_option} to encode it anyway."
            )
    categories = {j: columns[j].categories for j in sorted({*declared, *text})}
    if (cell_count := n * sum(map(len, categories.values()))) > MAX_ONE_HOT_CELLS:
        j = max(categories, key=lambda j: len(categories[j]))
        raise ValueError(
            f"{source}: column {columns[j].key!r} has {len(categories[j]):,} categories, so X would need "
            f"{format_bytes(8 * cell_count)} and exceed the limit of {MAX_ONE_HOT_CELLS:,} cells. "
            f"Leave it out with {format_option('ignore', [columns[j].key])}."
        )
    return tuple(categories.items())


def _compute_mean_and_scale(X: Matrix) -> tuple[Array | None, Array]:
    """Column means (None for large sparse data) and standard deviations (1 for a constant column)."""
    n, p = X.shape
    require_memory(80 * p, f"Standardising {p:,} columns", "Leave out the columns that are empty.")
    # Scaling by a power of two is exact, and prevents overflow in the squares.
    unit = np.ldexp(1.0, np.clip(np.frexp(compute_column_maxima(X))[1], -1000, 1000))
    X = scale_matrix(X, columns=1 / unit)
    if is_sparse(X) and n * p > MAX_CENTRED_CELLS:
        mean = X.sum(axis=0) / n
        squares = np.bincount(X.indices, (X.data - mean[X.indices]) ** 2, minlength=p)
        zero_counts = n - np.bincount(X.indices, minlength=p)
        constant = (X.max(axis=0) - X.min(axis=0)).toarray().ravel() == 0
        return None, np.where(constant, 1.0, unit * np.sqrt((squares + zero_counts * mean**2) / n))
    X = to_dense(X)
    constant = X.max(axis=0) == X.min(axis=0)  # rounding can give a constant a tiny deviation
    return unit * np.where(constant, X[0], X.mean(axis=0)), np.where(constant, 1.0, unit * X.std(axis=0))


def _as_list(values: object) -> list[Any]:
    """A single name or position counts as a list of one."""
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
