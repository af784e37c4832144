"""The proximal Newton method for Σwᵢ·loss(fᵢ) + ridge·‖β‖₁, on a working set of columns."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from karush.core.arrays import EPS, Array, Matrix
from karush.core.deadline import Deadline
from karush.duality.candidate import Candidate
from karush.duality.families import LassoHinge
from karush.duality.families.smooth import SmoothFamily
from karush.duality.losses import MarginLoss, QuadraticHingeLoss
from karush.duality.rounding import TINY, estimate_feature_sum_error
from karush.solvers.native.lasso_model import DAMPING, LassoModel, compute_violations
from karush.solvers.native.products import DesignMatrix

MIN_WORKING_COLUMNS = 32
NEAR_LIMIT = 0.9  # a column whose correlation is below this fraction of ridge stays out of the working set
MAX_STEPS = 500
LINEAR_STEP = 1e-9  # in f; up to it, r is linear in the step
RESOLUTION = 1e-11  # of the correlations, relative to ridge
RELAXATION = 0.1  # a relaxed ridge is this fraction of the largest correlation
ACTIVITY_DECAY = 0.2
MIN_ACTIVITY = 1e-5
MAX_MODEL_ERROR = 0.3  # relative to ridge; with more, a hinge's step has more weights than active rows
MAX_SHIFT = 1e8  # in units of the last step
FIRST_RIDGE_FRACTION = 1e-3  # of the largest correlation, at which continuation starts
CONTINUATION_FACTOR = 3
CONTINUATION_ACCURACY = 0.05
CONTINUATION_STEPS = 15

type LassoFamily = LassoHinge | SmoothFamily


class ProximalNewton:
    """The variables are θ = (β, b). The working set is kept from one loss to the next."""

    def __init__(self, family: LassoFamily, deadline: Deadline) -> None:
        self.family = family
        self.deadline = deadline
        self.design = DesignMatrix(family.space, family.fit_intercept)
        self.activity = np.zeros(family.space.n)  # 1 in the quadratic part of a hinge, and decaying after it
        self.units = np.append(family.space.units, 1)
        self.transposed = family.space.Phi.T
        self.is_working = np.zeros(len(self.units), dtype=bool)
        self.columns = np.empty(0, dtype=int)
        self.A: Matrix = np.empty((family.space.n, 0))

    def minimize(
        self,
        loss: MarginLoss,
        start: Candidate,
        accuracy: float = RESOLUTION,
        max_steps: int = MAX_STEPS,
        relax: bool = False,
    ) -> Candidate:
        """β, b and r, with the conditions on Xᵀ(w∘r) met to `accuracy` times ridge, or to rounding error.

        With `relax`, early steps use a larger ridge, which keeps them from filling in a wide β.
        """
        family = self.family
        w = family.w
        theta = np.append(start.beta, start.b)
        f = family.space.matvec(start.beta) + start.b
        r = loss.compute_residual(f)
        max_forcing = MAX_MODEL_ERROR / accuracy if isinstance(loss, QuadraticHingeLoss) else np.inf
        size = np.inf
        relaxed_ridge = np.inf if relax else 0.0
        linear_step_count = 0
        previous_error = np.inf
        for _ in range(max_steps):
            c = w * r
            descent = np.append(self.transposed @ c, c.sum() * family.fit_intercept)
            limits = np.append(compute_safe_limits(family, c), 0)
            slope_sum = np.abs(c).sum()
            rounding = EPS * slope_sum * self.units
            tolerances = accuracy * family.ridge + rounding
            tolerances[-1] = max(
                accuracy * min(family.ridge / self.units.max(), slope_sum), 4 * rounding[-1], TINY
            )
            relaxed_ridge = min(relaxed_ridge, RELAXATION * np.abs(descent[:-1]).max())
            limits[:-1] += max(relaxed_ridge - family.ridge, 0)
            errors = compute_violations(theta, descent, limits) / tolerances
            error = errors.max()
            if np.any((errors > 1) & ~self.is_working):
                self._select_columns(theta[:-1], descent[:-1] / limits[:-1])
                size = np.inf if size <= LINEAR_STEP else size
            elif not error > 1 or (linear_step_count > 2 and error >= previous_error / 2):
                break
            if not self.deadline.should_continue("proximal Newton", "step", size):
                break
            previous_error = error
            columns = self.columns
            # Only the signs of large weights matter to the model, and their digits would hide a small step.
            bound = MAX_SHIFT * max(size, EPS) / self.units[columns]
            origin = np.clip(theta[columns], -bound, bound)
            damping = DAMPING * self.units[columns] * (family.ridge + rounding[columns])
            d = w * self._compute_curvature(loss, r)
            model = LassoModel(self.A, d, damping, origin, descent[columns], limits[columns])
            forcing = max(min(min(0.1, size) * error, max_forcing), 0.25)
            try:
                x = model.minimize(forcing * tolerances[columns], self.deadline)
            except TimeoutError:
                break
            df = self.A @ (x - origin)
            size = float(np.max(np.abs(df) / (1 + np.abs(f))))
            if size <= LINEAR_STEP:  # the change in r can be below the precision of f
                t = 1.0
                r = loss.clip_residual(r - loss.apply_hessian(r, df))
                linear_step_count += 1
            else:
                penalty_change = float(model.limits @ (np.abs(x) - np.abs(origin)))
                t, r = _search_line(loss, w, f, df, r, penalty_change)
                if not t:
                    break
            theta[columns] = theta[columns] - origin + (x if t == 1 else origin + t * (x - origin))
            f = f + t * df
            if t == 1:
                self.activity *= ACTIVITY_DECAY
        return Candidate(theta[:-1], theta[-1], r=r)

    def follow_path(self, loss: QuadraticHingeLoss, start: Candidate) -> Iterator[tuple[Candidate, float]]:
        """Approximate minimisers, each with a factor: on ridge while above 1, and then on the width.

        This loss has no curvature beyond the margin, so a step from far away overshoots at many rows. A small
        ridge is therefore approached from larger ones. The solution is piecewise linear in either parameter,
        so each start is extrapolated from the last two solutions.
        """
        family = self.family
        r = loss.compute_residual(family.space.matvec(start.beta) + start.b)
        ratio = FIRST_RIDGE_FRACTION * np.abs(self.transposed @ (family.w * r)).max() / family.ridge
        previous = None
        for exponent in count(int(np.log(np.clip(ratio, 1, 1 / EPS)) / np.log(CONTINUATION_FACTOR)), -1):
            scale = float(CONTINUATION_FACTOR) ** exponent
            scaled = replace(loss, width=loss.width * scale, cap=loss.cap / max(scale, 1))
            point = self.minimize(scaled, start, CONTINUATION_ACCURACY, CONTINUATION_STEPS)
            yield point, scale
            start = point
            if previous is not None and not self.deadline.expired:
                beta = point.beta + (point.beta - previous.beta) / CONTINUATION_FACTOR
                b = point.b + (point.b - previous.b) / CONTINUATION_FACTOR
                start = Candidate(np.where(beta * point.beta > 0, beta, 0), b)
            previous = point

    def _compute_curvature(self, loss: MarginLoss, r: Array) -> Array:
        """A row that has left the quadratic part keeps some curvature, or it would block the next step."""
        curvature = loss.compute_curvature(r)
        if not isinstance(loss, QuadraticHingeLoss):
            return curvature
        self.activity = np.where(curvature > 0, 1, self.activity * (self.activity > MIN_ACTIVITY))
        return self.activity / loss.width

    def _select_columns(self, beta: Array, correlations: Array) -> None:
        """The nonzero weights, and at most as many other columns again, by their correlation over ridge."""
        scores = np.where(beta != 0, np.inf, np.abs(correlations))
        limit = max(2 * int(np.count_nonzero(beta)), MIN_WORKING_COLUMNS)
        is_complete = len(beta) <= limit
        features = np.arange(len(beta)) if is_complete else np.sort(find_largest(scores, NEAR_LIMIT, limit))
        self.columns = np.append(features, len(beta)) if self.family.fit_intercept else features
        self.A = self.design.select_columns(self.columns)
        self.is_working[:] = False
        self.is_working[self.columns] = True


def _search_line(
    loss: MarginLoss, w: Array, f: Array, df: Array, r: Array, penalty_change: float
) -> tuple[float, Array]:
    """A step length t ≤ 1 that meets the weak Wolfe conditions, and its r. The penalty is below its chord."""
    weighted = w * df
    initial_slope = penalty_change - r @ weighted
    rounding = 16 * EPS * (np.abs(r) @ (w * (1 + np.abs(f))))
    value = None
    low = 0.0
    high = 1.0
    t = 1.0
    for _ in range(200):
        trial = loss.compute_residual(f + t * df)
        slope = penalty_change - trial @ weighted
        is_decrease = slope <= rounding  # by convexity
        if not is_decrease:
            value = w @ loss.compute_value(f) if value is None else value
            change = w @ loss.compute_value(f + t * df) - value + t * penalty_change
            is_decrease = change <= 1e-4 * t * initial_slope + rounding + 16 * EPS * value
        if is_decrease:
            low = t
            r = trial
            if t == 1 or slope >= initial_slope / 2:
                break
        else:
            high = t
        t = (low + high) / 2 if low else t / 4
    return low, r


def find_largest(scores: Array, threshold: float, limit: int | np.integer) -> Array:
    """The indices of the largest scores above `threshold`, and at most `limit` of them."""
    indices = np.flatnonzero(scores > threshold)
    return indices if len(indices) <= limit else indices[np.argpartition(-scores[indices], limit)[:limit]]


def compute_safe_limits(family: LassoFamily, c: Array) -> Array:
    """For each column, a limit on |Xᵀc| just below ridge, so that ridge holds in spite of rounding."""
    error = 3 * estimate_feature_sum_error(family.space, c)
    return family.ridge - np.where(error > 1e-11 * family.ridge, np.minimum(error, family.ridge / 2), 0)
