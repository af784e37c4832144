"""`karush grade` on a class of thirty, and on the two other kinds of assignment."""

import csv
import json
import shlex
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from sklearn.svm import SVC

import karush as ks
from karush.cli import main

pytestmark = pytest.mark.slow

SECRET = "a secret of enough length"
HEADER = "import cvxpy as cp\nimport numpy as np\nn, p = X.shape\n"
PRIMAL = """
w, b, xi = cp.Variable(p), cp.Variable(), cp.Variable(n)
margins = cp.multiply(y, X @ w + b)
primal = cp.Problem(cp.Minimize(0.5 * cp.sum_squares(w) + 2 * cp.sum(xi)), [margins >= 1 - xi, xi >= 0])
"""
DUAL = """
a = cp.Variable(n)
square = cp.sum_squares(X.T @ cp.multiply(a, y))
dual = cp.Problem(cp.Maximize(cp.sum(a) - 0.5 * square), [a >= 0, a <= 2, y @ a == 0])
"""
HINGE = """
theta = cp.Variable(p + 1)
loss = cp.sum(cp.pos(1 - (np.c_[X, np.ones(n)] * y[:, None]) @ theta))
my_svm = cp.Problem(cp.Minimize(C * loss + cp.sum_squares(theta[:-1]) / 2))
"""
MINIMIZED_DUAL = """
def build_dual(data, labels, C):
    alpha = cp.Variable(len(labels), nonneg=True)
    Q = cp.psd_wrap(np.outer(labels, labels) * (data @ data.T))
    objective = cp.Minimize(cp.quad_form(alpha, Q) / 2 - cp.sum(alpha))
    return cp.Problem(objective, [alpha <= C, labels @ alpha == 0]), alpha
"""
LOOP = """
w, b, xi = cp.Variable(p), cp.Variable(), cp.Variable(n, nonneg=True)
constraints = [y[i] * (X[i] @ w - b) + xi[i] >= 1 for i in range(n)]
if __name__ == "__main__":
    problem = cp.Problem(cp.Minimize(cp.norm(w) ** 2 / 2 + lam * cp.sum(xi)), constraints)
    print(problem.solve())
    raise SystemExit(0)
"""
OWN_FILE = """import cvxpy as cp, numpy as np
table = np.loadtxt("data.csv", delimiter=",", skiprows=1)
X, y = table[:, :2], table[:, 2]
n, p = X.shape
"""


def run_command(line):
    with pytest.raises(SystemExit) as stop:
        main(shlex.split(line))
    return stop.value.code


def build_notebook(*sources):
    cells = [{"cell_type": "code", "source": source.splitlines(keepends=True)} for source in sources]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# SVM"}, *cells], "nbformat": 4})


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content if isinstance(content, str) else json.dumps(content))


def read_grades(directory):
    with (directory / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    y = np.r_[np.ones(14), -np.ones(10)]
    X = rng.normal(size=(24, 2)) + 0.7 * y[:, None] + 1
    np.savetxt("data.csv", np.c_[X, y], delimiter=",", header="u,v,label", comments="")
    return X, y


def test_thirty_submissions(data, tmp_path):
    fit = SVC(kernel="linear", C=2, tol=1e-8).fit(*data)
    w = fit.coef_[0].tolist()
    b = fit.intercept_[0]
    alpha = {"alpha": np.abs(fit.dual_coef_[0]).tolist(), "support": fit.support_.tolist(), "beta0": b}
    magics = (
        "%matplotlib inline\n!pip install cvxpy\n" + HEADER,
        "%%bash\nls -l",
        DUAL,
        "%time dual.solve()",
    )
    submissions = {
        "correct": {
            "primal.py": HEADER + PRIMAL,
            "dual.py": HEADER + DUAL + "dual.solve()",
            "both.py": HEADER + PRIMAL + DUAL,
            "hinge.py": HEADER + HINGE,
            "function.py": HEADER + MINIMIZED_DUAL,
            "loop.py": HEADER + LOOP,
            "own_file.py": OWN_FILE + PRIMAL,
            "magics.ipynb": build_notebook(*magics),
            "directory/svm.py": HEADER + PRIMAL + "import matplotlib.pyplot as plt\nplt.plot(y)\nplt.show()",
            "beta.json": {"beta": w, "beta0": b},
            "w and b.json": {"w": np.round(w, 5).tolist(), "b": round(b, 5)},
            "=alpha.json": alpha,
        },
        "incorrect": {
            "no_half.py": HEADER + PRIMAL.replace("0.5 * ", ""),
            "no_sign.py": HEADER + PRIMAL.replace(", xi >= 0", ""),
            "other_lam.py": HEADER + PRIMAL.replace("2 * ", ""),
            "no_equality.py": HEADER + DUAL.replace(", y @ a == 0", ""),
            "other_cap.ipynb": build_notebook(HEADER, DUAL.replace("a <= 2", "a <= 1")),
            "half_right.py": HEADER + PRIMAL + DUAL.replace("0.5 * ", ""),
            "changed_data.py": HEADER + "X *= 2\n" + PRIMAL,
            "flipped.json": {"beta": w, "beta0": -b},
        },
        "crashed": {
            "exception.ipynb": build_notebook(HEADER, "x = 1\ncp.Variable(2) @ np.ones(3)"),
            "syntax.py": "def f(:\n",
            "segfault.py": "import faulthandler, os\nfaulthandler.disable()\nos.kill(os.getpid(), 11)",
            "exit.py": "import os\nos._exit(0)",
        },
        "time limit": {"endless.py": "while True:\n    print('.')"},
        "memory limit": {"greedy.py": "import time\nblock = b'x' * 600_000_000\ntime.sleep(60)"},
        "unreadable": {"empty.py": "", "cut.json": '{"beta": [1,', "scan.pdf": "%PDF"},
    }
    expected = {"absent": "missing"}
    for outcome, files in submissions.items():
        write_files(tmp_path / "class", files)
        expected |= {Path(name).parts[0].rpartition(".")[0] or "directory": outcome for name in files}
    assert len(expected) == 30
    Path("students.txt").write_text("absent\nprimal\n")
    limits = "--time-limit 12 --memory-limit 400"
    assert run_command(f"grade class --data data.csv --lam 2 --students students.txt {limits}") == 0
    rows = read_grades(tmp_path / "grades")
    assert {name.lstrip("'"): row["outcome"] for name, row in rows.items()} == expected
    assert "'=alpha" in rows  # not a spreadsheet formula
    assert rows["half_right"]["score"] == "0.5"
    assert "sign is flipped" in rows["flipped"]["reason"]
    assert "ValueError in code cell 2, line 2" in rows["exception"]["reason"]
    assert "SyntaxError in syntax.py, line 1" in rows["syntax"]["reason"]
    assert len(list(Path("grades/feedback").iterdir())) == 30
    assert "missing" in Path("grades/feedback/no_equality.txt").read_text()


def test_required_side(data, tmp_path):
    renamed = PRIMAL.replace("primal =", "dual =")
    write_files(
        tmp_path / "class", {"a.py": HEADER + DUAL, "b.py": HEADER + renamed, "c.json": {"w": [1, 1]}}
    )
    grades = ks.grade("class", ks.Penalized(lam=2), *data, require="dual")
    assert [row.outcome for row in grades.rows] == ["correct", "incorrect", "unreadable"]
    assert grades["b"].reason == "The dual is missing."


def test_unnamed_wrong_problem_beside_a_right_one_is_undecided(data, tmp_path):
    scratch = PRIMAL.replace("0.5 * ", "").replace("primal =", "attempt =")
    write_files(tmp_path / "class", {"a.py": HEADER + HINGE + scratch, "b.py": HEADER + scratch + DUAL})
    assert run_command("grade class --data data.csv --lam 2") == 3
    assert [row["outcome"] for row in read_grades(tmp_path / "grades").values()] == ["undecided", "correct"]


def test_dual_of_the_lecturers_problem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start = "import cvxpy as cp\nx = cp.Variable()\nproblem = cp.Problem("
    primal = start + "cp.Minimize(x**2), [x >= 3])"
    dual = start + "cp.Maximize(3 * x - x**2 / 4), [x >= 0])"
    files = {
        "lecture.py": primal,
        "class/a.py": dual,
        "class/b.py": dual.replace("/ 4", "/ 2"),
        "class/c.py": primal,
    }
    write_files(tmp_path, files)
    assert run_command("grade class --primal lecture.py:problem") == 0
    outcomes = [row["outcome"] for row in read_grades(tmp_path / "grades").values()]
    assert outcomes == ["correct", "incorrect", "incorrect"]


def test_personal_sheets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"secret.txt": SECRET + "\n", "students.txt": "Group 1\nGroup 2\n\nGroup 3\n"})
    options = "--secret-file secret.txt --students students.txt --kind dual --kind recover"
    assert run_command(f"exercise {options} -o {{student}}.md") == 0
    assert SECRET not in Path("Group 1.md").read_text()
    key = ks.exercise(kind=["dual", "recover"], secret=SECRET, student="Group 1").key()
    answers = json.loads(key.to_json())["table"]
    answers = {row["kind"]: row["answer"] for row in answers}
    write_files(tmp_path / "class", {"group_1.json": answers, "GROUP-2.py": f"answers = {answers}"})
    assert run_command(f"grade class {options}") == 0
    outcomes = {name: row["outcome"] for name, row in read_grades(tmp_path / "grades").items()}
    assert outcomes == {"Group 1": "correct", "Group 2": "incorrect", "Group 3": "missing"}


def test_partly_answered_sheet(tmp_path):
    """For seed 1, β = (2, 1/2) and β₀ = −5/2."""
    write_files(tmp_path, {"a.json": {"w": "2, 1/2", "b": "5/2", "margin": "wide"}, "b.py": "x = 1"})
    grades = ks.grade(tmp_path, ks.exercise(1, "margin"))
    assert (grades["a"].outcome, grades["a"].score, grades["b"].outcome) == ("incorrect", 0.25, "unreadable")
    assert "sign is wrong" in grades["a"].feedback
    assert "Not counted" in grades["a"].feedback


def test_two_files_under_one_name_are_not_guessed_between(tmp_path):
    write_files(tmp_path, {"a.json": {}, "A.py": ""})
    (row,) = ks.grade(tmp_path, ks.exercise(1)).rows
    assert (row.outcome, "several files" in row.reason) == ("unreadable", True)


def test_bad_assignments_are_refused(data, tmp_path):
    write_files(tmp_path / "class", {"a.py": ""})
    x = cp.Variable()
    with pytest.raises(ValueError, match="own optimum"):
        ks.grade("class", cp.Problem(cp.Minimize(x)))
    with pytest.raises(ValueError, match="needs its data"):
        ks.grade("class", ks.Penalized())
    for options in (
        "",
        "--seed 1 --data data.csv",
        "--seed 1 --lam 2",
        "--seed 1 -o class/out",
        "--primal x",
    ):
        assert run_command(f"grade class {options}") == 2
