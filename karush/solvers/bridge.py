"""Declare a problem on the rows of a space, pass it to a CVXPY solver, and convert the answer back."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from karush.core.arrays import is_sparse
from karush.core.deadline import Deadline, get_active_deadline
from karush.core.errors import UnsupportedProblemError
from karush.core.interruptible import POLL_SECONDS, is_short_call, reserve_cvxpy_ids, run_interruptibly
from karush.core.warning_filters import suppress_warnings
from karush.duality.candidate import Candidate, CertifiedPoint
from karush.duality.families import Family
from karush.formulations import Declaration, Formulation
from karush.kernels.spaces import Factor
from karush.models.solution import SolverStats
from karush.solvers.table import EXP, QP, SOC, Options, Solver, list_accepting_solvers

if TYPE_CHECKING:
    import cvxpy as cp
    from cvxpy.reductions.solution import Solution as RawSolution

UNIT_OFFSET = 1.3  # units in which lam or ‖β‖ were exactly 1 would hide a declaration that omits it
GRACE_SECONDS = 0.4  # after the deadline, for a solver to stop at its own time limit and return its iterate
EXPONENTIAL_ATOMS = frozenset({"logistic", "entr", "log_sum_exp", "exp", "log"})
COMPILER_OPTIONS = ("canon_backend", "enforce_dpp", "ignore_dpp")

_sigint_lock = threading.Lock()


class UnreadableError(ValueError):
    """A formulation's `read` asks for a name that its `declare` did not give."""

    def __init__(self, message: str, run: SolverStats) -> None:
        super().__init__(message)
        self.run = run


@dataclass(frozen=True)
class ScaledProblem:
    """A declaration on the rows factor.L / unit."""

    form: Formulation
    declared: Declaration
    factor: Factor
    unit: float
    weight: float = 1.0  # on the objective while it is solved, since solvers take a small one for zero

    @classmethod
    def build(cls, problem: Formulation, family: Family, factor: Factor, unit: float = 1.0) -> ScaledProblem:
        form = problem.on_rows(unit)
        data = family.data
        declared = form.declare(factor.L / unit, data.encoded_targets, data.weights)
        return cls(form, declared, factor, unit)

    @classmethod
    def build_unscaled(cls, problem: Formulation, family: Family) -> ScaledProblem:
        """The problem on the data as it was given."""
        factor = family.space.factorize(centred=False)
        get_active_deadline().raise_if_expired()
        if not is_user_defined(problem):
            return cls.build(problem, family, factor)
        # `on_rows` and `rescaled` may belong to another problem than `declare` does.
        return cls(problem, problem.declare(*family.data.to_arrays()), factor, 1.0)

    @property
    def kind(self) -> str:
        return get_cone_type(self.declared.problem)

    @property
    def value(self) -> float:
        """The declared objective at the solver's point; NaN without one."""
        with np.errstate(all="ignore"):
            value = self.declared.problem.objective.value
        return float(np.asarray(value, dtype=float))  # None becomes NaN

    @property
    def dense(self) -> bool:
        """Whether the rows are so nearly square and full that dense algebra beats sparse."""
        n, p = self.factor.L.shape
        return isinstance(self.factor.L, np.ndarray) and 4 * p >= n

    def solve(
        self,
        family: Family,
        solver: Solver,
        accuracy: float,
        deadline: Deadline,
        options: Options | None = None,
    ) -> tuple[Candidate | None, SolverStats]:
        """The solver's answer, if it gave one, and its status."""
        problem = self.declared.problem
        if self.weight != 1:
            problem = type(problem)(problem.objective * self.weight, problem.constraints)
        stats = run_solver(problem, solver, accuracy, deadline, options)
        if any(variable.value is None for variable in problem.variables()):
            return None, stats
        for multiplier in (dual for constraint in problem.constraints for dual in constraint.dual_variables):
            if multiplier.value is not None:
                multiplier.save_value(multiplier.value / self.weight)
        with np.errstate(all="ignore"):
            try:
                return self.read_answer(family), stats
            except KeyError as error:
                raise UnreadableError(f"its declaration has nothing named {error} to read", stats) from error

    def read_answer(self, family: Family) -> Candidate | None:
        """The values of the declaration as a point of `family`, or None if one is not finite."""
        answer = self.form.read(self.declared)
        if not all(value is None or np.isfinite(value).all() for value in vars(answer).values()):
            return None
        point = answer.lift_to_space(self.factor, self.unit)
        if self.form.is_homogeneous:
            point = point.scale_by(self.unit**2)
        if point.b is None:
            return point
        offset = 0.0 if self.factor.centre is None else self.factor.centre @ family.get_beta(point)
        return replace(point, b=point.b - family.target_offset + offset)


def is_user_defined(problem: Formulation) -> bool:
    """Whether a class outside karush overrides a member that the statement of the problem may depend on."""
    kinds = type(problem).__mro__
    if kinds[0].__module__.startswith("karush."):
        return False
    external = [kind for kind in kinds if not kind.__module__.startswith("karush.")]
    inherited = {name for kind in kinds if kind not in external for name in vars(kind)}
    overridden = {name for kind in external for name in vars(kind) if not name.startswith(("__", "_abc"))}
    return bool(overridden & inherited - {"validate", "build_derivation", *vars(problem)})


def get_cone_type(problem: cp.Problem) -> str:
    if problem.is_qp():
        return QP
    atom_types = cast("list[type]", problem.atoms())  # CVXPY annotates them as instances
    return EXP if EXPONENTIAL_ATOMS & {atom.__name__ for atom in atom_types} else SOC


def create_unsupported_error(solver: Solver, kind: str) -> UnsupportedProblemError:
    others = ", ".join(["auto", *(row.name for row in list_accepting_solvers(kind))])
    return UnsupportedProblemError(
        f"{solver.name} cannot take this problem, because it does not handle {kind}. Use one of {others}."
    )


def run_solver(
    problem: cp.Problem, solver: Solver, accuracy: float, deadline: Deadline, options: Options | None = None
) -> SolverStats:
    """Solve a CVXPY problem in place, obeying Ctrl-C and the deadline.

    If the solver fails, or is stopped at the deadline without an iterate, the variables have no values.
    """
    from cvxpy.lin_ops.lin_utils import get_id

    start = deadline.elapsed
    call = partial(
        _compile_and_solve, problem.objective, problem.constraints, get_id(), accuracy, options or {}
    )
    try:
        deadline.raise_if_expired()
        if is_short_call(solver.cost_factor * estimate_solve_seconds(problem), deadline):
            solution, stats = call(solver, deadline)
        else:
            solution, stats = run_interruptibly(
                call,
                replace(solver, settings=solver.settings | solver.worker_settings),
                deadline.extend_by(0),  # a copy, since an active deadline cannot be pickled
                deadline=deadline.extend_by(GRACE_SECONDS),
                estimated_seconds=math.inf,
            )
    except (TimeoutError, ChildProcessError) as error:
        status = "user_limit" if isinstance(error, TimeoutError) else "solver_error"
        solution = None
        stats = SolverStats(solver.name, status, solve_time=deadline.elapsed - start)
    if solution is None:
        for variable in problem.variables():
            variable.value = None  # CVXPY keeps those of the previous solve
    else:
        with suppress_warnings(), np.errstate(all="ignore"):
            problem.unpack(solution)
    return stats


def estimate_solve_seconds(problem: cp.Problem) -> float:
    """The rough time to compile a problem and solve it by an interior-point method."""
    seconds = 0.0
    nodes = [
        problem.objective.expr,
        *(side for constraint in problem.constraints for side in constraint.args),
    ]
    while nodes:
        node = nodes.pop()
        nodes += node.args
        if len(shape := node.shape) < 2:
            seconds += 1e-5 * math.prod(shape)
        elif node.args or node.variables():
            seconds += 1e-5 * min(node.size, 30 * max(shape))
        elif is_sparse(node.value):
            seconds += 3e-6 * node.value.nnz + 2e-9 * min(*node.shape, node.value.nnz / 2) ** 3
        else:
            seconds += node.size * (3e-6 + 4e-9 * min(node.shape))
    return seconds


def _compile_and_solve(
    objective: cp.Minimize | cp.Maximize,
    constraints: list[cp.Constraint],
    last_id: int,
    accuracy: float,
    options: Options,
    solver: Solver,
    deadline: Deadline,
) -> tuple[RawSolution | None, SolverStats]:
    """The steps of `Problem.solve`, with a result that a worker process can return."""
    import cvxpy as cp

    reserve_cvxpy_ids(last_id)
    start = time.perf_counter()
    problem = cp.Problem(objective, constraints)  # a new one, so that no solver state is reused
    settings = dict(options)
    verbose = bool(settings.pop("verbose", False))
    compiler_options = {name: settings.pop(name) for name in COMPILER_OPTIONS if name in settings}
    with suppress_warnings(), np.errstate(all="ignore"):  # the certificate measures accuracy
        try:
            data, chain, inverse_data = problem.get_problem_data(
                solver.interface, verbose=verbose, solver_opts=settings, **compiler_options
            )
        except cp.SolverError:
            raise create_unsupported_error(solver, get_cone_type(problem)) from None
        compile_time = time.perf_counter() - start
        try:
            while True:
                with _own_sigint(deadline) if solver.was_interrupted else nullcontext():
                    all_settings = solver.options(accuracy, deadline.remaining) | settings
                    result = chain.solve_via_data(problem, data, False, verbose, all_settings)
                    if not (solver.was_interrupted and solver.was_interrupted(result)):
                        break
                    _forward_sigint()
            solution = chain.invert(result, inverse_data)
        except (cp.SolverError, ValueError, TypeError, AttributeError) as error:
            cause = error.__context__ if isinstance(error, cp.SolverError) else error  # OSQP's are wrapped
            if options and isinstance(cause, ValueError | TypeError | AttributeError):
                raise ValueError(f"{solver.name} refused the options {options}: {error}") from error
            if cause is error:
                raise
            solution = None
    solve_time = time.perf_counter() - start - compile_time
    if solution is None or solution.status not in cp.settings.SOLUTION_PRESENT + cp.settings.INF_OR_UNB:
        return None, SolverStats(solver.name, cp.SOLVER_ERROR, None, compile_time, solve_time)
    iterations = solution.attr.get(cp.settings.NUM_ITERS)
    solution.attr = {}  # the solver's own objects cannot be pickled
    return solution, SolverStats(solver.name, solution.status, iterations, compile_time, solve_time)


@contextmanager
def _own_sigint(deadline: Deadline) -> Iterator[None]:
    """Run one SIGINT-catching solver at a time: two that overlap would leave one's handler installed."""
    while not _sigint_lock.acquire(timeout=POLL_SECONDS):
        deadline.raise_if_expired()
    try:
        yield
    finally:
        _sigint_lock.release()


def _forward_sigint() -> None:
    """Deliver a signal that a solver caught. This returns only if the program handles SIGINT itself."""
    signal.raise_signal(signal.SIGINT)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        raise KeyboardInterrupt  # Python raises it in the main thread only


def generate_scaled_problems(
    problem: Formulation, family: Family, guide: CertifiedPoint | None, factor: Factor | None = None
) -> Iterator[ScaledProblem]:
    """The problem on centred rows, in several units: solvers' tolerances suit numbers near 1.

    `guide` is any approximate answer. It sets the units, and nothing else.
    """
    space = family.space
    # ‖β‖₁ is not invariant under the rotation that `factor` may apply.
    factor = factor or (Factor(space.Phi) if problem.has_l1_penalty else space.factorize())
    typical = float(np.sqrt(np.abs(space.diagonal).mean())) or 1.0
    units = [typical, 1.0]
    if guide is not None:
        with np.errstate(all="ignore"):
            norm = np.sqrt(np.abs(space.compute_inner_product(guide.point.beta, guide.point.beta, guide.g)))
            units = [UNIT_OFFSET / np.sqrt(guide.point.alpha.max()), UNIT_OFFSET / norm, typical]
    tried: list[float] = []
    for unit in [*units, units[0] * 10, units[0] / 10]:
        if 1e-12 < unit / typical < 1e12 and all(not 0.5 < unit / other < 2 for other in tried):
            tried.append(unit)
            yield ScaledProblem.build(problem, family, factor, float(unit))
