"""Convert a column of raw cells to numbers, categories or labels, and find the rows with missing values."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array, Matrix, is_sparse
from karush.io.table import (
    RowLocator,
    Table,
    clean_cell,
    format_list,
    format_number,
    format_option,
    is_missing,
    is_number,
    normalize_name,
    parse_number,
)

BOOLEANS = {"true": 1.0, "false": 0.0}
# A number in a format that is rejected, such as 1,234.50 or 12% or $5 or (3.2).
FORMATTED_NUMBER = re.compile(r"[-+(]?[$€£]?\s?-?\d[\d\s.,'’]*(e[+-]?\d+)?\s?[%$€£)-]?", re.IGNORECASE)
# A measurement such as 38.9mm or 12 kg, but not a code such as 4wd.
NUMBER_WITH_UNIT = re.compile(r"[+-]?\d+([.,]\d+\s?|\s)[^\d\s]{1,4}[23]?")
INFINITY_ERROR = "{} is infinite. Put a finite number there or remove the row."
MISSING_ERROR = "{}: the value is missing (NaN). {}"
DROP_ADVICE = f"Fill it in or, when reading a file, pass {format_option('drop_missing')} to drop such rows."


@dataclass(frozen=True)
class Column:
    """`values` holds numbers, or indices into `strings` if the column has any text; NaN is missing."""

    key: str | int
    values: Array
    strings: list[str] | None
    rows: Array  # each value's row index in the file
    locate_row: RowLocator

    @classmethod
    def from_table(cls, table: Table, position: int, rows: Array) -> Column:
        raw = table.columns[position]
        raw = raw if len(rows) == len(raw) else raw[rows]
        if raw.dtype.kind in "iuf":
            return cls(table.get_key(position), raw, None, rows, table.locate_row)

        import pandas as pd

        # Each distinct cell is parsed once. A missing value has the code -1, and so takes the last entry.
        codes, distinct = pd.factorize(raw)
        strings = [*(_normalize_cell(cell, table.decimal) for cell in distinct), ""]
        indices = np.array([np.nan if is_missing(text) else i for i, text in enumerate(strings)])
        return cls(table.get_key(position), indices[codes], strings, rows, table.locate_row)

    @classmethod
    def from_labels(cls, y: Array, locate_row: RowLocator) -> Column:
        return cls.from_table(Table("y", ["y"], [y], locate_row), 0, np.arange(len(y)))

    @property
    def missing(self) -> Array:
        return np.isnan(self.values)

    def select_rows(self, mask: Array) -> Column:
        return self if mask.all() else replace(self, values=self.values[mask], rows=self.rows[mask])

    def select_classes(self, classes: Sequence[object]) -> Column:
        """The rows with one of these labels, or all if none is given. The text "1" matches the number 1."""
        if not classes:
            return self
        labelled = self.select_rows(~self.missing)
        strings, codes = labelled.distinct
        # Match in any letter case, so that "Male" beside "male" is reported later and not dropped here.
        keys = [normalize_name(text) for text in strings]
        selected = [normalize_name(_normalize_cell(label, ".")) for label in classes]
        for label, key in zip(classes, selected, strict=True):
            if key not in keys:
                raise ValueError(
                    f"No row has the label {label!r}. The labels are {format_list(labelled.categories)}; "
                    f"choose among them with {format_option('classes', ...)}."
                )
        return labelled.select_rows(np.isin(keys, selected)[codes])

    def locate_cell(self, mask: Array) -> str:
        """The location of the first cell in `mask`, for a message."""
        return f"{self.locate_row(int(self.rows[mask.argmax()]))}, column {self.key!r}"

    # The members below require a column without missing values.

    @cached_property
    def distinct(self) -> tuple[list[str], Array]:
        """The strings that occur, and each row's index into them."""
        if self.strings is None:
            values, codes = np.unique(self.values, return_inverse=True)
            return [format_number(value) for value in values], codes
        indices = self.values.astype(np.intp)
        occurs = np.bincount(indices) > 0
        return [self.strings[i] for i in np.flatnonzero(occurs)], (np.cumsum(occurs) - 1)[indices]

    @property
    def categories(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.distinct[0])))

    def map_strings(self, function: Callable[[str], object]) -> Array:
        """function(text) at each row, with one call for each distinct string."""
        strings, codes = self.distinct
        return np.array([function(text) for text in strings])[codes]

    def is_text(self) -> bool:
        """Whether most cells are text, as opposed to a numeric column with a few malformed cells."""
        return self.strings is not None and bool(self.map_strings(_resembles_number).mean() < 0.5)

    def to_numbers(self) -> Array:
        numbers = self.values
        if self.strings is not None:
            numbers = self.map_strings(lambda text: BOOLEANS.get(text.lower(), parse_number(text)))
            if np.isnan(numbers).any():
                raise ValueError(self._describe_malformed_number(np.isnan(numbers)))
        if np.count_nonzero(np.isinf(numbers)):
            raise ValueError(INFINITY_ERROR.format(self.locate_cell(np.isinf(numbers))))
        return numbers

    def to_labels(self) -> Array:
        """Integers if every label is integral, floats if every label is a number, and otherwise text."""
        if self.strings is not None and not all(is_number(text, ".") for text in self.distinct[0]):
            return self.map_strings(str.strip)
        numbers = self.to_numbers()
        integral = numbers.dtype.kind != "f" or (np.abs(numbers).max() < 2**53 and (numbers % 1 == 0).all())
        return numbers.astype(np.int64 if integral else float)

    def to_indicators(self, categories: Sequence[str]) -> Array:
        """One row of zeros and ones for each category."""
        exact = {category: k for k, category in enumerate(categories)}
        normalized = {normalize_name(category): k for k, category in enumerate(categories)}
        codes = self.map_strings(lambda text: exact.get(text, normalized.get(normalize_name(text), -1)))
        if (unknown := codes < 0).any():
            raise ValueError(
                f"{self.locate_cell(unknown)}: {self._get_first_text(unknown)!r} did not occur in training, "
                f"where the categories were {format_list(categories)}. Correct it, or train with such rows."
            )
        return np.arange(len(categories))[:, None] == codes

    def check_spelling(self, advice: str) -> None:
        """Reject "Male" beside "male", which may be a typing error or a real difference."""
        strings, codes = self.distinct
        seen: dict[str, str] = {}
        for k, text in enumerate(strings):
            if (other := seen.setdefault(normalize_name(text), text)) != text:
                raise ValueError(
                    f"{self.locate_cell(codes == k)}: {text!r} and {other!r} differ only in letter case, "
                    f"spacing or a full stop. Spell them alike or, if they do differ, {advice}."
                )

    def _get_first_text(self, mask: Array) -> str:
        strings, codes = self.distinct
        return strings[codes[mask.argmax()]].strip()

    def _describe_malformed_number(self, malformed: Array) -> str:
        text = self._get_first_text(malformed)
        if is_number(text):
            mark = "," if "," in text else "."
            advice = (
                f"If {mark!r} is the decimal mark of the whole file, pass {format_option('decimal', mark)}. "
                + (
                    "If it separates thousands, save the numbers without it."
                    if mark == ","
                    else f"If it separates thousands, pass {format_option('decimal', ',')}."
                )
            )
        elif FORMATTED_NUMBER.fullmatch(text):
            advice = "Save the numbers without thousands separators, currency or percent signs."
        elif NUMBER_WITH_UNIT.fullmatch(text):
            advice = "Move the unit into the column's name."
        elif self.rows[malformed.argmax()] == 0:
            advice = f"Correct it or, if this line is the header, pass {format_option('skip_rows', ...)}."
        else:
            advice = "Correct it, or leave the cell empty if the value is missing."
        return (
            f"{self.locate_cell(malformed)}: {text!r} is not a plain number. {advice} "
            f"To train on the column as categories, pass {format_option('categorical', [self.key])}."
        )


def check_distinct_codes(table: Table, position: int) -> None:
    """Reject the labels or categories 1.1 and 1.10, which would merge as numbers. 1 and 1.0 may merge."""
    import pandas as pd

    cells = table.columns[position]
    if cells.dtype.kind == "f" and table.read_text_column and (np.modf(cells)[0] ** 2 > 0).any():
        cells = table.read_text_column(position)
    if cells.dtype.kind not in "OU":
        return
    spellings: dict[float, str] = {}
    for cell in pd.unique(cells):
        text = clean_cell(cell).removeprefix("+")
        number = parse_number(text, table.decimal)
        if number % 1 > 0 and (other := spellings.setdefault(number, text)) != text:
            raise ValueError(
                f"{table.locate_row(int((cells == cell).argmax()))}, column {table.get_key(position)!r}: "
                f"{text!r} and {other!r} are the same number. Spell them alike or, if they are different "
                f"codes, add a letter to each, as in 'c{text}'. For regression, pass target_type='real'."
            )


def drop_missing_rows(columns: Sequence[Column], drop_missing: bool) -> Sequence[Column]:
    """The columns at the rows where none is missing. Unless `drop_missing`, that must be every row."""
    missing = np.zeros(len(columns[0].rows), dtype=bool)
    for column in columns:
        missing |= column.missing
    if not missing.any():
        return columns
    if missing.all() or not drop_missing:
        incomplete = (column for column in columns if column.missing[missing.argmax()])
        worst = max(incomplete, key=lambda column: column.missing.sum())
        advice = f"No row is complete. Fill in the column, or pass {format_option('ignore', [worst.key])}."
        raise ValueError(
            MISSING_ERROR.format(worst.locate_cell(missing), advice if missing.all() else DROP_ADVICE)
        )
    return [column.select_rows(~missing) for column in columns]


def find_finite_rows(
    X: Matrix, rows: Array, locate_row: RowLocator, drop_missing: bool, index_base: int | None = None
) -> Array:
    """A mask of the rows of X without NaN. Infinity is always an error, and NaN is unless `drop_missing`."""
    mask = np.ones(X.shape[0], dtype=bool)
    if np.isfinite(X.data if is_sparse(X) else X).all():
        return mask
    entries = sp.coo_array(X)
    invalid = np.isinf(entries.data) if drop_missing else ~np.isfinite(entries.data)
    if invalid.any():
        k = invalid.argmax()
        location = f"{locate_row(int(rows[entries.row[k]]))}, column {entries.col[k] + (index_base or 0)}"
        template = INFINITY_ERROR if np.isinf(entries.data[k]) else MISSING_ERROR
        raise ValueError(template.format(location, DROP_ADVICE))
    mask[entries.row[np.isnan(entries.data)]] = False
    if not mask.any():
        raise ValueError(f"{locate_row(int(rows[0]))} has a missing value (NaN), and so has every other row.")
    return mask


def _normalize_cell(cell: object, decimal: str) -> str:
    """The cell as text. A number takes its canonical form, with a decimal point."""
    text = clean_cell(cell)
    number = parse_number(text, decimal if isinstance(cell, str) else ".")
    if not np.isnan(number):
        return format_number(number)
    # With decimal commas 1.5 is not a number, and the trailing space prevents parsing it as one.
    return f"{text} " if is_number(text, ".") else text


def _resembles_number(text: str) -> bool:
    is_formatted = bool(FORMATTED_NUMBER.fullmatch(text) or NUMBER_WITH_UNIT.fullmatch(text))
    return text.lower() in BOOLEANS or is_number(text) or is_formatted
