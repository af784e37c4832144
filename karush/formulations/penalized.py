"""The soft margin with a penalty on the slack."""

import math
from dataclasses import dataclass, replace
from typing import Self

from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.core.parameters import positive
from karush.duality.candidate import Candidate
from karush.duality.families import Family, Margin, OriginMargin
from karush.formulations.base import Declaration, Formulation
from karush.formulations.derivation import Derivation
from karush.formulations.max_margin import SQUARED_NORM_DERIVATION
from karush.kernels.spaces import Space

SOFT_MARGIN_DERIVATION = Derivation(
    description="Find a wide margin. The slack $ξᵢ$ is the amount by which a functional margin falls short "
    "of 1, and $lam$ is its coefficient in the objective.",
    problem=["minimise  ½‖β‖² + lam·Σ wᵢξᵢ", "subject to  mᵢ ≥ 1 − ξᵢ,  ξᵢ ≥ 0"],
    multipliers="Each margin constraint gets a Lagrange multiplier $αᵢ ≥ 0$, and each $ξᵢ ≥ 0$ gets a "
    "multiplier $μᵢ ≥ 0$.",
    lagrangian="½‖β‖² + lam·Σ wᵢξᵢ − Σ αᵢ(mᵢ − 1 + ξᵢ) − Σ μᵢξᵢ",
    stationarity=[*SQUARED_NORM_DERIVATION.stationarity, "in  ξᵢ:  αᵢ + μᵢ = lam·wᵢ"],
    dual=[SQUARED_NORM_DERIVATION.dual[0], "subject to  0 ≤ αᵢ ≤ lam·wᵢ,  Σ αᵢyᵢ = 0"],
)


@dataclass(frozen=True, kw_only=True)
class Penalized(Formulation):
    """The soft-margin SVM with a penalty on the slack.

    Minimise ½‖β‖² + lam·Σwᵢξᵢ subject to mᵢ ≥ 1 − ξᵢ and ξᵢ ≥ 0, where mᵢ = yᵢ(β₀ + βᵀφ(xᵢ)).

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The inner product K(x, z) = φ(x)ᵀφ(z).
    lam : float, default 1
        The coefficient of the total slack; C in scikit-learn and LIBSVM. `math.inf` is the hard margin.
    fit_intercept : bool, default True
        Whether β₀ is a variable. If not, β₀ = 0 and the dual has no equality.

    Raises
    ------
    ValueError
        If `lam` is not positive.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.Penalized(lam=0.25), [[0], [2]], [-1, 1])
    >>> round(solution.objective, 6), solution.alpha
    (0.375, array([0.25, 0.25]))
    """

    lam: float = 1.0
    fit_intercept: bool = True

    _has_exact_checker = True

    def validate(self) -> None:
        positive("lam", self.lam, infinite=True)

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, y, w = self.ingredients(X, y, weights)
        beta = cp.Variable(L.shape[1], name="beta")
        beta0 = self._declare_intercept()
        m = cp.multiply(y, L @ beta + beta0)
        if self.lam == math.inf:
            return Declaration.of(cp.Minimize(cp.sum_squares(beta) / 2), {"margin": m >= 1})
        xi = cp.Variable(len(y), name="xi")
        objective = cp.Minimize(cp.sum_squares(beta) / 2 + self.lam * w @ xi)
        return Declaration.of(objective, {"margin": m >= 1 - xi, "slack": xi >= 0})

    def read(self, solved: Declaration) -> Candidate:
        point = Candidate(solved.value("beta"), self._read_intercept(solved), solved.multiplier("margin"))
        if self.lam == math.inf:
            return point
        return replace(point, xi=solved.value("xi"), mu=solved.multiplier("slack"))

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        return {
            "beta": point.beta,
            "beta0": point.b,
            "xi": point.xi,
            "margin": point.alpha,
            "slack": point.mu,
        }

    def family(self, space: Space, data: Data) -> Family:
        return (Margin if self.fit_intercept else OriginMargin)(space, data, self.lam)

    def rescaled(self, unit: float) -> Self:
        return replace(self, lam=self.lam * unit**2)

    def build_derivation(self, class_count: int) -> Derivation:
        return self._adapt_derivation(
            SQUARED_NORM_DERIVATION if self.lam == math.inf else SOFT_MARGIN_DERIVATION
        )
