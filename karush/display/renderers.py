"""Blocks as text, HTML, Markdown and LaTeX."""

import base64
import html
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from karush.display import tables, tex
from karush.display.blocks import (
    Block,
    Formulas,
    Grid,
    Heading,
    InlineText,
    Summary,
    escape_control_characters,
    split_spans,
)
from karush.display.drawings import Drawing
from karush.display.tables import Cells

LINE_WIDTH = 100
SPACE_PLACEHOLDER = "\ue000"  # replaces the spaces of a short formula while lines are wrapped
LATEX_PREAMBLE = r"""\documentclass[10pt]{article}
\usepackage{amsmath,array,longtable}
\usepackage[a4paper,margin=2cm]{geometry}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\setlength{\emergencystretch}{3em}
\setcounter{LTchunksize}{200}
\renewcommand{\arraystretch}{1.25}
\begin{document}
"""


@dataclass(kw_only=True)
class Text:
    """Renders blocks for a terminal. The other renderers override its methods."""

    table_indent: str = "    "

    def render(self, blocks: Iterable[Block]) -> str:
        return "\n\n".join(map(self.render_block, blocks))

    def render_block(self, block: Block) -> str:
        match block:
            case Heading(line, level):
                return self.render_heading(self.render_line(line), level)
            case Summary(text, findings):
                lines = "\n".join(map(self.render_plain, text.split("\n")))
                return self.render_summary(lines, list(map(self.render_plain, findings)))
            case Formulas(lines):
                return self.render_formulas(lines)
            case Drawing():
                return self.render_drawing(block)
            case Grid():
                render_cell = self.render_plain if block.plain else self.render_line
                header, *rows = (list(map(render_cell, row)) for row in (block.header, *block.rows))
                return self.render_table(block, header, rows)
        return self.render_paragraph(block)

    def render_line(self, line: InlineText) -> str:
        return "".join(getattr(self, f"render_{kind}")(text) for kind, text in split_spans(line))

    def render_plain(self, text: InlineText) -> str:
        return self.escape_text(escape_control_characters(str(text)))

    def escape_text(self, text: str) -> str:
        return text

    render_verbatim = escape_text
    render_math = escape_text
    render_prose = escape_text

    def render_paragraph(self, line: InlineText) -> str:
        text = "".join(
            span.replace(" ", SPACE_PLACEHOLDER) if kind != "prose" and len(span) < 50 else span
            for kind, span in split_spans(line)
        )
        wrapped = textwrap.fill(text, LINE_WIDTH, break_on_hyphens=False, break_long_words=False)
        return wrapped.replace(SPACE_PLACEHOLDER, " ")

    def render_heading(self, text: str, level: int) -> str:
        return f"{text}\n{('=' if level == 1 else '-') * min(len(text), LINE_WIDTH)}"

    def render_summary(self, text: str, findings: Cells) -> str:
        return "\n- ".join([text, *findings])

    def render_formulas(self, lines: Sequence[str]) -> str:
        return "\n".join(f"    {line}" for line in lines)

    def render_drawing(self, drawing: Drawing) -> str:
        return drawing.format_text()

    def render_table(self, grid: Grid, header: Cells, rows: list[list[str]]) -> str:
        return tables.format_text_table([header, *rows] if header else rows, self.table_indent)


@dataclass(kw_only=True)
class Html(Text):
    """Formulas keep their symbols, so the page needs no script."""

    inline_styles: bool = True  # otherwise cells get the classes "number" and "prose"

    def escape_text(self, text: str) -> str:
        return html.escape(text)

    render_math = escape_text
    render_prose = escape_text

    def render_verbatim(self, text: str) -> str:
        return f"<code>{html.escape(text)}</code>"

    def render_paragraph(self, line: InlineText) -> str:
        return f"<p>{self.render_line(line)}</p>"

    def render_heading(self, text: str, level: int) -> str:
        return f"<h{level + 2}>{text}</h{level + 2}>"

    def render_summary(self, text: str, findings: Cells) -> str:
        items = "".join(f"<li>{finding}</li>" for finding in findings)
        return f"<p><strong>{text}</strong></p>" + (items and f"<ul>{items}</ul>")

    def render_formulas(self, lines: Sequence[str]) -> str:
        body = "<br>".join(map(html.escape, lines))
        return f'<p style="margin-left:2em;white-space:pre-wrap">{body}</p>'

    def render_drawing(self, drawing: Drawing) -> str:
        return drawing.format_svg()

    def render_table(self, grid: Grid, header: Cells, rows: list[list[str]]) -> str:
        def get_attribute(index: int) -> str:
            if self.inline_styles:
                return f' style="text-align:{"right" if index in grid.numeric else "left"}"'
            return ' class="number"' if index in grid.numeric else ' class="prose"' * (index == grid.wrapped)

        return tables.format_html_table(header, rows, list(map(get_attribute, range(len(header or rows[0])))))


@dataclass(kw_only=True)
class Markdown(Text):
    top_level: int = 1

    def escape_text(self, text: str) -> str:
        return "".join(c if c.isalnum() else f"&#{ord(c)};" for c in text)

    def render_math(self, text: str) -> str:
        formula = tex.format_math(text).replace(r"\|", r"\Vert ")  # a bar would end a table's cell
        return f"${formula.strip()}$"

    def render_verbatim(self, text: str) -> str:
        is_simple = re.fullmatch(r"[\w .,=()/+'-]+", text)
        return f"`{text}`" if is_simple else f"<code>{self.escape_text(text)}</code>"

    def render_paragraph(self, line: InlineText) -> str:
        return self.render_line(line)

    def render_heading(self, text: str, level: int) -> str:
        return f"{'#' * (level + self.top_level - 1)} {text}"

    def render_formulas(self, lines: Sequence[str]) -> str:
        return f"$$\n{tex.format_aligned(lines)}\n$$"

    def render_drawing(self, drawing: Drawing) -> str:
        image = base64.b64encode(drawing.format_svg().encode()).decode()
        return f"![The data points, the boundary and the margins](data:image/svg+xml;base64,{image})"

    def render_table(self, grid: Grid, header: Cells, rows: list[list[str]]) -> str:
        return tables.format_markdown_table(header, rows)


class Latex(Text):
    def escape_text(self, text: str) -> str:
        return tex.escape_latex(text)

    def render_prose(self, text: str) -> str:
        return tex.format_prose(text)

    def render_math(self, text: str) -> str:
        return f"${tex.format_math(text)}$"

    def render_verbatim(self, text: str) -> str:
        return rf"\texttt{{{tex.escape_latex(text)}}}"

    def render_paragraph(self, line: InlineText) -> str:
        return self.render_line(line)

    def render_heading(self, text: str, level: int) -> str:
        return rf"\{'sub' * (level - 1)}section*{{\raggedright {text}}}"

    def render_formulas(self, lines: Sequence[str]) -> str:
        return f"\\[\n{tex.format_aligned(lines)}\n\\]"

    def render_drawing(self, drawing: Drawing) -> str:
        return drawing.format_latex()

    def render_table(self, grid: Grid, header: Cells, rows: list[list[str]]) -> str:
        columns = "".join(
            r">{\raggedright\arraybackslash}p{5.6cm}" if j == grid.wrapped else "lr"[j in grid.numeric]
            for j in range(len(header))
        )
        if grid.caption:
            table = tables.format_latex_table("tabular", columns, header, rows, booktabs=True)
            caption = rf"\caption{{{self.render_plain(grid.caption)}}}"
            return "\n".join([r"\begin{table}", r"\centering\small", caption, table, r"\end{table}"])
        # A short table is kept on one page. A long one does not repeat its header, which would line up
        # with the columns only on a second run of pdflatex.
        environment = "tabular" if len(rows) <= 30 else "longtable"
        table = tables.format_latex_table(environment, f"@{{}}{columns}@{{}}", header, rows)
        return rf"\begin{{center}}\small\setlength{{\tabcolsep}}{{4.5pt}}{table}\end{{center}}"
