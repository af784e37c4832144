"""The result of `ks.path`: breakpoints, solutions, and the map between lam and the budget."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from karush.core.arrays import Array
from karush.core.data import Data, is_standardized
from karush.core.deadline import Deadline
from karush.core.errors import NoSolutionError, NotCertifiedError
from karush.core.parameters import positive
from karush.display.result import Result, Table
from karush.duality.candidate import Candidate
from karush.duality.rounding import estimate_margin_error
from karush.formulations import Penalized, SlackBudget
from karush.homotopy.history import ROLE_NAMES, Event, PathHistory
from karush.kernels.definitions import Kernel, Precomputed
from karush.kernels.spaces import Space
from karush.models.solution import Solution, SolverStats
from karush.solvers.auto import Attempt, find_best_attempt
from karush.solvers.certification import certify

COMPLETE = "complete"
LAM_MAX = "lam_max"
ROUNDING = "rounding"
TIME_LIMIT = "time limit"
BUDGET_TOL = 1e-6  # the budget form's gap divides the rounding error by ‖β‖², so it has fewer digits
PLATEAU_TOLERANCE = 1e-11  # a budget this near, relatively, to a constant segment's value is taken as equal
MAX_LAM_SHIFT = 1e-10  # relative
INTERPOLATED = SolverStats("path", "interpolated")


@dataclass(frozen=True, repr=False, eq=False)
class Path(Result):
    """The regularisation path of a soft-margin SVM: the result of `ks.path`.

    α, β and the budget Σwξ are linear in lam from one breakpoint to the next.

    Parameters
    ----------
    kernel : Kernel
        The kernel.
    space : Space
        The data points in the kernel's feature space.
    data : Data
        The path's own copy of the data.
    history : PathHistory
        The solution at each breakpoint.
    status : {"complete", "lam_max", "rounding", "time limit"}
        Whether the path covers every lam, or else what ended it.
    tol : float
        The relative duality gap to which `at` certifies a solution.
    restarts : int
        The number of times that a failed check made the path continue from a new solve.
    shown : int or None, default 5
        The number of events printed at each end. None prints all.

    Attributes
    ----------
    kernel, status, tol, restarts
        The parameters above.
    breakpoints : ndarray
        The values of lam at which a data point enters or leaves the margin.
    events : tuple of Event
        The changes of role at those values.
    first_roles : dict
        The role of each data point before the first breakpoint, by row index.
    lam_end : float
        The largest lam that the path covers.
    reason : str
        Why it ends there.

    Examples
    --------
    >>> import karush as ks
    >>> path = ks.path([[-3], [-1], [1], [3]], [-1, -1, 1, 1])
    >>> path.status, len(path.events), path.events[0].after
    ('complete', 6, 'on the margin')
    >>> round(path.budget(0.3), 6)
    0.8
    >>> [round(lam, 6) for lam in path.lam(4 / 3)]
    [0.041667, 0.166667]
    """

    kernel: Kernel
    space: Space
    data: Data
    history: PathHistory
    status: str
    tol: float
    restarts: int
    shown: int | None = 5

    @property
    def lam_end(self) -> float:
        """The largest lam that the path covers; infinity if it is complete."""
        return math.inf if self.status == COMPLETE else float(self._lams[-1])

    @property
    def reason(self) -> str:
        """Why the path ends at `lam_end`."""
        if self.status == ROUNDING:
            return f"Beyond it, rounding leaves no answer certified to tol = {self.tol:g}. {self._advice}"
        return {
            COMPLETE: "No row changes its role after the last breakpoint.",
            LAM_MAX: "It reached lam_max. Raise lam_max to continue.",
            TIME_LIMIT: "The time limit ran out. Raise time_limit to continue.",
        }[self.status]

    @cached_property
    def events(self) -> tuple[Event, ...]:
        """Every change of role as (lam, row, before, after), ordered by lam and then by row."""
        return self.history.list_events(self.data.active_indices)

    @property
    def breakpoints(self) -> Array:
        """The values of lam at which a row enters or leaves the margin, in ascending order."""
        return np.unique([event.lam for event in self.events])

    @property
    def first_roles(self) -> dict[int, str]:
        """The role of each row of positive weight before the first breakpoint."""
        roles = self.history.get_roles_before(int(np.searchsorted(self._lams, 0, side="right")))
        return {int(row): ROLE_NAMES[role] for row, role in zip(self.data.active_indices, roles, strict=True)}

    def budget(self, lam: float) -> float:
        """Compute the total slack Σwξ at lam: the budget at which `SlackBudget` has the same solution.

        Parameters
        ----------
        lam : float
            A value from 0 to `lam_end`.

        Returns
        -------
        float
            The budget, which never rises with lam.

        Raises
        ------
        ValueError
            If `lam` is negative or beyond `lam_max`.
        NotCertifiedError
            If `lam` is beyond an end that rounding or the time limit set.
        """
        return float(np.interp(self._check_lam(positive("lam", lam, zero=True, infinite=True)), *self._curve))

    def lam(self, budget: float) -> tuple[float, float]:
        """Find the interval of lam whose solutions have this budget.

        Parameters
        ----------
        budget : float
            The total slack Σwξ.

        Returns
        -------
        tuple of float
            The least and the greatest such lam, up to `lam_end`. They differ where the budget is constant.
            A budget that is more than β = 0 needs gives (0, 0).

        Raises
        ------
        NoSolutionError
            If no classifier has so little slack.
        ValueError
            If `budget` is negative, or needs a lam beyond `lam_max`.
        NotCertifiedError
            If it needs a lam beyond an end that rounding or the time limit set.
        """
        budget = positive("budget", budget, zero=True)
        lams, budgets = self._curve
        is_equal = np.abs(budgets - budget) <= PLATEAU_TOLERANCE * budgets
        is_constant = np.append(budgets[1:] == budgets[:-1], self.status == COMPLETE)  # on the next segment
        if len(plateau := np.flatnonzero(is_equal & is_constant)):
            return float(lams[plateau[0]]), float(np.append(lams, math.inf)[plateau[-1] + 1])
        if budget < budgets[-1] and not is_equal[-1]:
            if self.history.ray is None:
                self._raise_out_of_range(f"budget = {budget:g}")
            raise NoSolutionError(
                f"budget = {budget:g} is too small: every classifier needs a total slack of at least "
                f"{budgets[-1]:.10g}, where the path ends. Raise the budget to that.",
                self.data.scatter_to_all_rows(self.history.ray),
            )
        lam = float(np.interp(-budget, -budgets, lams))
        return lam, lam

    def at(self, *, lam: float | None = None, budget: float | None = None) -> Solution:
        """Interpolate and certify the solution at one lam or one budget.

        Parameters
        ----------
        lam : float, optional
            Solve `Penalized(lam)`, to a relative gap of `tol`.
        budget : float, optional
            Solve `SlackBudget(budget)`, to a relative gap of max(tol, 1e-6). If that cannot be certified,
            the result is the solution of `Penalized` at the matching lam, as its `problem` and notes say.

        Returns
        -------
        Solution
            A solution that is certified optimal.

        Raises
        ------
        ValueError
            Unless exactly one of `lam` and `budget` is given, or if it is beyond `lam_max`.
        NoSolutionError
            If the budget is infeasible, or lam is infinite and the classes are not separable.
        NotCertifiedError
            If it is beyond an end that rounding or the time limit set, or the certificate fails.
        """
        if lam is not None and budget is None:
            return self._solve_penalized(Penalized(lam=lam, kernel=self.kernel))
        if budget is not None and lam is None:
            return self._solve_slack_budget(SlackBudget(budget=budget, kernel=self.kernel))
        raise ValueError("Give one of lam and budget, as in at(lam=1) or at(budget=10).")

    def _solve_penalized(self, problem: Penalized) -> Solution:
        family = problem.family(self.space, self.data)
        point = self._interpolate_point(self._check_lam(problem.lam))
        best = Attempt(certify(family, point, self.tol), INTERPOLATED)
        if not best.optimal:
            start = best.certified.point
            best = find_best_attempt(problem, family, self.tol, Deadline(), start, fallback=False) or best
        solution = Solution.from_point(problem, family, best.certified, best.run)
        if not solution.certificate.optimal:
            message = f"The path's answer to {problem} could not be certified: {solution.certificate.reason}"
            raise NotCertifiedError(f"{message.rstrip('.')}. {self._advice}", solution)
        return solution

    def _solve_slack_budget(self, problem: SlackBudget) -> Solution:
        lam, greatest_lam = self.lam(problem.budget)
        family = problem.family(self.space, self.data)
        point = self._interpolate_within_budget(lam) if lam else Candidate()
        certified = certify(family, point, max(self.tol, BUDGET_TOL))
        if certified.certificate.optimal:
            return Solution.from_point(problem, family, certified, INTERPOLATED)
        # A new solve of this form would give a less accurate f than the path's, so certify f as Penalized.
        solution = self.at(lam=lam or min(greatest_lam, 1.0))
        note = (
            f"{problem} could not be certified, so this solves the equivalent {solution.problem}. "
            f"Its total slack is {solution.budget:.10g}."
        )
        return replace(solution, certificate=replace(solution.certificate, notes=(*self.space.notes, note)))

    def _interpolate_within_budget(self, lam: float) -> Candidate:
        """The point at a lam larger by rounding error, so that its certificate needs no second solve."""
        point = self._interpolate_point(lam)
        beta = self.space.rmatvec(self.data.y * point.alpha) if point.beta is None else point.beta
        slack_error = estimate_margin_error(self.space, beta, 1.0) * self.data.weights.sum()
        lams, budgets = self._curve
        shifted_lam = float(np.interp(2 * slack_error - self.budget(lam), -budgets, lams))
        if lam < shifted_lam < lam * (1 + MAX_LAM_SHIFT):
            return replace(self._interpolate_point(shifted_lam), lam=shifted_lam)
        return replace(point, lam=lam)

    def _interpolate_point(self, lam: float) -> Candidate:
        last_lam = self._lams[-1]
        ray = self.history.ray
        point = self.history.interpolate_point(min(lam, last_lam))
        if lam <= last_lam or ray is None or not ray.any():
            return point
        if lam == math.inf:
            raise NoSolutionError(
                "The classes are not separable, so there is no hard margin. Use a finite lam: "
                f"from lam = {last_lam:.7g} on, the classifier stays the same.",
                self.data.scatter_to_all_rows(2 * ray / ray.sum()),
            )
        w = self.data.weights
        at_bound = (point.alpha == last_lam * w) & (ray == w)
        beta = self.space.rmatvec(self.data.y * point.alpha) if point.beta is None else point.beta
        return Candidate(beta, alpha=np.where(at_bound, lam * w, point.alpha + (lam - last_lam) * ray))

    def _check_lam(self, lam: float) -> float:
        if lam > self.lam_end:
            self._raise_out_of_range(f"lam = {lam:g}")
        return lam

    def _raise_out_of_range(self, request: str) -> NoReturn:
        end = f"lam = {self.lam_end:.7g} and budget = {self._curve[1][-1]:.7g}"
        message = f"{request} is beyond the path, which ends at {end}. {self.reason}"
        raise ValueError(message) if self.status == LAM_MAX else NotCertifiedError(message)

    @cached_property
    def _advice(self) -> str:
        if isinstance(self.space.kernel, Precomputed) or is_standardized(self.data.active_X):
            return "Raise tol."
        return "Standardise the columns, or raise tol."

    @cached_property
    def _lams(self) -> Array:
        return np.array([entry.lam for entry in self.history.breakpoints])

    @cached_property
    def _curve(self) -> tuple[Array, Array]:
        """The vertices (lam, budget) of the piecewise linear budget."""
        lams, indices = np.unique(self._lams, return_index=True)
        budgets = np.array([entry.budget for entry in self.history.breakpoints])[indices]
        if self.history.ray is not None and not self.history.ray.any():
            budgets[-1] = 0.0  # the hard margin
        return lams, budgets

    def format_summary(self) -> str:
        count = len(self.breakpoints)
        extent = "for every lam" if self.status == COMPLETE else f"up to lam = {self.lam_end:.7g}"
        return f"The path of {self.kernel} {extent}: {count:,} breakpoint{'' if count == 1 else 's'}"

    def get_summary_fields(self) -> dict[str, Any]:
        return {
            "events": len(self.events),
            "status": self.status,
            "lam_end": self.lam_end,
            "reason": self.reason,
            "largest_budget": self.budget(0),
            "least_budget": self.budget(self.lam_end),
            "tol": self.tol,
            "restarts": self.restarts,
            "notes": " ".join(self.space.notes) or None,
        }

    def get_columns(self) -> Table:
        lams = np.array([event.lam for event in self.events])
        return {
            "lam": lams,
            "budget": np.interp(lams, *self._curve),
            "row": [event.row for event in self.events],
            "before": [event.before for event in self.events],
            "after": [event.after for event in self.events],
        }

    def get_printed_columns(self) -> Table:
        if self.shown is None or len(self.events) <= 2 * self.shown + 1:
            return self.get_columns()
        return {name: [*v[: self.shown], "...", *v[-self.shown :]] for name, v in self.get_columns().items()}

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "breakpoints": self.breakpoints}
