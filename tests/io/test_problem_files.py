"""Problem files. The expected values are closed forms, or the published optima of Maros and Mészáros."""

import gzip
import json

import cvxpy as cp
import numpy as np
import pytest
import scipy.io

import karush as ks
from karush.io.problem_files import is_problem_file, load_problem, save_problem

LINE = ([[0], [1], [3], [4]], [-1, -1, 1, 1])
# min x² + xy + y² − 3x + 5 with x + y ≥ 1 and x, y ≥ 0, which is 2.75 at (1.5, 0).
QPS = """NAME example
ROWS
 N cost
 G total
COLUMNS
 x cost -3 total 1
 y total 1
RHS
 rhs total 1 cost -5
QUADOBJ
 x x 2
 x y 1
 y y 2
ENDATA
"""
LP = "max\n 2 x + 3 y + [ -2 y^2 ] / 2\nst\n x + y <= 4\nend\n"  # 8.25 at (3.5, 0.5)
ARRAYS = {"P": np.eye(2), "q": [1.0, 1], "r": 3.0, "A": np.eye(2), "l": [0, -1e20], "u": [1e20, 1e20]}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [("a.qps", QPS, 2.75), ("a.MPS", QPS, 2.75), ("a.qps.gz", QPS, 2.75), ("a.lp", LP, 8.25)],
    ids=["qps", "mps", "gz", "lp"],
)
def test_a_text_file_has_its_optimal_value(name, text, expected, tmp_path, capfd):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    assert is_problem_file(tmp_path / name)
    assert load_problem(tmp_path / name).solve(cp.CLARABEL) == pytest.approx(expected)
    assert capfd.readouterr() == ("", "")


def test_a_matlab_file_is_recognised_by_its_arrays(tmp_path):
    scipy.io.savemat(tmp_path / "problem.mat", ARRAYS)
    scipy.io.savemat(tmp_path / "data.mat", {"X": np.eye(2), "y": [0, 1]})
    assert [is_problem_file(tmp_path / name) for name in ("problem.mat", "data.mat")] == [True, False]
    assert load_problem(tmp_path / "problem.mat").solve(cp.CLARABEL) == pytest.approx(2.5)


@pytest.mark.parametrize("name", ["HS21", "QAFIRO", "DUALC1", "GENHS28"])
def test_a_published_problem_has_its_optimal_value(name, data_dir):
    expected = json.loads((data_dir / "maros_meszaros" / "optimal_values.json").read_text())[name]
    problem = load_problem(data_dir / "maros_meszaros" / f"{name}.mat")
    assert problem.solve(cp.CLARABEL) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("suffix", ["mat", "mps", "qps", "lp"])
def test_a_saved_problem_keeps_its_optimal_value(suffix, tmp_path):
    path = tmp_path / f"svm.{suffix}"
    x = cp.Variable(2, nonneg=True)
    cases = [
        ((ks.Penalized(lam=10), *LINE), 0.5),
        ((ks.DualQP(lam=10), *LINE), -0.5),
        ((ks.HingeLoss(ridge=0.05, penalty="l1"), *LINE), 0.05),
        ((cp.Problem(cp.Minimize(cp.quad_form(x, np.array([[1, 0.5], [0.5, 1]])) - 3 * x[0] + 5)),), 2.75),
    ]
    for arguments, expected in cases:
        save_problem(path, *arguments)
        assert load_problem(path).solve(cp.CLARABEL) == pytest.approx(expected, rel=1e-6)


def test_a_problem_with_other_cones_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="quadratic programme"):
        save_problem(tmp_path / "a.mps", ks.Logistic(), *LINE)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"u": None}, "lacks u"),
        ({"q": [1.0, 1, 1]}, r"P has the shape \(2, 2\)"),
        ({"l": [0.0]}, "l has the shape"),
        ({"q": [1, np.nan]}, "q has an entry that is NaN"),
        ({"l": [0, np.nan]}, "lower bound is NaN"),
        ({"A": "text"}, "A is not a matrix"),
        ({"P": np.array([[1.0, 2], [2, 1]])}, "not convex"),
        ({"P": np.diag([1e6, -1e-6])}, "not convex"),
    ],
)
def test_a_malformed_matlab_file_names_the_cause(change, message, tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {k: v for k, v in (ARRAYS | change).items() if v is not None})
    with pytest.raises(ValueError, match=f"a.mat.*{message}"):
        load_problem(tmp_path / "a.mat")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.mat", "MATLAB" * 40, "cannot be read as a MATLAB file"),
        ("a.qps", QPS[: QPS.index("QUADOBJ")], "ENDATA"),
        ("a.qps", QPS.replace("y total", "y other"), "other"),
        ("a.qps", QPS.replace("cost -3", "cost abc"), "abc"),
        ("a.qps", QPS.replace("y y 2", "y y -2"), "not convex"),
        ("a.mps", "", "ENDATA"),
        ("a.lp", LP.replace("end", "general\n x\nend"), "integer"),
        ("a.lp", LP.replace("<=", "<= <="), "HiGHS reports"),
        ("a.lp", "min\nend", "no variable"),
        ("a.lp.gz", LP, "gzip"),
    ],
    ids=range(10),
)
def test_a_malformed_text_file_names_the_cause(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        load_problem(tmp_path / name)
