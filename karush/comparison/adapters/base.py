"""What every adapter provides."""

import platform
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from typing import Any

from karush.comparison.requests import FormulationRequest, ProblemRequest, Request
from karush.core.errors import UnsupportedProblemError
from karush.duality.families import Family
from karush.models.solution import SolverStats
from karush.solvers.table import Options

type Result = tuple[object, SolverStats]  # the answer, or None, and what the solver said of it


@dataclass(frozen=True)
class SolverAdapter(ABC):
    """A solver, given as a name, a function or an estimator, with the user's options."""

    solver: Any
    options: Options = field(default_factory=dict)
    import_directories: tuple[str, ...] = ()  # of the modules that a function from a file imports

    @property
    def packages(self) -> tuple[str, ...]:
        """The distributions that implement the solver."""
        return ()

    @property
    def takes_start(self) -> bool:
        return False

    @property
    def takes_iteration_limit(self) -> bool:
        """Whether it can be stopped after `max_iterations`, and then returns its iterate."""
        return False

    @property
    def takes_callback(self) -> bool:
        return False

    def get_solver_versions(self) -> list[str]:
        return list(filter(None, map(get_package_version, self.packages)))

    def get_options(self, request: Request) -> Options:
        """The options in force."""
        return self.options

    def get_stopping_tolerance(self, request: Request) -> float | None:
        """The loosest tolerance among the options in force; None if it is unknown."""
        return request.tol

    def prepare_run(self, request: FormulationRequest, family: Family) -> None:  # noqa: B027  (optional)
        """Before the timer starts, import what is needed or raise UnsupportedProblemError."""

    def create_start(self, previous: Request) -> object:
        """Solve the previous problem of a sweep, untimed, and return the `start` of the next request."""
        return self.solve(previous)[0]

    def solve(self, request: Request) -> Result:
        """All of this is timed."""
        if isinstance(request, ProblemRequest):
            return self.solve_problem(request)
        assert isinstance(request, FormulationRequest)
        return self.solve_formulation(request)

    @abstractmethod
    def solve_formulation(self, request: FormulationRequest) -> Result:
        """The answer is a Candidate, None, or what a user's function may return."""

    def solve_problem(self, request: ProblemRequest) -> Result:
        """The answer is what the solver returned beside the values that it stored in the problem."""
        raise UnsupportedProblemError("This solver takes a formulation with its data, not a CVXPY problem.")

    def format_software(self) -> str:
        versions = map(get_package_version, dict.fromkeys(("karush", "numpy", "scipy", *self.packages)))
        return ", ".join([f"Python {platform.python_version()}", *filter(None, versions)])


@cache
def get_package_version(name: str) -> str:
    """Such as "osqp 1.1.3"; empty if no distribution has this name."""
    return next((f"{name} {distribution.version}" for distribution in metadata.distributions(name=name)), "")
