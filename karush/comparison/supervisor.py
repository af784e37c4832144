"""Keep one worker process, enforce the limits on it, and record each failure as a row."""

import os
import pickle
import platform
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

import psutil

from karush.comparison import worker
from karush.comparison.specification import Row, Task

THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "RAYON")
SAMPLING_INTERVAL_SECONDS = 0.01
CHILD_SEARCH_INTERVAL_SECONDS = 0.25
GRACE_SECONDS = 0.5  # lets a solver with a time limit of its own stop by itself
WARM_UP_GRACE_SECONDS = 4.0
MAX_RETAINED_MEGABYTES = 200.0  # a worker that retains more after a run is replaced
MEGABYTE = 1e6


@dataclass
class ResourceMonitor:
    """The deadline of a run's current stage, and its memory use in megabytes."""

    deadline: float
    is_timing: bool = False
    compilation_depth: int = 0
    baseline: float = 0.0
    peak: float = 0.0

    def handle_message(self, kind: str, value: Any, time_limit: float) -> None:
        now = time.monotonic()
        if kind == "start":
            is_warm_up, resident_bytes = value
            self.is_timing = True
            self.deadline = now + time_limit + (WARM_UP_GRACE_SECONDS if is_warm_up else GRACE_SECONDS)
            self.peak = resident_bytes / MEGABYTE
            self.baseline = self.peak
        elif kind == "stop":
            self.is_timing = False
            self.deadline = now + worker.get_setup_timeout(time_limit)
            self.peak = max(self.peak, value / MEGABYTE)
        elif kind == "compiling":
            self.compilation_depth += value
            if self.is_timing:  # this attempt will be repeated, so it counts as a warm-up
                warm_up = time_limit + WARM_UP_GRACE_SECONDS
                self.deadline = now + (worker.SETUP_TIMEOUT_SECONDS if self.compilation_depth else warm_up)


class Supervisor:
    def __init__(self, jobs: int) -> None:
        self.jobs = jobs
        self.data_hash = ""  # of the data that the worker holds
        self.is_cancelled = False
        self.process: Any = None
        self.children: list[psutil.Process] = []
        self.next_child_search = 0.0

    def run_task(self, task: Task, data: bytes) -> Row:
        if self.process is None or self.process.poll() is not None:
            self._start_worker(task.settings.threads)
        data_hash = task.labels["data_hash"]
        started = datetime.now(UTC).isoformat(timespec="milliseconds")
        with suppress(OSError):  # a dead worker is noticed below
            self.process.stdin.write(pickle.dumps((task, None if data_hash == self.data_hash else data)))
            self.process.stdin.flush()
        self.data_hash = data_hash
        monitor = ResourceMonitor(time.monotonic() + worker.get_setup_timeout(task.settings.time_limit))
        row = self._wait_for_row(task, monitor)
        if monitor.baseline:
            row |= {"peak_memory_mb": monitor.peak, "added_memory_mb": monitor.peak - monitor.baseline}
            if self.process and self._measure_memory() > monitor.baseline + MAX_RETAINED_MEGABYTES:
                self.close()
        return row | {
            "host": platform.node(),
            "hardware": _describe_hardware(),
            "jobs": self.jobs,
            "started": started,
        }

    def _wait_for_row(self, task: Task, monitor: ResourceMonitor) -> Row:
        time_limit = task.settings.time_limit
        memory_limit = (
            task.settings.memory_limit or 0.8 * psutil.virtual_memory().available / MEGABYTE / self.jobs
        )
        while True:
            try:
                message = self.messages.get(timeout=SAMPLING_INTERVAL_SECONDS)
            except queue.Empty:
                if self.process.poll() is not None:
                    return self._record_exit()
                if monitor.is_timing:
                    monitor.peak = max(monitor.peak, self._measure_memory())
                if time.monotonic() > monitor.deadline:
                    if not monitor.is_timing:
                        timeout = worker.get_setup_timeout(time_limit)
                        reason = f"Setup or certification exceeded the timeout of {timeout:g} s."
                        return self._record_failure("undecided", reason)
                    return self._record_failure(
                        "time limit", f"It was stopped after the limit of {time_limit:g} s."
                    )
            else:
                if message is None:
                    return self._record_exit()
                if message[0] == "row":
                    return message[1]
                monitor.handle_message(message[0], message[1], time_limit)
                if (
                    message == ("compiling", -1) and monitor.is_timing
                ):  # the compiler's memory is not the solver's
                    monitor.peak = self._measure_memory()
                    monitor.baseline = monitor.peak
            if monitor.peak - monitor.baseline > memory_limit and not monitor.compilation_depth:
                return self._record_failure(
                    "memory limit", f"It took more than the limit of {memory_limit:,.0f} MB."
                )

    def _measure_memory(self) -> float:
        """Megabytes of the worker and its child processes, which are slow to list and so are cached."""
        total = 0
        with suppress(psutil.Error):
            if time.monotonic() > self.next_child_search:
                self.children = self.process.children(recursive=True)
                self.next_child_search = time.monotonic() + CHILD_SEARCH_INTERVAL_SECONDS
        for process in (self.process, *self.children):
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total / MEGABYTE

    def _start_worker(self, threads: int) -> None:
        self.close()
        variables = [*(f"{pool}_NUM_THREADS" for pool in THREAD_POOLS), "VECLIB_MAXIMUM_THREADS"]
        path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        self.log = tempfile.TemporaryFile()  # noqa: SIM115  (closed with the process)
        self.process = psutil.Popen(
            [sys.executable, "-P", "-m", worker.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=os.environ | dict.fromkeys(variables, str(threads)) | {"PYTHONPATH": path},
            start_new_session=True,  # Ctrl-C is for the study, and must not be recorded as a crash
        )
        self.messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.data_hash = ""
        self.children = []
        if self.is_cancelled:  # while the process was being created
            self._kill_worker()
        threading.Thread(
            target=worker.forward_messages, args=(self.process.stdout, self.messages), daemon=True
        ).start()
        if self.messages.get() is None and self.process.wait() > 0:
            raise OSError(f"A worker process could not start. {self._record_exit()['message']}")

    def _record_failure(self, outcome: str, message: str) -> Row:
        self.close()
        return {"outcome": outcome, "message": message}

    def _record_exit(self) -> Row:
        with suppress(psutil.TimeoutExpired):
            self.process.wait(5)
        code = int(self.process.returncode or 0)
        self.log.seek(max(0, self.log.seek(0, os.SEEK_END) - 300))
        last_lines = self.log.read().decode(errors="replace").strip().splitlines()[-1:]
        cause = f"by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"with status {code}"
        message = " ".join(
            [f"The worker process ended {cause}.", *(f"Its last output: {x}" for x in last_lines)]
        )
        return self._record_failure("killed" if code in (-9, -15) else "crashed", message)

    def cancel(self) -> None:
        """Kill the worker, and any that is started later. Another thread may call this."""
        self.is_cancelled = True
        self._kill_worker()

    def _kill_worker(self) -> None:
        if process := self.process:
            worker.kill_children(process)
            for member in (process, *self.children):
                with suppress(psutil.Error):
                    member.kill()

    def close(self) -> None:
        if self.process:
            self._kill_worker()
            self.process.wait()
            with suppress(OSError):
                self.process.stdin.close()
            self.log.close()
            self.process = None


@cache
def _describe_hardware() -> str:
    from llvmlite.binding import get_host_cpu_name

    memory = f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    processor = f"{platform.machine()} {get_host_cpu_name()}"
    return f"{processor}, {psutil.cpu_count()} cores, {memory}, {platform.system()}"
