"""Newton steps on explicit features, by the linear solver of the least estimated cost.

The exact step comes from the factored Hessian. The alternative is conjugate gradients, preconditioned by the
Hessian's diagonal, by the factored Hessian of a sample of rows, or by an earlier factor. The number of
products that each needs for a digit is learnt from the steps so far. Costs are in nanoseconds.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from karush.core.arrays import EPS, Array, is_sparse
from karush.core.deadline import Deadline
from karush.duality.families.logistic import LogisticFamily
from karush.duality.losses import scale_rows
from karush.duality.rounding import TINY
from karush.solvers.native.hessians import MAX_DIRECT_UNKNOWNS, Curvature, Inverse, RowSample, factor_hessian
from karush.solvers.native.newton import STEP_TOLERANCE, Direction
from karush.solvers.native.products import DesignMatrix

SAMPLES_PER_UNKNOWN = 10
MIN_PRODUCTS = 4  # a factorisation that costs fewer Hessian products than this is never avoided
MAX_PRODUCTS = 2000  # in one step
PLANNED_DIGITS = 2  # that a preconditioner is expected to serve for
MAX_CONDITION = 1e10  # beyond it, float32 is not used and conjugate gradients are the last resort
MAX_FORCING = 0.2  # the relative residual at which an early step is truncated
FINAL_STEP = 1e-5  # the size of an accurate step after which the error is negligible
GRADIENT_TOLERANCE = 1e-8  # relative to 2·ridge·‖β‖, so that it bounds the relative error of β


@dataclass
class Preconditioner:
    build: Callable[[Curvature], Inverse]
    build_cost: float
    products_per_digit: float  # as last measured


class PrimalStepper:
    """With `exact`, every step factors the Hessian."""

    def __init__(self, family: LogisticFamily, deadline: Deadline, *, exact: bool = False) -> None:
        Phi = family.space.Phi
        self.family = family
        self.deadline = deadline
        self.design = DesignMatrix(family.space, family.fit_intercept)
        self.penalty = np.zeros(self.design.column_count)
        self.penalty[: Phi.shape[1]] = 2 * family.ridge
        class_count = family.loss.output_count
        entry_cost = 1.5 + class_count if is_sparse(Phi) else 0.25 + class_count / 15
        self.product_cost = entry_cost * Phi.size + 2 * family.y.size + 4e4
        self.exact_cost = self._estimate_factor_cost(class_count, math.inf)
        self.is_exact = exact or not family.ridge or self.exact_cost <= MIN_PRODUCTS * self.product_cost
        self.preconditioners = [
            Preconditioner(self._invert_diagonal, 2 * Phi.size, 3.0),
            Preconditioner(self._factor_sample, self._estimate_factor_cost(class_count), 2.0),
        ]
        if class_count > 1:
            self.preconditioners.append(Preconditioner(self._factor_mean, self._estimate_factor_cost(1), 3.0))
        self.previous = Preconditioner(self._invert_diagonal, math.inf, 0.0)
        self.previous_norm = math.inf
        self.norm_weights = np.ones(len(self.penalty))

    def __call__(self, beta: Array, r: Array) -> Direction:
        family = self.family
        c = scale_rows(family.w, r)
        descent = self.design.rmatvec(c)
        descent[: len(beta)] -= 2 * family.ridge * beta
        curvature = Curvature.from_residual(family.loss, family.w, r)
        if not self.is_exact and (self._is_well_conditioned(curvature) or self.exact_cost == math.inf):
            final_norm = self._update_norm(beta, c)
            initial_norm = self._compute_norm(descent)
            # Products are approximate, so only a short solve, or one that meets rounding error, is the last.
            is_last = not self.previous_norm / 2 > initial_norm > 100 * final_norm
            if initial_norm <= final_norm:
                return Direction(0 * beta, 0.0, np.zeros(r.shape))
            best, *others = sorted([self.previous, *self.preconditioners], key=self._estimate_cost)
            if self._estimate_cost(best) < self.exact_cost:
                inverse = best.build(curvature)
                budget = min(self.exact_cost, *(self._estimate_cost(other) for other in others))
                step, norm, rate = self._solve(curvature, inverse, descent, final_norm, budget)
                best.products_per_digit = rate
                self.previous = Preconditioner(lambda _: inverse, 0.0, rate)
                return self._build_direction(step, FINAL_STEP if is_last and norm <= final_norm else 0.0)
        inverse = factor_hessian(self.design.A, curvature, self.penalty)
        self.previous = Preconditioner(lambda _: inverse, 0.0, 1.0)
        self.previous_norm = self._compute_norm(descent)
        return self._build_direction(inverse(descent), FINAL_STEP if family.ridge else STEP_TOLERANCE)

    def _solve(
        self, curvature: Curvature, inverse: Inverse, descent: Array, final_norm: float, budget: float
    ) -> tuple[Array, float, float]:
        """The step, the norm of its residual, and the products per digit. It ends when `budget` is spent."""
        multiply_hessian = self.design.build_hessian_product(curvature, self._is_well_conditioned(curvature))
        trace = curvature.diagonal.sum()
        step = np.zeros(descent.shape)
        residual = descent
        direction = step
        previous_product = np.inf
        decrement = 0.0
        initial_norm = self._compute_norm(descent)
        norm = initial_norm
        product_count = 0
        min_forcing = (initial_norm / self.previous_norm) ** 2  # the rule of Eisenstat and Walker
        self.previous_norm = initial_norm
        while product_count < min(max(budget / self.product_cost, MIN_PRODUCTS), MAX_PRODUCTS):
            z = inverse(residual)
            product = float(np.vdot(residual, z))
            direction = z + product / previous_product * direction
            previous_product = product
            image = multiply_hessian(direction) + scale_rows(self.penalty, direction)
            product_count += 1
            t = product / np.vdot(direction, image)
            if not 0 < t < np.inf:
                break
            step = step + t * direction
            residual = residual - t * image
            decrement += t * product
            norm = self._compute_norm(residual)
            # The quadratic model's relative error is about the root mean square of the change in f.
            forcing = min(MAX_FORCING, max(min_forcing, np.sqrt(decrement / trace) / 5))
            is_stagnant = product_count * t * product <= forcing * decrement  # the rule of Nash and Sofer
            if is_stagnant or norm <= max(forcing * initial_norm, final_norm / 2):
                break
            if not self.deadline.should_continue("conjugate gradients", "residual", norm):
                break
        return step, norm, product_count / max(float(np.log10(initial_norm / np.float64(norm))), 0.1)

    def _is_well_conditioned(self, curvature: Curvature) -> bool:
        """By the Hessian's trace over its least eigenvalue, which bounds its condition number."""
        trace = np.sum(self.family.space.diagonal @ curvature.diagonal)
        return bool(trace < MAX_CONDITION * 2 * self.family.ridge)

    def _update_norm(self, beta: Array, c: Array) -> float:
        """Weight the gradient's entries by the accuracy that each can reach, and return the final norm."""
        tolerance = GRADIENT_TOLERANCE * 2 * self.family.ridge * math.sqrt(np.vdot(beta, beta))
        tolerances = EPS * np.abs(c).sum() * self.design.units + TINY
        tolerances[: len(beta)] += tolerance
        tolerances[len(beta) :] += tolerance / self.family.space.radius
        self.norm_weights = tolerances.max() / tolerances
        return float(tolerances.max())

    def _compute_norm(self, descent: Array) -> float:
        weighted = scale_rows(self.norm_weights, descent)
        return math.sqrt(np.vdot(weighted, weighted))

    def _build_direction(self, theta: Array, tolerance: float) -> Direction:
        if theta.ndim == 2:  # the optimal β sums to zero over the classes
            theta = theta - theta.mean(axis=1, keepdims=True)
        beta = theta[: self.design.feature_count]
        b = theta[-1] if self.family.fit_intercept else 0.0
        return Direction(beta, b, self.design.multiply_features(beta), tolerance)

    def _invert_diagonal(self, curvature: Curvature) -> Inverse:
        """Jacobi's preconditioner for centred columns, since their mean is coupled to the intercept."""
        d = curvature.compute_class_mean()
        total = d.sum() + TINY
        squares = self.design.sum_squares(d)
        if not self.family.fit_intercept:
            return partial(scale_rows, 1 / (squares + self.penalty))
        means = self.design.rmatvec(d)[:-1] / total
        variances = np.maximum(squares - total * means**2, 64 * EPS * squares)
        scales = 1 / np.append(variances + self.penalty[:-1], total)

        def apply_inverse(residual: Array) -> Array:
            z = residual.copy()
            z[:-1] -= np.multiply.outer(means, z[-1])
            z = scale_rows(scales, z)
            z[-1] -= means @ z[:-1]
            return z

        return apply_inverse

    def _factor_sample(self, curvature: Curvature) -> Inverse:
        """Rows count by their curvature and their norm."""
        space = self.family.space
        importance = space.diagonal / (space.diagonal.mean() or 1) + 1
        trace = np.sum(importance @ curvature.diagonal)
        floor = trace / (SAMPLES_PER_UNKNOWN * curvature.t[0].size * len(self.penalty)) / importance
        sample = RowSample(floor, floor * np.random.default_rng(0).random(space.n))
        return factor_hessian(self.design.A, curvature, self.penalty, sample)

    def _factor_mean(self, curvature: Curvature) -> Inverse:
        """One factor for all classes, from their mean curvature."""
        return self._factor_sample(Curvature(curvature.compute_class_mean()))

    def _estimate_cost(self, preconditioner: Preconditioner) -> float:
        return (
            preconditioner.build_cost + PLANNED_DIGITS * preconditioner.products_per_digit * self.product_cost
        )

    def _estimate_factor_cost(self, class_count: int, rows_per_unknown: float = SAMPLES_PER_UNKNOWN) -> float:
        Phi = self.family.space.Phi
        n = Phi.shape[0]
        q = len(self.penalty)
        order = class_count * q
        if order > MAX_DIRECT_UNKNOWNS:
            return math.inf
        pair_count = max(class_count * (class_count - 1) // 2, 1)
        row_length = Phi.size / n
        row_cost = row_length**2 / 2 + 8 * row_length if is_sparse(Phi) else q**2 / 35 + 1.5 * q
        row_count = min(rows_per_unknown * order, n * pair_count)
        return row_count * row_cost + pair_count * (2 * n + 5e4) + 5 * order**2 + order**3 / 100
