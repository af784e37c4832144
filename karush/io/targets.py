"""Find the targets of a data set: in one of its columns, or in a second file."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from karush.core.arrays import Array, to_dense
from karush.io.columns import Column
from karush.io.layout import Layout
from karush.io.sources import Source, read_source
from karush.io.table import ArrayData, Table, clean_cell, format_option, is_text, normalize_name

LABEL_NAMES = {"label", "labels"}
TARGET_NAMES = {*LABEL_NAMES, "class", "target", "y"}
COMMENT_NAMES = {"comment", "comments", "note", "notes", "remark", "remarks"}
SAMPLE_ROW_COUNT = 1000
MAX_TYPICAL_CLASS_COUNT = 10
MAX_INTEGER_CLASS_COUNT = 30
SEVERAL_CELLS = re.compile(r"[\t;|]|^\d+ +\S+$")


def find_target_column(table: Table, positions: Sequence[int], is_real: bool) -> int:
    """The default column of targets among `positions`: the one named "label", or else the last."""
    last = max(positions, default=0)
    names = {j: normalize_name(table.names[j]) for j in positions} if table.names else {}
    named = [j for j, name in names.items() if name in TARGET_NAMES]
    named = [j for j in named if j == last or (names[j], names.get(j - 1)) != ("y", "x")]  # not coordinates
    if len(named) == 1 and names[named[0]] in LABEL_NAMES:
        return named[0]
    if last in named:
        alternatives = [j for j in named if j != last and names[j] in LABEL_NAMES]
    elif named or is_real or not positions or _can_hold_labels(table.columns[last], names.get(last)):
        alternatives = named
    else:
        alternatives = [j for j in reversed(positions[:-1]) if _resembles_classes(table.columns[j])]
    if alternatives:
        key = table.get_key(alternatives[0])
        raise ValueError(
            f"{table.source}: the labels could be in column {key!r} or in the last one. "
            f"Pass {format_option('label', key)} or {format_option('label', table.get_key(last))}."
        )
    return last


def check_unlabelled(table: Table, positions: Sequence[int]) -> None:
    """Reject a column named "label" among `positions`, which would all become features."""
    for j in positions if table.names else ():
        if normalize_name(key := table.get_key(j)) in LABEL_NAMES:
            raise ValueError(
                f"{table.source}: column {key!r} would become a feature. "
                f"Leave it out with {format_option('ignore', [key])}, or rename it."
            )


def _sample_values(column: Array) -> list[object]:
    """The distinct values in evenly spaced rows, without NaN."""
    return [value for value in set(column[:: len(column) // SAMPLE_ROW_COUNT + 1].tolist()) if value == value]


def _has_fractions(values: Sequence[object]) -> bool:
    return any(isinstance(value, float) and not value.is_integer() for value in values)


def _can_hold_labels(column: Array, name: str | None) -> bool:
    """Whether the column is none of a comment, a constant and a measurement."""
    values = _sample_values(column)
    if name in COMMENT_NAMES or (len(values) == 1 and all(cell == values[0] for cell in column)):
        return False
    limit = (
        min(MAX_TYPICAL_CLASS_COUNT, len(column) / 2) if _has_fractions(values) else MAX_INTEGER_CLASS_COUNT
    )
    return column.dtype.kind not in "iuf" or len(values) <= max(limit, 2)


def _resembles_classes(column: Array) -> bool:
    values = _sample_values(column)
    return 2 <= len(values) <= min(MAX_TYPICAL_CLASS_COUNT, len(column) / 2) and not _has_fractions(values)


def read_label_file(
    source: Source, features: Table | ArrayData, label: str | int | None, layout: Layout
) -> tuple[Table, int]:
    """A table with one row for each row of `features`, and the position of its column of labels."""
    row_count = features.n_rows if isinstance(features, Table) else features.X.shape[0]
    layout = Layout(decimal=layout.decimal, encoding=layout.encoding)
    if label is None:  # one label to a line, which may contain spaces
        layout = replace(layout, header=False, sep=";" if layout.decimal == "," else ",")
    table = _read_table(source, layout)
    if label is None and table.names is None and table.n_rows == row_count + 1:
        first, *others = table.columns[-1].tolist()
        if is_text(clean_cell(first)) and first not in others:
            table = _read_table(source, replace(layout, header=True))
    if label is None and (table.n_rows, len(table.columns)) == (1, row_count):
        table = Table(table.source, None, [np.concatenate(table.columns)], lambda _: f"{source}, line 1")
    if label is None and (
        len(table.columns) != 1 or any(SEVERAL_CELLS.search(str(cell)) for cell in table.columns[0][-1:])
    ):
        raise ValueError(
            f"{table.source} has several columns. Choose one with {format_option('label', ...)}."
        )
    if table.n_rows != row_count:
        raise ValueError(
            f"{table.source} has {table.n_rows} labels, but the features have {row_count} rows. "
            "Give each row one label, in the same order."
        )
    position = 0 if label is None else table.find_column(label, "label")
    if position and isinstance(features, Table):
        _check_row_order(features, table)
    return table, position


def _read_table(source: Source, layout: Layout) -> Table:
    raw = read_source(source, layout)
    if isinstance(raw, Table):
        return raw
    columns = list(to_dense(raw.X).T) if raw.y is None else [raw.y]
    return Table(str(source), None, columns, raw.locate_row)


def _check_row_order(features: Table, labels: Table) -> None:
    """Rows are paired by position, so an ID column that both files start with must be equal."""
    if not (features.names and labels.names and features.names[0] == labels.names[0]):
        return
    if (differs := features.columns[0].astype(object) != labels.columns[0].astype(object)).any():
        raise ValueError(
            f"{labels.locate_row(int(differs.argmax()))}: column {labels.get_key(0)!r} differs from that of "
            f"{features.source}. Sort both files in the same order."
        )


def convert_targets(y: Column, target_type: str, classes: Sequence[object]) -> Array | None:
    if target_type == "none":
        return None
    if target_type == "real":
        if y.is_text():
            raise ValueError(
                f"{y.locate_cell(~y.missing)}: a regression target must be a number, but the column holds "
                f"text such as {y.categories[0]!r}. Choose another with {format_option('label', ...)}."
            )
        return y.to_numbers().astype(float)
    if y.strings is not None and not set(y.categories) <= set(map(clean_cell, classes)):
        y.check_spelling(f"name every class with {format_option('classes', ...)}")
    return y.to_labels()
