"""The inner loops of kernel products, compiled by numba. Unsigned indices spare a test for negative ones."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from karush.core.arrays import Array
from karush.kernels import simd

SUM_COLUMNS = 512  # a longer sequential sum would have a larger rounding error
OPTIONS = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}


def compile_cached(function: Any) -> Any:
    """Compile on first use, and keep the machine code on disk if there is a writable directory."""
    try:
        return njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # the package and the home directory are both read-only
        return njit(**OPTIONS)(function)


@intrinsic
def _count_bits(_context: Any, _word: Any) -> Any:
    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.trunc(builder.ctpop(arguments[0]), context.get_value_type(types.int32))

    return types.int32(types.uint64), generate_code


@compile_cached
def apply_gaussian(tile: Array, scale: float, a: Array, b: Array) -> None:
    """tileᵢⱼ ← 2^(scale·tileᵢⱼ − aᵢ − b₀ⱼ)."""
    for i in range(tile.shape[0]):
        offset = a[i]
        for j in range(0, tile.shape[1], simd.get_lane_count(tile)):
            exponent = scale * simd.load_partial(tile, i, j) - (offset + simd.load_partial(b, 0, j))
            simd.store_partial(tile, i, j, simd.exp2(exponent))


@compile_cached
def compute_gaussian_tile(
    A: tuple, rows: Array, B: tuple, columns: Array, scale: float, c: Array, work: tuple, out: Array
) -> None:
    """Kᵢⱼ = 2^(scale·Aᵢᵀ·Bⱼ − aᵢ − bⱼ), for A and B as CSR arrays followed by the offsets a and b.

    If `c` has a row, K is never stored, and each row of `out` gains the part of K·c₀ from SUM_COLUMNS
    columns. Otherwise K goes into `out`.
    One vector of columns at a time is transposed into `panel`. Its row 0 is zero, its row 1 holds b, and
    `slots` has the row of each feature that those columns use, else 0.
    """
    a_indptr, a_features, a_values, a_offsets = A
    b_indptr, b_features, b_values, b_offsets = B
    panel, slots = work
    lanes = simd.get_lane_count(panel)
    zero = simd.load(panel, 0, 0)
    for start in range(0, len(columns), lanes):
        stop = min(start + lanes, len(columns))
        slot_count = 2
        for j in range(start, stop):
            panel[1, j - start] = b_offsets[columns[j]]
            for k in range(b_indptr[columns[j]], b_indptr[columns[j] + 1]):
                if not slots[b_features[k]]:
                    slots[b_features[k]] = slot_count
                    simd.store(panel, slot_count, 0, zero)
                    slot_count += 1
                panel[slots[b_features[k]], np.uint64(j - start)] = b_values[k]
        for i in range(len(rows)):
            row = np.uint64(rows[i])
            products = zero
            for k in range(a_indptr[row], a_indptr[row + np.uint64(1)]):
                products += a_values[k] * simd.load(panel, slots[a_features[k]], 0)
            values = simd.exp2(scale * products - (a_offsets[row] + simd.load(panel, 1, 0)))
            if len(c):
                out[start // SUM_COLUMNS, i] += simd.reduce_sum(values * simd.load(c, 0, start))
            else:
                simd.store_partial(out, i, start, values)
        for j in range(start, stop):
            for k in range(b_indptr[columns[j]], b_indptr[columns[j] + 1]):
                slots[b_features[k]] = 0


@compile_cached
def multiply_sparse_dense(
    indptr: Array, columns: Array, values: Array, rows: Array, B: Array, tile: Array
) -> None:
    """tile ← A[rows]·B for a CSR matrix A. Four entries of a row at a time save passes over the tile."""
    for i in range(len(rows)):
        for j in range(tile.shape[1]):
            tile[i, j] = 0.0
        k = np.int64(indptr[rows[i]])
        end = indptr[rows[i] + 1]
        while k + 4 <= end:
            c0, c1, c2, c3 = columns[k], columns[k + 1], columns[k + 2], columns[k + 3]
            v0, v1, v2, v3 = values[k], values[k + 1], values[k + 2], values[k + 3]
            for j in range(tile.shape[1]):
                tile[i, j] += v0 * B[c0, j] + v1 * B[c1, j] + v2 * B[c2, j] + v3 * B[c3, j]
            k += 4
        while k < end:
            c0 = columns[k]
            v0 = values[k]
            for j in range(tile.shape[1]):
                tile[i, j] += v0 * B[c0, j]
            k += 1


@compile_cached
def fill_cache_row(i: int, fill_state: tuple) -> None:
    """Compute row i of the kernel matrix into the next free row of `LazyRows.K`.

    `transposed` has a row for each feature and then one of offsets, and is padded to whole vectors.
    """
    storage, cache_indices, transposed, scale = fill_state
    index = cache_indices[-1]
    cache_indices[i] = index
    cache_indices[-1] += 1
    p = len(transposed) - 1
    for j in range(0, storage.shape[1], simd.get_lane_count(storage)):
        product = transposed[0, i] * simd.load(transposed, 0, j)
        for k in range(1, p):
            product += transposed[k, np.uint64(i)] * simd.load(transposed, k, j)
        exponent = scale * product - (transposed[p, i] + simd.load(transposed, p, j))
        simd.store_partial(storage, index, j, simd.exp2(exponent))


@compile_cached
def multiply_sparse_sparse(
    indptr: Array, columns: Array, values: Array, rows: Array, B: tuple, tile: Array
) -> None:
    """tile ← A[rows]·B for CSR matrices A and B."""
    b_indptr, b_columns, b_values, _ = B
    for i in range(len(rows)):
        for j in range(tile.shape[1]):
            tile[i, j] = 0.0
        for k in range(indptr[rows[i]], indptr[rows[i] + 1]):
            column = columns[k]
            value = values[k]
            for entry in range(np.uint64(b_indptr[column]), np.uint64(b_indptr[column + 1])):
                tile[i, np.uint64(b_columns[entry])] += value * b_values[entry]


@compile_cached
def count_shared_bits(A: Array, rows: Array, B: Array, tile: Array) -> None:
    """tileᵢⱼ ← the number of bits that row rowsᵢ of A shares with column j of B."""
    for i in range(len(rows)):
        for j in range(tile.shape[1]):
            tile[i, j] = 0.0
        for k in range(len(B)):
            word = A[rows[i], k]
            if word:
                for j in range(tile.shape[1]):
                    tile[i, j] += _count_bits(word & B[k, j])


@compile_cached
def look_up_distances(A: Array, rows: Array, B: Array, table: Array, c: Array, out: Array) -> None:
    """Kᵢⱼ = table[the number of bits in which row rowsᵢ of A and column j of B differ].

    `c` and `out` are as in `compute_gaussian_tile`. The columns of B come in blocks of 32.
    """
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)  # four columns share a pass over the words
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        for start in range(0, B.shape[1], 32):
            total = 0.0  # short sums keep the rounding error small
            for position in range(start, start + 32, 4):
                j = np.uint64(position)
                d0 = d1 = d2 = d3 = 0
                for k in range(len(B)):
                    d0 += _count_bits(A[row, k] ^ B[k, j])
                    d1 += _count_bits(A[row, k] ^ B[k, j + one])
                    d2 += _count_bits(A[row, k] ^ B[k, j + two])
                    d3 += _count_bits(A[row, k] ^ B[k, j + three])
                v0, v1 = table[np.uint64(d0)], table[np.uint64(d1)]
                v2, v3 = table[np.uint64(d2)], table[np.uint64(d3)]
                if len(c):
                    total += (v0 * c[0, j] + v1 * c[0, j + one]) + (v2 * c[0, j + two] + v3 * c[0, j + three])
                elif position + 4 <= out.shape[1]:
                    out[i, j], out[i, j + one], out[i, j + two], out[i, j + three] = v0, v1, v2, v3
                else:
                    for lane in range(out.shape[1] - position):
                        out[i, position + lane] = (v0, v1, v2, v3)[lane]
            if len(c):
                out[start // SUM_COLUMNS, i] += total


@compile_cached
def gather_block(K: Array, rows: Array, columns: Array, tile: Array) -> None:
    """tile ← K[rows, columns]."""
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(columns)):
            tile[i, j] = K[row, np.uint64(columns[j])]


@compile_cached
def add_rows(K: Array, rows: Array, c: Array, start: int, total: Array) -> None:
    """total += Σᵢ cᵢ·K[rowsᵢ, start:], two rows at a time."""
    offset = np.uint64(start)
    for i in range(0, len(rows), 2):
        other = min(i + 1, len(rows) - 1)
        r0 = rows[i]
        r1 = rows[other]
        c0 = c[i]
        c1 = c[other] * (other - i)
        for j in range(len(total)):
            total[j] += c0 * K[r0, offset + np.uint64(j)] + c1 * K[r1, offset + np.uint64(j)]
