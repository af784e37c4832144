"""Search for the certificates of `duality.generic.rays`, and for a strictly feasible point."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array, compute_column_maxima
from karush.duality.generic import cones
from karush.duality.generic.bounds import ExtendedVector, FeasibleSet, is_strictly_feasible
from karush.duality.generic.conic import ConeSection, ConicForm, ConicPoint, project_onto_cones
from karush.duality.generic.problem import FlatProblem
from karush.duality.generic.rays import (
    build_farkas_set,
    build_ray_set,
    is_farkas_certificate,
    is_improving_ray,
)
from karush.solvers.generic.proposals import estimate_row_sizes, solve_conic_form
from karush.solvers.generic.repair import can_pivot, generate_repairs

PLAUSIBLE_RESIDUAL = 1e-3  # of the largest term; a direction with a larger residual is not repaired
BOUNDARY_SHARE = 1e-6  # of a point of a cone; with a smaller margin, it is on the boundary
ZERO_SHARES = (
    1e-7,
    1e-3,
    0.0,
)  # of the largest term; smaller entries of a direction are tried as exact zeros


def repair_farkas_certificate(form: ConicForm, z: Array) -> Array | None:
    """Checked Farkas multipliers near `z`, scaled to bᵀz = −1."""
    if not form.b @ z < 0:
        return None
    farkas_set = build_farkas_set(form)
    if not _is_plausible(farkas_set, z, form.b):
        return None
    for start in _generate_farkas_starts(form, z):
        for u in _generate_directions(farkas_set, start, form.b):
            if is_farkas_certificate(form, farkas_set, u):
                return u.high / -(form.b @ u.high)
    return None


def _generate_farkas_starts(form: ConicForm, z: Array) -> Iterator[Array]:
    """A multiplier on the boundary of a curved cone cannot be checked, and is often not needed."""
    yield z
    for threshold in (BOUNDARY_SHARE, np.inf):
        reduced = z.copy()
        for section in form.dual_sections[2:]:
            points = z[section.layout]
            is_interior = section.cone.compute_margins(points) > threshold * np.abs(points).max(axis=1)
            reduced[section.layout[~is_interior]] = 0
        if (reduced != z).any():
            z = reduced
            yield z


def find_ray(problem: FlatProblem, form: ConicForm, direction: Array) -> Array | None:
    """A checked improving ray, scaled to cᵀd = −1, if `direction` resembles one."""
    if not form.c @ direction < 0:
        return None
    ray_set = build_ray_set(form)
    costs = np.r_[form.c, np.zeros(len(form.b))]

    def add_slacks(d: Array, sections: list[ConeSection]) -> Array:
        return np.r_[d, project_onto_cones(sections, -(form.A @ d))]

    def repair_ray(start: Array) -> Array | None:
        for u in _generate_directions(ray_set, start, costs):
            if is_improving_ray(problem, form, ray_set, u):
                return u.high[: form.x_size] / -(costs @ u.high)
        return None

    start = add_slacks(direction, form.sections)
    if not _is_plausible(ray_set, start, costs):
        return None
    if (ray := repair_ray(start)) is not None:
        return ray
    # A ray on the boundary of a curved cone cannot be checked, but one with no slack there can.
    sections = [
        section if section.cone.is_polyhedral else ConeSection(cones.ZERO, section.layout.reshape(-1, 1))
        for section in form.sections
    ]
    restricted = replace(form, b=np.zeros_like(form.b), sections=sections)
    proposal = solve_conic_form(restricted, np.zeros_like(form.c), None, 1.0)
    return repair_ray(add_slacks(proposal.v, sections)) if proposal else None


def has_slater_point(problem: FlatProblem, form: ConicForm, center: Array, sizes: Array) -> bool:
    """Whether Slater's condition is shown to hold, so that an optimal point has multipliers."""
    if not problem.domains and not any(block.is_curved for block in problem.all_constraints):
        return True
    feasibility = form.drop_objective()
    primal_set = FeasibleSet.build_primal(form)
    for origin, scaling in ((center, sizes), (np.zeros_like(center), None)):
        if proposal := solve_conic_form(feasibility, origin, scaling, 1.0):
            points = generate_feasible_points(form, primal_set, proposal, sizes)
            if any(is_strictly_feasible(form, primal_set, u, sizes[: form.x_size]) for u in points):
                return True
    return False


def generate_feasible_points(
    form: ConicForm, primal_set: FeasibleSet, proposal: ConicPoint, sizes: Array
) -> Iterator[ExtendedVector]:
    entry_sizes = np.r_[sizes, estimate_row_sizes(form, sizes, form.b)]
    for pivoting in (False, True)[: 1 + can_pivot(primal_set)]:
        yield from generate_repairs(primal_set, np.r_[proposal.v, proposal.s], entry_sizes, pivoting)


def _get_entry_weights(feasible_set: FeasibleSet, costs: Array) -> Array:
    """The largest coefficient of each entry of a direction."""
    weights = np.maximum(compute_column_maxima(sp.csr_array(feasible_set.M)), np.abs(costs))
    return np.where(weights > 0, weights, 1.0)


def _is_plausible(feasible_set: FeasibleSet, u: Array, costs: Array) -> bool:
    largest = np.abs(_get_entry_weights(feasible_set, costs) * u).max()
    return bool(np.abs(feasible_set.M @ u).max(initial=0.0) <= PLAUSIBLE_RESIDUAL * largest)


def _generate_directions(feasible_set: FeasibleSet, u: Array, costs: Array) -> Iterator[ExtendedVector]:
    """Repairs of `u`, first without the entries and cones that contribute almost nothing."""
    if not u.any():
        return
    weights = _get_entry_weights(feasible_set, costs)
    u = u / np.abs(weights * u).max()
    shares = np.abs(weights * u)
    for section in feasible_set.sections:
        layout = feasible_set.variable_count + section.layout
        shares[layout] = shares[layout].max(axis=1, keepdims=True)
    for pivoting in (False, True)[: 1 + can_pivot(feasible_set)]:
        for threshold in ZERO_SHARES:
            start = np.where(shares > threshold, u, 0.0)
            yield from generate_repairs(feasible_set, start, np.abs(start), pivoting)
