"""The table layout of each output format. Except in CSV, the cells arrive escaped."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

Table = dict[str, Any]  # column name -> an array or a sequence of the column's values
Cells = Sequence[str]

FORMULA_PREFIX = re.compile(r"[\t\r\n]|\s*[=+\-@]")
SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def format_text_table(rows: Sequence[Cells], indent: str) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def format_html_table(header: Cells, rows: Iterable[Cells], attributes: Cells) -> str:
    """`attributes` has the HTML attributes of the cells in each column."""

    def format_row(cells: Cells, tag: str, scope: str = "") -> str:
        columns = zip(cells, attributes, strict=True)
        return "<tr>" + "".join(f"<{tag}{scope}{extra}>{cell}</{tag}>" for cell, extra in columns) + "</tr>\n"

    head = f"<thead>{format_row(header, 'th', ' scope="col"')}</thead>" if header else ""
    return f"<table>{head}<tbody>{''.join(format_row(row, 'td') for row in rows)}</tbody></table>"


def format_markdown_table(header: Cells, rows: Iterable[Cells]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, [":--"] * len(header), *rows])


def format_latex_table(
    environment: str, columns: str, header: Cells, rows: Iterable[Cells], booktabs: bool = False
) -> str:
    """`columns` is the environment's column specification, such as "lrr"."""
    head, *body = (" & ".join(row) + r" \\" for row in (header, *rows))
    lines = (
        [r"\toprule", head, r"\midrule", *body, r"\bottomrule"] if booktabs else [rf"{head} \hline", *body]
    )
    return "\n".join([rf"\begin{{{environment}}}{{{columns}}}", *lines, rf"\end{{{environment}}}"])


def format_csv(table: Table) -> str:
    """The table as CSV, in which None is an empty cell and no cell is a spreadsheet formula."""
    columns = [
        column if isinstance(column, np.ndarray) and column.dtype.kind in "biuf" else map(escape_csv, column)
        for column in table.values()
    ]
    buffer = io.StringIO()
    csv.writer(buffer).writerows([map(escape_csv, table), *zip(*columns, strict=True)])
    return buffer.getvalue()


def escape_csv(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would evaluate. A number such as "-1" stays."""
    is_formula = isinstance(cell, str) and FORMULA_PREFIX.match(cell) and not SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
