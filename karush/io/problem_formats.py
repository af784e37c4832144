"""The readers and writers of problem files: MATLAB through SciPy, and MPS, QPS and LP through HiGHS."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np
import scipy.io
import scipy.sparse as sp

from karush.core.arrays import to_dense
from karush.core.errors import UnsupportedProblemError
from karush.io.problem_data import QuadraticProgram

MATLAB_ARRAYS = ("P", "q", "A", "l", "u")
MATLAB_INFINITY = 1e20
MIN_INFINITE_BOUND = 1e19  # some files of Maros and Mészáros have a rounded 1e20


def read_matlab(path: Path) -> QuadraticProgram:
    with path.open("rb") as file:
        try:
            arrays = scipy.io.loadmat(file, spmatrix=False)
        except Exception as error:  # SciPy raises many types for damaged input
            raise ValueError(f"it cannot be read as a MATLAB file ({error})") from error
    if missing := [name for name in MATLAB_ARRAYS if name not in arrays]:
        raise ValueError(f"it lacks {', '.join(missing)}, of min ½xᵀPx + qᵀx + r subject to l ≤ Ax ≤ u")
    arrays.setdefault("r", np.zeros(1))
    for name in (*MATLAB_ARRAYS, "r"):
        if arrays[name].dtype.kind not in "biuf" or arrays[name].ndim > 2:
            raise ValueError(f"{name} is not a matrix of real numbers")
        if sp.issparse(arrays[name]):
            arrays[name].tocsc().check_format()  # an index out of range would crash a later product
    P, A = (sp.csr_array(arrays[name], dtype=float) for name in "PA")
    q, r, lower, upper = (to_dense(arrays[name]).ravel().astype(float) for name in "qrlu")
    n = len(q)
    m = A.shape[0]
    if not m:
        A = sp.csr_array((0, n))
    shapes = {"P": (P, (n, n)), "A": (A, (m, n)), "l": (lower, (m,)), "u": (upper, (m,)), "r": (r, (1,))}
    for name, (array, expected) in shapes.items():
        if array.shape != expected:
            raise ValueError(
                f"{name} has the shape {array.shape}, but {n} entries in q and {m} rows in A need {expected}"
            )
    lower[lower <= -MIN_INFINITE_BOUND] = -np.inf
    upper[upper >= MIN_INFINITE_BOUND] = np.inf
    return QuadraticProgram((P + P.T) / 2, q, r.item(), A, lower, upper)


def write_matlab(program: QuadraticProgram, file: BinaryIO) -> None:
    m, n = program.A.shape
    arrays = {"P": program.P.tocsc(), "q": program.q, "r": program.r, "A": program.A.tocsc(), "n": n, "m": m}
    arrays["l"] = np.maximum(program.lower, -MATLAB_INFINITY)
    arrays["u"] = np.minimum(program.upper, MATLAB_INFINITY)
    scipy.io.savemat(file, arrays, do_compression=True, oned_as="column")


class HighsSession:
    """HiGHS with its log captured, since it skips what it cannot parse and says so only there."""

    def __init__(self, directory: str, suffix: str) -> None:
        import highspy

        self.path = Path(directory, "problem.lp" if suffix == ".lp" else "problem.mps")
        self.log_path = Path(directory, "log")
        self.highs = highspy.Highs()
        self.highs.setOptionValue("log_to_console", False)
        self.highs.setOptionValue("log_file", str(self.log_path))
        self.highs.setOptionValue("small_matrix_value", 1e-12)  # the least that it takes

    def check_status(self, status: Any) -> None:
        """Raise ValueError for an error, or for an entry that was ignored."""
        self.highs.setOptionValue("log_file", "")  # closes the file
        lines = self.log_path.read_text(errors="replace").replace(str(self.path), "the file").splitlines()
        messages = [line.partition(":")[2].strip() for line in lines if line.startswith(("ERROR", "WARNING"))]
        ignored = [text for text in messages if "ignored" in text and "1e-12" not in text]
        if status.name == "kError" or ignored:
            raise ValueError(f"HiGHS reports: {'; '.join((ignored or messages or ['an error'])[:3])}")


def read_with_highs(content: bytes, suffix: str) -> QuadraticProgram:
    """The bounds on the variables become the last rows of A."""
    last_keyword = b"END" if suffix == ".lp" else b"ENDATA"
    if last_keyword not in content.upper().split():
        raise ValueError(f"it has no {last_keyword.decode()} line, so it is truncated or in another format")
    with TemporaryDirectory(prefix="karush-") as directory:
        session = HighsSession(directory, suffix)
        session.path.write_bytes(content)
        session.check_status(session.highs.readModel(str(session.path)))
    model = session.highs.getModel()
    lp = model.lp_
    if count := sum(kind.name != "kContinuous" for kind in lp.integrality_):
        raise UnsupportedProblemError(
            f"The problem has integer or semi-continuous variables ({count} of {lp.num_col_}), and karush "
            "checks continuous problems only."
        )
    n = lp.num_col_
    A = _to_sparse(lp.a_matrix_, lp.num_row_, n)
    triangle = _to_sparse(model.hessian_, n, n) if model.hessian_.dim_ else sp.csr_array((n, n))
    return QuadraticProgram(
        sp.csr_array(triangle + triangle.T - sp.diags_array(triangle.diagonal())),
        np.array(lp.col_cost_),
        lp.offset_,
        sp.csr_array(sp.vstack([A, sp.eye_array(n)])),
        np.r_[lp.row_lower_, lp.col_lower_],
        np.r_[lp.row_upper_, lp.col_upper_],
        lp.sense_.name == "kMaximize",
    )


def write_with_highs(program: QuadraticProgram, suffix: str, file: BinaryIO) -> None:
    import highspy

    m, n = program.A.shape
    model = highspy.HighsModel()
    lp = model.lp_
    lp.num_row_ = m
    lp.num_col_ = n
    lp.offset_ = program.r
    lp.col_cost_ = program.q
    lp.col_lower_ = np.full(n, -np.inf)
    lp.col_upper_ = np.full(n, np.inf)
    lp.row_lower_ = program.lower
    lp.row_upper_ = program.upper
    _fill_from_sparse(lp.a_matrix_, program.A)
    if program.P.count_nonzero():
        model.hessian_.dim_ = n
        _fill_from_sparse(model.hessian_, sp.tril(program.P))
    with TemporaryDirectory(prefix="karush-") as directory:
        session = HighsSession(directory, suffix)
        status = session.highs.passModel(model)
        if status.name != "kError":
            status = session.highs.writeModel(str(session.path))
        session.check_status(status)
        file.write(session.path.read_bytes())


def _to_sparse(matrix: Any, row_count: int, column_count: int) -> sp.csr_array:
    columns = sp.csc_array((matrix.value_, matrix.index_, matrix.start_), (row_count, column_count), float)
    return sp.csr_array(columns)


def _fill_from_sparse(matrix: Any, values: sp.sparray) -> None:
    columns = sp.csc_array(values)
    matrix.start_ = columns.indptr
    matrix.index_ = columns.indices
    matrix.value_ = columns.data
