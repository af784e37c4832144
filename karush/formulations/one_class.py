"""The one-class SVM, which separates the rows from the origin."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data, TargetType
from karush.core.parameters import check_fraction
from karush.duality.candidate import Candidate
from karush.duality.families import Family, Support
from karush.formulations.base import Declaration, Formulation
from karush.formulations.derivation import Derivation
from karush.kernels.spaces import Space

DERIVATION = Derivation(
    description="Separate the data points from the origin by the widest margin, leaving at most the "
    "fraction $nu$ of them on the origin's side. $n$ is their total weight, by default their number.",
    problem=["minimise  ½‖β‖² − ρ + Σ wᵢξᵢ/(nu·n)", "subject to  βᵀxᵢ ≥ ρ − ξᵢ,  ξᵢ ≥ 0"],
    multipliers="Each data point gets a Lagrange multiplier $αᵢ ≥ 0$, and each $ξᵢ ≥ 0$ gets a multiplier "
    "$μᵢ ≥ 0$.",
    lagrangian="½‖β‖² − ρ + Σ wᵢξᵢ/(nu·n) − Σ αᵢ(βᵀxᵢ − ρ + ξᵢ) − Σ μᵢξᵢ",
    stationarity=["in  β:  β = Σ αᵢxᵢ", "in  ρ:  Σ αᵢ = 1", "in  ξᵢ:  αᵢ + μᵢ = wᵢ/(nu·n)"],
    dual=["maximise  −½ ΣᵢΣⱼ αᵢαⱼxᵢᵀxⱼ", "subject to  0 ≤ αᵢ ≤ wᵢ/(nu·n),  Σ αᵢ = 1"],
)


@dataclass(frozen=True, kw_only=True)
class OneClass(Formulation):
    """The one-class SVM, for outlier detection. It takes no y.

    Minimise ½‖β‖² − ρ + Σwᵢξᵢ/(nu·Σwᵢ) subject to βᵀφ(xᵢ) ≥ ρ − ξᵢ and ξᵢ ≥ 0. The decision function is
    f(x) = βᵀφ(x) − ρ, and `predict` gives −1 where f is negative and +1 elsewhere.

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The inner product K(x, z) = φ(x)ᵀφ(z).
    nu : float, default 0.5
        An upper bound on the share of outliers, and a lower bound on that of the support vectors.

    Raises
    ------
    ValueError
        If `nu` is not in (0, 1].

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.OneClass(nu=0.5), [[1], [2], [3]])
    >>> solution.alpha.round(6), round(solution.rho, 6), solution.predict([[1], [3]])
    (array([0.666667, 0.333333, 0.      ]), 2.666667, array([-1,  1]))
    """

    nu: float = 0.5

    is_homogeneous = True

    def validate(self) -> None:
        check_fraction("nu", self.nu)

    @property
    def target_type(self) -> TargetType:
        """There are no targets."""
        return "none"

    @property
    def is_shift_invariant(self) -> bool:
        """The origin is part of the problem, whose dual has Σα = 1."""
        return False

    def declare(self, X: Matrix, y: ArrayLike | None = None, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, _, w = self.ingredients(X, y, weights)
        beta = cp.Variable(L.shape[1], name="beta")
        rho = cp.Variable(name="rho")
        xi = cp.Variable(len(w), name="xi")
        objective = cp.Minimize(cp.sum_squares(beta) / 2 - rho + w / (self.nu * w.sum()) @ xi)
        return Declaration.of(objective, {"margin": L @ beta >= rho - xi, "slack": xi >= 0})

    def read(self, solved: Declaration) -> Candidate:
        beta, rho, xi = map(solved.value, ("beta", "rho", "xi"))
        return Candidate(beta, -rho, solved.multiplier("margin"), xi, solved.multiplier("slack"))

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        return {"beta": point.beta, "rho": -point.b, "xi": point.xi, "margin": point.alpha, "slack": point.mu}

    def family(self, space: Space, data: Data) -> Family:
        return Support(space, data, self.nu)

    def build_derivation(self, class_count: int) -> Derivation:
        return DERIVATION
