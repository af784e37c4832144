"""A solve leaves no trace in the caller's process, and obeys Ctrl-C and `time_limit`."""

import logging
import os
import random
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
import pytest
import threadpoolctl
from samples import overlapping

import karush as ks
from karush.core import data, interruptible
from karush.core.deadline import Deadline
from karush.core.threads import limit_blas_threads, parallel_map
from karush.solvers.table import SOLVERS

SOLVER_NAMES = [solver.name for solver in SOLVERS]


def get_blas_thread_counts():
    return [info["num_threads"] for info in threadpoolctl.threadpool_info() if info["user_api"] == "blas"]


def get_process_state():
    return (
        list(warnings.filters),
        get_blas_thread_counts(),
        signal.getsignal(signal.SIGINT),
        np.geterr(),
        (logging.root.level, list(logging.root.handlers)),
        random.getstate(),
        np.random.get_state()[1].tolist(),  # noqa: NPY002
        psutil.Process().children(),
    )


@pytest.fixture
def in_worker(monkeypatch):
    monkeypatch.setattr(interruptible, "MAX_BLOCKING_SECONDS", 0)


@pytest.mark.slow
def test_concurrent_solves_leave_process_state_unchanged(capfd):
    X, y = overlapping(100)

    def solve_with(solver):
        return ks.solve(ks.Penalized(), X, y, solver=solver)

    solvers = ["auto", *SOLVER_NAMES]
    for solver in solvers:  # imports install filters of their own
        solve_with(solver)
    expected = get_process_state()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(solve_with, solvers * 8))
    assert get_process_state() == expected
    assert capfd.readouterr() == ("", "")
    with pytest.raises(KeyboardInterrupt):  # no solver's C handler is left installed
        signal.raise_signal(signal.SIGINT)


def test_concurrent_fits_leave_blas_limit_unchanged():
    X, y = overlapping(classes=3)
    ks.SVC().fit(X, y)
    expected = get_blas_thread_counts()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda C: ks.SVC(C=C).fit(X, y), range(1, 20)))
    assert get_blas_thread_counts() == expected


def test_blas_limit_is_restored_after_error_and_released_to_other_threads():
    def get_limited_counts():
        with threadpoolctl.threadpool_limits(1):
            return set(get_blas_thread_counts())

    with limit_blas_threads():
        pass
    expected = get_blas_thread_counts()
    with pytest.raises(ZeroDivisionError), limit_blas_threads(), limit_blas_threads():
        raise ZeroDivisionError
    assert get_blas_thread_counts() == expected
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(get_limited_counts).result() == {1}


def test_blas_limit_that_ends_during_solve_is_not_reinstated():
    entered = threading.Event()
    released = threading.Event()

    def hold_limit():
        with limit_blas_threads():
            entered.set()
            released.wait()

    with limit_blas_threads():
        pass
    expected = get_blas_thread_counts()
    thread = threading.Thread(target=hold_limit)
    with threadpoolctl.threadpool_limits(1):
        thread.start()
        entered.wait()
    released.set()
    thread.join()
    assert get_blas_thread_counts() == expected


@pytest.mark.parametrize(
    "problem", [ks.Penalized(), ks.KernelLogistic(kernel="rbf"), ks.Landmarks(kernel="rbf")], ids=str
)
@pytest.mark.parametrize("as_frame", [False, True])
def test_solution_is_independent_of_later_changes_to_input(problem, as_frame):
    X, y = overlapping()
    new_rows = X[:5].copy()
    weights = np.linspace(1, 2, len(y))
    rows = pd.DataFrame(X, copy=False) if as_frame else X
    solution = ks.solve(problem, rows, y, weights=weights)
    expected = solution.decision_function(new_rows)
    X *= 3
    y[:] = y[::-1]
    weights[:] = 1
    assert solution.decision_function(new_rows).tolist() == expected.tolist()
    assert ks.audit(solution).optimal


@pytest.mark.parametrize(
    "problem", [ks.Logistic(), ks.Penalized(kernel="rbf"), ks.Landmarks(kernel="rbf")], ids=str
)
def test_change_to_uncopied_input_is_detected(problem, monkeypatch):
    monkeypatch.setattr(data, "MAX_COPIED_ENTRIES", 10)
    X, y = overlapping()
    new_rows = X[:5].copy()
    solution = ks.solve(problem, X, y)
    expected = solution.decision_function(new_rows)
    assert np.shares_memory(solution.data.X, X)
    X[17, 1] = np.nextafter(X[17, 1], 0)
    with pytest.raises(ValueError, match="changed"):
        ks.audit(solution)
    X[:] = 0
    assert solution.decision_function(new_rows).tolist() == expected.tolist()


@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
@pytest.mark.parametrize("kind", [ks.SVC, ks.KernelLogisticRegression], ids=lambda kind: kind.__name__)
def test_estimator_is_independent_of_later_changes_to_input(kind, kernel):
    X, y = overlapping()
    X = X @ X.T if kernel == "precomputed" else X
    new_rows = X[:5].copy()
    estimator = kind(kernel=kernel).fit(X, y)
    expected = estimator.decision_function(new_rows)
    X[:] = 0
    assert estimator.decision_function(new_rows).tolist() == expected.tolist()


def test_estimator_keeps_own_copy_of_objects():
    def count_shared_letters(left, right):
        return np.array([[len(set(a) & set(b)) for b in right] for a in left], dtype=float)

    words = ["ab", "abc", "xy", "xyz"]
    estimator = ks.SVC(kernel=count_shared_letters).fit(words, [0, 0, 1, 1])
    words.reverse()
    assert estimator.predict(["ab", "xy"]).tolist() == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("solver", SOLVER_NAMES)
def test_worker_process_returns_same_solution(solver, request):
    expected = ks.solve(ks.Penalized(), *overlapping(), solver=solver)
    request.getfixturevalue("in_worker")
    solution = ks.solve(ks.Penalized(), *overlapping(), solver=solver)
    assert solution.alpha == pytest.approx(expected.alpha, abs=1e-9)
    assert (solution.status, solution.run.iterations) == (expected.status, expected.run.iterations)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["Clarabel", "PIQP"])
def test_worker_of_thread_returns_optimal_solution(solver, in_worker):
    with ThreadPoolExecutor(1) as pool:
        solution = pool.submit(
            ks.solve, ks.HingeLoss(), *overlapping(), solver=solver, time_limit=600
        ).result()
    assert solution.certificate.optimal


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["PIQP", "ECOS"])
def test_time_limit_stops_solver_without_such_option(solver, in_worker, monkeypatch):
    from cvxpy.reductions.solvers.solving_chain import SolvingChain

    monkeypatch.setattr(SolvingChain, "solve_via_data", lambda *_: time.sleep(1000))
    monkeypatch.setattr(interruptible, "is_only_active_thread", lambda: True)
    with pytest.raises(ks.NotCertifiedError, match=r"time limit of 0\.2 s"):
        ks.solve(ks.Penalized(), *overlapping(), solver=solver, time_limit=0.2)


INTERRUPTED_COMMAND = """
import ctypes, os, signal, sys, threading, time
from karush.cli import main
from karush.core import interruptible
from karush.solvers import table

def interrupt_once_solver_catches_sigint():
    get_handler = ctypes.pythonapi.PyOS_getsig
    python_handler = get_handler(signal.SIGINT)
    while get_handler(signal.SIGINT) == python_handler:
        time.sleep(1e-4)
    os.kill(os.getpid(), signal.SIGINT)

interruptible.disable_worker_processes()
threading.Thread(target=interrupt_once_solver_catches_sigint, daemon=True).start()
main(sys.argv[1:])
"""


@pytest.mark.slow
@pytest.mark.parametrize(("command", "solver"), [("solve", "OSQP"), ("verify", "OSQP"), ("verify", "ECOS")])
def test_sigint_caught_by_solver_ends_command_with_130(command, solver):
    arguments = [command, "breast_cancer", "--solver", solver]
    process = subprocess.run([sys.executable, "-c", INTERRUPTED_COMMAND, *arguments], capture_output=True)
    assert (process.returncode, process.stderr) == (130, b"")


def test_sigint_cancels_other_threads_of_parallel_map():
    with limit_blas_threads() as thread_count:
        barrier = threading.Barrier(min(thread_count, 2))
    stopped = []

    def iterate_until_cancelled(_):
        barrier.wait()
        try:
            if threading.current_thread() is threading.main_thread():
                os.kill(os.getpid(), signal.SIGINT)
            while Deadline().should_continue("waiting", "gap", 1):
                time.sleep(0.001)
        finally:
            stopped.append(True)

    with pytest.raises(KeyboardInterrupt):
        parallel_map(iterate_until_cancelled, [0, 1])
    assert len(stopped) == barrier.parties
