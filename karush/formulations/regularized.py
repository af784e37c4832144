"""What the problems of the form loss + ridge·penalty share."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from karush.core.parameters import check_choice
from karush.duality.candidate import Candidate
from karush.formulations.base import Declaration, Formulation
from karush.kernels.definitions import Linear

if TYPE_CHECKING:
    import cvxpy as cp

SUBGRADIENT = "with  zⱼ = sign(βⱼ)  if  βⱼ ≠ 0,  −1 ≤ zⱼ ≤ 1  otherwise"


@dataclass(frozen=True, kw_only=True)
class Regularized(Formulation):
    """The parameters `ridge` and `penalty` of a problem without constraints."""

    ridge: float = 0.5  # the same as lam = 1
    penalty: str = "l2"

    def validate(self) -> None:
        object.__setattr__(self, "penalty", check_choice("penalty", self.penalty, ("l2", "l1")))
        if self.has_l1_penalty and self.kernel != Linear():
            raise ValueError(
                'penalty="l1" needs the linear kernel, since ‖β‖₁ is not a function of inner products.'
            )

    def _declare_penalty(self, beta: cp.Variable) -> cp.Expression:
        import cvxpy as cp

        return cp.sum_squares(beta) if self.penalty == "l2" else cp.norm1(beta)

    def read(self, solved: Declaration) -> Candidate:
        # There are no constraints and so no multipliers: they are recovered from the margins.
        return Candidate(solved.value("beta"), self._read_intercept(solved))

    def rescaled(self, unit: float) -> Self:
        return replace(self, ridge=self.ridge / (unit**2 if self.penalty == "l2" else unit))
