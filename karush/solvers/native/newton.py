"""Newton's method for Σwᵢ·loss(fᵢ) + ridge·‖β‖²."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from karush.core.arrays import Array
from karush.core.deadline import Deadline
from karush.duality.families.logistic import LogisticFamily
from karush.duality.losses import scale_rows
from karush.kernels.spaces import Space

STEP_TOLERANCE = 1e-8  # a step this small leaves an error of about its square
ROUNDING_STEP = 1e-5  # below it, a step that is no smaller than the last is rounding error
SAFE_STEP = 0.25  # in f: the curvature changes so little along it that the full step is a descent step
MAX_STEP_LENGTH = 4.0


class Direction(NamedTuple):
    beta: Array
    b: Array | float
    g: Array
    tolerance: float = STEP_TOLERANCE  # the size up to which this step is the last; 0 for a truncated one


type Stepper = Callable[[Array, Array], Direction]  # from β and r


def minimize_by_newton(
    space: Space,
    family: LogisticFamily,
    beta: Array,
    b: Array | float,
    stepper: Stepper,
    deadline: Deadline,
    final_size: float = 0.0,
) -> tuple[Array, Array | float, Array]:
    """The minimiser (β, b) in `space` and its r, from a start. A step of `final_size` in f ends it early."""
    loss = family.loss
    ridge = family.ridge
    g = space.matvec(beta)
    f = g + b
    r = loss.compute_residual(f)
    previous_size = np.inf
    for _ in range(300 if ridge else 60):
        try:
            step = stepper(beta, r)
        except TimeoutError:
            break
        df = step.g + step.b
        size = float(np.abs(df).max())
        if size <= ROUNDING_STEP * (1 + np.abs(f).max()):
            size = float(np.max(np.abs(df) / (1 + np.abs(f))))
        if size <= step.tolerance or (step.tolerance and previous_size <= size <= ROUNDING_STEP):
            # The change in r can be below the precision of f.
            return beta + step.beta, b + step.b, r - loss.apply_hessian(r, df)
        if size <= SAFE_STEP:
            t = 1.0
            r = loss.compute_residual(f + df)
        else:
            cross = 2 * ridge * space.compute_inner_product(step.beta, beta, g)
            square = 2 * ridge * space.compute_inner_product(step.beta, step.beta, step.g)
            t, r = _search_line(family, f, df, r, cross, square)
            if not t:
                break
        beta = beta + t * step.beta
        b = b + t * step.b
        g = g + t * step.g
        f = g + b
        previous_size = size if step.tolerance else np.inf
        if size <= final_size or not deadline.should_continue("Newton", "step", size):
            break
    return beta, b, r


def _search_line(
    family: LogisticFamily, f: Array, df: Array, r: Array, cross: float, square: float
) -> tuple[float, Array]:
    """A step length t and its r, by bisection on the slope. The penalty's slope is cross + t·square.

    The curvature changes by at most exp(2t·max|df|), so the objective first falls by a multiple of
    slope/max|df|. A positive slope is accepted only if it is too small to undo that.
    """
    weighted = scale_rows(family.w, df)
    initial_slope = cross - np.vdot(r, weighted)
    if not initial_slope < 0:
        return 0.0, r
    max_slope = -0.05 * initial_slope / (1 + np.abs(df).max())
    low = 0.0
    high = np.inf
    t = 1.0
    for _ in range(100):
        trial = family.loss.compute_residual(f + t * df)
        slope = cross + t * square - np.vdot(trial, weighted)
        if t * slope <= max_slope:
            low = t
            r = trial
            if slope >= initial_slope / 4 or t >= (MAX_STEP_LENGTH if family.ridge else 1):
                break
        else:
            high = t
        t = min(2 * t, (low + high) / 2)
    return low, r
