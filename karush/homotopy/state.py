"""The current solution on the path, and its slopes on the segment up to the next event."""

import numpy as np

from karush.core.arrays import EPS, Array
from karush.core.data import Data
from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.recovery import compute_slack
from karush.homotopy import loops
from karush.homotopy.bases import FeatureBasis, GramBasis, Slopes, build_basis
from karush.kernels.spaces import Space

MAX_PIVOTS_PER_ROW = 20
FRANK_WOLFE_STEPS = 8


class HomotopyState:
    """Holds c = y∘α and r = y − f at lam, and their slopes d and `slopes.r` on the next segment."""

    d: Array
    target: Array  # the basis's solution for the slopes of its rows
    slopes: Slopes
    is_stale: bool  # the basis has changed since `slopes` was computed
    f_changes: bool  # along the segment
    entry_slope: float  # of the last row to enter the basis, before it did
    beta: Array | None  # None if β is built from α

    def __init__(self, space: Space, data: Data) -> None:
        self.space = space
        self.y = data.y
        self.w = data.weights
        self.bounds = np.minimum(self.y * self.w, 0), np.maximum(self.y * self.w, 0)  # of c / lam
        self.basis = build_basis(space)

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.beta, alpha=np.abs(self.c))

    @property
    def segment(self) -> tuple[float, Array, Array, Array, Array, Array, Array]:
        """The arguments that the compiled loops share: lam, c, d, r, dr, lower and upper."""
        return self.lam, self.c, self.d, self.r, self.slopes.r, *self.bounds

    def start_at_zero(self) -> None:
        """At lam = 0, f is the label of the class with more weight, so all of that class is tied."""
        y = self.y
        w = self.w
        majority = y == (1 if y @ w >= 0 else -1)
        self.lam = 0.0
        self.c = np.zeros(len(y))
        self.r = y - y[majority][0]
        self.beta = self.space.rmatvec(self.c) if isinstance(self.basis, FeatureBasis) else None
        minority_weight = float(w[~majority].sum())
        self.budget = 2 * minority_weight
        # Any slopes that balance the minority class would do. A few Frank-Wolfe steps save pivots.
        rows = np.flatnonzero(majority)
        iterate = y * w * np.where(majority, minority_weight / w[rows].sum(), 1)
        vertex = w.copy()
        for step in range(FRANK_WOLFE_STEPS):
            if isinstance(self.basis, GramBasis):  # the space would compute the kernel values again
                g = self.basis.K @ iterate
            else:
                g = self.space.matvec(self.space.rmatvec(iterate))
            order = rows[np.argsort((y * g)[rows])]
            vertex[order] = np.clip(minority_weight - (np.cumsum(w[order]) - w[order]), 0, w[order])
            iterate += (y * vertex - iterate) * 2 / (step + 4)
        self._reset_basis(order[vertex[order] > 0][-1], y * vertex)

    def start_at_solution(self, certified: CertifiedPoint) -> None:
        """Continue from a solution that a solver found."""
        point = certified.point
        self.lam = point.lam
        self.c = self.y * np.clip(point.alpha, 0, point.lam * self.w)
        self.beta = point.beta if isinstance(self.basis, FeatureBasis) else None
        r = self.y - certified.g - certified.interval[0]
        lower, upper = self.bounds
        error = 4 * (self.space.rounding_error(point.beta) + EPS * (1 + abs(point.b)))
        untied = ((r > error) & (self.c == self.lam * upper)) | ((r < -error) & (self.c == self.lam * lower))
        self.r = np.where(untied, r, 0.0)
        self.budget = float(self.w @ compute_slack(1 - self.y * self.r))
        self._reset_basis(int(np.argmin(np.where(untied, np.inf, np.abs(r)))), self._get_feasible_slopes())

    def update_slopes(self, deadline: Deadline) -> bool:
        """Find the slopes on the next segment, and return whether that succeeded.

        They minimise ‖Σdᵢφ(xᵢ)‖ over the tied rows, with Σd = 0 and no c leaving its box. An active-set
        method solves that, in one pivot for a single event and without cycling when there are ties.
        """
        added = -1
        excluded: list[int] = []
        if self.lam:
            self.d = self._get_feasible_slopes()
        for _ in range(MAX_PIVOTS_PER_ROW * len(self.d)):
            if not deadline.should_continue("path", "lam", self.lam):
                break
            rows = self.basis.rows
            blocking = loops.step_to_target(self.d, self.target, rows, self.lam, self.c, *self.bounds)
            if blocking >= 0:
                row = rows[blocking]
                if row == added and self.d[row] == self.entry_slope:  # only rounding makes it leave at once
                    excluded.append(row)
                self.basis.remove_row(blocking, self.d[row])
            else:
                if added not in excluded:
                    excluded = []
                added = self._add_entering_row(excluded, deadline)
                if added < 0:
                    return True
            self._solve_basis()
        return False

    def _add_entering_row(self, excluded: list[int], deadline: Deadline) -> int:
        """Add to the basis a tied row whose slope must change, and return it; −1 if there is none."""
        if self.is_stale:
            self.slopes = self.basis.compute_slopes()
            self.is_stale = False
            self.f_changes = loops.zero_negligible_slopes(
                self.slopes.r, self.basis.rows, self.slopes.rounding_error
            )
        while (row := loops.find_entering_row(self.r, self.slopes.r, self.d, *self.bounds)) >= 0:
            if row not in excluded and self.basis.add_row(row, self.slopes):
                self.entry_slope = self.d[row]
                break
            self.slopes.r[row] = 0.0
            deadline.raise_if_expired()  # thousands of tied rows can depend on the basis
        return row

    def find_ray(self) -> Array | None:
        """The slopes of c if they leave f unchanged and never take c out of its box, or else None."""
        if self.f_changes:
            return None
        ray = np.clip(self.d, *self.bounds)
        return ray if np.abs(ray - self.d).max() <= self.basis.accuracy * np.abs(ray).max() else None

    def advance_lam(self, step: float) -> None:
        loops.advance_point(step, *self.segment)
        self.lam += step
        if self.f_changes:  # otherwise β and the budget stay the same to the last digit
            self.budget = float(self.w @ np.maximum(self.y * self.r, 0))
            if self.beta is not None and self.slopes.beta is not None:
                self.beta = self.beta + step * self.slopes.beta  # a new array: breakpoints keep the old one

    def _get_feasible_slopes(self) -> Array:
        """The slopes c / lam, which keep every c in its box."""
        return np.where(np.abs(self.c) == self.lam * self.w, self.y * self.w, self.c / self.lam)

    def _reset_basis(self, row: int, d: Array) -> None:
        self.d = d
        self.basis.reset_to_row(row, d)
        self._solve_basis()

    def _solve_basis(self) -> None:
        self.target = self.basis.solve_system()
        self.is_stale = True
