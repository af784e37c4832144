"""The dual of the soft and of the hard margin."""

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
from karush.formulations.penalized import SOFT_MARGIN_DERIVATION
from karush.kernels.spaces import Space


@dataclass(frozen=True, kw_only=True)
class DualQP(Formulation):
    """The dual of the soft-margin and of the hard-margin SVM.

    Maximise Σαᵢ − ½‖Σαᵢyᵢφ(xᵢ)‖² subject to 0 ≤ αᵢ ≤ lam·wᵢ and Σαᵢyᵢ = 0.

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The inner product K(x, z) = φ(x)ᵀφ(z).
    lam : float, default 1
        The upper bound on αᵢ/wᵢ; C in scikit-learn and LIBSVM. `math.inf` is the hard margin.
    fit_intercept : bool, default True
        Whether β₀ is a variable. If not, β₀ = 0 and the dual has no equality.

    Raises
    ------
    ValueError
        If `lam` is not positive.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.DualQP(lam=1), [[0], [2]], [-1, 1])
    >>> round(solution.objective, 6), solution.alpha.round(6)
    (0.5, array([0.5, 0.5]))
    """

    lam: float = 1.0
    fit_intercept: bool = True

    is_dual = True
    _has_exact_checker = True

    def validate(self) -> None:
        positive("lam", self.lam, infinite=True)

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, y, w = self.ingredients(X, y, weights)
        alpha = cp.Variable(len(y), name="alpha")
        beta = L.T @ cp.multiply(y, alpha)
        constraints = {"lower": alpha >= 0}
        if self.fit_intercept:
            constraints["balance"] = y @ alpha == 0
        if self.lam < math.inf:
            constraints["upper"] = alpha <= self.lam * w
        return Declaration.of(cp.Maximize(cp.sum(alpha) - cp.sum_squares(beta) / 2), constraints)

    def read(self, solved: Declaration) -> Candidate:
        # The multiplier of yᵀα = 0 is β₀.
        return Candidate(
            alpha=solved.value("alpha"), b=solved.multiplier("balance") if self.fit_intercept else 0.0
        )

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        return {"alpha": point.alpha, "balance": point.b}

    def family(self, space: Space, data: Data) -> Family:
        return (Margin if self.fit_intercept else OriginMargin)(space, data, self.lam)

    def rescaled(self, unit: float) -> Self:
        return replace(self, lam=self.lam * unit**2)

    def build_derivation(self, class_count: int) -> Derivation:
        is_soft = self.lam < math.inf
        primal = self._adapt_derivation(SOFT_MARGIN_DERIVATION if is_soft else SQUARED_NORM_DERIVATION)
        equation = "The equation gets the multiplier $β₀$, and each" if self.fit_intercept else "Each"
        equation_term = "− β₀·Σ αᵢyᵢ " if self.fit_intercept else ""
        upper_bounds = " The upper bounds on $αᵢ$ get $ξᵢ ≥ 0$." if is_soft else ""
        return primal.derive_from_dual(
            "Choose the Lagrange multipliers that prove the best lower bound on the SVM's objective.",
            f"{equation} $αᵢ ≥ 0$ gets $rᵢ ≥ 0$.{upper_bounds} Write $β = Σ αᵢyᵢxᵢ$.",
            f"{equation_term}+ Σ rᵢαᵢ" + (" + Σ ξᵢ(lam·wᵢ − αᵢ)" if is_soft else ""),
            ["in  αᵢ:  mᵢ = 1 − ξᵢ + rᵢ" if is_soft else "in  αᵢ:  mᵢ = 1 + rᵢ"],
        )
