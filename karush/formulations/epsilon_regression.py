"""Support vector regression."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data, TargetType
from karush.core.parameters import positive
from karush.duality.candidate import Candidate
from karush.duality.families import Family, Tube
from karush.formulations.base import Declaration, Formulation
from karush.formulations.derivation import Derivation
from karush.kernels.spaces import Space

DERIVATION = Derivation(
    description="Find a flat function, with a penalty on the distance by which a target lies outside the "
    "tube of half-width $ε$ around it: $ξᵢ$ above the tube, and $ξᵢ*$ below it.",
    problem=[
        "minimise  ½‖β‖² + lam·Σ wᵢ(ξᵢ + ξᵢ*)",
        "subject to  yᵢ − f(xᵢ) ≤ ε + ξᵢ,  f(xᵢ) − yᵢ ≤ ε + ξᵢ*,  ξᵢ ≥ 0,  ξᵢ* ≥ 0",
    ],
    multipliers="The four kinds of constraint get the Lagrange multipliers $αᵢ$, $αᵢ*$, $μᵢ$ and $μᵢ*$, all "
    "$≥ 0$. Write $cᵢ = αᵢ − αᵢ*$.",
    lagrangian="½‖β‖² + lam·Σ wᵢ(ξᵢ + ξᵢ*) − Σ αᵢ(ε + ξᵢ − yᵢ + f(xᵢ)) − Σ αᵢ*(ε + ξᵢ* + yᵢ − f(xᵢ)) "
    "− Σ (μᵢξᵢ + μᵢ*ξᵢ*)",
    stationarity=[
        "in  β:  β = Σ cᵢxᵢ",
        "in  β₀:  Σ cᵢ = 0",
        "in  ξᵢ:  αᵢ + μᵢ = lam·wᵢ",
        "in  ξᵢ*:  αᵢ* + μᵢ* = lam·wᵢ",
    ],
    dual=[
        "maximise  Σ yᵢcᵢ − ε·Σ (αᵢ + αᵢ*) − ½ ΣᵢΣⱼ cᵢcⱼxᵢᵀxⱼ",
        "subject to  0 ≤ αᵢ ≤ lam·wᵢ,  0 ≤ αᵢ* ≤ lam·wᵢ,  Σ cᵢ = 0",
    ],
    scaling="One of $αᵢ$ and $αᵢ*$ can be taken as 0, so the multiplier reported for a data point is the "
    "other, which is $cᵢ$ without its sign.",
)


@dataclass(frozen=True, kw_only=True)
class EpsilonRegression(Formulation):
    """Support vector regression, with the ε-insensitive loss. y holds real targets.

    Minimise ½‖β‖² + lam·Σwᵢ·max(0, abs(yᵢ − f(xᵢ)) − epsilon), where f(x) = β₀ + βᵀφ(x).

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The inner product K(x, z) = φ(x)ᵀφ(z).
    epsilon : float, default 0.1
        The half-width of the tube within which an error costs nothing, in the units of y.
    lam : float, default 1
        The coefficient of the total slack; C in scikit-learn and LIBSVM.
    fit_intercept : bool, default True
        Whether β₀ is a variable. If not, β₀ = 0 and the dual has no equality.

    Raises
    ------
    ValueError
        If `lam` is not positive, `epsilon` is negative, or either is not finite.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.EpsilonRegression(lam=10, epsilon=0.5), [[0], [2]], [0, 3])
    >>> round(solution.objective, 6), solution.predict([[0], [1], [2]]).round(6)
    (0.5, array([0.5, 1.5, 2.5]))
    """

    epsilon: float = 0.1
    lam: float = 1.0
    fit_intercept: bool = True

    loss_name = "epsilon-insensitive"

    def validate(self) -> None:
        positive("lam", self.lam)
        positive("epsilon", self.epsilon, zero=True)

    @property
    def target_type(self) -> TargetType:
        """The targets are real numbers."""
        return "real"

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, y, w = self.ingredients(X, y, weights)
        beta = cp.Variable(L.shape[1], name="beta")
        beta0 = self._declare_intercept()
        xi = cp.Variable(len(y), name="xi")
        xi_star = cp.Variable(len(y), name="xi_star")
        f = L @ beta + beta0
        constraints = {
            "above": y - f <= self.epsilon + xi,
            "below": f - y <= self.epsilon + xi_star,
            "slack above": xi >= 0,
            "slack below": xi_star >= 0,
        }
        return Declaration.of(
            cp.Minimize(cp.sum_squares(beta) / 2 + self.lam * w @ (xi + xi_star)), constraints
        )

    def read(self, solved: Declaration) -> Candidate:
        return Candidate(
            solved.value("beta"),
            self._read_intercept(solved),
            alpha=np.r_[solved.multiplier("above"), solved.multiplier("below")],
            xi=np.r_[solved.value("xi"), solved.value("xi_star")],
            mu=np.r_[solved.multiplier("slack above"), solved.multiplier("slack below")],
        )

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        names = ("xi", "xi_star", "above", "below", "slack above", "slack below")
        halves = np.split(np.r_[point.xi, point.alpha, point.mu], len(names))
        return {"beta": point.beta, "beta0": point.b} | dict(zip(names, halves, strict=True))

    def family(self, space: Space, data: Data) -> Family:
        return Tube(space, data, self.lam, self.epsilon, self.has_intercept)

    def rescaled(self, unit: float) -> Self:
        return replace(self, lam=self.lam * unit**2)

    def build_derivation(self, class_count: int) -> Derivation:
        return self._adapt_derivation(DERIVATION)
