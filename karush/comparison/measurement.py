"""One run, inside a worker process: warm up, time the solver, and have its answer judged as it is."""

import gc
import pickle
import random
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import psutil
from numba.core import event
from threadpoolctl import ThreadpoolController

from karush.comparison import curves
from karush.comparison.adapters.base import SolverAdapter
from karush.comparison.instances.base import Instance
from karush.comparison.instances.formulation import FormulationInstance
from karush.comparison.problems import unpickle_problem
from karush.comparison.requests import Request
from karush.comparison.specification import InstanceSource, Row, Settings, Task
from karush.core.errors import NoSolutionError, UnsupportedProblemError
from karush.core.interruptible import disable_worker_processes
from karush.models.solution import SolverStats

OPTIMALITY_CLAIMS = ("optimal", "finished")  # a solver that returns without a status claims optimality
MAX_WARM_UP_COUNT = 4
MAX_CLAIM_TOLERANCE = 0.5  # a relative gap of 1 holds for nearly any point
MAX_TRACEBACK_FRAMES = 30


@dataclass(frozen=True)
class TimedSolve:
    request: Request
    answer: object
    stats: SolverStats
    seconds: float


class BenchmarkRunner(event.Listener):
    """Reports each stage of a run to the supervisor, so that the limits apply to the solver's work alone."""

    def __init__(self, send_message: Callable[[str, object], None]) -> None:
        self.send_message = send_message
        self.compilation_count = 0
        self.warmed_up: set[tuple[str, str]] = set()
        self.instances: dict[tuple[str, str], Instance] = {}  # the latest only, by data set and problem
        self.thread_pools = ThreadpoolController()
        self.process = psutil.Process()
        disable_worker_processes()  # starting one would be timed, and the supervisor enforces the limits
        event.register("numba:compiler_lock", self)

    def on_start(self, _: object) -> None:
        self.compilation_count += 1
        self.send_message("compiling", 1)

    def on_end(self, _: object) -> None:
        self.send_message("compiling", -1)

    def measure_task(self, task: Task, data: bytes) -> Row:
        sys.path.extend(entry for entry in task.import_directories if entry not in sys.path)
        row: Row = {}
        try:
            adapter = pickle.loads(task.adapter)
            row["software"] = adapter.format_software()
            key = (task.labels["data"], task.labels["problem"])
            if key not in self.instances:
                self.instances.clear()
                self.instances[key] = _load_instance(task.source, data, task.settings)
            instance = self.instances[key]
            if task.labels.get("is_warm") and not adapter.takes_start:
                raise UnsupportedProblemError("This solver takes no starting point, so it has no warm start.")
            request = instance.create_request(**task.request_options)
            instance.prepare_run(adapter, request)
            row["options"] = str(adapter.get_options(request) or "")
            measure = self._measure_curve if task.labels.get("is_curve") else self._measure_run
            return row | measure(task, instance, adapter)
        except UnsupportedProblemError as error:
            # The advice that follows the reason is for `ks.solve`, and names solvers that a study lacks.
            return row | {"outcome": "unsupported", "message": str(error).partition(" Use ")[0]}
        except MemoryError as error:
            message = f"Memory could not be allocated. {error}".strip()
            return row | {"outcome": "memory limit", "message": message}
        except Exception as error:
            row["traceback"] = traceback.format_exc(-MAX_TRACEBACK_FRAMES)
            return row | {"outcome": "error", "message": f"{type(error).__name__}: {error}"}

    def _measure_run(self, task: Task, instance: Instance, adapter: SolverAdapter) -> Row:
        run = self._time_after_warm_up(task, instance)
        request = run.request
        stats = run.stats
        own_tol = adapter.get_stopping_tolerance(request) or getattr(run.answer, "tol", None)
        tol = max(task.settings.gap, request.tol or 0, min(own_tol or 0, MAX_CLAIM_TOLERANCE))
        row: Row = {"claim": stats.status, "claimed": stats.status.lower() in OPTIMALITY_CLAIMS}
        row |= {"claim_tolerance": tol, "iterations": stats.iterations, "wall_time": run.seconds}
        row |= {"compile_time": stats.compile_time, "solve_time": stats.solve_time}
        row |= instance.judge_answer(request, run.answer, tol)
        if run.answer is None and row["outcome"] == "no answer":
            row["message"] = f'The solver said "{stats.status}", and gave no values.'
        if run.seconds >= request.time_limit:
            return row | {"outcome": "time limit", "reached": False, "message": "It ran to the time limit."}
        return row

    def _measure_curve(self, task: Task, instance: Instance, adapter: SolverAdapter) -> Row:
        def judge_iterate(request: Request, answer: object) -> Row:
            return instance.judge_answer(request, answer, task.settings.gap)

        def solve_to_limit(max_iterations: int) -> tuple[SolverStats, float, Row]:
            run = self._time_after_warm_up(task, instance, max_iterations=max_iterations)
            return run.stats, run.seconds, judge_iterate(run.request, run.answer)

        if adapter.takes_callback:
            recorder = curves.IterateRecorder(task.settings.time_limit)
            run = self._time_after_warm_up(task, instance, recorder)
            points = recorder.build_points(run.answer, run.seconds, partial(judge_iterate, run.request))
        elif adapter.takes_iteration_limit:
            points = list(curves.generate_limited_points(solve_to_limit, task.settings.time_limit))
        else:
            raise UnsupportedProblemError("This solver gives no iterate before it has finished.")
        return {"outcome": "answered" if points else "no answer", "curve": points}

    def _time_after_warm_up(
        self, task: Task, instance: Instance, recorder: curves.IterateRecorder | None = None, **options: Any
    ) -> TimedSolve:
        """Repeat the solve until it is not the solver's first, and imports and compiles nothing."""
        pair = (task.labels["solver"], task.labels["form"])
        for _ in range(MAX_WARM_UP_COUNT + 1):
            loaded = (len(sys.modules), self.compilation_count)
            is_warm_up = pair not in self.warmed_up
            adapter = pickle.loads(task.adapter)
            request = instance.create_request(**task.request_options | options, on_iteration=recorder)
            if task.previous:
                request = replace(request, start=self._create_start(task, task.previous, adapter))
            run = self._time_solve(adapter, request, task.settings.threads, is_warm_up, recorder)
            self.warmed_up.add(pair)
            if not is_warm_up and loaded == (len(sys.modules), self.compilation_count):
                break
            self.thread_pools = ThreadpoolController()  # the run may have loaded a library with threads
            gc.freeze()  # so that collections need not traverse what was imported
        return run

    def _create_start(
        self, task: Task, previous: tuple[InstanceSource, bytes], adapter: SolverAdapter
    ) -> object:
        request = _load_instance(*previous, task.settings).create_request(**task.request_options)
        self.send_message("start", (True, self.process.memory_info().rss))  # so that the limits apply
        start = adapter.create_start(request)
        self.send_message("stop", self.process.memory_info().rss)
        return start

    def _time_solve(
        self,
        adapter: SolverAdapter,
        request: Request,
        threads: int,
        is_warm_up: bool,
        recorder: curves.IterateRecorder | None,
    ) -> TimedSolve:
        random.seed(request.seed)
        np.random.seed(request.seed)  # noqa: NPY002  (for solvers that use the global generator)
        gc.collect()
        with self.thread_pools.limit(limits=threads):
            self.send_message("start", (is_warm_up, self.process.memory_info().rss))
            if recorder:
                recorder.restart()
            start = time.perf_counter()
            try:
                answer, stats = adapter.solve(request)
            except (NoSolutionError, TimeoutError) as error:  # a status like any other
                answer = None
                status = "time limit" if isinstance(error, TimeoutError) else "no solution"
                stats = SolverStats("", status, solve_time=time.perf_counter() - start)
            seconds = time.perf_counter() - start
            self.send_message("stop", self.process.memory_info().rss)
        return TimedSolve(request, answer, stats, seconds)


def _load_instance(source: InstanceSource, data: bytes, settings: Settings) -> Instance:
    if source.formulation and not source.is_dual:
        return FormulationInstance(source.formulation, data, settings)
    from karush.comparison.instances.problem import ProblemInstance  # which imports CVXPY

    if not source.formulation:
        return ProblemInstance(unpickle_problem(data), source.is_dual, settings)
    instance = FormulationInstance(source.formulation, data, settings)
    declaration = instance.context.problem.declare(*instance.context.data.to_arrays())
    return ProblemInstance(declaration.problem, True, settings)
