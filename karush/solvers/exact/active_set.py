"""The active-set method for the SVM dual in rational arithmetic."""

from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from karush.core.arrays import Array
from karush.core.deadline import Deadline
from karush.duality.box_qp import BoxQP
from karush.duality.exact.conditions import (
    ExactSpace,
    check_exact_conditions,
    divide_integers,
    to_common_denominator,
)
from karush.solvers.native.active_set import compute_imbalance, get_violating_gradients, iterate_active_set
from karush.solvers.native.faces import Face, Step
from karush.solvers.time_limits import run_factorization


def solve_semidefinite(M: Array, right: Array) -> tuple[Array, bool]:
    """For integer M, an x with Mx = right; failing that, one with Mx = 0 and rightᵀx > 0, and True."""
    from flint import fmpz_mat

    numerators, common = to_common_denominator(right)
    reduced, denominator, rank = fmpz_mat(np.column_stack([M, numerators]).tolist()).rref()
    R = np.array([int(v) for v in reduced.entries()], dtype=object).reshape(len(M), -1)[:rank]
    pivots = (R != 0).argmax(axis=1)
    x = np.zeros(len(M), dtype=object)
    if len(M) not in pivots:
        x[pivots] = R[:, -1]
        return divide_integers(x, int(denominator) * common), False
    # Each column without a pivot gives a null vector, and `right` is not orthogonal to all of them.
    R = R[:-1, :-1]
    pivots = pivots[:-1]
    gains = numerators * int(denominator) - numerators[pivots] @ R
    k = np.flatnonzero(gains)[0]
    x[pivots] = -R[:, k]
    x[k] = int(denominator)
    return divide_integers(x, 1 if gains[k] > 0 else -1), True


class ExactFace(Face):
    eps = 0

    def compute_step(self, gradient: Array, *imbalances: Any) -> Step:
        """Eliminate the sum with the first free row, and solve for the rest."""
        (imbalance,) = imbalances
        rows = self.rows[self.free]
        K = np.array([self.space.get_column(j)[rows] for j in rows])
        right = gradient[self.free] * self.space.denominator - imbalance * K[0]
        M = K[1:, 1:] - K[:1, 1:] - K[1:, :1] + K[0, 0]
        solution = right[1:]
        is_ray = False
        if len(M):  # elimination takes k³ operations for each machine word of a result with k·digits digits
            flops = 10 * len(M) ** 4 * self.space.digits
            solution, is_ray = run_factorization(solve_semidefinite, M, right[1:] - right[0], flops=flops)
        dc = np.full(len(self.rows), Fraction(0))
        full = np.full(len(self.space.X), Fraction(0))
        dc[self.free] = [(0 if is_ray else imbalance) - solution.sum(), *solution]
        full[self.rows] = dc
        return Step(dc, full, is_ray)


@dataclass(frozen=True)
class ExactAnswer:
    alpha: Array
    beta0: Fraction
    g: Array  # f − β₀ at the rows
    y: Array

    @property
    def objective(self) -> Fraction:
        return self.alpha.sum() - (self.y * self.alpha) @ self.g / 2


def solve_exactly(
    space: ExactSpace, y: Array, C: Array, start: Array, deadline: Deadline
) -> ExactAnswer | None:
    """The optimum from an α in the box, or None if there is none or time runs out. All are fractions."""
    qp = BoxQP.from_labels(space, y, C)
    c = y * start
    with suppress(TimeoutError):
        if (answer := _solve_on_initial_face(qp, c, C)) is not None:
            return answer
    c, converged = iterate_active_set(qp, c, deadline, 50 * len(y), ExactFace, eps=0)
    return _build_answer(qp, c) if converged else None


def _solve_on_initial_face(qp: BoxQP, c: Array, C: Array) -> ExactAnswer | None:
    """The optimum, if `c` has the right variables at their bounds: then one linear system gives it."""
    rows = np.flatnonzero(qp.find_free(c))
    if not len(rows):
        return None
    gradient = qp.q[rows] - qp.space.matvec(c, rows)
    face = ExactFace(qp.space, rows, qp.q[rows], c[rows], gradient)
    step = face.compute_step(gradient, compute_imbalance(qp, c, 0))
    c = c + step.beta
    if step.is_ray or (c < qp.lower).any() or (c > qp.upper).any():
        return None
    answer = _build_answer(qp, c, rows[0])
    conditions = check_exact_conditions(qp.space, qp.q, C, answer.alpha, answer.beta0)
    return None if any(condition.residual for condition in conditions) else answer


def _build_answer(qp: BoxQP, c: Array, free_row: int | None = None) -> ExactAnswer:
    """β₀ is the middle of its interval, which is one point if a row is strictly between its bounds."""
    g = qp.space.matvec(c)
    if free_row is not None and qp.lower[free_row] < c[free_row] < qp.upper[free_row]:
        return ExactAnswer(qp.q * c, qp.q[free_row] - g[free_row], g, qp.q)
    gradient_up, gradient_low = get_violating_gradients(c, qp.lower, qp.upper, qp.q - g)
    return ExactAnswer(qp.q * c, (gradient_up.max() + gradient_low.min()) / 2, g, qp.q)
