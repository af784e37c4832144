"""The base class of results, which gives each its text, HTML, DataFrame and JSON."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from karush.core.formatting import format_value
from karush.display.blocks import Block, Grid, Summary
from karush.display.renderers import Html, Text
from karush.display.tables import Table

if TYPE_CHECKING:
    import pandas as pd


class Result(ABC):
    """A result that prints as a summary, a table and named values, and converts to JSON and pandas.

    The keys of `get_summary_fields` and `get_columns` are the JSON schema, and never change for the sake
    of display. Subclasses that are dataclasses pass `repr=False`, to keep this `__repr__`.
    """

    @abstractmethod
    def format_summary(self) -> str:
        """State the result in one line.

        Returns
        -------
        str
            The first line of the printed result, and the JSON value of "summary".
        """

    @abstractmethod
    def get_summary_fields(self) -> dict[str, Any]:
        """Get the named values that are printed below the table.

        Returns
        -------
        dict
            The values by JSON key. A key is printed with spaces for its underscores, and None is omitted.
        """

    @abstractmethod
    def get_columns(self) -> Table:
        """Get the columns of `to_frame`.

        Returns
        -------
        dict
            The values of each column, by JSON key.
        """

    def get_printed_columns(self) -> Table:
        """Get the part of the table that is printed.

        Returns
        -------
        dict
            The values of each column, by display label. It is empty if no table is printed.
        """
        return self.get_columns()

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to a dictionary with the keys of `to_json`.

        Returns
        -------
        dict
            The summary, the named values, and under "table" a dictionary for each row.
        """
        table = self.get_columns()
        rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
        fields = self.get_summary_fields()
        return {"summary": self.format_summary(), **fields, "table": rows}

    def to_json(self) -> str:
        """Convert the result to strict JSON.

        Returns
        -------
        str
            One JSON object, in which infinity is the string "inf" and NaN is null.
        """
        return json.dumps(to_json_value(self.to_dict()), allow_nan=False)

    def to_frame(self) -> pd.DataFrame:
        """Convert the result's table to a DataFrame.

        Returns
        -------
        pandas.DataFrame
            The whole table, including rows and columns that are not printed.
        """
        import pandas as pd

        return pd.DataFrame(self.get_columns())

    def __repr__(self) -> str:
        return Text(table_indent="").render(self._build_blocks())

    def _repr_html_(self) -> str:
        return f"<div>{Html().render(self._build_blocks())}</div>"

    def _get_findings(self) -> Sequence[str]:
        """Sentences that are listed below the summary."""
        return ()

    def _build_blocks(self) -> list[Block]:
        table = self.get_printed_columns()
        rows = [list(map(format_value, row)) for row in zip(*table.values(), strict=True)]
        fields = [
            [key.replace("_", " "), format_value(value)]
            for key, value in self.get_summary_fields().items()
            if value is not None
        ]
        grids = [Grid(list(table), rows, plain=True), Grid((), fields, plain=True)]
        return [Summary(self.format_summary(), self._get_findings()), *(grid for grid in grids if grid.rows)]


def to_json_value(value: Any) -> Any:
    """The value in the types that JSON has."""
    if isinstance(value, Result):
        return to_json_value(value.to_dict())
    if isinstance(value, np.ndarray | np.generic):
        return to_json_value(value.tolist())
    if isinstance(value, dict):
        return {str(key): to_json_value(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)
