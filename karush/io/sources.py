"""Choose the reader for a path or a built-in name."""

import csv
import os
from codecs import BOM_UTF8
from dataclasses import replace
from pathlib import Path

from karush.io.built_in import BUILT_IN, read_built_in
from karush.io.delimited import read_delimited
from karush.io.files import COMPRESSIONS, decode_text, get_extension, read_bytes
from karush.io.layout import Layout
from karush.io.libsvm import is_libsvm, read_libsvm
from karush.io.table import ArrayData, Table, format_option
from karush.io.typed_tables import read_arff, read_parquet
from karush.io.variables import read_matlab, read_npy, read_npz
from karush.io.workbooks import convert_sheet_to_csv

UNSUPPORTED_FORMATS = {
    "an Excel 97-2003 or binary workbook": (".xls", ".xlsb"),
    "an OpenDocument spreadsheet": (".ods",),
    "an Apple Numbers spreadsheet": (".numbers",),
    "a JSON file": (".json", ".jsonl", ".ndjson", ".ipynb"),
    "an HTML or XML file": (".html", ".htm", ".xml", ".xrff"),
    "a PDF or Word document": (".pdf", ".doc", ".docx", ".rtf"),
    "an HDF5 file": (".h5", ".hdf5"),
    "an Arrow (Feather) file": (".feather", ".arrow"),
    "a Python pickle": (".pkl", ".pickle", ".joblib"),
    "an R data file": (".rds", ".rda", ".rdata"),
    "an SPSS file": (".sav",),
    "a Stata file": (".dta",),
    "a SAS file": (".sas7bdat", ".xpt"),
    "a Matrix Market file": (".mtx",),
    "an SQLite database": (".sqlite", ".sqlite3"),
    "an archive": (".zip", ".tar", ".tgz", ".7z", ".rar", ".zst"),
}

type Source = str | os.PathLike[str]


def read_source(
    source: Source, layout: Layout, index_base: int | None = None, feature_count: int | None = None
) -> Table | ArrayData:
    """`index_base` and `feature_count` are those of the training file, if `source` is new data."""
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"source must be a path or a built-in name, not a {type(source).__name__}.")
    path = Path(os.path.expanduser(source))
    if not path.exists() or path.is_dir():
        if (name := str(source).lower().replace("-", "_")) in BUILT_IN:
            return read_built_in(name)
        cause = f"{path} is a directory (folder)" if path.is_dir() else f"There is no file {path}"
        raise ValueError(f"{cause}. Give a data file or one of the built-in sets: {', '.join(BUILT_IN)}.")

    extension = get_extension(path)
    _check_extension(path.name, extension, layout)
    content = read_bytes(path)
    if not content:
        raise ValueError(f"{path.name} is empty.")
    try:
        match extension:
            case ".npy":
                return read_npy(content, path.name)
            case ".npz":
                return read_npz(content, path.name, layout.variable_names)
            case ".mat":
                return read_matlab(content, path.name, layout.variable_names)
            case ".parquet" | ".pq":
                return read_parquet(content, path.name)
            case ".xlsx" | ".xlsm":
                text = convert_sheet_to_csv(content, path.name, layout.sheet)
                return read_delimited(text, path.name, replace(layout, sep=","))
        text = decode_text(content, path.name, layout.encoding)
        if extension == ".arff":
            return read_arff(text, path.name)
        if layout.sep is None and is_libsvm(text):
            return read_libsvm(text, path.name, layout.skip_rows, index_base, feature_count)
        is_plain_file = path.is_file() and path.suffix.lower() not in COMPRESSIONS
        is_verbatim = b"\r" not in content and (
            content.isascii() or text.encode() == content.removeprefix(BOM_UTF8)
        )
        return read_delimited(
            text, path.name, layout, path if is_plain_file and is_verbatim and not layout.encoding else None
        )
    except csv.Error as error:
        raise ValueError(f"{path.name} is not a table ({error}). Look for an unclosed quote.") from None


def _check_extension(name: str, extension: str, layout: Layout) -> None:
    if layout.variables and extension not in (".mat", ".npz"):
        raise ValueError(f"{name} is not a .mat or .npz file. Leave out {format_option('variables', ...)}.")
    for description, extensions in UNSUPPORTED_FORMATS.items():
        if extension in extensions:
            raise ValueError(
                f"{name} is {description}, by its extension, and that format is not supported. Extract or "
                "export the data as CSV, .xlsx, Parquet, ARFF, LIBSVM, .mat or .npz."
            )
