"""One row per CVXPY back end: what it accepts, and how a tolerance and a time limit become its options."""

import ctypes
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from karush.display.result import Result, Table

QP = "quadratic programmes"
SOC = "second-order cones"
EXP = "exponential cones"

MAX_ITERATIONS = 2**31 - 1  # the largest limit that every back end takes

type Options = dict[str, Any]


@dataclass(frozen=True)
class Solver:
    name: str
    accepts: tuple[str, ...] = (QP, SOC, EXP)
    tolerances: tuple[str, ...] = ()  # the options that are set to the requested accuracy
    time_limit: str | None = None  # the option for it, if there is one
    settings: Options = field(default_factory=dict)
    install: str = ""
    takes_bounds: bool = False  # CVXPY would pass it bounds on variables
    min_tolerance: float = 0.0  # it refuses a smaller tolerance
    cost_factor: float = 1.0  # how long it can block Ctrl-C, relative to an interior-point solve
    was_interrupted: Callable[[Any], bool] | None = None  # from its raw result, if it catches SIGINT
    worker_settings: Options = field(default_factory=dict)  # added in a worker process
    own_defaults: Options = field(default_factory=dict)  # of `tolerances`, and of all that CVXPY changes
    cvxpy_settings: Options = field(default_factory=dict)  # what else CVXPY sets unless it is given
    iteration_limits: tuple[str, ...] = ()  # the options for it
    returns_iterate: bool = True  # when it stops at its iteration limit
    takes_start: bool = False  # CVXPY can start it from an earlier solution of a QP
    package: str = ""  # the distribution, if it is not named as the solver
    warm_start_cache: dict[str, Any] | None = None  # each solve starts from this state, and updates it

    @property
    def distribution(self) -> str:
        return self.package or self.name.lower()

    @property
    def installed(self) -> bool:
        return self.name.upper() in installed_names()

    @property
    def interface(self) -> Any:
        """What to pass to CVXPY as `solver`."""
        interface = _without_bounds(self.name.upper()) if self.takes_bounds else self.name.upper()
        return interface if self.warm_start_cache is None else _with_cache(interface, self.warm_start_cache)

    def options(self, accuracy: float, seconds: float) -> Options:
        limit = {self.time_limit: max(seconds, 1e-6)} if self.time_limit and seconds < float("inf") else {}
        return self.settings | dict.fromkeys(self.tolerances, max(accuracy, self.min_tolerance)) | limit


@cache
def _get_sigint_reader(module: str, function: str) -> Callable[[], int]:
    """The reader of a solver's own flag, since its status omits a signal in the last iterations."""
    return getattr(ctypes.CDLL(sys.modules[module].__file__), function, int)  # Windows does not export it


def _was_ecos_interrupted(result: Any) -> bool:
    return result["info"]["exitFlag"] == -4 or _get_sigint_reader("_ecos", "check_ctrlc")() != 0


def _was_osqp_interrupted(result: Any) -> bool:
    return (
        result.info.status_val == 10 or _get_sigint_reader("osqp.ext_builtin", "osqp_is_interrupted")() != 0
    )


def _was_scs_interrupted(result: Any) -> bool:
    return result["info"]["status_val"] == -5


SOLVERS = (
    Solver(
        "Clarabel",
        (QP, SOC, EXP),
        ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
        "time_limit",
        worker_settings={"max_threads": 1},  # its thread pool does not survive a fork
        own_defaults={"tol_gap_abs": 1e-8, "tol_gap_rel": 1e-8, "tol_feas": 1e-8},
        iteration_limits=("max_iter",),
    ),
    Solver(
        "PIQP",
        (QP,),
        ("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"),
        settings={"compute_timings": True},
        takes_bounds=True,
        own_defaults={
            "eps_abs": 1e-8,
            "eps_rel": 1e-9,
            "eps_duality_gap_abs": 1e-8,
            "eps_duality_gap_rel": 1e-9,
        },
        iteration_limits=("max_iter",),
    ),
    Solver(
        "ECOS",
        (QP, SOC, EXP),
        ("abstol", "reltol", "feastol"),
        settings={"max_iters": 200},
        install="It is built from source, so install a C compiler and run: pip install ecos.",
        was_interrupted=_was_ecos_interrupted,
        own_defaults={"abstol": 1e-8, "reltol": 1e-8, "feastol": 1e-8},
        iteration_limits=("max_iters",),
    ),
    Solver(
        "HiGHS",
        (QP,),
        ("primal_feasibility_tolerance", "dual_feasibility_tolerance"),
        "time_limit",
        # Its default regularisation would penalise β₀, and its active-set method can cycle.
        {"qp_regularization_value": 0.0, "qp_iteration_limit": 100_000},
        takes_bounds=True,
        min_tolerance=1e-10,
        cost_factor=10,
        own_defaults={"primal_feasibility_tolerance": 1e-7, "dual_feasibility_tolerance": 1e-7},
        iteration_limits=("qp_iteration_limit", "simplex_iteration_limit", "ipm_iteration_limit"),
        package="highspy",
    ),
    Solver(
        "OSQP",
        (QP,),
        ("eps_abs", "eps_rel"),
        "time_limit",
        {"max_iter": 100_000},
        was_interrupted=_was_osqp_interrupted,
        own_defaults={"eps_abs": 1e-3, "eps_rel": 1e-3, "polishing": False},
        cvxpy_settings={"polishing": True},
        iteration_limits=("max_iter",),
        takes_start=True,
    ),
    Solver(
        "SCS",
        (QP, SOC, EXP),
        ("eps_abs", "eps_rel"),
        "time_limit_secs",
        cost_factor=10,  # it discards a signal that arrives during its setup
        was_interrupted=_was_scs_interrupted,
        own_defaults={"eps_abs": 1e-4, "eps_rel": 1e-4},
        iteration_limits=("max_iters",),
        takes_start=True,
    ),
)

# These run only when they are named or compared, so installing one changes no answer of "auto".
OPTIONAL_SOLVERS = (
    Solver(
        "CVXOPT",
        (QP, SOC),
        ("abstol", "reltol", "feastol"),
        own_defaults={"abstol": 1e-7, "reltol": 1e-6, "feastol": 1e-7},
        cvxpy_settings={"kktsolver": "chol", "refinement": 1},
        iteration_limits=("maxiters",),
        returns_iterate=False,
    ),
    Solver(
        "DAQP",
        (QP,),
        ("primal_tol",),
        takes_bounds=True,
        cost_factor=10,
        own_defaults={"primal_tol": 1e-6},
        iteration_limits=("iter_limit",),
        returns_iterate=False,
    ),
    Solver(
        "ProxQP",
        (QP,),
        ("eps_abs", "eps_rel"),
        takes_bounds=True,
        cost_factor=10,
        own_defaults={"eps_abs": 1e-5, "eps_rel": 0.0},
        cvxpy_settings={"backend": "dense"},
        iteration_limits=("max_iter",),
        package="proxsuite",
    ),
)
TABLE = (*SOLVERS, *OPTIONAL_SOLVERS)


@cache
def _without_bounds(name: str) -> Any:
    """CVXPY's interface to a QP solver, told to pass every bound as a constraint.

    CVXPY 1.10 infers the bounds [0, 0] for y∘(Xβ), from 0·∞, and so fixes each max(0, 1 − m) at 1.
    """
    from cvxpy.reductions.solvers.defines import SOLVER_MAP_QP

    changes = {"BOUNDED_VARIABLES": False, "name": lambda self: f"{name}_WITHOUT_BOUNDS"}
    return type(name, (type(SOLVER_MAP_QP[name]),), changes)()


def _with_cache(interface: Any, state: dict[str, Any]) -> Any:
    """A CVXPY interface that warm-starts from `state`. CVXPY's own cache belongs to one Problem."""
    from cvxpy.reductions.solvers.defines import SOLVER_MAP_CONIC, SOLVER_MAP_QP

    base: Any = type((SOLVER_MAP_CONIC | SOLVER_MAP_QP).get(interface, interface))

    def solve_via_data(self: Any, data: Any, _: bool, verbose: bool, options: Options, *__: Any) -> Any:
        return base.solve_via_data(self, data, True, verbose, options, state)

    changes = {"solve_via_data": solve_via_data, "name": lambda self: f"{base.__name__}_WARM"}
    return type(base.__name__, (base,), changes)()


def installed_names() -> list[str]:
    from cvxpy.reductions.solvers.defines import INSTALLED_SOLVERS

    return list(INSTALLED_SOLVERS)


def find_row(name: str) -> Solver:
    """A row of the table, installed or not. Any other name gets a row with no options."""
    upper_name = str(name).upper()
    return next((row for row in TABLE if row.name.upper() == upper_name), Solver(upper_name, cost_factor=10))


def get_solver(name: str) -> Solver:
    """A row of the table, or any other installed CVXPY solver with its defaults."""
    solver = find_row(name)
    if solver.installed:
        return solver
    choices = ", ".join(["auto", "native", *(row.name for row in list_installed_solvers())])
    if solver in TABLE:
        how = solver.install or f"Run: pip install {solver.distribution}."
        raise ValueError(f"The solver {solver.name} is not installed. {how} Or choose one of {choices}.")
    raise ValueError(f"No installed solver is named {name!r}. Choose one of {choices}.")


def list_installed_solvers() -> list[Solver]:
    listed = {row.name.upper() for row in TABLE}
    others = [Solver(name) for name in installed_names() if name not in listed]
    return [row for row in TABLE if row.installed] + others


def list_accepting_solvers(kind: str) -> list[Solver]:
    """The installed rows of `SOLVERS` that take this kind of problem."""
    return [row for row in SOLVERS if kind in row.accepts and row.installed]


def list_fastest_solvers(kind: str, dense: bool) -> list[Solver]:
    """The solvers to try on a well-scaled problem, the quickest first."""
    clarabel = get_solver("Clarabel")
    # A supernodal factorisation pays on dense rows; its threads do not, at the sizes that CVXPY can take.
    method = {"direct_solve_method": "faer" if dense else "qdldl", "max_threads": 1}
    refined = replace(clarabel, settings=method)
    if kind == QP:
        return [get_solver("PIQP"), refined]
    unrefined = replace(clarabel, settings=method | {"iterative_refinement_enable": False})
    return [unrefined, refined] if dense or kind == EXP else [refined]


def get_high_accuracy_solver() -> Solver:
    """Clarabel with hardly any regularisation, for accuracy near the end of float64."""
    settings = {"static_regularization_constant": 1e-14, "max_threads": 1}
    return replace(get_solver("Clarabel"), settings=settings)


class SolverList(Result):
    """The table that `ks.list_solvers` returns."""

    def format_summary(self) -> str:
        return 'Solvers. "auto" tries native first, then the others.'

    def get_summary_fields(self) -> dict[str, Any]:
        return {row.name: row.install for row in SOLVERS if row.install and not row.installed}

    def get_columns(self) -> Table:
        others = [row for row in list_installed_solvers() if row not in TABLE]
        rows = [
            ("native", True, "every built-in formulation", True),
            *((row.name, row.installed, ", ".join(row.accepts), True) for row in TABLE),
            *((row.name, True, "what CVXPY lets it, with its default options", True) for row in others),
        ]
        return dict(
            zip(("solver", "installed", "accepts", "time limit"), zip(*rows, strict=True), strict=True)
        )


def list_solvers() -> SolverList:
    """List the solvers that `ks.solve` can be asked for.

    Returns
    -------
    SolverList
        A table of each solver, whether it is installed, and the problems that it accepts.

    Examples
    --------
    >>> import karush as ks
    >>> ks.list_solvers().to_frame()["solver"].tolist()[:3]
    ['native', 'Clarabel', 'PIQP']
    """
    return SolverList()
