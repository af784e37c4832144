"""The soft margin with a budget for the total slack."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.core.parameters import positive
from karush.duality.candidate import Candidate
from karush.duality.families import Budget, Family
from karush.formulations.base import Declaration, Formulation
from karush.formulations.derivation import Derivation
from karush.kernels.spaces import Space

DERIVATION = Derivation(
    description="Find the widest margin for which the total of the slacks $ξᵢ$ stays within a budget.",
    problem=["minimise  ‖β‖", "subject to  mᵢ ≥ 1 − ξᵢ,  ξᵢ ≥ 0,  Σ wᵢξᵢ ≤ budget"],
    multipliers="The three kinds of constraint get the Lagrange multipliers $aᵢ ≥ 0$, $νᵢ ≥ 0$ and $γ ≥ 0$.",
    lagrangian="‖β‖ − Σ aᵢ(mᵢ − 1 + ξᵢ) − Σ νᵢξᵢ + γ(Σ wᵢξᵢ − budget)",
    stationarity=["in  β:  β/‖β‖ = Σ aᵢyᵢxᵢ", "in  β₀:  Σ aᵢyᵢ = 0", "in  ξᵢ:  aᵢ + νᵢ = γ·wᵢ"],
    dual=["maximise  Σ aᵢ − γ·budget", "subject to  ‖Σ aᵢyᵢxᵢ‖ ≤ 1,  0 ≤ aᵢ ≤ γ·wᵢ,  Σ aᵢyᵢ = 0"],
    scaling="Multiplied by $‖β‖$, these are the conditions of the penalised form, whose multipliers are "
    "reported: $αᵢ = ‖β‖·aᵢ$, $μᵢ = ‖β‖·νᵢ$ and $lam = ‖β‖·γ$.",
    scaling_values=lambda norm, lam: {"‖β‖": norm, "γ": lam / norm if norm else 0.0, "lam": lam},
)


@dataclass(frozen=True, kw_only=True)
class SlackBudget(Formulation):
    """The soft-margin SVM with a bound on the total slack.

    Minimise ‖β‖ subject to mᵢ ≥ 1 − ξᵢ, ξᵢ ≥ 0 and Σwᵢξᵢ ≤ budget, where mᵢ = yᵢ(β₀ + βᵀφ(xᵢ)).
    If no classifier meets the budget, `ks.solve` raises `NoSolutionError`.

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The inner product K(x, z) = φ(x)ᵀφ(z).
    budget : float
        The upper bound on Σwᵢξᵢ. `ks.budget_from_lam` gives the one that matches `Penalized(lam)`.

    Raises
    ------
    ValueError
        If `budget` is negative or not finite.

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.SlackBudget(budget=1), [[0], [2]], [-1, 1])
    >>> round(solution.objective, 6), round(float(solution.lam), 6)
    (0.5, 0.25)
    """

    budget: float

    _has_exact_checker = True

    def validate(self) -> None:
        positive("budget", self.budget, zero=True)

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, y, w = self.ingredients(X, y, weights)
        beta = cp.Variable(L.shape[1], name="beta")
        beta0 = cp.Variable(name="beta0")
        xi = cp.Variable(len(y), name="xi")
        m = cp.multiply(y, L @ beta + beta0)
        constraints = {"margin": m >= 1 - xi, "slack": xi >= 0, "budget": w @ xi <= self.budget}
        return Declaration.of(cp.Minimize(cp.norm(beta)), constraints)

    def read(self, solved: Declaration) -> Candidate:
        # Multiplying by ‖β‖ turns the multipliers of ‖β‖ into those of ½‖β‖².
        beta = solved.value("beta")
        alpha, mu, lam = (np.linalg.norm(beta) * solved.multiplier(c) for c in ("margin", "slack", "budget"))
        return Candidate(beta, solved.value("beta0"), alpha, solved.value("xi"), mu, lam)

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        norm = np.linalg.norm(point.beta)
        xi = np.where(point.xi * (point.alpha + point.mu) > point.mu, point.xi, 0)  # exact, for a budget of 0
        multipliers = {"margin": point.alpha / norm, "slack": point.mu / norm, "budget": point.lam / norm}
        return {"beta": point.beta, "beta0": point.b, "xi": xi} | multipliers

    def family(self, space: Space, data: Data) -> Family:
        return Budget(space, data, self.budget)

    def build_derivation(self, class_count: int) -> Derivation:
        return DERIVATION

    def get_unit_conversions(self) -> dict[str, tuple[float, int]]:
        return {"alpha": (1, 1)}

    def compute_squared_objective(self, norm_squared: Fraction) -> Fraction:
        return norm_squared
