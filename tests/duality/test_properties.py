"""Invariances: changes to the data that leave the solution as it is."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import overlapping, separable

import karush as ks

RBF = ks.RBF(gamma=0.5)
FORMS = [
    ks.Penalized(lam=3),
    ks.DualQP(lam=3, kernel=RBF),
    ks.SlackBudget(budget=6, kernel=RBF),
    ks.MaxMargin(),
    ks.HingeLoss(ridge=0.7, penalty="l1"),
    ks.Logistic(ridge=0.1),
    ks.Logistic(ridge=0.7, penalty="l1"),
    ks.KernelLogistic(ridge=0.1, kernel=RBF),
    ks.LogisticDual(ridge=0.1),
]
every_form = pytest.mark.parametrize("form", FORMS, ids=str)
seeds = st.integers(0, 10**6)
few_examples = settings(max_examples=8)


def generate_sample(form, seed):
    if form == ks.MaxMargin():
        return separable(24, seed=seed)
    return overlapping(24, seed=seed, classes=3 if isinstance(form, ks.LogisticDual) else 2)


def assert_same(a, rows_a, b, rows_b):
    assert a.decision_function(rows_a) == pytest.approx(b.decision_function(rows_b), abs=1e-6)


@pytest.mark.slow
@every_form
@few_examples
@given(seed=seeds)
def test_solution_is_invariant_to_row_order(form, seed):
    X, y = generate_sample(form, seed)
    order = np.random.default_rng(seed).permutation(24)
    a = ks.solve(form, X, y)
    b = ks.solve(form, X[order], y[order])
    assert_same(a, X, b, X)
    assert a.objective == pytest.approx(b.objective, rel=1e-10)


@pytest.mark.slow
@every_form
@few_examples
@given(seed=seeds, power=st.integers(0, 8))
def test_solution_is_invariant_to_shift(form, seed, power):
    X, y = generate_sample(form, seed)
    shift = 10.0**power * np.array([1, -1, 0.5])
    X = X + shift - shift  # so that adding the shift is exact
    assert_same(ks.solve(form, X, y), X, ks.solve(form, X + shift, y), X + shift)


@pytest.mark.slow
@every_form
@few_examples
@given(seed=seeds, power=st.integers(-6, 6))
def test_solution_is_invariant_to_units(form, seed, power):
    X, y = generate_sample(form, seed)
    unit = 10.0**power
    if form.kernel == RBF:
        changes = {"kernel": ks.RBF(gamma=RBF.gamma / unit**2)}
    elif hasattr(form, "ridge"):
        changes = {"ridge": form.ridge * (unit if getattr(form, "penalty", "") == "l1" else unit**2)}
    else:
        changes = {"lam": form.lam / unit**2} if hasattr(form, "lam") else {}
    assert_same(ks.solve(form, X, y), X, ks.solve(replace(form, **changes), X * unit, y), X * unit)


@pytest.mark.slow
@pytest.mark.parametrize("form", [*FORMS, ks.Penalized(kernel=ks.RBF())], ids=str)
@few_examples
@given(seed=seeds)
def test_whole_weights_are_repeated_rows(form, seed):
    X, y = generate_sample(form, seed)
    w = np.r_[1, 1, 1, np.random.default_rng(seed).integers(0, 4, 21)]
    a = ks.solve(form, X, y, weights=w)
    b = ks.solve(form, X.repeat(w, axis=0), y.repeat(w))
    assert_same(a, X, b, X)
    assert a.objective == pytest.approx(b.objective, rel=1e-10)
