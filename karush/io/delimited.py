"""Delimited text: cells separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import math
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from karush.core.arrays import Array
from karush.core.warning_filters import suppress_warnings
from karush.io import layout
from karush.io.layout import Layout, Row, iterate_rows
from karush.io.table import MISSING_VALUES, Table, clean_cell, format_option, is_text, normalize_name

SHORT_TABLE_ROWS = 250
DTYPES = {"f": np.float64, "i": np.int64, "u": np.uint64}
HEADER_ADVICE = f"Pass {format_option('header')} for names, or {format_option('header', False)} for data."


def read_delimited(text: str, source: str, options: Layout, path: Path | None = None) -> Table:
    """`path` is a file with exactly this text, if there is one: pandas reads a file on several threads."""
    import pandas as pd

    sep = options.separator or layout.detect_separator(text, options.skip_rows + 1)
    rows = layout.sample_rows(text, sep, options.skip_rows + 1)
    if not rows:
        raise ValueError(f"{source} is empty" + (" below the skipped lines." if options.skip_rows else "."))
    width = max(row.used_width for row in layout.select_typical_rows(rows))
    names, rows = _split_header(text, rows, width, source, options.header)
    if not rows:
        raise ValueError(f"{source} has a header but no rows of data.")
    first_line = rows[0].line
    decimal = options.decimal or layout.detect_decimal(rows)
    if not options.decimal and decimal == "." and (match := layout.find_ambiguous_point(text, sep, rows)):
        raise ValueError(
            f"{source}, line {text.count('\n', 0, match.start(1)) + 1}: the point in {match[1]!r} could be a "
            f"decimal mark or separate thousands. Pass {format_option('decimal', '.')} to read it as "
            f"{match[1]}, or {format_option('decimal', ',')} to read it as {match[1].replace('.', '')}."
        )

    def locate_row(row: int) -> str:
        return f"{source}, line {next(islice(iterate_rows(text, sep, first_line), row, None)).line}"

    # pandas pads short rows silently. A missing value in the last column is the only sign of one,
    # so only then are the rows checked in Python, which is slow.
    parse_columns = partial(_parse_columns, text, sep, decimal, first_line, path)
    try:
        columns = parse_columns()
        is_regular = len(columns) == width and not pd.isna(columns[-1]).any()
    except pd.errors.ParserError:
        is_regular = False
    if not is_regular:
        normalized = _normalize_rows(text, sep, first_line, width, source)
        parse_columns = partial(_parse_columns, normalized, ",", decimal)
        columns = parse_columns()

    for labels in (columns[0], columns[-1]):
        if names is None and options.header is None and _starts_with_unique_label(labels):
            raise ValueError(f"{locate_row(0)}: {labels[0]!r} occurs in no other row. {HEADER_ADVICE}")
    # A spreadsheet leaves empty columns to the left of a table, and under a header between its parts.
    used = [j for j, column in enumerate(columns) if (names and names[j]) or not _is_empty(column)]
    if names is None:
        used = list(range(min(used, default=0), width))

    def read_text_column(position: int) -> Array:
        return parse_columns(text_position=used[position])[0]

    names = names and [names[j] for j in used]
    columns = [columns[j] for j in used]
    return Table(source, names, columns, locate_row, decimal, read_text_column=read_text_column)


def _split_header(
    text: str, rows: list[Row], width: int, source: str, header: bool | None
) -> tuple[list[str] | None, list[Row]]:
    """The column names, if any, and the rows of data. Titles above a header are skipped."""
    start = next((i for i, row in enumerate(rows) if row.has_width(width) and not row.is_title(width)), 0)
    preamble = rows[:start]
    rows = rows[start:]
    has_header = layout.detect_header(rows) if header is None else header
    names = _parse_irregular_header(text, preamble[-1], rows, width) if preamble else None
    if names and (header or not has_header):
        return names, rows
    if has_header is None:
        raise ValueError(f"{source}: line {rows[0].line} could be a header or a row of data. {HEADER_ADVICE}")
    if has_header:
        names = [clean_cell(cell) for cell in rows[0].cells[:width]]
        return [names[0].removeprefix("# "), *names[1:]], rows[1:]
    uncommented = next((row for row in preamble if not row.cells[0].startswith("#")), None)
    if uncommented is None:
        return None, rows
    if header is False and all(row.has_width(width) for row in preamble):
        return None, preamble + rows
    raise ValueError(
        f"{_describe_width(source, uncommented.line, uncommented.used_width, width)} "
        f"Complete it or, if it is a title, pass {format_option('skip_rows', rows[0].line - 1)}."
    )


def _parse_irregular_header(text: str, row: Row, body: list[Row], width: int) -> list[str] | None:
    """The headers of numpy.savetxt ("# x y") and of R's write.table (no name over the row names)."""
    names = [clean_cell(cell) for cell in row.cells]
    if names[0] == "#" and len(names) == width + 1:
        return names[1:]
    row_names = [other.cells[0] for other in body]
    if len(names) != width - 1 or len(set(row_names)) < len(row_names):
        return None
    lines = list(islice(layout.iterate_lines(text), body[0].line))
    is_quoted = lines[row.line - 1].startswith('"') and lines[-1].startswith('"')
    is_numbered = row_names == [str(i) for i in range(1, len(body) + 1)]
    is_named = width > 2 and len(body) > 1 and all(map(is_text, row_names))
    return ["", *names] if is_quoted or ((is_numbered or is_named) and all(map(is_text, names))) else None


def _parse_columns(
    text: str,
    sep: str,
    decimal: str,
    first_line: int = 1,
    path: Path | None = None,
    *,
    text_position: int | None = None,
) -> list[Array]:
    """Every column with its inferred type, or only the one at `text_position` as text."""
    import pandas as pd

    read_csv = partial(
        pd.read_csv,
        sep=r"\s+" if sep == " " else sep,
        header=None,
        decimal=decimal,
        skipinitialspace=" " in text,
        keep_default_na=False,  # pandas' own list has "None", which is a valid name for a category
        na_values=[*MISSING_VALUES, *map(str.upper, MISSING_VALUES), "NaN"],
    )
    if text_position is not None:
        read_csv = partial(read_csv, usecols=[text_position], dtype=str)
    frame = None
    if path and first_line <= 2:
        with suppress_warnings():  # pandas warns of a column of mixed types, which is parsed again below
            frame = read_csv(path.absolute(), skiprows=first_line - 1, compression=None)
    if frame is None or np.dtype(object) in frame.dtypes.tolist():
        # Parsed in one chunk, a column gets one type even if its first text comes late.
        frame = read_csv(io.BytesIO(text.split("\n", first_line - 1)[-1].encode()), low_memory=False)
    if len(frame) > SHORT_TABLE_ROWS:
        return [np.asarray(column.values) for _, column in frame.items()]
    # For short columns, extracting them one by one would take as long as parsing them.
    columns = zip(frame.dtypes, frame.to_numpy(dtype=object).T, strict=True)
    return [column.astype(DTYPES.get(dtype.kind, object)) for dtype, column in columns]


def _normalize_rows(text: str, sep: str, first_line: int, width: int, source: str) -> str:
    """The data as plain CSV without empty rows, after a check of each row's length."""
    output = io.StringIO()
    writer = csv.writer(output)
    for row in iterate_rows(text, sep, first_line):
        if not row.has_width(width):
            raise ValueError(
                f"{_describe_width(source, row.line, len(row.cells), width)} Correct or remove that line; "
                "a cell that contains the separator needs quotes. "
                f"If the separator is not {sep!r}, pass {format_option('sep', ...)}."
            )
        if row.cells[-1].endswith("\n") and text.count('"') % 2:
            raise ValueError(f"{source}: line {row.line} opens a quote that is never closed.")
        writer.writerow(row.cells[:width])
    return output.getvalue()


def _starts_with_unique_label(labels: Array) -> bool:
    """A header such as "400,410,kind" looks like data, except that "kind" is not one of the classes."""
    if not isinstance(labels[0], str) or labels[0] in labels[1:]:
        return False
    counts = Counter(labels[1:].tolist())
    classes = {normalize_name(label) for label in counts}
    return normalize_name(labels[0]) not in classes and len(classes) > 1 and min(counts.values()) > 1


def _is_empty(column: Array) -> bool:
    return column.dtype.kind == "f" and bool(math.isnan(column[0]) and np.isnan(column).all())


def _describe_width(source: str, line: int, cell_count: int, width: int) -> str:
    return f"{source}: line {line} has {cell_count} cell{'s' * (cell_count != 1)}, but the table has {width}."
