"""Real processes that hang, crash, exhaust memory or are killed, on one machine and on a Dask cluster."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

import karush as ks
from karush.comparison.running import run_study
from karush.comparison.store import Store

pytestmark = pytest.mark.slow

LINE = ([[0], [1], [3], [4]], [-1, -1, 1, 1])
OPTIMUM = {"beta": [1.0], "beta0": -2.0}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_exited(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_each_fault_is_a_row_and_the_study_continues(tmp_path):
    def allocate_memory():
        block = np.ones(40_000_000)
        time.sleep(60)
        return block

    solvers = {
        "before": lambda: OPTIMUM,
        "hangs": lambda: sum(range(10**15)),  # in C, holding the interpreter lock
        "crashes": lambda: os.abort(),
        "is killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "allocate_memory": allocate_memory,
        "raises": lambda: 1 / 0,
        "after": lambda: OPTIMUM,
    }
    settings = {"data": LINE, "solvers": solvers, "tolerances": 1e-6, "repeats": 1}
    settings |= {"time_limit": 1, "memory_limit": "100MB"}
    children = set(psutil.Process().children())
    rows, _ = run_study(settings, tmp_path)
    outcomes = ["answered", "time limit", "crashed", "killed", "memory limit", "error", "answered"]
    assert [row["outcome"] for row in rows] == outcomes
    assert "ZeroDivisionError" in rows[5]["message"]
    assert "in <lambda>" in rows[5]["traceback"]
    assert run_study(settings, tmp_path) == (rows, 0)
    assert set(psutil.Process().children()) <= children


@pytest.mark.parametrize(
    ("signal_number", "jobs", "expected_status"),
    [(signal.SIGKILL, 1, -9), (signal.SIGINT, 1, 130), (signal.SIGINT, 2, 130)],
)
def test_a_study_stopped_midway_loses_and_repeats_nothing(tmp_path, signal_number, jobs, expected_status):
    (tmp_path / "mine.py").write_text(
        "import os, pathlib, time\n"
        "def fit(seed):\n"
        f"    directory = pathlib.Path({str(tmp_path)!r})\n"
        "    if seed == 2 and not (directory / 'go').exists():\n"
        "        (directory / f'{os.getpid()}.pid').touch()\n"
        "        time.sleep(100)\n"
        "    return {'beta': [1.0], 'beta0': -2.0}\n"
    )
    directory = tmp_path / "study"
    solver = f"{tmp_path / 'mine.py'}:fit"
    settings = {"data": "moons", "solvers": solver, "tolerances": 1e-6, "repeats": 3}
    line = ["compare", "moons", "--solvers", solver, "--tol", "1e-6", "--jobs", str(jobs)]
    with subprocess.Popen(
        [sys.executable, "-m", "karush", *line],
        cwd=tmp_path,
    ) as study:
        try:
            wait_until(lambda: list(tmp_path.glob("*.pid")) and len(Store.read_study(directory)[0]) == 2)
            with pytest.raises(ValueError, match="Another study is running"):
                run_study(settings, directory)
            study.send_signal(signal_number)
            assert study.wait(60) == expected_status  # the solver sleeps for longer
        finally:
            study.kill()
    wait_until(lambda: all(has_exited(int(file.stem)) for file in tmp_path.glob("*.pid")))
    before, missing, _ = Store.read_study(directory)
    assert missing == 1
    assert "not finished" in ks.load_study(directory).warnings[0]
    (tmp_path / "go").touch()
    rows, ran = run_study(settings, directory)
    assert (rows[:2], ran, [row["repeat"] for row in rows]) == (before, 1, [0, 1, 2])


def test_a_cluster_gives_the_same_rows_though_a_worker_dies(tmp_path):
    distributed = pytest.importorskip("distributed")
    test_pid = os.getpid()
    marker = tmp_path / "killed"
    log = tmp_path / "log"

    def kill_dask_worker_once():
        if os.getppid() != test_pid and not marker.exists():
            marker.touch()
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(60)
        return OPTIMUM

    def log_interval():
        with log.open("a", buffering=1) as file:
            print("in", file=file)
            time.sleep(0.05)
            print("out", file=file)
        return OPTIMUM

    data = {"line": LINE, "large-units": (np.multiply(LINE[0], 1e4), LINE[1])}
    settings = {"solvers": [kill_dask_worker_once, log_interval, "OSQP", "native"], "repeats": 1}
    local = ks.compare(data, **settings).to_frame()
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        remote = ks.compare(data, **settings, scheduler=cluster.scheduler_address).to_frame()
        with distributed.Client(cluster) as client:
            repeated = ks.compare(data, solvers=[log_interval], repeats=1, scheduler=client).to_frame()
    assert marker.exists()
    columns = ["key", "outcome", "claim", "verified", "reached", "iterations", "host"]
    assert remote[columns].equals(local[columns])
    assert remote.false_claim.any()
    assert list(repeated.key) == list(local.key[local.solver == "log_interval"])
    assert "in\nin" not in log.read_text()  # two workers on one host never overlapped
