"""The manual's examples run: each page from top to bottom, in one namespace and an empty directory."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_page(page):
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, source = block.groups()
        if language == "python":
            padding = "\n" * text.count("\n", 0, block.start(2))  # so a traceback names the page's line
            exec(compile(padding + source, str(page), "exec", dont_inherit=True), namespace)
        elif language == "sh":
            for line in source.replace("\\\n", " ").splitlines():
                if line.startswith("karush "):
                    run_command(line)


def run_command(line):
    """The exit status must be 0, or the N of a comment "# exits with N"."""
    stated = re.search(r"#.*exits with (\d+)", line)
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        line, shell=True, env=os.environ | {"PATH": path}, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == (int(stated[1]) if stated else 0), f"{line}\n{done.stdout}\n{done.stderr}"


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.delenv("KARUSH_DATA", raising=False)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page):
    run_page(page)


@pytest.mark.parametrize(
    "example", ["```python\nassert 1 == 2\n```", "```sh\nkarush --help  # exits with 2\n```"]
)
def test_a_wrong_example_is_caught(example, tmp_path):
    (tmp_path / "page.md").write_text(example)
    with pytest.raises(AssertionError):
        run_page(tmp_path / "page.md")
