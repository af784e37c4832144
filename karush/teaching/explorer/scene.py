"""The explorer's points and settings, and their solution, independent of drawing."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from karush.core.arrays import Array
from karush.core.errors import NoSolutionError, NotCertifiedError
from karush.core.parameters import ridge_from_lam
from karush.duality.candidate import Candidate
from karush.formulations import Formulation, KernelLogistic, Penalized
from karush.kernels.definitions import Kernel
from karush.models.solution import Solution, SolverStats
from karush.solvers.smo import SMO
from karush.solvers.solving import solve

LOSSES = ("hinge", "hard margin", "logistic")
HINGE, HARD, LOGISTIC = LOSSES
MANUAL_RUN = SolverStats("manual", "moved by hand")
MAX_POINTS = 1000
SOLVE_TIMEOUT_SECONDS = 5.0  # for one solve, so that the page never hangs


class Inputs(NamedTuple):
    """An immutable copy of all that determines a scene's problem."""

    points: tuple[tuple[float, ...], ...]
    labels: tuple[float, ...]
    lam: float
    kernel: Kernel
    loss: str


@dataclass
class Scene:
    """The explorer's state. Each edit solves the problem again.

    Parameters
    ----------
    X, y : ndarray
        The points in two columns, and their labels ±1.
    lam : float
        The coefficient of the loss.
    kernel : Kernel
        A linear, polynomial or RBF kernel.
    loss : {"hinge", "hard margin", "logistic"}
        The problem to solve.
    solution : Solution or None
        The answer on display, if there is one: the solver's, SMO's, or a boundary that was moved by hand.
    witness : ndarray or None
        The infeasibility certificate of a hard margin: a weight for each row.
    smo : SMO or None
        The SMO run that is being stepped through.
    message : str
        What to display beside the answer.
    """

    X: Array
    y: Array
    lam: float
    kernel: Kernel
    loss: str
    solution: Solution | None = None
    witness: Array | None = None
    smo: SMO | None = None
    message: str = ""
    _optimum: Solution | None = field(default=None, init=False, repr=False)  # None unless certified
    _solved_inputs: Inputs | None = field(default=None, init=False, repr=False)

    @property
    def problem(self) -> Formulation:
        """The formulation for the current loss, lam and kernel."""
        if self.loss == LOGISTIC:
            return KernelLogistic(ridge=ridge_from_lam(self.lam), kernel=self.kernel)
        return Penalized(lam=math.inf if self.loss == HARD else self.lam, kernel=self.kernel)

    def move(self, row: int, point: ArrayLike) -> None:
        """Move a point and solve again.

        Parameters
        ----------
        row : int
            The point's index.
        point : array-like of shape (2,)
            Its new coordinates.

        Raises
        ------
        ValueError
            If `point` is not two finite numbers.
        """
        self.X[row] = _check_pair("point", point)
        self._update_solution(self._optimum)

    def _add_point(self, point: ArrayLike, label: int) -> None:
        if len(self.y) >= MAX_POINTS:
            raise ValueError(f"The explorer takes up to {MAX_POINTS:,} points.")
        self.X = np.vstack([self.X, _check_pair("point", point)])
        self.y = np.append(self.y, label)
        self._update_solution()

    def _delete_point(self, row: int) -> None:
        self.X = np.delete(self.X, row, axis=0)
        self.y = np.delete(self.y, row)
        self._update_solution()

    def _flip_label(self, row: int) -> None:
        self.y[row] *= -1
        self._update_solution()

    def _copy_inputs(self) -> Inputs:
        points = tuple(map(tuple, self.X.tolist()))
        return Inputs(points, tuple(self.y.tolist()), self.lam, self.kernel, self.loss)

    def _restore_inputs(self, inputs: Inputs) -> None:
        self.X = np.reshape(inputs.points, (-1, 2))
        self.y = np.array(inputs.labels)
        self.lam = inputs.lam
        self.kernel = inputs.kernel
        self.loss = inputs.loss
        self._update_solution()

    def _solve_if_changed(self) -> None:
        """Solve again if an attribute was assigned to, so that no answer is shown for another problem."""
        if self._copy_inputs() != self._solved_inputs:
            self._update_solution()

    def _update_solution(self, start: Solution | None = None) -> None:
        self._solved_inputs = self._copy_inputs()
        self._optimum = None
        self.solution = None
        self.witness = None
        self.smo = None
        self.message = ""
        if len(np.unique(self.y)) < 2:
            self.message = "Add a point of each class."
            return
        try:
            self.solution = solve(
                self.problem, self.X, self.y, warm_start=start, time_limit=SOLVE_TIMEOUT_SECONDS
            )
            self._optimum = self.solution
        except NoSolutionError as error:
            self.witness = error.witness
            self.message = (
                "Infeasibility certificate: the filled points of each class, weighted by size, average to "
                "the same point of feature space, so no hyperplane there separates the classes."
            )
        except NotCertifiedError as error:
            self.solution = error.solution
            self.message = str(error)
        except ValueError as error:  # such as a polynomial that overflows
            self.message = str(error)

    def _step_smo(self, count: int = 1) -> None:
        """Go back to α = 0 if SMO is not under way; otherwise take its next steps."""
        if self.loss == LOGISTIC:
            self.message = "SMO solves the SVM's dual. Choose the hinge loss or the hard margin."
        elif self.solution is not None:
            if self.smo is None:
                self.smo = SMO(self.problem, self.X, self.y)
            else:
                self.smo.run(self.smo.steps + count)
            self.solution = self.smo.solution
            last = self.smo.history[-1]
            self.message = (
                f"SMO step {last.step} changed α at the circled points."
                if last.step
                else "SMO starts at α = 0."
            )
            self.message += " It has finished." * self.smo.done

    def _set_boundary(self, beta: ArrayLike | None, beta0: float) -> None:
        """Check a classifier of the user's against the optimal multipliers. A `beta` of None keeps β.

        Every optimal classifier meets the KKT conditions with these multipliers, so a condition that
        fails shows that this classifier is not optimal.
        """
        if (optimum := self._optimum) is None:
            raise ValueError("The boundary can be moved only while the problem has a certified solution.")
        problem = self.problem
        data = problem.data(self.X, self.y)
        space = problem.space(data)
        family = problem.family(space, data)
        weights = optimum.beta if beta is None else _check_pair("beta", beta)
        b = beta0 if weights is None else beta0 + space.compute_offset(weights)
        residual = self.y * optimum.alpha / self.lam if self.loss == LOGISTIC else None
        point = Candidate(weights, b, optimum.alpha, r=residual)
        certified = family.compute_certificate(point, optimum.certificate.tol)
        certified = replace(certified, interval=(b, b))  # or b would move to the middle of its interval
        self.solution = Solution.from_point(problem, family, certified, MANUAL_RUN)
        self.smo = None
        self.message = ""


def _check_pair(name: str, value: ArrayLike) -> Array:
    pair = np.asarray(value, dtype=float)
    if pair.shape != (2,) or not np.isfinite(pair).all():
        raise ValueError(f"{name} must be two finite numbers, but it is {value!r}.")
    return pair
