"""Search for the best bounds on the optimal value, or for a certificate that there is none."""

import math
from collections.abc import Iterator
from dataclasses import replace

import cvxpy as cp
import numpy as np

from karush.core.arrays import Array
from karush.duality.generic.bounds import (
    DATA_ROUNDING,
    Bound,
    ExtendedVector,
    FeasibleSet,
    compute_lower_bound,
    compute_upper_bound,
    estimate_point_rounding,
    measure_primal_noise,
)
from karush.duality.generic.conic import ConicForm, ConicPoint, build_conic_form
from karush.duality.generic.expressions import evaluate_magnitude
from karush.duality.generic.problem import FlatProblem
from karush.duality.generic.scales import ObjectiveScale, compute_objective_scale, estimate_sizes
from karush.duality.generic.verdict import ObjectiveBounds
from karush.solvers.generic.estimates import estimate_conic_point
from karush.solvers.generic.proposals import (
    ATTEMPTS,
    estimate_conic_sizes,
    estimate_row_sizes,
    polish_proposal,
    solve_conic_form,
    solve_orthogonalized_form,
)
from karush.solvers.generic.rays import find_ray, has_slater_point, repair_farkas_certificate
from karush.solvers.generic.repair import can_pivot, generate_repairs

MIN_ESTIMATED_NONZEROS = 1000  # below this, a solve is as quick as an estimate, and more accurate
REFINEMENT_SCALE = 1e-5  # share of its size by which a variable is expected to move in a second solve
NEGLIGIBLE = 1e-7  # share of its size below which a value is tried as an exact 0


class BoundSearch:
    """The best bounds so far. Each comes from the checker, whatever proposed its point.

    With `is_solving`, the problem has no point of its own, and takes the best feasible one.
    """

    def __init__(self, problem: FlatProblem, form: ConicForm, tol: float, is_solving: bool = False) -> None:
        self.is_solving = is_solving
        self.problem = problem
        self.form = form
        self.tol = tol
        self.primal_set = FeasibleSet.build_primal(form)
        self.dual_set = FeasibleSet.build_dual(form)
        lower = Bound(0.0 if problem.objective.is_nonneg() else -math.inf)
        self.bounds = ObjectiveBounds(math.nan, 0.0, lower, math.inf, ObjectiveScale(0.0, math.inf))
        if not is_solving:
            self._evaluate_objective()
        multipliers = [block.project_multiplier(block.multiplier) for block in problem.constraints]
        v = np.r_[problem.x, np.zeros(len(form.c) - form.x_size)]
        self.given = form.complete_squares(v, form.lift_multipliers(multipliers))
        self.best_primal = self.given.v
        self.best_dual = self.given
        self.farkas_multipliers: Array | None = None
        self.ray: Array | None = None
        self._upper_multipliers: Array | None = None
        self._is_refined = False

    @property
    def is_finished(self) -> bool:
        """Whether the point passes, or the bounds are tight enough to say by how much it does not."""
        bounds = self.bounds
        if self.best_dual is self.given and (
            self.form.is_auxiliary.any() or not self.problem.has_multipliers
        ):
            return False  # the conditions need multipliers too
        if self.is_solving and self.problem.objective.is_constant():
            return bounds.upper < math.inf
        if bounds.scale.may_be_tiny and not self._is_refined:
            return False
        width = bounds.upper - bounds.lower.value
        is_resolved = not self.is_solving and width < min(bounds.absolute_error, bounds.scale.strict) / 20
        return bounds.relative_error <= self.tol or is_resolved

    def find_bounds(self) -> None:
        if not self.is_solving:
            self._offer_upper(self.given.v, self.given.z)
            if point := self._complete_given_point():
                self._add_proposal(point, pivoting=False)
        # With no point, there are no sizes to scale by.
        for attempt in (ATTEMPTS[1], ATTEMPTS[0], *ATTEMPTS[2:]) if self.is_solving else ATTEMPTS:
            if self.is_finished:
                return
            center = self.best_primal * attempt.is_scaled
            sizes = self._estimate_sizes(center) if attempt.is_scaled else None
            scale = self._estimate_scale() if attempt.is_scaled else 1.0
            if proposal := solve_conic_form(self.form, center, sizes, scale, attempt):
                if self._find_certificate(proposal, center):
                    break
                self._add_solution(polish_proposal(self.form, proposal) if self.is_solving else proposal)
                if not (self.is_finished or self._is_refined or proposal.is_direction):
                    self._refine_proposal(proposal)
            if attempt is ATTEMPTS[0] and not self.is_finished:
                self._add_solution(solve_orthogonalized_form(self.form))
        self._update_scale()

    def _refine_proposal(self, proposal: ConicPoint) -> None:
        """Solve again on a much smaller scale around the proposal, as in iterative refinement."""
        self._is_refined = True
        sizes = REFINEMENT_SCALE * self._estimate_sizes(proposal.v)
        scale = min(self._estimate_scale(), float(np.abs(self.form.c) @ sizes) or math.inf)
        self._add_solution(solve_conic_form(self.form, proposal.v, sizes, scale))

    def _add_solution(self, proposal: ConicPoint | None) -> None:
        if proposal:
            self._offer_upper(proposal.v, proposal.z)
            self._add_proposal(proposal, pivoting=can_pivot(self.primal_set))

    def prove_infeasibility(self) -> bool:
        """Whether Farkas multipliers were found, if need be without the cones of the objective's atoms."""
        if self.farkas_multipliers is not None:
            return True
        if self.bounds.upper < math.inf or not (self.problem.domains or self.form.is_auxiliary.any()):
            return False
        problem = self.problem.drop_objective()
        return search_feasible_point(problem, build_conic_form(problem)).farkas_multipliers is not None

    def has_slater_point(self) -> bool:
        sizes = self._estimate_sizes(self.best_primal)
        return has_slater_point(self.problem, self.form, self.best_primal, sizes)

    def _complete_given_point(self) -> ConicPoint | None:
        form = self.form
        if self.problem.has_multipliers and not form.is_auxiliary.any():
            return self.given
        if form.A.nnz < MIN_ESTIMATED_NONZEROS:
            return None
        return estimate_conic_point(form, self.given, form.find_given_rows(self.problem))

    def _find_certificate(self, proposal: ConicPoint, center: Array) -> bool:
        """Whether the proposal leads to a checked certificate of infeasibility or of unboundedness."""
        if not proposal.is_direction:
            return False
        if self.bounds.upper == math.inf:
            self.farkas_multipliers = repair_farkas_certificate(self.form, proposal.z)
        if self.farkas_multipliers is None and self.bounds.lower.value == -math.inf:
            ray = find_ray(self.problem, self.form, proposal.v - center)
            if ray is not None and self.bounds.upper == math.inf:
                search = search_feasible_point(self.problem, self.form)
                self.farkas_multipliers = search.farkas_multipliers
                if search.bounds.upper < math.inf:
                    v = search.best_primal
                    self._offer_upper(
                        v, np.zeros_like(proposal.z), self._estimate_sizes(v)[: self.form.x_size]
                    )
            self.ray = ray if self.bounds.upper < math.inf else None
        return self.farkas_multipliers is not None or self.ray is not None

    def _evaluate_objective(self) -> None:
        x = self.problem.x
        value, magnitude = evaluate_magnitude(self.problem.objective, x, np.abs(x))
        rounding = DATA_ROUNDING * float(np.nan_to_num(magnitude.item()))
        self.bounds = replace(self.bounds, objective=value.item(), rounding=rounding)

    def _estimate_scale(self) -> float:
        """A guess at the size of the optimal value, for scaling only."""
        guesses = (self.bounds.upper, self.bounds.objective, self.bounds.lower.value, 1.0)
        guess = next(abs(guess) for guess in guesses if 0 < abs(guess) < math.inf)
        linear_terms = float(np.abs(self.form.c) @ np.abs(self.best_primal)) + abs(self.form.offset)
        return max(guess, 1e-6 * linear_terms)

    def _estimate_sizes(self, v: Array) -> Array:
        scale = self._estimate_scale()
        sizes = estimate_sizes(self.problem, self.form, v[: self.form.x_size], scale)
        return np.maximum(estimate_conic_sizes(self.form, sizes, scale), np.abs(v))

    def _add_proposal(self, proposal: ConicPoint, *, pivoting: bool) -> None:
        """Repair the proposal to primal and to dual feasibility, from several starts if need be."""
        sizes = self._estimate_sizes(proposal.v)
        row_sizes = estimate_row_sizes(self.form, sizes, self.form.b)
        multiplier_sizes = self._estimate_scale() / row_sizes
        rounded = self._round_to_zero(proposal, sizes, row_sizes, multiplier_sizes)
        starts = [(rounded, sizes * (rounded.v != 0), False), (proposal, sizes, False)]
        starts += [(proposal, sizes, True)] * pivoting
        estimate = self.form.compute_objective(proposal.v)
        for point, variable_sizes, is_pivoted in starts:
            scale = self.bounds.scale
            margin = self.tol * (scale.strict * (not scale.may_be_tiny) or abs(estimate)) / 10
            if not self.bounds.lower.value > estimate - margin or self.best_dual is self.given:
                start = np.r_[point.v, point.z]
                entry_sizes = np.r_[variable_sizes, multiplier_sizes]
                self._improve_lower(proposal, generate_repairs(self.dual_set, start, entry_sizes, is_pivoted))
            if not self.bounds.upper < estimate + margin:
                start = np.r_[point.v, point.s]
                entry_sizes = np.r_[variable_sizes, row_sizes]
                repairs = generate_repairs(self.primal_set, start, entry_sizes, is_pivoted)
                self._improve_upper(proposal, repairs, sizes[: self.form.x_size])
            self._update_scale()
            if self.is_finished:
                return

    def _round_to_zero(
        self, point: ConicPoint, sizes: Array, row_sizes: Array, multiplier_sizes: Array
    ) -> ConicPoint:
        """Of a slack and its multiplier, one is 0 at the optimum. It is taken to be the smaller one."""
        s = point.s.copy()
        z = point.z.copy()
        for section in self.form.sections[1:]:
            slack = np.abs(s[section.layout] / row_sizes[section.layout]).max(axis=1)
            multiplier = np.abs(z[section.layout] / multiplier_sizes[section.layout]).max(axis=1)
            ratio = NEGLIGIBLE  # a curved cone can keep both
            if section.cone.is_polyhedral:
                ratio = 1.0
                multiplier *= max(len(s) / 100, 1)  # many rows divide the objective between them
            s[section.layout[slack < ratio * multiplier]] = 0
            z[section.layout[multiplier < ratio * slack]] = 0
        return ConicPoint(np.where(np.abs(point.v) < NEGLIGIBLE * sizes, 0.0, point.v), s, z)

    def _improve_lower(self, proposal: ConicPoint, repairs: Iterator[ExtendedVector]) -> None:
        for u in repairs:
            lower = compute_lower_bound(self.problem, self.form, self.dual_set, u, proposal.v)
            if math.isfinite(lower.value):
                if lower > self.bounds.lower or self.best_dual is self.given:
                    self.best_dual = replace(proposal, z=u.high[len(proposal.v) :])
                self.bounds = replace(self.bounds, lower=max(self.bounds.lower, lower))
                self._widen_upper()
                return

    def _widen_upper(self) -> None:
        """The rounding of the best point was weighted by unchecked multipliers, which may be too small."""
        if self._upper_multipliers is not None:
            z = np.maximum(np.abs(self._upper_multipliers), np.abs(self.best_dual.z))
            increase = estimate_point_rounding(self.problem, self.form, self.best_primal, z)
            increase -= estimate_point_rounding(
                self.problem, self.form, self.best_primal, self._upper_multipliers
            )
            self.bounds = replace(self.bounds, upper=self.bounds.upper + increase)
            self._upper_multipliers = z

    def _improve_upper(self, proposal: ConicPoint, repairs: Iterator[ExtendedVector], sizes: Array) -> None:
        z = proposal.z * (not self.problem.objective.is_constant())  # then 0 is a multiplier
        for u in repairs:
            error_bound = measure_primal_noise(self.form, self.primal_set, u, z, sizes)
            if error_bound < math.inf:
                self._offer_upper(u.high[: len(proposal.v)], z, sizes, error_bound)
                return

    def _offer_upper(self, v: Array, z: Array, sizes: Array | None = None, error_bound: float = 0.0) -> None:
        if self.best_dual is not self.given:
            z = np.maximum(np.abs(z), np.abs(self.best_dual.z))
        upper = compute_upper_bound(self.problem, self.form, v, z, sizes) + error_bound
        if upper < self.bounds.upper:
            self.bounds = replace(self.bounds, upper=upper)
            self.best_primal = v
            self._upper_multipliers = z
            if self.is_solving:
                self.problem = self.problem.move_to(v[: self.form.x_size])
                self._evaluate_objective()

    def _update_scale(self) -> None:
        x = self.best_primal[: self.form.x_size]
        scale = compute_objective_scale(self.problem, self.form, self.bounds.lower, self.bounds.upper, x)
        self.bounds = replace(self.bounds, scale=scale)


def search_feasible_point(problem: FlatProblem, form: ConicForm) -> BoundSearch:
    """A finished search with the objective 0, which has a finite upper bound if it found a feasible point."""
    search = BoundSearch(replace(problem, objective=cp.Constant(0.0)), form.drop_objective(), 0.5, True)
    search.best_dual = replace(search.given, z=np.zeros_like(form.b))  # the optimal multipliers are 0
    search.find_bounds()
    return search
