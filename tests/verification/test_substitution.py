"""On large data, `verify` checks each declaration's KKT conditions at the certified point."""

from math import inf

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from verification.test_verify_mistakes import (
    MISTAKES,
    WrongIntercept,
    WrongMultipliers,
    WrongUnits,
    X,
    inject_mistake,
    y,
)

import karush as ks
from karush.verification import api

WEIGHTS = np.random.default_rng(0).integers(0, 4, len(y))


@pytest.fixture
def as_large_data(monkeypatch):
    """No declaration may be solved on all rows."""
    monkeypatch.setattr(api, "MIN_SUBSTITUTED_ENTRIES", 0)
    monkeypatch.setattr(api, "MAX_SOLVED_ENTRIES", 0)


def get_methods(report):
    return {line.solver for line in report.lines[:-1]}


@pytest.mark.slow
def test_size_and_named_solver_select_the_method():
    rows = np.random.default_rng(0).normal(size=(520, 1))
    labels = np.sin(3 * rows[:, 0]) > 0
    report = ks.verify(rows, labels, kernel="rbf")
    assert report.equivalent
    assert get_methods(report) == {"KKT check"}
    assert "Not solved anew" in report.reason
    named = ks.verify(rows, labels, kernel="rbf", solver="Clarabel", forms=[ks.DualQP])
    assert get_methods(named) == {"Clarabel"}
    assert "KKT check" not in get_methods(ks.verify(X, y, kernel="rbf", forms=[ks.DualQP]))


@pytest.mark.usefixtures("as_large_data")
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"lam": 1000, "kernel": "rbf", "weights": WEIGHTS},
        {"lam": 1e6, "kernel": ks.RBF(gamma=10)},  # the budget is 0
        {"lam": inf, "kernel": ks.RBF(gamma=10)},
        {"kernel": ks.Polynomial(degree=3)},
        {"loss": "logistic", "weights": WEIGHTS},
        {"loss": "logistic", "ridge": 0},
        {"loss": "logistic", "kernel": "rbf"},
    ],
    ids=lambda arguments: ",".join(arguments),
)
def test_right_forms_pass(arguments):
    report = ks.verify(X + 50 * ("kernel" not in arguments), y, **arguments)
    assert report.equivalent, report
    assert get_methods(report) == {"KKT check"}


@pytest.mark.usefixtures("as_large_data")
def test_softmax_and_sparse_rows_pass():
    assert ks.verify(*ks.load("iris"), loss="logistic").equivalent
    rows = sp.random_array((400, 500), density=0.02, rng=0, format="csr")
    assert ks.verify(rows, np.arange(400) % 2).equivalent


@pytest.mark.slow
@pytest.mark.usefixtures("as_large_data")
@pytest.mark.parametrize("name", MISTAKES)
def test_mistake_in_a_declaration(name, monkeypatch):
    form_class, mutation, arguments = MISTAKES[name]
    inject_mistake(form_class, mutation, monkeypatch)
    report = ks.verify(X, y, **arguments)
    assert report.verdict == "not equivalent", report
    assert [type(line.form) for line in report.lines if line.outcome != "certified"] == [form_class]


@pytest.mark.slow
@pytest.mark.usefixtures("as_large_data")
@pytest.mark.parametrize(
    "form", [WrongIntercept, WrongMultipliers, WrongUnits, ks.DualQP(lam=1.01), ks.MaxMargin], ids=str
)
def test_form_that_is_another_problem(form):
    assert ks.verify(X, y, forms=[form]).verdict == "not equivalent"


class HalvedVariables(ks.DualQP):
    """A right declaration in the variable α/2, which the inherited `write` does not suit."""

    def declare(self, X, y, weights=None):
        L, y, w = self.ingredients(X, y, weights)
        alpha = 2 * cp.Variable(len(y), name="alpha")
        objective = cp.Maximize(cp.sum(alpha) - cp.sum_squares(L.T @ cp.multiply(y, alpha)) / 2)
        box = {"lower": alpha >= 0, "upper": alpha <= self.lam * w}
        return ks.Declaration.of(objective, box | {"balance": y @ alpha == 0})

    def read(self, solved):
        point = super().read(solved)
        return type(point)(alpha=2 * point.alpha, b=point.b)


def test_failed_substitution_is_no_evidence(monkeypatch):
    monkeypatch.setattr(api, "MIN_SUBSTITUTED_ENTRIES", 0)
    solved = ks.verify(X, y, forms=[HalvedVariables])
    assert solved.equivalent
    assert "KKT check" not in get_methods(solved)
    monkeypatch.setattr(api, "MAX_SOLVED_ENTRIES", 0)
    assert ks.verify(X, y, forms=[HalvedVariables]).verdict == "inconclusive"
