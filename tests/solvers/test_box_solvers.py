"""`solve_box_qp` on each kind of BoxQP, checked by the KKT conditions in plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import karush as ks
from karush.core.deadline import Deadline
from karush.duality.box_qp import BoxQP
from karush.solvers.native import svm
from karush.solvers.native.active_set import get_members, solve_active_set
from karush.solvers.native.faces import CholeskyFace
from karush.solvers.native.svm import solve_box_qp
from tests.solvers.test_native import compute_gram, generate_data

NAMES = ["penalized", "no intercept", "squared hinge", "ridge", "nu", "regression", "one class"]


def build_problem(name, kind, n, p, gamma, lam=2.0):
    """The BoxQP, and the matrix K + diag d of its variables."""
    X, y = generate_data(kind, n, p)
    form = ks.Penalized(kernel=ks.RBF(gamma=gamma) if gamma else ks.Linear())
    space = form.space(form.data(X, y))
    y = y.astype(float)
    zeros = np.zeros(n)
    C = lam * np.random.default_rng(1).choice([0.5, 1, 2], n)
    targets = 10 * np.sin(X @ np.ones(p)) + y
    soft = BoxQP.from_labels(space, y, C)
    squared = replace(BoxQP.from_labels(space, y, np.full(n, np.inf)), d=1 / (2 * C))
    qp = {
        "penalized": soft,
        "no intercept": replace(soft, totals=()),
        "squared hinge": squared,
        "ridge": replace(squared, totals=()),
        "nu": replace(
            BoxQP.from_labels(space, y, C / C.sum()), q=zeros, totals=(0.3, -0.3), groups=1 * (y < 0)
        ),
        "regression": BoxQP(
            space, np.r_[targets - 0.5, targets + 0.5], np.r_[zeros, -C], np.r_[C, zeros], rows=np.r_[:n, :n]
        ),
        "one class": BoxQP(space, zeros, zeros, C / (0.2 * C.sum()), (1,)),
    }[name]
    K = compute_gram(X, gamma) if gamma else sp.csr_array(space.Phi @ space.Phi.T).toarray()
    K = K if qp.rows is None else K[np.ix_(qp.rows, qp.rows)]
    return qp, K if qp.d is None else K + np.diag(qp.d)


def assert_optimal(qp, K, beta, c):
    gradient = qp.q - K @ c
    tolerance = 1e-12 * (np.abs(K) @ np.abs(c) + np.abs(qp.q)).max()
    assert np.all((qp.lower <= c) & (c <= qp.upper))
    for index, total in enumerate(qp.totals):
        group = np.ones(len(c), dtype=bool) if qp.groups is None else qp.groups == index
        assert c[group].sum() == pytest.approx(total, abs=1e-13 * np.abs(c).sum())
        assert gradient[group & (c < qp.upper)].max() <= gradient[group & (c > qp.lower)].min() + tolerance
    if not qp.totals:
        assert gradient[c < qp.upper].max() <= tolerance
        assert gradient[c > qp.lower].min() >= -tolerance
    g = (K @ c - (0 if qp.d is None else qp.d * c))[: qp.space.n]
    np.testing.assert_allclose(qp.space.matvec(beta), g, rtol=0, atol=10 * tolerance)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("kind", "n", "p", "gamma"),
    [
        ("dense", 10, 2, None),
        ("dense", 10, 2, 0.5),
        ("dense", 150, 3, None),
        ("dense", 60, 100, None),
        ("dense", 300, 3, 0.5),
        ("repeats", 800, 3, 0.5),
        pytest.param("sparse", 300, 1000, None, marks=pytest.mark.slow),
        pytest.param("dense", 900, 80, 0.02, marks=pytest.mark.slow),
    ],
)
def test_solve_box_qp_meets_the_kkt_conditions(name, kind, n, p, gamma):
    qp, K = build_problem(name, kind, n, p, gamma)
    assert_optimal(qp, K, *solve_box_qp(qp, np.zeros(len(qp.q)), Deadline()))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES[1:])
def test_working_sets_meet_the_kkt_conditions(name):
    qp, K = build_problem(name, "dense", 2200 if name == "regression" else 4200, 4, 0.3, lam=0.5)
    assert_optimal(qp, K, *solve_box_qp(qp, np.zeros(len(qp.q)), Deadline()))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("gamma", [None, 0.5])
def test_active_set_alone_meets_the_kkt_conditions(name, gamma):
    qp, K = build_problem(name, "dense", 50, 3, gamma)
    c = qp.repair_multipliers(np.zeros(len(qp.q)), np.zeros(50))
    assert_optimal(qp, K, solve_active_set(qp, c, Deadline()), c)


@pytest.mark.parametrize("name", ["penalized", "squared hinge", "nu"])
def test_an_extended_factor_gives_the_step_of_a_new_one(name):
    qp, _ = build_problem(name, "dense", 60, 5, 0.5)
    gradient = np.random.default_rng(0).normal(size=60)

    def build_face(count, previous=None):
        state = (qp.q[:count], np.zeros(count), gradient[:count], get_members(qp)[:, :count])
        d = None if qp.d is None else qp.d[:count]
        return CholeskyFace(qp.space, np.arange(count), *state, d, previous=previous)

    imbalances = [0.1] * len(qp.totals)
    actual = build_face(60, build_face(55, build_face(50))).compute_step(gradient, *imbalances)
    np.testing.assert_allclose(actual.c, build_face(60).compute_step(gradient, *imbalances).c, rtol=1e-9)


@pytest.mark.parametrize("name", ["penalized", "nu", "regression"])
def test_a_factor_of_low_rank_takes_over_from_the_active_set_method(name, monkeypatch):
    monkeypatch.setattr(svm, "MAX_KERNEL_ITERATIONS", 0)
    qp, K = build_problem(name, "repeats", 800, 2, 0.5)
    assert_optimal(qp, K, *solve_box_qp(qp, np.zeros(len(qp.q)), Deadline()))
    assert qp.space._factor.L.shape[1] < 200
