"""A quadratic programme as arrays, which is what a problem file holds, and its conversion to CVXPY."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array
from karush.core.errors import UnsupportedProblemError

if TYPE_CHECKING:
    import cvxpy as cp

# Files round their entries, which leaves a singular matrix slightly indefinite.
CONVEXITY_TOLERANCE = 1e-4


@dataclass(frozen=True)
class QuadraticProgram:
    """Minimise or maximise ½xᵀPx + qᵀx + r subject to lower ≤ Ax ≤ upper, with P symmetric."""

    P: sp.csr_array
    q: Array
    r: float
    A: sp.csr_array
    lower: Array
    upper: Array
    is_maximization: bool = False

    def __post_init__(self) -> None:
        for name, values in {"P": self.P.data, "q": self.q, "r": self.r, "A": self.A.data}.items():
            if not np.isfinite(values).all():
                raise ValueError(f"{name} has an entry that is NaN or infinite")
        if not ((self.lower < np.inf).all() and (self.upper > -np.inf).all()):
            raise ValueError("a lower bound is NaN or +inf, or an upper bound is NaN or -inf")
        if not len(self.q):
            raise ValueError("it defines no variable")

    @classmethod
    def from_problem(cls, problem: cp.Problem) -> QuadraticProgram:
        """CVXPY's standard form: a minimisation, with any auxiliary variables that the atoms need."""
        import cvxpy as cp

        if problem.is_mixed_integer() or not problem.is_qp():
            raise UnsupportedProblemError(
                "A problem file holds a continuous linear or convex quadratic programme, and this problem "
                "is not one: it has other cones, integer variables or a term that is not convex."
            )
        copy = cp.Problem(problem.objective, problem.constraints)  # compiling changes a problem's cache
        data, _, inverse_data = copy.get_problem_data(cp.OSQP, ignore_dpp=True)
        P = sp.csr_array(data["P"])
        A = sp.csr_array(sp.vstack([data["A"], data["F"]]))
        lower = np.r_[data["b"], np.full(len(data["G"]), -np.inf)]
        offset = float(inverse_data[-1][cp.settings.OFFSET])
        return cls((P + P.T) / 2, data["q"], offset, A, lower, np.r_[data["b"], data["G"]])

    def declare(self) -> cp.Problem:
        """The problem in one variable x, with the constraints "equal", "lower" and "upper" that it has."""
        import cvxpy as cp

        sign = -1 if self.is_maximization else 1
        if not _is_semidefinite(sign * self.P):
            raise UnsupportedProblemError(
                "The problem is not convex: the matrix of its quadratic objective is not "
                f"{'negative' if self.is_maximization else 'positive'} semidefinite."
            )
        x = cp.Variable(len(self.q), name="x")
        objective = self.q @ x + self.r
        if self.P.count_nonzero():
            objective = sign / 2 * cp.quad_form(x, cp.psd_wrap(sign * self.P)) + objective
        is_equality = self.lower == self.upper
        constraints = []
        if is_equality.any():
            constraints.append((self.A[is_equality] @ x == self.lower[is_equality]).set_label("equal"))
        if (rows := np.isfinite(self.lower) & ~is_equality).any():
            constraints.append((self.A[rows] @ x >= self.lower[rows]).set_label("lower"))
        if (rows := np.isfinite(self.upper) & ~is_equality).any():
            constraints.append((self.A[rows] @ x <= self.upper[rows]).set_label("upper"))
        return cp.Problem((cp.Maximize if self.is_maximization else cp.Minimize)(objective), constraints)


def _is_semidefinite(P: sp.csr_array) -> bool:
    """Whether LDLᵀ has positive pivots once the diagonal is raised by `CONVEXITY_TOLERANCE` of itself."""
    import qdldl

    indices = np.flatnonzero(abs(P).sum(axis=1))
    if not len(indices):
        return True
    block = P[indices][:, indices]
    if (block.diagonal() <= 0).any():
        return False
    try:
        factorization = qdldl.Solver(
            sp.csc_matrix(block + sp.diags_array(CONVEXITY_TOLERANCE * block.diagonal()))
        )
    except RuntimeError:  # a zero pivot
        return False
    return bool((factorization.factors()[1] > 0).all())
