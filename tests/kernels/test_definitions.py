"""Kernel values, feature maps and users' subclasses."""

import numpy as np
import pytest
import scipy.sparse as sp
from samples import overlapping, uneven_weights
from sklearn.metrics import pairwise
from sklearn.svm import SVC

import karush as ks

X, y = overlapping(p=2)
Z = X[:7] - 0.3


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (ks.Linear(), X @ Z.T),
        (ks.Polynomial(4, coef0=-1, gamma=0.3), (0.3 * X @ Z.T - 1) ** 4),
        (ks.RBF(gamma=0.3), pairwise.rbf_kernel(X, Z, 0.3)),
        (ks.RBF(sigma=2), pairwise.rbf_kernel(X, Z, 1 / 8)),
        (ks.Sigmoid(kappa=0.3, theta=-1), pairwise.sigmoid_kernel(X, Z, 0.3, -1)),
    ],
)
def test_kernel_values(kernel, expected, convert):
    assert kernel(convert(X), convert(Z)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "kernel", [ks.Linear(), ks.Polynomial(1), ks.Polynomial(3, 0, 2), ks.Polynomial(4, 0.7, 0.2)]
)
def test_features_reproduce_kernel_values(kernel):
    assert kernel.features(X) @ kernel.features(Z).T == pytest.approx(kernel(X, Z))
    assert kernel.features(X).shape[1] == kernel.count_features(2)


def test_named_feature_maps():
    maps = ks.features
    assert maps.cubic([2]).tolist() == [[1, 2, 4, 8]]
    assert maps.interaction([[2, 3]]).tolist() == [[2, 3, 6]]
    assert maps.quadratic(X) @ maps.quadratic(Z).T == pytest.approx((1 + X @ Z.T) ** 2)
    assert maps.homogeneous_quadratic(X) @ maps.homogeneous_quadratic(Z).T == pytest.approx((X @ Z.T) ** 2)
    with pytest.raises(ValueError, match="takes 1 column"):
        maps.cubic(X)
    with pytest.raises(ValueError, match="no finite feature map"):
        ks.RBF().features(X)


@pytest.mark.parametrize("solver", ["auto", "Clarabel"])
@pytest.mark.parametrize("form", [ks.Penalized, ks.DualQP, ks.KernelLogistic, ks.Landmarks])
@pytest.mark.parametrize("kernel", [ks.Linear(), ks.RBF(gamma=0.3)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_precomputed_matrix_gives_its_kernels_answer(dtype, kernel, form, solver):
    w = uneven_weights(30)
    solution = ks.solve(form(kernel="precomputed"), kernel(X).astype(dtype), y, weights=w, solver=solver)
    expected = ks.solve(form(kernel=kernel), X, y, weights=w).decision_function(Z)
    assert solution.certificate.optimal
    assert solution.decision_function(kernel(Z, X)) == pytest.approx(expected, abs=1e-3)


def test_polynomial_with_too_many_features_uses_its_values():
    wide, labels = overlapping(p=25)
    solution = ks.solve(ks.Penalized(kernel=ks.Polynomial(3, gamma=0.04)), wide, labels)
    svc = SVC(kernel="poly", gamma=0.04, coef0=1, tol=1e-8).fit(wide, labels)
    assert solution.decision_function(wide + 0.1) == pytest.approx(
        svc.decision_function(wide + 0.1), abs=1e-5
    )


class NegatedByCall(ks.RBF):
    def __call__(self, A, B=None):
        return -super().__call__(A, B)


class NegatedByLink(ks.Polynomial):
    def link(self, products):
        return -super().link(products)


class SigmoidByGram(ks.Linear):
    def gram(self, A, centres):
        return ks.Sigmoid().gram(A, centres)


class FalselyProven(ks.Sigmoid):
    proven_psd = True


class NegativeGamma(ks.RBF):
    def __post_init__(self):
        object.__setattr__(self, "gamma", -0.1)


@pytest.mark.parametrize(
    "kernel", [NegatedByCall, NegatedByLink, SigmoidByGram, FalselyProven, NegativeGamma]
)
def test_subclass_with_own_formula_does_not_inherit_theorem(kernel):
    assert not ks.mercer(kernel(), X).positive_semidefinite
    with pytest.raises(ValueError, match="not positive semidefinite"):
        ks.solve(ks.Penalized(kernel=kernel()), X, y)
    with pytest.warns(ks.NotOptimalWarning, match="not positive semidefinite"):
        assert not ks.SVC(kernel=kernel()).fit(X, y).certificate_.optimal


@pytest.mark.parametrize("base", [ks.Linear, ks.Polynomial, ks.RBF])
def test_subclass_with_own_formula_is_solved_with_it(base):
    class Laplacian(base):
        def __call__(self, A, B=None):
            return pairwise.laplacian_kernel(A, B, 0.5)

    peer = SVC(kernel="precomputed", tol=1e-9).fit(pairwise.laplacian_kernel(X, X, 0.5), y)
    expected = peer.decision_function(pairwise.laplacian_kernel(Z, X, 0.5))
    solution = ks.solve(ks.Penalized(kernel=Laplacian()), X, y)
    assert solution.decision_function(Z) == pytest.approx(expected, abs=1e-5)
    assert ks.SVC(kernel=Laplacian()).fit(X, y).decision_function(Z) == pytest.approx(expected, abs=1e-5)


def test_subclass_without_own_formula_keeps_explicit_features():
    class Named(ks.Linear):
        name = "dot product"

    assert ks.solve(ks.Penalized(kernel=Named()), [[-1], [1]], [0, 1]).beta == pytest.approx([1])


def test_subclass_that_overrides_only_features_is_refused():
    class Doubled(ks.Polynomial):
        def features(self, X, origin=None):
            return 2 * super().features(X, origin)

    with pytest.raises(ValueError, match="Doubled overrides features"):
        ks.Penalized(kernel=Doubled())


@pytest.mark.parametrize("kernel", [ks.RBF, ks.Polynomial])
def test_negative_gamma_is_refused(kernel):
    with pytest.raises(ValueError, match="gamma must be positive"):
        kernel(gamma=-1)


@pytest.mark.slow
def test_default_polynomial_kernel_is_solved_on_columns_of_very_different_sizes():
    """Its values reach 1e22, so in float64 they hold nothing of the small columns."""
    rows, labels = ks.load("breast_cancer")
    solution = ks.solve(ks.Penalized(kernel="poly"), rows, labels)
    assert solution.certificate.optimal
    assert np.array_equal(solution.predict(rows), labels)
