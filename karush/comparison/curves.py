"""Convergence curves: iterates from a callback, or from runs with a growing iteration limit."""

import math
import time
from collections.abc import Callable, Iterator

from karush.comparison.specification import Row
from karush.models.solution import SolverStats
from karush.solvers.table import MAX_ITERATIONS

GROWTH_FACTOR = 1.5  # between the iteration counts of successive points
MAX_UNCHANGED_COUNT = 3  # for a solver that reports no iterations, after which it is taken to have finished
MEASURES = ("relative_gap", "primal_residual", "dual_residual")


def _build_point(iterations: int, wall_time: float, solve_time: float, verdict: Row) -> Row:
    point = {"iterations": iterations, "wall_time": wall_time, "solve_time": solve_time}
    return point | {name: verdict.get(name) for name in MEASURES}


def _get_next_count(iterations: int) -> int:
    return math.ceil(GROWTH_FACTOR * iterations)


def generate_limited_points(
    solve_to_limit: Callable[[int], tuple[SolverStats, float, Row]], time_limit: float
) -> Iterator[Row]:
    """Each point is a new run from the start, so its time is what stopping there costs."""
    limit = 1
    previous_limit = 0
    previous_measures = None
    unchanged_count = 0
    while limit < MAX_ITERATIONS and unchanged_count < MAX_UNCHANGED_COUNT:
        stats, seconds, verdict = solve_to_limit(limit)
        iterations = limit if stats.iterations is None else min(stats.iterations, limit)
        measures = repr([verdict.get(name) for name in MEASURES])
        is_unchanged = measures == previous_measures
        if "relative_gap" in verdict and not (is_unchanged and stats.iterations in (None, previous_limit)):
            yield _build_point(iterations, seconds, stats.solve_time, verdict)
        # A run that the supervisor kills would lose the whole curve.
        if iterations < limit or 2 * seconds > time_limit or verdict["outcome"] == "no solution":
            return
        unchanged_count = unchanged_count + 1 if is_unchanged and stats.iterations is None else 0
        previous_measures = measures
        previous_limit = limit
        limit = _get_next_count(limit)


class IterateRecorder:
    """The receiver of a function's callbacks. The time spent in copying an iterate is subtracted."""

    def __init__(self, time_limit: float) -> None:
        self.time_limit = time_limit
        self.restart()

    def restart(self) -> None:
        self.iterates: list[tuple[int, float, object]] = []
        self.iteration_count = 0
        self.overhead = 0.0
        self.start = time.perf_counter()

    def __call__(self, get_iterate: Callable[[], object]) -> None:
        now = time.perf_counter()
        self.iteration_count += 1
        if not self.iterates or self.iteration_count >= _get_next_count(self.iterates[-1][0]):
            self.iterates.append((self.iteration_count, now - self.start - self.overhead, get_iterate()))
            self.overhead += time.perf_counter() - now
        if now - self.start > self.time_limit:
            raise TimeoutError(f"The time limit of {self.time_limit:g} s ran out.")

    def build_points(
        self, answer: object, seconds: float, judge_iterate: Callable[[object], Row]
    ) -> list[Row]:
        """The recorded iterates, and then the function's final answer."""
        iterates = [*self.iterates, (self.iteration_count, seconds - self.overhead, answer)]
        points = [
            _build_point(count, elapsed, elapsed, judge_iterate(iterate))
            for count, elapsed, iterate in iterates
        ]
        return [point for point in points if point["relative_gap"] is not None]
