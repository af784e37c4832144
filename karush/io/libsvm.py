"""LIBSVM's sparse text format: a label, then index:value pairs."""

import io
import re
from contextlib import suppress
from itertools import islice

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array
from karush.io.layout import iterate_lines
from karush.io.table import ArrayData

MAX_FEATURES = 50_000_000
ROW_START = re.compile(r"\s*([^\s,;#]+\s+|[\d,]+\s+)?(qid:\d+\s+)?\d+:[^\s:;]+(\s+\d+:|\s*$|\s*#)")


def is_libsvm(text: str) -> bool:
    """Whether the first lines have index:value pairs. A row of zeros is a label alone."""
    if ":" not in text:
        return False
    lines = (line.partition("#")[0] for line in islice(iterate_lines(text), 200))
    head = [line for line in lines if len(line.split(maxsplit=1)) > 1]
    return 2 * sum(bool(ROW_START.match(line)) for line in head) >= max(len(head), 1)


def read_libsvm(
    text: str, source: str, skip_rows: int, index_base: int | None, feature_count: int | None = None
) -> ArrayData:
    """Indices count from `index_base`; by default from 1, unless the file has an index 0.

    In the precomputed format, index 0 is a serial number and the others are kernel values, one for each
    training row. `feature_count` is the width of the training data, if this file is new data.
    """
    if feature_count:
        text = text.replace(" 0:?", " 0:0")  # LIBSVM allows this serial number in new data
    text = "\n" * min(skip_rows, len(text)) + "".join(text.split("\n", skip_rows)[skip_rows:])

    def locate_row(row: int) -> str:
        lines = (n for n, line in enumerate(iterate_lines(text), 1) if line.partition("#")[0].strip())
        return f"{source}, line {next(islice(lines, row, None))}"

    try:
        X, y = _parse_text(text)
    except ValueError:
        raise ValueError(f"{source}, {_describe_first_error(text)}") from None
    has_zero = X.nnz > 0 and X.indices.min() == 0
    if has_zero and index_base != 0 and _is_precomputed(X, feature_count):
        is_gram = feature_count is None
        if is_gram and (misplaced := X[:, [0]].toarray().ravel() != np.arange(1, len(y) + 1)).any():
            raise ValueError(
                f"{locate_row(int(misplaced.argmax()))}: the rows of a precomputed kernel must be in the "
                "order of their serial numbers (0:1, 0:2, ...). Sort them."
            )
        return ArrayData(X[:, 1:].toarray(), y, locate_row, 1, is_gram)
    if index_base is None:
        index_base = 0 if has_zero else 1
    elif index_base == 1 and has_zero:
        row = X.indptr.searchsorted(X.indices.argmin(), side="right") - 1
        raise ValueError(f"{locate_row(row)} has the index 0, but the training file counted features from 1.")
    X = sp.csr_array((X.data, X.indices - index_base, X.indptr), shape=(len(y), X.shape[1] - index_base))
    return ArrayData(X, y, locate_row, index_base)


def _is_precomputed(X: sp.csr_array, feature_count: int | None) -> bool:
    row_count, column_count = X.shape
    if column_count - 1 != (feature_count or row_count) or np.count_nonzero(X.indices == 0) != row_count:
        return False
    return bool(feature_count) or np.array_equal(np.sort(X.data[X.indices == 0]), np.arange(1, row_count + 1))


def _parse_text(text: str) -> tuple[sp.csr_array, Array]:
    from sklearn.datasets import load_svmlight_file

    with suppress(OverflowError):
        X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
        if X.shape[1] <= MAX_FEATURES + 1:
            return X, y
    raise ValueError(f"a feature index is above the limit of {MAX_FEATURES:,}")


def _describe_first_error(text: str) -> str:
    """scikit-learn does not report which line it rejected, so find that line by bisection."""
    lines = text.split("\n")
    start = 0
    while len(lines) > 1:
        half = len(lines) // 2
        if _find_parse_error(lines[:half]):
            lines = lines[:half]
        else:
            lines = lines[half:]
            start += half
    return (
        f"line {start + 1}: {_find_parse_error(lines)}. A LIBSVM line is a numeric label and then "
        f"index:value pairs in rising order, like '-1 2:0.5 7:1', but this one starts {lines[0][:40]!r}."
    )


def _find_parse_error(lines: list[str]) -> str:
    try:
        _parse_text("\n".join(lines))
    except ValueError as error:
        return str(error).rstrip(".")
    return ""
