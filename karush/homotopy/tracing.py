"""`ks.path`: trace the solution from lam = 0 upwards, and keep only the part that is certified."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array, Matrix, compute_column_maxima
from karush.core.data import Data
from karush.core.deadline import Deadline
from karush.core.errors import NotCertifiedError
from karush.core.parameters import positive
from karush.core.threads import limit_blas_threads
from karush.duality.candidate import Candidate
from karush.duality.families import Margin
from karush.formulations import Penalized
from karush.homotopy import loops
from karush.homotopy.bases import MAX_FEATURE_ROWS, check_row_count
from karush.homotopy.history import PathHistory
from karush.homotopy.result import COMPLETE, LAM_MAX, ROUNDING, TIME_LIMIT, Path
from karush.homotopy.state import HomotopyState
from karush.kernels.definitions import Kernel, Linear, as_kernel
from karush.solvers.auto import find_best_attempt
from karush.solvers.certification import certify
from karush.solvers.solving import check_tol

CHECK_INTERVAL = 100  # steps
MAX_STEPS_PER_ROW = 500  # far more than a path has; it only rules out an infinite loop
MAX_RESTARTS = 60
RESTART_OFFSETS = (0.0, 0.0, 1e-10, 1e-8)  # of successive restarts at one lam, relative to it
MIN_PROGRESS = 1e-6  # the relative rise in lam after which the offsets start again
ZERO_TOLERANCE = 1e-11  # relative to its terms, a sum this small is zero
SAFETY_FACTOR = 0.7  # checks require this fraction of tol, since rounding varies that much between them
END_TOLERANCE = 0.05  # the accuracy, relative to lam, to which the end that rounding sets is located


def path(
    X: ArrayLike | Matrix,
    y: ArrayLike,
    *,
    kernel: Kernel | str | Callable[..., Array] = Linear(),  # noqa: B008  (kernels are frozen)
    weights: ArrayLike | None = None,
    lam_max: float = math.inf,
    tol: float = 1e-8,
    time_limit: float | None = None,
) -> Path:
    """Compute the soft-margin SVM's solution for every lam: the regularisation path.

    For each lam up to `lam_max` it solves the problem of `Penalized(lam)`::

        minimise  ½‖β‖² + lam·Σ wᵢξᵢ   subject to  yᵢf(xᵢ) ≥ 1 − ξᵢ,  ξᵢ ≥ 0

    α and β are piecewise linear in lam, with a breakpoint wherever a data point enters or leaves the margin.

    Parameters
    ----------
    X : array_like, sparse matrix or DataFrame of shape (n, p)
        The data points, or their Gram matrix if the kernel is precomputed. At most 6,000 rows, or 20,000
        if the kernel has at most 200 explicit features.
    y : array_like of shape (n,)
        Labels of two classes.
    kernel : Kernel, str or callable, default Linear()
        The kernel, such as `ks.RBF()` or "rbf".
    weights : array_like of shape (n,), optional
        The nonnegative weights w. The default is 1 for each data point.
    lam_max : float, default inf
        The lam at which to stop.
    tol : float, default 1e-8
        The relative duality gap to which solutions are certified. The path ends, with the status
        "rounding", where rounding error exceeds it.
    time_limit : float, optional
        The limit in seconds. When it expires, the part certified so far is returned with the status
        "time limit".

    Returns
    -------
    Path
        The breakpoints and events. Its `at` gives the certified solution at any lam or budget.

    Raises
    ------
    ValueError
        If the data or a parameter is invalid, or there are too many rows.
    NotCertifiedError
        If the time limit expires while the kernel is being set up, before the path has a first point.

    Examples
    --------
    >>> import karush as ks
    >>> path = ks.path([[-3], [-1], [1], [3]], [-1, -1, 1, 1])
    >>> (24 * path.breakpoints).round(6).tolist()
    [1.0, 4.0, 12.0]
    >>> path.at(lam=0.3).beta.round(6).tolist()
    [0.6]
    """
    problem = Penalized(kernel=as_kernel(kernel))
    lam_max = positive("lam_max", lam_max, infinite=True)
    tol = check_tol(tol)
    time_limit = None if time_limit is None else positive("time_limit", time_limit, infinite=True)
    with Deadline(time_limit) as deadline:
        data = problem.data(X, y, weights)
        check_row_count(len(data.active_indices), MAX_FEATURE_ROWS)
        # The path certifies its solutions later, so it must own the data.
        data = replace(data, X=data.X.copy(), weights=data.weights.copy())
        try:
            tracer = PathTracer(problem, data, tol, deadline)
            with limit_blas_threads(), np.errstate(all="ignore"):
                status = tracer.trace_path(lam_max)
        except TimeoutError as error:
            if not deadline.expired:  # it comes from the user's kernel function
                raise
            raise NotCertifiedError(f"{error} The kernel was still being set up. Raise time_limit.") from None
    return Path(problem.kernel, tracer.space, data, tracer.history, status, tol, tracer.restart_count)


class Checkpoint(NamedTuple):
    """The last point that was certified."""

    lam: float
    budget: float
    point: Candidate
    breakpoint_count: int  # before it


class PathTracer:
    """Steps from event to event. After a failed check it rolls back, and restarts from a new solve."""

    def __init__(self, problem: Penalized, data: Data, tol: float, deadline: Deadline) -> None:
        self.problem = problem
        self.data = data
        self.tol = tol
        self.deadline = deadline
        self.space = problem.space(data)
        self.state = HomotopyState(self.space, data)
        self.history = PathHistory(data.weights)
        self.restart_count = 0
        self.steps_left = MAX_STEPS_PER_ROW * self.space.n
        self.failed_lam = -1.0  # the largest at which a check failed; up to it, every step is checked
        self.max_step = math.inf  # for those steps
        self.rounding_dominates = False  # at the last check, rounding error alone exceeded the tolerance

    def trace_path(self, lam_max: float) -> str:
        """Fill the history, and return the status."""
        self.state.start_at_zero()
        self._save_checkpoint()
        try:
            return self._trace_with_restarts(lam_max)
        except TimeoutError:
            if not self.deadline.expired:
                raise
            self._roll_back()
            return TIME_LIMIT

    def _trace_with_restarts(self, lam_max: float) -> str:
        lam_scale = 1 / (self.space.radius**2 * self.data.weights.sum())  # below this lam, f varies little
        offsets = iter(RESTART_OFFSETS)
        restart_lam = 0.0
        while (status := self._trace_segments(lam_max)) is None:
            lam = self.checkpoint.lam
            self._roll_back()
            if self.rounding_dominates and self.state.lam <= lam * (1 + END_TOLERANCE):
                return ROUNDING
            self.failed_lam = max(self.failed_lam, self.state.lam)
            self.max_step = min((self.state.lam - lam) / 4 or math.inf, max(lam, lam_scale))
            if lam > restart_lam * (1 + MIN_PROGRESS):
                offsets = iter(RESTART_OFFSETS)
                restart_lam = lam
            if not any(self._restart_at(min(lam * (1 + offset), lam_max)) for offset in offsets):
                return TIME_LIMIT if self.deadline.expired else ROUNDING
        return status

    def _trace_segments(self, lam_max: float) -> str | None:
        """Return the status at the end of the path, or None if a check fails."""
        state = self.state
        is_first = True
        while self.steps_left:
            self.steps_left -= 1
            if not state.update_slopes(self.deadline):
                return self._finish_path(TIME_LIMIT) if self.deadline.expired else None
            roles = loops.assign_roles(state.slopes.rounding_error, *state.segment)
            if is_first or (roles != self.history.roles).any():
                self.history.add_breakpoint(state.lam, state.budget, state.candidate, roles)
            is_first = False
            if (ray := state.find_ray()) is not None and self._leaves_beta_unchanged(ray):
                return self._finish_path(COMPLETE, np.abs(ray))
            if status := self._take_step(lam_max):
                return self._finish_path(status)
            is_due = self.steps_left % CHECK_INTERVAL == 0 or self.checkpoint.lam <= self.failed_lam
            if is_due and not self._check_state():
                return None
        return None

    def _take_step(self, lam_max: float) -> str | None:
        """Move to the next event, or as near as is allowed. Return the status if the path ends there."""
        state = self.state
        max_step = self.max_step if self.checkpoint.lam <= self.failed_lam else math.inf
        remaining = lam_max - state.lam
        rounding_limit = state.basis.compute_max_step(state.c, state.d, self.tol)
        step = min(loops.find_next_event(*state.segment), max_step, remaining, rounding_limit)
        if step == math.inf:  # no event was found, but slopes below the rounding error may cause one
            rounding_limit = self.tol / (loops.ERROR_AMPLIFICATION * state.slopes.rounding_error or math.inf)
            step = rounding_limit
        state.advance_lam(step)
        self.max_step *= 2 if step == max_step else 1
        if step == remaining:
            state.lam = lam_max
            return LAM_MAX
        return ROUNDING if step == rounding_limit else None

    def _leaves_beta_unchanged(self, ray: Array) -> bool:
        """If Σ rayᵢφ(xᵢ) = 0, no lam has a smaller budget, and the path is complete."""
        if not ray.any():
            return True
        span = self.space.get_span()
        tolerance = ZERO_TOLERANCE * compute_column_maxima(span) * np.abs(ray).sum()
        return bool(np.all(np.abs(span.T @ ray) <= tolerance))

    def _check_state(self) -> bool:
        """Certify the current point, and check the drift of its incrementally updated residuals."""
        if self.state.lam > 0:
            tol = SAFETY_FACTOR * self.tol
            certified = certify(Margin(self.space, self.data, self.state.lam), self.state.candidate, tol)
            drift = np.ptp(self.data.y - certified.g - self.state.r)
            self.rounding_dominates = certified.certificate.rounding > tol
            if not (certified.certificate.optimal and drift <= 4 * tol):
                return False
        self._save_checkpoint()
        return True

    def _save_checkpoint(self) -> None:
        state = self.state
        self.checkpoint = Checkpoint(state.lam, state.budget, state.candidate, len(self.history.breakpoints))

    def _finish_path(self, status: str, ray: Array | None = None) -> str | None:
        if not self._check_state():
            return None
        self._roll_back()
        self.history.ray = ray
        return status

    def _roll_back(self) -> None:
        """End the history at the checkpoint."""
        lam, budget, point, breakpoint_count = self.checkpoint
        self.history.truncate_to(breakpoint_count)
        self.history.add_breakpoint(lam, budget, point, self.history.roles)

    def _restart_at(self, lam: float) -> bool:
        """Set the state to a new solution, if one can be certified."""
        if self.deadline.expired or not self.steps_left or self.restart_count == MAX_RESTARTS:
            return False
        self.restart_count += 1
        if lam == 0:
            self.state.start_at_zero()
            return True
        problem = replace(self.problem, lam=lam)
        family = problem.family(self.space, self.data)
        start = Candidate(alpha=self.checkpoint.point.alpha, lam=lam)
        attempt = find_best_attempt(problem, family, self.tol, self.deadline, start, fallback=False)
        if attempt is None or not attempt.optimal:
            return False
        self.state.start_at_solution(attempt.certified)
        return True
