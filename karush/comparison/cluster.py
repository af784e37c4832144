"""The same runs as Dask tasks. Each still has a worker process of its own under it, for the limits."""

import getpass
import itertools
import platform
import secrets
import tempfile
from collections.abc import Generator
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from karush.comparison.specification import Row, Task
from karush.comparison.supervisor import Supervisor
from karush.core.warning_filters import suppress_warnings

try:
    import distributed
except ImportError as error:
    raise ImportError('A study on a cluster needs Dask. Run: pip install ".[cluster]".') from error

_supervisors: dict[tuple[str, int], Supervisor] = {}  # in a Dask worker, by study and slot


def run_on_cluster(
    tasks: list[Task], data: dict[str, bytes], jobs: int, scheduler: object
) -> Generator[tuple[Task, Row]]:
    if not isinstance(scheduler, str | distributed.Client):
        raise ValueError(f"scheduler must be an address or a Dask Client, but it is {scheduler!r}.")
    with ExitStack() as stack:
        if isinstance(scheduler, str):
            client = stack.enter_context(distributed.Client(scheduler, timeout=15, set_as_default=False))
        else:
            client = scheduler
        study = secrets.token_hex(8)
        stack.callback(client.run, _close_supervisors, study, on_error="ignore")
        # Dask warns of a large graph, but scattered data would be lost with the worker that holds it.
        with suppress_warnings():
            data_futures = {
                name: client.submit(bytes, rows, key=f"data-{study}-{name}") for name, rows in data.items()
            }
        keys = [f"run-{study}{task.key}" for task in tasks]
        inputs = [data_futures[task.labels["data_hash"]] for task in tasks]
        futures = client.map(_run_task, tasks, inputs, key=keys, study=study, jobs=jobs)
        stack.callback(client.cancel, futures)
        by_key = dict(zip(keys, tasks, strict=True))
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                row = future.result()
            except distributed.KilledWorker:
                row = {"outcome": "killed", "message": "Every Dask worker that took this run died."}
            yield by_key[future.key], row


def _run_task(task: Task, data: bytes, study: str, jobs: int) -> Row:
    """Wait for one of this host's `jobs` slots, however many Dask workers and threads share it."""
    for slot in itertools.cycle(range(jobs)):
        name = f"karush-{getpass.getuser()}-{platform.node()}-{slot}.lock"
        with suppress(Timeout), FileLock(Path(tempfile.gettempdir()) / name, timeout=0.05):
            return _supervisors.setdefault((study, slot), Supervisor(jobs)).run_task(task, data)
    raise AssertionError("itertools.cycle does not end")


def _close_supervisors(study: str) -> None:
    for key in [key for key in list(_supervisors) if key[0] == study]:
        supervisor = _supervisors.pop(key)
        supervisor.cancel()
        supervisor.close()
