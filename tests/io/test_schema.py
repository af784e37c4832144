import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from karush.io import Schema, read

TRAINING = ",size,kind,colour\n0,1,cat,red\n1,5,dog,blue\n"
# Standardised, the two rows are ∓1 in each of size, colour=blue and colour=red.
NEW_ROWS = [[2, 1, -1], [0, -1, 1]]


@pytest.fixture
def write_file(tmp_path):
    def write_text(text):
        (tmp_path / "data").write_text(text)
        return tmp_path / "data"

    return write_text


@pytest.fixture
def schema(write_file):
    return read(write_file(TRAINING), label="kind", one_hot=True, standardize=True).schema


def test_schema_fields(schema):
    assert (schema.label, schema.columns) == ("kind", ("size", "colour"))
    assert schema.feature_names == ("size", "colour=blue", "colour=red")
    assert (schema.mean, schema.scale) == ((3, 0.5, 0.5), (2, 0.5, 0.5))


def test_json_round_trip(schema):
    for original in (schema, read("wine", standardize=True).schema, Schema.for_columns(np.int64(3))):
        record = json.loads(json.dumps(original.to_dict()))
        assert record == original.to_dict()
        assert Schema.from_dict(record) == original


@pytest.mark.parametrize(
    "change",
    [{"n_columns": "2"}, {"scale": [1, 0, 1]}, {"mean": [0]}, {"categories": [[5, ["a"]]]}, {"other": 1}],
)
def test_a_damaged_record_is_rejected(schema, change):
    with pytest.raises(ValueError, match="damaged"):
        Schema.from_dict(schema.to_dict() | change)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("size,colour\n7,blue\n3,red\n", None),
        ("COLOUR;note;Kind;Size\nBlue;a;dog;7\nred;;cat;3\n", ["dog", "cat"]),
        ("size,colour,kind\n7,blue,\n3,red,?\n", None),
        ("7,blue\n3,red\n", None),
        ("0,7,dog,blue\n1,3,cat,red\n", ["dog", "cat"]),
    ],
)
def test_new_data_is_matched_to_the_training_columns(schema, write_file, text, labels):
    data = schema.read(write_file(text))
    assert data.X.tolist() == NEW_ROWS
    assert (None if data.y is None else data.y.tolist()) == labels


@pytest.mark.parametrize("text", ["7,blue", "size,colour\n7,blue"])
def test_a_single_row(schema, write_file, text):
    assert schema.read(write_file(text)).X.tolist() == NEW_ROWS[:1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size,colour\n7,blue\n3,pink\n", "line 3, column 'colour': 'pink' did not occur.*'blue', 'red'"),
        ("size,kind\n7,cat\n", "lacks the training columns 'colour'"),
        ("7,blue,1\n3,red,2\n", "has 3 columns"),
        ("size,colour\n7,blue\n,red\n", "line 3, column 'size'.*--drop-missing"),
    ],
)
def test_mismatched_new_data_is_reported(schema, write_file, text, message):
    with pytest.raises(ValueError, match=message):
        schema.read(write_file(text))


def test_indices_of_the_remaining_rows(schema, write_file):
    data = schema.read(write_file("size,colour\n7,blue\n,red\n3,red\n"), drop_missing=True)
    assert (data.X.tolist(), data.rows.tolist()) == (NEW_ROWS, [0, 2])


def test_transform_takes_frames_and_lists(schema):
    frame = pd.DataFrame({"Colour": pd.Categorical(["blue", "red"]), "other": 0, "size": [7, 3]})
    assert schema.transform(frame).tolist() == NEW_ROWS
    assert schema.transform([[7, "blue"], [3, "red"]]).tolist() == NEW_ROWS
    with pytest.raises(ValueError, match="2 columns"):
        schema.transform(np.zeros((1, 3)))


def test_transform_takes_polars_frames(schema):
    polars = pytest.importorskip("polars")
    assert (
        schema.transform(polars.DataFrame({"colour": ["blue", "red"], "size": [7, 3]})).tolist() == NEW_ROWS
    )
    with pytest.raises(ValueError, match=r"row 1, column 'colour'.*missing"):
        schema.transform(polars.DataFrame({"colour": ["blue", None], "size": [7, 3]}))


def test_for_columns(write_file):
    schema = Schema.for_columns(2, ["a", "b"])
    assert schema.transform(pd.DataFrame({"b": [1], "a": [2]})).tolist() == [[2, 1]]
    assert schema.transform(sp.coo_matrix([[0, 3]])).toarray().tolist() == [[0, 3]]
    with pytest.raises(ValueError, match="row 0, column 1"):
        schema.transform([[1, np.nan]])
    data = Schema.for_columns(2).read(write_file("u,v,y\n5,6,1\n"))
    assert (data.X.tolist(), data.y.tolist(), data.schema.feature_names) == ([[5, 6]], [1], ("x0", "x1"))


def test_constant_and_huge_columns(write_file):
    data = read(write_file("0.1,1e200,0\n0.1,2e200,1\n0.1,3e200,1\n"), standardize=True)
    assert (data.X[:, 0].tolist(), data.schema.scale[0]) == ([0, 0, 0], 1)
    assert data.X[:, 1] == pytest.approx([-(1.5**0.5), 0, 1.5**0.5])


def test_small_sparse_data_is_centred_and_large_is_only_scaled(write_file, monkeypatch):
    path = write_file("1 1:4 3:7\n-1 3:7\n")
    assert read(path, standardize=True).X.tolist() == [[1, 0, 0], [-1, 0, 0]]
    monkeypatch.setattr("karush.io.reading.MAX_CENTRED_CELLS", 5)
    data = read(path, standardize=True)
    assert (data.X.toarray().tolist(), data.schema.mean) == ([[2, 0, 7], [0, 0, 7]], None)
    assert data.schema.transform([[6, 1, 1]]).tolist() == [[3, 1, 1]]


@pytest.mark.parametrize("base", [0, 1])
def test_libsvm_keeps_the_base_and_width_of_training(write_file, base):
    schema = read(write_file(f"1 {base}:1\n-1 {base + 2}:1\n")).schema
    assert schema.read(write_file(f"1 {base + 1}:5\n")).X.toarray().tolist() == [[0, 5, 0]]
    wider = write_file(f"1 {base + 1}:5 9:1\n")
    with pytest.raises(ValueError, match=r"line 1 has the feature 9.*--drop-extra"):
        schema.read(wider)
    assert schema.read(wider, drop_extra=True).X.toarray().tolist() == [[0, 5, 0]]


def test_index_zero_after_training_from_one(write_file):
    schema = read(write_file("1 1:1\n-1 2:1\n")).schema
    with pytest.raises(ValueError, match="line 2 has the index 0"):
        schema.read(write_file("1 1:1\n1 0:1\n"))
