"""The soft margin as a loss plus a penalty."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix, scale_matrix
from karush.core.data import Data
from karush.core.parameters import lam_from_ridge, positive
from karush.duality.candidate import Candidate
from karush.duality.families import Family, LassoHinge, Margin, OriginMargin
from karush.formulations.base import Declaration
from karush.formulations.derivation import Derivation
from karush.formulations.regularized import SUBGRADIENT, Regularized
from karush.kernels.spaces import Space

SLACK_SENTENCE = (
    "The hinge is the least $ξᵢ$ with $mᵢ ≥ 1 − ξᵢ$ and $ξᵢ ≥ 0$. These get the Lagrange multipliers"
)
L2_DERIVATION = Derivation(
    description="Minimise the hinge loss, which is positive where a functional margin is below 1, plus a "
    "penalty on the norm of $β$.",
    problem=["minimise  Σ wᵢ·max(0, 1 − mᵢ) + ridge·‖β‖²"],
    multipliers=f"{SLACK_SENTENCE} $aᵢ ≥ 0$ and $νᵢ ≥ 0$.",
    lagrangian="Σ wᵢξᵢ + ridge·‖β‖² − Σ aᵢ(mᵢ − 1 + ξᵢ) − Σ νᵢξᵢ",
    stationarity=["in  β:  2·ridge·β = Σ aᵢyᵢxᵢ", "in  β₀:  Σ aᵢyᵢ = 0", "in  ξᵢ:  aᵢ + νᵢ = wᵢ"],
    dual=["maximise  Σ aᵢ − ΣᵢΣⱼ aᵢaⱼyᵢyⱼxᵢᵀxⱼ / (4·ridge)", "subject to  0 ≤ aᵢ ≤ wᵢ,  Σ aᵢyᵢ = 0"],
    scaling="Divided by $2·ridge$, this is the penalised form with $lam = 1/(2·ridge)$, whose multipliers "
    "are reported: $αᵢ = lam·aᵢ$ and $μᵢ = lam·νᵢ$.",
    scaling_values=lambda objective, lam: {"lam": lam},
)
L1_DERIVATION = Derivation(
    description=L2_DERIVATION.description,
    problem=["minimise  Σ wᵢ·max(0, 1 − mᵢ) + ridge·‖β‖₁"],
    multipliers=f"{SLACK_SENTENCE} $αᵢ ≥ 0$ and $μᵢ ≥ 0$.",
    lagrangian="Σ wᵢξᵢ + ridge·‖β‖₁ − Σ αᵢ(mᵢ − 1 + ξᵢ) − Σ μᵢξᵢ",
    stationarity=[
        f"in  β:  ridge·z = Σ αᵢyᵢxᵢ  {SUBGRADIENT}",
        "in  β₀:  Σ αᵢyᵢ = 0",
        "in  ξᵢ:  αᵢ + μᵢ = wᵢ",
    ],
    dual=["maximise  Σ αᵢ", "subject to  ‖Σ αᵢyᵢxᵢ‖∞ ≤ ridge,  0 ≤ αᵢ ≤ wᵢ,  Σ αᵢyᵢ = 0"],
)


@dataclass(frozen=True, kw_only=True)
class HingeLoss(Regularized):
    """The soft-margin SVM as a loss plus a penalty.

    Minimise Σwᵢ·max(0, 1 − mᵢ) + ridge·‖β‖², or ridge·‖β‖₁, where mᵢ = yᵢ(β₀ + βᵀφ(xᵢ)).

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The inner product K(x, z) = φ(x)ᵀφ(z).
    ridge : float, default 0.5
        The coefficient of the penalty. With "l2", the solution is that of `Penalized(lam=1/(2·ridge))`.
    penalty : {"l2", "l1"}, default "l2"
        Whether the penalty is ‖β‖² or ‖β‖₁.
    fit_intercept : bool, default True
        Whether β₀ is a variable. If not, β₀ = 0 and the dual has no equality.

    Raises
    ------
    ValueError
        If `ridge` is not positive, `penalty` is unknown, or "l1" is given with a nonlinear kernel.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.HingeLoss(ridge=2), [[0], [2]], [-1, 1])
    >>> round(solution.objective, 6), solution.beta.round(6)
    (1.5, array([0.5]))
    """

    fit_intercept: bool = True

    _has_exact_checker = True

    def validate(self) -> None:
        super().validate()
        positive("ridge", self.ridge)

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, y, w = self.ingredients(X, y, weights)
        beta = cp.Variable(L.shape[1], name="beta")
        beta0 = self._declare_intercept()
        # Not cp.multiply(y, L @ beta + beta0): CVXPY takes that to be 0 when it bounds cp.pos for HiGHS.
        m = scale_matrix(L, rows=y) @ beta + y * beta0
        return Declaration.of(cp.Minimize(w @ cp.pos(1 - m) + self.ridge * self._declare_penalty(beta)))

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        return {"beta": point.beta, "beta0": point.b, "slope": point.alpha / (point.alpha + point.mu)}

    def family(self, space: Space, data: Data) -> Family:
        if self.has_l1_penalty:
            return LassoHinge(space, data, self.ridge, self.fit_intercept)
        return (Margin if self.fit_intercept else OriginMargin)(space, data, lam_from_ridge(self.ridge))

    def objective(self, value: float) -> float:
        return value if self.has_l1_penalty else 2 * self.ridge * value

    def build_derivation(self, class_count: int) -> Derivation:
        return self._adapt_derivation(L1_DERIVATION if self.has_l1_penalty else L2_DERIVATION)

    def get_unit_conversions(self) -> dict[str, tuple[float, int]]:
        return {} if self.has_l1_penalty else {"alpha": (lam_from_ridge(self.ridge), 0)}
