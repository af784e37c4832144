"""Run a foreign call that ignores Ctrl-C and time limits in a worker process, which can be killed."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NoReturn

from karush.core.deadline import Deadline, get_active_deadline
from karush.core.threads import is_only_active_thread
from karush.core.warning_filters import suppress_warnings

if TYPE_CHECKING:
    import psutil

MAX_BLOCKING_SECONDS = 1.0  # the longest call that may delay Ctrl-C
MAX_OVERRUN_SECONDS = 0.5  # how far such a call may run past the deadline
POLL_SECONDS = 0.05
CALL_FILE_NAME = "call.pickle"

_is_worker = False


def run_interruptibly[T](
    function: Callable[..., T], *args: object, deadline: Deadline | None = None, estimated_seconds: float
) -> T:
    """Return `function(*args)`; raise KeyboardInterrupt on Ctrl-C and TimeoutError at the deadline.

    A short call runs in this process. A long one runs in a worker process, so the function and its
    arguments must be picklable by cloudpickle, its result should be plain data, and its side effects are
    lost. `deadline` defaults to the active one.
    """
    deadline = deadline or get_active_deadline()
    deadline.raise_if_expired()
    if is_short_call(estimated_seconds, deadline):
        return function(*args)
    return run_in_worker(function, *args, deadline=deadline)


def run_in_worker[T](
    function: Callable[..., T], *args: object, deadline: Deadline, megabytes: float | None = None
) -> T:
    """A long call of `run_interruptibly`. Raise MemoryError at `megabytes` more than this process has."""
    import psutil

    with TemporaryDirectory(prefix="karush-") as directory:
        path = Path(directory, "result.pickle")
        memory_limit = None if megabytes is None else psutil.Process().memory_info().rss + 1e6 * megabytes
        worker = _start_worker(partial(function, *args), path)
        try:
            while True:
                with suppress(psutil.TimeoutExpired):
                    exit_status = worker.wait(POLL_SECONDS)
                    break
                deadline.raise_if_expired()
                if memory_limit and _measure_memory(worker) > memory_limit:
                    raise MemoryError(f"A worker process exceeded its limit of {megabytes:,.0f} MB.")
        except BaseException:
            for process in _list_process_tree(worker):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            worker.wait()
            raise
        if exit_status == -signal.SIGINT:
            raise KeyboardInterrupt
        if exit_status or not path.exists():
            raise ChildProcessError(f"A worker process ended with exit status {exit_status} and no result.")
        with path.open("rb") as file:
            result, error = pickle.load(file)
    if error is not None:
        raise error
    return result


def _list_process_tree(worker: psutil.Process) -> list[psutil.Process]:
    import psutil

    with suppress(psutil.Error):
        return [worker, *worker.children(recursive=True)]
    return [worker]


def _measure_memory(worker: psutil.Process) -> int:
    """The resident bytes of the worker and its descendants."""
    import psutil

    total = 0
    for process in _list_process_tree(worker):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def is_short_call(estimated_seconds: float, deadline: Deadline) -> bool:
    """Whether `run_interruptibly` runs such a call in this process."""
    limit = min(MAX_BLOCKING_SECONDS, max(deadline.remaining, 0) + MAX_OVERRUN_SECONDS)
    return _is_worker or estimated_seconds <= limit


def reserve_cvxpy_ids(last_id: int) -> None:
    """Keep new CVXPY objects from reusing the ids, up to `last_id`, of those that another process made."""
    from cvxpy.lin_ops.lin_utils import ID_COUNTER

    ID_COUNTER.count = max(ID_COUNTER.count, last_id + 1)


def disable_worker_processes() -> None:
    """Run every call in this process from now on. For a process that another supervises and can kill."""
    global _is_worker
    _is_worker = True


def _start_worker(call: Callable[[], object], path: Path) -> psutil.Process:
    import cloudpickle
    import psutil

    parent_id = os.getpid()
    # A fork takes milliseconds and a new interpreter a second, but a fork inherits other threads' locks.
    if sys.platform == "linux" and is_only_active_thread():
        print(end="", flush=True)  # or the worker would print the buffered text again
        with suppress_warnings():  # Python warns of idle threads too
            worker_id = os.fork()
        if worker_id == 0:
            _run_worker(call, path, parent_id)
        return psutil.Process(worker_id)
    with path.with_name(CALL_FILE_NAME).open("wb") as file:
        cloudpickle.dump(call, file)
    code = f"from {__name__} import _run_worker; _run_worker(None, {str(path)!r}, {parent_id})"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    return psutil.Popen([sys.executable, "-c", code], env=environment)


def _run_worker(call: Callable[[], object] | None, path: Path | str, parent_id: int) -> NoReturn:
    """Write the result of `call`, or of the call pickled beside `path`, to `path`, and exit."""
    disable_worker_processes()
    threading.current_thread().name = "karush_monitor"  # it holds no lock, so the call may fork

    def write_result() -> None:
        import cloudpickle

        message: tuple[object, BaseException | None]
        try:
            message = ((call or pickle.loads(Path(path).with_name(CALL_FILE_NAME).read_bytes()))(), None)
        except BaseException as error:
            message = (None, error)
        with open(path, "wb") as file:
            cloudpickle.dump(message, file)
        print(end="", flush=True)
        os._exit(0)

    try:
        import psutil

        is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        signal.signal(signal.SIGINT, signal.SIG_DFL if is_default else signal.SIG_IGN)
        # OpenMP and HiGHS keep a pool per calling thread, and a forked pool has lost its threads.
        thread = threading.Thread(target=write_result, context=copy_context())
        thread.start()
        while thread.is_alive() and psutil.pid_exists(parent_id):
            thread.join(POLL_SECONDS)
    finally:
        os._exit(1)
