"""The dual of logistic regression: maximum entropy."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.core.parameters import positive
from karush.duality.candidate import Candidate
from karush.duality.families import Family, RidgeLogistic, UnpenalizedLogistic
from karush.formulations.base import Declaration, Formulation
from karush.formulations.derivation import Derivation
from karush.formulations.kernel_logistic import ORIGIN_SOFTMAX_DERIVATION, SOFTMAX_DERIVATION
from karush.formulations.logistic import L2_DERIVATION, UNPENALIZED_DERIVATION
from karush.kernels.definitions import Linear
from karush.kernels.spaces import Space


@dataclass(frozen=True, kw_only=True)
class LogisticDual(Formulation):
    """The dual of logistic regression: maximum entropy.

    Maximise ΣwᵢH(sᵢ) − ‖Σwᵢsᵢyᵢφ(xᵢ)‖²/(4·ridge) subject to Σwᵢsᵢyᵢ = 0, with H the binary entropy.
    For three classes or more the variable is the probabilities P, and Y − P replaces y·s.

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The inner product K(x, z) = φ(x)ᵀφ(z).
    ridge : float, default 0.5
        The coefficient of the primal penalty. At 0 the norm becomes the constraint Σwᵢsᵢyᵢxᵢ = 0, whose
        multiplier is β; that needs the linear kernel and two classes.
    fit_intercept : bool, default True
        Whether β₀ is a variable. If not, β₀ = 0 and the dual has no equality.

    Raises
    ------
    ValueError
        If `ridge` is negative, or is 0 with a nonlinear kernel.

    Examples
    --------
    >>> import karush as ks
    >>> X = [[0], [1], [3]]
    >>> dual = ks.solve(ks.LogisticDual(), X, [0, 0, 1])
    >>> abs(dual.objective - ks.solve(ks.Logistic(), X, [0, 0, 1]).objective) < 1e-9
    True
    """

    ridge: float = 0.5
    fit_intercept: bool = True

    is_dual = True
    loss_name = "logistic"

    @property
    def many_classes(self) -> bool:  # type: ignore[override]
        """Whether more than two classes are allowed, which needs a positive `ridge`."""
        return self.ridge > 0

    def validate(self) -> None:
        positive("ridge", self.ridge, zero=self.kernel == Linear())

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, y, w = self.ingredients(X, y, weights)
        constraints = {}
        if y.ndim == 1:
            s = cp.Variable(len(y), name="s")
            entropy = cp.entr(s) + cp.entr(1 - s)
            c = cp.multiply(w * y, s)
        else:
            P = cp.Variable(y.shape, name="P")
            entropy = cp.sum(cp.entr(P), axis=1)
            c = cp.multiply(np.outer(w, np.ones(y.shape[1])), y - P)
            constraints["probabilities"] = cp.sum(P, axis=1) == 1
        if self.fit_intercept:  # with rows of P that sum to 1, the last class balances if the others do
            constraints["balance"] = (cp.sum(c) if y.ndim == 1 else cp.sum(c[:, :-1], axis=0)) == 0
        if self.ridge == 0:
            return Declaration.of(cp.Maximize(w @ entropy), constraints | {"stationary": L.T @ c == 0})
        return Declaration.of(
            cp.Maximize(w @ entropy - cp.sum_squares(L.T @ c) / (4 * self.ridge)), constraints
        )

    def read(self, solved: Declaration) -> Candidate:
        b = solved.multiplier("balance") if self.fit_intercept else None  # its multiplier is β₀
        if "P" in solved.variables:
            return Candidate(
                b=None if b is None else np.r_[b, 0] - b.sum() / (len(b) + 1), s=solved.value("P")
            )
        return Candidate(solved.multiplier("stationary") if self.ridge == 0 else None, b, s=solved.value("s"))

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        if data.y.ndim == 1:
            return {"s": data.y * point.r, "balance": point.b, "stationary": point.beta}
        return {"P": data.y - point.r}

    def family(self, space: Space, data: Data) -> Family:
        return (RidgeLogistic if self.ridge else UnpenalizedLogistic)(
            space, data, self.ridge, self.has_intercept
        )

    def rescaled(self, unit: float) -> Self:
        return replace(self, ridge=self.ridge / unit**2)

    def build_derivation(self, class_count: int) -> Derivation:
        description = "Choose the probabilities of the greatest entropy that agree with the data."
        if class_count > 2:
            sums = "each data point's sum gets $tᵢ$"
            multipliers = f"Each class's balance gets the multiplier $β₀ₖ$, and {sums}."
            return (SOFTMAX_DERIVATION if self.fit_intercept else ORIGIN_SOFTMAX_DERIVATION).derive_from_dual(
                description,
                f"{multipliers if self.fit_intercept else sums.capitalize() + '.'} "
                "Write $βₖ = Σᵢ wᵢ(Yᵢₖ − Pᵢₖ)xᵢ/(2·ridge)$.",
                "− Σₖ β₀ₖΣᵢ wᵢ(Yᵢₖ − Pᵢₖ) " * self.has_intercept + "− Σᵢ wᵢtᵢ(Σₖ Pᵢₖ − 1)",
                ["in  Pᵢₖ:  log(Pᵢₖ) = fᵢₖ − 1 − tᵢ,  so that  Pᵢ = softmax(fᵢ)"],
            )
        equation = "The other equation" if self.fit_intercept else "The equation"
        beta = "Write $β = Σ wᵢsᵢyᵢxᵢ/(2·ridge)$." if self.ridge else f"{equation} gets $β$."
        terms = ["− β₀·Σ wᵢsᵢyᵢ"] * self.has_intercept + ["− βᵀΣ wᵢsᵢyᵢxᵢ"] * (not self.ridge)
        return self._adapt_derivation(
            L2_DERIVATION if self.ridge else UNPENALIZED_DERIVATION
        ).derive_from_dual(
            description,
            "The balance gets the multiplier $β₀$. " * self.has_intercept + beta,
            " ".join(terms),
            ["in  sᵢ:  log((1 − sᵢ)/sᵢ) = mᵢ,  so that  sᵢ = σ(−mᵢ)"],
        )
