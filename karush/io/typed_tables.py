"""Tables whose columns have declared names and types: Weka's ARFF and Parquet."""

import io
from dataclasses import replace
from urllib.parse import quote, unquote

import numpy as np

from karush.io.files import check_expanded_size
from karush.io.table import Table, clean_cell

UNESCAPED_CHARACTERS = bytes(range(128))


def read_arff(text: str, source: str) -> Table:
    from scipy.io.arff import loadarff

    try:
        # SciPy stores nominal values as ASCII, so other characters are percent-encoded for it.
        records, metadata = loadarff(io.StringIO(quote(text, safe=UNESCAPED_CHARACTERS)))
    except Exception as error:  # SciPy has no single exception type for a malformed file
        raise ValueError(
            f"{source} is not a dense ARFF file ({str(error) or type(error).__name__}). Sparse rows and "
            "string attributes are not supported; export such a file from Weka as CSV or LIBSVM."
        ) from None
    columns = [records[name] for name in metadata.names()]
    nominal = [j for j, kind in enumerate(metadata.types()) if kind == "nominal"]
    for j in nominal:
        values, codes = np.unique(columns[j], return_inverse=True)
        columns[j] = np.array([unquote(value) for value in values], dtype=object)[codes]
    names = [clean_cell(unquote(name)) for name in metadata.names()]
    # Two numeric codes are a valid feature as they are, but three would imply an order.
    categorical = frozenset(j for j in nominal if len(metadata[metadata.names()[j]][1]) > 2)
    return Table(source, names, columns, lambda row: f"{source}, row {row}", nominal=categorical)


def read_parquet(content: bytes, source: str) -> Table:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(pa.BufferReader(content))
        check_expanded_size(8 * file.metadata.num_rows * file.metadata.num_columns, source)
        if nested := [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]:
            raise ValueError(
                f"{source}: column {nested[0]!r} holds lists or records. Give each value a column."
            )
        frame = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{source} is damaged or not a Parquet file ({error}). Save it again.") from None
    return replace(Table.from_frame(frame), source=source, locate_row=lambda row: f"{source}, row {row}")
