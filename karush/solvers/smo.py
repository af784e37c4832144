"""SMO one step at a time, with the certificate's two bounds after each step."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Matrix
from karush.core.deadline import Deadline
from karush.core.parameters import positive
from karush.display.result import Result, Table
from karush.duality.candidate import Candidate
from karush.duality.families import Margin
from karush.formulations import Formulation
from karush.kernels.gram import to_read_only
from karush.models.solution import Solution, SolverStats
from karush.solvers.certification import check_solution_exists
from karush.solvers.native import loops
from karush.solvers.solving import check_tol

MAX_ROWS = loops.INDEX_MASK + 1
MAX_RECORDED_ENTRIES = 10**9  # of K, spent on bounds at every single step; after that they are spaced out
MAX_RECORDED_STEPS = 2000


class Step(NamedTuple):
    """The certificate's bounds after one step.

    Attributes
    ----------
    step : int
        The number of steps so far.
    rows : tuple of int
        The rows whose α changed.
    lower : float
        The lower bound on the optimal value.
    upper : float
        The upper bound.
    relative_gap : float
        The gap (upper − lower)/upper.
    """

    step: int
    rows: tuple[int, ...]
    lower: float
    upper: float
    relative_gap: float


@dataclass(init=False, repr=False, eq=False)
class SMO(Result):
    """Sequential minimal optimisation from α = 0, one step at a time.

    Each step maximises Σα − ½αᵀQα over two multipliers, and keeps yᵀα = 0 and 0 ≤ α ≤ lam·w.

    Parameters
    ----------
    problem : Formulation
        `Penalized`, or a formulation with the same dual.
    X : array_like of shape (n, p)
        The rows; up to 4,096.
    y : array_like of shape (n,)
        The labels of two classes.
    weights : array_like of shape (n,), optional
        The factor on each row's slack.
    tol : float, default 1e-6
        The relative gap at which it is done.

    Attributes
    ----------
    problem : Formulation
        The problem as given.
    history : list of Step
        The bounds after each recorded step.

    Raises
    ------
    ValueError
        If the problem has another dual, or X has too many rows.
    NoSolutionError
        If a hard margin's classes are not separable.

    Examples
    --------
    >>> import karush as ks
    >>> smo = ks.SMO(ks.Penalized(), [[0], [1], [3], [4]], [-1, -1, 1, 1]).run()
    >>> smo.optimal, smo.solution.support.tolist()
    (True, [1, 2])
    """

    problem: Formulation
    history: list[Step]

    def __init__(
        self,
        problem: Formulation,
        X: Matrix | ArrayLike,
        y: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        tol: float = 1e-6,
    ) -> None:
        self.problem = problem
        self.tol = check_tol(tol)
        family = _build_margin_family(problem, X, y, weights)
        self._family = family
        self._K = to_read_only(family.space.gram.get_block())
        self._c = np.zeros(len(family.y))  # y∘α
        self._box = (self._c, family.qp.lower, family.qp.upper)
        self._gradient = family.y.copy()  # y − Kc
        self._has_stalled = False
        self.history = []
        self._record_step(0, ())

    @property
    def steps(self) -> int:
        """The number of steps taken.

        Returns
        -------
        int
            It counts the steps that `history` omits too.
        """
        return self.history[-1].step

    @property
    def optimal(self) -> bool:
        """The certificate's verdict.

        Returns
        -------
        bool
            Whether the current α is optimal to `tol`.
        """
        return self._certified.certificate.optimal

    @property
    def done(self) -> bool:
        """Whether it has ended.

        Returns
        -------
        bool
            True once α is certified, or no pair of rows can improve it in float64.
        """
        return self.optimal or self._has_stalled

    @property
    def solution(self) -> Solution:
        """The current answer.

        Returns
        -------
        Solution
            The current α with its certificate, which need not say optimal.
        """
        run = SolverStats("SMO", "stopped" if self.done else "running", self.steps)
        return Solution.from_point(self.problem, self._family, self._certified, run)

    def step(self) -> SMO:
        """Update one pair of multipliers, unless it is done.

        Returns
        -------
        SMO
            This object.
        """
        if not self.done:
            self._take_steps(1)
        return self

    def run(self, max_steps: int = 100_000) -> SMO:
        """Take steps until it is done. A long run records a step in every 2%.

        Parameters
        ----------
        max_steps : int, default 100000
            The limit on the total number of steps, including earlier ones.

        Returns
        -------
        SMO
            This object.
        """
        recorded_steps = min(MAX_RECORDED_STEPS, MAX_RECORDED_ENTRIES // self._K.size)
        while (
            not self.done and (remaining := int(positive("max_steps", max_steps, zero=True)) - self.steps) > 0
        ):
            self._take_steps(1 if self.steps < recorded_steps else min(self.steps // 50, remaining))
        return self

    def _take_steps(self, steps: int) -> None:
        before = self._c.copy()
        diagonal = self._family.space.diagonal
        d = np.zeros(len(before))  # nothing is added to the diagonal of K
        members = np.ones((1, len(before)), dtype=bool)  # one equality, over all rows
        taken = loops.run_smo(self._K, diagonal, d, self._box, members, self._gradient, 0.0, steps, None, 1.0)
        moved = self._family.data.active_indices[self._c != before]
        self._has_stalled = not len(moved)
        if len(moved):
            self._record_step(self.steps + taken, tuple(moved.tolist()))

    def _record_step(self, step: int, rows: tuple[int, ...]) -> None:
        self._certified = self._family.compute_certificate(Candidate(alpha=np.abs(self._c)), self.tol)
        certificate = self._certified.certificate
        self.history.append(Step(step, rows, certificate.lower, certificate.upper, certificate.relative_gap))

    def format_summary(self) -> str:
        """State the verdict in one line.

        Returns
        -------
        str
            The first line of the printed result.
        """
        verdict = "optimal" if self.optimal else "not optimal yet"
        return f"SMO on {self.problem} after {self.steps:,} step{'s' * (self.steps != 1)}: {verdict}"

    def get_summary_fields(self) -> dict[str, Any]:
        """Get the named values that are printed below the table.

        Returns
        -------
        dict
            The values by JSON key.
        """
        return {"steps": self.steps, "optimal": self.optimal, "tol": self.tol}

    def get_columns(self) -> Table:
        """Get the table with a row for each recorded step.

        Returns
        -------
        dict
            The values of each column, by JSON key.
        """
        return {name: [getattr(step, name) for step in self.history] for name in Step._fields}

    def get_printed_columns(self) -> Table:
        """Get the table as it is printed.

        Returns
        -------
        dict
            The values of each column, by display label.
        """
        short = len(self.history) <= 11
        return {
            name.replace("_", " "): column if short else [*column[:5], "...", *column[-5:]]
            for name, column in self.get_columns().items()
        }


def _build_margin_family(
    problem: Formulation, X: Matrix | ArrayLike, y: ArrayLike, weights: ArrayLike | None
) -> Margin:
    if not isinstance(problem, Formulation):
        raise ValueError(f"problem must be a formulation such as ks.Penalized(lam=1), but it is {problem!r}.")
    data = problem.data(X, y, weights)
    if len(data.active_indices) > MAX_ROWS:
        raise ValueError(
            f"SMO in steps takes up to {MAX_ROWS:,} rows; pass a sample of the {len(data.active_indices):,}."
        )
    family = problem.family(problem.space(data), data)
    if not isinstance(family, Margin):
        raise ValueError(
            f"SMO solves the dual of Penalized and its equivalents, not {problem}. Use Penalized."
        )
    check_solution_exists(family, Deadline())  # without a solution, α would grow for ever
    return family
