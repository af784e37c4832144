"""An exact SVM solver that shares nothing with karush: Lemke's pivoting method on the KKT conditions."""

from dataclasses import dataclass
from decimal import Decimal, localcontext
from fractions import Fraction
from math import inf

import numpy as np

BITS = 220  # of an RBF kernel's values, which are irrational


def to_fractions(values):
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(values, dtype=float))


def compute_polynomial_gram(X, degree=1, coef0=0, gamma=1):
    X = to_fractions(X)
    return (Fraction(coef0) + Fraction(gamma) * (X @ X.T)) ** degree


def compute_rbf_gram(X, gamma):
    """Rounded far below float64, and lifted at equal rows by enough to stay positive semidefinite."""

    def compute_value(exponent):
        if exponent == 0:
            return 1 + Fraction(len(X), 2**BITS)
        with localcontext(prec=90):
            power = -Decimal(exponent.numerator) / exponent.denominator
            return Fraction(int(max(power, Decimal(-999)).exp() * 2**BITS), 2**BITS)

    X = to_fractions(X)
    return np.frompyfunc(compute_value, 1, 1)(Fraction(gamma) * ((X[:, None] - X) ** 2).sum(axis=2))


def solve_lcp(M, q):
    """z ≥ 0 with w = Mz + q ≥ 0 and zᵀw = 0, or None if there is none. M is positive semidefinite."""
    n = len(q)
    T = np.frompyfunc(Fraction, 1, 1)(
        np.column_stack([q, np.eye(n, dtype=object), -M, np.full(n, -1, object)])
    )
    basis = list(range(1, n + 1))
    artificial = 2 * n + 1
    row = min(range(n), key=lambda i: list(T[i, : n + 1]))
    entering = artificial
    while True:
        used = np.flatnonzero(T[row])
        T[row, used] /= T[row, entering]
        for other in np.flatnonzero(T[:, entering]):
            if other != row:
                T[other, used] -= T[other, entering] * T[row, used]
        leaving = basis[row]
        basis[row] = entering
        if leaving == artificial:
            values = dict(zip(basis, T[:, 0], strict=True))
            return np.array([values.get(n + 1 + i, Fraction(0)) for i in range(n)])
        entering = leaving + n if leaving <= n else leaving - n
        rows = np.flatnonzero(T[:, entering] > 0)
        if not len(rows):
            return None
        for column in range(n + 1):  # the lexicographic ratio test, which cannot cycle
            if len(rows) > 1:
                ratios = T[rows, column] / T[rows, entering]
                rows = rows[ratios == ratios.min()]
        row = rows[0]


@dataclass(frozen=True)
class Optimum:
    objective: Fraction
    square: Fraction  # ‖β‖²
    slack: Fraction  # Σwξ
    lowest: np.ndarray  # f at the rows, with the least optimal β₀
    highest: np.ndarray
    f_scale: float  # ‖β‖ times the largest distance between rows


def solve_svm(K, y, lam, weights):
    """min ½‖β‖² + lam·Σwξ for positive weights, or None if lam = inf and the classes are inseparable."""
    n = len(y)
    y = to_fractions(y)
    w = to_fractions(weights)
    caps = w[:0] if lam == inf else Fraction(lam) * w
    A = np.vstack([y, -y, np.eye(n, dtype=object)[: len(caps)]])  # A·α ≤ (0, 0, caps)
    M = np.block([[np.outer(y, y) * K, A.T], [-A, np.zeros((len(A), len(A)), dtype=object)]])
    z = solve_lcp(M, np.array([-1] * n + [0, 0, *caps], dtype=object))
    if z is None:
        return None
    alpha = z[:n]
    g = K @ (y * alpha)
    below_cap = alpha < caps if len(caps) else np.full(n, True)
    low = (y - g)[np.where(y > 0, below_cap, alpha > 0)].max()
    high = (y - g)[np.where(y > 0, alpha > 0, below_cap)].min()
    square = (y * alpha) @ g
    slack = w @ np.maximum(1 - y * (g + low), 0)
    objective = square / 2 + (Fraction(lam) * slack if slack else 0)
    assert objective == alpha.sum() - square / 2, "the exact gap must be zero"
    f_scale = float(square * (K.diagonal()[:, None] + K.diagonal() - 2 * K).max()) ** 0.5
    return Optimum(objective, square, slack, (g + low).astype(float), (g + high).astype(float), f_scale)
