"""The hinge loss under the L1 penalty, a linear programme, by row and column generation.

A smoothed hinge shows which rows lie near the margin and which columns near their limit. The simplex method
solves the dual on those, with every other α fixed at 0 or w. Rows and columns that violate their
optimality conditions are then added, until there is none.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import EPS, Array, scale_matrix, select_rows
from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate
from karush.duality.columns import append_constant
from karush.duality.families import LassoHinge
from karush.duality.losses import QuadraticHingeLoss
from karush.duality.rounding import estimate_feature_sum_error, estimate_margin_error
from karush.solvers.native.proximal import ProximalNewton, compute_safe_limits, find_largest
from karush.solvers.native.simplex import AT_LOWER, AT_UPPER, BASIC, solve_boxed_program

FIRST_WIDTH = 2.0  # of the quadratic part of the smoothed hinge
MAX_WIDTHS = 12
SEPARATED_SLACK = 0.2
NEAR_LIMIT = 0.6  # the fraction of ridge from which a column starts in the working set
MAX_UNSCREENED_ROWS = 1000
MIN_ADDED = 50  # rows or columns that a round may add, however few there are
MAX_ROUNDS = 200


def solve_l1_hinge(family: LassoHinge, start: Candidate | None, deadline: Deadline) -> Candidate:
    """An optimal vertex, or the last iterate if time runs out."""
    point = _solve_smoothed(family, start, deadline)
    search = VertexSearch.from_point(family, point)
    for _ in range(MAX_ROUNDS):
        try:
            vertex = search.solve_restricted(deadline)
        except TimeoutError:
            break
        if vertex is None:
            if not (search.add_nearest_rows(point) or search.reset_basis()):
                break
        else:
            point = vertex
            if not search.add_violators(vertex):
                break
    return point


def _solve_smoothed(family: LassoHinge, start: Candidate | None, deadline: Deadline) -> Candidate:
    """Narrow the quadratic part until it holds few rows, or only those that lie on the margin itself."""
    loss = QuadraticHingeLoss(family.y, FIRST_WIDTH, cap=1.0)
    path = ProximalNewton(family, deadline).follow_path(
        loss, start or Candidate(np.zeros(len(family.space.units)), 0.0)
    )
    counts = [np.inf, np.inf]
    for point, scale in path:
        if len(family.y) <= min(2 * int(np.count_nonzero(point.beta)), MAX_UNSCREENED_ROWS):
            break  # the simplex method needs most rows anyway
        if scale > 1 and not deadline.expired:
            if np.abs(point.r).max() * FIRST_WIDTH * scale < SEPARATED_SLACK:
                break  # a smaller ridge only scales α
            continue
        counts.append(int(np.count_nonzero(loss.compute_curvature(point.r))))
        # A smoothing step reads every row, and a simplex step only the working ones.
        support_size = int(np.count_nonzero(point.beta))
        is_small = (
            counts[-1] <= min(3 * support_size, MAX_UNSCREENED_ROWS) + 4 * MIN_ADDED + len(family.y) / 32
        )
        if is_small or counts[-1] > 0.8 * counts[-3] or len(counts) > MAX_WIDTHS or deadline.expired:
            break
    return Candidate(point.beta, point.b, family.w * family.y * point.r)


@dataclass
class VertexSearch:
    """The working rows and columns, and the simplex basis. The last column is the intercept's equality."""

    family: LassoHinge
    is_working_row: Array
    is_working_column: Array
    row_status: Array  # of α
    column_status: Array  # of Xᵀ(y∘α)
    limits: Array
    scale: float  # of α, since the simplex method's tolerances are absolute
    restart_count: int = 0

    @classmethod
    def from_point(cls, family: LassoHinge, point: Candidate) -> VertexSearch:
        s = point.alpha / family.w
        c = family.y * point.alpha
        theta = np.append(point.beta, family.fit_intercept)
        is_near_limit = np.append(np.abs(family.space.rmatvec(c)) / family.ridge, 0)
        is_working_column = theta != 0
        is_working_column[find_largest(is_near_limit * (theta == 0), NEAR_LIMIT, np.count_nonzero(theta))] = (
            True
        )
        column_status = np.select([theta > 0, theta < 0], [AT_UPPER, AT_LOWER], BASIC)
        row_status = np.where(s > 0.5, AT_UPPER, AT_LOWER)
        interior = np.minimum(s, 1 - s)
        row_status[find_largest(interior, 0, np.count_nonzero(theta))] = BASIC
        scale = float(point.alpha.max()) or float(family.w.max())
        limits = compute_safe_limits(family, c)
        search = cls(family, interior > 0, is_working_column, row_status, column_status, limits, scale)
        search.add_nearest_rows(point)
        return search

    def solve_restricted(self, deadline: Deadline) -> Candidate | None:
        """The optimal vertex on the working rows and columns; None if the fixed α leave no feasible one."""
        family = self.family
        space = family.space
        rows = np.flatnonzero(self.is_working_row)
        columns = np.flatnonzero(self.is_working_column)
        features = columns[columns < len(space.units)]
        units = np.append(space.units, 1)[columns]
        alpha = family.w * ((self.row_status == AT_UPPER) & ~self.is_working_row)
        c = family.y * alpha
        fixed = np.append(space.rmatvec(c), c.sum())[columns]
        limits = np.append(self.limits, 0)[columns]
        A = select_rows(space.Phi, rows)[:, features]
        A = append_constant(A) if family.fit_intercept else A
        A = sp.csr_array(scale_matrix(A, family.y[rows], 1 / units))
        caps = family.w[rows] / self.scale
        bounds = np.array([-limits - fixed, limits - fixed]) / units / self.scale
        vertex = solve_boxed_program(
            A, caps, bounds, self.row_status[rows], self.column_status[columns], deadline
        )
        if vertex is None:
            return None
        self.row_status[rows] = vertex.variable_status
        self.column_status[columns] = vertex.constraint_status
        alpha[rows] = np.where(vertex.x >= caps, family.w[rows], np.maximum(vertex.x, 0) * self.scale)
        theta = np.zeros(len(self.column_status))
        theta[columns] = vertex.multipliers / units
        return Candidate(theta[:-1], theta[-1], alpha)

    def add_violators(self, vertex: Candidate) -> bool:
        """Extend the working sets, or correct the scale and the limits. False if nothing has changed."""
        family = self.family
        space = family.space
        c = family.y * vertex.alpha
        surplus = self._compute_margins(vertex) - 1
        violations = np.where(self.row_status == AT_UPPER, surplus, -surplus) * ~self.is_working_row
        count = np.count_nonzero(vertex.beta) + MIN_ADDED
        margin_error = estimate_margin_error(space, vertex.beta, vertex.b)
        rows = find_largest(violations, 16 * margin_error, max(count, np.count_nonzero(self.is_working_row)))
        excess = np.abs(space.rmatvec(c)) - estimate_feature_sum_error(space, c)
        columns = find_largest(excess / self.limits * ~self.is_working_column[:-1], 1 + 64 * EPS, count)
        self.is_working_row[rows] = True
        self.is_working_column[columns] = True
        limits = compute_safe_limits(family, c)
        scale = max(vertex.alpha.max(), min((limits / space.units).min(), family.w.min()))
        is_rescaled = not 1e-2 < scale / self.scale < 1e2
        if self.restart_count < 4 and (is_rescaled or not np.allclose(limits, self.limits, 1e-11, 0)):
            self.restart_count += not (len(rows) or len(columns))
            self.scale = scale
            self.limits = limits
            return True
        return bool(len(rows) or len(columns))

    def add_nearest_rows(self, point: Candidate) -> bool:
        """Double the working rows, with those nearest to the margin. False if there is no other row."""
        distances = np.abs(self._compute_margins(point) - 1)
        count = np.count_nonzero(self.is_working_row) + MIN_ADDED
        rows = find_largest(np.where(self.is_working_row, -np.inf, -distances), -np.inf, count)
        self.is_working_row[rows] = True
        return bool(len(rows))

    def reset_basis(self) -> bool:
        """Start from α = 0, since a guessed basis can be nearly singular. False if that was tried."""
        is_changed = bool(np.any(self.row_status != AT_LOWER))
        self.row_status[:] = AT_LOWER
        self.column_status[:] = BASIC
        return is_changed

    def _compute_margins(self, point: Candidate) -> Array:
        return self.family.y * (self.family.space.matvec(point.beta) + point.b)
