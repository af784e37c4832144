import numpy as np
import pytest
from scipy.optimize import linprog

from karush.io import BUILT_IN, load

SIZES = {
    "separable": (40, 2, 2),
    "overlapping": (100, 2, 2),
    "xor": (80, 2, 2),
    "circles": (100, 2, 2),
    "moons": (100, 2, 2),
    "iris": (150, 4, 3),
    "wine": (178, 13, 3),
    "breast_cancer": (569, 30, 2),
    "digits": (1797, 64, 10),
}


def is_separable(X, y):
    rows = y[:, None] * np.column_stack([X, np.ones(len(X))])
    return linprog(np.zeros(rows.shape[1]), -rows, -np.ones(len(X)), bounds=(None, None)).status == 0


@pytest.mark.parametrize("name", BUILT_IN)
def test_sizes_and_repeatability(name):
    X, y = load(name)
    assert (*X.shape, len(set(y))) == SIZES[name]
    assert np.array_equal(X, load(name)[0])


@pytest.mark.parametrize("name", ["separable", "overlapping", "xor", "circles", "moons"])
def test_only_separable_is_separated_by_a_line(name):
    assert is_separable(*load(name)) == (name == "separable")


@pytest.mark.parametrize("name", ["xor", "circles"])
def test_a_quadratic_separates(name):
    X, y = load(name)
    assert is_separable(np.column_stack([X, X**2, X.prod(axis=1)]), y)


def test_classes_select_rows():
    X, y = load("iris", classes=["Setosa", "virginica"])
    assert (X[0].tolist(), y[0], y[-1], len(y)) == ([5.1, 3.5, 1.4, 0.2], "setosa", "virginica", 100)
    assert len(load("digits", classes=["3", "8"])[1]) == 183 + 174


def test_a_file_but_not_a_directory_overrides_a_built_in_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "xor").write_text("5,0\n7,1\n")
    (tmp_path / "moons").mkdir()
    assert load("xor")[0].tolist() == [[5], [7]]
    assert len(load("moons")[1]) == 100


def test_a_missing_file_lists_the_names():
    with pytest.raises(ValueError, match=r"no file mons.*separable, overlapping, xor, circles, moons"):
        load("mons")
