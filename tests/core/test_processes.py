"""Jobs in forked workers give the results, exceptions and warnings of a plain loop."""

import os
import sys
import time
import warnings

import psutil
import pytest

from karush.core import processes, threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other platforms use threads")


@pytest.fixture(autouse=True)
def use_three_processes(monkeypatch):
    monkeypatch.setattr(processes, "is_only_active_thread", lambda: True)  # pytest-xdist has a thread
    children = psutil.Process().children()
    with threads._thread_count.set(3):
        yield
    assert psutil.Process().children() == children


def map_jobs(function, jobs):
    return processes.map_in_processes(function, jobs, 1e12, 1e12)


def create_job(directory, run_in_worker):
    """A job that returns its argument and process, and in the caller waits until a worker has started one."""
    caller_id = os.getpid()
    marker = directory / "started"

    def run_job(value):
        if os.getpid() != caller_id:
            marker.touch()
            run_in_worker()
        timeout = time.monotonic() + 30
        while not marker.exists() and time.monotonic() < timeout:
            time.sleep(0.001)
        return value, os.getpid()

    return run_job


@pytest.mark.parametrize("job_count", [3, 1000])
def test_results_are_in_order_and_come_from_several_processes(tmp_path, job_count):
    values, process_ids = zip(*map_jobs(create_job(tmp_path, lambda: None), range(job_count)), strict=True)
    assert values == tuple(range(job_count))
    assert set(process_ids) - {os.getpid()}


@pytest.mark.parametrize(
    "fail", [lambda: os._exit(1), lambda: 1 / 0, lambda: warnings.warn("", stacklevel=1)]
)
def test_the_caller_repeats_the_jobs_of_a_failed_worker(tmp_path, fail):
    assert map_jobs(create_job(tmp_path, fail), range(6)) == [(value, os.getpid()) for value in range(6)]


def test_an_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_jobs(lambda value: 1 / value, [3, 2, 0, 1])


def test_keyboard_interrupt_kills_the_workers():
    caller_id = os.getpid()

    def run_job(_):
        if os.getpid() == caller_id:
            raise KeyboardInterrupt
        time.sleep(600)

    with pytest.raises(KeyboardInterrupt):
        map_jobs(run_job, range(6))


def test_the_caller_runs_all_jobs_if_fork_fails(monkeypatch):
    def fail_to_fork():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", fail_to_fork)
    assert map_jobs(abs, [-1, -2, -3]) == [1, 2, 3]
