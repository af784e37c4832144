"""Forked worker processes for many jobs that spend much of their time under the interpreter lock."""

import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO, NoReturn

from karush.core.deadline import Deadline, cancellation
from karush.core.threads import is_only_active_thread, limit_blas_threads, parallel_map, split_range
from karush.core.warning_filters import suppress_warnings

MIN_NANOSECONDS_PER_PROCESS = 2.5e7  # in the interpreter; a fork and its page faults cost about as much
MAX_BATCH_COUNT = 256  # the queue is a pipe with one byte for each batch of jobs


def map_in_processes[J, R](
    function: Callable[[J], R], jobs: Sequence[J], interpreter_nanoseconds: float, compiled_nanoseconds: float
) -> list[R]:
    """`parallel_map`, in forked processes where that is safe and `interpreter_nanoseconds` repays it.

    The side effects of `function` in a worker are lost. The caller runs jobs too, and repeats any that a
    worker did not return, so every exception and warning is raised in the caller.
    """
    with limit_blas_threads() as count:
        count = min(count, len(jobs), int(interpreter_nanoseconds / MIN_NANOSECONDS_PER_PROCESS))
        if count < 2 or sys.platform != "linux" or not is_only_active_thread():
            return parallel_map(function, jobs, compiled_nanoseconds)
        with cancellation.set(threading.Event()):  # as in `parallel_map`, a job starts no threads
            results = _run_jobs(function, jobs, count)
            return [results[index] if index in results else function(job) for index, job in enumerate(jobs)]


def _run_jobs[J, R](function: Callable[[J], R], jobs: Sequence[J], process_count: int) -> dict[int, R]:
    """The results by index, of the caller and of each worker that succeeded."""
    batches = split_range(len(jobs), -(-len(jobs) // MAX_BATCH_COUNT))
    caller_id = os.getpid()
    results: dict[int, R] = {}

    def drain_queue() -> dict[int, R]:
        while (token := queue.read(1)) and caller_id in (os.getpid(), os.getppid()):
            for index in range(len(jobs))[batches[token[0]]]:
                results[index] = function(jobs[index])
        return results

    with ExitStack() as stack:
        outputs = []
        with suppress(OSError):  # without memory or descriptors for a worker, the caller does its jobs
            queue, queue_input = _open_pipe(stack)
            with queue_input:
                queue_input.write(bytes(range(len(batches))))
            for _ in range(process_count - 1):
                outputs.append(_start_worker(drain_queue, queue, stack))
        if outputs:
            drain_queue()
        for output in outputs:
            with suppress(Exception):  # a worker that failed has written nothing, or a truncated pickle
                results |= pickle.loads(output.read())
    return results


def _open_pipe(stack: ExitStack) -> tuple[BinaryIO, BinaryIO]:
    """An unbuffered reader and a writer, which `stack` closes."""
    reader, writer = os.pipe()
    return stack.enter_context(open(reader, "rb", buffering=0)), stack.enter_context(open(writer, "wb"))


def _start_worker(compute_results: Callable[[], object], queue: BinaryIO, stack: ExitStack) -> BinaryIO:
    """Fork a worker that `stack` kills, and return the pipe that has its pickled results."""
    reader, writer = _open_pipe(stack)
    with writer:
        with suppress_warnings():  # Python warns of idle threads too
            worker_id = os.fork()
        if worker_id == 0:
            _run_worker(compute_results, queue, reader, writer)
        stack.callback(_stop_worker, worker_id)
    return reader


def _run_worker(
    compute_results: Callable[[], object], queue: BinaryIO, reader: BinaryIO, writer: BinaryIO
) -> NoReturn:
    try:
        reader.close()  # or the write would block for ever if the caller were killed
        Deadline.create_display = None
        warnings.simplefilter("error")
        with writer:
            writer.write(pickle.dumps(compute_results()))
    except Exception:
        queue.read()  # so that the caller soon repeats the job that failed
    finally:
        os._exit(0)


def _stop_worker(worker_id: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # if SIGCHLD is ignored, it has been reaped
        if not os.waitpid(worker_id, os.WNOHANG)[0]:
            os.kill(worker_id, signal.SIGKILL)
            os.waitpid(worker_id, 0)
