"""LIBSVM and .npz files."""

import gzip

import numpy as np
import pytest
import scipy.sparse as sp

from karush.io import load, read


@pytest.mark.parametrize(
    "text",
    [
        "+1 1:0.5 3:2\n-1\n-1 2:1e-3\n",
        "1 0:0.5 2:2\n-1\n-1 1:1e-3",
        "\ufeff# three rows\r\n1.0\t1:0.5  3:2 # first\r\n\r\n-1\r\n -1 qid:4 2:0.001 \r\n",
    ],
)
def test_libsvm_format_variants(tmp_path, text):
    path = tmp_path / "data"
    path.write_bytes(text.encode())
    X, y = load(path)
    assert isinstance(X, sp.csr_array)
    assert X.toarray().tolist() == [[0.5, 0, 2], [0, 0, 0], [0, 0.001, 0]]
    assert (y.tolist(), y.dtype) == ([1, -1, -1], np.int64)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:1 1:1", "line 4.*rising order"),
        ("1 2:", "line 4"),
        ("cat 1:1", "line 4.*numeric label"),
        ("1 1:0,5", "line 4.*0,5"),
        ("1 2:nan", r"line 4, column 2.*--drop-missing"),
        ("1 2:inf", "line 4, column 2 is infinite"),
        ("nan 2:1", "line 4, column 'y'.*missing"),
        ("1 2000000000:1", "line 4.*limit of 50,000,000"),
        ("1 99999999999999999999:1", "line 4.*limit of 50,000,000"),
    ],
)
def test_libsvm_errors(tmp_path, line, message):
    path = tmp_path / "data.svm"
    path.write_text(f"1 1:1\n\n-1 2:1\n{line}\n1 1:2\n")
    with pytest.raises(ValueError, match=message):
        load(path)


def test_libsvm_options(tmp_path):
    path = tmp_path / "data.svm"
    path.write_text("A title\n1 1:1\n2 1:2\n3 1:nan\n3 2:4\n")
    data = read(path, classes=["1", "3"], drop_missing=True, skip_rows=1)
    assert (data.X.toarray().tolist(), data.rows.tolist()) == ([[1, 0], [0, 4]], [0, 3])
    with pytest.raises(ValueError, match="Leave out label"):
        load(path, label=0, skip_rows=1)


def test_npz_plain_and_gzipped(tmp_path):
    path = tmp_path / "data.npz"
    compressed = tmp_path / "data.npz.gz"
    np.savez(path, X=[[1, 2], [3, 4]], y=[["no"], ["yes"]])
    compressed.write_bytes(gzip.compress(path.read_bytes()))
    for X, y in (load(path), load(compressed)):
        assert (X.tolist(), X.dtype, y.tolist()) == ([[1, 2], [3, 4]], np.float64, ["no", "yes"])
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="damaged"):
        load(path)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"data": [[1]]}, "no array X, only 'data'"),
        ({"X": [[1]]}, "no array y"),
        ({"X": [1, 2], "y": [0, 1]}, "2-D"),
        ({"X": [[1], [2]], "y": [0]}, "2 rows"),
        ({"X": np.zeros((0, 2)), "y": []}, "empty"),
        ({"X": [[1, 2], [3, np.nan]], "y": [0, 1]}, "row 1, column 1"),
        ({"X": [[1]], "y": np.array([{}])}, "never unpickled"),
    ],
)
def test_npz_errors(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "data.npz")


@pytest.mark.parametrize(
    ("name", "shape", "classes"),
    [
        ("heart_scale", (270, 13), 2),
        ("a9a.svm.gz", (32561, 123), 2),
        ("esl_mixture.csv", (200, 2), 2),
        ("vowel.npz", (990, 10), 11),
    ],
)
def test_public_data(data_dir, name, shape, classes):
    X, y = load(data_dir / name)
    assert (X.shape, len(set(y))) == (shape, classes)
