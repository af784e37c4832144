"""Check a form without solving it: substitute the certified point into its declaration's KKT conditions."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

from karush.core.arrays import Array
from karush.core.errors import UnsupportedProblemError
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.families import Budget, Family, Margin
from karush.duality.generic.arguments import read_values
from karush.duality.generic.cones import ZERO
from karush.duality.generic.problem import FlatProblem, split_by_block
from karush.duality.generic.reading import read_problem
from karush.duality.generic.subgradients import check_kkt_point, compute_lagrangian_gradient
from karush.formulations import Formulation
from karush.kernels.spaces import Factor, FeatureSpace
from karush.solvers.auto import find_best_attempt
from karush.solvers.bridge import ScaledProblem, generate_scaled_problems
from karush.solvers.certification import certify
from karush.verification.answers import Answer
from karush.verification.derived import DerivedDeclaration, DerivedDual
from karush.verification.pairs.expressions import compute_affine_maps
from karush.verification.trials import (
    MIN_DIAGNOSED_ERROR,
    Settings,
    build_family,
    build_off_center_factor,
    compute_expected_interval,
)

TOLERANCE = MIN_DIAGNOSED_ERROR / 10
MAX_ENTRIES_PER_VARIABLE = 20


def solve_family(form: Formulation, reference: Answer, settings: Settings) -> Answer | None:
    """The certified answer to the form's own family, which is usually the reference's point."""
    family = build_family(form, reference)
    start = None
    families = (family, reference.family)
    is_same_kind = type(family) is type(reference.family) or all(
        isinstance(f, Margin | Budget) for f in families
    )
    if family.space is reference.family.space and is_same_kind:
        start = reference.certified.point
        certified = certify(family, start, settings.tol, settings.deadline)
        if certified.certificate.optimal:
            return Answer.from_point(form, family, certified, reference)
    best = find_best_attempt(form, family, settings.tol, settings.deadline, start, fallback=False)
    return Answer.from_point(form, family, best.certified, reference) if best and best.optimal else None


def check_substitution(optimum: Answer, reference: Answer, settings: Settings) -> Answer | None:
    """The answer that `read` gives back, if the optimum satisfies the declaration's own KKT conditions.

    A failure proves nothing, since `write` may not suit a subclass's variables.
    """
    form = optimum.form
    family = optimum.family
    space = family.space
    factor = build_off_center_factor(space) or (
        Factor(space.Phi) if isinstance(space, FeatureSpace) else None
    )
    scaled = next(generate_scaled_problems(form, family, optimum.certified, factor), None)
    if scaled is None:
        return None
    try:
        with np.errstate(all="ignore"):
            if not _satisfies_conditions(scaled, family, optimum.certified):
                return None
            candidate = scaled.read_answer(family)
    except KeyError, UnsupportedProblemError:  # a name is missing, or the declaration is not convex
        return None
    low, high = compute_expected_interval(scaled, family, reference, settings.tol)
    if candidate is None or not low <= scaled.value <= high:
        return None
    certified = certify(family, _add_known_values(candidate, optimum), settings.tol, settings.deadline)
    return Answer.from_point(form, family, certified, reference) if certified.certificate.optimal else None


def _satisfies_conditions(scaled: ScaledProblem, family: Family, optimum: CertifiedPoint) -> bool:
    """Store the optimum in the declaration's variables and multipliers, and check it there."""
    point = _project_point(scaled, family, optimum.point)
    form = scaled.form.primal if isinstance(scaled.form, DerivedDual) else scaled.form
    named = form.write(point, family.data)
    declared = scaled.declared
    if isinstance(scaled.form, DerivedDual) and isinstance(declared, DerivedDeclaration):
        named = scaled.form.name_values(declared, named)
    if any(np.shape(named[name]) != variable.shape for name, variable in declared.variables.items()):
        return False
    for name, variable in declared.variables.items():
        variable.save_value(np.asarray(named[name], dtype=float))
    problem = declared.problem
    given = {id(c): named[name] for name, c in declared.constraints.items() if name in named}
    multipliers = {
        index: np.ravel(given[id(c)]) for index, c in enumerate(problem.constraints) if id(c) in given
    }
    flat = _estimate_multipliers(
        read_problem(problem, read_values(problem, None), multipliers), named.get("slope")
    )
    for block in flat.constraints:
        for declaration, multiplier in block.split_entries(block.project_multiplier(block.multiplier)):
            if len(duals := declaration.constraint.dual_variables) == 1:
                duals[0].save_value(multiplier.reshape(duals[0].shape))
    return all(
        condition.holds(TOLERANCE) for condition in check_kkt_point(flat, named.get("slope"), TOLERANCE)
    )


def _estimate_multipliers(problem: FlatProblem, slopes: Array | None) -> FlatProblem:
    """For sparse linear constraints that have none, the multipliers that best fit stationarity."""
    blocks = [
        block
        for block in problem.constraints
        if block.multiplier is None and block.cone.is_polyhedral and block.slack.is_affine()
    ]
    entry_count = sum(constant.size for block in blocks for constant in block.slack.constants())
    if not blocks or entry_count > MAX_ENTRIES_PER_VARIABLE * len(problem.x):
        return problem
    maps = compute_affine_maps([block.slack for block in blocks], problem.variable)
    A = sp.vstack([matrix for matrix, _ in maps], format="csr")
    b = np.concatenate([offset for _, offset in maps])
    is_free = np.concatenate([np.full(block.slack.size, block.cone == ZERO) for block in blocks])
    is_active = is_free | (A @ problem.x + b <= TOLERANCE * (abs(A) @ np.abs(problem.x) + np.abs(b)))
    gradient = compute_lagrangian_gradient(problem, slopes, TOLERANCE).value
    y = np.zeros(len(b))
    y[is_active] = _fit_multipliers(A[is_active], gradient, is_free[is_active])
    found = dict(zip(map(id, blocks), split_by_block(blocks, y), strict=True))
    constraints = [replace(c, multiplier=found.get(id(c), c.multiplier)) for c in problem.constraints]
    return replace(problem, constraints=constraints)


def _fit_multipliers(A: sp.csr_array, gradient: Array, is_free: Array) -> Array:
    """Minimise ‖Aᵀy − gradient‖₁, where y ≥ 0 but for the free entries."""
    scale = np.abs(gradient).max() or 1.0
    identity = sp.eye_array(len(gradient))
    costs = np.r_[np.zeros(len(is_free)), np.ones(2 * len(gradient))]
    lower = np.r_[np.where(is_free, -np.inf, 0), np.zeros(2 * len(gradient))]
    if not np.isfinite(scale):
        raise UnsupportedProblemError("the gradient is not finite")
    result = linprog(
        costs,
        A_eq=sp.hstack([A.T, identity, -identity]),
        b_eq=gradient / scale,
        bounds=np.c_[lower, np.full(len(lower), np.inf)],
        options={"primal_feasibility_tolerance": 1e-10},
    )
    return np.zeros(len(is_free)) if result.x is None else scale * result.x[: len(is_free)]


def _project_point(scaled: ScaledProblem, family: Family, point: Candidate) -> Candidate:
    """The point on the declared rows: the inverse of `ScaledProblem.read_answer`."""
    factor = scaled.factor
    beta = point.beta if isinstance(family.space, FeatureSpace) else factor.L.T @ point.beta
    b = point.b if factor.centre is None else point.b - factor.centre @ beta
    point = replace(point, beta=beta, b=b + family.target_offset).lift_to_space(
        Factor(factor.L), 1 / scaled.unit
    )
    return point.scale_by(scaled.unit**-2) if scaled.form.is_homogeneous else point


def _add_known_values(candidate: Candidate, optimum: Answer) -> Candidate:
    """What the checker would search for, if `read` leaves it out."""
    point = optimum.certified.point
    has_multipliers = not (candidate.alpha is None and candidate.s is None and candidate.r is None)
    alpha = candidate.alpha if has_multipliers or optimum.family.logistic else point.alpha
    return replace(candidate, alpha=alpha, feasible_point=point.feasible_point)
