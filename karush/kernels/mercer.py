"""Mercer's condition: a problem is convex only if the Gram matrix is symmetric and positive semidefinite."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import EPS, Array, find_distinct_rows, sum_by_group
from karush.core.data import Data, as_matrix, get_precision
from karush.core.deadline import get_active_deadline
from karush.core.interruptible import run_interruptibly
from karush.core.memory import require_memory
from karush.core.threads import parallel_map, split_range
from karush.display.result import Result, Table
from karush.kernels.cholesky import is_nearly_low_rank, is_positive_definite
from karush.kernels.definitions import Clipped, KernelLike, as_kernel
from karush.kernels.gram import Gram

MAX_CHECKED_ROWS = 20_000  # for a Cholesky factorisation: 3.2 GB, and about a minute
MAX_EIGENVALUE_ROWS = 5000  # for an eigendecomposition
SAMPLE_ROWS = 1000  # a sample can refute an assertion, and proves nothing
PRECISION_SAMPLE_SIZE = 4096  # the entries from which the stored precision is inferred
MIN_STORED_DIGITS = 4  # after the leading one; a matrix with fewer is taken to be exact
MAX_STORED_DIGITS = 10
MAX_SHIFT_HALVINGS = 9  # of the tolerance, for the first diagonal shift that is tried
BLOCK_SIZE = 256
LANCZOS_STEPS = 30
EIGH_SECONDS = 3e-10  # per n³

CLIPPED_NOTE = "The Gram matrix's negative eigenvalues were set to zero."
CENTRED_NOTE = "The kernel is positive semidefinite only on Σc = 0, which is all that the dual needs."
ASSUMED_NOTE = "The bounds rest on the user's assertion (AssumePSD) that the kernel is positive semidefinite."
ASSUME_ADVICE = "If you know that the kernel is positive semidefinite, assert that with ks.AssumePSD(kernel)."


@dataclass(frozen=True, repr=False)
class MercerCheck(Result):
    """The eigenvalues of a Gram matrix, as `mercer` returns them.

    Attributes
    ----------
    eigenvalues : ndarray
        In ascending order.
    tolerance : float
        How far below zero rounding in the matrix can move the smallest eigenvalue.
    clipped : bool
        Whether negative eigenvalues were set to zero, because the kernel is `Clipped`.
    """

    eigenvalues: Array
    tolerance: float
    clipped: bool = False

    @property
    def positive_semidefinite(self) -> bool:
        """Whether no eigenvalue is below −tolerance."""
        return bool(self.eigenvalues[0] >= -self.tolerance)

    def format_summary(self) -> str:
        verdict = f"The kernel is {'' if self.positive_semidefinite else 'not '}positive semidefinite"
        return f"{verdict}, with its negative eigenvalues set to zero" if self.clipped else verdict

    def get_summary_fields(self) -> dict[str, Any]:
        smallest, largest = self.eigenvalues[[0, -1]]
        return {"smallest_eigenvalue": smallest, "largest_eigenvalue": largest, "tolerance": self.tolerance}

    def get_columns(self) -> Table:
        return {"eigenvalue": self.eigenvalues}

    def get_printed_columns(self) -> Table:
        return {}


def mercer(kernel: KernelLike, X: ArrayLike) -> MercerCheck:
    """Test Mercer's condition, cᵀKc ≥ 0 for every c, on the Gram matrix K of some rows.

    The verdict allows for rounding at the precision of the kernel's values, as `solve` does. A problem
    with an intercept needs the condition only on Σc = 0, so `solve` accepts some kernels that fail this test.

    Parameters
    ----------
    kernel : Kernel, str or callable
        The kernel. With ``"precomputed"``, X is the Gram matrix.
    X : array-like of shape (n, p)
        Up to 5,000 rows.

    Returns
    -------
    MercerCheck
        The `eigenvalues`, the `tolerance` and the verdict `positive_semidefinite`.

    Raises
    ------
    ValueError
        If the Gram matrix is not symmetric, or X has too many rows.

    Examples
    --------
    >>> import karush as ks
    >>> check = ks.mercer("precomputed", [[1, 2], [2, 1]])
    >>> check.positive_semidefinite, check.eigenvalues
    (False, array([-1.,  3.]))
    """
    kernel = as_kernel(kernel)
    matrix = as_matrix(X)
    n = matrix.shape[0]
    if n > MAX_EIGENVALUE_ROWS:
        raise ValueError(f"mercer takes up to {MAX_EIGENVALUE_ROWS:,} rows; pass a sample of the {n:,}.")
    rows = np.arange(n)
    data = Data(matrix, rows, rows, rows, np.ones(n), np.ones(n), precision=get_precision(X))
    base = kernel.unwrapped.fit_to_data(data)
    K = compute_matrix(base.gram(matrix, base.select_centres(matrix, rows)))
    precision = max(base.get_precision(data), _infer_stored_precision(K))
    _symmetrize_matrix(K, precision)
    tolerances = _compute_tolerances(K, precision)
    eigenvalues = run_interruptibly(np.linalg.eigvalsh, K, estimated_seconds=EIGH_SECONDS / 2 * n**3)
    # Between the least and the greatest tolerance, the verdict depends on the rows that are involved.
    is_borderline = tolerances.min() < -eigenvalues[0] <= tolerances.max()
    is_refuted = is_borderline and not is_positive_definite(K, tolerances)
    tolerance = float(tolerances.min() if is_refuted else tolerances.max())
    clipped = isinstance(kernel, Clipped) and bool(eigenvalues[0] < 0)
    return MercerCheck(np.maximum(eigenvalues, 0) if clipped else eigenvalues, tolerance, clipped)


class DiagonalShift(NamedTuple):
    """What was added to the diagonal of K at its distinct rows. Equal rows share an entry."""

    values: Array
    groups: Array  # for each row, the index of its entry

    def multiply(self, c: Array) -> Array:
        """The change in Kc at each distinct row."""
        return (sum_by_group(self.groups, c, len(self.values)).T * self.values).T


class CheckedMatrix(NamedTuple):
    """A symmetric Gram matrix, the verdict on it, and how it differs from the kernel's own values."""

    K: Array
    eigenvectors: Array | None = None  # those of the positive eigenvalues, if the others were set to zero
    perturbation: float = 0.0  # a bound on any other change to an entry
    notes: tuple[str, ...] = ()
    means: Array | None = None  # if K is doubly centred, the row means that were subtracted
    centre_weights: Array | None = None  # and the weight of each row in those means
    is_indefinite: bool = False
    shift: DiagonalShift | None = None


def check_row_limit(n: int, clip: bool) -> None:
    """Refuse a Gram matrix that is too large to check in full, before it is computed."""
    if clip and n > MAX_EIGENVALUE_ROWS:
        raise ValueError(
            f"Clipping takes up to {MAX_EIGENVALUE_ROWS:,} rows, and there are {n:,}. Use a sample."
        )
    if n > MAX_CHECKED_ROWS:
        raise ValueError(
            "No theorem makes this kernel positive semidefinite, so its whole Gram matrix must be checked. "
            f"That takes up to {MAX_CHECKED_ROWS:,} rows, and there are {n:,}. {ASSUME_ADVICE}"
        )
    require_memory(8 * n * n, f"Checking a Gram matrix of {n:,} rows", ASSUME_ADVICE)


def compute_matrix(gram: Gram) -> Array:
    """All values of a square Gram operator, in a new array."""
    n = gram.shape[0]
    K = np.empty((n, n))
    for rows in _iterate_blocks(n, 2**22 // n):
        gram.get_block(np.arange(rows.start, rows.stop), None, K[rows])
    return K


def check_matrix(K: Array, precision: float, clip: bool, zero_sum: bool = False) -> CheckedMatrix:
    """Check all of K, which is overwritten, and offset negative eigenvalues that rounding explains.

    Larger negative eigenvalues are removed if `clip` is set. With `zero_sum` only cᵀKc on Σc = 0 counts.
    """
    precision = max(precision, _infer_stored_precision(K))
    asymmetry = _symmetrize_matrix(K, precision)
    floor = _compute_tolerances(K, EPS) / 16  # the factorisation's own rounding
    if is_nearly_low_rank(K, floor) or is_positive_definite(K, floor):
        return CheckedMatrix(K, perturbation=asymmetry)
    if clip:
        seconds = EIGH_SECONDS * len(K) ** 3
        K, eigenvectors = run_interruptibly(_clip_eigenvalues, K, estimated_seconds=seconds)
        return CheckedMatrix(K, eigenvectors, asymmetry, (CLIPPED_NOTE,))
    # Equal rows are repaired as one, so that they stay equal.
    first, group = find_distinct_rows(K)
    has_duplicates = len(first) < len(K)
    distinct = K[np.ix_(first, first)] if has_duplicates else K
    checked = _repair_matrix(distinct, floor[first], _compute_tolerances(distinct, precision), zero_sum)
    if checked is None:
        return CheckedMatrix(K, perturbation=asymmetry, is_indefinite=True)
    if has_duplicates:
        for rows in _iterate_blocks(len(K), BLOCK_SIZE):
            K[rows] = distinct[np.ix_(group[rows], group)]
    shift = None if checked.shift is None else DiagonalShift(checked.shift.values, group)
    checked = checked._replace(K=K, perturbation=asymmetry + checked.perturbation, shift=shift)
    if checked.means is None:
        return checked
    return checked._replace(
        means=checked.means[group], centre_weights=1 / (len(first) * np.bincount(group)[group])
    )


def make_semidefinite(K: Array, precision: float, clip: bool, zero_sum: bool = False) -> CheckedMatrix:
    """`check_matrix`, which raises a ValueError if K is indefinite."""
    checked = check_matrix(K, precision, clip, zero_sum)
    if not checked.is_indefinite:
        return checked
    if len(K) <= SAMPLE_ROWS:
        evidence = f"the eigenvalue {np.linalg.eigvalsh(K)[0]:.3g}"
    else:
        bound = min(_bound_smallest_eigenvalue(K), -_compute_tolerances(K, precision).min())
        evidence = f"an eigenvalue of about {bound:.3g} or less"
    raise ValueError(
        f"The kernel is not positive semidefinite: its Gram matrix has {evidence}, so the problem is not "
        "convex. Choose another kernel, or clip the negative eigenvalues with ks.Clipped(kernel) "
        "(clip=True in an estimator, --clip in a command)."
    )


def _repair_matrix(K: Array, floor: Array, tolerances: Array, zero_sum: bool) -> CheckedMatrix | None:
    """Make K semidefinite in place, by a diagonal shift within `tolerances` or by double centring."""
    means = K.mean(axis=1)
    offsets = means - means.mean() / 2  # (PKP)ᵢⱼ = Kᵢⱼ − offsetᵢ − offsetⱼ
    for centring in (None, offsets) if zero_sum else (None,):
        if (shift := _find_least_shift(K, floor, tolerances, centring)) is not None:
            break
    else:
        return None
    checked = CheckedMatrix(K)
    if centring is not None:
        for rows in _iterate_blocks(len(K), BLOCK_SIZE):
            K[rows] -= np.add.outer(offsets[rows], offsets)
        checked = CheckedMatrix(K, None, 8 * EPS * np.abs(means).max(), (CENTRED_NOTE,), means)
    if not shift.any():
        return checked
    K.flat[:: len(K) + 1] += shift
    note = (
        "The Gram matrix is indefinite by no more than the rounding of its entries, so up to "
        f"{shift.max():.1e} was added to its diagonal. At a training row, f is off by that shift times α."
    )
    return checked._replace(
        perturbation=checked.perturbation + shift.max(),
        notes=(*checked.notes, note),
        shift=DiagonalShift(shift, np.arange(len(K))),
    )


def _find_least_shift(K: Array, floor: Array, tolerances: Array, offsets: Array | None) -> Array | None:
    """To a factor of 2, since a shift δ moves f by up to δ·α. None if `tolerances` is not enough."""
    if offsets is not None and is_positive_definite(K, floor, offsets):
        return np.zeros(len(K))
    if not is_positive_definite(K, floor + tolerances, offsets):
        return None

    def find_first(shifts: Iterator[Array], default: Array) -> Array:
        """In ascending order, since a factorisation that fails is the cheaper one."""
        return next((shift for shift in shifts if is_positive_definite(K, floor + shift, offsets)), default)

    # Errors are in proportion to each row's size, or after rounding to decimals the same in all rows.
    by_row = find_first((tolerances / 2**k for k in range(MAX_SHIFT_HALVINGS, 0, -1)), tolerances)
    cap_count = int(np.log2(by_row.max() / by_row.min()))
    return find_first((np.minimum(by_row, 2.0**k * by_row.min()) for k in range(cap_count)), by_row)


def _infer_stored_precision(K: Array) -> float:
    """The relative error of entries that were rounded to float32, to decimals or to significant digits.

    It only limits the diagonal shift that may be tried, so a sample of the entries is enough.
    """
    sample = K.flat[np.linspace(0, K.size - 1, min(K.size, PRECISION_SAMPLE_SIZE)).astype(int)]
    sample = np.abs(sample[sample != 0])
    scale = _get_row_scales(K).min()
    if not (len(sample) and 1e-30 < scale < 1e30 and sample.max() < 1e30):
        return EPS
    precisions = [float(np.finfo(np.float32).eps) if (sample.astype(np.float32) == sample).all() else EPS]
    if (sample % 1).any():  # integers are counts or scores, and exact
        for unit in (scale, np.maximum(sample, 1e-30)):
            power = 10 ** np.floor(np.log10(unit))
            if MIN_STORED_DIGITS <= (digits := _count_decimals(sample / power)) <= MAX_STORED_DIGITS:
                precisions.append(10.0**-digits / 8 * float(np.max(power / unit)))
    return max(precisions)


def _count_decimals(values: Array) -> int:
    """The fewest decimals that represent all of these positive values, or MAX_STORED_DIGITS + 1."""
    for digits in range(MAX_STORED_DIGITS, -1, -1):
        scaled = values * 10.0**digits
        if (np.abs(scaled - scaled.round()) > 8 * EPS * scaled).any():
            return digits + 1
    return 0


def check_assumption(gram: Gram, precision: float) -> float:
    """Raise a ValueError if symmetry, the diagonal or a sample refutes AssumePSD. Returns the asymmetry."""
    indices = np.arange(gram.shape[0])
    diagonal = gram.diagonal()
    sample = np.union1d(np.linspace(0, indices[-1], SAMPLE_ROWS - 1).astype(int), diagonal.argmin())
    K = gram.get_block(sample, sample)
    precision = max(precision, _infer_stored_precision(K))
    scales = np.maximum(np.abs(diagonal), _get_row_scales(K).min())
    asymmetry = _check_symmetry(lambda i, j: gram.get_block(indices[i], indices[j]), scales, precision)
    try:
        make_semidefinite(K, precision, clip=False)
    except ValueError as error:
        raise ValueError(f"A sample of {len(sample):,} rows refutes AssumePSD. {error}") from None
    return asymmetry


def _iterate_blocks(n: int, size: int) -> Iterator[slice]:
    """Slices of range(n), with a check of the active deadline between them."""
    for block in split_range(n, size):
        if block.start:
            get_active_deadline().raise_if_expired()
        yield block


def _get_row_scales(K: Array) -> Array:
    """The size of each row's entries. A diagonal entry can be small by cancellation, or zero in −‖x − z‖."""
    scales = np.abs(K.diagonal())
    neighbours = np.append(np.abs(K.diagonal(1)), 0)
    return np.maximum(scales, max(np.sort(scales)[len(K) // 2], np.sort(neighbours)[(len(K) - 1) // 2]))


def _get_entry_error(precision: float) -> float:
    """The relative error allowed in one entry. In float64, cancellation in a user's formula dominates."""
    return max(precision, 2**15 * EPS)


def _compute_tolerances(K: Array, precision: float) -> Array:
    """The shift of each diagonal entry that offsets rounding: K passes if K + diag(shift) is definite.

    Independent errors of size e in the entries move an eigenvalue by about 2·√n·e. That is taken row by
    row, so that large rows excuse nothing in small ones. No errors of relative size e move an eigenvalue
    by more than e·‖K‖ in the Frobenius norm, which is the smaller bound for few rows.
    """
    with np.errstate(over="ignore"):
        norm = float(np.linalg.norm(K))
    if not np.isfinite(norm):
        raise ValueError("The kernel overflows on this data. Rescale X, or lower gamma or the degree.")
    by_row = 16 * np.sqrt(len(K)) * _get_entry_error(precision) * _get_row_scales(K)
    return np.clip(by_row, 1e-300, max(4 * precision, 1024 * EPS) * norm + 1e-300)


def _check_symmetry(
    get_tile: Callable[[slice, slice], Array], scales: Array, precision: float, out: Array | None = None
) -> float:
    """The largest |Kᵢⱼ − Kⱼᵢ|. Raises a ValueError if rounding in those two entries cannot explain it.

    The tiles of `out` in which they differ are set to (K + Kᵀ)/2.
    """
    tiles = split_range(len(scales), BLOCK_SIZE)
    lengths = np.sqrt(scales)
    relative_error = 64 * _get_entry_error(precision)

    def check_tile(rows: slice, columns: slice) -> float:
        upper = get_tile(rows, columns)
        lower = get_tile(columns, rows).T.copy()
        with np.errstate(invalid="ignore"):  # overflow is reported with the norm
            difference = upper - lower
        largest = float(max(difference.max(), -difference.min()))
        if largest > relative_error * lengths.min() ** 2:
            scale = np.outer(lengths[rows], lengths[columns]) + np.abs(upper + lower)
            excess = np.abs(difference) - relative_error * scale
            row, column = np.unravel_index(excess.argmax(), excess.shape)
            if excess[row, column] > 0:
                i = rows.start + row
                j = columns.start + column
                raise ValueError(
                    f"The kernel is not symmetric: K[{i}, {j}] = {upper[row, column]:.12g} but "
                    f"K[{j}, {i}] = {lower[row, column]:.12g}. Use (K + K.T) / 2 if that is what you mean."
                )
        if largest and out is not None:
            lower += upper
            lower /= 2
            out[rows, columns] = lower
            out[columns, rows] = lower.T
        return largest

    def check_rows(index: int) -> float:
        if index:
            get_active_deadline().raise_if_expired()
        return max(check_tile(tiles[index], columns) for columns in tiles[index:])

    return max(parallel_map(check_rows, range(len(tiles)), len(scales) ** 2))


def _symmetrize_matrix(K: Array, precision: float) -> float:
    """Replace K by (K + Kᵀ)/2 if only rounding makes them differ. Returns the largest difference."""
    return _check_symmetry(lambda i, j: K[i, j], _get_row_scales(K), precision, out=K)


def _clip_eigenvalues(K: Array) -> tuple[Array, Array]:
    """The nearest positive semidefinite matrix, and the eigenvectors of its positive eigenvalues."""
    eigenvalues, eigenvectors = np.linalg.eigh(K)
    is_positive = eigenvalues > 0
    eigenvectors = eigenvectors[:, is_positive]
    root = eigenvectors * np.sqrt(eigenvalues[is_positive])
    return root @ root.T, eigenvectors


def _bound_smallest_eigenvalue(K: Array) -> float:
    """The smallest Ritz value on a Krylov subspace (Lanczos), which is an upper bound."""
    basis = np.empty((len(K), LANCZOS_STEPS))
    products = np.empty_like(basis)
    vector = np.random.default_rng(0).normal(size=len(K))
    for step in range(LANCZOS_STEPS):
        get_active_deadline().raise_if_expired()
        # Householder QR gives an orthogonal direction even where the subspace is invariant.
        basis[:, step] = np.linalg.qr(np.column_stack([basis[:, :step], vector])).Q[:, -1]
        vector = K @ basis[:, step]
        products[:, step] = vector
    return float(np.linalg.eigvalsh(basis.T @ products)[0])
