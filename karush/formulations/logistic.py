"""Logistic regression."""

from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.core.parameters import positive
from karush.duality.candidate import Candidate
from karush.duality.families import Family, LassoLogistic, RidgeLogistic, UnpenalizedLogistic
from karush.formulations.base import Declaration
from karush.formulations.derivation import Derivation
from karush.formulations.regularized import SUBGRADIENT, Regularized
from karush.kernels.definitions import Linear
from karush.kernels.spaces import Space

LOSS = "Σ wᵢ·log(1 + e^(−mᵢ))"
MARGIN_TERMS = "Σ wᵢsᵢ(mᵢ − yᵢ(β₀ + βᵀxᵢ))"
DUAL_CONSTRAINTS = "subject to  0 ≤ sᵢ ≤ 1,  Σ wᵢsᵢyᵢ = 0"
ENTROPY = "where  H(s) = −s·log(s) − (1 − s)·log(1 − s)"
L2_DERIVATION = Derivation(
    description="Give each data point's true class a high probability $σ(mᵢ) = 1/(1 + e^(−mᵢ))$.",
    problem=[f"minimise  {LOSS} + ridge·‖β‖²"],
    multipliers="Make each $mᵢ$ a variable, and give the equation that defines it the Lagrange multiplier "
    "$wᵢsᵢ$.",
    lagrangian=f"{LOSS} + ridge·‖β‖² + {MARGIN_TERMS}",
    stationarity=["in  β:  2·ridge·β = Σ wᵢsᵢyᵢxᵢ", "in  β₀:  Σ wᵢsᵢyᵢ = 0", "in  mᵢ:  sᵢ = σ(−mᵢ)"],
    dual=["maximise  Σ wᵢH(sᵢ) − ΣᵢΣⱼ wᵢwⱼsᵢsⱼyᵢyⱼxᵢᵀxⱼ / (4·ridge)", DUAL_CONSTRAINTS, ENTROPY],
    scaling="The multiplier reported is $αᵢ = wᵢsᵢ/(2·ridge)$, so that $β = Σ αᵢyᵢxᵢ$, as for the SVM.",
)
UNPENALIZED_DERIVATION = replace(
    L2_DERIVATION,
    problem=[f"minimise  {LOSS}"],
    lagrangian=f"{LOSS} + {MARGIN_TERMS}",
    stationarity=["in  β:  Σ wᵢsᵢyᵢxᵢ = 0", *L2_DERIVATION.stationarity[1:]],
    dual=["maximise  Σ wᵢH(sᵢ)", f"{DUAL_CONSTRAINTS},  Σ wᵢsᵢyᵢxᵢ = 0", ENTROPY],
    scaling="The multiplier reported is $αᵢ = wᵢsᵢ$.",
)
L1_DERIVATION = replace(
    UNPENALIZED_DERIVATION,
    problem=[f"minimise  {LOSS} + ridge·‖β‖₁"],
    lagrangian=f"{LOSS} + ridge·‖β‖₁ + {MARGIN_TERMS}",
    stationarity=[f"in  β:  ridge·z = Σ wᵢsᵢyᵢxᵢ  {SUBGRADIENT}", *L2_DERIVATION.stationarity[1:]],
    dual=["maximise  Σ wᵢH(sᵢ)", f"{DUAL_CONSTRAINTS},  ‖Σ wᵢsᵢyᵢxᵢ‖∞ ≤ ridge", ENTROPY],
)


@dataclass(frozen=True, kw_only=True)
class Logistic(Regularized):
    """Linear logistic regression for two classes.

    Minimise Σwᵢ·log(1 + e^(−mᵢ)) + ridge·‖β‖², or ridge·‖β‖₁, where mᵢ = yᵢ(β₀ + βᵀxᵢ).

    Parameters
    ----------
    kernel : Kernel or str, default Linear()
        Only the linear kernel; `KernelLogistic` takes others.
    ridge : float, default 0.5
        The coefficient of the penalty. At 0, separable classes raise `NoSolutionError` in `ks.solve`.
    penalty : {"l2", "l1"}, default "l2"
        Whether the penalty is ‖β‖² or ‖β‖₁.
    fit_intercept : bool, default True
        Whether β₀ is a variable. If not, β₀ = 0 and the dual has no equality.

    Raises
    ------
    ValueError
        If `ridge` is negative, `penalty` is unknown, or `kernel` is not linear.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.Logistic(ridge=0), [[0], [0], [1], [1], [1]], [0, 1, 0, 1, 1])
    >>> solution.predict_proba([[1]]).round(4)
    array([[0.3333, 0.6667]])
    """

    fit_intercept: bool = True

    loss_name = "logistic"

    def validate(self) -> None:
        super().validate()
        positive("ridge", self.ridge, zero=True)
        if self.kernel != Linear():
            raise ValueError("Logistic takes no kernel. Use KernelLogistic.")

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, y, w = self.ingredients(X, y, weights)
        beta = cp.Variable(L.shape[1], name="beta")
        beta0 = self._declare_intercept()
        m = cp.multiply(y, L @ beta + beta0)
        loss = w @ cp.logistic(-m)
        objective = loss + self.ridge * self._declare_penalty(beta) if self.ridge else loss
        return Declaration.of(cp.Minimize(objective))

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        return {"beta": point.beta, "beta0": point.b}

    def family(self, space: Space, data: Data) -> Family:
        if self.ridge == 0:
            return UnpenalizedLogistic(space, data, fit_intercept=self.has_intercept)
        return (LassoLogistic if self.has_l1_penalty else RidgeLogistic)(
            space, data, self.ridge, self.has_intercept
        )

    def build_derivation(self, class_count: int) -> Derivation:
        if self.ridge == 0:
            return self._adapt_derivation(UNPENALIZED_DERIVATION)
        return self._adapt_derivation(L1_DERIVATION if self.has_l1_penalty else L2_DERIVATION)
