"""The widest margin, as a distance."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.duality.candidate import Candidate
from karush.duality.families import Family, Margin
from karush.formulations.base import Declaration, Formulation
from karush.formulations.derivation import Derivation
from karush.kernels.spaces import Space

DERIVATION = Derivation(
    description="Maximise the least geometric margin $M$: the distance from the data points to a hyperplane "
    "with the unit normal $v$ and the intercept $v₀$.",
    problem=["maximise  M", "subject to  yᵢ(v₀ + vᵀxᵢ) ≥ M,  ‖v‖ ≤ 1"],
    multipliers="Each data point gets a Lagrange multiplier $aᵢ ≥ 0$, and the bound on $‖v‖$ gets $ν ≥ 0$.",
    lagrangian="M + Σ aᵢ(yᵢ(v₀ + vᵀxᵢ) − M) + ν(1 − ‖v‖)",
    stationarity=["in  M:  Σ aᵢ = 1", "in  v₀:  Σ aᵢyᵢ = 0", "in  v:  ν·v/‖v‖ = Σ aᵢyᵢxᵢ"],
    dual=["minimise  ‖Σ aᵢyᵢxᵢ‖", "subject to  aᵢ ≥ 0,  Σ aᵢ = 1,  Σ aᵢyᵢ = 0"],
    scaling="What is reported has its margins at $f = ±1$: $β = v/M$, $β₀ = v₀/M$ and $αᵢ = aᵢ/M²$.",
    scaling_values=lambda objective, lam: {"M": objective},
)


@dataclass(frozen=True, kw_only=True)
class GeometricMargin(Formulation):
    """The hard-margin SVM, with the margin as a distance.

    Maximise M subject to mᵢ ≥ M and ‖β‖ ≤ 1, where mᵢ = yᵢ(β₀ + βᵀφ(xᵢ)). The solution reports β and β₀
    divided by M. On classes that the kernel cannot separate, `ks.solve` raises `NoSolutionError`.

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The inner product K(x, z) = φ(x)ᵀφ(z).

    Raises
    ------
    ValueError
        If `kernel` is not a kernel.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.GeometricMargin(), [[0], [4]], [-1, 1])
    >>> round(solution.objective, 6)
    2.0
    """

    _has_exact_checker = True

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, y, _ = self.ingredients(X, y, weights)
        beta = cp.Variable(L.shape[1], name="beta")
        beta0 = cp.Variable(name="beta0")
        M = cp.Variable(name="M")
        m = cp.multiply(y, L @ beta + beta0)
        return Declaration.of(cp.Maximize(M), {"margin": m >= M, "length": cp.norm(beta) <= 1})

    def read(self, solved: Declaration) -> Candidate:
        M = solved.value("M")
        return Candidate(
            solved.value("beta") / M, solved.value("beta0") / M, solved.multiplier("margin") / M**2
        )

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        M = 1 / np.linalg.norm(point.beta)
        return {
            "beta": M * point.beta,
            "beta0": M * point.b,
            "M": M,
            "margin": M**2 * point.alpha,
            "length": M,
        }

    def family(self, space: Space, data: Data) -> Family:
        return Margin(space, data, math.inf)

    def objective(self, value: float) -> float:
        # M = 1/‖β‖.
        return 1 / math.sqrt(2 * value) if value > 0 else math.inf

    def build_derivation(self, class_count: int) -> Derivation:
        return DERIVATION

    def get_unit_conversions(self) -> dict[str, tuple[float, int]]:
        return {"alpha": (1, 2), "beta": (1, 1), "beta0": (1, 1)}

    def compute_squared_objective(self, norm_squared: Fraction) -> Fraction:
        return 1 / norm_squared if norm_squared else norm_squared
