"""SVM duals of moderate size, each solved by a few compiled calls that release the interpreter lock.

The general methods spend most of such a solve in the interpreter. They remain the fallback.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from karush.core.arrays import EPS, Array, to_dense
from karush.core.deadline import Deadline
from karush.duality.box_qp import BoxQP
from karush.kernels.gram import LazyRows, to_read_only
from karush.kernels.spaces import FeatureSpace
from karush.solvers.native.active_set import MAX_ACTIVE_SET_ROWS, get_violating_gradients

MAX_ROWS = 4096
MAX_FEATURE_ENTRIES = 2**21
INITIAL_CAPACITY = 101  # of the factor; an odd stride avoids conflicts in the CPU's cache
MAX_CALL_COST = 1e8  # multiplications between two polls of the deadline
MIN_TALL_RATIO = 20  # of rows to features
MAX_TALL_ERRORS = 100  # of a least-squares fit; an SVM has some three times as many support vectors
COARSE_TOLERANCE = 1e-2  # the violation down to which SMO is faster than the active-set method
COARSE_STEPS_PER_ROW = 4
MAX_FACTOR_REUSE_RATIO = 2.0  # of consecutive boxes; beyond it, too many variables enter and leave


@dataclass(frozen=True)
class DenseSolution:
    beta: Array  # on features; otherwise c itself
    c: Array
    is_converged: bool


class DenseSolver:
    """Solves BoxQPs on one space. It keeps the Cholesky factor of the free variables between solves."""

    def __init__(self, rows: LazyRows, is_explicit: bool) -> None:
        n = len(rows.K)
        empty = np.empty((0, 0))
        self.matrix = to_read_only(rows.K)  # K, or Φ if `is_explicit`
        self.fill_state = rows.fill_state or (empty, np.arange(n), empty, 0.0)
        self.is_explicit = is_explicit
        self.R = np.empty((INITIAL_CAPACITY, INITIAL_CAPACITY))  # holds the factor in its upper left corner
        self.variables = np.empty(n, dtype=int)
        self.order = 0

    @classmethod
    def create(cls, qp: BoxQP) -> DenseSolver | None:
        """A solver for the space of `qp`, or None if the general methods suit the problem better."""
        space = qp.space
        is_plain = qp.d is None and len(qp.totals) == 1
        ranges = qp.upper - qp.lower
        if not (
            is_plain
            and MAX_ACTIVE_SET_ROWS < len(ranges) <= MAX_ROWS
            and 0 < ranges.min() <= ranges.max() < np.inf
        ):
            return None
        if qp.rows is not None:
            return cls(LazyRows(space.compute_gram_block(qp.rows)), is_explicit=False)
        if not isinstance(space, FeatureSpace):
            rows = space.gram.get_lazy_rows(np.arange(space.n))
            return rows and cls(rows, is_explicit=False)
        if space.n * space.Phi.shape[1] > MAX_FEATURE_ENTRIES:
            return None
        return cls(LazyRows(np.ascontiguousarray(to_dense(space.Phi))), is_explicit=True)

    def suits_cold_start(self, y: Array) -> bool:
        """On tall features, an interior-point method is faster than moving many variables to their caps."""
        n, p = self.matrix.shape
        if not self.is_explicit or n <= max(MIN_TALL_RATIO * p, 5 * MAX_TALL_ERRORS):
            return True
        centred = self.matrix - np.ones(n) @ self.matrix / n
        normal = centred.T @ centred
        normal.flat[:: p + 1] *= 1 + 1e-8
        normal.flat[:: p + 1] += normal.diagonal() == 0
        f = centred @ lapack.dposv(normal, y @ centred)[1] + y.mean()
        return np.count_nonzero(y * f > 0) >= n - MAX_TALL_ERRORS

    def solve(
        self, qp: BoxQP, c: Array, g: Array, deadline: Deadline, growth: float = np.inf, unit: float = 1.0
    ) -> DenseSolution:
        """Move a feasible `c` in place to the optimum, given g = Kc.

        `growth` is the ratio of this box to the previous one, and `unit` the scale of the gradient.
        """
        from karush.solvers.native import dense_loops  # it loads numba

        gradient = qp.q - g
        box = (c, qp.lower, qp.upper)
        rho = qp.space.radius**2
        if not self.is_explicit and (growth > MAX_FACTOR_REUSE_RATIO or not self.order):
            self.order = 0
            self._run_smo(qp, box, gradient, unit)
            gradient_up, gradient_low = get_violating_gradients(*box, gradient)
            deadline.should_continue("SMO", "violation", gradient_up.max() - gradient_low.min())
        beta = c @ self.matrix if self.is_explicit else np.empty(0)
        rows = (self.matrix, self.fill_state, beta)
        max_iterations = min(deadline.max_iterations, deadline.iterations + 100 + len(c))
        while True:
            limits = (MAX_CALL_COST, float(max_iterations - deadline.iterations))
            status, iterations, violation, order = dense_loops.run_active_set(
                rows,
                qp.q,
                box,
                float(qp.totals[0]),
                gradient,
                (self.R, self.variables, self.order),
                rho,
                *limits,
            )
            self.order = order
            if status == dense_loops.FULL:
                deadline.iterations += iterations
                self._grow_factor()
                continue
            deadline.iterations += max(iterations - 1, 0)  # it counts the checks between iterations
            if status != dense_loops.PAUSED or not deadline.should_continue(
                "active set", "violation", violation
            ):
                break
            if deadline.iterations >= max_iterations:
                break
        return DenseSolution(beta if self.is_explicit else c, c, status == dense_loops.CONVERGED)

    def _grow_factor(self) -> None:
        corner = (slice(self.order), slice(self.order))
        grown = np.empty((2 * len(self.R) + 1,) * 2)
        grown[corner] = self.R[corner]
        self.R = grown

    def _run_smo(self, qp: BoxQP, box: tuple[Array, Array, Array], gradient: Array, unit: float) -> None:
        """Find most of the free variables, and continue for as long as factoring them would take."""
        from karush.solvers.native.loops import run_smo
        from karush.solvers.native.subproblems import RELAXATION_FACTOR

        c = box[0]
        n = len(c)
        problem = (
            self.matrix,
            qp.expand(qp.space.diagonal),
            np.zeros(n),
            box,
            np.ones((1, n), dtype=bool),
            gradient,
        )
        run_smo(
            *problem, COARSE_TOLERANCE * unit, COARSE_STEPS_PER_ROW * n, self.fill_state, RELAXATION_FACTOR
        )
        free_count = int(np.count_nonzero(qp.find_free(c)))
        step_count = min(free_count**3 // (20 * (n + 100)), int(MAX_CALL_COST) // n)
        if step_count > free_count:
            tolerance = 4 * EPS * (np.abs(c).sum() * qp.space.radius**2 + 4 * np.abs(qp.q).max())
            run_smo(*problem, tolerance, step_count, self.fill_state, RELAXATION_FACTOR)
