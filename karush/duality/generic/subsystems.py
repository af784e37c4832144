"""Subsets of a problem's constraints as conic forms, and the checks of their feasible points.

A member is one entry of an equality or an inequality, or one whole cone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from karush.core.arrays import EPS, Array
from karush.duality.generic.bounds import PRIMAL_NOISE, get_noise_limit, holds_as_written
from karush.duality.generic.conic import ConeSection, ConicForm
from karush.duality.generic.problem import FlatProblem


@dataclass(frozen=True)
class Subsystem:
    """Some members, with the rows and the columns of the whole conic form that `form` keeps."""

    members: Array
    rows: Array
    columns: Array
    form: ConicForm


@dataclass(frozen=True)
class ConstraintSystem:
    """A problem from `FlatProblem.drop_objective`, whose members are numbered in order."""

    problem: FlatProblem
    form: ConicForm

    @cached_property
    def offsets(self) -> Array:
        """The first member of each constraint, and then the number of members."""
        return np.cumsum([0, *(len(block.layout) for block in self.problem.constraints)])

    @cached_property
    def row_members(self) -> Array:
        """The member that each row belongs to; −1 for an auxiliary row."""
        entry_members = [np.zeros(0, dtype=int)]
        for block, offset in zip(self.problem.constraints, self.offsets, strict=False):
            entry_members.append(offset + np.argsort(block.layout.ravel()) // block.layout.shape[1])
        entries, rows = self.form.multiplier_map.nonzero()
        members = np.full(len(self.form.b), -1)
        members[rows] = np.concatenate(entry_members)[entries]
        return members

    @cached_property
    def _components(self) -> tuple[Array, Array]:
        """Labels that join the auxiliary rows and variables of one atom: for each row, and each column."""
        form = self.form
        is_auxiliary = self.row_members < 0
        leaders = np.arange(len(form.b))
        for section in form.sections:
            leaders[section.layout] = section.layout[:, :1]
        rows, columns = form.A[:, form.x_size :].nonzero()
        is_link = is_auxiliary[rows]
        sources = np.r_[np.arange(len(leaders)), rows[is_link]]
        targets = np.r_[leaders, len(leaders) + columns[is_link]]
        size = len(leaders) + len(form.c) - form.x_size
        graph = sp.coo_array((np.ones(len(sources)), (sources, targets)), (size, size))
        labels = connected_components(graph, directed=False)[1]
        return labels[: len(leaders)], labels[len(leaders) :]

    def select_members(self, members: Array) -> Subsystem:
        """The members with the auxiliary rows that define their atoms."""
        form = self.form
        row_labels, column_labels = self._components
        is_kept = np.isin(self.row_members, members)
        used = form.A[is_kept].indices - form.x_size
        is_kept |= np.isin(row_labels, column_labels[used[used >= 0]])
        A = form.A[is_kept]
        columns = np.union1d(A.indices, [0])  # a solver needs a variable
        positions = np.cumsum(is_kept) - 1
        sections = []
        for section in form.sections:
            is_cone_kept = is_kept[section.layout[:, 0]]
            cone = section.cone.select_rows(is_cone_kept)
            if cone.is_polyhedral or is_cone_kept.any():
                sections.append(ConeSection(cone, positions[section.layout[is_cone_kept]]))
        no_map = sp.csr_array((0, A.shape[0]))
        subform = ConicForm(
            P=sp.csr_array((len(columns),) * 2),
            c=np.zeros(len(columns)),
            offset=0.0,
            A=A[:, columns],
            b=form.b[is_kept],
            sections=sections,
            multiplier_map=no_map,
            bound_map=no_map,
            x_size=int(np.searchsorted(columns, form.x_size)),
        )
        return Subsystem(members, np.flatnonzero(is_kept), columns, subform)

    def get_support(self, z: Array) -> Array:
        """The members whose multipliers in `z` are not 0."""
        return np.setdiff1d(self.row_members[z != 0], [-1])

    def split_members(self, members: Array) -> dict[int, Array]:
        """From sorted members to the flat indices in each constraint that has one, by constraint index."""
        owners = np.searchsorted(self.offsets, members, side="right") - 1
        indices, starts = np.unique(owners, return_index=True)
        parts = np.split(members - self.offsets[owners], starts)[1:]
        return dict(zip(indices.tolist(), parts, strict=True))

    def holds_as_written(self, subsystem: Subsystem, v: Array, sizes: Array) -> bool:
        """Whether a feasible point of the subsystem's conic form satisfies the user's own expressions."""
        x_size = subsystem.form.x_size
        x, x_sizes = np.ones((2, self.form.x_size))
        x[subsystem.columns[:x_size]] = v[:x_size]
        x_sizes[subsystem.columns[:x_size]] = sizes[:x_size]
        blocks = [
            self.problem.constraints[index].select_cones(entries)
            for index, entries in self.split_members(subsystem.members).items()
        ]
        return holds_as_written(blocks, x, x_sizes)


def check_deletion_points(form: ConicForm, points: Array, deleted_rows: Array) -> Array:
    """For each column of `points`, whether it satisfies every linear row but its entry of `deleted_rows`.

    The allowance is that of `is_primal_feasible`, less a bound on the rounding of this evaluation.
    """
    excess = form.A @ points - form.b[:, None]
    equalities = form.sections[0].layout.ravel()
    excess[equalities] = np.abs(excess[equalities])
    rounding = EPS * (np.diff(form.A.indptr)[:, None] + 1) * (form.A_magnitudes @ np.abs(points))
    sizes = np.maximum(np.abs(points), np.minimum(np.abs(points).max(axis=0), 1.0))
    magnitudes = form.A_magnitudes @ sizes + np.abs(form.b)[:, None]
    holds = excess + rounding <= np.minimum(PRIMAL_NOISE * magnitudes, get_noise_limit(form))
    holds[deleted_rows, np.arange(len(deleted_rows))] = True
    return holds.all(axis=0)
