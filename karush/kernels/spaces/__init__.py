"""The feature space of a kernel on a training set."""

import numpy as np

from karush.core.arrays import EPS, Matrix, compute_column_maxima, find_distinct_rows, select_rows
from karush.core.data import Data
from karush.core.memory import require_memory
from karush.kernels.caches import LastProduct, RepeatedRows, RowCache, SymmetricGram
from karush.kernels.definitions import AssumePSD, Clipped, Kernel, Linear, Precomputed
from karush.kernels.gram import Gram, StoredGram
from karush.kernels.mercer import (
    ASSUMED_NOTE,
    SAMPLE_ROWS,
    check_assumption,
    check_matrix,
    check_row_limit,
    compute_matrix,
    make_semidefinite,
)
from karush.kernels.spaces.base import Factor, Space
from karush.kernels.spaces.explicit import FeatureSpace, LandmarkSpace
from karush.kernels.spaces.implicit import KernelSpace
from karush.kernels.spaces.indefinite import CentredKernelSpace, IndefiniteSpace

__all__ = [
    "Factor",
    "FeatureSpace",
    "IndefiniteSpace",
    "KernelSpace",
    "LandmarkSpace",
    "Space",
    "build_space",
]

MAX_STORED_ROWS = 700  # up to here, computing the whole Gram matrix once is fastest
MAX_EXPLICIT_FEATURES = 1000
MAX_EXPLICIT_ENTRIES = 5e7
MAX_KERNEL_ROUNDING = 1e-6  # in one kernel value, and so in f for a multiplier of 1
BYTES_PER_COLUMN = 80  # a solve holds ten vectors of the length of a row, however sparse X is
MAX_DIAGONAL = 1e250


def build_space(
    kernel: Kernel, data: Data, *, shift_invariant: bool = True, indefinite: bool = False
) -> Space:
    """Explicit features where they are few, since those can be centred; otherwise kernel values.

    A `shift_invariant` problem has the dual constraint Σc = 0. Only then may the features be centred, and a
    conditionally positive semidefinite kernel is convex. Any other indefinite kernel is refused, or with
    `indefinite` gets an IndefiniteSpace.
    """
    n = len(data.active_indices)
    p = data.X.shape[1]
    require_memory(BYTES_PER_COLUMN * p, f"A problem with {p:,} columns", "Leave out the empty columns.")
    base = kernel.unwrapped.fit_to_data(data)
    if isinstance(base, Linear) or _prefers_explicit_features(base, data):
        space: Space = FeatureSpace(base, data.active_X, shift_invariant=shift_invariant)
    elif base.proven_psd:
        X = base.select_centres(data.X, data.active_indices)
        gram = (
            _build_cached_gram(base, X) if n > MAX_STORED_ROWS else SymmetricGram(base.gram(X, X).get_block())
        )
        space = KernelSpace(base, X, X, gram)
    elif isinstance(kernel, AssumePSD):
        space = _build_assumed_space(base, data) if n > SAMPLE_ROWS else _build_checked_space(base, data)
        space.notes += (ASSUMED_NOTE,)
    else:
        space = _build_checked_space(base, data, isinstance(kernel, Clipped), shift_invariant, indefinite)
    if not space.diagonal.max() <= MAX_DIAGONAL:
        raise ValueError(f"{base} overflows on this data. Rescale X, or lower gamma or the degree.")
    return space


def _prefers_explicit_features(kernel: Kernel, data: Data) -> bool:
    """Whether the features fit in memory, and are few or keep digits that the kernel's values would lose."""
    feature_count = kernel.count_features(data.X.shape[1])
    if len(data.active_indices) * feature_count > MAX_EXPLICIT_ENTRIES:
        return False
    if feature_count <= MAX_EXPLICIT_FEATURES:
        return True
    sizes = compute_column_maxima(data.active_X)
    is_uneven = sizes.max() > 1e3 * sizes[sizes > 0].min(initial=np.inf)
    return is_uneven and EPS * kernel(sizes[None, :]).item() > MAX_KERNEL_ROUNDING


def _build_checked_space(
    kernel: Kernel, data: Data, clip: bool = False, zero_sum: bool = False, indefinite: bool = False
) -> KernelSpace:
    check_row_limit(len(data.active_indices), clip)
    X, centres = _select_training_rows(kernel, data)
    check = check_matrix if indefinite else make_semidefinite
    checked = check(compute_matrix(kernel.gram(X, centres)), kernel.get_precision(data), clip, zero_sum)
    gram = SymmetricGram(checked.K)
    if checked.is_indefinite:
        space: KernelSpace = IndefiniteSpace(kernel, X, centres, gram)
    elif checked.means is not None and checked.centre_weights is not None:
        space = CentredKernelSpace(kernel, X, centres, gram, checked.means, checked.centre_weights)
    else:
        space = KernelSpace(kernel, X, centres, gram, checked.eigenvectors)
    space.perturbation = checked.perturbation
    space.diagonal_shift = checked.shift
    space.notes = checked.notes
    return space


def _build_assumed_space(kernel: Kernel, data: Data) -> KernelSpace:
    X, centres = _select_training_rows(kernel, data)
    precision = kernel.get_precision(data)
    gram = kernel.gram(X, centres)
    asymmetry = check_assumption(gram, precision)
    gram = SymmetricGram(gram.K) if isinstance(gram, StoredGram) else _build_cached_gram(kernel, X)
    space = KernelSpace(kernel, X, centres, gram)
    space.perturbation = asymmetry
    return space


def _select_training_rows(kernel: Kernel, data: Data) -> tuple[Matrix, Matrix]:
    """The two arguments of `kernel.gram` for the rows of positive weight."""
    centres = kernel.select_centres(data.X, data.active_indices)
    return data.active_X if isinstance(kernel, Precomputed) else centres, centres


def _build_cached_gram(kernel: Kernel, X: Matrix) -> Gram:
    """K(X, X), with no value computed twice where that can cheaply be avoided."""
    first, group = find_distinct_rows(X)
    distinct = X if len(first) == len(group) else select_rows(X, first)
    gram = LastProduct(RowCache(kernel.gram(distinct, distinct)))
    return gram if distinct is X else RepeatedRows(gram, group)
