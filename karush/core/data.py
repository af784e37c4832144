"""Rows, targets and weights, validated once."""

import math
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from karush.core.arrays import (
    EPS,
    Array,
    Matrix,
    compute_column_maxima,
    estimate_center,
    is_sparse,
    select_rows,
    shift_rows,
)
from karush.core.formatting import format_value
from karush.core.memory import require_memory
from karush.core.threads import parallel_map, split_range

type TargetType = Literal["binary", "multiclass", "real", "none"]
type Task = Literal["classification", "regression", "outlier detection"]

LARGEST_VALUE = 1e100  # beyond this, squared distances come close to overflow
MAX_CLASS_COUNT = 2000
MAX_COPIED_ENTRIES = 2**19
CHECKSUM_BLOCK_SIZE = 2**15


@dataclass(frozen=True)
class Data:
    """Rows of weight 0 take no part in a problem, so `y` and `weights` cover the `active_indices` only."""

    X: Matrix  # every row
    codes: Array  # every row's index into `classes`; 0 without classes
    classes: Array  # the original labels, sorted; empty for real or absent targets
    active_indices: Array  # the rows of positive weight
    y: Array  # ±1 for two classes (+1 is the later), one-hot rows for more, real targets, or ones if absent
    weights: Array
    columns: tuple[str, ...] | None = None
    precision: float = EPS  # of the numbers as they were given
    checksums: tuple[Array, list[int]] | None = None  # an X shared with the caller, and its hashes by block
    targets: Array | None = None  # every row's real target

    @classmethod
    def from_arrays(
        cls,
        X: Matrix | ArrayLike,
        y: ArrayLike | None,
        weights: ArrayLike | None = None,
        *,
        target_type: TargetType = "binary",
    ) -> Data:
        """Validate the caller's arrays."""
        matrix = as_matrix(X)
        n = matrix.shape[0]
        if y is None and target_type != "none":
            raise ValueError("y is None, but this problem needs a label or a target for each row of X.")
        if target_type in ("real", "none"):
            classes = np.empty(0)
            codes = np.zeros(n, dtype=int)
            targets = np.ones(n) if target_type == "none" else _as_real_column("y", y, n)
        else:
            classes, codes = _encode_labels(_as_column("y", y, n), target_type == "multiclass")
            targets = 2.0 * codes - 1 if len(classes) == 2 else _encode_one_hot(codes, classes)
        w = np.ones(n) if weights is None else _as_weights(weights, codes, classes)
        active_indices = np.arange(n) if weights is None else np.flatnonzero(w)
        real_targets = targets if target_type == "real" else None
        if len(active_indices) < n:
            targets = targets[active_indices]
            w = w[active_indices]
        return cls(
            matrix,
            codes,
            classes,
            active_indices,
            targets,
            w,
            get_column_names(X),
            get_precision(X),
            targets=real_targets,
        )

    @property
    def task(self) -> Task:
        if len(self.classes):
            return "classification"
        return "outlier detection" if self.targets is None else "regression"

    @property
    def active_X(self) -> Matrix:
        is_complete = len(self.active_indices) == len(self.codes)
        return self.X if is_complete else select_rows(self.X, self.active_indices)

    @property
    def encoded_targets(self) -> Array:
        """A y for the active rows that `from_arrays` turns into `self.y`."""
        return self.codes[self.active_indices] if len(self.classes) else self.y

    def to_arrays(self) -> tuple[Matrix, Array, Array]:
        """X, y and weights from which `from_arrays` builds the same data, in the original precision."""
        X = self.X.astype(np.float32) if self.precision == np.finfo(np.float32).eps else self.X
        y = self.classes[self.codes] if len(self.classes) else self.scatter_to_all_rows(self.y)
        y = y if self.targets is None else self.targets
        is_rounded = X is not self.X and (X != self.X).sum()  # a DataFrame can mix float32 with other types
        return self.X if is_rounded else X, y, self.scatter_to_all_rows(self.weights)

    def detach_from_caller(self) -> Data:
        """Data for a result to keep: a small X is copied, and a large one gets checksums."""
        if self.checksums and self.checksums[0] is self.X:
            return self.check_unchanged()
        if is_sparse(self.X):  # `as_matrix` has copied it
            return self
        if self.X.size <= MAX_COPIED_ENTRIES:
            return replace(self, X=self.X.copy())
        return replace(self, checksums=(self.X, _compute_checksums(self.X)))

    def check_unchanged(self) -> Data:
        """Return this data, unless the caller has modified its X since `detach_from_caller`."""
        if self.checksums and self.checksums[0] is self.X and self.checksums[1] != _compute_checksums(self.X):
            raise ValueError(
                "X has changed since this result was computed, and it was too large to keep a copy of. "
                "Solve again, on X.copy() if X must change afterwards."
            )
        return self

    def scatter_to_all_rows(self, values: Array) -> Array:
        """Values at the active rows, with zeros at the others."""
        full = np.zeros((len(self.codes), *values.shape[1:]))
        full[self.active_indices] = values
        return full


def _compute_checksums(X: Array) -> list[int]:
    """For each block, a random linear form in its bits modulo 2⁶⁴, at three times the speed of a CRC."""
    words = X.ravel().view(np.uint64)
    factors = np.random.PCG64(0).random_raw(CHECKSUM_BLOCK_SIZE) | 1  # odd, so no single change is lost

    def hash_block(block: slice) -> int:
        mixed = words[block] >> 32  # without the shift, two changes of sign would cancel
        mixed ^= words[block]
        return int(np.einsum("i,i", mixed, factors[: len(mixed)]))

    return parallel_map(hash_block, split_range(len(words), CHECKSUM_BLOCK_SIZE), X.size)


def is_standardized(X: Matrix) -> bool:
    """Whether standardising X would change little: its varying columns are near 0 and of size near 1.

    That includes columns scaled to [0, 1] or [-1, 1], and sparse indicator columns. Advise standardising
    only if this is false and X is not a Gram matrix.
    """
    sizes = compute_column_maxima(X)
    spans = compute_column_maxima(shift_rows(X, estimate_center(X)))
    varies = spans > 0
    # A column of unit variance has no entry beyond √n.
    largest = max(10.0, math.sqrt(X.shape[0]))
    return bool(np.all((spans[varies] >= 0.1) & (sizes[varies] <= np.minimum(largest, 10 * spans[varies]))))


def get_column_names(X: object) -> tuple[str, ...] | None:
    names = tuple(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def get_precision(X: Any) -> float:
    """The rounding unit of X's own number type."""
    types = X.dtypes if hasattr(X, "columns") else [getattr(X, "dtype", None)]
    floats = [kind for kind in types if isinstance(kind, np.dtype) and kind.kind == "f"]
    return max(float(np.finfo(kind).eps) for kind in [np.dtype(float), *floats])


def as_matrix(X: Any, name: str = "X") -> Matrix:
    """An array, nested list, DataFrame or sparse matrix as float64 rows of finite numbers."""
    if is_sparse(X):
        _check_shape(X, name)
        matrix = sp.csr_array(X, dtype=float, copy=True)
        matrix.sum_duplicates()
        values = matrix.data
    else:
        matrix = _as_dense(X, name)
        values = matrix
    if values.size and not (values.min() >= -LARGEST_VALUE and values.max() <= LARGEST_VALUE):
        cells = sp.coo_array(matrix)
        first = np.argmin(np.abs(cells.data) <= LARGEST_VALUE)
        value = cells.data[first]
        location = _describe_cell(X, cells.row[first], cells.col[first])
        if np.isfinite(value):
            raise ValueError(f"{name} has {value:g} at {location}. Rescale it to below {LARGEST_VALUE:g}.")
        found = "NaN (a missing value)" if np.isnan(value) else "an infinite value"
        raise ValueError(f"{name} has {found} at {location}. Drop that row or fill in the value.")
    return matrix


def _as_dense(X: Any, name: str) -> Array:
    if isinstance(X, str | PathLike):
        raise ValueError(f"{name} must hold numbers, but it is {X!r}. Read a file with X, y = ks.load(path).")
    try:
        cells = X.to_numpy(na_value=np.nan) if hasattr(X, "iloc") else np.asarray(X)
    except ValueError:
        lengths = [np.size(row) for row in X]
        row = next((i for i, length in enumerate(lengths) if length != lengths[0]), 0)
        raise ValueError(
            f"Row {row} of {name} has {lengths[row]} values and row 0 has {lengths[0]}. "
            "Give every row the same columns."
        ) from None
    _check_shape(cells, name)
    if np.ma.is_masked(X):
        cells = np.where(X.mask, np.nan, cells)
    try:
        return np.ascontiguousarray(cells, dtype=float)
    except TypeError, ValueError:
        for (row, column), cell in np.ndenumerate(cells.astype(object)):
            try:
                float(np.nan if cell is None else cell)
            except TypeError, ValueError:
                raise ValueError(
                    f"{name} has the text {cell!r} at {_describe_cell(X, row, column)}. Drop that column "
                    "or encode it as numbers, for instance with pandas.get_dummies or "
                    "ks.load(..., one_hot=True)."
                ) from None
        raise


def _check_shape(X: Any, name: str) -> None:
    if X.ndim != 2:
        raise ValueError(
            f"{name} must have rows and columns, but its shape is {X.shape}. "
            f"Use {name}.reshape(-1, 1) for one column or {name}.reshape(1, -1) for one row."
        )
    if 0 in X.shape:
        raise ValueError(f"{name} is empty: its shape is {X.shape}.")
    if X.dtype.kind in "cmM":
        raise ValueError(f"{name} holds values of type {X.dtype}. Convert them to real numbers.")


def _describe_cell(X: object, row: int, column: int) -> str:
    names = get_column_names(X)
    return f"row {row}, column {repr(names[column]) if names else column}"


def _as_column(name: str, values: Any, n: int) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} must have one value per row, but its entries differ in length.") from None
    if np.ma.is_masked(values):
        array = np.where(values.mask, np.nan, array.astype(object))
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        array = np.asarray(values, dtype=object)  # or a NaN among text would become "nan"
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must have one value per row, but its shape is {array.shape}.")
    if len(array) != n:
        raise ValueError(f"X has {n} rows but {name} has {len(array)}. Give them the same length.")
    return array


def _encode_labels(labels: Array, many_classes: bool) -> tuple[Array, Array]:
    if labels.dtype.kind in "fO":
        if labels.dtype.kind == "f":
            missing = ~np.isfinite(labels)
        else:
            from pandas import isna

            missing = isna(labels)
        if missing.any():
            row = int(np.argmax(missing))
            kind = "infinite" if str(labels[row]).endswith("inf") else "missing (NaN)"
            raise ValueError(f"The label y at row {row} is {kind}. Drop that row or give it a label.")
    try:
        classes = np.unique(labels)
    except TypeError:
        raise ValueError("y mixes text and numbers. Give all labels one type.") from None
    codes = np.searchsorted(classes, labels)
    classes = np.array(classes.tolist()) if classes.dtype.kind == "O" else classes
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {format_value(classes[0])}. Give rows of two classes.")
    if len(classes) > 2 and not many_classes:
        third = int(np.sort(np.unique(codes, return_index=True)[1])[2])
        raise ValueError(
            f"y has {len(classes)} classes, {format_value(classes)}, and this problem needs two; "
            f"a third first appears at row {third}. Keep two (classes= in ks.load, or --classes), or use "
            "KernelLogistic or ks.SVC, which take many."
        )
    return classes, codes


def _encode_one_hot(codes: Array, classes: Array) -> Array:
    n = len(codes)
    k = len(classes)
    remedy = "If y is a measurement or an ID, choose other labels (--label) or cut it into a few ranges."
    if k > MAX_CLASS_COUNT:
        raise ValueError(f"y has {k:,} classes, and the limit is {MAX_CLASS_COUNT:,}. {remedy}")
    if classes.dtype.kind == "f" and k > max(n / 2, 20) and (classes % 1).any():
        raise ValueError(f"y has {k:,} different values in {n:,} rows, so they are not classes. {remedy}")
    require_memory(8 * n * k, f"A table of {n:,} rows by {k:,} classes", "Use fewer rows or classes.")
    return np.eye(k)[codes]


def _as_real_column(name: str, values: ArrayLike | None, n: int) -> Array:
    return as_matrix(_as_column(name, values, n)[:, None], name)[:, 0].copy()


def _as_weights(weights: ArrayLike, codes: Array, classes: Array) -> Array:
    w = _as_real_column("weights", weights, len(codes))
    if w.min() < 0:
        raise ValueError(f"weights has {w.min():g} at row {w.argmin()}. Weights must not be negative.")
    totals = np.bincount(codes, w)
    if totals.min() == 0 and not len(classes):
        raise ValueError("All weights are zero. Give a row a positive weight.")
    if totals.min() == 0:
        label = format_value(classes[totals.argmin()])
        raise ValueError(f"All weights of class {label} are zero. Give each class a row of positive weight.")
    return w
