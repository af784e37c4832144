"""Kernel logistic regression, for two classes or many."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.core.parameters import positive
from karush.duality.candidate import Candidate
from karush.duality.families import Family, RidgeLogistic
from karush.formulations.base import Declaration, Formulation
from karush.formulations.derivation import Derivation
from karush.formulations.logistic import L2_DERIVATION
from karush.kernels.spaces import Space

SOFTMAX_OBJECTIVE = "Σᵢ wᵢ(log Σₖ e^(fᵢₖ) − Σₖ Yᵢₖfᵢₖ) + ridge·Σₖ ‖βₖ‖²"
SOFTMAX_DERIVATION = Derivation(
    description="Give each data point's true class a high probability under the softmax of its scores.",
    problem=[f"minimise  {SOFTMAX_OBJECTIVE}"],
    multipliers="Make each $fᵢₖ$ a variable, and give the equation that defines it the Lagrange multiplier "
    "$wᵢ(Yᵢₖ − Pᵢₖ)$.",
    lagrangian=f"{SOFTMAX_OBJECTIVE} + ΣᵢΣₖ wᵢ(Yᵢₖ − Pᵢₖ)(fᵢₖ − β₀ₖ − βₖᵀxᵢ)",
    stationarity=[
        "in  βₖ:  2·ridge·βₖ = Σᵢ wᵢ(Yᵢₖ − Pᵢₖ)xᵢ",
        "in  β₀ₖ:  Σᵢ wᵢ(Yᵢₖ − Pᵢₖ) = 0",
        "in  fᵢ:  Pᵢ = softmax(fᵢ)",
    ],
    dual=[
        "maximise  −ΣᵢΣₖ wᵢPᵢₖ·log(Pᵢₖ) − Σₖ ‖Σᵢ wᵢ(Yᵢₖ − Pᵢₖ)xᵢ‖² / (4·ridge)",
        "subject to  Pᵢₖ ≥ 0,  Σₖ Pᵢₖ = 1,  Σᵢ wᵢ(Yᵢₖ − Pᵢₖ) = 0",
    ],
    scaling="The multiplier reported is $αᵢ = wᵢsᵢ/(2·ridge)$, where $sᵢ$ is the probability of the other "
    "classes.",
)
ORIGIN_SOFTMAX_DERIVATION = replace(
    SOFTMAX_DERIVATION,
    description=f"{SOFTMAX_DERIVATION.description} There are no intercepts: $β₀ₖ = 0$.",
    lagrangian=SOFTMAX_DERIVATION.lagrangian.replace(" − β₀ₖ", ""),
    stationarity=SOFTMAX_DERIVATION.stationarity[::2],
    dual=[SOFTMAX_DERIVATION.dual[0], "subject to  Pᵢₖ ≥ 0,  Σₖ Pᵢₖ = 1"],
)


@dataclass(frozen=True, kw_only=True)
class KernelLogistic(Formulation):
    """Kernel logistic regression, for two classes or more.

    Minimise Σwᵢ·log(1 + e^(−yᵢfᵢ)) + ridge·cᵀKc with f = β₀ + Kc. Three classes or more take the softmax
    loss. It is declared in β = Lᵀc, where K = LLᵀ, so that Kc = Lβ and cᵀKc = ‖β‖².

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The inner product K(x, z) = φ(x)ᵀφ(z).
    ridge : float, default 0.5
        The coefficient of the penalty; 1/(2·C) in scikit-learn's `LogisticRegression`.
    fit_intercept : bool, default True
        Whether β₀ is a variable. If not, β₀ = 0 and the dual has no equality.

    Raises
    ------
    ValueError
        If `ridge` is not positive.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.KernelLogistic(kernel="rbf"), [[0], [2], [4]], ["a", "b", "c"])
    >>> solution.predict([[0.1], [3.9]]).tolist()
    ['a', 'c']
    """

    ridge: float = 0.5
    fit_intercept: bool = True

    many_classes = True
    loss_name = "logistic"

    def validate(self) -> None:
        positive("ridge", self.ridge)

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, y, w = self.ingredients(X, y, weights)
        beta = cp.Variable((L.shape[1], *y.shape[1:]), name="beta")
        beta0 = self._declare_intercept(y.shape[1:])
        constraints = {}
        if y.ndim == 1:
            loss = cp.logistic(-cp.multiply(y, L @ beta + beta0))
        else:
            f = L @ beta + cp.outer(np.ones(len(y)), beta0)
            loss = cp.log_sum_exp(f, axis=1) - cp.sum(cp.multiply(y, f), axis=1)
            if self.fit_intercept:  # the intercepts are determined only up to a constant
                constraints["centred"] = cp.sum(beta0) == 0
        return Declaration.of(cp.Minimize(w @ loss + self.ridge * cp.sum_squares(beta)), constraints)

    def read(self, solved: Declaration) -> Candidate:
        return Candidate(solved.value("beta"), self._read_intercept(solved))

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        beta0 = point.b if data.y.ndim == 1 else point.b - np.mean(point.b)
        return {"beta": point.beta, "beta0": beta0}

    def family(self, space: Space, data: Data) -> Family:
        return RidgeLogistic(space, data, self.ridge, self.has_intercept)

    def rescaled(self, unit: float) -> Self:
        return replace(self, ridge=self.ridge / unit**2)

    def build_derivation(self, class_count: int) -> Derivation:
        if class_count == 2:
            return self._adapt_derivation(L2_DERIVATION)
        return SOFTMAX_DERIVATION if self.fit_intercept else ORIGIN_SOFTMAX_DERIVATION
