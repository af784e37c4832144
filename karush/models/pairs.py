"""One-versus-one: a function for each pair of classes, their votes and their probabilities.

Pairs run (0, 1), (0, 2), ..., (1, 2), ..., and a positive value favours the earlier class, as in LIBSVM.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import scipy
import scipy.sparse as sp

from karush.core.arrays import Array, Matrix
from karush.kernels.decision_functions import compute_few_values
from karush.kernels.definitions import Kernel


@dataclass(frozen=True)
class PairFunction:
    """f(x) = b + Σⱼ cⱼ K(x, centreⱼ) for every pair, with each kernel value computed once."""

    kernel: Kernel
    centres: Matrix  # grouped by class
    counts: Array  # of the centres of each class
    c: Array  # for each centre, a column for each other class
    b: Array

    def __call__(self, X: Matrix) -> Array:
        if len(self.c) and (K := compute_few_values(self.kernel, X, self.centres)) is not None:
            return (self._coefficients_by_pair @ K.T).T + self.b
        f = np.tile(self.b[:, None], X.shape[0])
        if len(self.c):
            gram = self.kernel.gram(X, self.centres)
            ends = np.cumsum(self.counts)
            for pairs, start, end in zip(_index_pairs(len(ends)), ends - self.counts, ends, strict=True):
                f[pairs] += gram.dot(self.c[start:end], columns=np.arange(start, end)).T
        return f.T

    @cached_property
    def _coefficients_by_pair(self) -> Matrix:
        """c with a row for each pair and a column for each centre."""
        centres, others = np.nonzero(self.c)
        pairs = np.repeat(_index_pairs(len(self.counts)), self.counts, axis=0)[centres, others]
        return sp.csr_array((self.c[centres, others], (pairs, centres)), shape=(len(self.b), len(self.c)))


def _index_pairs(k: int) -> Array:
    """Row i holds the indices of the k − 1 pairs that class i is in."""
    indices = np.zeros((k, k), dtype=int)
    indices[np.triu_indices(k, 1)] = np.arange(k * (k - 1) // 2)
    return (indices + indices.T)[~np.eye(k, dtype=bool)].reshape(k, k - 1)


@lru_cache(maxsize=8)
def _list_pair_classes(k: int) -> tuple[Array, Array]:
    """The earlier and the later class of each pair."""
    return np.triu_indices(k, 1)


@lru_cache(maxsize=8)
def _build_incidence_matrices(k: int) -> list[Matrix]:
    """Which class is the earlier of each pair, and which the later, as matrices of 0 and 1."""
    return [sp.eye_array(k, format="csr")[side].T for side in _list_pair_classes(k)]


def _sum_by_class(for_earlier: Array, for_later: Array, k: int) -> Array:
    """For each class, the sum of its values in the pairs that it is in."""
    earlier, later = _build_incidence_matrices(k)
    return (earlier @ for_earlier.T + later @ for_later.T).T


def _count_votes(f: Array, k: int) -> Array:
    wins = f > 0
    if len(f) == 1:  # two sparse products would take half the time of a prediction
        return np.bincount(np.where(wins[0], *_list_pair_classes(k)), minlength=k)[None, :]
    return _sum_by_class(wins, ~wins, k)


def compute_scores(f: Array, k: int) -> Array:
    """The votes, plus a confidence below 1/3 that can only break ties: scikit-learn's "ovr" values."""
    confidence = _sum_by_class(f, -f, k)
    return _count_votes(f, k) + confidence / (3 * (np.abs(confidence) + 1))


def select_by_vote(f: Array, k: int, break_ties: bool) -> Array:
    """Each row's class. A single pair has f > 0 for the later class, as every two-class problem does."""
    if k == 2:
        return (f > 0).astype(int)
    return (compute_scores(f, k) if break_ties else _count_votes(f, k)).argmax(axis=1)


def couple_probabilities(log_odds: Array, k: int) -> Array:
    """pᵢ ∝ 1 / (1 + Σⱼ odds of j against i), which is exact whenever the odds are ratios pⱼ/pᵢ."""
    odds = np.exp(np.clip(log_odds, -600, 600))
    return scipy.special.softmax(-np.log1p(_sum_by_class(1 / odds, odds, k)), axis=1)


def force_argmax(values: Array, class_indices: Array) -> Array:
    """Swap entries in place where needed, so that each row has its maximum at `class_indices`."""
    argmax = values.argmax(axis=1)
    rows = np.flatnonzero(argmax != class_indices)
    maxima = values[rows, argmax[rows]]
    values[rows, argmax[rows]] = values[rows, class_indices[rows]]
    values[rows, class_indices[rows]] = np.nextafter(maxima, np.inf)
    return values
