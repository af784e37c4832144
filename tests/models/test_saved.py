import copy
import csv
import io
import json
import os
import pickle
import stat
import zipfile
from dataclasses import replace
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import karush as ks
from karush.cli import main

FIXTURES = Path(__file__).parents[1] / "fixtures"
# The models of these names, and their predictions, were written by karush 0.1.0.
V1_PREDICTIONS = json.loads((FIXTURES / "predictions-v1.json").read_text())
X, IRIS = ks.load("iris", standardize=True)
TWO = IRIS == "virginica"
PETS = "mass,coat,kind\n4,short,=cat\n5,long,=cat\n3,long,=cat\n21,long,dog\n30,short,dog\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.karush"


@pytest.fixture
def saved_path(path):
    ks.save(ks.SVC().fit(sp.csr_array(X[::10]), IRIS[::10]), path)
    return path


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def assert_round_trip(fitted, rows, path):
    ks.save(fitted, path)
    model = ks.load_model(path)
    methods = ["decision_function", "predict"] + ["predict_proba"] * model.has_probabilities
    for method in methods:
        assert_array_equal(getattr(model, method)(rows), getattr(fitted, method)(rows), strict=True)
    assert model.summary["optimal"] is True
    first = path.read_bytes()
    model.save(path)
    assert path.read_bytes() == first
    return model


@pytest.mark.parametrize("rows", [X, sp.csr_array(X * (X > 0))], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    "kernel", [ks.Linear(), ks.RBF(sigma=0.7), ks.Polynomial(2), ks.Clipped(ks.Sigmoid(0.1))], ids=str
)
def test_decision_values_are_identical(kernel, rows, path):
    assert_round_trip(ks.solve(ks.Penalized(kernel=kernel), rows, TWO), rows, path)
    assert_round_trip(ks.solve(ks.KernelLogistic(kernel=kernel), rows[::3], IRIS[::3]), rows, path)
    assert_round_trip(ks.SVC(kernel=kernel, decision_function_shape="ovo").fit(rows, IRIS), rows, path)


def test_precomputed_calibrated_and_tuned_models_round_trip(path):
    K = ks.RBF(gamma=1)(X)
    assert_round_trip(ks.solve(ks.Penalized(kernel="precomputed"), K, TWO), K, path)
    assert_round_trip(ks.solve(ks.Penalized(kernel=ks.AssumePSD("precomputed")), K, TWO), K, path)
    assert_round_trip(ks.SVC(kernel="precomputed").fit(K, IRIS), K, path)
    assert_round_trip(ks.SVC(probability=True, break_ties=True).fit(X, IRIS), X, path)
    assert_round_trip(ks.KernelLogisticRegression().fit(X, TWO), X, path)
    assert_round_trip(ks.SVCCV(Cs=[1, 2], cv=2).fit(X, IRIS), X, path)
    assert_round_trip(ks.solve(ks.SlackBudget(budget=1e4, kernel="rbf"), X, TWO), X, path)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["猫", "é\n"]),
        np.array([b"a", b"b"]),
        np.array([0.1, 0.7], dtype=np.float32),
        np.array(["2020-01-01", "2021-01-01"], dtype="datetime64[D]"),
        np.array([2**70, 2**70 + 1]),
        np.array([date(2020, 1, 1), date(2021, 1, 1)]),
        np.array([Decimal("0.1"), Decimal("0.2")]),
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_labels_keep_their_type(labels, path):
    model = assert_round_trip(ks.solve(ks.Penalized(), X, labels[TWO * 1]), X, path)
    assert [type(label) for label in model.classes] == [type(label) for label in labels]


def test_columns_are_matched_by_name(path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    svc = ks.SVC().fit(frame, pd.Series(IRIS, dtype=object))
    model = assert_round_trip(svc, frame, path)
    assert_array_equal(model.decision_function(frame[list("dcba")]), svc.decision_function(frame))


def test_version_1_files_stay_readable():
    """Hard margins on a line: the midpoint of two neighbours divides them, and f = ±1 at each."""
    linear = ks.load_model(FIXTURES / "linear-v1.karush")  # mass 2 is a cat and 6 a dog, standardised
    new = pd.DataFrame({"coat": ["long", "long"], "mass": [3, 8]})
    assert_allclose(linear.decision_function(new), [-0.5, 2])
    assert linear.predict(new).tolist() == ["cat", "dog"]
    pairs = ks.load_model(FIXTURES / "pairs-v1.karush")  # a, b and c at 0, 1 and 2; RBF with gamma = 1
    k = np.exp(-((0.8 - np.arange(3)) ** 2))
    expected = [(k[i] - k[j]) / (1 - np.exp(-((i - j) ** 2))) for i, j in [(0, 1), (0, 2), (1, 2)]]
    assert_allclose(pairs.decision_function([[0.8]]), [expected])
    assert pairs.predict([[0.8]]).tolist() == ["b"]


@pytest.mark.parametrize("name", V1_PREDICTIONS)
def test_version_1_files_predict_as_the_release_that_wrote_them(name):
    expected = V1_PREDICTIONS[name]
    model = ks.load_model(FIXTURES / f"{name}-v1.karush")
    assert_allclose(model.decision_function(expected["rows"]), expected["decision"], rtol=1e-12)
    assert [str(label) for label in model.predict(expected["rows"])] == expected["labels"]
    assert model.has_probabilities == ("probabilities" in expected)
    if model.has_probabilities:
        assert_allclose(model.predict_proba(expected["rows"]), expected["probabilities"], rtol=1e-12)


@pytest.mark.parametrize("name", ["linear", "pairs", *V1_PREDICTIONS])
def test_version_1_files_are_written_with_the_same_members(name, path):
    original = FIXTURES / f"{name}-v1.karush"
    ks.load_model(original).save(path)
    assert read_members(path) == read_members(original)


def test_json_keys_of_a_model():
    keys = "summary classes columns standardized optimal lower upper relative_gap table"
    assert list(json.loads(ks.load_model(FIXTURES / "rbf-v1.karush").to_json())) == keys.split()


@pytest.mark.parametrize("kind", ["linear", "rbf", "precomputed", "landmarks"])
def test_a_model_does_not_change_with_the_training_arrays(kind):
    rows = ks.RBF()(X[::3]) if kind == "precomputed" else X[::3].copy()
    new_rows = rows.copy()
    labels = TWO[::3].copy()
    problem = ks.Landmarks(kernel="rbf") if kind == "landmarks" else ks.Penalized(kernel=kind)
    model = ks.solve(problem, rows, labels).model
    expected = copy.deepcopy(model)
    rows[:] = 0
    labels[:] = False
    assert_array_equal(model.decision_function(new_rows), expected.decision_function(new_rows))
    assert_array_equal(model.predict(new_rows), expected.predict(new_rows))


def test_saving_an_uncertified_model_warns_at_the_caller(path):
    model = replace(ks.load_model(FIXTURES / "rbf-v1.karush"), summary={"optimal": False})
    with pytest.warns(ks.NotOptimalWarning) as record:
        ks.save(model, path)
    assert record[0].filename == __file__


def test_code_and_unfitted_estimators_are_rejected(path):
    rejected = {
        "holds no code": ks.SVC(kernel=lambda A, B: A @ B.T).fit(X, TWO),
        "Fit or solve first": ks.SVC(),
        "other steps": make_pipeline(ks.SVC()).fit(X, TWO),
    }
    for message, fitted in rejected.items():
        with pytest.raises(ValueError, match=message):
            ks.save(fitted, path)
    with pytest.raises(ValueError, match="4 features"):
        ks.save(ks.SVC().fit(X, TWO), path, schema=ks.read("moons").schema)
    assert not path.exists()


def test_truncation_and_bit_flips_are_detected(saved_path):
    content = saved_path.read_bytes()
    expected = ks.load_model(saved_path).decision_function(X)
    for offset in range(0, len(content), 17):
        saved_path.write_bytes(content[:offset])
        with pytest.raises(ValueError, match=r"damaged|not a karush model"):
            ks.load_model(saved_path)
        saved_path.write_bytes(content[:offset] + bytes([content[offset] ^ 0x11]) + content[offset + 1 :])
        try:
            model = ks.load_model(saved_path)
        except ValueError:
            continue
        assert_array_equal(model.decision_function(X), expected)  # the byte was metadata, such as a timestamp


def rewrite_archive(path, changes, compression=zipfile.ZIP_STORED):
    members = read_members(path)
    for name, value in changes.items():
        if name.endswith(".npy"):
            np.save(buffer := io.BytesIO(), value)
            members[name] = buffer.getvalue()
        else:
            members["model.json"] = json.dumps(json.loads(members["model.json"]) | {name: value})
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3}, "version 3.*Upgrade"),
        ({"format": "other"}, "not a karush model"),
        ({"kernel": {"name": "Custom"}}, "damaged"),
        ({"b.npy": np.zeros(2)}, "do not fit"),
        ({"b.npy": np.full(3, np.nan)}, "finite"),
        ({"classes.npy": np.array([1, 2, {}])}, "damaged"),
        ({"schema": {"n_columns": 2}}, "damaged"),
    ],
)
def test_an_inconsistent_file_is_rejected(saved_path, changes, message):
    rewrite_archive(saved_path, changes)
    with pytest.raises(ValueError, match=message):
        ks.load_model(saved_path)


def test_other_formats_and_compressed_files_are_rejected(saved_path, tmp_path):
    rewrite_archive(saved_path, {"c.npy": np.zeros(10**6)}, zipfile.ZIP_DEFLATED)
    np.savez(tmp_path / "data.npz", X=X)
    (tmp_path / "pickled").write_bytes(pickle.dumps(ks.SVC()))
    messages = {
        saved_path.name: "expands",
        "data.npz": "not a karush",
        "pickled": "not a karush",
        "no": "Cannot read",
    }
    for name, message in messages.items():
        with pytest.raises(ValueError, match=message):
            ks.load_model(tmp_path / name)


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file(saved_path, monkeypatch, error):
    def raise_error(*_, **__):
        raise error

    before = saved_path.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", raise_error)
    with pytest.raises(type(error)):
        ks.save(ks.SVC().fit(X, TWO), saved_path)
    assert saved_path.read_bytes() == before
    assert list(saved_path.parent.iterdir()) == [saved_path]


@pytest.mark.skipif(os.name != "posix", reason="permissions and links are those of POSIX")
def test_permissions_and_links_are_kept(saved_path, tmp_path):
    (tmp_path / "plain").touch()
    assert saved_path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    saved_path.chmod(0o640)
    (tmp_path / "link").symlink_to(saved_path)
    ks.SVC().fit(X, TWO).save(tmp_path / "link")
    assert stat.S_IMODE(saved_path.stat().st_mode) == 0o640
    assert len(ks.load_model(saved_path).classes) == 2


@pytest.fixture
def run_predict(tmp_path, monkeypatch, capsys):
    """Runs the command on a model of the pets, and gives its status and output."""
    monkeypatch.chdir(tmp_path)
    Path("pets.csv").write_text(PETS)
    pets = ks.read("pets.csv", one_hot=True, standardize=True)
    ks.save(ks.solve(ks.Penalized(lam=10), pets.X, pets.y), "model", schema=pets.schema)

    def run_command(content, *options):
        Path("new.csv").write_text(content)
        with pytest.raises(SystemExit) as exit_info:
            main(["predict", "model", "new.csv", *options])
        return exit_info.value.code, "".join(capsys.readouterr())

    return run_command


def test_the_command_reports_accuracy_if_there_are_labels(run_predict):
    status, output = run_predict("kind,coat,mass\ndog,long,40\ndog,short,2\nfox,long,1\n", "--json")
    report = json.loads(output)
    assert (status, report["accuracy"], report["labels_unknown_to_the_model"]) == (0, 1 / 3, ["fox"])
    assert [row["prediction"] for row in report["table"]] == ["dog", "=cat", "=cat"]
    status, output = run_predict("coat,mass\nlong,40\n")
    assert (status, "dog" in output, "accuracy" in output) == (0, True, False)


def test_the_command_writes_labels_as_text(run_predict):
    content = "coat,mass\nlong,40\nlong,\nshort,2\n"
    assert run_predict(content)[0] == 2
    assert run_predict(content, "--drop-missing", "--out", "out.csv")[0] == 0
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [(row["row"], row["prediction"]) for row in rows] == [("0", "dog"), ("2", "'=cat")]
    assert float(rows[0]["decision"]) == pytest.approx(
        ks.load_model("model").decision_function([[40, "long"]])[0]
    )


def test_the_command_rejects_invalid_input(run_predict):
    for arguments, message in [
        (["coat,age\nlong,4\n"], "lacks the training columns 'mass'"),
        ([PETS, "--out", "new.csv"], "overwrite"),
        ([PETS, "--out", "nowhere/out.csv"], "nowhere/out.csv"),
    ]:
        status, output = run_predict(*arguments)
        assert (status, message in output) == (2, True)


def test_the_command_on_a_libsvm_file(run_predict):
    ks.save(ks.SVC(kernel="linear").fit([[0, 1], [1, 0]], [False, True]), "model")
    content = "0 2:1\n1 1:1 3:5\n"
    assert run_predict(content)[0] == 2
    assert json.loads(run_predict(content, "--drop-extra", "--json")[1])["accuracy"] == 1
