"""What the readers return, a Table of raw cells or numeric ArrayData, and the parsing of one cell."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from karush.core.arrays import Array, Matrix

if TYPE_CHECKING:
    import pandas as pd

MISSING_VALUES = frozenset({"", "?", ".", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null"})
NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)
POINT_GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
MAX_LISTED_VALUES = 12

type RowLocator = Callable[[int], str]  # from a row index to its location in a message: "a.csv, line 7"


@dataclass(frozen=True)
class ArrayData:
    """The content of a LIBSVM, NumPy or MATLAB file, which stores the labels apart from the features."""

    X: Matrix
    y: Array | None
    locate_row: RowLocator
    index_base: int | None = None
    is_gram: bool = False  # whether X is the Gram matrix of its own rows


@dataclass(frozen=True)
class Table:
    """Columns of raw cells, from a file or a DataFrame."""

    source: str
    names: Sequence[str] | None
    columns: Sequence[Array]
    locate_row: RowLocator
    decimal: str = "."
    nominal: frozenset[int] = frozenset()  # the positions that the file declares to be categorical
    read_text_column: Callable[[int], Array] | None = None  # a column's cells as the file spells them
    label_position: int | None = None  # the column that is known to hold labels, as in a built-in set

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Table:
        # Integer column labels, pandas' default, are positions and not names.
        has_names = any(isinstance(name, str) for name in frame.columns)
        names = [clean_cell(name) for name in frame.columns] if has_names else None
        if hasattr(frame, "iter_columns"):  # Polars
            columns = [column.to_numpy() for column in frame.iter_columns()]
        else:
            columns = [np.asarray(column.values) for _, column in frame.items()]
        return cls("X", names, columns, "X, row {}".format)

    @property
    def n_rows(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def get_key(self, position: int) -> str | int:
        """The column's name, or its position if it has none."""
        return (self.names[position] or position) if self.names else position

    @cached_property
    def _positions_by_name(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for j, name in enumerate(self.names or ()):
            positions.setdefault(normalize_name(name), []).append(j)
        return positions

    def find_name(self, name: str) -> int | None:
        """The position of the column with this name, in any letter case."""
        similar = self._positions_by_name.get(normalize_name(name), [])
        matches = [j for j in similar if self.get_key(j) == name] or similar
        if len(matches) > 1:
            raise ValueError(
                f"{self.source}: columns {format_list(matches)} are all named {name!r}. Rename them."
            )
        return matches[0] if matches else None

    def find_column(self, key: str | int, parameter: str) -> int:
        """The position of a column given by name or by position, as the value of `parameter`."""
        if isinstance(key, str) and (position := self.find_name(key)) is not None:
            return position
        width = len(self.columns)
        if str(key).strip().removeprefix("-").isdecimal() and -width <= int(key) < width:
            return int(key) % width
        names = f"Its columns are {format_list(self.names)}" if self.names else "It has no header"
        raise ValueError(
            f"{self.source} has no column {key!r}. {names}; positions run from 0 to {width - 1}. "
            f"Pass one of them as {format_option(parameter, ...)}."
        )


def clean_cell(cell: object) -> str:
    """The cell as text, without padding or single quotes."""
    text = unicodedata.normalize("NFC", str(cell)).strip()  # an accented letter has two encodings
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == "'" else text


def is_missing(text: str) -> bool:
    return text.casefold() in MISSING_VALUES


def parse_number(text: str, decimal: str = ".") -> float:
    """The value of `text`, or NaN if it is not a number."""
    text = text.replace("−", "-")
    if decimal == ",":
        if "." in text and not POINT_GROUPED_NUMBER.fullmatch(text):  # a point can only separate thousands
            return math.nan
        text = text.replace(".", "").replace(",", ".")
    return float(text) if NUMBER.fullmatch(text) else math.nan


def is_number(text: str, decimal: str | None = None) -> bool:
    """Whether `text` is a number with this decimal mark, or by default with either."""
    return not math.isnan(parse_number(text, decimal or ("," if "," in text else ".")))


def is_text(text: str) -> bool:
    return not is_missing(text) and not is_number(text)


def format_number(number: float) -> str:
    """The canonical text of a number, so that 2, 2.0 and +2 are the same category."""
    return repr(float(number) + 0.0).removesuffix(".0")


def normalize_name(name: object) -> str:
    """A key for comparing names that ignores letter case, spacing and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split()).removesuffix(".")


def format_option(name: str, value: object = True) -> str:
    """An option as a keyword argument and as a command-line flag: "one_hot=True (--one-hot)"."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"{name}={value} (--{flag if value else 'no-' + flag})"
    if value is ...:
        return f"{name}=... (--{flag})"
    text = str(value[0] if isinstance(value, list) else value)
    return f"{name}={value!r} (--{flag} {text if text.isidentifier() or text.isdigit() else repr(text)})"


def format_list(values: Iterable[object]) -> str:
    """The first few values, for a message."""
    items = [repr(value) for value in values]
    omitted_count = len(items) - MAX_LISTED_VALUES
    return ", ".join(items[:MAX_LISTED_VALUES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
