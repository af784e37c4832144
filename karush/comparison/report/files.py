"""The files of a study's directory. The report is one self-contained page."""

import base64
import io
import threading
from collections.abc import Collection
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from karush.comparison.report import tables
from karush.comparison.report.figures import AXES, MAX_CURVE_FIGURES, list_curve_instances, plot_all
from karush.comparison.report.findings import format_seconds, format_tolerance, list_findings, list_warnings
from karush.comparison.results import NEAR_MISS_FACTOR, Results, get_columns
from karush.core.warning_filters import suppress_warnings
from karush.display.blocks import Grid
from karush.display.notation import format_count
from karush.display.renderers import Html
from karush.display.tables import Table, format_csv
from karush.io.atomic import open_atomic

UNDATED_METADATA = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

_rc_lock = threading.Lock()  # overlapping calls of rc_context would restore each other's settings


def write_report(results: Results, output_directory: Path) -> None:
    figure_directory = output_directory / "figures"
    figure_directory.mkdir(parents=True, exist_ok=True)
    _write_file(output_directory / "results.csv", format_csv(get_columns(results.frame)))
    _write_file(output_directory / "table.tex", tables.format_means_as_latex(results))
    _write_file(
        output_directory / "times.csv",
        format_csv(get_columns(results.times.reset_index(allow_duplicates=True))),
    )
    if len(results.curves):
        _write_file(output_directory / "curves.csv", format_csv(get_columns(results.curves)))
    else:
        (output_directory / "curves.csv").unlink(missing_ok=True)
    images = {}
    for name, figure in plot_all(results).items():
        svg = _export_figure(figure, figure_directory / f"{name}.svg")
        images[name] = base64.b64encode(svg).decode()
        figure.set_layout_engine("none")  # the first export computed the layout
        _export_figure(figure, figure_directory / f"{name}.pdf")
    optional_names = {f"growth_{axis}" for axis in AXES} | {
        f"convergence_{k + 1}" for k in range(MAX_CURVE_FIGURES)
    }
    for name in optional_names - images.keys():  # left by an earlier specification
        for extension in UNDATED_METADATA:
            (figure_directory / f"{name}.{extension}").unlink(missing_ok=True)
    _write_file(output_directory / "report.html", _render_page(results, images))


def _render_page(results: Results, images: dict[str, str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("karush.comparison.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        format_tolerance=format_tolerance,
        format_seconds=format_seconds,
        counted=format_count,
        render_table=_render_table,
        tables=tables,
    )
    frame = results.frame
    return environment.get_template("report.html").render(
        results=results,
        findings=list_findings(results),
        warnings=list_warnings(results),
        images=images,
        axes=AXES,
        near_miss_factor=NEAR_MISS_FACTOR,
        settings=results.rows[0],
        data=_select_distinct(frame, "data", "rows", "columns", "data_hash"),
        hosts=_select_distinct(frame[frame.host != ""], "host", "hardware"),
        software=_select_distinct(frame[frame.software != ""], "solver", "software"),
        curve_instances=list_curve_instances(results)[:MAX_CURVE_FIGURES],
        failures_with_traceback=frame[frame.traceback != ""].drop_duplicates(["solver", "message"]).head(20),
    )


def _select_distinct(frame: pd.DataFrame, *columns: str) -> Table:
    return frame[list(columns)].drop_duplicates().to_dict("list")


def _render_table(
    table: Table, numeric: Collection[int] = (), wrapped: int | None = None, limit: int = 40
) -> str:
    rows = list(zip(*table.values(), strict=True))
    if not rows:
        return ""
    grid = Grid([name.replace("_", " ") for name in table], rows[:limit], wrapped, numeric, plain=True)
    note = f'<p class="note">{len(rows) - limit} more are in results.csv.</p>' * (len(rows) > limit)
    return f'<div class="scroll" tabindex="0">{Html(inline_styles=False).render([grid])}</div>{note}'


def _export_figure(figure: Figure, path: Path) -> bytes:
    buffer = io.BytesIO()
    extension = path.suffix[1:]
    # Journals ask for TrueType fonts; a fixed salt and no date make the file reproducible.
    # The warnings are about glyphs that the font lacks; the tables show those names in full.
    with _rc_lock, matplotlib.rc_context({"pdf.fonttype": 42, "svg.hashsalt": "karush"}), suppress_warnings():
        figure.savefig(buffer, format=extension, metadata=UNDATED_METADATA[extension])
    _write_file(path, buffer.getvalue())
    return buffer.getvalue()


def _write_file(path: Path, content: str | bytes) -> None:
    with open_atomic(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)
