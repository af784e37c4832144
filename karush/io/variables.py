"""Files of named arrays: NumPy's .npz and .npy, and MATLAB's .mat."""

import io
import math
from collections.abc import Collection, Sequence

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array, Matrix, is_sparse, to_dense
from karush.io.files import check_archive, check_expanded_size
from karush.io.table import ArrayData, Table, format_list, format_option

QP_VARIABLES = (
    {"P", "q"},
    {"H", "f"},
    {"Q", "c"},
)  # the objective in OSQP's, quadprog's and CUTEr's notation
NUMPY_ERROR = (
    "{} is damaged or holds Python objects, which are never unpickled ({}). "
    "Save it with numpy.savez(path, X=X.astype(float), y=y), with y as numbers or y.astype(str)."
)
MATLAB_ERROR = "{} is damaged or not a binary MATLAB file ({}). Save it with save('-v7', name, 'X', 'y')."


def read_npy(content: bytes, source: str) -> Table | ArrayData:
    """A matrix of features, or a vector of labels."""
    try:
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # NumPy has no single exception type for a damaged file
        raise ValueError(NUMPY_ERROR.format(source, error)) from None
    return _build_data(source, None, array) if array.ndim == 1 else _build_data(source, array, None)


def read_npz(content: bytes, source: str, variables: Sequence[str] | None) -> Table | ArrayData:
    check_archive(content, source)
    with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
        names = _select_variables(source, archive.files, variables)
        try:
            X, y = (None if name is None else np.asarray(archive[name]) for name in names)
        except Exception as error:  # zipfile, zlib and NumPy each have their own exceptions
            raise ValueError(NUMPY_ERROR.format(source, error)) from None
    return _build_data(source, X, y)


def read_matlab(content: bytes, source: str, variables: Sequence[str] | None) -> Table | ArrayData:
    from scipy.io import loadmat, whosmat

    try:
        entries = {name: (shape, kind) for name, shape, kind in whosmat(io.BytesIO(content))}
    except NotImplementedError:
        raise ValueError(
            f"{source} is a MATLAB v7.3 (HDF5) file, which is not supported. "
            "Save it with save('-v7', name, 'X', 'y')."
        ) from None
    except Exception as error:  # SciPy has no single exception type for a damaged file
        raise ValueError(MATLAB_ERROR.format(source, error)) from None
    if not variables and "X" not in entries and any(names <= entries.keys() for names in QP_VARIABLES):
        raise ValueError(
            f"{source} holds a quadratic program (the variables {format_list(entries)}), not a data set. "
            "Run solvers on it with ks.compare (karush compare)."
        )
    names = _select_variables(source, entries, variables)
    selected = {name: entries[name] for name in names if name is not None}
    # The entry of a logical array does not say whether it is sparse, so only a dense type is counted.
    shapes = [shape for shape, kind in selected.values() if kind not in ("sparse", "logical")]
    check_expanded_size(8 * sum(map(math.prod, shapes)), source)
    try:
        arrays = loadmat(io.BytesIO(content), variable_names=list(selected), spmatrix=False)
        for matrix in filter(is_sparse, arrays.values()):
            matrix.tocsc().check_format(full_check=True)
        X, y = map(arrays.get, names)
        if y is not None and y.dtype == object:  # a cell array, whose empty cells are missing labels
            y = np.array([cell.item() if cell.size else "" for cell in y.flat]).reshape(y.shape)
    except Exception as error:
        raise ValueError(MATLAB_ERROR.format(source, error)) from None
    return _build_data(source, X, y)


def _select_variables(
    source: str, names: Collection[str], variables: Sequence[str] | None
) -> tuple[str | None, str | None]:
    """The names of the features and the labels: by default X and y, or the only pair like Xtest and ytest."""

    def find_variable(name: str) -> str | None:
        return name if name in names else next((n for n in names if n.lower() == name.lower()), None)

    advice = f"Name the features and the labels with {format_option('variables', ...)}."
    if variables:
        if absent := [name for name in variables if find_variable(name) is None]:
            raise ValueError(f"{source} has no array {absent[0]}, only {format_list(names)}. {advice}")
        candidates = [find_variable(variables[0]) or ""]
    else:
        candidates = [X] if (X := find_variable("X")) else [name for name in names if name[:1] in ("X", "x")]
    if not candidates and (y := find_variable("y")):
        return None, y
    if len(candidates) != 1:
        raise ValueError(f"{source} has no array X, only {format_list(names)}. {advice}")
    if variables and len(variables) == 2:
        return candidates[0], find_variable(variables[1])
    return candidates[0], find_variable("y" + candidates[0][1:]) if candidates[0][0] in "Xx" else None


def _build_data(source: str, X: Matrix | None, y: Array | None) -> Table | ArrayData:
    """Labels without features become a table of one column, for use as a label file."""

    def locate_row(row: int) -> str:
        return f"{source}, row {row}"

    if y is not None:
        if y.shape not in ((length := math.prod(y.shape),), (length, 1), (1, length)) or y.dtype.kind in "cV":
            raise ValueError(f"{source}: y must be a vector of labels, not {y.dtype} of shape {y.shape}.")
        y = to_dense(y).ravel()
        y = np.char.decode(y, errors="replace") if y.dtype.kind == "S" else y
    if X is None:
        return Table(source, ["y"], [np.asarray(y)], locate_row)
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise ValueError(f"{source}: X must be a real 2-D array, not {X.dtype} of shape {X.shape}.")
    if y is not None and len(y) != X.shape[0]:
        advice = (
            "Transpose X, so that each row is a data point."
            if len(y) == X.shape[1]
            else "Give each one label."
        )
        raise ValueError(f"{source}: X has {X.shape[0]} rows but y has {len(y)} labels. {advice}")
    X = sp.csr_array(X, dtype=float) if is_sparse(X) else np.ascontiguousarray(X, dtype=float)
    return ArrayData(X, y, locate_row)
