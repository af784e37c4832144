"""Users' text stays text in each output format."""

import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from karush.display.blocks import Grid, Verbatim
from karush.display.progress import ProgressLine
from karush.display.renderers import LATEX_PREAMBLE, Latex, Markdown
from karush.display.result import Result
from karush.display.tables import format_csv
from karush.display.tex import escape_latex

MARKUP = "<b>$a|_`\x1b[2J$"


class Example(Result):
    def __init__(self, text):
        self.text = text

    def format_summary(self):
        return self.text

    def get_summary_fields(self):
        return {"relative_gap": 0.5, "notes": self.text, "absent": None}

    def get_columns(self):
        return {"name": [self.text], "row count": [3]}


def test_labels_are_derived_from_json_keys():
    assert repr(Example("a")) == "a\n\nname  row count\na     3\n\nrelative gap  0.5\nnotes         a"
    expected = {"summary": "a", "relative_gap": 0.5, "notes": "a", "absent": None}
    assert json.loads(Example("a").to_json()) == expected | {"table": [{"name": "a", "row count": 3}]}


def test_a_result_escapes_text_for_terminals_and_html():
    assert repr(Example(MARKUP)).count(r"<b>$a|_`\x1b[2J$") == 3
    assert Example(MARKUP)._repr_html_().count(r"&lt;b&gt;$a|_`\x1b[2J$") == 3
    assert json.loads(Example(MARKUP).to_json())["notes"] == MARKUP


@pytest.mark.parametrize("grid", [Grid(["a"], [[Verbatim(MARKUP)]]), Grid(["a"], [[MARKUP]], plain=True)])
def test_a_markdown_cell_has_no_markup(grid):
    cell = Markdown().render([grid]).splitlines()[-1][1:-1].replace("<code>", "").replace("</code>", "")
    assert not set(cell) & set("<>$|_`\x1b[")


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", " =1", "\t1", "\r1", "-inf"])
def test_csv_escapes_a_formula_in_a_cell_or_header(text):
    rows = list(csv.reader(io.StringIO(format_csv({text: np.array([text])}), newline="")))
    assert rows == [[f"'{text}"], [f"'{text}"]]


def test_csv_keeps_numbers_and_quotes_separators():
    table = {"text": ["-1", "+2.5e-3", 'a,"b"'], "value": [-1.5, None, 2]}
    assert format_csv(table) == 'text,value\r\n-1,-1.5\r\n+2.5e-3,\r\n"a,""b""",2\r\n'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\input{a}", r"\textbackslash{}input\{a\}"),
        ("a--b", "a-{}-b"),
        ("é β ß", r"\'{e} $\beta$ \ss{}"),
        ("猫", r"\textless{}U+732B\textgreater{}"),
    ],
)
def test_latex_escapes(text, expected):
    assert escape_latex(text) == expected


@pytest.mark.slow
def test_pdflatex_compiles_any_text(tmp_path):
    program = shutil.which("pdflatex") or pytest.skip("pdflatex is not installed")
    characters = [*map(chr, range(384)), *"βΣ≤√²ᵀ−–猫🙂"]
    grids = [
        Grid(["a"], [[Verbatim(c)] for c in characters]),
        Grid(["a"], [[c] for c in characters], plain=True),
    ]
    (tmp_path / "a.tex").write_text(LATEX_PREAMBLE + Latex().render(grids) + r"\end{document}")
    subprocess.run([program, "-halt-on-error", "a.tex"], cwd=tmp_path, capture_output=True, check=True)
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(("is_terminal", "expected"), [(True, "\rlong\r\rab  \r\r  \r"), (False, "")])
def test_the_progress_line_overwrites_itself_in_a_terminal_only(is_terminal, expected, monkeypatch):
    stream = io.StringIO(newline="")
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    line = ProgressLine()
    line.update("long")
    line.update("ab")
    line.clear()
    assert stream.getvalue() == expected
