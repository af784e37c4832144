"""Compile rendered LaTeX with pdflatex."""

import shutil
import subprocess

import pytest

requires_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def compile_latex(source, directory):
    """Return the log of a successful run."""
    (directory / "a.tex").write_text(source, encoding="ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "a.tex"]
    result = subprocess.run(
        command, cwd=directory, capture_output=True, text=True, errors="replace", timeout=120
    )
    assert result.returncode == 0, result.stdout[-2000:]
    return result.stdout
