"""The normal matrix of CSR rows, compiled by numba."""

import numpy as np

from karush.core.arrays import Array
from karush.kernels.compiled import compile_cached


@compile_cached
def fill_outer_products(indptr: Array, columns: Array, values: Array, d: Array, H: Array) -> None:
    """H ← Σdᵢaᵢaᵢᵀ, for H = 0 and the rows of a CSR matrix with sorted columns."""
    for i in range(len(d)):
        if d[i] == 0:
            continue
        first = np.uint64(indptr[i])
        last = np.uint64(indptr[i + 1])
        if (last - first) % np.uint64(2):
            H[columns[first], columns[first]] += d[i] * values[first] ** 2
        # Two rows of the lower triangle at a time, which halves the reads of columns and values.
        for k in range(np.int64(first + (last - first) % np.uint64(2)), np.int64(last), 2):
            row = np.uint64(columns[k])
            next_row = np.uint64(columns[k + 1])
            factor = d[i] * values[k]
            next_factor = d[i] * values[k + 1]
            for entry in range(first, np.uint64(k + 1)):
                column = np.uint64(columns[entry])
                value = values[entry]
                H[row, column] += factor * value
                H[next_row, column] += next_factor * value
            H[next_row, next_row] += next_factor * values[k + 1]
    for i in range(len(H)):
        for j in range(i):
            H[j, i] = H[i, j]
