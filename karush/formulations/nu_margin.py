"""The ν-SVM, whose margin ρ is a variable."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix
from karush.core.data import Data
from karush.core.parameters import check_fraction
from karush.duality.candidate import Candidate
from karush.duality.families import Family, FreeMargin
from karush.formulations.base import Declaration, Formulation
from karush.formulations.derivation import Derivation
from karush.kernels.spaces import Space

DERIVATION = Derivation(
    description="Let the required functional margin $ρ$ be a variable. At most the fraction $nu$ of the "
    "data points then has slack, and at least that fraction are support vectors. $n$ is their total weight, "
    "by default their number.",
    problem=["minimise  ½‖β‖² − nu·ρ + Σ wᵢξᵢ/n", "subject to  mᵢ ≥ ρ − ξᵢ,  ξᵢ ≥ 0"],
    multipliers="Each margin constraint gets a Lagrange multiplier $aᵢ ≥ 0$, and each $ξᵢ ≥ 0$ gets a "
    "multiplier $rᵢ ≥ 0$.",
    lagrangian="½‖β‖² − nu·ρ + Σ wᵢξᵢ/n − Σ aᵢ(mᵢ − ρ + ξᵢ) − Σ rᵢξᵢ",
    stationarity=[
        "in  β:  β = Σ aᵢyᵢxᵢ",
        "in  β₀:  Σ aᵢyᵢ = 0",
        "in  ρ:  Σ aᵢ = nu",
        "in  ξᵢ:  aᵢ + rᵢ = wᵢ/n",
    ],
    dual=["maximise  −½ ΣᵢΣⱼ aᵢaⱼyᵢyⱼxᵢᵀxⱼ", "subject to  0 ≤ aᵢ ≤ wᵢ/n,  Σ aᵢyᵢ = 0,  Σ aᵢ = nu"],
    scaling="Divided by $ρ$, these are the conditions of the penalised form with $lam = 1/(n·ρ)$, whose "
    "solution is reported: $β/ρ$, $β₀/ρ$, $ξᵢ/ρ$, $αᵢ = aᵢ/ρ$ and $μᵢ = rᵢ/ρ$.",
    scaling_values=lambda objective, lam: {"lam": lam},
)


@dataclass(frozen=True, kw_only=True)
class NuMargin(Formulation):
    """The ν-SVM.

    Minimise ½‖β‖² − nu·ρ + Σwᵢξᵢ/Σwᵢ subject to mᵢ ≥ ρ − ξᵢ and ξᵢ ≥ 0, where mᵢ = yᵢ(β₀ + βᵀφ(xᵢ)).
    The solution is reported divided by its `rho`, which makes it that of `Penalized(lam=1/(ρ·Σwᵢ))`.
    `ks.solve` raises `NoSolutionError` if nu is above twice the smaller class's share, or gives β = 0.

    Parameters
    ----------
    kernel : Kernel, str or callable, default Linear()
        The inner product K(x, z) = φ(x)ᵀφ(z).
    nu : float, default 0.5
        An upper bound on the share of the rows with slack, and a lower bound on that of the support vectors.

    Raises
    ------
    ValueError
        If `nu` is not in (0, 1].

    Examples
    --------
    >>> import karush as ks
    >>> solution = ks.solve(ks.NuMargin(nu=0.5), [[0], [2]], [-1, 1])
    >>> round(solution.objective, 6), round(solution.rho, 6), solution.beta.round(6)
    (-0.125, 0.5, array([1.]))
    """

    nu: float = 0.5

    is_homogeneous = True

    def validate(self) -> None:
        check_fraction("nu", self.nu)

    def declare(self, X: Matrix, y: ArrayLike, weights: ArrayLike | None = None) -> Declaration:
        import cvxpy as cp

        L, y, w = self.ingredients(X, y, weights)
        beta = cp.Variable(L.shape[1], name="beta")
        beta0 = cp.Variable(name="beta0")
        rho = cp.Variable(name="rho")
        xi = cp.Variable(len(y), name="xi")
        m = cp.multiply(y, L @ beta + beta0)
        objective = cp.Minimize(cp.sum_squares(beta) / 2 - self.nu * rho + w / w.sum() @ xi)
        return Declaration.of(objective, {"margin": m >= rho - xi, "slack": xi >= 0})

    def read(self, solved: Declaration) -> Candidate:
        beta, beta0, xi, rho = map(solved.value, ("beta", "beta0", "xi", "rho"))
        return Candidate(beta, beta0, solved.multiplier("margin"), xi, solved.multiplier("slack"), rho=rho)

    def write(self, point: Candidate, data: Data) -> dict[str, Array]:
        values = {"beta": point.beta, "beta0": point.b, "rho": point.rho, "xi": point.xi}
        return values | {"margin": point.alpha, "slack": point.mu}

    def family(self, space: Space, data: Data) -> Family:
        return FreeMargin(space, data, self.nu)

    def build_derivation(self, class_count: int) -> Derivation:
        return DERIVATION
