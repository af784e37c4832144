"""Tables: format variants, options and errors."""

import gzip
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pytest

from karush.io import load, read

HEADER = "length,mass,kind\n"
BODY = "1.5,1200,cat\n-2.25,3400,dog\n0.125,560,cat\n4.75,7800,dog\n"
CLEAN = HEADER + BODY
FEATURES = [[1.5, 1200], [-2.25, 3400], [0.125, 560], [4.75, 7800]]
LABELS = ["cat", "dog", "cat", "dog"]


def add_row_numbers(text, first, sep=","):
    return "".join(f"{i}{sep}{line}" for i, line in enumerate(text.splitlines(keepends=True), first))


FORMAT_VARIANTS = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "spaces": lambda text: " " + text.replace(",", "   "),
    "tabs and spaces": lambda text: text.replace(",", " \t\t"),
    "padding": lambda text: text.replace(",", " , ").replace("\n", " \n"),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "single quotes": lambda text: re.sub(r"[^,\n]+", r"'\g<0>'", text),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n  \n"),
    "empty rows": lambda text: text.replace("\n", "\n,,\n"),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "empty first column": lambda text: re.sub(r"(?m)^(?=.)", ",", text),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "comment": lambda text: "# two kinds of animal\n" + text,
}


@pytest.mark.parametrize("header", [HEADER, ""], ids=["header", "no header"])
@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
def test_format_variants_give_the_same_arrays(write_file, variant, header):
    X, y = load(write_file(FORMAT_VARIANTS[variant](header + BODY)))
    assert (X.tolist(), y.tolist()) == (FEATURES, LABELS)
    assert (X.dtype, y.dtype.kind) == (np.float64, "U")


@pytest.mark.parametrize("variant", [*FORMAT_VARIANTS, "title"])
@pytest.mark.parametrize(
    ("name", "sep", "label", "shape", "value"),
    [
        ("penguins.csv", ",", "SEX", (333, 11), 39.1),
        ("winequality-red.csv", ";", None, (1599, 11), 7.4),
        ("german.data", " ", None, (1000, 61), 1169),
        ("sonar.csv", ",", None, (208, 60), 0.0371),
    ],
)
def test_real_files_in_every_format_variant(data_dir, write_file, variant, name, sep, label, shape, value):
    path = data_dir / "files" / name
    options = {"label": label, "one_hot": True, "drop_missing": True}
    X, y = load(path, **options)
    assert X.shape == shape
    assert value in X[0]

    text = re.sub(r"(?<=[a-z]) (?=[a-z])", "_", path.read_text()).replace(sep, ",").replace('"', "")
    if variant == "title":
        text = "Measurements\n" + text
        options["skip_rows"] = int(name in ("german.data", "sonar.csv"))
    X_variant, y_variant = load(write_file(FORMAT_VARIANTS.get(variant, str)(text)), **options)
    assert np.array_equal(X_variant, X)
    assert np.array_equal(y_variant, y)


@pytest.mark.parametrize(
    "text",
    [
        "Animals of 2020\n\n" + CLEAN,
        "Animals,,\n,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# " + CLEAN,
        "# " + CLEAN.replace(",", " "),
        "," + HEADER + add_row_numbers(BODY, 0),
        "Unnamed: 0," + HEADER + add_row_numbers(BODY, 7),
        "ID," + HEADER + add_row_numbers(BODY, 1),
        HEADER + add_row_numbers(BODY, 1),
        CLEAN.replace("560,cat", "560, cat "),
    ],
)
def test_titles_indices_and_padded_labels(write_file, text):
    data = read(write_file(text), label="KIND")
    assert (data.X.tolist(), data.y.tolist()) == (FEATURES, LABELS)
    assert data.schema.feature_names == ("length", "mass")


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        ("Animals\n" + BODY, r"line 1 has 1 cell.*skip_rows=1 \(--skip-rows 1\)", {"skip_rows": 1}),
        ("cats,dogs,and more\n" + CLEAN, r"line 2, column 'cats'.*skip_rows", {"skip_rows": 1}),
        ("400,410,kind\n" + BODY, r"line 1.*header=True \(--header\)", {"header": True}),
        ("0,1,2\n" + BODY, r"line 1.*header=True", {"header": True}),
        ("id," + HEADER + add_row_numbers(BODY, 101), r"'id' looks like an index.*--index", {"index": True}),
    ],
)
def test_an_ambiguity_error_names_the_option_that_resolves_it(write_file, text, message, options):
    with pytest.raises(ValueError, match=message):
        load(write_file(text))
    assert load(write_file(text), **options)[0].tolist() == FEATURES


def test_a_comma_that_may_separate_thousands_is_not_guessed(write_file):
    path = write_file("a;y\n1,234;0\n2,500;1\n")
    with pytest.raises(ValueError, match=r"line 2, column 'a'.*decimal=',' \(--decimal ','\)"):
        load(path, one_hot=True)
    assert load(path, decimal=",")[0].tolist() == [[1.234], [2.5]]


def test_an_index_without_a_header_is_not_guessed(write_file):
    path = write_file(add_row_numbers(BODY * 2, 0))
    with pytest.raises(ValueError, match=r"index=False \(--no-index\)"):
        load(path)
    assert load(path, index=True)[0].tolist() == FEATURES * 2
    assert load(path, index=False)[0][:, 0].tolist() == list(range(8))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        (HEADER, "no rows"),
        ("a\n1\n2\n", "no column of features"),
        (CLEAN + "\n1,cat\n", "line 7 has 2 cells, but the table has 3"),
        (CLEAN + "1,2,cat,4\n", "line 6 has 4 cells"),
        (HEADER + "1,2,cat,4\n" + BODY, "line 2 has 4 cells"),
        (CLEAN + "1,inf,cat\n", "line 6, column 'mass' is infinite"),
        (CLEAN + "1,1e999,cat\n", "line 6, column 'mass' is infinite"),
        (CLEAN + "1,2o,cat\n", "line 6, column 'mass': '2o' is not a plain number"),
        ("1.5x,1,cat\n" + BODY, "line 1 could be a header"),
        (CLEAN + '1,2,"cat\n3,4,dog\n', "line 6 opens a quote"),
        ((CLEAN + '1,2,"cat\n3,4,dog\n').replace(",", " "), "line 6 opens a quote"),
        (CLEAN + "1,2,Cat\n", "'Cat' and 'cat' differ only in letter case"),
        ("a,b,y\n1,red,0\n2,RED,1\n", "column 'b'.*differ only in letter case"),
        ("a,b,y\n1,12%,0\n2,15%,1\n", "percent"),
        ("a,b,y\n1,12 kg,0\n2,1.5kg,1\n", "line 2, column 'b'.*Move the unit"),
        ("a;b;y\n1,5;1.200;0\n2,5;3.400;1\n", "thousands"),
        ("a,a,y\n1,2,0\n3,4,1\n", "several columns named 'a'"),
        ("a,b,y\n1,,0\n3,,1\n", r"No row is complete.*ignore=\['b'\] \(--ignore b\)"),
        (CLEAN.encode("utf-16-le"), "NUL bytes.*--encoding"),
    ],
)
def test_malformed_input_is_reported_with_lenient_options(write_file, text, message):
    with pytest.raises(ValueError, match=message):
        load(write_file(text), one_hot=True, drop_missing=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "colour"}, "no column 'colour'. Its columns are 'length', 'mass', 'kind'"),
        ({"label": 3}, "positions run from 0 to 2"),
        ({"ignore": ["age"]}, "--ignore"),
        ({"classes": ["cat", "cow"]}, "No row has the label 'cow'. The labels are 'cat', 'dog'"),
        ({"sep": "::"}, "sep must be"),
        ({"decimal": ";"}, "decimal must be"),
        ({"skip_rows": -1}, "skip_rows must be"),
        ({"header": 0}, "header must be"),
    ],
)
def test_an_invalid_option_is_reported(write_file, options, message):
    with pytest.raises(ValueError, match=message):
        load(write_file(CLEAN), **options)


@pytest.mark.parametrize("label", ["mass", " Mass", 1, "1", -2, "-2"])
def test_label_by_name_or_position(write_file, label):
    X, y = load(write_file(CLEAN), label=label, ignore="kind")
    assert X.tolist() == [[1.5], [-2.25], [0.125], [4.75]]
    assert (y.tolist(), y.dtype) == ([1200, 3400, 560, 7800], np.int64)


@pytest.mark.parametrize("missing_value", ["", "NA", "nan", "?", " N/A ", "Null"])
def test_missing_values(write_file, missing_value):
    path = write_file(f"a,b,y\n1,2,0\n\n3,{missing_value},1\n5,6,{missing_value}\n7,8,1\n")
    with pytest.raises(ValueError, match=r"line 4, column 'b'.*drop_missing=True \(--drop-missing\)"):
        load(path)
    data = read(path, drop_missing=True)
    assert (data.X.tolist(), data.rows.tolist()) == ([[1, 2], [7, 8]], [0, 3])
    assert (data.y.tolist(), data.y.dtype) == ([0, 1], np.int64)


def test_text_and_categorical_columns(write_file):
    path = write_file("colour,doors,new,y\nred,2,True,0\nNone,4,false,1\nred,2.0,TRUE,1\n")
    with pytest.raises(ValueError, match=r"'colour'.*pass one_hot=True \(--one-hot\)"):
        load(path)
    data = read(path, one_hot=True, categorical=["doors"])
    assert data.schema.feature_names == ("colour=None", "colour=red", "doors=2", "doors=4", "new")
    assert data.X.tolist() == [[0, 1, 1, 0, 1], [1, 0, 0, 1, 0], [0, 1, 1, 0, 1]]


def test_classes_are_selected_before_validation(write_file):
    data = read(write_file("a,y\n5,+1\nNA,2\n7,-1\n"), classes=["1.0", "-1"], standardize=True)
    assert (data.X.tolist(), data.y.tolist(), data.rows.tolist()) == ([[-1], [1]], [1, -1], [0, 2])


def test_real_targets_are_floats(write_file):
    X, y = load(write_file(CLEAN), label="mass", ignore="kind", target_type="real")
    assert (X.shape, y.tolist(), y.dtype) == ((4, 1), [1200, 3400, 560, 7800], np.float64)
    with pytest.raises(ValueError, match=r"column 'kind': a regression target must be a number.*--label"):
        load(write_file(CLEAN), target_type="real")


def test_data_without_targets(write_file, tmp_path):
    data = read(write_file(CLEAN), ignore="kind", target_type="none")
    assert (data.X.tolist(), data.y) == (FEATURES, None)
    assert data.schema.read(write_file(BODY)).X.tolist() == FEATURES
    X, y = load(write_file(CLEAN), classes=["cat"], target_type="none")
    assert (X.tolist(), y) == (FEATURES[::2], None)
    np.savez(tmp_path / "features.npz", X=FEATURES)
    assert load(tmp_path / "features.npz", target_type="none")[0].tolist() == FEATURES


@pytest.mark.parametrize("name", ["moons", "iris"])
def test_labels_of_a_built_in_set_never_become_a_feature(name):
    data = read(name, target_type="none")
    assert (data.X.tolist(), data.y) == (load(name)[0].tolist(), None)
    assert data.schema.read(name).X.tolist() == data.X.tolist()


def test_listed_classes_may_differ_only_in_case(write_file):
    assert load(write_file("x,y\n5,a\n7,A\n"), classes=["a", "A"])[1].tolist() == ["a", "A"]


@pytest.mark.parametrize("decimal", ".,")
def test_numbers_are_read_exactly(write_file, decimal):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) * 10.0 ** rng.integers(-300, 300, (300, 3))
    text = "".join(";".join(map(repr, row)) + ";1\n" for row in X.tolist())
    assert np.array_equal(load(write_file(text.replace(".", decimal)))[0], X)


@pytest.mark.parametrize("rows", [4, 5000])
def test_short_and_long_tables_keep_every_type(write_file, rows):
    lines = (f"{i / 7!r},{i % 2 == 0},{'24'[i % 2]}wd,{2**62 + i % 2}\n" for i in range(rows))
    X, y = load(write_file("a,b,c,y\n" + "".join(lines)), one_hot=True)
    assert X.tolist() == [[i / 7, 1 - i % 2, 1 - i % 2, i % 2] for i in range(rows)]
    assert y.tolist() == [2**62, 2**62 + 1] * (rows // 2)


def test_a_high_compression_ratio_is_accepted(write_file):
    X, y = load(write_file(gzip.compress((HEADER + BODY * 5000).encode()), "data.csv.gz"))
    assert (X.tolist(), y.tolist()) == (FEATURES * 5000, LABELS * 5000)


def test_gzip_input_and_its_errors(write_file, monkeypatch):
    compressed = gzip.compress(CLEAN.encode())
    assert load(write_file(compressed, "data.csv.gz"))[0].tolist() == FEATURES
    for damaged in (compressed[:-12], CLEAN):
        with pytest.raises(ValueError, match="damaged or not a gzip file"):
            load(write_file(damaged, "data.csv.gz"))
    monkeypatch.setattr("karush.io.files.MAX_EXPANDED_BYTES", len(CLEAN) - 1)
    with pytest.raises(ValueError, match="expands to more than"):
        load(write_file(compressed, "data.csv.gz"))


def test_excel_input_and_its_errors(tmp_path, write_file):
    workbook = openpyxl.Workbook()
    path = tmp_path / "book.xlsx"
    for row in [["Animals"], [], [None, "length", "mass", "kind"]]:
        workbook.active.append(row)
    for features, label in zip(FEATURES, LABELS, strict=True):
        workbook.active.append([None, *features, label])
    workbook.save(path)
    X, y = load(path)
    assert (X.tolist(), y.tolist()) == (FEATURES, LABELS)

    workbook.create_sheet("Notes").append(["weighed in May"])
    workbook.active["C5"] = None
    workbook.save(path)
    with pytest.raises(ValueError, match=r"'Sheet', 'Notes'.*--sheet"):
        load(path)
    with pytest.raises(ValueError, match="line 5, column 'mass'"):
        load(path, sheet="sheet")
    with pytest.raises(ValueError, match="damaged"):
        load(write_file(path.read_bytes()[:500], "cut.xlsx"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sep", "header"),
    [
        ("penguins.csv", ",", 0),
        ("winequality-red.csv", ";", 0),
        ("german.data", " ", None),
        ("sonar.csv", ",", None),
    ],
)
def test_real_files_as_workbooks(data_dir, tmp_path, name, sep, header):
    import pandas as pd

    path = data_dir / "files" / name
    workbook = tmp_path / "book.xlsx"
    pd.read_csv(path, sep=sep, header=header).to_excel(workbook, index=header == 0, header=header == 0)
    expected, actual = (load(file, one_hot=True, drop_missing=True) for file in (path, workbook))
    assert all(map(np.array_equal, expected, actual, strict=True))


def test_importing_the_readers_does_not_import_pandas_or_sklearn():
    # The package's own __init__ is left out: only this layer is under test.
    code = (
        "import sys, importlib.util as util;"
        "sys.modules['karush'] = util.module_from_spec(util.find_spec('karush'));"
        "import karush.io; assert not {'pandas', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("last", "message"),
    [("1,x,cat", ", column 'mass': 'x'"), ("1,2,cat,4", " has 4 cells"), ("1,2", " has 2 cells")],
)
def test_an_error_at_the_end_of_a_long_file_is_located(write_file, last, message):
    with pytest.raises(ValueError, match=f"line {2**18 + 2}{message}"):
        load(write_file(HEADER + BODY * 2**16 + last))


@pytest.mark.filterwarnings("error")
def test_a_column_has_one_type_however_late_its_text_comes(tmp_path):
    rows = ["0.123456789012345,0.5,1", "0.987654321098765,1.5,2"] * 200_000
    path = tmp_path / "long.csv"
    path.write_text("\n".join(["a,b,kind", *rows, "1,2,x", "1,2,x", "1,2,1"]))
    labels, counts = np.unique(load(path)[1], return_counts=True)
    assert (labels.tolist(), counts.tolist()) == (["1", "2", "x"], [200_001, 200_000, 2])


def test_loading_from_threads_leaves_the_warning_filters_unchanged(write_file):
    path = write_file(HEADER + BODY * 2000)
    load(path)  # importing pandas adds filters of its own
    expected = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        shapes = {X.shape for X, _ in pool.map(load, [path] * 16)}
    assert (shapes, warnings.filters) == ({(8000, 2)}, expected)
