"""An estimator with an indefinite kernel gives a KKT point, and claims no more."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import sigmoid_kernel

import karush as ks
from karush.duality.stationarity import check_stationarity
from karush.kernels.spaces import build_space

X, y = ks.load("breast_cancer", standardize=True)


def fit_with_warning(estimator, *arguments):
    with pytest.warns(ks.NotOptimalWarning, match="indefinite.*stationary"):
        return estimator.fit(*arguments)


@pytest.mark.parametrize("C", [1, 100])
def test_the_fit_meets_the_kkt_conditions_and_has_no_bounds(C):
    svc = fit_with_warning(ks.SVC(kernel="sigmoid", C=C), X, y)
    signs = np.where(y == svc.classes_[1], 1, -1)
    c = np.zeros(len(y))
    c[svc.support_] = svc.dual_coef_[0]
    margins = signs * (sigmoid_kernel(X, gamma=1 / 30, coef0=0) @ c + svc.intercept_)
    assert abs(c.sum()) < 1e-9 * C
    assert 0 <= (signs * c).min() <= (signs * c).max() <= C
    assert margins[signs * c < C].min() >= 1 - 1e-6
    assert margins[signs * c > 0].max() <= 1 + 1e-6
    assert_allclose(svc.decision_function(X), signs * margins, atol=1e-9)
    reference = svm.SVC(kernel="sigmoid", C=C, tol=1e-9).fit(X, y)
    assert_allclose(svc.decision_function(X), reference.decision_function(X), atol=1e-4 * C)
    certificate = svc.certificate_
    assert (certificate.stationary, certificate.optimal) == (True, False)
    assert (certificate.lower, certificate.upper) == (-np.inf, np.inf)
    assert str(certificate).startswith("stationary")
    assert "optimal" not in str(certificate)


@pytest.mark.filterwarnings("ignore:The model being saved")
def test_many_classes_reach_the_point_of_libsvm_and_are_saved(tmp_path):
    rows, labels = ks.load("wine", standardize=True)
    options = {"kernel": "sigmoid", "decision_function_shape": "ovo"}
    svc = fit_with_warning(ks.SVC(**options), rows, labels)
    reference = svm.SVC(tol=1e-9, **options).fit(rows, labels)
    assert_allclose(svc.decision_function(rows), reference.decision_function(rows), atol=1e-4)
    assert str(svc.certificate_).startswith("stationary for 3 of 3")
    assert "optimal" not in str(svc.certificate_)
    svc.save(tmp_path / "model")
    assert ks.load_model(tmp_path / "model").summary["optimal"] is False


def test_a_stopped_fit_is_not_called_stationary():
    with pytest.warns(ConvergenceWarning, match="no KKT point"):
        svc = ks.SVC(kernel="sigmoid", max_iter=0).fit(X, y)
    assert not svc.certificate_.stationary


def test_each_kkt_condition_can_fail():
    """The dual is max 2α + α² on 0 ≤ α ≤ 1, with c = (−α, α)."""
    problem = ks.Penalized(kernel="precomputed")
    data = problem.data([[0, 1], [1, 0]], [0, 1])
    qp = problem.family(build_space(problem.kernel, data, indefinite=True), data).qp

    def list_failures(c, b):
        certificate = check_stationarity(qp, np.array(c), np.array([b]), 1e-6, data.active_indices)
        return [condition.name for condition in certificate.failures]

    assert list_failures([-1.0, 1.0], 0.0) == []
    assert list_failures([-0.5, 0.5], 0.0) == ["no feasible direction raises the dual"]
    assert list_failures([-1.0, 1.0], 3.0) == ["no feasible direction raises the dual"]
    assert list_failures([-2.0, 2.0], 0.0) == ["α is within its bounds"]
    assert list_failures([0.0, 1.0], -2.0) == ["the equalities hold"]


def test_what_has_no_kkt_point_to_offer_refuses():
    with pytest.raises(ValueError, match="not positive semidefinite"):
        ks.solve(ks.Penalized(kernel=ks.Sigmoid(1 / 30)), X, y)
    with pytest.raises(ValueError, match="clip=True"):
        ks.KernelLogisticRegression(kernel="sigmoid").fit(X, y)
    with pytest.raises(ValueError, match="finite C"):
        ks.SVC(kernel="sigmoid", C=np.inf).fit(X, y)
    with pytest.raises(ks.NoSolutionError, match=r"at most 0\.745"):  # 2·212/569
        ks.NuSVC(kernel="sigmoid", nu=0.9).fit(X, y)
