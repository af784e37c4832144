"""Every notebook is stored ready to read, and runs from an empty directory with its own asserts passing."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK_DIRECTORY = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def get_code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def check_outputs(notebook):
    outputs = [output for cell in get_code_cells(notebook) for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs), "no picture"
    assert [output for output in outputs if output.output_type == "error"] == []


def test_the_readme_links_to_each_notebook():
    linked = set(
        re.findall(r"\((\w+\.ipynb)\)", (NOTEBOOK_DIRECTORY / "README.md").read_text(encoding="utf-8"))
    )
    assert NOTEBOOKS
    assert linked == {path.name for path in NOTEBOOKS}


def test_each_review_topic_names_existing_sections():
    table = (NOTEBOOK_DIRECTORY / "README.md").read_text(encoding="utf-8").split("## Review topics")[1]
    references = re.findall(r"\| (\d+: .*) \|$", table, flags=re.MULTILINE)
    assert references
    for reference in "; ".join(references).split("; "):
        number, _, heading = reference.rpartition(": ")
        if number:  # otherwise the section is in the previous reference's notebook
            notebook = nbformat.read(NOTEBOOKS[int(number) - 1], as_version=4)
        assert any(f"## {heading}" in cell.source.splitlines() for cell in notebook.cells), reference


@each_notebook
def test_stored_with_the_outputs_of_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = get_code_cells(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("assert " in cell.source for cell in cells), "it checks no claim"
    assert [output for cell in cells for output in cell.outputs if output.get("name") == "stderr"] == []
    check_outputs(notebook)


@pytest.mark.slow
@each_notebook
def test_runs_in_an_empty_directory(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # so that the kernel draws inline, as it does in Jupyter
    monkeypatch.delenv("KARUSH_DATA", raising=False)
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    check_outputs(notebook)
    assert list(tmp_path.iterdir()) == []
