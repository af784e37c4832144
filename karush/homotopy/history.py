"""What is stored of a path: the changes of role, and α at the rows on the margin."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from karush.core.arrays import Array
from karush.duality import recovery
from karush.duality.candidate import Candidate
from karush.homotopy.loops import INSIDE

ROLE_NAMES = (recovery.OUTSIDE, recovery.ON, recovery.INSIDE)
MERGE_TOLERANCE = 1e-11  # breakpoints this close, relative to lam, are reported as one


class Event(NamedTuple):
    """A change of one data point's role along the path.

    Parameters
    ----------
    lam : float
        The breakpoint at which it happens.
    row : int
        The data point's index in X.
    before, after : str
        "outside the margin", "on the margin" or "inside the margin", which includes misclassified.

    Attributes
    ----------
    lam, row, before, after
        The parameters above.

    Examples
    --------
    >>> import karush as ks
    >>> ks.path([[-3], [-1], [1], [3]], [-1, -1, 1, 1]).events[0][1:]
    (0, 'inside the margin', 'on the margin')
    """

    lam: float
    row: int
    before: str
    after: str


class Breakpoint(NamedTuple):
    lam: float
    budget: float
    beta: Array | None  # None if β is built from α
    rows: Array  # those whose α is not the bound that their role before the breakpoint implies
    alpha: Array  # at those rows
    changed_rows: Array  # the rows whose role changes here
    roles: Array  # their new roles


class PathHistory:
    """Breakpoints in ascending order of lam, from 0. α and β are linear from each to the next."""

    def __init__(self, weights: Array) -> None:
        self.w = weights
        self.breakpoints: list[Breakpoint] = []
        self.roles = self.get_roles_before(0)  # after the last breakpoint
        self.index_dtype = np.min_scalar_type(len(weights))
        self.ray: Array | None = None  # the slope of α after the last breakpoint, if no event follows

    def add_breakpoint(self, lam: float, budget: float, point: Candidate, roles: Array) -> None:
        rows = (point.alpha != lam * self.w * (self.roles == INSIDE)).nonzero()[0].astype(self.index_dtype)
        changed = (roles != self.roles).nonzero()[0]
        budget = min(budget, self.breakpoints[-1].budget) if self.breakpoints else budget
        entry = Breakpoint(lam, budget, point.beta, rows, point.alpha[rows], changed, roles[changed])
        self.breakpoints.append(entry)
        self.roles = roles

    def truncate_to(self, count: int) -> None:
        del self.breakpoints[count:]
        self.roles = self.get_roles_before(count)

    def get_roles_before(self, index: int) -> Array:
        roles = np.zeros(len(self.w), dtype=np.int8)
        for entry in self.breakpoints[:index]:
            roles[entry.changed_rows] = entry.roles
        return roles

    def interpolate_point(self, lam: float) -> Candidate:
        """Interpolate the solution at a lam up to that of the last breakpoint."""
        index = min(
            bisect_right(self.breakpoints, lam, key=lambda entry: entry.lam), len(self.breakpoints) - 1
        )
        high = self.breakpoints[index]
        if lam >= high.lam:
            return Candidate(high.beta, alpha=self._get_alpha(high, self.get_roles_before(index)))
        low = self.breakpoints[index - 1]
        roles = self.get_roles_before(index - 1)
        start = self._get_alpha(low, roles)
        roles[low.changed_rows] = low.roles
        end = self._get_alpha(high, roles)
        t = (lam - low.lam) / (high.lam - low.lam)
        at_bound = (start == low.lam * self.w) & (end == high.lam * self.w)
        alpha = np.where(at_bound, lam * self.w, np.minimum(start + t * (end - start), lam * self.w))
        return Candidate(None if low.beta is None else low.beta + t * (high.beta - low.beta), alpha=alpha)

    def list_events(self, active_indices: Array) -> tuple[Event, ...]:
        """`active_indices` holds each row's index in the user's data."""
        roles = self.get_roles_before(0)
        lam = 0.0
        changes: dict[tuple[float, int], tuple[int, int]] = {}
        for entry in self.breakpoints:
            if len(entry.changed_rows) and entry.lam > lam * (1 + MERGE_TOLERANCE):
                lam = float(entry.lam)
            for row, role in zip(entry.changed_rows.tolist(), entry.roles.tolist(), strict=True):
                changes[lam, row] = changes.get((lam, row), (roles[row],))[0], role
                roles[row] = role
        return tuple(
            Event(lam, int(active_indices[row]), ROLE_NAMES[before], ROLE_NAMES[after])
            for (lam, row), (before, after) in sorted(changes.items())
            if before != after and lam > 0
        )

    def _get_alpha(self, entry: Breakpoint, roles_before: Array) -> Array:
        alpha = entry.lam * self.w * (roles_before == INSIDE)
        alpha[entry.rows] = entry.alpha
        return alpha
