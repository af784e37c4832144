"""The SVM's KKT conditions in rational arithmetic, for linear and polynomial kernels."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from karush.core.arrays import Array, Matrix, to_dense
from karush.core.features import monomials
from karush.duality.certificate import DUAL, PRIMAL, SLACKNESS, STATIONARITY, Condition
from karush.kernels.definitions import Kernel, Linear, Polynomial

MAX_EXACT_ROWS = 200


def to_fractions(values: Any, convert: Callable[[float], Fraction] = Fraction) -> Array:
    """An array of fractions; an infinite value stays as it is."""
    distinct, indices = np.unique(np.asarray(values, dtype=float), return_inverse=True)
    return np.array([convert(v) if math.isfinite(v) else v for v in distinct.tolist()], dtype=object)[indices]


def to_common_denominator(values: Array) -> tuple[Array, int]:
    """Integers and their common denominator. Sums of these need no reducing at every term."""
    denominators = {v.denominator for v in values.flat}
    common = 1
    for denominator in sorted(denominators, reverse=True):
        common = math.lcm(common, denominator) if common % denominator else common
    factors = {denominator: common // denominator for denominator in denominators}
    return np.frompyfunc(lambda v: v.numerator * factors[v.denominator], 1, 1)(values), common


def divide_integers(integers: Array, denominator: int) -> Array:
    return np.array([Fraction(v, denominator) for v in integers], dtype=object)


class ExactSpace:
    """The kernel's values as integers over one denominator. A column is computed when it is first needed."""

    def __init__(self, kernel: Kernel, X: Matrix, convert: Callable[[float], Fraction] = Fraction) -> None:
        self.X = to_fractions(to_dense(X), convert)
        self.kernel = kernel
        self.integers, self.unit = to_common_denominator(self.X)
        link = kernel if isinstance(kernel, Polynomial) else Polynomial(degree=1, coef0=0)
        terms = np.array([convert(link.coef0), convert(link.gamma) / self.unit**2])
        (self.coef0, self.gamma), self.base = to_common_denominator(terms)
        self.degree = link.degree
        self._columns: dict[int, Array] = {}
        self._last: tuple[list[Fraction], Array] = ([], np.empty(0))

    @property
    def denominator(self) -> int:
        return self.base**self.degree

    @property
    def digits(self) -> float:
        """About how many digits a kernel value has."""
        largest = self.coef0 + self.gamma * np.abs(self.integers).max() ** 2
        return self.degree * math.log10(max(largest, self.base))

    def get_column(self, j: int) -> Array:
        """K[:, j] times the denominator."""
        if j not in self._columns:
            used = np.flatnonzero(self.integers[j])
            products = self.integers[:, used] @ self.integers[j, used]
            self._columns[j] = (self.coef0 + self.gamma * products) ** self.degree
        return self._columns[j]

    def rmatvec(self, c: Array) -> Array:
        return c.copy()

    def matvec(self, c: Array, rows: Array | None = None) -> Array:
        """K·c. The last product is kept, since solving and checking both ask for it."""
        if c.tolist() != self._last[0]:
            numerators, common = to_common_denominator(c)
            if isinstance(self.kernel, Linear):
                sums = self.integers @ (numerators @ self.integers)
            else:
                terms = (numerators[j] * self.get_column(j) for j in np.flatnonzero(c).tolist())
                sums = sum(terms, np.zeros(len(c), dtype=object))
            self._last = c.tolist(), divide_integers(sums, common * self.denominator)
        return self._last[1].copy() if rows is None else self._last[1][rows]

    def rounding_error(self, c: Array) -> int:
        return 0

    def compute_beta(self, c: Array) -> Array:
        """Σcᵢxᵢ."""
        numerators, common = to_common_denominator(c)
        return divide_integers(numerators @ self.integers, common * self.unit)

    def compute_weights(self, c: Array) -> Array:
        """β = Σcᵢφ(xᵢ) on the explicit features, summed exactly and then rounded."""
        if not isinstance(self.kernel, Polynomial):
            return self.compute_beta(c).astype(float)
        values = monomials(self.X, self.kernel.degree, 0 * self.X[0])
        return np.array(
            [w * float(c @ values[term]) for term, w in self.kernel.weights(self.X.shape[1]).items()]
        )


def check_exact_conditions(
    space: ExactSpace, y: Array, C: Array, alpha: Array, beta0: Fraction
) -> list[Condition]:
    """The KKT conditions with no tolerance, for β = Σαᵢyᵢφ(xᵢ), ξ = max(0, 1 − m) and μ = C − α."""
    m = y * (space.matvec(y * alpha) + beta0)
    violations = {
        (STATIONARITY, "yᵀα = 0"): np.array([y @ alpha != 0]),
        (PRIMAL, "m ≥ 1 − ξ"): (m < 1) & (np.inf == C),
        (DUAL, "α ≥ 0"): alpha < 0,
        (DUAL, "μ ≥ 0"): alpha > C,
        (SLACKNESS, "α·(m − 1 + ξ) = 0"): (alpha != 0) & (m > 1),
        (SLACKNESS, "μ·ξ = 0"): (alpha != C) & (m < 1),
    }
    return [
        Condition.from_violations(group, name, rows.astype(float))
        for (group, name), rows in violations.items()
    ]
