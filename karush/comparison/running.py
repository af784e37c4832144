"""Run what is missing of a study, on this machine or on a cluster, and store each row as it comes."""

import queue
import time
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from karush.comparison.specification import Row, Task, build_plan, check_count
from karush.comparison.store import Store
from karush.comparison.supervisor import Supervisor
from karush.display.progress import ProgressLine


def run_study(
    specification: Mapping[str, Any],
    output_directory: Path | None,
    jobs: int = 1,
    scheduler: object = None,
    progress: bool = True,
) -> tuple[list[Row], int]:
    """The study's rows in the order of its plan, and how many of them were run now."""
    jobs = check_count("jobs", jobs)
    plan = build_plan(specification)
    with Store.open_for_writing(output_directory) as store:
        missing = store.set_plan(plan)
        if not missing:
            return store.read_rows(), 0
        if scheduler is None:
            results = _run_locally(missing, plan.data, jobs)
        else:
            from karush.comparison.cluster import run_on_cluster

            results = run_on_cluster(missing, plan.data, jobs, scheduler)
        start = time.perf_counter()
        total = len(plan.tasks)
        line = ProgressLine()
        with closing(results), ExitStack() as stack:
            stack.callback(line.clear)
            for count in range(total - len(missing), total):
                if progress:
                    line.update(f"karush: {count:,} of {total:,} runs, {time.perf_counter() - start:.0f} s")
                store.add_row(*next(results))
        return store.read_rows(), len(missing)


def _run_locally(tasks: list[Task], data: dict[str, bytes], jobs: int) -> Generator[tuple[Task, Row]]:
    if jobs == 1:  # a row is stored before the next run starts, so storing does not disturb it
        with closing(Supervisor(1)) as supervisor:
            yield from ((task, supervisor.run_task(task, data[task.labels["data_hash"]])) for task in tasks)
        return
    supervisors = [Supervisor(jobs) for _ in range(min(jobs, len(tasks)))]
    idle: queue.SimpleQueue[Supervisor] = queue.SimpleQueue()
    for supervisor in supervisors:
        idle.put(supervisor)

    def run_task(task: Task) -> tuple[Task, Row]:
        supervisor = idle.get()
        try:
            return task, supervisor.run_task(task, data[task.labels["data_hash"]])
        finally:
            idle.put(supervisor)

    pool = ThreadPoolExecutor(len(supervisors))
    try:
        yield from (
            future.result() for future in as_completed([pool.submit(run_task, task) for task in tasks])
        )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for supervisor in supervisors:
            supervisor.cancel()
        pool.shutdown()
        for supervisor in supervisors:
            supervisor.close()
