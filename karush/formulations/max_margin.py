"""The hard margin."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.duality.candidate import Candidate
from karush.duality.families import Family, Margin, OriginMargin
from karush.formulations.base import Declaration, Formulation
from karush.formulations.derivation import Derivation
from karush.kernels.spaces import Space

SQUARED_NORM_DERIVATION = Derivation(
    description="Maximise the least geometric margin. With a least functional margin of 1 it is $1/‖β‖$, so "
    "$β$ should be short.",
    problem=["minimise  ½‖β‖²", "subject to  mᵢ ≥ 1"],
    multipliers="Each margin constraint gets a Lagrange multiplier $αᵢ ≥ 0$.",
    lagrangian="½‖β‖² − Σ αᵢ(mᵢ − 1)",
    stationarity=["in  β:  β = Σ αᵢyᵢxᵢ", "in  β₀:  Σ αᵢyᵢ = 0"],
    dual=["maximise  Σ αᵢ − ½ ΣᵢΣⱼ αᵢαⱼyᵢyⱼxᵢᵀxⱼ", "subject to  αᵢ ≥ 0,  Σ αᵢyᵢ = 0"],
)
NORM_DERIVATION = Derivation(
    description=SQUARED_NORM_DERIVATION.description,
    problem=["minimise  ‖β‖", "subject to  mᵢ ≥ 1"],
    multipliers="Each margin constraint gets a Lagrange multiplier $aᵢ ≥ 0$.",
    lagrangian="‖β‖ − Σ aᵢ(mᵢ − 1)",
    stationarity=["in  β:  β/‖β‖ = Σ aᵢyᵢxᵢ", "in  β₀:  Σ aᵢyᵢ = 0"],
    dual=["maximise  Σ aᵢ", "subject to  ‖Σ aᵢyᵢxᵢ‖ ≤ 1,  aᵢ ≥ 0,  Σ aᵢyᵢ = 0"],
    scaling="The multipliers reported are those of $½‖β‖²$, which has the same minimiser: $αᵢ = ‖β‖·aᵢ$.",
    scaling_values=lambda objective, lam: {"‖β‖": objective},
)


@dataclass(frozen=True, kw_only=True)
class MaxMargin(Formulation):
    """The hard-margin SVM.

    Minimise ‖β‖, or ½‖β‖², subject to mᵢ ≥ 1, where mᵢ = yᵢ(β₀ + βᵀφ(xᵢ)).
    On classes that the kernel cannot separate, `ks.solve` raises `NoSolutionError`.

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The inner product K(x, z) = φ(x)ᵀφ(z).
    squared : bool, default False
        Whether the objective is ½‖β‖², which makes the problem a quadratic programme.
    fit_intercept : bool, default True
        Whether β₀ is a variable. If not, β₀ = 0 and the dual has no equality.

    Raises
    ------
    ValueError
        If `kernel` is not a kernel.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.MaxMargin(), [[0], [4]], [-1, 1])
    >>> round(solution.objective, 6), solution.beta.round(6)
    (0.5, array([0.5]))
    """

    squared: bool = False
    fit_intercept: bool = True

    _has_exact_checker = True

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, y, _ = self.ingredients(X, y, weights)
        beta = cp.Variable(L.shape[1], name="beta")
        beta0 = self._declare_intercept()
        m = cp.multiply(y, L @ beta + beta0)
        objective = cp.sum_squares(beta) / 2 if self.squared else cp.norm(beta)
        return Declaration.of(cp.Minimize(objective), {"margin": m >= 1})

    def read(self, solved: Declaration) -> Candidate:
        beta = solved.value("beta")
        multiplier = solved.multiplier("margin")
        alpha = multiplier if self.squared else multiplier * np.linalg.norm(beta)
        return Candidate(beta, self._read_intercept(solved), alpha)

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        multiplier = point.alpha if self.squared else point.alpha / np.linalg.norm(point.beta)
        return {"beta": point.beta, "beta0": point.b, "margin": multiplier}

    def family(self, space: Space, data: Data) -> Family:
        return (Margin if self.fit_intercept else OriginMargin)(space, data, math.inf)

    def objective(self, value: float) -> float:
        return value if self.squared else math.sqrt(2 * value)

    def build_derivation(self, class_count: int) -> Derivation:
        return self._adapt_derivation(SQUARED_NORM_DERIVATION if self.squared else NORM_DERIVATION)

    def get_unit_conversions(self) -> dict[str, tuple[float, int]]:
        return {} if self.squared else {"alpha": (1, 1)}

    def compute_squared_objective(self, norm_squared: Fraction) -> Fraction | None:
        return None if self.squared else norm_squared
