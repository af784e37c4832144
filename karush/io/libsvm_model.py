"""The model files of LIBSVM's svm-train and LIBLINEAR's train: a header, a line SV or w, then numbers."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array, Matrix
from karush.io.files import decode_text, read_bytes
from karush.io.libsvm import read_libsvm
from karush.kernels.definitions import RBF, Kernel, Polynomial, Sigmoid, as_kernel

CLASSIFIER_TYPES = ("c_svc", "nu_svc")
SVM_TYPES = (*CLASSIFIER_TYPES, "one_class", "epsilon_svr", "nu_svr")

type Header = dict[str, list[str]]


@dataclass(frozen=True)
class LibsvmModel:
    """Without classes, f(x) = Σⱼ coefficients[0, j]·k(vectors[j], x) − rho[0]."""

    svm_type: str  # one of SVM_TYPES
    kernel: Kernel
    labels: Array  # in the model's order; empty for regression and one-class models
    counts: Array  # of support vectors, which are grouped by class in that order; empty likewise
    rho: Array  # minus the intercept of each pair of classes, or of the only function
    coefficients: Array  # a row for each class but one (or one row), and a column for each support vector
    vectors: Matrix  # column j holds the file's feature j, so column 0 is usually empty


@dataclass(frozen=True)
class LiblinearModel:
    """f(x) = weights·x + intercepts. With two classes and one row, f is positive for labels[0]."""

    solver_type: str  # as in the file, such as L2R_L1LOSS_SVC_DUAL
    labels: Array  # in the model's order; empty for regression and one-class models
    weights: Array  # one row, or one per class (over two classes, or MCSVM_CS); column j is feature j + 1
    intercepts: Array  # one per row: bias times its weight, −rho for a one-class model, or 0
    bias: float | None  # the constant feature of -B, whose weight is penalised unless -R was given


def read_model_file(source: str | PathLike[str]) -> LibsvmModel | LiblinearModel:
    """Neither format records the training parameters -c, -n, -p, -wi and -e."""
    path = Path(source).expanduser()
    lines = [line.split() for line in decode_text(read_bytes(path), path.name).split("\n") if line.strip()]
    end = next((i for i, line in enumerate(lines) if line in (["SV"], ["w"])), len(lines))
    header = {line[0]: line[1:] for line in lines[:end]}
    if "svm_type" not in header and "solver_type" not in header:
        raise ValueError(
            f"{path.name} is not a LIBSVM or LIBLINEAR model: it has no line svm_type or solver_type."
        )
    parse_model = _parse_libsvm_model if "svm_type" in header else _parse_liblinear_model
    try:
        return parse_model(header, lines[end + 1 :])
    except (KeyError, IndexError, ValueError) as error:
        cause = f"it has no line {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path.name} is damaged: {cause}. Train or copy the model again.") from None


def _parse_libsvm_model(header: Header, lines: list[list[str]]) -> LibsvmModel:
    svm_type = header["svm_type"][0]
    if svm_type not in SVM_TYPES:
        raise ValueError(f"its svm_type {svm_type!r} is unknown")
    is_classifier = svm_type in CLASSIFIER_TYPES
    labels = _parse_numbers(header["label"] if is_classifier else [])
    counts = np.array(header["nr_sv"] if is_classifier else [], dtype=int)
    rho = _parse_numbers(header["rho"])
    k = len(labels) if is_classifier else 2
    if k < 2 or len(counts) != len(labels) or len(rho) != k * (k - 1) // 2 or (counts < 0).any():
        raise ValueError("its lines label, nr_sv and rho disagree on the number of classes")
    vector_count = counts.sum() if is_classifier else int(header["total_sv"][0])
    if vector_count != len(lines):
        raise ValueError(f"it announces {vector_count} support vectors and holds {len(lines)}")
    coefficients = _parse_numbers([line[: k - 1] for line in lines]).reshape(len(lines), k - 1).T
    rows = "\n".join(" ".join(["0", *line[k - 1 :]]) for line in lines)
    vectors = read_libsvm(rows, "after SV", 0, 0).X if lines else sp.csr_array((0, 1))
    kernel = _parse_kernel({key: values[0] for key, values in header.items() if values})
    return LibsvmModel(svm_type, kernel, labels, counts, rho, coefficients, vectors)


def _parse_liblinear_model(header: Header, lines: list[list[str]]) -> LiblinearModel:
    solver_type = header["solver_type"][0]
    is_one_class = solver_type == "ONECLASS_SVM"
    has_labels = not is_one_class and "SVR" not in solver_type
    labels = _parse_numbers(header["label"] if has_labels else [])
    class_count = int(header["nr_class"][0])
    if has_labels and len(labels) != class_count:
        raise ValueError("its lines label and nr_class disagree on the number of classes")
    feature_count = int(header["nr_feature"][0])
    bias = float(_parse_numbers(header["bias"])[0])
    function_count = 1 if class_count == 2 and solver_type != "MCSVM_CS" else class_count
    line_count = feature_count + (bias >= 0)
    if len(lines) != line_count or any(len(line) != function_count for line in lines):
        raise ValueError(
            f"it announces {line_count} lines of {function_count} weights, which it does not hold"
        )
    weights = _parse_numbers(lines).reshape(line_count, function_count).T
    intercepts = bias * weights[:, -1] if bias >= 0 else np.zeros(function_count)
    if is_one_class:
        intercepts = intercepts - _parse_numbers(header["rho"])[0]
    return LiblinearModel(
        solver_type, labels, weights[:, :feature_count], intercepts, bias if bias >= 0 else None
    )


def _parse_numbers(tokens: list[str] | list[list[str]]) -> Array:
    numbers = np.array(tokens, dtype=float)
    if not np.isfinite(numbers).all():
        raise ValueError("it holds a number that is not finite")
    return numbers


def _parse_kernel(header: dict[str, str]) -> Kernel:
    name = header["kernel_type"]
    if name == "polynomial":
        return Polynomial(int(header["degree"]), float(header["coef0"]), float(header["gamma"]))
    if name == "sigmoid":
        return Sigmoid(float(header["gamma"]), float(header["coef0"]))
    return RBF(gamma=float(header["gamma"])) if name == "rbf" else as_kernel(name)
