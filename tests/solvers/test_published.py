"""Figures from The Elements of Statistical Learning (2nd edition, 12.2 and 12.3) and from LIBSVM."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import karush as ks


@pytest.mark.parametrize(
    ("problem", "training", "test", "digits"),
    [
        (ks.Penalized(lam=10_000), 0.270, 0.288, 3),
        (ks.Penalized(lam=0.01), 0.26, 0.30, 2),
        (ks.Penalized(kernel=ks.Polynomial(4)), 0.180, 0.245, 3),
        (ks.Penalized(kernel=ks.RBF(gamma=1)), 0.160, 0.218, 3),
    ],
    ids=str,
)
def test_the_mixture_figures(problem, training, test, digits, data_dir):
    X, y = ks.load(data_dir / "esl_mixture.csv")
    lattice = pd.read_csv(data_dir / "esl_mixture_lattice.csv")
    sol = ks.solve(problem, X, y)
    positive = sol.decision_function(lattice.to_numpy()[:, :2]) > 0
    assert round(np.mean(sol.predict(X) != y), digits) == training
    assert (
        round(lattice["marginal"] @ np.where(positive, 1 - lattice["prob"], lattice["prob"]), digits) == test
    )


@pytest.mark.parametrize("solver", ["auto", "Clarabel"])
def test_heart_scale(solver, data_dir):
    X, y = ks.load(data_dir / "heart_scale")
    sol = ks.solve(ks.DualQP(kernel=ks.RBF(gamma=1 / 13)), X, y, solver=solver)
    assert round(sol.objective, 5) == 100.87729
    assert len(sol.support) == 132
    assert np.isin(sol.roles, ["inside the margin", "misclassified"]).sum() == 107


def test_svmguide1(data_dir):
    X, y = ks.load(data_dir / "svmguide1")
    new, labels = ks.load(data_dir / "svmguide1.t")
    X = X.toarray()
    new = new.toarray()
    X, new = (2 * (rows - X.min(axis=0)) / np.ptp(X, axis=0) - 1 for rows in (X, new))
    sol = ks.solve(ks.Penalized(lam=2, kernel=ks.RBF(gamma=2)), X, y)
    assert np.mean(sol.predict(new) == labels) == 0.96875


@pytest.mark.parametrize("form", [ks.Penalized, ks.DualQP, ks.HingeLoss])
def test_an_interior_point_answer_has_the_true_support(form):
    X, y = load_breast_cancer(return_X_y=True)
    sol = ks.solve(form(), scale(X), y, solver="Clarabel")
    assert sol.certificate.optimal
    assert len(sol.support) == 40
