"""The distance between the convex hulls of the classes: the dual of the widest margin."""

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
    description="Find the nearest points of the two classes' convex hulls. $Σ₊$ and $Σ₋$ run over one "
    "class each.",
    problem=["minimise  d = ‖Σ uᵢyᵢxᵢ‖", "subject to  uᵢ ≥ 0,  Σ₊ uᵢ = 1,  Σ₋ uᵢ = 1"],
    multipliers="The two sums get the Lagrange multipliers $p$ and $q$, and each $uᵢ ≥ 0$ gets $rᵢ ≥ 0$. "
    "Write $v$ for the unit vector along $Σ uᵢyᵢxᵢ$.",
    lagrangian="‖Σ uᵢyᵢxᵢ‖ − p(Σ₊ uᵢ − 1) + q(Σ₋ uᵢ − 1) − Σ rᵢuᵢ",
    stationarity=["in  uᵢ  with  yᵢ = +1:  vᵀxᵢ = p + rᵢ", "in  uᵢ  with  yᵢ = −1:  vᵀxᵢ = q − rᵢ"],
    dual=["maximise  p − q", "subject to  ‖v‖ ≤ 1,  vᵀxᵢ ≥ p  if  yᵢ = +1,  vᵀxᵢ ≤ q  if  yᵢ = −1"],
    scaling="That is the widest empty slab. What is reported has its margins at $f = ±1$: "
    "$β = 2v/d$, $β₀ = −(p + q)/d$ and $αᵢ = 2uᵢ/d²$.",
    scaling_values=lambda objective, lam: {"d": objective},
)


@dataclass(frozen=True, kw_only=True)
class NearestPoints(Formulation):
    """The distance between the classes' convex hulls: the dual of the hard margin.

    Minimise ‖Σuᵢyᵢφ(xᵢ)‖ subject to u ≥ 0 and Σu = 1 within each class. The distance is twice the margin.
    On classes that the kernel cannot separate, `ks.solve` raises `NoSolutionError`.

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
    >>> solution = ks.solve(ks.NearestPoints(), [[0], [4]], [-1, 1])
    >>> round(solution.objective, 6)
    4.0
    """

    is_dual = True
    _has_exact_checker = True

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, y, _ = self.ingredients(X, y, weights)
        u = cp.Variable(len(y), name="u")
        constraints = {
            "weights": u >= 0,
            "positive hull": cp.sum(u[y > 0]) == 1,
            "negative hull": cp.sum(u[y < 0]) == 1,
        }
        return Declaration.of(cp.Minimize(cp.norm(L.T @ cp.multiply(y, u))), constraints)

    def read(self, solved: Declaration) -> Candidate:
        distance = np.asarray(solved.problem.objective.value, dtype=float)[()]
        return Candidate(alpha=2 * solved.value("u") / distance**2)

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        return {"u": 2 * point.alpha / point.alpha.sum()}

    def family(self, space: Space, data: Data) -> Family:
        return Margin(space, data, math.inf)

    def objective(self, value: float) -> float:
        # The distance is twice the margin 1/‖β‖.
        return 2 / math.sqrt(2 * value) if value > 0 else math.inf

    def build_derivation(self, class_count: int) -> Derivation:
        return DERIVATION

    def get_unit_conversions(self) -> dict[str, tuple[float, int]]:
        return {"alpha": (0.5, 2)}

    def compute_squared_objective(self, norm_squared: Fraction) -> Fraction:
        return 4 / norm_squared if norm_squared else norm_squared
