"""Primals with duals derived on paper, in many styles, and the same with one planted error."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np


@dataclass(frozen=True)
class PairCase:
    """`cause` holds words that the diagnosis of a planted error must contain; a right pair has none."""

    name: str
    build: object
    cause: tuple[str, ...] = ()


def generate_classes(seed, distance=0.7, n=16, p=3):
    """The classes are separable at a distance of 3."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.resize([1.0, -1.0], n))
    return np.clip(rng.normal(size=(n, p)), -2, 2) + distance * y[:, None], y


def compute_rbf(X, gamma=0.5):
    return np.exp(-gamma * ((X[:, None] - X) ** 2).sum(axis=2))


def build_svm_primal(X, y, C=2.0, style="plain", error=None):
    n, p = X.shape
    w = cp.Variable(p, name="w")
    b = cp.Variable(name="b")
    xi = cp.Variable(n, name="xi", nonneg=style == "attribute")
    m = cp.multiply(y, X @ w + b)
    penalty = cp.sum_squares(w) * (1 if error == "no half" else 0.5)
    match style:
        case "hard":
            return cp.Problem(cp.Minimize(penalty), [m >= 1])
        case "norm":
            return cp.Problem(cp.Minimize(cp.norm(w)), [m >= 1])
        case "hinge":
            return cp.Problem(cp.Minimize(penalty + C * cp.sum(cp.pos(1 - m))))
        case "mean":
            return cp.Problem(cp.Minimize(cp.sum(cp.pos(1 - m)) / n + penalty / (n * C)))
        case "attribute":
            return cp.Problem(cp.Maximize(-penalty - C * cp.sum(xi)), [m + xi >= 1])
        case "loops":
            slacks = [cp.Variable() for _ in range(n)]
            constraints = []
            for i in range(n):
                constraints += [y[i] * (X[i] @ w - b) >= 1 - slacks[i], slacks[i] >= 0]
            return cp.Problem(cp.Minimize(penalty + C * sum(slacks)), constraints)
        case "columns":
            W = cp.Variable((p, 1))
            slack = cp.Variable((n, 1))
            constraints = [cp.multiply(y[:, None], X @ W + b) >= 1 - slack, slack >= 0]
            return cp.Problem(cp.Minimize(cp.norm(W) ** 2 / 2 + C * cp.sum(slack)), constraints)
        case "folded":
            theta = cp.Variable(p + 1, name="theta")
            m = (y[:, None] * np.c_[np.ones(n), X]) @ theta
            penalty = cp.sum_squares(theta[1:]) * (1 if error == "no half" else 0.5)
        case "stacked":
            z = cp.Variable(p + 1 + n, name="z")
            P = np.diag(np.r_[np.ones(p), np.zeros(n + 1)])
            G = np.block([[y[:, None] * X, y[:, None], np.eye(n)], [np.zeros((n, p + 1)), np.eye(n)]])
            objective = cp.quad_form(z, P) / 2 + np.r_[np.zeros(p + 1), np.full(n, C)] @ z
            return cp.Problem(cp.Minimize(objective), [G @ z >= np.r_[np.ones(n), np.zeros(n)]])
        case "kernel":
            c = cp.Variable(n, name="c")
            m = cp.multiply(y, compute_rbf(X) @ c + b)
            penalty = cp.quad_form(c, cp.psd_wrap(compute_rbf(X))) / 2
    margin = {"slack sign": m >= 1 + xi, "margin 2": m >= 2 - xi}.get(error, m >= 1 - xi)
    constraints = [margin] if error == "no slack bound" else [margin, xi >= 0]
    penalty += cp.square(b) / 2 if error == "penalised intercept" else 0
    return cp.Problem(cp.Minimize(penalty + C * cp.sum(xi)), constraints)


def build_svm_dual(X, y, C=2.0, style="plain", error=None):
    n, p = X.shape
    Z = y[:, None] * X
    a = cp.Variable(n, name="a")
    match style:
        case "gram" | "kernel":
            a = cp.Variable(n, nonneg=True)
            Q = np.outer(y, y) * (compute_rbf(X) if style == "kernel" else X @ X.T)
            return cp.Problem(
                cp.Minimize(cp.quad_form(a, cp.psd_wrap(Q)) / 2 - cp.sum(a)), [a <= C, a @ y == 0]
            )
        case "columns":
            a = cp.Variable((n, 1), bounds=[0, C])
            return cp.Problem(cp.Maximize(cp.sum(a) - cp.sum_squares(Z.T @ a) / 2), [y[None] @ a == 0])
        case "loops":
            scalars = [cp.Variable() for _ in range(n)]
            constraints = [c for each in scalars for c in (each >= 0, each <= C)]
            constraints.append(sum(each * label for each, label in zip(scalars, y, strict=True)) == 0)
            w = sum(each * row for each, row in zip(scalars, Z, strict=True))
            return cp.Problem(cp.Maximize(sum(scalars) - cp.sum_squares(w) / 2), constraints)
        case "wolfe":
            w = cp.Variable(p, name="w")
            mu = cp.Variable(n, name="mu")
            constraints = [w == Z.T @ a, a + mu == C, y @ a == 0, a >= 0] + [mu >= 0] * (
                error != "no mu bound"
            )
            return cp.Problem(cp.Maximize(cp.sum(a) - cp.sum_squares(w) / 2), constraints)
        case "signed":
            constraints = [cp.multiply(y, a) >= 0, cp.multiply(y, a) <= C, cp.sum(a) == 0]
            return cp.Problem(cp.Maximize(y @ a - cp.sum_squares(X.T @ a) / 2), constraints)
        case "by class":
            u = cp.Variable(n // 2, nonneg=True)
            v = cp.Variable(n // 2, nonneg=True)
            objective = cp.sum(u) + cp.sum(v) - cp.sum_squares(X[y > 0].T @ u - X[y < 0].T @ v) / 2
            return cp.Problem(cp.Maximize(objective), [u <= C, v <= C, cp.sum(u) == cp.sum(v)])
        case "rescaled":
            objective = C * cp.sum(a) - C**2 * cp.sum_squares(Z.T @ a) / 2
            return cp.Problem(cp.Maximize(objective), [a >= 0, a <= 1, y @ a == 0])
        case "epigraph":
            t = cp.Variable()
            constraints = [cp.sum_squares(Z.T @ a) <= 2 * t, a >= 0, a <= C, y @ a == 0]
            return cp.Problem(cp.Maximize(cp.sum(a) - t), constraints)
    quadratic = cp.sum_squares((X if error == "no labels" else Z).T @ a)
    weight = {"no half": 1, "quadratic sign": -0.5}.get(error, 0.5)
    objective = {"linear factor": 3, "linear sign": -1}.get(error, 1) * cp.sum(a) - weight * quadratic
    constraints = {"lower": a >= 0, "upper": a <= C, "balance": y @ a == 0}
    constraints |= {
        "double bound": {"upper": a <= 2 * C},
        "inverse bound": {"upper": a <= 1 / C},
        "reversed bound": {"upper": a >= C},
        "unlabelled balance": {"balance": cp.sum(a) == 0},
        "inequality balance": {"balance": y @ a >= 0},
        "extra sum": {"sum": cp.sum(a) <= n * C / 3},
        "last row": {"upper": a[:-1] <= C},
    }.get(error, {})
    constraints.pop(str(error).removeprefix("no "), None)
    if style == "hard":
        del constraints["upper"]
    if style == "redundant":
        constraints |= {"sum": cp.sum(a) <= n * C, "again": a <= 3 * C}
    objective = {"doubled": 2 * objective, "shifted": objective + 5}.get(style, objective)
    sense = cp.Minimize if error == "sense" else cp.Maximize
    return cp.Problem(sense(objective), list(constraints.values()))


def define_svm(
    primal="plain", dual="plain", *, distance=0.7, C=2.0, error=None, primal_error=None, primal_C=None
):
    def build(seed):
        X, y = generate_classes(seed, distance)
        return build_svm_primal(X, y, primal_C or C, primal, primal_error), build_svm_dual(
            X, y, C, dual, error
        )

    return build


def define_primals(first, second, *, distance=0.7, error=None):
    def build(seed):
        X, y = generate_classes(seed, distance)
        return build_svm_primal(X, y, style=first), build_svm_primal(X, y, style=second, error=error)

    return build


def build_duplicate_rows(seed):
    """The multipliers are not unique."""
    X, y = generate_classes(seed, 3, n=8)
    X = np.r_[X, X]
    y = np.r_[y, y]
    a = cp.Variable(16)
    constraints = [cp.multiply(np.arange(1, 17), a) >= 0, a[:8] >= 0, y @ a == 0]
    dual = cp.Problem(cp.Maximize(cp.sum(a) - cp.sum_squares(X.T @ cp.multiply(y, a)) / 2), constraints)
    return build_svm_primal(X, y, style="hard"), dual


def build_squared_hinge_forms(seed):
    """ξ ≥ 0 is redundant under a squared slack."""
    X, y = generate_classes(seed)
    w = cp.Variable(3)
    b = cp.Variable()
    xi = cp.Variable(16)
    objective = cp.Minimize(cp.sum_squares(w) / 2 + cp.sum_squares(xi))
    margin = cp.multiply(y, X @ w + b) >= 1 - xi
    return cp.Problem(objective, [margin]), cp.Problem(objective, [margin, xi >= 0])


def generate_system(seed, m, n):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(m, n))
    return A, A @ rng.uniform(0.5, 1.5, n) + 0.3 * rng.normal(size=m) * (m > n), rng


def build_lp(seed, style="plain", error=None):
    A, b, rng = generate_system(seed, 4, 9)
    c = A.T @ rng.normal(size=4) + rng.uniform(0.5, 1.5, 9)
    x = cp.Variable(9, name="x")
    v = cp.Variable(4, name="v")
    s = cp.Variable(9, name="s")
    constraints = {
        "slack": [A.T @ v + s == c, s >= 0],
        "direction": [A.T @ v >= c],
        "equality": [A.T @ v == c],
        "extra sign": [A.T @ v <= c, v >= 0],
        "factor": [A.T @ v <= 2 * c],
    }.get(error or style, [A.T @ v <= c])
    return cp.Problem(cp.Minimize(c @ x), [A @ x == b, x >= 0]), cp.Problem(cp.Maximize(b @ v), constraints)


def build_textbook_lp(seed, error=None):
    """The bound on x₁ + x₂ is inactive."""
    x1, x2, u1, u2, u3, u4 = (cp.Variable(nonneg=True) for _ in range(6))
    gain = 3 + seed % 3
    primal = cp.Problem(
        cp.Maximize(gain * x1 + 5 * x2), [x1 <= 4, 2 * x2 <= 12, 3 * x1 + 2 * x2 <= 18, x1 - x2 <= 3]
    )
    objective = (5 if error == "inactive cost" else 4) * u1 + 12 * u2 + 18 * u3 + 3 * u4
    constraints = [u1 + 3 * u3 + u4 >= gain, 2 * u2 + 2 * u3 - u4 >= (6 if error == "bound" else 5)]
    return primal, cp.Problem(cp.Minimize(objective), constraints)


def build_qp(seed, style="plain", error=None):
    A, b, rng = generate_system(seed, 6, 4)
    root = rng.normal(size=(8, 4))
    P = root.T @ root
    q = 10 * rng.normal(size=4)
    x = cp.Variable(4, name="x")
    lam = cp.Variable(6, name="lam")
    primal = cp.Problem(cp.Minimize(cp.quad_form(x, P) / 2 + q @ x), [A @ x <= b + 1])
    if style == "wolfe":
        objective = -cp.quad_form(x, P) / 2 - (b + 1) @ lam
        return primal, cp.Problem(cp.Maximize(objective), [P @ x + q + A.T @ lam == 0, lam >= 0])
    sign = 1 if error == "linear sign" else -1
    objective = -cp.matrix_frac(q + A.T @ lam, P) / 2 + sign * (b + 1) @ lam
    return primal, cp.Problem(cp.Maximize(objective), [] if error == "no sign" else [lam >= 0])


def build_lasso(seed, style="plain", error=None):
    A, b, _ = generate_system(seed, 10, 5)
    x = cp.Variable(5, name="x")
    u = cp.Variable(10, name="u")
    primal = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) / 2 + 3 * cp.norm1(x)))
    objective = -cp.sum_squares(b - u) / 2 + (0 if style == "no constant" else b @ b / 2)
    constraints = {
        "two-sided": [A.T @ u <= 3, A.T @ u >= -3],
        "bound": [cp.norm_inf(A.T @ u) <= 1.5],
        "norm": [cp.norm1(A.T @ u) <= 3],
        "no constraint": [],
    }.get(error or style, [cp.norm_inf(A.T @ u) <= 3])
    return primal, cp.Problem(cp.Maximize(objective), constraints)


def build_ridge(seed, error=None):
    A, b, _ = generate_system(seed, 8, 3)
    x = cp.Variable(3, name="x")
    u = cp.Variable(8, name="u")
    objective = b @ u - cp.sum_squares(A.T @ u) / (4 * (1 if error == "factor" else 0.7))
    objective -= 0 if error == "no term" else cp.sum_squares(u) / 4
    primal = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + 0.7 * cp.sum_squares(x)))
    return primal, cp.Problem(cp.Maximize(objective))


def build_least_norm(seed, error=None):
    A, b, _ = generate_system(seed, 3, 7)
    x = cp.Variable(7, name="x")
    nu = cp.Variable(3, name="nu")
    objective = -cp.sum_squares(A.T @ nu) / (2 if error else 4) - b @ nu
    return cp.Problem(cp.Minimize(cp.sum_squares(x)), [A @ x == b]), cp.Problem(cp.Maximize(objective))


def build_basis_pursuit(seed):
    A, b, _ = generate_system(seed, 4, 9)
    x = cp.Variable(9, name="x")
    plus = cp.Variable(4, nonneg=True)
    minus = cp.Variable(4, nonneg=True)
    dual = cp.Problem(cp.Maximize(b @ (plus - minus)), [cp.abs(A.T @ (plus - minus)) <= 1])
    return cp.Problem(cp.Minimize(cp.norm1(x)), [A @ x == b]), dual


def build_logistic(seed, error=None):
    X, y = generate_classes(seed)
    w = cp.Variable(3, name="w")
    b = cp.Variable(name="b")
    s = cp.Variable(16, name="s")
    loss = cp.sum(cp.logistic(-cp.multiply(y, X @ w + b)))
    penalty = cp.sum_squares(X.T @ cp.multiply(y, s)) / (1 if error == "factor" else 2)
    objective = cp.Maximize(cp.sum(cp.entr(s) + cp.entr(1 - s)) - penalty)
    dual = cp.Problem(objective, [] if error == "no balance" else [y @ s == 0])
    return cp.Problem(cp.Minimize(loss + cp.sum_squares(w) / 2)), dual


def build_entropy(seed, error=None):
    """The multiplier of Σx = 1 is maximised out."""
    A, _, rng = generate_system(seed, 3, 8)
    b = A @ rng.dirichlet(np.ones(8))
    x = cp.Variable(8, name="x")
    lam = cp.Variable(3, name="lam", nonneg=error is None)
    primal = cp.Problem(cp.Minimize(-cp.sum(cp.entr(x))), [A @ x <= b, cp.sum(x) == 1])
    return primal, cp.Problem(cp.Maximize(-b @ lam - cp.log_sum_exp(-A.T @ lam)))


def build_regression(seed, error=None):
    """Support vector regression, with α − α* as one variable."""
    A, b, _ = generate_system(seed, 10, 2)
    w = cp.Variable(2)
    b0 = cp.Variable()
    over, under = (cp.Variable(10, nonneg=True) for _ in range(2))
    constraints = [b - A @ w - b0 <= 0.1 + over, A @ w + b0 - b <= 0.1 + under]
    primal = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(over + under)), constraints)
    c = cp.Variable(10, name="c")
    objective = b @ c - (0.2 if error else 0.1) * cp.norm1(c) - cp.sum_squares(A.T @ c) / 2
    return primal, cp.Problem(cp.Maximize(objective), [cp.abs(c) <= 1, cp.sum(c) == 0])


def build_sdp(seed, error=None):
    root = np.random.default_rng(seed).normal(size=(4, 4))
    W = root + root.T
    Y = cp.Variable((4, 4), PSD=True)
    nu = cp.Variable(4, name="nu")
    dual = cp.Problem(cp.Maximize(-cp.sum(nu)), [W + cp.diag(nu) >> 0] + [nu <= 20] * bool(error))
    return cp.Problem(cp.Minimize(cp.trace(W @ Y)), [cp.diag(Y) == 1]), dual


def build_scalar(seed, error=None):
    x = cp.Variable(name="x")
    lam = cp.Variable(name="lam")
    bound = 1 + seed % 4
    dual = cp.Problem(cp.Maximize(1 + bound * lam - cp.square(lam) / 4), [] if error else [lam >= 0])
    return cp.Problem(cp.Minimize(cp.square(x) + 1), [x >= bound]), dual


def build_transport(seed, error=None):
    """The multipliers are unique only up to a constant, and the dual has a constraint for each route."""
    cost = np.random.default_rng(seed).uniform(1, 5, (3, 4))
    supply = np.array([2.0, 3, 3])
    T = cp.Variable((3, 4), nonneg=True)
    u = cp.Variable(3, name="u")
    v = cp.Variable(4, name="v")
    primal = cp.Problem(
        cp.Minimize(cp.sum(cp.multiply(cost, T))), [cp.sum(T, axis=1) == supply, cp.sum(T, axis=0) == 2]
    )
    constraints = [u[i] + v[j] <= cost[i, j] for i, j in np.ndindex(3, 4) if not (error and (i, j) == (1, 2))]
    return primal, cp.Problem(cp.Maximize(supply @ u + 2 * cp.sum(v)), constraints)


def build_cumulative(seed):
    demand = np.cumsum(np.random.default_rng(seed).uniform(0, 1, 6))
    x = cp.Variable(6)
    lam = cp.Variable(6, nonneg=True)
    dual = cp.Problem(cp.Maximize(demand @ lam - cp.sum_squares(np.tri(6).T @ lam) / 4))
    return cp.Problem(cp.Minimize(cp.sum_squares(x)), [cp.cumsum(x) >= demand]), dual


def bind_options(build, **options):
    return lambda seed: build(seed, **options)


def swap_order(build):
    return lambda seed: build(seed)[::-1]


PRIMAL_STYLES = ("hinge", "mean", "attribute", "loops", "columns", "folded", "stacked")
DUAL_STYLES = ("plain", "gram", "columns", "loops", "wolfe", "signed", "by class", "rescaled", "epigraph")
SEPARABLE = {"distance": 3, "C": 50.0}

RIGHT_PAIRS = [
    *(PairCase(f"svm, {style} primal", define_svm(primal=style)) for style in PRIMAL_STYLES),
    *(
        PairCase(f"svm, {style} dual", define_svm(dual=style))
        for style in (*DUAL_STYLES, "redundant", "doubled", "shifted")
    ),
    PairCase("svm, kernel", define_svm("kernel", "kernel")),
    PairCase("svm, separable", define_svm(**SEPARABLE)),
    PairCase("svm, dual first", swap_order(define_svm())),
    PairCase("hard margin", define_svm("hard", "hard", distance=3)),
    PairCase("hard margin, duplicate rows", build_duplicate_rows),
    PairCase("primals, hinge", define_primals("plain", "hinge")),
    PairCase("primals, stacked and mean", define_primals("stacked", "mean")),
    PairCase("primals, norm", define_primals("hard", "norm", distance=3)),
    PairCase("primals, squared hinge", build_squared_hinge_forms),
    PairCase("lp", build_lp),
    PairCase("lp, slack", bind_options(build_lp, style="slack")),
    PairCase("lp, scalars", build_textbook_lp),
    PairCase("qp", build_qp),
    PairCase("qp, wolfe", bind_options(build_qp, style="wolfe")),
    PairCase("lasso", build_lasso),
    PairCase("lasso, two-sided", bind_options(build_lasso, style="two-sided")),
    PairCase("lasso, no constant", bind_options(build_lasso, style="no constant")),
    PairCase("ridge", build_ridge),
    PairCase("least norm", build_least_norm),
    PairCase("basis pursuit, split", build_basis_pursuit),
    PairCase("logistic", build_logistic),
    PairCase("entropy, partial", build_entropy),
    PairCase("regression", build_regression),
    PairCase("sdp", build_sdp),
    PairCase("transport", build_transport),
    PairCase("cumulative", build_cumulative),
    PairCase("scalar", build_scalar),
]

DUAL_ERRORS = {
    "no upper": ("second problem is missing the constraint", "<="),
    "no lower": ("second problem is missing the constraint", ">= 0"),
    "no balance": ("second problem is missing the constraint", "== 0"),
    "no half": ("second problem has a wrong factor", "by 0.5"),
    "linear factor": ("second problem has a wrong factor", "by 0.333333"),
    "linear sign": ("second problem has the wrong sign on the term",),
    "quadratic sign": ("second problem has the wrong sign on the term",),
    "sense": ("minimises what should be maximised",),
    "double bound": ("second problem has another bound",),
    "inverse bound": ("second problem has another bound",),
    "reversed bound": ("wrong direction",),
    "unlabelled balance": ("`sum(a) == 0` where",),
    "inequality balance": ("should be an equality",),
    "extra sum": ("second problem has the extra constraint `sum(a)",),
    "last row": ("missing row 15",),
    "no labels": ("second problem has the term", "they differ"),
}
PRIMAL_ERRORS = {
    "no slack bound": ("first problem is missing the constraint",),
    "no half": ("first problem has a wrong factor", "by 0.5"),
    "slack sign": ("first problem has the wrong sign on xi",),
    "margin 2": ("first problem has another bound", "2 should be 1"),
    "penalised intercept": ("first problem has the extra term",),
}
OTHER_ERRORS = [
    (build_lp, "direction", ("wrong direction",)),
    (build_lp, "equality", ("should be an inequality",)),
    (build_lp, "extra sign", ("extra constraint `v >= 0`",)),
    (build_lp, "factor", ("wrong factor on the constant", "by 0.5")),
    (build_textbook_lp, "inactive cost", ("wrong factor", "by 0.8")),
    (build_textbook_lp, "bound", ("6 should be 5",)),
    (build_qp, "no sign", ("second problem is missing the constraint", ">= 0")),
    (build_qp, "linear sign", ("second problem has the wrong sign",)),
    (build_lasso, "bound", ("wrong factor on the constant", "by 2")),
    (build_lasso, "norm", ("norm1", "they differ")),
    (build_lasso, "no constraint", ("second problem is missing the constraint",)),
    (build_ridge, "factor", ("wrong factor", "by 1.42857")),
    (build_ridge, "no term", ("second problem is missing the term",)),
    (build_least_norm, "factor", ("wrong factor", "by 0.5", "proportional")),
    (build_logistic, "factor", ("wrong factor", "by 0.5")),
    (build_logistic, "no balance", ("second problem is missing the constraint", "== 0")),
    (build_entropy, "no sign", ("second problem is missing the constraint", ">= 0")),
    (build_regression, "factor", ("wrong factor", "by 0.5")),
    (build_transport, "no route", ("second problem is missing row",)),
    (build_sdp, "extra bound", ("extra constraint `nu <= 20`",)),
    (build_scalar, "no sign", ("second problem is missing the constraint", ">= 0")),
]
INACTIVE_ERRORS = ("no upper", "double bound", "extra sum", "last row", "no half")

WRONG_PAIRS = [
    *(PairCase(f"svm dual, {error}", define_svm(error=error), cause) for error, cause in DUAL_ERRORS.items()),
    *(
        PairCase(f"svm primal, {error}", define_svm(primal_error=error), cause)
        for error, cause in PRIMAL_ERRORS.items()
    ),
    *(PairCase(f"separable, {e}", define_svm(error=e, **SEPARABLE), DUAL_ERRORS[e]) for e in INACTIVE_ERRORS),
    PairCase(
        "separable, no slack bound",
        define_svm(primal_error="no slack bound", **SEPARABLE),
        PRIMAL_ERRORS["no slack bound"],
    ),
    PairCase(
        "separable, other C",
        define_svm(primal_C=100.0, **SEPARABLE),
        ("first problem has a wrong factor", "by 0.5"),
    ),
    PairCase(
        "separable, distant bound",
        define_svm(error="double bound", distance=3, C=1e4),
        ("20000 should be 10000",),
    ),
    PairCase(
        "hard margin, no half",
        define_svm("hard", "hard", distance=3, error="no half"),
        ("by 0.5", "proportional"),
    ),
    PairCase(
        "hinge primal, no upper", define_svm("hinge", error="no upper", **SEPARABLE), DUAL_ERRORS["no upper"]
    ),
    PairCase(
        "wolfe, no mu bound",
        define_svm(dual="wolfe", error="no mu bound", **SEPARABLE),
        DUAL_ERRORS["no upper"],
    ),
    PairCase(
        "dual first, double bound",
        swap_order(define_svm(error="double bound")),
        ("first problem has another bound",),
    ),
    PairCase(
        "primals, no half",
        define_primals("hinge", "plain", distance=3, error="no half"),
        ("wrong factor", "by 0.5"),
    ),
    PairCase(
        "primals, no slack bound",
        define_primals("plain", "folded", error="no slack bound"),
        ("missing the constraint", "xi >= 0"),
    ),
    *(
        PairCase(f"{build.__name__.removeprefix('build_')}, {error}", bind_options(build, error=error), cause)
        for build, error, cause in OTHER_ERRORS
    ),
]


def classify_report(case, report):
    """The verdict, or for a planted error that was noticed "named", "unknown" or "false cause"."""
    if not case.cause or report.equivalent:
        return report.verdict
    text = " ".join(report.diagnosis)
    if not text or "cause is unknown" in text:
        return "unknown"
    return "named" if all(words in text for words in case.cause) else "false cause"
