"""Detect the separator, width, header and decimal mark of delimited text from its first rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from karush.io.table import NUMBER, clean_cell, is_missing, is_number, is_text, parse_number

SEPARATORS = "\t;,| "  # in order of precedence; a space stands for any run of blanks
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
SAMPLE_ROWS = 60
SAMPLE_COLUMNS = 100
SAMPLE_CELLS = 2000  # a wide table is sampled in fewer rows
TYPE_SAMPLE_ROWS = 12  # the rows that decide whether a column is numeric
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# Outside words and dates, a number whose point cannot separate thousands: 0.125, 1.5 or 1234.567.
DECIMAL_POINT = re.compile(r"(?<![\w.])(?![1-9]\d{0,2}\.\d{3}(?![\deE]))\d*\.\d+(?![\d.])")
POINT_GROUPED_CELL = re.compile(r'(?:^|[;\t])[ "]*([+-]?[1-9]\d{0,2}\.\d{3})[ "]*(?=[;\t]|$)', re.MULTILINE)


@dataclass(frozen=True)
class Layout:
    """The user's options for the layout of a file. None means detect."""

    header: bool | None = None
    sep: str | None = None
    decimal: str | None = None
    skip_rows: int = 0
    sheet: str | None = None
    encoding: str | None = None
    variables: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.header is not None and not isinstance(self.header, bool):
            raise ValueError(f"header must be True, False or None, not {self.header!r}.")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"sep must be one character, 'tab' or 'space', not {self.sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if not isinstance(self.skip_rows, int) or self.skip_rows < 0:
            raise ValueError(f"skip_rows must be a number of lines, 0 or more, not {self.skip_rows!r}.")
        if self.encoding is not None and not isinstance(self.encoding, str):
            raise ValueError(f"encoding must be a name such as 'cp1250', not {self.encoding!r}.")
        if len(self.variable_names) > 2 or not all(isinstance(name, str) for name in self.variable_names):
            raise ValueError(f"variables must name the features and the labels, not {self.variables!r}.")

    @property
    def variable_names(self) -> Sequence[str]:
        variables = self.variables or ()
        return [name.strip() for name in variables.split(",")] if isinstance(variables, str) else variables

    @property
    def separator(self) -> str | None:
        return None if self.sep is None else SEPARATOR_NAMES.get(self.sep, self.sep)


class Row(NamedTuple):
    line: int  # the number of its first line, from 1
    cells: list[str]

    @property
    def used_width(self) -> int:
        """The number of cells, without trailing empty ones."""
        if self.cells[-1].strip():
            return len(self.cells)
        return next(j for j in range(len(self.cells), 0, -1) if self.cells[j - 1].strip())

    @property
    def leading_cells(self) -> list[str]:
        return [clean_cell(cell) for cell in self.cells[:SAMPLE_COLUMNS]]

    def has_width(self, width: int) -> bool:
        return self.used_width <= width <= len(self.cells)

    def is_title(self, width: int) -> bool:
        """Whether the row is a single text cell above several columns."""
        filled = list(filter(str.strip, self.cells))
        return width > 1 and len(filled) == 1 and is_text(clean_cell(filled[0]))


def iterate_lines(text: str) -> Iterator[str]:
    """Split lazily, since most callers need only the first lines."""
    return (match.group() for match in re.finditer(r".*\n|.+", text))


def iterate_rows(text: str, sep: str, first_line: int) -> Iterator[Row]:
    """The non-empty rows from `first_line` on."""
    lines: Iterator[str] = islice(iterate_lines(text), first_line - 1, None)
    if sep == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    line = first_line
    for cells in reader:
        if any(map(str.strip, cells)):
            yield Row(line, cells)
        line = first_line + reader.line_num


def sample_rows(text: str, sep: str, first_line: int) -> list[Row]:
    rows: list[Row] = []
    for row in islice(iterate_rows(text, sep, first_line), SAMPLE_ROWS):
        rows.append(row)
        if len(rows) > TYPE_SAMPLE_ROWS and len(rows) * len(rows[-TYPE_SAMPLE_ROWS].cells) > SAMPLE_CELLS:
            break
    return rows


def select_typical_rows(rows: list[Row]) -> list[Row]:
    """The rows of the most common length. Single text cells, such as titles, are not counted."""
    counted = [row for row in rows if len(row.cells) > 1 or is_number(clean_cell(row.cells[0]), ".")] or rows
    lengths = Counter(len(row.cells) for row in counted)
    length = max(lengths, key=lengths.__getitem__, default=0)
    return [row for row in counted if len(row.cells) == length]


def detect_separator(text: str, first_line: int) -> str:
    """The separator that gives the most rows of equal length, and the most numeric cells."""
    lines = islice(iterate_lines(text), first_line - 1, first_line + SAMPLE_ROWS)
    head = "".join(line[:2000] for line in lines)
    if not any(sep in head for sep in SEPARATORS if sep != ","):
        return ","
    scores = {sep: _score_separator(text, sep, first_line) if sep in head else 0.0 for sep in SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    one_column = all(is_number(line.strip(), ".") for line in head.splitlines()[1:] if line.strip())
    return "," if scores[best] == 0 or (best == " " and one_column and "\n" in head.strip()) else best


def _score_separator(text: str, sep: str, first_line: int) -> float:
    try:
        rows = sample_rows(text, sep, first_line)
    except csv.Error:
        return 0.0
    typical = select_typical_rows(rows)
    if not typical or len(typical[0].cells) == 1:
        return 0.0
    if sep == ";" and len(typical) == len(rows) and all(row.used_width > 1 for row in rows):
        return 2.0  # the highest score: splitting at a decimal comma also gives numbers
    cells = (cell for row in typical[::-1] for cell in map(clean_cell, row.cells) if cell)
    numeric = [is_number(cell) for cell in islice(cells, 200)]
    # Tabs that only align the columns leave an empty cell in every row; then spaces fit better.
    only_aligns = sep == "\t" and all("" in row.cells[1 : row.used_width] for row in typical)
    return len(typical) / len(rows) * (1 + sum(numeric) / max(len(numeric), 1) - 0.01 * only_aligns)


def detect_header(rows: list[Row]) -> bool | None:
    """Whether the first row holds names, or None if that is ambiguous."""
    first = rows[0].leading_cells
    body = [row.cells for row in rows[1:]]
    if not body:
        return not any(is_number(cell) for cell in first)
    above_numbers = []  # the first row's cells in numeric columns
    recurs = []  # for each other column, whether the first row's cell occurs again
    for j, cell in enumerate(first):
        if _is_numeric_column(body, j):
            above_numbers.append(cell)
        elif (column := list(_iterate_column(body, j))) and not is_missing(cell):
            recurs.append(cell in column)

    text_count = sum(map(is_text, above_numbers))
    numbers = [cell for cell in above_numbers if is_number(cell)]
    # pandas names the columns of an array 0, 1, 2, ...
    is_range = len(numbers) > 1 and numbers == [str(j) for j in range(len(numbers))]
    if is_range and not first[0]:  # and it gives the index no name
        return True
    if text_count:
        resembles_data = any(recurs) and text_count == 1
        return True if (text_count > len(numbers) or is_range) and not resembles_data else None
    if numbers:
        has_fractions = any(parse_number(cell) % 1 > 0 for row in rows[1:6] for cell in row.leading_cells)
        return None if is_range and (has_fractions or len(numbers) > 3) and not any(recurs) else False
    if not any(recurs):
        return any(map(is_text, first))
    return False if 2 * sum(recurs) > len(recurs) else None


def _iterate_column(rows: list[list[str]], j: int) -> Iterator[str]:
    cells = (clean_cell(row[j]) for row in rows if j < len(row))
    return (cell for cell in cells if not is_missing(cell))


def _is_numeric_column(rows: list[list[str]], j: int) -> bool:
    """Whether most of the first cells in column j are numbers."""
    if all(j < len(row) and NUMBER.fullmatch(row[j]) for row in rows[: TYPE_SAMPLE_ROWS // 2 + 1]):
        return True
    numeric = [is_number(cell) for cell in islice(_iterate_column(rows, j), TYPE_SAMPLE_ROWS)]
    return 2 * sum(numeric) > len(numeric)


def detect_decimal(rows: list[Row]) -> str:
    """A comma only where it cannot be a thousands separator, as it could in 1,234."""
    if not any("," in "".join(row.cells) for row in rows):
        return "."
    cells = [cell for row in rows for cell in row.leading_cells]
    has_commas = any("," in cell and is_number(cell) and not THOUSANDS.fullmatch(cell) for cell in cells)
    return "," if has_commas and not any("." in cell and is_number(cell, ".") for cell in cells) else "."


def find_ambiguous_point(text: str, sep: str, rows: list[Row]) -> re.Match[str] | None:
    """The first cell like 1.234, if no number in the data shows that the point is a decimal mark.

    Spreadsheets that write 1234 in this way separate cells with semicolons or tabs. Tabs are common
    everywhere, so with them the column must also have a number without a point.
    """
    if sep not in ";\t" or "." not in text:
        return None
    start = sum(map(len, islice(iterate_lines(text), rows[0].line - 1)))
    if DECIMAL_POINT.search(text, start):
        return None
    columns = (
        [cell for cell in _iterate_column([row.cells for row in rows], j) if is_number(cell)]
        for j in range(len(rows[0].leading_cells))
    )
    if sep == "\t" and not any(len({"." in cell for cell in column}) == 2 for column in columns):
        return None
    return POINT_GROUPED_CELL.search(text, start)
