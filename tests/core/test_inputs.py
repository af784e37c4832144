"""What can be passed in, and errors that name the row, column or parameter."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import karush as ks
from karush.core.data import Data, is_standardized

X = [[0, 1], [1, 1], [3, 1], [4, 1]]
Y = [0, 0, 1, 1]
FRAME = pd.DataFrame(X, columns=["a", "b"], index=[7, 5, 3, 1])


def replace_cell(value):
    return [*X[:2], [3, value], X[3]]


@pytest.mark.parametrize(
    "rows",
    [
        X,
        np.float32(X),
        np.uint8(X),
        np.asfortranarray(X),
        FRAME,
        FRAME.astype("Int64"),
        sp.dok_array(np.array(X)),
    ],
    ids=lambda rows: type(rows).__name__,
)
@pytest.mark.parametrize(
    "labels",
    [
        Y,
        [False, False, True, True],
        ["a", "a", "b", "b"],
        [-7.5, -7.5, 2.0, 2.0],
        pd.Categorical(list("aabb")),
    ],
    ids=str,
)
def test_any_rows_and_any_two_labels(rows, labels):
    sol = ks.solve(ks.Penalized(), rows, labels)
    assert [*sol.beta, sol.beta0] == pytest.approx([1, 0, -2])
    assert sol.predict(rows).tolist() == list(labels)


@pytest.mark.parametrize("lam", [np.float32(0.25), Fraction(1, 4)])
@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_a_parameter_of_any_real_type(lam, solver):
    for form in (ks.Penalized(lam=lam), ks.DualQP(lam=lam), ks.HingeLoss(ridge=1 / (2 * lam))):
        sol = ks.solve(form, X, Y, solver=solver)
        assert sol.beta == pytest.approx([0.5, 0], abs=1e-4)
        assert "0.25" in str(sol) or "ridge=2" in str(sol)
    assert ks.solve(ks.SlackBudget(budget=4 * lam), X, Y, solver=solver).objective == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (replace_cell(math.nan), Y, "NaN.*row 2, column 1.*Drop"),
        (replace_cell(None), Y, "NaN.*row 2, column 1"),
        (replace_cell(-math.inf), Y, "infinite.*row 2, column 1"),
        (replace_cell(1e200), Y, "row 2, column 1. Rescale"),
        (replace_cell("red"), Y, "'red' at row 2, column 1.*one_hot"),
        (sp.csr_array(replace_cell(math.nan)), Y, "NaN.*row 2, column 1"),
        (np.ma.masked_equal(replace_cell(9), 9), Y, "NaN.*row 2, column 1"),
        (FRAME.assign(b=list("wxyz")), Y, "'w' at row 0, column 'b'"),
        (FRAME.assign(b=pd.array([1, None, 1, 1])), Y, "NaN.*row 1, column 'b'"),
        (FRAME.assign(b=pd.date_range("2020", periods=4)), Y, "column 'b'"),
        ([*X[:3], [4]], Y, "Row 3 of X has 1 values"),
        ([0, 1, 3, 4], Y, r"reshape\(-1, 1\)"),
        (np.empty((0, 2)), [], "empty"),
        (np.array(X) * 1j, Y, "complex"),
        ("data.csv", Y, "ks.load"),
        (X, Y[:3], "4 rows but y has 3"),
        (X, None, "y is None"),
        (X, [[0], [0, 1], [1], [1]], "y must have one value per row"),
        (X, np.eye(4), "y must have one value per row"),
        (X, [1, 1, 1, 1], "only one class"),
        (X, [0, 1, 1, 2], "3 classes.*row 3.*KernelLogistic"),
        (X, [0, math.nan, 1, 1], "row 1 is missing"),
        (X, ["a", "a", None, "b"], "row 2 is missing"),
        (X, np.ma.masked_equal([0, 1, 1, 0], 0), "row 0 is missing"),
        (X, [0, 0, 1, math.inf], "row 3 is infinite"),
        (X, ["a", "a", 1, 1], "mixes text and numbers"),
    ],
)
def test_bad_data_is_named(rows, labels, message):
    with pytest.raises(ValueError, match=message):
        ks.solve(ks.Penalized(), rows, labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, -1, 1, 1]}, "weights has -1 at row 1"),
        ({"weights": [1, 1, math.nan, 1]}, "weights has NaN.*row 2"),
        ({"weights": [1, 1]}, "weights has 2"),
        ({"weights": [1, 1, 0, 0]}, "weights of class 1 are zero"),
        ({"tol": 0}, r"tol must be positive[^=]*$"),
        ({"tol": 1}, "tol.*below 1"),
        ({"time_limit": -1}, "time_limit"),
        ({"solver": "simplex"}, "'simplex'.*Clarabel"),
        ({"options": {"max_iter": 1}}, "options.*solver="),
        ({"warm_start": [0, 0, 0, 0]}, "warm_start"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        ks.solve(ks.Penalized(), X, Y, **options)


@pytest.mark.parametrize("value", [-1, math.nan, -math.inf, "1", True, [1]])
@pytest.mark.parametrize(
    ("make", "name"),
    [
        *((form, "lam") for form in (ks.Penalized, ks.DualQP, ks.Landmarks)),
        *((form, "ridge") for form in (ks.HingeLoss, ks.Logistic, ks.KernelLogistic, ks.LogisticDual)),
        (ks.SlackBudget, "budget"),
        (ks.RBF, "gamma"),
        (ks.RBF, "sigma"),
        (ks.Polynomial, "degree"),
        (ks.HingeLoss, "penalty"),
    ],
)
def test_a_bad_parameter_is_named(make, name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        make(**{name: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ks.Penalized(kernel="gauss"), "kernel must be.*rbf"),
        (lambda: ks.HingeLoss(penalty="l1", kernel="rbf"), "linear kernel"),
        (lambda: ks.Logistic(kernel="rbf"), "KernelLogistic"),
        (lambda: ks.RBF(gamma=1, sigma=1), "not both"),
        (lambda: ks.Polynomial(2.5), "whole number"),
        (lambda: ks.solve(X, Y, ks.Penalized()), "problem must be"),
        (lambda: ks.solve(ks.Penalized(kernel="precomputed"), X, Y), "square"),
        (lambda: ks.solve(ks.Penalized(kernel=lambda a, b: 1.0), X, Y), "shape"),
        (lambda: ks.solve(ks.Penalized(kernel=ks.Polynomial(400)), X, Y), "overflows"),
        (lambda: ks.solve(ks.Penalized(lam=1e300), X, Y, weights=[1e50, 1, 1, 1]), "lam"),
        (lambda: ks.solve(ks.Landmarks(landmarks=[[1]]), X, Y), "landmarks has 1 columns"),
        (lambda: ks.solve(ks.Penalized(), X, Y).predict([[1]]), "1.*2|2.*1"),
        (lambda: ks.solve(ks.Penalized(), X, Y).predict_proba(X), "Logistic"),
    ],
)
def test_a_misuse_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_callers_arrays_are_left_alone_and_not_relied_on():
    rows = np.array(X, float)
    labels = np.array(Y)
    weights = np.ones(4)
    sol = ks.solve(ks.Penalized(kernel="rbf"), rows, labels, weights=weights)
    f = sol.decision_function(X)
    assert (rows.tolist(), labels.tolist(), weights.tolist()) == (X, Y, [1] * 4)
    rows[:] = 0
    labels[:] = 0
    weights[:] = 0
    assert sol.decision_function(X).tolist() == f.tolist()


@pytest.mark.parametrize(
    ("target_type", "y", "expected"),
    [
        ("real", [0.5, -2, 7, 7], [0.5, 7, 7]),
        ("none", None, [1, 1, 1]),
        ("multiclass", ["c", "a", "a", "b"], [[0, 0, 1], [1, 0, 0], [0, 1, 0]]),
    ],
)
def test_targets_follow_target_type(target_type, y, expected):
    data = Data.from_arrays(X, y, [1, 0, 2, 1], target_type=target_type)
    assert data.y.tolist() == expected
    assert Data.from_arrays(*data.to_arrays(), target_type=target_type).y.tolist() == expected


def test_missing_real_target_is_refused():
    with pytest.raises(ValueError, match=r"y has NaN.*row 1"):
        Data.from_arrays(X, [0, math.nan, 1, 2], target_type="real")


@pytest.mark.parametrize(
    ("scale", "offset", "expected"), [(1, 0, True), (1e3, 0, False), (1e-3, 0, False), (1, 2000, False)]
)
def test_standardized_columns_are_recognized(scale, offset, expected):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    rows[:, 1] = scale * rows[:, 1] + offset
    assert is_standardized(rows) == expected


@pytest.mark.parametrize("change", [np.negative, np.flip, lambda values: np.nextafter(values, 0)])
def test_the_checksum_of_a_large_matrix_detects_a_change_to_two_entries(change):
    X = np.random.default_rng(0).standard_normal((2**10, 2**10))
    data = Data.from_arrays(X, np.arange(len(X)) % 2).detach_from_caller().check_unchanged()
    X[-1, -2:] = change(X[-1, -2:])
    with pytest.raises(ValueError, match="X has changed"):
        data.check_unchanged()
