"""The soft margin with a penalty on the squared slack."""

from dataclasses import dataclass, replace
from typing import Self

from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.core.parameters import check_choice, positive
from karush.duality.candidate import Candidate
from karush.duality.families import Family, SquaredMargin
from karush.duality.families.smooth import LassoSquaredHinge
from karush.formulations.base import Declaration, Formulation
from karush.formulations.derivation import Derivation
from karush.formulations.regularized import SUBGRADIENT
from karush.kernels.definitions import Linear
from karush.kernels.spaces import Space

DERIVATION = Derivation(
    description="Find a wide margin. The slack $ξᵢ$ is the amount by which a functional margin falls short "
    "of 1, and its square is penalised.",
    problem=["minimise  ½‖β‖² + lam·Σ wᵢξᵢ²", "subject to  mᵢ ≥ 1 − ξᵢ"],
    multipliers="Each margin constraint gets a Lagrange multiplier $αᵢ ≥ 0$. A negative $ξᵢ$ would only "
    "raise the objective, so $ξᵢ ≥ 0$ needs no constraint.",
    lagrangian="½‖β‖² + lam·Σ wᵢξᵢ² − Σ αᵢ(mᵢ − 1 + ξᵢ)",
    stationarity=["in  β:  β = Σ αᵢyᵢxᵢ", "in  β₀:  Σ αᵢyᵢ = 0", "in  ξᵢ:  αᵢ = 2·lam·wᵢξᵢ"],
    dual=[
        "maximise  Σ αᵢ − ½ ΣᵢΣⱼ αᵢαⱼyᵢyⱼxᵢᵀxⱼ − Σ αᵢ²/(4·lam·wᵢ)",
        "subject to  αᵢ ≥ 0,  Σ αᵢyᵢ = 0",
    ],
)
L1_DERIVATION = replace(
    DERIVATION,
    description="Keep $‖β‖₁$ small, with a penalty on the square of each data point's slack $ξᵢ$.",
    problem=["minimise  ‖β‖₁ + lam·Σ wᵢξᵢ²", DERIVATION.problem[1]],
    lagrangian="‖β‖₁ + lam·Σ wᵢξᵢ² − Σ αᵢ(mᵢ − 1 + ξᵢ)",
    stationarity=[f"in  β:  z = Σ αᵢyᵢxᵢ  {SUBGRADIENT}", *DERIVATION.stationarity[1:]],
    dual=["maximise  Σ αᵢ − Σ αᵢ²/(4·lam·wᵢ)", "subject to  ‖Σ αᵢyᵢxᵢ‖∞ ≤ 1,  αᵢ ≥ 0,  Σ αᵢyᵢ = 0"],
)


@dataclass(frozen=True, kw_only=True)
class SquaredHinge(Formulation):
    """The soft-margin SVM with the squared hinge loss.

    Minimise ½‖β‖² + lam·Σwᵢξᵢ² subject to mᵢ ≥ 1 − ξᵢ, where mᵢ = yᵢ(β₀ + βᵀφ(xᵢ)).

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The inner product K(x, z) = φ(x)ᵀφ(z).
    lam : float, default 1
        The coefficient of the total squared slack; C in LIBLINEAR.
    fit_intercept : bool, default True
        Whether β₀ is a variable. If not, β₀ = 0 and the dual has no equality.
    penalty : {"l2", "l1"}, default "l2"
        With "l1", ‖β‖₁ replaces ½‖β‖².

    Raises
    ------
    ValueError
        If `lam` is not positive and finite, `penalty` is unknown, or "l1" is given with a nonlinear kernel.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.SquaredHinge(lam=0.25), [[0], [2]], [-1, 1])
    >>> round(solution.objective, 6), solution.beta.round(6)
    (0.25, array([0.5]))
    """

    lam: float = 1.0
    fit_intercept: bool = True
    penalty: str = "l2"

    loss_name = "squared hinge"

    def validate(self) -> None:
        positive("lam", self.lam)
        object.__setattr__(self, "penalty", check_choice("penalty", self.penalty, ("l2", "l1")))
        if self.has_l1_penalty and self.kernel != Linear():
            raise ValueError(
                'penalty="l1" needs the linear kernel, since ‖β‖₁ is not a function of inner products.'
            )

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, y, w = self.ingredients(X, y, weights)
        beta = cp.Variable(L.shape[1], name="beta")
        beta0 = self._declare_intercept()
        xi = cp.Variable(len(y), name="xi")
        m = cp.multiply(y, L @ beta + beta0)
        penalty = cp.norm1(beta) if self.has_l1_penalty else cp.sum_squares(beta) / 2
        objective = cp.Minimize(penalty + self.lam * w @ cp.square(xi))
        return Declaration.of(objective, {"margin": m >= 1 - xi})

    def read(self, solved: Declaration) -> Candidate:
        beta0 = self._read_intercept(solved)
        # With "l1", α does not scale as 1/unit², which `lift_to_space` assumes, so it is recovered from ξ.
        alpha = None if self.has_l1_penalty else solved.multiplier("margin")
        return Candidate(solved.value("beta"), beta0, alpha, solved.value("xi"))

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        return {"beta": point.beta, "beta0": point.b, "xi": point.xi, "margin": point.alpha}

    def family(self, space: Space, data: Data) -> Family:
        return (LassoSquaredHinge if self.has_l1_penalty else SquaredMargin)(
            space, data, self.lam, self.has_intercept
        )

    def rescaled(self, unit: float) -> Self:
        return replace(self, lam=self.lam * (unit if self.has_l1_penalty else unit**2))

    def build_derivation(self, class_count: int) -> Derivation:
        return self._adapt_derivation(L1_DERIVATION if self.has_l1_penalty else DERIVATION)
