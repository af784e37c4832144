"""Label columns, label files, ambiguous numbers and record numbers."""

import numpy as np
import pytest
import scipy.sparse as sp

from karush.cli import main
from karush.io import load, read
from karush.io.record_numbers import find_record_number_column

FEATURE_TEXT = "0.5,7\n-2,8\n4,6\n"


@pytest.mark.parametrize("sep", ";\t")
def test_point_that_may_separate_thousands_is_not_guessed(write_file, sep):
    path = write_file("v1.2;y\n870;a\n2.500;b\n-31.000;a\n".replace(";", sep))
    with pytest.raises(ValueError, match=r"line 3: the point in '2\.500'.*--decimal"):
        load(path)
    assert load(path, decimal=",")[0].ravel().tolist() == [870, 2500, -31000]
    assert load(path, decimal=".")[0].ravel().tolist() == [870, 2.5, -31]


@pytest.mark.parametrize(("cell", "expected"), [("0.125", 0.125), ("1.5", 1.5), ("1234.567", 1234.567)])
def test_one_unambiguous_number_decides_the_decimal_mark(write_file, cell, expected):
    X, _ = load(write_file("a;y\n" + "870;a\n2.500;b\n" * 50 + f"{cell};a\n"))
    assert X[-3:, 0].tolist() == [870, 2.5, expected]


def test_grouped_number_with_decimal_comma(write_file):
    assert load(write_file("a;y\n1.234,5;a\n0,5;b\n"))[0].ravel().tolist() == [1234.5, 0.5]


@pytest.mark.parametrize("last_label", ["3.2", "other"])
def test_codes_that_are_equal_as_numbers_are_not_merged(write_file, last_label):
    path = write_file(f"a,y\n5,3.1\n6,3.10\n7,{last_label}\n")
    with pytest.raises(ValueError, match=r"line 3, column 'y': '3\.10' and '3\.1' are the same number"):
        load(path)
    with pytest.raises(ValueError, match="same number"):
        load(path, label="a", categorical="y")


def test_real_targets_may_differ_in_spelling(write_file):
    assert load(write_file("a,y\n5,3.1\n6,3.10\n"), target_type="real")[1].tolist() == [3.1, 3.1]


def test_column_named_label_is_the_default(write_file):
    path = write_file("a,Label,b\n4,1,0\n5,0,1\n")
    X, y = load(path)
    assert (X.tolist(), y.tolist()) == ([[4, 0], [5, 1]], [1, 0])
    with pytest.raises(ValueError, match="'Label' would become a feature"):
        load(path, target_type="none")
    assert load(write_file("x,y,kind\n4,1,0\n5,0,1\n"))[1].tolist() == [0, 1]


@pytest.mark.parametrize("header", ["class,a,b\n", "y,a,b\n", "label,a,class\n", "sick,a,b\n", ""])
def test_moved_label_column_is_not_guessed(write_file, header):
    path = write_file(header + "1,7,0.5\n0,8,1.5\n1,9,2.5\n0,6,3.5\n")
    with pytest.raises(ValueError, match=r"the labels could be in column.*--label"):
        load(path)
    assert load(path, label=0)[1].tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(("name", "cell"), [("batch", "7"), ("Notes", "late")])
def test_appended_column_is_not_taken_for_the_labels(write_file, name, cell):
    path = write_file(f"a,sick,{name}\n5,1,7\n3,0,7\n8,1,{cell}\n4,0,7\n")
    with pytest.raises(ValueError, match="could be in column 'sick'"):
        load(path)
    assert load(path, ignore=name)[1].tolist() == [1, 0, 1, 0]


def test_semicolons_take_precedence_over_a_decimal_comma(write_file):
    X, y = load(write_file("7,5;red;old;a\n2,5;red;new;b\n3,5;red;old;a\n"), one_hot=True)
    assert (X[:, 0].tolist(), y.tolist()) == ([7.5, 2.5, 3.5], ["a", "b", "a"])


@pytest.mark.parametrize(
    ("text", "label", "expected"),
    [
        ("1\n-1\n1\n", None, [1, -1, 1]),
        ("y\n1\n-1\n1\n", None, [1, -1, 1]),
        ("1,-1,1\n", None, [1, -1, 1]),
        ("very good\nnot good\nnot good\n", None, ["very good", "not good", "not good"]),
        ("id;kind\n1;a\n2;b\n3;a\n", "kind", ["a", "b", "a"]),
    ],
)
def test_labels_in_a_second_file(write_file, text, label, expected):
    X, y = load(write_file(FEATURE_TEXT), label_file=write_file(text, "y.txt"), label=label)
    assert (X.tolist(), y.tolist()) == ([[0.5, 7], [-2, 8], [4, 6]], expected)


@pytest.mark.parametrize(
    ("text", "label", "message"),
    [
        ("1\n0\n", None, "has 2 labels, but the features have 3 rows"),
        ("a\nb\na\nb\n", None, "has 4 labels"),
        ("1,a\n2,b\n3,a\n", None, "several columns"),
        ("1\ta\n2\tb\n3\ta\n", None, "several columns"),
        ("1\nNA\n0\n", None, r"y\.txt, line 2.*missing"),
        ("id,kind\n1,a\n3,b\n2,a\n", "kind", "line 3: column 'id' differs"),
    ],
)
def test_mismatched_label_file_is_reported(write_file, text, label, message):
    with pytest.raises(ValueError, match=message):
        load(write_file("id,a\n1,5\n2,7\n3,6\n"), label_file=write_file(text, "y.txt"), label=label)


def test_npy_pair_and_new_data(write_file, tmp_path):
    np.save(tmp_path / "X.npy", np.eye(3, 2))
    np.save(tmp_path / "y.npy", ["a", "b", "c"])
    schema = read(tmp_path / "X.npy", label_file=tmp_path / "y.npy").schema
    data = schema.read(write_file("1,2\nNA,3\n4,5\n"), label_file=tmp_path / "y.npy", drop_missing=True)
    assert (data.X.tolist(), data.y.tolist()) == ([[1, 2], [4, 5]], ["a", "c"])


@pytest.mark.slow
def test_command_options(write_file, capsys):
    labels = write_file("кот\nпёс\nкот\n".encode("cp1251"), "y.txt")
    with pytest.raises(SystemExit) as stop:
        main(["solve", str(write_file(FEATURE_TEXT)), "--label-file", str(labels), "--encoding", "cp1251"])
    assert stop.value.code == 0, capsys.readouterr().err


@pytest.mark.parametrize("convert", [np.array, sp.csr_array])
def test_record_numbers_are_found(convert):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=30), rng.integers(1, 9, 30), rng.choice(10**6, 30, replace=False)])
    assert find_record_number_column(convert(X)) is None
    for numbers in (np.arange(30), 10**8 + rng.permutation(30), np.sort(X[:, 2])):
        assert find_record_number_column(convert(np.column_stack([X, numbers]))) == 3
