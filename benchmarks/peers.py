"""Each tool as a function of (X, y, lam) that fits a model and returns a function for its objective."""

import contextlib

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.linalg import cholesky
from sklearn import svm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

import karush as ks


def compute_scale_gamma(X):
    return 1 / (X.shape[1] * ((X.multiply(X).mean() - X.mean() ** 2) if sp.issparse(X) else X.var()))


def compute_hinge_objective(squared_norm, f, y, lam):
    return squared_norm / 2 + lam * np.maximum(1 - y * f, 0).sum()


def make_linear_objective(X, y, lam, beta, beta0):
    return lambda: compute_hinge_objective(beta @ beta, X @ beta + beta0, y, lam)


def make_karush_fit(problem):
    def fit(X, y, lam):
        solution = ks.solve(problem(lam), X, y, tol=1e-9)
        return lambda: solution.certificate

    return fit


def make_rbf_fit(estimator_class):
    def fit(X, y, lam):
        model = estimator_class(C=lam, cache_size=2000).fit(X, y)

        def compute_objective():
            c = np.ravel(model.dual_coef_.toarray() if sp.issparse(model.dual_coef_) else model.dual_coef_)
            centres = X[model.support_]
            gamma = compute_scale_gamma(X)
            g = np.concatenate(
                [rbf_kernel(X[i : i + 500], centres, gamma) @ c for i in range(0, len(y), 500)]
            )
            return compute_hinge_objective(c @ g[model.support_], g + model.intercept_[0], y, lam)

        return compute_objective

    return fit


def make_cvxpy_fit(solver):
    def fit(X, y, lam):
        beta = cp.Variable(X.shape[1])
        beta0 = cp.Variable()
        xi = cp.Variable(len(y))
        constraints = [cp.multiply(y, X @ beta + beta0) >= 1 - xi, xi >= 0]
        cp.Problem(cp.Minimize(cp.sum_squares(beta) / 2 + lam * cp.sum(xi)), constraints).solve(solver=solver)
        return make_linear_objective(X, y, lam, beta.value, beta0.value)

    return fit


def fit_liblinear(X, y, lam):
    model = svm.LinearSVC(C=lam, loss="hinge", random_state=0).fit(X, y)
    return make_linear_objective(X, y, lam, model.coef_[0], model.intercept_[0])


def fit_rehline(X, y, lam):
    X_augmented = np.column_stack([X.toarray() if sp.issparse(X) else X, np.ones(len(y))])
    theta = plqERM_Ridge(loss={"name": "svm"}, C=lam).fit(X_augmented, y).coef_
    return make_linear_objective(X, y, lam, theta[:-1], theta[-1])


def fit_cholesky_newton_cg(X, y, lam):
    K = rbf_kernel(X, gamma=compute_scale_gamma(X))
    K[np.diag_indices(len(y))] += 1e-10
    L = cholesky(K, lower=True, overwrite_a=True, check_finite=False)
    model = LogisticRegression(C=lam, solver="newton-cg", tol=1e-8).fit(L, y)
    beta = model.coef_[0]
    return lambda: np.logaddexp(0, -y * model.decision_function(L)).sum() + beta @ beta / (2 * lam)


RBF = {"scikit-learn": make_rbf_fit(svm.SVC)}
GENERAL = {name: make_cvxpy_fit(name.upper()) for name in ("PIQP", "ECOS", "Clarabel")}
SPECIALIZED = {"LIBLINEAR": fit_liblinear}

with contextlib.suppress(ImportError):  # these two come with the extra "bench"
    from sklearnex.svm import SVC

    RBF = {"intelex": make_rbf_fit(SVC), **RBF}
with contextlib.suppress(ImportError):
    from rehline import plqERM_Ridge

    SPECIALIZED["ReHLine"] = fit_rehline
