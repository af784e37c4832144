"""Encodings, compression, MATLAB, ARFF, Parquet, R tables and precomputed kernels."""

import bz2
import lzma
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.io import savemat

from karush.cli import main
from karush.io import load, read

TEXT = "höhe,t °C,art\n0.5,7,Möwe\n-2,8,œuf\n4,6,Möwe\n"
FEATURES = [[0.5, 7], [-2, 8], [4, 6]]
LABELS = ["Möwe", "œuf", "Möwe"]
ARFF_HEADER = (
    "% birds\n@RELATION birds\n\n@ATTRIBUTE 'wing span' NUMERIC\n@attribute b integer\n"
    "@attribute art {Möwe, œuf}\n@DATA\n"
)
GRAM = "1 0:1 1:4 2:2 3:-2\n2 0:2 1:2 2:1 3:-1\n3 0:3 1:-2 2:-1 3:1\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("utf8.csv", TEXT.encode()),
        ("windows.csv", TEXT.replace("\n", "\r\n").encode("cp1252")),
        ("windows_lf.csv", TEXT.encode("cp1252")),
        ("excel.txt", TEXT.replace(",", "\t").replace("\n", "\r\n").encode("utf-16")),
        ("big_endian.csv", ("\ufeff" + TEXT).encode("utf-16-be")),
        ("data.csv.bz2", bz2.compress(TEXT.encode())),
        ("data.CSV.XZ", lzma.compress(TEXT.encode("cp1252"))),
        ("r.txt", '"a" "b" "y"\n"12" 0.5 7 "Möwe"\n"3" -2 8 "œuf"\n"40" 4 6 "Möwe"\n'),
        ("r_names.txt", '"a" "b" "y"\n"New York" 0.5 7 "Möwe"\n"Rome" -2 8 "œuf"\n"Oslo" 4 6 "Möwe"\n'),
        ("r_unquoted.txt", "a\tb\ty\nParis\t0.5\t7\tMöwe\nRome\t-2\t8\tœuf\nOslo\t4\t6\tMöwe\n"),
        ("weka.arff", ARFF_HEADER + TEXT.partition("\n")[2]),
    ],
    ids=lambda value: value[:14] if isinstance(value, str) else "",
)
def test_formats_give_the_same_arrays(write_file, name, content):
    X, y = load(write_file(content, name))
    assert (X.tolist(), y.tolist()) == (FEATURES, LABELS)


def test_encoding_overrides_the_default(write_file):
    path = write_file("a,y\n1,кот\n2,пёс\n".encode("cp1251"))
    assert load(path, encoding="cp1251")[1].tolist() == ["кот", "пёс"]
    for encoding in ("utf-8", "unknown", "hex"):
        with pytest.raises(ValueError, match=f"cannot be decoded as '{encoding}'.*--encoding"):
            load(path, encoding=encoding)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.bz2", bz2.compress(TEXT.encode())[:-9], "not a bzip2 file"),
        ("a.csv.xz", TEXT, "not an xz file"),
        ("a.parquet", TEXT, "not a Parquet file"),
        ("a.mat", "# Created by Octave\n" * 9, "not a binary MATLAB file"),
        ("a.mat", b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400), r"v7\.3"),
        ("a.arff", ARFF_HEADER + "{0 1, 2 œuf}\n", "Sparse rows"),
        ("a.arff", ARFF_HEADER, "no rows"),
        ("a.arff", ARFF_HEADER + "1,2,œuf\n?,2,Möwe\n", "row 1, column 'wing span'.*missing"),
        ("a.rds", TEXT, "an R data file"),
        ("a.tar.gz", TEXT, "an archive"),
        ("a.json", "[[1,2,0],\n[3,4,1]]", "a JSON file"),
        ("a.csv", b"\x89HDF\r\n\x1a\n" + bytes(50), "HDF5"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_unreadable_format_is_named(write_file, name, content, message):
    with pytest.raises(ValueError, match=message):
        load(write_file(content, name))


def test_arff_nominal_codes_are_categories(write_file):
    path = write_file("@relation r\n@attribute a {1,2,3}\n@attribute c {n,p}\n@data\n1,n\n3,p\n", "a.arff")
    with pytest.raises(ValueError, match="--one-hot"):
        load(path)
    assert read(path, one_hot=True).schema.feature_names == ("a=1", "a=3")


def test_parquet_omits_the_index_and_locates_nulls(tmp_path):
    path = tmp_path / "data.parquet"
    columns = {"a": [0.5, -2, 4], "b": pd.array([7, 8, None], "Int64"), "y": pd.Categorical(LABELS)}
    pd.DataFrame(columns, index=[9, 2, 5]).to_parquet(path)
    with pytest.raises(ValueError, match=r"data\.parquet, row 2, column 'b'"):
        load(path)
    X, y = load(path, drop_missing=True)
    assert (X.tolist(), y.tolist()) == (FEATURES[:2], LABELS[:2])
    pd.DataFrame({"a": [[1], [2]], "y": [0, 1]}).to_parquet(path)
    with pytest.raises(ValueError, match="'a' holds lists"):
        load(path)


@pytest.mark.parametrize("convert", [np.array, sp.csc_array])
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.uint8([[1], [0], [1]]), [1, 0, 1]),
        ([-1.0, 1.0, 1.0], [-1, 1, 1]),
        (np.array(LABELS, dtype=object), LABELS),
        (np.array(["a", "bb", "a"]), ["a", "bb", "a"]),
    ],
)
def test_matlab_features_and_labels(tmp_path, convert, labels, expected):
    savemat(tmp_path / "data.mat", {"X": convert(np.array(FEATURES)), "y": labels}, do_compression=True)
    X, y = load(tmp_path / "data.mat")
    assert sp.issparse(X) == (convert is sp.csc_array)
    assert (sp.csr_array(X).toarray().tolist(), y.tolist()) == (FEATURES, expected)


def test_matlab_variable_selection(tmp_path):
    path = tmp_path / "data.mat"
    savemat(path, {"X": FEATURES, "y": [0, 1, 0], "Xval": [[1, 2]], "yval": 1, "other": 7})
    data = read(path)
    assert data.X.tolist() == FEATURES
    assert data.schema.read(path, variables="Xval").y.tolist() == [1]
    assert load(path, variables=["Xval", "other"])[1].tolist() == [7]
    with pytest.raises(ValueError, match="no array Xtest, only 'X', 'y', 'Xval'"):
        load(path, variables="Xtest")
    savemat(path, {"Xtest": FEATURES, "ytest": [0, 1, 0]})
    assert load(path)[1].tolist() == [0, 1, 0]
    savemat(path, {"X": np.transpose(FEATURES), "y": [0, 1, 0]})
    with pytest.raises(ValueError, match="Transpose X"):
        load(path)
    savemat(path, {"P": np.eye(2), "q": [1, 2], "A": np.eye(2), "l": [0, 0], "u": [1, 1]})
    with pytest.raises(ValueError, match=r"quadratic program.*karush compare"):
        load(path)


def test_precomputed_kernel_loses_its_serial_numbers(write_file):
    data = read(write_file(GRAM))
    assert data.X.tolist() == [[4, 2, -2], [2, 1, -1], [-2, -1, 1]]
    assert load(write_file(GRAM), classes=[1, 3])[0].tolist() == [[4, -2], [-2, 1]]
    assert data.schema.read(write_file("1 0:? 1:6 2:3 3:-3\n")).X.tolist() == [[6, 3, -3]]
    with pytest.raises(ValueError, match="precomputed kernel"):
        load(write_file(GRAM), standardize=True)
    with pytest.raises(ValueError, match="order of their serial numbers"):
        load(write_file("\n".join(GRAM.splitlines()[::-1])))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("svm-train"), reason="svm-train is not installed")
def test_precomputed_model_is_audited(write_file, tmp_path):
    X, y = load("overlapping")
    rows = np.column_stack([np.arange(1, len(y) + 1), X @ X.T])
    lines = (
        f"{label} " + " ".join(f"{j}:{value:.17g}" for j, value in enumerate(row))
        for label, row in zip(y, rows, strict=True)
    )
    paths = [str(write_file("\n".join(lines) + "\n", "gram")), str(tmp_path / "model")]
    subprocess.run(["svm-train", "-q", "-t", "4", "-e", "1e-8", *paths], check=True)
    with pytest.raises(SystemExit) as stop:
        main(["audit", *paths, "--tol", "1e-4"])
    assert stop.value.code == 0
