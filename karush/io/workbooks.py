"""Excel workbooks."""

import csv
import io
from collections.abc import Iterable
from contextlib import closing

from karush.io.files import check_archive
from karush.io.table import format_list, format_option, normalize_name

MAX_SHEET_CELLS = 50_000_000


def convert_sheet_to_csv(content: bytes, source: str, title: str | None) -> str:
    """A sheet becomes CSV text with decimal points, so that one reader handles titles and headers."""
    from openpyxl import load_workbook

    check_archive(content, source)
    sheets = {}
    try:
        with closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as workbook:
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # the size that a sheet states can be wrong
                if rows := _trim_rows(sheet.iter_rows(values_only=True)):
                    sheets[sheet.title] = rows
    except Exception as error:  # openpyxl has no single exception type for a damaged workbook
        raise ValueError(f"{source} is damaged or not a workbook ({error}). Save it again.") from None

    if not sheets:
        raise ValueError(f"{source} is empty.")
    names = [name for name in sheets if title is None or normalize_name(name) == normalize_name(title)]
    if len(names) != 1:
        raise ValueError(
            f"{source} has data in the sheets {format_list(sheets)}. "
            f"Choose one of them, as in {format_option('sheet', next(iter(sheets)))}."
        )
    rows = sheets[names[0]]
    width = max(map(len, rows))
    if len(rows) * width > MAX_SHEET_CELLS:
        raise ValueError(
            f"{source} reaches row {len(rows):,} and column {width:,}, which exceeds the limit of "
            f"{MAX_SHEET_CELLS:,} cells. Delete any stray cell far from the table, or save the table as CSV."
        )
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row and row + [None] * (width - len(row)) for row in rows)
    return text.getvalue()


def _trim_rows(cells: Iterable[Iterable[object]]) -> list[list[object]]:
    """Each row up to its last non-empty cell. Padding them all would let one distant cell exhaust memory."""
    rows = [list(row) for row in cells]
    for row in rows:
        while row and row[-1] in (None, ""):
            row.pop()
    while rows and not rows[-1]:
        rows.pop()
    return rows
