"""The interface of a solver, and its implementations for the native methods and the CVXPY back ends."""

from dataclasses import dataclass, field, replace
from typing import Protocol

from karush.core.deadline import Deadline
from karush.core.errors import UnsupportedProblemError
from karush.duality.candidate import Candidate
from karush.duality.families import Family
from karush.formulations import Formulation
from karush.models.solution import SolverStats
from karush.solvers import native
from karush.solvers.bridge import ScaledProblem, create_unsupported_error
from karush.solvers.table import Options, Solver


@dataclass(frozen=True)
class SolverSettings:
    accuracy: float | None = None  # for the solver's own stopping test; None leaves its defaults
    deadline: Deadline = field(default_factory=Deadline)
    start: Candidate | None = None  # a warm start


class SolverProtocol(Protocol):
    """A solver produces a point. Only the checker says whether the point is optimal."""

    def check_support(self, problem: Formulation, family: Family) -> None:
        """Raise UnsupportedProblemError for what can be refused without declaring the problem."""

    def solve(
        self, problem: Formulation, family: Family, settings: SolverSettings
    ) -> tuple[Candidate | None, SolverStats]:
        """Return the point, or None, and the solver's status. It may raise UnsupportedProblemError too."""


@dataclass(frozen=True)
class NativeSolver:
    """It ignores `accuracy`, and always iterates to rounding error."""

    def check_support(self, problem: Formulation, family: Family) -> None:
        if not native.supports_family(family):
            raise UnsupportedProblemError(
                f"native cannot take this problem, because it has no method for {type(family).__name__}. "
                "Use auto, Clarabel or SCS."
            )

    def solve(
        self, problem: Formulation, family: Family, settings: SolverSettings
    ) -> tuple[Candidate, SolverStats]:
        self.check_support(problem, family)
        return native.solve(family, settings.start, settings.deadline)


@dataclass(frozen=True)
class CvxpySolver:
    """A CVXPY back end, given the problem's own declaration on the unscaled data."""

    backend: Solver
    options: Options = field(default_factory=dict)

    def check_support(self, problem: Formulation, family: Family) -> None:
        """The cones are known only from the declaration, so it is `solve` that refuses."""

    def solve(
        self, problem: Formulation, family: Family, settings: SolverSettings
    ) -> tuple[Candidate | None, SolverStats]:
        if settings.start is not None:
            raise ValueError(
                f"{self.backend.name} takes no warm_start, because CVXPY cannot pass it a starting point. "
                'Leave out warm_start, or use solver="auto".'
            )
        deadline = settings.deadline
        start_time = deadline.elapsed
        scaled = ScaledProblem.build_unscaled(problem, family)
        declaration_time = deadline.elapsed - start_time
        if scaled.kind not in self.backend.accepts:
            raise create_unsupported_error(self.backend, scaled.kind)
        backend = replace(self.backend, tolerances=()) if settings.accuracy is None else self.backend
        candidate, stats = scaled.solve(family, backend, settings.accuracy or 0.0, deadline, self.options)
        compile_time = declaration_time + stats.compile_time
        return candidate, replace(stats, compile_time=compile_time, objective=scaled.value)
