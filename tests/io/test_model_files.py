"""Model files of LIBSVM and LIBLINEAR, checked against those tools' own predictions."""

import shutil
import subprocess

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics.pairwise import rbf_kernel

from karush.io import load
from karush.io.libsvm_model import read_model_file

X, Y = load("overlapping")


def train_and_predict(directory, tool, y, options):
    if not shutil.which(f"{tool}-train"):
        pytest.skip(f"{tool}-train is not installed")
    dump_svmlight_file(X, y, str(directory / "data"), zero_based=False)
    subprocess.run([f"{tool}-train", "-q", *options.split(), "data", "model"], cwd=directory, check=True)
    subprocess.run([f"{tool}-predict", "-q", "data", "model", "output"], cwd=directory, check=True)
    return read_model_file(directory / "model"), np.loadtxt(directory / "output")


@pytest.mark.parametrize(
    ("options", "svm_type"),
    [
        ("-s 0", "c_svc"),
        ("-s 1", "nu_svc"),
        ("-s 2", "one_class"),
        ("-s 3", "epsilon_svr"),
        ("-s 3 -p 9", "epsilon_svr"),  # no support vectors
        ("-s 4", "nu_svr"),
    ],
)
def test_libsvm_model_reproduces_predictions(tmp_path, options, svm_type):
    model, expected = train_and_predict(tmp_path, "svm", Y, f"{options} -g 0.5")
    assert (model.svm_type, model.kernel.gamma) == (svm_type, 0.5)
    f = np.full(len(X), -model.rho[0])
    if model.coefficients.size:
        f += rbf_kernel(X, model.vectors[:, 1:], gamma=0.5) @ model.coefficients[0]
    if "svr" not in svm_type:
        f = np.where(f > 0, *(model.labels if len(model.labels) else (1, -1)))
    assert f == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("options", ["-s 0", "-s 3 -B 2", "-s 4 -B 1", "-s 11 -B 3"])
def test_liblinear_model_reproduces_predictions(tmp_path, options, class_count):
    y = np.digitize(X[:, 0], [0.3, 1][: class_count - 1])
    model, expected = train_and_predict(tmp_path, "liblinear", y, options)
    f = X @ model.weights.T + model.intercepts
    if f.shape[1] > 1:
        f = model.labels[f.argmax(axis=1)]
    elif "SVR" not in model.solver_type:
        f = np.where(f > 0, *(model.labels if len(model.labels) else (1, -1)))
    assert f.ravel() == pytest.approx(expected, abs=1e-9)


def test_liblinear_one_class_model(write_file):
    text = "solver_type ONECLASS_SVM\nnr_class 2\nnr_feature 2\nbias -1\nrho 0.25\nw\n0.5\n-3\n"
    model = read_model_file(write_file(text))
    assert (model.weights.tolist(), model.intercepts.tolist(), model.bias) == ([[0.5, -3]], [-0.25], None)


def test_invalid_model_files_are_reported(write_file):
    text = "solver_type L2R_LR\nnr_class 2\nlabel 1 -1\nnr_feature 2\nbias -1\nw\n0.5\n"
    with pytest.raises(ValueError, match="announces 2 lines"):
        read_model_file(write_file(text))
    with pytest.raises(ValueError, match="not finite"):
        read_model_file(write_file(text + "nan\n"))
    with pytest.raises(ValueError, match="not a LIBSVM or LIBLINEAR model"):
        read_model_file(write_file("a,b\n1,2\n"))
