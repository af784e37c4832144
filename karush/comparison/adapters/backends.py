"""The solvers of `karush.solvers`: the CVXPY back ends and the native methods."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from karush.comparison.adapters.base import Result, SolverAdapter
from karush.comparison.requests import FormulationRequest, ProblemRequest, Request
from karush.core.deadline import Deadline
from karush.core.errors import UnsupportedProblemError
from karush.duality.families import Family
from karush.solvers.bridge import run_solver
from karush.solvers.native import get_methods
from karush.solvers.protocol import CvxpySolver, NativeSolver, SolverProtocol, SolverSettings
from karush.solvers.solving import solve
from karush.solvers.table import MAX_ITERATIONS, Options, Solver, find_row, get_solver

if TYPE_CHECKING:
    import cvxpy as cp

DISTRIBUTION_NAMES = {"gurobi": "gurobipy"}
CONE_NAMES = {"SOC": "second-order", "ExpCone": "exponential", "PowCone3D": "power", "PowConeND": "power"}
CONE_NAMES |= dict.fromkeys(("PSD", "SvecPSD"), "semidefinite")


class CvxpyAdapter(SolverAdapter):
    """Only the time limit stops a back end early: its iteration limit is lifted."""

    @property
    def row(self) -> Solver:
        return find_row(self.solver)

    @property
    def packages(self) -> tuple[str, ...]:
        return "cvxpy", DISTRIBUTION_NAMES.get(self.row.distribution, self.row.distribution)

    @property
    def takes_start(self) -> bool:
        return self.row.takes_start

    @property
    def takes_iteration_limit(self) -> bool:
        return bool(self.row.iteration_limits) and self.row.returns_iterate

    def get_options(self, request: Request) -> Options:
        row = self.row
        if request.tol is None:
            row = replace(row, settings=row.own_defaults, tolerances=())
        options = row.cvxpy_settings | row.options(request.tol or 0.0, request.time_limit)
        options |= dict.fromkeys(row.iteration_limits, MAX_ITERATIONS) | self.options
        if request.max_iterations is not None:
            options |= dict.fromkeys(row.iteration_limits, request.max_iterations)
        return options

    def get_stopping_tolerance(self, request: Request) -> float | None:
        options = self.get_options(request)
        values = [options.get(name) for name in (*self.row.tolerances, "eps")]  # SCS's `eps` sets both
        return max((value for value in values if isinstance(value, int | float)), default=request.tol)

    def prepare_run(self, request: FormulationRequest, family: Family) -> None:
        self._configure_backend(request)

    def create_start(self, previous: Request) -> object:
        cache: dict[str, Any] = {}
        self.solve(replace(previous, start=cache))
        return cache

    def solve_formulation(self, request: FormulationRequest) -> Result:
        solver = CvxpySolver(self._configure_backend(request), self._get_user_options(request))
        return _solve_with_protocol(solver, request, Deadline(request.time_limit))

    def solve_problem(self, request: ProblemRequest) -> Result:
        backend = self._configure_backend(request)
        deadline = Deadline(request.time_limit)
        try:
            stats = run_solver(request.problem, backend, 0.0, deadline, self._get_user_options(request))
        except UnsupportedProblemError:
            raise UnsupportedProblemError(_explain_refusal(backend, request.problem)) from None
        has_values = all(variable._value is not None for variable in request.problem.variables())
        return {} if has_values else None, stats

    def _get_user_options(self, request: Request) -> Options:
        options = self.get_options(request)
        return {name: options[name] for name in self.options}

    def _configure_backend(self, request: Request) -> Solver:
        try:
            backend = get_solver(self.solver)
        except ValueError as error:  # it is not installed on this machine
            raise UnsupportedProblemError(str(error)) from None
        settings = {name: v for name, v in self.get_options(request).items() if name not in self.options}
        return replace(backend, settings=settings, tolerances=(), warm_start_cache=request.start)


def _explain_refusal(backend: Solver, problem: cp.Problem) -> str:
    from cvxpy.problems.problem_form import ProblemForm
    from cvxpy.reductions.solvers.defines import SOLVER_MAP_CONIC, SOLVER_MAP_QP
    from cvxpy.reductions.solvers.solver import expand_cones

    interface = (SOLVER_MAP_CONIC | SOLVER_MAP_QP).get(backend.name.upper())
    prefix = f"{backend.name} cannot take this problem"
    if interface is None:
        return f"{prefix}, because CVXPY uses it for nonlinear programmes only."
    form = ProblemForm(problem)
    supported = frozenset(interface.SUPPORTED_CONSTRAINTS)
    cones = form.cones(quad_obj=interface.supports_quad_obj() and form.has_quadratic_objective())
    if missing := expand_cones(set(cones), supported)[0] - supported:
        names = sorted({CONE_NAMES.get(cone.__name__, cone.__name__) for cone in missing})
        return f"{prefix}, because it does not handle {' or '.join(names)} cones."
    if interface.REQUIRES_CONSTR and not form.has_constraints():
        return f"{prefix}, because it needs at least one constraint."
    return f"{prefix}: CVXPY cannot compile it for this solver."


class IterationDeadline(Deadline):
    """A deadline that also expires after a number of iterations."""

    def __init__(self, limit: float, max_iterations: int) -> None:
        super().__init__(limit)
        self.max_iterations = max_iterations

    def should_continue(self, stage: str, measure: str, value: float) -> bool:
        if self.iterations >= self.max_iterations:
            self.limit = 0.0
        return super().should_continue(stage, measure, value)


class NativeAdapter(SolverAdapter):
    packages = ("karush", "numba")
    takes_start = True
    takes_iteration_limit = True

    def get_solver_versions(self) -> list[str]:
        return super().get_solver_versions()[:1]

    def prepare_run(self, request: FormulationRequest, family: Family) -> None:
        NativeSolver().check_support(request.problem, family)

    def create_start(self, previous: Request) -> object:
        if not isinstance(previous, FormulationRequest):
            return None
        X, _, weights = previous.data.to_arrays()
        return solve(previous.problem, X, previous.get_targets(), weights=weights, solver="native")

    def solve_formulation(self, request: FormulationRequest) -> Result:
        deadline = IterationDeadline(request.time_limit, request.max_iterations or MAX_ITERATIONS)
        return _solve_with_protocol(NativeSolver(), request, deadline, request.start)


def _solve_with_protocol(
    solver: SolverProtocol, request: FormulationRequest, deadline: Deadline, previous: Any = None
) -> Result:
    """Building the feature space is part of the time. `previous` is a Solution to start from."""
    family = request.build_family()
    start = None if previous is None else get_methods(family).convert_start(family, previous)
    setup_time = deadline.elapsed
    candidate, stats = solver.solve(request.problem, family, SolverSettings(request.tol, deadline, start))
    if stats.compile_time:
        return candidate, replace(stats, compile_time=setup_time + stats.compile_time)
    return candidate, replace(stats, solve_time=deadline.elapsed)
