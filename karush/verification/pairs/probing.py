"""Compare two models as functions of their matched views u, and not only at the optimum.

A probe adds weight·‖u − target‖²/2 to both objectives. The minimum is the Moreau envelope of the problem
as a function of u, and two closed convex functions are equal if and only if their envelopes are.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array
from karush.verification.pairs.bounds import Interval, compute_interval
from karush.verification.pairs.conic import ConicBlock, Estimate, build_distance_block
from karush.verification.pairs.matching import Match, is_zero
from karush.verification.pairs.model import LinearConstraint, Model, View

# Distances of the target from the optimum, in units of the views, and weights, in units of the objective.
RADII_AND_WEIGHTS = (
    (0.5, 10),
    (3, 3),
    (1, 300),
    (30, 1),
    (3, 1e5),
    (1e3, 100),
    (3, 1e8),
    (1e6, 100),
    (3, 1e11),
)
MAX_ROW_PROBES = 60
MAX_EXPANDED_MAGNITUDE = 1e7  # beyond it, the terms of an expanded square cancel too far
MAX_DENSE_ENTRIES = 4_000_000


@dataclass(frozen=True, eq=False)
class Probe:
    target: Array
    weight: float
    magnitude: float  # roughly the size of the minimum
    radius: float
    is_mild: bool


@dataclass(frozen=True, eq=False)
class Row:
    """One row of an inequality, with its unit normal in u and its distance from the optimum."""

    constraint: LinearConstraint
    index: int
    normal: Array
    distance: float


@dataclass(frozen=True, eq=False)
class AffineMap:
    matrix: sp.csr_array
    offset: Array

    @cached_property
    def block(self) -> ConicBlock:
        return build_distance_block(self.matrix, self.offset)


@dataclass(frozen=True)
class Outcome:
    """The minima of one probe, in the units of the reference."""

    probe: Probe
    reference: Estimate
    candidate: Estimate
    tolerance: float

    @property
    def gap(self) -> float:
        return self.candidate.value - self.reference.value

    @property
    def agrees(self) -> bool:
        return max(abs(self.gap), self.reference.error + self.candidate.error) <= self.tolerance

    @property
    def differs(self) -> bool:
        if math.isinf(self.gap):  # under a large weight, a solver may wrongly report infeasibility
            return self.probe.is_mild
        return abs(self.gap) > self.tolerance + 10 * (self.reference.error + self.candidate.error)


@dataclass(frozen=True, eq=False)
class Alignment:
    """The claim that, as functions of the matched views, candidate = scale·reference + shift.

    Both are minimisations without their explicit constants. `origin` is the reference that gives the units.
    """

    origin: Model
    matches: tuple[Match, ...]
    scale: float
    shift: float
    tol: float
    _cache: dict[tuple[Model, Probe], Estimate] = field(default_factory=dict, init=False)

    @cached_property
    def units(self) -> list[float]:
        z = self.origin.optimum.z
        views = [match.reference for match in self.matches]
        if z is None:
            return [1.0] * len(views)
        sizes = [0.0 if is_zero(view, z) else float(np.abs(view.evaluate(z)).max()) for view in views]
        return [size or max(sizes) or 1.0 for size in sizes]

    @cached_property
    def reference_map(self) -> AffineMap:
        return self._stack_views([(match.reference, 1.0) for match in self.matches])

    @cached_property
    def candidate_map(self) -> AffineMap:
        return self._stack_views([(match.candidate, match.factor) for match in self.matches])

    @property
    def rescaled_count(self) -> int:
        """The number of the candidate's variables that are matched with a factor other than ±1."""
        first, *others = self.matches
        return first.is_rescaled + sum(m.is_rescaled and m.candidate.kind == "variable" for m in others)

    def _stack_views(self, views: list[tuple[View, float]]) -> AffineMap:
        parts = [(view, 1 / (factor * unit)) for (view, factor), unit in zip(views, self.units, strict=True)]
        matrix = sp.vstack([view.matrix * factor for view, factor in parts], format="csr")
        return AffineMap(matrix, np.concatenate([view.offset * factor for view, factor in parts]))

    @cached_property
    def center(self) -> Array:
        z = self.origin.optimum.z
        u = self.reference_map
        return np.zeros(len(u.offset)) if z is None else u.matrix @ z + u.offset

    def build_probe(self, step: Array, weight: float) -> Probe:
        unit = self.origin.objective_scale
        magnitude = unit * (1 + weight * float(np.mean(step**2)) / 2)
        radius = float(np.abs(step).max())
        return Probe(self.center + step, unit * weight / len(step), magnitude, radius, magnitude < 5 * unit)

    @cached_property
    def random_probes(self) -> list[Probe]:
        """Each has its mirror image, so that every entry moves in both directions."""
        rng = np.random.default_rng(0)
        probes = []
        for radius, weight in RADII_AND_WEIGHTS:
            direction = rng.normal(size=len(self.center))
            step = radius * direction / np.sqrt(np.mean(direction**2))
            probes += [self.build_probe(step, weight), self.build_probe(-step, weight)]
        return probes

    def list_unshared_rows(self, reference: Model, candidate: Model) -> list[Row]:
        """The linear inequalities in u that only one model states."""
        first = _express_rows(reference, self.reference_map, self.center)
        second = _express_rows(candidate, self.candidate_map, self.center)
        return [row for key, row in (first | second).items() if (key in first) != (key in second)]

    def generate_row_probes(self, reference: Model, candidate: Model) -> Iterator[Probe]:
        """A probe across each such inequality, however distant it is."""
        rows = self.list_unshared_rows(reference, candidate)
        for index in np.random.default_rng(0).permutation(len(rows))[:MAX_ROW_PROBES]:
            row = rows[index]
            yield self.build_probe(-row.normal * 30 * (abs(row.distance) + 1), 1e3 * len(row.normal))

    def evaluate_probe(self, reference: Model, candidate: Model, probe: Probe) -> Outcome:
        if (reference, probe) not in self._cache:
            self._cache[reference, probe] = self._estimate_minimum(reference, self.reference_map, probe, 1.0)
        expected = self._cache[reference, probe]
        actual = self._estimate_minimum(candidate, self.candidate_map, probe, self.scale)
        actual = Estimate((actual.value - self.shift) / self.scale, actual.error / self.scale, actual.z)
        return Outcome(probe, expected, actual, self._compute_tolerance(expected.value))

    def _compute_tolerance(self, value: float) -> float:
        return self.tol * (self.origin.objective_scale + (abs(value) if math.isfinite(value) else 0.0))

    def _estimate_minimum(self, model: Model, u: AffineMap, probe: Probe, scale: float) -> Estimate:
        block = replace(u.block, b=u.offset - probe.target).scale_objective(scale * probe.weight)
        first = model.estimate_minimum([block], scale * probe.magnitude)
        if model.blocks is None or first.error < scale * self._compute_tolerance(first.value / scale) / 20:
            return first
        size = abs(first.value) + scale * self.origin.objective_scale if first.z is not None else 0
        unit = max(self.units) * max(probe.radius, 1)
        second = model.estimate_minimum([block], size or scale * probe.magnitude, unit)
        return second if second.error < first.error else first

    def compute_intervals(
        self, reference: Model, candidate: Model, probe: Probe
    ) -> tuple[Interval, Interval]:
        """Checked bounds on both minima of a probe, in the units of the reference."""

        def compute_bounds(model: Model, u: AffineMap, scale: float) -> Interval:
            offset = u.offset - probe.target
            distance = cp.sum_squares(u.matrix @ model.z + offset)
            is_diagonal = np.diff(u.matrix.indptr).max() <= 1
            if is_diagonal and probe.magnitude < MAX_EXPANDED_MAGNITUDE * self.origin.objective_scale:
                # Expanded, the square joins a singular quad_form, which makes that much easier to bound.
                square = cp.quad_form(model.z, cp.psd_wrap(sp.csc_array(u.matrix.T @ u.matrix)))
                distance = square + 2 * (u.matrix.T @ offset) @ model.z + offset @ offset
            return compute_interval(model.build_problem(scale * probe.weight / 2 * distance), self.tol / 10)

        actual = compute_bounds(candidate, self.candidate_map, self.scale)
        return compute_bounds(reference, self.reference_map, 1.0), actual.transform(
            1 / self.scale, -self.shift / self.scale
        )

    def confirm_probe(self, reference: Model, candidate: Model, probe: Probe) -> bool | None:
        """Whether checked bounds show the minima of a probe to agree, or to differ; None if neither."""
        expected, actual = self.compute_intervals(reference, candidate, probe)
        return expected.compare_with(actual, self._compute_tolerance(expected.value))


def _express_rows(model: Model, u: AffineMap, center: Array) -> dict[tuple[str, str], Row]:
    """Each inequality that depends on u alone, by a key that equal ones share."""
    constraints = [c for c in model.constraints if isinstance(c, LinearConstraint) and not c.is_equality]
    if not constraints:
        return {}
    columns = np.unique(u.matrix.indices)
    A = sp.vstack([constraint.matrix for constraint in constraints], format="csr")
    b = np.concatenate([constraint.offset for constraint in constraints])
    is_inside = (np.diff(A[:, columns].indptr) == np.diff(A.indptr)) & (np.diff(A.indptr) > 0)
    if not 0 < max(is_inside.sum(), len(center)) * len(columns) <= MAX_DENSE_ENTRIES:
        return {}
    rows = A[is_inside][:, columns].toarray()
    M = u.matrix[:, columns].toarray()
    normals = np.linalg.lstsq(M.T, rows.T)[0].T
    is_exact = np.linalg.norm(normals @ M - rows, axis=1) <= 1e-8 * np.linalg.norm(rows, axis=1)
    lengths = np.linalg.norm(normals, axis=1)
    constants = (b[is_inside] - normals @ u.offset) / lengths
    normals /= lengths[:, None]
    projections = normals @ np.random.default_rng(0).normal(size=len(center))
    positions = [(constraint, index) for constraint in constraints for index in range(len(constraint.offset))]
    result = {}
    for i, position in zip(np.flatnonzero(is_exact), np.flatnonzero(is_inside)[is_exact], strict=True):
        key = (f"{projections[i]:.6e}", f"{round(constants[i], 9) + 0.0:.6e}")
        constraint, index = positions[position]
        result[key] = Row(constraint, index, normals[i], normals[i] @ center + constants[i])
    return result
