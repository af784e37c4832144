"""Mehrotra's interior-point method for a LinearProblem with d = 0, on the normal equations in θ.

Its complementary pairs are x = (c − lower, upper − c) and z, with z₁ − z₀ = ρ.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from karush.core.arrays import Array
from karush.core.deadline import Deadline
from karush.solvers.native.linear_problem import Iterate, LinearProblem

MAX_STEPS = 100
COMPLEMENTARITY_TOLERANCE = 1e-6  # at the end, one of each complementary pair is below this, relatively
BUDGET_TOLERANCE = 1e-9  # the same if lam is unknown, since the loss hardly depends on it
BUDGET_OFFSET = 1e-11  # relative: added to a budget that may be the least possible loss
MIN_UNUSED = 1e-11  # relative: the part of the budget that an anchor leaves unused
MAX_LAM = 1e13  # an unknown lam grows without bound if the budget is infeasible
MAX_VANISHING_RATIO = 0.8
MAX_VANISHING_X = 1e-2  # relative
SIGNS = np.array([[1.0], [-1.0]])


class Step(NamedTuple):
    theta: Array
    f: Array
    c: Array
    x: Array
    z: Array
    growth: float  # the relative change in lam
    max_length: float  # at which some x or z reaches zero


def solve_by_interior_point(
    problem: LinearProblem, theta: Array, width: float, unit: float, deadline: Deadline
) -> Iterate:
    """From a θ whose residuals are right to about `width`. `unit` is the magnitude of a typical f.

    A variable that is found to be at a bound is returned exactly there.
    """
    residual = problem.q - problem.multiply(theta)
    x, z = _choose_start(problem, residual, width)
    c = np.where(x[0] < x[1], problem.lower + x[0], problem.upper - x[1])
    previous_x = x
    anchor = None
    tolerance = COMPLEMENTARITY_TOLERANCE if problem.budget is None else BUDGET_TOLERANCE
    for _ in range(MAX_STEPS):
        gap = float(np.vdot(x, z))
        relative_x = x / np.minimum(problem.ranges, np.abs(c).max())
        z_unit = min(max(30 * z.max(), COMPLEMENTARITY_TOLERANCE * unit), unit)
        is_converged = not np.minimum(relative_x, z / z_unit).max() > tolerance
        offset = 0.0
        if problem.budget is not None:
            size = (abs(problem.fixed @ theta) + unit * problem.ranges.sum()) / problem.lam  # of the loss
            if problem.budget - problem.compute_loss(theta, residual) > MIN_UNUSED * size:
                anchor = theta
            # Every large lam has the least loss. Unless that is 0, a little more selects the smallest lam.
            if anchor is None and abs(problem.budget) > BUDGET_OFFSET * size:
                offset = BUDGET_OFFSET * size
                is_converged = is_converged and not gap > problem.lam * offset / 2
        if is_converged or not deadline.should_continue("interior point", "gap", gap):
            break
        point = (problem, theta, residual, c, x, z)
        system = (
            NewtonSystem(*point) if problem.budget is None else BudgetSystem(problem.budget + offset, *point)
        )
        predictor = system.compute_step(np.zeros(x.shape))
        t = min(predictor.max_length, 1.0)
        centring = (np.vdot(x + t * predictor.x, z + t * predictor.z) / np.float64(gap)) ** 3
        step = system.compute_step((centring * gap / x.size - predictor.x * predictor.z) / x)
        t = min(0.99 * step.max_length, 1)
        if not t > 1e-8:
            break
        theta = theta + t * step.theta
        residual = residual - t * step.f
        c = c + t * step.c
        previous_x = x
        x = x + t * step.x
        z = z + t * step.z
        if step.growth:
            problem = problem.scale_lam(1 + t * step.growth)
            if problem.lam > MAX_LAM:
                break
    at_bound = relative_x < np.minimum(-SIGNS * residual / z_unit, 0.5)
    if len(c) - np.count_nonzero(at_bound) > len(theta):  # degenerate: both members of a pair can be zero
        # Tapia's indicator: such an x still halves at each step, and that of a free variable has settled.
        is_vanishing = (x < MAX_VANISHING_RATIO * previous_x) & (relative_x < MAX_VANISHING_X)
        at_bound |= is_vanishing | (relative_x < COMPLEMENTARITY_TOLERANCE)
    c = np.select(at_bound, [problem.lower, problem.upper], c)
    return Iterate(theta, c, problem.lam, anchor)


def _choose_start(problem: LinearProblem, residual: Array, width: float) -> tuple[Array, Array]:
    """x and z, with about equal products x∘z however the weights differ."""
    ranges = problem.ranges
    typical_range = np.partition(ranges, len(ranges) // 2)[len(ranges) // 2]
    x = ranges * (SIGNS * (residual / width) + 0.5).clip(0.2, 0.8)
    if (is_large := ranges > 2 * typical_range).any():  # these start near their bound of lesser magnitude
        is_positive = problem.lower + problem.upper > 0
        inner = np.array([is_positive, ~is_positive])
        x = np.where(is_large, np.where(inner, typical_range, ranges - typical_range), x)
    z = width * typical_range / 4 / x
    return x, z + np.clip(-SIGNS * residual, 0, 10 * z)


class NewtonSystem:
    """The KKT conditions, linearised at one point, with all but Δθ eliminated."""

    def __init__(
        self, problem: LinearProblem, theta: Array, residual: Array, c: Array, x: Array, z: Array
    ) -> None:
        self.problem = problem
        self.theta = theta
        self.residual = residual
        self.c = c
        self.x = x
        self.z = z
        self.ratio = z / x
        self.weights = 1 / (self.ratio[0] + self.ratio[1])
        self.L = problem.factor_normal_matrix(problem.compute_normal_matrix(self.weights))

    def compute_step(self, target_z: Array) -> Step:
        """The step towards products x∘z equal to the present x times `target_z`."""
        problem = self.problem
        right = self.residual + target_z[0] - target_z[1]
        descent = problem.compute_descent(self.c + self.weights * right, self.theta)
        dtheta, df, dc, growth = self._solve(descent, right, target_z)
        dx = SIGNS * (dc - growth * np.array([problem.lower, problem.upper]) if growth else dc)
        dz = target_z - self.z - self.ratio * dx
        max_length = -1 / min(np.minimum(dx / self.x, dz / self.z).min(), -0.5)
        return Step(dtheta, df, dc, dx, dz, growth, max_length)

    def _solve(self, descent: Array, right: Array, _target_z: Array) -> tuple[Array, Array, Array, float]:
        """Δθ, Δf, Δc and the relative change in lam."""
        dtheta = lapack.dpotrs(self.L, descent, lower=1)[0]
        df = self.problem.multiply(dtheta)
        return dtheta, df, self.weights * (right - df), 0.0


class BudgetSystem(NewtonSystem):
    """The same, bordered by the unknown lam and the equation loss = lam·budget."""

    def __init__(self, budget: float, problem: LinearProblem, *point: Array) -> None:
        super().__init__(problem, *point)
        self.budget = budget
        self.dc_per_growth = self.weights * (self.ratio[0] * problem.lower + self.ratio[1] * problem.upper)
        self.border = problem.multiply_transposed(self.dc_per_growth) + problem.fixed
        self.solved_border = lapack.dpotrs(self.L, self.border, lower=1)[0]
        curvature = (self.weights * self.ratio[0] * self.ratio[1]) @ problem.ranges**2
        self.schur_complement = curvature + self.border @ self.solved_border

    def _solve(self, descent: Array, right: Array, target_z: Array) -> tuple[Array, Array, Array, float]:
        problem = self.problem
        loss = problem.upper @ target_z[1] - problem.lower @ target_z[0] - problem.fixed @ self.theta
        excess = loss - problem.lam * self.budget + self.dc_per_growth @ right
        growth = float((excess - self.solved_border @ descent) / self.schur_complement)
        dtheta, df, dc, _ = super()._solve(descent + growth * self.border, right, target_z)
        return dtheta, df, dc + growth * self.dc_per_growth, growth
