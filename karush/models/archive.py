"""The model file: an uncompressed zip of NumPy arrays and one JSON header. Nothing is pickled.

Every name in a file is a string literal here or in `Model.save`, so no identifier is part of the format.
Version 2 adds "task" and "one_against_rest". A model that needs neither is written as version 1.
"""

import io
import json
import os
import zipfile
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, BinaryIO
from uuid import UUID

import numpy as np
import scipy.sparse as sp
from numpy.lib.format import read_array

from karush.core.arrays import Array, Matrix, is_sparse
from karush.io.atomic import open_atomic
from karush.kernels.decision_functions import FeatureFunction, Function, KernelFunction
from karush.kernels.definitions import RBF, Kernel, Linear, Polynomial, Precomputed, Sigmoid
from karush.models.pairs import PairFunction

FORMAT = "karush model"
VERSIONS = (1, 2)
HEADER_NAME = "model.json"
CSR_PARTS = ("data", "indices", "indptr")
MICROSECOND = timedelta(microseconds=1)
KERNELS: dict[str, tuple[type[Kernel], tuple[str, ...]]] = {
    "Linear": (Linear, ()),
    "Polynomial": (Polynomial, ("degree", "coef0", "gamma")),
    "RBF": (RBF, ("gamma",)),
    "Sigmoid": (Sigmoid, ("kappa", "theta")),
    "Precomputed": (Precomputed, ()),
}
# The encoder and decoder of labels that are Python objects. A subclass precedes its base: bool is an int.
LABEL_CODECS: dict[type, tuple[Callable[[Any], str], Callable[[str], object]]] = {
    str: (str.__str__, str),
    bool: (str, "True".__eq__),
    int: (int.__repr__, int),
    float: (float.__repr__, float),
    bytes: (bytes.hex, bytes.fromhex),
    Decimal: (str, Decimal),
    Fraction: (str, Fraction),
    datetime: (datetime.isoformat, datetime.fromisoformat),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (lambda span: str(span // MICROSECOND), lambda text: int(text) * MICROSECOND),
    UUID: (str, UUID),
}

type Header = dict[str, Any]


def write_archive(path: str | os.PathLike[str], header: Header, arrays: dict[str, Array]) -> None:
    text = json.dumps({"format": FORMAT, "version": 1, **header}, indent=1, allow_nan=False)
    with open_atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER_NAME), text)  # no timestamp, so equal models give equal files
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_archive(file: BinaryIO) -> tuple[Header, dict[str, Array]]:
    """The header, which is empty in another kind of file, and the arrays if the version is supported."""
    if file.read(2) != b"PK" or HEADER_NAME not in (archive := zipfile.ZipFile(file)).namelist():
        return {}, {}
    if sum(member.file_size for member in archive.infolist()) > file.seek(0, os.SEEK_END):
        raise ValueError("it expands beyond its own size, and a model file is never compressed")
    header = json.loads(archive.read(HEADER_NAME))
    if header.get("format") != FORMAT or header.get("version") not in VERSIONS:
        return header, {}
    # Reading a whole member verifies its CRC before it is parsed. read_array never unpickles.
    members = (name for name in archive.namelist() if name != HEADER_NAME)
    return header, {name.removesuffix(".npy"): read_array(io.BytesIO(archive.read(name))) for name in members}


def encode_function(f: Function | PairFunction) -> tuple[Header, dict[str, Any]]:
    """The header entries and the arrays of a decision function."""
    if isinstance(f, FeatureFunction):
        kind = "features"
        arrays = {"origin": f.origin, "beta": f.beta, "b": f.b}
    elif isinstance(f, KernelFunction):
        kind = "centres"
        arrays = {"centres": f.centres, "c": f.c, "b": f.b}
    else:
        kind = "pairs"
        arrays = {"centres": f.centres, "counts": f.counts, "c": f.c, "b": f.b}
    if is_sparse(arrays.get("centres")):
        centres = arrays.pop("centres")
        arrays |= {f"centres.{part}": getattr(centres, part) for part in CSR_PARTS}
    return {"kernel": _encode_kernel(f.kernel), "function": kind}, arrays


def decode_function(header: Header, arrays: dict[str, Array], n_features: int) -> Function | PairFunction:
    parameters = dict(header["kernel"])
    kernel = KERNELS[parameters.pop("name")][0](**parameters)
    if header["function"] == "features":
        return FeatureFunction(kernel, arrays["origin"], arrays["beta"], arrays["b"])
    centres: Matrix = arrays.get("centres")
    if centres is None:
        parts = tuple(arrays[f"centres.{part}"] for part in CSR_PARTS)
        centres = sp.csr_array(parts, shape=(len(parts[2]) - 1, n_features))
        centres.check_format(full_check=True)  # compiled loops do not check these indices
    if header["function"] == "centres":
        return KernelFunction(kernel, centres, arrays["c"], arrays["b"])
    if header["function"] == "pairs":
        return PairFunction(kernel, centres, arrays["counts"], arrays["c"], arrays["b"])
    raise KeyError(header["function"])


def _encode_kernel(kernel: Kernel) -> Header:
    for name, (kernel_type, parameters) in KERNELS.items():
        if type(kernel) is kernel_type:
            return {"name": name, **{parameter: getattr(kernel, parameter) for parameter in parameters}}
    raise ValueError(
        "A model whose kernel is a function, or a class of your own, cannot be saved, because a model "
        "file holds no code. Use a built-in kernel or a precomputed one."
    )


def encode_label(label: object) -> tuple[str, str]:
    """The name of the label's type, and its value as text."""
    label = label.item() if isinstance(label, np.generic) else label
    for label_type, (encode, _) in LABEL_CODECS.items():
        if isinstance(label, label_type):
            return label_type.__name__, encode(label)
    raise ValueError(
        f"A label of type {type(label).__name__} cannot be saved as data. Fit with y.astype(str) instead."
    )


def decode_labels(labels: list[list[str]]) -> Array:
    decoders = {label_type.__name__: decode for label_type, (_, decode) in LABEL_CODECS.items()}
    return np.array([decoders[type_name](text) for type_name, text in labels], dtype=object)
