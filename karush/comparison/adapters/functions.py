"""A user's function as a solver."""

import copy
import inspect
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from karush.comparison.adapters.base import Result, SolverAdapter
from karush.comparison.requests import FormulationRequest, ProblemAnswer, ProblemRequest, Request
from karush.core.errors import UnsupportedProblemError
from karush.duality.families import Family
from karush.models.solution import Solution, SolverStats
from karush.solvers.table import MAX_ITERATIONS

POSITIONAL_PARAMETERS = ("problem", "X", "y", "tol")
NAMED_PARAMETERS = (
    *POSITIONAL_PARAMETERS,
    *("lam", "weights", "time_limit", "seed", "max_iter", "callback", "start"),
)


class FunctionAdapter(SolverAdapter):
    """The function takes `POSITIONAL_PARAMETERS` in order, or any of `NAMED_PARAMETERS` by name."""

    @property
    def takes_start(self) -> bool:
        return self._has_parameter("start")

    @property
    def takes_iteration_limit(self) -> bool:
        return self._has_parameter("max_iter")

    @property
    def takes_callback(self) -> bool:
        return self._has_parameter("callback")

    def get_parameter_names(self) -> list[str] | None:
        """The parameters that the function takes by name; None if it takes the four by position."""
        signature = inspect.signature(self.solver)
        names = [name for name in signature.parameters if name in NAMED_PARAMETERS]
        if not any(p.kind is p.VAR_POSITIONAL for p in signature.parameters.values()):
            with suppress(TypeError):
                signature.bind(**dict.fromkeys(names) | self.options)
                return names
        with suppress(TypeError):
            signature.bind(*POSITIONAL_PARAMETERS, **self.options)
            return None
        raise ValueError(
            f"A solver's function takes (problem, X, y, tol), or any of {', '.join(NAMED_PARAMETERS)} by "
            f"name, and its own options, but this one takes {signature}."
        )

    def get_stopping_tolerance(self, request: Request) -> float | None:
        tol = self.options.get("tol", request.tol or self._get_defaults().get("tol"))
        return tol if isinstance(tol, float) else request.tol

    def prepare_run(self, request: FormulationRequest, family: Family) -> None:
        is_weighted = (request.data.scatter_to_all_rows(request.data.weights) != 1).any()
        if is_weighted and not self._has_parameter("weights"):
            raise UnsupportedProblemError(
                "The data has weights, and the function has no parameter `weights`."
            )

    def solve_formulation(self, request: FormulationRequest) -> Result:
        data = request.data
        inputs = {"problem": request.problem, "X": data.X, "y": request.get_targets()}
        inputs |= {"lam": request.problem.get_lam(), "weights": data.scatter_to_all_rows(data.weights)}
        return self._call_function(request, inputs, copy.deepcopy)

    def solve_problem(self, request: ProblemRequest) -> Result:
        problem = request.problem
        if self._has_parameter("X") and not self._has_parameter("problem"):
            raise UnsupportedProblemError("The function takes data X, and a CVXPY problem has none.")
        answer, stats = self._call_function(
            request, {"problem": problem}, lambda iterate: ProblemAnswer.from_problem(problem, iterate)
        )
        if stats.status == "finished" and problem.status is not None:  # it called `problem.solve`
            iterations = stats.iterations or getattr(problem.solver_stats, "num_iters", None)
            stats = SolverStats("", problem.status, iterations, solve_time=stats.solve_time)
        return answer if isinstance(answer, Mapping) else {}, stats

    def _call_function(
        self, request: Request, inputs: dict[str, Any], copy_iterate: Callable[[Any], object]
    ) -> Result:
        def callback(iterate: object = None) -> None:
            if request.on_iteration:
                request.on_iteration(lambda: copy_iterate(iterate))

        names = self.get_parameter_names()
        values = dict.fromkeys(NAMED_PARAMETERS) | vars(request) | inputs
        values["callback"] = request.on_iteration and callback
        fallbacks = {"max_iter": MAX_ITERATIONS, "callback": callback} | self._get_defaults()
        arguments = [values[name] for name in POSITIONAL_PARAMETERS] if names is None else []
        keywords = {
            name: fallbacks.get(name) if values[name] is None else values[name] for name in names or ()
        }
        keywords |= self.options | ({"max_iter": request.max_iterations} if request.max_iterations else {})
        start = time.perf_counter()
        try:
            answer = self.solver(*arguments, **keywords)
        except NotImplementedError as error:
            raise UnsupportedProblemError(str(error) or "The function does not take this problem.") from None
        seconds = time.perf_counter() - start
        reported = answer if isinstance(answer, Mapping) else {}
        if isinstance(answer, Solution):
            status = "optimal" if answer.certificate.optimal else answer.status
            reported = {"iterations": answer.run.iterations, "status": status}
        iterations = None if reported.get("iterations") is None else int(reported["iterations"])
        return answer, SolverStats(
            "", str(reported.get("status", "finished")), iterations, solve_time=seconds
        )

    def _has_parameter(self, name: str) -> bool:
        return name in (self.get_parameter_names() or ())

    def _get_defaults(self) -> dict[str, Any]:
        parameters = inspect.signature(self.solver).parameters
        return {name: p.default for name, p in parameters.items() if p.default is not p.empty}
