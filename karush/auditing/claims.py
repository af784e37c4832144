"""What an audit certifies, and how a support vector model in LIBSVM's layout splits into such claims."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from karush.auditing.convergence import FitRecord
from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.core.formatting import format_value
from karush.formulations import EpsilonRegression, Formulation, OneClass, Penalized
from karush.kernels.definitions import Kernel, Precomputed

DEFAULT_EPSILON = 0.1  # of LIBSVM and LIBLINEAR
LAM_NOTE = "The model does not record lam, so it was inferred as the largest α."
OTHER_NU = (
    "The model's Lagrange multipliers have the sum of nu = {:.6g}, not of nu = {:g}: it was fitted with "
    "another nu, on other rows or with other weights, or they were changed afterwards."
)


@dataclass(frozen=True)
class Claim:
    """That `answer`, in the keywords of `ks.audit`, solves `problem` on `data`."""

    problem: Formulation
    data: Data
    answer: dict[str, Any]
    record: FitRecord | None = None  # None unless the answer is a model's
    name: str = ""
    notes: tuple[str, ...] = ()
    is_submission: bool = False
    inferred: str = ""  # "lam" or "epsilon", if the audit must replace its value in `problem`
    constant: float = 0.0  # the value of a further column, whose coefficient is beta0 / constant
    differences: tuple[str, ...] = ()  # between `problem` and the textbook's


def check_classes(data: Data, classes: Array) -> None:
    if not np.array_equal(data.classes, classes):
        raise ValueError(
            f"y has the classes {format_value(data.classes)}, "
            f"and the model {format_value(classes)}. Pass its training data."
        )


def generate_pairwise_claims(
    data: Data,
    order: Array,
    coefficients: Array,
    intercepts: Array,
    kernel: Kernel,
    lam: float | None,
    record: FitRecord,
    nu: float | None = None,
) -> Iterator[Claim]:
    """Yield a claim for each pair of classes, from LIBSVM's layout with a column for every data row.

    `order` lists the classes as the model does. In the pair (i, j), f is positive for class i, whose
    coefficients are in row j − 1, while those of class j are in row i. Without lam, it is read from α: a
    solution of the ν-SVM, divided by ρ, is one of `Penalized` with lam = Σα/(nu·Σw), and conversely.
    """
    weights = data.scatter_to_all_rows(data.weights)
    for intercept, (i, j) in zip(intercepts, combinations(range(len(order)), 2), strict=True):
        rows = np.flatnonzero(np.isin(data.codes, order[[i, j]]))
        c = np.where(data.codes == order[i], coefficients[j - 1], coefficients[i])[rows]
        X = data.X[rows][:, rows] if isinstance(kernel, Precomputed) else data.X[rows]
        pair = Data.from_arrays(X, data.classes[data.codes[rows]], weights[rows])
        pair = replace(pair, precision=data.precision)
        sign = 1 if order[i] > order[j] else -1
        alpha = np.abs(c)[pair.active_indices]
        bound = _get_largest_ratio(alpha, pair)
        notes: tuple[str, ...] = () if lam else (LAM_NOTE,)
        pair_record = record
        if nu and alpha.any():
            differences = _compare_nu(alpha, pair, nu)
            bound = float(alpha.sum() / (nu * pair.weights.sum()))
            notes = (f"The ν-SVM with nu = {nu:g} has the optimality conditions of lam = Σα/(nu·n).",)
            pair_record = replace(
                record, data_differences=record.data_differences or differences, tol_factor=2 * bound
            )
        answer = {"coefficients": sign * c, "beta0": sign * intercept}
        name = " v ".join(map(format_value, pair.classes))
        yield Claim(Penalized(lam=lam or bound, kernel=kernel), pair, answer, pair_record, name, notes)


def _get_largest_ratio(alpha: Array, data: Data) -> float:
    return float((alpha / data.weights).max()) or 1.0


def _compare_nu(alpha: Array, data: Data, nu: float) -> tuple[str, ...]:
    """Σα = nu·n·lam holds at every iteration, and several equal largest values of α show lam."""
    bound = _get_largest_ratio(alpha, data)
    actual = alpha.sum() / (bound * data.weights.sum())
    if np.isclose(alpha / data.weights, bound, rtol=1e-12, atol=0).sum() < 2 or abs(actual / nu - 1) < 1e-6:
        return ()
    return (OTHER_NU.format(actual, nu),)


def build_regression_claim(
    data: Data,
    c: Array,
    beta0: float,
    kernel: Kernel,
    lam: float | None,
    epsilon: float | None,
    record: FitRecord,
) -> Claim:
    """`c` has a value for every data row. A parameter that is None is inferred."""
    bound = _get_largest_ratio(np.abs(c[data.active_indices]), data)
    problem = EpsilonRegression(
        lam=lam or bound, epsilon=DEFAULT_EPSILON if epsilon is None else epsilon, kernel=kernel
    )
    notes = () if lam else (LAM_NOTE,)
    answer = {"coefficients": c, "beta0": beta0}
    return Claim(problem, data, answer, record, notes=notes, inferred="epsilon" * (epsilon is None))


def build_one_class_claim(
    data: Data, c: Array, beta0: float, kernel: Kernel, nu: float | None, record: FitRecord
) -> Claim:
    """`c` is in LIBSVM's scale, where Σc = nu·Σw. Without nu, it is inferred from that."""
    actual = float(c.sum() / data.weights.sum())
    notes = ["LIBSVM's α and ρ were divided by nu·n, so that Σα = 1."]
    if nu is None:
        nu = min(float(f"{actual:.12g}"), 1.0)
        notes.append("The model does not record nu, so it was inferred from Σα = nu·n.")
    elif abs(actual / nu - 1) > 1e-6 and np.all(c[data.active_indices] <= data.weights * (1 + 1e-6)):
        record = replace(record, data_differences=record.data_differences or (OTHER_NU.format(actual, nu),))
    scale = nu * float(data.weights.sum())
    problem = OneClass(nu=nu, kernel=kernel)
    answer = {"coefficients": c / scale, "beta0": beta0 / scale}
    return Claim(problem, data, answer, replace(record, tol_factor=1 / scale), notes=tuple(notes))


def match_support_vectors(data: Data, vectors: Matrix, codes: Array, coefficients: Array) -> Array:
    """Return the support vectors' coefficients at the rows of the data that equal them.

    Equal rows share a coefficient by their weights. LIBSVM writes eight digits, so those are compared.
    In regression, equal rows get their coefficients in the order of their targets.
    """
    rows_by_key = defaultdict(list)
    keys = _generate_row_keys(data.active_X, data.codes[data.active_indices])
    for row, key in zip(data.active_indices, keys, strict=True):
        rows_by_key[key].append(row)
    weights = data.scatter_to_all_rows(data.weights)
    full = np.zeros((len(coefficients), len(data.codes)))
    indices_by_key = defaultdict(list)
    for index, key in enumerate(_generate_row_keys(vectors, codes)):
        indices_by_key[key].append(index)
    for key, indices in indices_by_key.items():
        rows = rows_by_key[key]
        if len(rows) < (1 if data.targets is None else len(indices)):
            raise ValueError(
                f"Support vector {indices[-1]} of the model is no row of X with its label, so the model was "
                "fitted on other rows or labels. Pass its training rows, with the same scaling "
                "and column order."
            )
        if data.targets is None:
            full[:, rows] = np.outer(
                coefficients[:, indices].sum(axis=1), weights[rows] / weights[rows].sum()
            )
        else:
            padded = np.pad(coefficients[0, indices], (0, len(rows) - len(indices)))
            full[0, np.array(rows)[np.argsort(data.targets[rows])]] = np.sort(padded)
    return full


def _generate_row_keys(X: Matrix, codes: Array) -> Iterator[tuple[int, str]]:
    X = sp.csr_array(X).sorted_indices()
    for code, start, end in zip(codes.tolist(), X.indptr[:-1], X.indptr[1:], strict=True):
        cells = zip(X.indices[start:end].tolist(), X.data[start:end].tolist(), strict=True)
        yield code, " ".join(f"{column}:{value:.8g}" for column, value in cells if value)
