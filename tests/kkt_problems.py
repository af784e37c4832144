"""Varied convex problems for the tests of `kkt`. Each function builds a fresh, unsolved problem."""

import warnings

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

rng = np.random.default_rng(7)
A = rng.normal(size=(12, 5))
b = rng.normal(size=12)
c = rng.normal(size=5)
M = rng.normal(size=(4, 4))
C = M + M.T
Q = A.T @ A
inside = rng.uniform(0.5, 1.5, 5)


def solve_accurately(problem, accuracy=1e-10):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Clarabel often stops just short of 1e-10
        problem.solve(cp.CLARABEL, tol_gap_abs=accuracy, tol_gap_rel=accuracy, tol_feas=accuracy)
    return problem


def minimize(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def maximize(objective, *constraints):
    return cp.Problem(cp.Maximize(objective), list(constraints))


def with_variable(build, shape=5, **attributes):
    return lambda: build(cp.Variable(shape, name="x", **attributes))


def squares(x):
    return cp.sum_squares(A @ x - b)


def with_parameters(x):
    weight = cp.Parameter(nonneg=True, value=0.7)
    target = cp.Parameter(5, value=c)
    return minimize(cp.sum_squares(x - target) + weight * cp.norm1(x), cp.sum(x) == weight)


def chebyshev_centre(x):
    radius = cp.Variable(name="radius")
    return maximize(radius, A @ x + radius * np.linalg.norm(A, axis=1) <= 1, cp.abs(x) <= 3)


def cones_along(axis):
    def build(X):
        t = cp.Variable(X.shape[1 - axis], name="t")
        return minimize(cp.sum(t) + cp.sum_squares(X - M[:3]), cp.SOC(t, X, axis=axis))

    return with_variable(build, (3, 4))


def exponential_cone(X):
    Z = cp.Variable((2, 3), name="Z")
    return minimize(cp.sum(Z) - cp.sum(cp.multiply(np.abs(M[:2, :3]), X)), cp.ExpCone(X, np.ones((2, 3)), Z))


PROBLEMS = {
    "lp": with_variable(lambda x: minimize(c @ x, A @ x <= 1, x >= -2, x <= 2)),
    "lp standard form": with_variable(lambda x: minimize(inside @ x, A[:2] @ x == A[:2] @ inside, x >= 0)),
    "lp maximum": with_variable(lambda x: maximize(c @ x, cp.sum(x) == 1, x >= 0)),
    "lp constant on the left": with_variable(
        lambda x: maximize(c @ x, cp.Constant(1) == cp.sum(x), cp.NonNeg(x))
    ),
    "lp transport": with_variable(
        lambda X: minimize(
            cp.sum(cp.multiply(M[:3] ** 2, X)), X.sum(axis=0) == 3, X.sum(axis=1) <= 5, X >= 0
        ),
        (3, 4),
    ),
    "lp nonneg attribute": with_variable(lambda x: maximize(inside @ x, np.abs(A) @ x <= 1), nonneg=True),
    "lp bounds attribute": with_variable(lambda x: minimize(c @ x, cp.sum(x) == 0.5), bounds=[-inside, 1]),
    "lp running sum": with_variable(lambda x: maximize(inside @ x, cp.cumsum(x) <= np.arange(1, 6), x >= 0)),
    "running sum": with_variable(lambda x: minimize(cp.sum_squares(cp.cumsum(x) - c), x >= 0)),
    "chebyshev centre": with_variable(chebyshev_centre),
    "least squares": with_variable(lambda x: minimize(squares(x))),
    "least squares plus constant": with_variable(lambda x: minimize(squares(x) + 1e9)),
    "inactive constraints": with_variable(lambda x: minimize(squares(x), x <= 50, cp.norm(x) <= 50)),
    "nonpos attribute": with_variable(lambda x: minimize(squares(x)), nonpos=True),
    "qp": with_variable(lambda x: minimize(cp.quad_form(x, Q) / 2 + c @ x, cp.sum(x) == 1, x >= 0)),
    "qp maximum": with_variable(lambda x: maximize(c @ x - 0.1 * cp.quad_form(x, Q), cp.Zero(cp.sum(x) - 1))),
    "qcqp": with_variable(lambda x: minimize(c @ x, cp.quad_form(x, Q) <= 1, cp.square(x) <= 0.04)),
    "parameters": with_variable(with_parameters),
    "norm ball": with_variable(lambda x: maximize(c @ x, cp.norm(x) <= 2)),
    "soc": with_variable(lambda x: minimize(c @ x, cp.SOC(6 + x[0], A @ x - b))),
    "soc by columns": cones_along(0),
    "soc by rows": cones_along(1),
    "norm at zero": with_variable(lambda x: minimize(squares(x) + 100 * cp.norm(x))),
    "group lasso": with_variable(lambda x: minimize(squares(x) + 30 * cp.norm(x[:2]) + cp.norm(x[2:]))),
    "lasso": with_variable(lambda x: minimize(squares(x) + 3 * cp.norm1(x))),
    "l1 ball": with_variable(lambda x: minimize(squares(x), cp.norm1(x) <= 0.2)),
    "basis pursuit": with_variable(lambda x: minimize(cp.norm1(x), A[:3] @ x == b[:3])),
    "least deviations": with_variable(lambda x: minimize(cp.sum(cp.abs(A @ x - b)))),
    "minimax": with_variable(lambda x: minimize(cp.norm_inf(A @ x - b))),
    "maximin": with_variable(lambda x: maximize(cp.min(A @ x - b), cp.max(cp.abs(x)) <= 1)),
    "hinge": with_variable(lambda x: minimize(cp.sum(cp.pos(1 - A @ x)) + cp.sum_squares(x))),
    "squared hinge": with_variable(lambda x: minimize(cp.sum_squares(cp.pos(1 - A @ x)) + cp.norm1(x))),
    "huber": with_variable(lambda x: minimize(cp.sum(cp.huber(A @ x - b, 0.3)))),
    "total variation": with_variable(lambda x: minimize(cp.sum_squares(x - b) + cp.tv(x)), 12),
    "sum of largest": with_variable(lambda x: minimize(cp.sum_largest(A @ x - b, 3) + cp.sum_squares(x))),
    "three norm": with_variable(lambda x: minimize(cp.norm(A @ x - b, 3))),
    "sign needed for dcp": with_variable(lambda x: minimize(cp.sum(cp.power(x, 3)) - c @ x), nonneg=True),
    "geometric mean": with_variable(lambda x: maximize(cp.geo_mean(x), inside @ x <= 1)),
    "inverse": with_variable(lambda x: minimize(inside @ cp.inv_pos(x), cp.sum(x) <= 1)),
    "power cone": with_variable(
        lambda x: maximize(x[2], cp.PowCone3D(x[0], x[1], x[2], 0.3), x[0] + 2 * x[1] <= 1), 3
    ),
    "entropy": with_variable(lambda x: maximize(cp.sum(cp.entr(x)), cp.sum(x) == 1, c @ x >= c.mean() + 0.2)),
    "water filling": with_variable(lambda x: maximize(cp.sum(cp.log(inside + x)), cp.sum(x) == 1, x >= 0)),
    "logistic": with_variable(lambda x: minimize(cp.sum(cp.logistic(A @ x + b)) + 0.5 * cp.norm1(x))),
    "log sum exp": with_variable(lambda x: minimize(cp.log_sum_exp(A @ x + b), cp.norm(x) <= 0.5)),
    "divergence": with_variable(lambda x: minimize(cp.sum(cp.kl_div(x, inside)), cp.sum(x) == 1)),
    "exponential cone": with_variable(exponential_cone, (2, 3)),
    "sdp": with_variable(
        lambda X: minimize(cp.trace(C @ X), cp.trace(X) == 1, X >> 0), (4, 4), symmetric=True
    ),
    "sdp attribute": with_variable(lambda X: maximize(cp.trace(C @ X), cp.diag(X) == 1), (4, 4), PSD=True),
    "sdp not symmetric": with_variable(lambda X: minimize(cp.sum_squares(X - M), X >> 0), (4, 4)),
    "nsd attribute": with_variable(lambda X: minimize(cp.norm(X - C, "fro")), (4, 4), NSD=True),
    "matrix inequality": with_variable(lambda x: minimize(cp.sum(x), cp.diag(x) >> C), 4),
    "largest eigenvalue": with_variable(lambda x: minimize(cp.lambda_max(C + cp.diag(x)), cp.sum(x) == 0), 4),
    "log determinant": with_variable(lambda X: maximize(cp.log_det(X) - cp.trace(Q @ X)), (5, 5), PSD=True),
    "nuclear norm": with_variable(lambda X: minimize(cp.sum_squares(X - M) + 2 * cp.normNuc(X)), (4, 4)),
    "diagonal attribute": with_variable(
        lambda X: minimize(cp.sigma_max(X - M) + cp.sum_squares(X)), (4, 4), diag=True
    ),
    "sparse data": with_variable(lambda x: minimize(cp.norm1(sp.csr_array(A * (A > 0)) @ x - b), x >= -0.1)),
}

OPTIMUM_ZERO = {
    "exact fit": with_variable(lambda x: minimize(cp.sum_squares(A @ x - A @ c))),
    "exact fit in norm": with_variable(lambda x: minimize(cp.norm(A @ x - A @ c))),
    "exact fit in norm1": with_variable(lambda x: minimize(cp.norm1(A @ x - A @ c), x <= 10)),
    "origin": with_variable(lambda x: minimize(cp.sum_squares(x), x <= 1)),
    "origin on the boundary": with_variable(lambda x: minimize(cp.sum_squares(x), x >= 0)),
    "norm at the origin": with_variable(lambda x: minimize(cp.norm(x), A @ x <= 1)),
    "lp at the origin": with_variable(lambda x: minimize(inside @ x, x >= 0, cp.sum(x) <= 1)),
    "lp with no scale": with_variable(lambda x: minimize(inside @ x, x >= 0)),
    "qp at the origin": with_variable(lambda x: minimize(cp.sum_squares(x) + inside @ x, x >= 0)),
    "terms cancel": with_variable(lambda x: minimize(x[0] - x[1], x[0] >= 3, x[1] <= 3), 2),
    "curved terms cancel": with_variable(lambda x: minimize(cp.square(x) - 2 * x, x >= 2), ()),
    "kink at the origin": with_variable(lambda x: minimize(cp.norm1(x) + 0.1 * c @ x)),
    "exact fit as an epigraph": with_variable(
        lambda x: minimize(x[5], cp.norm(A @ x[:5] - A @ c) <= x[5]), 6
    ),
    "edge of a disc": with_variable(lambda x: minimize(x[0], cp.sum_squares(x - [1, 0]) <= 1), 2),
    "feasibility": with_variable(lambda x: minimize(0, A[:2] @ x == A[:2] @ inside, x >= 0)),
}


def declare_classifiers(X, y, lam=1.0):
    """The SVM and logistic problems on the features X, by name."""
    n, p = X.shape
    Z = y[:, None] * X

    def primal(build):
        def declare():
            beta = cp.Variable(p, name="beta")
            beta0 = cp.Variable(name="beta0")
            return build(beta, Z @ beta + y * beta0)

        return declare

    def penalized(beta, m):
        xi = cp.Variable(n, name="xi")
        return minimize(cp.sum_squares(beta) / 2 + lam * cp.sum(xi), m >= 1 - xi, xi >= 0)

    def epigraph(beta, m):
        xi = cp.Variable(n, name="xi")
        t = cp.Variable(name="t")
        return minimize(t, cp.sum_squares(beta) / 2 + lam * cp.sum(xi) <= t, m >= 1 - xi, xi >= 0)

    def conic(beta, m):
        t = cp.Variable(name="t")
        return minimize(t, cp.SOC(t, beta), m >= 1)

    def budget(beta, m):
        xi = cp.Variable(n, name="xi")
        return minimize(
            cp.norm(beta), m >= 1 - xi, xi >= 0, cp.sum(xi) <= min((y > 0).sum(), (y < 0).sum()) * 1.9
        )

    def geometric(beta, m):
        margin = cp.Variable(name="M")
        return maximize(margin, m >= margin, cp.norm(beta) <= 1)

    def softmax(B):
        f = X @ B + cp.Variable((1, 3), name="beta0")
        Y = np.eye(3)[np.where(y > 0, np.arange(n) % 2, 2)]
        return minimize(
            cp.sum(cp.log_sum_exp(f, axis=1)) - cp.sum(cp.multiply(Y, f)) + cp.sum_squares(B) / lam
        )

    def dual(a):
        return maximize(cp.sum(a) - cp.sum_squares(Z.T @ a) / 2, a >= 0, a <= lam, y @ a == 0)

    def logistic_dual(s):
        return maximize(cp.sum(cp.entr(s) + cp.entr(1 - s)) - lam * cp.sum_squares(Z.T @ s) / 4, y @ s == 0)

    soft = {
        "penalized": primal(penalized),
        "epigraph": primal(epigraph),
        "budget": primal(budget),
        "dual": with_variable(dual, n),
        "hinge": primal(lambda beta, m: minimize(cp.sum(cp.pos(1 - m)) + cp.sum_squares(beta) / (2 * lam))),
        "hinge l1": primal(lambda beta, m: minimize(cp.sum(cp.pos(1 - m)) + cp.norm1(beta) / lam)),
        "logistic": primal(lambda beta, m: minimize(cp.sum(cp.logistic(-m)) + cp.sum_squares(beta) / lam)),
        "logistic l1": primal(lambda beta, m: minimize(cp.sum(cp.logistic(-m)) + cp.norm1(beta) / lam)),
        "logistic dual": with_variable(logistic_dual, n),
        "softmax": with_variable(softmax, (p, 3)),
    }
    hard = {
        "geometric": primal(geometric),
        "margin": primal(lambda beta, m: minimize(cp.norm(beta), m >= 1)),
        "squared margin": primal(lambda beta, m: minimize(cp.sum_squares(beta) / 2, m >= 1)),
        "conic": primal(conic),
        "nearest": with_variable(
            lambda u: minimize(cp.norm(Z.T @ u), u >= 0, (y > 0) @ u == 1, (y < 0) @ u == 1), n
        ),
        "hard dual": with_variable(
            lambda a: maximize(cp.sum(a) - cp.sum_squares(Z.T @ a) / 2, a >= 0, y @ a == 0), n
        ),
    }
    return soft, hard
