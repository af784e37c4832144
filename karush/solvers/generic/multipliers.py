"""Search for the multipliers that a point lacks: those of kinks, variable bounds and omitted constraints."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import scipy.sparse as sp

from karush.core.arrays import Array
from karush.duality.generic import cones
from karush.duality.generic.conditions import Lagrangian
from karush.solvers.generic.proposals import ATTEMPTS, estimate_conic_sizes, solve_conic_form

MAX_SIGN_TRIALS = 12


def find_multipliers(first: Lagrangian, tol: float) -> Lagrangian:
    """The Lagrangian whose missing multipliers fit x best: those of `first`, or those of a proximal step."""
    form = first.form
    is_missing = form.is_auxiliary | (form.is_declared & ~first.is_given)
    if not is_missing.any() or first.search_residual <= math.sqrt(tol):
        return first
    point = first.point
    # The step minimises ε + ½rᵀD⁻¹r, and this D makes that the sum of the squared residuals.
    weights = first.gradient_scales**2 / first.scale
    weights[form.x_size :] = 0
    c = form.c + form.A.T @ (point.z * first.is_given) - weights * point.v
    proximal = replace(form, P=sp.csr_array(form.P + sp.diags_array(weights)), c=c)
    x_sizes = np.minimum(first.sizes, np.sqrt(first.scale / weights[: form.x_size]))
    conic_sizes = estimate_conic_sizes(form, x_sizes, first.scale)
    best = first
    for attempt in ATTEMPTS[:3]:
        sizes = conic_sizes if attempt.is_scaled else None
        if proposal := solve_conic_form(proximal, point.v, sizes, first.scale, attempt, ~first.is_given):
            candidate = replace(first, proposal=proposal)
            if candidate.search_residual <= math.sqrt(tol) or candidate.has_better_point(tol):
                return candidate
            best = candidate if candidate.search_residual < best.search_residual else best
    return best


def find_sign_error(lagrangian: Lagrangian, tol: float) -> str:
    """Which given multipliers satisfy the KKT conditions once negated; empty if none were found to."""
    problem = lagrangian.problem
    for subject, is_negated in islice(_generate_sign_hypotheses(lagrangian), MAX_SIGN_TRIALS):
        signs = problem.split_by_constraint(np.where(is_negated, -1.0, 1.0))
        constraints = [
            block if block.multiplier is None else replace(block, multiplier=sign * block.multiplier)
            for block, sign in zip(problem.constraints, signs, strict=True)
        ]
        negated = replace(lagrangian, problem=replace(problem, constraints=constraints))
        has_valid_signs = all(c.holds(tol) for c in negated.check_multipliers(given_only=True))
        if has_valid_signs and find_multipliers(negated, tol).search_residual <= math.sqrt(tol):
            return f"the conditions hold with the opposite sign of {subject}"
    return ""


def _generate_sign_hypotheses(lagrangian: Lagrangian) -> Iterator[tuple[str, Array]]:
    """Masks of the concatenated multipliers, with descriptions.

    Single constraints come in the order in which they oppose the optimal multipliers.
    """
    blocks = lagrangian.problem.constraints
    if not blocks:
        return
    names = [declaration.name for block in blocks for declaration in block.declarations]
    sizes = [block.layout.size // len(block.declarations) for block in blocks for _ in block.declarations]
    owners = np.repeat(np.arange(len(names)), sizes)
    given = np.concatenate(
        [np.zeros(b.layout.size) if b.multiplier is None else b.multiplier for b in blocks]
    )
    overlaps = np.bincount(owners, given * np.concatenate(lagrangian.proposed_multipliers))
    candidates = np.unique(owners[given != 0])
    singles = (
        (f"the multiplier of {names[i]}", owners == i) for i in candidates[np.argsort(overlaps[candidates])]
    )
    is_equality = np.repeat([b.cone == cones.ZERO for b in blocks], [b.layout.size for b in blocks])
    yield from islice(singles, 1)
    if len(candidates) > 1:
        yield "all given multipliers", given != 0
    for kind, is_negated in (("equalities", is_equality), ("inequalities", ~is_equality)):
        if 1 < len(np.unique(owners[is_negated & (given != 0)])) < len(candidates):
            yield f"the multipliers of the {kind}", is_negated
    yield from singles
