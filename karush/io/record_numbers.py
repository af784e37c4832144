"""Find a feature that only numbers the data points."""

import numpy as np

from karush.core.arrays import Matrix, is_sparse, to_dense

MIN_ROW_COUNT = 8
MIN_UNORDERED_ROW_COUNT = 100  # in fewer rows, integer measurements often all differ


def find_record_number_column(X: Matrix) -> int | None:
    """The index of the first column that looks like record numbers, or None.

    Such a column holds a different integer in every row. With few rows, the integers must also be sorted
    or nearly consecutive. A measurement can pass this test, so report the result as a suspicion.
    """
    row_count = X.shape[0]
    if row_count < MIN_ROW_COUNT:
        return None
    # At most one of the distinct integers is zero, which excludes most columns cheaply.
    nonzero_counts = X.count_nonzero(axis=0) if is_sparse(X) else np.count_nonzero(X, axis=0)
    candidates = np.flatnonzero(nonzero_counts >= row_count - 1)
    head = to_dense(X[:MIN_ROW_COUNT][:, candidates])
    for j in candidates[(head % 1 == 0).all(axis=0)]:
        column = to_dense(X[:, [j]]).ravel()
        if (column % 1).any() or len(np.unique(column)) < row_count:
            continue
        is_sorted = abs(np.sign(np.diff(column)).sum()) == row_count - 1
        if is_sorted or np.ptp(column) < 1.25 * row_count or row_count >= MIN_UNORDERED_ROW_COUNT:
            return int(j)
    return None
