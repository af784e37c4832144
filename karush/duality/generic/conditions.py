"""The four groups of KKT conditions at the user's point, with residuals that have no units."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from karush.core.arrays import Array
from karush.duality.certificate import DUAL, PRIMAL, SLACKNESS, STATIONARITY, Condition
from karush.duality.generic import cones
from karush.duality.generic.bounds import DATA_ROUNDING
from karush.duality.generic.conic import ConicForm, ConicPoint, project_onto_cones
from karush.duality.generic.expressions import Evaluation, evaluate, evaluate_magnitude
from karush.duality.generic.problem import ConstraintBlock, FlatProblem, split_by_block
from karush.duality.generic.scales import CANCELLATION, estimate_auxiliary_sizes

STEP_LENGTHS = 0.3 ** np.arange(10)  # tried along a descent direction of the Lagrangian


def check_feasibility(problem: FlatProblem, sizes: Array, tol: float) -> list[Condition]:
    """Each violation over the constraint's magnitude: the relative change of x that would remove it."""
    conditions = []
    for block in problem.all_constraints:
        slack, magnitude = evaluate_magnitude(block.slack, problem.x, sizes)
        distance = np.nan_to_num(block.measure_violation(slack), nan=np.inf, posinf=np.inf)
        relative = np.where(distance > 0, distance / block.get_maxima(np.nan_to_num(magnitude)), 0.0)
        conditions += _build_conditions(PRIMAL, block, relative, tol)
    for variable in problem.variables:
        if not variable.is_plain:  # symmetric, diagonal or sparse
            distance = np.abs(variable.value - variable.basis @ problem.x[variable.columns])
            relative = distance / sizes[variable.columns].max()
            condition = Condition.from_violations(PRIMAL, f"form of {variable.name}", relative)
            conditions.append(replace(condition, limit=tol))
    return conditions


def _build_conditions(
    group: str, block: ConstraintBlock, violations: Array, limit: float | None = None
) -> list[Condition]:
    """One condition for each declaration. Complementary slackness adds up its rows."""
    if len(block.declarations) > 1:
        pairs = zip(block.declarations, violations.tolist(), strict=True)
        return [Condition(group, d.name, value + 0.0, (0,) * (value > 0), limit=limit) for d, value in pairs]
    condition = Condition.from_violations(group, block.declarations[0].name, violations)
    residual = float(violations.sum()) if group == SLACKNESS else condition.residual
    return [replace(condition, residual=residual, limit=limit)]


@dataclass(frozen=True)
class Lagrangian:
    """L(x) = f(x) − Σ yᵀs(x). It is convex, because each y is first projected onto its dual cone."""

    problem: FlatProblem
    form: ConicForm
    proposal: ConicPoint  # supplies the auxiliary variables, and every multiplier that the user did not
    sizes: Array
    scale: float  # of the objective

    @cached_property
    def proposed_multipliers(self) -> list[Array]:
        return self.problem.split_by_constraint(self.form.multiplier_map @ self.proposal.z)

    @cached_property
    def given_multipliers(self) -> list[Array]:
        pairs = zip(self.problem.constraints, self.proposed_multipliers, strict=True)
        return [proposed if block.multiplier is None else block.multiplier for block, proposed in pairs]

    @cached_property
    def is_given(self) -> Array:
        return self.form.find_given_rows(self.problem)

    @property
    def bound_multipliers(self) -> list[Array]:
        return split_by_block(self.problem.bounds, self.form.bound_map @ self.point.z)

    @cached_property
    def multipliers(self) -> list[Array]:
        pairs = zip(self.problem.constraints, self.given_multipliers, strict=True)
        return [block.project_multiplier(multiplier) for block, multiplier in pairs]

    @cached_property
    def conic_sizes(self) -> Array:
        return np.r_[self.sizes, estimate_auxiliary_sizes(self.form, self.sizes)]

    def evaluate(self, x: Array, *, given_only: bool = False) -> Evaluation:
        value, magnitude = evaluate_magnitude(self.problem.objective, x, np.abs(x))
        for block, multiplier in zip(self.problem.constraints, self.multipliers, strict=True):
            if given_only and block.multiplier is None:
                continue
            slack = evaluate_magnitude(block.slack, x, np.abs(x))
            is_bounded = ~np.isposinf(slack.value)
            value = value - multiplier[is_bounded] @ slack.value[is_bounded]
            magnitude = magnitude + np.abs(multiplier[is_bounded]) @ slack.magnitude[is_bounded]
        return Evaluation(value, magnitude)

    def check_multipliers(self, *, given_only: bool = False) -> list[Condition]:
        """Dual feasibility and complementary slackness, as shares of the objective."""
        dual = []
        slackness = []
        form = self.form
        # Without the constants, or a distant bound such as x ≤ 1e20 would magnify the noise in a multiplier.
        activity = abs(form.multiplier_map) @ (form.A_magnitudes @ self.conic_sizes)
        blocks = zip(self.problem.constraints, self.given_multipliers, self.multipliers, strict=True)
        for (block, given, projected), row_sizes in zip(
            blocks, self.problem.split_by_constraint(activity), strict=True
        ):
            if block.cone == cones.ZERO or (given_only and block.multiplier is None):
                continue
            slack = evaluate(block.slack, self.problem.x)
            size = block.get_maxima(row_sizes)
            dual += _build_conditions(DUAL, block, block.get_maxima(given - projected) * size / self.scale)
            products = np.nan_to_num((projected * slack)[block.layout].sum(axis=1), posinf=np.inf)
            limit = np.abs(projected)[block.layout].sum(axis=1) * size
            shares = np.maximum(np.minimum(products - CANCELLATION * limit, limit), 0) / self.scale
            slackness += _build_conditions(SLACKNESS, block, shares)
        return dual + slackness

    @cached_property
    def point(self) -> ConicPoint:
        """The user's x and multipliers, with the auxiliary variables and multipliers of `proposal`."""
        form = self.form
        proposed = project_onto_cones(form.dual_sections, self.proposal.z)
        z = np.where(form.is_declared, form.lift_multipliers(self.multipliers), proposed)
        return form.complete_squares(np.r_[self.problem.x, self.proposal.v[form.x_size :]], z)

    @cached_property
    def gradient_scales(self) -> Array:
        """What each entry of the gradient is divided by: the largest terms in its variable's gradient."""
        form = self.form
        point = self.point
        terms = np.abs(form.c) + abs(form.P) @ np.abs(point.v) + form.A_magnitudes.T @ np.abs(point.z)
        sizes = np.maximum(self.conic_sizes, np.abs(point.v))
        terms *= sizes
        scales = np.maximum(terms, self.scale)
        curvatures = form.curvature * self.sizes**2
        for block in self.problem.variables:
            # The floor is for terms that are all noise, as at an unconstrained minimum.
            curvature = curvatures[block.columns].max()
            floor = min(self.scale, curvature) if curvature else self.scale / form.x_size
            scales[block.columns] = max(terms[block.columns].max(), floor)
        return scales / sizes

    @cached_property
    def relative_gradient(self) -> Array:
        return self.form.compute_gradient(self.point.v, self.point.z) / self.gradient_scales

    @cached_property
    def stationarity(self) -> list[Condition]:
        """The conic form's Lagrangian is convex and lies below L, so its gradient r at x satisfies

            L(x′) ≥ L(x) − ε + rᵀ(x′ − x)   for every x′.

        x is stationary if ε and r are both small. Near a kink every slope of the kink is allowed, with an
        ε in proportion to the distance, so no threshold decides what is at the kink.
        """
        form = self.form
        point = self.point
        value, magnitude = self.evaluate(self.problem.x)
        conic_value = form.compute_objective(point.v) + point.z @ (form.A @ point.v - form.b)
        epsilon = max(abs(value.item() - conic_value) - 4 * DATA_ROUNDING * magnitude.item(), 0.0)
        gradient = np.abs(self.relative_gradient)
        shared = max(math.sqrt(epsilon / self.scale), gradient[form.x_size :].max(initial=0.0))
        is_in_atom = form.A_magnitudes.T @ form.is_auxiliary > 0
        conditions = []
        for block in self.problem.variables:
            condition = Condition.from_violations(
                STATIONARITY, block.name, block.expand_coordinates(gradient)
            )
            if is_in_atom[block.columns].any():
                condition = replace(condition, residual=math.hypot(condition.residual, shared))
            conditions.append(condition)
        return conditions

    @cached_property
    def search_residual(self) -> float:
        """The largest residual that the choice of `proposal` affects."""
        conditions = self.stationarity + ([] if self.problem.has_multipliers else self.check_multipliers())
        return float(np.nan_to_num([condition.residual for condition in conditions], nan=np.inf).max())

    def has_better_point(self, tol: float) -> bool:
        """Whether L falls by more than tol·scale against the gradient or towards `proposal`.

        The better point satisfies the constraints whose multipliers were not given, so that no other
        choice of those multipliers would help.
        """
        problem = self.problem
        gradient = self.relative_gradient[: problem.x.size]
        descent = -self.sizes * np.nan_to_num(gradient / np.abs(gradient).max())
        omitted = [block for block in problem.constraints if block.multiplier is None]
        starts = {flag: self.evaluate(problem.x, given_only=flag) for flag in {False, bool(omitted)}}

        def is_lower(x: Array, given_only: bool) -> bool:
            value, magnitude = starts[given_only]
            other = self.evaluate(x, given_only=given_only)
            return bool(
                value - other.value - DATA_ROUNDING * (magnitude + other.magnitude) > tol * self.scale
            )

        for step, direction in product(
            STEP_LENGTHS, (self.proposal.v[: problem.x.size] - problem.x, descent)
        ):
            moved = problem.x + step * direction
            x = np.concatenate([block.project_coordinates(moved) for block in problem.variables])
            if (
                all(is_lower(x, given_only) for given_only in starts)
                and all(self._is_satisfied(block, x, 0.0) for block in problem.domains)
                and all(self._is_satisfied(block, x, CANCELLATION) for block in omitted)
            ):
                return True
        return False

    def _is_satisfied(self, block: ConstraintBlock, x: Array, tol: float) -> bool:
        slack, magnitude = evaluate_magnitude(block.slack, x, self.sizes)
        return bool((block.measure_violation(slack) <= tol * block.get_maxima(magnitude)).all())

    def measure_activity(self, tol: float) -> tuple[list[Array], list[Array]]:
        """The slack of each constraint and then each bound, and where it is active.

        An interior-point method leaves both a slack and its multiplier positive. A slack between tol and
        √tol of its terms is active if it is the smaller of the two.
        """
        slacks = []
        active = []
        blocks = self.problem.constraints + self.problem.bounds
        for block, multiplier in zip(blocks, self.multipliers + self.bound_multipliers, strict=True):
            slack, magnitude = evaluate_magnitude(block.slack, self.problem.x, self.sizes)
            margins = block.cone.compute_margins(slack[block.layout]) + 0.0
            size = block.get_maxima(magnitude)
            limit = np.clip(block.get_maxima(multiplier) * size / self.scale, tol, math.sqrt(tol))
            slacks.append(margins)
            active.append((block.cone == cones.ZERO) | ~(margins > limit * size))
        return slacks, active
