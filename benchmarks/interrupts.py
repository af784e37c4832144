"""How soon Ctrl-C ends each command, and how soon `time_limit=2` returns. Arguments: sigint, limit.

The targets are 2 s with exit status 130, and 3 s. The jobs need the public data sets in KARUSH_DATA.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import karush as ks
from benchmarks.measure import print_header, print_row
from benchmarks.sets import generate_dataset, load_dataset

TIME_LIMIT = 2
SIGINT_DELAYS = (0.3, 3, 6)  # seconds after the start: during the imports, the setup and the solve
EXIT_TIMEOUT_SECONDS = 30
SOLVERS = ("Clarabel", "PIQP", "ECOS", "HiGHS", "OSQP", "SCS")
COMMANDS = (
    *(f"solve spambase.npz --standardize --kernel rbf --solver {solver}" for solver in SOLVERS),
    *(
        f"verify spambase.npz --standardize --sample 1500 --kernel rbf --solver {solver}"
        for solver in SOLVERS
    ),
    "solve sms_tfidf.svm.gz --loss logistic --penalty l1 --ridge 0.1",
    "solve sms_tfidf.svm.gz --penalty l1 --ridge 0.1",
    "solve skin100k.npz --standardize --loss logistic --kernel rbf",
    "solve spambase.npz --standardize --kernel sigmoid --clip",
    "path phoneme.npz --standardize --kernel rbf",
    "compare magic.npz --solvers OSQP",
)


def measure_sigint(arguments, delay):
    """The seconds from SIGINT to the exit, and the exit status; None if the command ended before it."""
    command, file_name, *options = arguments.split()
    source = Path(os.environ["KARUSH_DATA"], file_name).resolve()
    with TemporaryDirectory() as working_directory:
        process = subprocess.Popen(
            [sys.executable, "-m", "karush", command, source, *options],
            cwd=working_directory,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        time.sleep(delay)
        if process.poll() is not None:
            return None, process.returncode
        start = time.perf_counter()
        process.send_signal(signal.SIGINT)
        try:
            process.wait(EXIT_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
        return time.perf_counter() - start, process.wait()


def print_sigint_table():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # the children of a background job ignore it
    print_header(
        "Ctrl-C: seconds to exit (status)", "command", *(f"after {delay} s" for delay in SIGINT_DELAYS)
    )
    for arguments in COMMANDS:
        results = [measure_sigint(arguments, delay) for delay in SIGINT_DELAYS]
        cells = [
            f"{'finished' if seconds is None else f'{seconds:.2f}'} ({status})" for seconds, status in results
        ]
        print_row(arguments, *cells)


def generate_limited_jobs():
    """(title, problem, data, solver)."""
    yield "kernel logistic, skin100k", ks.KernelLogistic(kernel="rbf"), load_dataset("skin100k"), "auto"
    yield "L1 logistic, sms_tfidf", ks.Logistic(penalty="l1", ridge=0.1), load_dataset("sms_tfidf"), "auto"
    X, y = generate_dataset(5000, 200)
    gram = (1 + X @ X.T / 200) ** 3
    yield "semidefiniteness check, 5,000 rows", ks.Penalized(kernel="precomputed"), (gram, y), "auto"
    phoneme = load_dataset("phoneme")
    for solver in SOLVERS:
        yield f"RBF, phoneme, {solver}", ks.Penalized(kernel="rbf"), phoneme, solver


def print_time_limit_table():
    print_header(f"time_limit={TIME_LIMIT}", "job", "seconds", "outcome")
    for title, problem, (X, y), solver in generate_limited_jobs():
        rows = np.arange(0, len(y), len(y) // 200)
        sample = X[np.ix_(rows, rows)] if problem.kernel == ks.Precomputed() else X[rows]
        ks.solve(problem, sample, y[rows], solver=solver)  # imports and compilation
        start = time.perf_counter()
        try:
            outcome = ks.solve(
                problem, X, y, solver=solver, time_limit=TIME_LIMIT
            ).certificate.format_summary()
        except (ks.NotCertifiedError, ValueError) as error:
            outcome = type(error).__name__
        print_row(title, f"{time.perf_counter() - start:.2f}", outcome.partition(":")[0])


def main(arguments=()):
    if "limit" not in arguments:
        print_sigint_table()
    if "sigint" not in arguments:
        print_time_limit_table()


if __name__ == "__main__":
    main(sys.argv[1:])
