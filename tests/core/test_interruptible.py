"""Worker processes, deadlines and warning filters."""

import math
import os
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from karush.core.deadline import Deadline, get_active_deadline, hard_deadline
from karush.core.interruptible import run_interruptibly
from karush.core.threads import parallel_map
from karush.core.warning_filters import suppress_warnings


@pytest.fixture(params=["main thread", "other thread"])
def run_in_worker(request):
    """The main thread forks its worker, and any other starts a new interpreter."""

    def run_long_call(function, *args, deadline=None):
        return run_interruptibly(function, *args, deadline=deadline, estimated_seconds=math.inf)

    def run_from_thread(*args, **kwargs):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(run_long_call, *args, **kwargs).result()

    children = psutil.Process().children()
    yield run_long_call if request.param == "main thread" else run_from_thread
    assert psutil.Process().children() == children


def test_short_call_runs_in_process():
    assert run_interruptibly(os.getpid, estimated_seconds=0.1) == os.getpid()


def test_long_call_runs_method_of_local_class_in_worker(run_in_worker):
    class Doubler:
        def double_value(self, value):
            return 2 * value, os.getpid()

    result, process_id = run_in_worker(Doubler().double_value, 7)
    assert result == 14
    assert process_id != os.getpid()


def test_exception_of_worker_is_raised(run_in_worker):
    with pytest.raises(ValueError, match="invalid literal"):
        run_in_worker(int, "x")


def test_worker_is_killed_at_deadline(run_in_worker):
    with pytest.raises(TimeoutError, match=r"time limit of 0\.1 s"):
        run_in_worker(time.sleep, 1000, deadline=Deadline(0.1))


def test_crash_of_worker_is_reported(run_in_worker):
    with pytest.raises(ChildProcessError, match="exit status 5"):
        run_in_worker(os._exit, 5)


def test_worker_is_killed_on_sigint():
    def interrupt_parent():
        time.sleep(0.1)
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(1000)

    children = psutil.Process().children()
    with pytest.raises(KeyboardInterrupt):
        run_interruptibly(interrupt_parent, estimated_seconds=math.inf)
    assert psutil.Process().children() == children


def test_innermost_deadline_is_active():
    with Deadline(5) as outer:
        with Deadline(3) as inner:
            assert get_active_deadline() is inner
        assert get_active_deadline() is outer
    assert get_active_deadline().limit == math.inf


def test_overlapping_suppression_affects_only_its_threads():
    entered = threading.Event()
    released = threading.Event()

    def warn_while_suppressing():
        with suppress_warnings():
            entered.set()
            released.wait()
            warnings.warn("hidden", stacklevel=1)

    with warnings.catch_warnings(record=True, action="always") as caught:
        expected = list(warnings.filters)
        thread = threading.Thread(target=warn_while_suppressing)
        with suppress_warnings():
            thread.start()
            entered.wait()
            warnings.warn("hidden", stacklevel=1)
        warnings.warn("shown", stacklevel=1)
        released.set()
        thread.join()
        assert warnings.filters == expected
    assert [str(warning.message) for warning in caught] == ["shown"]


def test_parallel_map_stops_at_hard_deadline():
    deadline = Deadline()
    finished = []

    def expire_deadline(job):
        deadline.limit = 0
        finished.append(job)

    with hard_deadline.set(deadline), pytest.raises(TimeoutError):
        parallel_map(expire_deadline, range(1000))
    assert 1 <= len(finished) <= os.cpu_count()
