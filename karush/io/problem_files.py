"""`load_problem` and `save_problem`: linear and quadratic programmes as files that other tools share."""

import gzip
import zlib
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import scipy.io
from numpy.typing import ArrayLike

from karush.core.arrays import Matrix
from karush.core.errors import UnsupportedProblemError
from karush.io import problem_formats as formats
from karush.io.atomic import open_atomic
from karush.io.problem_data import QuadraticProgram

if TYPE_CHECKING:
    import cvxpy as cp

HIGHS_SUFFIXES = (".mps", ".qps", ".lp")


class Declared(Protocol):
    @property
    def problem(self) -> cp.Problem: ...


class Declarable(Protocol):
    """A formulation, whose package imports this one."""

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declared: ...


def is_problem_file(source: str | PathLike[str]) -> bool:
    """Tell a problem file from a data file. A MATLAB file can be either, so its array names decide."""
    path = Path(source).expanduser()
    if path.suffix.lower() != ".mat":
        return _get_uncompressed_suffix(path) in HIGHS_SUFFIXES
    try:
        names = {name for name, _, _ in scipy.io.whosmat(path)}
    except Exception as error:  # `load_problem` says why, unless the data reader knows the version
        return not isinstance(error, NotImplementedError)
    return len(names & set(formats.MATLAB_ARRAYS)) >= 3


def load_problem(path: str | PathLike[str]) -> cp.Problem:
    """Read a linear or convex quadratic programme from a file.

    Parameters
    ----------
    path : str or path-like
        An .mps, .qps or .lp file, which may be gzipped. Or a .mat file with the arrays P, q, r, A, l and u
        of min ½xᵀPx + qᵀx + r subject to l ≤ Ax ≤ u, in which ±1e20 is infinite.

    Returns
    -------
    cvxpy.Problem
        The problem in one variable named "x". Its constraints are labelled "equal", "lower" and "upper",
        and include the bounds on x.

    Raises
    ------
    ValueError
        If the file is malformed, has integer variables, or is not convex. The message gives the cause.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import karush as ks
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "small.lp")
    ...     _ = path.write_text("max\\n 2 x + 3 y\\nst\\n x + y <= 4\\nend\\n")
    ...     problem = ks.load_problem(path)
    >>> print(f"{problem.solve():.4f}")
    12.0000
    """
    file = Path(path).expanduser()
    suffix = _get_uncompressed_suffix(file)
    if suffix not in HIGHS_SUFFIXES and file.suffix.lower() != ".mat":
        raise ValueError(f"A problem file ends in .mat, .mps, .qps or .lp, but this is {path}.")
    try:
        if suffix == ".mat":
            return formats.read_matlab(file).declare()
        content = gzip.decompress(file.read_bytes()) if file.suffix.lower() == ".gz" else file.read_bytes()
        return formats.read_with_highs(content, suffix).declare()
    except UnsupportedProblemError as error:
        raise UnsupportedProblemError(f"{file.name}: {error}") from None
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a valid problem file: {str(error).rstrip('.')}.") from error


def save_problem(
    path: str | PathLike[str],
    problem: cp.Problem | Declarable,
    X: Matrix | None = None,
    y: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> None:
    """Write a linear or quadratic programme to a file, for other tools.

    The file holds CVXPY's standard form, which may have auxiliary variables. It always minimises: a
    maximised objective is negated, and so is its optimal value.

    Parameters
    ----------
    path : str or path-like
        A .mat, .mps, .qps or .lp file. Only .mat keeps every bit: the others have 15 digits, and omit
        matrix entries below 1e-12.
    problem : cvxpy.Problem or Formulation
        The problem. A formulation needs its data.
    X, y, weights : array-like, optional
        The data of a formulation, as for `ks.solve`.

    Raises
    ------
    ValueError
        If the suffix is unknown, a formulation has no data, or the problem is not a convex quadratic
        programme.

    Examples
    --------
    >>> import tempfile
    >>> import karush as ks
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     ks.save_problem(f"{directory}/svm.qps", ks.Penalized(), [[0], [1], [3], [4]], [0, 0, 1, 1])
    ...     print(f"{ks.load_problem(f'{directory}/svm.qps').solve():.4f}")
    0.5000
    """
    import cvxpy as cp

    if not isinstance(path, str | PathLike):
        raise ValueError(f"save_problem takes the path first, but it got a {type(path).__name__}.")
    suffix = Path(path).suffix.lower()
    if suffix not in (".mat", *HIGHS_SUFFIXES):
        raise ValueError(f"A problem file ends in .mat, .mps, .qps or .lp, but this is {path}.")
    if hasattr(problem, "declare") and X is not None:
        problem = problem.declare(X, y, weights).problem  # type: ignore[arg-type]
    elif X is not None or not isinstance(problem, cp.Problem):
        raise ValueError("save_problem takes a cvxpy.Problem alone, or a formulation with its data X and y.")
    program = QuadraticProgram.from_problem(problem)
    with open_atomic(path) as file:
        if suffix == ".mat":
            formats.write_matlab(program, file)
        else:
            formats.write_with_highs(program, suffix, file)


def _get_uncompressed_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
