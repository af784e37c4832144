"""Problems for the tests of `dualize`, beyond those of `kkt`. Each function builds an unsolved problem."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import RSOC, PowCone3DApprox, RelEntrConeQuad
from cvxpy.transforms import indicator
from cvxpy.transforms.suppfunc import SuppFunc
from kkt_problems import A, C, M, Q, b, c, inside, maximize, minimize, squares, with_variable

rng = np.random.default_rng(11)
T = rng.normal(size=(2, 3, 4))
S = sp.csr_array(A * (np.abs(A) > 0.6))
LOWER = np.array([-np.inf, 0.1, -np.inf, -0.2, 0.3])
UPPER = np.array([-0.1, np.inf, np.inf, 0.0, 0.6])
WEIGHTS = np.array([[0.2, 0.5], [0.3, 0.25], [0.5, 0.25]])


def project_onto(target, build_constraints, **attributes):
    """The nearest point to `target`, which is unique, as are the multipliers of most constraints."""

    def build(X):
        return minimize(cp.sum_squares(X - target), *build_constraints(X))

    return with_variable(build, np.shape(target), **attributes)


def add_penalty(build_penalty, target=c, **attributes):
    return with_variable(
        lambda X: minimize(cp.sum_squares(X - target) + cp.sum(build_penalty(X))), target.shape, **attributes
    )


def fit_through(apply_map, target=M[:3]):
    """A projection under the constraint that a linear map of the variable is at most −0.1."""
    return project_onto(target, lambda X: [apply_map(X) <= -0.1])


def build_parametric_bounds():
    x = cp.Variable(5, bounds=[cp.Parameter(value=-0.2), cp.Parameter(5, value=inside / 4)])
    return minimize(squares(x))


def build_perspective(x):
    scale = cp.Variable(nonneg=True)
    return minimize(cp.perspective(cp.sum_squares(x - c), scale) + scale, cp.sum(x) == 4)


def build_support_function(x):
    y = cp.Variable(5)
    return minimize(SuppFunc(y, [cp.norm(y, 1) <= 1, y >= -0.3])(x) + cp.sum_squares(x - c))


def build_shared_atom(x):
    loss = cp.abs(A @ x - b)
    return minimize(cp.sum(loss) + cp.max(loss), loss[:3] <= 0.5)


def build_control(u):
    state = cp.Variable((4, 13))
    dynamics = [state[:, t + 1] == M / 3 @ state[:, t] + M[0] * u[t] for t in range(12)]
    cost = sum(cp.sum_squares(state[:, t]) + cp.square(u[t]) for t in range(12))
    return minimize(cost, state[:, 0] == 1, cp.abs(u) <= 0.2, *dynamics)


CONES = {
    "soc of one vector": project_onto(c, lambda x: [cp.SOC(x[0], x[1:])]),
    "soc of a scalar": project_onto(np.array([0.2, 1.0]), lambda x: [cp.SOC(x[0], x[1])]),
    "soc by columns": project_onto(M, lambda X: [cp.SOC(X[0], X[1:])]),
    "soc by rows": project_onto(M, lambda X: [cp.SOC(X[:, 0], X[:, 1:], axis=1)]),
    "rotated soc": project_onto(c, lambda x: [RSOC(x[0], x[1], x[2:])]),
    "rotated soc by columns": project_onto(A[:5, :2], lambda X: [RSOC(X[0], X[1], X[2:])]),
    "rotated soc by rows": project_onto(A[:2], lambda X: [RSOC(X[:, 0], X[:, 1], X[:, 2:], axis=1)]),
    "exponential cone of matrices": project_onto(
        T.transpose(1, 0, 2), lambda X: [cp.ExpCone(X[0], X[1], X[2])]
    ),
    "power cone of scalars": project_onto(c[:3], lambda x: [cp.PowCone3D(x[0], x[1], x[2], 0.3)]),
    "power cone of vectors": project_onto(M[:3], lambda X: [cp.PowCone3D(X[0], X[1], X[2], inside[:4] / 2)]),
    "power cone of one vector": project_onto(M[0], lambda x: [cp.PowConeND(x[:3], x[3], WEIGHTS[:, 0])]),
    "power cone by columns": project_onto(M[:, :2], lambda X: [cp.PowConeND(X[:3], X[3], WEIGHTS)]),
    "power cone by rows": project_onto(M[:2], lambda X: [cp.PowConeND(X[:, :3], X[:, 3], WEIGHTS.T, axis=1)]),
    "semidefinite": project_onto(C, lambda X: [X >> 0], symmetric=True),
    "negative semidefinite": project_onto(M, lambda X: [X << np.eye(4) / 2]),
    "semidefinite batch": project_onto(T[:, :, :3], lambda X: [cp.PSD(X)]),
    "nonneg and zero": project_onto(c, lambda x: [cp.NonNeg(x[1:] - 0.1), cp.Zero(cp.sum(x) - 3)]),
}

APPROXIMATED_CONES = {
    "approximate power cone": project_onto(c[:3], lambda x: [PowCone3DApprox(x[0], x[1], x[2], 0.25)]),
    "approximate relative entropy": project_onto(M[:3], lambda X: [RelEntrConeQuad(X[0], X[1], X[2], 2, 2)]),
}

ATTRIBUTES = {
    "pos": add_penalty(cp.norm1, pos=True),
    "neg": add_penalty(cp.norm, neg=True),
    "infinite bounds": with_variable(lambda x: minimize(squares(x)), bounds=[LOWER, UPPER]),
    "parametric bounds": build_parametric_bounds,
    "nonneg and bounds": with_variable(lambda x: minimize(squares(x)), nonneg=True, bounds=[-1, 0.1]),
    "symmetric": add_penalty(lambda X: cp.abs(X[0, 1] - 2), M, symmetric=True),
    "symmetric and nonneg": add_penalty(cp.max, M, symmetric=True, nonneg=True),
    "symmetric batch": add_penalty(cp.abs, T[:, :, :3], symmetric=True),
    "psd": add_penalty(cp.trace, M, PSD=True),
    "psd and nonneg": add_penalty(cp.trace, M, PSD=True, nonneg=True),
    "nsd": add_penalty(cp.abs, M, NSD=True),
    "diag": add_penalty(lambda X: cp.norm(X @ M[0]), M, diag=True),
    "diag and nonneg": add_penalty(cp.abs, M, diag=True, nonneg=True),
    "sparsity": add_penalty(lambda X: cp.norm(X @ M[0]), M, sparsity=([0, 1, 3], [2, 1, 0])),
    "sparsity and bounds": add_penalty(cp.square, M, sparsity=([0, 1, 3], [2, 1, 0]), bounds=[-0.1, 0.1]),
    "positive beside a logarithm": with_variable(
        lambda x: maximize(cp.sum(cp.log(x)), inside @ x == 1), pos=True
    ),
}

AFFINE_ATOMS = {
    "row broadcast": fit_through(lambda x: x + M[:3], M[0]),
    "column broadcast": fit_through(lambda x: x + M[:3], M[:3, :1]),
    "broadcast to three axes": fit_through(lambda X: cp.multiply(T**2, X) + T),
    "sum over two axes": fit_through(lambda X: cp.sum(X, axis=(0, 2)), T),
    "permuted axes": fit_through(lambda X: cp.transpose(X, (2, 0, 1))[1:, 0], T),
    "batched product": fit_through(lambda X: T @ X, M[:, :2]),
    "batched product on the right": fit_through(lambda X: X @ M[:, :2], T),
    "batched product with a vector": fit_through(lambda x: T[:, :1] @ x, M[0]),
    "vector times batch": fit_through(lambda X: c[:3] @ X, T),
    "repeated indices": fit_through(lambda X: cp.cumsum(X[[0, 0, 2], [1, 1, 3]])),
    "boolean mask": fit_through(lambda X: X[M[:3] > 0]),
    "new axis": fit_through(lambda x: x[:, None] + x[None, :2] / 3, c),
    "block matrix": fit_through(lambda X: cp.bmat([[X[:2, :2], X[1:, 2:]], [X[:1] - 0.3]])),
    "kronecker": fit_through(lambda X: cp.kron(sp.csr_array(M[:2, :2] ** 2), X)),
    "convolution": fit_through(lambda x: cp.convolve(inside[:3], x), c),
    "differences": fit_through(lambda X: cp.diff(X, 2, axis=1)),
    "outer product": fit_through(lambda x: cp.outer(x, inside[:2]), c),
    "upper triangle": fit_through(lambda x: cp.vec_to_upper_tri(x)[0] + cp.diag(x[:2], 1)[0], b[:6]),
    "partial trace": fit_through(lambda X: cp.partial_trace(X, (2, 2), 0), M),
    "einsum": fit_through(lambda X: cp.einsum("ij,kij->k", X, T)),
    "sparse entrywise product": fit_through(lambda X: cp.sum(cp.multiply(S, X), axis=0), A),
    "sparse on the right": fit_through(lambda X: X @ S, A.T[:2]),
    "division": fit_through(lambda x: x / c, inside),
}

CONVEX_ATOMS = {
    "cumulative maximum": add_penalty(cp.cummax),
    "sum of smallest": add_penalty(lambda x: -cp.sum_smallest(x, 2)),
    "sum of largest by rows": add_penalty(lambda X: cp.sum_largest(X, 2, axis=1), M),
    "sorted product": add_penalty(lambda x: cp.dotsort(x, inside)),
    "range": add_penalty(cp.ptp),
    "standard deviation": add_penalty(cp.std),
    "x exp x": add_penalty(cp.xexp, nonneg=True),
    "power four thirds": add_penalty(lambda x: cp.power(x, 4 / 3), inside),
    "power six": add_penalty(lambda x: cp.power(x, 6, approx=False), inside),
    "powers with a domain": add_penalty(lambda x: cp.power(x, 3) + cp.power(x + 0.1, 5)),
    "exact power with a domain": add_penalty(lambda x: cp.power(x, 1.5, approx=False)),
    "powers without a domain": add_penalty(lambda x: cp.power(x, 8) + cp.power(x, 4, approx=False)),
    "quadratic form of an atom": add_penalty(lambda x: cp.pos(cp.quad_form(cp.abs(x), Q**2 + np.eye(5)) - 1)),
    "power zero and one": add_penalty(lambda x: cp.power(x, 0) + cp.power(x, 1)),
    "irrational powers": add_penalty(lambda x: cp.power(x, -np.e, approx=False) - cp.power(x, 1 / np.pi)),
    "concave norm": add_penalty(lambda x: -cp.pnorm(x, 0.5)),
    "exact geometric mean": add_penalty(lambda x: -cp.geo_mean(x, approx=False)),
    "weighted geometric mean": add_penalty(lambda x: -cp.geo_mean(x, [1, 2, 3, 1, 4])),
    "geometric mean with a zero weight": add_penalty(lambda x: -cp.geo_mean(x, [1, 0, 3, 1, 4])),
    "mixed norm": add_penalty(lambda X: cp.mixed_norm(X, 2, 1), M),
    "norms of a tensor": add_penalty(
        lambda X: cp.sum(cp.pnorm(X, 2, axis=1)) + cp.sum(cp.max(X, axis=(0, 2))), T
    ),
    "scalar norms": add_penalty(
        lambda x: cp.norm1(x[0]) + cp.norm_inf(x[1]) + cp.pnorm(x[2], 2) + cp.max(x[3])
    ),
    "huber perspective": add_penalty(lambda x: cp.huber(x[1:], 0.5, t=x[0] + 1)),
    "trace of the inverse": add_penalty(cp.tr_inv, C, symmetric=True),
    "smallest eigenvalue": add_penalty(lambda X: -cp.lambda_min(X), C, symmetric=True),
    "eigenvalue of a general matrix": add_penalty(cp.lambda_max, M),
    "sum of eigenvalues": add_penalty(lambda X: cp.lambda_sum_largest(X, 2), C, symmetric=True),
    "log determinant of a general matrix": add_penalty(lambda X: -cp.log_det(X), M),
    "von neumann entropy": add_penalty(lambda X: -cp.von_neumann_entr(X), C[:2, :2], symmetric=True),
    "singular quadratic form": add_penalty(lambda x: cp.quad_form(x, A[:2].T @ A[:2])),
    "sparse quadratic form": add_penalty(lambda x: cp.quad_form(x, S.T @ S, assume_PSD=True)),
    "concave quadratic form": add_penalty(lambda x: -cp.quad_form(x, -Q)),
    "diagonal quadratic form": add_penalty(lambda x: cp.quad_form(x, np.diag([1.0, 0, 2, 0, 3]))),
    "quadratic form of a column": add_penalty(lambda x: cp.quad_form(x, Q), c[:, None]),
    "zero quadratic form": add_penalty(lambda x: cp.quad_form(x, np.zeros((5, 5)))),
    "zero weight keeps the domain": add_penalty(lambda x: -cp.multiply([0, 0, 0, 1, 1], cp.sqrt(x))),
    "zero weight of a square": add_penalty(lambda x: 0 * cp.sum_squares(x)),
    "nested atoms": add_penalty(lambda x: cp.square(cp.maximum(cp.norm(x) - 0.5, cp.exp(x[0])))),
    "indicator": add_penalty(lambda x: indicator([cp.norm(x) <= 0.5, x[0] == 0.1])),
    "perspective": with_variable(build_perspective),
    "support function": with_variable(build_support_function),
}

STRUCTURES = {
    "shared atom": with_variable(build_shared_atom),
    "control": with_variable(build_control, 12),
    "infinite right side": with_variable(lambda x: minimize(squares(x), x >= LOWER, x <= UPPER, x <= np.inf)),
    "infinite parameter": with_variable(lambda x: minimize(squares(x), x <= cp.Parameter(5, value=UPPER))),
    "infinite bound in a loop": project_onto(b, lambda x: [x[i] <= np.tile(UPPER, 3)[i] for i in range(12)]),
    "duplicate constraint": project_onto(c, lambda x: [x >= 0] * 2),
    "entropy under a matrix inequality": with_variable(
        lambda x: maximize(cp.sum(cp.entr(x)), cp.reshape(M @ x, (2, 2), "C") + 9 * np.eye(2) >> 0), 4
    ),
    "constant constraint": project_onto(c, lambda x: [cp.Constant(1) <= 2, x >= 0]),
    "empty constraint": project_onto(c, lambda x: [A[:0] @ x <= b[:0], x >= 0]),
    "constant objective": with_variable(lambda x: maximize(3, cp.norm(x - c) <= 1)),
    "no variables": lambda: minimize(2),
    "no dual variables": with_variable(lambda x: minimize(np.zeros(5) @ x + 1)),
    "unpenalised intercept": with_variable(
        lambda x: minimize(cp.sum(cp.pos(b - A @ x)) + cp.sum_squares(x[1:]))
    ),
    "some signs": with_variable(lambda x: minimize(squares(x), x[0] >= 0, x[3:] <= 0)),
    "scaled argument": with_variable(lambda x: minimize(cp.sum_squares(3 * x - c), A[:2] @ x == 1)),
    "loop of sparse rows": project_onto(c, lambda x: [S[[i]] @ x <= 0.1 for i in range(12)]),
    "loop of equalities": project_onto(b, lambda x: [x[i + 1] == x[i] / 2 + b[i] for i in range(9)]),
    "loop of atoms": with_variable(lambda x: minimize(sum(cp.huber(A[i] @ x - b[i]) for i in range(12)))),
    "loop of powers": with_variable(
        lambda x: minimize(sum((x[i] - b[i]) ** (2 + 2 * (i % 2)) + x[i] for i in range(12))), 12
    ),
    "loop of convex and concave arguments": project_onto(
        b, lambda x: [cp.square(b[i] * cp.exp(x[i])) <= 0.1 for i in range(12)]
    ),
    "loop of one constraint": with_variable(lambda t: minimize(t, *(t >= entry for entry in b)), ()),
}

PROBLEMS = CONES | APPROXIMATED_CONES | ATTRIBUTES | AFFINE_ATOMS | CONVEX_ATOMS | STRUCTURES
