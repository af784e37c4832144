"""One against one: the rows of each pair of classes, and their solutions in LIBSVM's layout."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np

from karush.core.arrays import Array
from karush.core.data import Data
from karush.estimators.solving import DualSolution, stack_feature_functions
from karush.kernels.decision_functions import Function
from karush.kernels.definitions import Kernel
from karush.models.pairs import PairFunction

MAX_PAIRED_CLASSES = 1000


def list_class_pairs(data: Data) -> list[tuple[int, int]]:
    if (k := len(data.classes)) > MAX_PAIRED_CLASSES:
        raise ValueError(
            f"{k:,} classes need {k * (k - 1) // 2:,} SVMs, one for each pair, and the limit is "
            f"{MAX_PAIRED_CLASSES:,} classes. Merge classes, or use logistic regression."
        )
    return list(combinations(range(k), 2))


def group_rows_by_class(data: Data) -> list[Array]:
    """For each class, the indices of its rows among the active ones."""
    codes = data.codes[data.active_indices]
    order = codes.argsort(kind="stable")
    return [order[start:stop] for start, stop in pairwise([0, *np.bincount(codes).cumsum().tolist()])]


def select_pair_data(data: Data, members: list[Array], pair: tuple[int, int]) -> Data:
    """The rows of two classes. Of many classes the earlier is the positive one, as in scikit-learn."""
    if len(data.classes) == 2:
        return data
    i, j = pair
    indices = np.concatenate([members[i], members[j]])
    y = np.ones(len(indices))
    y[len(members[i]) :] = -1
    return replace(
        data,
        codes=(data.codes == i).view(np.int8),
        classes=data.classes[[j, i]],
        active_indices=data.active_indices[indices],
        y=y,
        weights=data.weights[indices],
    )


def arrange_dual_coefficients(data: Data, solutions: Sequence[DualSolution]) -> tuple[Array, Array, Array]:
    """The support vectors class by class, their counts, and each one's c against every other class."""
    k = len(data.classes)
    used = np.zeros(len(data.codes), dtype=bool)
    for solution in solutions:
        used[solution.rows] = True
    support = np.flatnonzero(used)
    support = support[np.argsort(data.codes[support], kind="stable")]
    support_index = np.zeros(len(used), dtype=int)
    c = np.zeros((len(support), k - 1))
    support_index[support] = np.arange(len(support))
    for (i, j), solution in zip(list_class_pairs(data), solutions, strict=True):
        c[support_index[solution.rows], np.where(data.codes[solution.rows] == i, j - 1, i)] = solution.c
    return support, np.bincount(data.codes[support], minlength=k), c


def build_joint_function(
    kernel: Kernel, data: Data, solutions: Sequence[DualSolution], support: Array, counts: Array, c: Array
) -> Function | PairFunction:
    """One function with a column for each pair, given the result of `arrange_dual_coefficients`."""
    if len(solutions) == 1:
        return solutions[0].build_function(kernel, data)
    if stacked := stack_feature_functions(solutions):
        return stacked
    b = np.array([solution.beta0 for solution in solutions])
    return PairFunction(kernel, kernel.select_centres(data.X, support), counts, c, b)
